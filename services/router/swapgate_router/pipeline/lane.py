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
        self._flights: dict[str, RunningOperation] = {}

    def add(self, flight: RunningOperation) -> None:
        horizon = time.monotonic() - _REMEMBER_SECONDS
        self._flights = {key: f for key, f in self._flights.items() if (f.ended_at or horizon) >= horizon}
        self._flights[flight.operation.id] = flight

    def remove(self, flight: RunningOperation) -> None:
        self._flights.pop(flight.operation.id, None)

    def operations(self, since: float | None = None) -> list[Operation]:
        """The open ones, and those that ended after `since`: a read begun then may not show their effects."""
        since = time.monotonic() if since is None else since
        return [f.operation for f in self._flights.values() if f.ended_at is None or f.ended_at > since]
