"""Which pairs of tokens a route may use, and the pools that each pair may have by convention."""

from collections.abc import Iterable, Sequence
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


def pair_of(chain: Chain | HederaChain, token_a: Address, token_b: Address) -> Pair:
    a, b = wrapped(chain, token_a), wrapped(chain, token_b)
    return (a, b) if a <= b else (b, a)


def pool_pair(chain: Chain | HederaChain, pool: Pool) -> Pair:
    return pair_of(chain, pool.token0, pool.token1)


def with_bases(chain: Chain | HederaChain, tokens: Iterable[Address]) -> list[Address]:
    return sorted({*(wrapped(chain, token) for token in tokens), *(b.address for b in chain.base_tokens)})


def beside_bases(chain: Chain | HederaChain, tokens: Iterable[Address]) -> list[Address]:
    """Those that are neither base tokens nor the native coin, each once."""
    bases = {NATIVE, *(base.address for base in chain.base_tokens)}
    return [token for token in dict.fromkeys(tokens) if token not in bases]


def route_pairs(chain: Chain | HederaChain, tokens: Iterable[Address]) -> frozenset[Pair]:
    """Every pair among the base tokens and these, which are a trade's ends and its middle tokens."""
    return frozenset(combinations(with_bases(chain, tokens), 2))


def usual_pools(chain: Chain, pair: Pair) -> list[Pool]:
    """V2, each V3 tier, and V4 with the same tiers and no hook. Most of them do not exist."""
    contracts = chain.contracts
    tiers = [(fee, pool_ids.TICK_SPACINGS[fee]) for fee in chain.v3_fee_tiers]
    pools = [Pool(pool_ids.v2_pair(contracts.v2_factory, *pair), 2, *pair, V2_FEE)]
    pools += [Pool(pool_ids.v3_pool(contracts.v3_factory, *pair, t[0]), 3, *pair, *t) for t in tiers]
    return pools + _hookless_v4_pools(chain, pair, tiers)


def rarer_pools(chain: Chain, pair: Pair) -> list[Pool]:
    """V4 with its own tiers and no hook. They are too many to ask for in every read."""
    return [pool for pool in _hookless_v4_pools(chain, pair, chain.v4_tiers) if not is_usual(chain, pool)]


def keyed_pool(key: PoolKey) -> Pool:
    return Pool(pool_ids.v4_pool(key), 4, *key)


def verified(chain: Chain, named: Pool) -> Pool | None:
    """The pool that a stranger describes, if its id follows from the description.

    The wrapped coin may stand for the native one, and a V2 or V3 pool needs no tick spacing.
    """
    pair = pool_pair(chain, named)
    if named.version != 4:
        pools = usual_pools(chain, pair)
    elif 0 <= named.fee < 2**24 and 0 < named.tick_spacing < 2**15:
        terms = named.fee, named.tick_spacing, named.hooks
        pools = [keyed_pool(PoolKey(a, b, *terms)) for a, b in _currencies(chain, pair)]
    else:
        return None
    return next((pool for pool in pools if pool.id == named.id), None)


def _hookless_v4_pools(chain: Chain, pair: Pair, tiers: Sequence[tuple[int, int]]) -> list[Pool]:
    return [
        keyed_pool(PoolKey(*both, *tier, NO_HOOKS)) for both in _currencies(chain, pair) for tier in tiers
    ]


def _currencies(chain: Chain, pair: Pair) -> list[tuple[Address, Address]]:
    coin = chain.wrapped_native.address
    return [pair, (NATIVE, pair[pair[0] == coin])] if coin in pair else [pair]


def is_usual(chain: Chain, pool: Pool) -> bool:
    tier = pool.fee in chain.v3_fee_tiers and pool_ids.TICK_SPACINGS[pool.fee] == pool.tick_spacing
    return pool.version == 2 or (tier and pool.hooks == NO_HOOKS)


def is_tradable(chain: Chain, pool: Pool) -> bool:
    """A hook runs a stranger's code inside the swap, so the owner must list it."""
    return pool.fee < _WHOLE_INPUT if pool.hooks == NO_HOOKS else pool.hooks in chain.hooks
