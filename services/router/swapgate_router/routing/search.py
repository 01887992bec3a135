"""Finds a trade's best route. The result depends on the market's states and the request alone.

1. `paths` finds the best single path, by branch and bound. Most small trades end here.
2. `splits` probes detours between tokens already in use, at 50% down to 0.5% of the trade.
3. `balance` shares the trade anew for each promising one. The detour stays if it pays for its gas, and swaps
   that no longer do are dropped. One that barely does is replaced, if another way does better with its share.
4. `pricing` prices the split and the single path exactly, and the better one wins.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice, pairwise, permutations, product

from swapgate_router.routing import pricing
from swapgate_router.routing.curves import PoolCurve
from swapgate_router.routing.graph import HEAD, TAIL, Edge, Graph
from swapgate_router.routing.market import PoolGroup, PoolMarket
from swapgate_router.routing.messages import HookQuestion, PoolSwap, PricedRoute, RouteQuery, SearchResult
from swapgate_router.routing.paths import MAX_HOPS, GasRates, best_path
from swapgate_router.routing.pricing import GraphSwap
from swapgate_router.routing.splits import best_split

_MAX_GRAPHS = 128
_MAX_GAS_SHARE = 0.05 / 100_000
"""A unit of gas counts for at most this share of a trade, or a tiny one would take any price to save gas."""
_MAX_TOLL_SHARE = 0.01
"""The same for a router's whole toll."""
_MAX_PATHS = 12


@dataclass(slots=True)
class _Findings:
    """A `SearchResult` in the making. `net` is what the `best` route gives after its costs."""

    best: PricedRoute | None = None
    net: float = -math.inf
    connected: bool = False
    too_small: bool = False
    widen: list[PoolSwap] = field(default_factory=list)
    ask: list[HookQuestion] = field(default_factory=list)


class Search:
    """Searches one market, keeping the graphs of recent kinds of trade until a pool changes."""

    def __init__(self, market: PoolMarket) -> None:
        self.market = market
        self._revision = market.revision
        self._graphs: dict[object, Graph] = {}

    def find(self, request: RouteQuery) -> SearchResult:
        """Each router is searched by itself, and the best of their routes wins."""
        narrowed = [request._replace(versions=frozenset({r.version}), routers=(r,)) for r in request.routers]
        graphs = [(self._graph(each), each) for each in narrowed or [request]]
        found = _Findings()
        for graph, each in graphs:
            self._price_candidates(graph, each, found)
        if not found.too_small or found.best:
            for graph, each in graphs:
                found.widen += _worth_widening(graph, each, found.best)
        ends = (*graph.assets[:2], self.market.wrapped)
        usd_prices = {asset: graph.usd_prices[asset] for asset in ends if asset in graph.usd_prices}
        widen, ask = tuple(dict.fromkeys(found.widen)), tuple(dict.fromkeys(found.ask))
        return SearchResult(found.best, usd_prices, found.connected, found.too_small, widen, ask)

    def _price_candidates(self, graph: Graph, request: RouteQuery, found: _Findings) -> None:
        amount = request.signed(request.amount)
        wei = _wei_value(graph, request)
        rates = GasRates(wei * request.gas_price, wei * request.data_fee_per_byte)
        path = best_path(graph, amount, rates)
        candidates = [[GraphSwap(edge.curve.swap, edge.near, edge.far, 1.0) for edge in path]] if path else []
        if split := best_split(graph, amount, rates, path):
            parts = split.parts.items()
            candidates.append([GraphSwap(e.curve.swap, e.near, e.far, abs(part.given)) for e, part in parts])
        candidates += _hooked_paths(graph, request)
        found.connected |= bool(candidates or graph.best_rate)
        toll = request.router.toll * graph.wei if request.router else 0.0
        toll = min(toll, request.amount * graph.values[HEAD] * _MAX_TOLL_SHARE)
        for flows in candidates:
            try:
                plan = pricing.price(self.market, request, flows)
            except pricing.NeedsWindow as need:
                found.widen.append(need.swap)
            except pricing.NeedsAnswer as need:
                found.ask.append(need.question)
            except pricing.BuysNothing:
                found.too_small = True
            except pricing.Unfillable:
                pass
            else:
                net = (plan.amount_out if request.exact_in else -plan.amount_in) - plan.gas_cost * wei - toll
                if net > found.net:
                    found.best, found.net = plan, net

    def _graph(self, request: RouteQuery) -> Graph:
        if self._revision != self.market.revision or len(self._graphs) > _MAX_GRAPHS:
            self._revision = self.market.revision
            self._graphs.clear()
        key = (
            request.token_in,
            request.token_out,
            request.exact_in,
            request.versions,
            request.margin_bps,
            request.middles,
            request.taxes,
            request.routers,
        )
        if key not in self._graphs:
            self._graphs[key] = Graph(self.market, request)
        return self._graphs[key]


def _wei_value(graph: Graph, request: RouteQuery) -> float:
    worth = request.amount * graph.values[HEAD]
    return min(
        graph.wei, worth * _MAX_GAS_SHARE / max(request.gas_price + request.data_fee_per_byte / 100, 1)
    )


def _worth_widening(graph: Graph, request: RouteQuery, plan: PricedRoute | None) -> list[PoolSwap]:
    """The pools that the trade could empty to their window's end at a price that it would still take."""
    worth = request.amount * graph.values[HEAD]
    if plan is None:
        first = [*graph.finishing[HEAD], *graph.onward[HEAD]]
        blocked = sum(_capacity(edge, request.exact_in) for edge in first) <= request.amount
        edges: Sequence[Edge] = first if blocked else graph.edges
        return [edge.curve.swap for edge in edges if edge.curve.last_rate]
    if not worth:
        return []
    kept = plan.amount_out / worth if request.exact_in else worth / plan.amount_in
    swaps = []
    for kept_at_end, edge in graph.open_ended:
        # On a constant product, the last unit keeps the square of what the whole trade keeps.
        if kept_at_end < min(kept, 1.0) ** 2:
            break
        value = graph.values[edge.near]
        if not value or edge.fill(request.signed(worth / value))[0] == -math.inf:
            swaps.append(edge.curve.swap)
    return swaps


def _capacity(edge: Edge, exact_in: bool) -> float:
    edge.curve.output_until(math.inf)
    return (edge.curve.ins if exact_in else edge.curve.outs)[-1]


def _hooked_paths(graph: Graph, request: RouteQuery) -> list[list[GraphSwap]]:
    """The shortest paths with a hooked pool. Each of their other swaps uses the best plain pool.

    A hook may change any amount, so no curve describes such a pool.
    """
    if 4 not in request.versions or not graph.market.hooked:
        return []
    return list(islice(_paths(graph, request), _MAX_PATHS))


def _paths(graph: Graph, request: RouteQuery) -> Iterator[list[GraphSwap]]:
    head, tail = graph.assets[:2]
    order = 1 if request.exact_in else -1
    for stops in range(MAX_HOPS):
        nodes = (HEAD, *range(2, 2 + stops), TAIL)
        for between in permutations(graph.between, stops):
            links = [graph.market.link(*pair[::order]) for pair in pairwise((head, *between, tail))]
            if not any(link.hooked for link in links):
                continue
            for choice in product(*((*link.hooked, None) for link in links)):
                if any(choice) and (curves := _complete(choice, links, request)):
                    yield [
                        GraphSwap(c.swap, *ends, 1.0) for c, ends in zip(curves, pairwise(nodes), strict=True)
                    ]


def _complete(
    choice: tuple[PoolCurve | None, ...], links: list[PoolGroup], request: RouteQuery
) -> list[PoolCurve]:
    amount = request.signed(request.amount)
    fill = PoolCurve.sell if request.exact_in else PoolCurve.buy
    curves = []
    for hooked, link in zip(choice, links, strict=True):
        plain = [
            curve
            for curve in link.curves
            if curve.swap.pool.version in request.versions
            and (link is not links[0] or request.taxes.can_sell(curve.swap.pool))
            and (link is not links[-1] or request.taxes.can_buy(curve.swap.pool))
        ]
        if not (curve := hooked or max(plain, key=lambda curve: fill(curve, amount)[0], default=None)):
            return []
        curves.append(curve)
        amount *= curve.rate if request.exact_in else 1 / curve.rate
    return curves
