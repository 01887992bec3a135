"""The router's end of the memory process. Nothing here raises, or waits longer than it is allowed."""

import asyncio
import os
import socket
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path

import structlog

from swapgate.core.learning_settings import LearningSettings
from swapgate_router.memory.worker import Answer, Question

log = structlog.get_logger()

_COMMAND = (sys.executable, "-P", "-c", "from swapgate_router.memory.worker import main; main()")
_MODEST = {
    "LANCE_CPU_THREADS": "1",
    "LANCE_IO_THREADS": "2",
    "OPENBLAS_NUM_THREADS": "1",
    "MALLOC_ARENA_MAX": "2",
}
_INHERITED = ("PATH", "HOME", "TMPDIR", "LANG", "LC_", "PYTHON", "LD_", "DYLD_")  # so no key or token
_MOST_UNANSWERED = 1024
_HUNG_SECONDS = 60
_LONGEST_PAUSE_SECONDS = 60
_NO_ANSWER = Answer()


class WorkerLink:
    """The connection to the memory process.

    `on_loss` is called when earlier answers no longer hold, and `on_ready` when it could now add to them.
    """

    def __init__(
        self,
        folder: Path,
        settings: LearningSettings,
        on_loss: Callable[[], None],
        on_ready: Callable[[], None],
    ) -> None:
        self._arguments = str(folder), settings.model_dump_json()
        self._patience, self._on_loss, self._on_ready = settings.patience_seconds, on_loss, on_ready
        self._writer: asyncio.StreamWriter | None = None
        self._unanswered: deque[tuple[float, asyncio.Future[Answer]]] = deque()
        self._fault = ""
        self._task = asyncio.create_task(self._keep_running())

    async def close(self) -> None:
        self._task.cancel()
        await asyncio.wait([self._task])

    def send(self, question: Question) -> asyncio.Future[Answer]:
        """The answer is an empty one if there is no process, or it ends first."""
        answer: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        if self._writer and self._behind() > _HUNG_SECONDS:
            self._writer.transport.abort()
        if not self._writer or self._writer.is_closing() or len(self._unanswered) >= _MOST_UNANSWERED:
            answer.set_result(_NO_ANSWER)
        else:
            self._unanswered.append((time.monotonic(), answer))
            self._writer.write(question.model_dump_json().encode() + b"\n")
        return answer

    async def ask(self, question: Question) -> Answer:
        """A process that is already late is not waited for at all."""
        answer = self.send(question)
        if not answer.done() and (left := self._patience - self._behind()) > 0:
            await asyncio.wait([answer], timeout=left)
        return answer.result() if answer.done() else _NO_ANSWER

    def _behind(self) -> float:
        return time.monotonic() - self._unanswered[0][0] if self._unanswered else 0

    async def _keep_running(self) -> None:
        pause = 1.0
        while True:
            began = time.monotonic()
            try:
                await self._run()
                self._note("Its process ended.")
            except Exception as error:
                self._note(f"Its process failed: {type(error).__name__}.")
            lasted = time.monotonic() - began > _LONGEST_PAUSE_SECONDS
            pause = 1 if lasted else min(pause * 2, _LONGEST_PAUSE_SECONDS)
            await asyncio.sleep(pause)

    async def _run(self) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            child = self._spawn(theirs)
        try:
            reader, self._writer = await asyncio.open_unix_connection(sock=ours)
            while line := await reader.readline():
                self._hear(Answer.model_validate_json(line))
        finally:
            child.kill()  # and not waited for: a process that is stuck on its disk may take long to die
            (self._writer or ours).close()
            self._writer = None
            while self._unanswered:
                self._unanswered.popleft()[1].set_result(_NO_ANSWER)
            self._on_loss()

    def _spawn(self, theirs: socket.socket) -> subprocess.Popen[bytes]:
        # Not asyncio's: uvloop forks, which runs gRPC's fork handlers in a process full of threads.
        return subprocess.Popen(
            (*_COMMAND, *self._arguments),
            stdin=theirs.fileno(),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,  # LanceDB's lines are not the log's JSON
            env={name: value for name, value in os.environ.items() if name.startswith(_INHERITED)} | _MODEST,
        )

    def _hear(self, answer: Answer) -> None:
        if answer.fault:
            self._note(answer.fault)
        if answer.news is None:
            self._unanswered.popleft()[1].set_result(answer)
            return
        if answer.news == "ready":
            self._on_ready()
        else:
            self._on_loss()
        if answer.news != "fault":
            self._fault = ""
            log.info(f"memory is {answer.news}")

    def _note(self, fault: str) -> None:
        if fault != self._fault:
            log.warning("trading without memory", reason=fault)
        self._fault = fault
