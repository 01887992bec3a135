"""Loads pairs in three round trips: prices, bitmaps, ticks."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from swapgate.nodes.evm import EvmNode, Header
from swapgate.protocols.pools import Concentrated, PoolState
from swapgate_discovery.mirror.snapshot import PoolSnapshot
from swapgate_discovery.pools import windows
from swapgate_discovery.pools.known import KnownPools
from swapgate_discovery.pools.pairs import Pair, is_tradable, is_usual, pool_pair, usual_pools
from swapgate_discovery.pools.reading import PoolReader, has_price

_MAX_UNUSUAL_POOLS = 8


class PairLoader:
    """Finds the pools of token pairs, and reads their state at one block."""

    def __init__(self, node: EvmNode, known: KnownPools) -> None:
        self._node = node
        self._chain = node.chain
        self._known = known

    async def load(
        self, pairs: Collection[Pair], head: Header, earlier: PoolSnapshot | None = None
    ) -> PoolSnapshot:
        """Read the pairs' pools afresh, keeping the width of the windows in an `earlier` snapshot."""
        states = earlier.states if earlier else {}
        spots = await self._probe(pairs, head)
        fresh = await self._with_ticks([spot for found in spots.values() for spot in found], head, states)
        return _snapshot(head, spots, {i: _unless_same(state, states.get(i)) for i, state in fresh.items()})

    async def find_new(self, pairs: Collection[Pair], snapshot: PoolSnapshot) -> PoolSnapshot:
        """Add the pools that the pairs have gained. Those already followed are left as they are."""
        spots = await self._probe(pairs, snapshot.head)
        new = [spot for found in spots.values() for spot in found if spot.pool.id not in snapshot.states]
        fresh = await self._with_ticks(new, snapshot.head, {})
        return snapshot.joined(_snapshot(snapshot.head, spots, {**snapshot.states, **fresh}))

    async def _probe(self, pairs: Collection[Pair], head: Header) -> dict[Pair, list[PoolState]]:
        if not pairs:
            return {}
        chain = self._chain
        pools = [pool for pair in pairs for pool in usual_pools(chain, pair)]
        pools += [p for p in await self._known.of(pairs) if is_tradable(chain, p) and not is_usual(chain, p)]
        found: dict[Pair, list[PoolState]] = {pair: [] for pair in pairs}
        for spot in await PoolReader(self._node, head).spots(pools):
            found[pool_pair(chain, spot.pool)].append(spot)
        return {pair: self._worth_following(spots) for pair, spots in found.items()}

    def _worth_following(self, spots: list[PoolState]) -> list[PoolState]:
        unusual = [s for s in spots if isinstance(s, Concentrated) and not is_usual(self._chain, s.pool)]
        unusual.sort(key=lambda spot: (spot.pool.hooks in self._chain.hooks, spot.liquidity), reverse=True)
        return [spot for spot in spots if is_usual(self._chain, spot.pool)] + [*unusual[:_MAX_UNUSUAL_POOLS]]

    async def _with_ticks(
        self, spots: list[PoolState], head: Header, earlier: Mapping[str, PoolState]
    ) -> dict[str, PoolState]:
        wanted = []
        for spot in spots:
            if isinstance(spot, Concentrated) and has_price(spot):
                old = earlier.get(spot.pool.id)
                words = windows.loaded(old) if isinstance(old, Concentrated) else range(0)
                wanted.append((spot, windows.first(spot, words)))
        complete = await PoolReader(self._node, head).with_windows(wanted)
        return {state.pool.id: state for state in (*spots, *complete)}


def _snapshot(
    head: Header, spots: Mapping[Pair, list[PoolState]], states: Mapping[str, PoolState]
) -> PoolSnapshot:
    pairs = {pair: tuple(spot.pool.id for spot in found) for pair, found in spots.items()}
    return PoolSnapshot(head, pairs, {i: states[i] for ids in pairs.values() for i in ids})


def _unless_same(state: PoolState, old: PoolState | None) -> PoolState:
    """Streams send what is a new object, so a pool that has not changed keeps its old one."""
    return old if old and old.block <= state.block and replace(state, block=old.block) == old else state
