"""Prices from the real contracts: V3's and V4's quoters, and V2's reserves."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from math import prod

from swapgate.core.addresses import NATIVE, Address
from swapgate.protocols.abi import Function
from swapgate.protocols.pools import Pool
from swapgate_devnet.contracts import CONTRACTS, WETH
from swapgate_devnet.devnet import Devnet
from swapgate_devnet.errors import DevnetError

_MAX_HOPS = 3
_V3_TERMS = "((address,address,uint256,uint24,uint160))"
_V3_EXACT_IN = Function(f"quoteExactInputSingle{_V3_TERMS}", "uint256")
_V3_EXACT_OUT = Function(f"quoteExactOutputSingle{_V3_TERMS}", "uint256")
_V4_TERMS = "(((address,address,uint24,int24,address),bool,uint128,bytes))"
_V4_EXACT_IN = Function(f"quoteExactInputSingle{_V4_TERMS}", "uint256")
_V4_EXACT_OUT = Function(f"quoteExactOutputSingle{_V4_TERMS}", "uint256")
_RESERVES = Function("getReserves()", "uint112,uint112")


@dataclass(frozen=True, slots=True)
class PoolPath:
    """Pools of one version, from input to output."""

    pools: tuple[Pool, ...]
    start: Address

    @property
    def tokens(self) -> tuple[Address, ...]:
        tokens = [self.start]
        for pool in self.pools:
            tokens.append(pool.token1 if tokens[-1] == pool.token0 else pool.token0)
        return tuple(tokens)


@dataclass(frozen=True, slots=True)
class PricedPath:
    """A path with the amounts of one trade along it. `amounts` has one for each of the path's tokens."""

    path: PoolPath
    amounts: tuple[int, ...]


def pool_token(token: Address, version: int) -> Address:
    """Only V4 holds the native coin itself."""
    return WETH.address if token == NATIVE and version != 4 else token


def best_route(
    devnet: Devnet, pools: Sequence[Pool], token_in: Address, token_out: Address, exact_in: bool, amount: int
) -> PricedPath | None:
    routes = filter(
        None, (_priced(devnet, path, exact_in, amount) for path in _paths(pools, token_in, token_out))
    )
    return max(routes, key=lambda route: Fraction(route.amounts[-1], route.amounts[0]), default=None)


def reserves(devnet: Devnet, pair: Pool) -> tuple[int, int]:
    reserve0, reserve1 = devnet.read(_RESERVES.read(Address(pair.id)))
    return reserve0, reserve1


def mid_price(devnet: Devnet, path: PoolPath) -> Fraction:
    """Base units out for each one in, before fees."""
    prices = []
    for pool, sold in zip(path.pools, path.tokens, strict=False):
        if pool.version == 2:
            reserve0, reserve1 = reserves(devnet, pool)
            price = Fraction(reserve1, reserve0)
        else:
            price = Fraction(devnet.slot0(pool)[0], 2**96) ** 2
        prices.append(price if sold == pool.token0 else 1 / price)
    return prod(prices, start=Fraction(1))


def worth(devnet: Devnet, pools: Sequence[Pool], units: int, token: Address, unit: Address) -> int | None:
    """So much of `token` in base units of `unit`, at the mid price of the shortest path."""
    if pool_token(token, 3) == pool_token(unit, 3):
        return units
    path = min(_paths(pools, token, unit), key=lambda path: len(path.pools), default=None)
    return int(units * mid_price(devnet, path)) if path else None


def _paths(pools: Sequence[Pool], token_in: Address, token_out: Address) -> Iterator[PoolPath]:
    for version in (2, 3, 4):
        own = [pool for pool in pools if pool.version == version]
        paths = [PoolPath((), pool_token(token_in, version))]
        for path in paths:
            *passed, last = path.tokens
            if last == pool_token(token_out, version):
                yield from [path] if path.pools else []
            elif len(path.pools) < _MAX_HOPS:
                onward = (pool for pool in own if last in (pool.token0, pool.token1))
                fresh = (pool for pool in onward if pool.token0 not in passed and pool.token1 not in passed)
                paths += [PoolPath((*path.pools, pool), path.start) for pool in fresh]


def _priced(devnet: Devnet, path: PoolPath, exact_in: bool, amount: int) -> PricedPath | None:
    hops, amounts = list(zip(path.pools, path.tokens, strict=False)), [amount]
    for pool, sold in hops if exact_in else reversed(hops):
        try:
            amounts.append(_other_amount(devnet, pool, sold == pool.token0, exact_in, amounts[-1]))
        except DevnetError:
            return None
        if not 0 < amounts[-1] < 2**127:
            return None
    return PricedPath(path, tuple(amounts if exact_in else reversed(amounts)))


def _other_amount(devnet: Devnet, pool: Pool, zero_for_one: bool, exact_in: bool, amount: int) -> int:
    """0 where the pool cannot fill the amount."""
    direction = 1 if zero_for_one else -1
    if amount >= 2**127:
        return 0
    if pool.version == 4:
        key = (pool.token0, pool.token1, pool.fee, pool.tick_spacing, pool.hooks)
        quote = _V4_EXACT_IN if exact_in else _V4_EXACT_OUT
        return int(devnet.read(quote.read(CONTRACTS.v4_quoter, (key, zero_for_one, amount, b""))))
    if pool.version == 3:
        terms = (*(pool.token0, pool.token1)[::direction], amount, pool.fee, 0)
        return int(
            devnet.read((_V3_EXACT_IN if exact_in else _V3_EXACT_OUT).read(CONTRACTS.v3_quoter, terms))
        )
    reserve_in, reserve_out = reserves(devnet, pool)[::direction]
    if exact_in:
        return 997 * amount * reserve_out // (1000 * reserve_in + 997 * amount)
    return 1000 * amount * reserve_in // (997 * (reserve_out - amount)) + 1 if amount < reserve_out else 0
