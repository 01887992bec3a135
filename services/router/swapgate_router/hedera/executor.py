"""Carries out plans as native Hedera transactions."""

from collections.abc import Mapping

from swapgate.core.errors import Code, SwapgateError
from swapgate_router.hedera.checks import HederaChecks, HederaEvidence
from swapgate_router.hedera.driver import HederaDriver
from swapgate_router.hedera.network import HederaClient, HederaLane
from swapgate_router.hedera.records import consensus_ns
from swapgate_router.hedera.venue import HederaVenue
from swapgate_router.model.operation import Operation
from swapgate_router.pipeline.executor import Begin, Executor
from swapgate_router.pipeline.running import RunningOperation
from swapgate_router.signer_client import SignerClient


class HederaExecutor(Executor[HederaLane, HederaEvidence]):
    """Carries out plans on Hedera, with each plan's venue chosen by the kind of its terms."""

    def __init__(
        self, networks: Mapping[str, HederaClient], signer: SignerClient, venues: Mapping[str, HederaVenue]
    ) -> None:
        self._networks = {network.chain.chain_id: network for network in networks.values()}
        self._signer, self._venues = signer, venues
        self.checks = HederaChecks(signer, venues)

    def lane(self, operation: Operation) -> HederaLane:
        if operation.chain_id not in self._networks:
            raise SwapgateError(Code.CHAIN_NOT_SUPPORTED, f"{operation.chain} is no longer configured.")
        return self._networks[operation.chain_id].lane(operation.wallet)

    def recall(self, operation: Operation) -> None:
        network = self.lane(operation).network
        for step in operation.steps:
            network.note_own(consensus_ns(step), step.mined.block_number if step.mined else 0)

    def witness(self, operation: Operation) -> None:
        self.recall(operation)

    async def drive(
        self, running: RunningOperation, lane: HederaLane, evidence: HederaEvidence | None, begin: Begin
    ) -> None:
        venue = self._venues[running.operation.plan.terms.kind]
        await HederaDriver(running, lane, self.checks, evidence, venue, self._signer).run()

    def settling_seconds(self, lane: HederaLane) -> float:
        return lane.chain.max_mirror_lag_seconds
