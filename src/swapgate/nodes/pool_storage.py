"""SaucerSwap's pools from contracts' storage, which a mirror node serves even where it runs no call.

The slots follow from the order of the variables in SaucerSwap's source. What is read is checked against
itself, so that another layout gives an error and not a price.
"""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from eth_hash.auto import keccak

from swapgate.core.addresses import Address
from swapgate.core.errors import Code, SwapgateError
from swapgate.protocols.pools import MAX_TICK, MIN_TICK, Pool
from swapgate.protocols.tick_math import sqrt_price_at_tick

if TYPE_CHECKING:
    from swapgate.nodes.mirror_node import MirrorNode

Tick = tuple[int, int, int]
"""Its index, its net liquidity and its gross liquidity."""

_PRICE, _LIQUIDITY, _TICKS, _BITMAP = 0, 4, 5, 6
_PAIR_SLOTS = range(12)


class PoolStorage:
    """One pool's storage at a consensus time, or with None the latest."""

    def __init__(self, node: "MirrorNode", pool: Pool, at_ns: int | None) -> None:
        self._node, self._pool, self._at_ns = node, pool, at_ns

    async def spot(self) -> tuple[int, int, int]:
        """A V2 pool's square root price, tick and liquidity."""
        slots = await self._slots((_PRICE, _LIQUIDITY))
        price, tick = slots[_PRICE] % 2**160, _signed(slots[_PRICE] >> 160, 24)
        fits = MIN_TICK <= tick < MAX_TICK and (
            sqrt_price_at_tick(tick) <= price <= sqrt_price_at_tick(tick + 1)
        )
        if not fits or slots[_LIQUIDITY] >> 128:
            raise self.misfit()
        return price, tick, slots[_LIQUIDITY]

    async def bitmaps(self, words: range, price: int, liquidity: int) -> dict[int, int]:
        """The price and the liquidity are read along, to show that the storage is of the same block."""
        places = {word: _entry(word, _BITMAP) for word in words}
        slots = await self._slots((_PRICE, _LIQUIDITY, *places.values()))
        if (slots[_PRICE] % 2**160, slots[_LIQUIDITY]) != (price, liquidity):
            raise self.misfit()
        return {word: slots[place] for word, place in places.items()}

    async def ticks(self, indexes: Iterable[int]) -> list[Tick]:
        places = {index: _entry(index, _TICKS) for index in indexes}
        slots = await self._slots(places.values())
        ticks = [(index, _signed(slots[at] >> 128, 128), slots[at] % 2**128) for index, at in places.items()]
        if any(abs(net) > gross for _, net, gross in ticks):
            raise self.misfit()
        return ticks

    async def reserves(self) -> tuple[int, int]:
        """Of a V1 pair. They share a slot with their time, after those of the two tokens and its own."""
        slots, pool = await self._slots(_PAIR_SLOTS), self._pool
        values, tokens = [slots[slot] for slot in _PAIR_SLOTS], [int(pool.token0, 16), int(pool.token1, 16)]
        for slot in _PAIR_SLOTS:
            if values[slot : slot + 2] == tokens:
                packed = next((value for value in values[slot + 2 : slot + 4] if value >> 224), 0)
                return packed % 2**112, (packed >> 112) % 2**112
        raise self.misfit()

    def misfit(self) -> SwapgateError:
        name, pool = self._node.chain.name, self._pool.id
        message = f"The {name} mirror node's storage of {pool} is not that of the pool as it is."
        return SwapgateError(Code.UPSTREAM_UNAVAILABLE, message)

    async def _slots(self, slots: Iterable[int]) -> dict[int, int]:
        return await self._node.storage(Address(self._pool.id), [*slots], self._at_ns)


def _entry(key: int, mapping: int) -> int:
    return int.from_bytes(keccak(key.to_bytes(32, signed=True) + mapping.to_bytes(32)))


def _signed(word: int, bits: int) -> int:
    half = 1 << bits - 1
    return (word + half) % (2 * half) - half
