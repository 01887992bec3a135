"""Swaps with a Trading API key: the better route wins, and no altered answer is signed."""

import time

import pytest

from swapgate.protocols import permit2
from swapgate.v1 import signer_admin_pb2, swap_pb2, trade_pb2
from swapgate_devnet.hosted.terms import LIES
from tests.harness.hosted import check_traffic, hosted  # noqa: F401
from tests.harness.stack import refused
from tests.harness.trading import (
    EXACT_OUT,
    balances,
    ended,
    forget_allowances,
    new_id,
    operation,
    quote,
    settled_quote,
    status,
    steps,
    swap,
)
from tests.router.venues.trading_api.trades import (
    API,
    OURS,
    hosted_stack,
    let_api_win,
    raw,
    restart_with_patience,
    wei,
)


@pytest.fixture(scope="module")
def stack(devnet, hosted):  # noqa: F811
    with hosted_stack(devnet, hosted, limits={"approval_above_usd": 550}) as services:
        services.hosted = hosted
        yield services


@pytest.fixture(autouse=True)
def api(stack):
    stack.hosted.recover()
    stack.hosted.quotes.prefer_orders, stack.hosted.quotes.order_bonus_bps = False, 0
    stack.hosted.api.log.clear()
    stack.reset()
    return stack.hosted.api


def test_a_classic_swap_goes_through_the_api_with_our_own_allowances(stack, devnet, api):
    let_api_win(stack.hosted)
    forget_allowances(devnet, "USDC")
    before, request_id = balances(devnet, "USDC", "WETH"), new_id()
    reply = swap(stack, request_id=request_id)

    assert (reply.source, reply.routing, reply.gasless) == (API, trade_pb2.ROUTING_CLASSIC, False)
    assert balances(devnet, "USDC", "WETH") == [before[0] - 500 * 10**6, before[1] + raw(reply.token_out)]
    assert reply.route and reply.safety_checks.simulation_passed
    assert steps(operation(stack, request_id)) == [("approval", "DONE"), ("permit", "DONE"), ("swap", "DONE")]
    contracts, tx = devnet.chain.contracts, devnet.rpc("eth_getTransactionByHash", reply.tx_hash)
    assert tx["to"] == contracts.routers["2.1.2"]
    assert int(tx["gas"], 16) > reply.gas_used * 1.15
    usdc = devnet.tokens["USDC"].address
    allowance = devnet.read(permit2.allowance(contracts.permit2, devnet.wallet, usdc, tx["to"]))
    assert allowance.amount < 2**128 and allowance.expiration <= time.time() + 1800

    (asked,), (built,) = api.received("/quote"), api.received("/swap")
    assert (asked.json["slippageTolerance"], asked.json["hooksOptions"]) == (0.5, "V4_NO_HOOKS")
    assert not {"signature", "permitData"} & built.json.keys()
    assert api.received("/check_approval")


@pytest.mark.parametrize(
    ("trade", "fields"),
    [
        (("0.1", "ETH", "USDC"), {}),
        (("300", "USDC", "ETH"), {}),
        (("0.1", "USDC", "WETH"), {"trade_type": EXACT_OUT}),
        (("0.1", "ETH", "WETH"), {}),
        (("0.1", "WETH", "ETH"), {}),
    ],
)
def test_balances_agree_with_the_reply(stack, devnet, trade, fields):
    let_api_win(stack.hosted)
    tokens = [devnet.chain.native if name == "ETH" else devnet.tokens[name] for name in trade[1:]]
    before = [devnet.balance(token, devnet.wallet) for token in tokens]
    reply = swap(stack, *trade, **fields)
    changes = [
        devnet.balance(token, devnet.wallet) - old + raw(reply.gas_cost) * token.is_native
        for token, old in zip(tokens, before, strict=True)
    ]
    assert reply.source == API
    assert changes == [-raw(reply.token_in), raw(reply.token_out)]


def test_our_requests_and_the_replies_fit_the_spec(stack, api):
    let_api_win(stack.hosted)
    swap(stack)
    swap(stack, "0.1", "USDC", "WETH", trade_type=EXACT_OUT, slippage_bps=7)
    swap(stack, "0.1", "ETH", "WETH")
    assert check_traffic(api) == 8


def test_ours_wins_when_the_api_costs_more_gas(stack, api):
    api.rewrite(lambda body: body | {"quote": body["quote"] | {"gasUseEstimate": "900000"}}, path="/quote")
    reply = swap(stack)
    assert (reply.source, reply.source_note) == (OURS, "")
    assert api.received("/quote") and not api.received("/swap")


def test_a_version_preference_does_not_ask_the_api(stack, api):
    assert quote(stack, routing_preference=trade_pb2.ROUTING_PREFERENCE_V3).source == OURS
    assert not api.log


def test_a_quote_id_makes_the_apis_own_quote(stack, api):
    let_api_win(stack.hosted)
    quoted = quote(stack)
    reply = stack.router.ExecuteSwap(swap_pb2.ExecuteSwapRequest(quote_id=quoted.quote_id), timeout=60)
    assert quoted.source == reply.source == API
    assert raw(reply.token_out) >= wei(quoted.minimum_received)
    assert len(api.received("/quote")) == 1


def test_the_apis_route_waits_for_the_operator_and_keeps_to_what_was_approved(stack, api):
    let_api_win(stack.hosted)
    request_id = new_id()
    waiting = swap(stack, "560", request_id=request_id)
    assert (status(waiting), waiting.source, stack.tap.signing_calls()) == ("AWAITING_APPROVAL", API, [])
    swap(stack, "540")  # the price moves, so the next quote's own limit is below the approved one
    stack.admin.Approve(signer_admin_pb2.ApproveRequest(id=waiting.approval_id))
    record = ended(stack, request_id)
    assert (status(record), record.swap.source) == ("SUCCESS", API)
    assert api.received("/quote")[-1].json["slippageTolerance"] < 0.5


def test_auto_takes_an_order_that_gives_more(stack, devnet):
    stack.hosted.quotes.prefer_orders, stack.hosted.quotes.order_bonus_bps = True, 10
    (before,) = balances(devnet, "WETH")
    reply = swap(stack)
    assert (reply.routing, reply.gasless) == (trade_pb2.ROUTING_DUTCH_V2, True)
    assert balances(devnet, "WETH") == [before + raw(reply.token_out)]


@pytest.mark.parametrize("fields", [{}, {"trade_type": EXACT_OUT}], ids=["in", "out"])
@pytest.mark.parametrize("lie", LIES)
def test_altered_calldata_gets_no_signature(stack, devnet, api, lie, fields):
    let_api_win(stack.hosted)
    api.alter(lie, path="/swap")
    forget_allowances(devnet, "DAI")
    settled_quote(stack, "500", "DAI", "USDC")
    with refused("SAFETY_PAYLOAD_NOT_ALLOWED") as caught:
        swap(stack, "500", "DAI", "USDC", **fields)
    assert "differs from the request" in caught.message
    assert stack.tap.signing_calls() == []


@pytest.mark.parametrize(
    ("lie", "path"),
    [(lie, "/quote") for lie in ("spender", "recipient", "chain", "amount", "router")]
    + [(lie, "/check_approval") for lie in ("spender", "chain", "router")],
)
def test_an_altered_quote_or_approval_gets_no_signature(stack, devnet, api, lie, path):
    api.alter(lie, path=path)
    let_api_win(stack.hosted)
    forget_allowances(devnet, "DAI")
    with refused("SAFETY_PAYLOAD_NOT_ALLOWED"):
        swap(stack, "500", "DAI", "USDC")
    assert stack.tap.signing_calls() == []


@pytest.mark.parametrize("data", ["", "0x", "0x12345678"])
def test_empty_or_foreign_calldata_is_refused(stack, api, data):
    let_api_win(stack.hosted)
    api.rewrite(lambda body: body | {"swap": body["swap"] | {"data": data}}, path="/swap")
    with refused("SAFETY_PAYLOAD_NOT_ALLOWED"):
        swap(stack)
    assert stack.tap.signing_calls() == []


@pytest.mark.parametrize("none", [{}, None])
def test_an_empty_permit_is_none(stack, none):
    let_api_win(stack.hosted, lambda body: body.update(permitData=none))
    assert swap(stack).source == API


def test_a_swap_that_the_checks_refuse_has_signed_nothing(stack, devnet):
    let_api_win(stack.hosted)
    forget_allowances(devnet, "DAI")
    with refused("SAFETY_SLIPPAGE_TOO_HIGH"):
        swap(stack, "500", "DAI", "USDC", slippage_bps=300)
    assert stack.hosted.api.received("/swap") and stack.tap.signing_calls() == []


@pytest.mark.parametrize(
    ("fault", "note", "requests"),
    [
        (lambda api: api.fail(401), "trading_api_key", 1),
        (lambda api: api.fail(503), "HTTP 503", 3),
        (lambda api: api.fail(404, code="NoRouteFoundError"), "no route", 1),
        (lambda api: api.lose_reply(), "cannot be reached", 1),
        (lambda api: api.rewrite(lambda _: b"<html>"), "malformed", 1),
        (lambda api: api.rewrite(lambda _: []), "malformed", 1),
        (
            lambda api: api.rewrite(lambda body: body | {"quote": body["quote"] | {"route": 7}}),
            "malformed",
            1,
        ),
        (lambda api: api.rewrite(lambda body: body | {"routing": "BRIDGE"}), "routing", 1),
        (lambda api: api.alter("chain"), "another chain", 1),
    ],
)
def test_a_quote_falls_back_to_ours_and_says_why(stack, api, fault, note, requests):
    assert quote(stack).source_note == ""
    api.log.clear()
    fault(api)
    reply = quote(stack)
    assert reply.source == OURS and note in reply.source_note
    assert len(api.log) == requests
    for secret in (api.key, api.url):
        assert secret not in reply.source_note + stack.log("router")


@pytest.mark.parametrize(("status", "code"), [(429, ""), (404, "UpstreamTimeoutError"), (500, "")])
def test_a_passing_failure_is_retried(stack, api, status, code):
    api.fail(status, times=1, code=code)
    let_api_win(stack.hosted)
    assert quote(stack).source == API
    assert len(api.log) == 2


def test_ours_steps_in_when_swap_fails(stack, api):
    let_api_win(stack.hosted)
    api.fail(503, path="/swap")
    reply = swap(stack)
    assert reply.source == OURS and "HTTP 503" in reply.source_note


def test_a_slow_api_is_left_behind_and_then_rested(stack, api, monkeypatch):
    restart_with_patience(stack, monkeypatch, 0.2)
    api.delay(60)
    assert "within 0.2 s" in swap(stack).source_note
    assert ["keeps failing" in quote(stack).source_note for _ in range(3)] == [False, False, True]
