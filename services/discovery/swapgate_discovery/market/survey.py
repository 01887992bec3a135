"""Surveys tokens' pools with the base tokens, in batches and without loading ticks."""

import asyncio
from bisect import bisect_right
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction

from swapgate.core.addresses import NATIVE, Address
from swapgate.core.tokens import Token
from swapgate.nodes.evm import EvmNode
from swapgate.nodes.memo import Memo
from swapgate.protocols.pools import Concentrated, Pool, PoolState, Reserves
from swapgate.protocols.tick_math import Q96, sqrt_price_at_tick
from swapgate_discovery.cache import Cache
from swapgate_discovery.market.valuation import EvmMarket, PoolDepth
from swapgate_discovery.mirror.heads import HeadReader
from swapgate_discovery.pools import windows
from swapgate_discovery.pools.known import KnownPools
from swapgate_discovery.pools.pairs import Pair, is_tradable, pair_of, usual_pools
from swapgate_discovery.pools.reading import PoolReader, has_price
from swapgate_discovery.tokens.index import TokenIndex

_TOKENS_AT_ONCE = 40
_SURVEYS_BETWEEN_PROBES = 12
# Arbitrage does not pay in a pool with a higher fee, so its price says nothing.
_MAX_FEE = 100_000


class EvmSurveyor:
    """Surveys the Uniswap pools of an EVM chain, and keeps each survey for `survey_seconds`."""

    def __init__(self, node: EvmNode, known: KnownPools, cache: Cache) -> None:
        self._node = node
        self._chain = node.chain
        self._known = known
        self._cache = cache
        self._heads = HeadReader(node)
        self._bases = {base.address: base.token for base in self._chain.base_tokens}
        self._whole: Memo[EvmMarket] = Memo(1, self._chain.survey_seconds)
        self._parts: Memo[EvmMarket] = Memo(128, self._chain.survey_seconds)

    async def whole(self, index: TokenIndex) -> EvmMarket:
        return await self._whole.get(index, lambda: self._survey(index.tokens.values()))

    async def of(self, tokens: Iterable[Token]) -> EvmMarket:
        """A small survey: these tokens and the base tokens."""
        wanted = frozenset(tokens)
        return await self._parts.get(wanted, lambda: self._survey(wanted))

    async def _survey(self, wanted: Iterable[Token]) -> EvmMarket:
        tokens = {NATIVE: self._chain.native, **self._bases, **{token.address: token for token in wanted}}
        addresses = [address for address in tokens if address != NATIVE]
        await self._probe(addresses)
        pools = [
            pool for pool in await self._known.of(self._pairs(addresses)) if is_tradable(self._chain, pool)
        ]
        holdings = await self._holdings(pools, PoolReader(self._node, await self._heads.after(None)))
        return await asyncio.to_thread(EvmMarket, self._chain, tokens, holdings)

    async def _probe(self, tokens: Sequence[Address]) -> None:
        """Learn which of the usual pools exist. That is most of the cost, so long lists do it seldom."""
        keys = {token: f"probe/{self._chain.chain_id}/{token}" for token in tokens}
        if len(tokens) > _TOKENS_AT_ONCE:
            notes, fresh = (
                await self._cache.notes(keys.values()),
                self._chain.survey_seconds * _SURVEYS_BETWEEN_PROBES,
            )
            tokens = [t for t, key in keys.items() if key not in notes or notes[key].age > fresh]
        for start in range(0, len(tokens), _TOKENS_AT_ONCE):
            part = tokens[start : start + _TOKENS_AT_ONCE]
            candidates = await asyncio.to_thread(self._candidates, part)
            # A head of its own: on a fast chain a node keeps a block's state for only half a minute.
            reader = PoolReader(self._node, await self._heads.after(None))
            await self._known.add(await reader.existing(candidates))
            await self._cache.put({keys[token]: True for token in part})

    def _pairs(self, tokens: Iterable[Address]) -> set[Pair]:
        return {
            pair_of(self._chain, token, base) for token in tokens for base in self._bases if token != base
        }

    def _candidates(self, tokens: Iterable[Address]) -> list[Pool]:
        return [pool for pair in self._pairs(tokens) for pool in usual_pools(self._chain, pair)]

    async def _holdings(self, pools: Sequence[Pool], reader: PoolReader) -> list[PoolDepth]:
        spots = [spot for spot in await reader.spots(pools) if _is_live(spot)]
        v3 = [(t, s.pool) for s in spots if s.pool.version == 3 for t in _tokens(s.pool) if t in self._bases]
        v4 = [
            (s.pool, windows.around(s, 1))
            for s in spots
            if isinstance(s, Concentrated) and s.pool.version == 4
        ]
        balances, initialized = await asyncio.gather(reader.balances(v3), reader.initialized(v4))
        held = dict(zip(v3, balances, strict=True))
        edges = {
            pool: sorted([*windows.bounds(pool, words), *ticks])
            for (pool, words), ticks in zip(v4, initialized, strict=True)
        }
        return [_holdings(spot, held, edges) for spot in spots]


def _tokens(pool: Pool) -> tuple[Address, Address]:
    return pool.token0, pool.token1


def _is_live(spot: PoolState) -> bool:
    return has_price(spot) and (
        isinstance(spot, Reserves) or (spot.liquidity > 0 and spot.lp_fee <= _MAX_FEE)
    )


def _holdings(
    spot: PoolState, held: Mapping[tuple[Address, Pool], int], edges: Mapping[Pool, list[int]]
) -> PoolDepth:
    pool = spot.pool
    if isinstance(spot, Reserves):
        return PoolDepth(
            pool, pool.fee, Fraction(spot.reserve1, spot.reserve0), (spot.reserve0, spot.reserve1)
        )
    root, liquidity = spot.sqrt_price_x96, spot.liquidity
    amount0, amount1 = liquidity * Q96 // root, liquidity * root // Q96  # if it spanned every price
    if pool.version == 3:
        amount0 = min(amount0, held.get((pool.token0, pool), 0))
        amount1 = min(amount1, held.get((pool.token1, pool), 0))
    else:
        # V4 pools share one balance. What is certain is the liquidity up to the next tick each way.
        ticks = edges[pool]
        above = min(max(bisect_right(ticks, spot.tick), 1), len(ticks) - 1)
        amount0 -= liquidity * Q96 // sqrt_price_at_tick(ticks[above])
        amount1 -= liquidity * sqrt_price_at_tick(ticks[above - 1]) // Q96
    return PoolDepth(pool, spot.lp_fee, Fraction(root * root, Q96 * Q96), (max(amount0, 0), max(amount1, 0)))
