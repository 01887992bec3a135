"""A tool's description and input schema, from its RPC's declaration.

A schema keeps to what every model API takes: each property has one plain `type`. It shows one spelling of
each argument, and `arguments` reads the others too, so it has no `additionalProperties`.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from google.protobuf.descriptor import FieldDescriptor

from swapgate_cli.mcp import words
from swapgate_cli.mcp.spellings import INSTANTS, offered_choices
from swapgate_cli.mcp.tools import CHAINS_WITH_A_DEFAULT, Tool, in_tool_names, is_required

_TEXT_CHOICES = {"swapgate.v1.ClaimLpRewardsRequest.version": ["V3", "V4"]}


def description(tool: Tool, offered: Sequence[Tool]) -> str:
    return in_tool_names(words.of_tool(tool), offered)


def input_schema(tool: Tool, offered: Sequence[Tool]) -> dict[str, Any]:
    return _object(tool.fields, tool, offered)


def _object(fields: Mapping[str, FieldDescriptor], tool: Tool, offered: Sequence[Tool]) -> dict[str, Any]:
    properties = {}
    for shown, field in fields.items():
        kind = _type(field, tool, offered)
        properties[shown] = ({"type": "array", "items": kind} if field.is_repeated else kind) | {
            "description": in_tool_names(words.of_field(field), offered)
        }
    required = [
        shown
        for shown, field in fields.items()
        if is_required(field) and field.name not in CHAINS_WITH_A_DEFAULT
    ]
    return {"type": "object", "properties": properties} | ({"required": required} if required else {})


def _type(field: FieldDescriptor, tool: Tool, offered: Sequence[Tool]) -> dict[str, Any]:
    if field.message_type:
        return _object(field.message_type.fields_by_name, tool, offered)
    if field.enum_type:
        return {"type": "string", "enum": offered_choices(field.enum_type, camel=tool.dialect == "gotts")}
    if field.full_name in _TEXT_CHOICES:
        return {"type": "string", "enum": _TEXT_CHOICES[field.full_name]}
    if field.type == field.TYPE_BOOL:
        return {"type": "boolean"}
    return {"type": "string" if field.type == field.TYPE_STRING or field.name in INSTANTS else "integer"}
