"""Finds a trade's best route. The result depends on the market's states and the request alone.

1. `paths` finds the best single path, by branch and bound. Most small trades end here.
2. `detours` finds ways between tokens already in use that pay more for 50%, down to 0.04%, of the trade.
3. `balance` shares the trade anew for each promising one. `splits` keeps the detour if it pays for its gas,
   and drops swaps that no longer do. One that barely does is replaced, if another way does better.
4. `pricing` prices the split and the single path exactly, and the better one wins. A split that then proves
   to overfill a pool, or to round a swap to nothing, gives way to an earlier one.
5. Where the winner does not fit a transaction, all runs again with dearer gas.
"""

import math
from typing import Final

from swapgate_router.routing import book, pricing
from swapgate_router.routing.costs import GasRates
from swapgate_router.routing.graph import HEAD, Edge, Graph
from swapgate_router.routing.hooked import hooked_paths
from swapgate_router.routing.market import PoolMarket
from swapgate_router.routing.messages import HookQuestion, PoolSwap, PricedRoute, RouteQuery, SearchResult
from swapgate_router.routing.paths import best_path
from swapgate_router.routing.pricing import GraphSwap
from swapgate_router.routing.splits import best_splits

_MAX_GRAPHS: Final = 128
_MAX_GAS_SHARE: Final = 0.05 / 100_000
"""A unit of gas counts for at most this share of a trade, or a tiny one would take any price to save gas."""
_MAX_TOLL_SHARE: Final = 0.01
"""The same for a router's whole toll."""
_SPLIT_GAS_SHARE: Final = 0.95
"""The rest is for what only `pricing` counts, such as the transaction itself and a bitmap's words."""
_GAS_PENALTIES: Final = [1e-6, 0.001, 0.003, 0.01, 0.025, 0.05, 0.1, 0.2, 0.4, 0.8]
"""The shares of a trade that a whole transaction's gas costs on top, in the searches for a lighter route."""
_ROOMY_GAS_SHARE: Final = 0.8
"""A route under this has room to spare, so dearer gas would only find a worse one."""


class _Findings:
    """A `SearchResult` in the making. `net` is what the `best` route gives after its costs.

    With a `penalty` on gas, only routes that fit a transaction count.
    """

    def __init__(self, penalty: float = 0.0) -> None:
        self.penalty = penalty
        self.best: PricedRoute | None = None
        self.net = -math.inf
        self.connected = False
        self.too_small = False
        self.widen: dict[PoolSwap, None] = {}
        self.ask: dict[HookQuestion, None] = {}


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
        if found.best and found.best.gas > request.most_gas:
            self._lighten(graphs, found, found.best)
        if not found.too_small or found.best:
            for graph, each in graphs:
                for swap in _worth_widening(graph, each, found.best):
                    found.widen[swap] = None
        widen, ask = tuple(found.widen), tuple(found.ask)
        return SearchResult(found.best, graph.usd_prices, found.connected, found.too_small, widen, ask)

    def _lighten(self, graphs: list[tuple[Graph, RouteQuery]], found: _Findings, heavy: PricedRoute) -> None:
        """Put the best route that fits, if there is one, in place of the best of all."""
        found.net = -math.inf
        for penalty in _GAS_PENALTIES:
            lighter = _Findings(penalty)
            lighter.widen, lighter.ask = found.widen, found.ask
            for graph, each in graphs:
                self._price_candidates(graph, each, lighter)
            if lighter.best and lighter.net > found.net:
                found.best, found.net = _in_place_of(heavy, lighter.best), lighter.net
            if lighter.best and lighter.best.gas < graphs[0][1].most_gas * _ROOMY_GAS_SHARE:
                return

    def _price_candidates(self, graph: Graph, request: RouteQuery, found: _Findings) -> None:
        amount, wei = request.signed(request.amount), _wei_value(graph, request)
        per_gas = wei * float(request.gas_price)
        if found.penalty:
            worth = abs(amount) * (graph.values[HEAD] or graph.best_rate)
            per_gas += found.penalty * worth / request.most_gas
        rates = GasRates(per_gas, wei * float(request.data_fee_per_byte))
        toll = float(graph.router.toll) * graph.wei if graph.router else 0.0
        toll = min(toll, abs(amount) * graph.values[HEAD] * _MAX_TOLL_SHARE)
        path = best_path(graph, amount, rates)
        most_gas, must_fit = int(request.most_gas * _SPLIT_GAS_SHARE), bool(found.penalty or graph.router)
        splits, place = best_splits(graph, amount, rates, most_gas, must_fit, path), 0
        while place < len(splits):
            flows = [_flow(part.edge, abs(part.given)) for part in splits[place].parts]
            if self._price(request, flows, wei, toll, found):
                break
            place += 1 + place // 2  # in growing strides, since exact pricing is dear
        if path.edges and not (splits and found.net > path.held):
            self._price(request, [_flow(edge, 1.0) for edge in path.edges], wei, toll, found)
        hooked = hooked_paths(graph, request) if graph.market.hooked else []
        for flows in hooked:
            self._price(request, flows, wei, toll, found)
        found.connected = found.connected or bool(hooked) or graph.best_rate > 0

    def _price(
        self, request: RouteQuery, flows: list[GraphSwap], wei: float, toll: float, found: _Findings
    ) -> bool:
        """Returns False if the route cannot run, whatever more may be learnt of its pools."""
        try:
            plan = pricing.price(self.market, request, flows)
        except book.NeedsWindow as need:
            found.widen[need.swap] = None
        except book.NeedsAnswer as unanswered:
            found.ask[unanswered.question] = None
        except book.BuysNothing:
            found.too_small = True
            return False
        except book.Unfillable:
            return False
        else:
            if found.penalty and plan.gas > request.most_gas:
                return False
            net = (
                float(plan.amount_out if request.exact_in else -plan.amount_in)
                - float(plan.gas_cost) * wei
                - toll
            )
            if net > found.net:
                found.best, found.net = plan, net
        return True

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
        return self._graphs.get(key) or self._graphs.setdefault(key, Graph(self.market, request))


def _in_place_of(heavy: PricedRoute, light: PricedRoute) -> PricedRoute:
    """All that it loses counts as impact. Its own leaves out its pools' fees, and a price that is off."""
    kept = light.amount_out * heavy.amount_in / (light.amount_in * heavy.amount_out)
    return light._replace(price_impact=max(light.price_impact, 1 - (1 - heavy.price_impact) * kept))


def _flow(edge: Edge, weight: float) -> GraphSwap:
    return GraphSwap(edge.curve.swap, edge.near, edge.far, weight)


def _wei_value(graph: Graph, request: RouteQuery) -> float:
    worth = float(request.amount) * graph.values[HEAD]
    return min(
        graph.wei, worth * _MAX_GAS_SHARE / max(request.gas_price + request.data_fee_per_byte / 100, 1)
    )


def _worth_widening(graph: Graph, request: RouteQuery, plan: PricedRoute | None) -> list[PoolSwap]:
    """The pools that the trade could empty to their window's end at a price that it would still take."""
    worth = float(request.amount) * graph.values[HEAD]
    if plan is None:
        first = [*graph.finishing[HEAD], *graph.onward[HEAD]]
        blocked = sum(_capacity(edge, request.exact_in) for edge in first) <= request.amount
        return [edge.curve.swap for edge in (first if blocked else graph.edges) if edge.curve.last_rate]
    if not worth:
        return []
    kept = float(plan.amount_out) / worth if request.exact_in else worth / float(plan.amount_in)
    swaps, least = list[PoolSwap](), min(kept, 1.0) ** 2
    for kept_at_end, edge in graph.open_ended:
        # On a constant product, the last unit keeps the square of what the whole trade keeps.
        if kept_at_end < least:
            continue
        value = graph.values[edge.near]
        if not value or edge.curve.fill(request.signed(worth / value))[0] == -math.inf:
            swaps.append(edge.curve.swap)
    return swaps


def _capacity(edge: Edge, exact_in: bool) -> float:
    edge.curve.output_until(math.inf)
    return edge.curve.end.taken if exact_in else edge.curve.end.paid
