"""Quotes and plans an order in the escrow. The order is the server's own, encoded anew and never changed."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from swapgate.core.addresses import Address
from swapgate.core.amounts import format_amount
from swapgate.core.errors import Code, SwapgateError
from swapgate.core.tokens import Token
from swapgate.nodes.evm import EvmNode
from swapgate.nodes.evm_records import Receipt
from swapgate.protocols import open_intents
from swapgate.protocols.abi import Call, to_hex
from swapgate.protocols.open_intents import Order
from swapgate_router.evm import allowances
from swapgate_router.evm.networks import EvmNetworks
from swapgate_router.evm.wallet_code import require_takes_coins
from swapgate_router.model.plan import Plan, PlannedCall, Spend
from swapgate_router.pipeline.signing import PASSING
from swapgate_router.routing.quoter import Quoter
from swapgate_router.signer_client import OperatorApproval
from swapgate_router.venues.cross_chain import stages
from swapgate_router.venues.cross_chain.bridge import Bridge
from swapgate_router.venues.cross_chain.open_intents.order_server import (
    LEAST_FILL_SECONDS,
    OrderQuote,
    OrderRequest,
    OrderServer,
    contracts_on,
)
from swapgate_router.venues.cross_chain.records import (
    DEPOSIT,
    ChainAmount,
    EscrowOrder,
    Intent,
    IntentOperation,
    IntentPath,
    Move,
)
from swapgate_router.venues.cross_chain.request import IntentRequest, first_swap, new_intent

_MOST_MIDDLES = 4
_CLOCK_SLACK_SECONDS = 30


@dataclass
class EscrowBridge(Bridge):
    """The Open Intents path. It delivers the very token that was asked for."""

    networks: EvmNetworks
    quoter: Quoter
    server: OrderServer

    deposit_gas = 130_000

    async def intent(self, request: IntentRequest) -> Intent:
        source, destination, bought = request.source, request.destination, request.token_out
        for chain in (source, destination):
            contracts_on(chain)
        parties, tried = (request.wallet, request.recipient), list[str]()
        for middle in (None, *_middles(request)):
            try:
                moves = [await first_swap(self.quoter, request, middle)] if middle else []
            except SwapgateError as error:
                if error.code in PASSING:
                    raise
                continue
            held = moves[0].bought if moves else request.paid
            asked = OrderRequest(source, destination, held.token, bought, held.amount, *parties)
            if quote := await self.server.quote(asked):
                moves.append(Move(held, ChainAmount(destination.name, bought, quote.output)))
                intent = new_intent(request, IntentPath.OPEN_INTENTS, moves)
                _require_in_time(intent, quote.order)
                return intent
            tried += [middle.label] if middle else []
        others = f", nor for {' or '.join(tried)} after a swap" if tried else ""
        raise SwapgateError(
            Code.CROSS_CHAIN_NOT_SUPPORTED,
            f"No Open Intents solver offers {bought.label} on {destination.name} for "
            f"{format_amount(request.amount, request.token_in)} on {source.name}{others}. "
            "The amount may be too small or too large. Most solvers deal in USDC and USDT.",
        )

    async def stage(self, intent: Intent, wallet: Address, approval: OperatorApproval | None) -> Plan | None:
        if not intent.move.is_bridge:
            return None
        quote, held, node = (
            await self._quote(intent, wallet),
            intent.held,
            self.networks.named(intent.held.chain),
        )
        escrow, calls = contracts_on(node.chain).escrow, []
        if not held.token.is_native:  # an allowance that stands may be another order's, so it is set anew
            calls = await allowances.approval_calls(node, wallet, held.token.address, escrow, held.amount)
        calls.append(PlannedCall(DEPOSIT, open_intents.open_call(escrow, quote.order), self.deposit_gas))
        spend, deadline = Spend(held.token, held.amount), quote.order.fill_deadline
        plan = stages.bridging(intent, intent.recipient, quote.output, deadline, tuple(calls), spend)
        return replace(
            plan, deadline=min(plan.deadline, deadline - LEAST_FILL_SECONDS), quoted_until=quote.valid_until
        )

    async def rehearse(self, intent: Intent, wallet: Address) -> tuple[Sequence[PlannedCall], int]:
        quote = await self._quote(intent, wallet)
        return self._calls(
            contracts_on(self.networks.chain(intent.held.chain)).escrow, quote.order
        ), quote.output

    def resized(self, deposit: Call, amount: int) -> Sequence[PlannedCall]:
        order = open_intents.decode_open(deposit.data)
        return self._calls(deposit.to, replace(order, inputs=((order.inputs[0][0], amount),)))

    async def require_payable(self, intent: Intent, deposit: Call) -> None:
        node = self.networks.named(intent.wanted.chain)
        if intent.wanted.token.is_native and await node.code(intent.recipient):
            await require_takes_coins(node, intent.recipient)

    def crossing(self, operation: IntentOperation, node: EvmNode, receipt: Receipt) -> EscrowOrder | None:
        return opened_order(operation.intent, operation.plan.calls[-1].call, receipt)

    def _calls(self, escrow: Address, order: Order) -> Sequence[PlannedCall]:
        token, amount = order.inputs[0]
        call = open_intents.open_call(escrow, order)
        return stages.approved(call, Address(to_hex(token.to_bytes(20))), amount, self.deposit_gas)

    async def _quote(self, intent: Intent, wallet: Address) -> OrderQuote:
        held, wanted = intent.held, intent.wanted
        chains = self.networks.chain(held.chain), self.networks.chain(wanted.chain)
        asked = OrderRequest(*chains, held.token, wanted.token, held.amount, wallet, intent.recipient)
        if (quote := await self.server.quote(asked)) is None:
            message = (
                f"No Open Intents solver takes {format_amount(held.amount, held.token)} now. Try again later."
            )
            raise SwapgateError(Code.FILLER_NETWORK_UNAVAILABLE, message)
        stages.require_floor(intent, quote.output)
        _require_in_time(intent, quote.order)
        return quote


def opened_order(intent: Intent, call: Call, receipt: Receipt) -> EscrowOrder | None:
    """The order that the call has opened, if the escrow has logged it."""
    order = open_intents.decode_open(call.data)
    topics = open_intents.OPENED.topic, open_intents.order_id(call.to, order)
    if not any(log.address == call.to and tuple(log.topics) == topics for log in receipt.logs):
        return None
    paid = replace(intent.moves[-1].sold, amount=order.inputs[0][1])
    far_block, block = intent.blocks[intent.wanted.chain], receipt.block_number
    return EscrowOrder(order, call.to, paid, receipt.tx_hash, block, far_block, refund_from=block)


def _middles(request: IntentRequest) -> list[Token]:
    """What to swap into where no solver takes the input: the output's namesake comes first."""
    source, symbol = request.source, request.token_out.symbol
    bases = [base.token for base in source.base_tokens]
    namesakes = [token for token in (source.native, *bases, *request.listed) if token.symbol == symbol]
    tokens = {token.address: token for token in (*namesakes, *bases[1:3], bases[0], source.native)}
    usable = (each for each in tokens.values() if each.address != request.token_in.address)
    return [token for token in usable if request.lists(token)][:_MOST_MIDDLES]


def _require_in_time(intent: Intent, order: Order) -> None:
    seconds = order.fill_deadline - int(time.time())
    if intent.fill_seconds_asked and seconds > intent.fill_seconds + _CLOCK_SLACK_SECONDS:
        message = f"fill_deadline_seconds: the order server sets its own, of {seconds} s. Leave it out."
        raise SwapgateError(Code.INVALID_ARGUMENT, message)
