"""A few of `make schedules`, which between them meet every kind of fault."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.schedules.runner import FAULTS

SEEDS = ("690", "885", "925")
"""A choke and a killed router; a stuck endpoint; `max` just after a reorg has undone a purchase."""


@pytest.mark.long
def test_trades_and_reads_are_right_among_every_kind_of_fault():
    command = [sys.executable, "-m", "tests.schedules", *SEEDS]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stdout + done.stderr
    counts = {name: int(count) for count, name in re.findall(r"^ +(\d+) (.+)$", done.stdout, re.M)}
    assert all(counts[name] for name in (*FAULTS, "sales of max made", "reads checked")), done.stdout
