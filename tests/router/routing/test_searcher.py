"""Who does a search, and the snapshot that it is given."""

import asyncio
import math
import os
import pickle
import signal
import subprocess
import sys
from dataclasses import replace
from fractions import Fraction
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import pytest
from structlog.testing import capture_logs

from swapgate.core.errors import SwapgateError
from swapgate.nodes.view import BlockTime
from swapgate.protocols.pools import Concentrated
from swapgate_router.routing import compiled, packing, seekers, worker
from swapgate_router.routing import searcher as module
from swapgate_router.routing.search import Search
from swapgate_router.routing.sight import Sight
from swapgate_router.routing.wire import Changes
from tests.router.routing import markets

QUERIES = [markets.request(*trade) for trade in markets.random_trades(4, 40)]
MARKETS = markets.seeded_market(1), markets.rough_market(2)
SNAPSHOTS = [markets.snapshot(market) for market in MARKETS]
EXPECTED = [Search(market).find(query) for query in QUERIES for market in MARKETS]


@pytest.fixture
async def searcher(monkeypatch):
    for name, value in {"_CHECK_SECONDS": 0.01, "_FIRST_SHARE": 0, "_IDLE_SECONDS": 3600}.items():
        monkeypatch.setattr(module, name, value)
    monkeypatch.setattr(module, "_LONG_SECONDS", 3600)
    monkeypatch.setattr(module, "_cores", lambda: 1)
    yield (running := module.Searcher())
    running.close()


@pytest.fixture
def own_searches(monkeypatch):
    """The questions that the router has answered itself."""
    asked = []

    def answer(searches, job):
        asked.append(job[-1])
        return worker.answer(searches, job)

    monkeypatch.setattr(seekers, "answer", answer)
    return asked


async def flood(searcher):
    asked = (searcher.ask(lambda s=s: s, query, False) for query in QUERIES for s in SNAPSHOTS)
    return [found for found, _ in await asyncio.gather(*asked)]


async def one_by_one(searcher):
    return [(await searcher.ask(lambda s=s: s, query, False))[0] for query in QUERIES for s in SNAPSHOTS]


async def until_started(searcher, count=1, load=flood):
    async with asyncio.timeout(60):
        while sum(process.has_started for process in searcher._processes) < count:
            assert await load(searcher) == EXPECTED


async def in_flight(searcher):
    """A flood, of which the process has been sent a part that it cannot answer."""
    await until_started(searcher)
    os.kill(searcher.pids[0], signal.SIGSTOP)
    asking = asyncio.ensure_future(flood(searcher))
    while not searcher._processes[0].errands:  # noqa: ASYNC110
        await asyncio.sleep(0)
    return asking


async def test_searches_that_come_singly_need_no_process(searcher, own_searches):
    assert await one_by_one(searcher) == EXPECTED
    await asyncio.sleep(0.05)
    assert (searcher.pids, len(own_searches)) == ([], len(EXPECTED))


async def test_a_process_takes_the_searches_that_queue_and_leaves_single_ones(searcher, own_searches):
    await until_started(searcher)
    own_searches.clear()
    assert (await flood(searcher), own_searches) == (EXPECTED, [])
    assert (await one_by_one(searcher), len(own_searches)) == (EXPECTED, len(EXPECTED))


async def test_the_router_does_an_urgent_search_while_a_process_is_busy(searcher, monkeypatch):
    monkeypatch.setattr(seekers.SearchProcess, "is_stuck", lambda _: False)
    asking = await in_flight(searcher)
    found, _ = await asyncio.wait_for(searcher.ask(lambda: SNAPSHOTS[0], QUERIES[0], True), 30)
    assert (found, asking.done()) == (EXPECTED[0], False)
    os.kill(searcher.pids[0], signal.SIGCONT)
    assert await asking == EXPECTED


async def test_after_a_long_search_a_process_takes_single_ones_too(searcher, own_searches, monkeypatch):
    monkeypatch.setattr(module, "_LONG_SECONDS", 0)
    monkeypatch.setattr(module, "_REST_FACTOR", 1e9)
    await until_started(searcher, load=one_by_one)
    own_searches.clear()
    assert (await one_by_one(searcher), own_searches) == (EXPECTED, [])


async def test_the_event_loop_turns_during_a_flood_that_no_process_takes(searcher, own_searches):
    asking, done = asyncio.ensure_future(flood(searcher)), [0]
    while not asking.done():
        await asyncio.sleep(0)
        done.append(len(own_searches))
    assert 0 < max(after - before for before, after in pairwise(done)) <= module.MOST_JOBS


async def test_more_processes_start_under_demand_and_all_end_when_idle(searcher, monkeypatch):
    monkeypatch.setattr(module, "_BUSY_SHARE", 1e-6)
    monkeypatch.setattr(module, "_cores", lambda: 3)
    await until_started(searcher, 2)
    assert (await flood(searcher), len(searcher.pids)) == (EXPECTED, 2)
    monkeypatch.setattr(module, "_IDLE_SECONDS", 0)
    async with asyncio.timeout(60):
        while searcher.pids:  # noqa: ASYNC110
            await asyncio.sleep(0.01)


@pytest.mark.parametrize("blow", [signal.SIGKILL, signal.SIGSTOP], ids=["dead", "frozen"])
async def test_a_dead_or_frozen_process_is_replaced_unnoticed(searcher, blow):
    asking, (pid,) = await in_flight(searcher), searcher.pids
    os.kill(pid, blow)
    assert await asking == EXPECTED
    assert pid not in searcher.pids


async def test_an_idle_process_stays_for_the_searches_of_one_that_has_frozen(searcher, monkeypatch):
    monkeypatch.setattr(module, "_BUSY_SHARE", 1e-6)
    monkeypatch.setattr(module, "_cores", lambda: 3)
    await until_started(searcher, 2)
    searcher._timer.cancel()  # the test makes the next check itself
    searcher._worked, searcher._rests_until = 0, math.inf
    os.kill(frozen := searcher.pids[0], signal.SIGSTOP)
    os.waitid(os.P_PID, frozen, os.WSTOPPED | os.WNOWAIT)  # noqa: ASYNC222
    asking = asyncio.ensure_future(searcher.ask(lambda: SNAPSHOTS[0], QUERIES[0], True))
    while not searcher._processes[0].errands:  # noqa: ASYNC110
        await asyncio.sleep(0)
    monkeypatch.setattr(module, "_IDLE_SECONDS", 0)
    searcher._check()
    assert (await asyncio.wait_for(asking, 10))[0] == EXPECTED[0]


async def test_the_router_never_repeats_a_search_that_may_have_ended_a_process(searcher, monkeypatch):
    asking = await in_flight(searcher)
    monkeypatch.setattr(seekers, "_COMMAND", ("false",))
    os.kill(searcher.pids[0], signal.SIGKILL)
    with pytest.raises(SwapgateError, match="ended twice"):
        await asking


@pytest.mark.parametrize("program", ["false", "no-such-program"])
async def test_the_router_searches_on_where_no_process_can_start(searcher, monkeypatch, program):
    monkeypatch.setattr(seekers, "_COMMAND", (program,))
    with capture_logs() as logs:
        async with asyncio.timeout(60):
            while not logs:
                assert await flood(searcher) == EXPECTED
    assert await flood(searcher) == EXPECTED


async def test_a_process_that_is_only_slow_is_left_to_finish(searcher, monkeypatch):
    *python, program = seekers._COMMAND
    monkeypatch.setattr(seekers, "_COMMAND", (*python, f"import time; time.sleep(0.5); {program}"))
    while not searcher.pids:
        await flood(searcher)
    first = searcher.pids
    await until_started(searcher)
    assert searcher.pids == first


async def test_a_fault_in_a_search_fails_that_search_alone(searcher):
    faulty = QUERIES[0]._replace(amount=None)
    with pytest.raises(TypeError):
        await searcher.ask(lambda: SNAPSHOTS[0], faulty, False)
    await until_started(searcher)
    fault, sound = await asyncio.gather(
        *(searcher.ask(lambda: SNAPSHOTS[0], query, False) for query in (faulty, QUERIES[0])),
        return_exceptions=True,
    )
    assert "TypeError" in str(fault) and sound[0] == EXPECTED[0]


@pytest.mark.skipif(not compiled.current_build(), reason="needs a C compiler")
async def test_a_process_runs_the_compiled_search(searcher):
    await until_started(searcher)
    mapped = await asyncio.to_thread(Path(f"/proc/{searcher.pids[0]}/maps").read_text)
    assert str(compiled.current_build()) in mapped


def test_a_process_ends_with_a_killed_router():
    script = (
        "import asyncio\n"
        "from swapgate_router.routing.seekers import SearchProcess\n"
        "async def main():\n"
        "    process = SearchProcess(lambda *_: print(process.child.pid, flush=True), print)\n"
        "    await asyncio.sleep(60)\n"
        "asyncio.run(main())\n"
    )
    pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", script], text=True, **pipes) as router:
        os.kill(int(router.stdout.readline()), 0)
        router.kill()
        # The search process shares the router's standard error, which closes only when both are gone.
        assert router.communicate(timeout=60)[1] == ""


def test_a_taxed_route_and_a_lack_of_one_come_back_whole_from_a_process():
    found = EXPECTED[0]
    first, *later = found.plan.steps
    taxed = first._replace(sale_tax=Fraction(3, 100), on_arrival=True, on_top=True)
    for plan in (found.plan._replace(steps=(taxed, *later)), None):
        sent = pickle.dumps(packing.pack_result(result := found._replace(plan=plan)))
        assert packing.Unpacker().result(pickle.loads(sent), MARKETS[0].states) == result


def test_a_pool_that_has_only_moved_travels_without_its_ticks():
    pool = next(each for each in MARKETS[0].states.values() if isinstance(each, Concentrated))
    first = replace(pool, uncrossed=frozenset(tick for tick, _, _ in pool.ticks))
    searches, told, key = {}, {}, pool.pool.id
    for state, is_moved in ((first, False), (replace(first, block=2), True), (pool, False)):
        changes = Changes.between(told, {key: state}, None if told else MARKETS[0].bases)
        assert [(each.ticks, each.uncrossed) for each in changes.moved] == [((), set())] * is_moved
        worker.answer(searches, ("chain", changes, pool.pool.token0))
        told = {key: state}
        assert searches["chain"].market.states == told


def test_a_pin_holds_until_a_later_block_brings_what_it_lacks():
    whole = markets.snapshot(markets.seeded_market(1))
    part = replace(whole, states=dict(list(whole.states.items())[1:]))

    def renewed(latest, least_block=0):
        (sight := Sight(SimpleNamespace(snapshot=latest), part)).renew(least_block)
        return sight.pinned

    later = BlockTime(2, 2)
    assert renewed(whole) is whole
    assert renewed(replace(part, block=later)) is part
    assert renewed(replace(part, block=later), least_block=2) is None
    assert renewed(replace(whole, block=later)) is None
