"""Shows every router's waits to the others, so that a retry may arrive at any of them.

A router that dies cannot say that its callers have gone. So each says again and again who still waits, and a
twin believes only what was said after its own arrival. A wait that is no longer renewed expires.
"""

import asyncio
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import sqlalchemy as sa

from swapgate.core.errors import SwapgateError
from swapgate.runtime.database import Database
from swapgate_router.fleet import claims
from swapgate_router.pipeline import unanswered
from swapgate_router.pipeline.journal import RequestIdTaken
from swapgate_router.pipeline.waits import HANG_UP_SECONDS, Wait, Waits

_WAITS = sa.table(
    "waits",
    *map(sa.column, ("id", "request_id", "operation_id", "fingerprint", "likeness")),
    *map(sa.column, ("began_at", "attended_at", "expires_at")),
)
_INSERT = sa.insert(_WAITS)
_TWINS = sa.select(_WAITS).where(unanswered.is_twin(_WAITS))
_ANY_TWIN = sa.select(_TWINS.exists() | unanswered.TWIN_IDS.exists())
_RENEWAL_SECONDS = 0.5
_PAUSE_SECONDS = 0.05
_FORGET_SECONDS = 3600


class _Arrival(NamedTuple):
    """When a wait was published, and whether another wait or an unanswered operation was its twin then."""

    at: float
    had_twin: bool


class FleetWaits(Waits):
    """The waits at every router. One lasts `seconds` without a renewal, on the database's clock."""

    def __init__(self, database: Database, seconds: float) -> None:
        super().__init__(database)
        self._seconds = seconds
        self._arrivals: dict[str, _Arrival] = {}

    def publish(self, wait: Wait, connection: sa.Connection, now: float) -> None:
        """In the transaction of its claim, which also spares the usual write a look-up of its own."""
        write, content = wait.write, unanswered.content_of(wait.write)
        if wait.id in self._arrivals:
            connection.execute(sa.delete(_WAITS).where(_WAITS.c.id == wait.id))
        self._arrivals[wait.id] = _Arrival(now, bool(connection.scalar(_ANY_TWIN, content)))
        ids = {"id": wait.id, "request_id": wait.key, "operation_id": wait.operation_id}
        times = {"began_at": now, "attended_at": now, "expires_at": now + self._seconds}
        connection.execute(
            _INSERT, ids | times | {"fingerprint": write.fingerprint, "likeness": write.likeness}
        )

    async def keep_renewing(self) -> None:
        def renew(connection: sa.Connection) -> None:
            now, waits = self._database.now(connection), self._own.copy()
            attended = [key for key, wait in waits.items() if not wait.is_abandoned]
            for keys, values in (
                (waits, {"expires_at": now + self._seconds}),
                (attended, {"attended_at": now}),
            ):
                connection.execute(sa.update(_WAITS).where(_WAITS.c.id.in_(list(keys))), values)

        while True:
            await asyncio.sleep(_RENEWAL_SECONDS)
            if self._own:
                with suppress(SwapgateError):  # the watcher logs it
                    await self._database.write(renew)

    async def see_out(self, wait: Wait) -> None:
        def withdraw(connection: sa.Connection) -> None:
            is_old = _WAITS.c.expires_at < self._database.now(connection) - _FORGET_SECONDS
            connection.execute(sa.delete(_WAITS).where((_WAITS.c.id == wait.id) | is_old))
            claims.end(connection, wait.operation_id)  # if giving it up failed, no twin could end it now

        await super().see_out(wait)
        self._arrivals.pop(wait.id, None)
        with suppress(SwapgateError):  # it will expire
            await self._database.write(withdraw)

    async def _may_take_over(self, wait: Wait) -> bool:
        if not self._arrivals[wait.id].had_twin:
            return False
        while await self._database.read(partial(self._is_in_doubt, wait)):  # noqa: ASYNC110 (other processes)
            await asyncio.sleep(_PAUSE_SECONDS)
        return True

    def _is_in_doubt(self, wait: Wait, connection: sa.Connection) -> bool:
        """Whether an earlier twin has neither ended, nor shown since that it has a caller."""
        now, began_at = self._database.now(connection), self._arrivals[wait.id].at
        for twin in connection.execute(_TWINS, unanswered.content_of(wait.write)):
            if twin.began_at >= began_at or twin.expires_at <= now or twin.request_id in wait.write.beside:
                continue
            own = self._own.get(twin.id)
            attended_at = now if own and not own.is_abandoned else twin.attended_at
            if attended_at < began_at + HANG_UP_SECONDS:
                return True
        return False

    def _awaited(self, connection: sa.Connection, wait: Wait) -> Collection[str]:
        """A twin whose wait has expired loses its claim, or a router could still journal it after this."""
        if not claims.stands(connection, wait.operation_id):
            raise RequestIdTaken
        now = self._database.now(connection)
        for twin in connection.execute(_TWINS, unanswered.content_of(wait.write)).all():
            if twin.expires_at <= now and twin.id != wait.id:
                claims.end(connection, twin.operation_id)
        return set(connection.scalars(sa.select(_WAITS.c.request_id).where(_WAITS.c.expires_at > now)))
