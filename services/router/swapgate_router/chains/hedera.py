"""The router's quoter for every chain: Hedera's quotes join the others, so that a quote id finds either."""

from collections.abc import AsyncIterator, Mapping
from fractions import Fraction
from typing import cast

from swapgate.core.chains import Chain
from swapgate.core.hedera_chains import HederaChain
from swapgate.core.settings import Settings
from swapgate.core.tokens import Token
from swapgate.runtime.channels import router_endpoint
from swapgate_router.hedera.network import HederaClient
from swapgate_router.routing.quoter import Quoter
from swapgate_router.routing.route import Quote, Trade
from swapgate_router.venues.saucerswap.paths import PathFinder
from swapgate_router.venues.saucerswap.quoter import SaucerSwapQuoter


class Markets(Quoter):
    def __init__(self, settings: Settings, networks: Mapping[str, HederaClient]) -> None:
        super().__init__(settings)
        self._paths = PathFinder(router_endpoint(settings, "discovery"))
        self._saucerswap = {name: SaucerSwapQuoter(each, self._paths) for name, each in networks.items()}

    async def close(self) -> None:
        await self._paths.close()
        await super().close()

    async def quote(self, trade: Trade, *, urgent: bool = False) -> Quote:
        if quoter := self._saucerswap.get(trade.chain.name):
            return self.keep(await quoter.quote(trade, urgent))
        return await super().quote(trade, urgent=urgent)

    def watch(self, trade: Trade) -> AsyncIterator[Quote]:
        if quoter := self._saucerswap.get(trade.chain.name):
            return (self.keep(quote) async for quote in quoter.watch(trade))
        return super().watch(trade)

    async def usd_price(self, chain: Chain | HederaChain, token: Token) -> Fraction | None:
        if isinstance(chain, HederaChain):
            return await self._paths.usd_price(chain, token)
        return await super().usd_price(chain, token)


def as_traded(chain: Chain | HederaChain) -> Chain:
    """For a `Trade`. Outside Uniswap's routing only its chain's name, coin and router are read."""
    return cast("Chain", chain)
