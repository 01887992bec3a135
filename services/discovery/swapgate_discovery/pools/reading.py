"""Reads pool state at one block. A read that fails is an error, never a missing pool or a zero."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from swapgate.core.addresses import Address
from swapgate.core.errors import Code, SwapgateError
from swapgate.nodes.evm import EvmNode, Header
from swapgate.protocols import erc20, v2_pair, v3_pool, v4_pool
from swapgate.protocols.abi import Read
from swapgate.protocols.pools import Concentrated, Pool, PoolState, Reserves
from swapgate_discovery.pools import windows

_NO_CODE = ()


class PoolReader:
    """Reads pools' prices, ticks and balances, all at one block."""

    def __init__(self, node: EvmNode, head: Header) -> None:
        self._node = node
        self._head = head
        self._view = node.chain.contracts.v4_state_view

    async def existing(self, pools: Sequence[Pool]) -> list[Pool]:
        prices = await self._read([_or_no_code(self._price(pool)) for pool in pools])
        return [pool for pool, price in zip(pools, prices, strict=True) if _exists(pool, price)]

    async def spots(self, pools: Sequence[Pool]) -> list[PoolState]:
        """The state of those pools that exist, with empty tick windows."""
        reads = [self._price(pool) for pool in pools]
        reads += [self._liquidity(pool) for pool in pools if pool.version != 2]
        answers = await self._read(list(map(_or_no_code, reads)))
        liquidities, block = iter(answers[len(pools) :]), self._head.number
        states: list[PoolState] = []
        for pool, price in zip(pools, answers, strict=False):
            liquidity = 0 if pool.version == 2 else next(liquidities)
            if not _exists(pool, price):
                continue
            if pool.version == 2:
                states.append(Reserves(pool, block, *price))
            else:
                root, tick, protocol_fee, lp_fee = price if pool.version == 4 else (*price, 0, pool.fee)
                states.append(
                    Concentrated(pool, block, root, tick, liquidity, lp_fee, protocol_fee, (), 0, -1)
                )
        return states

    async def initialized(self, wanted: Sequence[tuple[Pool, Sequence[int]]]) -> list[list[int]]:
        """For each pool, the initialized ticks in the given bitmap words."""
        bitmaps = iter(await self._read([self._bitmap(pool, w) for pool, words in wanted for w in words]))
        return [
            [t for w in words for t in windows.ticks_in(pool, w, next(bitmaps))] for pool, words in wanted
        ]

    async def with_windows(self, wanted: Sequence[tuple[Concentrated, range]]) -> list[Concentrated]:
        """Give each state that window. Only the words that it lacks are read."""
        lacking = [(s.pool, [w for w in words if w not in windows.loaded(s)]) for s, words in wanted]
        found = await self.initialized(lacking)
        reads = [self._tick(pool, t) for (pool, _), ticks in zip(lacking, found, strict=True) for t in ticks]
        answers, states = iter(await self._read(reads)), []
        for (state, words), indexes in zip(wanted, found, strict=True):
            lower, upper = windows.bounds(state.pool, words)
            ticks = [(index, net, gross) for index, (gross, net) in zip(indexes, answers, strict=False)]
            ticks += [tick for tick in state.ticks if lower <= tick[0] <= upper]
            states.append(replace(state, ticks=tuple(sorted(ticks)), window_lower=lower, window_upper=upper))
        return states

    async def balances(self, holdings: Sequence[tuple[Address, Pool]]) -> list[int]:
        """How much of each token its V3 pool holds."""
        return await self._read([erc20.BALANCE_OF.read(token, pool.id) for token, pool in holdings])

    async def _read(self, reads: Sequence[Read[Any]]) -> list[Any]:
        answers = await self._node.read_many(reads, self._head)
        if None in answers:
            message = (
                f"The {self._node.chain.name} node failed a read of pool state. "
                "Check its gas cap for eth_call, and the chain's contract addresses."
            )
            raise SwapgateError(Code.UPSTREAM_UNAVAILABLE, message)
        return answers

    def _price(self, pool: Pool) -> Read[Any]:
        if pool.version == 2:
            return v2_pair.reserves(pool)
        return v3_pool.slot0(pool) if pool.version == 3 else v4_pool.slot0(self._view, pool)

    def _liquidity(self, pool: Pool) -> Read[Any]:
        return v3_pool.liquidity(pool) if pool.version == 3 else v4_pool.liquidity(self._view, pool)

    def _bitmap(self, pool: Pool, word: int) -> Read[Any]:
        return v3_pool.bitmap(pool, word) if pool.version == 3 else v4_pool.bitmap(self._view, pool, word)

    def _tick(self, pool: Pool, index: int) -> Read[Any]:
        return v3_pool.tick(pool, index) if pool.version == 3 else v4_pool.tick(self._view, pool, index)


def has_price(state: PoolState) -> bool:
    """False for a V2 pair that was never funded, and for a V3 pool that is not yet initialized."""
    return bool(state.reserve0 and state.reserve1 if isinstance(state, Reserves) else state.sqrt_price_x96)


def _or_no_code(read: Read[Any]) -> Read[Any]:
    """A call to an address with no code succeeds with no data, which tells it from a call that failed."""
    return Read(read.to, read.data, lambda data: read.parse(data) if data else _NO_CODE)


def _exists(pool: Pool, price: tuple[int, ...]) -> bool:
    return price != _NO_CODE and (pool.version != 4 or price[0] != 0)
