"""One chain's mirror, shared by every stream. It asks the node nothing while nothing is watched."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Callable, Mapping, Set
from typing import Protocol

import structlog

from swapgate.core.addresses import Address
from swapgate.core.errors import Code, SwapgateError
from swapgate.nodes.evm import EvmNode, Header
from swapgate.protocols.pools import Concentrated
from swapgate_discovery.mirror.fees import GasPrices
from swapgate_discovery.mirror.flow import SwapVolume, flows
from swapgate_discovery.mirror.following import BlockFollower, LogCoverage
from swapgate_discovery.mirror.heads import HeadReader
from swapgate_discovery.mirror.loading import PairLoader
from swapgate_discovery.mirror.scans import BackgroundScans
from swapgate_discovery.mirror.snapshot import PoolSnapshot
from swapgate_discovery.pools import windows
from swapgate_discovery.pools.known import KnownPools
from swapgate_discovery.pools.pairs import Pair, is_tradable, pool_pair, route_pairs
from swapgate_discovery.pools.reading import PoolReader, has_price
from swapgate_discovery.pools.scan import V4PoolScanner

log = structlog.get_logger()

_SCAN_PATIENCE_SECONDS = 3
_CATCH_UP_PAUSE_SECONDS = 0.1
_MAX_BACK_OFF_SECONDS = 5
_MAX_SKIPPED_HOOKS = 8


class Watcher(Protocol):
    """A stream, as the mirror sees it.

    `watched` maps each pair that it asked for to the pairs that its routes may use.

    `flows` is where it wants to be told of swaps, if it does.
    """

    @property
    def flows(self) -> deque[SwapVolume] | None: ...

    @property
    def watched(self) -> Mapping[Pair, Set[Pair]]: ...

    @property
    def wake(self) -> Callable[[], None]: ...


class ChainMirror:
    """A live copy of the state of every watched pool on one chain.

    `snapshot` is replaced whole, under a lock. While `stale` is set it must not be quoted from.
    """

    def __init__(self, node: EvmNode, known: KnownPools, scanner: V4PoolScanner) -> None:
        self.chain = node.chain
        self.heads = HeadReader(node)
        self.fees = GasPrices(node)
        self.watchers: set[Watcher] = set()
        self.snapshot: PoolSnapshot | None = None
        self.stale: SwapgateError | None = None
        self._node = node
        self._known = known
        self._loader = PairLoader(node, known)
        self._follower = BlockFollower(node, self._loader, known)
        self._scans = BackgroundScans(self.chain, scanner)
        self._trail = LogCoverage((0,), 0)
        self._lock = asyncio.Lock()
        self._looked_at = 0.0  # when the last finished look began
        self._failure: SwapgateError | None = None  # of that look
        self._widenings: set[tuple[str, bool]] = set()
        self._poller: asyncio.Task[None] | None = None
        self._watchdog: asyncio.TimerHandle | None = None

    def watchers_changed(self) -> None:
        """Evict what nobody watches, and start or stop polling."""
        watched = {pair for watcher in self.watchers for pair in watcher.watched}
        self._scans.keep(watched)
        self.snapshot = self.snapshot and self.snapshot.only(self._wanted())
        if watched and self._poller is None:
            self._poller = asyncio.create_task(self._poll())
        elif not watched and self._poller:
            self._poller.cancel()
            self._poller = self.snapshot = self.stale = None
            self._rearm_watchdog()

    async def load(self, pair: Pair) -> list[Address]:
        """Load a pair that a watcher has added. Returns the hooks of the pools that were left out."""
        pairs = route_pairs(self.chain, pair)
        snapshot = await self._loaded(pairs)
        scan = self._scans.start(pair, snapshot.head.number)
        priced = {
            t for p in pairs for t in p if any(has_price(snapshot.states[i]) for i in snapshot.pairs[p])
        }
        if not priced.issuperset(pair):
            # There is nothing to quote yet, so to wait delays only an error.
            await asyncio.wait([scan], timeout=_SCAN_PATIENCE_SECONDS)
            if self._scans.gained:
                await self._look()
        bases = {base.address for base in self.chain.base_tokens}
        own = [each for each in pairs if each == pair or not bases.issuperset(each)]
        skipped = [pool for pool in await self._known.of(own) if not is_tradable(self.chain, pool)]
        skipped.sort(key=lambda pool: pool_pair(self.chain, pool) != pair)
        return [*dict.fromkeys(pool.hooks for pool in skipped if int(pool.hooks, 16))][:_MAX_SKIPPED_HOOKS]

    async def catch_up(self, block: int) -> None:
        deadline, pause = time.monotonic() + self.chain.rpc_timeout_seconds, _CATCH_UP_PAUSE_SECONDS
        while True:
            await self._look()
            if self.stale:
                raise self.stale
            if self.snapshot and self.snapshot.head.number >= block:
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
            wanted = [
                (state, windows.wider(state, downwards=(i, True) in asked, upwards=(i, False) in asked))
                for i in {i for i, _ in asked}
                if isinstance(state := snapshot.states.get(i), Concentrated) and has_price(state)
            ]
            wider = await PoolReader(self._node, snapshot.head).with_windows(wanted)
            self.snapshot = self.snapshot and self.snapshot.updated(wider)
            self._widenings -= asked

    def _wanted(self) -> set[Pair]:
        return {pair for watcher in self.watchers for pairs in watcher.watched.values() for pair in pairs}

    async def _loaded(self, pairs: Set[Pair]) -> PoolSnapshot:
        def ready() -> PoolSnapshot | None:
            snapshot = self.snapshot
            return snapshot if snapshot and not self.stale and pairs <= snapshot.pairs.keys() else None

        if not ready():
            await self._look(unless=ready)
        if snapshot := ready():
            return snapshot
        dropped = SwapgateError(Code.INVALID_ARGUMENT, "The pair was dropped before it had loaded.")
        raise self._failure or self.stale or dropped

    async def _poll(self) -> None:
        pause, since = self.chain.poll_seconds, time.monotonic()
        while True:
            while (wait := max(since, self._looked_at) + pause - time.monotonic()) > 0:  # noqa: ASYNC110
                await asyncio.sleep(wait)
            await self._look()
            longest = max(self.chain.poll_seconds, _MAX_BACK_OFF_SECONDS)
            pause = min(pause * 1.5, longest) if self.stale else self.chain.poll_seconds

    async def _look(self, unless: Callable[[], object] = lambda: False) -> None:
        """Move to the head, and load what is newly watched. Callers that queue share one look."""
        asked_at = time.monotonic()
        async with self._lock:
            if self._looked_at > asked_at or unless():
                return
            began, self._failure = time.monotonic(), None
            try:
                await self._move()
                self._set_stale(None)
                self._rearm_watchdog()
            except SwapgateError as error:
                self._failure = error
                self._set_stale(error.message)
            except Exception:
                log.exception("mirror failed", chain=self.chain.name)
                self._trail = LogCoverage((0,), read_at=-math.inf)  # the next look reads everything again
                self._set_stale("The mirror met a fault of its own. Discovery's log has more.")
            self._looked_at = began

    async def _move(self) -> None:
        current = self.snapshot.head if self.snapshot else None
        fees = asyncio.create_task(self.fees.refresh())
        try:
            head = await self.heads.after(current)
            await fees
        finally:
            fees.cancel()
        before = self.snapshot or PoolSnapshot(head)
        loading = asyncio.create_task(self._load_new(self._wanted() - before.pairs.keys(), head))
        try:
            after, trail = await self._follower.advance(before, self._trail, head)
            after = after.joined(await loading)
        finally:
            loading.cancel()
        if gained := set(self._scans.gained):
            after = await self._loader.find_new(gained & after.pairs.keys(), after)
            self._scans.gained -= gained
        self._scans.repeat(head.number, at_once=trail.reorged and trail is not self._trail)
        if trail is not self._trail and (tapes := [w.flows for w in self.watchers if w.flows is not None]):
            swaps = flows(self.chain.contracts, before, trail.logs)
            for tape in tapes:
                tape.extend(swaps)
        self.snapshot, self._trail = after.only(self._wanted()), trail

    async def _load_new(self, pairs: Set[Pair], head: Header) -> PoolSnapshot:
        """A failure here is the new pairs' alone."""
        try:
            return await self._loader.load(pairs, head)
        except SwapgateError as error:
            self._failure = error
            return PoolSnapshot(head)

    def _rearm_watchdog(self) -> None:
        """A node that hangs takes several time-outs to fail. State must not pass for fresh so long."""
        if self._watchdog:
            self._watchdog.cancel()
        if self._poller:
            seconds = self.chain.poll_seconds + self.chain.rpc_timeout_seconds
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
