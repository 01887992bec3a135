"""Who can do a search: the router itself, or a search process, of which this is the router's end."""

import asyncio
import os
import pickle
import socket
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from swapgate_router.routing.messages import RouteQuery
from swapgate_router.routing.packing import Unpacker
from swapgate_router.routing.search import Search
from swapgate_router.routing.snapshot import Snapshot
from swapgate_router.routing.wire import (
    LENGTH,
    Changes,
    Job,
    Question,
    SearchFault,
    States,
    frame,
)
from swapgate_router.routing.worker import answer

_START = f"from {__package__} import compiled; compiled.use(); from {__package__}.worker import main; main()"
_COMMAND = (sys.executable, "-P", "-c", _START)
_PATIENCE_SECONDS = 30


@dataclass(slots=True)
class Errand:
    """A question, from its place in the queue to its answer. `seen` is the state that it was put to."""

    look: Callable[[], Snapshot]
    question: Question
    reply: asyncio.Future[Any]
    is_urgent: bool
    is_retry: bool = False
    seen: Snapshot | None = None

    def settle(self, found: object) -> None:
        if self.reply.done():
            return
        if isinstance(found, Exception):
            self.reply.set_exception(found)
        else:
            self.reply.set_result(found)


class Seeker:
    """Has a market of its own for each chain, which it is told of as that changes."""

    def __init__(self) -> None:
        self._told: dict[str, States] = {}

    def job(self, errand: Errand) -> Job:
        """It brings the market to the errand's snapshot, which may be older than the last."""
        snapshot = errand.seen
        assert snapshot
        name, changes = snapshot.chain, None
        if (told := self._told.get(name)) is not snapshot.states:
            changes = Changes.between(told or {}, snapshot.states, snapshot.bases if told is None else None)
            self._told[name] = snapshot.states
        return name, changes, errand.question


class OwnSeeker(Seeker):
    """Searches on the event loop, which waits meanwhile."""

    def __init__(self) -> None:
        super().__init__()
        self._searches: dict[str, Search] = {}

    def do(self, errand: Errand) -> float:
        """Return the CPU time that it took."""
        began = time.thread_time()
        try:
            errand.settle(answer(self._searches, self.job(errand)))
        except Exception as fault:
            errand.settle(fault)
        return time.thread_time() - began


class SearchProcess(Seeker, asyncio.Protocol):
    """Its socket closes with the router, however that ends, and the process then ends by itself.

    It has one message at a time. The first is empty, and its reply shows that the process has started.
    """

    def __init__(
        self, answered: Callable[[int, float], None], ended: Callable[["SearchProcess"], None]
    ) -> None:
        super().__init__()
        self._socket, theirs = socket.socketpair()
        with theirs:
            # Not asyncio's: uvloop forks, which runs gRPC's fork handlers in a process full of threads.
            self.child = subprocess.Popen(_COMMAND, stdin=theirs.fileno(), stdout=subprocess.DEVNULL)
        self.is_alive, self.has_started, self.is_free = True, False, False
        self.errands: list[Errand] = []
        self.sent_at = time.monotonic()
        self._answered, self._ended = answered, ended
        self._transport: asyncio.Transport | None = None
        self._received = bytearray()
        self._unpackers: defaultdict[str, Unpacker] = defaultdict(Unpacker)
        self._connecting = asyncio.create_task(self._connect())

    def send(self, errands: list[Errand]) -> None:
        assert self._transport
        self.is_free, self.errands, self.sent_at = False, errands, time.monotonic()
        self._transport.write(frame([self.job(errand) for errand in errands]))

    def data_received(self, data: bytes) -> None:
        received = self._received
        received += data
        if len(received) >= LENGTH.size and len(received) >= LENGTH.size + LENGTH.unpack_from(received)[0]:
            answers, seconds = pickle.loads(received[LENGTH.size :])
            received.clear()
            for errand, packed in zip(self.errands, answers, strict=True):
                errand.settle(self._unpacked(errand, packed))
            self.errands, self.is_free, self.has_started = [], True, True
            self._answered(len(answers), seconds)

    def connection_lost(self, exc: Exception | None) -> None:
        if self.is_alive:
            self._ended(self)

    def is_stuck(self) -> bool:
        """The system tells a process that has been stopped from one that is busy, or short of CPU."""
        try:
            has_stopped = os.waitpid(self.child.pid, os.WNOHANG | os.WUNTRACED)[0] != 0
        except ChildProcessError:
            has_stopped = True
        return has_stopped or time.monotonic() - self.sent_at >= _PATIENCE_SECONDS

    def end(self) -> None:
        self.is_alive = False
        self.child.kill()
        self.child.wait()
        self._connecting.cancel()
        (self._transport or self._socket).close()

    async def _connect(self) -> None:
        loop = asyncio.get_running_loop()
        try:
            self._transport, _ = await loop.create_unix_connection(lambda: self, sock=self._socket)
            self.send([])
        except (OSError, RuntimeError):  # uvloop's word for a transport that has closed
            self.connection_lost(None)

    def _unpacked(self, errand: Errand, packed: Any) -> object:
        assert errand.seen
        if isinstance(packed, SearchFault):
            return RuntimeError(f"the search failed:\n{packed.trace}")
        if not isinstance(errand.question, RouteQuery):
            return packed
        return self._unpackers[errand.seen.chain].result(packed, errand.seen.states)
