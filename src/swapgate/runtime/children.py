"""Child processes that cannot outlive their parent, even when it is killed."""

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

# The parent holds the pipe's other end, so `read` returns when it dies. Unlike prctl, this works on macOS.
_WATCHDOG = 'read line; kill -s KILL -- "-$1"'


class Child:
    """A process group of its own, with its output appended to `log`."""

    def __init__(
        self,
        command: Sequence[str],
        log: Path,
        stdin: int = subprocess.DEVNULL,
        env: Mapping[str, str] | None = None,
    ) -> None:
        with open(log, "ab", opener=lambda path, flags: os.open(path, flags, 0o600)) as output:
            self._process = subprocess.Popen(
                command, stdin=stdin, stdout=output, stderr=output, env=env, start_new_session=True
            )
        self.pid = self._process.pid
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG, "watchdog", str(self.pid)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def exit_status(self) -> int | None:
        """None while it runs."""
        return self._process.poll()

    def terminate(self) -> None:
        self._process.send_signal(signal.SIGTERM)

    def stop(self, grace: float = 0) -> None:
        """Wait `grace` seconds for it to end, then kill it and whatever it started."""
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(grace)
        assert self._watchdog.stdin
        if not self._watchdog.stdin.closed:
            with suppress(ProcessLookupError, PermissionError):  # macOS says EPERM for a group of zombies
                os.killpg(self.pid, signal.SIGKILL)
            self._watchdog.kill()
            self._watchdog.wait()
            self._watchdog.stdin.close()
        self._process.wait()
