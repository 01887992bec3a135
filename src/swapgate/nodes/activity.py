"""What this process has seen of each chain's nodes in the course of its work. It asks them nothing."""

import math
import time
from collections.abc import Awaitable
from functools import cache
from typing import Protocol, TypeVar

IN_USE_SECONDS = 300
SILENCE_SECONDS = 30


class _Timestamped(Protocol):
    """A chain's latest block, of either kind."""

    @property
    def timestamp(self) -> float: ...


H = TypeVar("H", bound=_Timestamped)


class Activity:
    """What this process has seen of one chain's nodes: requests, failures and the age of the head.

    The head ages only between looks that fail, so that idleness never passes for a stopped node.
    """

    def __init__(self) -> None:
        self.requests = self.failures = 0
        self._looked_at = -math.inf
        self._age = self._max_age = 0.0
        self._silent_since: float | None = None

    async def look(self, head: Awaitable[H], max_age: float) -> H:
        """Await the latest block, and note the outcome. With a `max_age` of 0 none is too old."""
        began = time.monotonic()
        try:
            found = await head
        except Exception:
            self._looked_at = time.monotonic()
            if self._silent_since is None:
                self._silent_since = began
            raise
        self._looked_at, self._silent_since = time.monotonic(), None
        self._age, self._max_age = max(time.time() - found.timestamp, 0), max_age
        return found

    @property
    def is_in_use(self) -> bool:
        return time.monotonic() - self._looked_at < IN_USE_SECONDS

    @property
    def head_age(self) -> float:
        return self._age + self._silence

    @property
    def is_stale(self) -> bool:
        return self.is_in_use and (0 < self._max_age < self.head_age or self._silence > SILENCE_SECONDS)

    @property
    def _silence(self) -> float:
        return 0 if self._silent_since is None else self._looked_at - self._silent_since


@cache
def activity(chain: str) -> Activity:
    return Activity()
