"""Looks for one log in a range of blocks, a few requests at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from swapgate.core.addresses import Address
from swapgate.nodes.evm import EvmNode
from swapgate.protocols.abi import Log, to_hex
from swapgate_router.evm.log_search import LogSearch

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class FoundLog(Generic[T]):
    """What was read from a log, and where the log is."""

    value: T
    tx_hash: str
    block_number: int


class LogScan:
    """A search for logs that can be resumed. `next_block` is the first that has not been searched."""

    def __init__(
        self, node: EvmNode, address: Address, topics: Sequence[bytes | None], next_block: int
    ) -> None:
        self.next_block = next_block
        self._search = LogSearch(node, address, [topic and to_hex(topic) for topic in topics])

    async def find(self, read: Callable[[Log], T | None], last: int, requests: int) -> FoundLog[T] | None:
        """The first log of which `read` makes something. It stops after about so many requests."""
        for _ in range(requests):
            if self.next_block > last:
                break
            logs, following = await self._search.stretch(self.next_block, last)
            for log in logs:
                if (value := read(log)) is not None:
                    return FoundLog(value, log.tx_hash, log.block_number)
            self.next_block = following
        return None
