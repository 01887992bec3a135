"""A price that falls 30 bps a block. With 50 bps of slippage, a swap quoted one block late reverts."""

import math
import time
from fractions import Fraction

import pytest

from swapgate_devnet import start_devnet
from tests.harness.market_moves import move_pool
from tests.harness.stack import Stack
from tests.harness.trading import operation, start_swap, status


@pytest.fixture(scope="module")
def devnet():
    """The test makes each block, so that a slow machine cannot make a swap miss one."""
    with start_devnet(block_time=3600) as chain:
        yield chain


@pytest.mark.long
def test_swaps_are_quoted_at_the_newest_block_though_most_backends_lack_it(devnet, provider):
    pool, weth = devnet.pool(2, "USDC", "WETH"), devnet.tokens["WETH"].address
    chain = {"block_seconds": 2, "max_block_age_seconds": 3600}
    provider.set(lag_seconds=math.inf)
    with Stack(devnet, providers=[provider], chain=chain) as stack:
        futures = {}
        for _ in range(4):
            time.sleep(2.1)
            move_pool(devnet, pool, weth, 0.997)  # its block also takes the swap before
            newest = devnet.block_number()
            future, key, _ = start_swap(
                stack, "0.1", "ETH", "USDC", routing_preference="ROUTING_PREFERENCE_V2"
            )
            futures[key] = future, newest
        devnet.mine(3)
        for key, (future, newest) in futures.items():
            assert (status(future.result()), future.result().block_number) == ("SUCCESS", newest + 1)
            assert (
                Fraction(operation(stack, key).swap.slippage) * 100 <= 31
            )  # the one block that it waited for
