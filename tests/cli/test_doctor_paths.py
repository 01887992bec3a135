"""What `doctor` says of the cross-chain paths."""

# ruff: noqa: F811
import asyncio
import json

import pytest

from swapgate_cli.checkup.cross_chain import check_cross_chain
from swapgate_cli.checkup.home import check_home
from swapgate_devnet.devnet import CLOSED_PORT
from tests.harness.cross_chain import cross, cross_stack, open_intents  # noqa: F401
from tests.harness.stack import Stack

BOTH_WAYS = "From devnet to devnet-b, and devnet-b to devnet"
NOWHERE = "0x" + "12" * 20
NO_KEYS = {"router": {"across_api_key": None, "across_integrator_id": None}}


@pytest.fixture(autouse=True)
def as_in_production(open_intents, monkeypatch):
    monkeypatch.setattr(open_intents.fees, "needs_credentials", True)


def findings(stack):
    return asyncio.run(check_cross_chain(stack.settings, check_home(stack.settings).policy))


def examine(cross, **options):
    """Each check's findings, as lines."""
    lines = {}
    with cross_stack(cross, [], **options) as stack:
        for each in findings(stack):
            lines.setdefault(each.check, []).append(f"{each.level} {each.detail} {each.fix}".strip())
    return lines


def has(line, level, *parts):
    return line.startswith(level) and all(part in line for part in parts)


def test_with_every_key_each_service_is_asked_for_a_quote_each_way(cross):
    asked = ((cross.order_server, "/api/v1/integrator/quote/request"), (cross.fees, "/suggested-fees"))
    asked += ((cross.hosted.api, "/quote"), (cross.hosted_b.api, "/quote"))
    before = [len(service.received(path)) for service, path in asked]
    found = examine(cross, trading_api=True)
    assert found.pop("paths") == [f"ok {BOTH_WAYS}: open-intents, across, erc7683, trading-api."]
    assert list(found.values()) == [[f"ok {BOTH_WAYS}: It works, and quotes USDC."]] * 4
    after = [len(service.received(path)) for service, path in asked]
    assert [now - then for now, then in zip(after, before, strict=True)] == [2, 2, 1, 1]


def test_with_no_key_open_intents_works_and_the_others_say_what_they_lack(cross):
    with cross_stack(cross, [], settler=False, settings=NO_KEYS) as stack:
        done = stack.cli("doctor", "--json")
    assert done.returncode == 0
    everything = json.loads(done.stdout)["findings"]
    found = {
        f["check"]: f"{f['level']} {f['detail']} {f['fix']}"
        for f in everything
        if f["section"] == "cross-chain"
    }
    assert found["paths"] == f"ok {BOTH_WAYS}: open-intents. "
    assert has(found["across"], "ok", "not set up", "HTTP 401", "No key is set", "router.across_api_key")
    assert has(found["erc7683"], "ok", "not set up", "has no origin_settler", "HTTP 401")
    assert has(found["trading-api"], "ok", "not set up", "router.trading_api_key")
    assert [f["level"] for f in everything if f["check"] == "open_intents"] == ["ok", "ok"]
    assert "127.0.0.1" not in str(found)


def test_across_works_with_no_key_where_its_service_wants_none(cross, monkeypatch):
    monkeypatch.setattr(cross.fees, "needs_credentials", False)
    assert examine(cross, settings=NO_KEYS)["paths"] == [f"ok {BOTH_WAYS}: open-intents, across, erc7683."]


def test_an_older_policy_with_no_key_is_told_to_list_the_bridge_that_would_work(cross):
    found = examine(cross, settings=NO_KEYS, policy={"bridges": None})
    assert has(found["paths"][0], "warning", BOTH_WAYS, "None works")
    assert has(found["open-intents"][0], "warning", "does quote USDC", 'add "open-intents" to bridges')
    assert has(found["across"][0], "warning", "No key is set")


def test_every_path_through_across_needs_it_in_the_policy(cross):
    found = examine(cross, trading_api=True, policy={"bridges": ["open-intents"]})
    assert found["paths"] == [f"ok {BOTH_WAYS}: open-intents."]
    assert all(has(found[path][0], "ok", 'lack "across"') for path in ("across", "erc7683", "trading-api"))


def test_a_chain_that_the_policy_lacks_has_no_path(cross):
    found = examine(cross, policy={"chains": {"devnet-b": None}})
    assert has(found["paths"][0], "warning", BOTH_WAYS)
    assert has(found["open-intents"][0], "warning", "The policy has no [chains.devnet-b]")


@pytest.mark.parametrize(
    ("chain", "path", "way", "cause"),
    [
        ({"open_intents": {"escrow": NOWHERE}}, "open-intents", "From devnet to devnet-b:", "escrow"),
        (
            {"open_intents": {"output_settler": NOWHERE}},
            "open-intents",
            "From devnet-b to devnet:",
            "settler",
        ),
        ({"origin_settler": NOWHERE}, "erc7683", "From devnet to devnet-b:", "origin_settler"),
        ({"spoke_pool": NOWHERE}, "across", BOTH_WAYS, "spoke_pool"),
    ],
)
def test_a_contract_with_no_code_stops_the_directions_that_need_it(cross, chain, path, way, cause):
    (broken,) = [line for line in examine(cross, chain=chain)[path] if line.startswith("warning")]
    assert has(broken, "warning", way, "no code", cause)


def test_a_chain_without_the_contracts_is_not_asked_about(cross):
    before = len(cross.order_server.log)
    found = examine(cross, chain={"open_intents": None})
    assert has(found["open-intents"][0], "ok", "not set up", "devnet has no open_intents")
    assert len(cross.order_server.log) == before


def test_a_dead_node_is_named(cross):
    found = examine(cross, chain={"rpc_urls": [CLOSED_PORT]})
    assert has(found["open-intents"][0], "warning", "devnet's node does not answer")


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda server: server.fail(500), "HTTP 500"),
        (lambda server: server.symbols.clear(), "USDC or USDT or ETH"),
        (lambda server: server.rewrite(lambda _: b"<html>"), "malformed"),
        (lambda server: server.alter("settler"), "settler"),
    ],
)
def test_the_order_server_must_give_a_usable_quote(cross, fault, cause):
    fault(cross.order_server)
    found = examine(cross)
    assert found["paths"] == [f"ok {BOTH_WAYS}: across, erc7683."]
    assert has(found["open-intents"][0], "warning", "does not work", cause)


def test_another_token_is_tried_where_solvers_quote_no_usdc(cross):
    cross.order_server.symbols = ["ETH"]
    assert examine(cross)["open-intents"] == [f"ok {BOTH_WAYS}: It works, and quotes ETH."]


@pytest.mark.parametrize(
    ("router", "path", "cause"),
    [
        ({"across_api_key": "wrong-key"}, "across", "HTTP 401"),
        ({"across_integrator_id": "0x0001"}, "across", "HTTP 403"),
        ({"across_integrator_id": None}, "across", "only one is set"),
        ({"trading_api_key": "wrong-key"}, "trading-api", "router.trading_api_key"),
    ],
)
def test_a_refused_key_is_a_warning_and_is_not_shown(cross, router, path, cause):
    found = examine(cross, settings={"router": router})
    assert has(found[path][0], "warning", cause)
    assert "wrong-key" not in str(found)


@pytest.mark.parametrize(("router", "causes"), [({}, []), ({"across_api_key": "key"}, ["no two chains"])])
def test_one_chain_has_no_paths(devnet, router, causes):
    with Stack(devnet, [], settings={"router": router}) as stack:
        assert all(cause in each.detail for each, cause in zip(findings(stack), causes, strict=True))
