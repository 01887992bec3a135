"""What a caller is told when its query is only part of a token's symbol or name."""

from collections.abc import Sequence
from dataclasses import dataclass

from swapgate.core.addresses import checksummed
from swapgate.core.errors import Code, SwapgateError
from swapgate.core.text import quoted
from swapgate.core.tokens import Token

_SUGGESTIONS = 5


@dataclass(frozen=True, slots=True)
class SubstringMatch:
    """A query, and the tokens that have it within their symbol or name. They may be other assets."""

    chain: str
    query: str
    tokens: Sequence[Token]

    @property
    def warning(self) -> str:
        """For a reply that used the match."""
        return f"{self._finding} This reply is about that token. A trade needs its whole symbol or name."

    @property
    def refusal(self) -> SwapgateError:
        advice = "That may be another asset. Send the whole symbol, name or address of the one that you mean."
        return SwapgateError(
            Code.TOKEN_NOT_FOUND, f"{self._finding} {advice}", suggestions=self.tokens[:_SUGGESTIONS]
        )

    @property
    def _finding(self) -> str:
        shown = ", ".join(
            f"{token.label} ({token.name}, {token.hedera_id or checksummed(token.address)})"
            for token in self.tokens[:_SUGGESTIONS]
        )
        more = " and others" * (len(self.tokens) > _SUGGESTIONS)
        return (
            f"No token on {self.chain} is called {quoted(self.query)}. "
            f"It is only part of the symbol or name of {shown}{more}."
        )


def warnings_of(*matches: SubstringMatch | None) -> list[str]:
    return [match.warning for match in matches if match]
