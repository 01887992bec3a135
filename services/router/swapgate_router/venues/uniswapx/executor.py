"""Carries out plans as UniswapX orders, with the EVM executor's approvals, nonces and checks."""

import asyncio
from collections.abc import Sequence
from functools import partial

from swapgate.core.errors import Code, SwapgateError
from swapgate_router.evm.checks import EvmChecks, EvmEvidence
from swapgate_router.evm.executor import EvmExecutor
from swapgate_router.evm.networks import EvmNetworks
from swapgate_router.model.operation import Operation
from swapgate_router.model.plan import PlannedCall
from swapgate_router.pipeline.executor import Begin
from swapgate_router.pipeline.lane import EvmLane
from swapgate_router.pipeline.running import RunningOperation
from swapgate_router.signer_client import SignerClient
from swapgate_router.venues.trading_api.clients import OrderServiceClient, TradingApiClient
from swapgate_router.venues.uniswapx.driver import OrderDriver
from swapgate_router.venues.uniswapx.outcome import is_used
from swapgate_router.venues.uniswapx.venue import OrderVenue


class OrderChecks(EvmChecks):
    async def _gather(self, operation: Operation, lane: EvmLane) -> EvmEvidence:
        assert operation.plan.order is not None
        clearance, used = await asyncio.gather(
            super()._gather(operation, lane), is_used(lane.node, operation.plan.order.decoded())
        )
        if used:  # and an earlier fill of this very order would pass for its own
            message = "The order's nonce is used already, so it could never be filled. Quote again."
            raise SwapgateError(Code.SAFETY_NONCE_CONFLICT, message)
        return clearance

    async def _simulate(self, operation: Operation, lane: EvmLane, calls: Sequence[PlannedCall]) -> None:
        """The transaction is the filler's, and does not exist yet."""


class OrderExecutor(EvmExecutor):
    def __init__(
        self,
        networks: EvmNetworks,
        signer: SignerClient,
        venue: OrderVenue,
        api: TradingApiClient,
        order_service: OrderServiceClient,
    ) -> None:
        super().__init__(networks, signer, {"swap": venue})
        self.checks = OrderChecks(signer, networks.simulator, self._venues)
        self._api, self._order_service = api, order_service

    def driver(
        self, flight: RunningOperation, lane: EvmLane, clearance: EvmEvidence | None, begin: Begin
    ) -> OrderDriver:
        return OrderDriver(
            flight=flight,
            lane=lane,
            checks=self.checks,
            clearance=clearance,
            venue=self._venues["swap"],
            signer=self._signer,
            private=self._networks.private_node(lane.chain),
            fill_gap=partial(self._fill_gap, begin, lane),
            api=self._api,
            order_service=self._order_service,
        )
