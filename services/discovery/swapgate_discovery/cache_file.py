"""The cache's SQLite file: its tables, its format's version, and its failures."""

import sqlite3
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from pathlib import Path

import aiosqlite

from swapgate.core.errors import Code, SwapgateError

# Earlier releases read the version from this table too, so they refuse a later format.
_VERSION = "0001"
_BUSY_SECONDS = 2
_PRAGMAS = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;"
_CREATE = f"""
BEGIN IMMEDIATE;
CREATE TABLE discovery_version (
    version_num VARCHAR(32) NOT NULL,
    CONSTRAINT discovery_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO discovery_version VALUES ('{_VERSION}');
CREATE TABLE notes (
    "key" TEXT NOT NULL,
    value JSON NOT NULL,
    written_at FLOAT NOT NULL,
    PRIMARY KEY ("key")
);
CREATE INDEX ix_notes_written_at ON notes (written_at);
CREATE TABLE pools (
    chain_id BIGINT NOT NULL,
    pair TEXT NOT NULL,
    id TEXT NOT NULL,
    version INTEGER NOT NULL,
    token0 TEXT NOT NULL,
    token1 TEXT NOT NULL,
    fee INTEGER NOT NULL,
    tick_spacing INTEGER NOT NULL,
    hooks TEXT NOT NULL,
    PRIMARY KEY (chain_id, pair, id)
);
COMMIT;
"""


@asynccontextmanager
async def connect(path: Path) -> AsyncIterator[aiosqlite.Connection]:
    """Open or create the file. Each statement commits by itself. Raises STORAGE_UNAVAILABLE."""
    async with AsyncExitStack() as stack:
        with explained(path):
            _touch(path)
            database = await stack.enter_async_context(
                aiosqlite.connect(path, timeout=_BUSY_SECONDS, isolation_level=None)
            )
            await database.executescript(_PRAGMAS)
            if not await database.execute_fetchall("PRAGMA table_info(discovery_version)"):
                await database.executescript(_CREATE)
            versions = await database.execute_fetchall("SELECT version_num FROM discovery_version")
        if [version for (version,) in versions] != [_VERSION]:
            message = f"{path} was written by a newer release. Upgrade Swapgate."
            raise SwapgateError(Code.STORAGE_UNAVAILABLE, message)
        yield database


@contextmanager
def explained(path: Path) -> Iterator[None]:
    """Turn SQLite's failures into the catalogue's."""
    try:
        yield
    except OverflowError:
        raise SwapgateError(Code.INVALID_ARGUMENT, "The database cannot hold so large a number.") from None
    except (sqlite3.DatabaseError, OSError, ValueError) as error:  # the last is aiosqlite's, once closed
        advice = "Free disk space, or close the program that holds the file, then try again."
        raise SwapgateError(Code.STORAGE_UNAVAILABLE, f"{path.name}: {error}. {advice}") from None


def _touch(path: Path) -> None:
    """SQLite would let other users read a file that it creates."""
    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    path.touch(mode=0o600)
