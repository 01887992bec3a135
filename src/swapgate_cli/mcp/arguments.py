"""A tool call's arguments, as its RPC's request. Nothing is ignored, and nothing is guessed."""

import json
from collections.abc import Mapping
from contextlib import suppress
from difflib import get_close_matches
from typing import Any

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message_factory import GetMessageClass

from swapgate.core.amounts import parse_number
from swapgate.core.errors import Code, SwapgateError
from swapgate.core.text import printable, quoted
from swapgate_cli.mcp import numbers
from swapgate_cli.mcp.placeholders import is_blank, is_placeholder
from swapgate_cli.mcp.spellings import INSTANTS, by_spelling, choice, choices, folded
from swapgate_cli.mcp.tools import CHAINS_WITH_A_DEFAULT, Tool, is_required

_EXACT_IN, _EXACT_OUT = "TRADE_TYPE_EXACT_IN", "TRADE_TYPE_EXACT_OUT"
_LONGEST_NAME = 60


def read_request(tool: Tool, arguments: Mapping[str, Any]) -> Any:
    # Some hosts make up an argument for a tool that has none.
    values = _read_fields(tool.fields, arguments if tool.fields else {}, "")
    if tool.rpc == "ApproveToken" and "amount" not in values and "amount" in map(folded, arguments):
        message = "amount: a blank could mean none or no limit. Give a number, 0 to revoke, or `unlimited`."
        raise SwapgateError(Code.INVALID_AMOUNT, message)
    amount = tool.method.input_type.fields_by_name.get("amount")
    spelled = {folded(name): value for name, value in arguments.items() if not is_blank(value)}
    given = spelled.get("amount", spelled.get("amountin"))
    if amount and given is not None and "token_in" in values and not values.keys() & {"amount", "quote_id"}:
        # With no quote to take it from, what looked like a placeholder is the amount, and a wrong one.
        values["amount"] = _read_text(amount, "amount", given)
    if amount and not is_placeholder(amount, spelled.get("amountin")):
        if values.get("trade_type") == _EXACT_OUT:
            raise _invalid(
                "amountIn fixes the input, and exact_out the output. For an output, send `amount`."
            )
        if values.get("quote_id") and tool.rpc == "ExecuteSwap":
            values["trade_type"] = _EXACT_IN  # so that the router refuses a quote whose amount is the output
    return GetMessageClass(tool.method.input_type)(**values)


def _read_fields(
    fields: Mapping[str, FieldDescriptor], arguments: Mapping[str, Any], within: str
) -> dict[str, Any]:
    spellings = by_spelling(fields)
    values: dict[str, Any] = {}
    given_as: dict[str, str] = {}
    for key, given in arguments.items():
        name = within + printable(key, _LONGEST_NAME)
        if (shown := spellings.get(folded(key))) is None:
            advice = _advice(folded(key)[:_LONGEST_NAME], spellings)
            raise _invalid(
                f"{quoted(name)} is not an argument. {advice}The arguments are {', '.join(fields)}."
            )
        field = fields[shown]
        if _is_left_out(field, given):
            continue
        if folded(key) == "slippagetolerance":
            value: Any = numbers.slippage_tolerance(name, given, is_in_schema=folded(shown) == folded(key))
        else:
            value = _read_list(field, name, given) if field.is_repeated else _read_value(field, name, given)
        if field.name in values and not _agree(field, values[field.name], value):
            first = given_as[field.name]
            raise _invalid(f"{first} and {name} are one argument, and their values differ. Send only one.")
        values[field.name], given_as[field.name] = value, name
    return values


def _is_left_out(field: FieldDescriptor, given: object) -> bool:
    """A placeholder for what must be given goes on to the service, whose error then quotes it."""
    if is_required(field) and field.name not in CHAINS_WITH_A_DEFAULT:
        return is_blank(given)
    return is_placeholder(field, given)


def _read_list(field: FieldDescriptor, name: str, given: object) -> list[Any]:
    items = unpacked if isinstance(unpacked := _unpacked(given), list) else [unpacked]
    return [
        _read_value(field, f"{name}[{index}]", item)
        for index, item in enumerate(items)
        if not _is_left_out(field, item)
    ]


def _unpacked(given: object) -> object:
    """Some hosts send a list or an object as its JSON text."""
    if isinstance(given, str) and given.lstrip().startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            return json.loads(given, parse_float=str)
    return given


def _read_value(field: FieldDescriptor, name: str, given: object) -> Any:
    if message := field.message_type:
        if not isinstance(given := _unpacked(given), dict):
            raise _invalid(f"{name}: give an object with {' and '.join(message.fields_by_name)}.")
        return _read_fields(message.fields_by_name, given, f"{name}.")
    if enum := field.enum_type:
        if not (value := choice(enum, str(given))):
            raise _invalid(f"{name}: {quoted(str(given))} is not one of {', '.join(choices(enum))}.")
        return value
    if field.type == field.TYPE_BOOL:
        if (word := str(given).strip().lower()) not in ("true", "false", "1"):
            raise _invalid(f"{name}: give true or false.")
        return word != "false"
    if field.type == field.TYPE_STRING:
        return _read_text(field, name, given)
    if field.name in INSTANTS:
        return numbers.instant(name, given)
    return (numbers.seconds if field.name.endswith("_seconds") else numbers.whole_number)(name, given)


def _read_text(field: FieldDescriptor, name: str, given: object) -> str:
    if isinstance(given, str):
        return given.strip()  # as the router does, so that a retry is known for one
    is_amount = "amount" in field.name
    code = Code.INVALID_AMOUNT if is_amount else Code.INVALID_ARGUMENT
    if isinstance(given, bool) or not isinstance(given, int | float):
        wanted = "a number such as 500 or 0.25" if is_amount else "a string"
        raise SwapgateError(code, f"{name}: give {wanted}, not {quoted(str(given))}.")
    return numbers.as_text(name, given, code)


def _agree(field: FieldDescriptor, first: Any, second: Any) -> bool:
    if field.name == "amount":
        with suppress(SwapgateError):
            return parse_number(first) == parse_number(second)
    return bool(first == second)


def _advice(name: str, spellings: Mapping[str, str]) -> str:
    # The name nearest to `amountOut` or `minAmountIn` is the amount's, which means something else.
    if "amountin" in spellings and ("amount" in name or "received" in name):
        if name.startswith(("min", "max")) or name.endswith(("min", "max", "minimum", "maximum")):
            limits = (spellings.get(each) for each in ("minamountout", "maxamountin", "slippagebps"))
            return f"The limit on what is traded comes from {' or '.join(filter(None, limits))}. "
        if "out" in name:
            return "For an exact output, send `amount` with type exact_out. " if "type" in spellings else ""
    near = get_close_matches(name, spellings, 1, 0.7) or [
        known for known in spellings if name and (name in known or known in name)
    ]
    shown = dict.fromkeys(spellings[known] for known in near)
    return f"Did you mean {' or '.join(shown)}? " if shown else ""


def _invalid(message: str) -> SwapgateError:
    return SwapgateError(Code.INVALID_ARGUMENT, message)
