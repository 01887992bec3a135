"""The SQLite store: insights, every episode's id, and the episodes that wait for LanceDB's next batch."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from swapgate_router.memory.folder import NewerFormat
from swapgate_router.memory.lessons import updated
from swapgate_router.memory.model import (
    FORMAT,
    NEIGHBOURS,
    Belief,
    Beliefs,
    Cell,
    Episode,
    MemoryRecord,
    Name,
)

R = TypeVar("R", bound=MemoryRecord)

FILE = "insights.db"

_BUSY_SECONDS = 1
_TABLES = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS episodes (
    id TEXT PRIMARY KEY, at REAL NOT NULL, market INTEGER NOT NULL, size REAL NOT NULL, waiting TEXT
);
CREATE INDEX IF NOT EXISTS episodes_by_time ON episodes (at);
CREATE INDEX IF NOT EXISTS episodes_waiting ON episodes (market, at) WHERE waiting IS NOT NULL;
CREATE TABLE IF NOT EXISTS insights (
    market INTEGER, band INTEGER, at REAL NOT NULL, document TEXT NOT NULL, PRIMARY KEY (market, band)
);
PRAGMA user_version = {FORMAT};
COMMIT;
"""
_WAITING = "FROM episodes INDEXED BY episodes_waiting WHERE waiting IS NOT NULL"


class CellNotes(MemoryRecord):
    """One cell's beliefs, with its names for the owner."""

    cell: Cell
    chain: Name
    symbol_in: Name
    symbol_out: Name
    beliefs: Beliefs


class Notes:
    """The SQLite file, for one thread. A row that does not validate counts as absent."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / FILE
        folder.mkdir(exist_ok=True, mode=0o700)
        if not self.path.exists():  # to close a file drops this process's SQLite locks on it
            self.path.touch(mode=0o600)
        self._inode = self.path.stat().st_ino
        self._db = sqlite3.connect(self.path, timeout=_BUSY_SECONDS)
        try:
            (version,) = self._db.execute("PRAGMA user_version").fetchone()
            if version > FORMAT:
                raise NewerFormat(self.path)
            if version < FORMAT:
                self._db.execute("PRAGMA journal_mode = WAL")
                self._db.executescript(_TABLES)
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._db.close()

    @property
    def is_cleared(self) -> bool:
        """Any thread may ask. The open file keeps its inode from being used again."""
        try:
            return self.path.stat().st_ino != self._inode
        except OSError:
            return True

    def add(self, episode: Episode, half_life_days: float) -> None:
        """The episode and what it teaches go to disk together, once."""
        cell = episode.cell
        row = episode.id, episode.at, cell.market.key, episode.size, episode.model_dump_json()
        with self._db:
            if not self._db.execute("INSERT OR IGNORE INTO episodes VALUES (?, ?, ?, ?, ?)", row).rowcount:
                return
            beliefs = {belief.kind: belief for belief in self.beliefs(cell)}
            if changed := {belief.kind: belief for belief in updated(beliefs, episode, half_life_days)}:
                names = episode.model_dump(include={"chain", "symbol_in", "symbol_out"})
                page = CellNotes(cell=cell, beliefs=tuple((beliefs | changed).values()), **names)
                values = cell.market.key, cell.band, episode.at, page.model_dump_json()
                self._db.execute("INSERT OR REPLACE INTO insights VALUES (?, ?, ?, ?)", values)

    def has(self, episode_id: str) -> bool:
        return bool(self._db.execute("SELECT 1 FROM episodes WHERE id = ?", (episode_id,)).fetchall())

    def beliefs(self, cell: Cell) -> tuple[Belief, ...]:
        query = "SELECT document FROM insights WHERE market = ? AND band = ?"
        pages = list(_valid(CellNotes, self._db.execute(query, (cell.market.key, cell.band))))
        return pages[0].beliefs if pages else ()

    def pages(self) -> list[CellNotes]:
        return list(_valid(CellNotes, self._db.execute("SELECT document FROM insights ORDER BY at DESC")))

    def count(self) -> int:
        return int(self._db.execute("SELECT count(*) FROM episodes").fetchone()[0])

    def waiting_near(self, cell: Cell) -> list[Episode]:
        query = f"SELECT waiting {_WAITING} AND market = ? AND size BETWEEN ? AND ? ORDER BY at DESC LIMIT ?"
        return list(_valid(Episode, self._db.execute(query, (cell.market.key, *cell.reach, NEIGHBOURS))))

    def backlog(self) -> tuple[int, float]:
        """How many wait, and since when."""
        count, oldest = self._db.execute(f"SELECT count(*), coalesce(min(at), 0) {_WAITING}").fetchone()
        return count, oldest

    def batch(self, most: int) -> tuple[list[str], list[Episode]]:
        """The ids of some waiting rows, and the episodes of those that are sound."""
        rows = self._db.execute(f"SELECT waiting, id {_WAITING} LIMIT ?", (most,)).fetchall()
        return [row[1] for row in rows], list(_valid(Episode, rows))

    def mark_archived(self, ids: Sequence[str]) -> None:
        with self._db:
            self._db.executemany("UPDATE episodes SET waiting = NULL WHERE id = ?", ((i,) for i in ids))

    def forget(self, before: float, keep: int) -> float:
        """Drop what is older than `before` or beyond the newest `keep`. Returns the time of the cut."""
        query = "SELECT at FROM episodes ORDER BY at DESC LIMIT 1 OFFSET ?"
        cut = max([before, *(float(at) for (at,) in self._db.execute(query, (keep,)))])
        with self._db:
            self._db.execute("DELETE FROM episodes WHERE at <= ?", (cut,))
            self._db.execute("DELETE FROM insights WHERE at <= ?", (cut,))
        return cut


def _valid(model: type[R], rows: Iterable[Sequence[str]]) -> Iterator[R]:
    for row in rows:
        with suppress(ValidationError):
            yield model.model_validate_json(row[0])
