"""Improves a single path by adding detours, and dropping edges, for as long as that pays for the gas."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import pairwise

from swapgate_router.routing import gas
from swapgate_router.routing.balance import Split, balance, connected
from swapgate_router.routing.curves import Overflow
from swapgate_router.routing.graph import HEAD, TAIL, Edge, Graph
from swapgate_router.routing.paths import GasRates

_PROBES = (0.5, 0.2, 0.08, 0.03, 0.012, 0.005)
"""The shares of the trade at which detours are tried out."""
_MAX_TRIALS = 40
_LEAST_GAIN = 1e-6
"""Even where gas is free, a swap must add this share of the trade's value."""
_OPTIMISM = 0.55
"""A probe is rarely a detour's best size, so at that stage its gas counts for only this much."""
_OVERFLOW_RATE = 1e-3

Detour = tuple[Edge, ...]


def best_split(graph: Graph, amount: float, rates: GasRates, path: Sequence[Edge]) -> Split | None:
    """Return None if nothing beats the path or, where there is no path, if no split can carry the amount."""
    best_rate = graph.best_rate
    if not best_rate or (graph.router and graph.router.most_legs == 1):
        return None
    guesses, held = {}, amount
    for edge in path:
        guesses[edge], held = held, edge.fill(held)[0]
    if path and amount * best_rate - held < gas.LEAST_HOP * rates.gas + abs(held) * _LEAST_GAIN:
        return None
    overflow = None
    if not path:
        # The search starts from a made-up pool at a ruinous price, and succeeds if real ones replace it.
        worth = graph.values[HEAD] or best_rate
        rate = _OVERFLOW_RATE * (worth if graph.exact_in else 1 / worth)
        curve = Overflow(graph.edges[0].curve.swap, rate, amount if graph.exact_in else -amount / rate)
        overflow = Edge(curve, HEAD, TAIL, graph.exact_in)
        overflow.pool_id = ""
        guesses[overflow] = amount
    if not (start := balance(guesses, amount)):
        return None
    best = _Improver(graph, amount, rates, start).run()
    return None if best is start or overflow in best.parts else best


class _Improver:
    def __init__(self, graph: Graph, amount: float, rates: GasRates, start: Split) -> None:
        self._graph = graph
        self._amount = amount
        self._rates = rates
        self._least_gain = abs(amount) * (graph.values[HEAD] or graph.best_rate) * _LEAST_GAIN
        self._trials = _MAX_TRIALS
        self._sound = start
        self._adopt(start, self._net(start))

    def run(self) -> Split:
        self._add_detours()
        while self._trials > 0 and self._replace_an_edge():
            pass
        return self._sound

    def _add_detours(self) -> None:
        tried: set[Detour] = set()
        for share in _PROBES:
            improved = True
            while improved and self._trials > 0:
                improved = False
                headroom = self._amount * share * (self._graph.best_rate - self._split.prices[HEAD])
                if headroom < gas.LEAST_HOP * self._rates.gas * _OPTIMISM:
                    return
                for _, detour in sorted(self._detours(share, _OPTIMISM), key=lambda found: -found[0]):
                    if detour not in tried and (guesses := self._promising(detour, share)):
                        tried.add(detour)
                        improved |= self._try(guesses)

    def _replace_an_edge(self) -> bool:
        """A detour that is not worth adding may still beat an edge that barely pays for its own gas."""
        parts = self._split.parts
        for edge, (lost, credit) in self._weak_edges(self._split).items():
            share = parts[edge].given / self._wholes[edge.near]
            rivals = [found for found in self._detours(share, 1, credit) if found[1][0].near == edge.near]
            if rivals and (added := self._fitted(max(rivals, key=lambda found: found[0])[1], share)):
                guesses = {other: part.given for other, part in parts.items() if other not in lost} | added[0]
                if (kept := connected(guesses)) and self._try({other: guesses[other] for other in kept}):
                    return True
        return False

    def _adopt(self, split: Split, net: float) -> None:
        self._split, self._best = split, net
        if not split.spills:
            self._sound = split
        self._pools = {edge.pool_id for edge in split.parts}
        # A wrap or an unwrap at either end is paid once, however many edges need it.
        self._end_gas = {edge.head_gas + edge.tail_gas for edge in split.parts}
        between = [edge for edge in split.parts if edge.near != HEAD and edge.far != TAIL]
        self._feeding = {edge.near for edge in between}
        self._fed = {edge.far for edge in between}
        # The whole trade at each node: at the margin, or what passes there if the price has run away.
        passing = dict.fromkeys(split.prices, 0.0)
        for edge, part in split.parts.items():
            passing[edge.near] += part.given
        whole = self._amount * split.prices[HEAD]
        self._wholes = {
            node: max(whole / price, passing[node], key=abs) for node, price in split.prices.items()
        }
        self._depths = _node_depths(split)

    def _detours(
        self, share: float, gas_weight: float, credit: float = 0.0
    ) -> Iterator[tuple[float, Detour]]:
        """Ways between two nodes in use, over unused pools, on which the probe would earn more than now."""
        graph, prices, pools, paid = self._graph, self._split.prices, self._pools, self._end_gas
        per_gas, per_byte = (cost * gas_weight for cost in self._rates)
        least = gas.LEAST_HOP * per_gas
        # A label: what the probe has become at a node, what it must be worth by now, and how it got there.
        labels: dict[int, tuple[float, float, Detour]] = {
            node: (whole * share, whole * share * prices[node] - credit, ())
            for node, whole in self._wholes.items()
            if node != TAIL
        }
        for stage in range(3):
            if stage == 0:
                starts = [(HEAD, labels[HEAD])]
            else:
                starts = [
                    item for item in labels.items() if stage == 2 or (item[0] and item[0] not in self._fed)
                ]
            for node, (held, due, way) in starts:
                for edge in (graph.finishing if stage == 2 else graph.onward)[node]:
                    if held * edge.bound - due < least:
                        break
                    far = edge.far
                    rival = None if far in prices else labels.get(far)
                    price = prices.get(far) or edge.bound / edge.rate
                    end_gas = edge.head_gas + edge.tail_gas
                    owed = due + (edge.gas - end_gas * (end_gas in paid)) * per_gas + edge.size * per_byte
                    if way:
                        owed += graph.joint_gas(way[-1], edge) * per_gas
                    bar = rival[0] * price - rival[1] if rival else 0.0
                    if held * edge.rate * price - owed <= bar or edge.pool_id in pools:
                        continue
                    got, moving = edge.fill(held)
                    owed += moving * per_gas
                    if got * price - owed <= bar or (stage == 1 and far in self._feeding):
                        continue
                    if far in prices:
                        yield got * price - owed, (*way, edge)
                    else:
                        labels[far] = (got, owed, (*way, edge))

    def _fitted(self, detour: Detour, share: float) -> tuple[dict[Edge, float], float] | None:
        """What the probe gives each of the detour's edges, and what comes out, if it fits the route."""
        prices = self._split.prices
        if detour[0].near not in prices or detour[-1].far not in prices:
            return None
        between = [edge for edge in detour if edge.near != HEAD and edge.far != TAIL]
        # A token that both feeds and is fed by another between would make a path of four swaps.
        if (self._feeding | {edge.near for edge in between}) & (self._fed | {edge.far for edge in between}):
            return None
        guesses, held = {}, self._wholes[detour[0].near] * share
        for edge in detour:
            guesses[edge], held = held, edge.fill(held)[0]
            if held == -math.inf or edge.pool_id in self._pools:
                return None
        return guesses, held

    def _promising(self, detour: Detour, share: float) -> dict[Edge, float] | None:
        """The route's edges with the detour's, if it still fits and still looks worth its gas."""
        if self._trials <= 0 or not (fitted := self._fitted(detour, share)):
            return None
        (guesses, got), split, first, last = fitted, self._split, detour[0].near, detour[-1].far
        value = guesses[detour[0]] * split.prices[first]
        # The pools that give up this flow get better as they do, which eats into the gain.
        gain = got * split.prices[last] - value - value * value / min(self._depths[first], self._depths[last])
        if gain < self._cost(detour) * _OPTIMISM:
            return None
        return {edge: part.given for edge, part in split.parts.items()} | guesses

    def _try(self, guesses: Mapping[Edge, float]) -> bool:
        self._trials -= 1
        if not (split := balance(guesses, self._amount)):
            return False
        net = self._net(split)
        while leaner := self._leaner(split, net):
            split, net = leaner
        if (
            net <= self._best
            or not self._graph.can_run(split.parts)
            or split.parts.keys() == self._split.parts.keys()
        ):
            return False
        self._adopt(split, net)
        return True

    def _leaner(self, split: Split, net: float) -> tuple[Split, float] | None:
        """The split without an edge that, beside the others, no longer pays for itself."""
        for lost, credit in self._weak_edges(split).values():
            kept = {edge: part.given for edge, part in split.parts.items() if edge not in lost}
            if credit <= max(0, self._best - net) or kept.keys() == self._split.parts.keys():
                continue
            self._trials -= 1
            leaner = balance(kept, self._amount)
            if leaner and not leaner.spills and (leaner_net := self._net(leaner)) > net:
                return leaner, leaner_net
        return None

    def _weak_edges(self, split: Split) -> dict[Edge, tuple[list[Edge], float]]:
        """Edges that earn little beside their gas: what goes with each, and the most that dropping saves."""
        prices, parts, per_gas = split.prices, split.parts, self._rates.gas
        surplus = {
            edge: part.got * prices[edge.far] - part.given * prices[edge.near] - part.gas * per_gas
            for edge, part in parts.items()
        }
        doubt = 2 * self._graph.most_hop_gas * per_gas + self._least_gain
        weak: dict[Edge, tuple[list[Edge], float]] = {}
        seen: set[Edge] = set()
        cost = 0.0
        for edge in sorted((edge for edge in parts if surplus[edge] < doubt), key=surplus.__getitem__):
            if edge in seen or not (kept := connected(other for other in parts if other is not edge)):
                continue
            lost = [other for other in parts if other not in kept]
            in_a_row = all(parts[before].got == parts[after].given for before, after in pairwise(lost))
            seen.update(lost if in_a_row else ())
            cost = cost or self._cost(parts)
            credit = cost - self._cost(kept) - sum(surplus[other] for other in lost)
            weak[lost[0] if in_a_row else edge] = (lost, credit)
        return weak

    def _net(self, split: Split) -> float:
        ticks = sum([part.gas for part in split.parts.values()])
        return split.total - self._cost(split.parts) - ticks * self._rates.gas

    def _cost(self, edges: Collection[Edge]) -> float:
        used, size = self._graph.gas_of(edges)
        return used * self._rates.gas + size * self._rates.byte + len(edges) * self._least_gain


def _node_depths(split: Split) -> dict[int, float]:
    """An edge's depth is the reserves, by value, of a constant product that would have its price impact."""
    depths = dict.fromkeys(split.prices, 0.0)
    for edge, part in split.parts.items():
        local = edge.curve.depth_at(part.given) * math.sqrt(split.prices[edge.near] * split.prices[edge.far])
        near_value = part.given * split.prices[edge.near]
        surplus = part.got * split.prices[edge.far] - near_value
        depth = max(local, near_value * near_value / surplus if surplus > 0 else 0.0, abs(near_value))
        depths[edge.near] += depth
        depths[edge.far] += depth
    return depths
