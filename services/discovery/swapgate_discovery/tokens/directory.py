"""Turns a query into a token of one chain."""

import asyncio
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from swapgate.core.addresses import NATIVE, Address, parse_address
from swapgate.core.errors import Code, SwapgateError
from swapgate.core.names import fold
from swapgate.core.substring_match import SubstringMatch
from swapgate.core.text import printable, quoted
from swapgate.core.tokens import Token
from swapgate_discovery.tokens.ambiguity import Ambiguity
from swapgate_discovery.tokens.index import MatchTier, TokenIndex, TokenMatch
from swapgate_discovery.tokens.list_format import SkippedEntry
from swapgate_discovery.tokens.metadata import MetadataReader

_MAX_QUERY = 200
_MEANT_AS_ADDRESS = re.compile(r"0x\w{20,}|[0-9a-f]{32,}", re.I)
_NATIVE_PLACEHOLDER = "0x" + "ee" * 20  # ERC-7528


class TokenDirectory(ABC):
    """Resolves names and addresses to the tokens of one chain.

    Each kind of chain supplies its lists and its tokens' own metadata. `allowed` are the tokens of the
    owner's policy, which answer to their symbols where no built-in or listed token has that symbol or name.
    """

    _IDENTIFIER = "address"

    def __init__(self, chain_name: str, built_in: TokenIndex, metadata: MetadataReader) -> None:
        self._chain_name = chain_name
        self._built_in = built_in
        self._metadata = metadata

    @property
    @abstractmethod
    def problems(self) -> list[SwapgateError]:
        """Why some lists are missing from the index."""

    @property
    def skipped(self) -> Sequence[SkippedEntry]:
        """The lists' entries that are missing from the index."""
        return ()

    @abstractmethod
    async def index(self, *, patient: bool = True) -> TokenIndex:
        """A caller that is not `patient` can do without a list that is slow to come."""

    async def _alternatives(self, address: Address) -> tuple[Token, ...]:
        """What to suggest for an identifier that is no token's."""
        return ()

    def identify(self, query: str, field: str) -> Address | None:
        """The address that a query is, or None for a symbol or name. A near miss is an error, not a name."""
        if len(query.strip()) > _MAX_QUERY:
            advice = f"Send a symbol, name or {self._IDENTIFIER}."
            message = f"{field} is longer than {_MAX_QUERY} characters. {advice}"
            raise SwapgateError(Code.INVALID_ARGUMENT, message, {"limit": str(_MAX_QUERY)})
        return self._read_identifier(printable(query, _MAX_QUERY), field)

    def _read_identifier(self, text: str, field: str) -> Address | None:
        if not _MEANT_AS_ADDRESS.search(text):
            return None
        address = parse_address(text, field)
        return NATIVE if address == _NATIVE_PLACEHOLDER else address

    async def resolve(self, query: str, field: str = "token", allowed: Sequence[Token] = ()) -> Token:
        """The token to trade, which a part of a symbol or name never gives."""
        match = await self.find(query, field, allowed)
        if match.tier is MatchTier.SUBSTRING:
            raise SubstringMatch(self._chain_name, query, match.tokens).refusal
        return self._only(query, match)

    async def look_up(
        self, query: str, field: str = "token", allowed: Sequence[Token] = ()
    ) -> tuple[Token, SubstringMatch | None]:
        """The token to show, and the match if the query is only a part of its symbol or name."""
        match = await self.find(query, field, allowed)
        partial = SubstringMatch(self._chain_name, query, match.tokens)
        if not (match.tokens or match.reason or allowed):
            advice = f"If only the owner's policy names it, GetLimits gives the {self._IDENTIFIER}."
            match = replace(match, reason=f"{self._unknown(query, match)} {advice}")
        return self._only(query, match), partial if match.tier is MatchTier.SUBSTRING else None

    async def look_up_all(
        self, queries: Sequence[str], allowed: Sequence[Token] = ()
    ) -> list[tuple[Token, SubstringMatch | None]]:
        """The same for several queries, whose tokens are asked about together."""
        addresses = set()
        for query in queries:
            with suppress(SwapgateError):  # `look_up` raises it again, in the order of the queries
                if address := self.identify(query, "token"):
                    addresses.add(address)
                elif fold(query) and len(tokens := (await self._match_text(query, allowed)).tokens) == 1:
                    addresses.add(tokens[0].address)
        await self._metadata.prepare(sorted(addresses - self._built_in.tokens.keys()))
        return await asyncio.gather(*(self.look_up(query, allowed=allowed) for query in queries))

    async def flag(self, tokens: Sequence[Token]) -> list[Token]:
        """Tokens as the policy describes them, marked where they are unlisted or look like another."""
        await self._metadata.prepare(sorted({t.address for t in tokens} - self._built_in.tokens.keys()))
        return await asyncio.gather(*map(self._flag, tokens))

    async def _flag(self, token: Token) -> Token:
        """Both count: the policy's symbol, and what the list or the contract calls the token."""
        if token.address in self._built_in.tokens:
            return token
        index = await self.index(patient=False)
        known = listed = index.tokens.get(token.address)
        if not listed:
            with suppress(SwapgateError):
                known = await self.token(token.address)
        is_renamed = not known or fold(known.symbol) != fold(token.symbol)
        imitates = is_renamed and index.imitates(replace(token, name=token.symbol))
        return replace(token, listed=bool(listed), lookalike=imitates or bool(known and known.lookalike))

    def _only(self, query: str, match: TokenMatch) -> Token:
        if len(match.tokens) == 1:
            return match.tokens[0]
        if match.tokens:
            raise Ambiguity(self._chain_name, query, self._IDENTIFIER, match.tokens)
        message = match.reason or self._unknown(query, match)
        raise SwapgateError(Code.TOKEN_NOT_FOUND, message, suggestions=match.suggestions)

    def _unknown(self, query: str, match: TokenMatch) -> str:
        similar = ", ".join(token.label for token in match.suggestions)
        advice = f"Did you mean {similar}? Or send" if similar else "Send"
        return f"No token on {self._chain_name} matches {quoted(query)}. {advice} its {self._IDENTIFIER}."

    async def find(self, query: str, field: str = "token", allowed: Sequence[Token] = ()) -> TokenMatch:
        if address := self.identify(query, field):
            try:
                return TokenMatch(MatchTier.IDENTIFIER, (await self.token(address),))
            except SwapgateError as error:
                if error.code is not Code.TOKEN_NOT_FOUND:
                    raise
                return TokenMatch(None, suggestions=await self._alternatives(address), reason=error.message)
        if not fold(query):
            message = f"{field} is empty. Send a symbol, name or {self._IDENTIFIER}."
            raise SwapgateError(Code.INVALID_ARGUMENT, message)
        match = await self._match_text(query, allowed)
        if len(match.tokens) == 1:
            return replace(match, tokens=(await self.token(match.tokens[0].address),))
        return match

    async def token(self, address: Address) -> Token:
        """Any token. The chain has the last word on decimals: a list's slip would scale a trade."""
        if built_in := self._built_in.tokens.get(address):
            return built_in
        index = await self.index(patient=False)
        listed = index.tokens.get(address)
        try:
            own = await self._metadata.token(address)
        except SwapgateError as error:
            if listed and error.code is Code.TOKEN_NOT_FOUND:
                return listed
            raise
        if listed:
            return replace(listed, decimals=own.decimals)
        return replace(own, lookalike=index.imitates(own))

    async def _match_text(self, query: str, allowed: Sequence[Token]) -> TokenMatch:
        built_in = self._built_in.match(query)
        if built_in.tier is MatchTier.NATIVE_ALIAS:
            return built_in
        # A missing list can make a built-in token's symbol ambiguous, but never give it to another token.
        # The same holds for a name with a space in it, which no symbol has.
        certain = built_in.tier is MatchTier.SYMBOL or (
            built_in.tier is MatchTier.NAME and " " in fold(query)
        )
        index = await self.index(patient=not certain)
        if not certain and (problems := self.problems):
            advice = f"Without it, {quoted(query)} could mean the wrong token."
            message = f"{problems[0].message} {advice} Send the token's {self._IDENTIFIER}."
            raise SwapgateError(problems[0].code, message)
        match, text = index.match(query), fold(query)
        for entry in () if certain else self.skipped:
            if text == entry.symbol or (text == entry.name and match.tier is not MatchTier.SYMBOL):
                advice = f"{quoted(query)} may mean it, so send the token's {self._IDENTIFIER}."
                raise SwapgateError(Code.INVALID_CONFIG, f"{entry.problem} {advice}")
        own = [token for token in allowed if fold(token.symbol) == text]
        if own and match.tier in (None, MatchTier.SUBSTRING):
            return TokenMatch(MatchTier.SYMBOL, tuple(await self.flag(own) if len(own) > 1 else own))
        return match
