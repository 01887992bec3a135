"""How long a node or a service has kept failing."""

import time
from dataclasses import dataclass

from swapgate.core.errors import Code, SwapgateError

_LONGEST_GAP_SECONDS = 120  # longer than a call to services that all hang


@dataclass(slots=True)
class Outage:
    """A run of failures, with the `seconds` between its first and its last."""

    seconds: float = 0
    _failed_at: float | None = None

    def note(self, error: Exception) -> None:
        if isinstance(error, SwapgateError) and error.code is Code.UPSTREAM_UNAVAILABLE:
            now = time.monotonic()
            gap = now - (self._failed_at or now)
            self.seconds, self._failed_at = self.seconds + gap if gap < _LONGEST_GAP_SECONDS else 0, now

    def end(self) -> None:
        self.seconds, self._failed_at = 0, None
