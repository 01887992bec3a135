"""Reads how deep tokens' pools with the base tokens are, in batches and without loading ticks."""

import asyncio
import time
from bisect import bisect_right
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

from swapgate.core.addresses import Address
from swapgate.nodes.concurrency import all_of
from swapgate.nodes.evm import EvmNode
from swapgate.protocols import erc20
from swapgate.protocols.abi import Read
from swapgate.protocols.pools import Concentrated, Pool, PoolState, Reserves
from swapgate.protocols.tick_math import Q96, sqrt_price_at_tick
from swapgate_discovery.market.valuation import PoolDepth
from swapgate_discovery.pools import windows
from swapgate_discovery.pools.known import KnownPools
from swapgate_discovery.pools.pairs import Pair, is_tradable, pair_of, rarer_pools, usual_pools
from swapgate_discovery.pools.reading import READS_A_REQUEST, PoolReader, has_price, spot

# Arbitrage does not pay in a pool with a higher fee, so its price says nothing.
_MAX_FEE = 100_000


@dataclass(frozen=True, slots=True)
class Depths:
    """Some live pools with what stands behind their prices, and the Unix time of the oldest block read."""

    pools: Sequence[PoolDepth]
    as_of: float


class DepthReader:
    """Reads the pools between tokens and an EVM chain's base tokens, in two round trips."""

    def __init__(self, node: EvmNode, known: KnownPools) -> None:
        self._node = node
        self._chain = node.chain
        self._known = known
        self._bases = {base.address for base in self._chain.base_tokens}
        self._asks = PoolReader(node)  # only to make reads, each batch of which has a reader of its own

    async def read(self, tokens: Collection[Address], *, probe: bool = True, rarer: bool = False) -> Depths:
        """The known pools and, with `probe`, every usual pool that may exist. That is most of the cost.

        `rarer` probes the chain's `v4_tiers` too, which more than doubles it.
        """
        pools = {p for p in await self._known.of(self._pairs(tokens)) if is_tradable(self._chain, p)}
        if probe:
            pools.update(await asyncio.to_thread(self._candidates, tokens, rarer))
        ordered = sorted(pools, key=lambda pool: pool.id)
        prices, as_of = await self._read([self._asks.price(pool) for pool in ordered])
        existing = [
            state for pool, price in zip(ordered, prices, strict=True) if (state := spot(pool, 0, price, 0))
        ]
        await self._known.add(state.pool for state in existing)
        return Depths(await self._holdings([state for state in existing if has_price(state)]), as_of)

    def _pairs(self, tokens: Iterable[Address]) -> set[Pair]:
        return {
            pair_of(self._chain, token, base) for token in tokens for base in self._bases if token != base
        }

    def _candidates(self, tokens: Iterable[Address], rarer: bool) -> list[Pool]:
        kinds = (usual_pools, rarer_pools) if rarer else (usual_pools,)
        return [pool for pair in self._pairs(tokens) for kind in kinds for pool in kind(self._chain, pair)]

    async def _holdings(self, priced: Sequence[PoolState]) -> list[PoolDepth]:
        ranged = [state for state in priced if isinstance(state, Concentrated)]
        v3 = [(t, s.pool) for s in ranged if s.pool.version == 3 for t in _tokens(s.pool) if t in self._bases]
        v4 = {s.pool: windows.around(s.pool, s.tick, 1) for s in ranged if s.pool.version == 4}
        reads = [self._asks.liquidity(state.pool) for state in ranged]
        reads += [erc20.BALANCE_OF.read(token, pool.id) for token, pool in v3]
        reads += [self._asks.bitmap(pool, word) for pool, words in v4.items() for word in words]
        answers = iter((await self._read(reads))[0])
        spots = [
            replace(s, liquidity=next(answers) or 0) if isinstance(s, Concentrated) else s for s in priced
        ]
        held = {holding: next(answers) for holding in v3}
        edges = {
            pool: sorted(
                [
                    *windows.bounds(pool, words),
                    *(t for w in words for t in windows.ticks_in(pool, w, next(answers))),
                ]
            )
            for pool, words in v4.items()
        }
        return [_holdings(state, held, edges) for state in spots if _is_live(state)]

    async def _read(self, reads: Sequence[Read[Any]]) -> tuple[list[Any], float]:
        """Each batch at its own latest block. Figures need no single block, and pinning costs retries."""
        began, view = time.time(), self._node.view
        readers = {start: PoolReader(self._node) for start in range(0, len(reads), READS_A_REQUEST)}
        batches = await all_of(*(each.read(reads[i : i + READS_A_REQUEST]) for i, each in readers.items()))
        # A chain that mines on demand is current however old its last block is.
        times = [time.time() - view.age(each.block) for each in readers.values() if not view.mines_on_demand]
        return [answer for answers in batches for answer in answers], min([began, *times])


def _tokens(pool: Pool) -> tuple[Address, Address]:
    return pool.token0, pool.token1


def _is_live(state: PoolState) -> bool:
    return has_price(state) and (
        isinstance(state, Reserves) or (state.liquidity > 0 and state.lp_fee <= _MAX_FEE)
    )


def _holdings(
    state: PoolState, held: Mapping[tuple[Address, Pool], int], edges: Mapping[Pool, list[int]]
) -> PoolDepth:
    pool = state.pool
    if isinstance(state, Reserves):
        return PoolDepth(
            pool, pool.fee, Fraction(state.reserve1, state.reserve0), (state.reserve0, state.reserve1)
        )
    root, liquidity = state.sqrt_price_x96, state.liquidity
    amount0, amount1 = liquidity * Q96 // root, liquidity * root // Q96  # if it spanned every price
    if pool.version == 3:
        amount0 = min(amount0, held.get((pool.token0, pool), 0))
        amount1 = min(amount1, held.get((pool.token1, pool), 0))
    else:
        # V4 pools share one balance. What is certain is the liquidity up to the next tick each way.
        ticks = edges[pool]
        above = min(max(bisect_right(ticks, state.tick), 1), len(ticks) - 1)
        amount0 -= liquidity * Q96 // sqrt_price_at_tick(ticks[above])
        amount1 -= liquidity * sqrt_price_at_tick(ticks[above - 1]) // Q96
    return PoolDepth(pool, state.lp_fee, Fraction(root * root, Q96 * Q96), (max(amount0, 0), max(amount1, 0)))
