"""What Swapgate asks of a Hedera SDK, in plain values. This module imports neither SDK."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import Protocol

from swapgate.core.hedera import NANOS, EntityId, TransactionId, status_name
from swapgate.nodes.hedera.routes import NodeRoute


@dataclass(frozen=True, slots=True)
class ContractCall:
    """A Hedera transaction's call of a contract, with its gas limit and the HBAR that it pays in."""

    contract: EntityId
    data: bytes
    gas: int
    tinybars: int = 0


@dataclass(frozen=True, slots=True)
class Association:
    """A Hedera transaction's association of its payer with these tokens."""

    tokens: tuple[EntityId, ...]


@dataclass(frozen=True, slots=True)
class Approval:
    """A Hedera transaction's grant of an allowance by its payer.

    It replaces any earlier one; zero revokes.
    """

    token: EntityId
    spender: EntityId
    amount: int


@dataclass(frozen=True, slots=True)
class Transfer:
    """A Hedera transaction's transfer from its payer. With no token, the amount is in tinybars."""

    token: EntityId | None
    recipient: EntityId
    amount: int


Payload = ContractCall | Association | Approval | Transfer


@dataclass(frozen=True, slots=True)
class Envelope:
    """The part of a Hedera transaction's body that every kind has. `max_fee` is in tinybars."""

    transaction_id: TransactionId
    node: EntityId
    max_fee: int
    valid_seconds: int

    @property
    def expires_ns(self) -> int:
        """It cannot reach consensus later than this."""
        return self.transaction_id.valid_start_ns + self.valid_seconds * NANOS


class Outcome(Enum):
    """How a consensus node took a submitted transaction."""

    ACCEPTED = "the node passed it on, which does not yet mean consensus"
    DUPLICATE = "the network has this id already"
    BUSY = "this node did not take it; another may, or this one later"
    REFUSED = "this copy was turned down, which says nothing of copies sent before"
    NO_ANSWER = "it may or may not have been taken"


@dataclass(frozen=True, slots=True)
class Submission:
    """One attempt at one node. `status` is its response code, if it answered."""

    outcome: Outcome
    node: EntityId
    status: int | None = None

    @property
    def status_name(self) -> str:
        return "" if self.status is None else status_name(self.status)


class HederaSdk(Protocol):
    """The calls that Swapgate makes of a Hedera SDK.

    Every method may block. The two that reach a node try once, and give None for no answer.
    """

    def build(self, payload: Payload, envelopes: Sequence[Envelope]) -> list[bytes]:
        """A TransactionBody for each of the envelopes, which differ only in their node."""

    def envelope(self, body: bytes) -> Envelope: ...

    def attach(self, body: bytes, public_key: bytes, signature: bytes) -> bytes:
        """A Transaction, which holds the body's very bytes."""

    def body(self, transaction: bytes) -> bytes: ...

    def submit(self, route: NodeRoute, transaction: bytes, timeout: float) -> int | None:
        """The precheck code."""

    def receipt(
        self, route: NodeRoute, transaction_id: TransactionId, timeout: float
    ) -> tuple[int, int] | None:
        """The query's precheck code, and the receipt's status."""

    def close(self) -> None: ...
