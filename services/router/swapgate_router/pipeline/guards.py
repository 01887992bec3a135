"""The checks that need no node: slippage, price impact and duplicates."""

from collections.abc import Iterable

from swapgate.core.amounts import BPS, format_amount, format_fixed
from swapgate.core.errors import Code, SwapgateError
from swapgate_router.model.operation import Operation, State
from swapgate_router.model.plan import Plan, SwapTerms


def check_slippage(plan: Plan, slippage_bps: int, price_impact_bps: int) -> None:
    terms = plan.terms
    if not isinstance(terms, SwapTerms) or terms.routing.is_wrap:
        return
    if terms.slippage_bps > slippage_bps:
        message = (
            f"A slippage of {terms.slippage_bps} bps is above the policy's {slippage_bps}. Ask for less."
        )
        raise SwapgateError(Code.SAFETY_SLIPPAGE_TOO_HIGH, message, {"limit": str(slippage_bps)})
    if terms.price_impact * BPS > price_impact_bps:
        message = (
            f"The price impact is {format_fixed(terms.price_impact * 100, 2)}%, above the policy's "
            f"{price_impact_bps} bps: the pools are too shallow for this amount. Trade less."
        )
        raise SwapgateError(Code.SAFETY_SLIPPAGE_TOO_HIGH, message, {"limit": str(price_impact_bps)})


def check_limit_in_reach(plan: Plan) -> None:
    """A swap that is held to an earlier quote or approval may no longer be able to meet it."""
    terms = plan.terms
    if not isinstance(terms, SwapTerms) or (
        terms.amount_out >= terms.min_out and terms.amount_in <= terms.max_in
    ):
        return
    verb, token, amount = (
        ("gives", terms.token_out, terms.amount_out)
        if terms.exact_in
        else ("costs", terms.token_in, terms.amount_in)
    )
    raise SwapgateError(
        Code.SAFETY_SIMULATION_DIVERGED,
        f"The price has moved: the swap now {verb} {format_amount(amount, token)}, past the agreed limit "
        f"of {format_amount(terms.limit, token)}. Quote again.",
    )


def check_beside_orders(operation: Operation, in_flight: Iterable[Operation]) -> None:
    """A caller who was told that a post failed will try again, while the first order may yet be filled."""
    planned = operation.plan.order
    for other in in_flight:
        if other is operation or not other.plan.order or not other.is_open:
            continue
        told = other.placement and other.placement.told_of_failure
        if told and other.plan.identity == operation.plan.identity:
            message = (
                f"The same trade is in flight as {other.id}, whose order can be filled although its post "
                "failed. Wait for its end, or cancel it."
            )
        elif planned and other.state is State.SUBMITTED and other.plan.order.nonce == planned.nonce:
            message = f"The order has the nonce of {other.id}, and only one can be filled. Quote again."
        else:
            continue
        raise SwapgateError(Code.SAFETY_NONCE_CONFLICT, message, {"in_flight": other.id})


def check_no_twin(operation: Operation, in_flight: Iterable[Operation]) -> None:
    """Without a request id, a repeat of a write that is still open is most likely a retry."""
    if operation.request_id or operation.state is not State.CHECKING:
        return
    for other in in_flight:
        if other.plan.identity == operation.plan.identity:
            raise SwapgateError(
                Code.SAFETY_NONCE_CONFLICT,
                f"The same write is in flight as {other.id}. Wait for it or, to make a second one, "
                "give it a request_id.",
                {"in_flight": other.id},
            )
