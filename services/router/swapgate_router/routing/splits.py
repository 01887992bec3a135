"""Improves a single path by adding detours, and dropping edges, for as long as that pays for the gas."""

from typing import Final

from swapgate_router.routing import gas
from swapgate_router.routing.balance import EdgeShare, Split, balance, live_nodes
from swapgate_router.routing.costs import GasRates, can_run, gas_of
from swapgate_router.routing.curves import PoolCurve
from swapgate_router.routing.detours import Detours
from swapgate_router.routing.graph import HEAD, TAIL, Edge, Graph
from swapgate_router.routing.paths import Way

_PROBES: Final = [0.5, 0.2, 0.08, 0.03, 0.012, 0.005, 0.0015, 0.0004]
"""The shares of the trade at which detours are tried out."""
_MAX_TRIALS: Final = 200
_LEAST_GAIN: Final = 1e-6
"""Even where gas is free, a swap must add this share of the trade's value."""
_OPTIMISM: Final = 0.55
"""A probe is rarely a detour's best size, so at that stage its gas counts for only this much."""
_SURE: Final = 3.0
_OVERFLOW_RATE: Final = 1e-3
_SAFE_GAS_SHARE: Final = 2 / 3
_CROWDING_COST: Final = 0.001
"""The gas model may be too low, so a split must earn this share of the trade to go from safe to the limit."""


def best_splits(
    graph: Graph, amount: float, rates: GasRates, most_gas: int, must_fit: bool, path: Way
) -> list[Split]:
    """The best split, then those that led to it. Each beats the path or, with none, carries the amount.

    Unless they `must_fit`, they may go beyond `most_gas`.
    """
    best_rate, router = graph.best_rate, graph.router
    if not best_rate or (router and router.most_legs == 1):
        return []
    if (
        path.edges
        and amount * best_rate - path.held < gas.LEAST_HOP * rates.gas + abs(path.held) * _LEAST_GAIN
    ):
        return []
    guesses, held = list[EdgeShare](), amount
    for edge in path.edges or [_overflow(graph, amount)]:
        guesses.append(EdgeShare(edge, held))
        held, _ = edge.curve.fill(held)
    if not (start := balance(graph, guesses, amount)):
        return []
    splits = _Improver(graph, amount, rates, most_gas, must_fit, start).run()
    splits.reverse()
    return splits if path.edges else [split for split in splits if guesses[0].edge not in split.edges]


def _overflow(graph: Graph, amount: float) -> Edge:
    """With no path, the search starts from a made-up pool at a ruinous price, for real ones to replace."""
    worth = graph.values[HEAD] or graph.best_rate
    rate = _OVERFLOW_RATE * (worth if graph.exact_in else 1 / worth)
    like = graph.edges[0].curve
    curve = PoolCurve(graph.market.states[like.pool_id], like.swap.zero_for_one)
    curve.become_overflow(rate, amount if graph.exact_in else -amount / rate)
    return Edge(curve, HEAD, TAIL, graph.exact_in)


class _WeakPart:
    """A part that earns little beside its gas, what is `kept` without it, and the most that this saves."""

    def __init__(self, part: EdgeShare, kept: list[EdgeShare], credit: float) -> None:
        self.part = part
        self.kept = kept
        self.credit = credit


class _Improver:
    def __init__(
        self, graph: Graph, amount: float, rates: GasRates, most_gas: int, must_fit: bool, start: Split
    ) -> None:
        self._graph = graph
        self._amount = amount
        self._rates = rates
        self._most_gas = most_gas
        self._must_fit = must_fit
        self._worth = abs(amount) * (graph.values[HEAD] or graph.best_rate)
        self._least_gain = self._worth * _LEAST_GAIN
        self._trials = _MAX_TRIALS
        self._sound: list[Split] = []
        self._split = start
        self._best = self._net(start)
        self._detours = Detours(graph, start, amount)

    def run(self) -> list[Split]:
        """The splits that it has gone through and that do not spill, each better than the one before."""
        self._add_detours()
        while self._trials > 0 and self._replace_an_edge():
            pass
        return self._sound

    def _add_detours(self) -> None:
        tried: set[int] = set()
        hopeful = GasRates(self._rates.gas * _OPTIMISM, self._rates.byte * _OPTIMISM)
        for share in _PROBES:
            improved = True
            while improved and self._trials > 0:
                improved = False
                headroom = self._amount * share * (self._graph.best_rate - self._split.prices[HEAD])
                if headroom < gas.LEAST_HOP * hopeful.gas:
                    return
                detours = [
                    each for each in self._detours.find(share, hopeful) if self._key(each) not in tried
                ]
                improved = self._graph.exact_in and self._add_together(detours, share)
                for detour in detours:
                    if self._trials > 0 and (added := self._promising(detour, share, _OPTIMISM)):
                        tried.add(self._key(detour))
                        improved = self._try(self._split.parts + added) or improved

    def _add_together(self, detours: list[Way], share: float) -> bool:
        """Pools that would earn their gas many times over need no trial each.

        It is for an exact input. An exact output has several edges for a pool, and trials must choose.
        """
        added = list[EdgeShare]()
        for detour in detours:
            if len(detour.edges) == 1 and self._detours.keeps_shape(detour.edges[0]):
                added += self._promising(detour, share, _SURE)
        return len(added) > 1 and self._try(self._split.parts + added)

    def _key(self, detour: Way) -> int:
        key = 0
        for edge in detour.edges:
            key = key * (len(self._graph.edges) + 1) + edge.index
        return key

    def _promising(self, detour: Way, share: float, times: float) -> list[EdgeShare]:
        """The detour's parts, if it still fits and looks worth so many times its gas."""
        added = self._detours.guesses(detour, share)
        if not added or (gain := self._detours.gain(added)) <= 0:
            return []
        return added if gain >= self._cost(detour.edges) * times else []

    def _replace_an_edge(self) -> bool:
        """A detour that is not worth adding may still beat an edge that barely pays for its own gas."""
        for weak in self._weak_parts(self._split):
            share = self._detours.share_of(weak.part)
            for rival in self._detours.find(share, self._rates, weak.credit):
                if rival.edges[0].near == weak.part.edge.near:
                    added = self._detours.guesses(rival, share)
                    if added and self._try(self._connected(weak.kept + added)):
                        return True
                    break
        return False

    def _try(self, guesses: list[EdgeShare]) -> bool:
        self._trials -= 1
        split = balance(self._graph, guesses, self._amount) if guesses else None
        if split is None:
            return False
        net = self._net(split)
        while leaner := self._leaner(split, net):
            split, net = leaner, self._net(leaner)
        if net <= self._best or self._is_present(split.parts) or not self._can_run(split):
            return False
        self._split, self._best = split, net
        self._detours = Detours(self._graph, split, self._amount)
        if not split.spills:
            self._sound.append(split)
        return True

    def _leaner(self, split: Split, net: float) -> Split | None:
        """The split without an edge that, beside the others, no longer pays for itself."""
        for weak in self._weak_parts(split):
            if weak.credit > max(0.0, self._best - net) and not self._is_present(weak.kept):
                self._trials -= 1
                leaner = balance(self._graph, weak.kept, self._amount)
                if leaner and not leaner.spills and self._net(leaner) > net:
                    return leaner
        return None

    def _weak_parts(self, split: Split) -> list[_WeakPart]:
        """The weakest first. Of edges that stand or fall together in a row, the first stands for all."""
        doubt = 2 * self._graph.most_hop_gas * self._rates.gas + self._least_gain
        doubted = [
            (surplus, place)
            for place, part in enumerate(split.parts)
            if (surplus := self._surplus(part, split)) < doubt
        ]
        if not doubted:
            return []
        weak, seen, cost = list[_WeakPart](), list[EdgeShare](), self._cost(split.edges)
        for _, place in sorted(doubted):
            part = split.parts[place]
            if part in seen or not (kept := self._connected(split.parts[:place] + split.parts[place + 1 :])):
                continue
            lost = (
                [part]
                if len(kept) + 1 == len(split.parts)
                else [each for each in split.parts if each not in kept]
            )
            credit, in_a_row = cost - self._cost([each.edge for each in kept]), True
            for i, each in enumerate(lost):
                credit -= self._surplus(each, split)
                in_a_row = in_a_row and (not i or lost[i - 1].got == each.given)
            if in_a_row:
                seen.extend(lost)
            weak.append(_WeakPart(lost[0] if in_a_row else part, kept, credit))
        return weak

    def _surplus(self, part: EdgeShare, split: Split) -> float:
        earned = part.got * split.prices[part.edge.far] - part.given * split.prices[part.edge.near]
        return earned - part.gas * self._rates.gas

    def _connected(self, parts: list[EdgeShare]) -> list[EdgeShare]:
        live = live_nodes([part.edge for part in parts], len(self._graph.assets))
        return [part for part in parts if live[part.edge.near] and live[part.edge.far]]

    def _is_present(self, parts: list[EdgeShare]) -> bool:
        if len(parts) != len(self._split.parts):
            return False
        return {part.edge.index for part in parts} == {edge.index for edge in self._split.edges}

    def _can_run(self, split: Split) -> bool:
        """A split may be over the limit of gas only where it takes less than the one that it replaces."""
        used, _ = self._gas(split)
        if self._must_fit and used > self._most_gas and used >= self._gas(self._split)[0]:
            return False
        return can_run(self._graph, split.edges)

    def _net(self, split: Split) -> float:
        used, size = self._gas(split)
        crowding = max(0.0, used / self._most_gas - _SAFE_GAS_SHARE) / (1 - _SAFE_GAS_SHARE)
        risk = min(crowding, 1.0) * _CROWDING_COST * self._worth
        return split.total - self._priced(used, size, len(split.parts)) - risk

    def _gas(self, split: Split) -> tuple[int, int]:
        used, size = gas_of(self._graph, split.edges)
        for part in split.parts:
            used += part.gas
        return used, size

    def _cost(self, edges: list[Edge]) -> float:
        used, size = gas_of(self._graph, edges)
        return self._priced(used, size, len(edges))

    def _priced(self, used: int, size: int, swaps: int) -> float:
        return used * self._rates.gas + size * self._rates.byte + swaps * self._least_gain
