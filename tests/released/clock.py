"""The date on which stored homes are written and opened.

Budgets, approvals and orders lapse, so a home must be opened minutes after it was written. Clocks can only be
put forward, since gRPC takes a deadline in the past for a call that has timed out. So both happen in 2090.
"""

import os
import runpy
import shutil
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

from grpc import _channel, _server
from grpc._cython import cygrpc

from tests.harness.postgres import session

WRITING_STARTS = 3_786_912_000

_SHIFTED_CLOCK = Path(__file__).parents[1] / "harness/shifted_clock/sitecustomize.py"


class Clock:
    """The wall clock of this process, and of every Python process that it starts."""

    def __init__(self, file):
        self._file = file

    @property
    def _lead(self):
        return self._file.stat().st_size

    def set(self, moment):
        os.truncate(self._file, self._lead + moment - int(time.time()))

    def share_with(self, database_url):
        """PostgreSQL then gives this clock's date to new connections, until the clock is set again."""
        with session(database_url) as database:
            database.execute(
                f"""
                CREATE SCHEMA IF NOT EXISTS test_clock;
                CREATE OR REPLACE FUNCTION test_clock.clock_timestamp() RETURNS timestamptz LANGUAGE sql
                    AS 'SELECT pg_catalog.clock_timestamp() + make_interval(secs => {self._lead})';
                ALTER DATABASE {database.info.dbname} SET search_path = public, test_clock, pg_catalog
                """
            )


@contextmanager
def clock_at(moment):
    with ExitStack() as undo:
        folder = Path(undo.enter_context(tempfile.TemporaryDirectory()))
        shutil.copy(_SHIFTED_CLOCK, folder)
        folders = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
        undo.enter_context(patch.dict(os.environ, PYTHONPATH=folders))
        # The simulator's blocking gRPC servers poll until a date, which gRPC's core reads on the true clock.
        for module in (cygrpc, _channel, _server):
            undo.enter_context(patch.object(module, "time", SimpleNamespace(**vars(time))))
        undo.enter_context(patch.multiple(time, time=time.time, time_ns=time.time_ns))
        undo.callback(os.close, runpy.run_path(str(folder / _SHIFTED_CLOCK.name))["_shift"])
        clock = Clock(folder / "shift")
        clock.set(moment)
        yield clock
