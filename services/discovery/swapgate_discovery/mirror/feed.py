"""New blocks and the pools' logs, as a node pushes them over one of the chain's `ws_urls`.

Heads and logs are separate subscriptions, in no promised order. So a head is handed on a moment after it
came, and a log that comes later still is handed on by itself. Whenever logs may be missing, the feed says so.
"""

import asyncio
import importlib
import math
import time
from collections import OrderedDict, deque
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from itertools import cycle
from typing import TYPE_CHECKING

import structlog

from swapgate.core.chains import Chain
from swapgate.nodes.evm_records import Header
from swapgate.nodes.failover import NodeEndpoint
from swapgate.protocols.abi import Log
from swapgate_discovery.mirror.silence import PushedHead, Silence, SilenceWatch

if TYPE_CHECKING:
    from swapgate_discovery.mirror.socket import Socket

log = structlog.get_logger()

_SETTLE_SECONDS = 0.05
_SHORT_FILTER = 9  # publicnode refuses ten addresses
_MAX_ADDRESSES = 1000  # geth's limit for one filter
_MOST_UNUSED_ADDRESSES = 200
_MOST_HEADS = 256
_MOST_LOGS = 50_000
_REMEMBERED_LOGS = 10_000
_FIRST_PAUSE_SECONDS = 1
_MAX_PAUSE_SECONDS = 300


class _Unfit(Exception):
    """Why a socket is given up, in words that hold no secret."""


@dataclass(frozen=True, slots=True)
class Pushed:
    """What a node has pushed: heads, oldest first, and the logs up to the last, unless some `may_lack`.

    A `silence` may mean that a subscription has died.
    """

    heads: list[Header]
    logs: list[Log]
    may_lack: bool
    silence: Silence | None = None


class BlockFeed:
    """A chain's subscriptions, which are made again after any failure, at the next of its URLs."""

    def __init__(self, chain: Chain) -> None:
        self._chain = chain
        self._wanted: set[str] = set()
        self._covered: set[str] = set()
        self._filter_size = _MAX_ADDRESSES
        self._heads: deque[Header] = deque(maxlen=_MOST_HEADS)
        self._logs: list[Log] = []
        self._may_lack = True
        self._silences = SilenceWatch()
        self._whole_from = math.inf  # a head that came earlier may predate a subscription
        self._last: Header | None = None
        self._problem = ""
        self._is_closed = False
        self._changed = asyncio.Event()
        self._news = asyncio.Event()
        self._task = asyncio.create_task(self._run())

    def close(self) -> None:
        self._is_closed = True  # web3 can swallow the cancellation while it disconnects
        self._task.cancel()

    @property
    def is_live(self) -> bool:
        """Whether every wanted address is subscribed to, and a head has come since."""
        return self._last is not None and self._wanted <= self._covered

    @property
    def height(self) -> int:
        return self._last.number if self._last else 0

    def cover(self, addresses: Collection[str]) -> None:
        self._wanted = set(addresses)
        if not self._wanted <= self._covered:
            self._changed.set()

    def give_up(self, reason: str) -> None:
        """Leave this socket for the next."""
        self._problem = reason
        self._begin_anew(math.inf)
        self._changed.set()

    async def wait(self, seconds: float) -> bool:
        """Whether there is news to `take` within that time."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._news.wait()
        self._news.clear()
        return self.is_live and bool(self._heads or self._logs or self._may_lack)

    def take(self) -> Pushed:
        heads = list(self._heads)
        self._news.clear()
        self._heads.clear()
        assert self._last
        logs = [entry for entry in self._logs if entry.block_number <= self._last.number]
        self._logs = [entry for entry in self._logs if entry.block_number > self._last.number]
        may_lack, self._may_lack = self._may_lack, False
        return Pushed(heads or [self._last], logs, may_lack, self._silences.take(time.monotonic()))

    async def _run(self) -> None:
        name, pause = self._chain.name, _FIRST_PAUSE_SECONDS
        module = await asyncio.to_thread(importlib.import_module, "swapgate_discovery.mirror.socket")
        for endpoint in cycle(map(NodeEndpoint, self._chain.ws_urls)):
            began, self._problem = time.monotonic(), ""
            try:
                async with module.open_socket(endpoint.url, self._chain.rpc_timeout_seconds) as socket:
                    await self._use(socket)
            except Exception as error:
                reason = str(error) if isinstance(error, _Unfit) else type(error).__name__
                log.warning("WebSocket failed, so polling", chain=name, host=endpoint.label, reason=reason)
            if self._is_closed:
                return
            if time.monotonic() - began > _MAX_PAUSE_SECONDS:
                pause = _FIRST_PAUSE_SECONDS
            await asyncio.sleep(pause)
            pause = min(pause * 2, _MAX_PAUSE_SECONDS)

    async def _use(self, socket: "Socket") -> None:
        if (found := await socket.chain_id()) != self._chain.chain_id:
            raise _Unfit(f"it serves chain id {found}, not {self._chain.chain_id}")
        await socket.follow_heads()
        tasks = [asyncio.create_task(job(socket)) for job in (self._listen, self._subscribe)]
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()
            self._covered, self._logs, self._silences = set(), [], SilenceWatch()
            self._begin_anew(math.inf)
            self._news.set()

    async def _subscribe(self, socket: "Socket") -> None:
        while not self._problem:
            self._changed.clear()
            if len(self._covered - self._wanted) > _MOST_UNUSED_ADDRESSES:
                raise _Unfit("most of its subscriptions are no longer needed")
            if not (some := sorted(self._wanted - self._covered)[: self._filter_size]):
                await self._changed.wait()
            elif await socket.follow_logs(some):
                self._covered.update(some)
                self._silences.subscribed(some)
                self._begin_anew(time.monotonic() + _SETTLE_SECONDS)
            elif len(some) > _SHORT_FILTER:
                self._filter_size = _SHORT_FILTER
            else:
                raise _Unfit("it refuses a subscription to logs")
        raise _Unfit(self._problem)

    async def _listen(self, socket: "Socket") -> None:
        """Some providers push a log twice, and liquidity must not be added twice."""
        loop, seen = asyncio.get_running_loop(), OrderedDict[tuple[str, int], None]()
        async for message in socket.messages():
            if isinstance(message, PushedHead):
                self._silences.saw_head(message, time.monotonic())
                loop.call_later(_SETTLE_SECONDS, self._hand_on, message.header, time.monotonic())
            elif message is None or len(self._logs) >= _MOST_LOGS:
                self._logs, self._may_lack = [], True
                seen.clear()
            elif (place := (message.block_hash, message.index)) not in seen:
                seen[place] = None
                if len(seen) > _REMEMBERED_LOGS:
                    seen.popitem(last=False)
                self._logs.append(message)
                self._silences.saw_log(message)
                if message.block_number <= self.height:
                    self._news.set()
        raise _Unfit("it was closed")

    def _begin_anew(self, whole_from: float) -> None:
        self._whole_from, self._last, self._may_lack = whole_from, None, True
        self._heads.clear()

    def _hand_on(self, head: Header, came_at: float) -> None:
        if came_at > self._whole_from:
            self._heads.append(head)
            self._last = head
            self._news.set()
