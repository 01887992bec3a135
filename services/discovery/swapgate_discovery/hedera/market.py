"""SaucerSwap's pools, valued and ranked. HBAR is shown for the WHBAR token.

A pool's liquidity is the value of both its sides, and a token's is the sum of its own sides. Counterparts
rank by their deepest pool.
"""

from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from fractions import Fraction

from swapgate.core.addresses import NATIVE, Address
from swapgate.core.hedera_chains import HederaChain
from swapgate.core.tokens import Token
from swapgate.protocols.pools import Pool
from swapgate_discovery.market.figures import PoolFigures, TokenFigures
from swapgate_discovery.market.valuation import LEAST_USD_FOR_A_PRICE, PoolDepth, unit_prices

_HOPS_BEYOND_THE_BASES = 2


@dataclass(frozen=True, slots=True)
class HederaPool:
    """A SaucerSwap pool with what it holds of its two tokens.

    `price` is base units of token1 for one of token0, and 0 where there is no liquidity at the price.
    """

    pool: Pool
    amounts: tuple[int, int]
    price: Fraction

    @property
    def pair(self) -> tuple[Address, Address]:
        return self.pool.token0, self.pool.token1


def unwrapped(chain: HederaChain, token: Address) -> Address:
    return NATIVE if token == chain.wrapped_native.address else token


def pool_prices(chain: HederaChain, pools: Iterable[HederaPool]) -> dict[Address, Fraction]:
    """USD for one base unit, as on EVM chains. A token with no base pool goes by its deepest other one."""
    live = [each for each in pools if each.price]
    prices = unit_prices(chain, [PoolDepth(e.pool, e.pool.fee, e.price, e.amounts) for e in live])
    for _ in range(_HOPS_BEYOND_THE_BASES):
        offers = [
            (amount * prices[known], other, prices[known] * rate)
            for each in live
            for known, other, amount, rate in zip(
                each.pair, each.pair[::-1], each.amounts, (1 / each.price, each.price), strict=True
            )
            if known in prices and other not in prices
        ]
        prices |= {other: price for depth, other, price in sorted(offers) if depth >= LEAST_USD_FOR_A_PRICE}
    return {unwrapped(chain, token): price for token, price in prices.items()}


class HederaMarket:
    """A set of SaucerSwap's pools, with their tokens' prices and liquidity.

    `prices` are USD per base unit. `as_of` is the Unix time of the figures. The `unread` tokens have a pool
    that could not be read.
    """

    def __init__(
        self,
        chain: HederaChain,
        tokens: Mapping[Address, Token],
        pools: Iterable[HederaPool],
        prices: Mapping[Address, Fraction],
        as_of: float | None,
        unread: Set[Address],
    ) -> None:
        self._prices = prices
        self._as_of = as_of
        self._unread = unread
        self._liquidity: dict[Address, Fraction] = {}
        self._pools_of: dict[Address, list[PoolFigures]] = {}
        self.pools: list[PoolFigures] = []
        # A pool with no liquidity at its price can still be swapped into, towards what it holds.
        for each in (each for each in pools if any(each.amounts)):
            a, b = (unwrapped(chain, token) for token in each.pair)
            sides = {t: n * prices.get(t, Fraction(0)) for t, n in zip((a, b), each.amounts, strict=True)}
            for token, usd in sides.items():
                self._liquidity[token] = self._liquidity.get(token, 0) + usd
            self.pools.append(
                PoolFigures(each.pool, (tokens[a], tokens[b]), each.pool.fee, sides[a] + sides[b])
            )
        self.pools.sort(key=lambda each: (-each.liquidity_usd, each.pool.id))
        for figures in self.pools:
            for held in figures.tokens:
                self._pools_of.setdefault(held.address, []).append(figures)
        ranked = sorted(map(self.figures, tokens.values()), key=lambda each: -(each.liquidity_usd or 0))
        self.tokens = {each.token.address: each for each in ranked}

    def pools_of(self, token: Token) -> Sequence[PoolFigures]:
        return self._pools_of.get(token.address, ())

    def figures(self, token: Token) -> TokenFigures:
        pools, price = self.pools_of(token), self._prices.get(token.address)
        if not pools and token.address in self._unread:
            return TokenFigures(token, price and price * 10**token.decimals)
        liquidity = self._liquidity.get(token.address, Fraction(0)) if price or not pools else None
        return TokenFigures(token, price and price * 10**token.decimals, liquidity, len(pools), self._as_of)

    def counterparts(self, token: Token) -> list[Token]:
        both = (each for figures in self.pools_of(token) for each in figures.tokens)
        return [*dict.fromkeys(each for each in both if each.address != token.address)]
