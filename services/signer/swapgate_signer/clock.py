"""The signer's two times: the wall clock for deadlines, and a steady one for its rolling windows."""

import math
import time
from collections import deque
from dataclasses import dataclass

HOUR = 3_600
DAY = 86_400

# Both count the time that the machine sleeps: BOOTTIME on Linux, MONOTONIC on macOS.
_STEADY = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)


class Clock:
    """The machine's two clocks. Tests put their own in its place."""

    def wall(self) -> float:
        return time.time()

    def steady(self) -> float:
        """Seconds from any origin, which setting the wall clock does not move."""
        return time.clock_gettime(_STEADY)


@dataclass(frozen=True, slots=True)
class Moment:
    """One instant on each clock: `now` is the ledger's, `date` the database's, and `wall` this signer's.

    `highest` is the date past which a restart counts time as spent down.
    """

    now: float
    date: float
    wall: float
    highest: float

    def wall_time(self, ledger_time: float) -> int:
        return max(round(ledger_time - self.now + self.wall), 0)


class LedgerTime:
    """Seconds that never run backwards, and that no change of the wall clock moves while the signer runs.

    Only the wall clock can tell how long the signer was down: by how far it is past its own highest
    reading on record. The two clocks drift apart, so a reading of one says nothing of the other.
    """

    def __init__(self, clock: Clock, recorded: float, highest_wall: float) -> None:
        self._clock = clock
        self._origin = recorded + max(clock.wall() - highest_wall, 0) - clock.steady()

    def now(self) -> float:
        return self._origin + self._clock.steady()


class SharedTime:
    """The time of a shared ledger: that of its last record, plus what the database's date has moved since.

    Every signer counts from the same record, so none can run ahead of another. Its own steady clock, and the
    highest date on record, serve only to take off a jump of that date.
    """

    def __init__(self) -> None:
        self._record: tuple[float, float] | None = None
        self._lead = self._lead_before_record = 0.0
        self._steady = self._steady_before_record = -math.inf

    def now(self, date: float, steady: float, record: tuple[float, float], highest_date: float) -> float:
        """`record` is the ledger's time and the date when it was last written."""
        (recorded, recorded_date), lead = record, date - steady
        if self._record is None:
            self._lead_before_record = lead - (highest_date - recorded_date)
        elif record != self._record:
            self._lead_before_record, self._steady_before_record = self._lead, self._steady
        self._record, self._lead, self._steady = record, lead, steady
        passed = date - recorded_date
        most = min(
            passed - (lead - self._lead_before_record),
            # A date that went back for another signer's record, and forward again, shows no jump here.
            steady - self._steady_before_record,
            date - highest_date if date > highest_date else passed,
        )
        return recorded + max(min(most, passed), 0)


class HourlyCount:
    """A weighted count of the events of the last hour."""

    def __init__(self) -> None:
        self._added: deque[tuple[float, int]] = deque()
        self._total = 0

    def add(self, now: float, weight: int) -> None:
        self._total = self.count(now) + weight
        self._added.append((now, weight))

    def count(self, now: float) -> int:
        while self._added and self._added[0][0] <= now - HOUR:
            self._total -= self._added.popleft()[1]
        return self._total
