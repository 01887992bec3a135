"""Following the chain by WebSocket, and behind a provider that limits logs."""

import asyncio
import time
from contextlib import asynccontextmanager, contextmanager
from dataclasses import replace
from types import SimpleNamespace

import pytest
from pydantic import SecretStr

from swapgate.core.errors import Code, SwapgateError
from swapgate.nodes.evm import EvmNode
from swapgate.nodes.evm_records import Header
from swapgate.protocols.abi import Log
from swapgate_devnet.provider import Conditions, start_provider
from swapgate_discovery.cache import open_cache
from swapgate_discovery.mirror import silence, socket
from swapgate_discovery.mirror.events import TOPICS
from swapgate_discovery.mirror.feed import Pushed
from swapgate_discovery.mirror.following import LogCoverage
from swapgate_discovery.mirror.silence import FULL_BLOOM, PushedHead, SilenceWatch
from swapgate_discovery.network import EvmNetwork
from swapgate_discovery.pools.pairs import pair_of, pool_pair, route_pairs
from swapgate_discovery.pools.reading import PoolReader
from tests.discovery.trading import Trader
from tests.harness.pool_watcher import PoolWatcher
from tests.harness.stack import Stack, wait_for

KEY = "0123456789abcdefSECRETkey"
LIMITS = Conditions(max_log_blocks=10, max_log_addresses=9)


@contextmanager
def watching(devnet, provider, **chain):
    with (
        Stack(devnet, ["discovery"], providers=[provider], chain=chain) as stack,
        PoolWatcher(stack) as watcher,
    ):
        watcher.watch("USDC", "WETH")
        yield stack, watcher, Trader(devnet, [state.pool for state in watcher.states.values()], seed=3)


def asked(provider, began):
    return [request.method for request in provider.since(began) if request.method != "eth_gasPrice"]


def until_pushed(devnet, provider, watcher):
    """Make blocks until one arrives with no request."""

    def is_pushed():
        began = time.monotonic()
        devnet.mine()
        head = devnet.block_number()
        watcher.until(lambda reply: reply.block_number == head)
        return not asked(provider, began)

    wait_for(is_pushed, "the subscriptions")


def settle(watcher):
    """A log may come a moment after its head, and then brings a reply of its own."""
    watcher.follow()
    while True:
        try:
            return watcher.assert_equals_chain()
        except AssertionError:
            watcher.until(lambda reply: True)


def test_blocks_are_pushed_through_reorgs_and_a_lost_socket_and_no_key_is_logged(devnet):
    with start_provider(devnet.rpc_url, LIMITS) as provider:
        closed = f"{provider.ws_url.rstrip('/')}/no/such/path/{KEY}"
        with watching(devnet, provider, ws_urls=[closed, provider.ws_url], poll_seconds=2) as found:
            stack, watcher, trader = found
            until_pushed(devnet, provider, watcher)
            began, pools = time.monotonic(), [devnet.pool(version, "WETH", "USDC") for version in (2, 3, 4)]
            for pool in pools:
                devnet.swap(pool, pool.token0, 10**6)
                settle(watcher)
            assert "eth_call" not in asked(provider, began)
            trader.mint(pools[1])
            devnet.swap(pools[0], pools[0].token0, 10**9)
            settle(watcher)
            devnet.reorg(2)
            settle(watcher)
            provider.drop_sockets()
            trader.swap(pools[2])
            settle(watcher)
            until_pushed(devnet, provider, watcher)
            watcher.assert_equals_chain()
            log = stack.log("discovery")
    assert "WebSocket failed" in log
    assert KEY not in log


def test_where_a_long_address_filter_is_refused_each_poll_is_one_call(devnet):
    with (
        start_provider(devnet.rpc_url, LIMITS) as provider,
        watching(devnet, provider, poll_seconds=3600) as found,
    ):
        _, watcher, trader = found
        pool = devnet.pool(2, "WETH", "USDC")
        for _ in range(3):
            began = time.monotonic()
            trader.swap(pool)
            watcher.catch_up()
            watcher.assert_equals_chain()
        assert [method for method in asked(provider, began) if method != "eth_getLogs"] == ["eth_call"]


@pytest.mark.parametrize("change", ["swap", "mint"])
async def test_a_log_that_is_pushed_after_its_head_is_not_lost(devnet, tmp_path, change):
    pool = devnet.pool(3, "WETH", "USDC")
    async with (
        open_cache(tmp_path / "cache.db") as cache,
        EvmNode(devnet.chain.model_copy(update={"token_lists": ()})) as node,
    ):
        mirror, pairs = EvmNetwork(node, {}, cache).mirror, [pool_pair(devnet.chain, pool)]
        old = await node.header()
        state = await mirror._loader.load(pairs, PoolReader(node, old), None)
        await asyncio.to_thread(getattr(Trader(devnet, [pool], seed=1), change), pool)
        heads = [await node.header(number) for number in range(old.number + 1, devnet.block_number() + 1)]
        logs = await node.logs({"address": pool.id, "topics": [TOPICS], "fromBlock": hex(old.number + 1)})
        early, trail = await mirror._follower.receive(state, LogCoverage.fresh(old), Pushed(heads, [], False))
        late, _ = await mirror._follower.receive(early, trail, Pushed(heads[-1:], logs, False))
        read = await mirror._loader.load(pairs, PoolReader(node, heads[-1]), late)
    assert early.states[pool.id] != late.states[pool.id] == read.states[pool.id]


class ScriptedSocket:
    """Pushes what the test puts in its queue."""

    def __init__(self):
        self.queue, self.closed = asyncio.Queue(), asyncio.Event()

    async def chain_id(self):
        return 31337

    async def follow_heads(self):
        pass

    async def follow_logs(self, addresses):
        return True

    async def messages(self):
        while True:
            message = await self.queue.get()
            yield PushedHead(message, 0) if isinstance(message, Header) else message

    @asynccontextmanager
    async def open(self, url, timeout):
        try:
            yield self
        finally:
            self.closed.set()


async def until(condition, meanwhile=lambda: None):
    async with asyncio.timeout(60):
        while not condition():
            meanwhile()
            await asyncio.sleep(0.1)


@asynccontextmanager
async def following(devnet, tmp_path, url, pool):
    settings = {"token_lists": (), "ws_urls": (SecretStr(url),), "rpc_timeout_seconds": 3}
    settings |= {"max_block_age_seconds": 3600, "block_seconds": 600, "poll_seconds": 600}
    devnet.mine()
    async with (
        open_cache(tmp_path / "cache.db") as cache,
        EvmNode(devnet.chain.model_copy(update=settings)) as node,
    ):
        mirror, pair = EvmNetwork(node, {}, cache).mirror, pool_pair(devnet.chain, pool)
        mirror.watchers = [
            SimpleNamespace(
                held={pair: route_pairs(devnet.chain, pair)}, watched={pair}, flows=None, wake=lambda: None
            )
        ]
        mirror.watchers_changed()
        await mirror.load(pair)
        yield node, mirror, pair
        mirror.watchers = []
        mirror.watchers_changed()


@pytest.fixture
async def pushed(devnet, tmp_path, monkeypatch):
    """A mirror that follows a scripted socket, on a chain whose blocks stay the newest for long."""
    scripted, pool = ScriptedSocket(), devnet.pool(3, "WETH", "USDC")
    monkeypatch.setattr(socket, "open_socket", scripted.open)
    async with following(devnet, tmp_path, "ws://127.0.0.1:1", pool) as (node, mirror, pair):
        head = await node.header()
        await until(lambda: mirror._was_pushed, lambda: scripted.queue.put_nowait(head))

        async def change(kind, copies):
            """Push the change's logs so many times, and then its heads. Returns the pool's true state."""
            await asyncio.to_thread(getattr(Trader(devnet, [pool], seed=1), kind), pool)
            heads = [await node.header(n) for n in range(head.number + 1, devnet.block_number() + 1)]
            logs = await node.logs(
                {"address": pool.id, "topics": [TOPICS], "fromBlock": hex(head.number + 1)}
            )
            for message in (*logs * copies, *heads):
                scripted.queue.put_nowait(message)
            await until(lambda: mirror.snapshot.head == heads[-1])
            return (await mirror._loader.load([pair], PoolReader(node, heads[-1]), None)).states[pool.id]

        yield SimpleNamespace(mirror=mirror, pair=pair, pool=pool, head=head, socket=scripted, change=change)


async def test_a_log_that_is_pushed_twice_counts_once(pushed):
    true = await pushed.change("mint", copies=2)
    assert pushed.mirror.snapshot.states[pushed.pool.id].ticks == true.ticks


async def test_a_swap_is_not_priced_from_a_block_whose_logs_have_not_come(pushed):
    true = await pushed.change("swap", copies=0)
    assert pushed.mirror.snapshot.states[pushed.pool.id].sqrt_price_x96 != true.sqrt_price_x96
    await pushed.mirror.load(pushed.pair, newest=True)
    assert pushed.mirror.snapshot.states[pushed.pool.id].sqrt_price_x96 == true.sqrt_price_x96


async def test_a_subscription_to_logs_that_dies_under_live_heads_is_noticed(devnet, tmp_path, monkeypatch):
    """Over a real socket, so the blooms are the node's own."""
    messages, sockets, pool = socket.Socket.messages, [], devnet.pool(4, "WETH", "USDC")

    async def without_logs(self):
        sockets.append(self)
        async for message in messages(self):
            if self is not sockets[0] or not isinstance(message, Log):
                yield message

    monkeypatch.setattr(socket.Socket, "messages", without_logs)
    monkeypatch.setattr(silence, "_LATE_SECONDS", 0.2)
    with start_provider(devnet.rpc_url, Conditions()) as provider:
        async with following(devnet, tmp_path, provider.ws_url, pool) as (node, mirror, pair):
            await until(lambda: mirror._was_pushed, devnet.mine)
            before = mirror.snapshot.states[pool.id].sqrt_price_x96
            await asyncio.to_thread(devnet.swap, pool, pool.token0, 10**9)
            await until(lambda: mirror.snapshot.states[pool.id].sqrt_price_x96 != before, devnet.mine)
            await until(lambda: len(sockets) == 2 and mirror.pace.is_pushed, devnet.mine)
            true = await mirror._loader.load([pair], PoolReader(node, await node.header()), None)
            assert mirror.snapshot.states[pool.id].sqrt_price_x96 == true.states[pool.id].sqrt_price_x96


async def test_full_blooms_over_quiet_pools_cost_one_call_and_keep_the_socket(devnet, pushed, monkeypatch):
    mirror, spots, calls = pushed.mirror, PoolReader.spots, []
    monkeypatch.setattr(silence, "_LATE_SECONDS", 0)
    monkeypatch.setattr(silence, "_PAUSE_SECONDS", 3600)
    monkeypatch.setattr(PoolReader, "spots", lambda *given: calls.append(given) or spots(*given))
    for _ in range(4):
        devnet.mine()
        head = await mirror._node.header()
        pushed.socket.queue.put_nowait(PushedHead(head, FULL_BLOOM))
        await until(lambda head=head: mirror.snapshot.head == head)
    assert (len(calls), mirror.pace.is_pushed) == (1, True)


def test_only_a_subscription_whose_logs_are_overdue_is_doubted():
    lively, quiet, watch = "0x" + "11" * 20, "0x" + "22" * 20, SilenceWatch()
    watch.subscribed([lively])
    watch.subscribed([quiet])

    def block(number, bloom):
        watch.saw_head(PushedHead(Header(number, number, "", "", 0), bloom), now=number)
        watch.saw_log(SimpleNamespace(address=lively, block_number=number - 2))
        return watch.take(now=number)

    assert not any(block(number, 0) for number in range(3, 10))
    found = {number: each for number in range(10, 50) if (each := block(number, FULL_BLOOM))}
    assert {number: (each.head.number, each.addresses) for number, each in found.items()} == {
        13: (10, {quiet}),
        43: (40, {quiet}),
    }


async def test_a_socket_whose_blocks_the_node_lacks_is_left(pushed):
    pushed.socket.queue.put_nowait(replace(pushed.head, number=10**9, hash="0x" + "ab" * 32))
    await until(pushed.socket.closed.is_set)
    await until(lambda: not pushed.mirror.stale)
    assert pushed.mirror.snapshot.head.number == pushed.head.number


async def test_a_pair_that_a_swap_has_read_does_not_vanish_when_following_fails_to(
    devnet, pushed, monkeypatch
):
    mirror, token = pushed.mirror, await asyncio.to_thread(devnet.deploy_token, "NEW", 18)
    pair = pair_of(devnet.chain, token.address, devnet.tokens["WETH"].address)
    mirror.watchers[0].held[pair] = route_pairs(devnet.chain, pair)
    await mirror._loaded(route_pairs(devnet.chain, pair), 0, newest=True)
    load = mirror._loader.load

    async def failing(pairs, *rest):
        if pair in pairs:
            raise SwapgateError(Code.UPSTREAM_UNAVAILABLE, "HTTP 503")
        return await load(pairs, *rest)

    monkeypatch.setattr(mirror._loader, "load", failing)
    await mirror._look()
    assert mirror.stale and pair in mirror.snapshot.pairs
