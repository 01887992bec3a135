"""Amounts as people type them, to base units and back. No float is involved."""

import math
import re
from dataclasses import dataclass
from decimal import Context
from enum import Enum, auto
from fractions import Fraction

from swapgate.core.errors import Code, SwapgateError
from swapgate.core.text import quoted
from swapgate.core.tokens import Token

MAX_AMOUNT = 2**127 - 1
"""The most base units in a trade: V4 keeps balance changes in an int128."""

BPS = 10_000

_MAX_LENGTH = 128
_MAX_EXPONENT = 400
_PRICE_DIGITS = Context(prec=12)
_NUMBER = re.compile(r"\+?(?P<digits>[\d.,_'\u2019 \u00a0\u2009\u202f]+)(?:[eE](?P<exponent>[+-]?\d+))?")
_SIMPLE = re.compile(r"(?P<whole>[0-9]{1,60})(?:\.(?P<fraction>[0-9]{1,60}))?")
_PLAIN = re.compile(r"(?P<whole>\d*)(?:[.,](?P<fraction>\d*))?")
_GROUPED = re.compile(
    r"(?P<whole>(?!0)\d{1,3}(?P<mark>\D)(?:\d{2,3}(?P=mark))*\d{3})(?:(?!(?P=mark))[.,](?P<fraction>\d*))?"
)
_TWO_WAYS = re.compile(r"(?!0)\d{1,3},\d{3}")
_DOLLARS = re.compile(r"(?P<sign>[-+]?)(?:(?:US)?\$|USD)(?P<number>.*?)(?:USD)?", re.IGNORECASE | re.DOTALL)
_SUFFIXED = re.compile(r"(?P<number>.*?)(?P<unit>USD|\$|%)", re.IGNORECASE | re.DOTALL)

LIMIT_FIELDS = ("min_amount_out", "max_amount_in")
"""The fields of a request that hold its price limits."""


class Measure(Enum):
    """What the number in an amount counts."""

    TOKENS = auto()
    USD = auto()
    SHARE = auto()


@dataclass(frozen=True, slots=True)
class AskedAmount:
    """An amount as it was said, before a price or a balance makes base units of it. `max` is a share of 1."""

    text: str
    measure: Measure
    number: Fraction

    def units(self, token: Token, units_each: Fraction | int) -> int:
        """Base units, rounded down, where one token, one dollar or the whole balance is `units_each`."""
        top, bottom = self.number.as_integer_ratio()
        return _units(self.text, top * units_each.numerator // (bottom * units_each.denominator), token)


def parse_asked(text: str) -> AskedAmount:
    """Read a trade's amount: `1.5`, `$100`, `100 USD`, `50%` or `max`."""
    text = _trimmed(text)
    if is_max(text):
        return AskedAmount(text, Measure.SHARE, Fraction(1))
    if len(text) > _MAX_LENGTH:
        raise _invalid(f"The amount is longer than {_MAX_LENGTH} characters.")
    if found := _DOLLARS.fullmatch(text):
        measure, digits, form = Measure.USD, found["sign"] + found["number"], "${}"
    elif found := _SUFFIXED.fullmatch(text):
        measure, form = (Measure.SHARE, "{}%") if found["unit"] == "%" else (Measure.USD, "{} USD")
        digits = found["number"]
    else:
        measure, digits, form = Measure.TOKENS, text, "{}"
    number = _parse_number(digits, form)
    if measure is Measure.SHARE and (number := number / 100) > 1:
        raise _invalid(f"{quoted(text)} is more than the whole balance. The most is 100%.")
    if number == 0:
        raise _invalid("The amount must be more than zero.")
    return AskedAmount(text, measure, number)


def is_max(text: str) -> bool:
    """Whether the text asks for the whole balance."""
    return _trimmed(text).lower() == "max"


def parse_number(text: str) -> Fraction:
    """Read a number that is not negative: `500`, `.5`, `1e3`, `1,000.50`, `1.000,50`, `1 000` or `1,5`."""
    return _parse_number(text, "{}")


def _parse_number(text: str, form: str) -> Fraction:
    """`form` puts the unit round a number. Advice that dropped it would turn dollars into tokens."""
    text = _trimmed(text)
    if simple := _SIMPLE.fullmatch(text):
        return _decimal(simple["whole"], simple["fraction"] or "")
    said, examples = (
        quoted(form.format(text)),
        f"{form.format(500 if form == '{}' else 50)} or {form.format('0.25')}",
    )
    if not text:
        raise _invalid(f"The amount is empty. Send a number such as {examples}.")
    if len(text) > _MAX_LENGTH:
        raise _invalid(f"The amount is longer than {_MAX_LENGTH} characters.")
    if text.startswith(("-", "\u2212")):
        raise _invalid(f"{said} is negative. To trade the other way, exchange the tokens.")
    number = _NUMBER.fullmatch(text)
    parts = number and (_PLAIN.fullmatch(number["digits"]) or _GROUPED.fullmatch(number["digits"]))
    if not number or not parts or not (parts["whole"] or parts["fraction"]):
        raise _invalid(f"{said} is not a number. Write digits alone, such as {examples}.")
    if _TWO_WAYS.fullmatch(number["digits"]):
        raise _invalid(
            f"{said} can be read two ways: the comma may mark thousands or decimals. "
            f"Write {form.format(text.replace(',', ''))} or {form.format(text.replace(',', '.'))}."
        )
    exponent = max(-_MAX_EXPONENT, min(_MAX_EXPONENT, int(number["exponent"] or 0)))
    return _decimal(re.sub(r"\D", "", parts["whole"]), parts["fraction"] or "") * Fraction(10) ** exponent


def _decimal(whole: str, fraction: str) -> Fraction:
    return Fraction(int(whole + fraction), 10 ** len(fraction))


def parse_amount(text: str, token: Token, *, allow_zero: bool = False) -> int:
    """Return base units of `token`. Digits beyond its decimals are floored."""
    number = parse_number(text)
    if number == 0:
        if allow_zero:
            return 0
        raise _invalid("The amount must be more than zero.")
    return _units(text, number * 10**token.decimals, token)


def is_no_limit(text: str) -> bool:
    """Whether a price limit is blank or zero, as hosts fill in one that is not meant."""
    try:
        return not _trimmed(text) or parse_number(text) == 0
    except SwapgateError:
        return False


def parse_limit(text: str, token: Token, *, is_minimum: bool) -> int | None:
    """Base units of a price limit, rounded so that it is never looser than was asked. None is no limit."""
    if is_no_limit(text) or (not is_minimum and _trimmed(text).lower() in ("max", "unlimited")):
        return None
    asked = parse_asked(text)
    if asked.measure is not Measure.TOKENS:
        raise _invalid(f"{quoted(text)} is no number of tokens. Give the limit in {token.symbol}.")
    exact = asked.number * 10**token.decimals
    return _units(text, math.ceil(exact) if is_minimum else min(exact, MAX_AMOUNT), token)


def _units(text: str, exact: Fraction | int, token: Token) -> int:
    units = int(exact)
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
    digits = str(abs(units)).zfill(decimals + 1)
    point = len(digits) - decimals
    text = f"{digits[:point]}.{digits[point:]}".rstrip("0").rstrip(".")
    return "-" + text if units < 0 else text


def format_amount(units: int, token: Token) -> str:
    """Return, for a message, such as `1.5 WETH`."""
    return f"{format_units(units, token.decimals)} {token.label}"


def format_fixed(value: Fraction, places: int) -> str:
    """Round to `places` decimals, for percentages and USD values."""
    return format_ratio(value.numerator, value.denominator, places)


def format_ratio(numerator: int, denominator: int, places: int) -> str:
    """`format_fixed` without the cost of making a Fraction. A half goes to the even neighbour."""
    units, rest = divmod(numerator * 10**places, denominator)
    return format_units(units + (2 * rest + units % 2 > denominator), places)


def format_price(value: Fraction | int, per: int = 1) -> str:
    """Round `value / per` to 12 significant digits, with no exponent, however small or large it is."""
    return f"{_PRICE_DIGITS.divide(value.numerator, value.denominator * per).normalize(_PRICE_DIGITS):f}"


def _trimmed(text: str) -> str:
    """Text that was copied from a page or a file often has unseen marks at its ends."""
    return text.strip().strip("\ufeff\u200b\u200e\u200f\u202a\u202c\u2060").strip()


def _invalid(message: str) -> SwapgateError:
    return SwapgateError(Code.INVALID_AMOUNT, message)
