"""Swaps through Uniswap's V2, V3 and V4 pools, and wraps and unwraps."""

from swapgate.core.chains import Chain
from swapgate.core.errors import Code, SwapgateError
from swapgate.nodes.evm import EvmNode, Receipt
from swapgate.protocols import erc20
from swapgate.protocols.abi import Call
from swapgate.protocols.universal_router import SENDER
from swapgate_router.evm.venue import EvmVenue
from swapgate_router.model.operation import Operation
from swapgate_router.model.plan import Plan, SwapTerms
from swapgate_router.routing.calldata import swap_call
from swapgate_router.routing.quoter import Quoter
from swapgate_router.routing.route import Quote, RouteType
from swapgate_router.signer_client import OperatorApproval
from swapgate_router.venues.pools.swap_logs import swapped_amounts
from swapgate_router.venues.swaps import SwapSpec, approved_spec, own_plan


class PoolVenue(EvmVenue):
    """Swaps by our own routes."""

    def __init__(self, quoter: Quoter) -> None:
        self._quoter = quoter

    async def plan(self, spec: SwapSpec) -> tuple[Quote, Plan]:
        quote = await self._quoter.quote(spec.trade, urgent=True)
        return quote, self.plan_of(spec, quote)

    def plan_of(self, spec: SwapSpec, quote: Quote) -> Plan:
        return own_plan(spec, quote, uniswap_call)

    async def renew(self, operation: Operation, chain: Chain, approval: OperatorApproval) -> Plan:
        return (await self.plan(approved_spec(operation, chain, approval)))[1]

    async def moved(self, operation: Operation, node: EvmNode, receipt: Receipt) -> tuple[int, ...]:
        terms = operation.plan.terms
        assert isinstance(terms, SwapTerms)
        if terms.routing is not RouteType.CLASSIC:
            return terms.amount_in, terms.amount_out
        call = operation.plan.calls[-1].call
        return swapped_amounts(node.chain, call, operation.wallet, terms, receipt.logs)

    def saw_block(self, chain: Chain, number: int) -> None:
        self._quoter.require_block(chain, number)


def uniswap_call(spec: SwapSpec, quote: Quote, limit: int, deadline: int) -> Call:
    to_wallet = spec.recipient == spec.wallet
    if quote.routing is RouteType.CLASSIC:
        return swap_call(quote, limit, SENDER if to_wallet else spec.recipient, deadline)
    if not to_wallet:
        raise SwapgateError(
            Code.INVALID_ARGUMENT, "recipient: a wrap or an unwrap pays only the wallet itself."
        )
    wrapped = spec.trade.chain.wrapped_native.address
    if quote.routing is RouteType.WRAP:
        return erc20.DEPOSIT.call(wrapped, value=quote.amount_in)
    return erc20.WITHDRAW.call(wrapped, quote.amount_in)
