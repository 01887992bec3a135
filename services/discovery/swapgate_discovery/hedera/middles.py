"""Which tokens beside the base tokens a pair's routes may pass through."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain

from swapgate.core.addresses import Address
from swapgate_discovery.pools.pairs import Pair

_AT_FIRST, _AFTER_A_SEARCH = 3, 5

_Neighbours = Mapping[Address, Mapping[Address, None]]


def middle_tokens(
    pair: Pair, bases: Sequence[Address], pooled: Iterable[Pair], *, wide: bool
) -> list[Address]:
    """Those on the shortest paths first, and then by the order of `pooled`, the pairs that have a pool.

    Each costs the reading of its pools. So a detour between two base tokens counts only if there is no other
    way, or in a `wide` search if those two are the pair.
    """
    neighbours: dict[Address, dict[Address, None]] = {token: {} for token in (*pair, *bases)}
    for a, b in pooled:
        neighbours.setdefault(a, {})[b] = None
        neighbours.setdefault(b, {})[a] = None

    def is_detour(path: Sequence[Address]) -> bool:
        places = [place for place, token in enumerate(path) if token in bases]
        return bool(places) and places[-1] - places[0] >= len(places)

    paths = sorted(_paths(neighbours, *pair), key=len)
    paths = [path for path in paths if not is_detour(path) or (wide and len(path) == 3)] or paths
    if wide or not paths:  # V1 may join a neighbour to the rest, which only its factory can tell
        paths += [(other,) for end in pair if end not in bases for other in neighbours[end]]
    found: dict[Address, None] = {}
    for path in paths:
        more = found | dict.fromkeys(token for token in path if token not in chain(pair, bases))
        if len(more) <= (_AFTER_A_SEARCH if wide else _AT_FIRST):
            found = more
    return list(found)


def _paths(neighbours: _Neighbours, start: Address, end: Address) -> Iterator[tuple[Address, ...]]:
    """Of up to three hops."""
    for first in neighbours[start]:
        if first == end:
            yield start, end
            continue
        for second in neighbours[first]:
            if second == end:
                yield start, first, end
            elif second != start and end in neighbours[second]:
                yield start, first, second, end
