"""The orders that the Trading API cannot give: exclusive Dutch with the caller's times, and Priority."""

import math
import secrets
import time

from swapgate.nodes.evm import EvmNode
from swapgate.protocols.uniswapx_orders import (
    NOBODY,
    DutchInput,
    DutchOutput,
    ExclusiveDutchOrder,
    OrderInfo,
    PriorityInput,
    PriorityOrder,
    PriorityOutput,
)
from swapgate_router.routing.route import Quote
from swapgate_router.venues.swaps import SwapSpec
from swapgate_router.venues.uniswapx.records import OrderOptions

_SWAP_DECAY_SECONDS = 60
_BLOCKS_AT_THE_FLOOR = 2
_NOTICE_SECONDS = 10
"""Until a Priority auction opens by itself. The cosigner opens it sooner, once fillers have heard of it."""
_MPS_PER_WEI = 1


def dutch_order(spec: SwapSpec, quote: Quote, options: OrderOptions) -> ExclusiveDutchOrder:
    """It decays from the quoted amounts to the quote's limit, and is open to every filler."""
    trade, chain, now = quote.trade, quote.trade.chain, int(time.time())
    if options.type:
        start, end = options.decay or (0, spec.seconds)
        seconds = end + math.ceil(_BLOCKS_AT_THE_FLOOR * chain.block_seconds)
    else:
        start, end, seconds = 0, min(_SWAP_DECAY_SECONDS, (spec.seconds + 1) // 2), spec.seconds
    sold = DutchInput(trade.token_in.address, quote.amount_in, quote.max_in)
    best = quote.amount_out if trade.exact_in else quote.min_out
    bought = DutchOutput(trade.token_out.address, best, quote.min_out, spec.recipient)
    info = OrderInfo(chain.reactors["dutch"], spec.wallet, _nonce(), now + seconds)
    return ExclusiveDutchOrder(info, now + start, now + end, NOBODY, 0, sold, (bought,))


async def priority_order(spec: SwapSpec, quote: Quote, node: EvmNode) -> PriorityOrder:
    """The loose side starts at the quote's limit, and improves with the filler's priority fee."""
    trade, chain, deadline = quote.trade, quote.trade.chain, int(time.time()) + spec.seconds
    head = await node.header()
    mps_in, mps_out = (0, _MPS_PER_WEI) if trade.exact_in else (_MPS_PER_WEI, 0)
    return PriorityOrder(
        OrderInfo(chain.reactors["priority"], spec.wallet, _nonce(), deadline),
        cosigner=next(iter(chain.cosigners), NOBODY),
        auction_start_block=head.number + math.ceil(_NOTICE_SECONDS / chain.block_seconds),
        baseline_priority_fee_wei=0,
        input=PriorityInput(trade.token_in.address, quote.max_in, mps_in),
        outputs=(PriorityOutput(trade.token_out.address, quote.min_out, mps_out, spec.recipient),),
    )


def _nonce() -> int:
    """Random, so that it meets no nonce that the Trading API or another program hands out."""
    return secrets.randbits(256)
