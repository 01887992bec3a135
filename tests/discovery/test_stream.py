"""What a stream holds back and waits for, seen from inside the service."""

import asyncio
from contextlib import aclosing

import pytest

from swapgate.nodes.evm import EvmNode
from swapgate.runtime.pool_messages import read_pool_update
from swapgate.v1.mirror_pb2 import TokenPair, WatchPoolsRequest
from swapgate_discovery.cache import open_cache
from swapgate_discovery.mirror import mirror
from swapgate_discovery.mirror.stream import PoolStream
from swapgate_discovery.network import EvmNetwork


@pytest.mark.parametrize("listed", [True, False])
async def test_a_first_watch_waits_for_the_scan_if_a_token_has_no_other_pool(
    devnet, tmp_path, monkeypatch, listed
):
    async def no_more():
        return
        yield

    monkeypatch.setattr(mirror, "_SCAN_PATIENCE_SECONDS", 60)
    token, hook = devnet.deploy_token("HOOKED"), devnet.deploy_hook()
    pool = devnet.create_pool(4, devnet.tokens["ETH"], 10**20, token, 10**20, hooks=hook)
    chain = devnet.chain.model_copy(update={"token_lists": (), "hooks": (hook,) * listed})
    watch = WatchPoolsRequest(id=1, watch=TokenPair(token_a=pool.token0, token_b=pool.token1))
    async with open_cache(tmp_path / "cache.db") as cache, EvmNode(chain) as node:
        network = EvmNetwork(node, {}, cache)
        async with aclosing(
            PoolStream(network.mirror, network.directory).replies(watch, no_more())
        ) as replies:
            reply = await anext(replies)
    assert (pool.id in [update.id for update in reply.pools]) == listed
    assert reply.skipped_hooks == ([] if listed else [hook])


async def test_a_slow_reader_gets_many_blocks_as_one_reply_and_cannot_pile_up_requests(devnet, tmp_path):
    pool, node = devnet.pool(3, "WETH", "USDC"), EvmNode(devnet.chain.model_copy(update={"token_lists": ()}))
    flood, taken = asyncio.Event(), 0

    async def requests():
        nonlocal taken
        await flood.wait()
        while True:
            taken += 1
            yield WatchPoolsRequest(id=1 + taken)

    async with open_cache(tmp_path / "cache.db") as cache:
        network = EvmNetwork(node, {}, cache)
        watch = WatchPoolsRequest(id=1, watch=TokenPair(token_a=pool.token0, token_b=pool.token1))
        async with aclosing(
            PoolStream(network.mirror, network.directory).replies(watch, requests())
        ) as replies:
            (first,) = [update for update in (await anext(replies)).pools if update.id == pool.id]
            for _ in range(5):
                devnet.swap(pool, pool.token0, 10**9)
                await network.mirror.catch_up(devnet.block_number())
            reply = await anext(replies)
            (update,) = reply.pools
            state = read_pool_update(update, read_pool_update(first, None))
            assert (state.sqrt_price_x96, state.tick) == devnet.slot0(pool)
            assert reply.block_number == devnet.block_number()

            flood.set()
            await network.mirror.catch_up(0)
            assert 0 < taken <= 65
        assert (network.mirror.snapshot, network.mirror.watchers) == (None, set())
        await node.close()
