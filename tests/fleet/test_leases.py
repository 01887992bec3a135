"""What a lease lets a router write, on the real database."""

import asyncio
import time
from contextlib import closing
from dataclasses import replace

import pytest
from pydantic import SecretStr

from swapgate.core.errors import Code, SwapgateError
from swapgate_router.fleet import claims, handovers
from swapgate_router.fleet.leases import LaneKey, Lease, LeaseLost, take
from swapgate_router.model.operation import State
from swapgate_router.pipeline.journal import Journal, RequestIdTaken
from tests.harness.postgres import postgres_database
from tests.router.pipeline import test_journal


def stored(name, request_id=""):
    return test_journal.stored(name, request_id=request_id)


LANE = LaneKey.of(stored(""))


@pytest.fixture
def journal():
    with postgres_database() as url, closing(Journal.open(SecretStr(url))) as opened:
        opened.lost, opened.left = [], []
        yield opened


def lease(journal, holder, seconds, lane=LANE):
    database = journal.database
    fence = database.write_now(lambda connection: take(database, connection, lane, holder, seconds))
    return fence and Lease(database, lane, fence, journal.lost.append, journal.left.append)


async def test_a_running_lease_is_not_taken_and_a_released_one_is(journal):
    first = lease(journal, "a", 600)
    assert lease(journal, "b", 600) is None
    assert lease(journal, "b", 600, LANE._replace(chain_id=1))
    await first.release()
    with pytest.raises(LeaseLost):
        await first.add(stored("late"))
    assert lease(journal, "b", 600).fence > first.fence


@pytest.mark.parametrize("successor", ["b", "a"])
async def test_nothing_is_written_under_a_lease_that_was_taken_over(journal, successor):
    stalled, operation = lease(journal, "a", 0), stored("op")
    await stalled.add(operation)
    assert await lease(journal, successor, 600).unfinished() == [operation]
    for write in (stalled.save(replace(operation, state=State.SUCCESS)), stalled.add(stored("new"))):
        with pytest.raises(LeaseLost):
            await write
    await stalled.renew(600)
    await stalled.release()
    assert journal.lost == [stalled] * 4 and lease(journal, "c", 600) is None
    assert await journal.unfinished() == [operation]


async def test_an_operation_that_changes_chain_passes_to_that_chains_lease(journal):
    near, operation = lease(journal, "a", 600), stored("op")
    await near.add(operation)
    operation.chain_id = 1
    with pytest.raises(LeaseLost):
        await near.save(operation)
    assert (journal.left, journal.lost, await near.unfinished()) == ([operation], [], [])
    assert await lease(journal, "b", 600, LaneKey.of(operation)).unfinished() == [operation]


async def test_a_handover_goes_to_one_lease_and_is_journalled_once(journal):
    database, operation = journal.database, stored("op")
    assert not await handovers.send(database, operation, time.monotonic())
    lease(journal, "a", 600)
    assert await handovers.send(database, operation, time.monotonic())
    later = lease(journal, "a", 600)
    assert await handovers.receive(later, "op") is None

    assert await handovers.send(database, operation, time.monotonic())
    received, _ = await handovers.receive(later, "op")
    await later.add(received)
    assert await handovers.receive(later, "op") is None


async def test_an_operation_is_journalled_only_while_its_claim_stands(journal):
    database, holder = journal.database, lease(journal, "a", 600)
    ousted, second = stored("ousted", "r"), stored("second", "r")
    await claims.claim(database, "r", ousted.id, 0)
    await claims.claim(database, "r", second.id, 600)
    third = asyncio.ensure_future(claims.claim(database, "r", "third", 600))
    for write in (holder.add(ousted), handovers.send(database, ousted, 0)):
        with pytest.raises(RequestIdTaken):
            await write
    assert not third.done()
    await holder.add(second)
    await third
    assert await journal.unfinished() == [second]


def losing_the_reply(database):
    """The next write is committed, and raises all the same."""

    async def write(work):
        del database.write
        await database.write(work)
        raise SwapgateError(Code.STORAGE_UNAVAILABLE, "The connection was lost.")

    database.write = write


async def test_a_lost_reply_to_an_admission_ends_the_lease_and_names_the_operation(journal):
    holder, operation = lease(journal, "a", 600), stored("op")
    losing_the_reply(journal.database)
    with pytest.raises(SwapgateError, match="may have been journalled") as raised:
        await holder.add(operation)
    assert (raised.value.facts["operation_id"], journal.lost) == ("op", [holder])
    assert await lease(journal, "a", 600).unfinished() == [operation]


async def test_a_lost_reply_to_a_crossing_leaves_the_lease_standing(journal):
    near, operation = lease(journal, "a", 600), stored("op")
    await near.add(operation)
    operation.chain_id = 1
    losing_the_reply(journal.database)
    for error in (SwapgateError, LeaseLost):
        with pytest.raises(error):
            await near.save(operation)
    assert (journal.left, journal.lost) == ([operation], [])
