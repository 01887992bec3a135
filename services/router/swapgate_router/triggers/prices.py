"""The price that a condition is judged by, and the limit that holds a swap to it."""

import math
from fractions import Fraction

from swapgate.core.errors import Code, SwapgateError
from swapgate.core.tokens import Token
from swapgate_router.routing.defaults import DEFAULT_SLIPPAGE_BPS
from swapgate_router.routing.route import AnyChain, Quote, Trade
from swapgate_router.triggers.trigger import Condition

_PROBE_USD = 100
_DUST_USD = 1


def probe(chain: AnyChain, token: Token) -> Trade[AnyChain]:
    """A small sale for a stablecoin, which prices a token where the trigger's own swap cannot."""
    for base in chain.base_tokens:
        if base.stable and base.address != token.address:
            amount = _PROBE_USD * 10**base.decimals
            return Trade(chain, token, base.token, amount, False, DEFAULT_SLIPPAGE_BPS)
    raise _unpriced(token)


def price_in(quote: Quote[AnyChain], token: Token) -> Fraction:
    """The USD that the trade gets or pays for one display unit of the token, after fees, impact and taxes."""
    trade = quote.trade
    paid = Fraction(quote.amount_in, 10**trade.token_in.decimals)
    received = Fraction(quote.amount_out, 10**trade.token_out.decimals)
    if token.address == trade.token_in.address:
        return received * _usd(quote, trade.token_out) / paid
    return paid * _usd(quote, trade.token_in) / received


def is_dust(quote: Quote[AnyChain]) -> bool:
    """Whether the trade is so small that rounding, and not the market, may set its price."""
    sold = quote.trade.token_in
    return Fraction(quote.amount_in, 10**sold.decimals) * _usd(quote, sold) < _DUST_USD


def limit_at(quote: Quote[AnyChain], condition: Condition) -> int:
    """The least output, or an exact output's most input, at which the trade has the condition's price."""
    trade, bound = quote.trade, Fraction(condition.usd)
    if condition.token.address == trade.token_in.address:
        out_per_in = bound / _usd(quote, trade.token_out)
    else:
        out_per_in = _usd(quote, trade.token_in) / bound
    out_per_in *= Fraction(10**trade.token_out.decimals, 10**trade.token_in.decimals)
    return math.ceil(trade.amount * out_per_in) if trade.exact_in else math.floor(trade.amount / out_per_in)


def _usd(quote: Quote[AnyChain], token: Token) -> Fraction:
    if any(base.stable and base.address == token.address for base in quote.trade.chain.base_tokens):
        return Fraction(1)  # the quote's own figure has been through a float
    if price := quote.usd_prices.get(token.address):
        return price
    raise _unpriced(token)


def _unpriced(token: Token) -> SwapgateError:
    message = f"No pools lead from {token.label} to a stablecoin, so the trade has no price in USD."
    return SwapgateError(Code.POOL_NOT_FOUND, message)
