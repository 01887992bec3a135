"""Reads a range of blocks' logs within whatever limits a node sets, and finds the blocks of a moment."""

from collections.abc import Sequence
from typing import Any

from swapgate.core.addresses import Address
from swapgate.nodes.evm import EvmNode, Header
from swapgate.nodes.jsonrpc import NodeError
from swapgate.protocols.abi import Log

_SPANS = (10_000, 2000, 500, 50, 10, 5, 1)
"""Nodes cap the range of eth_getLogs at about these, in words that differ too much to be worth reading."""
_NEAR_BLOCKS = 10

WIDEST_SPAN = _SPANS[0]


class LogSearch:
    """On a node with no eth_getLogs it reads each block's receipts, so callers get other logs too."""

    def __init__(self, node: EvmNode, address: Address | Sequence[Address], topics: Sequence[Any]) -> None:
        self._node = node
        self._filter = {"address": address, "topics": topics}
        self._span = 0

    async def stretch(self, first: int, last: int) -> tuple[list[Log], int]:
        """The logs from `first` to as near `last` as one request reaches, and the block after those."""
        for span in _SPANS[self._span :]:
            end = min(last, first + span - 1)
            try:
                query = self._filter | {"fromBlock": hex(first), "toBlock": hex(end)}
                return await self._node.logs(query), end + 1
            except NodeError:
                self._span += 1
        try:
            return await self._node.block_logs(first), first + 1
        except NodeError:
            self._span = 0
            raise


async def blocks_around(node: EvmNode, moment: int, low: int, head: Header) -> tuple[int, int]:
    """Two blocks close together: none before the first, and all after the second, are later than `moment`."""
    high = head.number
    while head.timestamp > moment and high - low > _NEAR_BLOCKS:
        middle = (low + high) // 2
        is_late = (await node.header(middle)).timestamp > moment
        low, high = (low, middle) if is_late else (middle, high)
    return (low, high) if head.timestamp > moment else (high, high)
