"""The market of an EVM chain: a few tokens as they are now, or a ranking of all that are listed."""

import asyncio
import time
from collections.abc import Iterable, Sequence
from fractions import Fraction

from swapgate.core.addresses import NATIVE, Address
from swapgate.core.tokens import Token
from swapgate.nodes.evm import EvmNode
from swapgate.nodes.memo import Memo
from swapgate_discovery.cache import Cache
from swapgate_discovery.market.depths import DepthReader
from swapgate_discovery.market.figures import RankingProgress
from swapgate_discovery.market.ranking import Ranking
from swapgate_discovery.market.valuation import EvmMarket, unit_prices
from swapgate_discovery.pools.known import KnownPools
from swapgate_discovery.pools.pairs import wrapped
from swapgate_discovery.tokens.index import TokenIndex

_PRICE_SECONDS = 10
_LOOK_UP_SECONDS = 2


class EvmSurveyor:
    """Surveys the Uniswap pools of an EVM chain."""

    def __init__(self, node: EvmNode, known: KnownPools, cache: Cache) -> None:
        self._chain = node.chain
        self._bases = {base.address: base.token for base in self._chain.base_tokens}
        self._depths = DepthReader(node, known)
        self._ranking = Ranking(node, self._depths, cache)
        keeps = not node.view.mines_on_demand
        self._prices: Memo[tuple[dict[Address, Fraction], float]] = Memo(128, _PRICE_SECONDS * keeps)
        self._parts: Memo[EvmMarket] = Memo(128, _LOOK_UP_SECONDS * keeps)

    def close(self) -> None:
        self._ranking.close()

    async def whole(self, index: TokenIndex) -> tuple[EvmMarket, RankingProgress | None]:
        return await self._ranking.of(index)

    async def of(self, tokens: Iterable[Token]) -> EvmMarket:
        """A small survey: these tokens and the base tokens."""
        wanted = tuple(tokens)
        return await self._parts.get(wanted, lambda: self._survey(wanted))

    async def unit_prices(self, tokens: Sequence[Address]) -> tuple[list[Fraction | None], float]:
        """USD per base unit, as it is now, in two round trips. With the Unix time of that state."""
        stables = {b.address: Fraction(1, 10**b.decimals) for b in self._chain.base_tokens if b.stable}
        addresses = [wrapped(self._chain, token) for token in tokens]
        if stables.keys() >= set(addresses):
            return [stables[address] for address in addresses], time.time()
        wanted = frozenset((*self._bases, *addresses))
        prices, as_of = await self._prices.get(wanted, lambda: self._price(wanted))
        return [prices.get(address) for address in addresses], as_of

    async def _price(self, tokens: frozenset[Address]) -> tuple[dict[Address, Fraction], float]:
        depths = await self._depths.read(tokens)
        return unit_prices(self._chain, depths.pools), depths.as_of

    async def _survey(self, wanted: Iterable[Token]) -> EvmMarket:
        tokens = {NATIVE: self._chain.native, **self._bases, **{token.address: token for token in wanted}}
        depths = await self._depths.read(tokens.keys() - {NATIVE}, rarer=True)
        as_of = dict.fromkeys(tokens, depths.as_of)
        return await asyncio.to_thread(EvmMarket, self._chain, tokens, depths.pools, as_of)
