"""Takes an intent from stage to stage. Each passes the checks anew, and only the chains end a deposit."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial

from swapgate.core.addresses import checksummed
from swapgate.core.amounts import format_amount
from swapgate.core.errors import Code, SwapgateError
from swapgate.nodes.evm import EvmNode, Receipt
from swapgate.protocols import erc7683
from swapgate.protocols.across import Fill, Relay
from swapgate_router.evm.checks import EvmEvidence
from swapgate_router.evm.driver import EvmDriver
from swapgate_router.evm.follower import Replaced
from swapgate_router.evm.networks import EvmNetworks
from swapgate_router.evm.sender import TxSender
from swapgate_router.model.operation import Mined, State, Step, StepState
from swapgate_router.model.plan import DEFAULT_SECONDS, StepName, SwapTerms
from swapgate_router.pipeline.driver import PASSING
from swapgate_router.pipeline.lane import EvmLane
from swapgate_router.venues.cross_chain import stages
from swapgate_router.venues.cross_chain.allowance_queue import began_first, goes_first
from swapgate_router.venues.cross_chain.logs import FoundLog
from swapgate_router.venues.cross_chain.outcome import FillWatch, OpeningWatch, own_relay, relay_now
from swapgate_router.venues.cross_chain.records import BridgeDeposit, Intent
from swapgate_router.venues.cross_chain.venue import IntentVenue
from swapgate_router.venues.uniswapx.outcome import confirmed_head

_OUTAGE_SECONDS = 120
"""How long a stage waits for a service before the intent stops."""
_OUTAGES = (*PASSING, Code.FILLER_NETWORK_UNAVAILABLE)


@dataclass
class IntentDriver(EvmDriver):
    intents: IntentVenue
    networks: EvmNetworks
    fill_gap_in: Callable[[EvmLane, int], Awaitable[None]]

    def __post_init__(self) -> None:
        super().__post_init__()
        self._fill_watch: FillWatch | None = None
        self._order_watch: OpeningWatch | None = None
        self._outage_since: float | None = None

    @property
    def _intent(self) -> Intent:
        assert self._operation.plan.intent is not None
        return self._operation.plan.intent

    @property
    def _far_node(self) -> EvmNode:
        return self.networks.node(self.networks.chain(self._intent.wanted.chain))

    async def run(self) -> None:
        await super().run()
        await self.intents.api.keep_posted(self._intent)

    async def _move(self) -> None:
        if ending := self._intent.ending:
            await self._outlast_order(*ending)
        else:
            await super()._move()

    async def _refuse(self, error: SwapgateError) -> None:
        if not self._intent.signature:
            await super()._refuse(error)
        elif self._intent.ending:
            self.flight.note_fault(error)
            await self.flight.changed.wait(self.lane.chain.poll_seconds)
        else:  # the order would lapse while the operator decides
            self._operation.move_to(State.REFUSED, error)
            await self.flight.save()

    async def _add_step(self, clearance: EvmEvidence | None) -> None:
        operation, intent = self._operation, self._intent
        if not operation.plan.calls:
            await self._begin_stage()
            return
        deposit = stages.planned_deposit(operation.plan)
        if deposit and not intent.blocks:
            nodes = self.lane.node, self._far_node
            intent.blocks = {node.chain.name: (await confirmed_head(node)).number for node in nodes}
        if any(goes_first(other, operation) for other in self.lane.operations()):
            await self.lane.freed.wait(self.lane.chain.poll_seconds)
            return
        if deposit and intent.grants and len(operation.plan.calls) == 1 and not operation.stage_steps:
            approvals = await stages.pool_approvals(self.lane.node, intent, deposit)
            operation.plan = replace(operation.plan, calls=(*approvals, *operation.plan.calls))
        # The allowance that a plan's checks saw may have been that of the intent before it.
        await super()._add_step(None if intent.api_plan else clearance)
        if any(began_first(other, operation) for other in self.lane.operations()):
            operation.steps.pop()

    async def _await_operator(self) -> None:
        try:
            await super()._await_operator()
        except SwapgateError as error:
            if error.code is Code.FILLER_NETWORK_UNAVAILABLE:
                self._bear_with(error)
            raise
        self._outage_since = None

    def _bear_with(self, outage: SwapgateError) -> None:
        """Raise it as a passing fault, until it has lasted too long."""
        self._outage_since = self._outage_since or time.monotonic()
        if time.monotonic() - self._outage_since < _OUTAGE_SECONDS:
            raise SwapgateError(Code.UPSTREAM_UNAVAILABLE, outage.message) from None

    def _replaced(self, step: Step, outcome: Replaced) -> None:
        # What became of a signed order is read from the chain afterwards.
        if not outcome.tx_hash and step.name in (StepName.SWAP, StepName.DEPOSIT):
            self._intent.untraced = not self._intent.signature
        super()._replaced(step, outcome)

    async def _carry_out(self, step: Step) -> None:
        if step.name is StepName.FILL:
            await self._await_fill(step)
        elif step.name is StepName.ORDER:
            await self._sign_order(step)
        else:
            await super()._carry_out(step)

    async def _begin_stage(self) -> None:
        operation, rest = self._operation, self._operation.plan
        try:
            mined = [step.mined.block_number for step in operation.steps if step.mined and not step.chain]
            if (await self.lane.node.header()).number < max(mined, default=0):
                raise SwapgateError(Code.STALE_MARKET_DATA, "The node does not show the last step yet.")
            operation.plan = await self.intents.stage(self._intent, operation.wallet)
            self.clearance = await self.checks.clear(operation, self.lane, time.monotonic())
        except BaseException as error:
            operation.plan = rest  # a stage that has not passed the checks must not be carried out
            if not isinstance(error, SwapgateError) or error.code not in _OUTAGES:
                raise
            self._bear_with(error)
            operation.move_to(State.REFUSED, error)
        self._outage_since = None
        await self.flight.save()

    async def _sign_order(self, step: Step) -> None:
        operation = self._operation
        await self.flight.save()
        if operation.must_stop:
            step.state = StepState.DROPPED  # a signature that was never journalled has never left the router
            return
        try:
            signature = await self.signer.sign_order(
                operation.signing_id(0), operation.wallet, operation.chain_id, operation.plan.cross_order
            )
        except SwapgateError as error:
            if error.code not in PASSING:
                step.state = StepState.DROPPED
            raise
        step.state, self._intent.signature = StepState.DONE, signature
        operation.plan = stages.with_signature(operation.plan, signature)
        await self.flight.save()

    async def _outlast_order(self, state: str, code: str, message: str) -> None:
        operation, intent = self._operation, self._intent
        order = erc7683.decode_order(operation.plan.cross_order)
        self._order_watch = self._order_watch or OpeningWatch(
            self.lane.node, order, intent.blocks[operation.chain]
        )
        outcome = await self._order_watch.look()
        if outcome is True:
            await self.flight.changed.wait(self.lane.chain.poll_seconds)
            return
        intent.signature, intent.ending = b"", None
        if outcome is False:
            operation.move_to(State(state), SwapgateError(Code[code], message))
        else:
            self._deposited(outcome)
        await self.flight.save()

    async def _complete(self, step: Step, receipt: Receipt) -> None:
        operation, intent, node = self._operation, self._intent, self.lane.node
        if asked := stages.planned_deposit(operation.plan):
            relay = next(filter(None, (own_relay(node, log, asked) for log in receipt.logs)), None)
            step.state, intent.signature = StepState.DONE, b""
            if relay is None:
                intent.untraced = True
                message = (
                    f"{receipt.tx_hash} was mined, and the SpokePool logged no such deposit. Look it up."
                )
                operation.move_to(State.REVERTED, SwapgateError(Code.TX_REVERTED, message))
                return
            self._deposited(FoundLog(relay, receipt.tx_hash, receipt.block_number))
        elif isinstance(operation.plan.terms, SwapTerms):
            _, received = await self.intents.pools.moved(operation, node, receipt)
            mined_at = (await node.header(receipt.block_number)).timestamp
            step.state = StepState.DONE
            self._moved(received, mined_at)
        else:
            mined_at = (await node.header(receipt.block_number)).timestamp
            step.state = StepState.DONE
            self._rest(mined_at)
            if intent.api_plan:
                intent.api_plan.granted.append(intent.moves_done)
            return
        if intent.api_plan:
            intent.api_plan.proof = receipt.tx_hash

    def _deposited(self, found: FoundLog[Relay]) -> None:
        operation, intent, chain = self._operation, self._intent, self.lane.chain
        paid = replace(intent.held, token=stages.wrapped(chain, intent.held.token))
        far = intent.wanted.chain
        intent.crossing = BridgeDeposit(
            found.value, stages.spoke_pool(chain), paid, found.tx_hash, found.block_number, intent.blocks[far]
        )
        operation.plan = stages.resting(intent, found.value.deposit.fill_deadline)
        operation.stage_start = len(operation.steps)
        operation.steps.append(Step(StepName.FILL, planned=False, chain=far))
        self.lane.freed.fire()

    async def _await_fill(self, step: Step) -> None:
        intent, crossing = self._intent, self._intent.crossing
        assert crossing is not None
        watch = self._fill_watch = self._fill_watch or FillWatch(self._far_node, crossing)
        try:
            outcome = await watch.look()
        except SwapgateError as error:
            self.flight.note_fault(error)
            outcome = True
        if outcome is True:
            await self.intents.api.keep_posted(intent)
            await self.flight.changed.wait(watch.pause)
            return
        if outcome is False:
            await self._unfilled(step, crossing)
        else:
            # A fill with no log is dated at the head, but it cannot have come after the deadline.
            block = await self._far_node.header(outcome.block_number)
            self._filled(step, crossing, outcome, min(block.timestamp, crossing.relay.deposit.fill_deadline))
        await self.flight.save()

    async def _unfilled(self, step: Step, crossing: BridgeDeposit) -> None:
        """A reorganisation of the source chain may have given the deposit another id, or undone it."""
        operation, intent, paid = self._operation, self._intent, crossing.paid
        found = await relay_now(self.lane.node, crossing)
        if found and found.value != crossing.relay:
            crossing.relay, crossing.block_number = found.value, found.block_number
            crossing.unfilled_at, self._fill_watch = intent.blocks[intent.wanted.chain], None
            return
        if found:
            crossing.expired = True
            message = (
                "Nobody filled it by its deadline. "
                f"Across will refund {format_amount(paid.amount, paid.token)} "
                f"to {checksummed(operation.wallet)} on {paid.chain}, usually within hours."
            )
        else:
            intent.untraced = True
            message = (
                f"No fill was seen, and {paid.chain} no longer shows the deposit {crossing.tx_hash}. "
                "Look it up, and the balances on both chains, before you try again."
            )
        step.state = StepState.DROPPED
        operation.move_to(State.EXPIRED, SwapgateError(Code.TX_TIMEOUT, message))

    def _filled(self, step: Step, crossing: BridgeDeposit, found: FoundLog[Fill], mined_at: int) -> None:
        operation, node = self._operation, self._far_node
        self.venue.saw_block(node.chain, found.block_number)
        step.state, step.mined = StepState.DONE, Mined(found.tx_hash, found.block_number, 0, 0, 0)
        crossing.fill_tx_hash = found.tx_hash
        self._moved(found.value.amount, mined_at)
        if operation.is_open:
            for earlier in operation.steps:
                earlier.chain = "" if earlier is step else operation.chain
            self._go_to(self.networks.lane(node.chain.name, operation.wallet))

    def _moved(self, received: int, mined_at: int) -> None:
        operation, intent = self._operation, self._intent
        intent.held = replace(intent.move.bought, amount=received)
        intent.moves_done += 1
        self._rest(mined_at)
        if intent.moves_done == len(intent.moves):
            operation.moved = intent.paid.amount, received
            operation.move_to(State.SUCCESS)

    def _rest(self, mined_at: int) -> None:
        """A router that was down for longer than a filler may take does not go on by itself."""
        operation, seconds = self._operation, max(self._intent.fill_seconds, DEFAULT_SECONDS)
        deadline = min(mined_at, int(time.time())) + seconds
        operation.plan = replace(stages.resting(self._intent, deadline), seconds=seconds)
        operation.stage_start = len(operation.steps)
        self.lane.freed.fire()

    def _go_to(self, lane: EvmLane) -> None:
        operation, chain = self._operation, lane.chain
        self.lane.remove(self.flight)
        lane.add(self.flight)
        operation.chain, operation.chain_id, operation.native = chain.name, chain.chain_id, chain.native
        self.lane, self.private, self._funds = lane, self.networks.private_node(chain), None
        self.fill_gap = partial(self.fill_gap_in, lane)
        self._sender = TxSender(self.flight, lane, self.signer, self.private)
