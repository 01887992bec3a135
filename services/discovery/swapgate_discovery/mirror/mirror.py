"""One chain's mirror, shared by every stream. Unless a pair is watched, it reads only when it is asked."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Set
from enum import Enum, auto
from typing import Protocol

import structlog

from swapgate.core.addresses import Address
from swapgate.core.errors import Code, SwapgateError
from swapgate.nodes.evm import EvmNode
from swapgate.nodes.evm_records import Header
from swapgate.nodes.pacing import Priority, priority
from swapgate.nodes.view import BlockTime
from swapgate.protocols.pools import Concentrated, Pool
from swapgate_discovery.cache import Cache
from swapgate_discovery.mirror.feed import Pushed
from swapgate_discovery.mirror.fees import GasPrices
from swapgate_discovery.mirror.flow import SwapVolume, flows
from swapgate_discovery.mirror.following import BlockFollower, LogCoverage
from swapgate_discovery.mirror.loading import PairLoader
from swapgate_discovery.mirror.pace import Pace
from swapgate_discovery.mirror.scans import BackgroundScans
from swapgate_discovery.mirror.snapshot import PoolSnapshot
from swapgate_discovery.pools.known import KnownPools
from swapgate_discovery.pools.middles import MiddleTokens
from swapgate_discovery.pools.outlines import Outlines
from swapgate_discovery.pools.pairs import Pair, beside_bases, is_tradable, pool_pair, route_pairs, verified
from swapgate_discovery.pools.probe import TierProbe
from swapgate_discovery.pools.reading import PoolReader, has_price
from swapgate_discovery.pools.scan import PoolScanner

log = structlog.get_logger()

_SCAN_PATIENCE_SECONDS = 3
_SCAN_SECONDS = 3600
_SCAN_SECONDS_FOR_A_SWAP = 86_400
_SCAN_SECONDS_WITH_NO_POOL = 60
_CATCH_UP_PAUSE_SECONDS = 0.1
_MAX_SKIPPED_HOOKS = 8
_UNREAD = LogCoverage((0,), read_at=-math.inf)  # the next move reads everything again


class Watcher(Protocol):
    """A stream, as the mirror sees it.

    `held` maps each pair that it asked for to the pairs that its routes may use. For those that are
    `watched`, the chain is followed. `flows` is where it wants to be told of swaps, if it does.
    """

    @property
    def flows(self) -> deque[SwapVolume] | None: ...

    @property
    def held(self) -> Mapping[Pair, Set[Pair]]: ...

    @property
    def watched(self) -> Set[Pair]: ...

    @property
    def wake(self) -> Callable[[], None]: ...


class _Look(Enum):
    """Where a look takes the chain's head from."""

    LATEST = auto()
    NEWEST = auto()
    PUSHED = auto()


class ChainMirror:
    """A copy of the state of every held pool on one chain.

    `snapshot` is replaced whole, under a lock. While `stale` is set it must not be quoted from. `checked_at`
    is when the last look that succeeded began.
    """

    def __init__(self, node: EvmNode, known: KnownPools, cache: Cache, middles: MiddleTokens) -> None:
        self.chain = node.chain
        self.fees = GasPrices(node)
        self.pace = Pace(node)
        self.watchers: set[Watcher] = set()
        self.snapshot: PoolSnapshot | None = None
        self.stale: SwapgateError | None = None
        self.checked_at = -math.inf
        self._node = node
        self._view = node.view
        self._known = known
        self.middles = middles
        probe = TierProbe(node, known, cache)
        self._loader = PairLoader(node, known, Outlines(self.chain.chain_id, cache), probe, self.fees)
        self._follower = BlockFollower(node, self._loader, known)
        self._scans = BackgroundScans(self.chain, known, probe, PoolScanner(node, cache), middles)
        self._trail = _UNREAD
        # Where logs have got to, while a swap's read of a later block stands in as the snapshot.
        self._overtaken: PoolSnapshot | None = None
        self._lock = asyncio.Lock()
        self._looked_at = 0.0  # when the last finished look began
        self._failure: SwapgateError | None = None  # of that look
        self._was_pushed = False  # that look, which then did not ask for the head
        self._newest_at = 0.0  # when the last look for the newest block ended
        self._is_kept_current = False
        self._widenings: set[tuple[str, bool]] = set()
        self._following: asyncio.Task[None] | None = None
        self._watchdog: asyncio.TimerHandle | None = None

    def watchers_changed(self) -> None:
        """Evict what nobody holds, and start or stop following."""
        wanted = self._wanted()
        if (snapshot := self.snapshot) and not snapshot.pairs.keys() <= wanted:
            self._loader.remember(snapshot.states.values())
            self.snapshot = snapshot.only(wanted)
        if not wanted:
            self.snapshot = self.stale = None
        if not self.watchers:
            self._scans.stop()
        is_watched = any(watcher.watched for watcher in self.watchers)
        if is_watched and self._following is None:
            self.pace.start()
            self._following = asyncio.create_task(self._follow())
        elif not is_watched and self._following:
            self.pace.stop()
            self._following.cancel()
            self._following, self._overtaken, self._is_kept_current = None, None, False
            self._rearm_watchdog()

    async def load(
        self, pair: Pair, middles: Iterable[Address] = (), least_block: int = 0, *, newest: bool = False
    ) -> list[Address]:
        """Make a held pair's state fresh. Returns the hooks of the pools that were left out."""
        pairs = route_pairs(self.chain, (*pair, *middles))
        with priority(Priority.WRITE if newest else Priority.READ):
            snapshot = await self._loaded(pairs, least_block, newest)
        priced = {
            t for p in pairs for t in p if any(has_price(snapshot.states[i]) for i in snapshot.pairs[p])
        }
        every = _SCAN_SECONDS if priced.issuperset(pair) else _SCAN_SECONDS_WITH_NO_POOL
        if newest and priced.issuperset(pair):
            every = _SCAN_SECONDS_FOR_A_SWAP
        elif self._view.mines_on_demand:
            every = 0
        scan = self._scans.start(pair, snapshot.head.number, every)
        if not priced.issuperset(pair):
            # There is nothing to quote yet, so to wait delays only an error.
            await asyncio.wait([scan], timeout=_SCAN_PATIENCE_SECONDS)
            if self._scans.gained:
                await self._look()
        bases = {base.address for base in self.chain.base_tokens}
        own = [each for each in pairs if each == pair or not bases.issuperset(each)]
        return self._skipped_hooks(pair, await self._known.of(own))

    async def search(self, pair: Pair, *, wait: bool) -> list[Address]:
        """Look for the pools of the pair's tokens with any other. Returns the hooks of those left out."""
        tokens = beside_bases(self.chain, pair)
        await self._scans.search(tokens, max(self._height, self._view.head.number), wait=wait)
        if self._scans.gained & self._wanted():
            await self._look()
        return self._skipped_hooks(pair, [p for token in tokens for p in await self._known.of_token(token)])

    async def learn(self, named: Iterable[Pool]) -> None:
        pools = (verified(self.chain, pool) for pool in named)
        self._scans.note(await self._known.add(filter(None, pools)))

    def _skipped_hooks(self, pair: Pair, pools: Iterable[Pool]) -> list[Address]:
        skipped = [pool for pool in pools if not is_tradable(self.chain, pool)]
        skipped.sort(key=lambda pool: pool_pair(self.chain, pool) != pair)
        return [*dict.fromkeys(pool.hooks for pool in skipped if int(pool.hooks, 16))][:_MAX_SKIPPED_HOOKS]

    async def catch_up(self, block: int, look: _Look = _Look.LATEST) -> None:
        deadline, pause = time.monotonic() + self.chain.rpc_timeout_seconds, _CATCH_UP_PAUSE_SECONDS
        while True:
            await self._look(look)
            if self.stale:
                raise self.stale
            if self._height >= block:
                return
            if time.monotonic() + pause > deadline:
                message = f"The {self.chain.name} node has not reached block {block}. Try again shortly."
                raise SwapgateError(Code.STALE_MARKET_DATA, message)
            await asyncio.sleep(pause)
            pause = min(pause * 2, 1)

    async def widen(self, pool_id: str, downwards: bool) -> None:
        try:
            await self._widen(pool_id, downwards)
        except SwapgateError:  # a reorg may have taken the snapshot's block
            await self._look()
            await self._widen(pool_id, downwards)

    async def _widen(self, pool_id: str, downwards: bool) -> None:
        self._widenings.add((pool_id, downwards))
        async with self._lock:
            asked = set(self._widenings)  # those that queued for the lock share the round trips
            if (pool_id, downwards) not in asked or not (snapshot := self.snapshot):
                return
            states: dict[str, Concentrated] = {}
            for i, way in asked:
                if isinstance(state := snapshot.states.get(i), Concentrated) and has_price(state):
                    await self._loader.need_more(states.setdefault(i, state), way)
            head = snapshot.head
            wider = await self._loader.read_again([*states.values()], head, whole=isinstance(head, Header))
            self.snapshot = self.snapshot and self.snapshot.updated(wider)
            self._widenings -= asked

    @property
    def _height(self) -> int:
        return self.snapshot.head.number if self.snapshot else -1

    def _wanted(self) -> set[Pair]:
        return {pair for watcher in self.watchers for pairs in watcher.held.values() for pair in pairs}

    async def _loaded(self, pairs: Set[Pair], least_block: int, newest: bool) -> PoolSnapshot:
        asked_at, view = time.monotonic(), self._view
        look = _Look.NEWEST if newest and not view.mines_on_demand else _Look.LATEST

        def loaded() -> PoolSnapshot | None:
            snapshot = self.snapshot
            return snapshot if snapshot and not self.stale and pairs <= snapshot.pairs.keys() else None

        def is_fresh() -> bool:
            if not (snapshot := loaded()):
                return False
            if look is _Look.NEWEST:
                # Nothing proves that all of a pushed block's logs have come, so a swap does not rest on them.
                by_socket = self.pace.is_pushed or self._was_pushed
                is_recent = not by_socket and asked_at - self.checked_at < view.block_seconds
                return self._newest_at > asked_at or (is_recent and view.is_newest(snapshot.head))
            if self._following:
                return self._is_kept_current
            return asked_at - self.checked_at < self.pace.refresh_seconds and not view.staleness(
                snapshot.head
            )

        if least_block and not view.mines_on_demand:
            view.reach(least_block)
        # A socket tells of a reorg by itself. Otherwise the state at that height may be another block's.
        if least_block and not (self.pace.is_pushed and self._height >= least_block):
            await self.catch_up(least_block, look)
        elif not is_fresh():
            await self._look(look, unless=is_fresh)
        if snapshot := loaded():
            return snapshot
        dropped = SwapgateError(Code.INVALID_ARGUMENT, "The pair was dropped before it had loaded.")
        raise self._failure or self.stale or dropped

    async def _follow(self) -> None:
        while True:
            began = time.monotonic()
            is_pushed = await self.pace.wait(
                self.snapshot.head if self.snapshot else None, failing=bool(self.stale)
            )
            if is_pushed:
                await self._look(_Look.PUSHED)
                if self.stale:  # a socket whose blocks the endpoints lack would keep it so
                    self.pace.distrust("its blocks could not be read over HTTP")
            elif self._looked_at < began + (time.monotonic() - began) / 2:  # or a request has just looked
                await self._look()

    async def _look(self, look: _Look = _Look.LATEST, unless: Callable[[], object] = lambda: False) -> None:
        """Move to the head, and load what is newly held. Callers that queue share one look."""
        asked_at = time.monotonic()
        async with self._lock:
            is_shared = look is _Look.LATEST or (look is _Look.NEWEST and self._newest_at > asked_at)
            if (is_shared and self._looked_at > asked_at and not self._was_pushed) or unless():
                return
            began, self._failure, following = time.monotonic(), None, self._following
            try:
                await self._move(look)
                self.checked_at, self._is_kept_current = (
                    began,
                    bool(following and following is self._following),
                )
                self._set_stale(None)
                self._rearm_watchdog()
            except SwapgateError as error:
                self._failure = error
                self._set_stale(error.message)
            except Exception:
                log.exception("mirror failed", chain=self.chain.name)
                self._trail = _UNREAD
                self._set_stale("The mirror met a fault of its own. Discovery's log has more.")
            self._looked_at, self._was_pushed = began, look is _Look.PUSHED
            if look is _Look.NEWEST:
                self._newest_at = time.monotonic()

    async def _move(self, look: _Look) -> None:
        pushed = self.pace.take() if look is _Look.PUSHED and self.snapshot else None
        by_logs = pushed or (self._following and look is not _Look.NEWEST and self._follower.gets_logs)
        fees = asyncio.create_task(self.fees.refresh(data_fee_too=bool(by_logs)))
        try:
            if not (by_logs and await self._step(pushed)):
                await self._read(newest=look is _Look.NEWEST)
            assert self.snapshot
            self.pace.cover(self._follower.addresses(self.snapshot))
            await fees
        finally:
            fees.cancel()

    async def _read(self, *, newest: bool) -> None:
        """In one call, if the pools are known."""
        before, gained = self.snapshot, set(self._scans.gained)
        reader = PoolReader(self._node, newest=newest)
        after = await self._loader.load(self._wanted(), reader, before, whole=False)
        is_shown = self._show(after, is_news=bool(gained))
        self._scans.gained -= gained
        if not (self._following and (newest or self.pace.is_pushed)):
            self._overtaken = None
        elif is_shown and before and isinstance(before.head, Header):
            self._overtaken = before

    async def _step(self, pushed: Pushed | None) -> bool:
        """By logs, to the head that was pushed, or else to the latest. False if the node refuses logs."""
        trail, before = self._trail, self._overtaken or self.snapshot
        before = before and before.only(self._wanted())
        if pushed and before:
            self._trail = _UNREAD  # if this fails, the logs that were taken are lost
            after, moved = await self._follower.receive(before, trail, pushed)
            if pushed.silence and await self._follower.has_missed_logs(after, pushed.silence):
                self.pace.distrust("it has stopped telling of the pools' logs")
                after, moved = await self._follower.reload(after, pushed.heads[-1])
            after = after.joined(await self._load_new(before, after.head))
        elif polled := await self._poll(before, trail):
            after, moved = polled
        else:
            return False
        if gained := set(self._scans.gained):
            after = await self._loader.find_new(gained & after.pairs.keys(), after)
            self._scans.gained -= gained
        every = 0 if moved.reorged and moved is not trail else _SCAN_SECONDS
        for pair in {pair for watcher in self.watchers for pair in watcher.watched}:
            self._scans.start(pair, after.head.number, every)
        if (
            before
            and moved is not trail
            and (tapes := [w.flows for w in self.watchers if w.flows is not None])
        ):
            swaps = flows(self.chain.contracts, before, moved.logs)
            for tape in tapes:
                tape.extend(swaps)
        self._trail = moved
        self._overtaken = None if self._show(after, is_news=not self._overtaken) else after
        return True

    async def _poll(
        self, before: PoolSnapshot | None, trail: LogCoverage
    ) -> tuple[PoolSnapshot, LogCoverage] | None:
        head = await self._node.header()
        self.pace.polled(head)
        before = before or PoolSnapshot(head)
        lags = self._lags(head, before.head)
        if error := self._view.staleness(before.head if lags else head):
            raise error
        needs_logs = any(watcher.flows is not None for watcher in self.watchers)
        loading = asyncio.create_task(self._load_new(before, before.head if lags else head))
        try:
            found = (
                (before, trail)
                if lags
                else await self._follower.advance(before, trail, head, needs_logs=needs_logs)
            )
            return found and (found[0].joined(await loading), found[1])
        finally:
            loading.cancel()

    def _show(self, after: PoolSnapshot, *, is_news: bool) -> bool:
        """Make it the snapshot, unless it only takes that back to an earlier block. Says whether it did."""
        shown, wanted = self.snapshot, self._wanted()
        if shown and not is_news and wanted <= shown.pairs.keys() and self._lags(after.head, shown.head):
            return False
        self.snapshot = after.only(wanted)
        return True

    def _lags(self, found: BlockTime, held: BlockTime) -> bool:
        """Whether a lower block is a lagging backend's. The view tells that from a chain that was rewound."""
        return found.number < held.number <= self._view.head.number

    async def _load_new(self, before: PoolSnapshot, head: BlockTime) -> PoolSnapshot:
        """A failure here is the new pairs' alone, unless a swap's read has shown them already."""
        pairs = self._wanted() - before.pairs.keys()
        try:
            if pairs:
                return await self._loader.load(pairs, PoolReader(self._node, head), None)
        except SwapgateError as error:
            if self.snapshot and pairs & self.snapshot.pairs.keys():
                raise
            self._failure = error
        return PoolSnapshot(head)

    def _rearm_watchdog(self) -> None:
        """A node that hangs takes several time-outs to fail. State must not pass for fresh so long."""
        if self._watchdog:
            self._watchdog.cancel()
        if self._following:
            seconds = self.pace.longest_wait + self.chain.rpc_timeout_seconds
            reason = (
                f"The {self.chain.name} node has given no new state for {seconds:g} s. Try again shortly."
            )
            self._watchdog = asyncio.get_running_loop().call_later(seconds, self._set_stale, reason)

    def _set_stale(self, reason: str | None) -> None:
        if reason and not self.stale:
            log.warning("mirror is stale", chain=self.chain.name, reason=reason)
        elif self.stale and not reason:
            log.info("mirror follows the chain again", chain=self.chain.name)
        self.stale = SwapgateError(Code.STALE_MARKET_DATA, reason) if reason else None
        for watcher in self.watchers:
            watcher.wake()
