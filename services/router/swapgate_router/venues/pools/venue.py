"""Swaps through Uniswap's V2, V3 and V4 pools, and wraps and unwraps."""

import time
from dataclasses import dataclass, replace

from swapgate.core.addresses import Address
from swapgate.core.amounts import format_amount
from swapgate.core.chains import Chain
from swapgate.core.errors import Code, SwapgateError
from swapgate.nodes.evm import EvmNode, Receipt
from swapgate.protocols import erc20
from swapgate.protocols.abi import Call
from swapgate.protocols.universal_router import SENDER
from swapgate_router.evm.venue import EvmVenue
from swapgate_router.model.operation import Operation
from swapgate_router.model.plan import Advice, Plan, PlannedCall, Spend, StepName, SwapTerms
from swapgate_router.routing.calldata import swap_call
from swapgate_router.routing.quoter import Quoter
from swapgate_router.routing.route import Quote, RouteType, Trade
from swapgate_router.signer_client import OperatorApproval
from swapgate_router.venues.pools.swap_logs import swapped_amounts


@dataclass(frozen=True, slots=True)
class SwapSpec:
    """`limit` holds the swap to an earlier quote's least output or most input. `quoted` is that quote."""

    trade: Trade
    wallet: Address
    recipient: Address
    seconds: int
    skip_simulation: bool = False
    limit: int | None = None
    quoted: Quote | None = None
    deadline_given: bool = False
    advice: Advice | None = None

    def takes(self, quote: Quote) -> bool:
        """Whether the quote is the Trading API's offer to these very parties."""
        offer = quote.offer
        return offer is not None and (offer.swapper, offer.recipient) == (self.wallet, self.recipient)


class PoolVenue(EvmVenue):
    def __init__(self, quoter: Quoter) -> None:
        self._quoter = quoter

    async def plan(self, order: SwapSpec) -> tuple[Quote, Plan]:
        quote = await self._quoter.quote(order.trade, urgent=True)
        return quote, self.plan_of(order, quote)

    def plan_of(self, order: SwapSpec, quote: Quote) -> Plan:
        if order.advice and quote.routing is RouteType.CLASSIC:
            order = tightened(order, quote, order.advice.slippage_bps)
        limit, deadline = stricter_limit(quote, order.limit), int(time.time()) + order.seconds
        return swap_plan(order, quote, limit, deadline, self._call(order, quote, limit, deadline))

    async def renew(self, operation: Operation, chain: Chain, approval: OperatorApproval) -> Plan:
        return (await self.plan(approved_spec(operation, chain, approval)))[1]

    async def moved(self, operation: Operation, node: EvmNode, receipt: Receipt) -> tuple[int, ...]:
        terms = operation.plan.terms
        assert isinstance(terms, SwapTerms)
        if terms.routing is not RouteType.CLASSIC:
            return terms.amount_in, terms.amount_out
        call = operation.plan.calls[-1].call
        return swapped_amounts(node.chain, call, operation.wallet, terms, receipt.logs)

    def _call(self, order: SwapSpec, quote: Quote, limit: int, deadline: int) -> Call:
        return uniswap_call(order, quote, limit, deadline)

    def saw_block(self, chain: Chain, number: int) -> None:
        self._quoter.require_block(chain, number)


def swap_plan(order: SwapSpec, quote: Quote, limit: int, deadline: int, call: Call | None) -> Plan:
    """`call` enforces the limit. A UniswapX order has none."""
    trade = order.trade
    terms = SwapTerms(
        token_in=trade.token_in,
        token_out=trade.token_out,
        exact_in=trade.exact_in,
        amount_in=quote.amount_in,
        amount_out=quote.amount_out,
        limit=limit,
        slippage_bps=trade.slippage_bps,
        price_impact=quote.price_impact,
        versions=trade.versions,
        routing=quote.routing,
        legs=quote.legs,
        recipient=order.recipient,
        surplus=0 if trade.exact_in else quote.amount_out - trade.amount,
        source=quote.source,
        source_note=quote.note,
        impact_measured=quote.impact_measured,
    )
    pulled = quote.routing is RouteType.CLASSIC and not trade.token_in.is_native
    spender = call.to if call and pulled else None
    tokens = f"{trade.token_in.address} {trade.token_out.address}"
    return Plan(
        terms=terms,
        identity=f"swap {tokens} {trade.amount} {trade.exact_in} {order.recipient}",
        summary=_summary(terms),
        seconds=order.seconds,
        deadline=deadline,
        calls=(PlannedCall(StepName.SWAP, call, quote.gas),) if call else (),
        spend=Spend(trade.token_in, terms.max_in, spender),
        skip_simulation=order.skip_simulation,
        usd_prices=quote.usd_prices,
        advice=order.advice,
    )


def tightened(order: SwapSpec, quote: Quote, slippage_bps: int) -> SwapSpec:
    """The order with less slippage, never more. The quote is made already, and its route stays."""
    if slippage_bps >= order.trade.slippage_bps:
        return order
    trade = replace(order.trade, slippage_bps=slippage_bps)
    limit = trade.limit(quote.amount_in, quote.amount_out)
    held = order.limit if order.limit is not None and trade.meets(order.limit, limit) else limit
    return replace(order, trade=trade, limit=held)


def approved_spec(operation: Operation, chain: Chain, approval: OperatorApproval) -> SwapSpec:
    """The operation's swap, held to what the operator approved."""
    plan, terms = operation.plan, operation.plan.terms
    assert isinstance(terms, SwapTerms)
    if terms.exact_in:
        amount, limit = terms.amount_in, max(terms.limit, approval.min_in.get(terms.token_out.address, 0))
    else:
        amount = terms.min_out
        limit = min(terms.limit, approval.max_out.get(terms.token_in.address, terms.limit))
    fits = terms.amount_in <= approval.max_out.get(terms.token_in.address, 0) or not terms.exact_in
    if not fits or (limit > terms.amount_out if terms.exact_in else limit < terms.amount_in):
        limit = terms.limit  # the approval is for some other trade
    trade = Trade(
        chain, terms.token_in, terms.token_out, amount, terms.exact_in, terms.slippage_bps, terms.versions
    )
    order = SwapSpec(trade, operation.wallet, terms.recipient, plan.seconds, plan.skip_simulation, limit)
    return replace(order, advice=plan.advice)


def stricter_limit(quote: Quote, held: int | None) -> int:
    """The stricter of the quote's own limit and the one that the swap is held to."""
    if held is None:
        return quote.limit
    return max(quote.limit, held) if quote.trade.exact_in else min(quote.limit, held)


def uniswap_call(order: SwapSpec, quote: Quote, limit: int, deadline: int) -> Call:
    to_wallet = order.recipient == order.wallet
    if quote.routing is RouteType.CLASSIC:
        return swap_call(quote, limit, SENDER if to_wallet else order.recipient, deadline)
    if not to_wallet:
        raise SwapgateError(
            Code.INVALID_ARGUMENT, "recipient: a wrap or an unwrap pays only the wallet itself."
        )
    wrapped = order.trade.chain.wrapped_native.address
    if quote.routing is RouteType.WRAP:
        return erc20.DEPOSIT.call(wrapped, value=quote.amount_in)
    return erc20.WITHDRAW.call(wrapped, quote.amount_in)


def _summary(terms: SwapTerms) -> str:
    if terms.exact_in:
        return f"Swap {format_amount(terms.amount_in, terms.token_in)} for {terms.token_out.symbol}"
    return f"Swap {terms.token_in.symbol} for {format_amount(terms.min_out, terms.token_out)}"
