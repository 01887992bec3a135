"""What a survey of a market tells, on any kind of chain."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Protocol

from swapgate.core.addresses import Address
from swapgate.core.tokens import Token
from swapgate.protocols.pools import Pool
from swapgate_discovery.tokens.index import TokenIndex


@dataclass(frozen=True, slots=True)
class PoolFigures:
    """A pool with its tokens, its fee and its liquidity in USD."""

    pool: Pool
    tokens: tuple[Token, Token]
    fee: int
    liquidity_usd: Fraction
    hedera_id: str = ""


@dataclass(frozen=True, slots=True)
class TokenFigures:
    """A token with its price and liquidity in USD, which are None where they are unknown."""

    token: Token
    price_usd: Fraction | None = None
    liquidity_usd: Fraction | None = None
    pool_count: int = 0


class MarketSurvey(Protocol):
    """Some tokens and their pools. Everything comes deepest first."""

    @property
    def tokens(self) -> Mapping[Address, TokenFigures]: ...

    @property
    def pools(self) -> Sequence[PoolFigures]: ...

    def pools_of(self, token: Token) -> Sequence[PoolFigures]: ...

    def figures(self, token: Token) -> TokenFigures: ...

    def counterparts(self, token: Token) -> list[Token]: ...


class MarketSurveyor(Protocol):
    """Makes surveys of one chain's market."""

    async def whole(self, index: TokenIndex) -> MarketSurvey:
        """Every token of the index."""

    async def of(self, tokens: Iterable[Token]) -> MarketSurvey:
        """At least these tokens and the base tokens."""
