"""The built-in and listed tokens of one chain, and the tiers in which a query matches them."""

import difflib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto

from swapgate.core.addresses import NATIVE, Address
from swapgate.core.names import fold, look
from swapgate.core.tokens import Token

_SUGGESTIONS = 5


class MatchTier(Enum):
    """The way in which a query matched a token, from the most exact to the least."""

    IDENTIFIER = auto()
    NATIVE_ALIAS = auto()
    SYMBOL = auto()
    NAME = auto()
    SUBSTRING = auto()


@dataclass(frozen=True, slots=True)
class TokenMatch:
    """What a query matches: the tokens of the first tier that has any, or suggestions and the reason."""

    tier: MatchTier | None
    tokens: tuple[Token, ...] = ()
    suggestions: tuple[Token, ...] = ()
    reason: str = ""


class TokenIndex:
    """One chain's built-in and listed tokens, searchable by address, symbol and name.

    Where sources disagree on one address, the first describes it, and it answers to all their names.

    An alias is one more symbol of its token, so another token with that symbol makes it ambiguous.
    """

    def __init__(
        self,
        built_in: Sequence[Token],
        native_aliases: Iterable[str],
        listed: Iterable[Token] = (),
        aliases: Mapping[str, Address] | None = None,
    ) -> None:
        self._native_aliases = {"native", *map(fold, native_aliases)}
        self.tokens: dict[Address, Token] = {}
        self._symbols: dict[str, dict[Address, None]] = defaultdict(dict)
        self._names: dict[str, dict[Address, None]] = defaultdict(dict)
        self._looks: dict[str, set[Address]] = defaultdict(set)
        for token in (*built_in, *listed):
            self.tokens.setdefault(token.address, token)
            self._symbols[fold(token.symbol)][token.address] = None
            self._names[fold(token.name)][token.address] = None
            self._looks[look(token.symbol)].add(token.address)
            self._looks[look(token.name)].add(token.address)
        for alias, address in (aliases or {}).items():
            if address in self.tokens:
                self._symbols[fold(alias)][address] = None
                self._looks[look(alias)].add(address)
        self._flag_lookalikes(built_in)

    def match(self, query: str) -> TokenMatch:
        text = fold(query)
        if text in self._native_aliases:
            return TokenMatch(MatchTier.NATIVE_ALIAS, (self.tokens[NATIVE],))
        for tier, table in ((MatchTier.SYMBOL, self._symbols), (MatchTier.NAME, self._names)):
            if text in table:
                return TokenMatch(tier, tuple(self.tokens[address] for address in table[text]))
        if tokens := self.containing(query):
            return TokenMatch(MatchTier.SUBSTRING, tokens)
        return TokenMatch(None, suggestions=self._similar(text))

    def containing(self, query: str) -> tuple[Token, ...]:
        text = fold(query)
        tables = (self._symbols, self._names)
        found = {a: None for table in tables for key, owners in table.items() if text in key for a in owners}
        return tuple(self.tokens[address] for address in found)

    def imitates(self, token: Token) -> bool:
        """Whether its symbol or name can be taken for that of another token of the index."""
        return any(
            self._looks.get(look(text), set()) - {token.address} for text in (token.symbol, token.name)
        )

    def _flag_lookalikes(self, built_in: Sequence[Token]) -> None:
        # Honest listed tokens share plain names, as bridged ones do. Those are ambiguous, not imitations.
        symbols, trusted = {look(token.symbol) for token in built_in}, {token.address for token in built_in}
        for token in self.tokens.values():
            disguised = not (token.symbol + token.name).isascii() and self.imitates(token)
            if token.address not in trusted and (disguised or look(token.symbol) in symbols):
                self.tokens[token.address] = replace(token, lookalike=True)

    def _similar(self, text: str) -> tuple[Token, ...]:
        close = difflib.get_close_matches(text, {*self._symbols, *self._names}, _SUGGESTIONS)
        owners = sorted(self._looks.get(look(text), ()))
        owners += [a for key in close for table in (self._symbols, self._names) for a in table.get(key, ())]
        return tuple(self.tokens[address] for address in dict.fromkeys(owners))[:_SUGGESTIONS]
