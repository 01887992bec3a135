"""USD prices and liquidity from pool holdings.

A pool's weight is the base tokens that really stand behind its price. Its other token counts for
nothing, since its maker can mint it, and neither does a large liquidity figure over a narrow range.

A pool counts for the base tokens that stand behind its price, doubled where its other token is not a base
token. For V2 that is the reserve, and for V3 the pool's balance. V4 pools share one balance, so only the
liquidity between the initialized ticks nearest the price counts.

A token's price comes from the path to a stablecoin whose shallowest pool is deepest.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

from swapgate.core.addresses import NATIVE, Address
from swapgate.core.chains import Chain
from swapgate.core.hedera_chains import HederaChain
from swapgate.core.tokens import Token
from swapgate.protocols.pools import Pool
from swapgate_discovery.market.figures import PoolFigures, TokenFigures
from swapgate_discovery.pools.pairs import wrapped

LEAST_USD_FOR_A_PRICE = 100
_UNBOUNDED = Fraction(10**30)


@dataclass(frozen=True, slots=True)
class PoolDepth:
    """A pool's price, and the amounts that stand behind it.

    `price` is base units of token1 for one of token0. `amounts` matter only for base tokens.
    """

    pool: Pool
    fee: int
    price: Fraction
    amounts: tuple[int, int]


class EvmMarket:
    """Some tokens, and their pools with the base tokens, each deepest first.

    `as_of` has the Unix time of each token's figures. One that it lacks was not read, and comes last.
    """

    def __init__(
        self,
        chain: Chain,
        tokens: Mapping[Address, Token],
        holdings: Sequence[PoolDepth],
        as_of: Mapping[Address, float],
    ) -> None:
        self._as_of = as_of
        self._chain = chain
        self._bases = {NATIVE, *(base.address for base in chain.base_tokens)}
        self._unit_prices = unit_prices(chain, holdings)
        pools = [
            PoolFigures(h.pool, (tokens[h.pool.token0], tokens[h.pool.token1]), h.fee, self._worth(h))
            for h in holdings
        ]
        self.pools = sorted(pools, key=lambda each: (-each.liquidity_usd, each.pool.id))
        self._pools_of: dict[Address, list[PoolFigures]] = {}
        for each in self.pools:
            for token in each.tokens:
                self._pools_of.setdefault(wrapped(chain, token.address), []).append(each)
        figures = sorted(
            map(self.figures, tokens.values()),
            key=lambda each: (each.as_of is None, -(each.liquidity_usd or 0)),
        )
        self.tokens = {each.token.address: each for each in figures}

    def pools_of(self, token: Token) -> list[PoolFigures]:
        return self._pools_of.get(wrapped(self._chain, token.address), [])

    def figures(self, token: Token) -> TokenFigures:
        if (as_of := self._as_of.get(token.address)) is None:
            return TokenFigures(token)
        pools, price = self.pools_of(token), self._unit_prices.get(wrapped(self._chain, token.address))
        liquidity = sum((each.liquidity_usd for each in pools), Fraction(0))
        return TokenFigures(token, price and price * 10**token.decimals, liquidity, len(pools), as_of)

    def counterparts(self, token: Token) -> list[Token]:
        """What the token swaps for, by the depth of their common pools."""
        own, depths = wrapped(self._chain, token.address), dict[Token, Fraction]()
        for each in self.pools_of(token):
            other = each.tokens[wrapped(self._chain, each.pool.token0) == own]
            depths[other] = depths.get(other, 0) + each.liquidity_usd
        return sorted(depths, key=lambda other: -depths[other])

    def _worth(self, holdings: PoolDepth) -> Fraction:
        """A side that is no priced base token is taken to be worth as much as the other."""
        sides = [
            amount * price
            for token, amount in zip(
                (holdings.pool.token0, holdings.pool.token1), holdings.amounts, strict=True
            )
            if token in self._bases and (price := self._unit_prices.get(wrapped(self._chain, token)))
        ]
        return sum(sides, Fraction(0)) * (2 if len(sides) == 1 else 1)


def unit_prices(chain: Chain | HederaChain, holdings: Sequence[PoolDepth]) -> dict[Address, Fraction]:
    """USD per base unit, along the path to a stablecoin whose shallowest pool is deepest."""
    bases = {base.address for base in chain.base_tokens}
    exits: dict[Address, list[tuple[Address, int, Fraction]]] = {}
    for each in holdings:
        a, b = wrapped(chain, each.pool.token0), wrapped(chain, each.pool.token1)
        exits.setdefault(a, []).append((b, each.amounts[0], 1 / each.price))
        exits.setdefault(b, []).append((a, each.amounts[1], each.price))
    best = {b.address: (_UNBOUNDED, Fraction(1, 10**b.decimals)) for b in chain.base_tokens if b.stable}
    passed: set[Address] = set()
    while ahead := (best.keys() & bases) - passed:
        base = max(sorted(ahead), key=lambda address: best[address][0])
        passed.add(base)
        depth, price = best[base]
        for other, amount, rate in exits.get(base, ()):
            path = min(depth, amount * price)
            if path >= LEAST_USD_FOR_A_PRICE and (other not in best or path > best[other][0]):
                best[other] = path, price * rate
    return {address: price for address, (_, price) in best.items()}
