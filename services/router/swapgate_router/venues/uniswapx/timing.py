"""When an order's auction really runs, and from what amount."""

import math
import time

from swapgate.core.chains import Chain
from swapgate.nodes.evm import Header
from swapgate.protocols.uniswapx_orders import ExclusiveDutchOrder, Order, PriorityOrder, V2DutchOrder
from swapgate_router.venues.uniswapx.records import Auction


def auction_of(order: Order, chain: Chain, head: Header | None) -> Auction | None:
    """None until a cosigner that sets the times has done so. Dutch V3 counts blocks, so it needs the head."""
    starts = tuple(output.start_amount for output in order.outputs)
    if isinstance(order, PriorityOrder):
        return Auction(0, 0, starts)
    if isinstance(order, ExclusiveDutchOrder):
        return _auction(order, order.decay_start_time, order.decay_end_time, starts)
    if not order.cosignature or head is None:
        return None
    if len(overrides := order.cosigner_data.output_overrides) == len(starts):
        starts = tuple(map(max, starts, overrides))
    if isinstance(order, V2DutchOrder):
        cosigned = order.cosigner_data
        return _auction(order, cosigned.decay_start_time, cosigned.decay_end_time, starts)
    curves = (order.input.curve, *(output.curve for output in order.outputs))
    length = max((block for curve in curves for block in curve.blocks), default=0)
    ahead = min(order.cosigner_data.decay_start_block - head.number, 2**32)
    start = max(head.timestamp, time.time() - chain.block_seconds) + ahead * chain.block_seconds
    # Rounded outwards, since on a fast chain the whole decay may take less than a second.
    return _auction(order, math.floor(start), math.ceil(start + length * chain.block_seconds), starts)


def _auction(order: Order, start: int, end: int, amounts: tuple[int, ...]) -> Auction:
    """Nothing decays past the deadline, whatever the cosigner says."""
    last = min(order.info.deadline, 2**63)
    return Auction(max(min(start, last), 0), max(min(end, last), 0), amounts)
