"""The LanceDB store of episodes. Only the memory process imports this module.

It has no index. A scan of one market's vectors is exact, and at 100,000 episodes about as quick.
"""

from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from pathlib import Path

import lancedb  # type: ignore[import-untyped,unused-ignore]
import pyarrow as pa  # type: ignore[import-untyped,unused-ignore]
from pydantic import ValidationError

from swapgate_router.memory.folder import NewerFormat
from swapgate_router.memory.model import FORMAT, NEIGHBOURS, Cell, Episode, embed

TABLE = "episodes"
FORMAT_KEY = b"swapgate_format"

_CACHE_BYTES = 16 << 20  # LanceDB's own limits are in gigabytes
_MOST_VERSIONS = 16
_SEARCH_SECONDS = 10  # how long a search may go on reading a version that was replaced
_COLUMNS = {
    pa.string(): "id wallet chain token_in token_out symbol_in symbol_out outcome error_code route",
    pa.bool_(): "exact_in tightened waited",
    pa.int64(): "market chain_id",
    pa.float64(): "at size room_bps slippage_bps quoted_impact_bps impact_bps quoted_gas gas gas_bps",
    pa.list_(pa.float32(), 6): "vector",
}
_SCHEMA = pa.schema(
    [(name, kind) for kind, names in _COLUMNS.items() for name in names.split()],
    metadata={FORMAT_KEY: str(FORMAT)},
)


class Archive:
    """The table of episodes. One thread may write while another searches."""

    def __init__(self, folder: Path) -> None:
        session = lancedb.Session(index_cache_size_bytes=_CACHE_BYTES, metadata_cache_size_bytes=_CACHE_BYTES)
        database = lancedb.connect(folder.absolute(), session=session)
        try:
            self._table = database.open_table(TABLE)
        except ValueError:  # there is none, or a crash cut its creation short
            self._table = database.create_table(TABLE, schema=_SCHEMA)
        if int(self._table.schema.metadata[FORMAT_KEY]) > FORMAT:
            raise NewerFormat(folder / f"{TABLE}.lance")
        self._compacted_at = 0

    @property
    def is_scattered(self) -> bool:
        """Each write leaves a file and a version, and each file slows every search."""
        return bool(self._table.version - self._compacted_at >= _MOST_VERSIONS)

    def add(self, episodes: Sequence[Episode]) -> None:
        """A batch may come again after a crash."""
        rows = {e.id: e.model_dump() | {"market": e.cell.market.key, "vector": e.vector} for e in episodes}
        if rows:
            data = pa.Table.from_pylist(list(rows.values()), _SCHEMA)
            self._table.merge_insert("id").when_not_matched_insert_all().execute(data)

    def nearest(self, cell: Cell, now: float) -> list[Episode]:
        low, high = cell.reach
        search = self._table.search(embed(cell.market, cell.centre, now), vector_column_name="vector")
        search = search.where(f"market = {cell.market.key:d} AND size BETWEEN {low:f} AND {high:f}")
        found = []
        for row in search.limit(NEIGHBOURS).to_arrow().to_pylist():
            with suppress(ValidationError):
                found.append(Episode.model_validate(row))
        return found

    def compact(self, cut: float) -> None:
        """Drop the episodes up to that time, merge the files and remove the old versions."""
        if self._table.count_rows(old := f"`at` <= {float(cut)!r}"):
            self._table.delete(old)
        self._table.optimize(cleanup_older_than=timedelta(seconds=_SEARCH_SECONDS))
        self._compacted_at = self._table.version

    def count(self) -> int:
        return int(self._table.count_rows())
