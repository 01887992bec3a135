"""Keeps the pools that have been read at the mirror node's head, by one search of all contracts' logs.

A mirror node takes in whole blocks, so an answer holds all logs up to some block, for every pool alike. It
does not say which block. So the next search starts at the last log that was seen, and what a lagging backend
lacked comes then.
"""

import asyncio
import math
import time
from collections import OrderedDict
from collections.abc import Collection, Iterable
from dataclasses import dataclass

import structlog

from swapgate.core.errors import SwapgateError
from swapgate.core.hedera import NANOS
from swapgate.nodes.concurrency import all_of
from swapgate.nodes.mirror_node import MirrorNode
from swapgate.nodes.mirror_records import Head, TimedLog
from swapgate.protocols import v2_pair, v3_pool
from swapgate.protocols.abi import Log, MalformedData
from swapgate.protocols.pools import Concentrated, Pool, PoolState
from swapgate_discovery.hedera.factories import Factories
from swapgate_discovery.hedera.reading import StateReader
from swapgate_discovery.mirror import events
from swapgate_discovery.pools import windows
from swapgate_discovery.pools.reading import has_price

log = structlog.get_logger()

_EVENTS = (
    *(v2_pair.CREATED, v2_pair.SYNCED),
    *(v3_pool.CREATED, v3_pool.INITIALIZED, v3_pool.SWAPPED, v3_pool.MINTED, v3_pool.BURNED),
)
_MOST_PAGES = 6
_LONGEST_GAP_SECONDS = 1800
_LONGEST_LAG_NS = 300 * NANOS
_AUDIT_SECONDS, _AUDIT_SECONDS_IF_UNCERTAIN = 3600, 120
_MOST_POOLS = 2048
_FIRST_REACH_TICKS = 2000  # a fifth of the price
_LEAST_MORE_WORDS, _GROWTH = 40, 4


@dataclass(slots=True)
class _Tracked:
    """A pool's state, the block at which it was read, and the monotonic time at which it is read again."""

    state: PoolState
    read_block: int
    good_until: float


class PoolTracker:
    """The state of the pools that quotes and lists have asked for, at `head`. Callers hold `lock`.

    Logs have been followed without a gap from the monotonic time `unbroken_since`.
    """

    def __init__(self, node: MirrorNode, factories: Factories) -> None:
        self.lock = asyncio.Lock()
        self.head = Head(0, 0)
        self.unbroken_since = self.advanced_at = -math.inf
        self._node = node
        self._factories = factories
        self._reader = StateReader(node)
        self._pools: OrderedDict[str, _Tracked] = OrderedDict()
        self._place = (0, 0)  # the logs up to here have been applied
        self._proven_block = 0

    def state(self, pool_id: str) -> PoolState | None:
        tracked = self._pools.get(pool_id)
        return tracked.state if tracked else None

    def forget(self) -> None:
        self.advanced_at = -math.inf

    async def advance(self) -> None:
        """Move to the head, as a rule in one round trip of two requests."""
        began, limit = time.monotonic(), self._node.chain.max_mirror_lag_seconds
        lagged = False

        def fault(head: Head) -> str:
            nonlocal lagged
            lag = time.time() - head.timestamp
            lagged |= (is_behind := 0 < limit < lag)
            return f"is {lag:.0f} s behind, and max_mirror_lag_seconds is {limit:g}" * is_behind

        async def itself(_: MirrorNode, head: Head) -> Head:
            return head

        is_near = began - self.advanced_at < _LONGEST_GAP_SECONDS
        search = asyncio.create_task(self._new_logs()) if is_near else None
        try:
            head = await self._node.from_head(fault, itself)
            logs = await search if search else None
        finally:
            if search:
                search.cancel()
        if lagged and logs is not None:  # they came from the mirror node that has now been left
            logs = await self._new_logs()
        is_reset = head.number < self.head.number and head.consensus_ns > self.head.consensus_ns
        if is_reset or head.number > self.head.number:
            self.head = head
        if logs is None or is_reset:
            self._pools.clear()
            self._place, self._proven_block, self.unbroken_since = (self.head.consensus_ns + 1, -1), 0, began
        for each in logs or ():
            self._apply(each.log)
            self._place, self._proven_block = each.place, each.log.block_number
            if (self._proven_block, each.consensus_ns) > (self.head.number, self.head.consensus_ns):
                self.head = Head(self._proven_block, each.consensus_ns)
        self._place = max(self._place, (self.head.consensus_ns - _LONGEST_LAG_NS, -1))
        self.advanced_at = began

    async def confirm(self, pools: Iterable[Pool]) -> None:
        """Let go of those whose price at the head is another, because a lagging backend gave the logs."""
        if self._proven_block >= self.head.number:
            return
        kept = (self._pools.get(pool.id) for pool in pools)
        states = [each.state for each in kept if each and each.read_block < self.head.number]
        verdicts = await all_of(*(self._reader.price_differs(state, self.head) for state in states))
        for state, differs in zip(states, verdicts, strict=True):
            if differs:
                del self._pools[state.pool.id]

    async def read(self, pools: Collection[Pool], *, ticks: bool) -> dict[str, SwapgateError]:
        """Read those that are not tracked, or lack the `ticks` round their price. Returns the failures."""
        failures: dict[str, SwapgateError] = {}

        async def read(pool: Pool) -> None:
            try:
                await self._read(pool, ticks=ticks)
            except SwapgateError as error:
                log.warning("pool not read", chain=self._node.chain.name, pool=pool.id, reason=error.message)
                self._pools.pop(pool.id, None)
                failures[pool.id] = error

        await all_of(*(read(pool) for pool in pools if not self._has(pool, ticks=ticks)))
        while len(self._pools) > max(_MOST_POOLS, len(pools)):
            self._pools.popitem(last=False)
        return failures

    async def widen(self, state: Concentrated, downwards: bool) -> None:
        """The price is read again too, since logs may have left it older than the new ticks."""
        pool = state.pool
        words = windows.covering(pool, state.window_lower, state.window_upper)
        more = max(_GROWTH * len(words), _LEAST_MORE_WORDS)
        wider = range(words.start - more, words.stop) if downwards else range(words.start, words.stop + more)
        await self._read(pool, ticks=True, span=windows.bounds(pool, wider))

    def _has(self, pool: Pool, *, ticks: bool) -> bool:
        if not (tracked := self._pools.get(pool.id)) or tracked.good_until < time.monotonic():
            return False
        self._pools.move_to_end(pool.id)
        state = tracked.state
        if ticks and isinstance(state, Concentrated) and has_price(state):
            return state.window_lower <= state.tick <= state.window_upper
        return True

    async def _read(self, pool: Pool, *, ticks: bool, span: tuple[int, ...] = ()) -> None:
        head = self.head
        state, is_certain = await self._reader.spot(pool, head)
        if ticks and isinstance(state, Concentrated) and has_price(state):
            ends = (state.tick - _FIRST_REACH_TICKS, state.tick + _FIRST_REACH_TICKS, *span)
            state = await self._reader.with_ticks(state, windows.covering(pool, min(ends), max(ends)), head)
        seconds = _AUDIT_SECONDS if is_certain else _AUDIT_SECONDS_IF_UNCERTAIN
        self._pools[pool.id] = _Tracked(state, head.number, time.monotonic() + seconds)

    async def _new_logs(self) -> list[TimedLog] | None:
        """None where reading the pools again is the only way, or the cheaper one."""
        logs: list[TimedLog] = []
        place = self._place
        for _ in range(_MOST_PAGES):
            try:
                page, has_more = await self._node.events([event.topic for event in _EVENTS], place[0])
            except SwapgateError as error:
                log.warning("logs not read", chain=self._node.chain.name, reason=error.message)
                return None
            logs += (new := [each for each in page if each.place > place])
            if not has_more:
                return logs
            if not new:
                return None
            place = new[-1].place
        return None

    def _apply(self, entry: Log) -> None:
        self._factories.take(entry)
        if (tracked := self._pools.get(entry.address)) and entry.block_number > tracked.read_block:
            try:
                tracked.state = events.apply(tracked.state, entry)
            except (events.InconsistentLogs, MalformedData):
                del self._pools[entry.address]
