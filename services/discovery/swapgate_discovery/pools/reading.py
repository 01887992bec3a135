"""Reads pool state at one block. A read that fails is an error, never a missing pool or a zero."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from swapgate.core.addresses import Address
from swapgate.core.errors import Code, SwapgateError
from swapgate.nodes.evm import EvmNode
from swapgate.nodes.evm_records import Header
from swapgate.nodes.view import BlockTime
from swapgate.protocols import canonical, v2_pair, v3_pool, v4_pool
from swapgate.protocols.abi import Read
from swapgate.protocols.pools import Concentrated, Pool, PoolState, Reserves

READS_A_REQUEST = 980
"""What fits one call, with room for the reads that tell the block and the rollup's data fee."""

_TICK_FIELDS = ("uint128", "int128", "uint256", "uint256")
_NO_CODE = ()


class PoolReader:
    """Reads pools' prices and ticks, all at one block.

    Given none, it takes the latest: its first request tells the block, and the others are pinned to it.
    """

    def __init__(self, node: EvmNode, block: BlockTime | None = None, *, newest: bool = False) -> None:
        self._node = node
        self._block = block
        self._newest = newest
        self.may_move = not (block or newest)
        self._view = node.chain.contracts.v4_state_view

    @property
    def block(self) -> BlockTime:
        assert self._block, "nothing has been read yet"
        return self._block

    def move(self) -> None:
        """Take the latest block anew. What has been read until now must not be mixed with what follows."""
        assert self.may_move
        self._block = None

    async def read(self, reads: Sequence[Read[Any]], optional: Sequence[Read[Any]] = ()) -> list[Any]:
        """The answers to `reads`, then those to the `optional` ones, which are None where they fail."""
        node, both = self._node, [*reads, *optional]
        if block := self._block:
            answers = await node.read_many(both, block if isinstance(block, Header) else block.number)
        else:
            answers, self._block = await node.read_latest(both, newest=self._newest)
            if error := node.view.staleness(self._block):
                raise error
        if None in answers[: len(reads)]:
            message = (
                f"The {node.chain.name} node failed a read of pool state. "
                "Check its gas cap for eth_call, and the chain's contract addresses."
            )
            raise SwapgateError(Code.UPSTREAM_UNAVAILABLE, message)
        return answers

    async def existing(self, pools: Sequence[Pool]) -> list[Pool]:
        prices = await self.read([*map(self.price, pools)]) if pools else []
        return [pool for pool, price in zip(pools, prices, strict=True) if spot(pool, 0, price, 0)]

    async def spots(self, pools: Sequence[Pool]) -> list[PoolState]:
        """The state of those pools that exist, with empty tick windows."""
        reads = [*map(self.price, pools), *(self.liquidity(pool) for pool in pools if pool.version != 2)]
        answers = await self.read(reads)
        liquidities = iter(answers[len(pools) :])
        found = (
            spot(pool, self.block.number, price, 0 if pool.version == 2 else next(liquidities))
            for pool, price in zip(pools, answers, strict=False)
        )
        return [state for state in found if state]

    def price(self, pool: Pool) -> Read[Any]:
        """For `spot`."""
        if pool.version == 2:
            return _or_no_code(v2_pair.reserves(pool))
        return _or_no_code(v3_pool.slot0(pool)) if pool.version == 3 else v4_pool.slot0(self._view, pool)

    def liquidity(self, pool: Pool) -> Read[Any]:
        if pool.version == 3:
            return _or_no_code(v3_pool.liquidity(pool))
        return v4_pool.liquidity(self._view, pool)

    def bitmap(self, pool: Pool, word: int) -> Read[Any]:
        if pool.version == 3:
            return _or_no_code(v3_pool.bitmap(pool, word))
        return v4_pool.bitmap(self._view, pool, word)

    def tick(self, pool: Pool, index: int) -> Read[Any]:
        """(liquidityGross, liquidityNet, feeGrowthOutside0X128, feeGrowthOutside1X128)."""
        return _tick(self._view, pool, index)


def spot(pool: Pool, block: int, price: tuple[int, ...], liquidity: int) -> PoolState | None:
    """A state with an empty tick window, from the answer to `PoolReader.price`. None if there is no pool."""
    if price == _NO_CODE or (pool.version == 4 and not price[0]):
        return None
    if pool.version == 2:
        return Reserves(pool, block, *price)
    root, tick, protocol_fee, lp_fee = price if pool.version == 4 else (*price, 0, pool.fee)
    return Concentrated(pool, block, root, tick, liquidity, lp_fee, protocol_fee, (), 0, -1)


def has_price(state: PoolState) -> bool:
    """False for a V2 pair that was never funded, and for a V3 pool that is not yet initialized."""
    return bool(state.reserve0 and state.reserve1 if isinstance(state, Reserves) else state.sqrt_price_x96)


@lru_cache(maxsize=4096)
def _tick(view: Address, pool: Pool, index: int) -> Read[Any]:
    """Each quote asks for hundreds of the same ticks. V3's and V4's answers begin alike."""
    call = v3_pool.tick(pool, index) if pool.version == 3 else v4_pool.tick(view, pool, index)
    read = Read(call.to, call.data, lambda data: canonical.decode(_TICK_FIELDS, data, len(data)))
    return _or_no_code(read) if pool.version == 3 else read


def _or_no_code(read: Read[Any]) -> Read[Any]:
    """A call to an address with no code succeeds with no data, which tells it from a call that failed."""
    return Read(read.to, read.data, lambda data: read.parse(data) if data else _NO_CODE)
