"""Judges a quote by the caller's price limits."""

from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction

from swapgate.core.amounts import format_amount, format_price, format_units
from swapgate.core.errors import Code, SwapgateError
from swapgate_router.model.plan import PriceLimits
from swapgate_router.routing.route import AnyChain, Quote


def unmet(limits: PriceLimits, quote: Quote[AnyChain], enforced: int | None = None) -> SwapgateError | None:
    """Why the quoted amounts break the limits, or the limit that would be `enforced` does, if they do."""
    trade, paid, received = quote.trade, quote.amount_in, quote.amount_out
    worst_in, worst_out = paid, received if trade.exact_in else trade.amount
    if enforced is not None:
        worst_in, worst_out = (
            (paid, min(received, enforced)) if trade.exact_in else (max(paid, enforced), worst_out)
        )
    if limits.min_out is not None and worst_out < limits.min_out:
        field, limit, token, is_close = (
            "min_amount_out",
            limits.min_out,
            trade.token_out,
            received >= limits.min_out,
        )
    elif limits.max_in is not None and worst_in > limits.max_in:
        field, limit, token, is_close = "max_amount_in", limits.max_in, trade.token_in, paid <= limits.max_in
    else:
        return None
    sold, bought = trade.token_in, trade.token_out
    price = Fraction(received * 10**sold.decimals, paid * 10**bought.decimals)
    problem = "but the offer does not guarantee" if is_close else "which does not meet"
    message = (
        f"{format_amount(paid, sold)} now buys {format_amount(received, bought)}, {problem} the {field} of "
        f"{format_amount(limit, token)}. Wait for a better price, or change the limit."
    )
    facts = {
        "field": field,
        "limit": format_units(limit, token.decimals),
        "amount_in": format_units(paid, sold.decimals),
        "amount_out": format_units(received, bought.decimals),
        "execution_price": format_price(price),
        "input_per_output": format_price(1 / price),
    }
    return SwapgateError(Code.PRICE_LIMIT_NOT_MET, message, facts)


def require_met(limits: PriceLimits, quote: Quote[AnyChain], enforced: int | None = None) -> None:
    if error := unmet(limits, quote, enforced):
        raise error


@contextmanager
def tightening(limits: PriceLimits, offer: Quote[AnyChain]) -> Iterator[None]:
    """Round the request for a stricter offer. If there is none, say whether the caller's limit is why."""
    require_met(limits, offer)
    try:
        yield
    except SwapgateError as error:
        if error.code is Code.SAFETY_SIMULATION_DIVERGED:
            require_met(limits, offer, offer.limit)
        raise
