"""The ways to write an argument's name or an enum's value."""

import re
from collections.abc import Mapping

from google.protobuf.descriptor import EnumDescriptor, FieldDescriptor

from swapgate_cli.mcp.comments import one_line

ANY = "any"
"""The choice that leaves an enum unset."""
INSTANTS = ("since", "until")
"""The fields in Unix seconds that take a date as well."""

_LEGACY = {
    "trade_type": "type",
    "slippage_bps": "slippageTolerance",
    "deadline_seconds": "deadline",
    "expiration_seconds": "expiration",
    "decay_start_seconds": "decayStartTime",
    "decay_end_seconds": "decayEndTime",
    "fill_deadline_seconds": "fillDeadline",
    "amount": "amountIn",
    "recipient": "recipientAddress",
}
"""What existing agents call each field."""

_TRADING_API_VALUES = {"exactinput": "exactin", "exactoutput": "exactout"}


def folded(name: str) -> str:
    """One form for snake case and camel case."""
    return re.sub(r"[\s_-]", "", name).lower()


def names(field: FieldDescriptor) -> set[str]:
    found = {field.name, field.camelcase_name, _LEGACY.get(field.name, field.name)}
    is_trade = field.containing_type and "token_in" in field.containing_type.fields_by_name
    return found if is_trade else found - {"amountIn"}


def gotts_name(field: FieldDescriptor) -> str:
    is_renamed = field.name in _LEGACY and field.name not in ("amount", "recipient")
    return _LEGACY[field.name] if is_renamed else field.camelcase_name


def by_spelling(fields: Mapping[str, FieldDescriptor]) -> dict[str, str]:
    """From each folded spelling to its key in `fields`."""
    return {folded(name): shown for shown, field in fields.items() for name in names(field)}


def choices(enum: EnumDescriptor) -> dict[str, str]:
    """From short names such as `exact_out` to the proto's, without the value that means unset."""
    prefix = enum.values_by_number[0].name.removesuffix("UNSPECIFIED")
    return {value.name.removeprefix(prefix).lower(): value.name for value in enum.values if value.number}


def offered_choices(enum: EnumDescriptor, camel: bool) -> list[str]:
    """The first is what leaving it out means, since a host that must fill it in takes the first."""
    unset = one_line(f"{enum.full_name}.{enum.values_by_number[0].name}")
    shown = [*([] if "same as" in unset else [ANY]), *choices(enum)]
    return [re.sub(r"_(.)", lambda part: part[1].upper(), each) for each in shown] if camel else shown


def choice(enum: EnumDescriptor, text: str) -> str | None:
    known = {folded(name): name for name in enum.values_by_name}
    known |= {folded(short): name for short, name in choices(enum).items()}
    return known.get(_TRADING_API_VALUES.get(folded(text), folded(text)))
