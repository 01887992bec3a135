"""The stand-ins for the Open Intents order server, solver and keeper."""

# ruff: noqa: F811
import json
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import pytest

from swapgate.core.addresses import NATIVE
from swapgate.protocols import erc20
from swapgate.protocols.abi import Call, from_hex, to_hex
from swapgate_devnet import WALLET, DevnetError
from swapgate_devnet.contracts import ESCROW
from swapgate_devnet.hosted import QUOTE_LIES
from swapgate_devnet.hosted.open_intents import orders
from swapgate_devnet.hosted.open_intents.server import QUOTE_PATH, ROUTES_PATH, STATUS_PATH
from swapgate_devnet.hosted.open_intents.watch import clock
from tests.harness.cross_chain import cross, open_intents  # noqa: F401
from tests.harness.stack import wait_for

pytestmark = pytest.mark.usefixtures("open_intents")

THOUSAND = 1000 * 10**6


def ask(cross, path, body=None):
    request = Request(cross.order_server.url + path, body and json.dumps(body).encode())
    try:
        with build_opener(ProxyHandler({})).open(request, timeout=60) as reply:
            return reply.status, json.load(reply)
    except HTTPError as error:
        with error:
            return error.code, json.load(error)


def quote_request(cross, given="USDC", wanted="USDC", amount_in=THOUSAND, amount_out=None, to=31338):
    def side(chain_id, symbol, amount):
        asset = cross.devnet.tokens[symbol].address
        return {"chain": f"eip155:{chain_id}", "asset": asset, "amount": amount and str(amount)}

    intent = {
        "intentType": "oif-swap",
        "swapType": "exact-input" if amount_in else "exact-output",
        "inputs": [side(31337, given, amount_in) | {"user": WALLET}],
        "outputs": [side(to, wanted, amount_out) | {"receiver": WALLET}],
    }
    user = {"chain": "eip155:31337", "address": WALLET}
    return {"user": user, "intent": intent, "supportedTypes": ["oif-user-open-v0"]}


def quote(cross, *terms):
    status, body = ask(cross, QUOTE_PATH, quote_request(cross, *terms))
    assert status == 200
    return body["quotes"][0]


def opened(cross, *terms):
    offer = quote(cross, *terms)
    transaction, (given,) = offer["order"]["openIntentTx"], offer["preview"]["inputs"]
    for needed in offer["order"]["checks"]["allowances"]:
        cross.devnet.send(
            WALLET, erc20.APPROVE.call(needed["token"], needed["spender"], int(needed["required"]))
        )
    value = int(given["amount"]) if given["asset"] == NATIVE else 0
    cross.devnet.send(WALLET, Call(transaction["to"], from_hex(transaction["data"]), value))
    return cross.solver.orders()[-1]


def meta(cross, order):
    return ask(cross, f"{STATUS_PATH}?onChainOrderId={to_hex(order.id)}")[1]["meta"]


def reaches(cross, order, status):
    wait_for(lambda: meta(cross, order)["orderStatus"] == status)


def usdc(cross):
    return [chain.balance(chain.tokens["USDC"], WALLET) for chain in cross.chains]


def test_a_quote_has_the_times_and_context_of_a_real_order(cross):
    before, offer = clock(cross.devnet), quote(cross)
    order = orders.decoded_order(*orders.OPEN.arguments(from_hex(offer["order"]["openIntentTx"]["data"])))
    start = order.fill_deadline - 600
    assert before <= start <= clock(cross.devnet)
    assert order.expires == start + 48 * 3600
    exclusive = b"\xe0" + orders.word(offer["metadata"]["exclusiveFor"]) + (start + 300).to_bytes(4)
    assert order.outputs[0].context == exclusive


@pytest.mark.parametrize(
    ("given", "wanted", "amount_in", "amount_out", "paid"),
    [
        ("USDC", "USDC", THOUSAND, None, 999 * 10**6),
        ("USDT", "ETH", 3 * THOUSAND, None, 999 * 10**15),
        ("ETH", "USDT", None, THOUSAND, THOUSAND),
    ],
)
def test_the_solver_fills_a_quoted_order_and_claims_it(cross, given, wanted, amount_in, amount_out, paid):
    tokens = cross.devnet.tokens
    before = cross.devnet_b.balance(tokens[wanted], WALLET)
    held = cross.devnet.balance(tokens[given], ESCROW)
    order = opened(cross, given, wanted, amount_in, amount_out)
    reaches(cross, order, "Settled")
    assert cross.devnet_b.balance(tokens[wanted], WALLET) == before + paid
    assert cross.devnet.balance(tokens[given], ESCROW) == held
    assert cross.devnet_b.rpc("eth_getTransactionReceipt", meta(cross, order)["orderDeliveredTxHash"])


@pytest.mark.parametrize("terms", [{"wanted": "DAI"}, {"to": 10}, {"amount_in": 1}, {"amount_in": 10**12}])
def test_no_route_is_a_200_with_no_quotes(cross, terms):
    assert ask(cross, QUOTE_PATH, quote_request(cross, **terms)) == (200, {"quotes": []})


def test_it_lists_routes_and_words_errors_as_the_real_server(cross):
    assert len(ask(cross, ROUTES_PATH)[1]["routes"]) == 2 * 3 * 3
    assert ask(cross, QUOTE_PATH, quote_request(cross, amount_out=5))[0] == 400
    assert ask(cross, f"{STATUS_PATH}?onChainOrderId=0x{'11' * 32}")[0] == 404
    cross.order_server.fail(429, times=1)
    error = {"statusCode": 429, "message": "Too Many Requests", "error": "Too Many Requests"}
    assert ask(cross, QUOTE_PATH, quote_request(cross)) == (429, error)


def test_each_lie_changes_what_would_be_signed_in_its_own_way(cross, monkeypatch):
    monkeypatch.setattr("swapgate_devnet.hosted.open_intents.server.clock", lambda _: 2_000_000_000)
    told = set()
    for lie in (lambda order: order, *QUOTE_LIES):
        monkeypatch.setattr(cross.order_server, "_nonces", iter([1]))
        cross.order_server.alter(lie, times=1)
        told.add(json.dumps(quote(cross)["order"]))
    assert len(told) == len(QUOTE_LIES) + 1


def test_a_false_event_fills_nothing_and_the_keeper_refunds_before_expiry(cross):
    cross.solver.conduct = "false-event"
    before, order = usdc(cross), opened(cross)
    wait_for(lambda: cross.escrows.fills(order))
    assert not cross.solver.is_filled(order)
    assert meta(cross, order)["orderStatus"] == "Signed"
    with pytest.raises(DevnetError):
        cross.keeper.refund(order)
    cross.pass_time(600 + 181)
    reaches(cross, order, "Refunded")
    assert usdc(cross) == [before[0], before[1] + 1]


@pytest.mark.parametrize("conduct", ["late", "unclaimed"])
def test_an_order_can_be_both_filled_and_refunded(cross, conduct):
    cross.solver.conduct = conduct
    cross.keeper.stop()
    before, order = usdc(cross), opened(cross)
    if conduct == "late":
        cross.pass_time(601)
    reaches(cross, order, "Delivered")
    assert (cross.escrows.fill(order).time > order.order.fill_deadline) == (conduct == "late")
    cross.pass_time(48 * 3600 + 1)
    cross.keeper.start()
    reaches(cross, order, "Refunded")
    assert usdc(cross) == [before[0], before[1] + 999 * 10**6]


def test_with_no_solver_and_no_keeper_a_block_shows_the_expiry_and_the_user_refunds(cross):
    cross.solver.stop()
    cross.keeper.stop()
    before, order = usdc(cross), opened(cross)
    cross.devnet.rpc("evm_increaseTime", 48 * 3600 + 1)
    wait_for(lambda: clock(cross.devnet, "latest") > order.order.expires)
    receipt = cross.devnet.send(WALLET, orders.REFUND.call(ESCROW, order.order))
    cross.devnet_b.rpc("evm_increaseTime", 48 * 3600 + 1)
    assert meta(cross, order)["refundTxHash"] == receipt["transactionHash"]
    assert usdc(cross) == before
