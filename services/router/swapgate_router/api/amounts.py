"""A request's amounts in base units: tokens, dollars' worth, a share of the balance, and price limits."""

from collections.abc import Awaitable, Callable
from fractions import Fraction
from typing import Any, Literal

from swapgate.core.amounts import (
    MAX_AMOUNT,
    AskedAmount,
    Measure,
    format_amount,
    format_price,
    is_max,
    parse_asked,
    parse_limit,
)
from swapgate.core.errors import Code, SwapgateError
from swapgate.core.tokens import Token
from swapgate.v1.discovery_pb2 import FindTokenRequest
from swapgate_router.chains.adapter import ChainAdapter
from swapgate_router.model.plan import PriceLimits
from swapgate_router.pipeline.signing import PASSING
from swapgate_router.routing.defaults import DEFAULT_SLIPPAGE_BPS
from swapgate_router.routing.route import ALL_VERSIONS, AnyChain, Trade
from swapgate_router.signer_client import Party, SignerClient

_LEAST_LIQUIDITY_USD = 1000
_MOST_PRICE_RATIO = Fraction(6, 5)  # room for a price source that lags a fast market

Purpose = Literal["write", "read", "watch"]
"""What an amount is for. Dollars in a read can do without the signer, and in a watch without any check."""


async def read_amount(
    adapter: ChainAdapter[Any],
    signer: SignerClient,
    asked: AskedAmount,
    token: Token,
    owner: Callable[[], Awaitable[Party]] | Party,
    purpose: Purpose = "write",
) -> int:
    """Only a share needs the `owner`. Call this as a write is planned, which a repeat of it never is."""
    if asked.measure is Measure.TOKENS:
        return asked.units(token, 10**token.decimals)
    if asked.measure is Measure.USD:
        return await _dollars_worth(adapter, signer, asked, token, purpose)
    balance = await adapter.spendable(owner if isinstance(owner, Party) else await owner(), token)
    if balance <= 0:
        beyond = " beyond its gas reserve" if token.is_native else ""
        message = f"The wallet has no {token.label} to sell{beyond}."
        raise SwapgateError(Code.SAFETY_INSUFFICIENT_BALANCE, message)
    if is_max(asked.text) and balance > MAX_AMOUNT:
        most = format_amount(MAX_AMOUNT, token)
        raise SwapgateError(Code.INVALID_AMOUNT, f"The whole balance is too large: the most is {most}.")
    return asked.units(token, balance)


def read_limits(request: Any, trade: Trade[AnyChain]) -> PriceLimits:
    """From any message with `amount`, `min_amount_out` and `max_amount_in`."""
    limits = PriceLimits(
        _read_limit(request, "min_amount_out", trade.token_out),
        _read_limit(request, "max_amount_in", trade.token_in),
    )
    # What dollars come to is the market's doing, so there a limit on the exact side is one on the price.
    if request.amount.strip() and parse_asked(request.amount).measure is Measure.USD:
        return limits
    if trade.exact_in and limits.max_in is not None and trade.amount > limits.max_in:
        problem = f"max_amount_in: the trade pays exactly {format_amount(trade.amount, trade.token_in)}"
        advice = "which is more. To limit the price of an exact input, give min_amount_out"
    elif not trade.exact_in and limits.min_out is not None and trade.amount < limits.min_out:
        problem = f"min_amount_out: the trade buys exactly {format_amount(trade.amount, trade.token_out)}"
        advice = "which is less. To limit the price of an exact output, give max_amount_in"
    else:
        return limits
    raise SwapgateError(Code.INVALID_ARGUMENT, f"{problem}, {advice}.")


def _read_limit(request: Any, field: str, token: Token) -> int | None:
    try:
        return parse_limit(getattr(request, field), token, is_minimum=field == "min_amount_out")
    except SwapgateError as error:
        raise SwapgateError(error.code, f"{field}: {error.message}", error.facts) from None


async def _dollars_worth(
    adapter: ChainAdapter[Any], signer: SignerClient, asked: AskedAmount, token: Token, purpose: Purpose
) -> int:
    """Anyone can make the deepest pool, at any price, so its price needs a second opinion."""
    chain = adapter.chain
    stables = [base.token for base in chain.base_tokens if base.stable]
    if any(each.address == token.address for each in stables):  # all other prices rest on them
        return asked.units(token, 10**token.decimals)
    price, own = await _usd_price(adapter, token), None
    units = asked.units(token, 10**token.decimals / price)
    if purpose == "watch":
        return units
    try:
        own = await signer.usd_price(chain.chain_id, token.address)
    except SwapgateError:
        if purpose == "write":
            raise
    pool = f"its deepest pool says ${format_price(price)}"
    if own and max(own / price, price / own) > _MOST_PRICE_RATIO:
        raise _no_price(token, f"{pool} and the signer ${format_price(own)}")
    if not own and stables:
        sale = Trade(chain, token, stables[0], units, True, DEFAULT_SLIPPAGE_BPS, ALL_VERSIONS)
        proceeds = await _proceeds(adapter, signer, sale)
        if proceeds > asked.number * _MOST_PRICE_RATIO * 10 ** stables[0].decimals:
            raise _no_price(token, f"{pool}, and that much sells for {format_amount(proceeds, stables[0])}")
    return units


async def _proceeds(adapter: ChainAdapter[Any], signer: SignerClient, sale: Trade[Any]) -> int:
    """Nothing, where the market takes no such sale."""
    try:
        return (await adapter.quote(signer, "", sale)).amount_out
    except SwapgateError as error:
        if error.code in PASSING:
            raise
        return 0


async def _usd_price(adapter: ChainAdapter[Any], token: Token) -> Fraction:
    """Per display unit."""
    chain, discovery = adapter.chain, adapter.quoter.discovery
    request = FindTokenRequest(chain=chain.name, query=token.symbol if token.is_native else token.address)
    found = (await discovery.ask(discovery.stub.FindToken, request, choose_anew=True)).token
    price, liquidity = Fraction(found.price_usd or 0), Fraction(found.liquidity_usd or 0)
    if not price:
        problem = "no pool of any depth joins it to a stablecoin"
    elif liquidity < _LEAST_LIQUIDITY_USD:
        problem = f"its pools hold ${int(liquidity)}, and a price needs ${_LEAST_LIQUIDITY_USD}"
    elif found.price_age_seconds > adapter.oldest_price_seconds:
        problem = f"its price is {found.price_age_seconds} s old"
    else:
        return price
    raise _no_price(token, problem)


def _no_price(token: Token, problem: str) -> SwapgateError:
    message = f"An amount in USD needs the price of {token.label}, but {problem}. Give a number of tokens."
    return SwapgateError(Code.USD_PRICE_UNAVAILABLE, message)
