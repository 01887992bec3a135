"""The Hedera simulator's logs, storage, filters and SaucerSwap V1."""

import math
import time

import pytest

from swapgate.protocols import saucerswap_v1 as v1
from swapgate.protocols import v2_pair, v3_pool
from swapgate.protocols.abi import Event, Function, from_hex, to_hex
from swapgate_devnet.hedera import HBAR, start_hedera_devnet
from swapgate_devnet.hedera.entities import FACTORY, QUOTER, V1_FACTORY, V1_ROUTER, long_zero
from tests.devnet.test_hedera_mirror import BUY, client, get, net, openapi, validate  # noqa: F401
from tests.harness.hedera import hedera  # noqa: F401
from tests.harness.hedera_client import fetch
from tests.harness.shared_data import load_json

# ruff: noqa: F811

SWAPPED, SYNCED = to_hex(v3_pool.SWAPPED.topic), to_hex(v2_pair.SYNCED.topic)
BURNED = to_hex(Event("Burn(address,int24,int24,uint128,uint256,uint256)").topic)
LENS = Function("getPopulatedTicksInWord(address,int16)", "(int24,int128,uint128)[]")


def every(net, path, key="logs"):
    rows, link = [], f"/api/v1{path}"
    while link:
        status, page, _ = fetch(net.mirror.url + link)
        assert status == 200, page
        rows, link = rows + page[key], page["links"]["next"]
    return rows


def head(net):
    return get(net, "/blocks?limit=1")[1]["blocks"][0]


def call(net, to, data, **more):
    return get(net, "/contracts/call", {"to": to, "data": to_hex(data)} | more)


def v1_swap(net, client, symbols, exact_in, amount, limit, recipient=None):
    path = tuple(net.token(symbol).address for symbol in symbols)
    terms = (
        recipient or client.payer.address,
        int(time.time()) + 600,
        symbols[0] == "HBAR",
        symbols[-1] == "HBAR",
    )
    made = v1.swap_call(net.chain.v1_router, v1.Swap(path, exact_in, amount, limit, *terms))
    body = client.call(V1_ROUTER, made.data)
    body.contractCall.amount, body.contractCall.gas = made.value, 2_000_000
    client.execute(body)
    return get(net, f"/contracts/results/{client.url_id(body)}")[1]


def test_the_factories_logs_name_every_pool_and_lie_beyond_a_topic_search(net):
    for factory, version, end in ((FACTORY, 2, 130), (V1_FACTORY, 1, 66)):
        logs = every(net, f"/contracts/{factory}/results/logs?order=asc&limit=4")
        named = ["0x" + log["data"][end - 40 : end] for log in logs if len(log["data"]) == 130]
        assert named == [pool.address for pool in net.pools if pool.version == version]
        assert float(logs[0]["timestamp"]) < time.time() - 7 * 86_400


def test_logs_come_in_pages_that_may_end_inside_a_transaction(net, client, openapi):
    since, body = head(net)["timestamp"]["to"], client.swap(BUY, HBAR)
    client.execute(body)
    net.swap(net.pool("HBAR", "VONE"), "HBAR", HBAR)
    path = f"/contracts/results/logs?timestamp=gt:{since}"
    whole = every(net, f"{path}&order=asc")
    assert len(whole) > 5
    assert every(net, f"{path}&order=asc&limit=1") == whole == every(net, f"{path}&limit=3")[::-1]
    result = get(net, f"/contracts/results/{client.url_id(body)}")[1]
    for query in (f"transaction.hash={result['hash']}", f"timestamp={result['timestamp']}"):
        own = every(net, f"/contracts/results/logs?{query}&order=asc&limit=2")
        assert [log["topics"] for log in own] == [log["topics"] for log in result["logs"]]
    chosen = every(net, f"{path}&timestamp=lte:{int(time.time()) + 9}&topic0={SWAPPED}&topic0={SYNCED}")
    assert [log["topics"][0] for log in chosen] == [SYNCED, SWAPPED]
    for each in ("results/logs", f"{FACTORY}/results/logs", f"{net.pools[0].id}/state"):
        validate(openapi, f"/contracts/{each}", "get", *get(net, f"/contracts/{each}"))


@pytest.mark.parametrize(
    ("query", "status"),
    [
        ("topic0=0x01", 400),
        ("topic0=0x01&timestamp=gt:5", 400),
        ("topic0=0x01&timestamp=gte:0&timestamp=lt:604800", 200),
        ("topic0=0x01&timestamp=gte:0&timestamp=lte:604800", 400),
        ("timestamp=gt:1&timestamp=gte:2", 400),
        ("timestamp=ne:1", 400),
        ("index=gt:1", 400),
        ("index=gt:1&timestamp=gt:1", 400),
        ("index=gt:1&timestamp=gte:1", 200),
    ],
)
def test_a_search_of_logs_keeps_the_mirror_nodes_rules(net, query, status):
    assert get(net, f"/contracts/{FACTORY}/results/logs?{query}")[0] == status


def test_logs_and_storage_lag_with_the_mirror(net):
    pool, before = net.pool("HBAR", "SAUCE"), head(net)["timestamp"]["to"]

    def seen(query=""):
        logs = every(net, f"/contracts/{pool.address}/results/logs?order=asc&timestamp=gt:{before}")
        [slot] = every(net, f"/contracts/{pool.id}/state?slot=0x0{query}", "state")
        return [log["topics"][0] for log in logs][:2], int(slot["value"], 16) % 2**160

    old, net.mirror.lag = net.slot0(pool)[0], math.inf
    net.swap(pool, "HBAR", HBAR)
    net.remove_liquidity(pool, 1000)
    assert seen() == ([], old)
    net.mirror.lag = 0
    assert seen() == ([SWAPPED, BURNED], net.slot0(pool)[0])
    assert seen(f"&timestamp={before}")[1] == old != net.slot0(pool)[0]


def test_the_tick_lens_takes_a_pool_only_by_its_alias_and_may_be_absent(net):
    pool = net.pool("HBAR", "THIN")
    word = net.slot0(pool)[1] // 60 >> 8
    ticks = LENS.result(
        from_hex(call(net, net.chain.tick_lens, LENS.encode(pool.address, word))[1]["result"])
    )
    assert sorted(liquidity > 0 for _, liquidity, _ in ticks) == [False, True]
    assert call(net, net.chain.tick_lens, LENS.encode(long_zero(pool.id), word))[0] == 400
    assert [call(net, to, v3_pool.SLOT0.encode())[0] for to in (pool.address, long_zero(pool.id))] == [
        200,
        400,
    ]
    with start_hedera_devnet(tick_lens=False) as bare:
        assert bare.chain.tick_lens is None
        assert call(bare, net.chain.tick_lens, LENS.encode(pool.address, word))[1] == {"result": "0x"}


def test_a_filter_throttling_and_an_outage_each_have_their_reply(net):
    def answer(to=net.chain.router, **more):
        status, reply = call(net, to, Function("factory()").encode(), **more)
        return status if status != 429 else reply["_status"]["messages"][0]["detail"]

    net.mirror.reject(sender=net.wallet.address, data="0xc45a0155")
    assert answer(long_zero(QUOTER)) == answer(**{"from": net.wallet.address}) == "Invalid request"
    net.mirror.throttle("gas", times=1)
    assert [answer(), answer()] == ["Gas per second rate limit exceeded.", 200]
    net.mirror.reject_routers()
    assert answer() == answer(net.chain.v1_router) == "Invalid request"
    net.recover()
    net.mirror.outage(0)
    assert answer() == 200
    net.mirror.outage(600)
    assert (answer(), get(net, "/blocks")[0]) == (503, 200)


@pytest.mark.parametrize("exact_in", [True, False])
@pytest.mark.parametrize("symbols", [("HBAR", "VONE"), ("USDC", "HBAR"), ("USDC", "HBAR", "VONE")])
def test_v1s_six_calls_move_what_they_return(net, client, symbols, exact_in):
    me, sides = client.payer, (symbols[0], symbols[-1])
    net.associate(me, "VONE")
    net.approve("USDC", me, 10**9, V1_ROUTER)
    before = [net.balance(each, me) for each in sides]
    result = v1_swap(net, client, symbols, exact_in, 10**6, 1 if exact_in else 10**9)
    sold, bought = v1.swap_amounts(from_hex(result["call_result"]))
    fees = [net.records[-1].fee * (each == "HBAR") for each in sides]
    assert [net.balance(each, me) for each in sides] == [
        before[0] - sold - fees[0],
        before[1] + bought - fees[1],
    ]
    assert (sold if exact_in else bought) == 10**6
    assert (result["gas_used"] > 700_000) == (symbols[-1] == "HBAR")


def test_v1_fails_in_its_own_words(net, client):
    def cause(*terms):
        return v1.describe_failure(from_hex(v1_swap(net, client, *terms)["error_message"]))

    refused = v1.describe_failure(Function("Error(string)").encode(v1.TRANSFER_FAILED))
    net.approve("USDC", client.payer, 10**9)  # to V2's router
    assert cause(("USDC", "HBAR"), True, 10**6, 1) == refused
    assert cause(("HBAR", "VONE"), True, HBAR, 1) == refused  # not associated
    assert cause(("HBAR", "USDC"), True, HBAR, 10**12).past_limit
    assert cause(("HBAR", "USDC"), False, 10**6, 1).past_limit
    net.approve("USDC", client.payer, 10**9, V1_ROUTER)
    assert "hbar could not be sent" in str(
        cause(("USDC", "HBAR"), True, 10**6, 1, long_zero(client.payer.id))
    )


def test_a_pairs_liquidity_moves_and_the_api_shows_it_as_recorded(net):
    def shape(row):
        return {key: shape(value) if isinstance(value, dict) else type(value) for key, value in row.items()}

    pair = net.create_pool("LONE", 10**6, "USDC", 4 * 10**6, version=1)
    net.add_liquidity(pair, 2 * 10**6)
    net.remove_liquidity(pair, 10**6)
    row = fetch(f"{net.api.url}/pools", headers={"x-api-key": net.api.key})[1][-1]
    assert (row["contractId"], row["tokenReserveA"], row["tokenReserveB"]) == (pair.id, "6000000", "1500000")
    recorded = load_json("hedera/saucerswap_v1_v2_pools_mainnet_2026-02-25.json")
    assert shape(row) == shape(next(each for each in recorded if "lpToken" in each))
