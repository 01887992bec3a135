"""Keeps the operations that signed nothing within a number, however fast they come."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import sqlalchemy as sa
import structlog

from swapgate.core.addresses import Address
from swapgate.core.errors import SwapgateError
from swapgate_router.model.operation import State
from swapgate_router.pipeline import tallies
from swapgate_router.pipeline.journal import OPERATIONS, Journal, decode
from swapgate_router.pipeline.running import Signal
from swapgate_router.pipeline.tallies import MOST_AGENTS, Tally

log = structlog.get_logger()

KEPT = 1000
KEPT_STEPLESS = 5000
KEPT_OF_A_KIND = 100
KEPT_OF_AN_AGENT = 10
SWEEP_EVERY = 200
MOST_UNSWEPT = 1000

_BATCH = 200
"""Trades share the journal's connection, so no transaction holds it for long."""
_REST_SECONDS = 0.05
_PAGE = 2000
_PATIENCE_SECONDS = 5
_NEWEST = sa.select(OPERATIONS.c.number).order_by(OPERATIONS.c.number.desc()).limit(_PAGE)

# A trigger moves on only by the record of its swap, whose request id begins with the trigger's id.
_TRIGGERS = sa.table("triggers", sa.column("id"), sa.column("live", sa.Boolean))
_TRIGGER_ID_LENGTH = 24
_ITS_TRIGGER = sa.func.substr(sa.func.coalesce(OPERATIONS.c.request_id, ""), 1, _TRIGGER_ID_LENGTH)
_IS_UNNEEDED = _ITS_TRIGGER.not_in(sa.select(_TRIGGERS.c.id).where(_TRIGGERS.c.live == sa.true()))


class _Places:
    """The places for operations that are kept whole, which are given out newest first.

    Each kind, which is a wallet and an error code, has places of its own, and so have its latest agents.
    A flood therefore pushes out only those that are like its own.
    """

    def __init__(self, most: int) -> None:
        self._most, self._seen = most, 0
        self._of_kind = Counter[tuple[Address, str]]()
        self._of_agent = defaultdict[tuple[Address, str], Counter[str]](Counter)

    def take(self, end: Tally) -> bool:
        kind = end.wallet, end.code
        self._seen += 1
        self._of_kind[kind] += 1
        agents = self._of_agent[kind]
        if end.agent in agents or len(agents) < MOST_AGENTS:
            agents[end.agent] += 1
        is_agents_latest = 0 < agents[end.agent] <= KEPT_OF_AN_AGENT
        return self._seen <= self._most or self._of_kind[kind] <= KEPT_OF_A_KIND or is_agents_latest


class Pruner:
    """Prunes the operations that signed nothing, beside the router's other work. A fleet has several."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._unswept = SWEEP_EVERY - 1  # or a router that is often restarted would never sweep
        self._is_sweeping = False
        self._began, self._fell_due = Signal(), Signal()
        self._kept: dict[int, Tally | None] = {}
        """What the last sweep left, by number, with None for one that is kept for good."""

    def note_end(self) -> bool:
        """Of an operation that signed nothing. Returns whether the caller must now start `run`."""
        self._unswept += 1
        is_due = self._unswept >= SWEEP_EVERY and not self._is_sweeping
        self._is_sweeping |= is_due
        if self._unswept == SWEEP_EVERY:
            self._fell_due.fire()
        return is_due

    async def make_room(self) -> None:
        """Hold a refusal back while they come faster than they are pruned. No trade waits here."""
        if self._unswept >= MOST_UNSWEPT:
            await self._began.wait(_PATIENCE_SECONDS)

    async def run(self) -> None:
        try:
            while self._unswept >= SWEEP_EVERY:
                self._unswept = 0
                self._began.fire()
                await self.sweep()
        except SwapgateError as error:
            log.warning("cannot prune the journal", reason=str(error))
        finally:
            self._is_sweeping = False

    async def sweep(self) -> None:
        """It goes by the journal alone, so it finds those of other routers and earlier releases too."""
        refused = await self._sweep(OPERATIONS.c.state == str(State.REFUSED), _Places(KEPT))
        stepless = (OPERATIONS.c.stepless == sa.true()) & _IS_UNNEEDED
        self._kept = refused | await self._sweep(stepless, _Places(KEPT_STEPLESS))

    async def _sweep(self, among: sa.ColumnElement[bool], places: _Places) -> dict[int, Tally | None]:
        database, page = self._journal.database, _NEWEST.where(among)
        kept: dict[int, Tally | None] = {}
        while numbers := await database.read(partial(_numbers, page)):
            known = await self._read(numbers)
            surplus = []
            for number in filter(known.__contains__, numbers):
                if (end := known[number]) and not places.take(end):
                    surplus.append(end)
                else:
                    kept[number] = end
            for start in range(0, len(surplus), _BATCH):
                await self._rest()
                await database.write(partial(tallies.prune, ends=surplus[start : start + _BATCH]))
            page = _NEWEST.where(among, OPERATIONS.c.number < sa.literal(numbers[-1], sa.BigInteger))
        return kept

    async def _read(self, numbers: Sequence[int]) -> dict[int, Tally | None]:
        """Without those that another router has just pruned."""
        known = {number: self._kept[number] for number in numbers if number in self._kept}
        new = [number for number in numbers if number not in known]
        for start in range(0, len(new), _BATCH):
            await self._rest()
            documents = await self._journal.documents(new[start : start + _BATCH])
            known |= await asyncio.to_thread(_judge, documents)
        return known

    async def _rest(self) -> None:
        """So that a trade does not meet a batch at each of its steps. It ends once another sweep is due."""
        if self._is_sweeping and self._unswept < SWEEP_EVERY:
            await self._fell_due.wait(_REST_SECONDS)


def _numbers(page: sa.Executable, connection: sa.Connection) -> Sequence[int]:
    return connection.scalars(page).all()


def _judge(documents: dict[int, str]) -> dict[int, Tally | None]:
    judged: dict[int, Tally | None] = dict.fromkeys(documents)
    for number, document in documents.items():
        with suppress(ValueError):  # what cannot be read is kept
            if (operation := decode(document)).signed_nothing:
                judged[number] = Tally.of(number, operation)
    return judged
