"""The held pools at one block."""

from collections.abc import Iterable, Mapping, Set
from dataclasses import dataclass, field, replace
from typing import Self

from swapgate.nodes.view import BlockTime
from swapgate.protocols.pools import PoolState
from swapgate_discovery.pools.pairs import Pair


@dataclass(frozen=True, slots=True)
class PoolSnapshot:
    """The state of every held pool at one block.

    `pairs` holds the ids of each loaded pair's pools, and `states` those pools. `head` is a `Header`, with a
    hash, only if the state was read by that hash. Logs can carry on from no other. `unread` has the
    pools that are left out because they could not be read.
    """

    head: BlockTime
    pairs: Mapping[Pair, tuple[str, ...]] = field(default_factory=dict)
    states: Mapping[str, PoolState] = field(default_factory=dict)
    unread: Mapping[Pair, tuple[str, ...]] = field(default_factory=dict)

    def only(self, wanted: Set[Pair]) -> Self:
        if self.pairs.keys() <= wanted:
            return self
        pairs = {pair: ids for pair, ids in self.pairs.items() if pair in wanted}
        return replace(self, pairs=pairs, states={i: self.states[i] for ids in pairs.values() for i in ids})

    def joined(self, other: "PoolSnapshot") -> Self:
        """With the pairs of another snapshot of the same block, which take the place of its own."""
        if not other.pairs:
            return self
        rest = self.only(self.pairs.keys() - other.pairs.keys())
        return replace(self, pairs={**rest.pairs, **other.pairs}, states={**rest.states, **other.states})

    def updated(self, states: Iterable[PoolState]) -> Self:
        changed = {state.pool.id: state for state in states if state.pool.id in self.states}
        return replace(self, states={**self.states, **changed}) if changed else self
