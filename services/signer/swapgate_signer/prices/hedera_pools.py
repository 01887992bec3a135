"""Reads SaucerSwap V2's pools by calls or, where the mirror node runs none, from logs and storage."""

import time
from collections.abc import Awaitable, Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from swapgate.core.addresses import Address
from swapgate.core.errors import SwapgateError
from swapgate.nodes.pool_storage import PoolStorage, Tick
from swapgate.protocols import saucerswap, v3_pool
from swapgate.protocols.abi import Read
from swapgate.protocols.pools import Pool

if TYPE_CHECKING:
    from swapgate.nodes.mirror_node import MirrorNode
    from swapgate.nodes.mirror_records import Head

T = TypeVar("T")

READ_GAS = 500_000  # a mirror node throttles by the gas that calls ask for

_REST_SECONDS = 60


class PoolReader:
    """Reads pools at a block, or with None at the latest. Once calls have failed they go last for a minute.

    Where both ways fail, the call's failure is raised, since it has the mirror node's reason.
    """

    def __init__(self, mirror: "MirrorNode") -> None:
        self._failure: SwapgateError | None = None
        self._mirror = mirror
        self._rests_until = 0.0

    async def find(self, keys: Sequence[tuple[Address, Address, int]]) -> list[Pool]:
        """The pools of these tokens, in the pool's order, and fees."""
        chain = self._mirror.chain

        async def called() -> list[Pool]:
            found = await self.calls([saucerswap.find_pool(chain.factory, *key) for key in keys])
            made = ((address, key) for address, key in zip(found, keys, strict=True) if address)
            return [Pool(address, 3, *key, saucerswap.TICK_SPACINGS[key[2]]) for address, key in made]

        async def logged() -> list[Pool]:
            logs = await self._mirror.logs(chain.contracts.factory)
            made = (v3_pool.created(each.log) for each in logs if v3_pool.CREATED.matches(each.log))
            pools = [pool for pool in made if (pool.token0, pool.token1, pool.fee) in keys]
            if not pools and self._failure:  # it may keep no old logs
                raise self._failure
            return pools

        return await self._either(called, logged)

    async def spot(self, pool: Pool, block: "Head | None") -> tuple[int, int, int]:
        """The square root price, which is 0 where there is none, the tick and the liquidity."""

        async def called() -> tuple[int, int, int]:
            slot0, liquidity = await self.calls([v3_pool.slot0(pool), v3_pool.liquidity(pool)], block)
            return (0, 0, 0) if slot0 is None or liquidity is None else (slot0[0], slot0[1], liquidity)

        return await self._either(called, self._storage(pool, block).spot)

    async def ticks(self, pool: Pool, places: range, block: "Head | None") -> list[Tick] | None:
        async def called() -> list[Tick] | None:
            found = await self.calls([v3_pool.tick(pool, place) for place in places], block)
            if None in found:
                return None
            return [(place, net, gross) for place, (gross, net) in zip(places, found, strict=True)]

        return await self._either(called, lambda: self._storage(pool, block).ticks(places))

    async def calls(self, reads: Sequence[Read[Any]], block: "Head | None" = None) -> list[Any]:
        return await self._mirror.read_many(reads, block.number if block else "latest", READ_GAS)

    def _storage(self, pool: Pool, block: "Head | None") -> PoolStorage:
        return PoolStorage(self._mirror, pool, block.consensus_ns if block else None)

    async def _either(self, called: Callable[[], Awaitable[T]], other: Callable[[], Awaitable[T]]) -> T:
        if not (self._failure and time.monotonic() < self._rests_until):
            try:
                return await called()
            except SwapgateError as error:
                self._failure, self._rests_until = error, time.monotonic() + _REST_SECONDS
        try:
            return await other()
        except SwapgateError:
            self._rests_until = 0
            raise self._failure from None
