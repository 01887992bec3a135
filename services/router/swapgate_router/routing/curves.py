"""A pool's output as a function of its input, in floats, for the search alone.

Between two ticks a pool is a constant product. With `root` = 1 / sqrt(marginal rate) and `depth` = its
liquidity scaled for the fee, a move from one root to another takes depth * (root' - root) in and gives
depth * (1 / root - 1 / root') out. A curve is a table of such segments, which grows as far as it is asked.
"""

import math
from bisect import bisect_left, bisect_right

from swapgate.protocols.pools import V2_FEE, Concentrated, PoolState
from swapgate.protocols.swap_math import MAX_V2_RESERVE, PIPS, swap_fee, window_holds_price
from swapgate.protocols.tick_math import MAX_TICK, MIN_TICK, Q96
from swapgate_router.routing import gas
from swapgate_router.routing.messages import PoolSwap

UNFILLABLE = (-math.inf, 0)

_HALF_LOG_TICK = math.log1p(0.0001) / 2


def spot_price(state: PoolState, zero_for_one: bool) -> float:
    """Base units out per base unit in, before the fee."""
    if isinstance(state, Concentrated):
        price = (state.sqrt_price_x96 / Q96) ** 2
    else:
        price = state.reserve1 / state.reserve0
    return price if zero_for_one else 1 / price


def share_after_fee(state: PoolState, zero_for_one: bool) -> float:
    return 1 - (swap_fee(state, zero_for_one) if isinstance(state, Concentrated) else V2_FEE) / PIPS


class PoolCurve:
    """A pool's output by its input, as a table of segments.

    Segment i starts at `roots[i]`, `ins[i]` and `outs[i]`, and has `depths[i]`.
    `last_rate` is the marginal rate where the tick window ends, or 0 if nothing lies beyond it.
    `scale` is the share of the output that counts.
    """

    __slots__ = (
        "_depth_scale",
        "_index",
        "_liquidity",
        "_root_scale",
        "_state",
        "_still_root",
        "_tick_gas",
        "depths",
        "ins",
        "last_rate",
        "outs",
        "rate",
        "roots",
        "swap",
    )

    def __init__(self, state: PoolState, zero_for_one: bool, scale: float = 1.0) -> None:
        kept = max(share_after_fee(state, zero_for_one), 1e-12)
        self.swap = PoolSwap(state.pool, zero_for_one)
        self.rate = spot_price(state, zero_for_one) * kept * scale
        self.roots = [1 / math.sqrt(self.rate)]
        self.ins = [0.0]
        self.outs = [0.0]
        self.depths: list[float] = []
        self.last_rate = 0.0
        self._root_scale = 1 / math.sqrt(kept * scale)
        self._depth_scale = math.sqrt(scale / kept)
        self._state: Concentrated | None = None
        self._tick_gas = gas.TICK[state.pool.version]
        self._still_root = math.inf  # beyond it, the swap pays for V3's oracle
        if not isinstance(state, Concentrated):
            reserve_in = state.reserve0 if zero_for_one else state.reserve1
            depth = math.sqrt(state.reserve0 * state.reserve1) * self._depth_scale
            self._append(self.roots[0] + (MAX_V2_RESERVE - reserve_in) / depth, depth)
        elif not window_holds_price(state, zero_for_one):
            self.last_rate = self.rate
        else:
            self._state = state
            self._liquidity = state.liquidity
            self._index = bisect_left(state.ticks, (state.tick + 1,)) - zero_for_one
            if state.pool.version == 3:
                self._still_root = self._root_at(state.tick + (not zero_for_one))
            end = state.window_lower if zero_for_one else state.window_upper
            if MIN_TICK < end < MAX_TICK:
                self.last_rate = self._root_at(end) ** -2

    def sell(self, amount: float) -> tuple[float, int]:
        """Return the output for an input, and the gas that moving the price so far adds."""
        ins = self.ins
        while amount >= ins[-1]:
            if not self.grow():
                return UNFILLABLE
        i = bisect_right(ins, amount) - 1
        part, root = amount - ins[i], self.roots[i]
        end = root + part / self.depths[i]
        return self.outs[i] + part / (root * end), i * self._tick_gas + gas.ORACLE * (end > self._still_root)

    def buy(self, amount: float) -> tuple[float, int]:
        """Return the input for an output, and the gas. Both amounts are negative, so more is better."""
        outs = self.outs
        while -amount >= outs[-1]:
            if not self.grow():
                return UNFILLABLE
        i = bisect_right(outs, -amount) - 1
        part, root = -amount - outs[i], self.roots[i]
        inverse_root = 1 / root - part / self.depths[i]
        if inverse_root <= 0:
            return UNFILLABLE
        end = 1 / inverse_root
        return -self.ins[i] - part * root * end, i * self._tick_gas + gas.ORACLE * (end > self._still_root)

    def depth_at(self, amount: float) -> float:
        """After this input or, if it is negative, this output. The curve must have been asked to fill it."""
        i = bisect_right(self.ins if amount > 0 else self.outs, abs(amount)) - 1
        return self.depths[i] if i < len(self.depths) else 0.0

    def output_until(self, root: float) -> float:
        """What the known ticks pay out before the marginal rate has fallen to this root."""
        while root >= self.roots[-1]:
            if not self.grow():
                return self.outs[-1]
        i = bisect_right(self.roots, root) - 1
        return self.outs[i] + self.depths[i] * (1 / self.roots[i] - 1 / root)

    def grow(self) -> bool:
        """Add a segment, unless the table has reached the window's end."""
        state = self._state
        if state is None:
            return False
        down = self.swap.zero_for_one
        depth = self._liquidity * self._depth_scale
        if 0 <= self._index < len(state.ticks):
            tick, net, _ = state.ticks[self._index]
            self._liquidity += -net if down else net
            self._index += -1 if down else 1
        else:
            tick = max(state.window_lower, MIN_TICK) if down else min(state.window_upper, MAX_TICK)
            self._state = None
        self._append(self._root_at(tick), depth)
        return True

    def _root_at(self, tick: int) -> float:
        return math.exp(_HALF_LOG_TICK * (-tick if self.swap.zero_for_one else tick)) * self._root_scale

    def _append(self, root: float, depth: float) -> None:
        start = self.roots[-1]
        if root < start:
            root = start
        taken = depth * (root - start)
        self.roots.append(root)
        self.depths.append(depth)
        self.ins.append(self.ins[-1] + taken)
        self.outs.append(self.outs[-1] + taken / (root * start))


class Overflow(PoolCurve):
    """No real pool: a constant product at `rate`, deep enough for `amount_in` many times over."""

    def __init__(self, swap: PoolSwap, rate: float, amount_in: float) -> None:
        root = 1 / math.sqrt(rate)
        self.swap, self.rate, self.last_rate, self._state = swap, rate, 0.0, None
        self._tick_gas, self._still_root = 0, math.inf
        self.roots, self.ins, self.outs, self.depths = [root], [0.0], [0.0], []
        self._append(root * 10, 10 * amount_in / root)
