"""The best single path of up to three swaps, net of gas."""

import math
from typing import NamedTuple

from swapgate_router.routing import gas
from swapgate_router.routing.graph import HEAD, Edge, Graph

MAX_HOPS = 3

_JOINT_SPREAD = gas.COMMAND[4] + gas.TOKEN_BETWEEN + gas.UNWRAP
"""The most gas by which the next swap can favour one way of reaching a token over another."""


class GasRates(NamedTuple):
    """What a unit of gas and a byte of calldata cost, in base units of the trade's inexact side."""

    gas: float
    byte: float


class _Label(NamedTuple):
    worth: float
    amount: float
    cost: float
    node: int
    path: tuple[Edge, ...]


def best_path(graph: Graph, amount: float, rates: GasRates) -> tuple[Edge, ...]:
    """Return no edges if no path can carry the whole amount."""
    per_gas, per_byte = rates
    best, best_net = (), -math.inf  # type: tuple[Edge, ...], float
    labels = [_Label(0.0, amount, 0.0, HEAD, ())]
    leaders: dict[int, float] = {}
    for hops in range(1, MAX_HOPS + 1):
        reached: dict[tuple[int, object], _Label] = {}
        for lists in (graph.finishing, graph.onward) if hops < MAX_HOPS else (graph.finishing,):
            finishes = lists is graph.finishing
            to_come = gas.LEAST_HOP * (1 if finishes else 2) * per_gas
            for _, held, cost, node, path in labels:
                for edge in lists[node]:
                    if held * edge.bound - cost - to_come <= best_net:
                        break
                    got, moving = edge.fill(held)
                    used = edge.gas + moving + (graph.joint_gas(path[-1], edge) if path else 0)
                    spent = cost + used * per_gas + edge.size * per_byte
                    if finishes:
                        if got - spent > best_net:
                            best, best_net = (*path, edge), got - spent
                        continue
                    worth = got * (graph.values[edge.far] or edge.bound / edge.rate) - spent
                    rival = reached.get((edge.far, edge.exit))
                    if worth > (rival.worth if rival else -math.inf):
                        reached[edge.far, edge.exit] = _Label(worth, got, spent, edge.far, (*path, edge))
                        leaders[edge.far] = max(worth, leaders.get(edge.far, worth))
        slack = _JOINT_SPREAD * per_gas
        labels = [label for label in reached.values() if label.worth + slack >= leaders[label.node]]
    return best
