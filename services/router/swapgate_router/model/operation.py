"""An operation and its states. Field names and enum values here are the journal's format."""

import secrets
import time
from dataclasses import dataclass, field
from enum import StrEnum

from swapgate.core.addresses import Address
from swapgate.core.errors import Code, SwapgateError
from swapgate.core.tokens import Token
from swapgate.protocols.abi import Call
from swapgate.protocols.permit2 import Permit
from swapgate.protocols.transactions import Transaction
from swapgate_router.model.plan import Plan, StepName


class State(StrEnum):
    CHECKING = "CHECKING"  # never journalled
    AWAITING_APPROVAL = "AWAITING_APPROVAL"
    SUBMITTED = "SUBMITTED"
    SUCCESS = "SUCCESS"
    PARTIAL = "PARTIAL"
    REVERTED = "REVERTED"
    EXPIRED = "EXPIRED"
    CANCELLED = "CANCELLED"
    REFUSED = "REFUSED"


_STOPS = {State.EXPIRED, State.CANCELLED, State.REFUSED}
TRANSITIONS: dict[State, set[State]] = {
    State.CHECKING: {State.AWAITING_APPROVAL, State.SUBMITTED, State.SUCCESS, State.REFUSED},
    State.AWAITING_APPROVAL: {State.SUBMITTED, *_STOPS},
    State.SUBMITTED: {State.AWAITING_APPROVAL, State.SUCCESS, State.REVERTED, *_STOPS},
}
"""A state that is no key here is final."""


class StepState(StrEnum):
    PENDING = "PENDING"
    DONE = "DONE"
    REVERTED = "REVERTED"
    CANCELLED = "CANCELLED"
    REPLACED = "REPLACED"
    DROPPED = "DROPPED"


@dataclass(slots=True)
class TxAttempt:
    """One transaction at a step's nonce, journalled before it is signed and again before it is sent."""

    number: int
    tx: Transaction
    cancels: bool
    block_number: int
    created_at: float
    raw: bytes = b""
    tx_hash: str = ""


@dataclass(frozen=True, slots=True)
class Mined:
    """`cost` is all that the transaction paid in the native coin, a rollup's own fees included."""

    tx_hash: str
    block_number: int
    gas_used: int
    gas_price: int
    cost: int


@dataclass(slots=True)
class HederaTransaction:
    """One transaction id, with a body for each node. Journalled before it is signed, and again after.

    `token` is the id of the token that it associates or gives an allowance of. `receipt` is the status that
    a consensus node reported, and `refusal` why the nodes last turned it down. `is_in_doubt` is set where it
    lapsed with no record, and may have happened all the same.
    """

    id: str
    expires_ns: int
    nodes: tuple[str, ...]
    bodies: tuple[bytes, ...]
    token: str = ""
    public_key: bytes = b""
    signatures: tuple[bytes, ...] = ()
    receipt: str = ""
    refusal: str = ""
    consensus_ns: int = 0
    is_in_doubt: bool = False


@dataclass(frozen=True, slots=True)
class Auction:
    """How an order really decays. `start_amounts` match its outputs."""

    decay_start: int
    decay_end: int
    start_amounts: tuple[int, ...]


@dataclass(slots=True)
class Placement:
    """An order on its way, journalled before it is signed. Its nonce was still free in block `unused_at`.

    `accepted` and `refused` are the service's word. `problem` is set once the caller is to hear of it.
    `told_of_failure` outlasts it: a later post may succeed, but the caller has gone by then.
    """

    order_id: str
    unused_at: int
    accepted: bool = False
    refused: bool = False
    problem: str = ""
    auction: Auction | None = None
    filler: Address | None = None
    filled_at: int = 0
    told_of_failure: bool = False


@dataclass(slots=True)
class Step:
    """A transaction, or with no `call` a permit to sign. A transaction may carry a `permit` too.

    `planned` tells the plan's own steps from the allowance that prepares for them. On Hedera the
    transaction is in `hedera`, and there are no `attempts`. An order has a `placement`, and is pending
    for as long as it can be filled. `chain` is set once the operation has gone on to another.
    """

    name: StepName
    planned: bool
    call: Call | None = None
    gas_limit: int = 0
    permit: Permit | None = None
    signature: bytes = b""
    state: StepState = StepState.PENDING
    attempts: list[TxAttempt] = field(default_factory=list)
    attempts_made: int = 0
    mined: Mined | None = None
    hedera: HederaTransaction | None = None
    placement: Placement | None = None
    chain: str = ""

    @property
    def signed(self) -> list[TxAttempt]:
        return [attempt for attempt in self.attempts if attempt.raw]

    @property
    def nonce(self) -> int | None:
        return self.attempts[0].tx.nonce if self.attempts else None

    def attempt(self, tx: Transaction, cancels: bool, block_number: int) -> None:
        """A refused attempt leaves the list, but its number is never used again."""
        self.attempts.append(TxAttempt(self.attempts_made, tx, cancels, block_number, time.time()))
        self.attempts_made += 1


@dataclass(frozen=True, slots=True)
class Failure:
    code: str
    message: str
    facts: dict[str, str]


@dataclass(frozen=True, slots=True)
class PermitOffer:
    """The permit to sign if the plan needs one: enough for the day's budget, for as long as allowed."""

    amount: int
    seconds: int


def new_operation_id() -> str:
    return "op_" + secrets.token_hex(10)


@dataclass(slots=True)
class Operation:
    """`moved` is what the receipt showed: a swap's input and output, or two amounts for each position.

    An intent has stages. Its chain and plan are those of the present one, whose steps begin at `stage_start`.
    `fingerprint`, `likeness` and `asker` are those of the `Write` that began it.
    """

    wallet: Address
    chain: str
    chain_id: int
    native: Token
    plan: Plan
    request_id: str = ""
    fingerprint: str = ""
    agent: str = ""
    id: str = field(default_factory=new_operation_id)
    state: State = State.CHECKING
    created_at: float = field(default_factory=time.time)
    updated_at: float = field(default_factory=time.time)
    checks_passed: tuple[str, ...] = ()
    permit_offer: PermitOffer | None = None
    approval_id: str = ""
    cancel_requested: bool = False
    alerts_sent: list[str] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    moved: tuple[int, ...] = ()
    failure: Failure | None = None
    last_fault: str = ""
    stage_start: int = 0
    likeness: str = ""
    asker: str = ""

    @property
    def is_open(self) -> bool:
        return self.state in TRANSITIONS

    @property
    def was_asked_for(self) -> bool:
        """The router begins some operations by itself."""
        return bool(self.request_id or self.likeness)

    @property
    def may_have_traded(self) -> bool:
        """False only once it is certain to have failed, with the money where it was."""
        if self.is_open or self.state in (State.SUCCESS, State.PARTIAL):
            return True
        if (intent := self.plan.intent) and (intent.crossing or intent.untraced):
            return True
        if self.state is not State.EXPIRED or (step := self.main_step) is None:
            return False
        # REPLACED here means that its nonce is used, and the node could not show by what.
        return step.state is StepState.REPLACED or bool(step.hedera and step.hedera.is_in_doubt)

    @property
    def pending_step(self) -> Step | None:
        return self.steps[-1] if self.steps and self.steps[-1].state is StepState.PENDING else None

    @property
    def stage_steps(self) -> list[Step]:
        return self.steps[self.stage_start :]

    @property
    def main_step(self) -> Step | None:
        """The latest of the plan's own steps."""
        return next((step for step in reversed(self.stage_steps) if step.planned), None)

    @property
    def order_step(self) -> Step | None:
        """That of the plan's present order."""
        step, planned = self.main_step, self.plan.order
        return step if step and step.placement and planned and step.placement.order_id == planned.id else None

    @property
    def placement(self) -> Placement | None:
        return step.placement if (step := self.order_step) else None

    @property
    def live_order(self) -> Step | None:
        """The step of an order that is signed, and not known to be filled or dead."""
        step = self.order_step
        return step if step and step.signature and step.state is StepState.PENDING else None

    @property
    def calls_done(self) -> int:
        return sum(step.planned and step.state is StepState.DONE for step in self.stage_steps)

    @property
    def gas_cost(self) -> int:
        return sum(step.mined.cost for step in self.steps if step.mined)

    @property
    def must_stop(self) -> bool:
        """Never while an order's invalidation is pending, which is how that operation stops."""
        if (step := self.pending_step) and step.name is StepName.INVALIDATION:
            return False
        return self.cancel_requested or time.time() > self.plan.deadline

    def move_to(self, state: State, error: SwapgateError | None = None) -> None:
        """Change state. No state changes while a transaction may still be mined, or an order filled."""
        if state not in TRANSITIONS.get(self.state, ()) or self.pending_step or self.live_order:
            raise RuntimeError(f"{self.id} cannot go from {self.state} to {state}")
        if (intent := self.plan.intent) and error:
            if intent.signature:
                intent.ending = state, error.code.name, error.message
                return
            state = State.PARTIAL if intent.is_half_way else state
        self.state = state
        self.failure = Failure(error.code.name, error.message, error.facts) if error else None

    def stop(self) -> None:
        """End an operation that was cancelled, or ran out of time."""
        if self.cancel_requested:
            self.move_to(State.CANCELLED, SwapgateError(Code.OPERATION_CANCELLED, "It was cancelled."))
        else:
            message = (
                f"It was not {'placed' if self.plan.order else 'mined'} within {self.plan.seconds} s and "
                "can no longer happen. To try again, use a new request id."
            )
            self.move_to(State.EXPIRED, SwapgateError(Code.TX_TIMEOUT, self.with_last_fault(message)))

    def with_last_fault(self, message: str) -> str:
        return f"{message} The last fault on its way: {self.last_fault}" if self.last_fault else message

    def error(self, code: Code, message: str, facts: dict[str, str] | None = None) -> SwapgateError:
        """An error that names this operation."""
        return SwapgateError(
            code, f"{message} (operation {self.id})", {**(facts or {}), "operation_id": self.id}
        )

    def signing_id(self, attempt: int) -> str:
        """The signer's request id for an attempt of the latest step."""
        return f"{self.id}/{len(self.steps) - 1}/{attempt}"
