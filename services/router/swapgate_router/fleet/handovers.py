"""A router that is asked to write without the lease plans the write, and hands it to the holder to check.

The holder deletes the handover as it journals the operation, or notes in it why it could not.
"""

import json
import time

import sqlalchemy as sa

from swapgate.core.errors import Code, SwapgateError
from swapgate.runtime.database import Database
from swapgate_router.fleet import claims
from swapgate_router.fleet.leases import HANDOVERS, LEASES, LaneKey, Lease, doubtful
from swapgate_router.model.operation import Operation
from swapgate_router.pipeline import journal
from swapgate_router.pipeline.journal import RequestIdTaken


async def send(database: Database, operation: Operation, asked_at: float) -> bool:
    """False where no lease is running. `asked_at` is monotonic time here, and the database's in the row."""
    lane = LaneKey.of(operation)
    row = lane._asdict() | {"id": operation.id, "document": journal.encode(operation)}

    def insert(connection: sa.Connection) -> bool:
        if operation.was_asked_for and not claims.stands(connection, operation.id):
            raise RequestIdTaken
        now = database.now(connection)
        running = sa.select(LEASES.c.fence).where(lane.within(LEASES), LEASES.c.expires_at > now)
        if connection.execute(running).first() is None:
            return False
        connection.execute(sa.insert(HANDOVERS), row | {"asked_at": now - (time.monotonic() - asked_at)})
        return True

    try:
        return await database.write(insert)
    except SwapgateError as error:
        raise doubtful(error, operation) from None


async def receive(lease: Lease, handover_id: str) -> tuple[Operation, float] | None:
    """The operation, and the monotonic time at which its caller asked.

    That errs early, by the database's round trips, so a twin that had only just ended may count as in flight.
    """
    query = sa.select(HANDOVERS).where(HANDOVERS.c.id == handover_id, HANDOVERS.c.failure.is_(None))

    def select(connection: sa.Connection) -> tuple[str, float] | None:
        if row := connection.execute(query).first():
            return row.document, time.monotonic() - (lease.database.now(connection) - row.asked_at)
        return None

    found = await lease.database.read(select)
    return (journal.decode(found[0]), found[1]) if found else None


async def fail(lease: Lease, handover_id: str, error: SwapgateError) -> None:
    failure = json.dumps([error.code.name, error.message, error.facts])

    def note(connection: sa.Connection) -> None:
        if lease.holds(connection):
            connection.execute(
                sa.update(HANDOVERS).where(HANDOVERS.c.id == handover_id), {"failure": failure}
            )

    await lease.database.write(note)


async def collect(database: Database, handover_id: str, failure: str) -> SwapgateError:
    gone = sa.delete(HANDOVERS).where(HANDOVERS.c.id == handover_id)
    await database.write(lambda connection: connection.execute(gone))
    code, message, facts = json.loads(failure)
    return SwapgateError(Code[code], message, facts)
