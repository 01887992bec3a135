"""Across's real contracts on two chains, and the stand-ins round them."""

import json
import secrets
from contextlib import closing
from dataclasses import astuple, replace
from http.client import HTTPConnection
from urllib.parse import urlencode, urlsplit

import pytest
from eth_account import Account
from eth_account.messages import encode_typed_data

from swapgate.core.addresses import NATIVE
from swapgate.protocols import across, erc20, erc7683
from swapgate.protocols.abi import MAX_UINT256, Call, Log, from_hex, to_hex
from swapgate.protocols.across import NO_RELAYER, Deposit
from swapgate_devnet import TRADER, WALLET, WALLET_KEY, DevnetError
from swapgate_devnet.contracts import CONTRACTS, OPEN_SECONDS, ORIGIN_SETTLER, SPOKE_POOL
from swapgate_devnet.hosted import BRIDGE_LIES, FEE_LIES, STRANGER
from swapgate_devnet.hosted.book import next_block
from swapgate_devnet.hosted.spoke_pool import relays_in
from swapgate_devnet.hosted.structs import sign
from tests.harness.cross_chain import check_fee_traffic, cross, cross_stack  # noqa: F401
from tests.harness.hosted import check_traffic
from tests.harness.stack import wait_for

# ruff: noqa: F811

THOUSAND = 1000 * 10**6


@pytest.fixture(autouse=True)
def _as_new(cross):
    yield
    cross.recover()
    cross.filler.start()
    cross.bridges.via = None
    cross.api.log.clear()
    cross.fees.log.clear()


def fetch(method, url, headers, body=None):
    parts = urlsplit(url)
    http = HTTPConnection(parts.netloc, timeout=60)
    try:
        http.request(method, f"{parts.path}?{parts.query}", body and json.dumps(body), headers)
        reply = http.getresponse()
        return reply.status, json.load(reply)
    finally:
        http.close()


def fees(cross, path="/suggested-fees", key=None, **changes):
    query = {"originChainId": 31337, "destinationChainId": 31338, "integratorId": cross.fees.integrator_id}
    if path == "/suggested-fees":
        query |= {"inputToken": token(cross, "USDC"), "outputToken": token(cross, "USDC"), "amount": THOUSAND}
    headers = {"authorization": f"Bearer {key or cross.fees.key}"}
    return fetch("GET", f"{cross.fees_url}{path}?{urlencode(query | changes)}", headers)


def api(cross, method, path, body=None, *, key=None, chaining="true"):
    headers = dict.fromkeys(("accept", "content-type"), "application/json")
    headers |= {"x-api-key": key or cross.api.key, "x-chained-actions-enabled": chaining}
    return fetch(method, cross.hosted.api_url + path, headers, body)


def quote(cross, sold, bought, amount=THOUSAND, chaining="true", **more):
    body = {"type": "EXACT_INPUT", "amount": str(amount), "swapper": WALLET, "slippageTolerance": 0.5}
    body |= {"tokenIn": token(cross, sold), "tokenInChainId": 31337}
    body |= {"tokenOut": token(cross, bought), "tokenOutChainId": 31338}
    return api(cross, "POST", "/quote", body | more, chaining=chaining)[1]


def new_plan(cross, sold, bought, amount=THOUSAND, **more):
    quoted = quote(cross, sold, bought, amount, **more)
    return api(cross, "POST", "/plan", {"routing": "CHAINED", "quote": quoted["quote"]})[1]


def token(cross, symbol):
    return cross.devnet.tokens[symbol].address


def send(cross, tx):
    chain = next(chain for chain in cross.chains if chain.chain_id == tx["chainId"])
    return chain.send(WALLET, Call(tx["to"].lower(), from_hex(tx["data"]), int(tx["value"], 16)))


def prove(cross, plan, proof, **options):
    update = {"steps": [{"stepIndex": plan["currentStepIndex"], "proof": proof}]}
    return api(cross, "PATCH", f"/plan/{plan['planId']}", update, **options)


def active(plan):
    return plan["steps"][plan["currentStepIndex"]]


def take_step(cross, plan):
    payload = active(plan)["payload"]
    if active(plan)["method"] == "SIGN_MSG":
        message = encode_typed_data(payload["domain"], payload["types"], payload["values"])
        proof = {"signature": to_hex(bytes(Account.sign_message(message, WALLET_KEY).signature))}
    else:
        proof = {"txHash": send(cross, payload)["transactionHash"]}
    status, plan = prove(cross, plan, proof)
    assert status == 200, plan
    return plan if plan["status"] != "IN_PROGRESS" else settled(cross, plan)


def settled(cross, plan):
    def now():
        latest = api(cross, "GET", f"/plan/{plan['planId']}")[1]
        return latest["status"] != "IN_PROGRESS" and latest

    return wait_for(now, "the step's end")


def terms(cross, symbol="USDC", amount=THOUSAND, **changes):
    address, now = token(cross, symbol), next_block(cross.devnet).time
    sides = (WALLET, TRADER, address, address, amount, amount - 500_000, 31338)
    return replace(Deposit(*sides, NO_RELAYER, now - 60, now + 600), **changes)


def deposit(cross, asked, **options):
    if not options.get("native"):
        cross.devnet.send(WALLET, erc20.APPROVE.call(asked.input_token, SPOKE_POOL, asked.input_amount))
    receipt = cross.devnet.send(WALLET, across.deposit_call(SPOKE_POOL, asked, **options))
    return relay_in(receipt["logs"])


def as_log(entry):
    return Log(entry["address"].lower(), tuple(map(from_hex, entry["topics"])), from_hex(entry["data"]))


def relay_in(logs):
    """As Swapgate reads it. The stand-ins must read the same."""
    (relay,) = filter(None, (across.read_relay(as_log(entry), SPOKE_POOL, 31337) for entry in logs))
    assert [astuple(each) for each in relays_in(logs, 31337)] == [astuple(relay)]
    return relay


def fill_log(cross, relay):
    wait_for(lambda: cross.devnet_b.read(across.fill_status(SPOKE_POOL, relay)), "the fill")
    query = {"fromBlock": "0x0", "topics": list(map(to_hex, across.fill_topics(relay)))}
    (entry,) = cross.devnet_b.rpc("eth_getLogs", query)
    return as_log(entry)


def test_an_order_opens_on_one_chain_and_fills_on_the_other(cross):
    a, b = cross.chains
    usdc, now = token(cross, "USDC"), next_block(a).time
    owed = int(fees(cross)[1]["outputAmount"])
    data = erc7683.AcrossOrderData(usdc, THOUSAND, usdc, owed, 31338, TRADER, deposit_nonce=7, message=b"hi")
    order = erc7683.GaslessCrossChainOrder(ORIGIN_SETTLER, WALLET, 5, 31337, now + 300, now + 600, data)
    signature = sign(WALLET_KEY, erc7683.signing_hash(order, CONTRACTS.permit2))
    a.send(WALLET, erc20.APPROVE.call(usdc, CONTRACTS.permit2, THOUSAND))
    before = a.balance(usdc, WALLET), b.balance(usdc, TRADER)

    with pytest.raises(DevnetError):
        a.send(TRADER, erc7683.open_for(replace(order, data=replace(data, recipient=STRANGER)), signature))
    logs = a.send(TRADER, erc7683.open_for(order, signature))["logs"]

    relay = relay_in(logs)
    assert relay == across.Relay(31337, erc7683.deposit_id(order), erc7683.as_deposit(order, OPEN_SECONDS))
    (opened,) = filter(erc7683.OPEN.matches, map(as_log, logs))
    opened_id, resolved = erc7683.OPEN.values(opened)
    assert (opened_id, resolved[4]) == (erc7683.opened_id(relay), erc7683.resolved_id(relay))
    fill = across.read_fill(fill_log(cross, relay), SPOKE_POOL, relay)
    assert fill == across.Fill(cross.filler.address, TRADER, 999_500_000, slow=False)
    assert (a.balance(usdc, WALLET), b.balance(usdc, TRADER)) == (before[0] - THOUSAND, before[1] + owed)


@pytest.mark.parametrize("function", [across.DEPOSIT_V3, across.DEPOSIT], ids=lambda each: each.name)
def test_a_plain_deposit_of_weth_arrives_as_eth(cross, function):
    recipient = "0x" + secrets.token_hex(20)
    asked = terms(
        cross, "WETH", 10**17, recipient=recipient, exclusive_relayer=cross.filler.address, exclusivity=30
    )
    relay = deposit(
        cross, asked, native=function is across.DEPOSIT, function=function, integrator_id="0x00de"
    )
    assert relay.stems_from(asked)
    assert not relay.stems_from(replace(asked, exclusivity=0))

    log = fill_log(cross, relay)
    assert across.read_fill(log, SPOKE_POOL, relay).amount == asked.output_amount
    assert cross.devnet_b.balance(NATIVE, recipient) == asked.output_amount

    made = relay.deposit
    changes = dict.fromkeys(
        ("depositor", "recipient", "input_token", "output_token", "exclusive_relayer"), STRANGER
    )
    changes |= dict.fromkeys(("input_amount", "output_amount", "fill_deadline", "exclusivity"), 1)
    others = [replace(relay, deposit=replace(made, **{name: value})) for name, value in changes.items()]
    others += [replace(relay, deposit=replace(made, message=b"x")), replace(relay, origin_chain_id=1)]
    assert not any(across.read_fill(log, SPOKE_POOL, other) for other in others)
    assert across.read_fill(log, STRANGER, relay) is None


def test_the_fee_endpoint_follows_its_spec(cross):
    status, body = fees(cross)
    assert (status, body["totalRelayFee"]) == (200, {"pct": str(5 * 10**14), "total": "500000"})
    routes = fees(cross, "/available-routes")[1]
    assert {route["destinationTokenSymbol"] for route in routes} == {"ETH", "WETH", "USDC", "USDT", "WBTC"}
    dai = token(cross, "DAI")
    for changes, expected in [
        ({"amount": int(body["limits"]["minDeposit"]) - 1}, (400, "AMOUNT_TOO_LOW")),
        ({"amount": int(body["limits"]["maxDeposit"]) + 1}, (400, "AMOUNT_TOO_HIGH")),
        ({"outputToken": token(cross, "WETH")}, (400, "ROUTE_NOT_ENABLED")),
        ({"inputToken": dai, "outputToken": dai}, (400, "ROUTE_NOT_ENABLED")),
        ({"destinationChainId": 10}, (400, "ROUTE_NOT_ENABLED")),
        ({"recipient": "nobody"}, (400, "INVALID_PARAM")),
        ({"key": "wrong"}, (401, "UNAUTHORIZED")),
        ({"integratorId": "0x0001"}, (403, "FORBIDDEN")),
    ]:
        status, error = fees(cross, **changes)
        assert (status, error["code"]) == expected
    cross.fees.fail(500, times=1)
    assert fees(cross)[1]["code"] == "INTERNAL_SERVER_ERROR"
    assert check_fee_traffic(cross.fees) == 11

    cross.fees.rewrite(lambda reply: reply | {"timestamp": 5}, times=1)
    fees(cross)
    with pytest.raises(AssertionError, match="timestamp"):
        check_fee_traffic(cross.fees)


def test_the_fee_endpoint_can_want_a_key_and_an_integrator_id(cross, monkeypatch):
    def status(key, query):
        connection = HTTPConnection(urlsplit(cross.fees_url).netloc, timeout=60)
        with closing(connection):
            headers = {"authorization": f"Bearer {cross.fees.key}"} if key else {}
            connection.request("GET", f"/api/available-routes?{query}", headers=headers)
            return connection.getresponse().status

    named = f"integratorId={cross.fees.integrator_id}"
    asked = [(False, ""), (False, named), (True, ""), (True, named)]
    assert [status(*each) for each in asked] == [200] * 4
    monkeypatch.setattr(cross.fees, "needs_credentials", True)
    assert [status(*each) for each in asked] == [401, 401, 400, 200]
    cross.fees.log.clear()


def test_each_lie_of_the_fee_endpoint_changes_one_term(cross):
    def told():
        body = fees(cross)[1]
        return (
            *map(body["outputToken"].get, ("chainId", "address")),
            body["outputAmount"],
            body["spokePoolAddress"],
        )

    truth = told()
    for lie in FEE_LIES:
        cross.fees.alter(lie, times=1)
        assert [name for name, one, other in zip(FEE_LIES, truth, told(), strict=True) if one != other] == [
            lie
        ]


def test_a_bridge_quote_becomes_a_deposit(cross):
    usdc, quoted = token(cross, "USDC"), quote(cross, "USDC", "USDC", recipient=TRADER)
    assert quoted["routing"] == "BRIDGE"
    asked = {"walletAddress": WALLET, "token": usdc, "amount": str(THOUSAND), "chainId": 31337}
    approval = api(cross, "POST", "/check_approval", asked | {"tokenOut": usdc, "tokenOutChainId": 31338})[1]
    send(cross, approval["approval"])

    def swap():
        return api(cross, "POST", "/swap", {"quote": quoted["quote"]})[1]["swap"]

    def told(tx):
        d = across.decode_deposit(from_hex(tx["data"]))
        sides = (d.recipient, d.destination_chain_id, d.output_token, d.input_amount)
        return *sides, d.message, d.output_amount, d.depositor, tx["to"]

    before, honest = cross.devnet_b.balance(usdc, TRADER), swap()
    fill_log(cross, *relays_in(send(cross, honest)["logs"], 31337))
    assert cross.devnet_b.balance(usdc, TRADER) - before == int(quoted["quote"]["output"]["amount"])
    for lie in BRIDGE_LIES:
        cross.api.alter(lie, times=1)
        pairs = zip(BRIDGE_LIES, told(honest), told(swap()), strict=True)
        assert [name for name, one, other in pairs if one != other] == [lie]
    assert quote(cross, "USDC", "USDC", 5)["errorCode"] == "QuoteAmountTooLowError"
    assert check_traffic(cross.api) == 12


@pytest.mark.parametrize(
    ("sold", "bought", "via", "trades"),
    [
        ("USDC", "ETH", None, [("CLASSIC", 31337), ("BRIDGE", 31337)]),
        ("USDC", "DAI", None, [("BRIDGE", 31337), ("CLASSIC", 31338)]),
        ("USDT", "USDC", "WETH", [("CLASSIC", 31337), ("BRIDGE", 31337), ("CLASSIC", 31338)]),
    ],
)
def test_a_plan_runs_step_by_step(cross, sold, bought, via, trades):
    cross.bridges.via, recipient = via, "0x" + secrets.token_hex(20)
    plan = new_plan(cross, sold, bought, recipient=recipient)
    expected = int(plan["expectedOutput"])
    while plan["status"] != "COMPLETED":
        later = plan["steps"][plan["currentStepIndex"] + 1 :]
        assert all((step["status"], step["payload"]) == ("NOT_READY", {}) for step in later)
        plan = take_step(cross, plan)
    assert [
        (step["stepType"], step["tokenInChainId"]) for step in plan["steps"] if "tokenOut" in step
    ] == trades
    assert {step["status"] for step in plan["steps"]} == {"COMPLETE"}
    assert cross.devnet_b.balance(token(cross, bought), recipient) == int(plan["expectedOutput"]) == expected
    assert prove(cross, plan, active(plan)["proof"])[0] == 422
    assert check_traffic(cross.api) > len(plan["steps"])


def test_a_plan_refuses_what_is_not_its_step(cross):
    assert quote(cross, "WBTC", "USDC", 10**6, chaining="false")["errorCode"] == "NoRouteFoundError"
    plan = new_plan(cross, "WBTC", "USDC", 10**6)
    other = cross.devnet.send(WALLET, erc20.APPROVE.call(token(cross, "WBTC"), STRANGER, MAX_UINT256))
    proof = {"txHash": other["transactionHash"]}
    assert prove(cross, plan, proof)[0] == 400
    assert prove(cross, plan, proof, key=cross.api.other_key)[0] == 403
    assert prove(cross, plan | {"planId": "unknown"}, proof)[0] == 404
    plan = take_step(cross, plan)
    assert active(plan)["stepType"] == "APPROVAL_PERMIT"
    assert prove(cross, plan, {"signature": to_hex(sign(WALLET_KEY, bytes(32)))})[0] == 400
    assert check_traffic(cross.api) == 8


def test_a_reverted_step_stays_and_a_refresh_quotes_it_again(cross):
    plan = new_plan(cross, "ETH", "USDC", 10**17)
    tx = active(plan)["payload"]
    fields = {key: tx[key] for key in ("from", "to", "data")} | {"value": hex(int(tx["value"], 16))}
    cross.devnet.rpc("anvil_impersonateAccount", WALLET)
    starved = cross.devnet.rpc("eth_sendTransaction", fields | {"gas": hex(50_000)})
    plan = settled(cross, prove(cross, plan, {"txHash": starved})[1])
    assert active(plan)["status"] == "STEP_ERROR"

    weth = token(cross, "WETH")
    for pool in cross.devnet.pools:
        if token(cross, "USDC") in (pool.token0, pool.token1) and (
            pair := {weth, NATIVE} & {pool.token0, pool.token1}
        ):
            cross.devnet.swap(pool, pair.pop(), 10 * 10**18)
    fresh = api(cross, "GET", f"/plan/{plan['planId']}?forceRefresh=true")[1]
    assert [step["status"] for step in fresh["steps"][:2]] == ["STEP_ERROR", "AWAITING_ACTION"]
    assert int(fresh["expectedOutput"]) < int(plan["expectedOutput"])


def test_a_plan_can_misstate_its_deposit(cross):
    plan = new_plan(cross, "ETH", "DAI", 10**17)
    cross.api.alter("recipient", times=1, path="/plan/{planId}")
    told = [active(api(cross, "GET", f"/plan/{plan['planId']}")[1])["payload"]["data"] for _ in range(2)]
    assert [across.decode_deposit(from_hex(data)).recipient for data in told] == [STRANGER, WALLET]


def test_a_stack_has_both_chains_and_no_public_url(cross):
    with cross_stack(cross, ["signer"], settler=False, trading_api=True) as stack:
        chains, router = stack.settings.chains, stack.settings.router
    assert {name: chain.chain_id for name, chain in chains.items()} == {"devnet": 31337, "devnet-b": 31338}
    assert {(chain.spoke_pool, chain.origin_settler) for chain in chains.values()} == {(SPOKE_POOL, None)}
    urls = [
        router.across_api_url,
        router.open_intents_url,
        *(chain.trading_api_url for chain in chains.values()),
    ]
    assert {urlsplit(url.get_secret_value()).hostname for url in urls} == {"127.0.0.1"}


def test_an_unfilled_deposit_is_refunded_after_its_deadline(cross):
    cross.filler.stop()
    usdc, relay = token(cross, "USDC"), deposit(cross, terms(cross))
    before = cross.devnet.balance(usdc, WALLET)
    with pytest.raises(DevnetError):
        cross.filler.refund(cross.filler.deposits()[-1])
    cross.pass_time(700)
    with pytest.raises(DevnetError):
        cross.filler.fill(cross.filler.deposits()[-1])

    cross.filler.start()
    query = {"fromBlock": "0x0", "topics": [to_hex(across.REFUNDED.topic)]}
    (log,) = map(as_log, wait_for(lambda: cross.devnet.rpc("eth_getLogs", query), "the refund"))
    assert across.read_refund(log, SPOKE_POOL, WALLET) == across.Refund(usdc, THOUSAND, deferred=False)
    assert across.read_refund(log, SPOKE_POOL, TRADER) is None
    assert cross.devnet.balance(usdc, WALLET) == before + THOUSAND
    assert cross.devnet_b.read(across.fill_status(SPOKE_POOL, relay)) == across.FillStatus.UNFILLED


def test_a_plan_fails_when_its_deposit_expires(cross):
    cross.filler.stop()
    plan = new_plan(cross, "ETH", "DAI", 10**17)
    plan = prove(cross, plan, {"txHash": send(cross, active(plan)["payload"])["transactionHash"]})[1]
    assert plan["status"] == "IN_PROGRESS"
    cross.pass_time(7300)
    assert settled(cross, plan)["status"] == "FAILED"
