"""Takes an intent from chain to chain: stages on the first, the bridge, and stages on the second."""

from functools import partial

from swapgate_router.evm.checks import EvmEvidence
from swapgate_router.evm.executor import EvmExecutor
from swapgate_router.evm.lane import EvmLane
from swapgate_router.evm.networks import EvmNetworks
from swapgate_router.pipeline.driver import keep_moving
from swapgate_router.pipeline.executor import Begin
from swapgate_router.pipeline.running import RunningOperation
from swapgate_router.signer_client import SignerClient
from swapgate_router.venues.cross_chain.bridge import BridgeFollower
from swapgate_router.venues.cross_chain.checks import IntentChecks
from swapgate_router.venues.cross_chain.records import FILL, IntentOperation
from swapgate_router.venues.cross_chain.stage_driver import StageDriver
from swapgate_router.venues.cross_chain.venue import IntentVenue


class IntentExecutor(EvmExecutor):
    """Carries out intents, with the EVM executor's lanes, nonces and approvals."""

    def __init__(self, networks: EvmNetworks, signer: SignerClient, venue: IntentVenue) -> None:
        venues, self._venue = {"swap": venue, "approval": venue}, venue
        super().__init__(networks, signer, venues, IntentChecks, partial(StageDriver, networks=networks))

    async def drive(
        self, running: RunningOperation, lane: EvmLane, evidence: EvmEvidence | None, begin: Begin
    ) -> None:
        operation, stages_on = running.operation, partial(self._driver, running, begin)
        assert isinstance(operation, IntentOperation)
        bridge = BridgeFollower(running, operation, lane, self._networks, self._venue)
        drivers = {operation.chain: stages_on(lane, evidence)}

        async def move() -> None:
            if ending := operation.intent.ending:
                await bridge.outlast_order(*ending)
            elif (step := operation.pending_step) and step.name == FILL:
                await bridge.await_fill(step)
            elif driver := drivers.get(operation.chain):
                await driver.move()
            else:
                drivers[operation.chain] = stages_on(self.lane(operation), None)

        await keep_moving(running, move)
        await self._venue.api.keep_posted(operation.intent)
