"""Liquidity positions on V3 and V4: finding them, and collecting their fees."""

from collections.abc import Sequence
from dataclasses import dataclass

from swapgate.core.addresses import Address
from swapgate.protocols.abi import Call, Event, Function, Read, encode
from swapgate.protocols.v4_actions import PLAN, POOL_KEY, PoolKey

BALANCE_OF = Function("balanceOf(address)", "uint256")
"""How many positions an owner has. Both managers have it."""
OWNER_OF = Function("ownerOf(uint256)", "address")
"""Both managers have it. It reverts for a position that does not exist."""

V3_TOKEN_OF_OWNER = Function("tokenOfOwnerByIndex(address,uint256)", "uint256")
"""With BALANCE_OF, lists an owner's positions. V4's manager keeps no such list."""
V3_COLLECT = Function("collect((uint256,address,uint128,uint128))", "uint256,uint256")
V3_MULTICALL = Function("multicall(bytes[])", "bytes[]")
V3_COLLECTED = Event("Collect(uint256,address,uint256,uint256)", indexed=(0,))
"""The manager's log: position, recipient and both amounts as it reckons them.

The pool may pay a unit or so less, through rounding. V3_POOL_COLLECTED, just before it, has what was paid.
"""
V3_POOL_COLLECTED = Event("Collect(address,address,int24,int24,uint128,uint128)", indexed=(0, 2, 3))
"""The pool's log: owner (the manager), recipient, lower and upper tick, and both amounts."""

V4_MODIFY_LIQUIDITIES = Function("modifyLiquidities(bytes,uint256)")
V4_COLLECT_ACTIONS = bytes([0x01, 0x11])
"""DECREASE_LIQUIDITY, then TAKE_PAIR."""
V4_DECREASE = ("uint256", "uint256", "uint128", "uint128", "bytes")
"""Position, liquidity, the least of each currency, hook data."""
V4_TAKE_PAIR = ("address", "address", "address")
"""Both currencies, and the recipient."""

_V3_POSITIONS = Function(
    "positions(uint256)",
    "uint96,address,address,address,uint24,int24,int24,uint128,uint256,uint256,uint128,uint128",
)
_V4_POOL_AND_POSITION = Function("getPoolAndPositionInfo(uint256)", f"{POOL_KEY},uint256")
_EVERYTHING = 2**128 - 1


@dataclass(frozen=True, slots=True)
class V3Position:
    """A V3 liquidity position, as the position manager records it."""

    token0: Address
    token1: Address
    fee: int
    tick_lower: int
    tick_upper: int
    liquidity: int


def v3_position(manager: Address, token_id: int) -> Read[V3Position]:
    """Reverts for a position that does not exist."""
    return Read(
        manager, _V3_POSITIONS.encode(token_id), lambda data: V3Position(*_V3_POSITIONS.result(data)[2:8])
    )


def v4_pool_key(manager: Address, token_id: int) -> Read[PoolKey]:
    """All zeros for a position that does not exist: ask OWNER_OF too."""
    data = _V4_POOL_AND_POSITION.encode(token_id)
    return Read(manager, data, lambda answer: PoolKey(*_V4_POOL_AND_POSITION.result(answer)[0]))


def collect_v3(manager: Address, token_ids: Sequence[int], wallet: Address) -> Call:
    """Pays the wallet all that the positions are owed. WETH stays wrapped."""
    calls = [V3_COLLECT.encode((token_id, wallet, _EVERYTHING, _EVERYTHING)) for token_id in token_ids]
    return Call(manager, calls[0]) if len(calls) == 1 else V3_MULTICALL.call(manager, calls)


def collect_v4(
    manager: Address, token_id: int, currency0: Address, currency1: Address, wallet: Address, deadline: int
) -> Call:
    """V4 has no collect: any change to a position pays its fees, so this makes a change of nothing.

    It reverts for a position with no liquidity, whose fees were paid when it was emptied.
    """
    parameters = [
        encode(V4_DECREASE, (token_id, 0, 0, 0, b"")),
        encode(V4_TAKE_PAIR, (currency0, currency1, wallet)),
    ]
    return V4_MODIFY_LIQUIDITIES.call(manager, encode(PLAN, (V4_COLLECT_ACTIONS, parameters)), deadline)
