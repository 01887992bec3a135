"""Finds the deepest Uniswap pools of the policy's tokens."""

import asyncio
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from math import isqrt
from typing import Any

from swapgate.core.addresses import NATIVE, Address
from swapgate.core.chains import Chain
from swapgate.core.tokens import Token
from swapgate.nodes.concurrency import all_of
from swapgate.nodes.evm import EvmNode
from swapgate.nodes.jsonrpc import NodeError
from swapgate.protocols import multicall, pool_ids, v2_pair, v3_pool, v4_pool
from swapgate.protocols.abi import Read
from swapgate.protocols.pools import NO_HOOKS, V2_FEE, Pool
from swapgate.protocols.tick_math import MAX_SQRT_PRICE, MIN_SQRT_PRICE
from swapgate.protocols.v4_actions import PoolKey
from swapgate_signer.policy.model import ChainPolicy
from swapgate_signer.prices.probes import Answers, PoolProbe
from swapgate_signer.prices.rates import Link

CHECK_USD = 10_000
"""A pool that is deep for a trade of this size can tighten a price."""
CONFIRM_DAYS = 4
"""A pool that is deep for this many times a day's trades can replace one."""

_POOLS_PER_TOKEN = 3
_V4_GAS = 3_000_000
_V4_CALLS_AT_ONCE = 4


@dataclass(frozen=True, slots=True)
class ReferencePools:
    """The pools that each refresh reads: those that check prices, and the V3 pools that confirm moves."""

    checking: Sequence[PoolProbe] = ()
    confirming: Sequence[PoolProbe] = ()

    def reads(self) -> list[Read[Any]]:
        # Nothing bounds the gas of a V4 quote, so it comes where it can starve no other kind of read.
        probes = sorted([*self.confirming, *self.checking], key=lambda probe: probe.pool.version)
        return [probe.history() for probe in self.confirming] + [r for p in probes for r in p.quotes()]


async def ask(node: EvmNode, reads: Sequence[Read[Any]]) -> Answers:
    distinct = {(read.to, read.data): read for read in reads}
    return dict(zip(distinct, await node.read_many([*distinct.values()]), strict=True))


async def find_market(node: EvmNode, policy: ChainPolicy, usd: Mapping[Address, Fraction]) -> ReferencePools:
    """Pairs each token with the base tokens that come before it and have a price in `usd`."""
    chain = node.chain
    bases = [chain.native, *(base.token for base in chain.base_tokens[1:])]
    listed = [
        e.token for a, e in policy.listings.items() if policy.priced_as(a) == a and not policy.is_unpriced(a)
    ]
    tokens = [*{token.address: token for token in (*bases, *listed)}.values()]
    candidates = [
        (token, quote, pool)
        for place, token in enumerate(tokens)
        for quote in bases[:place]
        if quote.address in usd
        for pool in _pools(chain, token.address, quote.address)
    ]
    states = await ask(node, [read for *_, pool in candidates for read in _state_reads(chain, pool)])
    confirms = any(listing.follows_market for listing in policy.listings.values())
    confirm_usd = max(CONFIRM_DAYS * Fraction(policy.day_usd), Fraction(CHECK_USD))
    small: dict[Token, list[PoolProbe]] = {token: [] for token in tokens}
    large: dict[Token, list[PoolProbe]] = {token: [] for token in tokens}
    for token, quote, pool in candidates:
        units_per_usd = 10**quote.decimals / usd[quote.address]
        small[token] += _probe(chain, states, pool, token, quote, CHECK_USD * units_per_usd)
        if confirms and pool.version == 3:
            large[token] += _probe(chain, states, pool, token, quote, confirm_usd * units_per_usd)
    every = ReferencePools(
        [p for token in tokens for p in small[token]], [p for token in tokens for p in large[token]]
    )
    answers = await _try(node, every)
    checking, confirming = [], []
    for token in tokens:
        checking += _deepest(small[token], PoolProbe.spot, answers)[:_POOLS_PER_TOKEN]
        # One that has not been deep for long enough may be so by the next refresh.
        proven = _deepest(large[token], PoolProbe.lasting, answers)
        confirming += (proven or _deepest(large[token], PoolProbe.spot, answers))[:1]
    return ReferencePools(checking, confirming)


def _pools(chain: Chain, token: Address, quote: Address) -> Iterator[Pool]:
    """Those that may exist, without hooks. Only V4 holds the native coin unwrapped."""
    contracts = chain.contracts
    token0, token1 = sorted((token, chain.wrapped_native.address if quote == NATIVE else quote))
    yield Pool(pool_ids.v2_pair(contracts.v2_factory, token0, token1), 2, token0, token1, V2_FEE)
    for fee in chain.v3_fee_tiers:
        yield Pool(pool_ids.v3_pool(contracts.v3_factory, token0, token1, fee), 3, token0, token1, fee)
        for pair in [(token0, token1), *([(NATIVE, token)] if quote == NATIVE else [])]:
            key = PoolKey(*pair, fee, pool_ids.TICK_SPACINGS[fee], NO_HOOKS)
            yield Pool(pool_ids.v4_pool(key), 4, *key)


def _state_reads(chain: Chain, pool: Pool) -> list[Read[Any]]:
    if pool.version == 2:
        return [v2_pair.reserves(pool)]
    if pool.version == 3:
        return [v3_pool.slot0(pool), v3_pool.liquidity(pool)]
    view = chain.contracts.v4_state_view
    return [v4_pool.slot0(view, pool), v4_pool.liquidity(view, pool)]


def _probe(
    chain: Chain, states: Answers, pool: Pool, token: Token, quote: Token, units: Fraction
) -> list[PoolProbe]:
    """A trial of `units` of the quote token, or none where the pool's state already shows that it is thin."""
    state = [states[read.to, read.data] for read in _state_reads(chain, pool)]
    if not all(state) or not state[0][0]:
        return []
    if pool.version == 2:
        reserve0, reserve1 = state[0]
        sqrt_price, liquidity = isqrt((reserve1 << 192) // reserve0), isqrt(reserve0 * reserve1)
    else:
        sqrt_price, liquidity = state[0][0], state[1]
    if not 2 * MIN_SQRT_PRICE < sqrt_price < MAX_SQRT_PRICE // 4:
        return []
    price = Fraction(sqrt_price**2, 2**192)
    if token.address == pool.token0:
        probe = PoolProbe(pool, (token, quote), (int(units / price), int(units)), chain.contracts)
    else:
        probe = PoolProbe(pool, (quote, token), (int(units), int(units * price)), chain.contracts)
    fits = all(1000 < amount < 2**127 for amount in probe.amounts)
    return [probe] if fits and probe.is_filled_by(liquidity) else []


async def _try(node: EvmNode, market: ReferencePools) -> Answers:
    """Anyone can make a V4 pool whose quote burns all gas, so each has a call and a gas limit of its own."""
    turns = asyncio.Semaphore(_V4_CALLS_AT_ONCE)

    async def alone(reads: list[Read[Any]]) -> Answers:
        try:
            async with turns:
                found = await node.read(
                    multicall.aggregate(node.chain.contracts.multicall3, reads), gas=_V4_GAS
                )
        except NodeError as error:
            if not error.reverted and "gas" not in error.reason.lower():
                raise
            found = [None] * len(reads)
        return {(read.to, read.data): answer for read, answer in zip(reads, found, strict=True)}

    others = ReferencePools(
        [probe for probe in market.checking if probe.pool.version != 4], market.confirming
    )
    calls = [alone(probe.quotes()) for probe in market.checking if probe.pool.version == 4]
    return {
        key: found for each in await all_of(ask(node, others.reads()), *calls) for key, found in each.items()
    }


def _deepest(
    probes: list[PoolProbe], measure: Callable[[PoolProbe, Answers], Link | None], answers: Answers
) -> list[PoolProbe]:
    spreads = [(link[2].spread, probe) for probe in probes if (link := measure(probe, answers))]
    return [probe for _, probe in sorted(spreads, key=lambda each: each[0])]
