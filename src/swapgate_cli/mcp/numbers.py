"""JSON numbers, read exactly or refused."""

import json
import re
from datetime import UTC, datetime
from decimal import Decimal

from swapgate.core.amounts import BPS
from swapgate.core.errors import Code, SwapgateError
from swapgate.core.text import quoted

_EXACT_DIGITS = 15
"""Most hosts hold a number in a double, which keeps no more."""
_LARGEST_INTEGER = 2**31 - 1
_EARLIEST_TIMESTAMP = 10**9
_USUAL_PERCENT = 5
_DECIMAL = re.compile(r"[+-]?(\d{1,30}(\.\d{0,30})?|\.\d{1,30})([eE][+-]?\d{1,3})?")
_SLIPPAGE = re.compile(r"(.*?) ?(%|bps|)", re.IGNORECASE | re.DOTALL)


def with_exact_numbers(line: str) -> str:
    """Put in quotes each number of a message that the SDK would round as it parsed it."""
    rounded = False

    def read(text: str) -> float | str:
        nonlocal rounded
        if Decimal(text) == Decimal(repr(float(text))):
            return float(text)
        rounded = True
        return text

    try:
        message = json.loads(line, parse_float=read)
    except (ValueError, ArithmeticError, RecursionError):
        return line  # the SDK answers it
    return json.dumps(message) if rounded else line


def as_text(name: str, value: int | float, code: Code) -> str:
    number = Decimal(repr(value))
    digits = "".join(map(str, number.as_tuple().digits)).rstrip("0")
    if not number.is_finite() or len(digits) > _EXACT_DIGITS or number.adjusted() >= _EXACT_DIGITS:
        problem = f"a JSON number keeps only {_EXACT_DIGITS} digits, so {quoted(repr(value))} may be rounded"
        raise SwapgateError(code, f"{name}: {problem}. Send it as a string.")
    return f"{number.normalize():f}"


def whole_number(name: str, value: object) -> int:
    number = _decimal(value)
    if number is None or not 0 <= number <= _LARGEST_INTEGER or number % 1:
        problem = "is too large" if number and number > _LARGEST_INTEGER else "is not a whole number from 0"
        raise _invalid(name, f"{quoted(str(value))} {problem}.")
    return int(number)


def seconds(name: str, value: object) -> int:
    """A timestamp is not converted: a retry would then ask for other seconds, and be another request."""
    if (_decimal(value) or 0) >= _EARLIEST_TIMESTAMP:
        raise _invalid(
            name, f"{quoted(str(value))} looks like a Unix time. Give seconds from now, such as 300."
        )
    return whole_number(name, value)


def instant(name: str, value: object) -> int:
    """Unix seconds, from those or from ISO 8601, which is in UTC unless it names a zone."""
    if (number := _decimal(value)) is not None and _EARLIEST_TIMESTAMP <= number <= _LARGEST_INTEGER:
        return int(number)
    try:
        time = datetime.fromisoformat(str(value).strip())
    except ValueError:
        problem = f"{quoted(str(value))} is no time. Give 2027-01-31, 2027-01-31T09:00:00Z or Unix seconds."
        raise _invalid(name, problem) from None
    return max(1, int(time.replace(tzinfo=time.tzinfo or UTC).timestamp()))


def slippage_tolerance(name: str, value: object, is_in_schema: bool) -> int:
    """Agents' tools take basis points under this name, and Uniswap's Trading API takes percent.

    Where the schema shows the name, it has said which.
    """
    parts = _SLIPPAGE.fullmatch(str(value).strip())
    assert parts
    number, unit = _decimal(parts[1]), parts[2]
    if number is None or not 0 <= number <= BPS:
        raise _invalid(name, f"{quoted(str(value))} is no slippage. Give basis points: 50 is 0.5%.")
    if not unit and ((0 < number <= _USUAL_PERCENT and not is_in_schema) or number % 1):
        raise _invalid(
            name,
            f"{number:f} can be read two ways: as basis points or as percent. "
            "Send slippage_bps instead, where 50 is 0.5%.",
        )
    bps = number * 100 if unit == "%" else number
    if bps % 1:
        raise _invalid(name, f"{quoted(str(value))} is finer than one basis point, which is 0.01%.")
    return int(bps)


def _decimal(value: object) -> Decimal | None:
    text = str(value).strip()
    return Decimal(text) if _DECIMAL.fullmatch(text) else None


def _invalid(name: str, problem: str) -> SwapgateError:
    return SwapgateError(Code.INVALID_ARGUMENT, f"{name}: {problem}")
