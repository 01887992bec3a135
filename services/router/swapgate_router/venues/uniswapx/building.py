"""The orders that the Trading API cannot give: exclusive Dutch with the caller's times, and Priority."""

import math
import secrets

from swapgate.core.addresses import Address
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

_BLOCKS_AT_THE_FLOOR = 2
_NOTICE_SECONDS = 10
"""Until a Priority auction opens by itself. The cosigner opens it sooner, once fillers have heard of it."""
_MPS_PER_WEI = 1


def dutch_order(
    quote: Quote, wallet: Address, recipient: Address, start: int, end: int, deadline: int | None = None
) -> ExclusiveDutchOrder:
    """From the quoted amounts at `start` to the quote's limit at `end`, open to every filler."""
    trade, chain = quote.trade, quote.trade.chain
    deadline = deadline or end + math.ceil(_BLOCKS_AT_THE_FLOOR * chain.block_seconds)
    sold = DutchInput(trade.token_in.address, quote.amount_in, quote.max_in)
    best = quote.amount_out if trade.exact_in else quote.min_out
    bought = DutchOutput(trade.token_out.address, best, quote.min_out, recipient)
    info = OrderInfo(chain.reactors["dutch"], wallet, _nonce(), deadline)
    return ExclusiveDutchOrder(info, start, end, NOBODY, 0, sold, (bought,))


def priority_order(
    quote: Quote, wallet: Address, recipient: Address, head: int, deadline: int
) -> PriorityOrder:
    """The loose side starts at the quote's limit, and improves with the filler's priority fee."""
    trade, chain = quote.trade, quote.trade.chain
    return PriorityOrder(
        OrderInfo(chain.reactors["priority"], wallet, _nonce(), deadline),
        cosigner=next(iter(chain.cosigners), NOBODY),
        auction_start_block=head + math.ceil(_NOTICE_SECONDS / chain.block_seconds),
        baseline_priority_fee_wei=0,
        input=PriorityInput(trade.token_in.address, quote.max_in, _MPS_PER_WEI * (not trade.exact_in)),
        outputs=(
            PriorityOutput(trade.token_out.address, quote.min_out, _MPS_PER_WEI * trade.exact_in, recipient),
        ),
    )


def _nonce() -> int:
    """Random, so that it meets no nonce that the Trading API or another program hands out."""
    return secrets.randbits(256)
