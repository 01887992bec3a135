"""A write as it is asked for, before it is an operation."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from swapgate.core.addresses import Address
from swapgate_router.model.operation import Operation, State


@dataclass(frozen=True, slots=True)
class WriteRequest:
    """A request to do something, with what tells it from other requests.

    `fingerprint` stands for its content and its token's name. `likeness` is the same, but with the quoted
    trade in place of a quote's id. Two writes that share either are twins.
    `asker` is the kind of program and its agent's name, and `wallets` are all that its token covers.
    `beside` are the ids of the same program's other writes, which this is no retry of.
    `prepare` plans its operation, and runs only if the request is new.
    `is_answered` lets the caller go while the operation is still SUBMITTED.
    """

    request_id: str
    fingerprint: str
    likeness: str
    agent: str
    asker: str
    beside: frozenset[str]
    wallets: tuple[Address, ...] | None
    prepare: Callable[[], Awaitable[Operation]]
    is_answered: Callable[[Operation], bool] | None = None

    def is_twin_of(self, other: "WriteRequest") -> bool:
        return self.fingerprint == other.fingerprint or self.likeness == other.likeness

    def may_return(self, operation: Operation) -> bool:
        return operation.state is not State.SUBMITTED or bool(
            self.is_answered and self.is_answered(operation)
        )
