"""The evidence for the seven checks, for an order."""

import asyncio
from collections.abc import Sequence

from swapgate.core.errors import Code, SwapgateError
from swapgate_router.evm.checks import EvmChecks, EvmEvidence, ToSign
from swapgate_router.evm.lane import EvmLane
from swapgate_router.model.operation import Operation
from swapgate_router.model.plan import PlannedCall
from swapgate_router.venues.uniswapx.outcome import is_used
from swapgate_router.venues.uniswapx.records import OrderOperation


class OrderChecks(EvmChecks):
    """Gathers the evidence for an order, which has a nonce to test and nothing to simulate."""

    async def _gather(self, operation: Operation, lane: EvmLane) -> EvmEvidence:
        assert isinstance(operation, OrderOperation)
        evidence, used = await asyncio.gather(
            super()._gather(operation, lane), is_used(lane.node, operation.plan.order.decoded())
        )
        if used:  # and an earlier fill of this very order would pass for its own
            message = "The order's nonce is used already, so it could never be filled. Quote again."
            raise SwapgateError(Code.SAFETY_NONCE_CONFLICT, message)
        return evidence

    def _to_sign(self, operation: Operation, calls: Sequence[PlannedCall]) -> ToSign:
        assert isinstance(operation, OrderOperation)
        return calls, operation.plan.order.typed_data

    async def _simulate(self, operation: Operation, lane: EvmLane, calls: Sequence[PlannedCall]) -> None:
        """The transaction is the filler's, and does not exist yet."""
