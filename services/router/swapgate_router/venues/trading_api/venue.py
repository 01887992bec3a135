"""Asks the Trading API and our own router at once, and plans a swap by the API's route."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import TypeVar

import structlog

from swapgate.core.addresses import Address
from swapgate.core.amounts import BPS, format_amount
from swapgate.core.errors import Code, SwapgateError
from swapgate.nodes.concurrency import all_of
from swapgate.nodes.memo import Memo
from swapgate_router.evm.funds import TYPICAL_SWAP_GAS
from swapgate_router.model.plan import Plan
from swapgate_router.routing.ends import Traders
from swapgate_router.routing.gas_scale import gas_scale
from swapgate_router.routing.quoter import Quoter
from swapgate_router.routing.refusals import TaxRefusal, own_route_only
from swapgate_router.routing.route import Quote, RouteHop, Trade
from swapgate_router.signer_client import SignerClient
from swapgate_router.venues.pools.venue import uniswap_call
from swapgate_router.venues.swaps import SwapSpec, swap_plan
from swapgate_router.venues.trading_api.clients import API_ROUTER, ApiTrade, TradingApiClient
from swapgate_router.venues.trading_api.http import AlteredAnswer, ServiceError, Throttled, require, unusable
from swapgate_router.venues.trading_api.quotes import read_quote
from swapgate_router.venues.trading_api.transactions import (
    enforced_limit,
    read_swap,
    require_own_approval,
    require_router_call,
)

log = structlog.get_logger()

T = TypeVar("T")

ANYONE = Address("0x" + "a" * 40)
"""The swapper of a quote for no wallet in particular."""

_FAILURES_BEFORE_REST = 3
_REST_SECONDS = 10
_POLICY_SECONDS = 5
_FINAL_CODES = {
    "QuoteAmountTooLowError": (Code.AMOUNT_TOO_SMALL, "finds the amount below its minimum. Trade more"),
    "NoRouteFoundError": (Code.ROUTING_ERROR, "has no route or no filler for this trade"),
    "UnsupportedTokenError": (Code.ROUTING_ERROR, "does not trade one of the tokens"),
    "UnsupportedChainError": (Code.CHAIN_NOT_SUPPORTED, "does not serve this chain"),
    "UniswapXNotSupportedOnChainError": (Code.CHAIN_NOT_SUPPORTED, "makes no UniswapX orders on this chain"),
}


@dataclass(frozen=True, slots=True)
class RivalQuotes:
    """Our own quote and the Trading API's for one trade, or why there is none."""

    ours: Quote | SwapgateError
    theirs: Quote | SwapgateError

    def best(self) -> Quote:
        """Ours on a tie. With neither, our own error says the most."""
        ours, theirs = self.ours, self.theirs
        if isinstance(theirs, SwapgateError):
            if isinstance(ours, SwapgateError):
                message = f"{ours.message} {theirs.message}"
                raise SwapgateError(ours.code, message, ours.facts, counterparts=ours.counterparts)
            return replace(ours, note=theirs.message)
        if isinstance(ours, SwapgateError) or _net(theirs) > _net(ours):
            return theirs
        return ours


class QuoteComparer:
    """Gets the Trading API's quote beside our own, and rests the API while it keeps failing."""

    def __init__(self, api: TradingApiClient, quoter: Quoter, signer: SignerClient, patience: float) -> None:
        self.api = api
        self._quoter, self._signer, self._patience = quoter, signer, patience
        self._policies: Memo[tuple[frozenset[Address], frozenset[Address]]] = Memo(seconds=_POLICY_SECONDS)
        self._failures: Counter[str] = Counter()
        self._rest_until: dict[str, float] = {}

    async def swapper(self, wallet: str, signer: SignerClient) -> Address:
        """`signer` knows the caller's wallets alone. A quote needs neither a wallet nor the signer."""
        try:
            return await asyncio.wait_for(signer.wallet(wallet), self._patience / 4)
        except (SwapgateError, TimeoutError):
            return ANYONE

    async def compare(
        self, trade: Trade, wallet: Address, recipient: Address, *, pools: bool, orders: bool, urgent: bool
    ) -> RivalQuotes:
        """Where our own route would do, the API gets only a short while, and a rest if it keeps failing."""
        began, traders = time.monotonic(), Traders(wallet, recipient)
        if pools and began < max(self._rest_until.values(), default=0):
            ours = await quote_or_error(self._quoter.quote(trade, urgent=urgent, traders=traders))
            return RivalQuotes(ours, ServiceError("Trading API", "keeps failing, and was not asked"))
        asking = asyncio.create_task(
            quote_or_error(self._ask(trade, wallet, recipient, pools, orders, urgent))
        )
        try:
            ours = await quote_or_error(self._quoter.quote(trade, urgent=urgent, traders=traders))
            if isinstance(ours, TaxRefusal):
                raise ours
            if isinstance(ours, Quote) and ours.taxed:
                return RivalQuotes(ours, own_route_only(ours.taxed))
            can_do_without = pools and isinstance(ours, Quote)
            await asyncio.wait(
                [asking], timeout=began + self._patience - time.monotonic() if can_do_without else None
            )
            late = ServiceError("Trading API", f"did not answer within {self._patience:g} s")
            theirs = asking.result() if asking.done() else late
        finally:
            asking.cancel()
        self._note_health("quote", theirs)
        if isinstance(theirs, Quote):
            self._quoter.discovery.teach(trade.chain, {hop.pool for leg in theirs.legs for hop in leg.hops})
            theirs = _in_our_terms(theirs, ours) if isinstance(ours, Quote) else theirs
            return RivalQuotes(ours, await self._marked(theirs))
        if isinstance(theirs, ServiceError) and theirs.reason in _FINAL_CODES:
            code, problem = _FINAL_CODES[theirs.reason]
            theirs = SwapgateError(code, f"The Trading API {problem}.")
        return RivalQuotes(ours, theirs)

    async def plan(self, spec: SwapSpec, quote: Quote) -> Plan:
        """A swap by the API's route, with its calldata held to the quote."""
        trade, chain, deadline = spec.trade, spec.trade.chain, int(time.time()) + spec.seconds
        assert quote.offer is not None
        _, reply = await all_of(
            self.check_approval(trade, spec.wallet, quote.max_in),
            self.if_rivalled("swap", quote, self.api.swap(chain, quote.offer.body, deadline)),
        )
        call = read_swap(chain, spec.wallet, reply or {})
        quote = replace(quote, gas=quote.gas or gas_scale(chain.name).of(TYPICAL_SWAP_GAS))
        if trade.is_wrap:
            if call.to == chain.contracts.routers[API_ROUTER]:
                raise unusable("it wraps through the router, which the signer does not sign")
            require(call == uniswap_call(spec, quote, quote.limit, deadline), "its call is no plain wrap")
            return swap_plan(spec, quote, quote.limit, deadline, call)
        require_router_call(chain, call, deadline)
        limit = await enforced_limit(self._signer, quote, spec.wallet, spec.recipient, call)
        if spec.limit is not None and not trade.meets(limit, spec.limit):
            raise _past_limit(trade, spec.limit)
        return swap_plan(spec, quote, limit, deadline, call)

    async def held_to(self, quote: Quote, limit: int | None) -> Quote:
        """The API sets its limit from the slippage, so a stricter one takes another quote with less."""
        trade, offer = quote.trade, quote.offer
        assert offer is not None
        if limit is None or trade.meets(quote.limit, limit):
            return quote
        loose = quote.amount_out if trade.exact_in else quote.amount_in
        if trade.meets(loose, limit):
            tighter = replace(trade, slippage_bps=min(abs(loose - limit) * BPS // loose, trade.slippage_bps))
            is_order = quote.routing.is_order
            again = await self._ask(tighter, offer.swapper, offer.recipient, not is_order, is_order, True)
            if trade.meets(again.limit, limit):
                return await self._marked(_in_our_terms(again, quote))
        raise _past_limit(trade, limit)

    async def check_approval(self, trade: Trade, wallet: Address, amount: int) -> None:
        """The router makes its own approval, so only an answer that contradicts the trade stops it."""
        if not trade.token_in.is_native and not trade.is_wrap:
            with suppress(ServiceError):
                reply = await self._promptly("check_approval", self.api.check_approval(trade, wallet, amount))
                require_own_approval(trade, wallet, reply)

    async def _promptly(self, kind: str, request: Awaitable[T]) -> T:
        """For a request that the trade can do without: a short wait, and a rest if it keeps failing."""
        try:
            async with self.api.http.in_time(self._patience):
                reply = await request
        except SwapgateError as error:
            self._note_health(kind, error)
            raise
        self._note_health(kind, None)
        return reply

    async def if_rivalled(self, kind: str, quote: Quote, request: Awaitable[T]) -> T:
        """Wait only briefly where we have a route of our own, which the impact was measured against."""
        return await (self._promptly(kind, request) if quote.impact_measured else request)

    async def _ask(
        self, trade: Trade, wallet: Address, recipient: Address, pools: bool, orders: bool, urgent: bool
    ) -> Quote:
        hooks, fee_recipients = await self._policy(wallet, trade.chain.chain_id)
        ask = ApiTrade(trade, wallet, recipient, pools, orders, hooks, fee_recipients)
        return read_quote(ask, await self.api.quote(ask, urgent))

    async def _marked(self, quote: Quote) -> Quote:
        """The API names its middle tokens itself, so discovery judges those names."""
        trade, hops = quote.trade, [hop for leg in quote.legs for hop in leg.hops]
        named = dict.fromkeys(token for hop in hops for token in (hop.token_in, hop.token_out))
        middles = [token for token in named if token not in (trade.token_in, trade.token_out)]
        flagged, unchecked = await self._quoter.names.flag(trade.chain, middles, "route")
        marks = dict(zip(middles, flagged, strict=True))

        def marked(hop: RouteHop) -> RouteHop:
            sold, bought = (marks.get(each, each) for each in (hop.token_in, hop.token_out))
            return RouteHop(hop.pool, sold, bought)

        legs = tuple(replace(leg, hops=tuple(map(marked, leg.hops))) for leg in quote.legs)
        return replace(quote, legs=legs, warnings=tuple(dict.fromkeys((*quote.warnings, *unchecked))))

    async def _policy(self, wallet: Address, chain_id: int) -> tuple[frozenset[Address], frozenset[Address]]:
        """The chain's hooks and fee recipients."""
        if wallet == ANYONE:
            return frozenset(), frozenset()
        if not (known := self._policies.peek(chain_id)):
            budget = await self._signer.budget(wallet, chain_id)
            hooks, payees = (
                frozenset(Address(a.lower()) for a in each) for each in (budget.hooks, budget.fee_recipients)
            )
            self._policies.put(chain_id, known := (hooks, payees))
        return known

    def _note_health(self, kind: str, outcome: Quote | SwapgateError | None) -> None:
        """Each kind of request has its own count, or good quotes would hide a /swap that always fails."""
        if isinstance(outcome, Throttled):
            return
        if isinstance(outcome, AlteredAnswer):
            log.warning("altered answer", reason=outcome.message)
        if not isinstance(outcome, ServiceError) or (outcome.is_final and outcome.status != 401):
            self._failures[kind], self._rest_until[kind] = 0, 0.0
            return
        self._failures[kind] += 1
        if self._failures[kind] == 1:
            log.warning("the Trading API failed", reason=outcome.message)
        if self._failures[kind] >= _FAILURES_BEFORE_REST:
            self._rest_until[kind] = time.monotonic() + _REST_SECONDS


def _past_limit(trade: Trade, limit: int) -> SwapgateError:
    agreed = format_amount(limit, trade.token_out if trade.exact_in else trade.token_in)
    message = (
        f"The price has moved: the Trading API no longer meets the agreed limit of {agreed}. Quote again."
    )
    return SwapgateError(Code.SAFETY_SIMULATION_DIVERGED, message)


async def quote_or_error(work: Awaitable[Quote]) -> Quote | SwapgateError:
    try:
        return await work
    except SwapgateError as error:
        return error


def _in_our_terms(theirs: Quote, ours: Quote) -> Quote:
    """Prices, impact and the price of gas come from our own view of the market, not from the API's word."""
    better = Fraction(theirs.amount_out * ours.amount_in, theirs.amount_in * ours.amount_out)
    gas = 0 if theirs.routing.is_order else theirs.gas or ours.gas
    return replace(
        theirs,
        mid_price=ours.mid_price,
        price_impact=max(1 - (1 - ours.price_impact) * better, Fraction()),
        gas=gas,
        gas_cost=ours.gas_cost * gas // max(ours.gas, 1),
        usd_prices=ours.usd_prices,
        block_number=ours.block_number,
        block_age=ours.block_age,
        warnings=ours.warnings,
        impact_measured=ours.impact_measured,
    )


def _net(quote: Quote) -> Fraction:
    return quote.trade.net(quote.amount_in, quote.amount_out, quote.gas_cost, quote.usd_prices)
