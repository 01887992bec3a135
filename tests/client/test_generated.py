"""The client's surface against the protos and the catalogue. No service runs."""

import inspect
import pickle
import subprocess
import sys
from decimal import Decimal

import pytest

from swapgate.client import AsyncClient, CallError, Client, errors
from swapgate.client.arguments import build_request
from swapgate.client.failure import by_code
from swapgate.core.errors import Code, SwapgateError
from swapgate.v1 import discovery_pb2, router_pb2, trade_pb2, wallet_pb2

RPCS = [
    *router_pb2.DESCRIPTOR.services_by_name["RouterService"].methods,
    *discovery_pb2.DESCRIPTOR.services_by_name["DiscoveryService"].methods,
]
ONLY_FOR_THE_ROUTER = {"FlagTokens", "PriceTokens", "ResolveTokens", "WatchPools"}
TRADE = {"chain": "devnet", "token_in": "USDC", "token_out": "WETH", "amount": 5}


@pytest.mark.parametrize("client", [Client, AsyncClient])
def test_every_rpc_and_field_has_a_counterpart(client):
    methods = {name.replace("_", ""): getattr(client, name) for name in dir(client)}
    assert {rpc.name for rpc in RPCS if rpc.name.lower() not in methods} == ONLY_FOR_THE_ROUTER
    for rpc in RPCS:
        if method := methods.get(rpc.name.lower()):
            fields = [field.name for field in rpc.input_type.fields]
            assert list(inspect.signature(method).parameters) == ["self", *fields, "timeout"]
            assert inspect.iscoroutinefunction(method) == (client is AsyncClient and not rpc.server_streaming)


def test_each_code_has_a_class_of_its_own():
    raised = {code: by_code(SwapgateError(code, "why", {"limit": "5"})) for code in Code}
    assert len({type(error) for error in raised.values()} - {CallError}) == len(Code)
    copy = pickle.loads(pickle.dumps(raised[Code.ROUTING_ERROR]))
    assert (type(copy), str(copy), copy.facts) == (errors.RoutingError, "ROUTING_ERROR: why", {"limit": "5"})


def test_importing_it_is_light():
    script = "import sys, swapgate.client; print(*{name.partition('.')[0] for name in sys.modules})"
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert not loaded & {"sqlalchemy", "eth_account", "aiohttp", "lancedb", "swapgate_cli"}


def built(kind, **arguments):
    unset = {field.name: "" if field.name == "amount" else None for field in kind.DESCRIPTOR.fields}
    return build_request(kind, unset | arguments)


def test_arguments_arrive_exactly():
    digits = "1234567890123456789012.123456789012345678"
    quote = built(trade_pb2.GetQuoteRequest, amount=Decimal(digits), slippage_bps=0, routing_preference="V3")
    assert (quote.amount, quote.routing_preference) == (digits, trade_pb2.ROUTING_PREFERENCE_V3)
    assert quote.HasField("slippage_bps")
    assert not built(trade_pb2.GetQuoteRequest).HasField("slippage_bps")
    assert built(wallet_pb2.ApproveTokenRequest, amount=0).amount == "0"
    assert built(wallet_pb2.GetBalancesRequest, tokens="USDC").tokens == ["USDC"]
    claim = built(wallet_pb2.ClaimLpRewardsRequest, chain=8453, position_id=7)
    assert (claim.chain, claim.position_id) == ("8453", "7")


@pytest.mark.parametrize(
    ("method", "arguments", "start"),
    [
        ("execute_swap", TRADE | {"amount": 0.1}, "INVALID_AMOUNT: amount: a float"),
        ("execute_swap", TRADE | {"amount": True}, "INVALID_AMOUNT: amount: a bool"),
        ("approve_token", {"chain": "1", "token": "DAI", "amount": None}, "INVALID_AMOUNT"),
        ("approve_token", {"chain": "1", "token": "DAI", "amount": ""}, "INVALID_AMOUNT: amount: it is"),
        ("batch_permit2", {"chain": "1", "tokens": [{"token": "DAI", "amount": 0.1}]}, "INVALID_AMOUNT"),
        ("batch_permit2", {"chain": "1", "tokens": {"DAI": 1}}, "INVALID_ARGUMENT: tokens: each item"),
        ("get_quote", TRADE | {"slippage_bps": 0.5}, "INVALID_ARGUMENT: slippage_bps"),
        ("get_quote", TRADE | {"slippage_bps": True}, "INVALID_ARGUMENT: slippage_bps"),
        ("get_quote", TRADE | {"chain": True}, "INVALID_ARGUMENT: chain: give a str"),
        ("execute_swap", TRADE | {"request_id": 17}, "INVALID_ARGUMENT: request_id: give a str"),
        ("execute_swap", TRADE | {"skip_simulation": "false"}, "INVALID_ARGUMENT: skip_simulation"),
        ("get_quote", TRADE | {"slippage_bps": -1}, "INVALID_ARGUMENT: slippage_bps"),
        (
            "get_quote",
            TRADE | {"trade_type": "out"},
            "INVALID_ARGUMENT: trade_type: 'out' is none of exact_in",
        ),
    ],
)
def test_a_doubtful_argument_is_never_sent(tmp_path, method, arguments, start):
    with Client(*[f"unix:{tmp_path}/none"] * 2) as client, pytest.raises(CallError, match=f"^{start}"):
        getattr(client, method)(**arguments)
