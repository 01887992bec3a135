"""Uniswap V4: a pool's price and ticks through StateView, and the PoolManager's events."""

from typing import Any

from swapgate.core.addresses import Address
from swapgate.protocols.abi import Event, Function, Log, Read, from_hex, to_hex
from swapgate.protocols.pools import Pool

SLOT0 = Function("getSlot0(bytes32)", "uint160,int24,uint24,uint24")
LIQUIDITY = Function("getLiquidity(bytes32)", "uint128")
BITMAP = Function("getTickBitmap(bytes32,int16)", "uint256")
TICK = Function("getTickInfo(bytes32,int24)", "uint128,int128")

INITIALIZED = Event("Initialize(bytes32,address,address,uint24,int24,address,uint160,int24)", (0, 1, 2))
SWAPPED = Event("Swap(bytes32,address,int128,int128,uint160,uint128,int24,uint24)", indexed=(0, 1))
MODIFIED = Event("ModifyLiquidity(bytes32,address,int24,int24,int256,bytes32)", indexed=(0, 1))
PROTOCOL_FEE_SET = Event("ProtocolFeeUpdated(bytes32,uint24)", indexed=(0,))


def slot0(state_view: Address, pool: Pool) -> Read[Any]:
    """(sqrtPriceX96, tick, protocolFee, lpFee). The price is 0 where no pool has this key."""
    return SLOT0.read(state_view, from_hex(pool.id))


def liquidity(state_view: Address, pool: Pool) -> Read[Any]:
    return LIQUIDITY.read(state_view, from_hex(pool.id))


def bitmap(state_view: Address, pool: Pool, word: int) -> Read[Any]:
    return BITMAP.read(state_view, from_hex(pool.id), word)


def tick(state_view: Address, pool: Pool, index: int) -> Read[Any]:
    """(liquidityGross, liquidityNet)."""
    return TICK.read(state_view, from_hex(pool.id), index)


def created(log: Log) -> Pool:
    pool_id, currency0, currency1, fee, spacing, hooks, _, _ = INITIALIZED.values(log)
    return Pool(to_hex(pool_id), 4, currency0, currency1, fee, spacing, hooks)
