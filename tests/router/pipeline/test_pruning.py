"""Floods of refusals: what is pruned, what is kept, and what the owner and the agent can still learn."""

import asyncio
import json
from collections import Counter
from contextlib import closing
from dataclasses import replace
from functools import partial

import pytest
import sqlalchemy as sa
from pydantic import SecretStr

from swapgate.v1.operation_pb2 import (
    CancelOperationRequest,
    GetOperationRequest,
    ListOperationsRequest,
    SumOperationsRequest,
)
from swapgate_router.model.operation import Failure, State
from swapgate_router.model.step import Step, StepState
from swapgate_router.pipeline import pruning, tallies
from swapgate_router.pipeline.journal import Journal, JournalFilter, journal_store
from swapgate_router.pipeline.pruning import Pruner
from tests.harness.postgres import DATABASES, either_database
from tests.harness.refusal_flood import flood_journal, flood_ledger, longest, refuse_for_real
from tests.harness.signer_desk import DEFAULT_LIMITS, HOUR, STRANGER
from tests.harness.stack import Stack, refused
from tests.harness.trading import swap
from tests.router.pipeline.test_journal import stored

LIMIT, RECIPIENT = "SAFETY_SPENDING_LIMIT_EXCEEDED", "SAFETY_RECIPIENT_NOT_ALLOWED"
START = 500_000 * HOUR


@pytest.fixture(params=DATABASES)
def place(request, tmp_path):
    with either_database(request.param) as url:
        yield SecretStr(url) if url else tmp_path / "journal.db"


@pytest.fixture
def journal(place, monkeypatch):
    for name, value in {
        "KEPT": 5,
        "KEPT_OF_A_KIND": 3,
        "KEPT_OF_AN_AGENT": 2,
        "_PAGE": 16,
        "_BATCH": 7,
    }.items():
        monkeypatch.setattr(pruning, name, value)
    monkeypatch.setattr(tallies, "MOST_ROWS", {0: 10, HOUR: 4})
    with closing(Journal.open(place)) as opened:
        yield opened


def refusal(name, code=LIMIT, **fields):
    usual = {"state": State.REFUSED, "failure": Failure(code, "No.", {}), "steps": [], "approval_id": ""}
    return stored(name, **usual | fields)


async def pages(journal, only, limit=4):
    """The operations, the counts of the pruned by code, and how many of those are uncertain."""
    cursor, operations, counts, uncertain = 0, [], Counter(), 0
    while True:
        found, following = await journal.page(only, limit, cursor)
        page = partial(tallies.count, only=only, cursor=cursor, next_cursor=following, listed=[])
        for each in await journal.database.read(page):
            counts[each.code] += each.times
            uncertain += each.uncertain
        operations += found
        if not (cursor := following):
            return operations, counts, uncertain


async def test_a_flood_pushes_out_only_refusals_like_its_own(journal):
    (sent,) = stored("").steps
    unsigned = Step("swap", True, state=StepState.DROPPED)
    kept = [
        stored("traded", state=State.SUCCESS),
        refusal("sent", steps=[replace(sent, state=StepState.DROPPED)]),
        refusal("permit", steps=[replace(unsigned, signature=b"signed")]),
        refusal("in doubt", "STORAGE_UNAVAILABLE", steps=[unsigned]),
        refusal("other code", RECIPIENT),
        refusal("other wallet", wallet=STRANGER),
        refusal("other agent", agent="honest"),
    ]
    flood = [refusal(f"flood{n}", steps=[unsigned][: n % 2], approval_id="a"[: n % 3]) for n in range(40)]
    for operation in kept + flood:
        await journal.add(operation)
    await asyncio.gather(Pruner(journal).sweep(), Pruner(journal).sweep())  # as two routers of a fleet
    operations, counts, _ = await pages(journal, JournalFilter())
    assert (operations[::-1], counts) == (kept + flood[-5:], {LIMIT: 35})
    find = partial(tallies.find, operation_id="", request_id="flood34")
    assert (await journal.database.read(find)).operation_id == "flood34"


async def test_a_sweep_rests_between_batches_until_the_next_is_due(journal, monkeypatch):
    monkeypatch.setattr(pruning, "_REST_SECONDS", HOUR)
    for number in range(20):
        await journal.add(refusal(f"flood{number}"))
    pruner = Pruner(journal)
    assert pruner.note_end()
    sweeping = asyncio.create_task(pruner.run())
    for _ in range(20):  # the sweep could have a transaction beside each of these
        assert len((await journal.page(JournalFilter(), 50, 0))[0]) == 20
    assert not any(pruner.note_end() for _ in range(pruning.SWEEP_EVERY))
    await asyncio.wait_for(sweeping, 60)
    assert (await pages(journal, JournalFilter()))[1] == {LIMIT: 15}


async def test_other_ends_are_pruned_only_if_no_signature_was_asked_for(journal, monkeypatch):
    monkeypatch.setattr(pruning, "KEPT_STEPLESS", 8)
    cancelled = partial(refusal, code="OPERATION_CANCELLED", state=State.CANCELLED)
    kept = [
        stored("traded", state=State.SUCCESS),
        cancelled("perhaps signed", steps=[Step("swap", True, state=StepState.DROPPED)]),
        refusal("restored", "TX_TIMEOUT", state=State.EXPIRED, is_restored=True),
        refusal("waiting", state=State.AWAITING_APPROVAL, failure=None),
    ]
    loops = [cancelled(f"cancelled{n}") for n in range(20)]
    loops += [refusal(f"lapsed{n}", "TX_TIMEOUT", state=State.EXPIRED) for n in range(20)]
    loops += [refusal(f"idle{n}", state=State.SUCCESS, failure=None) for n in range(20)]
    refusals = [refusal(f"refused{n}") for n in range(10)]
    for operation in kept + loops + refusals:
        await journal.add(operation)
    await Pruner(journal).sweep()
    operations, counts, _ = await pages(journal, JournalFilter())
    assert operations[::-1] == kept + loops[17:20] + loops[37:40] + loops[-8:] + refusals[-5:]
    assert counts == {"OPERATION_CANCELLED": 17, "TX_TIMEOUT": 17, "": 12, LIMIT: 5}
    assert (await pages(journal, JournalFilter(state=State.EXPIRED)))[1] == {"TX_TIMEOUT": 17}
    assert LIMIT not in (await pages(journal, JournalFilter(skip_refused=True)))[1]


async def test_counts_survive_in_a_bounded_table_whatever_names_an_agent_gives(journal, monkeypatch):
    for module in (pruning, tallies):
        monkeypatch.setattr(module, "MOST_AGENTS", 2)
    pruner = Pruner(journal)
    for n in range(120):
        await journal.add(refusal(f"r{n}", agent=f"name{n}", created_at=START + n * HOUR / 10))
        if n % 20 == 19:
            await pruner.sweep()
    rows = await journal.database.read(
        lambda each: each.scalar(sa.text("SELECT count(*) FROM pruned_refusals"))
    )
    assert rows <= 10 + 4 + 3
    operations, counts, uncertain = await pages(journal, JournalFilter())
    assert (len(operations), counts, uncertain) == (5, {LIMIT: 115}, 0)
    assert (await pages(journal, JournalFilter(since=START + 11 * HOUR)))[1:] == ({LIMIT: 5}, 0)
    _, counts, uncertain = await pages(journal, JournalFilter(since=START + HOUR))
    assert counts[LIMIT] - uncertain <= 105 <= counts[LIMIT] and uncertain
    for other in (
        JournalFilter(wallets=(STRANGER,)),
        JournalFilter(state=State.SUCCESS),
        JournalFilter(agent="x"),
    ):
        assert await pages(journal, other) == ([], {}, 0)


async def test_refusals_cannot_outrun_the_pruning(place, journal, monkeypatch):
    monkeypatch.setattr(pruning, "SWEEP_EVERY", 10)
    monkeypatch.setattr(pruning, "MOST_UNSWEPT", 20)
    sweep, found = Pruner.sweep, []

    async def counting(pruner):
        found.append(len((await journal.page(JournalFilter(), 500, 0))[0]))
        await sweep(pruner)

    monkeypatch.setattr(Pruner, "sweep", counting)
    await flood_journal(place, [refusal("model")], 500)
    assert 0 < max(found) < 250


def test_a_home_after_a_loop_of_cancelled_trades(devnet, monkeypatch):
    for name in ("KEPT_STEPLESS", "KEPT_OF_A_KIND", "KEPT_OF_AN_AGENT"):
        monkeypatch.setattr(pruning, name, 1)
    monkeypatch.setattr(tallies, "MOST_ROWS", {0: 1, HOUR: 4})
    with Stack(devnet, limits={"approval_above_usd": 50}) as stack:
        trade = swap(stack, "10", request_id="trade")
        for number in range(3):
            waiting = swap(stack, "100", request_id=f"loop{number}")
            stack.router.CancelOperation(CancelOperationRequest(operation_id=waiting.operation_id))
        sums = stack.router.SumOperations(SumOperationsRequest())
        with closing(Journal.open(journal_store(stack.home).file)) as journal:
            asyncio.run(Pruner(journal).sweep())

        listed = stack.router.ListOperations(ListOperationsRequest())
        assert [each.request_id for each in listed.operations] == ["loop2", "trade"]
        assert (listed.pruned_others, list(listed.pruned)) == (2, [])
        assert stack.router.SumOperations(SumOperationsRequest()) == sums
        for request_id in ("loop0", "loop1"):  # only the later still has a row of its own
            with refused("NOT_FOUND") as caught:
                stack.router.GetOperation(GetOperationRequest(request_id=request_id))
            assert caught.facts == {"pruned": "true", "status": "CANCELLED"}
        with refused("OPERATION_CANCELLED"):
            swap(stack, "100", request_id="loop2")
        with refused("OPERATION_CANCELLED") as caught:
            swap(stack, "100", request_id="loop0")
        assert caught.facts == {"pruned": "true", "status": "CANCELLED", "replayed": "true"}
        with refused("SAFETY_NONCE_CONFLICT") as caught:
            swap(stack, "5", request_id="loop1")
        assert "other content" in caught.message and not caught.facts
        assert swap(stack, "10", request_id="trade").operation_id == trade.operation_id


def test_a_home_after_a_flood(devnet, monkeypatch):
    monkeypatch.setattr(tallies, "MOST_ROWS", {0: 300, HOUR: 50})
    for name, value in {"KEPT": 100, "KEPT_OF_A_KIND": 20, "SWEEP_EVERY": 50, "MOST_UNSWEPT": 200}.items():
        monkeypatch.setattr(pruning, name, value)
    with Stack(devnet, limits=DEFAULT_LIMITS) as stack:
        trade = swap(stack, "10", request_id="trade")
        refuse_for_real(stack)
        stack.stop("router", "signer")
        file = journal_store(stack.home).file
        with closing(Journal.open(file)) as journal:
            models, _ = asyncio.run(journal.page(JournalFilter(state=State.REFUSED), 10, 0))
        asyncio.run(flood_journal(file, models, 3000, HOUR))
        assert file.stat().st_size < 8e6  # whole, they would take 18 MB
        asyncio.run(flood_ledger(stack.home, 3000, 0))
        stack.start("signer", "router")

        total = json.loads(stack.cli("report", "--json").stdout)["total"]
        assert (total["operations"], sum(total["refusals"].values()), total["swaps"]) == (3006, 3005, 1)
        assert set(total["refusals"]) == {each.failure.code for each in models}
        assert stack.cli("audit", "verify").returncode == 0
        again = swap(stack, "10", request_id="trade")
        assert again.replayed and again.operation_id == trade.operation_id

        with closing(Journal.open(file)) as journal:
            latest = sa.text("SELECT operation_id FROM pruned_refusals ORDER BY number DESC")
            operation_id = journal.database.read_now(lambda each: each.scalar(latest))
        with refused("NOT_FOUND") as caught:
            stack.router.GetOperation(GetOperationRequest(operation_id=operation_id))
        assert f"was refused with {caught.facts['refusal']}" in caught.message
        with refused("NOT_FOUND") as caught:
            stack.router.GetOperation(GetOperationRequest(request_id=longest(128, 1)))
        assert "has been pruned" in caught.message
        assert not swap(stack, "10", request_id=longest(128, 1)).replayed
