"""Intents from end to end, on the real contracts of two chains."""

import threading
from fractions import Fraction
from unittest.mock import patch

import grpc
import pytest

from swapgate.protocols import across, erc20, erc7683
from swapgate.protocols.abi import from_hex, to_hex
from swapgate.v1 import operation_pb2, signer_admin_pb2, signer_pb2
from swapgate_cli.dev_home import allowed
from swapgate_devnet.accounts import MAKER
from swapgate_devnet.contracts import ORIGIN_SETTLER, SPOKE_POOL
from swapgate_devnet.hosted.terms import BRIDGE_LIES, FEE_LIES
from tests.harness.cross_chain import check_fee_traffic, cross, cross_stack  # noqa: F401
from tests.harness.heavy_market import make_heavy_market
from tests.harness.hosted import check_traffic, later
from tests.harness.proxy import Result, RpcError
from tests.harness.signer_tap import WatchedStack
from tests.harness.stack import refused, wait_for
from tests.harness.stand_ins import delegated
from tests.harness.trading import new_id, operation, status
from tests.router.venues.cross_chain.crossings import (
    ACROSS,
    API,
    ORDER,
    PATHS,
    changes,
    holdings,
    look,
    outcome,
    policy,
    raw,
    request,
    standing,
    submit,
    trades,
    where,
)

A, B = "devnet", "devnet-b"
EXECUTE = "3593564c"  # the Universal Router's selector
PAID = {(A, "USDC"): -1000 * 10**6}
DONE = [("swap", "DONE"), ("deposit", "DONE"), ("fill", "DONE")]
each_path = pytest.mark.parametrize("path", PATHS.values(), ids=PATHS)


@pytest.fixture(scope="module")
def services(cross):  # noqa: F811
    with patch("tests.harness.cross_chain.Stack", WatchedStack):
        stack = cross_stack(cross, trading_api=True)
    with stack:
        stack.cross = cross
        yield stack


@pytest.fixture
def stack(services):
    services.reset()
    yield services
    joined = services.cross
    joined.recover()
    joined.filler.start()
    joined.fees.fee_bps, joined.bridges.via = 5, None


def last_call(stack, name):
    """The router may have asked the signer something else since."""
    return next(body for each, body in reversed(stack.tap.calls) if each == name)


def cancel(stack, intent_id):
    return stack.router.CancelOperation(
        operation_pb2.CancelOperationRequest(operation_id=intent_id)
    ).operation


@pytest.mark.parametrize(
    ("path", "order_type", "contract"),
    [
        (ORDER, "GaslessCrossChainOrder", ORIGIN_SETTLER),
        (ACROSS, "AcrossDeposit", SPOKE_POOL),
        (API, "TradingApiPlan", SPOKE_POOL),
    ],
)
def test_usdc_becomes_eth_on_the_other_chain(stack, path, order_type, contract):
    before, key = holdings(stack.cross), new_id()
    reply = submit(stack, path, request_id=key)
    end = outcome(stack, reply.intent_id)
    assert (standing(end), reply.order_type, trades(end)) == (("FILLED", "SUCCESS"), order_type, DONE)
    assert changes(stack.cross, before, end) == PAID | {(B, "ETH"): raw(end.token_out)}
    assert reply.token_out == end.token_out and where(end.funds) == (
        B,
        "ETH",
        raw(end.token_out),
        "RECIPIENT",
    )
    assert Fraction(reply.minimum_received) <= Fraction(end.token_out.amount) < Fraction(1, 3)
    assert stack.devnet.rpc("eth_getTransactionByHash", reply.origin_tx_hash)["to"] == contract
    assert stack.cross.devnet_b.rpc("eth_getTransactionByHash", end.fill_tx_hash)["to"] == SPOKE_POOL
    assert reply.safety_checks.balance_check_passed and not reply.safety_checks.simulation_passed
    for token in ("USDC", "WETH"):
        assert not stack.devnet.read(
            erc20.ALLOWANCE.read(stack.devnet.tokens[token].address, stack.wallet, SPOKE_POOL)
        )
    record = operation(stack, key)
    assert (record.kind, record.chain, record.intent.destination_chain) == (
        operation_pb2.OPERATION_KIND_INTENT,
        A,
        B,
    )
    assert (record.swap.token_out, record.tx_hash) == (
        end.token_out,
        reply.origin_tx_hash,
    ) and record.gas_cost_usd
    assert submit(stack, path, request_id=key).intent_id == reply.intent_id
    if path == API:
        wait_for(
            lambda: "txHash" in [*stack.cross.plans.plans.values()][-1].steps[-1].proof, "the last proof"
        )


@each_path
@pytest.mark.parametrize("symbol", ["USDC", "ETH"])
def test_one_token_is_bridged(stack, path, symbol):
    before = holdings(stack.cross)
    reply = submit(stack, path, symbol, "2", symbol)
    end, units = outcome(stack, reply.intent_id), raw(reply.token_in)
    assert changes(stack.cross, before, end) == {(A, symbol): -units, (B, symbol): units * 9995 // 10_000}
    assert raw(end.token_out) == units * 9995 // 10_000
    assert reply.safety_checks.simulation_passed == (path != ORDER)


def test_a_stage_avoids_a_route_that_is_too_heavy_for_a_transaction(stack):
    def listing(tokens):
        return {"chains": {A: {"tokens": tokens}}}

    usdc = sold = stack.devnet.tokens["USDC"]
    while sold.address <= usdc.address:
        sold = stack.devnet.deploy_token("HEAVY", decimals=6)
    make_heavy_market(stack.devnet, sold, usdc, 40 * 10**6)
    stack.devnet.mint(sold, stack.wallet, 40_000 * 10**6)
    entry, before = allowed(sold, {"source": "fixed", "usd": 1}), holdings(stack.cross)
    with policy(stack, listing(entry), listing(dict.fromkeys(entry))):
        reply = submit(stack, ACROSS, "USDC", "40000", token_in=sold.address, slippage_bps=100)
        end = outcome(stack, reply.intent_id)
    assert trades(end) == DONE, end.message
    assert changes(stack.cross, before, end) == {(B, "USDC"): raw(end.token_out)}
    assert Fraction(reply.minimum_received) <= Fraction(end.token_out.amount)


def test_an_approval_stage_that_reverts_in_simulation_is_refused_as_such(stack):
    def revert(request):
        if request.method != "eth_simulateV1":
            return None
        reply = request.forward()
        reply["result"][0]["calls"][1]["status"] = "0x0"
        return reply

    stack.proxy.hook = revert
    with refused("SAFETY_SIMULATION_FAILED") as caught:
        submit(stack, API)
    assert caught.facts["step"] == "approval"


def test_a_plan_swaps_on_the_far_side_too_and_survives_a_kill_there(stack):
    def kill_at_the_far_swap(name, moment):
        if (name, moment) == ("SignTransaction", "after"):
            tx = signer_pb2.SignTransactionRequest.FromString(last_call(stack, name))
            if tx.chain_id == 31338 and tx.data.startswith("0x" + EXECUTE):
                stack.tap.hook = None
                stack.kill("router")
                killed.set()

    before, killed, stack.cross.bridges.via = holdings(stack.cross), threading.Event(), "USDT"
    stack.cross.filler.stop()
    reply, stack.tap.hook = submit(stack, API, "DAI"), kill_at_the_far_swap
    stack.cross.filler.start()
    wait_for(killed.is_set, "the far swap")
    stack.start("router")
    end = outcome(stack, reply.intent_id)
    assert trades(end) == [*DONE, ("swap", "DONE")] and end.steps[-1].chain == B, end.message
    assert changes(stack.cross, before, end) == PAID | {(B, "DAI"): raw(end.token_out)}
    wait_for(lambda: [*stack.cross.plans.plans.values()][-1].ended == "COMPLETED")


def test_deposits_of_one_token_take_turns(stack):
    before = holdings(stack.cross)
    calls = [
        stack.router.SubmitCrossChainIntent.future(request(ACROSS, "USDT", str(n), "USDT"))
        for n in (10, 20, 30)
    ]
    ends = [outcome(stack, call.result().intent_id) for call in calls]
    assert changes(stack.cross, before, *ends) == {(A, "USDT"): -60 * 10**6, (B, "USDT"): 59_970_000}


def test_another_recipient_must_be_listed_and_a_contract_gets_weth(stack):
    contract = stack.cross.devnet_b.deploy(bytes.fromhex("60016000f3"))  # its code is one STOP
    with refused("SAFETY_RECIPIENT_NOT_ALLOWED"):
        submit(stack, recipient=contract)
    assert not stack.tap.signing_calls()
    with policy(stack, {"chains": {B: {"recipients": [contract]}}}, {"chains": {B: {"recipients": None}}}):
        end = outcome(stack, submit(stack, ACROSS, "ETH", recipient=contract).intent_id)
    far = stack.cross.devnet_b
    assert where(end.funds) == (B, "WETH", far.balance(far.tokens["WETH"], contract), "RECIPIENT")


def test_unfilled_intents_expire_and_each_refund_counts_once(stack):
    before, filler = holdings(stack.cross), stack.cross.filler
    filler.stop()
    ids = [
        submit(stack, path, "USDC", fill_deadline_seconds=90, request_id=new_id()).intent_id
        for path in (ORDER, ACROSS)
    ]
    assert where(look(stack, ids[1]).funds) == (A, "USDC", 10**9, "BRIDGE")
    with later(150, *stack.cross.chains):
        ends = [outcome(stack, each) for each in ids]
        for end in ends:
            assert standing(end) == ("EXPIRED", "EXPIRED") and where(end.refund) == (
                A,
                "USDC",
                10**9,
                "WALLET",
            )
            assert f"refund 1000 USDC to {end.refund.holder} on devnet" in end.message
        stack.devnet.mine(40)
        for count, relay in enumerate(filler.deposits()[-2:], 1):
            filler.refund(relay)
            assert [standing(look(stack, each))[0] for each in ids].count("REFUNDED") == count
    assert where(look(stack, ids[0]).funds) == (A, "USDC", 10**9, "WALLET")
    assert changes(stack.cross, before, *ends) == {}


@each_path
def test_a_fee_that_rises_after_the_swap_gives_partial(stack, path):
    def raise_the_fee(call):
        if call.method == "eth_sendRawTransaction" and EXECUTE in call.params[0]:
            stack.cross.fees.fee_bps = 80

    before, key, stack.proxy.hook = holdings(stack.cross), new_id(), raise_the_fee
    reply = submit(stack, path, request_id=key)
    end = look(stack, reply.intent_id)
    assert (status(reply), standing(end), trades(end)) == ("PARTIAL", ("FAILED", "PARTIAL"), DONE[:1])
    assert where(end.funds) == (A, "WETH", raw(end.funds.token), "WALLET") and "WETH, at " in end.message
    assert status(submit(stack, path, request_id=key)) == "PARTIAL"
    assert changes(stack.cross, before, end) == PAID | {(A, "WETH"): raw(end.funds.token)}


def test_refusals_come_before_any_signature(stack):
    with refused("CROSS_CHAIN_NOT_SUPPORTED") as caught:
        submit(stack, ACROSS, "DAI")
    assert {token.symbol for token in caught.detail.suggestions} == set(stack.cross.fees.symbols)
    for code, fields in (
        ("CROSS_CHAIN_NOT_SUPPORTED", {"destination_chain": "hedera"}),
        ("INVALID_ARGUMENT", {"destination_chain": A}),
        ("INVALID_ARGUMENT", {"fill_deadline_seconds": 21_601}),
        ("INVALID_ARGUMENT", {"recipient": SPOKE_POOL}),
        ("AMOUNT_TOO_SMALL", {"amount": "0.5"}),
        ("AMOUNT_TOO_SMALL", {"amount": "0.5", "path": API}),
        ("FILLER_NETWORK_UNAVAILABLE", {"amount": "300000", "token_out": "USDC"}),
        ("SAFETY_SPENDING_LIMIT_EXCEEDED", {"amount": "60000"}),
        ("SAFETY_SLIPPAGE_TOO_HIGH", {"slippage_bps": 5000, "token_out": "USDC"}),
    ):
        with refused(code):
            submit(stack, **fields)
    with policy(stack, {"limits": {"trade_loss_bps": 100}}, {"limits": {"trade_loss_bps": None}}):
        stack.cross.fees.fee_bps = 300  # only the deposit, after the swap, loses too much
        with refused("SAFETY_LOSS_LIMIT_EXCEEDED"):
            submit(stack)
    stack.cross.fees.fail(500)
    with refused("FILLER_NETWORK_UNAVAILABLE") as caught:
        submit(stack)
    assert not stack.tap.signing_calls()
    for secret in (stack.cross.fees.key, stack.cross.fees.url):
        assert secret not in caught.message + stack.log("router")
    with refused("NOT_FOUND"):
        look(stack, "op_0")


def test_a_plan_that_needs_gas_where_there_is_none_is_refused(stack):
    far = stack.cross.devnet_b
    held = far.rpc("eth_getBalance", stack.wallet, "latest")
    far.rpc("anvil_setBalance", stack.wallet, "0x0")
    with refused("SAFETY_INSUFFICIENT_BALANCE") as caught:
        submit(stack, API, "DAI")
    far.rpc("anvil_setBalance", stack.wallet, held)
    assert "gas of a swap on devnet-b" in caught.message and not stack.tap.signing_calls()


def test_altered_answers_get_no_signature(stack):
    joined = stack.cross
    for service, path, lies, trade in (
        (joined.fees, "/suggested-fees", FEE_LIES, (ACROSS, "USDC")),
        (joined.api, "/swap", BRIDGE_LIES, (API, "USDC")),
        (
            joined.api,
            "/quote",
            ("recipient", "destination", "token", "amount", "minimum", "depositor"),
            (API,),
        ),
        (joined.api, "/plan/{planId}", BRIDGE_LIES, (API, "DAI", "1", "ETH")),
    ):
        for lie in lies:
            service.alter(lie, path=path)
            with refused("SAFETY_PAYLOAD_NOT_ALLOWED") as caught:
                submit(stack, *trade)
            assert "differs from the request" in caught.message and not stack.tap.signing_calls(), (path, lie)
            service.recover()


def test_an_order_that_a_stranger_opens_first_is_followed(stack):
    def run_ahead(name, moment):
        tx = name == "SignTransaction" and signer_pb2.SignTransactionRequest.FromString(
            last_call(stack, name)
        )
        if tx and moment == "after" and tx.to.lower() == ORIGIN_SETTLER:
            stack.devnet.send(MAKER, erc7683.open_for(*erc7683.decode_open_for(from_hex(tx.data))))

    before, stack.tap.hook = holdings(stack.cross), run_ahead
    end = outcome(stack, submit(stack, ORDER, "USDC").intent_id)
    assert trades(end) == [("deposit", "REVERTED"), ("fill", "DONE")]
    assert changes(stack.cross, before, end) == PAID | {(B, "USDC"): raw(end.token_out)}


def test_a_signed_order_that_is_not_opened_ends_only_once_it_has_lapsed(stack):
    def pause_after_the_order(name, moment):
        if (name, moment) == ("SignTypedData", "after"):
            stack.admin.Pause(signer_admin_pb2.PauseRequest())

    before, key, stack.tap.hook = holdings(stack.cross), new_id(), pause_after_the_order
    call = stack.router.SubmitCrossChainIntent.future(request(ORDER, "USDC", request_id=key))
    wait_for(lambda: (found := operation(stack, key)) and trades(found) == [("deposit", "DROPPED")])
    stack.admin.Resume(signer_admin_pb2.ResumeRequest())
    assert status(operation(stack, key)) == "SUBMITTED"
    with later(360, stack.devnet), refused("SAFETY_PAUSED"):
        call.result(60)
    assert changes(stack.cross, before, operation(stack, key)) == {}


def test_the_operator_approves_each_stage_and_a_cancel_between_them_is_partial(stack):
    def approve(key, after=""):
        waiting = wait_for(
            lambda: (
                status(o := operation(stack, key)) == "AWAITING_APPROVAL"
                and o.approval_id not in ("", after)
                and o
            )
        )
        return waiting.approval_id

    with policy(stack, {"limits": {"approval_above_usd": 100}}, {"limits": {"approval_above_usd": None}}):
        for path, expected in ((ORDER, ("FILLED", "SUCCESS")), (ACROSS, ("FAILED", "PARTIAL"))):
            reply = submit(stack, path, request_id=(key := new_id()))
            stack.admin.Approve(signer_admin_pb2.ApproveRequest(id=approve(key)))
            second = approve(key, after=reply.approval_id)
            if path == ORDER:
                stack.admin.Approve(signer_admin_pb2.ApproveRequest(id=second))
            else:
                cancel(stack, reply.intent_id)
            assert standing(outcome(stack, reply.intent_id)) == expected


def test_a_deposit_with_a_message_after_a_plans_swap_gets_no_signature(stack):
    def lie_from_now_on(call):
        if call.method == "eth_sendRawTransaction" and EXECUTE in call.params[0]:
            stack.cross.api.alter("message", path="/plan/{planId}")

    before, stack.proxy.hook = holdings(stack.cross), lie_from_now_on
    end = look(stack, submit(stack, API).intent_id)
    assert (standing(end), trades(end)) == (("FAILED", "PARTIAL"), DONE[:1])
    assert end.error_code == "SAFETY_PAYLOAD_NOT_ALLOWED" and "carries a message" in end.message
    assert changes(stack.cross, before, end) == PAID | {(A, "WETH"): raw(end.funds.token)}


def test_a_fill_is_found_on_a_node_that_limits_log_ranges(stack):
    def limit(call):
        if call.method == "eth_getLogs":
            if int(call.params[0]["toBlock"], 16) - int(call.params[0]["fromBlock"], 16) >= 10:
                return RpcError(-32600, "up to a 10 block range")
            assert call.params[0]["topics"][0] == to_hex(across.FILLED_RELAY.topic)
        return Result(None) if blind and call.method == "eth_getBlockByNumber" else None

    stack.cross.filler.stop()
    reply = submit(stack, ACROSS, "USDC", source_chain=B, destination_chain=A)
    assert status(cancel(stack, reply.intent_id)) == "SUBMITTED" and not stack.proxy.count("eth_getLogs")
    blind, stack.proxy.hook = True, limit
    stack.devnet.mine(45)
    receipt = stack.cross.filler.fill(stack.cross.filler.deposits()[-1])
    blind = False
    assert outcome(stack, reply.intent_id).fill_tx_hash == receipt["transactionHash"]


@pytest.mark.long
@each_path
def test_a_router_that_is_killed_at_each_step_repeats_none(stack, path):
    """At each step its signature is made and lost, or its transaction is sent and unheard of."""
    seen, killed, serving = set(), [], threading.Event()

    def strike(key):
        if key not in seen:
            seen.add(key)
            assert serving.wait(60)  # a router goes on with its intent before `start` has seen it serve
            serving.clear()
            stack.kill("router")
            killed.append(key)

    def at_a_signature(name, moment):
        if (name, moment) == ("SignTypedData", "after"):
            strike(last_call(stack, name))

    def at_a_send(call):
        if call.method == "eth_sendRawTransaction":
            answer = call.forward()
            strike(call.params[0])
            return answer
        return None

    before, asked = holdings(stack.cross), request(path, request_id=new_id())
    stack.cross.filler.stop()
    stack.tap.hook, stack.proxy.hook, restarts = at_a_signature, at_a_send, 0
    while True:
        serving.set()
        try:
            reply = stack.router.SubmitCrossChainIntent(asked, timeout=120)
            break
        except grpc.RpcError as error:
            assert error.code() is grpc.StatusCode.UNAVAILABLE, error.details()
            restarts += 1
            wait_for(lambda: len(killed) >= restarts)  # noqa: B023
            stack.start("router")
    stack.kill("router")
    stack.cross.filler.fill([r for r in stack.cross.filler.deposits() if r.origin_chain_id == 31337][-1])
    stack.start("router")
    end = outcome(stack, reply.intent_id)
    assert trades(end) == DONE and len(killed) == len(end.steps) - 1
    assert changes(stack.cross, before, end) == PAID | {(B, "ETH"): raw(end.token_out)}


def test_the_traffic_fits_the_specs(stack):
    joined = stack.cross
    for service in (joined.fees, joined.api):
        service.log.clear()
    joined.bridges.via = "USDT"
    for trade in ((ACROSS, "USDC"), (API, "USDC"), (API, "DAI")):
        assert standing(outcome(stack, submit(stack, *trade).intent_id))[0] == "FILLED"
    assert check_fee_traffic(joined.fees) and check_traffic(joined.api)
    methods = {(each.request.method, joined.api.route(each.request.path)) for each in joined.api.log}
    assert methods >= {
        ("POST", "/swap"),
        ("POST", "/plan"),
        ("GET", "/plan/{planId}"),
        ("PATCH", "/plan/{planId}"),
    }


def test_a_price_that_moves_on_the_far_side_gives_partial(stack):
    joined, far = stack.cross, stack.cross.devnet_b
    before, joined.bridges.via = holdings(joined), "USDC"
    joined.filler.stop()
    reply = submit(stack, API)
    usdc = far.tokens["USDC"]
    for pool in far.pools:
        if usdc.address in (pool.token0, pool.token1):
            far.swap(pool, usdc, 1_000_000 * 10**6)
    joined.filler.start()
    end = outcome(stack, reply.intent_id)
    assert standing(end) == ("FAILED", "PARTIAL") and where(end.funds) == (B, "USDC", 999_500_000, "WALLET")
    assert end.error_code == "SAFETY_SIMULATION_DIVERGED"
    assert changes(joined, before, end) == PAID | {(B, "USDC"): 999_500_000}


@pytest.mark.parametrize(
    ("path", "side", "token_out", "reason"),
    [(ORDER, 0, "USDC", "confirms no signature"), (ACROSS, 1, "ETH", "refuses ETH on devnet-b")],
    ids=["order", "far recipient"],
)
def test_delegated_code_that_would_spoil_a_crossing_stops_it_at_once(stack, path, side, token_out, reason):
    with delegated(stack.cross.chains[side], "TakesNothing"), refused("SAFETY_SIMULATION_FAILED") as caught:
        submit(stack, path, token_out, "100" if path == ORDER else "0.5", token_out)
    assert (reason in caught.message, stack.tap.signing_calls()) == (True, [])
