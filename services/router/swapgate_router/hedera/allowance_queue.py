"""Whose turn it is, among one wallet's operations. A new allowance replaces the old, so they must agree.

The oldest swap that waits for a token sets one allowance for all that wait, at a moment when nothing
else is drawing on it. They then go together.
"""

from collections.abc import Iterator, Sequence

from swapgate.core.hedera_chains import HederaChain
from swapgate_router.hedera.account_state import AccountState
from swapgate_router.hedera.records import ASSOCIATION, HederaStep, consensus_ns
from swapgate_router.hedera.transactions import RequiredTransaction, allowance, required_transactions
from swapgate_router.model.operation import Operation, State, StepState
from swapgate_router.model.plan import ApprovalTerms, StepName


def next_transaction(
    chain: HederaChain, operation: Operation, state: AccountState, lane: Sequence[Operation]
) -> RequiredTransaction | None:
    """None while another operation is in the way. `lane` includes those that ended since the reading."""
    plan, others = operation.plan, [other for other in lane if other is not operation]
    first, *_ = wanted = required_transactions(chain, plan, state)
    unseen = [(other, step) for other in others for step in _unseen_steps(other, state)]

    def under_way(name: str, token: str) -> bool:
        return any(step.name == name and step.hedera.token == token for _, step in unseen)

    def drawn(token: str) -> int:
        return sum(_draw(other, token) for other, step in unseen if step.name == StepName.SWAP)

    if first.name == ASSOCIATION:
        return None if under_way(first.name, first.token) else first
    if isinstance(plan.terms, ApprovalTerms):
        in_use = under_way(first.name, first.token) or drawn(first.token)
        return None if in_use and plan.terms.amount else first  # a revocation waits for nothing
    if not plan.spend or not plan.spend.spender:
        return first

    spend, token = plan.spend, plan.spend.token.hedera_id
    if under_way(StepName.APPROVAL, token):
        return None
    waiting = [other for other in others if _is_waiting(other) and _draw(other, token)]
    ahead = sum(_draw(other, token) for other in waiting if other.created_at < operation.created_at)
    if state.allowance - drawn(token) - ahead >= spend.amount:
        return wanted[-1]
    if ahead or drawn(token):
        return None
    # The signer may refuse the sum, where it passed each part.
    alone = any(s.name == StepName.APPROVAL and s.state is not StepState.DONE for s in operation.steps)
    return allowance(chain, spend, spend.amount + sum(_draw(other, token) for other in waiting if not alone))


def _unseen_steps(operation: Operation, state: AccountState) -> Iterator[HederaStep]:
    """Those that the reading may not show."""
    for step in operation.steps:
        if isinstance(step, HederaStep) and (
            step.state is StepState.PENDING or consensus_ns(step) > state.head_ns
        ):
            yield step


def _is_waiting(operation: Operation) -> bool:
    step = operation.main_step
    sent = step is not None and step.state is not StepState.DROPPED
    return operation.state is State.SUBMITTED and not sent and not operation.must_stop


def _draw(operation: Operation, token: str) -> int:
    spend = operation.plan.spend
    return spend.amount if spend and spend.spender and spend.token.hedera_id == token else 0
