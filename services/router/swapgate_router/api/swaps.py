"""GetQuote, WatchQuote, ExecuteSwap and BuildSwap."""

from collections.abc import AsyncGenerator, Awaitable, Callable, Hashable
from dataclasses import replace
from typing import Any

from swapgate.core.addresses import Address, checksummed, parse_address
from swapgate.core.amounts import BPS, Measure, is_max, parse_asked
from swapgate.core.errors import Code, SwapgateError
from swapgate.runtime.correlation import current_cause
from swapgate.runtime.guard import current_caller
from swapgate.runtime.messages import amount_message
from swapgate.v1 import swap_pb2, trade_pb2
from swapgate_router.api.allowances import read_signed_permit, typed_data_message
from swapgate_router.api.amounts import read_limits
from swapgate_router.api.quotes import NewQuoteMessage, hints_message, insight_message, quote_message
from swapgate_router.api.records import swap_reply
from swapgate_router.api.trades import read_trade, trade_fields
from swapgate_router.api.writes import read_seconds, require_placed, submit
from swapgate_router.chains.adapter import Feature
from swapgate_router.chains.evm import read_recipient
from swapgate_router.fleet.quote_ids import QuotedTerms
from swapgate_router.model.operation import Operation
from swapgate_router.model.plan import DEFAULT_SECONDS, SwapTerms
from swapgate_router.model.step import FailedTry
from swapgate_router.pipeline.pipeline import WriteCall
from swapgate_router.router import Router
from swapgate_router.routing.route import AnyChain, Quote, Trade
from swapgate_router.signer_client import call_fields
from swapgate_router.venues.pools.unsigned import build_unsigned
from swapgate_router.venues.swaps import SwapSpec
from swapgate_router.venues.uniswapx.records import placement_of

_LONGEST_WALLET = 256  # beyond any name; the text is kept as a key
_DRIFT_BPS = 200  # of what `$100` or `50%` comes to, between a quote and its swap

SwapRequest = swap_pb2.ExecuteSwapRequest | swap_pb2.BuildSwapRequest


async def get_quote(router: Router, request: trade_pb2.GetQuoteRequest) -> trade_pb2.GetQuoteResponse:
    trade = await read_trade(router, request, to_quote=True)
    quote = await router.chains[trade.chain.name].quote(router.signer, request.wallet, trade)
    return hinted(router, quote, request.wallet)


async def watch_quote(
    router: Router, request: swap_pb2.WatchQuoteRequest
) -> AsyncGenerator[swap_pb2.WatchQuoteResponse, None]:
    trade = by_pools(await read_trade(router, request, to_quote=True), "WatchQuote")
    with router.streams.holding((current_caller().name, current_cause().agent), trade):
        async for quote in router.chains[trade.chain.name].watch(trade):
            message = hinted(router, quote, request.wallet)
            yield swap_pb2.WatchQuoteResponse.FromString(message.SerializeToString())


async def execute_swap(
    router: Router, request: swap_pb2.ExecuteSwapRequest, call: WriteCall, follows: tuple[FailedTry, ...] = ()
) -> swap_pb2.ExecuteSwapResponse:
    """A swap that `follows` failed tries takes our own route, whose call can check that they still have."""

    async def prepare() -> Operation:
        spec = await _read_spec(router, request, sender=None)
        if router.memory:
            for wallet in {request.wallet, ""}:  # so that the next quote has its hints
                router.memory.wallet_at_hand(*_asker(router, spec.trade, wallet), spec.trade)
            is_default = not request.HasField("slippage_bps") and not request.quote_id.strip()
            spec = replace(spec, advice=await router.memory.consult(spec.wallet, spec.trade, is_default))
        spec = replace(spec, own_route=spec.own_route or bool(follows))
        operation = await router.chains[spec.trade.chain.name].swap(spec)
        operation.follows = follows
        return operation

    def is_refused(operation: Operation) -> bool:
        return (placement := placement_of(operation)) is not None and placement.refused

    operation = await submit(router, request, call, prepare, is_refused)
    require_placed(operation)
    reply = swap_reply(operation, router.settings)
    if advice := operation.plan.advice:
        context = reply.memory_context
        context.episodes_retrieved = advice.episodes
        context.episode_stored = router.memory is not None and await router.memory.has_stored(operation)
        if operation.plan.is_tightened:
            context.insights_applied.extend(map(insight_message, advice.grounds))
            context.adjustments.add(field="slippage_bps", before=advice.asked_bps, after=advice.slippage_bps)
    return reply


async def build_swap(router: Router, request: swap_pb2.BuildSwapRequest) -> swap_pb2.BuildSwapResponse:
    sender = parse_address(request.sender, "sender") if request.sender.strip() else None
    signed = read_signed_permit(request.permit_data, request.permit_signature)
    spec = await _read_spec(router, request, sender)
    by_pools(spec.trade, "BuildSwap")
    quote, plan = await router.selector.plan(spec)
    chain, terms = spec.trade.chain, plan.terms
    assert isinstance(terms, SwapTerms)
    lane = router.networks.lane_to_read(chain, spec.wallet)
    built = await build_unsigned(plan, lane, router.networks.simulator(chain), signed)
    quote = router.quoter.keep(replace(quote, limit=terms.limit))  # its id holds to the limit that is shown
    reply = swap_pb2.BuildSwapResponse(
        quote=quote_message(quote, has_permits=True),
        transactions=[
            swap_pb2.UnsignedTransaction(name=name, to=checksummed(tx.to), **call_fields(tx))
            for name, tx in built.transactions
        ],
        permit_data=typed_data_message(built.permit, chain) if built.permit else None,
    )
    reply.quote.quote_id = router.quote_ids.id_of(quote)
    if built.simulated:
        reply.simulation.token_in.CopyFrom(amount_message(terms.token_in, -built.simulated.changes[0]))
        reply.simulation.token_out.CopyFrom(amount_message(terms.token_out, built.simulated.changes[1]))
    return reply


def hinted(
    router: Router, quote: Quote[AnyChain], wallet: str, new: NewQuoteMessage = trade_pb2.GetQuoteResponse
) -> trade_pb2.GetQuoteResponse:
    adapter = router.chains[quote.trade.chain.name]
    message = quote_message(quote, Feature.PERMITS not in adapter.lacks, new)
    message.quote_id = router.quote_ids.id_of(quote)
    if memory := router.memory:
        hints = memory.hints(quote, *_asker(router, quote.trade, wallet))
        vpin = router.quoter.vpin(quote)
        message.memory_hints.CopyFrom(hints_message(hints, vpin, memory.settings.vpin_threshold))
    return message


def _asker(
    router: Router, trade: Trade[AnyChain], wallet: str
) -> tuple[Hashable, Callable[[], Awaitable[Address]]]:
    """Memory's key for a caller who names this wallet, and the way to its address."""
    adapter, wallet = router.chains[trade.chain.name], wallet.strip()[:_LONGEST_WALLET]

    async def payer() -> Address:
        return (await adapter.wallet(router.signer, wallet)).address

    return (current_caller().wallets, adapter.chain.name, wallet), payer


def by_pools(trade: Trade, rpc: str) -> Trade:
    if trade.gasless:
        message = f"routing_preference: {rpc} has no UniswapX orders. Use GetQuote and ExecuteSwap for those."
        raise SwapgateError(Code.INVALID_ARGUMENT, message)
    return trade


async def _read_spec(router: Router, request: SwapRequest, sender: Address | None) -> SwapSpec[Any]:
    seconds = read_seconds(request, "deadline_seconds", DEFAULT_SECONDS)
    if quote_id := request.quote_id.strip():
        terms, kept = router.quote_ids.recall(quote_id)
        trade = kept.trade if kept else await _quoted_elsewhere(router, terms)
        if matches := trade.substring_matches:
            raise matches[0].refusal
        if isinstance(request, swap_pb2.BuildSwapRequest):
            router.chains[trade.chain.name].require(Feature.UNSIGNED_SWAPS)
        await _require_same_trade(router, request, trade, sender)
        limit, quote, own_route = terms.limit, kept.offered if kept else None, terms.is_own_route
    else:
        trade, limit, quote, own_route = await read_trade(router, request, sender), None, None, False
    limits = read_limits(request, trade)
    if sender:
        payer, payee = sender, read_recipient(trade.chain, request.recipient) or sender
    else:
        adapter = router.chains[trade.chain.name]
        payer, payee = await adapter.parties(router.signer, request.wallet, request.recipient)
    deadline_given = request.HasField("deadline_seconds")
    return SwapSpec(
        trade, payer, payee, seconds, request.skip_simulation, limit, quote, deadline_given, own_route
    ).within(limits)


async def _quoted_elsewhere(router: Router, terms: QuotedTerms) -> Trade[Any]:
    if terms.is_by_substring:
        message = (
            "That quote named a token by a part of its name. Quote again by its whole symbol or address."
        )
        raise SwapgateError(Code.TOKEN_NOT_FOUND, message)
    chain = router.chain(str(terms.chain_id)).chain
    tokens = [await router.quoter.resolve(chain, address) for address in (terms.token_in, terms.token_out)]
    return Trade(
        chain,
        tokens[0],
        tokens[1],
        terms.amount,
        terms.exact_in,
        terms.slippage_bps,
        terms.versions,
        terms.gasless,
    )


async def _require_same_trade(
    router: Router, request: SwapRequest, quoted: Trade, sender: Address | None
) -> None:
    """Fields beside a quote id may repeat the quote. One that contradicts it must not be ignored."""
    if not (given := trade_fields(request)):
        return
    exact = quoted.token_in if quoted.exact_in else quoted.token_out
    as_quoted: dict[str, Any] = {
        "token_in": quoted.token_in.address,
        "token_out": quoted.token_out.address,
        "amount": amount_message(exact, quoted.amount).amount,
        "chain": quoted.chain.name,
        "trade_type": trade_pb2.TRADE_TYPE_EXACT_IN if quoted.exact_in else trade_pb2.TRADE_TYPE_EXACT_OUT,
        "slippage_bps": quoted.slippage_bps,
    }
    asked = await read_trade(
        router, trade_pb2.GetQuoteRequest(**as_quoted | given, wallet=request.wallet), sender
    )
    if "routing_preference" not in given:
        asked = replace(asked, versions=quoted.versions, gasless=quoted.gasless)
    if "amount" in given and not is_max(request.amount):
        drifts = parse_asked(request.amount).measure is not Measure.TOKENS
        if drifts and abs(asked.amount - quoted.amount) * BPS <= quoted.amount * _DRIFT_BPS:
            asked = replace(asked, amount=quoted.amount)
    if asked != quoted:
        message = "The fields beside quote_id describe another trade than that quote. Send one or the other."
        raise SwapgateError(Code.INVALID_ARGUMENT, message)
