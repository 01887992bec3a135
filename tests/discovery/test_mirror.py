"""WatchPools on a node that behaves."""

import threading

import pytest

from swapgate.core.addresses import NATIVE
from swapgate.protocols import pool_ids
from swapgate.protocols.abi import Function
from swapgate.protocols.pools import MAX_TICK, MIN_TICK, Pool
from swapgate.protocols.v4_actions import POOL_KEY
from swapgate.v1.discovery_pb2 import ResolveTokenRequest
from swapgate.v1.mirror_pb2 import TokenPair, Widen
from swapgate_devnet.accounts import MAKER
from swapgate_devnet.exchange import pool_key
from tests.discovery.trading import Trader, quiet
from tests.harness.pool_watcher import PoolWatcher
from tests.harness.stack import refused, wait_for

UNIT = 10**18


@pytest.fixture
def watcher(stack):
    with PoolWatcher(stack) as watcher:
        yield watcher
        watcher.drop_all()


def new_token(devnet):
    return devnet.deploy_token("NEW"), devnet.tokens["DAI"]


def test_a_pair_brings_its_direct_pools_and_those_of_the_bases(devnet, watcher):
    reply = watcher.watch("NORET", "BYTES")
    symbols = {"ETH", "WETH", "USDC", "USDT", "DAI", "WBTC", "NORET", "BYTES"}
    tokens = {devnet.tokens[symbol].address for symbol in symbols}
    assert {token.address for token in reply.tokens} == tokens
    expected = {pool for pool in devnet.pools if {pool.token0, pool.token1} <= tokens}
    assert {state.pool for state in watcher.states.values()} == expected
    head = devnet.rpc("eth_getBlockByNumber", "latest", False)
    assert reply.gas_price == int(devnet.rpc("eth_gasPrice"), 16)
    assert (reply.block_timestamp, reply.data_fee_per_byte) == (int(head["timestamp"], 16), 0)
    watcher.assert_equals_chain()


def test_the_mirror_equals_the_chain_through_swaps_mints_burns_and_reorgs(devnet, watcher):
    watcher.watch("USDC", "WETH")
    for _ in Trader(devnet, [state.pool for state in watcher.states.values()], seed=1).history():
        watcher.follow()
        watcher.assert_equals_chain()


@pytest.mark.parametrize("version", [3, 4])
def test_uncrossed_ticks_are_read_and_then_followed(devnet, watcher, version):
    new, dai = new_token(devnet)
    pool = devnet.create_pool(version, new, 1000 * UNIT, dai, 1000 * UNIT, fee=500)
    for token in (pool.token0, pool.token1):
        devnet.swap(pool, token, UNIT // 100)
    devnet.add_liquidity(pool, UNIT, -100, 100)
    devnet.add_liquidity(pool, UNIT, -200, 100)

    def uncrossed():
        watcher.follow()
        return {tick for tick in watcher.states[pool.id].uncrossed if abs(tick) < 1000}

    watcher.watch(new, dai)
    assert uncrossed() == {100}
    position = devnet.add_liquidity(pool, UNIT, -300, 300)
    assert uncrossed() == {100, 300}
    devnet.swap(pool, pool.token0, 20 * UNIT)
    assert uncrossed() == {-300, -200, -100, 100, 300}, "a fall before any rise empties the ticks' records"
    devnet.swap(pool, pool.token1, 30 * UNIT)
    assert uncrossed() == {300}
    devnet.swap(pool, pool.token0, 30 * UNIT)
    assert uncrossed() == {300}
    devnet.remove_liquidity(position)
    assert uncrossed() == set()


def test_a_tick_that_was_crossed_before_it_was_read_stays_crossed_in_a_fall(devnet, watcher):
    new, dai = new_token(devnet)
    pool = devnet.create_pool(3, new, 1000 * UNIT, dai, 1000 * UNIT, fee=500)
    devnet.swap(pool, pool.token0, UNIT // 100)
    devnet.add_liquidity(pool, UNIT, 100, 5000)
    devnet.swap(pool, pool.token1, 20 * UNIT)
    watcher.watch(new, dai)
    devnet.swap(pool, pool.token0, 20 * UNIT)
    watcher.follow()
    state = watcher.states[pool.id]
    assert state.tick < 100 and state.uncrossed & {100, 5000} == {5000}


def test_swaps_mints_and_burns_come_from_logs_and_ticks_travel_only_when_they_change(
    devnet, stack, watcher, proxy
):
    pools = [devnet.pool(version, "WETH", "USDC") for version in (2, 3, 4)]
    for pool in pools:  # so that the balances and allowances are in place
        devnet.swap(pool, pool.token0, 10**6)
        devnet.add_liquidity(pool, 10**15)
    watcher.watch("USDC", "WETH")
    proxy.clear()
    for pool in pools:
        devnet.swap(pool, pool.token0, 10**6)
        (update,) = watcher.until(lambda reply: reply.pools).pools
        assert (update.id, update.HasField("window")) == (pool.id, False)
    for pool in pools[1:]:
        tick = devnet.slot0(pool)[1]
        position = devnet.add_liquidity(pool, 10**12, tick - 50, tick + 70)
        assert position.lower in watcher.until(lambda reply: reply.pools).pools[0].window.ticks
        devnet.remove_liquidity(position)
        watcher.follow()
        watcher.assert_equals_chain()
    bitmap = Function("tickBitmap(int16)").selector.hex()
    assert not [r for r in proxy.requests if r.method == "eth_call" and bitmap in r.params[0]["data"]]


def test_a_window_grows_on_demand_until_it_is_whole(devnet, watcher):
    watcher.watch("USDC", "WETH")
    pool = devnet.pool(3, "WETH", "USDC", 500)
    first = watcher.states[pool.id]
    assert first.window_lower < first.tick - 14_000 < first.tick + 14_000 < first.window_upper
    watcher.widen(pool, downwards=True)
    wider = watcher.states[pool.id]
    assert wider.window_lower < first.window_lower
    assert wider.window_upper == first.window_upper
    for downwards in (True, True, False, False):
        watcher.widen(pool, downwards)
    whole = watcher.states[pool.id]
    assert (whole.window_lower, whole.window_upper) == (MIN_TICK, MAX_TICK)
    assert sum(net for _, net, _ in whole.ticks) == 0
    watcher.assert_equals_chain()


@pytest.mark.parametrize("version", [3, 4])
def test_a_window_follows_a_price_that_leaves_it(devnet, watcher, version):
    token, dai = new_token(devnet)
    pool = devnet.create_pool(version, token, UNIT, dai, UNIT, fee=500)
    for lower in (-30_000, 25_000):
        devnet.add_liquidity(pool, UNIT, lower, lower + 5000)
    watcher.watch(token, dai)
    first = watcher.states[pool.id]
    devnet.swap(pool, token, 5 * UNIT)
    watcher.follow()
    assert not first.window_lower <= watcher.states[pool.id].tick <= first.window_upper
    watcher.assert_equals_chain()


def test_new_pools_of_every_version_appear_and_a_reorg_takes_them_away(devnet, watcher):
    token, dai = new_token(devnet)
    watcher.watch(token, dai)
    watcher.tokens.clear()
    height = devnet.block_number()
    pools = [devnet.create_pool(version, token, UNIT, dai, UNIT) for version in (2, 3, 4)]
    pools += [devnet.create_pool(v, token, UNIT, dai, UNIT, fee=1234, tick_spacing=7) for v in (3, 4)]
    pools.append(devnet.create_pool(4, NATIVE, UNIT, token, UNIT))
    watcher.follow()
    assert {state.pool for state in watcher.states.values()} >= set(pools)
    assert watcher.tokens[token.address].symbol == "NEW"
    watcher.assert_equals_chain()
    devnet.reorg(devnet.block_number() - height)
    watcher.follow()
    assert not {pool.id for pool in pools} & watcher.states.keys()


def test_a_v3_pool_appears_when_it_gets_its_price(devnet, watcher):
    token, dai = new_token(devnet)
    factory, pair = devnet.chain.contracts.v3_factory, sorted((token.address, dai.address))
    pool = Pool(pool_ids.v3_pool(factory, *pair, 3000), 3, *pair, 3000, 60)
    devnet.send(MAKER, Function("createPool(address,address,uint24)").call(factory, *pair, 3000))
    watcher.watch(token, dai)
    assert pool.id not in watcher.states
    devnet.send(MAKER, Function("initialize(uint160)").call(pool.id, 2**96))
    devnet.add_liquidity(pool, UNIT, -600, 600)
    watcher.follow()
    assert len(watcher.states[pool.id].ticks) == 2
    watcher.assert_equals_chain()


def test_v4_protocol_fees_are_followed(devnet, watcher):
    token, dai = new_token(devnet)
    pool, manager = devnet.create_pool(4, token, UNIT, dai, UNIT), devnet.chain.contracts.v4_pool_manager
    watcher.watch(token, dai)
    devnet.send(MAKER, Function("setProtocolFeeController(address)").call(manager, MAKER))
    fees = 250 << 12 | 100
    devnet.send(MAKER, Function(f"setProtocolFee({POOL_KEY},uint24)").call(manager, pool_key(pool), fees))
    watcher.follow()
    assert watcher.states[pool.id].protocol_fee == fees


def test_a_scan_finds_odd_and_hooked_pools_and_they_outlive_a_restart(devnet, start, proxy):
    token, dai = new_token(devnet)
    listed, other = devnet.deploy_hook(), devnet.deploy_hook()
    odd = devnet.create_pool(4, token, UNIT, dai, UNIT, fee=777, tick_spacing=13)
    hooked, skipped = (devnet.create_pool(4, token, UNIT, dai, UNIT, hooks=h) for h in (listed, other))

    def check(stack):
        with PoolWatcher(stack) as watcher:
            wait_for(lambda: watcher.watch(token, dai).skipped_hooks == [other] and odd.id in watcher.states)
            assert watcher.states[hooked.id].pool == hooked
            assert skipped.id not in watcher.states
            watcher.assert_equals_chain()

    with start(hooks=[listed]) as stack:
        check(stack)
        stack.restart("discovery")
        proxy.hook = lambda request: {"error": {"code": -32601}} if request.method == "eth_getLogs" else None
        check(stack)


def test_a_cold_pair_takes_six_round_trips_at_most_with_the_chain_id_and_its_token(devnet, start, proxy):
    token, dai = new_token(devnet)
    devnet.create_pool(3, token, UNIT, dai, UNIT)
    # No answer leaves before the requests that should go with it have come: the chain id with the token's
    # metadata, then the head with the gas price.
    places = [threading.Barrier(2)] * 4

    def together(request):
        if places:
            places.pop(0).wait(30)

    with start(poll_seconds=60) as stack, PoolWatcher(stack) as watcher:
        proxy.clear()
        proxy.hook = together
        stack.discovery.ResolveToken(ResolveTokenRequest(chain="devnet", query=token.address))
        watcher.send(watch=watcher.pair(token, "ETH"))
        watcher.watch(token, dai)
    trips, free_at = 0, 0
    for request in sorted((r for r in proxy.requests if r.method != "eth_getLogs"), key=lambda r: r.ended):
        if request.started >= free_at:
            trips, free_at = trips + 1, request.ended
    assert not proxy.failures
    assert proxy.count("eth_chainId") == 1
    assert trips <= 6


def test_streams_share_one_mirror_which_polls_no_faster_than_it_may(stack, watcher, proxy):
    watcher.watch("USDC", "WETH")
    proxy.clear()
    with PoolWatcher(stack) as second:
        second.watch("ETH", "DAI")
        assert second.states == watcher.states
        wait_for(lambda: proxy.count("eth_getBlockByNumber") > 10)
        second.drop_all()
    polls = [request.started for request in proxy.requests if request.method == "eth_getBlockByNumber"]
    assert polls[-1] - polls[0] > 0.1 * (len(polls) - 1) * 0.7
    assert proxy.count("eth_call") == 0


def test_dropping_evicts_and_an_idle_mirror_asks_nothing(devnet, stack, watcher, proxy):
    watcher.watch("NORET", "USDC")
    watcher.watch("USDC", "WETH")
    assert watcher.drop("USDC", "NORET").removed == [devnet.pool(3, "NORET", "USDC").id]
    watcher.drop("ETH", "USDC")
    assert not watcher.states
    quiet(proxy)
    with PoolWatcher(stack) as other:
        other.watch("USDC", "WETH")
    quiet(proxy)


def test_bad_requests_fail_alone(devnet, stack, watcher):
    usdc = devnet.tokens["USDC"].address
    watcher.ask("INVALID_ARGUMENT")
    watcher.ask("INVALID_ARGUMENT", watch=TokenPair(token_a="USDC", token_b=usdc))
    watcher.ask("TOKEN_NOT_FOUND", watch=TokenPair(token_a="0x" + "12" * 20, token_b=usdc))
    watcher.ask("INVALID_ARGUMENT", widen=Widen(pool_id="0x12"))
    assert watcher.catch_up().block_number == devnet.block_number()
    assert watcher.watch("USDC", "WETH").pools
    with PoolWatcher(stack, chain="atlantis") as lost, refused("CHAIN_NOT_SUPPORTED"):
        lost.catch_up()
    with refused("INVALID_ARGUMENT"):
        watcher.ask(watch=TokenPair(token_a="x" * 10**7))
