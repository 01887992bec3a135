"""What the stores learn, keep and forget."""

import json
import shutil
import sqlite3
import time
from contextlib import closing

import lancedb
import pyarrow as pa
import pytest

from swapgate.core.errors import SwapgateError
from swapgate.core.learning_settings import LearningSettings
from swapgate_router.memory import archive
from swapgate_router.memory.augment import advise
from swapgate_router.memory.folder import FOLDER, NewerFormat, clear
from swapgate_router.memory.notes import FILE
from swapgate_router.memory.store import MemoryStore
from tests.harness.commands import invoke
from tests.harness.learning import episode, fill

DAY = 86_400
CELL = episode().cell
SETTINGS = LearningSettings(max_episodes=100)
MISS = {"outcome": "missed", "slippage_bps": None, "impact_bps": None, "gas": None}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "swapgate.toml").write_text("version = 1\n")
    return tmp_path / FOLDER


@pytest.fixture
def store(folder):
    with closing(MemoryStore(folder, SETTINGS)) as opened:
        opened.tend(time.time())
        yield opened


def add(store, count=1, **fields):
    for _ in range(count):
        store.add(episode(**fields))


def slippage(store, days_later=0):
    return advise(store.recall(CELL, time.time() + days_later * DAY), 50, True, SETTINGS).slippage_bps


def test_a_calm_record_tightens_once_it_is_long_enough_and_fades(store):
    add(store, 4)
    assert slippage(store) == 50
    add(store, 8)
    assert [slippage(store, days) for days in (0, 2, 14)] == [10, 10, 50]


def test_the_slippage_covers_the_noise(store):
    for bps in (3, -12, 16, 0, 9, 14) * 3:
        add(store, slippage_bps=bps)
    assert 16 < slippage(store) < 25


def test_swaps_that_are_filled_at_their_limit_halve_it_step_by_step(store):
    used = []
    for _ in range(30):
        used.append(bps := slippage(store))
        add(store, room_bps=bps, slippage_bps=bps - 0.01, tightened=bps < 50)
    assert list(dict.fromkeys(used)) == [50, 25, 13, 10]


def test_misses_of_its_own_making_end_the_tightening_and_fills_bring_it_back(store):
    add(store, 60)
    add(store, 2, **MISS, room_bps=10, tightened=True)
    assert slippage(store) == 50
    add(store, 10)
    assert slippage(store) < 50


def test_misses_at_a_callers_own_narrow_limit_speak_against_it(store):
    for _ in range(20):
        add(store, room_bps=2)
        add(store, **MISS, room_bps=2)
    assert slippage(store) >= 25


@pytest.mark.parametrize("fields", [{"gas_bps": 400}, {"waited": True}, {"outcome": "other"}])
def test_dear_gas_an_operators_approval_and_other_failures_support_nothing(store, fields):
    add(store, 12, **fields)
    assert (store.recall(CELL, time.time()).episodes, slippage(store)) == (12, 50)


@pytest.mark.parametrize("archived", [False, True])
def test_only_the_same_wallet_chain_pair_direction_and_size_are_similar(store, archived):
    one, two = CELL.market.token_in, CELL.market.token_out
    others = [
        {"wallet": one},
        {"chain_id": 1},
        {"token_in": two, "token_out": one},
        {"exact_in": False},
        {"size": 11.5},
    ]
    for fields in [*others, {"token_out": "' OR '1' = '1"}, {"size": 7.5}, {"id": "'); --"}]:
        add(store, **fields)
    store.tend(time.time() + 60 * archived)
    assert (store.archive.count(), store.recall(CELL, time.time()).episodes) == (8 * archived, 2)


def test_the_latest_episodes_are_the_nearest(store):
    add(store, 70, at=time.time() - 2 * DAY, slippage_bps=24)
    add(store, 64)
    store.tend(time.time())
    assert (store.archive.count(), slippage(store)) == (134, 10)


def test_a_kept_search_follows_batches_and_compactions(store, monkeypatch):
    add(store, 3, at=time.time() - 50 * DAY)
    store.tend(time.time())
    assert store.recall(CELL, time.time()).episodes == 3
    monkeypatch.delattr(archive.Archive, "nearest")
    for fields in ({}, {"size": 10.5}, {"size": 11.5}, {"exact_in": False}):
        add(store, **fields)
    store.tend(time.time() + 60)
    assert (store.notes.backlog()[0], store.recall(CELL, time.time()).episodes) == (0, 5)
    store.tend(time.time() + 7 * DAY)
    assert store.recall(CELL, time.time()).episodes == 2


def test_gas_impact_and_route_insights_follow_the_evidence(store):
    def beliefs():
        return {belief.kind: belief for belief in store.recall(CELL, time.time()).beliefs}

    add(store, 10, gas=143_000, impact_bps=4)
    first = beliefs()
    assert "110%" in first["gas"].summary and "+3.0 bps" in first["impact"].summary
    assert all(belief.confidence > 0.7 for belief in first.values())
    add(store, 3, gas=260_000, impact_bps=20, route="V2/3000")
    assert all(beliefs()[kind].confidence < 0.7 for kind in ("gas", "impact", "route"))
    add(store, 20, route="V2/3000")
    assert (beliefs()["route"].route, beliefs()["route"].confidence > 0.7) == ("V2/3000", True)


def test_an_episode_counts_once_even_if_a_crash_repeats_its_batch(store):
    same = episode()
    store.add(same)
    store.add(same)
    store.archive.add([same])
    store.tend(time.time() + 60)
    recall = store.recall(CELL, same.at)
    assert (store.archive.count(), recall.episodes, recall.beliefs[0].pro) == (1, 1, 1)


def test_size_files_and_versions_stay_bounded(store, folder, monkeypatch):
    monkeypatch.setattr(archive, "_SEARCH_SECONDS", 0.001)
    for _ in range(40):
        add(store, 5)
        store.tend(time.time() + 60)
        assert len(list(folder.glob("episodes.lance/data/*"))) <= 20
        assert len(list(folder.glob("episodes.lance/_versions/*.manifest"))) <= 20
    store.tend(time.time() + 2 * 3600)
    assert (store.archive.count(), store.notes.count()) == (100, 100)
    store.tend(time.time() + 57 * DAY)
    assert (store.archive.count(), store.notes.count(), store.notes.pages()) == (0, 0, [])


def test_a_cleared_store_does_not_come_back(store, folder):
    add(store, 64)
    clear(folder)
    store.tend(time.time())
    assert store.notes.is_cleared and not list(folder.iterdir())


def test_lancedb_is_opened_afresh_after_its_files_are_lost(store, folder):
    add(store, 64)
    store.tend(time.time())
    shutil.rmtree(folder / "episodes.lance")
    with pytest.raises(Exception, match=r"(?i)not found"):
        store.recall(CELL, time.time())
    add(store, 64)
    store.tend(time.time())
    assert store.archive.count() == 64


def test_newer_formats_are_left_as_they_are(folder):
    def contents():
        return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    fill(folder, [])
    schema = pa.schema([("future", pa.int8())], metadata={archive.FORMAT_KEY: "2"})
    lancedb.connect(folder).create_table(archive.TABLE, schema=schema)
    with closing(sqlite3.connect(folder / FILE)) as db:
        db.execute("PRAGMA user_version = 2")
    before = contents()
    with pytest.raises(NewerFormat, match=r"episodes\.lance"):
        archive.Archive(folder)
    with pytest.raises(SwapgateError, match=r"insights\.db was written by a newer release"):
        invoke(folder.parent.parent, "memory", "show")
    assert contents() == before


def test_the_command_shows_and_clears_with_no_router(tmp_path, folder):
    assert json.loads(invoke(tmp_path, "memory", "--json"))["episodes"] == 0
    assert not folder.exists()
    fill(folder, [episode(symbol_in="[red]\x1b[2J") for _ in range(8)])
    shown = invoke(tmp_path, "memory")
    assert "256 to 1024 [red][2J" in shown and "\x1b" not in shown
    found = json.loads(invoke(tmp_path, "memory", "show", "--json"))
    assert (found["enabled"], found["episodes"]) == (False, 8)
    assert [(each["kind"], each["in_use"]) for each in found["insights"]] == [
        (kind, True) for kind in ("slippage", "impact", "gas", "route")
    ]
    (folder / FILE).write_bytes(b"damaged" * 1000)
    with pytest.raises(SwapgateError, match="swapgate memory clear"):
        invoke(tmp_path, "memory")
    assert json.loads(invoke(tmp_path, "memory", "clear", "--json")) == {"cleared": True}
    assert json.loads(invoke(tmp_path, "memory", "--json"))["insights"] == []
