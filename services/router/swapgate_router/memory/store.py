"""Both stores as one. An episode is written to SQLite at once, and moves to LanceDB in a batch."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from swapgate.core.learning_settings import LearningSettings
from swapgate_router.memory.folder import held
from swapgate_router.memory.lessons import cheapest_slippage
from swapgate_router.memory.model import NEIGHBOURS, Cell, Episode, Recall, embed
from swapgate_router.memory.notes import Notes

if TYPE_CHECKING:
    from swapgate_router.memory.archive import Archive

_BATCH = 64
_LARGEST_BATCH = 20_000
_WAIT_SECONDS = 60
_TIDY_SECONDS = 3600
_HALF_LIVES_KEPT = 8
_CELLS_KEPT = 128


class MemoryStore:
    """Both stores. `tend` is slow, and for a second thread. Until its first run there is no `archive`."""

    def __init__(self, folder: Path, settings: LearningSettings) -> None:
        self._folder, self._settings = folder, settings
        with held(folder):
            self.notes = Notes(folder)
        self.archive: Archive | None = None
        self._searched: dict[Cell, list[Episode]] = {}
        self._tidied_at = -math.inf

    def close(self) -> None:
        self.notes.close()

    def add(self, episode: Episode) -> None:
        self.notes.add(episode, self._settings.half_life_days)

    def recall(self, cell: Cell, now: float) -> Recall:
        half_life, archive = self._settings.half_life_days, self.archive
        # In this order, an episode that moves meanwhile is seen twice rather than never.
        waiting = self.notes.waiting_near(cell)
        nearest = _nearest(cell, (*waiting, *(self._search(archive, cell, now) if archive else ())), now)
        return Recall(
            episodes=len(nearest),
            beliefs=tuple(belief.faded(now, half_life) for belief in self.notes.beliefs(cell)),
            slippage_bps=cheapest_slippage(nearest, now, half_life) if archive else None,
            largest=max((e.size for e in nearest if e.outcome == "filled"), default=None),
        )

    def tend(self, now: float) -> None:
        """Open LanceDB, move a batch if one is due, and keep both stores within their bounds."""
        from swapgate_router.memory.archive import Archive  # it takes seconds to import

        with held(self._folder), self._reopening():
            if self.notes.is_cleared:
                return
            archive = self.archive = self.archive or Archive(self._folder)
            with closing(Notes(self._folder)) as notes:
                count, since = notes.backlog()
                if count >= _BATCH or (count and now - since >= _WAIT_SECONDS):
                    ids, episodes = notes.batch(_LARGEST_BATCH)
                    archive.add(episodes)
                    self._add_to_searches(episodes, now)
                    notes.mark_archived(ids)
                if archive.is_scattered or now - self._tidied_at >= _TIDY_SECONDS:
                    oldest = now - _HALF_LIVES_KEPT * self._settings.half_life_days * 86_400
                    archive.compact(cut := notes.forget(oldest, self._settings.max_episodes))
                    searched = self._searched.copy().items()
                    self._searched = {cell: [e for e in found if e.at > cut] for cell, found in searched}
                    self._tidied_at = now

    def _add_to_searches(self, batch: Sequence[Episode], now: float) -> None:
        """To drop them instead would cost a new search at each swap that is a minute after the last."""
        by_market = defaultdict(list)
        for episode in batch:
            by_market[episode.cell.market].append(episode)
        searched = self._searched.copy()  # the other thread may be adding to it
        for cell, found in searched.items():
            low, high = cell.reach
            if new := [e for e in by_market[cell.market] if low <= e.size <= high]:
                searched[cell] = _nearest(cell, (*found, *new), now)
        self._searched = searched

    def _search(self, archive: "Archive", cell: Cell, now: float) -> list[Episode]:
        searched = self._searched  # `tend` replaces it, so a search that a batch overtook is not kept
        if cell not in searched:
            if len(searched) >= _CELLS_KEPT:
                del searched[next(iter(searched))]
            with self._reopening():
                searched[cell] = archive.nearest(cell, now)
        return searched[cell]

    @contextmanager
    def _reopening(self) -> Iterator[None]:
        """After a fault LanceDB is opened afresh, since its files may have been removed or restored."""
        try:
            yield
        except Exception:
            self.archive, self._searched = None, {}
            raise


def _nearest(cell: Cell, episodes: Iterable[Episode], now: float) -> list[Episode]:
    here, distinct = embed(cell.market, cell.centre, now), {e.id: e for e in episodes}.values()
    return sorted(distinct, key=lambda e: math.dist(embed(cell.market, e.size, e.at), here))[:NEIGHBOURS]
