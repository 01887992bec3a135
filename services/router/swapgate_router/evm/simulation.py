"""The simulation check: do the plan's calls work, and do they move what was quoted?"""

from collections.abc import Sequence
from fractions import Fraction

from swapgate.core.addresses import Address
from swapgate.core.amounts import BPS, format_amount, format_fixed
from swapgate.core.errors import Code, SwapgateError
from swapgate.protocols.reverts import Revert, describe_revert
from swapgate_router.evm.simulator import SimulatedCalls, TokenOwner
from swapgate_router.model.plan import Plan, PlannedCall, SwapTerms


def watched(plan: Plan, wallet: Address) -> list[TokenOwner]:
    terms = plan.terms
    if not isinstance(terms, SwapTerms):
        return []
    return [(terms.token_in.address, wallet), (terms.token_out.address, terms.recipient)]


def simulation_error(step: str, revert_data: bytes) -> SwapgateError:
    return revert_error(step, describe_revert(revert_data))


def revert_error(step: str, revert: Revert) -> SwapgateError:
    if revert.past_limit:
        message = f"The price has moved since the quote: in simulation {revert.text}. Quote again."
        return SwapgateError(Code.SAFETY_SIMULATION_DIVERGED, message)
    return SwapgateError(Code.SAFETY_SIMULATION_FAILED, f"The {step} reverted in simulation: {revert.text}.")


def check_simulation(
    plan: Plan, calls: Sequence[PlannedCall], result: SimulatedCalls, tolerance_bps: int
) -> None:
    if result.failed is not None:
        raise simulation_error(calls[result.failed].name, result.revert_data)
    terms = plan.terms
    if isinstance(terms, SwapTerms):
        check_amounts(terms, -result.changes[0], result.changes[1], tolerance_bps)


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
