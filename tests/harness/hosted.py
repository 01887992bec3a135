"""The hosted stand-ins as a fixture, and the Trading API's spec as a check of what passed through them.

A test module takes the fixture with `from tests.harness.hosted import hosted  # noqa: F401`.
"""

import json
from contextlib import contextmanager
from functools import cache

import pytest
from jsonschema import Draft4Validator
from jsonschema.exceptions import best_match

from swapgate.protocols import uniswapx
from swapgate_devnet.hosted import start_hosted
from tests.harness.shared_data import load_json

_LATER_404S = [
    "NoRouteFoundError",
    "UnsupportedTokenError",
    "UnsupportedChainError",
    "UniswapXNotSupportedOnChainError",
    "UpstreamTimeoutError",
]
_QUOTES = {
    "CLASSIC": "ClassicQuote",
    "WRAP": "WrapUnwrapQuote",
    "UNWRAP": "WrapUnwrapQuote",
    "DUTCH_V2": "DutchQuoteV2",
    "DUTCH_V3": "DutchQuoteV3",
    "PRIORITY": "PriorityQuote",
    "BRIDGE": "BridgeQuote",
    "CHAINED": "ChainedQuote",
}
_JSON = "application/json"


@pytest.fixture(scope="module")
def hosted(devnet):
    """The stand-ins on the test file's chain."""
    with start_hosted(devnet) as services:
        yield services


@contextmanager
def later(seconds, *chains):
    """The chains' clocks run ahead for a while. What has only expired comes to life again afterwards."""
    try:
        for chain in chains:
            chain.rpc("evm_increaseTime", seconds)
            chain.mine()
        yield
    finally:
        for chain in chains:
            chain.follow_wall_clock()
            chain.mine()


def posted_order(hosted, order_id):
    """An order of the stand-ins' book, as Swapgate's own codec reads it."""
    order = hosted.book.orders[order_id].order
    return uniswapx.decode_order(order.type, order.encoded)


def check_traffic(api):
    """Assert that every request to the API's stand-in and every reply fits the spec. Returns how many."""
    log = list(api.log)
    for recorded in log:
        check_request(recorded.request)
        if recorded.reply:
            check_reply(recorded.request, recorded.reply)
    return len(log)


def check_request(request):
    operation = _operation(request)
    assert request.headers.get("x-api-key"), "x-api-key is missing"
    assert request.headers.get("accept") == _JSON
    parameters = {each["name"]: each for each in map(_resolved, operation.get("parameters", ()))}
    headers = {name: value for name, value in request.headers.items() if name in parameters}
    for name, text in ({name: request.parameter(name) for name in request.query} | headers).items():
        assert name in parameters, f"{request.path} has no parameter {name}"
        schema = _resolved(parameters[name]["schema"])
        convert = {"array": lambda text: text.split(","), "number": json.loads, "boolean": json.loads}
        _validate(convert.get(schema.get("type"), str)(text), schema, name)
    if request.method != "GET":
        assert request.headers.get("content-type") == _JSON
        body, schema = (
            json.loads(request.body),
            _resolved(operation["requestBody"]["content"][_JSON]["schema"]),
        )
        _validate_body(body, schema | {"additionalProperties": False}, f"the request to {request.path}")


def check_reply(request, reply):
    # The key is checked on every path, though the spec lists 401 for some only.
    responses = {"401": {"$ref": "#/components/responses/Unauthorized401"}} | _operation(request)["responses"]
    if request.path.startswith("/plan/"):  # the guide has it, with no body of its own
        responses["403"] = responses["400"]
    assert str(reply.status) in responses, f"{request.path} never gives {reply.status}"
    schema = _resolved(responses[str(reply.status)])["content"][_JSON]["schema"]
    _validate_body(reply.body, schema, f"the reply of {request.path}")


@cache
def spec():
    """The saved spec, with the changes announced since and its own slips mended."""
    document = load_json("trading-api.openapi.json")
    schemas = document["components"]["schemas"]

    def ref(name):
        return {"$ref": f"#/components/schemas/{name}"}

    def one_of_fields(*names):
        return [{"required": [name]} for name in names]

    schemas["Err404"]["properties"]["errorCode"]["enum"] += _LATER_404S
    schemas["QuoteResponse"]["properties"] |= {
        "swapTransaction": ref("TransactionRequest"),
        "swapGasFee": ref("gasFee"),
    }
    schemas["UniversalRouterVersion"]["enum"] = ["2.1.2", "2.2.0"]
    ids = [*schemas["ChainId"]["enum"], 31337, 31338]
    schemas["ChainId"] = {"enum": [*ids, *map(str, ids)]}
    for levels in (schemas["Urgency"]["oneOf"][0], schemas["UrgencyWithOverrides"]["properties"]["level"]):
        levels["enum"] = [level.upper() for level in levels["enum"]]
    _mend(schemas)
    schemas["QuoteRequest"]["oneOf"] = one_of_fields("slippageTolerance", "autoSlippage")
    schemas["CreateSwapRequest"]["dependencies"] = {"signature": ["permitData"], "permitData": ["signature"]}
    for name in ("approval", "cancel"):
        schemas["ApprovalResponse"]["properties"][name] = {
            "anyOf": [{"type": "null"}, ref("TransactionRequest")]
        }
    schemas["V4PoolInRoute"]["properties"]["address"] = ref("TransactionHash")  # a pool id has 32 bytes too
    for version in (2, 3, 4):
        schemas[f"V{version}PoolInRoute"]["properties"]["type"] = {"enum": [f"v{version}-pool"]}
    bridges = {"required": ["destinationChainId"]}
    schemas["CreateSwapRequest"]["properties"]["quote"] = {  # a wrap has a subset of a classic quote's fields
        "anyOf": [{"allOf": [ref("ClassicQuote")], "not": bridges}, {"allOf": [ref("BridgeQuote"), bridges]}]
    }
    return document


def _mend(node):
    """Rewrite as JSON Schema what OpenAPI spells otherwise, and what no real answer could satisfy."""
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        _mend(child)
    if not isinstance(node, dict):
        return
    if node.get("nullable") is True and "type" in node:
        node["type"] = [node["type"], "null"]
    if "oneOf" in node:  # its alternatives overlap; `_validate_body` picks a quote's by the routing
        node["anyOf"] = node.pop("oneOf")
    if isinstance(node.get("required"), list) and "properties" in node:  # some name fields that do not exist
        node["required"] = [name for name in node["required"] if name in node["properties"]]
    node.pop("multipleOf", None)  # of 0.01, which floats cannot test


def _operation(request):
    path = "/plan/{planId}" if request.path.startswith("/plan/") else request.path
    assert path in spec()["paths"], f"the API has no {path}"
    return spec()["paths"][path][request.method.lower()]


def _resolved(node):
    while "$ref" in node:
        _, _, group, name = node["$ref"].split("/")
        node = spec()["components"][group][name]
    return node


def _validate_body(body, schema, what):
    _validate(body, schema, what)
    if "routing" in body:
        _validate(body["quote"], {"$ref": f"#/components/schemas/{_QUOTES[body['routing']]}"}, what)


def _validate(value, schema, what):
    validator = Draft4Validator({"allOf": [schema], "components": spec()["components"]})
    error = best_match(validator.iter_errors(value))
    assert error is None, f"{what}, at {error.json_path}: {error.message[:300]}"
