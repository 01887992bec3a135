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


async def api_plan(comparer: QuoteComparer, signer: SignerClient, spec: SwapSpec, quote: Quote) -> Plan:
    trade, chain, deadline = spec.trade, spec.trade.chain, int(time.time()) + spec.seconds
    assert quote.offer is not None
    _, reply = await all_of(
        comparer.check_approval(trade, spec.wallet, quote.max_in),
        comparer.if_rivalled("swap", quote, comparer.api.swap(chain, quote.offer.body, deadline)),
    )
    call = read_swap(chain, spec.wallet, reply or {})
    quote = replace(quote, gas=quote.gas or TYPICAL_SWAP_GAS)
    if trade.is_wrap:
        if call.to == chain.contracts.routers[API_ROUTER]:
            raise unusable("it wraps through the router, which the signer does not sign")
        require(call == uniswap_call(spec, quote, quote.limit, deadline), "its call is no plain wrap")
        return swap_plan(spec, quote, quote.limit, deadline, call)
    require_router_call(chain, call, deadline)
    limit = await enforced_limit(signer, quote, spec.wallet, spec.recipient, call)
    if spec.limit is not None and not trade.meets(limit, spec.limit):
        raise past_limit(trade, spec.limit)
    return swap_plan(spec, quote, limit, deadline, call)
