"""A market whose best route takes more gas than a transaction may have."""

from pathlib import Path

from benchmarks.market import state
from swapgate.protocols.pool_ids import TICK_SPACINGS, v3_pool
from swapgate.protocols.pools import NO_HOOKS, Pool
from swapgate.protocols.v4_actions import PoolKey
from swapgate_devnet import MAKER
from swapgate_devnet.compiler import compile_solidity
from swapgate_devnet.contracts import CONTRACTS, WETH


def make_heavy_market(devnet, sold, bought, unit, with_pair=True):
    """A V2 pair, and a slightly better V3 pool in which 1,000 times `unit` would cross 300 new ticks.

    Returns that pool.
    """
    assert sold.address > bought.address, "only the ticks above the price are dear to cross at first"
    if with_pair:
        devnet.create_pool(2, bought, 975_000 * unit, sold, 1_000_000 * unit)
    source = Path(state.__file__).with_name("Maker.sol").read_text(encoding="utf-8")
    known = (CONTRACTS.v2_factory, CONTRACTS.v3_factory, CONTRACTS.v4_pool_manager, WETH.address)
    maker = devnet.deploy(compile_solidity(source)["Maker"], "address,address,address,address", *known)
    key = PoolKey(bought.address, sold.address, 100, TICK_SPACINGS[100], NO_HOOKS)
    wide = [(-5000, 5000, 30_000 * unit)]
    devnet.send(MAKER, state._OPEN_POOL.call(maker, 3, key, 2**96, wide, [unit // 1000] * 2))
    for first in range(2, 302, 50):
        narrow = [(tick, tick + 1, unit) for tick in range(first, first + 50, 2)]
        devnet.send(MAKER, state._ADD_POSITIONS.call(maker, 3, key, narrow))
    return Pool(v3_pool(CONTRACTS.v3_factory, *key[:3]), 3, *key)
