"""Finds a token's middle tokens: those beside the base tokens that its routes may pass through."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from itertools import islice

from swapgate.core.addresses import Address
from swapgate.nodes.evm import EvmNode
from swapgate.nodes.memo import Memo
from swapgate.protocols.pools import NO_HOOKS, Pool, PoolState, Reserves
from swapgate.protocols.tick_math import Q96
from swapgate_discovery.cache import Cache
from swapgate_discovery.pools.known import KnownPools
from swapgate_discovery.pools.launched import launched_pools
from swapgate_discovery.pools.pairs import (
    beside_bases,
    is_tradable,
    pair_of,
    pool_pair,
    rarer_pools,
    usual_pools,
    with_bases,
)
from swapgate_discovery.pools.reading import READS_A_REQUEST, PoolReader, has_price
from swapgate_discovery.pools.scan import PoolScanner, pools_with, v4_pools_among

_SEARCH_SECONDS = 3600
_IDLE_SECONDS = 60
_MAX_GUESSES = 400
_MAX_PARTNERS = 8
_MAX_MIDDLES = 3
_SHALLOWEST = 20
"""A middle token's pool may be this many times shallower than the token's deepest."""


class MiddleTokens:
    """One chain's middle tokens, kept in the cache for each token that has been searched.

    A token's *partners* are the tokens that it has pools with. Its launchpad may name one, `listed` and
    known tokens are tried as guesses, and logs tell the rest.
    """

    def __init__(
        self,
        node: EvmNode,
        known: KnownPools,
        cache: Cache,
        listed: Callable[[], Awaitable[Iterable[Address]]],
    ) -> None:
        self._node = node
        self._chain = node.chain
        self._bases = with_bases(node.chain, ())
        self._known = known
        self._cache = cache
        self._listed = listed
        self._scanner = PoolScanner(node, cache)
        self._searched: Memo[int] = Memo(seconds=_IDLE_SECONDS)  # with how many pools known

    async def of(self, ends: Sequence[Address]) -> list[Address]:
        """As last found. This asks the node nothing."""
        keys = [self._key("middles", token) for token in beside_bases(self._chain, ends)]
        notes = await self._cache.notes(keys) if keys else {}
        found = (middle for note in notes.values() for middle in note.value)
        return [middle for middle in beside_bases(self._chain, found) if middle not in ends]

    async def is_complete(self, token: Address) -> bool:
        """Whether its last search covered all of the chain's logs."""
        note = await self._cache.note(self._key("searched", token))
        return bool(note and note.value["complete"])

    async def search(self, token: Address, head: int, found: Callable[[list[Pool]], None]) -> None:
        """Do what is due, and tell `found` of new pools. Logs come last, since they may take long."""
        if self._searched.peek(token) != (additions := self._known.additions):
            self._searched.put(token, additions)
            await self._search(token, head, found)

    async def _search(self, token: Address, head: int, found: Callable[[list[Pool]], None]) -> None:
        chain, key = self._chain, self._key("searched", token)
        note = await self._cache.note(key)
        is_due = not note or note.age > _SEARCH_SECONDS
        if is_due:
            found(await self._known.add(await launched_pools(self._node, [token])))
            unfinished = {"pools": None, "complete": bool(note and note.value["complete"])}
            await self._cache.put({key: unfinished, self._key("guessed", token): []})
        await self._guess(token, found)
        if note and not is_due and note.value["pools"] == len(await self._known.of_token(token)):
            return
        partners, searches = await self._choose(token, found), pools_with(chain, token)
        if await self._keep(self._scanner.scan(searches, head), found):
            partners = await self._choose(token, found)
        onward = [v4_pools_among(chain, with_bases(chain, partners))]
        if partners and await self._keep(self._scanner.scan(onward, head), found):
            await self._choose(token, found)
        pools, complete = await self._known.of_token(token), await self._scanner.is_complete(searches, head)
        await self._cache.put({key: {"pools": len(pools), "complete": complete}})

    async def _keep(self, scan: AsyncIterator[list[Pool]], found: Callable[[list[Pool]], None]) -> bool:
        """Whether the scan found a new pool."""
        is_news = False
        async for pools in scan:
            found(new := await self._known.add(pools))
            is_news |= bool(new)
        return is_news

    async def _guess(self, token: Address, found: Callable[[list[Pool]], None]) -> None:
        """Ask for the usual pools with each likely partner that has not been tried yet."""
        chain, key = self._chain, self._key("guessed", token)
        note = await self._cache.note(key)
        tried = set(note.value) if note else set()
        likely = [*await self._known.tokens(_MAX_GUESSES // 2), *islice(await self._listed(), _MAX_GUESSES)]
        fresh = [t for t in beside_bases(chain, likely)[:_MAX_GUESSES] if t != token and t not in tried]
        step = READS_A_REQUEST // (1 + 2 * len(chain.v3_fee_tiers))
        for start in range(0, len(fresh), step):
            part = fresh[start : start + step]
            pools = [pool for other in part for pool in usual_pools(chain, pair_of(chain, token, other))]
            found(await self._known.add(await PoolReader(self._node).existing(pools)))
            tried.update(part)
            await self._cache.put({key: sorted(tried.intersection(likely))})

    async def _choose(self, token: Address, found: Callable[[list[Pool]], None]) -> list[Address]:
        """Keep the deepest partners that lead to a base token. Returns the deepest, wherever they lead."""
        chain = self._chain
        depths: dict[Address, int] = {}
        for state in await self._live([*await self._known.of_token(token), *await self._to_bases([token])]):
            other = self._other(state.pool, token)
            depths[other] = max(depths.get(other, 0), _depth(state, token))
        partners = beside_bases(chain, sorted(depths, key=lambda other: -depths[other]))[:_MAX_PARTNERS]
        ways = await self._ways_on(token, partners, found) if partners else {}
        deepest = max((depths.get(other, 0) for other in (*ways, *self._bases)), default=0)
        deep = (t for partner, way in ways.items() if depths[partner] * _SHALLOWEST >= deepest for t in way)
        await self._cache.put({self._key("middles", token): [*dict.fromkeys(deep)][:_MAX_MIDDLES]})
        return partners

    async def _ways_on(
        self, token: Address, partners: Sequence[Address], found: Callable[[list[Pool]], None]
    ) -> dict[Address, list[Address]]:
        """The tokens from each partner up to a base token. Some get there only by their own pool."""
        chain = self._chain
        own = [
            pool
            for pool in await launched_pools(self._node, partners)
            if token not in (pool.token0, pool.token1)
        ]
        tokens = beside_bases(chain, [*partners, *(t for pool in own for t in (pool.token0, pool.token1))])
        live = [state.pool for state in await self._live([*own, *await self._to_bases(tokens)])]
        found(await self._known.add(live))
        pairs = sorted({pool_pair(chain, pool) for pool in live})
        based = {t for pair in pairs if len(beside_bases(chain, pair)) == 1 for t in pair}
        ways = {}
        for partner in partners:
            if partner in based:
                ways[partner] = [partner]
            elif further := [t for pair in pairs if partner in pair for t in pair if t in based]:
                ways[partner] = [partner, further[0]]
        return ways

    async def _to_bases(self, tokens: Iterable[Address]) -> list[Pool]:
        chain = self._chain
        pairs = [pair_of(chain, token, base) for token in tokens for base in self._bases]
        guessed = [pool for pair in pairs for pool in (*usual_pools(chain, pair), *rarer_pools(chain, pair))]
        return guessed + await self._known.of(pairs)

    async def _live(self, pools: Iterable[Pool]) -> list[PoolState]:
        """Those that can be traded on. A hook may trade where the pool itself shows no liquidity."""
        tradable = [pool for pool in dict.fromkeys(pools) if is_tradable(self._chain, pool)]
        return [
            state
            for state in await PoolReader(self._node).spots(tradable)
            if has_price(state)
            and (isinstance(state, Reserves) or state.liquidity or state.pool.hooks != NO_HOOKS)
        ]

    def _other(self, pool: Pool, token: Address) -> Address:
        pair = pool_pair(self._chain, pool)
        return pair[pair[0] == token]

    def _key(self, kind: str, token: Address) -> str:
        return f"{kind}/{self._chain.chain_id}/{token}"


def _depth(state: PoolState, token: Address) -> int:
    """How much of the token stands behind the pool's price."""
    is_first = state.pool.token0 == token
    if isinstance(state, Reserves):
        return state.reserve0 if is_first else state.reserve1
    root = state.sqrt_price_x96
    return state.liquidity * Q96 // root if is_first else state.liquidity * root // Q96
