"""The simulation check: do the plan's calls work, and do they move what was quoted?"""

from collections.abc import Sequence

from swapgate.core.addresses import Address
from swapgate.core.errors import SwapgateError
from swapgate.protocols.reverts import describe_revert
from swapgate_router.evm.simulator import SimulatedCalls, TokenOwner
from swapgate_router.model.plan import Plan, PlannedCall, SwapTerms
from swapgate_router.pipeline.guards import check_amounts, revert_error


def watched(plan: Plan, wallet: Address) -> list[TokenOwner]:
    terms = plan.terms
    if not isinstance(terms, SwapTerms):
        return []
    return [(terms.token_in.address, wallet), (terms.token_out.address, terms.recipient)]


def simulation_error(step: str, revert_data: bytes) -> SwapgateError:
    return revert_error(step, describe_revert(revert_data))


def check_simulation(
    plan: Plan, calls: Sequence[PlannedCall], result: SimulatedCalls, tolerance_bps: int
) -> None:
    if result.failed is not None:
        raise simulation_error(calls[result.failed].name, result.revert_data)
    terms = plan.terms
    if isinstance(terms, SwapTerms):
        check_amounts(terms, -result.changes[0], result.changes[1], tolerance_bps)
