"""View calls through a mirror node, which throttles by the gas that they ask for."""

import asyncio
from typing import TypeVar

from swapgate.core.errors import Code, SwapgateError
from swapgate.nodes.mirror_http import MirrorRefusal
from swapgate.nodes.mirror_node import MirrorNode
from swapgate.protocols.abi import Read

T = TypeVar("T")

_GAS = 150_000  # the default is 15 million
_LAG_PAUSES_SECONDS = (0, 0, 0.1, 0.2, 0.4, 0.8, 1.5, 2)


async def read_call(node: MirrorNode, read: Read[T], block: int | str = "latest", gas: int = _GAS) -> T:
    """Behind one URL some backends lack the newest blocks. STALE_MARKET_DATA means that all tries met one."""
    for pause in _LAG_PAUSES_SECONDS:
        await asyncio.sleep(pause)
        try:
            return await node.read(read, block, gas)
        except MirrorRefusal as refusal:
            if "unknown block" not in refusal.reason.lower():
                raise
    message = f"The {node.chain.name} mirror node runs no call at its own block {block}. Try again shortly."
    raise SwapgateError(Code.STALE_MARKET_DATA, message)
