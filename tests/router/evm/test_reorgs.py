"""Operations that a reorg undoes after their callers were answered."""

import json
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from swapgate.v1 import trade_pb2
from swapgate_devnet import start_devnet
from swapgate_devnet.hosted import start_cross_chain
from tests.harness.cross_chain import cross_stack
from tests.harness.faults import send_elsewhere
from tests.harness.fleet import frozen
from tests.harness.market_moves import move_market
from tests.harness.metrics import metric, with_metrics
from tests.harness.reorgs import (
    LAGGING,
    PATIENT,
    corrected,
    finalising,
    held_still,
    lagging_providers,
    ticking_devnet,  # noqa: F401
    undo_from,
    watch_until_final,
)
from tests.harness.stack import refused, wait_for
from tests.harness.trading import (
    balances,
    ended,
    operation,
    quote,
    start_swap,
    status,
    steps,
    swap,
    swap_request,
)
from tests.router.venues.cross_chain import crossings
from tests.router.venues.trading_api import trades as orders


@pytest.fixture(scope="module")
def stack(devnet):
    events = []

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            events.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with ExitStack() as parts:
        server = parts.enter_context(HTTPServer(("127.0.0.1", 0), Hook))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        parts.callback(server.shutdown)
        far = parts.enter_context(start_devnet(31338, block_time=1))
        cross = parts.enter_context(start_cross_chain(devnet, far))
        providers = parts.enter_context(lagging_providers(devnet, far))
        settings = with_metrics(router={"webhook_url": f"http://127.0.0.1:{server.server_port}/"})
        settings["chains"] = {"devnet": PATIENT, "devnet-b": PATIENT}
        services = cross_stack(cross, providers=providers[:1], providers_b=providers[1:], settings=settings)
        services.cross, services.providers, services.events = cross, providers, events
        yield parts.enter_context(services)


def report(stack):
    return json.loads(stack.cli("report", "--json").stdout)["total"]


def test_a_dropped_swap_and_its_approval_are_sent_again_and_every_view_is_corrected(stack, devnet):
    before = balances(devnet, "USDC", "WETH")
    reply = swap(stack, request_id="dropped")
    first, watch = ended(stack, "dropped"), watch_until_final(stack, "dropped")
    assert (status(first), first.final, status(next(watch))) == ("SUCCESS", False, "SUCCESS")
    with held_still(devnet):
        with frozen(stack, "router"):  # moving the market mines whatever is pending
            undo_from(devnet, first.steps[0].block_number)
            move_market(devnet, "WETH", 1.002)
        out = next(each for each in watch if status(each) != "SUCCESS")
        assert (status(out), out.swap.slippage, out.steps[-1].mined_tx_hash) == ("SUBMITTED", "", "")
        retry = stack.router.ExecuteSwap.future(swap_request(request_id="dropped"))
        wait_for(lambda: devnet.rpc("txpool_status")["pending"] == "0x2", "both to be sent again")
        assert report(stack)["swaps"] == 0
        assert int(quote(stack, "max").token_in.amount_raw) == before[0] - 500 * 10**6
        assert not retry.done()
    with finalising(*stack.providers):
        *_, last = watch

    after, receipt = balances(devnet, "USDC", "WETH"), devnet.rpc("eth_getTransactionReceipt", reply.tx_hash)
    assert (status(last), last.final, last.reorgs) == ("SUCCESS", True, 1)
    assert last.steps[-1].block_number == int(receipt["blockNumber"], 16) > reply.block_number
    assert (before[0] - after[0], devnet.nonce(devnet.wallet)) == (500 * 10**6, 2)
    assert int(last.swap.token_out.amount_raw) == after[1] - before[1] < int(reply.token_out.amount_raw)
    assert retry.result().token_out == last.swap.token_out
    assert {key: report(stack)[key] for key in ("swaps", "not_final")} == {"swaps": 1, "not_final": 0}
    assert metric(stack, "router", "swapgate_operations_total", outcome="SUCCESS") == 1
    assert [(each["event"], each["operation_id"]) for each in stack.events] == [
        ("operation_reorged", reply.operation_id)
    ]


def test_max_waits_for_a_purchase_that_a_reorg_has_undone(stack, devnet):
    reply = swap(stack, "100", "USDC", "DAI", request_id="undone")
    with held_still(devnet):
        undo_from(devnet, reply.block_number)
        with refused("STALE_MARKET_DATA"):  # as a rule, before the router has noticed
            quote(stack, "max", "DAI", "USDC")
        wait_for(lambda: operation(stack, "undone").reorgs, "the router to notice")
        with refused("STALE_MARKET_DATA"):
            quote(stack, "max", "DAI", "USDC")
    corrected(stack, "undone")
    assert [int(quote(stack, "max", "DAI", "USDC").token_in.amount_raw)] == balances(devnet, "DAI")


def test_a_reorg_while_the_router_is_dead_may_change_every_outcome(stack, devnet):
    names = "revived", "withdrawn", "taken", "reverts"
    swap(stack, "1")
    with held_still(devnet):
        start, before = devnet.block_number() + 1, balances(devnet, "USDC")[0]
        calls = [start_swap(stack, "100", request_id=name) for name in names[:2]]
        raws = [devnet.rpc("eth_getRawTransactionByHash", sent["hash"]) for _, _, sent in calls]
        stack.kill("router")
        for _, _, sent in calls:
            devnet.rpc("anvil_dropTransaction", sent["hash"])
        move_market(devnet, "WETH", 1.01)
        for raw in raws:
            devnet.rpc("eth_sendRawTransaction", raw)
    stack.start("router")
    assert [status(ended(stack, name)) for name in names[:2]] == ["REVERTED"] * 2
    # These two sell at the higher price, which the reorg takes back.
    for name in names[2:]:
        swap(stack, "0.1", "ETH", "USDC", slippage_bps=10, request_id=name)
    stack.kill("router")
    with held_still(devnet):
        undo_from(devnet, start)
        nonce = devnet.nonce(devnet.wallet)
        devnet.rpc("eth_sendRawTransaction", raws[0])
        send_elsewhere(devnet, nonce + 2, tip=50 * 10**9)
    stack.start("router")

    found = [corrected(stack, name) for name in names]
    assert [(status(each), steps(each)[-1][1]) for each in found] == [
        ("SUCCESS", "DONE"),
        ("CANCELLED", "CANCELLED"),
        ("CANCELLED", "REPLACED"),
        ("REVERTED", "REVERTED"),
    ]
    assert (before - balances(devnet, "USDC")[0], devnet.nonce(devnet.wallet)) == (100 * 10**6, nonce + 4)
    assert swap(stack, "100", request_id="revived").token_out == found[0].swap.token_out
    with refused("TX_REVERTED") as caught:
        swap(stack, "0.1", "ETH", "USDC", slippage_bps=10, request_id="reverts")
    assert "After a reorg" in caught.message


def test_an_order_and_an_intent_whose_fills_are_undone_wait_for_the_next(stack, devnet):
    cross, far = stack.cross, stack.cross.devnet_b
    stack.providers[0].set(lag_blocks=(0, 0))  # the stand-in dates its quote by the very newest block
    intent = crossings.submit(stack, crossings.ACROSS, "ETH", "1", "ETH", request_id="intent")
    stack.providers[0].set(lag_blocks=LAGGING.lag_blocks)
    order = orders.submit(stack, request_id="order")
    first = [ended(stack, name) for name in ("order", "intent")]
    assert [(status(each), each.final) for each in first] == [("SUCCESS", False)] * 2
    cross.filler.stop()
    cross.hosted.filler.stop()
    for chain, each in zip((devnet, far), first, strict=True):
        with held_still(chain):
            undo_from(chain, each.steps[-1].block_number)
    wait_for(lambda: {status(operation(stack, name)) for name in ("order", "intent")} == {"SUBMITTED"})
    assert orders.order_status(stack, order.order_id) == "OPEN"
    assert crossings.standing(crossings.look(stack, intent.intent_id))[0] == "PENDING"
    with refused("STALE_MARKET_DATA") as caught:
        stack.router.GetQuote(
            trade_pb2.GetQuoteRequest(chain="devnet-b", amount="max", token_in="ETH", token_out="USDC")
        )
    assert "A reorg has undone" in caught.message

    fills = cross.hosted.filler.fill(order.order_id), cross.filler.fill(cross.filler.deposits()[-1])
    for name, fill in zip(("order", "intent"), fills, strict=True):
        found = corrected(stack, name)
        assert (status(found), found.steps[-1].block_number) == ("SUCCESS", int(fill["blockNumber"], 16))


def test_an_approval_that_is_undone_under_its_pending_swap_is_sent_again(stack, devnet):
    def step_hashes():
        found = operation(stack, "beneath")
        return [step.tx_hashes[-1] for step in found.steps if step.tx_hashes] if found else []

    def is_sent(count):
        return len(hashes := step_hashes()) == count and devnet.rpc("eth_getTransactionByHash", hashes[-1])

    with held_still(devnet):
        call = stack.router.ExecuteSwap.future(swap_request("50", "DAI", "USDC", request_id="beneath"))
        wait_for(lambda: is_sent(1), "the approval")
        devnet.mine()
        wait_for(lambda: is_sent(2), "the swap")
        devnet.reorg(1)
    reply, found = call.result(), ended(stack, "beneath")
    assert (status(reply), steps(found)) == (
        "SUCCESS",
        [("approval", "DONE"), ("permit", "DONE"), ("swap", "DONE")],
    )

    def approval_s_block_is_right():
        step = operation(stack, "beneath").steps[0]
        receipt = step.mined_tx_hash and devnet.rpc("eth_getTransactionReceipt", step.mined_tx_hash)
        return receipt and step.block_number == int(receipt["blockNumber"], 16)

    wait_for(approval_s_block_is_right)
