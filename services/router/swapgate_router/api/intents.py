"""SubmitCrossChainIntent and GetCrossChainIntentStatus."""

import asyncio
from dataclasses import replace
from fractions import Fraction
from typing import Any

from swapgate.core.addresses import Address, checksummed
from swapgate.core.amounts import format_units, parse_asked
from swapgate.core.chains import Chain
from swapgate.core.errors import Code, SwapgateError
from swapgate.core.text import quoted
from swapgate.protocols.across import FILL_SECONDS
from swapgate.runtime.messages import amount_message, read_token
from swapgate.v1 import intent_pb2 as pb
from swapgate_router.api.amounts import read_amount
from swapgate_router.api.records import (
    checks_message,
    explorer_url,
    funds_message,
    operation_message,
    outcome_fields,
)
from swapgate_router.api.trades import read_enum, read_query, read_slippage
from swapgate_router.api.writes import submit
from swapgate_router.chains.evm import read_recipient
from swapgate_router.model.operation import Operation, State
from swapgate_router.pipeline.pipeline import WriteCall
from swapgate_router.router import Router
from swapgate_router.signer_client import Party
from swapgate_router.venues.cross_chain import status
from swapgate_router.venues.cross_chain.records import IntentOperation, IntentPath
from swapgate_router.venues.cross_chain.request import IntentRequest


async def submit_intent(
    router: Router, request: pb.SubmitCrossChainIntentRequest, call: WriteCall
) -> pb.SubmitCrossChainIntentResponse:
    async def prepare() -> Operation:
        asked = await _read_intent(router, request)
        source, destination = asked.source, asked.destination
        priced = (source, asked.token_in), (source, source.native), (destination, destination.native)
        prices = await asyncio.gather(
            *(router.chains[chain.name].usd_price(token) for chain, token in priced)
        )
        known: dict[str, dict[Address, Fraction]] = {}
        for (chain, token), price in zip(priced, prices, strict=True):
            if price:
                known.setdefault(chain.name, {})[token.address] = price
        return await router.intents.begin(replace(asked, usd_prices=known))

    def is_deposited(operation: Operation) -> bool:
        return isinstance(operation, IntentOperation) and operation.intent.crossing is not None

    operation = await submit(router, request, call, prepare, is_deposited)
    assert isinstance(operation, IntentOperation)
    intent = operation.intent
    fields, last = _shared_fields(operation), intent.wanted
    if operation.state is State.SUCCESS:
        last = intent.held
    elif intent.crossing and intent.moves[-1].is_bridge:
        last = replace(last, amount=intent.crossing.output_amount)
    return pb.SubmitCrossChainIntentResponse(
        **outcome_fields(operation),
        **fields,
        token_out=amount_message(last.token, last.amount),
        tracking_url=explorer_url(router.settings, intent.paid.chain, fields["origin_tx_hash"]),
        routing=operation_message(operation).swap.routing,
        safety_checks=checks_message(replace(operation, checks_passed=intent.checks_passed)),
        approval_id=operation.approval_id,
        path_note=intent.path_note,
    )


async def get_intent_status(
    router: Router, request: pb.GetCrossChainIntentStatusRequest
) -> pb.GetCrossChainIntentStatusResponse:
    if not (intent_id := request.intent_id.strip().lower()):
        raise SwapgateError(Code.INVALID_ARGUMENT, "intent_id: give the id from SubmitCrossChainIntent.")
    operation, note = await router.journal.get(intent_id), ""
    if not isinstance(operation, IntentOperation) or not await router.signer.covers(operation.wallet):
        raise SwapgateError(Code.NOT_FOUND, f"No intent has the id {quoted(intent_id)}.")
    try:
        operation, is_current = await router.refunds.look(operation)
        if not is_current:
            note = " The search for the refund has not reached the last block: ask again."
    except SwapgateError as error:
        note = f" The chains could not be asked for news of it. {error.message}"
    if operation.is_open and (running := router.dispatcher.in_flight.get(operation.id)):
        note += f" The last fault on its way: {fault}" if (fault := running.operation.last_fault) else ""
    intent, record = operation.intent, operation_message(operation)
    reply = pb.GetCrossChainIntentStatusResponse(
        **_shared_fields(operation),
        status=pb.IntentStatus.Value(f"INTENT_STATUS_{status.status_of(operation)}"),
        operation_status=record.status,
        steps=record.steps,
        error_code=record.error_code,
    )
    reply.message += note
    if reply.status == pb.INTENT_STATUS_FILLED:
        reply.token_out.CopyFrom(amount_message(intent.held.token, intent.held.amount))
    if crossing := intent.crossing:
        reply.deposit_id, reply.refund_tx_hash = crossing.reference, crossing.refund_tx_hash
        reply.fill_tx_hash = crossing.fill_tx_hash
        reply.explorer_url = explorer_url(router.settings, intent.wanted.chain, crossing.fill_tx_hash)
        if reply.status == pb.INTENT_STATUS_EXPIRED or (crossing.is_refunded and not operation.is_open):
            reply.refund.CopyFrom(funds_message(crossing.paid, "WALLET", operation.wallet))
    if not operation.is_open:
        await router.dispatcher.waits.note_seen(operation, router.asker)
    return reply


async def _read_intent(router: Router, request: pb.SubmitCrossChainIntentRequest) -> IntentRequest:
    source = _chain(router, request.source_chain, "source_chain")
    destination = _chain(router, request.destination_chain, "destination_chain")
    if source.name == destination.name:
        message = f"Both chains are {source.name}. Use ExecuteSwap to trade on one chain."
        raise SwapgateError(Code.INVALID_ARGUMENT, message)
    if source.testnet != destination.testnet:
        message = f"No bridge joins {source.name} and {destination.name}: only one is a test network."
        raise SwapgateError(Code.CROSS_CHAIN_NOT_SUPPORTED, message)
    name = read_enum(request, "path", pb.IntentPath).removeprefix("INTENT_PATH_")
    seconds = request.fill_deadline_seconds if request.HasField("fill_deadline_seconds") else None
    if seconds is not None and not 0 < seconds <= FILL_SECONDS:
        message = f"fill_deadline_seconds: give a number of seconds from now, between 1 and {FILL_SECONDS}."
        raise SwapgateError(Code.INVALID_ARGUMENT, message, {"limit": str(FILL_SECONDS)})
    slippage_bps = read_slippage(request)
    contracts = vars(destination.open_intents).values() if destination.open_intents else ()
    recipient = read_recipient(destination, request.recipient, destination.spoke_pool, *contracts)
    asked = parse_asked(request.amount)
    sold, bought = read_query("token_in", request.token_in), read_query("token_out", request.token_out)
    token_in = await router.quoter.resolve(source, sold)
    token_out = await router.quoter.resolve(destination, bought)
    wallet = await router.signer.wallet(request.wallet)
    amount = await read_amount(router.chains[source.name], router.signer, asked, token_in, Party(wallet))
    path = IntentPath(name) if request.path else None
    parties = wallet, recipient or wallet
    policy = await router.signer.budget(wallet, source.chain_id, prices=False)
    allowed = frozenset(policy.limits.bridges), tuple(map(read_token, policy.tokens))
    return IntentRequest(
        source, destination, token_in, token_out, amount, *parties, slippage_bps, seconds, path, *allowed
    )


def _chain(router: Router, text: str, field: str) -> Chain:
    if not text.strip():
        raise SwapgateError(Code.INVALID_ARGUMENT, f"{field} is empty. Send a chain's name, alias or id.")
    bridged = {
        name: each for name, each in router.settings.chains.items() if each.spoke_pool or each.open_intents
    }
    try:
        name = router.settings.any_chain(text).name
        if name in bridged:
            return bridged[name]
        problem = f"Neither Across nor Open Intents serves {name}."
    except SwapgateError as error:
        problem = error.message.partition(" Configured chains")[0]
    served = ", ".join(bridged)
    message = f"{field}: {problem} Configured chains that can be bridged: {served or 'none'}."
    raise SwapgateError(Code.CROSS_CHAIN_NOT_SUPPORTED, message, {"chains": served})


def _shared_fields(operation: IntentOperation) -> dict[str, Any]:
    intent = operation.intent
    return {
        "intent_id": operation.id,
        "source_chain": intent.paid.chain,
        "destination_chain": intent.wanted.chain,
        "token_in": amount_message(intent.paid.token, intent.paid.amount),
        "minimum_received": format_units(intent.minimum, intent.wanted.token.decimals),
        "fill_deadline": status.fill_deadline(operation),
        "order_type": status.order_type(intent),
        "origin_tx_hash": intent.crossing.tx_hash if intent.crossing else "",
        "path": f"INTENT_PATH_{intent.path}",
        "recipient": checksummed(intent.recipient),
        "funds": funds_message(*status.whereabouts(operation)),
        "message": status.describe(operation),
    }
