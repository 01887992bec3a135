"""What the pipeline asks of one way to carry out plans."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from typing import Generic

from swapgate_router.model.operation import Operation
from swapgate_router.model.plan import Plan
from swapgate_router.pipeline.checks import Checks, E, L
from swapgate_router.pipeline.running import Lane, RunningOperation

Begin = Callable[[Operation, Lane], Awaitable[Operation]]
"""Journals and starts an operation of the router's own, which no check holds up."""


class Executor(ABC, Generic[L, E]):
    """One way to carry out plans: its lanes, checks and driver. The journalled plan names it."""

    checks: Checks[L, E]

    @abstractmethod
    def lane(self, operation: Operation) -> L:
        """Raises CHAIN_NOT_SUPPORTED where the operation's chain is no longer configured."""

    @abstractmethod
    def recall(self, operation: Operation) -> None:
        """After a restart: what a recent operation did, and a lagging node may not show."""

    @abstractmethod
    def witness(self, operation: Operation) -> None:
        """Let the next quotes here see what another router has just done for a caller of this one."""

    @abstractmethod
    async def drive(self, running: RunningOperation, lane: L, evidence: E | None, begin: Begin) -> None:
        """Take the operation from wherever its record stands to its end."""

    async def require_lasting_failure(self, operation: Operation) -> None:
        """Before `fall_back`: raise a passing fault while an ordinary reorg could undo the plan's failure."""
        raise NotImplementedError

    async def fall_back(self, operation: Operation, why: str) -> Plan:
        """The plan to take in place of one that has failed. Only plans with a `fallback` need this."""
        raise NotImplementedError

    async def mend(self, running: RunningOperation, begin: Begin) -> None:
        """Take a reopened operation to its end, with no new trade. Only steps with a footing need this."""
        raise NotImplementedError

    @abstractmethod
    def settling_seconds(self, lane: L) -> float:
        """How long after a transaction's last chance its outcome is usually known."""

    def has_nothing_to_do(self, plan: Plan) -> bool:
        """Such a plan succeeds at once, with no checks."""
        return False
