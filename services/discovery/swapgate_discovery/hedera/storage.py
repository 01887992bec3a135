"""Pool state from contracts' storage, which a mirror node serves even where it runs no call.

The slots follow from the order of the variables in SaucerSwap's source. What is read is checked against
itself, so that another layout gives an error and not a price.
"""

from eth_hash.auto import keccak

from swapgate.core.addresses import Address
from swapgate.core.errors import Code, SwapgateError
from swapgate.nodes.mirror_node import MirrorNode
from swapgate.nodes.mirror_records import Head
from swapgate.protocols.pools import MAX_TICK, MIN_TICK, Concentrated, Pool, PoolState, Reserves
from swapgate.protocols.tick_math import sqrt_price_at_tick
from swapgate_discovery.pools import windows

Tick = tuple[int, int, int]
"""Its index, its net liquidity and its gross liquidity."""

_PRICE, _LIQUIDITY, _TICKS, _BITMAP = 0, 4, 5, 6
_PAIR_SLOTS = range(12)


async def stored_spot(node: MirrorNode, pool: Pool, head: Head) -> PoolState:
    """The state with an empty tick window."""
    if pool.version == 2:
        return await _reserves(node, pool, head)
    slots = await node.storage(Address(pool.id), (_PRICE, _LIQUIDITY), head.consensus_ns)
    price, tick = slots[_PRICE] % 2**160, _signed(slots[_PRICE] >> 160, 24)
    fits = MIN_TICK <= tick < MAX_TICK and sqrt_price_at_tick(tick) <= price <= sqrt_price_at_tick(tick + 1)
    if not fits or slots[_LIQUIDITY] >> 128:
        raise _misfit(node, pool)
    return Concentrated(pool, head.number, price, tick, slots[_LIQUIDITY], pool.fee, 0, (), 0, -1)


async def stored_ticks(node: MirrorNode, spot: Concentrated, words: range, head: Head) -> list[Tick]:
    """The price and the liquidity are read along, to show that the storage is that of the spot's block."""
    pool, address = spot.pool, Address(spot.pool.id)
    bitmaps = {word: _entry(word, _BITMAP) for word in words}
    slots = await node.storage(address, (_PRICE, _LIQUIDITY, *bitmaps.values()), head.consensus_ns)
    if (slots[_PRICE] % 2**160, slots[_LIQUIDITY]) != (spot.sqrt_price_x96, spot.liquidity):
        raise _misfit(node, pool)
    found = (tick for word, slot in bitmaps.items() for tick in windows.ticks_in(pool, word, slots[slot]))
    entries = {tick: _entry(tick, _TICKS) for tick in found}
    values = await node.storage(address, [*entries.values()], head.consensus_ns)
    ticks = [(tick, _signed(values[at] >> 128, 128), values[at] % 2**128) for tick, at in entries.items()]
    if not all(gross and abs(net) <= gross for _, net, gross in ticks):
        raise _misfit(node, pool)
    return ticks


async def _reserves(node: MirrorNode, pool: Pool, head: Head) -> Reserves:
    """The reserves share a slot with their time. It follows those of the two tokens and the pair's own."""
    slots = await node.storage(Address(pool.id), _PAIR_SLOTS, head.consensus_ns)
    values, tokens = [slots[slot] for slot in _PAIR_SLOTS], [int(pool.token0, 16), int(pool.token1, 16)]
    for slot in _PAIR_SLOTS:
        if values[slot : slot + 2] == tokens:
            packed = next((value for value in values[slot + 2 : slot + 4] if value >> 224), 0)
            return Reserves(pool, head.number, packed % 2**112, (packed >> 112) % 2**112)
    raise _misfit(node, pool)


def _entry(key: int, mapping: int) -> int:
    return int.from_bytes(keccak(key.to_bytes(32, signed=True) + mapping.to_bytes(32)))


def _signed(word: int, bits: int) -> int:
    half = 1 << bits - 1
    return (word + half) % (2 * half) - half


def _misfit(node: MirrorNode, pool: Pool) -> SwapgateError:
    message = f"The {node.chain.name} mirror node's storage of {pool.id} is not that of the pool as it is."
    return SwapgateError(Code.UPSTREAM_UNAVAILABLE, message)
