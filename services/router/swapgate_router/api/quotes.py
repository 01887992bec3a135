"""A quote as the messages of trade.proto and memory.proto."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import lru_cache

from swapgate.core.addresses import NATIVE, Address, checksummed
from swapgate.core.amounts import BPS, format_fixed, format_price, format_ratio, format_units
from swapgate.core.substring_match import warnings_of
from swapgate.protocols.pools import NO_HOOKS
from swapgate.runtime.messages import amount_message, token_message
from swapgate.v1 import memory_pb2, trade_pb2
from swapgate_router.api.trades import VERSIONS
from swapgate_router.memory.memory import Hints
from swapgate_router.model.plan import Insight
from swapgate_router.routing.portions import apportion
from swapgate_router.routing.route import AnyChain, Quote, RouteHop, RouteLeg, RouteType, Source

NewQuoteMessage = Callable[..., trade_pb2.GetQuoteResponse]
"""Makes one of its fields. To make it where it belongs in a larger message spares a copy."""

_PREFERENCES = {versions: number for number, versions in VERSIONS.items()}
_ROUTINGS = {each: trade_pb2.Routing.Value(f"ROUTING_{each}") for each in RouteType}
_SOURCES = {each: trade_pb2.RouteSource.Value(f"ROUTE_SOURCE_{each}") for each in Source}
_USD_PLACES = 6
_PERCENT_PLACES = 4


def usd_text(value: Fraction | None) -> str:
    return "" if value is None else format_fixed(value, _USD_PLACES)


def whole_seconds(age: float) -> int:
    return min(int(age), 2**32 - 1)


def percent_text(share: Fraction) -> str:
    return format_ratio(share.numerator * 100, share.denominator, _PERCENT_PLACES)


def quote_message(
    quote: Quote[AnyChain], has_permits: bool, new: NewQuoteMessage = trade_pb2.GetQuoteResponse
) -> trade_pb2.GetQuoteResponse:
    trade = quote.trade
    unit_in, unit_out = 10**trade.token_in.decimals, 10**trade.token_out.decimals
    paid, received, mid = quote.amount_in * unit_out, quote.amount_out * unit_in, quote.mid_price
    preference = trade_pb2.ROUTING_PREFERENCE_UNISWAPX if trade.gasless else _PREFERENCES[trade.versions]
    message = new(
        quote_id=quote.id,
        token_in=amount_message(trade.token_in, quote.amount_in),
        token_out=amount_message(trade.token_out, quote.amount_out),
        execution_price=format_price(received, paid),
        input_per_output=format_price(paid, received),
        mid_price=format_price(mid.numerator * unit_in, mid.denominator * unit_out),
        price_impact=percent_text(quote.price_impact),
        sale_tax=percent_text(tax) if (tax := quote.sale_tax) else None,
        purchase_tax=percent_text(tax) if (tax := quote.purchase_tax) else None,
        estimated_gas=quote.gas,
        estimated_gas_usd=_gas_usd(quote),
        minimum_received=format_units(quote.limit, trade.token_out.decimals) if trade.exact_in else "",
        maximum_sold="" if trade.exact_in else format_units(quote.limit, trade.token_in.decimals),
        slippage_bps=trade.slippage_bps,
        routing_preference=trade_pb2.RoutingPreference.ValueType(preference),
        routing=_ROUTINGS[quote.routing],
        permit_required=has_permits and not quote.routing.is_wrap and not trade.token_in.is_native,
        block_number=quote.block_number,
        block_age_seconds=None if quote.block_age is None else whole_seconds(quote.block_age),
        timestamp=int(quote.created_at),
        expires_at=int(quote.expires_at),
        chain=trade.chain.name,
        source=_SOURCES[quote.source],
        source_note=quote.note,
        warnings=[*warnings_of(*trade.substring_matches), *quote.warnings],
    )
    add_route(message.route.add, quote.legs, trade.exact_in)
    return message


def _gas_usd(quote: Quote[AnyChain]) -> str:
    if not (usd := quote.usd_prices.get(NATIVE)):
        return ""
    unit = 10**quote.trade.chain.native.decimals
    return format_ratio(usd.numerator * quote.gas_cost, usd.denominator * unit, _USD_PLACES)


def hints_message(hints: Hints, vpin: float | None, vpin_threshold: float) -> memory_pb2.MemoryHints:
    return memory_pb2.MemoryHints(
        similar_episodes=hints.episodes,
        insights=map(insight_message, hints.insights),
        suggested_slippage_bps=hints.slippage_bps,
        vpin="" if vpin is None else f"{vpin:.2f}",
        wait_advised=vpin is not None and vpin >= vpin_threshold,
    )


def insight_message(insight: Insight) -> memory_pb2.Insight:
    confidence = f"{insight.confidence:.2f}"
    return memory_pb2.Insight(kind=insight.kind, summary=insight.summary, confidence=confidence)


def add_route(add: Callable[..., trade_pb2.RouteLeg], legs: Sequence[RouteLeg], exact_in: bool) -> None:
    """By a repeated field's `add`, which spares a copy. The percentages have two decimals, and sum to 100."""
    if legs:
        shares = apportion(BPS, [leg.amount_in if exact_in else leg.amount_out for leg in legs])
        for leg, share in zip(legs, shares, strict=True):
            add(percentage=format_units(share, 2)).MergeFromString(_path_bytes(leg.hops))


@lru_cache(maxsize=4096)
def _path_bytes(hops: tuple[RouteHop, ...]) -> bytes:
    """To parse a message is many times quicker than to fill in its fields."""
    return trade_pb2.RouteLeg(pools=map(_pool_message, hops)).SerializeToString()


def _pool_message(hop: RouteHop) -> trade_pb2.RoutePool:
    pool = hop.pool
    return trade_pb2.RoutePool(
        version=hop.version_name,
        fee=pool.fee,
        address=pool.id if pool.version == 4 else checksummed(Address(pool.id)),
        token_in=token_message(hop.token_in),
        token_out=token_message(hop.token_out),
        hooks="" if pool.hooks == NO_HOOKS else checksummed(pool.hooks),
    )
