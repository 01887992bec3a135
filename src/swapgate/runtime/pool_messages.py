"""Pool state as the messages of mirror.proto, and back.

Both ends of a stream keep the state that they last exchanged for each pool, so ticks travel only
when they change.
"""

from typing import cast

from swapgate.core.addresses import Address
from swapgate.protocols.pools import NO_HOOKS, Concentrated, Pool, PoolState, Reserves, Version
from swapgate.v1 import mirror_pb2


def pool_update(state: PoolState, previous: PoolState | None) -> mirror_pb2.PoolUpdate:
    """`previous` is the state of this pool that the stream sent last."""
    pool = state.pool
    message = mirror_pb2.PoolUpdate(
        id=pool.id,
        version=pool.version,
        token0=pool.token0,
        token1=pool.token1,
        fee=pool.fee,
        tick_spacing=pool.tick_spacing,
        hooks=pool.hooks,
        block_number=state.block,
    )
    if isinstance(state, Reserves):
        message.reserve0, message.reserve1 = str(state.reserve0), str(state.reserve1)
        return message
    message.sqrt_price_x96, message.tick = str(state.sqrt_price_x96), state.tick
    message.liquidity = str(state.liquidity)
    message.lp_fee, message.protocol_fee = state.lp_fee, state.protocol_fee
    if not (isinstance(previous, Concentrated) and _window(previous) == _window(state)):
        message.window.CopyFrom(
            mirror_pb2.TickWindow(
                lower=state.window_lower,
                upper=state.window_upper,
                ticks=[tick for tick, _, _ in state.ticks],
                liquidity_net=[str(net) for _, net, _ in state.ticks],
                liquidity_gross=[str(gross) for _, _, gross in state.ticks],
                uncrossed=sorted(state.uncrossed),
            )
        )
    return message


def read_pool_update(message: mirror_pb2.PoolUpdate, previous: PoolState | None) -> PoolState:
    """`previous` is the state of this pool that the stream gave last. Unchanged ticks stay one object."""
    pool = previous.pool if previous else _read_pool(message)
    if pool.version == 2:
        return Reserves(pool, message.block_number, int(message.reserve0), int(message.reserve1))
    if message.HasField("window"):
        window = message.window
        nets, grosses = map(int, window.liquidity_net), map(int, window.liquidity_gross)
        lower, upper, ticks = window.lower, window.upper, tuple(zip(window.ticks, nets, grosses, strict=True))
        uncrossed = frozenset(window.uncrossed)
    elif isinstance(previous, Concentrated):
        lower, upper, ticks, uncrossed = _window(previous)
    else:
        raise ValueError(f"the first update of pool {pool.id} has no ticks")
    return Concentrated(
        pool=pool,
        block=message.block_number,
        sqrt_price_x96=int(message.sqrt_price_x96),
        tick=message.tick,
        liquidity=int(message.liquidity),
        lp_fee=message.lp_fee,
        protocol_fee=message.protocol_fee,
        ticks=ticks,
        window_lower=lower,
        window_upper=upper,
        uncrossed=uncrossed,
    )


def _read_pool(message: mirror_pb2.PoolUpdate) -> Pool:
    return Pool(
        id=message.id,
        version=cast(Version, message.version),
        token0=Address(message.token0),
        token1=Address(message.token1),
        fee=message.fee,
        tick_spacing=message.tick_spacing,
        hooks=Address(message.hooks) or NO_HOOKS,
    )


def _window(state: Concentrated) -> tuple[int, int, tuple[tuple[int, int, int], ...], frozenset[int]]:
    return state.window_lower, state.window_upper, state.ticks, state.uncrossed
