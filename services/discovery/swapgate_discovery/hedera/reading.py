"""Reads one pool at one block, by whichever way the mirror node allows."""

import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import TypeVar

from swapgate.core.addresses import Address
from swapgate.core.errors import Code, SwapgateError
from swapgate.nodes.concurrency import all_of
from swapgate.nodes.mirror_http import MirrorRefusal
from swapgate.nodes.mirror_node import MirrorNode
from swapgate.nodes.mirror_records import Head
from swapgate.nodes.pool_storage import PoolStorage, Tick
from swapgate.protocols import v2_pair, v3_pool
from swapgate.protocols.abi import Function
from swapgate.protocols.pools import Concentrated, Pool, PoolState, Reserves
from swapgate_discovery.hedera.calls import read_call
from swapgate_discovery.pools import windows

T = TypeVar("T")

_TICKS_IN_WORD = Function("getPopulatedTicksInWord(address,int16)", "(int24,int128,uint128)[]")
_LENS_GAS, _LENS_GAS_FOR_A_FULL_WORD = 1_000_000, 6_000_000
_MOST_WORDS_BY_CALLS = 4  # a call reads one word, and a request for storage fifty
_REST_SECONDS = 60


class StateReader:
    """Reads pools by calls or, failing that, from storage. A way that failed goes last for a minute."""

    def __init__(self, node: MirrorNode) -> None:
        self._node = node
        self._rests_until: dict[str, float] = {}

    async def spot(self, pool: Pool, head: Head) -> tuple[PoolState, bool]:
        """The state with an empty tick window, and whether it is certain to be that block's.

        A backend that lacks a block refuses a call at it, but answers for storage from an older one.
        """
        by_calls = f"calls {pool.version}"
        ways: dict[str, Callable[[], Awaitable[PoolState]]] = {
            by_calls: partial(self._called_spot, pool, head.number),
            f"storage {pool.version}": partial(self._stored_spot, pool, head),
        }
        state, way = await self._first(ways)
        return state, way == by_calls

    async def with_ticks(self, spot: Concentrated, words: range, head: Head) -> Concentrated:
        lens, pool = self._node.chain.tick_lens, spot.pool
        ways: dict[str, Callable[[], Awaitable[list[Tick]]]] = {
            "lens": partial(_each_word, partial(self._lens_word, pool, head.number), words),
            "stored ticks": partial(self._stored_ticks, spot, words, head),
            "bitmap": partial(_each_word, partial(self._called_word, pool, head.number), words),
        }
        order = ["lens", "stored ticks", "bitmap"] if lens else ["bitmap", "stored ticks"]
        if len(words) > _MOST_WORDS_BY_CALLS:
            order.sort(key=lambda way: way != "stored ticks")
        ticks, _ = await self._first({way: ways[way] for way in order})
        lower, upper = windows.bounds(pool, words)
        return replace(spot, ticks=tuple(sorted(ticks)), window_lower=lower, window_upper=upper)

    async def price_differs(self, state: PoolState, head: Head) -> bool:
        """By one call. False too where the mirror node runs none."""
        pool = state.pool
        if self._rests_until.get(f"calls {pool.version}", 0) > time.monotonic():
            return False
        if isinstance(state, Reserves):
            read, held = v2_pair.reserves(pool), (state.reserve0, state.reserve1)
        else:
            read, held = v3_pool.slot0(pool), (state.sqrt_price_x96, state.tick)
        try:
            return bool(await read_call(self._node, read, head.number) != held)
        except SwapgateError as error:
            if error.code is Code.STALE_MARKET_DATA:
                raise
            return False

    async def _first(self, ways: Mapping[str, Callable[[], Awaitable[T]]]) -> tuple[T, str]:
        """A way rests only if another worked, since otherwise the fault may be the pool's."""
        failures: dict[str, SwapgateError] = {}
        for way in sorted(ways, key=lambda way: self._rests_until.get(way, 0) > time.monotonic()):
            try:
                answer = await ways[way]()
            except SwapgateError as error:
                if error.code is Code.STALE_MARKET_DATA:
                    raise
                failures[way] = error
            else:
                self._rests_until.update(dict.fromkeys(failures, time.monotonic() + _REST_SECONDS))
                return answer, way
        raise next(failures[way] for way in ways)

    async def _called_spot(self, pool: Pool, block: int) -> PoolState:
        if pool.version == 2:
            return Reserves(pool, block, *await read_call(self._node, v2_pair.reserves(pool), block))
        reads = v3_pool.slot0(pool), v3_pool.liquidity(pool)
        (price, tick), liquidity = await all_of(*(read_call(self._node, read, block) for read in reads))
        return Concentrated(pool, block, price, tick, liquidity, pool.fee, 0, (), 0, -1)

    async def _stored_spot(self, pool: Pool, head: Head) -> PoolState:
        storage = PoolStorage(self._node, pool, head.consensus_ns)
        if pool.version == 2:
            return Reserves(pool, head.number, *await storage.reserves())
        price, tick, liquidity = await storage.spot()
        return Concentrated(pool, head.number, price, tick, liquidity, pool.fee, 0, (), 0, -1)

    async def _stored_ticks(self, spot: Concentrated, words: range, head: Head) -> list[Tick]:
        storage = PoolStorage(self._node, spot.pool, head.consensus_ns)
        bitmaps = await storage.bitmaps(words, spot.sqrt_price_x96, spot.liquidity)
        found = (tick for word, bits in bitmaps.items() for tick in windows.ticks_in(spot.pool, word, bits))
        ticks = await storage.ticks(found)
        if not all(gross for _, _, gross in ticks):
            raise storage.misfit()
        return ticks

    async def _lens_word(self, pool: Pool, block: int, word: int) -> list[Tick]:
        assert self._node.chain.tick_lens
        read = _TICKS_IN_WORD.read(self._node.chain.tick_lens, Address(pool.id), word)
        try:
            return list(await read_call(self._node, read, block, _LENS_GAS))
        except MirrorRefusal as refusal:
            if not refusal.call_failed:
                raise
        return list(await read_call(self._node, read, block, _LENS_GAS_FOR_A_FULL_WORD))

    async def _called_word(self, pool: Pool, block: int, word: int) -> list[Tick]:
        bitmap = await read_call(self._node, v3_pool.bitmap(pool, word), block)
        ticks = [*windows.ticks_in(pool, word, bitmap)]
        answers = await all_of(*(read_call(self._node, v3_pool.tick(pool, tick), block) for tick in ticks))
        return [(tick, net, gross) for tick, (gross, net) in zip(ticks, answers, strict=True)]


async def _each_word(read: Callable[[int], Awaitable[list[Tick]]], words: range) -> list[Tick]:
    return [tick for some in await all_of(*map(read, words)) for tick in some]
