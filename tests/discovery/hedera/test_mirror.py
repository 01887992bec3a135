"""WatchPools on the simulator, from inside the service and without a key."""

import asyncio
import math
import random
from contextlib import AsyncExitStack, aclosing
from itertools import count
from types import SimpleNamespace

import pytest

from swapgate.core.addresses import NATIVE
from swapgate.nodes import mirror_http
from swapgate.protocols import v3_pool
from swapgate.protocols.pools import MAX_TICK, MIN_TICK, Reserves
from swapgate.runtime.pool_messages import read_pool_update
from swapgate.v1.mirror_pb2 import ReadPair, SearchPair, TokenPair, WatchPoolsRequest, Widen
from swapgate_devnet.hedera import HBAR
from swapgate_devnet.web import Reply
from swapgate_discovery.cache import open_cache
from swapgate_discovery.hedera.network import HederaNetwork
from swapgate_discovery.mirror.stream import PoolStream
from swapgate_discovery.pools import windows
from tests.harness.hedera import hedera  # noqa: F401

LOGS = "/api/v1/contracts/results/logs"
NO_LOGS = Reply(200, {"logs": [], "links": {"next": None}})


class Stream:
    """A caller of WatchPools, with the state that the replies add up to."""

    def __init__(self, simulator, network):
        self.simulator, self.network, self.states = simulator, network, {}
        self._requests, self._ids = asyncio.Queue(), count(1)
        self.replies = PoolStream(network.mirror, network.directory).replies(
            WatchPoolsRequest(), self._rest()
        )

    async def _rest(self):
        while True:
            yield await self._requests.get()

    def pair(self, *symbols):
        a, b = (NATIVE if each == "HBAR" else self.simulator.token(each).address for each in symbols)
        return TokenPair(token_a=a, token_b=b)

    async def next(self):
        reply = await anext(self.replies)
        self.states = {i: state for i, state in self.states.items() if i not in reply.removed}
        self.states |= {each.id: read_pool_update(each, self.states.get(each.id)) for each in reply.pools}
        return reply

    async def ask(self, **action):
        self._requests.put_nowait(request := WatchPoolsRequest(id=next(self._ids), **action))
        while (reply := await self.next()).id != request.id:
            pass
        return reply

    async def read(self, a="HBAR", b="USDC", *, later=True, **terms):
        if later:
            self.network.mirror.checked_at = -math.inf
        return await self.ask(read=ReadPair(pair=self.pair(a, b), **terms))

    def assert_exact(self):
        simulator = self.simulator
        assert self.states
        for state in self.states.values():
            [own] = [each for each in simulator.pools if each.address == state.pool.id]
            if isinstance(state, Reserves):
                assert (state.reserve0, state.reserve1) == simulator.reserves(own)
                continue
            pool, (lower, upper) = state.pool, (state.window_lower, state.window_upper)
            assert (state.sqrt_price_x96, state.tick) == simulator.slot0(own)
            assert state.liquidity == simulator.read(v3_pool.liquidity(pool))
            assert lower <= state.tick <= upper
            words = {w: simulator.read(v3_pool.bitmap(pool, w)) for w in windows.covering(pool, lower, upper)}
            ticks = [tick for word, bits in words.items() for tick in windows.ticks_in(pool, word, bits)]
            assert state.ticks == tuple((t, *simulator.read(v3_pool.tick(pool, t))[::-1]) for t in ticks)


@pytest.fixture
def simulator(hedera):  # noqa: F811
    hedera.recover()
    return hedera


@pytest.fixture
async def start(simulator, tmp_path, no_waits):
    async with AsyncExitStack() as stack:
        cache = await stack.enter_async_context(open_cache(tmp_path / "cache.db"))

        async def start(**settings):
            chain = simulator.chain.model_copy(
                update={"saucerswap_api_key": None, "poll_seconds": 600} | settings
            )
            stream = Stream(simulator, await stack.enter_async_context(aclosing(HederaNetwork(chain, cache))))
            await stack.enter_async_context(aclosing(stream.replies))
            return stream

        yield start


def trade(simulator, seed):
    """Swaps on both venues, and positions that come and go."""
    rng, pool = random.Random(seed), simulator.pool("HBAR", "USDC", 500)
    for _ in range(3):
        lower = simulator.slot0(pool)[1] // 10 * 10 + 10 * rng.randrange(-30, 10)
        simulator.add_liquidity(pool, 10**9, lower, lower + 200)
        simulator.swap(pool, "HBAR", rng.randrange(1, 5000) * HBAR)
        simulator.swap(simulator.pool("HBAR", "USDC", version=1), "USDC", rng.randrange(10**6, 10**7))
        simulator.remove_liquidity(pool, rng.choice((10**9, 10**8)), lower, lower + 200)


async def test_after_the_first_read_two_requests_carry_every_pool_even_if_it_was_dropped(simulator, start):
    stream = await start()
    reply = await stream.read()
    assert (reply.gas_price, reply.middle_tokens, reply.unread_pools) == (simulator.gas_price, [], [])
    assert sorted(state.pool.version for state in stream.states.values()) == [2, 3, 3, 3, 3]
    stream.assert_exact()

    simulator.mirror.requests.clear()
    await stream.read(later=False)
    assert not simulator.mirror.requests
    await stream.ask(drop=stream.pair("HBAR", "USDC"))
    trade(simulator, 1)
    await stream.read()
    assert simulator.mirror.requests == {"/api/v1/blocks": 1, LOGS: 1}
    stream.assert_exact()


@pytest.mark.parametrize(("page", "is_read_again"), [(4, False), (2, True)])
async def test_logs_come_in_pages_until_reading_again_is_cheaper(simulator, start, page, is_read_again):
    await (stream := await start()).read()
    trade(simulator, page)
    simulator.mirror.max_page = page
    simulator.mirror.requests.clear()
    await stream.read()
    assert ("/api/v1/contracts/call" in simulator.mirror.requests) == is_read_again
    stream.assert_exact()


async def test_what_a_lagging_backend_lacked_comes_later_and_counts_once(simulator, start):
    await (stream := await start()).read("HBAR", "USDC")
    trade(simulator, 3)
    simulator.mirror.reply_with(lambda: NO_LOGS, 1, LOGS)
    await stream.read()
    await stream.ask(widen=Widen(pool_id=simulator.pool("HBAR", "USDC", 500).address))
    await stream.read()
    stream.assert_exact()


@pytest.mark.parametrize("terms", [{"newest": True}, {"least_block": 1}])
async def test_a_swap_sees_the_last_trade_though_backends_lag(simulator, start, terms):
    await (stream := await start()).read()
    trade(simulator, 4)
    simulator.mirror.reply_with(lambda: NO_LOGS, math.inf, LOGS)
    simulator.mirror.reply_with(lambda: simulator.mirror.error(400, "Unknown block number"), 4, "/call")
    await stream.read(later=False, **terms)
    stream.assert_exact()


async def test_a_block_that_the_mirror_node_lacks_is_waited_for(simulator, start):
    await (stream := await start(request_timeout_seconds=30)).read()
    simulator.mirror.lag = math.inf
    trade(simulator, 5)
    asyncio.get_running_loop().call_later(0.2, setattr, simulator.mirror, "lag", 0)
    reply = await stream.read(least_block=(block := simulator.history.blocks[-1].number))
    assert reply.block_number >= block
    stream.assert_exact()


@pytest.mark.parametrize("fault", ["no lens", "lens", "slot0", "all calls", "no logs"])
async def test_there_is_a_way_round(simulator, start, fault):
    contracts, mirror = simulator.chain.contracts, simulator.mirror
    await (await start()).read()  # the cache now has the V1 pair
    stream = await start(
        contracts=contracts.model_copy(update={"tick_lens": None} if fault == "no lens" else {})
    )
    if fault in ("lens", "slot0"):
        mirror.reject(data={"lens": "351fb478", "slot0": "3850c7bd"}[fault])
    elif fault != "no lens":
        mirror.fail(503, path=LOGS if fault == "no logs" else "/contracts/call")
    for newest in (False, True):
        reply = await stream.read(newest=newest)
        assert reply.unread_pools == [simulator.chain.v1_factory] * (fault == "all calls")
        assert len(stream.states) == 5
        stream.assert_exact()
        trade(simulator, fault)


async def test_an_unreadable_pool_is_left_out_unless_the_pair_needs_it(simulator, start):
    stream, pools = await start(), [simulator.pool("HBAR", "USDC", 3000), simulator.pool("HBAR", "THIN")]
    for pool in pools:
        simulator.mirror.reject(to=pool.address[2:])
        simulator.mirror.reply_with(lambda: simulator.mirror.error(404, "Not found"), math.inf, pool.address)
    reply = await stream.read()
    assert (reply.error_code, reply.unread_pools, len(stream.states)) == ("", [pools[0].address], 4)
    reply = await stream.read("HBAR", "THIN")
    assert reply.error_code == "UPSTREAM_UNAVAILABLE"
    assert "Invalid request" in reply.error_message


@pytest.mark.parametrize("has_storage", [True, False])
async def test_a_window_widens_to_the_last_tick(simulator, start, has_storage):
    await (stream := await start()).read("HBAR", "SAUCE")
    if not has_storage:
        simulator.mirror.reply_with(lambda: simulator.mirror.error(404, "Not found"), math.inf, "/state")
    pool = simulator.pool("HBAR", "SAUCE").address
    simulator.mirror.requests.clear()
    for downwards in (True, True, False, False) if has_storage else (True,):
        await stream.ask(widen=Widen(pool_id=pool, downwards=downwards))
    state = stream.states[pool]
    if has_storage:
        assert (state.window_lower, state.window_upper, len(state.ticks)) == (MIN_TICK, MAX_TICK, 6)
        assert simulator.mirror.requests.total() < 25
    else:
        assert state.window_lower < state.tick - 500_000
    stream.assert_exact()


async def test_middle_tokens_lead_to_a_far_token_and_new_pools_show(simulator, start):
    stream = await start()
    far = simulator.create_token("FAR", 6)
    simulator.create_pool(far, 10**9, "HBARX", 10**9)
    reply = await stream.read("USDC", far)
    assert reply.middle_tokens == [simulator.token("HBARX").address]
    assert {"FAR", "HBARX"} < {token.symbol for token in reply.tokens}
    made = [simulator.create_pool(far, 10**9, "USDC", 10**9, version=version) for version in (1, 2)]
    await stream.read("USDC", far)
    assert {pool.address for pool in made} < stream.states.keys()
    stream.assert_exact()

    simulator.create_pool(far, 10**9, "HBAR", 10**9)
    assert not (await stream.read("HBAR", "USDC")).middle_tokens
    reply = await stream.ask(search=SearchPair(pair=stream.pair("HBAR", "USDC")))
    assert reply.middle_tokens == [far.address]


async def test_a_search_finds_a_token_whose_only_pair_is_with_no_base_token(simulator, start):
    simulator.create_pool(aside := simulator.create_token("ASIDE", 6), 10**9, "HBARX", 10**9, version=1)
    stream = await start()
    assert not (await stream.read("HBAR", aside)).middle_tokens
    reply = await stream.ask(search=SearchPair(pair=stream.pair("HBAR", aside)))
    assert simulator.token("HBARX").address in reply.middle_tokens
    assert simulator.pool(aside, "HBARX").address in stream.states


async def test_without_the_factorys_old_logs_its_pools_are_asked_for(simulator, start):
    simulator.mirror.reply_with(lambda: NO_LOGS, math.inf, simulator.chain.contracts.factory)
    await (stream := await start()).read()
    assert len(stream.states) == 5
    stream.assert_exact()
    assert "may not keep old logs" in stream.network.warnings[0].message


async def test_a_watched_pair_is_followed_and_an_old_head_is_stale(simulator, start):
    stream = await start(poll_seconds=0.05)
    await stream.ask(watch=stream.pair("HBAR", "USDC"))
    trade(simulator, 6)
    last = simulator.history.blocks[-1].number
    while (await stream.next()).block_number < last:
        pass
    await stream.next()
    stream.assert_exact()
    reply = await (await start(max_mirror_lag_seconds=1e-9)).read()
    assert reply.error_code == "STALE_MARKET_DATA"
    assert "max_mirror_lag_seconds" in reply.error_message


async def test_no_second_holds_more_requests_than_the_limit(simulator, start, monkeypatch):
    now, times = [0.0], []

    async def sleep(seconds):
        now[0] += seconds

    node = (await start()).network._node
    monkeypatch.setattr(mirror_http, "time", SimpleNamespace(monotonic=lambda: now[0]))
    monkeypatch.setattr(mirror_http, "asyncio", SimpleNamespace(sleep=sleep))
    node.http.limit_rate(2)
    for _ in range(5):
        await node.head()
        times.append(now[0])
    assert times == [0, 0, 1, 1, 2]
