"""Rules for every tool of every set, so that a new tool is held to them too."""

import json
import re

import jsonschema
import pytest

from swapgate_cli.mcp.schemas import description, input_schema
from swapgate_cli.mcp.tools import DEFAULT, GOTTS, SAUCERSWAP, TOOL_SETS

EVERY = [
    pytest.param(tool, tools, id=f"{name}-{tool.name}") for name, tools in TOOL_SETS.items() for tool in tools
]
OUR_WORDS = re.compile(
    r"\b(journal\w*|signer|mirror\w*|discovery|venues?|rpcs?|grpc|catalogue|cosigner|profile|base tokens?"
    r"|display units|the router|policy|(?-i:[A-Z]+_[A-Z_]+))\b",
    re.IGNORECASE,
)


def parts(schema):
    yield schema
    for child in (*schema.get("properties", {}).values(), schema.get("items")):
        yield from parts(child) if child else ()


@pytest.mark.parametrize(("tool", "offered"), EVERY)
def test_a_schema_keeps_to_the_plain_subset(tool, offered):
    schema = input_schema(tool, offered)
    jsonschema.Draft202012Validator.check_schema(schema)
    for part in parts(schema):
        assert set(part) <= {"type", "description", "properties", "required", "items", "enum"}
        assert part["type"] in ("object", "array", "string", "integer", "boolean")
        assert all(each["description"] for each in part.get("properties", {}).values())
        assert set(part.get("required", ())) <= set(part.get("properties", ())) - {"chain"}
    for name, field in tool.fields.items():
        assert not field.enum_type or schema["properties"][name]["enum"]


@pytest.mark.parametrize(("tool", "offered"), EVERY)
def test_a_description_has_its_unit_and_none_of_our_words(tool, offered):
    schema = input_schema(tool, offered)
    text = " ".join([description(tool, offered), *(part.get("description", "") for part in parts(schema))])
    assert description(tool, offered)
    assert not {rpc.name for rpc in tool.method.containing_service.methods} & set(re.findall(r"\w+", text))
    assert not OUR_WORDS.findall(text)
    for name, field in tool.fields.items():
        unit = {"bps": "basis points", "seconds": "seconds"}.get(field.name.rpartition("_")[2], "")
        assert unit in schema["properties"][name]["description"].lower(), name


def test_each_set_requires_and_offers_its_own_spellings():
    quote = input_schema(DEFAULT[0], DEFAULT)
    assert quote["required"] == ["token_in", "token_out", "amount"]
    assert quote["properties"]["trade_type"]["enum"] == ["exact_in", "exact_out"]
    quote = input_schema(GOTTS[0], GOTTS)
    assert quote["required"] == ["tokenIn", "tokenOut", "amount"]
    assert quote["properties"]["type"]["enum"] == ["exactIn", "exactOut"]
    assert input_schema(SAUCERSWAP[3], SAUCERSWAP)["required"] == ["tokenIn", "tokenOut", "amountIn"]


def test_the_default_list_stays_small():
    listing = [(description(tool, DEFAULT), input_schema(tool, DEFAULT)) for tool in DEFAULT]
    assert len(json.dumps(listing)) < 18_000


def test_a_tool_writes_if_and_only_if_its_reply_is_a_trigger_or_an_operation_that_a_request_id_guards():
    for tool in DEFAULT + SAUCERSWAP:
        request, reply = tool.method.input_type.fields_by_name, tool.method.output_type.fields_by_name
        is_operation = "request_id" in request and "operation_id" in reply
        assert tool.writes == (is_operation or "trigger" in reply), tool.name
