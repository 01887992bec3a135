"""Pools that have been seen to exist. Each is only a candidate: a reorg may have undone it."""

from collections import Counter
from collections.abc import Collection, Iterable

from swapgate.core.chains import Chain
from swapgate.protocols.pools import Pool
from swapgate_discovery.cache import Cache
from swapgate_discovery.pools.pairs import Pair, is_tradable, is_usual, pool_pair

# Anyone can make any number of V4 pools for a pair.
_MAX_OF_A_KIND = 200


class KnownPools:
    """The pools that have been seen on one chain, kept in the cache by pair."""

    def __init__(self, chain: Chain, cache: Cache) -> None:
        self._chain = chain
        self._cache = cache

    async def of(self, pairs: Collection[Pair]) -> list[Pool]:
        return await self._cache.pools(self._chain.chain_id, [_key(pair) for pair in pairs])

    async def add(self, pools: Iterable[Pool]) -> None:
        found = {pool: pool_pair(self._chain, pool) for pool in pools}
        if not found:
            return
        known = set(await self.of(set(found.values())))
        counts, rows = Counter(map(self._kind, known)), []
        for pool, pair in found.items():
            if pool not in known and pair[0] != pair[1] and counts[self._kind(pool)] < _MAX_OF_A_KIND:
                counts[self._kind(pool)] += 1
                rows.append((_key(pair), pool))
        await self._cache.add_pools(self._chain.chain_id, rows)

    def _kind(self, pool: Pool) -> object:
        """Pools of one kind cannot crowd out those of another."""
        listed_hook = pool.hooks in self._chain.hooks
        return (
            pool_pair(self._chain, pool),
            is_usual(self._chain, pool),
            is_tradable(self._chain, pool),
            listed_hook,
        )


def _key(pair: Pair) -> str:
    return "/".join(pair)
