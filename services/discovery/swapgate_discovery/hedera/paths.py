"""Which paths are worth a quote. Each costs the router a request, and the trade's size is not known here.

The estimates only rank, so they are floats. No amount comes from them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain, islice, pairwise, zip_longest
from math import prod

from swapgate.core.addresses import Address
from swapgate.core.tokens import Token
from swapgate.protocols.tick_math import Q96
from swapgate_discovery.hedera.market import HederaMarket, HederaPool

_LONGER_PATHS = 4
_NEIGHBOURS = 32
# Small trades want low fees and large ones depth, so each size nominates paths in turn.
_SIZES_USD = (1000, 100_000, 10)


@dataclass(frozen=True, slots=True)
class HederaHop:
    """One pool of a path, with the direction in which it is crossed."""

    pool: HederaPool
    token_in: Token
    token_out: Token


def find_paths(market: HederaMarket, token_in: Token, token_out: Token) -> list[list[HederaHop]]:
    """Every pool of the pair, deepest first, then the most promising paths of two and three hops."""
    start, end = token_in.address, token_out.address
    direct = sorted(market.links(start).get(end, ()), key=lambda pool: not pool.liquidity)
    routes = list(_routes(market, start, end))
    nominations = zip_longest(*(_ranked(market, routes, size) for size in _SIZES_USD))
    longer = list(dict.fromkeys(filter(None, chain.from_iterable(nominations))))[:_LONGER_PATHS]

    def hops(pools: Sequence[HederaPool]) -> list[HederaHop]:
        tokens = [token_in]
        for pool in pools[:-1]:
            tokens.append(market.tokens[pool.other(tokens[-1].address)].token)
        return [
            HederaHop(pool, *ends) for pool, ends in zip(pools, pairwise([*tokens, token_out]), strict=True)
        ]

    return [*(hops([pool]) for pool in direct), *map(hops, longer)]


def _routes(market: HederaMarket, start: Address, end: Address) -> Iterator[tuple[Address, ...]]:
    """A taxed token in the middle would arrive short, which a V2 pool refuses."""

    def joined(a: Address, b: Address) -> bool:
        return any(pool.liquidity for pool in market.links(a).get(b, ()))

    def middles(token: Address) -> list[Address]:
        usable = (t for t in market.links(token) if t not in (start, end) and t not in market.taxed)
        return list(islice((t for t in usable if joined(token, t)), _NEIGHBOURS))

    firsts, lasts = middles(start), middles(end)
    for middle in dict.fromkeys([*firsts, *lasts]):
        if joined(start, middle) and joined(middle, end):
            yield start, middle, end
    yield from ((start, first, last, end) for first in firsts for last in lasts if joined(first, last))


def _ranked(
    market: HederaMarket, routes: Sequence[tuple[Address, ...]], usd: int
) -> list[tuple[HederaPool, ...]]:
    """The routes that keep most of a trade of this size, each through its best fee tiers."""

    @cache
    def best(sold: Address, bought: Address) -> tuple[float, HederaPool]:
        pools = (pool for pool in market.links(sold)[bought] if pool.liquidity)
        return max(((_kept(market, pool, bought, usd), pool) for pool in pools), key=lambda each: each[0])

    paths = [[best(*pair) for pair in pairwise(route)] for route in routes]
    paths.sort(key=lambda path: -prod(share for share, _ in path))
    return [tuple(pool for _, pool in path) for path in paths[:_LONGER_PATHS]]


def _kept(market: HederaMarket, pool: HederaPool, bought: Address, usd: int) -> float:
    """The share of a trade's value that is left after the pool's fee and price impact."""
    root = pool.sqrt_price_x96 / Q96
    reserves = pool.liquidity / root, pool.liquidity * root  # if it spanned every price
    depth = max(r * float(market.prices.get(t, 0)) for r, t in zip(reserves, pool.tokens, strict=True))
    held = float(market.side(pool, bought if bought in market.prices else pool.other(bought)))
    return (1 - pool.fee / 10**6) * min(depth / (depth + usd), held / usd)
