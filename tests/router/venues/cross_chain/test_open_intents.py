"""The Open Intents path and the choice among paths, with both chains behind a free tier's provider.

With CRASH_SCHEDULES set, the router and the signer are killed before and after every step; `make crashes`
does that.
"""

import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import patch

import grpc
import pytest

from swapgate.protocols import erc20
from swapgate.protocols.abi import to_hex
from swapgate.v1 import operation_pb2, signer_admin_pb2, signer_pb2
from swapgate_devnet.contracts import ESCROW as ESCROW_ADDRESS
from swapgate_devnet.hosted.open_intents.lies import QUOTE_LIES
from swapgate_devnet.hosted.open_intents.server import QUOTE_PATH, STATUS_PATH
from swapgate_devnet.provider import FREE_TIER, start_provider
from swapgate_router.venues.cross_chain.open_intents.follower import pause
from tests.harness.cross_chain import cross, cross_stack, open_intents  # noqa: F401
from tests.harness.hosted import later
from tests.harness.proxy import Drop
from tests.harness.signer_tap import WatchedStack
from tests.harness.stack import refused, wait_for
from tests.harness.trading import new_id, operation, status, steps
from tests.router.venues.cross_chain import crossings
from tests.router.venues.cross_chain.crossings import (
    ACROSS,
    BEST,
    ESCROW,
    holdings,
    look,
    policy,
    raw,
    request,
    standing,
    where,
)

A, B = "devnet", "devnet-b"
RECEIVED = {(B, "USDC"): 999 * 10**6}
OVERDUE, EXPIRED = 620, 48 * 3600 + 20
OPEN, SEND = "0x7515fd56", "eth_sendRawTransaction"
BOTH = {"bridges": ["across", "open-intents"]}


@pytest.fixture(scope="module")
def services(cross):  # noqa: F811
    near, far = (chain.rpc_url for chain in cross.chains)
    with (
        start_provider(near, FREE_TIER, seed=1) as provider,
        start_provider(far, FREE_TIER, seed=2) as far_one,
    ):
        settings = {"router": {"bridge_patience_seconds": 5, "hosted_timeout_seconds": 60}}
        with patch("tests.harness.cross_chain.Stack", WatchedStack):
            stack = cross_stack(cross, providers=[provider], providers_b=[far_one], settings=settings)
        with stack:
            stack.cross, stack.proxy.upstream = cross, provider.url
            yield stack


@pytest.fixture
def stack(services, open_intents):  # noqa: F811
    services.reset()
    open_intents.keeper.stop()
    yield services
    open_intents.recover()
    open_intents.fees.fee_bps = 5


def submit(stack, path=ESCROW, token_out="USDC", *arguments, **fields):
    return crossings.submit(stack, path, token_out, *arguments, request_id=new_id(), **fields)


def unfilled(stack):
    stack.cross.solver.stop()
    reply = submit(stack)
    return reply.intent_id, order_of(stack, reply.origin_tx_hash)


def order_of(stack, tx_hash):
    return next(each for each in stack.cross.solver.orders() if each.tx_hash == tx_hash)


def until(stack, intent_id, *wanted, also=bool):
    def reached():
        found = look(stack, intent_id)
        return found if standing(found) == wanted and also(found) else time.sleep(0.3)

    return wait_for(reached, f"{wanted} of {intent_id}")


def changes(stack, before, end):
    """Apart from the gas of the wallet's own transactions."""
    own = [step for step in end.steps if step.tx_hashes]
    return crossings.changes(stack.cross, before, operation_pb2.Operation(steps=own))


def after_deposit(reply):
    return steps(reply)[steps(reply).index(("deposit", "DONE")) + 1 :]


@pytest.mark.parametrize(
    ("amount", "token_in", "token_out", "dealt", "moves"),
    [
        ("1000", "USDC", "USDC", ["USDC"], "approval deposit fill"),
        ("0.1", "ETH", "ETH", ["ETH"], "deposit fill"),
        ("100", "USDC", "WETH", ["WETH", "ETH"], "swap approval deposit fill"),
    ],
)
def test_the_token_that_was_asked_for_arrives(stack, amount, token_in, token_out, dealt, moves):
    before, stack.cross.order_server.symbols = holdings(stack.cross), dealt
    reply = submit(stack, ESCROW, token_out, amount, token_in)
    end, opened = until(stack, reply.intent_id, "FILLED", "SUCCESS"), order_of(stack, reply.origin_tx_hash)
    assert changes(stack, before, end) == {
        (A, token_in): -raw(end.token_in),
        (B, token_out): opened.output.amount,
    }
    assert steps(end)[-len(moves.split()) :] == [(move, "DONE") for move in moves.split()]
    assert (end.order_type, end.deposit_id, end.token_out) == (
        "OpenIntentsOrder",
        to_hex(opened.id),
        reply.token_out,
    )
    assert (end.fill_tx_hash, end.HasField("refund")) == (stack.cross.escrows.fill(opened).tx_hash, False)
    for token in (stack.devnet.tokens[symbol].address for symbol in ("USDC", "WETH")):
        assert not stack.devnet.read(erc20.ALLOWANCE.read(token, stack.wallet, ESCROW_ADDRESS))


def test_neither_a_false_event_nor_the_servers_word_is_a_fill(stack):
    (intent_id, opened), joined = unfilled(stack), stack.cross
    false = joined.solver.emit_false_fill(opened)["transactionHash"]
    meta = {"orderStatus": "Delivered", "orderDeliveredTxHash": false}
    joined.order_server.rewrite(lambda body: {"meta": meta}, path=STATUS_PATH)
    with later(OVERDUE, *joined.chains):
        end = until(stack, intent_id, "EXPIRED", "SUBMITTED")
        assert (where(end.funds), end.fill_tx_hash) == ((A, "USDC", 10**9, "BRIDGE"), "")
        stack.kill("router")
        joined.devnet_b.mine(60)  # so far that the router asks the server where to look
        fill = joined.solver.fill(opened, late=True)
        stack.start("router")
        end = until(stack, intent_id, "FILLED", "SUCCESS")
    assert end.fill_tx_hash == fill["transactionHash"] != false and raw(end.token_out) == 999 * 10**6
    assert joined.order_server.received(STATUS_PATH)
    with later(EXPIRED, joined.devnet):  # a late solver cannot claim, so the order is refunded as well
        refund = joined.keeper.refund(opened)["transactionHash"]
        end = until(stack, intent_id, "FILLED", "SUCCESS", also=lambda found: found.refund_tx_hash == refund)
    assert where(end.refund) == (A, "USDC", 10**9, "WALLET") and "also refunded 1000 USDC" in end.message


@pytest.mark.long
def test_the_router_refunds_an_unfilled_order_even_after_a_cancel_and_a_refusal(stack):
    before, (intent_id, _) = holdings(stack.cross), unfilled(stack)
    with later(OVERDUE, *stack.cross.chains):
        waiting = until(stack, intent_id, "EXPIRED", "SUBMITTED")
        assert where(waiting.refund) == (A, "USDC", 10**9, "WALLET") and "the router will" in waiting.message
        stack.router.CancelOperation(operation_pb2.CancelOperationRequest(operation_id=intent_id))
        assert after_deposit(look(stack, intent_id)) == [("fill", "DROPPED")]
        coins = stack.devnet.rpc("eth_getBalance", stack.wallet, "latest")
        stack.devnet.rpc("anvil_setBalance", stack.wallet, "0x0")
        with later(EXPIRED, *stack.cross.chains):
            until(stack, intent_id, "EXPIRED", "SUBMITTED", also=lambda found: "for gas" in found.message)
            stack.devnet.rpc("anvil_setBalance", stack.wallet, coins)
            stack.devnet.mine()
            end = until(stack, intent_id, "REFUNDED", "EXPIRED")
    assert after_deposit(end) == [("fill", "DROPPED"), ("refund", "DONE")]
    assert stack.devnet.rpc("eth_getTransactionByHash", end.refund_tx_hash)["from"] == stack.wallet
    assert (changes(stack, before, end), where(end.funds)) == ({}, (A, "USDC", 10**9, "WALLET"))


def test_a_keepers_refund_is_noticed_and_so_is_a_fill_after_it(stack):
    before, (intent_id, opened) = holdings(stack.cross), unfilled(stack)
    with later(OVERDUE, *stack.cross.chains):
        refund = stack.cross.keeper.refund(opened)["transactionHash"]
        end = until(stack, intent_id, "REFUNDED", "EXPIRED")
        assert (end.refund_tx_hash, changes(stack, before, end)) == (refund, {})
        fill = stack.cross.solver.fill(opened, late=True)["transactionHash"]
        end = until(stack, intent_id, "FILLED", "EXPIRED", also=lambda found: found.fill_tx_hash == fill)
    assert (where(end.funds), end.refund_tx_hash) == ((B, "USDC", 999 * 10**6, "RECIPIENT"), refund)
    assert changes(stack, before, end) == RECEIVED and "also refunded" in end.message
    record = stack.router.GetOperation(operation_pb2.GetOperationRequest(operation_id=intent_id)).operation
    assert record.intent.funds == end.funds


def test_two_days_of_waiting_take_few_looks_and_the_last_is_on_time():
    waited, looks, expiry = 600.0, 0, 48 * 3600
    while waited < expiry:
        waited, looks = waited + pause(waited, expiry - waited, least=2), looks + 1
    assert looks < 130 and waited <= expiry + 2


@pytest.mark.parametrize("lie", QUOTE_LIES)
def test_an_altered_answer_gets_no_signature(stack, lie):
    stack.cross.order_server.alter(lie)
    with refused("SAFETY_PAYLOAD_NOT_ALLOWED") as caught:
        submit(stack)
    assert "order server's answer differs" in caught.message and not stack.tap.signing_calls()


def test_a_fill_deadline_of_44_hours_is_taken_only_for_the_same_token(stack):
    server = stack.cross.order_server
    with patch.object(server, "fill_seconds", 44 * 3600), patch.object(server, "symbols", ["USDC", "ETH"]):
        with refused("FILLER_NETWORK_UNAVAILABLE") as caught:
            submit(stack, ESCROW, "ETH")
        assert "option on the price" in caught.message
        until(stack, submit(stack).intent_id, "FILLED", "SUCCESS")


def test_refusals_say_what_is_missing(stack):
    server = stack.cross.order_server
    for code, words, fields in (
        ("CROSS_CHAIN_NOT_SUPPORTED", "No Open Intents solver offers DAI", {"token_out": "DAI"}),
        ("INVALID_ARGUMENT", "sets its own", {"fill_deadline_seconds": 120}),
        ("INVALID_ARGUMENT", "are lost", {"recipient": ESCROW_ADDRESS}),
    ):
        with refused(code) as caught:
            submit(stack, **fields)
        assert words in caught.message
    for change in (
        lambda body: {"quotes": [{}]},
        lambda body: {"quotes": [body["quotes"][0] | {"validUntil": 1}]},
    ):
        server.rewrite(change, 1, QUOTE_PATH)
        with refused("FILLER_NETWORK_UNAVAILABLE") as caught:
            submit(stack)
        assert server.url not in caught.message
    stack.cross.fees.fail(401)
    with policy(stack, {"bridges": ["across"]}, BOTH):
        server.log.clear()
        with refused("FILLER_NETWORK_UNAVAILABLE") as caught:
            submit(stack, BEST)
        assert not server.log
        with refused("SAFETY_PAYLOAD_NOT_ALLOWED"):
            submit(stack)
    for missing in ("router.across_api_key", 'does not list "open-intents"', "router.trading_api_key"):
        assert missing in caught.message
    assert not stack.tap.signing_calls()


@pytest.mark.long
@pytest.mark.parametrize(
    ("arrange", "taken", "note"),
    [
        (lambda c: None, ACROSS, "open-intents: It offered 99.9 USDC"),
        (lambda c: setattr(c.order_server, "fee_bps", 1), ESCROW, "across: It offered 99.95 USDC"),
        (lambda c: c.fees.delay(40), ESCROW, "across: It had not answered"),
        (
            lambda c: (setattr(c.order_server, "fee_bps", 1), c.order_server.alter("user")),
            ACROSS,
            "another user",
        ),
    ],
    ids=["across is cheaper", "open intents is cheaper", "across is slow", "the cheaper one is altered"],
)
def test_with_no_path_the_best_offer_is_taken(stack, arrange, taken, note):
    arrange(stack.cross)
    reply = submit(stack, BEST, "USDC", "100")
    assert reply.path == taken and note in reply.path_note, reply.path_note
    until(stack, reply.intent_id, "FILLED", "SUCCESS")


def test_the_next_offer_is_taken_where_the_checks_refuse_the_best(stack):
    stack.cross.order_server.fee_bps, near = 1, stack.cross.chains[0]
    code = near.rpc("eth_getCode", ESCROW_ADDRESS, "latest")
    near.rpc("anvil_setCode", ESCROW_ADDRESS, "0x60006000fd")
    try:
        with refused("SAFETY_SIMULATION_FAILED"):
            submit(stack, ESCROW, "USDC", "100")
        reply = submit(stack, BEST, "USDC", "100")
    finally:
        near.rpc("anvil_setCode", ESCROW_ADDRESS, code)
    assert reply.path == ACROSS and "open-intents: The deposit reverted" in reply.path_note, reply.path_note
    until(stack, reply.intent_id, "FILLED", "SUCCESS")


def test_a_quote_that_lapses_during_the_approval_is_asked_for_again(stack):
    def outwait(name, moment):
        if (name, moment) == ("SignTransaction", "after"):
            stack.tap.hook, server.quote_seconds, server.fee_bps = None, 60, 12
            time.sleep(
                max(
                    server.received(QUOTE_PATH)[-1].reply.body["quotes"][0]["validUntil"] + 1 - time.time(), 0
                )
            )

    server, stack.tap.hook = stack.cross.order_server, outwait
    server.quote_seconds = 4
    end = until(stack, submit(stack).intent_id, "FILLED", "SUCCESS")
    assert (raw(end.token_out), steps(end)[:2]) == (998_800_000, [("approval", "DONE"), ("deposit", "DONE")])


def test_the_owner_approves_an_order(stack):
    with policy(stack, {"limits": {"approval_above_usd": 100}}, {"limits": {"approval_above_usd": None}}):
        reply = submit(stack)
        assert status(reply) == "AWAITING_APPROVAL"
        stack.admin.Approve(signer_admin_pb2.ApproveRequest(id=reply.approval_id))
        until(stack, reply.intent_id, "FILLED", "SUCCESS")


EVERY_MOMENT = [(call, moment) for call in ("SignTransaction", SEND) for moment in ("before", "after")]
KILLS = [("router", [("SignTransaction", "after"), (SEND, "after")])]
if os.environ.get("CRASH_SCHEDULES"):
    KILLS = [(victim, [moment]) for victim in ("router", "signer") for moment in EVERY_MOMENT]


@pytest.mark.long
@pytest.mark.parametrize(("victim", "moments"), KILLS, ids=str)
def test_a_service_that_is_killed_at_each_step_opens_one_order_and_refunds_it_once(stack, victim, moments):
    """The steps are the approval, the opening and the refund. The router is also killed during each wait."""
    seen, serving, killed, done = set(), threading.Event(), threading.Event(), threading.Event()

    def strike(call, moment, payload):
        if (call, moment) in moments and (call, moment, payload) not in seen:
            seen.add((call, moment, payload))
            assert serving.wait(60)  # a router goes on with its intent before `start` has seen it serve
            serving.clear()
            stack.kill(victim)
            killed.set()

    def at_the_signer(name, moment):
        if name == "SignTransaction":
            strike(name, moment, signed()[-1])

    def at_the_node(call):
        if call.method != SEND:
            return None
        strike(SEND, "before", call.params[0])
        if (SEND, "before") in moments and victim == "router" and not serving.is_set():
            return Drop()
        answer = call.forward()
        strike(SEND, "after", call.params[0])
        return answer

    def signed():
        requests = (body for name, body in list(stack.tap.calls) if name == "SignTransaction")
        return [signer_pb2.SignTransactionRequest.FromString(body).data for body in requests]

    def revive():
        while not done.is_set():
            if killed.wait(0.1):
                killed.clear()
                stack.start(victim)
                serving.set()

    def insist(ask):
        def answer():
            try:
                return ask()
            except grpc.RpcError as error:
                assert error.code() is grpc.StatusCode.UNAVAILABLE, error.details()
                return None

        return wait_for(answer, timeout=90)

    def restart_until(*wanted):
        assert serving.wait(60)
        serving.clear()
        stack.kill("router")
        stack.start("router")
        serving.set()
        return insist(lambda: found if standing(found := look(stack, reply.intent_id)) == wanted else None)

    before, asked, orders = (
        holdings(stack.cross),
        request(ESCROW, "USDC", request_id=new_id()),
        stack.cross.solver.orders,
    )
    known, stack.tap.hook, stack.proxy.hook = len(orders()), at_the_signer, at_the_node
    stack.cross.solver.stop()
    serving.set()
    with ThreadPoolExecutor(1) as pool:
        reviving = pool.submit(revive)
        try:
            reply = insist(lambda: stack.router.SubmitCrossChainIntent(asked, timeout=120))
            with later(OVERDUE, *stack.cross.chains):
                restart_until("EXPIRED", "SUBMITTED")
                stack.kill("router")
                with later(EXPIRED, *stack.cross.chains):
                    stack.start("router")
                    end = insist(
                        lambda: (s := look(stack, reply.intent_id)).refund_tx_hash and s.error_code and s
                    )
        finally:
            done.set()
        reviving.result()
    assert (len(seen), len(orders()) - known) == (3 * len(moments), 1)
    assert len({data for data in signed() if data.startswith(OPEN)}) == 1
    assert steps(end) == [("approval", "DONE"), ("deposit", "DONE"), ("fill", "DROPPED"), ("refund", "DONE")]
    assert (changes(stack, before, end), status(operation(stack, asked.request_id))) == ({}, "EXPIRED")
