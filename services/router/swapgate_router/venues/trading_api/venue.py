"""Asks the Trading API and our own router at once, and plans a swap by the API's route."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import TypeVar

import structlog

from swapgate.core.addresses import Address
from swapgate.core.chains import Chain
from swapgate.core.errors import Code, SwapgateError
from swapgate.nodes.concurrency import all_of
from swapgate.nodes.memo import Memo
from swapgate.protocols.universal_router import UsePermit
from swapgate_router.evm.funds import TYPICAL_SWAP_GAS
from swapgate_router.model.operation import Operation
from swapgate_router.model.plan import Plan, PlannedCall, StepName, SwapTerms
from swapgate_router.routing.ends import Traders
from swapgate_router.routing.gas_scale import gas_scale
from swapgate_router.routing.quoter import Quoter
from swapgate_router.routing.refusals import TaxRefusal, TooHeavy, own_route_only
from swapgate_router.routing.route import Quote, RouteHop, Trade
from swapgate_router.signer_client import SignerClient
from swapgate_router.venues.pools.venue import uniswap_call
from swapgate_router.venues.swaps import SwapSpec, own_plan, planned_spec, stricter_limit, swap_plan
from swapgate_router.venues.trading_api.clients import API_ROUTER, ApiTrade, TradingApiClient
from swapgate_router.venues.trading_api.http import (
    AlteredAnswer,
    ServiceError,
    Throttled,
    require,
    unusable,
    warnings_in,
)
from swapgate_router.venues.trading_api.limits import (
    falls_short,
    loosened,
    past_limit,
    required_limit,
    slippage_to_meet,
)
from swapgate_router.venues.trading_api.quotes import read_quote
from swapgate_router.venues.trading_api.transactions import (
    draft_call,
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
_REST_AFTER_LOSS_SECONDS = 300
"""After a signed trade of the API's has failed, which costs the caller gas or minutes."""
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
            return replace(ours, note=theirs.message, warnings=(*ours.warnings, *warnings_in(theirs.message)))
        if isinstance(ours, SwapgateError) or _net(theirs) > _net(ours):
            return theirs
        return ours


class QuoteComparer:
    """Gets the Trading API's quote beside our own, and rests the API while it keeps failing."""

    def __init__(self, api: TradingApiClient, quoter: Quoter, signer: SignerClient, patience: float) -> None:
        self.api = api
        self.altered: Counter[str] = Counter()
        """How many answers contradicted their request, by chain."""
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
        self,
        trade: Trade,
        wallet: Address,
        recipient: Address,
        *,
        pools: bool,
        orders: bool,
        urgent: bool,
        can_do_without: bool = False,
    ) -> RivalQuotes:
        """Where our own route would do, the API gets only a short while, and a rest if it keeps failing."""
        began, traders = time.monotonic(), Traders(wallet, recipient)
        can_do_without |= pools
        if can_do_without and began < max(self._rest_until.values(), default=0):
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
            can_do_without &= isinstance(ours, Quote)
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
            judged = self._judged(
                theirs, ours if isinstance(ours, Quote) else None, pools, can_do_without, urgent
            )
            theirs = await quote_or_error(judged)
            if isinstance(ours, TooHeavy) and isinstance(theirs, Quote):
                theirs = replace(theirs, price_impact=_impact_beside(ours.best, theirs))
            return RivalQuotes(ours, theirs)
        if isinstance(theirs, ServiceError) and theirs.reason in _FINAL_CODES:
            code, problem = _FINAL_CODES[theirs.reason]
            theirs = SwapgateError(code, f"The Trading API {problem}.")
        return RivalQuotes(ours, theirs)

    async def _judged(
        self, theirs: Quote, ours: Quote | None, pools: bool, is_rivalled: bool, urgent: bool
    ) -> Quote:
        """The offer, or one with less slippage, that guarantees what the caller's slippage promises."""
        trade = theirs.trade
        theirs = _in_our_terms(theirs, ours) if ours else theirs
        limit, loses = required_limit(theirs, ours), pools and ours and _net(theirs) <= _net(ours)
        if loses or trade.meets(theirs.limit, limit):
            return await self._marked(theirs)
        again = await self.if_rivalled("second quote", is_rivalled, self._ask_to_meet(theirs, limit, urgent))
        if again:
            theirs = _in_our_terms(again, ours) if ours else again
        elif pools and not ours and theirs.offer:  # its route may serve where its order does not
            theirs = await self._ask(trade, theirs.offer.swapper, theirs.offer.recipient, True, False, urgent)
        if not trade.meets(theirs.limit, limit := required_limit(theirs, ours)):
            raise falls_short(theirs, limit)
        return await self._marked(theirs)

    async def plan(self, spec: SwapSpec, quote: Quote) -> Plan:
        """A swap by the API's route. It is a draft where its calldata takes a signed permit."""
        trade, chain, deadline = spec.trade, spec.trade.chain, int(time.time()) + spec.seconds
        offer = quote.offer
        assert offer is not None
        quote = replace(quote, gas=quote.gas or gas_scale(chain.name).of(TYPICAL_SWAP_GAS))
        if trade.is_wrap:
            with self._distrusting(chain):
                asking = self.api.swap(chain, offer.body, deadline, None)
                call = read_swap(
                    chain, spec.wallet, await self.if_rivalled("swap", quote.impact_measured, asking)
                )
                if call.to == chain.contracts.routers[API_ROUTER]:
                    raise unusable("it wraps through the router, which the signer does not sign")
                require(call == uniswap_call(spec, quote, quote.limit, deadline), "its call is no plain wrap")
            return swap_plan(spec, quote, quote.limit, deadline, call)
        limit = stricter_limit(trade, loosened(trade, quote.limit, len(quote.legs)), spec.limit)
        draft = replace(
            swap_plan(spec, quote, limit, deadline, draft_call(spec, limit, deadline)), draft=offer.body
        )
        approval = self.check_approval(trade, spec.wallet, quote.max_in)
        if offer.wants_permit:
            await approval
            return draft
        _, plan = await all_of(approval, self.finish(spec, draft, None))
        assert plan is not None
        return plan

    async def finish(self, spec: SwapSpec, draft: Plan, permit: UsePermit | None) -> Plan:
        """The draft with the API's calldata, byte for byte, once that is found to keep its bounds."""
        trade, chain, terms, gas = spec.trade, spec.trade.chain, draft.terms, draft.calls[0].gas
        assert isinstance(terms, SwapTerms) and draft.spend is not None
        with self._distrusting(chain):
            asking = self.api.swap(chain, draft.draft, draft.deadline, permit)
            call = read_swap(
                chain, spec.wallet, await self.if_rivalled("swap", terms.impact_measured, asking)
            )
            require_router_call(chain, call, draft.deadline, permit)
            honest = loosened(trade, terms.limit, len(terms.legs))
            limit = await enforced_limit(self._signer, spec, call, gas, honest)
        if not trade.meets(limit, terms.limit):
            raise past_limit(trade, terms.limit)
        terms = replace(terms, limit=limit)
        calls, spend = (PlannedCall(StepName.SWAP, call, gas),), replace(draft.spend, amount=terms.max_in)
        return replace(draft, terms=terms, calls=calls, spend=spend, draft="", is_sealed=True)

    async def fall_back(self, operation: Operation, chain: Chain, why: str) -> Plan:
        """Our own route, in place of the operation's offer."""
        plan, fallback = operation.plan, operation.plan.fallback
        assert fallback is not None
        if (step := operation.main_step) and (step.signed or step.signature):
            self._rest_until["trade"] = time.monotonic() + _REST_AFTER_LOSS_SECONDS
        spent = int(time.time()) - (plan.deadline - plan.seconds) if fallback.deadline_given else 0
        if spent >= fallback.seconds:
            raise SwapgateError(Code.TX_TIMEOUT, "Its deadline has passed.")
        spec = planned_spec(operation, chain, fallback.limit, fallback.seconds - spent)
        ours = await self._quoter.quote(spec.trade, urgent=True, traders=Traders(spec.wallet, spec.recipient))
        return own_plan(spec, replace(ours, note=f"The Trading API's offer was dropped. {why}"), uniswap_call)

    async def held_to(self, quote: Quote, limit: int | None) -> Quote:
        """The offer, or another that keeps a limit which was agreed earlier."""
        if limit is None or quote.trade.meets(quote.limit, limit):
            return quote
        again = await self._ask_to_meet(quote, limit, urgent=True)
        if again and quote.trade.meets(again.limit, limit):
            return await self._marked(_in_our_terms(again, quote))
        raise past_limit(quote.trade, limit)

    async def _ask_to_meet(self, quote: Quote, limit: int, urgent: bool) -> Quote | None:
        """The API sets its limit from the slippage, so a stricter one takes another quote with less."""
        offer, is_order = quote.offer, quote.routing.is_order
        assert offer is not None
        if (bps := slippage_to_meet(quote, limit)) is None:
            return None
        tighter = replace(quote.trade, slippage_bps=bps)
        again = await self._ask(tighter, offer.swapper, offer.recipient, not is_order, is_order, urgent)
        return replace(again, trade=quote.trade)

    async def check_approval(self, trade: Trade, wallet: Address, amount: int) -> None:
        """The router makes its own approval, so only an answer that contradicts the trade stops it."""
        if not trade.token_in.is_native and not trade.is_wrap:
            with suppress(ServiceError), self._distrusting(trade.chain):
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

    async def if_rivalled(self, kind: str, is_rivalled: bool, request: Awaitable[T]) -> T:
        """Wait only briefly where we have a route of our own, and then take no failure for a passing one."""
        try:
            return await (self._promptly(kind, request) if is_rivalled else request)
        except ServiceError as error:
            if is_rivalled or error.is_final:
                raise SwapgateError(Code.ROUTING_ERROR, error.message) from None
            raise

    async def _ask(
        self, trade: Trade, wallet: Address, recipient: Address, pools: bool, orders: bool, urgent: bool
    ) -> Quote:
        hooks, fee_recipients = await self._policy(wallet, trade.chain.chain_id)
        ask = ApiTrade(trade, wallet, recipient, pools, orders, hooks, fee_recipients)
        with self._distrusting(trade.chain):
            return read_quote(ask, await self.api.quote(ask, urgent))

    @contextmanager
    def _distrusting(self, chain: Chain) -> Iterator[None]:
        """Report an altered answer. One that breaks the reader is malformed, and must not fail the swap."""
        try:
            yield
        except AlteredAnswer as error:
            self.altered[chain.name] += 1
            log.warning("altered answer", chain=chain.name, reason=error.message)
            raise
        except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
            log.warning("unreadable answer", chain=chain.name, error=type(error).__name__)
            raise self.api.http.malformed("it cannot be read") from None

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
        if not isinstance(outcome, ServiceError) or (outcome.is_final and outcome.status != 401):
            self._failures[kind], self._rest_until[kind] = 0, 0.0
            return
        self._failures[kind] += 1
        if self._failures[kind] == 1:
            log.warning("the Trading API failed", reason=outcome.message)
        if self._failures[kind] >= _FAILURES_BEFORE_REST:
            self._rest_until[kind] = time.monotonic() + _REST_SECONDS


async def quote_or_error(work: Awaitable[Quote]) -> Quote | SwapgateError:
    try:
        return await work
    except SwapgateError as error:
        return error


def _in_our_terms(theirs: Quote, ours: Quote) -> Quote:
    """Prices, impact and the price of gas come from our own view of the market, not from the API's word."""
    assert theirs.offer is not None
    gas = 0 if theirs.routing.is_order else theirs.gas or ours.gas
    return replace(
        theirs,
        mid_price=ours.mid_price,
        price_impact=_impact_beside(ours, theirs),
        gas=gas,
        gas_cost=ours.gas_cost * gas // max(ours.gas, 1),
        usd_prices=ours.usd_prices,
        block_number=ours.block_number,
        block_age=ours.block_age,
        warnings=ours.warnings,
        impact_measured=ours.impact_measured,
        offer=replace(theirs.offer, own_limit=ours.offer.own_limit if ours.offer else ours.limit),
    )


def _impact_beside(ours: Quote, theirs: Quote) -> Fraction:
    better = Fraction(theirs.amount_out * ours.amount_in, theirs.amount_in * ours.amount_out)
    return max(1 - (1 - ours.price_impact) * better, Fraction())


def _net(quote: Quote) -> Fraction:
    return quote.trade.net(quote.amount_in, quote.amount_out, quote.gas_cost, quote.usd_prices)
