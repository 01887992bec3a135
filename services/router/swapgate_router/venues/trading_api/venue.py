"""A swap by the Trading API's route, with its calldata held to the quote."""

import time
from dataclasses import replace

from swapgate.nodes.concurrency import all_of
from swapgate_router.evm.funds import TYPICAL_SWAP_GAS
from swapgate_router.model.plan import Plan
from swapgate_router.routing.route import Quote
from swapgate_router.signer_client import SignerClient
from swapgate_router.venues.pools.venue import uniswap_call
from swapgate_router.venues.swaps import SwapSpec, swap_plan
from swapgate_router.venues.trading_api.clients import API_ROUTER
from swapgate_router.venues.trading_api.comparer import QuoteComparer, past_limit
from swapgate_router.venues.trading_api.faults import require, unusable
from swapgate_router.venues.trading_api.transactions import enforced_limit, read_swap, require_router_call


async def api_plan(broker: QuoteComparer, signer: SignerClient, order: SwapSpec, quote: Quote) -> Plan:
    trade, chain, deadline = order.trade, order.trade.chain, int(time.time()) + order.seconds
    assert quote.offer is not None
    _, reply = await all_of(
        broker.check_approval(trade, order.wallet, quote.max_in),
        broker.if_rivalled("swap", quote, broker.api.swap(chain, quote.offer.body, deadline)),
    )
    call = read_swap(chain, order.wallet, reply or {})
    quote = replace(quote, gas=quote.gas or TYPICAL_SWAP_GAS)
    if trade.is_wrap:
        if call.to == chain.contracts.routers[API_ROUTER]:
            raise unusable("it wraps through the router, which the signer does not sign")
        require(call == uniswap_call(order, quote, quote.limit, deadline), "its call is no plain wrap")
        return swap_plan(order, quote, quote.limit, deadline, call)
    require_router_call(chain, call, deadline)
    limit = await enforced_limit(signer, quote, order.wallet, order.recipient, call)
    if order.limit is not None and not trade.meets(limit, order.limit):
        raise past_limit(trade, order.limit)
    return swap_plan(order, quote, limit, deadline, call)
