"""What the pipeline asks of a venue on an EVM chain, and the terms of the plans that need no hook."""

from dataclasses import dataclass

from swapgate.core.chains import Chain
from swapgate.core.errors import SwapgateError
from swapgate.core.tokens import Token
from swapgate.nodes.evm import EvmNode
from swapgate.nodes.evm_records import Receipt
from swapgate.protocols.permit2 import Permit
from swapgate.protocols.universal_router import UsePermit
from swapgate_router.evm.sale import Sale
from swapgate_router.evm.simulation import Simulator
from swapgate_router.model.operation import Operation
from swapgate_router.model.plan import Plan, PlanTerms, SwapTerms
from swapgate_router.signer_client import OperatorApproval

GAP_FILL = "gap_fill"


class EvmVenue:
    """A venue's hooks on EVM chains. The defaults suit a plan that holds no price and moves no tokens."""

    async def renew(self, operation: Operation, chain: Chain, approval: OperatorApproval) -> Plan:
        """The same plan for the present moment, within what the owner approved."""
        return operation.plan.restarted()

    async def fall_back(self, operation: Operation, chain: Chain, why: str) -> Plan:
        """For a plan with a `fallback`: the plan to take in its place."""
        raise NotImplementedError

    async def finish(self, operation: Operation, chain: Chain, permit: UsePermit | None) -> Plan:
        """For a `draft`: the plan with its real call. With no `permit`, the allowance is on the chain."""
        raise NotImplementedError

    async def sale_of_draft(self, simulator: Simulator, terms: SwapTerms) -> Sale | SwapgateError | None:
        """A draft has no call to simulate, so this tries the sale of what it is to buy."""
        raise NotImplementedError

    async def moved(self, operation: Operation, node: EvmNode, receipt: Receipt) -> tuple[int, ...]:
        """The amounts that the plan's last call really moved."""
        return ()

    async def failure_in(self, operation: Operation, node: EvmNode, receipt: Receipt) -> SwapgateError | None:
        """Where a call of the plan can fail without reverting: the error, if this one has."""
        return None

    def saw_block(self, chain: Chain, number: int) -> None:
        """One of the venue's transactions is confirmed in this block."""


@dataclass(frozen=True)
class PermitTerms(PlanTerms):
    """A Permit2 permit that a caller asks for. `tokens` match its entries."""

    tokens: tuple[Token, ...]
    permit: Permit
    kind: str = "permit"


@dataclass(frozen=True)
class GapTerms(PlanTerms):
    """An unused nonce, to be filled with an empty transaction."""

    nonce: int
    kind: str = GAP_FILL
