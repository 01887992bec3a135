"""A Hedera network's mirror of SaucerSwap's pools, shared by every stream."""

import asyncio
import math
import time
from collections.abc import Iterable, Sequence, Set
from contextlib import suppress

from swapgate.core.addresses import Address
from swapgate.core.errors import SwapgateError
from swapgate.core.hedera_chains import HederaChain
from swapgate.nodes.memo import Memo
from swapgate.nodes.mirror_node import MirrorNode
from swapgate.nodes.view import BlockTime
from swapgate.protocols.pools import Concentrated, Pool, PoolState
from swapgate_discovery.hedera.factories import Factories
from swapgate_discovery.hedera.middles import middle_tokens
from swapgate_discovery.hedera.pools_api import PoolsApi
from swapgate_discovery.hedera.tracker import PoolTracker
from swapgate_discovery.mirror.demand import Look, Mirror
from swapgate_discovery.mirror.snapshot import PoolSnapshot
from swapgate_discovery.pools.pairs import Pair, beside_bases, pair_of, route_pairs
from swapgate_discovery.pools.reading import has_price

_BLOCK_SECONDS = 2
_GAS_PRICE_SECONDS = 60
_GAS_PRICE_PATIENCE_SECONDS = 2
_RETRY_SECONDS = 10
_MOST_TRIED = 60
_SEARCHED_PAIRS, _SEARCHED_SECONDS = 1024, 3600


class HederaMirror(Mirror):
    """The mirror of a Hedera network. It shows the held pairs' part of what the tracker keeps.

    A pool that cannot be read is left out, and is not tried again for some seconds.
    """

    chain: HederaChain

    def __init__(self, node: MirrorNode, tracker: PoolTracker, factories: Factories, api: PoolsApi) -> None:
        super().__init__(node.chain, node.chain.request_timeout_seconds)
        self._node = node
        self._tracker = tracker
        self._factories = factories
        self._api = api
        self._gas_price, self._gas_price_at = 0, -math.inf
        self._gas_price_task: asyncio.Task[None] | None = None
        self._searched: Memo[bool] = Memo(_SEARCHED_PAIRS, _SEARCHED_SECONDS)
        self._unread: dict[str | Pair, SwapgateError] = {}
        self._retry_at = 0.0
        self._unconfirmed: set[Pair] = set()  # those that wait for a look at the newest block

    def close(self) -> None:
        if self._gas_price_task:
            self._gas_price_task.cancel()

    @property
    def refresh_seconds(self) -> float:
        return self.chain.poll_seconds if "poll_seconds" in self.chain.model_fields_set else _BLOCK_SECONDS

    def fees_at(self, head: BlockTime) -> tuple[int, int]:
        return self._gas_price, 0

    async def middles_of(self, pair: Pair) -> Sequence[Address]:
        await self._factories.list_v2()
        pooled, wide = self._factories.v2_pairs, bool(self._searched.peek(pair))
        if wide:
            pooled += self._factories.v1_pairs + self._api.deep_pairs()
        return middle_tokens(pair, [base.address for base in self.chain.base_tokens], pooled, wide=wide)

    async def load(
        self, pair: Pair, middles: Iterable[Address] = (), least_block: int = 0, *, newest: bool = False
    ) -> list[Address]:
        pairs, asked_at = route_pairs(self.chain, (*pair, *middles)), time.monotonic()

        def is_fresh() -> bool:
            is_recent = self._is_kept_current or asked_at - self.checked_at < self.refresh_seconds
            return is_recent and bool(self._holding(pairs))

        if least_block or newest:
            if least_block > self._height:
                await self.catch_up(least_block)
            self._unconfirmed |= pairs
            await self._look(Look.NEWEST)
            if not self._unconfirmed.isdisjoint(pairs):  # it shared a look that had begun already
                await self._look(Look.NEWEST)
        elif not is_fresh():
            await self._look(unless=is_fresh)
        self._require_pools(pair, pairs, self._require(pairs))
        return []

    async def search(self, pair: Pair, *, wait: bool) -> list[Address]:
        """A token that has no pool with those that are held is tried with each of V2's tokens."""
        snapshot, chain = self.snapshot, self.chain
        pooled = (
            {token for each, ids in snapshot.pairs.items() if ids for token in each} if snapshot else set()
        )
        others = [*dict.fromkeys(token for each in self._factories.v2_pairs for token in each)][:_MOST_TRIED]
        lonely = [token for token in beside_bases(chain, pair) if token not in pooled]
        tried = [pair_of(chain, token, other) for token in lonely for other in others if other != token]
        await self._factories.find(tried, self._tracker.unbroken_since)
        self._searched.put(pair, True)
        return []

    async def is_searched(self, token: Address) -> bool:
        return True

    async def learn(self, named: Iterable[Pool]) -> None:
        """The factories tell of every pool."""

    async def widen(self, pool_id: str, downwards: bool) -> None:
        asked = self.snapshot.states.get(pool_id) if self.snapshot else None
        async with self._lock, self._tracker.lock:
            state = self._tracker.state(pool_id)
            if isinstance(state, Concentrated) and _edge(state, downwards) == _edge(asked, downwards):
                try:
                    await self._tracker.widen(state, downwards)
                except SwapgateError as error:
                    self._leave_out([(pool_id, error)])
            if self.snapshot:
                await self._show(set(self.snapshot.pairs))

    @property
    def _longest_wait(self) -> float:
        return self.refresh_seconds

    def _distrust(self) -> None:
        self._tracker.forget()

    async def _follow(self) -> None:
        while True:
            await asyncio.sleep(self.refresh_seconds)
            if time.monotonic() - self._looked_at > self.refresh_seconds / 2:  # or a request has just looked
                await self._look()

    async def _move(self, look: Look) -> None:
        tracker, now = self._tracker, time.monotonic()
        is_asking = self._gas_price_task and not self._gas_price_task.done()
        if now - self._gas_price_at > _GAS_PRICE_SECONDS and not is_asking:
            self._gas_price_task = asyncio.create_task(self._read_gas_price())
        if now > self._retry_at:
            self._unread.clear()
        to_confirm: set[Pair] = set()
        if look is Look.NEWEST:
            to_confirm, self._unconfirmed = self._unconfirmed, to_confirm
        async with tracker.lock:
            await tracker.advance()
            wanted, since = self._wanted(), tracker.unbroken_since
            await self._factories.list_v2(since)
            self._leave_out((await self._factories.find(wanted - self._unread.keys(), since)).items())
            await tracker.confirm(self._pools(to_confirm))
            await self._show(wanted)
        if self._gas_price_task and not self._gas_price:
            await asyncio.wait([self._gas_price_task], timeout=_GAS_PRICE_PATIENCE_SECONDS)

    async def _show(self, wanted: Set[Pair]) -> None:
        tracker = self._tracker
        made = {pair: [*self._factories.of(pair)] for pair in wanted}
        pools = [pool for some in made.values() for pool in some if pool.id not in self._unread]
        self._leave_out((await tracker.read(pools, ticks=True)).items())
        states = {p.id: state for p in pools if (state := tracker.state(p.id))}
        unread = {pair: [p.id for p in some if p.id not in states] for pair, some in made.items()}
        for pair in wanted & self._unread.keys():
            unread[pair].append(self.chain.v1_factory or self.chain.factory)
        self.snapshot = PoolSnapshot(
            BlockTime(tracker.head.number, tracker.head.timestamp),
            {pair: tuple(p.id for p in some if p.id in states) for pair, some in made.items()},
            states,
            {pair: tuple(ids) for pair, ids in unread.items() if ids},
        ).only(self._wanted())

    def _leave_out(self, failures: Iterable[tuple[str | Pair, SwapgateError]]) -> None:
        for what, error in failures:
            if not self._unread:
                self._retry_at = time.monotonic() + _RETRY_SECONDS
            self._unread[what] = error

    def _pools(self, pairs: Set[Pair]) -> list[Pool]:
        return [pool for pair in pairs for pool in self._factories.of(pair)]

    def _require_pools(self, ends: Pair, pairs: Set[Pair], snapshot: PoolSnapshot) -> None:
        """Where the pools that were read do not join the two tokens, the reason is the failed read."""
        keys: list[str | Pair] = [*(pool.id for pool in self._pools(pairs)), *pairs]
        if not (failure := next((self._unread[key] for key in keys if key in self._unread), None)):
            return
        joined = [p for p in pairs if any(has_price(snapshot.states[i]) for i in snapshot.pairs[p])]
        reached = {ends[0]}
        for _ in joined:
            reached.update(*(pair for pair in joined if not reached.isdisjoint(pair)))
        if ends[1] not in reached:
            self._retry_at, self.checked_at = 0, -math.inf
            raise failure

    async def _read_gas_price(self) -> None:
        with suppress(SwapgateError):
            self._gas_price, self._gas_price_at = await self._node.gas_price(), time.monotonic()


def _edge(state: PoolState | None, downwards: bool) -> int | None:
    if not isinstance(state, Concentrated):
        return None
    return state.window_lower if downwards else state.window_upper
