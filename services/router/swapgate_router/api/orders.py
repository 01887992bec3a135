"""SubmitUniswapXOrder and GetUniswapXOrderStatus."""

import re
from typing import Any, cast

from swapgate.core.addresses import Address, checksummed
from swapgate.core.amounts import format_units
from swapgate.core.chains import OrderType, registry
from swapgate.core.errors import Code, SwapgateError
from swapgate.protocols.abi import to_hex
from swapgate.runtime.messages import amount_message
from swapgate.v1 import order_pb2 as pb
from swapgate.v1 import trade_pb2
from swapgate_router.api.amounts import read_limits
from swapgate_router.api.records import checks_message, outcome_fields, price_text
from swapgate_router.api.trades import read_enum, read_trade, trade_fields
from swapgate_router.api.writes import read_seconds, require_placed, submit
from swapgate_router.model.operation import Operation
from swapgate_router.model.plan import DEFAULT_SECONDS, SwapTerms
from swapgate_router.pipeline.pipeline import WriteCall
from swapgate_router.router import Router
from swapgate_router.venues.swaps import SwapSpec
from swapgate_router.venues.uniswapx.records import (
    Auction,
    OrderOperation,
    OrderOptions,
    placement_of,
    type_number,
)
from swapgate_router.venues.uniswapx.status import listed_report, main_output, own_report

_PUBLIC_ORDERS = "https://api.uniswap.org/v2/orders?orderHash="
_ORDER_ID = re.compile(r"(?:0x)?([0-9a-f]{64})")


async def submit_order(
    router: Router, request: pb.SubmitUniswapXOrderRequest, call: WriteCall
) -> pb.SubmitUniswapXOrderResponse:
    async def prepare() -> Operation:
        options, seconds = _read_options(request)
        asked = trade_pb2.GetQuoteRequest(**trade_fields(request), wallet=request.wallet)
        asked.routing_preference = trade_pb2.ROUTING_PREFERENCE_UNISWAPX
        trade, wallet = await read_trade(router, asked), await router.signer.wallet(request.wallet)
        spec = SwapSpec(trade, wallet, wallet, seconds).within(read_limits(request, trade))
        plan = await router.orders.plan(spec, options)
        return OrderOperation.of(trade.chain, wallet, plan)

    def is_answered(operation: Operation) -> bool:
        placement = placement_of(operation)
        return placement is not None and bool(placement.accepted or placement.problem)

    operation = await submit(router, request, call, prepare, is_answered)
    require_placed(operation)
    return _order_reply(operation)


async def get_order_status(
    router: Router, request: pb.GetUniswapXOrderStatusRequest
) -> pb.GetUniswapXOrderStatusResponse:
    chain = router.settings.chain(request.chain)
    if not (spelt := _ORDER_ID.fullmatch(request.order_id.strip().lower())):
        raise SwapgateError(Code.INVALID_ARGUMENT, "order_id: give the order's hash, 0x and 64 hex digits.")
    order_id, node = "0x" + spelt[1], router.networks.node(chain)
    operation = await router.journal.by_reference(order_id, chain.chain_id)
    if isinstance(operation, OrderOperation):
        await _require_visible(router, operation.wallet)
        running = router.dispatcher.in_flight.get(operation.id)
        here = running and running.operation
        report = await own_report(
            node, here if isinstance(here, OrderOperation) and here.live_order else operation
        )
        if running and report.status in ("FILLED", "EXPIRED", "CANCELLED"):
            running.changed.fire()  # its driver may be in a long pause
    else:
        services: list[Any] = [router.trading_api] * router.trading_api.has_key
        services += [router.order_service] * bool(chain.order_service_url)
        report = await listed_report(node, services, order_id)
        await _require_visible(router, report.order.info.swapper)
    order = report.order
    reply = pb.GetUniswapXOrderStatusResponse(
        order_id=order_id,
        status=pb.OrderStatus.Value(f"ORDER_STATUS_{report.status}"),
        operation_id=operation.id if operation else "",
        order_type=type_number(order.type),
        deadline=min(order.info.deadline, 2**63),
        **_decay_fields(report.auction),
    )
    if settled := report.settlement:
        if operation and isinstance(terms := operation.plan.terms, SwapTerms):
            sold, bought = terms.token_in, terms.token_out
        else:
            addresses = order.input.token, main_output(order)[0]
            sold, bought = [await router.quoter.resolve(chain, address) for address in addresses]
        reply.amount_in.CopyFrom(amount_message(sold, settled.paid))
        reply.amount_out.CopyFrom(amount_message(bought, settled.received))
        reply.fill_price = price_text(reply.amount_in, reply.amount_out)
        reply.input_per_output = price_text(reply.amount_out, reply.amount_in)
        reply.fill_tx_hash, reply.filler_address = settled.tx_hash, checksummed(settled.filler)
        reply.filled_at, reply.explorer_url = settled.filled_at, chain.transaction_url(settled.tx_hash)
    if operation and (settled or not operation.is_open):
        await router.dispatcher.waits.note_seen(operation, router.asker)
    return reply


async def _require_visible(router: Router, swapper: Address) -> None:
    if not await router.signer.covers(swapper):
        raise SwapgateError(Code.NOT_FOUND, "No wallet of this token's has such an order.")


def _read_options(request: pb.SubmitUniswapXOrderRequest) -> tuple[OrderOptions, int]:
    """And the seconds that the order may last."""
    name = read_enum(request, "order_type", pb.OrderType) if request.order_type else "ORDER_TYPE_DUTCH"
    order_type = cast("OrderType", name.removeprefix("ORDER_TYPE_").lower())
    start, end = request.decay_start_seconds, read_seconds(request, "decay_end_seconds", DEFAULT_SECONDS)
    timed = request.HasField("decay_start_seconds") or request.HasField("decay_end_seconds")
    if start >= end:
        message = f"decay_start_seconds is {start}, and must be less than decay_end_seconds, which is {end}."
    elif start and order_type == "priority":
        message = "decay_start_seconds: a Priority order does not decay. Leave it out, or make a Dutch order."
    elif timed and order_type in ("dutch_v2", "dutch_v3"):
        message = f"A cosigner sets the decay of {name}. Leave the times out, or use ORDER_TYPE_DUTCH."
    else:
        return OrderOptions(order_type, (start, end) if timed else None), end
    raise SwapgateError(Code.INVALID_ARGUMENT, message)


def _order_reply(operation: Operation) -> pb.SubmitUniswapXOrderResponse:
    assert isinstance(operation, OrderOperation) and isinstance(operation.plan.terms, SwapTerms)
    planned, terms, placement = operation.plan.order, operation.plan.terms, placement_of(operation)
    outputs, auction = planned.decoded().outputs, placement.auction if placement else None
    starts = auction.start_amounts if auction else [output.start_amount for output in outputs]
    start = sum(starts[i] for i in range(len(outputs)) if outputs[i].recipient == terms.recipient)
    reply = pb.SubmitUniswapXOrderResponse(
        **outcome_fields(operation),
        **_decay_fields(auction),
        order_type=type_number(planned.type),
        token_in=amount_message(terms.token_in, terms.max_in),
        token_out=amount_message(terms.token_out, terms.amount_out),
        start_amount=format_units(start, terms.token_out.decimals),
        end_amount=format_units(terms.min_out, terms.token_out.decimals),
        deadline=operation.plan.deadline,
        safety_checks=checks_message(operation),
        approval_id=operation.approval_id,
    )
    if (step := operation.order_step) and step.signature:
        reply.order_id, reply.signature = planned.id, to_hex(step.signature)
        if planned.api_quote and operation.chain in registry():
            reply.status_url = _PUBLIC_ORDERS + planned.id
    return reply


def _decay_fields(auction: Auction | None) -> dict[str, Any]:
    return {"decay_start_time": auction.decay_start, "decay_end_time": auction.decay_end} if auction else {}
