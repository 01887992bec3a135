"""What the pools' events do to their state."""

from bisect import bisect_left
from dataclasses import replace

from swapgate.core.chains import Contracts
from swapgate.protocols import v2_pair, v3_pool, v4_pool
from swapgate.protocols.abi import Log, to_hex
from swapgate.protocols.pools import Concentrated, PoolState, Reserves

_EVENTS = (
    *(v2_pair.CREATED, v2_pair.SYNCED),
    *(v3_pool.CREATED, v3_pool.INITIALIZED, v3_pool.SWAPPED, v3_pool.MINTED, v3_pool.BURNED),
    *(v4_pool.INITIALIZED, v4_pool.SWAPPED, v4_pool.MODIFIED, v4_pool.PROTOCOL_FEE_SET),
)
TOPICS = [to_hex(event.topic) for event in _EVENTS]


class InconsistentLogs(Exception):
    """The logs do not fit the state, so they are incomplete or from another fork."""


def pool_id(contracts: Contracts, log: Log) -> str:
    return to_hex(log.topics[1]) if log.address == contracts.v4_pool_manager else log.address


def apply(state: PoolState, log: Log) -> PoolState:
    """The state after one of its own pool's events."""
    block = log.block_number
    if isinstance(state, Reserves):
        return Reserves(state.pool, block, *v2_pair.SYNCED.values(log))
    for swapped in (v3_pool.SWAPPED, v4_pool.SWAPPED):
        if swapped.matches(log):
            return _move_price(state, block, *swapped.values(log)[4:7])
    if v3_pool.MINTED.matches(log):
        return _change_liquidity(state, block, *v3_pool.MINTED.values(log)[2:5])
    if v3_pool.BURNED.matches(log):
        lower, upper, amount = v3_pool.BURNED.values(log)[1:4]
        return _change_liquidity(state, block, lower, upper, -amount)
    if v4_pool.MODIFIED.matches(log):
        return _change_liquidity(state, block, *v4_pool.MODIFIED.values(log)[2:5])
    if v4_pool.PROTOCOL_FEE_SET.matches(log):
        return replace(state, block=block, protocol_fee=v4_pool.PROTOCOL_FEE_SET.values(log)[1])
    if v3_pool.INITIALIZED.matches(log):
        price, tick = v3_pool.INITIALIZED.values(log)
        return replace(state, block=block, sqrt_price_x96=price, tick=tick)
    return state


def _move_price(state: Concentrated, block: int, price: int, liquidity: int, tick: int) -> Concentrated:
    """Most swaps cross no tick that matters, and then the sets stay the same objects, however large."""
    start, stop = (bisect_left(state.ticks, (each + 1,)) for each in sorted((state.tick, tick)))
    crossed = {index for index, _, _ in state.ticks[start:stop]}
    uncrossed, fresh = state.uncrossed, frozenset() if price > state.sqrt_price_x96 else state.fresh
    if crossed & uncrossed:
        uncrossed -= crossed
    if emptied := crossed & fresh:
        uncrossed, fresh = uncrossed | emptied, fresh - emptied
    return replace(
        state,
        block=block,
        sqrt_price_x96=price,
        liquidity=liquidity,
        tick=tick,
        uncrossed=uncrossed,
        fresh=fresh,
    )


def _change_liquidity(state: Concentrated, block: int, lower: int, upper: int, delta: int) -> Concentrated:
    if delta == 0:  # a position's fees were brought up to date
        return state
    ticks, uncrossed, fresh = list(state.ticks), state.uncrossed, state.fresh
    for index, net_change in ((lower, delta), (upper, -delta)):
        if state.window_lower <= index <= state.window_upper:
            at = bisect_left(ticks, (index,))
            _, net, gross = ticks.pop(at) if at < len(ticks) and ticks[at][0] == index else (index, 0, 0)
            if gross + delta < 0:
                raise InconsistentLogs("more liquidity left a tick than it had")
            if gross + delta:
                ticks.insert(at, (index, net + net_change, gross + delta))
            else:
                uncrossed, fresh = uncrossed - {index}, fresh - {index}
            if not gross and index > state.tick:
                uncrossed |= {index}
            elif not gross:
                fresh |= {index}
    liquidity = state.liquidity + (delta if lower <= state.tick < upper else 0)
    if liquidity < 0:
        raise InconsistentLogs("more liquidity left a pool than it had")
    return replace(
        state, block=block, liquidity=liquidity, ticks=tuple(ticks), uncrossed=uncrossed, fresh=fresh
    )
