"""What ListTokens, FindToken and ListPools answer for one chain."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from swapgate.core.chains import Chain
from swapgate.core.errors import SwapgateError
from swapgate.core.hedera_chains import HederaChain
from swapgate.core.tokens import Token
from swapgate_discovery.market.figures import MarketSurvey, MarketSurveyor, PoolFigures, TokenFigures
from swapgate_discovery.market.paging import Pager, RankingPage
from swapgate_discovery.tokens.directory import TokenDirectory
from swapgate_discovery.tokens.index import MatchTier
from swapgate_discovery.tokens.names import fold

_MOST_SHOWN = 20


@dataclass(frozen=True, slots=True)
class TokenLookup:
    """FindToken's answer: one token with its counterparts, or candidates, or suggestions."""

    tier: MatchTier | None
    token: TokenFigures | None = None
    counterparts: Sequence[Token] = ()
    candidates: Sequence[TokenFigures] = ()
    suggestions: Sequence[Token] = ()


class Catalogue:
    """Ranks one chain's tokens and pools, and serves them in pages."""

    def __init__(
        self, chain: Chain | HederaChain, directory: TokenDirectory, surveyor: MarketSurveyor
    ) -> None:
        self._bases = {base.address for base in chain.base_tokens}
        self._directory = directory
        self._surveyor = surveyor
        self._token_pages: Pager[TokenFigures] = Pager()
        self._pool_pages: Pager[PoolFigures] = Pager()

    async def tokens(self, search: str, limit: int | None, page_token: str) -> RankingPage[TokenFigures]:
        address = self._directory.identify(search, "search")

        async def rank() -> list[TokenFigures]:
            index = await self._directory.index()
            wanted = {address} if address else {token.address for token in index.containing(search)}
            market = await self._surveyor.whole(index)
            return [figures for each, figures in market.tokens.items() if each in wanted]

        return await self._token_pages.page(fold(search), limit, page_token, rank)

    async def pools(
        self, token: Token | None, limit: int | None, page_token: str
    ) -> tuple[RankingPage[PoolFigures], list[Token]]:
        """With a token, also what that swaps for."""

        async def rank() -> Sequence[PoolFigures]:
            market = await self._market(token)
            return market.pools_of(token) if token else market.pools

        page = await self._pool_pages.page(token, limit, page_token, rank)
        return page, (await self._market(token)).counterparts(token)[:_MOST_SHOWN] if token else []

    async def find(self, query: str) -> TokenLookup:
        match = await self._directory.find(query, "query")
        if not match.tokens:
            return TokenLookup(None, suggestions=match.suggestions)
        if len(match.tokens) == 1:
            market = await self._market(token := match.tokens[0])
            return TokenLookup(match.tier, market.figures(token), market.counterparts(token)[:_MOST_SHOWN])
        tokens = match.tokens[:_MOST_SHOWN]
        candidates = [TokenFigures(token) for token in tokens]
        with suppress(SwapgateError):  # figures help to choose, but the choice stands without them
            candidates = list(map((await self._surveyor.of(tokens)).figures, tokens))
        return TokenLookup(match.tier, candidates=candidates)

    async def _market(self, token: Token | None) -> MarketSurvey:
        """A base token has pools with every listed token. Another needs only a survey of its own."""
        if token and not token.is_native and token.address not in self._bases:
            return await self._surveyor.of([token])
        return await self._surveyor.whole(await self._directory.index())
