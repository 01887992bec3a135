"""Who bought and who sold, from the logs that the mirror has applied."""

from collections.abc import Sequence
from typing import NamedTuple

from swapgate.core.chains import Contracts
from swapgate.protocols import v2_pair, v3_pool, v4_pool
from swapgate.protocols.abi import Log
from swapgate.protocols.pools import Reserves
from swapgate_discovery.mirror.events import pool_id
from swapgate_discovery.mirror.snapshot import PoolSnapshot


class SwapVolume(NamedTuple):
    """The token0 that one block's swaps took out of a pool, and paid into it."""

    pool_id: str
    bought: int
    sold: int


def flows(contracts: Contracts, before: PoolSnapshot, logs: Sequence[Log]) -> list[SwapVolume]:
    """Oldest first."""
    found: dict[tuple[int, str], SwapVolume] = {}
    reserves: dict[str, tuple[int, ...]] = {}
    for log in logs:
        state = before.states.get(pool_id(contracts, log))
        if state is None or log.block_number <= before.head.number:
            continue
        pool, paid_in = state.pool.id, 0
        if isinstance(state, Reserves):
            was0, was1 = reserves.get(pool, (state.reserve0, state.reserve1))
            now0, now1 = reserves[pool] = v2_pair.SYNCED.values(log)
            if (now0 - was0) * (now1 - was1) < 0:  # a mint or a burn moves both the same way
                paid_in = now0 - was0
        elif v3_pool.SWAPPED.matches(log):
            paid_in = v3_pool.SWAPPED.values(log)[2]
        elif v4_pool.SWAPPED.matches(log):
            paid_in = -v4_pool.SWAPPED.values(log)[2]  # V4 signs amounts as the trader sees them
        if paid_in:
            _, bought, sold = found.get((log.block_number, pool), (pool, 0, 0))
            found[log.block_number, pool] = SwapVolume(
                pool, bought + max(-paid_in, 0), sold + max(paid_in, 0)
            )
    return list(found.values())
