"""Swaps with a Trading API key: the better offer wins, and our own route steps in for one that fails."""

import time
from contextlib import contextmanager
from dataclasses import replace
from fractions import Fraction

import pytest

from swapgate.protocols import erc20, permit2
from swapgate.protocols.abi import from_hex, to_hex
from swapgate.protocols.universal_router import UsePermit, V4Swap, decode_execute, encode_execute
from swapgate.v1 import signer_admin_pb2, swap_pb2, trade_pb2
from swapgate_devnet.hosted.terms import LIES
from tests.harness.heavy_market import make_heavy_market
from tests.harness.hosted import check_traffic, hosted, later, posted_order  # noqa: F401
from tests.harness.metrics import metric
from tests.harness.processes import free_addresses
from tests.harness.stack import refused, wait_for
from tests.harness.trading import (
    EXACT_OUT,
    balances,
    ended,
    forget_allowances,
    new_id,
    no_mining,
    operation,
    quote,
    settled_quote,
    status,
    steps,
    swap,
    swap_request,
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
    limits = {"approval_above_usd": 550, "allow_skip_simulation": True}
    with hosted_stack(devnet, hosted, limits=limits, metrics_listen=free_addresses(1)[0]) as services:
        services.hosted = hosted
        yield services


@pytest.fixture(autouse=True)
def api(stack):
    stack.hosted.recover()
    stack.hosted.filler.start()
    quotes = stack.hosted.quotes
    quotes.prefer_orders, quotes.order_gas, quotes.order_seconds = False, None, 300
    quotes.pools, quotes.hop_limits, quotes.floor_shortfall = list(stack.devnet.pools), False, 0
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
    assert int(built.json["permitData"]["values"]["details"]["expiration"]) == allowance.expiration
    assert built.json["signature"][2:] in tx["input"] == built.reply.body["swap"]["data"]
    assert api.received("/check_approval")
    assert swap(stack).source == API
    assert not {"signature", "permitData"} & api.received("/swap")[-1].json.keys()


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


@pytest.mark.parametrize("trade", [("500",), ("0.15",)], ids=["in", "out"])
def test_auto_takes_an_honest_order_that_is_5_bps_better(stack, devnet, api, trade):
    exact_in = trade == ("500",)
    fields = {} if exact_in else {"trade_type": EXACT_OUT}
    ours = settled_quote(stack, *trade, **fields)
    offer_orders(stack)
    quoted, before = quote(stack, *trade, **fields), balances(devnet, "USDC", "WETH")
    reply = swap(stack, *trade, **fields)

    assert (quoted.source, quoted.slippage_bps) == (API, 50)
    assert (reply.routing, reply.gasless, reply.source_note) == (trade_pb2.ROUTING_DUTCH_V2, True, "")
    assert balances(devnet, "USDC", "WETH") == [
        before[0] - raw(reply.token_in),
        before[1] + raw(reply.token_out),
    ]
    order, gas_usd = posted_order(stack.hosted, reply.order_id), Fraction(ours.estimated_gas_usd)
    if exact_in:
        floor, gas = order.outputs[0].least, raw(ours.token_out) * gas_usd / 500
        assert wei(ours.minimum_received) - gas * 1.05 <= floor < raw(quoted.token_out) * 0.995
    else:
        most = Fraction(order.input.end_amount, 10**6)
        assert Fraction(quoted.token_in.amount) * 1.005 < most <= Fraction(ours.maximum_sold) + gas_usd * 1.05


@pytest.mark.parametrize("fields", [{}, {"trade_type": EXACT_OUT}], ids=["in", "out"])
@pytest.mark.parametrize("version", [2, 3, 4])
def test_hop_limits_the_tag_and_a_floor_2_wei_low_are_signed_as_they_came(
    stack, devnet, api, version, fields
):
    quotes = stack.hosted.quotes
    quotes.pools = [pool for pool in devnet.pools if pool.version == version]
    quotes.hop_limits, quotes.floor_shortfall = True, 2
    let_api_win(stack.hosted)
    forget_permit(devnet, "USDC")
    with gas_price(devnet, 40):  # so that less gas outweighs a dearer pool
        reply = swap(stack, "0.003" if fields else "10", **fields)
    data = devnet.rpc("eth_getTransactionByHash", reply.tx_hash)["input"]
    assert (reply.source, data) == (API, api.received("/swap")[-1].reply.body["swap"]["data"])
    permit, command, *_ = decode_execute(from_hex(data), "2.1.2", 22)[0]
    assert isinstance(permit, UsePermit) and from_hex(data)[-22:].startswith(b"unix")
    assert (command.actions[0] if version == 4 else command).hop_limits


def offer_orders(stack):
    stack.hosted.quotes.prefer_orders, stack.hosted.quotes.order_bonus_bps = True, 5


def forget_permit(devnet, symbol):
    contracts, token = devnet.chain.contracts, devnet.tokens[symbol].address
    devnet.send(
        devnet.wallet, permit2.APPROVE.call(contracts.permit2, token, contracts.routers["2.1.2"], 0, 1)
    )


@contextmanager
def gas_price(devnet, gwei):
    def set_to(wei):
        devnet.rpc("anvil_setNextBlockBaseFeePerGas", hex(wei))
        devnet.mine()

    set_to(gwei * 10**9)
    try:
        yield
    finally:
        set_to(10**8)


def worse_order(stack):
    stack.hosted.quotes.order_bonus_bps = -40


def low_floor(stack):
    stack.hosted.quotes.order_gas = 10**7


def low_calldata(stack):
    stack.hosted.quotes.floor_shortfall = 10**12


def with_calldata(change):
    def edit(body):
        return body | {"swap": body["swap"] | {"data": change(body["swap"]["data"])}}

    return lambda stack: stack.hosted.api.rewrite(edit, path="/swap")


def impossible_hop(data):
    commands, deadline = decode_execute(from_hex(data), "2.1.2", 22)

    def limited(step):
        if isinstance(step, V4Swap):
            return V4Swap((limited(step.actions[0]), *step.actions[1:]))
        return (
            replace(step, hop_limits=(10**60,) * len(step.hop_limits))
            if hasattr(step, "hop_limits")
            else step
        )

    return to_hex(encode_execute([limited(command) for command in commands], deadline, "2.1.2"))


def reverting(stack):
    stack.hosted.quotes.hop_limits = True
    with_calldata(impossible_hop)(stack)


def boastful(stack):
    def double(body):
        for side in (body["quote"]["output"], *body["quote"]["aggregatedOutputs"]):
            side.update({key: str(int(side[key]) * 2) for key in ("amount", "minimumAmount") if key in side})

    let_api_win(stack.hosted, double)


def lying(lie, path):
    return lambda stack: stack.hosted.api.alter(lie, path=path)


def failing(path, status=400):
    return lambda stack: stack.hosted.api.fail(status, path=path)


def garbled(path):
    return lambda stack: stack.hosted.api.rewrite(lambda _: b"<html>", path=path)


def gone_after_the_approval(stack):
    def hook(name, _):
        if name == "SignTransaction":
            stack.hosted.api.recover()
            stack.hosted.api.fail(400)

    stack.tap.hook = hook


ALTERED = "differs from the request"
# What the API offers, what goes wrong, and the words of the note. "permit" is a route that needs one signed.
MISHAPS = {
    "a worse order": ("order", worse_order, ""),
    "an order whose floor is too low": ("order", low_floor, "bps) below the"),
    "an order whose floor is lowered": ("order", lying("minimum", "/quote"), "bps) below the"),
    "a malformed order": ("order", garbled("/quote"), "malformed"),
    "no order after the approval": ("approval", gone_after_the_approval, "HTTP 400"),
    **{f"an order with another {lie}": ("order", lying(lie, "/quote"), ALTERED) for lie in LIES[:-1]},
    **{f"a quote with another {lie}": ("permit", lying(lie, "/quote"), ALTERED) for lie in LIES[:-1]},
    **{f"calldata with another {lie}": ("permit", lying(lie, "/swap"), ALTERED) for lie in LIES},
    "an approval to another spender": ("approval", lying("spender", "/check_approval"), ALTERED),
    "calldata a little too loose": ("route", low_calldata, ALTERED),
    "no calldata after the permit": ("permit", failing("/swap", 503), "HTTP 503"),
    "empty calldata": ("route", with_calldata(lambda _: "0x"), ALTERED),
    "foreign calldata": ("route", with_calldata(lambda _: "0x12345678"), ALTERED),
    "malformed calldata": ("route", garbled("/swap"), "malformed"),
    "malformed calldata after the permit": ("permit", garbled("/swap"), "malformed"),
    "calldata that reverts": ("route", reverting, "offer was dropped"),
    "calldata that reverts after the permit": ("permit", reverting, "offer was dropped"),
    "a quote that the pools do not honour": ("route", boastful, "offer was dropped"),
}


def arrange(stack, offer):
    devnet, contracts = stack.devnet, stack.devnet.chain.contracts
    usdc = devnet.tokens["USDC"].address
    allowed = 0 if offer == "approval" else 2**255
    devnet.send(devnet.wallet, erc20.APPROVE.call(usdc, contracts.permit2, allowed))
    permitted, until = (10**10, int(time.time()) + 1000) if offer == "route" else (0, 1)
    grant = permit2.APPROVE.call(contracts.permit2, usdc, contracts.routers["2.1.2"], permitted, until)
    devnet.send(devnet.wallet, grant)
    if offer in ("order", "approval"):
        offer_orders(stack)
    else:
        let_api_win(stack.hosted)
    settled_quote(stack, routing_preference=trade_pb2.ROUTING_PREFERENCE_V3)


def assert_ours_alone(stack, reply, before, note):
    assert (status(reply), reply.source, reply.gasless) == ("SUCCESS", OURS, False)
    assert note in reply.source_note and reply.safety_checks.simulation_passed
    paid = before[0] - 500 * 10**6, before[1] + raw(reply.token_out)
    assert tuple(balances(stack.devnet, "USDC", "WETH")) == paid
    assert stack.hosted.live_orders() == []


def test_an_altered_answer_is_counted_and_a_quote_warns_of_it(stack, api):
    api.alter("recipient")
    (warning,) = quote(stack).warnings
    assert ALTERED in warning
    wait_for(lambda: metric(stack, "router", "swapgate_altered_answers_total", chain="devnet"), "the count")


@pytest.mark.parametrize("mishap", MISHAPS)
def test_auto_falls_back_to_our_route(stack, devnet, api, mishap):
    offer, befall, note = MISHAPS[mishap]
    arrange(stack, offer)
    api.recover()
    befall(stack)
    let_api_win(stack.hosted)  # a request meets only the first fault
    before, request_id = balances(devnet, "USDC", "WETH"), new_id()
    logged = stack.log("router").count("altered answer")
    reply = swap(stack, request_id=request_id)

    assert_ours_alone(stack, reply, before, note)
    assert api.received("/quote") and not api.received("/order")
    trades = [step for step in steps(operation(stack, request_id)) if step[0] in ("swap", "order")]
    assert trades == [("swap", "DONE")]
    assert len(reply.warnings) == stack.log("router").count("altered answer") - logged == (note == ALTERED)


def test_a_route_cannot_buy_a_lower_floor_by_understating_its_gas(stack, devnet, api):
    def lower(body):
        for side in (body["quote"]["output"], *body["quote"]["aggregatedOutputs"]):
            side.update(
                {key: str(int(side[key]) * 9 // 10) for key in ("amount", "minimumAmount") if key in side}
            )

    with gas_price(devnet, 40):
        ours = wait_for(lambda: float((found := quote(stack, "20")).estimated_gas_usd) > 5 and found)
        let_api_win(stack.hosted, lower)
        quoted = quote(stack, "20")
    assert wei(quoted.minimum_received) >= wei(ours.minimum_received) * 0.999
    assert quoted.source == OURS and "bps) below the" in quoted.source_note


def test_calldata_that_reverts_on_the_chain_is_followed_by_our_route(stack, devnet, api):
    arrange(stack, "route")
    reverting(stack)
    before, request_id = balances(devnet, "USDC", "WETH"), new_id()
    reply = swap(stack, request_id=request_id, skip_simulation=True)
    assert (status(reply), reply.source) == ("SUCCESS", OURS) and "reverted" in reply.source_note
    assert balances(devnet, "USDC") == [before[0] - 500 * 10**6]
    assert steps(operation(stack, request_id))[0] == ("swap", "REVERTED")
    assert "keeps failing" in quote(stack).source_note
    stack.restart("router")


def test_an_order_that_may_be_live_is_invalidated_before_our_route_is_signed(stack, devnet, api):
    arrange(stack, "order")
    stack.hosted.filler.stop()
    api.fail(400, path="/order", served=True)
    api.fail(404, path="/orders")
    before, request_id = balances(devnet, "USDC", "WETH"), new_id()
    with no_mining(devnet):
        future = stack.router.ExecuteSwap.future(swap_request(request_id=request_id), timeout=120)
        wait_for(
            lambda: (found := operation(stack, request_id)) and found.steps[1:] and found.steps[1].tx_hashes
        )
        stack.kill("router")
        future.exception()
        stack.start("router")
        assert len(stack.hosted.live_orders()) == 1
        assert steps(operation(stack, request_id)) == [("order", "PENDING"), ("invalidation", "PENDING")]
    devnet.mine()
    assert_ours_alone(stack, swap(stack, request_id=request_id), before, "was withdrawn")
    made = steps(operation(stack, request_id))
    assert (made[:2], made[-1]) == ([("order", "CANCELLED"), ("invalidation", "DONE")], ("swap", "DONE"))
    stack.restart("router")


def test_a_fill_that_beats_the_withdrawal_is_the_only_trade(stack, devnet, api):
    arrange(stack, "order")
    hosted = stack.hosted  # noqa: F811
    hosted.filler.stop()
    api.fail(400, path="/order", served=True)
    api.fail(404, path="/orders")
    stack.tap.hook = lambda *at: (
        at == ("SignTransaction", "before") and hosted.filler.fill(hosted.live_orders()[0].id)
    )
    (before,) = balances(devnet, "USDC")
    reply = swap(stack)
    assert (status(reply), reply.gasless) == ("SUCCESS", True)
    assert balances(devnet, "USDC") == [before - 500 * 10**6]


def test_an_order_that_expires_is_followed_by_our_route(stack, devnet, api):
    arrange(stack, "order")
    stack.hosted.filler.stop()
    stack.hosted.quotes.order_seconds = 60
    before = balances(devnet, "USDC", "WETH")
    future = stack.router.ExecuteSwap.future(swap_request(), timeout=120)
    wait_for(stack.hosted.live_orders)
    with later(90, devnet):
        assert_ours_alone(stack, future.result(), before, "Nobody filled")
    stack.hosted.book.orders.clear()
    stack.restart("router")


def test_an_allowance_that_ends_too_soon_is_set_beside_the_calldata(stack, devnet, api):
    arrange(stack, "route")
    request_id = new_id()
    reply = swap(stack, request_id=request_id, deadline_seconds=1500)
    assert (reply.source, steps(operation(stack, request_id))) == (
        API,
        [("approval", "DONE"), ("swap", "DONE")],
    )
    data = devnet.rpc("eth_getTransactionByHash", reply.tx_hash)["input"]
    assert data == api.received("/swap")[-1].reply.body["swap"]["data"]


def test_a_delegated_wallet_sets_its_allowance_and_asks_again(stack, devnet, api):
    arrange(stack, "permit")
    devnet.rpc("anvil_setCode", devnet.wallet, "0xef0100" + "77" * 20)
    try:
        assert swap(stack).source == API
    finally:
        devnet.rpc("anvil_setCode", devnet.wallet, "0x")
    assert stack.tap.signing_calls() == ["SignTransaction"] * 2
    assert [bool(each.reply.body["permitData"]) for each in api.received("/quote")] == [True, False]


@pytest.mark.parametrize("offer", ["order", "permit"])
def test_our_route_steps_in_under_the_owners_approval(stack, devnet, api, offer):
    arrange(stack, offer)
    request_id = new_id()
    waiting = swap(stack, "560", request_id=request_id)
    assert (status(waiting), waiting.source) == ("AWAITING_APPROVAL", API)
    api.fail(400, path="/quote" if offer == "order" else "/swap")
    stack.admin.Approve(signer_admin_pb2.ApproveRequest(id=waiting.approval_id))
    record = ended(stack, request_id)
    assert (status(record), record.swap.source) == ("SUCCESS", OURS)


def test_our_route_is_held_to_the_limit_that_the_caller_was_quoted(stack, devnet, api):
    arrange(stack, "route")
    api.recover()
    boastful(stack)
    request = swap_pb2.ExecuteSwapRequest(quote_id=quote(stack).quote_id)
    with refused("SAFETY_SIMULATION_DIVERGED"):
        stack.router.ExecuteSwap(request, timeout=60)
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
    assert stack.hosted.api.received("/quote") and stack.tap.signing_calls() == []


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


def test_an_offers_impact_is_measured_where_our_own_route_is_too_heavy(stack, devnet):
    low, high = sorted((devnet.deploy_token(symbol) for symbol in ("ONE", "TWO")), key=lambda t: t.address)
    stack.hosted.quotes.pools = [make_heavy_market(devnet, high, low, 10**18, with_pair=False)]
    let_api_win(stack.hosted, lambda body: body["quote"].update(priceImpact=0))
    offer = quote(stack, amount="1000", token_in=high.address, token_out=low.address)
    assert offer.source == API and 3 < float(offer.price_impact) < 3.5


def test_a_late_answer_after_the_permit_is_left_behind(stack, devnet, api, monkeypatch):
    arrange(stack, "permit")
    assert quote(stack).source == API
    quoted = api.log[-1].reply
    api.recover()
    restart_with_patience(stack, monkeypatch, 1)
    settled_quote(stack, routing_preference=trade_pb2.ROUTING_PREFERENCE_V3)
    api.intercept(lambda *_: quoted, path="/quote")  # at once, so that it is /swap that is late
    api.delay(600, path="/swap")
    before = balances(devnet, "USDC", "WETH")
    assert_ours_alone(stack, swap(stack), before, "within 1 s")


def test_a_slow_api_is_left_behind_and_then_rested(stack, api, monkeypatch):
    restart_with_patience(stack, monkeypatch, 0.2)
    api.delay(60)
    assert "within 0.2 s" in swap(stack).source_note
    assert ["keeps failing" in quote(stack).source_note for _ in range(3)] == [False, False, True]
