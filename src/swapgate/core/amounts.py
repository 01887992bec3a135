"""Amounts as people type them, to base units and back. No float is involved."""

import re
from decimal import Decimal
from fractions import Fraction

from swapgate.core.errors import Code, SwapgateError
from swapgate.core.text import quoted
from swapgate.core.tokens import Token

MAX_AMOUNT = 2**127 - 1
"""The most base units in a trade: V4 keeps balance changes in an int128."""

BPS = 10_000

_MAX_LENGTH = 128
_MAX_EXPONENT = 400
_NUMBER = re.compile(r"\+?(?P<digits>[\d.,_'\u2019 \u00a0\u2009\u202f]+)(?:[eE](?P<exponent>[+-]?\d+))?")
_PLAIN = re.compile(r"(?P<whole>\d*)(?:[.,](?P<fraction>\d*))?")
_GROUPED = re.compile(
    r"(?P<whole>(?!0)\d{1,3}(?P<mark>\D)(?:\d{2,3}(?P=mark))*\d{3})(?:(?!(?P=mark))[.,](?P<fraction>\d*))?"
)
_TWO_WAYS = re.compile(r"(?!0)\d{1,3},\d{3}")


def is_max(text: str) -> bool:
    """Whether the text asks for the whole balance."""
    return _trimmed(text).lower() == "max"


def parse_number(text: str) -> Fraction:
    """Read a number that is not negative: `500`, `.5`, `1e3`, `1,000.50`, `1.000,50`, `1 000` or `1,5`."""
    text = _trimmed(text)
    if not text:
        raise _invalid("The amount is empty. Send a number such as 500 or 0.25.")
    if len(text) > _MAX_LENGTH:
        raise _invalid(f"The amount is longer than {_MAX_LENGTH} characters.")
    if text.startswith(("-", "\u2212")):
        raise _invalid(f"{quoted(text)} is negative. To trade the other way, exchange the tokens.")
    number = _NUMBER.fullmatch(text)
    parts = number and (_PLAIN.fullmatch(number["digits"]) or _GROUPED.fullmatch(number["digits"]))
    if not number or not parts or not (parts["whole"] or parts["fraction"]):
        raise _invalid(f"{quoted(text)} is not a number. Write digits alone, such as 500 or 0.25.")
    if _TWO_WAYS.fullmatch(number["digits"]):
        raise _invalid(
            f"{quoted(text)} can be read two ways: the comma may mark thousands or decimals. "
            f"Write {text.replace(',', '')} or {text.replace(',', '.')}."
        )
    fraction = parts["fraction"] or ""
    exponent = max(-_MAX_EXPONENT, min(_MAX_EXPONENT, int(number["exponent"] or 0)))
    return int(re.sub(r"\D", "", parts["whole"]) + fraction) * Fraction(10) ** (exponent - len(fraction))


def parse_amount(text: str, token: Token, *, allow_zero: bool = False) -> int:
    """Return base units of `token`. Digits beyond its decimals are floored."""
    number = parse_number(text)
    if number == 0:
        if allow_zero:
            return 0
        raise _invalid("The amount must be more than zero.")
    units = int(number * 10**token.decimals)
    if units > MAX_AMOUNT:
        most = format_units(MAX_AMOUNT, token.decimals)
        raise _invalid(f"{quoted(text)} is too large: the most is {most} {token.symbol}.")
    if units == 0:
        minimum = format_units(1, token.decimals)
        raise SwapgateError(
            Code.AMOUNT_BELOW_MINIMUM,
            f"{quoted(text)} is less than the smallest amount of {token.symbol}, which is {minimum}.",
            {"minimum": minimum},
        )
    return units


def format_units(units: int, decimals: int) -> str:
    """Return base units as an exact decimal string in display units."""
    whole, fraction = divmod(abs(units), 10**decimals)
    text = f"{whole}.{fraction:0{decimals}d}".rstrip("0").rstrip(".")
    return "-" + text if units < 0 else text


def format_amount(units: int, token: Token) -> str:
    """Return, for a message, such as `1.5 WETH`."""
    return f"{format_units(units, token.decimals)} {token.label}"


def format_fixed(value: Fraction, places: int) -> str:
    """Round to `places` decimals, for percentages and USD values."""
    return format_units(round(value * 10**places), places)


def format_price(value: Fraction) -> str:
    """Round to 12 significant digits, with no exponent, however small or large the price."""
    rounded = Decimal(f"{Decimal(value.numerator) / value.denominator:.11e}")
    return f"{rounded.normalize():f}"


def _trimmed(text: str) -> str:
    """Text that was copied from a page or a file often has unseen marks at its ends."""
    return text.strip().strip("\ufeff\u200b\u200e\u200f\u202a\u202c\u2060").strip()


def _invalid(message: str) -> SwapgateError:
    return SwapgateError(Code.INVALID_AMOUNT, message)
