"""How an intent's record changes as its money moves, and how it ends."""

import time
from dataclasses import replace

from swapgate.core.addresses import checksummed
from swapgate.core.amounts import format_amount
from swapgate.core.errors import SwapgateError
from swapgate.protocols.across import Relay
from swapgate_router.evm.history import FoundLog
from swapgate_router.evm.lane import EvmLane
from swapgate_router.model.operation import State, Step
from swapgate_router.model.plan import DEFAULT_SECONDS
from swapgate_router.venues.cross_chain import stages
from swapgate_router.venues.cross_chain.records import FILL, BridgeDeposit, IntentOperation, StagePlan


def end(operation: IntentOperation, state: State, error: SwapgateError) -> None:
    """While anyone can still open its signed order, the end waits. With a move made, the end is PARTIAL."""
    if operation.intent.signature:
        operation.intent.ending = state, error.code.name, error.message
    else:
        operation.move_to(State.PARTIAL if operation.intent.is_half_way else state, error)


def refund_promise(operation: IntentOperation) -> str:
    assert operation.intent.crossing is not None
    paid = operation.intent.crossing.paid
    return (
        "Nobody filled it by its deadline. "
        f"Across will refund {format_amount(paid.amount, paid.token)} "
        f"to {checksummed(operation.wallet)} on {paid.chain}, usually within hours."
    )


def deposited(operation: IntentOperation, lane: EvmLane, found: FoundLog[Relay]) -> None:
    intent, far, pool = operation.intent, operation.intent.wanted.chain, stages.spoke_pool(lane.chain)
    paid = replace(intent.held, token=stages.wrapped(lane.chain, intent.held.token))
    intent.crossing = BridgeDeposit(
        found.value, pool, paid, found.tx_hash, found.block_number, intent.blocks[far]
    )
    _next_stage(operation, lane, stages.resting(intent, found.value.deposit.fill_deadline))
    operation.steps.append(Step(FILL, planned=False, chain=far))


def moved(operation: IntentOperation, lane: EvmLane, received: int, mined_at: int) -> None:
    intent = operation.intent
    intent.held = replace(intent.move.bought, amount=received)
    intent.moves_done += 1
    rest(operation, lane, mined_at)
    if intent.has_arrived:
        operation.moved = intent.paid.amount, received
        operation.move_to(State.SUCCESS)


def rest(operation: IntentOperation, lane: EvmLane, mined_at: int) -> None:
    """A router that was down for longer than a filler may take does not go on by itself."""
    seconds = max(operation.intent.fill_seconds, DEFAULT_SECONDS)
    deadline = min(mined_at, int(time.time())) + seconds
    _next_stage(operation, lane, replace(stages.resting(operation.intent, deadline), seconds=seconds))


def _next_stage(operation: IntentOperation, lane: EvmLane, plan: StagePlan) -> None:
    operation.plan, operation.stage_start = plan, len(operation.steps)
    lane.freed.fire()
