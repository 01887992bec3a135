"""The stand-ins against the Trading API's spec, and what they hand out against the real contracts."""

import json
import time
from dataclasses import replace
from http.client import HTTPConnection
from urllib.parse import urlencode, urlsplit

import pytest
from eth_account import Account

from swapgate.core.addresses import NATIVE
from swapgate.protocols import erc20, uniswapx, uniswapx_json, universal_router
from swapgate.protocols.abi import MAX_UINT256, Call, Function, Log, from_hex, to_hex
from swapgate.protocols.uniswapx_orders import (
    NOBODY,
    DutchInput,
    DutchOutput,
    ExclusiveDutchOrder,
    OrderInfo,
    PriorityInput,
    PriorityOrder,
    PriorityOutput,
    V2DutchOrder,
    worst_case,
)
from swapgate.protocols.v4_actions import Settle, SettleAll, SwapSingle, Take
from swapgate_devnet import COSIGNER, FILLER, TRADER, WALLET, WALLET_KEY, DevnetError
from swapgate_devnet.contracts import CONTRACTS, REACTORS
from swapgate_devnet.exchange import pool_key
from swapgate_devnet.hosted import LIES, STRANGER, start_hosted
from swapgate_devnet.hosted.structs import sign
from tests.harness.hosted import check_reply, check_request, check_traffic
from tests.harness.stack import wait_for

API_TYPES = ("dutch_v2", "dutch_v3", "priority")
ORDERS_ONLY = {"protocols": ["UNISWAPX_LATEST"]}
ROUTER = CONTRACTS.routers["2.1.2"]
THOUSAND = 1000 * 10**6


def http(url, body=None, headers=()):
    parts = urlsplit(url)
    connection = HTTPConnection(parts.netloc, timeout=60)
    sent = {"accept": "application/json", "content-type": "application/json", **dict(headers)}
    try:
        method, data = ("GET", None) if body is None else ("POST", json.dumps(body).encode())
        connection.request(method, f"{parts.path}?{parts.query}", data, sent)
        reply = connection.getresponse()
        return reply.status, json.load(reply)
    finally:
        connection.close()


class Client:
    def __init__(self, devnet, hosted):
        self.devnet, self.hosted = devnet, hosted

    def ask(self, path, body=None, headers=(), **query):
        sent = {"x-api-key": self.hosted.api_key, **dict(headers)}
        return http(f"{self.hosted.api_url}{path}?{urlencode(query)}", body, sent)

    def ok(self, path, body=None, **query):
        status, answer = self.ask(path, body, **query)
        assert status in (200, 201), answer
        return answer

    def token(self, symbol):
        return self.devnet.tokens[symbol].address

    def request(self, sold="USDC", bought="WETH", amount=THOUSAND, **more):
        chains = dict.fromkeys(("tokenInChainId", "tokenOutChainId"), self.devnet.chain_id)
        fields = {"type": "EXACT_INPUT", "amount": str(amount), "swapper": WALLET, "slippageTolerance": 0.5}
        return {"tokenIn": self.token(sold), "tokenOut": self.token(bought), **chains, **fields, **more}

    def quote(self, *trade, **more):
        return self.ok("/quote", self.request(*trade, **more))

    def approval(self, symbol, amount=THOUSAND):
        asked = {"walletAddress": WALLET, "token": self.token(symbol), "amount": str(amount)}
        return self.ok("/check_approval", asked | {"chainId": self.devnet.chain_id})

    def signed(self, quote):
        if not (data := quote["permitData"]):
            return {"quote": quote["quote"]}
        signature = Account.sign_typed_data(
            WALLET_KEY, data["domain"], data["types"], data["values"]
        ).signature
        rest = {"permitData": data} if quote["routing"] == "CLASSIC" else {"routing": quote["routing"]}
        return {"quote": quote["quote"], "signature": to_hex(bytes(signature)), **rest}

    def send(self, transaction):
        call = Call(transaction["to"], from_hex(transaction["data"]), int(transaction["value"], 16))
        return self.devnet.send(WALLET, call)

    def order(self, *trade, **more):
        return self.ok("/order", self.signed(self.quote(*trade, **ORDERS_ONLY, **more)))["orderId"]

    def listed(self, order_id):
        return self.ok("/orders", orderId=order_id)["orders"][0]

    def post(self, order, key=WALLET_KEY, **more):
        signature = sign(key, uniswapx.signing_hash(order, self.devnet.chain_id, CONTRACTS.permit2))
        body = {"encodedOrder": to_hex(uniswapx.encode_order(order)), "signature": to_hex(signature)}
        body |= {"chainId": self.devnet.chain_id, "orderType": uniswapx.SERVICE_NAMES[order.type]}
        return http(f"{self.hosted.order_service_url}/dutch-auction/order", body | more)

    def dutch(self, nonce=1, seconds=300):
        now, weth = int(time.time()), self.token("WETH")
        outputs = (
            DutchOutput(weth, 3 * 10**17, 2 * 10**17, WALLET),
            DutchOutput(weth, 10**15, 10**15, TRADER),
        )
        info = OrderInfo(REACTORS["dutch"], WALLET, nonce, now + seconds)
        sold = DutchInput(self.token("USDC"), THOUSAND, THOUSAND)
        return ExclusiveDutchOrder(info, now + 100, now + 200, NOBODY, 0, sold, outputs)

    def balances(self, *symbols):
        return [self.devnet.balance(self.token(symbol), WALLET) for symbol in symbols]


@pytest.fixture(scope="module")
def services(devnet):
    for symbol in ("USDC", "WETH", "DAI"):
        devnet.send(WALLET, erc20.APPROVE.call(devnet.tokens[symbol].address, CONTRACTS.permit2, MAX_UINT256))
    with start_hosted(devnet) as started:
        yield started


@pytest.fixture
def hosted(devnet, services):
    snapshot, defaults = devnet.snapshot(), dict(vars(services.quotes))
    services.api.requests_per_second = services.order_service.requests_per_second = None
    services.filler.start()
    yield services
    services.book.orders.clear()
    services.filler.stop()
    services.recover()
    services.api.log.clear()
    vars(services.quotes).update(defaults)
    devnet.revert(snapshot)


@pytest.fixture
def client(devnet, hosted):
    return Client(devnet, hosted)


@pytest.mark.parametrize("trade_type", ["EXACT_INPUT", "EXACT_OUTPUT"])
@pytest.mark.parametrize(
    ("sold", "bought", "protocol"),
    [
        *((*pair, version) for version in ("V2", "V3", "V4") for pair in (("ETH", "USDC"), ("USDC", "ETH"))),
        ("DAI", "WETH", "V2"),
        ("DAI", "WBTC", "V3"),
        ("WETH", "USDT", "V4"),
        ("ETH", "WETH", None),
        ("WETH", "ETH", None),
    ],
)
def test_a_swap_moves_what_was_quoted(client, devnet, hosted, sold, bought, protocol, trade_type):
    amount = 10 ** devnet.tokens[sold if trade_type == "EXACT_INPUT" else bought].decimals
    quote = client.quote(
        sold, bought, amount, type=trade_type, **{"protocols": [protocol]} if protocol else {}
    )
    assert quote["routing"] == ("CLASSIC" if protocol else "WRAP" if sold == "ETH" else "UNWRAP")
    before = client.balances(sold, bought)
    receipt = client.send(client.ok("/swap", client.signed(quote) | {"simulateTransaction": True})["swap"])
    gas = int(receipt["gasUsed"], 16) * int(receipt["effectiveGasPrice"], 16)
    after = client.balances(sold, bought)
    moved = [
        new - old + gas * (name == "ETH")
        for name, old, new in zip((sold, bought), before, after, strict=True)
    ]
    assert moved[0] == -int(quote["quote"]["input"]["amount"])
    # For an exact output, V2 pays all that the rounded-up input buys.
    surplus = amount // 10**5 if (protocol, trade_type) == ("V2", "EXACT_OUTPUT") else 0
    assert 0 <= moved[1] - int(quote["quote"]["output"]["amount"]) <= surplus
    assert devnet.balance(NATIVE, ROUTER) == devnet.balance(client.token("WETH"), ROUTER) == 0
    (swap,) = client.ok("/swaps", txHashes=receipt["transactionHash"], chainId=devnet.chain_id)["swaps"]
    assert (swap["status"], swap["swapType"]) == ("SUCCESS", quote["routing"])
    assert check_traffic(hosted.api) == 3


def with_hop_limits(swap, limits):
    (*commands,), deadline = universal_router.decode_execute(from_hex(swap["data"])[:-22], "2.1.2")
    for index, command in enumerate(commands):
        if isinstance(command, universal_router.V4Swap):
            trade, *rest = command.actions
            commands[index] = universal_router.V4Swap((replace(trade, hop_limits=limits), *rest))
        elif hasattr(command, "hop_limits"):
            commands[index] = replace(command, hop_limits=limits)
    return swap | {"data": to_hex(universal_router.encode_execute(commands, deadline, "2.1.2"))}


@pytest.mark.parametrize("trade_type", ["EXACT_INPUT", "EXACT_OUTPUT"])
@pytest.mark.parametrize(
    ("sold", "bought", "protocol"), [("DAI", "WETH", "V2"), ("DAI", "WBTC", "V3"), ("WETH", "USDT", "V4")]
)
def test_the_newer_router_holds_each_hop_to_its_limit(client, hosted, sold, bought, protocol, trade_type):
    hosted.quotes.hop_limits = True
    amount = 10 ** client.devnet.tokens[sold if trade_type == "EXACT_INPUT" else bought].decimals
    quote = client.quote(sold, bought, amount, type=trade_type, protocols=[protocol], slippageTolerance=0)
    swap = client.ok("/swap", client.signed(quote))["swap"]
    limits = hosted.quotes.classic[quote["quote"]["quoteId"]].hop_prices
    assert len(limits) > 1
    assert swap["data"].startswith(with_hop_limits(swap, limits)["data"])
    if (protocol, trade_type) != ("V2", "EXACT_OUTPUT"):  # which pays all that the rounded-up input buys
        fault = "TooLittleReceived" if trade_type == "EXACT_INPUT" else "TooMuchRequested"
        error = Function(f"{protocol}{fault}PerHop(uint256,uint256,uint256)")
        for hop, price in enumerate(limits):
            with pytest.raises(DevnetError) as caught:
                client.send(with_hop_limits(swap, (*limits[:hop], price + 1, *limits[hop + 1 :])))
            assert caught.value.data == error.encode(hop, price + 1, price)
    for wrong in (limits[1:], (*limits[:-1], 2 * limits[-1])):
        with pytest.raises(DevnetError):
            client.send(with_hop_limits(swap, wrong))
    client.send(swap)


def test_the_newer_router_limits_hops_whose_amounts_earlier_commands_decide(client, devnet):
    usdc, weth, held, everything = client.token("USDC"), client.token("WETH"), universal_router.ROUTER, 2**255
    bought = int(client.quote("ETH", "USDC", 10**18, protocols=["V4"])["quote"]["output"]["amount"])
    key = pool_key(devnet.pool(4, "ETH", "USDC"))

    def send(first, second):
        actions = (
            Settle(NATIVE, everything, False),
            SwapSingle(True, key, True, 0, 0, hop_limit=first),
            Take(usdc, held, 0),
        )
        back = universal_router.V3Swap(True, TRADER, everything, 0, (usdc, weth), (500,), False, (second,))
        data = universal_router.encode_execute([universal_router.V4Swap(actions), back], 2**40, "2.1.2")
        devnet.send(WALLET, Call(ROUTER, data, 10**18))

    price = bought * 10**18
    with pytest.raises(DevnetError) as caught:
        send(price + 1, 0)
    assert caught.value.data == Function("V4TooLittleReceivedPerHopSingle(uint256,uint256)").encode(
        price + 1, price
    )
    with pytest.raises(DevnetError) as caught:
        send(price, 10**50)
    *_, reported = Function("V3TooLittleReceivedPerHop(uint256,uint256,uint256)").arguments(caught.value.data)
    send(price, reported)
    assert reported == devnet.balance(weth, TRADER) * 10**36 // bought


def test_classic_calldata_names_the_wallet_ends_in_a_tag_and_may_fall_short(client, hosted):
    hosted.quotes.floor_shortfall = 2
    quote = client.quote(protocols=["V3"])
    data = from_hex(client.ok("/swap", client.signed(quote))["swap"]["data"])
    (_, trade), _ = universal_router.decode_execute(data[:-22], "2.1.2")
    assert (trade.recipient, data[-22:-18], len(data) % 32) == (WALLET, b"unix", 4 + 22)
    assert trade.limit == int(quote["quote"]["output"]["amount"]) * 995 // 1000 - 2


def test_a_quote_with_a_permit_gets_no_calldata_without_it(client, hosted):
    assert client.ask("/swap", {"quote": client.quote()["quote"]})[0] == 400
    assert client.ask("/swap", {"quote": client.quote(generatePermitAsTransaction=True)["quote"]})[0] == 200


def test_an_order_starts_above_the_pools_and_ends_below_them_by_gas_and_slippage(client, hosted):
    pools, order = client.quote()["quote"], client.quote(**ORDERS_ONLY)["quote"]
    bought, (output,) = int(pools["output"]["amount"]), order["orderInfo"]["outputs"]
    assert int(output["startAmount"]) == bought * 10_005 // 10_000
    assert int(output["endAmount"]) == (bought - int(pools["gasFeeQuote"])) * 995 // 1000

    exact = {"amount": 10**18, "type": "EXACT_OUTPUT"}
    pools, order = client.quote(**exact)["quote"], client.quote(**exact, **ORDERS_ONLY)["quote"]
    sold, given = int(pools["input"]["amount"]), order["orderInfo"]["input"]
    assert int(given["startAmount"]) == sold - sold * 5 // 10_000
    assert int(given["endAmount"]) == (sold + int(pools["gasFeeQuote"])) * 1005 // 1000


def test_the_newer_router_runs_a_single_v4_swap_and_a_precise_portion(client, devnet):
    usdc, key = client.token("USDC"), pool_key(devnet.pool(4, "ETH", "USDC"))
    actions = (
        SwapSingle(True, key, True, 10**18, 1),
        SettleAll(NATIVE, 10**18),
        Take(usdc, universal_router.ROUTER, 0),
    )
    commands = [
        universal_router.V4Swap(actions),
        universal_router.PayPortion(usdc, STRANGER, 25 * 10**14, precise=True),
        universal_router.Sweep(usdc, TRADER, 1),
    ]
    devnet.send(WALLET, Call(ROUTER, universal_router.encode_execute(commands, 2**40, "2.1.2"), 10**18))
    fee, rest = (devnet.balance(usdc, owner) for owner in (STRANGER, TRADER))
    assert fee == (fee + rest) * 25 // 10_000 > 0


def test_grants_are_unlimited_and_last_a_month(client, devnet, hosted):
    devnet.send(WALLET, erc20.APPROVE.call(client.token("RESET"), CONTRACTS.permit2, 1))
    answer = client.approval("RESET")
    client.send(answer["cancel"])
    client.send(answer["approval"])
    assert erc20.APPROVE.arguments(from_hex(answer["approval"]["data"])) == (CONTRACTS.permit2, MAX_UINT256)
    assert client.approval("RESET")["approval"] is client.approval("WBTC")["cancel"] is None
    details = client.quote()["permitData"]["values"]["details"]
    assert int(details["amount"]) == 2**160 - 1
    assert round((int(details["expiration"]) - time.time()) / 86_400) == 30
    assert client.quote(permitAmount="EXACT")["permitData"]["values"]["details"]["amount"] == str(THOUSAND)
    client.send(client.quote(generatePermitAsTransaction=True)["permitTransaction"])
    granted = client.quote()
    assert granted["permitData"] is None
    client.send(granted["swapTransaction"])
    check_traffic(hosted.api)


@pytest.mark.parametrize("order_type", API_TYPES)
@pytest.mark.parametrize(
    ("bought", "trade_type", "amount"), [("WETH", "EXACT_INPUT", THOUSAND), ("ETH", "EXACT_OUTPUT", 10**18)]
)
def test_an_order_of_the_api_is_filled(client, devnet, hosted, order_type, bought, trade_type, amount):
    hosted.quotes.order_type = order_type
    quote = client.quote("USDC", bought, amount, type=trade_type, **ORDERS_ONLY)
    order = uniswapx_json.from_permit_data(
        order_type, quote["permitData"], devnet.chain_id, CONTRACTS.permit2
    )
    before = client.balances("USDC", bought)
    order_id = client.ok("/order", client.signed(quote))["orderId"]
    wait_for(lambda: hosted.book.status(order_id) == "filled")

    listed, after, worst = client.listed(order_id), client.balances("USDC", bought), worst_case(order)
    (settled,), paid, got = listed["settledAmounts"], before[0] - after[0], after[1] - before[1]
    assert (int(settled["amountIn"]), int(settled["amountOut"])) == (paid, got)
    assert paid <= worst.most_in
    assert got >= worst.least_out[client.token(bought), WALLET] > 0
    log = devnet.rpc("eth_getTransactionReceipt", listed["txHash"])["logs"][-1]
    fill = uniswapx.read_fill(Log(log["address"], tuple(map(from_hex, log["topics"])), from_hex(log["data"])))
    assert fill == uniswapx.OrderFill(uniswapx.order_hash(order), FILLER, WALLET, order.info.nonce)
    assert uniswapx.decode_order(order_type, from_hex(listed["encodedOrder"])).cosignature
    assert check_traffic(hosted.api) == 3


def test_a_dutch_order_with_two_outputs_is_filled_midway(client, devnet, hosted):
    hosted.filler.stop()
    order = client.dutch()
    status, answer = client.post(order)
    assert (status, answer) == (201, {"hash": to_hex(uniswapx.order_hash(order))})
    (before,) = client.balances("WETH")
    devnet.rpc("evm_setTime", order.decay_start_time + 20)
    receipt = hosted.filler.fill(answer["hash"])
    filled_at = int(devnet.rpc("eth_getBlockByNumber", receipt["blockNumber"], False)["timestamp"], 16)
    assert client.balances("WETH")[0] - before == 3 * 10**17 - (filled_at - order.decay_start_time) * 10**15
    assert devnet.balance(client.token("WETH"), TRADER) == 10**15
    (listed,) = http(f"{hosted.order_service_url}/dutch-auction/orders?orderHash={answer['hash']}")[1][
        "orders"
    ]
    assert (listed["orderStatus"], listed["txHash"]) == ("filled", receipt["transactionHash"])


def test_the_service_cosigns_a_priority_order_and_the_bid_improves_it(client, devnet, hosted, monkeypatch):
    monkeypatch.setattr(hosted.filler, "priority_fee", 10**5)
    info = replace(client.dutch().info, reactor=REACTORS["priority"])
    sold, bought = PriorityInput(client.token("USDC"), THOUSAND), PriorityOutput(NATIVE, 10**17, 1, STRANGER)
    _, answer = client.post(PriorityOrder(info, COSIGNER, devnet.block_number() + 10_000, 0, sold, (bought,)))
    wait_for(lambda: hosted.book.status(answer["hash"]) == "filled")
    assert devnet.balance(NATIVE, STRANGER) == 101 * 10**15


def test_orders_are_cancelled_run_dry_and_expire(client, devnet, hosted):
    hosted.filler.stop()
    cancelled, left = client.order(), client.order()
    nonce = hosted.book.orders[cancelled].order.nonce
    devnet.send(WALLET, uniswapx.invalidate_nonce(CONTRACTS.permit2, nonce))
    used = [devnet.read(uniswapx.nonce_used(CONTRACTS.permit2, WALLET, each)) for each in (nonce, nonce ^ 1)]
    assert used == [True, False]
    assert [client.listed(each)["orderStatus"] for each in (cancelled, left)] == ["cancelled", "open"]
    with pytest.raises(DevnetError):
        hosted.filler.fill(cancelled)

    devnet.send(WALLET, erc20.APPROVE.call(client.token("USDC"), CONTRACTS.permit2, 0))
    assert client.listed(left)["orderStatus"] == "insufficient-funds"
    assert [each.id for each in hosted.live_orders(WALLET)] == [left]

    deadline = hosted.book.orders[left].order.deadline
    devnet.rpc("evm_setTime", deadline + 2)
    wait_for(lambda: int(devnet.rpc("eth_getBlockByNumber", "latest", False)["timestamp"], 16) > deadline)
    assert (client.listed(left)["orderStatus"], hosted.live_orders()) == ("expired", [])
    check_traffic(hosted.api)


def test_the_filler_leaves_an_order_that_is_no_longer_in_the_book(client, hosted):
    hosted.filler.stop()
    posted = hosted.book.orders.pop(client.order())
    hosted.filler.start()
    hosted.filler._attend(posted)  # as from the list that its round began with
    assert hosted.book.state(posted)[0] == "open"


def test_the_order_service_checks_what_it_is_sent(client, hosted):
    hosted.filler.stop()
    order = client.dutch()
    uncosigned = V2DutchOrder(
        replace(order.info, reactor=REACTORS["dutch_v2"]), COSIGNER, order.input, order.outputs
    )
    refusals = [
        (client.post(order, encodedOrder="0x00"), "ORDER_PARSE_FAIL", "is not"),
        (client.post(replace(order, input=DutchInput(NATIVE, 1, 1))), "INVALID_TOKEN_IN_ADDRESS", "ERC-20"),
        (client.post(replace(order, info=replace(order.info, reactor=STRANGER))), "INVALID_ORDER", "reactor"),
        (client.post(client.dutch(seconds=90_000)), "INVALID_ORDER", "24 hours"),
        (client.post(order, key=b"\1" * 32), "INVALID_ORDER", "InvalidSignature"),
        (
            client.post(replace(order, input=DutchInput(client.token("WBTC"), 1, 1))),
            "INVALID_ORDER",
            "Onchain",
        ),
        (client.post(uncosigned), "INVALID_ORDER", "Onchain"),
        (client.post(replace(uncosigned, cosigner=WALLET)), "INVALID_ORDER", "cosigner"),
    ]
    for (status, answer), code, words in refusals:
        assert (status, answer["errorCode"]) == (400, code)
        assert words in answer["detail"]
    assert [client.post(client.dutch(nonce))[0] for nonce in range(6)] == [201] * 5 + [403]
    assert http(f"{hosted.order_service_url}/dutch-auction/orders?swapper={WALLET}&chainId=31337")[0] == 400


def test_orders_come_in_pages(client, hosted):
    hosted.filler.stop()
    ids = [client.post(client.dutch(nonce))[1]["hash"] for nonce in range(3)]
    first = client.ok("/orders", swapper=WALLET, limit=2)
    last = client.ok("/orders", swapper=WALLET, limit=2, cursor=first["cursor"])
    assert [order["orderId"] for order in first["orders"] + last["orders"]] == ids[::-1]
    assert "cursor" not in last
    assert client.ok("/orders", orderStatus="filled")["orders"] == []
    assert client.ask("/orders", orderId="0x" + "00" * 32)[0] == 404
    assert client.ask("/orders")[0] == 400
    check_traffic(hosted.api)


@pytest.mark.parametrize(
    ("change", "headers", "status", "code"),
    [
        ({}, {"x-api-key": "wrong"}, 401, "UnauthorizedError"),
        ({}, {"accept": "*/*"}, 401, "UnauthorizedError"),
        ({}, {"x-universal-router-version": "2.0"}, 400, "RequestValidationError"),
        ({"slippageTolerance": None}, {}, 400, "RequestValidationError"),
        ({"slippageTolerance": 0.005}, {}, 400, "RequestValidationError"),
        ({"autoSlippage": "DEFAULT"}, {}, 400, "RequestValidationError"),
        ({"tokenInChainId": "devnet"}, {}, 400, "RequestValidationError"),
        ({"amount": 5}, {}, 400, "RequestValidationError"),
        ({"tokenOutChainId": "1"}, {}, 404, "UnsupportedChainError"),
        ({"tokenOut": STRANGER}, {}, 404, "UnsupportedTokenError"),
        ({"type": "EXACT_OUTPUT", "amount": str(10**30)}, {}, 404, "NoRouteFoundError"),
        ({"protocols": ["UNISWAPX_V3"]}, {}, 404, "UniswapXNotSupportedOnChainError"),
        ({"amount": "299000000", **ORDERS_ONLY}, {}, 404, "QuoteAmountTooLowError"),
        ({"tokenIn": NATIVE, "tokenOut": CONTRACTS.permit2, **ORDERS_ONLY}, {}, 404, "NoRouteFoundError"),
    ],
)
def test_refused_quotes(client, hosted, change, headers, status, code):
    got, answer = client.ask("/quote", client.request() | change, headers)
    assert (got, answer["errorCode"]) == (status, code)
    check_reply(hosted.api.log[0].request, hosted.api.log[0].reply)


@pytest.mark.parametrize("change", [{"signature": None, "permitData": None}, {"signature": "0x01"}])
def test_a_signature_comes_with_its_permit_or_not_at_all(client, hosted, change):
    assert client.ask("/swap", {"quote": client.quote()["quote"], **change})[0] == 400
    with pytest.raises(AssertionError, match="the request to /swap"):
        check_request(hosted.api.log[-1].request)


def test_the_spec_check_catches_a_bad_reply(client, hosted):
    hosted.api.rewrite(lambda body: body | {"quote": body["quote"] | {"orderInfo": {}}})
    client.quote(**ORDERS_ONLY)
    with pytest.raises(AssertionError, match="required"):
        check_traffic(hosted.api)


def test_the_rate_limit(client, hosted, monkeypatch):
    clock = type("Clock", (), {"now": time.monotonic() + 10, "monotonic": lambda self: self.now})()
    monkeypatch.setattr("swapgate_devnet.hosted.service.time", clock)
    hosted.api.requests_per_second = 6
    assert [client.ask("/orders", swapper=WALLET)[0] for _ in range(7)] == [200] * 6 + [429]
    clock.now += 1
    assert client.ask("/orders", swapper=WALLET)[0] == 200
    check_traffic(hosted.api)


def test_a_failed_post_may_leave_a_live_order(client, hosted):
    hosted.filler.stop()
    hosted.api.fail(503, 1, "/order")
    hosted.api.fail(504, 1, "/order", served=True)
    hosted.api.lose_reply(1, "/order")
    hosted.api.delay(0.01, 1, "/order")
    posts = [client.signed(client.quote(**ORDERS_ONLY)) for _ in range(3)]
    assert (client.ask("/order", posts[0])[0], len(hosted.live_orders())) == (503, 0)
    assert (client.ask("/order", posts[1])[0], len(hosted.live_orders())) == (504, 1)
    with pytest.raises(ConnectionError):
        client.ask("/order", posts[2])
    assert len(hosted.live_orders()) == 2
    assert (client.ask("/order", posts[2])[0], len(hosted.live_orders())) == (201, 2)
    assert [each.json for each in hosted.api.received("/order")] == [*posts, posts[2]]


def test_each_lie_changes_its_own_term_of_a_swap(client, hosted):
    signed = client.signed(client.quote(protocols=["V3"]))

    def terms():
        swap = client.ok("/swap", signed)["swap"]
        (use, trade), _ = universal_router.decode_execute(from_hex(swap["data"])[:-22], "2.1.2")
        values = (use.permit.spender, trade.recipient, swap["chainId"], trade.amount, swap["to"], trade.limit)
        return dict(zip(LIES, values, strict=True))

    honest = terms()
    for lie in LIES:
        hosted.api.alter(lie, 1, "/swap")
        assert [name for name, value in terms().items() if value != honest[name]] == [lie]
    check_traffic(hosted.api)


@pytest.mark.parametrize("order_type", API_TYPES)
def test_each_lie_changes_its_own_term_of_an_order(client, hosted, order_type):
    hosted.quotes.order_type = order_type

    def terms():
        answer = client.quote(**ORDERS_ONLY)
        data, order = (
            answer["permitData"],
            uniswapx.decode_order(order_type, from_hex(answer["quote"]["encodedOrder"])),
        )
        (((_, recipient), least),) = worst_case(order).least_out.items()
        foreign = data["values"]["spender"].lower() != order.info.reactor
        values = (foreign, recipient, data["domain"]["chainId"], order.input.most, order.info.reactor, least)
        return dict(zip(LIES, values, strict=True))

    honest = terms()
    for lie in LIES:
        hosted.api.alter(lie, 1)
        assert [name for name, value in terms().items() if value != honest[name]] == [lie]


def test_no_setting_points_at_a_public_host(devnet, hosted):
    assert urlsplit(devnet.chain.trading_api_url.get_secret_value()).hostname == "127.0.0.1"
    table = hosted.settings_table()
    assert {urlsplit(table[key]).hostname for key in ("trading_api_url", "order_service_url")} == {
        "127.0.0.1"
    }
