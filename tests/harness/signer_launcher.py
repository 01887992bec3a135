"""The real signer on a clock that a test can set: `python -m tests.harness.signer_launcher HOME`."""

import json
import sys
from pathlib import Path

from swapgate.runtime.config import load_settings
from swapgate.runtime.database import Database
from swapgate_signer.clock import Clock
from swapgate_signer.keys.hardening import forbid_core_dumps
from swapgate_signer.main import run
from swapgate_signer.prices import book


class SetClock(Clock):
    """HOME/clock.json has the seconds to add to each of the two times, and to PostgreSQL's date."""

    def __init__(self, home):
        self._file = home / "clock.json"

    def wall(self):
        return super().wall() + json.loads(self._file.read_bytes())["wall"]

    def steady(self):
        return super().steady() + json.loads(self._file.read_bytes())["steady"]

    def shift_database(self):
        true_date = Database.now
        Database.now = lambda *given: true_date(*given) + json.loads(self._file.read_bytes())["database"]


if __name__ == "__main__":
    forbid_core_dumps()
    home = Path(sys.argv[1])
    clock = SetClock(home)
    clock.shift_database()
    # A refresh in the background could straddle a test's change of a price or of the clock.
    book._REFRESH_SECONDS = 3600
    run(load_settings(home), clock)
