"""Carries a snapshot from one head to the next: by logs where they can be trusted, else by reading again.

A node behind a load balancer may answer for blocks that it does not have yet, with no logs and no
error. Only a log from the head block itself proves that an answer is complete. Without one, the
pools' prices are checked against the chain, and the unproven blocks are asked for again.
"""

import asyncio
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import structlog

from swapgate.core.errors import SwapgateError
from swapgate.nodes.evm import EvmNode
from swapgate.nodes.evm_records import Header
from swapgate.nodes.log_ranges import LogRanges, OutOfRequests, is_lag
from swapgate.nodes.view import BlockTime
from swapgate.protocols import v2_pair, v3_pool, v4_pool
from swapgate.protocols.abi import Log, MalformedData
from swapgate.protocols.pools import Concentrated, Pool, PoolState, Reserves
from swapgate_discovery.mirror import events
from swapgate_discovery.mirror.events import InconsistentLogs
from swapgate_discovery.mirror.feed import Pushed
from swapgate_discovery.mirror.loading import PairLoader
from swapgate_discovery.mirror.silence import Silence
from swapgate_discovery.mirror.snapshot import PoolSnapshot
from swapgate_discovery.pools import windows
from swapgate_discovery.pools.known import KnownPools
from swapgate_discovery.pools.pairs import is_tradable, pool_pair
from swapgate_discovery.pools.reading import PoolReader, has_price
from swapgate_discovery.pools.scan import created_pool

log = structlog.get_logger()

_AUDIT_SECONDS = 600
_MAX_LOG_REQUESTS = 8
_MAX_GAP_SECONDS = 2000
_MAX_ADDRESSES = 1000  # geth's limit for one filter
_MAX_LOG_PAUSE_SECONDS = 300
_MOST_REFUSALS = 10
_HEADS_ASKED_AGAIN = 3
_TRIES_IF_LAGGING = 4
_TELL_WHOLE_PRICE = (v2_pair.SYNCED, v3_pool.SWAPPED, v4_pool.SWAPPED)
_LOOKS_AT_A_QUIET_HEAD = 2


@dataclass(frozen=True, slots=True)
class LogCoverage:
    """How far the logs behind a snapshot are known to be complete.

    `marks` are block numbers. The first is proven or given up on; the others are later heads. `looks` is
    how often to ask again while the head stands still. `logs` are those of the latest move.
    """

    marks: tuple[int, ...]
    read_at: float
    looks: int = 0
    reorged: bool = False
    logs: Sequence[Log] = ()

    @property
    def is_audit_due(self) -> bool:
        """The audit also catches what no event tells of, such as a hook's change of fee."""
        return time.monotonic() - self.read_at > _AUDIT_SECONDS

    @classmethod
    def fresh(cls, head: BlockTime, *, reorged: bool = False) -> "LogCoverage":
        return cls((head.number,), time.monotonic(), reorged=reorged)


class BlockFollower:
    """Moves a snapshot of pools to a newer block."""

    def __init__(self, node: EvmNode, loader: PairLoader, known: KnownPools) -> None:
        self._node = node
        self._chain = node.chain
        self._loader = loader
        self._known = known
        self._ranges = LogRanges(node)
        self._refusals = 0
        self._unfiltered = False
        self._no_logs_until = 0.0

    @property
    def gets_logs(self) -> bool:
        """False for a while after the node has refused them."""
        return time.monotonic() >= self._no_logs_until

    def addresses(self, snapshot: PoolSnapshot) -> list[str]:
        """Of the contracts whose events change or add to these pools."""
        contracts = self._chain.contracts
        pools = [i for i, state in snapshot.states.items() if state.pool.version != 4]
        return [contracts.v2_factory, contracts.v3_factory, contracts.v4_pool_manager, *pools]

    async def advance(
        self, before: PoolSnapshot, trail: LogCoverage, head: Header, *, needs_logs: bool
    ) -> tuple[PoolSnapshot, LogCoverage] | None:
        """To a head that was polled. None if the node refuses logs, so that one call at `latest` is cheaper.

        With `needs_logs`, an address filter that is refused gives way to none.
        """
        if not before.pairs:
            return PoolSnapshot(head), LogCoverage.fresh(head)
        if not isinstance(old := before.head, Header):
            if self._refusals:
                await self._logs(before, head.number, head, needs_logs)
            return await self.reload(before, head) if self.gets_logs else None
        audit = trail.is_audit_due
        if head.hash == old.hash and not trail.looks and not audit:
            return before, trail
        logs = (
            None if audit else asyncio.create_task(self._logs(before, trail.marks[0] + 1, head, needs_logs))
        )
        try:
            descends = await self._descends(head, old)
            if descends and logs and (found := await logs) is not None:
                return await self._replay(before, trail, head, found)
        except (InconsistentLogs, MalformedData) as error:
            log.info("logs do not fit the chain's state", chain=self._chain.name, reason=str(error))
        finally:
            if logs:
                logs.cancel()
        return await self.reload(before, head, reorged=not descends) if self.gets_logs else None

    async def receive(
        self, before: PoolSnapshot, trail: LogCoverage, pushed: Pushed
    ) -> tuple[PoolSnapshot, LogCoverage]:
        """To the last head that was pushed. A snapshot that is ahead of it only takes late logs."""
        head, old = pushed.heads[-1], before.head
        is_ahead = old.number > head.number
        if not isinstance(old, Header):
            return (before, trail) if is_ahead else await self.reload(before, head)
        line = [old, *(each for each in pushed.heads if each.number >= old.number and each.hash != old.hash)]
        descends = all(later.parent_hash == earlier.hash for earlier, later in pairwise(line))
        if not descends or (pushed.may_lack and not is_ahead) or trail.is_audit_due:
            is_gap = line[-1].number - old.number >= len(line)
            return await self.reload(before, line[-1], reorged=not descends and not is_gap)
        logs = sorted(pushed.logs, key=lambda entry: (entry.block_number, entry.index))
        logs, hashes = [e for e in logs if e.block_number > trail.marks[0]], {each.hash for each in line}
        try:
            if any(e.block_number >= old.number and e.block_hash not in hashes for e in logs):
                raise InconsistentLogs("a log is from another fork")
            after, created = self._apply(before, line[-1], logs, in_order=True)
        except (InconsistentLogs, MalformedData) as error:
            log.info("logs do not fit the chain's state", chain=self._chain.name, reason=str(error))
            return await self.reload(before, line[-1])
        return await self._complete(after, created), LogCoverage(trail.marks[:1], trail.read_at, logs=logs)

    async def has_missed_logs(self, snapshot: PoolSnapshot, silence: Silence) -> bool:
        """By one call. Its block is the silence's, since the logs of a later one may be on their way."""
        manager = self._chain.contracts.v4_pool_manager
        states = [
            state
            for i, state in snapshot.states.items()
            if (manager if state.pool.version == 4 else i) in silence.addresses
            and state.block < silence.head.number <= snapshot.head.number
        ]
        return bool(states) and not await self._match_chain(states, silence.head)

    async def _match_chain(self, states: Collection[PoolState], head: Header) -> bool:
        spots = await PoolReader(self._node, head).spots([state.pool for state in states])
        return list(map(_spot, spots)) == list(map(_spot, states))

    async def reload(
        self, before: PoolSnapshot, head: Header, *, reorged: bool = False
    ) -> tuple[PoolSnapshot, LogCoverage]:
        if reorged:
            log.info("chain reorganized", chain=self._chain.name, was=before.head.number, now=head.number)
        after = await self._loader.load(before.pairs, PoolReader(self._node, head), before)
        return after, LogCoverage.fresh(head, reorged=reorged)

    async def _descends(self, head: Header, old: Header) -> bool:
        if head.number <= old.number + 1:
            return old.hash in (head.hash, head.parent_hash)
        return (await self._node.header(old.number)).hash == old.hash

    async def _logs(self, before: PoolSnapshot, first: int, head: Header, needed: bool) -> list[Log] | None:
        """None where reading the state again is the only way, or the cheaper one."""
        if not self.gets_logs or head.number - first > self._node.view.blocks_in(_MAX_GAP_SECONDS):
            return None
        query: dict[str, Any] = {"topics": [events.TOPICS]}
        if len(addresses := self.addresses(before)) <= _MAX_ADDRESSES and not (needed and self._unfiltered):
            query["address"] = addresses
        try:
            logs = await self._ask_logs(query, first, head)
        except OutOfRequests:
            return None
        except SwapgateError as error:
            if is_lag(error):
                return None
            is_too_long = "address" in query and "address" in error.message.lower() and not needed
            if self._refusals == (0 if is_too_long else 1):  # once may be chance, unless it says why
                log.warning("node refuses logs", chain=self._chain.name, reason=error.message)
            self._refusals = _MOST_REFUSALS if is_too_long else self._refusals
            self._no_logs_until = time.monotonic() + min(2**self._refusals - 1, _MAX_LOG_PAUSE_SECONDS)
            self._refusals, self._unfiltered = min(self._refusals + 1, _MOST_REFUSALS), "address" in query
            return None
        self._refusals = 0
        return logs

    async def _ask_logs(self, query: dict[str, Any], first: int, head: Header) -> list[Log]:
        tries = 1
        while True:
            try:
                if first == head.number:  # by hash, a node that lacks the block should say so
                    return await self._node.logs({**query, "blockHash": head.hash})
                return await self._ranges.all(query, first, head.number, _MAX_LOG_REQUESTS)
            except SwapgateError as error:
                if not is_lag(error) or (tries := tries + 1) > _TRIES_IF_LAGGING:
                    raise

    async def _replay(
        self, before: PoolSnapshot, trail: LogCoverage, head: Header, logs: list[Log]
    ) -> tuple[PoolSnapshot, LogCoverage]:
        if any(e.block_number >= head.number and e.block_hash != head.hash for e in logs):
            raise InconsistentLogs("a log is from another fork")
        after, created = self._apply(before, head, logs)
        proven = logs[-1].block_number if logs else trail.marks[0]
        moved = head != before.head
        if proven < head.number and moved and not await self._match_chain(after.states.values(), head):
            raise InconsistentLogs("a pool changed with no log")
        after = await self._complete(after, created)
        marks = sorted({proven, head.number, *(mark for mark in trail.marks if mark > proven)})
        looks = 0 if proven == head.number else _LOOKS_AT_A_QUIET_HEAD if moved else trail.looks - 1
        return after, LogCoverage(tuple(marks[-_HEADS_ASKED_AGAIN - 1 :]), trail.read_at, looks, logs=logs)

    async def _complete(self, after: PoolSnapshot, created: list[Pool]) -> PoolSnapshot:
        """Read what logs do not tell: the ticks round a price that has drifted, and new pools."""
        drifted = [s for s in after.states.values() if isinstance(s, Concentrated) and _needs_ticks(s)]
        after = after.updated(await self._loader.read_again(drifted, after.head))
        await self._known.add(created)
        gained = {pool_pair(self._chain, pool) for pool in created if is_tradable(self._chain, pool)}
        return await self._loader.find_new(gained, after)

    def _apply(
        self, before: PoolSnapshot, head: Header, logs: list[Log], *, in_order: bool = False
    ) -> tuple[PoolSnapshot, list[Pool]]:
        """Where logs come `in_order`, a late one that tells a whole price can still be applied."""
        contracts, states, created = self._chain.contracts, dict(before.states), []
        for entry in logs:
            if pool := created_pool(contracts, entry):
                if pool_pair(self._chain, pool) in before.pairs:
                    created.append(pool)
            elif state := states.get(events.pool_id(contracts, entry)):
                is_late = entry.block_number <= before.head.number
                if not is_late or (in_order and any(event.matches(entry) for event in _TELL_WHOLE_PRICE)):
                    states[state.pool.id] = events.apply(state, entry)
                elif in_order or entry.block_number > state.block:
                    raise InconsistentLogs("a log came late")
        return replace(before, head=head, states=states), created


def _spot(state: PoolState) -> tuple[object, ...]:
    if isinstance(state, Reserves):
        return state.pool.id, state.reserve0, state.reserve1
    return state.pool.id, state.sqrt_price_x96, state.tick, state.liquidity, state.protocol_fee


def _needs_ticks(state: Concentrated) -> bool:
    return has_price(state) and windows.is_off_centre(state)
