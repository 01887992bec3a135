"""What a fill really moved, from its receipt."""

from dataclasses import dataclass

from swapgate.core.addresses import NATIVE, Address
from swapgate.nodes.concurrency import all_of
from swapgate.nodes.evm import EvmNode, Header, Receipt, quantity
from swapgate.nodes.jsonrpc import NodeError
from swapgate.protocols.uniswapx import read_fill
from swapgate.protocols.uniswapx_orders import Order, PriorityOrder, worst_case
from swapgate_router.evm.history import transfers
from swapgate_router.venues.uniswapx.outcome import OrderWatch, is_fill_of
from swapgate_router.venues.uniswapx.records import Auction

_MPS = 10**7


@dataclass(frozen=True, slots=True)
class Settlement:
    """An order's fill: who made it, when, and for what amounts."""

    tx_hash: str
    filler: Address
    filled_at: int
    paid: int
    received: int


async def read_settlement(
    node: EvmNode, order: Order, output: tuple[Address, Address], receipt: Receipt, auction: Auction | None
) -> Settlement:
    """`output` is the token and the recipient that count.

    One transaction may fill several orders. A reactor takes every input, then pays and logs each order.
    """
    info, logs, (token_out, recipient) = order.info, receipt.logs, output
    fills = {
        i: fill for i, log in enumerate(logs) if log.address == info.reactor and (fill := read_fill(log))
    }
    at = next(i for i in fills if is_fill_of(order, logs[i]))
    of_wallet = [i for i, fill in fills.items() if fill.swapper == info.swapper]
    taken = [amount for sender, _, amount in transfers(order.input.token, logs) if sender == info.swapper]
    if len(of_wallet) == 1:
        paid = sum(taken)
    else:
        paid = taken[of_wallet.index(at)] if len(taken) == len(of_wallet) else order.input.most
    block = await node.header(receipt.block_number)
    if token_out == NATIVE:
        most = _most_native(order, recipient, auction, receipt, block)
        received = await _native_output(node, order, recipient, block.number, most)
    else:
        own = logs[max((i for i in fills if i < at), default=-1) + 1 : at]
        received = sum(amount for _, payee, amount in transfers(token_out, own) if payee == recipient)
    return Settlement(receipt.tx_hash, fills[at].filler, block.timestamp, paid, received)


def _most_native(
    order: Order, recipient: Address, auction: Auction | None, receipt: Receipt, block: Header
) -> int:
    """The auction's opening amount, or what the filler's priority fee made of a Priority order's."""
    if isinstance(order, PriorityOrder):
        bid = max(receipt.gas_price - block.base_fee - order.baseline_priority_fee_wei, 0)
        tops = [-(-out.amount * (_MPS + bid * out.mps_per_priority_fee_wei) // _MPS) for out in order.outputs]
    else:
        tops = list(auction.start_amounts) if auction else [out.start_amount for out in order.outputs]
    payees = [(out.token, out.recipient) for out in order.outputs]
    return sum(top for top, payee in zip(tops, payees, strict=True) if payee == (NATIVE, recipient))


async def _native_output(node: EvmNode, order: Order, recipient: Address, block: int, most: int) -> int:
    """It leaves no log. Where the balance's rise in the block cannot be the fill's, the floor stands."""
    least = worst_case(order).least_out[NATIVE, recipient]
    try:
        if most <= least or not await OrderWatch(node, order, block).is_only_fill(block):
            return least
        before, after = await all_of(
            *(node.ask(quantity, "eth_getBalance", recipient, hex(number)) for number in (block - 1, block))
        )
    except NodeError:
        return least  # the node has pruned that block's state or logs
    return min(after - before, most) if least <= after - before < 2 * least else least
