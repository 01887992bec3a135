"""Shares a trade among a given set of edges, so that its last unit would earn the same by every way.

Give each node a price, and let q be its square root. An edge is in balance at root = q[target] / q[source].
Within one segment of each curve, "what enters a node leaves it" is then linear in the q's. So the optimum
is found by solving that small system, moving each edge towards the segment that the answer points to,
and solving again until none moves.
"""

import math
from bisect import bisect_right
from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from swapgate_router.routing.graph import HEAD, TAIL, Edge
from swapgate_router.routing.paths import MAX_HOPS

_MAX_ROUNDS = 16
_SHY = 1 - 1e-6
"""An edge stops this far short of where its liquidity ends, so that rounding cannot push it over."""
_NO_DEPTH = 1e-30
"""Stands in for a depth of zero, as a share of the edge's flow, and keeps the system solvable."""
_DUST = 1e-7
_SOAR = 10


class EdgeShare(NamedTuple):
    """What an edge is given at its near end and gives at its far end, and the gas that its ticks add."""

    given: float
    got: float
    gas: int


class Split(NamedTuple):
    """A trade, shared out among edges.

    `parts` has every edge into a node before any edge out of it. `prices` are in TAIL's units.
    A split that `spills` gives some pool more than it can take. It is no route, but may lead to one.
    """

    parts: dict[Edge, EdgeShare]
    total: float
    prices: dict[int, float]
    spills: bool


def balance(guesses: Mapping[Edge, float], amount: float) -> Split | None:
    """`guesses` are about what each edge may be given. Edges that earn no share are left out."""
    exact_in = amount > 0
    places: dict[Edge, int] = {}
    floors = {}
    for edge, guess in guesses.items():
        curve, size = edge.curve, abs(guess)
        places[edge] = bisect_right(curve.ins if exact_in else curve.outs, size) - 1
        floors[edge] = _NO_DEPTH * (size / curve.roots[0] if exact_in else size * curve.roots[0])

    weights: dict[Edge, float] = {}
    q: dict[int, float] = {}
    for _ in range(_MAX_ROUNDS):
        lines = [_line(edge, place, floors[edge]) for edge, place in places.items()]
        q = _solve(lines, amount)
        moved, weights = False, {}
        worst, worst_value = None, 0.0
        for edge, base_in, base_out, depth in lines:
            curve, place = edge.curve, places[edge]
            roots, table = curve.roots, curve.ins if exact_in else curve.outs
            root = q[edge.target] / q[edge.source]
            weights[edge] = flow = base_in + depth * root if exact_in else base_out - depth / root
            # Of the segments that the price and the flow point to, the nearer one never overshoots far.
            if root < roots[place]:
                if place:
                    nearer = max(bisect_right(roots, root), bisect_right(table, flow)) - 1
                    places[edge], moved = max(0, min(place - 1, nearer)), True
                elif (value := flow * q[edge.near] ** 2) <= worst_value:
                    worst, worst_value = edge, value
            elif place + 1 < len(roots) and root > roots[place + 1]:
                while table[-1] <= flow and roots[-1] <= root and curve.grow():
                    pass
                nearer = min(bisect_right(roots, root), bisect_right(table, flow)) - 1
                places[edge], moved = max(place + 1, nearer), True
        if moved:
            continue
        if worst:
            places = {edge: places[edge] for edge in connected(e for e in places if e is not worst)}
            if not places:
                return None
        else:
            break
    least = abs(amount) * q[HEAD] ** 2 * _DUST
    kept = connected(edge for edge in places if weights[edge] * q[edge.near] ** 2 > least)
    return _send(kept, weights, amount, q) if kept else None


def connected(edges: Iterable[Edge]) -> list[Edge]:
    """Those on a way from HEAD to TAIL."""
    kept = list(edges)
    while True:
        reached, leading = {HEAD, *[edge.far for edge in kept]}, {TAIL, *[edge.near for edge in kept]}
        fewer = [edge for edge in kept if edge.near in reached and edge.far in leading]
        if len(fewer) == len(kept):
            return kept
        kept = fewer


def _line(edge: Edge, place: int, floor: float) -> tuple[Edge, float, float, float]:
    """The segment as input = base_in + depth * root, and output = base_out - depth / root."""
    curve = edge.curve
    depths, root = curve.depths, curve.roots[place]
    if (place < len(depths) or curve.grow()) and (depth := depths[place]) > floor:
        return edge, curve.ins[place] - depth * root, curve.outs[place] + depth / root, depth
    return edge, curve.ins[place] * _SHY - floor * root, curve.outs[place] * _SHY + floor / root, floor


def _solve(lines: list[tuple[Edge, float, float, float]], amount: float) -> dict[int, float]:
    """Gaussian elimination on the graph itself, with q[TAIL] = 1."""
    own = {HEAD: amount, TAIL: 0.0}
    ties: dict[int, dict[int, float]] = {HEAD: {}, TAIL: {}}
    for edge, base_in, base_out, depth in lines:
        source, target = edge.source, edge.target
        if source not in own:
            own[source], ties[source] = 0.0, {}
        if target not in own:
            own[target], ties[target] = 0.0, {}
        own[source] -= base_in
        own[target] += base_out
        ties[source][target] = ties[target][source] = ties[source].get(target, 0.0) + depth
    order = [*list(own)[2:], HEAD]
    for node in order:
        neighbours = ties[node]
        if own[node] <= 0:  # these segments ask more of the node than it has at any price, so its price soars
            rough = _rough_roots(lines)
            own[node] = sum(tie * rough[other] for other, tie in neighbours.items()) / (_SOAR * rough[node])
        pivot = own[node]
        for one, tie in neighbours.items():
            row, share = ties[one], tie / pivot
            del row[node]
            own[one] -= share * tie
            for other, other_tie in neighbours.items():
                if other != one:
                    row[other] = row.get(other, 0.0) + share * other_tie
    q = {TAIL: 1.0}
    for node in reversed(order):
        pull = 0.0
        for other, tie in ties[node].items():
            pull += tie * q[other]
        q[node] = min(max(pull / own[node], 1e-75), 1e75)
    return q


def _rough_roots(lines: list[tuple[Edge, float, float, float]]) -> dict[int, float]:
    """Each node's q, if no pool had moved."""
    q = {TAIL: 1.0}
    for _ in range(MAX_HOPS):
        for edge, _in, _out, _depth in lines:
            if edge.far in q:
                q.setdefault(edge.near, q[edge.far] * math.sqrt(edge.rate))
    return q


def _send(
    edges: Collection[Edge], weights: Mapping[Edge, float], amount: float, q: Mapping[int, float]
) -> Split | None:
    """Pass the amount along the real curves, so the total is true even if the weights are not the best."""
    totals: dict[int, float] = {}
    for edge in edges:
        totals[edge.near] = totals.get(edge.near, 0.0) + weights[edge]
    second = {edge.far for edge in edges if edge.near != HEAD}
    held = dict.fromkeys(totals, 0.0) | {HEAD: amount, TAIL: 0.0}
    parts, spills = {}, False
    for edge in sorted(edges, key=lambda edge: (edge.near in second, edge.near)):
        given = held[edge.near] * weights[edge] / totals[edge.near]
        got, gas = edge.fill(given)
        if got == -math.inf and given > 0:
            got, spills = edge.curve.outs[-1], True
        if got == -math.inf or not got:
            return None
        held[edge.far] += got
        parts[edge] = EdgeShare(given, got, gas)
    return Split(parts, held[TAIL], {node: q[node] ** 2 for node in held}, spills)
