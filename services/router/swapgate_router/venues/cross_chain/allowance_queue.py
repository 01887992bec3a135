"""An exact allowance replaces the one before it, so intents that need the same one take turns."""

from swapgate.core.addresses import Address
from swapgate_router.model.operation import Operation, State
from swapgate_router.venues.cross_chain.records import IntentOperation


def goes_first(other: Operation, operation: IntentOperation) -> bool:
    """A plan keeps its turn from its grant until its trade is mined, unless it waits for the owner."""
    if other is operation or operation.stage_steps or not (needed := _allowance(operation)):
        return False
    return (
        isinstance(other, IntentOperation) and _allowance(other) == needed and _rank(other) < _rank(operation)
    )


def began_first(other: Operation, operation: IntentOperation) -> bool:
    """Whether the other took the turn while this one was choosing its first step, which is not yet saved."""
    if other is operation or len(operation.stage_steps) != 1 or not operation.pending_step:
        return False
    return bool(other.stage_steps and (needed := _allowance(operation)) and _allowance(other) == needed)


def _allowance(operation: Operation) -> tuple[Address, bool] | None:
    """The token, and whether it is the SpokePool that draws it."""
    if not isinstance(operation, IntentOperation) or operation.state is not State.SUBMITTED:
        return None
    plan, intent = operation.plan, operation.intent
    is_planned = plan.calls or intent.grants
    if intent.is_in_bridge or plan.cross_order or intent.held.token.is_native or not is_planned:
        return None
    is_exact = intent.move.is_bridge or intent.api_plan
    return (intent.held.token.address, intent.move.is_bridge) if is_exact else None


def _rank(operation: IntentOperation) -> tuple[bool, bool, float, str]:
    return not operation.stage_steps, not operation.intent.grants, operation.created_at, operation.id
