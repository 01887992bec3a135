"""The cache's file: what an earlier release wrote, what a later one may, and faults of the disk."""

import asyncio
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from structlog.testing import capture_logs

from swapgate.core.addresses import NATIVE
from swapgate.core.errors import SwapgateError
from swapgate.protocols.pools import Pool
from swapgate_discovery.cache import open_cache

RELEASED = sorted(Path(__file__).parents[1].glob("released/homes/*/*/home/discovery/cache.db.sql"))
POOL = Pool("0x" + "12" * 32, 4, NATIVE, "0x" + "34" * 20, 0x800000, 60, "0x" + "56" * 20)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "cache.db"


def sql(path, statement):
    with closing(sqlite3.connect(path, isolation_level=None)) as database:
        return database.execute(statement).fetchall()


def restore(dump, path):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(dump.read_text(encoding="utf-8"))


@pytest.mark.parametrize("dump", RELEASED, ids=lambda dump: "-".join(dump.parts[-5:-3]))
async def test_a_released_cache_opens_whole(dump, path):
    restore(dump, path)
    notes = {key: (json.loads(value), at) for key, value, at in sql(path, "SELECT * FROM notes")}
    pools = sql(path, "SELECT * FROM pools")
    assert notes and pools
    async with open_cache(path) as cache:
        found = await cache.notes(notes)
        assert {key: (note.value, note.written_at) for key, note in found.items()} == notes
        for chain_id, pair, *_ in pools:
            stored = {Pool(*row[2:]) for row in pools if row[:2] == (chain_id, pair)}
            assert set(await cache.pools(chain_id, [pair])) == stored


async def test_a_new_cache_has_the_released_format(path, tmp_path):
    def layout(path):
        tables = {"".join(text.split()) for (text,) in sql(path, "SELECT sql FROM sqlite_master") if text}
        return tables, sql(path, "SELECT * FROM discovery_version"), sql(path, "PRAGMA journal_mode")

    restore(RELEASED[0], tmp_path / "released.db")
    async with open_cache(path):
        assert layout(path) == layout(tmp_path / "released.db")
    assert path.stat().st_mode & 0o777 == 0o600


async def test_a_newer_format_is_refused(path):
    restore(RELEASED[0], path)
    sql(path, "UPDATE discovery_version SET version_num = '0002'")
    with pytest.raises(SwapgateError, match=r"STORAGE_UNAVAILABLE.*written by a newer release"):
        async with open_cache(path):
            pass


async def test_a_damaged_file_is_named(path):
    path.write_bytes(b"no database" * 100)
    with pytest.raises(SwapgateError, match=r"STORAGE_UNAVAILABLE: cache\.db: file is not a database"):
        async with open_cache(path):
            pass


async def test_what_is_written_comes_back_after_a_restart(path):
    values = {
        "time": 1790023599.25,
        "flag": True,
        "digits": "12",
        "text": "é\0\"'😀",
        "list": [1, {"a": None}],
    }
    async with open_cache(path) as cache:
        await cache.put({"flag": False})
        await asyncio.gather(cache.put(values), *(cache.add_pools(1, [("pair", POOL)]) for _ in range(2)))
    async with open_cache(path) as cache:
        assert {key: note.value for key, note in (await cache.notes([*values, "other"])).items()} == values
        assert (await cache.pools(1, ["pair"]), await cache.pools(2, ["pair"])) == ([POOL], [])


async def test_the_oldest_notes_make_room(path):
    keys = [str(number) for number in range(50_000)]
    async with open_cache(path) as cache:
        await cache.put({"old": 0})
        await cache.put(dict.fromkeys(keys, 1))
        assert (await cache.notes(["old", *keys])).keys() == set(keys)


async def test_a_write_to_a_locked_file_is_logged_and_the_next_one_works(path, monkeypatch):
    monkeypatch.setattr("swapgate_discovery.cache_file._BUSY_SECONDS", 0)
    async with open_cache(path) as cache:
        with closing(sqlite3.connect(path, isolation_level=None)) as other, capture_logs() as lines:
            other.execute("BEGIN IMMEDIATE")
            await cache.put({"lost": 1})
        await cache.put({"kept": 2})
        assert list(await cache.notes(["lost", "kept"])) == ["kept"]
    assert [line["event"] for line in lines] == ["cache not written"]
