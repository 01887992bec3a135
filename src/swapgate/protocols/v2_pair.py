"""Uniswap V2: a pair's reserves, and the events that change them."""

from typing import Any

from swapgate.core.addresses import Address
from swapgate.protocols.abi import Event, Function, Log, Read
from swapgate.protocols.pools import V2_FEE, Pool

RESERVES = Function("getReserves()", "uint112,uint112")
SYNC = Function("sync()")
SYNCED = Event("Sync(uint112,uint112)")
CREATED = Event("PairCreated(address,address,address,uint256)", indexed=(0, 1))


def reserves(pool: Pool) -> Read[Any]:
    return RESERVES.read(Address(pool.id))


def created(log: Log) -> Pool:
    token0, token1, address, _ = CREATED.values(log)
    return Pool(address, 2, token0, token1, V2_FEE)
