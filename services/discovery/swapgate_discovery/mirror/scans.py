"""Runs the scans for V4 pools in the background, for as long as their pairs are watched."""

import asyncio
import time
from collections.abc import Iterable

import structlog

from swapgate.core.addresses import Address
from swapgate.core.chains import Chain
from swapgate_discovery.pools.pairs import Pair, is_tradable, is_usual, pool_pair, with_bases
from swapgate_discovery.pools.scan import V4PoolScanner

log = structlog.get_logger()

_REPEAT_SECONDS = 3600

Tokens = tuple[Address, ...]


class BackgroundScans:
    """The scans for V4 pools that are running or due.

    `gained` collects the pairs for which a scan found pools, until the mirror has loaded them.
    """

    def __init__(self, chain: Chain, scanner: V4PoolScanner) -> None:
        self._chain = chain
        self._scanner = scanner
        self._turn = asyncio.Semaphore(2)
        self._scans: dict[Tokens, tuple[float, asyncio.Task[None]]] = {}
        self.gained: set[Pair] = set()

    def start(self, pair: Pair, head: int) -> asyncio.Task[None]:
        """Watched pairs with the same tokens beside the base tokens share one scan."""
        tokens = tuple(with_bases(self._chain, pair))
        if tokens not in self._scans:
            self._launch(tokens, head)
        return self._scans[tokens][1]

    def repeat(self, head: int, *, at_once: bool) -> None:
        for tokens, (began, task) in self._scans.items():
            if task.done() and (at_once or time.monotonic() - began > _REPEAT_SECONDS):
                self._launch(tokens, head)

    def keep(self, watched: Iterable[Pair]) -> None:
        for tokens in self._scans.keys() - {tuple(with_bases(self._chain, pair)) for pair in watched}:
            self._scans.pop(tokens)[1].cancel()

    def _launch(self, tokens: Tokens, head: int) -> None:
        self._scans[tokens] = time.monotonic(), asyncio.create_task(self._scan(tokens, head))

    async def _scan(self, tokens: Tokens, head: int) -> None:
        chain = self._chain
        try:
            async with self._turn:
                pools = await self._scanner.scan(tokens, head)
        except Exception:
            log.exception("scan for V4 pools failed", chain=chain.name)
        else:
            self.gained |= {
                pool_pair(chain, p) for p in pools if is_tradable(chain, p) and not is_usual(chain, p)
            }
