"""Carries out intents, with the EVM executor's lanes, nonces and approvals."""

from functools import partial

from swapgate_router.evm.checks import EvmEvidence
from swapgate_router.evm.executor import EvmExecutor
from swapgate_router.evm.networks import EvmNetworks
from swapgate_router.pipeline.executor import Begin
from swapgate_router.pipeline.lane import EvmLane
from swapgate_router.pipeline.running import RunningOperation
from swapgate_router.signer_client import SignerClient
from swapgate_router.venues.cross_chain.checks import IntentChecks
from swapgate_router.venues.cross_chain.driver import IntentDriver
from swapgate_router.venues.cross_chain.venue import IntentVenue


class IntentExecutor(EvmExecutor):
    def __init__(self, networks: EvmNetworks, signer: SignerClient, venue: IntentVenue) -> None:
        super().__init__(networks, signer, {"swap": venue})
        self.checks, self._venue = IntentChecks(signer, networks, venue), venue

    def driver(
        self, flight: RunningOperation, lane: EvmLane, clearance: EvmEvidence | None, begin: Begin
    ) -> IntentDriver:
        return IntentDriver(
            flight=flight,
            lane=lane,
            checks=self.checks,
            clearance=clearance,
            venue=self._venue,
            signer=self._signer,
            private=self._networks.private_node(lane.chain),
            fill_gap=partial(self._fill_gap, begin, lane),
            intents=self._venue,
            networks=self._networks,
            fill_gap_in=partial(self._fill_gap, begin),
        )
