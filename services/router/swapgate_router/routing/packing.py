"""A search's result on its way from a search process.

Pickle is quick with plain tuples, and calls Python code for each object of a class. So a route travels as
plain tuples, which name each swap by its pool's id and its direction.
"""

from collections.abc import Mapping
from typing import Any, Final

from swapgate.protocols.pools import PoolState
from swapgate_router.routing.messages import PoolSwap, PricedRoute, RoutePath, RouteStep, SearchResult

Plain = tuple[Any, ...]

_UNTAXED: Final[Plain] = RouteStep((), 0, 0)[4:]
_MOST_KNOWN: Final = 4096
_new: Final[Any] = tuple.__new__  # a named tuple's own constructor takes twice as long


def pack_result(found: Plain) -> Plain:
    """Of a `SearchResult`."""
    if not (plan := found[0]):
        return (None, *found[1:])
    steps = [(_names(step[0]), step[1:4] if step[4:] == _UNTAXED else step[1:]) for step in plan[0]]
    paths = [(_names(path[0]), path[1:]) for path in plan[1]]
    return ((steps, paths, plan[2:]), *found[1:])


def _names(swaps: Plain) -> Plain:
    names: list[object] = []
    for swap in swaps:
        names.append(swap[0].id)
        names.append(swap[1])
    return tuple(names)


class Unpacker:
    """Unpacks one chain's results. It keeps the runs of swaps that it has made, since they recur."""

    def __init__(self) -> None:
        self._known: dict[Plain, Plain] = {}

    def result(self, packed: Plain, states: Mapping[str, PoolState]) -> SearchResult:
        """`states` are those that were searched."""
        if not (plan := packed[0]):
            return SearchResult(*packed)
        if len(self._known) > _MOST_KNOWN:
            self._known.clear()
        steps = [
            self._row(RouteStep, step[0], step[1] if step[1][3:] else step[1] + _UNTAXED, states)
            for step in plan[0]
        ]
        paths = [self._row(RoutePath, path[0], path[1], states) for path in plan[1]]
        return SearchResult(PricedRoute(tuple(steps), tuple(paths), *plan[2]), *packed[1:])

    def _row(self, kind: Any, names: Plain, rest: Plain, states: Mapping[str, PoolState]) -> Any:
        if (swaps := self._known.get(names)) is None:
            made = [PoolSwap(states[names[i]].pool, names[i + 1]) for i in range(0, len(names), 2)]
            swaps = self._known[names] = tuple(made)
        return _new(kind, (swaps, *rest))
