"""View calls through a mirror node, which throttles by the gas that they ask for."""

from typing import TypeVar

from swapgate.nodes.mirror_node import MirrorNode
from swapgate.protocols.abi import Read

T = TypeVar("T")

_GAS = 150_000  # the default is 15 million


async def read_call(node: MirrorNode, read: Read[T], block: int | str = "latest", gas: int = _GAS) -> T:
    return await node.read(read, block, gas)
