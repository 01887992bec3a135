"""What the pipeline asks of a venue once its plan is under way."""

from swapgate.core.chains import Chain
from swapgate.nodes.evm import EvmNode, Receipt
from swapgate_router.model.operation import Operation
from swapgate_router.model.plan import Plan
from swapgate_router.signer_client import OperatorApproval


class EvmVenue:
    """A venue's hooks on EVM chains. The defaults suit a plan that holds no price and moves no tokens."""

    async def renew(self, operation: Operation, chain: Chain, approval: OperatorApproval) -> Plan:
        """The same plan for the present moment, within what the owner approved."""
        return operation.plan.restarted()

    async def moved(self, operation: Operation, node: EvmNode, receipt: Receipt) -> tuple[int, ...]:
        """The amounts that the plan's last call really moved."""
        return ()

    def saw_block(self, chain: Chain, number: int) -> None:
        """One of the venue's transactions is confirmed in this block."""
