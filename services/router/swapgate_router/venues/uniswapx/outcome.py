"""What became of an order, from the chain alone: Permit2's nonce bitmap, and the logs that explain it."""

import time
from dataclasses import dataclass
from enum import Enum, auto

from swapgate.core.errors import Code, SwapgateError
from swapgate.nodes.evm import BlockId, EvmNode, Header, Receipt
from swapgate.protocols.abi import Event, Log, to_hex
from swapgate.protocols.uniswapx import FILL, nonce_used, order_hash, read_fill
from swapgate.protocols.uniswapx_orders import Order
from swapgate_router.evm.history import confirmed_head
from swapgate_router.evm.log_search import WIDEST_SPAN, LogSearch, blocks_around

_INVALIDATION = Event("UnorderedNonceInvalidation(address,uint256,uint256)", indexed=(0,))
_UNEXPLAINED_SECONDS = 600


class OrderOutcome(Enum):
    """What the chain shows of an order with no known fill."""

    OPEN = auto()
    EXPIRED = auto()
    CANCELLED = auto()
    UNEXPLAINED = auto()


class NotShownYet(SwapgateError):
    """The node's logs lag its state."""

    def __init__(self) -> None:
        message = "The order's nonce is used, and the node does not yet show by what."
        super().__init__(Code.UPSTREAM_UNAVAILABLE, message)


@dataclass
class OrderWatch:
    """Looks for an order's end. Its nonce was free in block `unused_at`, which rises with each look."""

    node: EvmNode
    order: Order
    unused_at: int
    _unexplained_since: float | None = None

    def __post_init__(self) -> None:
        chain = self.node.chain
        addresses = sorted({chain.contracts.permit2, self.order.info.reactor, *chain.reactors.values()})
        self._logs = LogSearch(self.node, addresses, [[to_hex(FILL.topic), to_hex(_INVALIDATION.topic)]])

    async def look(self) -> OrderOutcome | Receipt:
        """The fill's receipt, or else the order's state, at confirmation depth."""
        block = await confirmed_head(self.node)
        if not await is_used(self.node, self.order, block):
            self.unused_at = max(self.unused_at, block.number)
            return OrderOutcome.EXPIRED if block.timestamp > self.order.info.deadline else OrderOutcome.OPEN
        # A few blocks back, in case a reorg has moved the fill to one that was seen without it.
        first = max(self.unused_at - 3, 0)
        _, last = await blocks_around(self.node, self.order.info.deadline, self.unused_at, block)
        if found := await self._search(first, last, block):
            return found
        is_over = block.timestamp > self.order.info.deadline and last < block.number
        if is_over and await self._search(last + 1, min(block.number, last + WIDEST_SPAN), block):
            return OrderOutcome.EXPIRED  # its nonce was spent only later
        return self._unexplained()

    async def is_only_fill(self, block: int) -> bool:
        """Whether the block shows this order's fill, and no other for its swapper. Raises NodeError."""
        logs, _ = await self._logs.stretch(block, block)
        info, reactors = self.order.info, self.node.chain.reactors.values()
        fills = (read_fill(log) for log in logs if log.address in (info.reactor, *reactors))
        of_wallet = [fill.order_hash for fill in fills if fill and fill.swapper == info.swapper]
        return of_wallet == [order_hash(self.order)]

    def _unexplained(self) -> OrderOutcome:
        """No log is no proof: behind one URL, the node with the logs may lag the one with the state."""
        now = time.time()
        self._unexplained_since = self._unexplained_since or now
        if now > max(self._unexplained_since, self.order.info.deadline) + _UNEXPLAINED_SECONDS:
            return OrderOutcome.UNEXPLAINED
        raise NotShownYet

    async def _search(self, first: int, last: int, head: Header) -> OrderOutcome | Receipt | None:
        while first <= last:
            logs, first = await self._logs.stretch(first, last)
            if fill := next((log for log in logs if is_fill_of(self.order, log)), None):
                if receipt := await self.node.receipt(fill.tx_hash):
                    return receipt
                # The node has the Fill log but not yet its receipt. Ask again, since only the receipt may
                # end the order.
                raise NotShownYet
            if other := next(filter(self._names_the_nonce, logs), None):
                was_free = await self._was_free_until(other.block_number, head)
                return OrderOutcome.CANCELLED if was_free else None
        return None

    def _names_the_nonce(self, log: Log) -> bool:
        """Whether it is the nonce's invalidation, or the fill of an order with that nonce."""
        info, chain = self.order.info, self.node.chain
        if log.address in chain.reactors.values() and (fill := read_fill(log)):
            return (fill.swapper, fill.nonce) == (info.swapper, info.nonce)
        if log.address == chain.contracts.permit2 and _INVALIDATION.matches(log):
            owner, word, mask = _INVALIDATION.values(log)
            return (owner, word) == (info.swapper, info.nonce >> 8) and bool(mask >> (info.nonce & 255) & 1)
        return False

    async def _was_free_until(self, block: int, head: Header) -> bool:
        """Permit2 logs the invalidation of a used nonce too, and a lagging node may have hidden the fill."""
        try:
            return not await is_used(self.node, self.order, block - 1)
        except SwapgateError:
            if head.timestamp - (await self.node.header(block)).timestamp < _UNEXPLAINED_SECONDS:
                raise
            return True  # its state may be pruned for good, and logs as old as these do not lag


async def is_used(node: EvmNode, order: Order, block: BlockId | Header = "latest") -> bool:
    return await node.read(
        nonce_used(node.chain.contracts.permit2, order.info.swapper, order.info.nonce), block
    )


def is_fill_of(order: Order, log: Log) -> bool:
    fill = read_fill(log) if log.address == order.info.reactor else None
    return fill is not None and fill.order_hash == order_hash(order)
