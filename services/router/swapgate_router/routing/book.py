"""Makes swaps on the pools to the wei, one after another, as one transaction would."""

from bisect import bisect_left

from swapgate.core.amounts import MAX_AMOUNT
from swapgate.protocols import swap_math
from swapgate.protocols.pools import NO_HOOKS, Concentrated, PoolState, Reserves
from swapgate.protocols.tick_math import sqrt_price_at_tick
from swapgate_router.routing import gas
from swapgate_router.routing.messages import (
    HookQuestion,
    PoolSwap,
    RoutePath,
    RouteQuery,
)


class Unfillable(Exception):
    """A pool cannot take its whole part, or a token's tax bars the route."""


class BuysNothing(Exception):
    """A swap's output rounds to zero."""


class NeedsWindow(Exception):
    """A swap runs past its pool's known ticks."""

    def __init__(self, swap: PoolSwap) -> None:
        self.swap = swap


class NeedsAnswer(Exception):
    """A swap through a hook has not been priced by the V4 quoter yet."""

    def __init__(self, question: HookQuestion) -> None:
        self.question = question


class Book:
    """The market as one transaction changes it. `gas` adds up what depends on the amounts."""

    def __init__(self, states: dict[str, PoolState], request: RouteQuery) -> None:
        self.gas = 0
        self.most = request.router.most_amount if request.router else MAX_AMOUNT
        self._has_legs = request.router is not None
        self._states = states
        self._exact_in = request.exact_in
        self._answers = request.hook_answers
        self._reserves: dict[str, tuple[int, int]] = {}
        self._swapped: dict[str, tuple[Concentrated, swap_math.Swapped]] = {}

    def run(self, swaps: tuple[PoolSwap, ...], exact: int) -> RoutePath:
        """A `LegRouter`'s leg. Each pool pays just what the next needs, so there is no surplus."""
        if not (amount := exact):
            raise BuysNothing
        for swap in swaps if self._exact_in else reversed(swaps):
            amount = self.sell(swap, amount) if self._exact_in else self._input_for(swap, amount)
            if amount > self.most:
                raise Unfillable
        return RoutePath(swaps, exact, amount) if self._exact_in else RoutePath(swaps, amount, exact)

    def sell(self, swap: PoolSwap, amount: int) -> int:
        if not amount:
            raise BuysNothing
        state = self._state(swap)
        if isinstance(state, Concentrated):
            output = self._swap(swap, state, True, amount)
        else:
            reserve_in, reserve_out = self._sides(state, swap)
            if reserve_in + amount > swap_math.MAX_V2_RESERVE:
                raise Unfillable
            output = swap_math.v2_output_rounded_down(amount, reserve_in, reserve_out)
            self._reserves[swap.pool.id] = (reserve_in + amount, reserve_out - output)
        if not output:
            raise BuysNothing
        return output

    def buy(self, swaps: list[PoolSwap], amount_out: int) -> tuple[int, int]:
        """Return the input, and the output that it really gives."""
        amount = amount_out
        for swap in reversed(swaps):
            amount = self._input_for(swap, amount)
        if swaps[0].pool.version == 2:
            # The router rounds V2's input up and then sells all of it, which may buy a little more.
            amount_out = amount
            for swap in swaps:
                amount_out = self.sell(swap, amount_out)
        return amount, amount_out

    def _input_for(self, swap: PoolSwap, amount_out: int) -> int:
        state = self._state(swap)
        if isinstance(state, Concentrated):
            return self._swap(swap, state, False, amount_out)
        reserve_in, reserve_out = self._sides(state, swap)
        if amount_out >= reserve_out:
            raise Unfillable
        return swap_math.v2_input_rounded_up(amount_out, reserve_in, reserve_out)

    def _state(self, swap: PoolSwap) -> PoolState:
        if earlier := self._swapped.get(swap.pool.id):
            return swap_math.state_after(*earlier)
        return self._states[swap.pool.id]

    def _sides(self, state: Reserves, swap: PoolSwap) -> tuple[int, int]:
        """The reserves of its input and its output. A route uses a pool in one direction only."""
        if swap.pool.id in self._reserves:
            return self._reserves[swap.pool.id]
        return (state.reserve0, state.reserve1) if swap.zero_for_one else (state.reserve1, state.reserve0)

    def _swap(self, swap: PoolSwap, state: Concentrated, exact_in: bool, amount: int) -> int:
        if amount > MAX_AMOUNT:
            raise Unfillable
        if swap.pool.hooks != NO_HOOKS:
            return self._ask(HookQuestion(swap, amount))
        try:
            swapped = swap_math.swap(state, swap.zero_for_one, exact_in, amount)
        except swap_math.OutsideWindow:
            raise NeedsWindow(swap) from None
        if (swapped.amount_in if exact_in else swapped.amount_out) != amount:
            raise Unfillable
        self._swapped[swap.pool.id] = (state, swapped)
        self.gas += self._tick_gas(state, swap.zero_for_one, swapped.ticks_crossed)
        self.gas += swapped.words_crossed * gas.WORD
        if swap.pool.version == 3:
            low, high = sqrt_price_at_tick(state.tick), sqrt_price_at_tick(state.tick + 1)
            self.gas += gas.ORACLE * (not low <= swapped.sqrt_price_x96 < high)
        return swapped.amount_out if exact_in else swapped.amount_in

    def _tick_gas(self, state: Concentrated, downwards: bool, crossed: int) -> int:
        if self._has_legs:
            return crossed * gas.LEG_ROUTER_TICK
        used = crossed * gas.TICK[state.pool.version]
        if crossed and state.uncrossed:
            first = bisect_left(state.ticks, (state.tick + 1,)) - crossed * downwards
            for tick, _, _ in state.ticks[first : first + crossed]:
                used += gas.FIRST_CROSSING if tick in state.uncrossed else 0
        return used

    def _ask(self, question: HookQuestion) -> int:
        if question not in self._answers:
            raise NeedsAnswer(question)
        answer = self._answers[question]
        if answer is None or not answer[0]:
            raise Unfillable
        self.gas += max(0, answer[1] - gas.HOP[4])
        return answer[0]
