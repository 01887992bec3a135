"""What an offer must guarantee, and with how much slippage to ask for one that does."""

import math
from fractions import Fraction

from swapgate.core.amounts import BPS, format_amount, format_fixed
from swapgate.core.errors import Code, SwapgateError
from swapgate_router.routing.route import Quote, Trade
from swapgate_router.venues.trading_api.http import unusable

_TOLERANCE = Fraction(1, 10**6)
_LEAST_TOLERANCE = 2
_ORDER_MARGIN_BPS = 1
"""A second order is priced anew, by a formula that is not public."""


def required_limit(theirs: Quote, ours: Quote | None) -> int:
    """The limit at which the offer guarantees as much, after gas, as our own route would.

    An order starts at a filler's price and falls to below the pools', so its own start says nothing of
    what the slippage allows. With no route of our own, though, that is the only price the caller sees.
    A route's gas is only the API's word, which no calldata enforces, so a saving buys it no lower limit.
    """
    trade = theirs.trade
    if ours is None:
        return trade.limit(theirs.amount_in, theirs.amount_out)
    saved = trade.net(0, 0, theirs.gas_cost - ours.gas_cost, ours.usd_prices)
    if saved > 0 and not theirs.routing.is_order:
        return loosened(trade, ours.limit, len(theirs.legs))
    return max(math.ceil(ours.limit - saved), 1) if trade.exact_in else math.floor(ours.limit + saved)


def loosened(trade: Trade, limit: int, legs: int) -> int:
    """The API rounds its calldata's limit otherwise than its quote's, and each leg by itself."""
    tolerance = max(int(limit * _TOLERANCE), legs, _LEAST_TOLERANCE)
    return max(limit - tolerance, 1) if trade.exact_in else limit + tolerance


def slippage_to_meet(quote: Quote, limit: int) -> int | None:
    """With which the API should move the offer's limit to this one. None if even no slippage would not."""
    assert quote.offer is not None
    asked = quote.offer.asked_bps
    one_bp = Fraction(quote.limit, BPS - asked if quote.trade.exact_in else BPS + asked)
    bps = asked - math.ceil(abs(limit - quote.limit) / one_bp)
    return None if bps < 0 else max(bps - _ORDER_MARGIN_BPS * quote.routing.is_order, 0)


def falls_short(quote: Quote, limit: int) -> SwapgateError:
    trade, miss = quote.trade, abs(limit - quote.limit)
    token = trade.token_out if trade.exact_in else trade.token_in
    bound, side = ("minimum", "below") if trade.exact_in else ("maximum", "above")
    bps = format_fixed(Fraction(miss * BPS, max(limit, 1)), 1)
    return unusable(
        f"its {bound} is {format_amount(miss, token)} ({bps} bps) "
        f"{side} the {format_amount(limit, token)} that a slippage of {trade.slippage_bps} bps allows"
    )


def past_limit(trade: Trade, limit: int) -> SwapgateError:
    agreed = format_amount(limit, trade.token_out if trade.exact_in else trade.token_in)
    message = (
        f"The price has moved: the Trading API no longer meets the agreed limit of {agreed}. Quote again."
    )
    return SwapgateError(Code.SAFETY_SIMULATION_DIVERGED, message)
