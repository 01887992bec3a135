"""Everything that discovery keeps for one Hedera network."""

import time
from dataclasses import dataclass
from fractions import Fraction

from swapgate.core.errors import Code, SwapgateError
from swapgate.core.hedera_chains import HederaChain
from swapgate.core.tokens import Token
from swapgate.nodes.memo import Memo
from swapgate.nodes.mirror_node import MirrorNode
from swapgate.nodes.mirror_records import Head
from swapgate_discovery.cache import Cache
from swapgate_discovery.health import ChainHealth, check_health
from swapgate_discovery.hedera.directory import HederaDirectory
from swapgate_discovery.hedera.factories import Factories
from swapgate_discovery.hedera.market import HederaMarket
from swapgate_discovery.hedera.mirror import HederaMirror
from swapgate_discovery.hedera.paths import HederaHop, find_paths
from swapgate_discovery.hedera.sources import PoolSources
from swapgate_discovery.hedera.tracker import PoolTracker
from swapgate_discovery.market.catalogue import Catalogue

_COUNTERPARTS_NAMED = 5


@dataclass(frozen=True, slots=True)
class CandidatePaths:
    """The paths that are worth quoting for a pair, with the prices needed to compare them.

    The prices are USD for one display unit.
    """

    paths: list[list[HederaHop]]
    price_in: Fraction | None
    price_out: Fraction | None
    native_price: Fraction | None


class HederaNetwork:
    """Discovery's parts for one Hedera network: its tokens, pools, paths and health."""

    venues = ("saucerswap-v2",)

    def __init__(self, chain: HederaChain, cache: Cache) -> None:
        self.chain = chain
        self._node = MirrorNode(chain)
        self._factories = Factories(self._node, cache)
        self._tracker = PoolTracker(self._node, self._factories)
        self.mirror = HederaMirror(self._node, self._tracker, self._factories)
        self._sources = PoolSources(self._node, cache)
        self.directory = HederaDirectory(self._node, self._sources, cache)
        self.catalogue = Catalogue(chain, self.directory, self._sources)
        self._heads: Memo[Head] = Memo(1, chain.poll_seconds)

    @property
    def stale(self) -> bool:
        return self._sources.stale

    @property
    def warnings(self) -> list[SwapgateError]:
        return [problem] if (problem := self._sources.problem) else []

    async def paths(self, query_in: str, query_out: str) -> CandidatePaths:
        token_in = await self.directory.resolve(query_in, "token_in")
        token_out = await self.directory.resolve(query_out, "token_out")
        if token_in.address == token_out.address:
            note = " HBAR and WHBAR count as one." * token_in.is_native
            raise SwapgateError(Code.SAME_TOKEN, f"token_in and token_out are both {token_in.symbol}.{note}")
        market = await self._sources.of([token_in, token_out])
        if not (paths := find_paths(market, token_in, token_out)):
            raise self._no_path(market, token_in, token_out)
        return CandidatePaths(
            paths, market.price(token_in), market.price(token_out), market.price(self.chain.native)
        )

    async def health(self) -> ChainHealth:
        """Only the mirror node is asked: a look at SaucerSwap's API would spend quota."""
        node, limit = f"The {self.chain.name} mirror node", self.chain.max_mirror_lag_seconds

        async def look() -> ChainHealth:
            head = await self._heads.get("latest", self._node.head)
            if not 0 < limit < (lag := time.time() - head.timestamp):
                return ChainHealth(head.number, head.timestamp)
            message = (
                f"{node} is {lag:.0f} s behind; max_mirror_lag_seconds is {limit:g}. "
                "Check mirror_urls, and this machine's clock."
            )
            return ChainHealth(head.number, head.timestamp, SwapgateError(Code.STALE_MARKET_DATA, message))

        return await check_health(node, look())

    async def aclose(self) -> None:
        self.mirror.close()
        self._sources.close()
        await self._node.close()

    def _no_path(self, market: HederaMarket, token_in: Token, token_out: Token) -> SwapgateError:
        counterparts = {token: market.counterparts(token) for token in (token_in, token_out)}
        sentences = [
            f"No path of up to three SaucerSwap V2 pools with liquidity joins {token_in.symbol} "
            f"to {token_out.symbol} on {self.chain.name}."
        ]
        for token, others in counterparts.items():
            symbols = ", ".join(other.symbol for other in others[:_COUNTERPARTS_NAMED])
            sentences.append(f"{token.symbol} swaps for {symbols or 'nothing'}.")
        sentences += [warning.message for warning in self.warnings]
        return SwapgateError(Code.POOL_NOT_FOUND, " ".join(sentences), counterparts=counterparts)
