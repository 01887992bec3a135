"""Which pairs of tokens a route may use, and the pools that each pair may have by convention."""

from collections.abc import Iterable
from itertools import combinations

from swapgate.core.addresses import NATIVE, Address
from swapgate.core.chains import Chain
from swapgate.core.hedera_chains import HederaChain
from swapgate.protocols import pool_ids
from swapgate.protocols.pools import NO_HOOKS, V2_FEE, Pool
from swapgate.protocols.v4_actions import PoolKey

Pair = tuple[Address, Address]
"""Two tokens in ascending order. The wrapped coin stands for the native one too."""

_WHOLE_INPUT = 1_000_000


def wrapped(chain: Chain | HederaChain, token: Address) -> Address:
    return chain.wrapped_native.address if token == NATIVE else token


def pair_of(chain: Chain, token_a: Address, token_b: Address) -> Pair:
    a, b = wrapped(chain, token_a), wrapped(chain, token_b)
    return (a, b) if a <= b else (b, a)


def pool_pair(chain: Chain, pool: Pool) -> Pair:
    return pair_of(chain, pool.token0, pool.token1)


def with_bases(chain: Chain, tokens: Iterable[Address]) -> list[Address]:
    return sorted({*(wrapped(chain, token) for token in tokens), *(b.address for b in chain.base_tokens)})


def route_pairs(chain: Chain, pair: Pair) -> frozenset[Pair]:
    """The pair itself, each of its tokens with each base token, and base with base."""
    return frozenset(combinations(with_bases(chain, pair), 2))


def usual_pools(chain: Chain, pair: Pair) -> list[Pool]:
    """V2, each V3 tier, and V4 with the same tiers and no hook. Most of them do not exist."""
    contracts = chain.contracts
    tiers = [(fee, pool_ids.TICK_SPACINGS[fee]) for fee in chain.v3_fee_tiers]
    pools = [Pool(pool_ids.v2_pair(contracts.v2_factory, *pair), 2, *pair, V2_FEE)]
    pools += [Pool(pool_ids.v3_pool(contracts.v3_factory, *pair, t[0]), 3, *pair, *t) for t in tiers]
    currencies = [pair]
    if (coin := chain.wrapped_native.address) in pair:
        currencies.append((NATIVE, pair[pair[0] == coin]))
    keys = [PoolKey(*both, *tier, NO_HOOKS) for both in currencies for tier in tiers]
    return pools + [Pool(pool_ids.v4_pool(key), 4, *key) for key in keys]


def is_usual(chain: Chain, pool: Pool) -> bool:
    tier = pool.fee in chain.v3_fee_tiers and pool_ids.TICK_SPACINGS[pool.fee] == pool.tick_spacing
    return pool.version == 2 or (tier and pool.hooks == NO_HOOKS)


def is_tradable(chain: Chain, pool: Pool) -> bool:
    """A hook runs a stranger's code inside the swap, so the owner must list it."""
    return pool.fee < _WHOLE_INPUT if pool.hooks == NO_HOOKS else pool.hooks in chain.hooks
