"""The three services on TCP: discovery with tokens, the router with TLS too, the signer with mutual TLS."""

import json
import os
import signal
from importlib import import_module
from pkgutil import iter_modules

import grpc
import pytest
from google.protobuf.message_factory import GetMessageClass
from grpc_health.v1.health_pb2 import HealthCheckResponse
from grpc_reflection.v1alpha import reflection_pb2

from swapgate import v1
from swapgate.core.addresses import checksummed
from swapgate.core.errors import SwapgateError
from swapgate.core.permissions import PERMISSIONS
from swapgate.core.request_ids import make_up_id
from swapgate.runtime.disk import write_durably
from swapgate.runtime.relay import check_health
from swapgate.runtime.statuses import from_rpc_error
from swapgate.v1 import operation_pb2 as ops
from swapgate.v1 import signer_pb2, swap_pb2, trade_pb2, wallet_pb2
from swapgate.v1.router_pb2_grpc import RouterServiceStub
from swapgate.v1.signer_pb2_grpc import SignerServiceStub
from swapgate_cli import dev_home
from swapgate_cli.checkup.access import check_ways_in
from swapgate_cli.key_editor import KeyEditor
from tests.access.site import channel_to, issue, router_as
from tests.harness.commands import invoke
from tests.harness.processes import free_addresses, is_running
from tests.harness.stack import Stack, refused, run_cli, wait_for
from tests.harness.trading import new_id, no_mining, start_swap, status, swap_request

METHODS = [
    method
    for module in iter_modules(v1.__path__)
    if module.name.endswith("_pb2")
    for service in import_module(f"swapgate.v1.{module.name}").DESCRIPTOR.services_by_name.values()
    for method in service.methods
]
REFLECTION = reflection_pb2.DESCRIPTOR.services_by_name["ServerReflection"].methods[0]
PLACES = {
    "DiscoveryService": "discovery",
    "RouterService": "router",
    "SignerService": "signer",
    "SignerAdminService": "admin",
}
TRADE = {"chain": "devnet", "token_in": "USDC", "token_out": "WETH", "amount": "500"}
TOKENS = {}


@pytest.fixture(scope="module")
def stack(devnet):
    def prepare(home):
        KeyEditor(home).create("other", dev_home.PASSPHRASE, dev_home.CHEAP_COST)
        invoke(home, "certs", "issue")
        issue(home, "router", "router", "--file", home / "router/discovery.token")
        TOKENS["router"] = (home / "router/discovery.token").read_text().strip()
        TOKENS.update(read=issue(home, "reader", "read"), trade=issue(home, "trader"))
        TOKENS["alice"] = issue(home, "alice", "trade", "--wallet", "dev")
        TOKENS["bob"] = issue(home, "bob", "trade", "--wallet", "other")

    names = ("discovery", "router", "signer")
    settings = {name: {"listen": each} for name, each in zip(names, free_addresses(3), strict=True)}
    settings["router"]["tls"] = True
    with Stack(devnet, settings=settings | {"drain_seconds": 120}, prepare=prepare) as stack:
        yield stack


@pytest.fixture(scope="module")
def alice(stack):
    with router_as(stack, TOKENS["alice"]) as router:
        yield router


@pytest.fixture(scope="module")
def bob(stack):
    with router_as(stack, TOKENS["bob"]) as router:
        yield router


def path_of(method):
    return f"/{method.containing_service.full_name}/{method.name}"


def call(channel, method, metadata=None):
    """With an empty request, in the RPC's own style."""
    kind = "_".join(
        "stream" if each else "unary" for each in (method.client_streaming, method.server_streaming)
    )
    request = iter([b""]) if method.client_streaming else b""
    reply = getattr(channel, kind)(path_of(method))(request, timeout=60, metadata=metadata)
    return list(reply) if method.server_streaming else reply


def outcome(channel, method):
    try:
        call(channel, method)
    except grpc.RpcError as error:
        return from_rpc_error(error, "service").code.name
    return "OK"


def test_every_rpc_has_a_row_and_every_row_an_rpc():
    assert set(PERMISSIONS) == set(map(path_of, [*METHODS, REFLECTION]))


@pytest.mark.parametrize("method", METHODS, ids=lambda method: method.name)
def test_every_rpc_refuses_a_missing_wrong_or_under_scoped_token(stack, method):
    place = PLACES[method.containing_service.name]
    shown = {"certificate": stack.settings.certificate("router")} if place == "signer" else {}
    with channel_to(stack, place, **shown) as channel:
        if place in ("discovery", "router"):
            with refused("UNAUTHENTICATED"):
                call(channel, method)
        for header in (f"Bearer {TOKENS['trade'][:-1]}", TOKENS["trade"], "Bearer "):
            with refused("UNAUTHENTICATED") as caught:
                call(channel, method, [("authorization", header)])
            assert "sgt_" not in caught.message

    # What each scope may do is worked out here from the API's shape, and not read from the table.
    fields = method.input_type.fields_by_name
    is_trade = method.name in ("CancelOperation", "CancelTrigger", "AcknowledgeAnswer") or {
        "request_id",
        "wallet",
    } <= set(fields)
    if place == "discovery":
        routers_own = ("WatchPools", "ResolveTokens", "FlagTokens", "PriceTokens")
        allowed = {"router"} if method.name in routers_own else {"read", "trade"}
        allowed |= {"router"} if method.name in ("FindToken", "ResolveToken") else set()
    elif place == "router":
        allowed = {"trade"} if is_trade and method.name != "BuildSwap" else {"read", "trade"}
    else:
        allowed = set()
    for scope in ("read", "trade", "router"):
        with channel_to(stack, place, TOKENS[scope], **shown) as channel:
            code = outcome(channel, method)
        assert code in (
            {"OK", "INVALID_ARGUMENT", "CHAIN_NOT_SUPPORTED"} if scope in allowed else {"PERMISSION_DENIED"}
        )


def test_the_signer_takes_only_a_routers_certificate(stack, tmp_path):
    for holder in ("discovery", "signer"):
        with channel_to(stack, "signer", certificate=stack.settings.certificate(holder)) as channel:
            for method in (each for each in METHODS if each.containing_service.name == "SignerService"):
                assert outcome(channel, method) == "PERMISSION_DENIED"
    (tmp_path / "swapgate.toml").touch()
    invoke(tmp_path, "certs", "issue", "router")
    foreign = tmp_path / "router/tls.crt", tmp_path / "router/tls.key"
    for changes in ({"certificate": None}, {"certificate": foreign}, {"ca_file": None}):
        with channel_to(stack, "signer", **changes) as channel, pytest.raises(grpc.RpcError) as raised:
            SignerServiceStub(channel).ListWallets(signer_pb2.ListWalletsRequest(), timeout=60)
        assert raised.value.code() is grpc.StatusCode.UNAVAILABLE
    with channel_to(stack, "router", ca_file=tmp_path / "certs/ca.crt") as channel:
        with pytest.raises(grpc.RpcError) as raised:
            check_health(channel, 60)
        assert "TLS failed" in from_rpc_error(raised.value, "router").message


def test_health_needs_no_token_and_reflection_needs_one(stack):
    for service in ("discovery", "router", "signer"):
        assert invoke(stack.home, "health", service, "--timeout", 60) == "SERVING\n"
    with channel_to(stack, "router") as bare, channel_to(stack, "router", TOKENS["read"]) as known:
        assert (outcome(bare, REFLECTION), outcome(known, REFLECTION)) == ("UNAUTHENTICATED", "OK")
    assert {finding.level for finding in check_ways_in(stack.settings)} == {"ok"}


def test_an_agent_needs_only_variables(stack, tmp_path):
    variables = {
        "SWAPGATE_HOME": str(tmp_path / "none"),
        "SWAPGATE_ROUTER__ADDRESS": stack.address("router"),
        "SWAPGATE_CLIENT__CA_FILE": str(stack.home / "certs/ca.crt"),
        "SWAPGATE_CLIENT__TOKEN": TOKENS["read"],
    }
    assert run_cli("health", "router", "--timeout", 60, env=variables).returncode == 0
    done = run_cli("ops", "--json", env=variables)
    assert done.returncode == 0 and "operations" in json.loads(done.stdout), done.stderr


def test_a_token_names_the_agent_and_its_only_wallet_is_the_default(stack, alice, bob):
    request = swap_request(request_id=new_id())
    done = alice.ExecuteSwap(request, metadata=[("swapgate-agent", "bob")], timeout=120)
    found = alice.GetOperation(ops.GetOperationRequest(operation_id=done.operation_id)).operation
    assert (status(found), found.agent, found.wallet) == ("SUCCESS", "alice", checksummed(stack.wallet))
    assert alice.ExecuteSwap(request).operation_id == done.operation_id
    other = checksummed(KeyEditor(stack.home).addresses()["other"])
    assert bob.GetBalances(wallet_pb2.GetBalancesRequest(chain="devnet")).wallet == other
    assert bob.CheckAllowance(wallet_pb2.CheckAllowanceRequest(chain="devnet", token="USDC")).owner == other
    with refused("SAFETY_INSUFFICIENT_BALANCE") as caught:
        bob.ExecuteSwap(swap_request())
    assert [each.operation_id for each in bob.ListOperations(ops.ListOperationsRequest()).operations] == [
        caught.facts["operation_id"]
    ]


def test_no_rpc_takes_another_wallet_by_any_name(stack, bob):
    tried = set()
    for method in (each for each in METHODS if each.containing_service.name == "RouterService"):
        for field in {"wallet", "owner", "sender"} & set(method.input_type.fields_by_name):
            for text in ("dev", " DEV ", stack.wallet, checksummed(stack.wallet), "0.0.1234"):
                request = GetMessageClass(method.input_type)(**{field: text})
                with refused("PERMISSION_DENIED"):
                    reply = getattr(bob, method.name)(request)
                    next(reply)
            tried.add(method.name)
    assert {"GetBalances", "GetLimits", "CheckAllowance", "ListOperations", "WatchQuote"} <= tried


def test_another_agents_operation_neither_shows_nor_replays(stack, alice, bob):
    request = wallet_pb2.SignPermit2Request(chain="devnet", token="USDC", amount="5", request_id=new_id())
    signed = alice.SignPermit2(request, timeout=120)
    assert signed.signature
    for key in ({"operation_id": signed.operation_id}, {"request_id": request.request_id}):
        with refused("NOT_FOUND"):
            bob.GetOperation(ops.GetOperationRequest(**key))
        with refused("NOT_FOUND"):
            next(bob.WatchOperation(ops.WatchOperationRequest(**key)))
        with refused("NOT_FOUND"):
            bob.CancelOperation(ops.CancelOperationRequest(**key))
    assert not bob.ListOperations(ops.ListOperationsRequest(agent="alice")).operations

    with router_as(stack, TOKENS["trade"]) as every_wallet:
        for router in (bob, every_wallet):
            with refused("SAFETY_NONCE_CONFLICT") as caught:
                router.SignPermit2(request)
            assert signed.operation_id not in f"{caught.message} {caught.facts} {caught.detail}"


def test_only_its_own_token_takes_over_or_acknowledges_an_operation(stack, alice):
    def sign(router):
        fields = {"chain": "devnet", "token": "USDC", "amount": "7", "wallet": "dev"}
        return router.SignPermit2(
            wallet_pb2.SignPermit2Request(**fields, request_id=make_up_id()), timeout=120
        )

    lost = sign(alice).operation_id
    with router_as(stack, TOKENS["trade"]) as every_wallet:
        assert not sign(every_wallet).replayed
        every_wallet.GetOperation(ops.GetOperationRequest(operation_id=lost))
        with refused("PERMISSION_DENIED"):
            every_wallet.AcknowledgeAnswer(ops.AcknowledgeAnswerRequest(operation_id=lost))
    assert sign(alice).operation_id == lost


def test_a_name_that_lost_a_wallet_gets_no_replay_of_it(stack):
    request = wallet_pb2.SignPermit2Request(chain="devnet", token="DAI", amount="5", request_id=new_id())
    with router_as(stack, issue(stack.home, "carol", "trade", "--wallet", "dev")) as before:
        assert before.SignPermit2(request, timeout=120).signature
    invoke(stack.home, "auth", "revoke", "carol")
    token = issue(stack.home, "carol", "trade", "--wallet", "other")
    with router_as(stack, token) as after, refused("SAFETY_NONCE_CONFLICT"):
        after.SignPermit2(request)


def test_a_token_of_no_known_wallet_sees_nothing(stack):
    token, file = issue(stack.home, "erin", "trade", "--wallet", "other"), stack.home / "auth/tokens.json"
    table = json.loads(file.read_text())
    table["tokens"][-1]["wallets"] = ["gone"]
    write_durably(file, json.dumps(table).encode(), 0o644)  # half a file would end the router's own stream
    with router_as(stack, token) as router:
        assert not router.ListOperations(ops.ListOperationsRequest()).operations
        with refused("PERMISSION_DENIED"):
            router.ExecuteSwap(swap_request())


def test_revoking_ends_a_stream_without_a_restart(stack):
    with router_as(stack, issue(stack.home, "dave", "read")) as router:
        quotes = router.WatchQuote(swap_pb2.WatchQuoteRequest(**TRADE), timeout=60)
        assert next(quotes).quote_id
        invoke(stack.home, "auth", "revoke", "dave")
        with refused("UNAUTHENTICATED"):
            router.GetQuote(trade_pb2.GetQuoteRequest(**TRADE))
        with refused("UNAUTHENTICATED"):
            list(quotes)


def test_sigterm_drains_a_swap(stack, alice):
    with channel_to(stack, "router", TOKENS["alice"]) as channel:
        view = type("View", (), {"router": RouterServiceStub(channel), "devnet": stack.devnet})
        quotes = alice.WatchQuote(swap_pb2.WatchQuoteRequest(**TRADE), timeout=60)
        next(quotes)
        with no_mining(stack.devnet):
            swap, _, _ = start_swap(view)
            os.kill(stack.pids["router"], signal.SIGTERM)
            wait_for(lambda: check_health(channel, 60).status == HealthCheckResponse.NOT_SERVING)
            with refused("UPSTREAM_UNAVAILABLE"):
                list(quotes)
            with refused("UPSTREAM_UNAVAILABLE"):
                alice.GetQuote(trade_pb2.GetQuoteRequest(**TRADE))
            with pytest.raises(SwapgateError, match="shutting down"):
                invoke(stack.home, "health", "router", "--timeout", 60)
            assert not swap.done()
        wait_for(lambda: stack.devnet.rpc("evm_mine") and swap.done())
        assert status(swap.result()) == "SUCCESS"
    wait_for(lambda: not is_running(stack.pids["router"]), "the router to end")
    stack.stop("router", "discovery", "signer")
    assert stack.cli("health", "router").returncode == 1
    for service in ("discovery", "router", "signer"):
        assert "sgt_" not in stack.log(service) and "Traceback" not in stack.log(service)
