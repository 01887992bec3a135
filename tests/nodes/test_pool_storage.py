"""The order of a V1 pair's variables in SaucerSwap's source, which the simulator does not have."""

from types import SimpleNamespace

import pytest

from swapgate.core.errors import SwapgateError
from swapgate.core.hedera import long_zero
from swapgate.nodes.pool_storage import PoolStorage
from swapgate.protocols.pools import V2_FEE, Pool

FACTORY, TOKEN0, TOKEN1, SHARES = 1062784, 456858, 1456986, 1462798
RESERVES = 1_800_000_000 << 224 | 7 * 10**14 << 112 | 5 * 10**11
SUMS = (1400 * 10**8 << 112, 10**5 << 112)


def storage(*values):
    async def read(contract, slots, at_ns):
        return dict.fromkeys(slots, 0) | dict(enumerate(values))

    pair = Pool("0x" + "ab" * 20, 2, long_zero(f"0.0.{TOKEN0}"), long_zero(f"0.0.{TOKEN1}"), V2_FEE)
    return PoolStorage(SimpleNamespace(storage=read, chain=SimpleNamespace(name="hedera")), pair, None)


async def test_the_reserves_follow_the_token_of_the_pairs_shares():
    pair = storage(FACTORY, TOKEN0, TOKEN1, SHARES, RESERVES, *SUMS, 35 * 10**25, 1)
    assert await pair.reserves() == (5 * 10**11, 7 * 10**14)


async def test_a_mirror_node_that_lacks_the_first_slots_gives_no_reserves():
    with pytest.raises(SwapgateError, match="not that of the pool"):
        await storage(0, 0, 0, 0, RESERVES, *SUMS).reserves()
