"""A pool's output as a function of its input, in floats, for the search alone.

Between two ticks a pool is a constant product. With `root` = 1 / sqrt(marginal rate) and `depth` = its
liquidity scaled for the fee, a move from one root to another takes depth * (root' - root) in and gives
depth * (1 / root - 1 / root') out. A curve is a table of such segments, which grows as far as it is asked.
"""

import math
from bisect import bisect_left
from typing import Final

from swapgate.core.addresses import NATIVE
from swapgate.protocols.pools import V2_FEE, Concentrated, PoolState
from swapgate.protocols.swap_math import MAX_V2_RESERVE, PIPS, swap_fee, window_holds_price
from swapgate.protocols.tick_math import MAX_TICK, MIN_TICK, Q96
from swapgate_router.routing import gas
from swapgate_router.routing.messages import PoolSwap

_HALF_LOG_TICK: Final = math.log1p(0.0001) / 2


def spot_price(state: PoolState, zero_for_one: bool) -> float:
    """Base units out per base unit in, before the fee."""
    if isinstance(state, Concentrated):
        price = (state.sqrt_price_x96 / Q96) ** 2
    else:
        price = state.reserve1 / state.reserve0
    return price if zero_for_one else 1 / price


def share_after_fee(state: PoolState, zero_for_one: bool) -> float:
    return 1 - (swap_fee(state, zero_for_one) if isinstance(state, Concentrated) else V2_FEE) / PIPS


class Segment:
    """A stretch of a curve. It starts at `root`, where the pool has `taken` and `paid` so much.

    `gas` is for the ticks that are crossed on the way there.
    """

    def __init__(self, root: float, taken: float, paid: float, gas: int = 0) -> None:
        self.root = root
        self.taken = taken
        self.paid = paid
        self.gas = gas
        self.depth = 0.0


class PoolCurve:
    """A pool's output by its input, as a table of segments. The last one, `end`, has no depth yet.

    `last_rate` is the marginal rate where the tick window ends, or 0 if nothing lies beyond it.
    `scale` is the share of the output that counts.
    """

    def __init__(self, state: PoolState, zero_for_one: bool, scale: float = 1.0) -> None:
        kept, pool = max(share_after_fee(state, zero_for_one), 1e-12), state.pool
        self.swap = PoolSwap(pool, zero_for_one)
        self.pool_id = pool.id
        self.version: int = pool.version
        self.takes_native = zero_for_one and pool.token0 == NATIVE
        self.pays_native = not zero_for_one and pool.token0 == NATIVE
        self.gas = (
            gas.COMMAND[pool.version] + gas.HOP[pool.version] + gas.NATIVE_END * (pool.token0 == NATIVE)
        )
        self.size = gas.COMMAND_BYTES[pool.version] + gas.HOP_BYTES[pool.version]
        self.rate = spot_price(state, zero_for_one) * kept * scale
        self.root = 1 / math.sqrt(self.rate)
        self.end = Segment(self.root, 0.0, 0.0)
        self.segments = [self.end]
        self.last_rate = 0.0
        self._down = zero_for_one
        self._root_scale = 1 / math.sqrt(kept * scale)
        self._depth_scale = math.sqrt(scale / kept)
        self._state: Concentrated | None = None
        self._liquidity = 0
        self._index = 0
        self._place = 0
        self._tick_gas = gas.TICK[pool.version]
        self._still_root = math.inf  # beyond it, the swap pays for V3's oracle
        if not isinstance(state, Concentrated):
            reserve_in = state.reserve0 if zero_for_one else state.reserve1
            depth = math.sqrt(state.reserve0 * state.reserve1) * self._depth_scale
            self._append(self.root + float(MAX_V2_RESERVE - reserve_in) / depth, depth)
        elif not window_holds_price(state, zero_for_one):
            self.last_rate = self.rate
        else:
            self._state = state
            self._liquidity = state.liquidity
            self._index = bisect_left(state.ticks, (state.tick + 1,)) - zero_for_one
            if pool.version == 3:
                self._still_root = self._root_at(state.tick + (not zero_for_one))
            end = state.window_lower if zero_for_one else state.window_upper
            if MIN_TICK < end < MAX_TICK:
                self.last_rate = self._root_at(end) ** -2

    def fill(self, amount: float) -> tuple[float, int]:
        """Return the output for an input, and the gas that moving the price so far adds.

        A negative amount is an output, and gives its input, also negative, so that more is always better.
        An amount that the known ticks cannot fill gives minus infinity.
        """
        place = self.place(amount)
        segment = self.segments[place]
        if segment is self.end:
            return -math.inf, 0
        if amount >= 0:
            part = amount - segment.taken
            end = segment.root + part / segment.depth
            other = segment.paid + part / (segment.root * end)
        else:
            part = -amount - segment.paid
            inverse_root = 1 / segment.root - part / segment.depth
            if inverse_root <= 0:
                return -math.inf, 0
            end = 1 / inverse_root
            other = -segment.taken - part * segment.root * end
        return other, segment.gas + (gas.ORACLE if end > self._still_root else 0)

    def place(self, amount: float) -> int:
        """The index of the segment in which this input ends or, if it is negative, this output."""
        is_input, size = amount >= 0, abs(amount)
        while size >= (self.end.taken if is_input else self.end.paid):
            if not self.grow():
                return len(self.segments) - 1
        place, segments = self._place, self.segments
        while size < (segments[place].taken if is_input else segments[place].paid):
            place -= 1
        while size >= (segments[place + 1].taken if is_input else segments[place + 1].paid):
            place += 1
        self._place = place  # the next amount is likely to be near this one
        return place

    def output_until(self, root: float) -> float:
        """What the known ticks pay out before the marginal rate has fallen to this root."""
        while root >= self.end.root:
            if not self.grow():
                return self.end.paid
        place = 0
        while self.segments[place + 1].root <= root:
            place += 1
        segment = self.segments[place]
        return segment.paid + segment.depth * (1 / segment.root - 1 / root)

    def grow(self) -> bool:
        """Add a segment, unless the table has reached the window's end."""
        state = self._state
        if state is None:
            return False
        ticks, depth = state.ticks, float(self._liquidity) * self._depth_scale
        if 0 <= self._index < len(ticks):
            tick, net, _ = ticks[self._index]
            self._liquidity += -net if self._down else net
            self._index += -1 if self._down else 1
        else:
            tick = max(state.window_lower, MIN_TICK) if self._down else min(state.window_upper, MAX_TICK)
            self._state = None
        self._append(self._root_at(tick), depth)
        self.end.gas += self._tick_gas + (gas.FIRST_CROSSING if tick in state.uncrossed else 0)
        return True

    def become_overflow(self, rate: float, amount_in: float) -> None:
        """Stand for no real pool, but a constant product at `rate` that takes `amount_in` many times over."""
        self.pool_id, self.rate, self.root, self.last_rate = "", rate, 1 / math.sqrt(rate), 0.0
        self._state, self._still_root = None, math.inf
        self.end = Segment(self.root, 0.0, 0.0)
        self.segments = [self.end]
        self._append(self.root * 10, 10 * amount_in / self.root)

    def _root_at(self, tick: int) -> float:
        return math.exp(_HALF_LOG_TICK * (-tick if self._down else tick)) * self._root_scale

    def _append(self, root: float, depth: float) -> None:
        last = self.end
        if root < last.root:
            root = last.root
        last.depth = depth
        taken = depth * (root - last.root)
        self.end = Segment(root, last.taken + taken, last.paid + taken / (root * last.root), last.gas)
        self.segments.append(self.end)
