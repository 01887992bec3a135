"""Swaps through Uniswap's V2, V3 and V4 pools, and wraps and unwraps."""

from collections.abc import Sequence
from itertools import pairwise

from swapgate.core.addresses import NATIVE, Address
from swapgate.core.chains import Chain
from swapgate.core.errors import Code, SwapgateError
from swapgate.nodes.evm import EvmNode
from swapgate.nodes.evm_records import Receipt
from swapgate.protocols import erc20
from swapgate.protocols.abi import Call, Log, to_hex
from swapgate.protocols.pool_ids import v4_pool
from swapgate.protocols.universal_router import SENDER, V4Swap, decode_execute
from swapgate.protocols.v4_actions import PoolKey, SwapPath, SwapSingle
from swapgate.protocols.v4_pool import SWAPPED
from swapgate_router.evm.history import token_gain, transfers
from swapgate_router.evm.venue import EvmVenue
from swapgate_router.model.operation import Operation
from swapgate_router.model.plan import Plan, SwapTerms
from swapgate_router.routing.calldata import swap_call
from swapgate_router.routing.ends import Traders
from swapgate_router.routing.quoter import Quoter
from swapgate_router.routing.route import Quote, RouteType
from swapgate_router.signer_client import OperatorApproval
from swapgate_router.venues.swaps import SwapSpec, approved_spec, own_plan


class PoolVenue(EvmVenue):
    """Swaps by our own routes."""

    def __init__(self, quoter: Quoter) -> None:
        self._quoter = quoter

    async def plan(self, spec: SwapSpec) -> tuple[Quote, Plan]:
        quote = await self._quote_for(spec)
        return quote, self.plan_of(spec, quote)

    async def _quote_for(self, spec: SwapSpec) -> Quote:
        return await self._quoter.quote(spec.trade, urgent=True, traders=Traders(spec.wallet, spec.recipient))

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


def swapped_amounts(
    chain: Chain, call: Call, wallet: Address, terms: SwapTerms, logs: Sequence[Log]
) -> tuple[int, int]:
    """The input that left the wallet, net of refunds, and the output that reached the recipient."""

    def gain(token: Address, owner: Address) -> int:
        return _native_gain(chain, call, logs) if token == NATIVE else token_gain(token, owner, logs)

    # Some tokens log only what is left after their tax. A taxed sale is of an exact input, and spends it all.
    paid = max(-gain(terms.token_in.address, wallet), terms.amount_in if terms.sale_tax else 0)
    return paid, gain(terms.token_out.address, terms.recipient)


def _native_gain(chain: Chain, call: Call, logs: Sequence[Log]) -> int:
    """Native payments leave no log. The router ends empty, so follow what it traded and wrapped."""
    uses_v4 = any(log.address == chain.contracts.v4_pool_manager for log in logs)
    router, native_pools = call.to, _native_pools(chain, call) if uses_v4 else set()
    gain, wrapped, wraps = 0, chain.wrapped_native.address, []
    for log in logs:
        if log.address == chain.contracts.v4_pool_manager and SWAPPED.matches(log):
            pool_id, sender, amount0, *_ = SWAPPED.values(log)
            gain += amount0 if sender == router and to_hex(pool_id) in native_pools else 0
        for event, sign in ((erc20.DEPOSITED, -1), (erc20.WITHDRAWN, 1)):
            if log.address == wrapped and event.matches(log):
                owner, amount = event.values(log)
                wraps.append(sign * amount * (owner == router))
    if not wraps:  # Arbitrum's WETH logs a mint or a burn instead
        wraps = [
            amount * (((sender, receiver) == (router, NATIVE)) - ((sender, receiver) == (NATIVE, router)))
            for sender, receiver, amount in transfers(wrapped, logs)
        ]
    return gain + sum(wraps)


def _native_pools(chain: Chain, call: Call) -> set[str]:
    """From the calldata, since a route that the Trading API reports need not be the one that it encoded."""
    version = next((v for v, router in chain.contracts.routers.items() if router == call.to), None)
    commands = decode_execute(call.data, version, len(call.data))[0] if version else ()
    keys = []
    for action in (each for command in commands if isinstance(command, V4Swap) for each in command.actions):
        if isinstance(action, SwapSingle):
            keys.append(action.key)
        elif isinstance(action, SwapPath):
            for hop, pair in zip(action.path, pairwise(action.currencies), strict=True):
                keys.append(PoolKey(min(pair), max(pair), hop.fee, hop.tick_spacing, hop.hooks))
    return {v4_pool(key) for key in keys if key.currency0 == NATIVE}
