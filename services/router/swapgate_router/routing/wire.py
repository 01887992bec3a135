"""The bytes between the router and a search process."""

import pickle
import struct
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from swapgate.core.addresses import Address
from swapgate.protocols.pools import Concentrated, PoolState
from swapgate_router.routing.market import Bases
from swapgate_router.routing.messages import RouteQuery

LENGTH = struct.Struct("<I")

States = Mapping[str, PoolState]
Question = RouteQuery | Address
"""A query, for its `SearchResult`, or a token, for its USD price a base unit."""


class Changes(NamedTuple):
    """What happened to a chain's pools since the last job. With `bases`, the market starts afresh.

    The states in `moved` come without their `ticks` and `uncrossed`, which are as they were.
    """

    bases: Bases | None
    changed: list[PoolState]
    moved: list[Concentrated]
    removed: list[str]

    @classmethod
    def between(cls, told: States, states: States, bases: Bases | None) -> "Changes":
        changes = cls(bases, [], [], [pool_id for pool_id in told if pool_id not in states])
        for pool_id, state in states.items():
            if (old := told.get(pool_id)) is state:
                continue
            if (
                isinstance(state, Concentrated)
                and isinstance(old, Concentrated)
                and old.ticks is state.ticks
                and old.uncrossed is state.uncrossed
            ):
                changes.moved.append(replace(state, ticks=(), uncrossed=frozenset()))
            else:
                changes.changed.append(state)
        return changes


Job = tuple[str, Changes | None, Question]
"""A chain's name, its news, and what is asked."""


class SearchFault(NamedTuple):
    """An exception in a search process."""

    trace: str


def frame(message: object) -> bytes:
    data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return LENGTH.pack(len(data)) + data
