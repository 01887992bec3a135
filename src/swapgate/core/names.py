"""Symbols and names: cleaned for showing, folded for matching, and reduced to how they look."""

import unicodedata

from swapgate.core.addresses import Address, checksummed
from swapgate.core.text import printable
from swapgate.core.tokens import Token

MAX_DECIMALS = 77

_MAX_SYMBOL = 20
_MAX_NAME = 60

# Each Latin letter, with the Cyrillic, Greek and small-capital letters and the signs that pass for it.
_TWINS = {
    "a": "\u0430\u03b1\u1d00",
    "b": "\u0432\u044c\u03b2\u0299",
    "c": "\u0441\u03f2\u1d04",
    "d": "\u0501\u1d05\u0111\u00f0",
    "e": "\u0435\u03b5\u03be\u1d07",
    "h": "\u043d\u04bb\u03b7\u029c",
    "j": "\u0458\u03f3",
    "k": "\u043a\u03ba",
    "l": "i1|\u0456\u04cf\u03b9\u0131\u026a",
    "m": "\u043c\u03bc",
    "n": "\u03bd\u0274",
    "o": "0\u043e\u03bf\u1d0f",
    "p": "\u0440\u03c1",
    "s": "5\u0455\ua731",
    "t": "\u0442\u03c4\u1d1b\u20ae",
    "u": "\u057d\u1d1c",
    "w": "\u051d\u1d21",
    "x": "\u0445\u03c7",
    "y": "\u0443\u04af\u03c5",
    "z": "\u03b6",
}
_TO_LATIN = {ord(twin): letter for letter, twins in _TWINS.items() for twin in twins}
# Letters and marks by category, which `printable` keeps, but drawn as nothing.
_BLANKS = dict.fromkeys(
    (0x034F, 0x115F, 0x1160, 0x2800, 0x3164, 0xFFA0, *range(0xFE00, 0xFE10), *range(0xE0100, 0xE01F0))
)


def clean_token(
    address: Address, symbol: str, name: str, decimals: int, *, listed: bool, hedera_id: str = ""
) -> Token:
    """A token with no symbol goes by its Hedera id, or the ends of its address."""
    shown = checksummed(address)
    symbol = _clean(symbol, _MAX_SYMBOL) or hedera_id or f"{shown[:6]}…{shown[-4:]}"
    return Token(address, symbol, decimals, _clean(name, _MAX_NAME) or symbol, listed, hedera_id=hedera_id)


def fold(text: str) -> str:
    """Two texts match when these are equal."""
    return unicodedata.normalize("NFKC", _clean(text, 200)).casefold()


def look(text: str) -> str:
    """Two texts can be taken for each other when these are equal."""
    # Capital lunate sigma passes for C, and must be caught before it is normalized to a plain sigma.
    plain = unicodedata.normalize("NFKD", text.lower().translate(_TO_LATIN)).lower().translate(_TO_LATIN)
    return "".join(filter(str.isalnum, plain)) or text


def _clean(text: str, limit: int) -> str:
    return printable(text[: limit * 4].translate(_BLANKS), limit)
