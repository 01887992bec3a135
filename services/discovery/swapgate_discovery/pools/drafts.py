"""Puts pools' states together from as few rounds of reads as their outlines allow.

One round does for a known pool. A new one takes three: its price, the bitmap words, and their ticks.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from swapgate.core.errors import Code, SwapgateError
from swapgate.protocols.abi import Read
from swapgate.protocols.pools import Concentrated, Pool, PoolState
from swapgate_discovery.pools import windows
from swapgate_discovery.pools.outlines import Outline
from swapgate_discovery.pools.reading import PoolReader, has_price, spot
from swapgate_discovery.pools.spans import NEAR_TICKS, Span

Question = tuple[Read[Any], Callable[[Any], None]]
"""A read, and what takes its answer."""


class PoolDraft:
    """What has been read of one pool at one block. `outline` takes in each round's answers."""

    def __init__(self, reader: PoolReader, pool: Pool, outline: Outline | None) -> None:
        self.pool = pool
        self.outline = outline
        self.is_new = outline is None
        self._reader = reader
        self._spot: dict[str, Any] = {}
        self._bitmaps: dict[int, int] = {}
        self._ticks: dict[int, tuple[int, int, int, int]] = {}

    @property
    def spot(self) -> PoolState | None:
        """After the first round: the state without its ticks, or None if there is no such pool."""
        return spot(self.pool, self._reader.block.number, self._spot["price"], self._spot.get("liquidity", 0))

    def questions(self, span: Span | None, *, liquidity: bool = False) -> Iterator[Question]:
        """What is lacking of the price, of the span and, with a span or on request, of the liquidity."""
        pool, reader = self.pool, self._reader
        if "price" not in self._spot:
            yield reader.price(pool), partial(self._spot.__setitem__, "price")
        if (span or liquidity) and "liquidity" not in self._spot:
            yield reader.liquidity(pool), partial(self._spot.__setitem__, "liquidity")
        if span and self.outline:
            for word in windows.covering(pool, *span):
                if word not in self._bitmaps:
                    yield reader.bitmap(pool, word), partial(self._bitmaps.__setitem__, word)
            for tick in self.outline.initialized:
                if span[0] <= tick <= span[1] and tick not in self._ticks:
                    yield reader.tick(pool, tick), partial(self._ticks.__setitem__, tick)

    def afresh(self) -> "PoolDraft":
        """For another block, where only the outline is of use."""
        draft = PoolDraft(self._reader, self.pool, self.outline)
        draft.is_new = self.is_new and not self._bitmaps
        return draft

    def take_in(self) -> None:
        if not (isinstance(state := self.spot, Concentrated) and has_price(state)):
            self.outline = None
            return
        outline, words = self.outline or Outline(state.tick), self._words(state.tick)
        found = (tick for word in words for tick in windows.ticks_in(self.pool, word, self._bitmaps[word]))
        lower, upper = windows.bounds(self.pool, words) if words else (0, -1)
        self.outline = outline.seeing(state.tick, lower, upper, found)

    @property
    def is_cramped(self) -> bool:
        """Whether the window would end near the price, with no tick in it on that side."""
        if not (outline := self.outline):
            return False
        price, ticks = outline.tick, outline.initialized
        nearest = [t for t in ticks if t <= price][-1:] + [t for t in ticks if t > price][:1]
        return not self._words(price) or any(
            abs(tick - price) <= NEAR_TICKS and tick not in self._ticks for tick in nearest
        )

    def state(self) -> PoolState | None:
        """The window ends where the words do, or before the first initialized tick that was not read."""
        state = self.spot
        if not (isinstance(state, Concentrated) and self.outline):
            return state
        lower, upper = windows.bounds(self.pool, self._words(state.tick))
        for tick in self.outline.initialized:
            if tick not in self._ticks:
                lower, upper = (
                    (max(lower, tick + 1), upper) if tick <= state.tick else (lower, min(upper, tick - 1))
                )
        ticks = tuple((t, *self._ticks[t][1::-1]) for t in self.outline.initialized if lower <= t <= upper)
        if not all(gross for _, _, gross in ticks):
            message = "The chain was reorganized while its pools were read. Try again."
            raise SwapgateError(Code.STALE_MARKET_DATA, message)
        uncrossed = frozenset(t for t, _, _ in ticks if not all(self._ticks[t][2:]))
        # A tick starts with the pool's own fee growth, which for token1 grows only as the price rises.
        below = {t: self._ticks[t][3] for t, _, _ in ticks if t <= state.tick}
        latest = max(below.values(), default=0)
        fresh = frozenset(t for t, growth in below.items() if growth == latest)
        if len(fresh) == 1:  # some tick has the most in any pool, however old it is
            fresh = frozenset()
        return replace(
            state, ticks=ticks, window_lower=lower, window_upper=upper, uncrossed=uncrossed, fresh=fresh
        )

    def _words(self, tick: int) -> range:
        """The unbroken run of words that have been read round this tick."""
        start = stop = windows.word_of(self.pool, tick)
        while stop in self._bitmaps:
            stop += 1
        while stop > start and start - 1 in self._bitmaps:
            start -= 1
        return range(start, stop)


async def ask(reader: PoolReader, questions: Sequence[Question], optional: Sequence[Question] = ()) -> None:
    answers = await reader.read([read for read, _ in questions], [read for read, _ in optional])
    for (_, take), answer in zip((*questions, *optional), answers, strict=True):
        take(answer)


def outlines_of(drafts: Sequence[PoolDraft]) -> Mapping[Pool, Outline]:
    return {draft.pool: draft.outline for draft in drafts if draft.outline}
