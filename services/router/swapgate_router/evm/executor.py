"""Carries out plans as EVM transactions and Permit2 signatures."""

import time
from collections.abc import Mapping
from functools import partial

from swapgate.core.addresses import Address
from swapgate_router.evm.checks import EvmChecks, EvmEvidence
from swapgate_router.evm.driver import EvmDriver
from swapgate_router.evm.gaps import gap_plan
from swapgate_router.evm.networks import EvmNetworks
from swapgate_router.evm.venue import EvmVenue
from swapgate_router.model.operation import Operation, State
from swapgate_router.model.plan import GapTerms
from swapgate_router.pipeline.executor import Begin, Executor
from swapgate_router.pipeline.lane import EvmLane
from swapgate_router.pipeline.running import RunningOperation
from swapgate_router.signer_client import SignerClient


class EvmExecutor(Executor[EvmLane, EvmEvidence]):
    def __init__(self, networks: EvmNetworks, signer: SignerClient, venues: Mapping[str, EvmVenue]) -> None:
        self._networks, self._signer, self._venues = networks, signer, venues
        self.checks = EvmChecks(signer, networks.simulator, venues)
        self._next_gap_fill: dict[tuple[int, Address, int], float] = {}

    def lane(self, operation: Operation) -> EvmLane:
        return self._networks.lane(str(operation.chain_id), operation.wallet)

    def recall(self, operation: Operation, lane: EvmLane) -> None:
        for step in operation.steps:
            if step.mined and step.nonce is not None and not step.chain:
                lane.note_consumed(step.nonce, step.mined.tx_hash, step.mined.block_number)

    def witness(self, operation: Operation) -> None:
        blocks = [step.mined.block_number for step in operation.steps if step.mined and not step.chain]
        if blocks and (venue := self._venues.get(operation.plan.terms.kind)):
            venue.saw_block(self.lane(operation).chain, max(blocks))

    def driver(
        self, flight: RunningOperation, lane: EvmLane, clearance: EvmEvidence | None, begin: Begin
    ) -> EvmDriver:
        return EvmDriver(
            flight=flight,
            lane=lane,
            checks=self.checks,
            clearance=clearance,
            venue=self._venues[flight.operation.plan.terms.kind],
            signer=self._signer,
            private=self._networks.private_node(lane.chain),
            fill_gap=partial(self._fill_gap, begin, lane),
        )

    def settling_seconds(self, lane: EvmLane) -> float:
        return lane.chain.confirmations * lane.chain.block_seconds

    async def _fill_gap(self, begin: Begin, lane: EvmLane, nonce: int) -> None:
        chain, now = lane.chain, time.monotonic()
        self._next_gap_fill = {key: time for key, time in self._next_gap_fill.items() if time > now}
        key = chain.chain_id, lane.wallet, nonce
        if key in self._next_gap_fill or any(
            other.plan.terms == GapTerms(nonce) for other in lane.operations()
        ):
            return
        self._next_gap_fill[key] = now + chain.bump_after_seconds
        operation = Operation(
            lane.wallet, chain.name, chain.chain_id, chain.native, gap_plan(lane.wallet, nonce)
        )
        operation.move_to(State.SUBMITTED)
        await begin(operation, lane)
