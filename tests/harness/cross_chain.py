"""Two chains with every stand-in, a Stack on both, and Across's spec as a check of the fee traffic.

from tests.harness.cross_chain import cross, cross_stack  # noqa: F401

def test_it(cross):
    with cross_stack(cross, settler=False, trading_api=True) as stack:
        ...
"""

import json
from copy import copy
from functools import cache

import pytest
import yaml
from jsonschema import Draft4Validator
from jsonschema.exceptions import best_match

from swapgate_cli import dev_home
from swapgate_cli.supervisor import SERVICES
from swapgate_devnet import start_devnet
from swapgate_devnet.hosted import start_cross_chain
from swapgate_devnet.provider import put_behind
from tests.harness.shared_data import shared_path
from tests.harness.stack import Stack, _edit

_JSON = "application/json"


@pytest.fixture(scope="module")
def cross(devnet):
    """The test file's chain and `devnet-b`, joined, with no rate limits. docs/devnet.md lists the members."""
    with start_devnet(31338) as devnet_b, start_cross_chain(devnet, devnet_b) as joined:
        joined.hosted.api.requests_per_second = joined.hosted_b.api.requests_per_second = None
        yield joined


@pytest.fixture
def open_intents(cross):
    """`cross`, whose order server, solver and keeper get back their defaults after the test."""
    parties = (cross.order_server, cross.solver, cross.keeper)
    defaults = [{key: copy(value) for key, value in vars(each).items() if key[0] != "_"} for each in parties]
    yield cross
    cross.order_server.recover()
    for party, values in zip(parties, defaults, strict=True):
        vars(party).update(values)
    cross.solver.start()
    cross.keeper.start()


def cross_stack(
    cross, services=SERVICES, *, settler=True, trading_api=False, providers=(), providers_b=(), **options
):
    """A Stack on both chains. Its other options are laid over these settings and the dev policy.

    Without `settler` neither chain has an origin settler. With `trading_api` the router has the API's key.
    `providers` stand before `devnet`, and `providers_b` before `devnet-b`.
    """
    own = {key: options.pop(key, None) for key in ("chain", "settings", "policy")}

    def settings(table):
        table["chains"] = cross.chain_tables()
        for devnet, before in zip(cross.chains, (providers, providers_b), strict=True):
            if before:
                put_behind(table["chains"][devnet.name], devnet, before)
        table["router"] = table.get("router", {}) | cross.router_table()
        if trading_api:
            table["router"] |= {"trading_api_key": cross.api.key, "trading_api_requests_per_second": 1000}
        if not settler:
            for chain in table["chains"].values():
                del chain["origin_settler"]
        _edit(table["chains"]["devnet"], own["chain"])
        _edit(table, own["settings"])

    def policy(table):
        (table["chains"]["devnet-b"],) = dev_home.dev_policy(cross.devnet_b)["chains"].values()
        _edit(table, own["policy"])

    return Stack(cross.devnet, services, settings=settings, policy=policy, **options)


def check_fee_traffic(fees):
    """Assert that every request to the fee endpoint and every reply fits the spec. Returns how many."""
    log = list(fees.log)
    for recorded in log:
        request, reply = recorded.request, recorded.reply
        assert request.path in across_spec()["paths"], f"the API has no {request.path}"
        operation = across_spec()["paths"][request.path][request.method.lower()]
        parameters = {each["name"]: each for each in operation["parameters"]}
        assert {name for name, each in parameters.items() if each["required"]} <= set(request.query)
        for name in request.query:
            assert name in parameters, f"{request.path} has no parameter {name}"
            schema, text = parameters[name]["schema"], request.parameter(name)
            _validate(text if schema.get("type") == "string" else json.loads(text), schema, name)
        if reply:
            # The spec lists 400 and 500 only, and says nothing of keys or rate limits.
            name = "AcrossApiError" if reply.status != 200 else None
            schema = _ref(name) if name else operation["responses"]["200"]["content"][_JSON]["schema"]
            _validate(reply.body, schema, f"the reply of {request.path}")
    return len(log)


@cache
def across_spec():
    """The saved spec. Where a schema and its example disagree on a type, either is allowed."""
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    document = yaml.load(shared_path("across-legacy.openapi.yaml").read_bytes(), loader)
    schemas, paths = document["components"]["schemas"], document["paths"]
    schemas["ChainId"]["enum"] += [31337, 31338]
    fees, route = schemas["SuggestedFees"], schemas["AvailableRoute"]
    for field in (
        fees["properties"]["exclusivityDeadline"],
        route["properties"]["originChainId"],
        route["properties"]["destinationChainId"],
    ):
        field["type"] = ["string", "integer"]
    # No field is marked as required, so an empty reply would pass.
    fees["required"] = sorted(fees["properties"].keys() - {"expectedFillTimeSec"})
    for schema in (route, schemas["AcrossApiError"], schemas["TransferLimits"]):
        schema["required"] = list(schema["properties"])
    routes = paths["/available-routes"]["get"]["responses"]["200"]["content"][_JSON]
    routes["schema"] = {"type": "array", "items": _ref("AvailableRoute")}
    integrator = {"type": "string", "pattern": "^0x[0-9a-fA-F]{4}$"}
    for path in ("/suggested-fees", "/available-routes"):
        paths[path]["get"]["parameters"].append(
            {"name": "integratorId", "required": False, "schema": integrator}
        )
    return document


def _ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


def _validate(value, schema, what):
    validator = Draft4Validator({"allOf": [schema], "components": across_spec()["components"]})
    error = best_match(validator.iter_errors(value))
    assert error is None, f"{what}, at {error.json_path}: {error.message[:300]}"
