"""The tokens that have names on a Hedera network: V2's first, and then V1's deep ones."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from swapgate.core.addresses import NATIVE, Address
from swapgate.core.hedera_chains import HederaChain
from swapgate.core.names import fold
from swapgate.core.tokens import Token
from swapgate_discovery.hedera.market import unwrapped
from swapgate_discovery.hedera.pool_list import PoolList
from swapgate_discovery.tokens.index import TokenIndex, TokenMatch

_HBAR_SIGN = "\u210f"
_LEAST_USD_FOR_A_NAME = 1000


class HederaIndex(TokenIndex):
    """A Hedera network's listed tokens. `match` knows only V2's, so that V1's make no name ambiguous.

    HBAR answers to the WHBAR token's names too, and what takes one of them is a look-alike. So is a V1 token
    that resembles one of V2.
    """

    def __init__(
        self, chain: HederaChain, v2_tokens: Sequence[Token] = (), v1: PoolList | None = None
    ) -> None:
        whbar, *others = (base.token for base in chain.base_tokens)
        aliases = (chain.native.symbol, whbar.symbol, whbar.name, "WHBAR", "Wrapped HBAR", _HBAR_SIGN)
        built_in = [chain.native, replace(whbar, address=NATIVE), *others]
        self.v2 = first = TokenIndex(built_in, aliases, v2_tokens)
        deep = _deep_tokens(chain, v1, first.tokens) if v1 else []
        symbols = [token.symbol for token in first.tokens.values()]
        marked = [replace(t, lookalike=first.imitates(t) or _is_short_for(t.symbol, symbols)) for t in deep]
        super().__init__(built_in, aliases, [*v2_tokens, *marked])
        self.tokens.update(first.tokens)

    def match(self, query: str) -> TokenMatch:
        return self.v2.match(query)

    def match_with_v1(self, query: str) -> TokenMatch:
        """What is short for a V2 token stays that token's, though a V1 token has just that name."""
        names = (text for token in self.v2.tokens.values() for text in (token.symbol, token.name))
        return self.v2.match(query) if _is_short_for(query, names) else super().match(query)


def _is_short_for(text: str, names: Iterable[str]) -> bool:
    """As WBTC and BTC are for WBTC[hts]: whole words of a name, with or without the W of a wrapped token."""
    words = re.compile(rf"\bw?{re.escape(fold(text))}\b")
    return any(words.search(fold(name)) for name in names)


def _deep_tokens(chain: HederaChain, v1: PoolList, v2_tokens: Iterable[Address]) -> list[Token]:
    """A pair is valued by its V2 token alone, since the maker of the other can mint it."""
    anchors, deep = set(v2_tokens), set()
    for each in v1.pairs:
        tokens = [unwrapped(chain, token) for token in each.pair]
        for anchor, other, amount in zip(tokens, tokens[::-1], each.amounts, strict=True):
            if anchor in anchors and 2 * amount * v1.prices.get(anchor, 0) >= _LEAST_USD_FOR_A_NAME:
                deep.add(other)
    deep -= anchors
    return [token for token in v1.tokens if token.address in deep]
