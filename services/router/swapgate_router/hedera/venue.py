"""What the Hedera executor asks of a venue once its plan is under way."""

from dataclasses import dataclass

from swapgate.core.errors import SwapgateError
from swapgate.core.hedera import EntityId
from swapgate.core.hedera_chains import HederaChain
from swapgate.nodes.mirror_records import ContractResult, Transaction
from swapgate.protocols.reverts import describe_revert
from swapgate_router.hedera.account_state import AccountState
from swapgate_router.hedera.network import HederaLane
from swapgate_router.model.operation import Operation
from swapgate_router.model.plan import Plan, SwapTerms
from swapgate_router.pipeline.checks import check_amounts
from swapgate_router.signer_client import OperatorApproval


@dataclass(frozen=True, slots=True)
class Simulation:
    """A run on the mirror node: the `amounts` paid and received, and whether it was the `whole` call.

    With a `note`, no mirror node would run the call, and the amounts are worked out from the pools' state.
    """

    error: SwapgateError | None = None
    amounts: tuple[int, int] | None = None
    whole: bool = False
    note: str = ""

    def check(self, plan: Plan, tolerance_bps: int) -> bool:
        """Raise what went wrong. Return whether the simulation check has passed."""
        if self.error:
            raise self.error
        if self.amounts and isinstance(plan.terms, SwapTerms):
            check_amounts(
                plan.terms,
                *self.amounts,
                tolerance_bps,
                "At the latest block" if self.note else "In simulation",
            )
        return self.whole


class HederaVenue:
    """The hooks of a venue on Hedera. The defaults suit a plan that calls no contract."""

    async def renew(self, operation: Operation, chain: HederaChain, approval: OperatorApproval) -> Plan:
        """The same plan for the present moment, within what the owner approved."""
        return operation.plan.restarted()

    async def simulate(self, lane: HederaLane, plan: Plan, state: AccountState) -> Simulation:
        """A failure is returned, not raised: an earlier check may have the better explanation."""
        return Simulation(state.association.fault)

    def moved(self, plan: Plan, result: ContractResult) -> tuple[int, ...]:
        """The amounts that the plan's call really moved."""
        return ()

    def transferred(self, plan: Plan, payer: EntityId, record: Transaction) -> tuple[int, ...]:
        """The same for a plan that calls no contract."""
        return ()

    def describe_failure(self, revert_data: bytes) -> str:
        return describe_revert(revert_data).text
