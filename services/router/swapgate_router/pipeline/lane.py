"""One wallet on one chain: its operations in flight."""

import time

from swapgate.core.addresses import Address
from swapgate_router.model.operation import Operation
from swapgate_router.pipeline.running import RunningOperation, Signal

_REMEMBER_SECONDS = 300


class Lane:
    """What the operations of one wallet on one chain share, whatever kind of chain it is."""

    def __init__(self, wallet: Address) -> None:
        self.wallet = wallet
        self.freed = Signal()
        self._in_flight: dict[str, RunningOperation] = {}

    def add(self, running: RunningOperation) -> None:
        horizon = time.monotonic() - _REMEMBER_SECONDS
        self._in_flight = {key: f for key, f in self._in_flight.items() if (f.ended_at or horizon) >= horizon}
        self._in_flight[running.operation.id] = running

    def remove(self, running: RunningOperation) -> None:
        self._in_flight.pop(running.operation.id, None)

    def operations(self, since: float | None = None) -> list[Operation]:
        """The open ones, and those that ended after `since`: a read begun then may not show their effects."""
        since = time.monotonic() if since is None else since
        return [f.operation for f in self._in_flight.values() if f.ended_at is None or f.ended_at > since]
