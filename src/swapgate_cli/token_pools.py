"""Finds a token's pools with the base tokens, whether or not discovery is running."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import product
from typing import Any

from swapgate.core.addresses import Address
from swapgate.core.chains import Chain
from swapgate.core.errors import SwapgateError
from swapgate.core.tokens import Token
from swapgate.nodes.concurrency import all_of
from swapgate.nodes.evm import EvmNode
from swapgate.nodes.log_ranges import LogRanges, OutOfRequests
from swapgate.protocols import pool_ids, v2_pair, v3_pool, v4_pool
from swapgate.protocols.abi import Read, from_hex, to_hex
from swapgate.protocols.pools import NO_HOOKS, Pool
from swapgate.protocols.tick_math import Q96
from swapgate.protocols.v4_actions import PoolKey
from swapgate.v1.discovery_pb2 import ListedPool
from swapgate_discovery.pools.launched import launched_pools
from swapgate_discovery.pools.pairs import pair_of, rarer_pools, usual_pools

_DYNAMIC_FEE = 0x800000
_LOG_REQUESTS = 8
_MOST_FROM_LOGS = 200


@dataclass(frozen=True, slots=True)
class TokenPool:
    """A pool that joins a token to `other`: a built-in token, or a middle token that is bought `via` a pool.

    `depth` is what it would hold of that, if its present liquidity spanned every price, and `own_depth` what
    it would hold of the token.
    """

    pool: Pool
    other: Token
    depth: int
    own_depth: int
    via: "TokenPool | None" = None

    @property
    def way(self) -> "list[TokenPool]":
        """The pools from a built-in token up to this one."""
        return [*(self.via.way if self.via else ()), self]

    def unlisted_hook(self, hooks: Collection[Address]) -> Address | None:
        """The first hook on its way back that is not among `hooks`."""
        return next(
            (p.pool.hooks for p in reversed(self.way) if p.pool.hooks not in (NO_HOOKS, *hooks)), None
        )


async def find_pools(
    node: EvmNode, token: Address, hooks: Collection[Address], listed: Iterable[ListedPool]
) -> tuple[list[TokenPool], bool]:
    """The usual pools, those with one of `hooks`, those that discovery has `listed`, and those in V4's logs.

    A launchpad's pool counts too. Also whether the node served those logs.
    """
    chain = node.chain
    pairs = [pair_of(chain, token, base.address) for base in chain.base_tokens]
    pools = [pool for pair in pairs for pool in (*usual_pools(chain, pair), *rarer_pools(chain, pair))]
    currencies = {(pool.token0, pool.token1) for pool in pools}
    tiers = pool_ids.TICK_SPACINGS.items()
    terms = [
        (fee, spacing, hook) for hook in hooks for own, spacing in tiers for fee in (0, own, _DYNAMIC_FEE)
    ]
    terms += [  # discovery gives a dynamic fee at its present value
        (fee, each.tick_spacing, Address(each.hooks.lower()) if each.hooks else NO_HOOKS)
        for each in listed
        if each.version == 4
        for fee in (each.fee, _DYNAMIC_FEE)
    ]
    keys = [PoolKey(a, b, *rest) for (a, b), rest in product(sorted(currencies), terms)]
    logged = await _from_logs(node, token)
    pools += [Pool(pool_ids.v4_pool(key), 4, *key) for key in keys]
    named = [*await launched_pools(node, [token]), *(logged or ())]
    pools += [pool for pool in named if (pool.token0, pool.token1) in currencies][:_MOST_FROM_LOGS]
    return await existing_pools(node, token, list(dict.fromkeys(pools))), logged is not None


async def deepest_with_coin(node: EvmNode, base: Token) -> TokenPool | None:
    """The base token's deepest usual pool with the native coin or its wrapped form."""
    pair = pair_of(node.chain, base.address, node.chain.wrapped_native.address)
    pools = await existing_pools(node, base.address, usual_pools(node.chain, pair))
    return max(pools, key=lambda each: each.depth, default=None)


def depth_usd(chain: Chain, pool: TokenPool, usd: Mapping[Token, Fraction]) -> Fraction:
    price = usd.get(chain.wrapped_native if pool.other.is_native else pool.other, Fraction())
    return price * Fraction(pool.depth, 10**pool.other.decimals)


async def _from_logs(node: EvmNode, token: Address) -> list[Pool] | None:
    """Only the PoolManager's logs tell of a pool with a hook that nobody has named."""
    ranges, word = LogRanges(node), to_hex(from_hex(token).rjust(32, b"\0"))
    created, manager = to_hex(v4_pool.INITIALIZED.topic), node.chain.contracts.v4_pool_manager
    queries = [{"address": manager, "topics": [created, None, *side]} for side in ([word], [None, word])]
    try:
        first, last = node.chain.v4_start_block, (await node.header()).number
        found = await all_of(*(ranges.all(query, first, last, _LOG_REQUESTS) for query in queries))
    except (SwapgateError, OutOfRequests):
        return None
    return [v4_pool.created(log) for logs in found for log in logs]


async def existing_pools(node: EvmNode, token: Address, pools: Sequence[Pool]) -> list[TokenPool]:
    """Of an `other` token that is not built in, only the address is known."""
    chain = node.chain
    others = {each.address: each for each in (chain.native, *(base.token for base in chain.base_tokens))}
    reads = [_reads(chain, pool) for pool in pools]
    answers, found = iter(await node.read_many([read for own in reads for read in own])), []
    for pool, own in zip(pools, reads, strict=True):
        state, *liquidity = (next(answers) for _ in own)
        if not state or not state[0]:
            continue
        if liquidity:
            depth = liquidity[0] or 0
            state = depth * Q96 // state[0], depth * state[0] // Q96
        side = int(pool.token0 == token)
        other = (pool.token0, pool.token1)[side]
        found.append(TokenPool(pool, others.get(other, Token(other, "", 0)), state[side], state[1 - side]))
    return found


def _reads(chain: Chain, pool: Pool) -> list[Read[Any]]:
    if pool.version == 2:
        return [v2_pair.reserves(pool)]
    if pool.version == 3:
        return [v3_pool.slot0(pool), v3_pool.liquidity(pool)]
    view = chain.contracts.v4_state_view
    return [v4_pool.slot0(view, pool), v4_pool.liquidity(view, pool)]
