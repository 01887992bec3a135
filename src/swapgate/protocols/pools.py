"""Pools and their state. State is immutable: a change makes a new object."""

from dataclasses import dataclass, field
from typing import Literal

from swapgate.core.addresses import NATIVE, Address

MIN_TICK = -887272
MAX_TICK = 887272
NO_HOOKS = NATIVE
V2_FEE = 3000

Version = Literal[2, 3, 4]


@dataclass(frozen=True, slots=True)
class Pool:
    """A Uniswap pool's identity, which never changes.

    `id` is the lower-case address, or for V4 the 32-byte pool id. `fee` is in millionths, as in the pool's
    key. `token0` sorts before `token1`, and on V4 it may be the native coin.
    """

    id: str
    version: Version
    token0: Address
    token1: Address
    fee: int
    tick_spacing: int = 0
    hooks: Address = NO_HOOKS

    def __hash__(self) -> int:
        return hash(self.id)


@dataclass(frozen=True, slots=True)
class Reserves:
    """A V2 pair as of `block`, when it last changed or was read."""

    pool: Pool
    block: int
    reserve0: int
    reserve1: int


@dataclass(frozen=True, slots=True)
class Concentrated:
    """A V3 or V4 pool as of `block`, when it last changed or was read.

    `ticks` holds (tick, liquidityNet, liquidityGross) in ascending order for every initialized tick
    from `window_lower` to `window_upper`, both included. Nothing is known outside that window; it is
    whole once it reaches MIN_TICK and MAX_TICK. `protocol_fee` is V4's packed value, and 0 on V3.

    `uncrossed` has those of the ticks whose record of fees is still empty. To cross one takes much more gas.
    `fresh` has those at or below the price that may be newer than its last rise. A fall across one empties
    its record. Only discovery keeps these. A read can only guess them, so they make no two states unequal.
    """

    pool: Pool
    block: int
    sqrt_price_x96: int
    tick: int
    liquidity: int
    lp_fee: int
    protocol_fee: int
    ticks: tuple[tuple[int, int, int], ...]
    window_lower: int
    window_upper: int
    uncrossed: frozenset[int] = frozenset()
    fresh: frozenset[int] = field(default=frozenset(), compare=False)


PoolState = Reserves | Concentrated
