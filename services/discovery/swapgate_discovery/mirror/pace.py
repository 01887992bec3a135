"""When to look at a chain that is followed: as its socket pushes a block, or else when the next is due."""

import asyncio
from collections.abc import Collection

from swapgate.nodes.evm import EvmNode
from swapgate.nodes.view import BlockTime
from swapgate_discovery.mirror.feed import BlockFeed, Pushed

_LEAST_POLL_SECONDS = 1  # a poll takes several requests, so faster ones would use up a free tier's rate
_MAX_BACK_OFF_SECONDS = 5
_MISSED_BLOCKS = 3


class Pace:
    """A chain's rhythm: its block time as measured, unless the owner has set `poll_seconds`."""

    def __init__(self, node: EvmNode) -> None:
        self._chain = node.chain
        self._view = node.view
        self._is_set = "poll_seconds" in node.chain.model_fields_set
        self._feed: BlockFeed | None = None
        self._back_off = 0.0
        self._waited_at: BlockTime | None = None

    @property
    def refresh_seconds(self) -> float:
        """For how long state that was read counts as fresh."""
        return self._chain.poll_seconds if self._is_set else self._view.block_seconds

    @property
    def longest_wait(self) -> float:
        """Between two looks at a healthy chain. A socket may be silent for one missed slot."""
        return 2 * self._poll_seconds + 1 if self._feed else self._poll_seconds

    @property
    def is_pushed(self) -> bool:
        return bool(self._feed and self._feed.is_live)

    def start(self) -> None:
        self._feed = BlockFeed(self._chain) if self._chain.ws_urls else None

    def stop(self) -> None:
        if self._feed:
            self._feed.close()
        self._feed = None

    def cover(self, addresses: Collection[str]) -> None:
        if self._feed:
            self._feed.cover(addresses)

    async def wait(self, head: BlockTime | None, *, failing: bool) -> bool:
        """Until it is time to look. True if there is something to `take`."""
        pause = self._pause(head, failing)
        if not self._feed:
            await asyncio.sleep(pause)
            return False
        return await self._feed.wait(self.longest_wait if self._feed.is_live else pause)

    def take(self) -> Pushed | None:
        if not (self._feed and self._feed.is_live):
            return None
        pushed = self._feed.take()
        for head in pushed.heads:
            self._view.saw(head)
        if self._view.staleness(pushed.heads[-1]):
            self._feed.give_up("its blocks are old")
            return None
        return pushed

    def distrust(self, reason: str) -> None:
        """Poll, until the next socket is ready."""
        if self._feed:
            self._feed.give_up(reason)

    def polled(self, head: BlockTime) -> None:
        missed = max(_MISSED_BLOCKS, self._view.lag_seconds / self._view.block_seconds)
        if self._feed and self._feed.is_live and head.number - self._feed.height > missed:
            self._feed.give_up("it has stopped telling of new blocks")

    @property
    def _poll_seconds(self) -> float:
        return (
            self._chain.poll_seconds if self._is_set else max(self._view.block_seconds, _LEAST_POLL_SECONDS)
        )

    def _pause(self, head: BlockTime | None, failing: bool) -> float:
        """A poll is aimed a third of a block after the next is due, and repeated if that was too early."""
        usual = self._poll_seconds
        if failing:
            self._back_off = min(1.5 * (self._back_off or usual), max(usual, _MAX_BACK_OFF_SECONDS))
            return self._back_off
        self._back_off, was_early, self._waited_at = 0, head == self._waited_at, head
        if self._is_set or head is None or usual <= _LEAST_POLL_SECONDS:
            return usual
        third, age = usual / 3, self._view.age(head)
        if was_early and age < usual + 2 * third:
            return max(third, _LEAST_POLL_SECONDS)
        return max(usual - (age - third) % usual, _LEAST_POLL_SECONDS)
