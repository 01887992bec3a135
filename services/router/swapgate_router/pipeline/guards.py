"""The checks that need no node: slippage, price impact, simulated amounts and duplicates."""

from collections.abc import Iterable
from fractions import Fraction

from swapgate.core.amounts import BPS, format_amount, format_fixed
from swapgate.core.errors import Code, SwapgateError
from swapgate.protocols.reverts import Revert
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


def check_no_conflict(operation: Operation, others: Iterable[Operation]) -> None:
    for other in others:
        if other.is_open and (conflict := other.conflict_with(operation)):
            raise SwapgateError(Code.SAFETY_NONCE_CONFLICT, conflict, {"in_flight": other.id})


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


def revert_error(step: str, revert: Revert) -> SwapgateError:
    if revert.past_limit:
        message = f"The price has moved since the quote: in simulation {revert.text}. Quote again."
        return SwapgateError(Code.SAFETY_SIMULATION_DIVERGED, message)
    return SwapgateError(Code.SAFETY_SIMULATION_FAILED, f"The {step} reverted in simulation: {revert.text}.")


def check_amounts(terms: SwapTerms, paid: int, received: int, tolerance_bps: int) -> None:
    off = max(
        Fraction(abs(paid - terms.amount_in), terms.amount_in),
        Fraction(abs(received - terms.amount_out), terms.amount_out),
    )
    if received < terms.min_out or paid > terms.max_in:
        problem = "which is past the swap's limit"
    elif off * BPS > tolerance_bps:
        problem = f"{format_fixed(off * 100, 2)}% apart where {tolerance_bps} bps are allowed"
    else:
        return

    def swap(amount_in: int, amount_out: int) -> str:
        bought = format_amount(amount_out, terms.token_out)
        return f"{format_amount(amount_in, terms.token_in)} bought {bought}"

    raise SwapgateError(
        Code.SAFETY_SIMULATION_DIVERGED,
        f"In simulation {swap(paid, received)}, and in the quote {swap(terms.amount_in, terms.amount_out)}, "
        f"{problem}. Quote again.",
    )
