"""Takes an intent from chain to chain: stages on the first, the bridge, and stages on the second."""

from contextlib import suppress
from functools import cache, partial

from swapgate.core.errors import SwapgateError
from swapgate_router.evm.checks import EvmEvidence
from swapgate_router.evm.executor import EvmExecutor
from swapgate_router.evm.lane import EvmLane
from swapgate_router.evm.networks import EvmNetworks
from swapgate_router.evm.venue import EvmVenue
from swapgate_router.model.operation import Operation
from swapgate_router.pipeline.driver import keep_moving
from swapgate_router.pipeline.executor import Begin
from swapgate_router.pipeline.running import RunningOperation
from swapgate_router.signer_client import SignerClient
from swapgate_router.venues.cross_chain.checks import IntentChecks
from swapgate_router.venues.cross_chain.follower import BridgeFollower
from swapgate_router.venues.cross_chain.mender import IntentMender
from swapgate_router.venues.cross_chain.open_intents.follower import EscrowFollower
from swapgate_router.venues.cross_chain.open_intents.mender import EscrowMender
from swapgate_router.venues.cross_chain.open_intents.order_server import OrderServer
from swapgate_router.venues.cross_chain.open_intents.outcome import OrderReader
from swapgate_router.venues.cross_chain.open_intents.refund import RefundChecks, RefundDriver
from swapgate_router.venues.cross_chain.records import FILL, REFUND, EscrowOrder, IntentOperation, IntentPath
from swapgate_router.venues.cross_chain.stage_driver import StageDriver
from swapgate_router.venues.cross_chain.venue import IntentVenue


class IntentExecutor(EvmExecutor):
    """Carries out intents, with the EVM executor's lanes, nonces and approvals.

    Each of the two bridges has a follower, which takes over once the deposit is made, and a mender.
    """

    def __init__(
        self, networks: EvmNetworks, signer: SignerClient, venue: IntentVenue, server: OrderServer
    ) -> None:
        venues, self._venue, self._server = {"swap": venue, "approval": venue, REFUND: venue}, venue, server
        super().__init__(networks, signer, venues, IntentChecks, partial(StageDriver, networks=networks))
        self._refund_checks = RefundChecks(signer, networks, {REFUND: EvmVenue()})

    def recall(self, operation: Operation) -> None:
        super().recall(operation)
        self._reach_fill(operation)

    def witness(self, operation: Operation) -> None:
        super().witness(operation)
        self._reach_fill(operation)

    def _reach_fill(self, operation: Operation) -> None:
        """An intent that ends with its fill stays an operation of the source chain."""
        for step in operation.steps:
            if step.name == FILL and step.mined and step.chain:
                with suppress(SwapgateError):  # the settings may no longer have that chain
                    self._networks.named(step.chain).view.reach(step.mined.block_number, operation.updated_at)

    async def drive(
        self, running: RunningOperation, lane: EvmLane, evidence: EvmEvidence | None, begin: Begin
    ) -> None:
        operation, stages_on = running.operation, partial(self._driver, running, begin)
        assert isinstance(operation, IntentOperation)
        intent, drivers = operation.intent, {operation.chain: stages_on(lane, evidence)}
        follower = cache(partial(self._follower, running, operation, lane, begin))

        async def move() -> None:
            if intent.ending or intent.is_in_bridge:
                await follower().move()
            elif driver := drivers.get(operation.chain):
                await driver.move()
            else:
                drivers[operation.chain] = stages_on(self.lane(operation), None)

        await keep_moving(running, move)
        await self._venue.bridges[intent.path].keep_posted(intent)

    async def mend(self, running: RunningOperation, begin: Begin) -> None:
        """An order that is in the escrow again has no end yet, so it is driven on."""
        operation = running.operation
        assert isinstance(operation, IntentOperation)
        driver = self._driver(running, begin, self.lane(operation), None)
        if operation.intent.path is IntentPath.OPEN_INTENTS:
            mender: IntentMender = EscrowMender(driver, self._networks, server=self._server)
        else:
            mender = IntentMender(driver, self._networks)
        await keep_moving(running, mender.move, until=lambda: not operation.reopening)
        if operation.is_open:
            await self.drive(running, self.lane(operation), None, begin)

    def _follower(
        self, running: RunningOperation, operation: IntentOperation, lane: EvmLane, begin: Begin
    ) -> BridgeFollower | EscrowFollower:
        if not isinstance(crossing := operation.intent.crossing, EscrowOrder):
            return BridgeFollower(running, operation, lane, self._networks, self._venue)
        fill_gap = partial(self._fill_gap, begin, lane)
        refunds = RefundDriver(running, lane, self._refund_checks, None, self._venue, self._signer, fill_gap)
        return EscrowFollower(running, OrderReader(self._networks, self._server, crossing), refunds)
