"""What the mirrors of all chains share: who holds which pairs, when to look, and whether state is fresh."""

import asyncio
import math
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from enum import Enum, auto
from typing import Protocol

import structlog

from swapgate.core.addresses import Address
from swapgate.core.chains import Chain
from swapgate.core.errors import Code, SwapgateError
from swapgate.core.hedera_chains import HederaChain
from swapgate.nodes.view import BlockTime
from swapgate.protocols.pools import Pool
from swapgate_discovery.mirror.flow import SwapVolume
from swapgate_discovery.mirror.snapshot import PoolSnapshot
from swapgate_discovery.pools.pairs import Pair

log = structlog.get_logger()

_CATCH_UP_PAUSE_SECONDS = 0.1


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


class Look(Enum):
    """Where a look takes the chain's head from."""

    LATEST = auto()
    NEWEST = auto()
    PUSHED = auto()


class Mirror(ABC):
    """A copy of the state of every held pool on one chain. Each kind of chain supplies the way to read it.

    `snapshot` is replaced whole, under a lock. While `stale` is set it must not be quoted from. `checked_at`
    is when the last look that succeeded began.
    """

    def __init__(self, chain: Chain | HederaChain, timeout_seconds: float) -> None:
        self.chain = chain
        self.watchers: set[Watcher] = set()
        self.snapshot: PoolSnapshot | None = None
        self.stale: SwapgateError | None = None
        self.checked_at = -math.inf
        self._timeout_seconds = timeout_seconds
        self._lock = asyncio.Lock()
        self._looked_at = 0.0  # when the last finished look began
        self._failure: SwapgateError | None = None  # of that look
        self._was_pushed = False  # that look, which then did not ask for the head
        self._newest_at = 0.0  # when the last look for the newest block ended
        self._is_kept_current = False
        self._following: asyncio.Task[None] | None = None
        self._watchdog: asyncio.TimerHandle | None = None

    @property
    @abstractmethod
    def refresh_seconds(self) -> float:
        """For how long state that was read counts as fresh."""

    @abstractmethod
    def fees_at(self, head: BlockTime) -> tuple[int, int]:
        """The price of one gas, and of one byte of calldata beyond its gas."""

    @abstractmethod
    async def middles_of(self, pair: Pair) -> Sequence[Address]:
        """The tokens beside the base tokens that the pair's routes may pass through."""

    @abstractmethod
    async def load(
        self, pair: Pair, middles: Iterable[Address] = (), least_block: int = 0, *, newest: bool = False
    ) -> list[Address]:
        """Make a held pair's state fresh. Returns the hooks of the pools that were left out."""

    @abstractmethod
    async def search(self, pair: Pair, *, wait: bool) -> list[Address]:
        """Look for more middle tokens of the pair. Returns the hooks of the pools that were left out."""

    @abstractmethod
    async def is_searched(self, token: Address) -> bool:
        """Whether `search` has seen all of the token's pools."""

    @abstractmethod
    async def learn(self, named: Iterable[Pool]) -> None:
        """Take in the pools that another source has named, if they exist."""

    @abstractmethod
    async def widen(self, pool_id: str, downwards: bool) -> None:
        """Read more of a held pool's ticks."""

    @property
    @abstractmethod
    def _longest_wait(self) -> float:
        """Between two looks at a healthy chain that is followed."""

    @abstractmethod
    async def _move(self, look: Look) -> None:
        """Replace the snapshot with one of all wanted pairs at the head."""

    @abstractmethod
    async def _follow(self) -> None:
        """Look whenever that is due, until cancelled."""

    @abstractmethod
    def _distrust(self) -> None:
        """Have the next move read everything again."""

    def watchers_changed(self) -> None:
        """Evict what nobody holds, and start or stop following."""
        wanted = self._wanted()
        if self.snapshot:
            self.snapshot = self.snapshot.only(wanted)
        if not wanted:
            self.snapshot = self.stale = None
        is_watched = any(watcher.watched for watcher in self.watchers)
        if is_watched and self._following is None:
            self._following = asyncio.create_task(self._follow())
        elif not is_watched and self._following:
            self._following.cancel()
            self._following, self._is_kept_current = None, False
            self._rearm_watchdog()

    async def catch_up(self, block: int, look: Look = Look.LATEST) -> None:
        deadline, pause = time.monotonic() + self._timeout_seconds, _CATCH_UP_PAUSE_SECONDS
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

    @property
    def _height(self) -> int:
        return self.snapshot.head.number if self.snapshot else -1

    def _wanted(self) -> set[Pair]:
        return {pair for watcher in self.watchers for pairs in watcher.held.values() for pair in pairs}

    def _holding(self, pairs: Set[Pair]) -> PoolSnapshot | None:
        snapshot = self.snapshot
        return snapshot if snapshot and not self.stale and pairs <= snapshot.pairs.keys() else None

    def _require(self, pairs: Set[Pair]) -> PoolSnapshot:
        if snapshot := self._holding(pairs):
            return snapshot
        dropped = SwapgateError(Code.INVALID_ARGUMENT, "The pair was dropped before it had loaded.")
        raise self._failure or self.stale or dropped

    async def _look(self, look: Look = Look.LATEST, unless: Callable[[], object] = lambda: False) -> None:
        """Move to the head, and load what is newly held. Callers that queue share one look."""
        asked_at = time.monotonic()
        async with self._lock:
            is_shared = look is Look.LATEST or (look is Look.NEWEST and self._newest_at > asked_at)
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
                self._distrust()
                self._set_stale("The mirror met a fault of its own. Discovery's log has more.")
            self._looked_at, self._was_pushed = began, look is Look.PUSHED
            if look is Look.NEWEST:
                self._newest_at = time.monotonic()

    def _rearm_watchdog(self) -> None:
        """A node that hangs takes several time-outs to fail. State must not pass for fresh so long."""
        if self._watchdog:
            self._watchdog.cancel()
        if self._following:
            seconds = self._longest_wait + self._timeout_seconds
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
