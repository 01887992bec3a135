"""Quotes from mirrored state. A warm one costs no node request, unless a pool with a hook is in its way."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import AsyncIterator, Callable, Iterable
from dataclasses import replace
from fractions import Fraction
from typing import Any, NamedTuple

import structlog

from swapgate.core.addresses import NATIVE, Address
from swapgate.core.chains import Chain
from swapgate.core.errors import Code, SwapgateError
from swapgate.core.settings import Settings
from swapgate.core.text import quoted
from swapgate.core.tokens import Token
from swapgate.nodes.evm import EvmNode
from swapgate.nodes.view import BlockTime, ChainView
from swapgate.protocols import v4_quoter
from swapgate.runtime.channels import router_endpoint
from swapgate_router.routing import gas
from swapgate_router.routing.discovery_link import DiscoveryLink
from swapgate_router.routing.ends import ANYONE, AcceptedTaxes, DeclaredTaxes, Ends, Traders
from swapgate_router.routing.gas_scale import gas_scale
from swapgate_router.routing.messages import HookAnswers, HookQuestion, PricedRoute, RouteQuery, SearchResult
from swapgate_router.routing.mirror import HeldPair, PoolMirror, outcome
from swapgate_router.routing.refusals import (
    TaxRefusal,
    doubted_middle,
    impeded_middle,
    no_route,
    partly_searched,
    unlisted_hooks,
)
from swapgate_router.routing.route import (
    QUOTE_SECONDS,
    AnyChain,
    ChainT,
    Quote,
    RouteHop,
    RouteLeg,
    RouteType,
    Trade,
)
from swapgate_router.routing.searcher import Searcher
from swapgate_router.routing.taxes import EndTaxes
from swapgate_router.routing.token_names import AllowedTokens, Resolved, TokenNames
from swapgate_router.routing.transfers import TransferTest
from swapgate_router.routing.worker import Job

log = structlog.get_logger()

MAX_QUOTES = 16_384

_MAX_ROUNDS = 16
_RESYNC_SECONDS = 15
_POOR_IMPACT = 0.01
_DEEP_USD = 10_000
"""A market is deep if it takes a trade of this size to move it by `_POOR_IMPACT`."""


class _Seen(NamedTuple):
    """The mirror as the search saw it, and what the search had to do without."""

    block: BlockTime
    revision: int
    warnings: tuple[str, ...] = ()


class _Provenance(NamedTuple):
    """What a quote says of the state that it is from."""

    block_number: int
    block_age: float
    warnings: tuple[str, ...]


class Quoter:
    """Resolves tokens, quotes by Uniswap's pools, and keeps every source's quotes for their ids."""

    def __init__(
        self,
        settings: Settings,
        node: Callable[[Chain], EvmNode],
        allowed: AllowedTokens | None = None,
        accepted: AcceptedTaxes | None = None,
    ) -> None:
        self.searcher = Searcher()
        self.discovery = DiscoveryLink(
            router_endpoint(settings, "discovery"), "learning" in settings.profiles
        )
        self.names = TokenNames(self.discovery, allowed)
        self._quotes: OrderedDict[str, Quote[Any]] = OrderedDict()
        self._node = node
        self._transfers = TransferTest()
        self._declared = DeclaredTaxes(accepted)

    async def close(self) -> None:
        self.searcher.close()
        await self.discovery.close()

    async def resolve(self, chain: AnyChain, query: str) -> Token:
        """The token to act on, which a part of a symbol or name never gives."""
        return (await self.names.resolve(chain, query, substrings=False))[0]

    async def look_up(self, chain: AnyChain, query: str) -> Resolved:
        """The token to show. Where there is a substring match, the reply must carry its warning."""
        return await self.names.resolve(chain, query, substrings=True)

    def require_block(self, chain: Chain, number: int) -> None:
        """The wallet's own swap is in this block, so the next quotes wait until the mirror has it."""
        self.discovery.require_block(chain, number)

    async def quote(self, trade: Trade, *, urgent: bool = False, traders: Traders = ANYONE) -> Quote:
        """An `urgent` quote is for a swap. It is made at the newest block, and searched before all others."""
        mirror = await self.discovery.mirror(trade.chain)
        if (
            not urgent
        ):  # a swap is seldom content with a followed head, so following would only add to its cost
            mirror.note_demand()
        try:
            return self.keep(await self._quote(mirror, trade, urgent, traders))
        except SwapgateError:
            if not (mirror.failure and mirror.block.number):
                raise
        # A stream that worked has just ended, and discovery may be back already.
        return self.keep(await self._quote(await self.discovery.mirror(trade.chain), trade, urgent, traders))

    async def watch(self, trade: Trade) -> AsyncIterator[Quote]:
        """Yield a quote, and another whenever its amounts or pools change, across restarts of discovery."""
        last: object = None
        give_up_at = 0.0
        while True:
            mirror = await self.discovery.mirror(trade.chain)
            try:
                with mirror.holding(*_pair(trade), pin=True) as pair:
                    while True:
                        revision = mirror.revision
                        quote = await self._quote(mirror, trade, urgent=False)
                        terms = quote.amount_in, quote.amount_out, [leg.hops for leg in quote.legs]
                        if terms != last:
                            last = terms
                            yield self.keep(quote)
                        while True:
                            give_up_at = time.monotonic() + _RESYNC_SECONDS
                            if revision != mirror.revision:
                                break
                            await mirror.next_report(1)
                            await self.discovery.make_current(mirror, pair, self._node(trade.chain).view)
            except SwapgateError:
                if not mirror.failure or time.monotonic() > give_up_at:
                    raise
            await asyncio.sleep(0.1)

    def suspect(self, chain: str, legs: Iterable[RouteLeg]) -> None:
        """A swap by this route has failed, so for a while its middle tokens are only a last resort."""
        for hop in (hop for leg in legs for hop in leg.hops[1:]):
            self._transfers.suspect(chain, hop.token_in.address)

    def keep(self, quote: Quote[ChainT]) -> Quote[ChainT]:
        """Let `recall` find the quote."""
        quotes = self._quotes
        quotes[quote.id] = quote
        while len(quotes) > MAX_QUOTES or next(iter(quotes.values())).expires_at < quote.created_at:
            quotes.popitem(last=False)
        return quote

    def vpin(self, quote: Quote[AnyChain]) -> float | None:
        """Of each leg's most one-sided pool, weighted by the legs' shares. None if no pool has one yet."""
        flows, now = self.discovery.flows(quote.trade.chain), time.monotonic()
        total = shares = 0.0
        for leg in quote.legs:
            known = (flows[hop.pool.id].vpin(now) for hop in leg.hops if hop.pool.id in flows)
            if values := [value for value in known if value is not None]:
                total, shares = total + max(values) * leg.amount_in, shares + leg.amount_in
        return total / shares if shares else None

    def recall(self, quote_id: str) -> Quote[Any]:
        quote = self._quotes.get(quote_id.strip().lower())
        if quote is None or quote.expires_at <= time.time():
            message = (
                f"Quote {quoted(quote_id)} is unknown, or over {QUOTE_SECONDS} s old. Ask for a new one."
            )
            raise SwapgateError(Code.QUOTE_EXPIRED, message)
        return quote

    async def _quote(
        self, mirror: PoolMirror, trade: Trade, urgent: bool, traders: Traders = ANYONE
    ) -> Quote:
        view = self._node(trade.chain).view
        declared = await self._declared.cover_output(trade, afresh=urgent)
        ends = Ends(trade, self._transfers, traders, declared=declared, afresh=urgent)
        with mirror.holding(*_pair(trade)) as pair:
            least = self.discovery.least_block(trade.chain, view)
            skipped_hooks = await self.discovery.make_current(mirror, pair, view, newest=urgent)
            if trade.is_wrap:
                price, head = await self._ask(mirror, NATIVE, urgent)
                return _wrap_quote(trade, mirror, price, _provenance(view, head))
            found, head = await self._route(mirror, pair, trade, ends, urgent)
            doubts: tuple[str, ...] = ()
            if _may_lack_pools(trade, found):
                began, middles = time.monotonic(), pair.middles
                further = await mirror.search(pair, wait=_is_shallow(trade, found))
                skipped_hooks = [*dict.fromkeys((*skipped_hooks, *further.skipped_hooks))]
                is_old = time.monotonic() - began > view.block_seconds
                if is_old or (head.revision, middles) != (mirror.revision, pair.middles):
                    await self.discovery.make_current(mirror, pair, view, newest=urgent)
                    found, head = await self._route(mirror, pair, trade, ends, urgent)
                if further.partly_searched and _may_lack_pools(trade, found):
                    doubts = (partly_searched(trade, further.partly_searched),)
            if head.block.number < least:  # a lagging backend has since answered for another quote's new pair
                await mirror.refresh(pair, least, newest=urgent)
                found, head = await self._route(mirror, pair, trade, ends, urgent)
            head = head._replace(
                warnings=(*head.warnings, *doubts, *ends.warnings(has_route=bool(found.plan)))
            )
            if found.plan is None:
                error = no_route(trade, found, mirror, skipped_hooks, head.warnings)
                raise (
                    TaxRefusal(error.code, error.message, counterparts=error.counterparts)
                    if ends.taxed
                    else error
                )
            if skipped_hooks and 4 in trade.versions:
                head = head._replace(warnings=(*head.warnings, unlisted_hooks(skipped_hooks)))
            return _swap_quote(trade, mirror, found, found.plan, ends.taxed, _provenance(view, head))

    async def _route(
        self, mirror: PoolMirror, pair: HeldPair, trade: Trade, ends: Ends, urgent: bool
    ) -> tuple[SearchResult, _Seen]:
        """The best route, net of its ends' taxes, whose middle tokens move freely.

        An untested middle token is the last resort.
        """
        node, middles = self._node(trade.chain), sorted(pair.middles)
        notes: list[str] = []
        untested: tuple[SearchResult, _Seen] | None = None
        while True:
            found, head = await self._executable(mirror, trade, tuple(middles), ends.taxes, urgent)
            if found.plan is None:
                return untested or (found, head._replace(warnings=(*head.warnings, *notes)))
            testing = self._transfers.of_middles(node, found.plan, middles, afresh=urgent)
            if ends.are_built_in:
                verdicts = await testing
            else:
                verdicts, found_tax = await asyncio.gather(testing, ends.learn(node, found.plan))
                if found_tax:
                    continue
            if all(verdicts.values()):
                return found, head._replace(warnings=(*head.warnings, *notes))
            if impeded := [token for token, moves in verdicts.items() if moves is False]:
                notes += map(impeded_middle, impeded)
                left_out = impeded
            else:
                left_out = [token for token, moves in verdicts.items() if moves is None]
                doubts = [
                    doubted_middle(t, self._transfers.is_suspect(trade.chain.name, t)) for t in left_out
                ]
                untested = untested or (found, head._replace(warnings=(*head.warnings, *doubts)))
                notes += doubts
            middles = [token for token in middles if token not in left_out]

    async def _executable(
        self, mirror: PoolMirror, trade: Trade, middles: tuple[Address, ...], taxes: EndTaxes, urgent: bool
    ) -> tuple[SearchResult, _Seen]:
        """An exact output that changes protocol becomes a sale of its input, margin included.

        Worked backwards, it would leave the margin in the token between, which nobody asked for.
        """
        found, head = await self._search(mirror, trade, middles, taxes, urgent)
        plan = found.plan
        if not plan or plan.exact_in or len(plan.steps) == len(plan.paths):
            return found, head
        amount = plan.amount_in
        for _ in range(_MAX_ROUNDS):
            sale = replace(trade, amount=amount, exact_in=True)
            found, head = await self._search(mirror, sale, middles, taxes, urgent)
            if not found.plan or found.plan.amount_out >= trade.amount:
                return found, head
            amount += 2 * amount * (trade.amount - found.plan.amount_out) // trade.amount + 1
        return found._replace(plan=None), head

    async def _search(
        self, mirror: PoolMirror, trade: Trade, middles: tuple[Address, ...], taxes: EndTaxes, urgent: bool
    ) -> tuple[SearchResult, _Seen]:
        """Search again, with wider windows of ticks and the hooks' answers, until nothing is unknown."""
        answers: dict[HookQuestion, tuple[int, int] | None] = {}
        asked_at: BlockTime | None = None
        warnings: tuple[str, ...] = ()
        for _ in range(_MAX_ROUNDS):
            found, head = await self._ask(mirror, _request(trade, mirror, middles, taxes, answers), urgent)
            for reply in [mirror.widen(swap) for swap in found.widen]:
                await outcome(reply)
            if found.ask:
                asked_at = asked_at or head.block
                try:
                    answers.update(await self._ask_hooks(trade, found, head.block))
                except SwapgateError as error:
                    if found.plan is None:
                        raise
                    log.warning("quoting without hooked pools", chain=trade.chain.name, reason=error.message)
                    answers.update(dict.fromkeys(found.ask))
                    warnings = (f"Pools with hooks were left out, and may pay more. {error.message}",)
            elif not found.widen or head.revision == mirror.revision:
                break
        else:
            if found.plan is None:
                message = f"The {trade.chain.name} pools kept changing while they were priced. Try again."
                raise SwapgateError(Code.ROUTING_ERROR, message)
        return found, _Seen(asked_at or head.block, head.revision, warnings)

    async def _ask(
        self, mirror: PoolMirror, question: RouteQuery | Address, urgent: bool
    ) -> tuple[Any, _Seen]:
        def prepare(process: object) -> tuple[Job, _Seen]:
            # The process keeps one market a chain, so a mirror that has been replaced must not write to it.
            mirror.require_fresh()
            job = Job(mirror.chain.name, mirror.changes_for(process), question)
            return job, _Seen(mirror.block, mirror.revision)

        return await self.searcher.ask(prepare, urgent)

    async def _ask_hooks(self, trade: Trade, found: SearchResult, block: BlockTime) -> HookAnswers:
        quoter = trade.chain.contracts.v4_quoter
        reads = [v4_quoter.quote(quoter, *swap, trade.exact_in, amount) for swap, amount in found.ask]
        return dict(zip(found.ask, await self._node(trade.chain).read_many(reads, block.number), strict=True))


def _provenance(view: ChainView, seen: _Seen) -> _Provenance:
    """Also tells the router's own view of the block, which spares it a request for the head."""
    if seen.block.number > view.head.number:
        view.saw(seen.block)
    return _Provenance(seen.block.number, view.age(seen.block), (*view.warnings(seen.block), *seen.warnings))


def _may_lack_pools(trade: Trade, found: SearchResult) -> bool:
    """Whether a token beside the base tokens trades so badly that its real market may be elsewhere."""
    plain = {NATIVE, *(base.address for base in trade.chain.base_tokens)}
    if {trade.token_in.address, trade.token_out.address} <= plain:
        return False
    return found.plan.price_impact >= _POOR_IMPACT if found.plan else not found.too_small


def _is_shallow(trade: Trade, found: SearchResult) -> bool:
    """Whether the market is to blame for a poor quote, rather than the size of the trade."""
    if not (plan := found.plan):
        return True
    sold = trade.chain.wrapped_native if trade.token_in.is_native else trade.token_in
    usd = plan.amount_in * found.usd_prices.get(sold.address, 0)
    return usd * _POOR_IMPACT < _DEEP_USD * plan.price_impact


def _pair(trade: Trade) -> tuple[Address, Address]:
    """The pair to watch. A wrap needs no pool, but its gas needs a price."""
    if not trade.is_wrap:
        return trade.token_in.address, trade.token_out.address
    bases = trade.chain.base_tokens
    return NATIVE, next((base for base in bases if base.stable), bases[-1]).address


def _request(
    trade: Trade, mirror: PoolMirror, middles: tuple[Address, ...], taxes: EndTaxes, answers: HookAnswers
) -> RouteQuery:
    return RouteQuery(
        token_in=trade.token_in.address,
        token_out=trade.token_out.address,
        amount=trade.amount,
        exact_in=trade.exact_in,
        versions=trade.versions,
        margin_bps=0 if trade.exact_in else (trade.slippage_bps + 1) // 2,
        gas_price=gas_scale(trade.chain.name).of(mirror.gas_price),  # of a unit of fitted gas
        data_fee_per_byte=mirror.data_fee_per_byte,
        hook_answers=answers,
        middles=middles,
        taxes=taxes,
    )


def _swap_quote(
    trade: Trade,
    mirror: PoolMirror,
    found: SearchResult,
    plan: PricedRoute,
    taxed: Token | None,
    source: _Provenance,
) -> Quote:
    ends = {trade.token_in.address: trade.token_in, trade.token_out.address: trade.token_out}

    def token(address: Address) -> Token:
        return ends.get(address) or mirror.tokens[address]

    legs = tuple(
        RouteLeg(
            tuple(RouteHop(swap.pool, token(swap.token_in), token(swap.token_out)) for swap in swaps),
            *amounts,
        )
        for swaps, *amounts in plan.paths
    )
    wrapped = trade.chain.wrapped_native.address
    usd_prices = {
        each.address: Fraction(price * 10**each.decimals)
        for each in (*ends.values(), trade.chain.native)
        if (price := found.usd_prices.get(wrapped if each.is_native else each.address))
    }
    return Quote(
        trade=trade,
        routing=RouteType.CLASSIC,
        legs=legs,
        amount_in=plan.amount_in,
        amount_out=plan.amount_out,
        limit=trade.limit(plan.amount_in, plan.amount_out),
        mid_price=Fraction(plan.mid_price),
        price_impact=Fraction(plan.price_impact),
        gas=gas_scale(trade.chain.name).of(plan.gas),
        fitted_gas=0 if taxed else plan.gas,  # a tax's own gas says nothing of the chain
        taxed=taxed,
        gas_cost=plan.gas_cost,
        usd_prices=usd_prices,
        steps=plan.steps,
        sells_all=plan.exact_in != trade.exact_in,
        **source._asdict(),
    )


def _wrap_quote(trade: Trade, mirror: PoolMirror, usd_per_wei: float | None, source: _Provenance) -> Quote:
    wraps = trade.token_in.is_native
    used = gas_scale(trade.chain.name).of(gas.DEPOSIT if wraps else gas.WITHDRAW)
    tokens = (trade.token_in.address, trade.token_out.address)
    return Quote(
        trade=trade,
        routing=RouteType.WRAP if wraps else RouteType.UNWRAP,
        legs=(),
        amount_in=trade.amount,
        amount_out=trade.amount,
        limit=trade.amount,
        mid_price=Fraction(1),
        price_impact=Fraction(0),
        gas=used,
        gas_cost=used * mirror.gas_price + gas.PAYMENT_BYTES * mirror.data_fee_per_byte,
        usd_prices=dict.fromkeys(tokens, Fraction(usd_per_wei * 10**18)) if usd_per_wei else {},
        **source._asdict(),
    )
