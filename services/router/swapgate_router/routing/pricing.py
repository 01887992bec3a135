"""Turns the search's flows into steps, and prices them exactly in the order that they will run."""

from collections.abc import Sequence
from typing import Final

from swapgate.core.amounts import BPS
from swapgate.protocols.pools import PoolState
from swapgate_router.routing import gas
from swapgate_router.routing.book import Book, BuysNothing, Unfillable
from swapgate_router.routing.curves import share_after_fee, spot_price
from swapgate_router.routing.graph import HEAD, TAIL
from swapgate_router.routing.market import PoolMarket
from swapgate_router.routing.messages import (
    LegRouter,
    PoolSwap,
    PricedRoute,
    RoutePath,
    RouteQuery,
    RouteStep,
)
from swapgate_router.routing.portions import apportion_by_floats
from swapgate_router.routing.taxes import NO_TAX, EndTaxes

_DUST_SHARE: Final = 1e-9


class GraphSwap:
    """A swap between two of the graph's nodes, with its weight among those that leave `near`.

    Pricing notes in it the `share` of the trade that passes, how much of that is `untold` by the legs so far,
    whether it `is_in_leg`, and for the last swap of a step that step's `output`.
    """

    def __init__(self, swap: PoolSwap, near: int, far: int, weight: float) -> None:
        self.swap = swap
        self.near = near
        self.far = far
        self.weight = weight
        self.share = 0.0
        self.untold = 0.0
        self.is_in_leg = False
        self.output = 0


class _Leg:
    """Swaps from HEAD to TAIL, and the share of the trade that takes them."""

    def __init__(self, flows: list[GraphSwap], share: float) -> None:
        self.swaps = tuple([flow.swap for flow in flows])
        self.last = flows[-1]
        self.share = share


def price(market: PoolMarket, request: RouteQuery, flows: list[GraphSwap]) -> PricedRoute:
    """`flows` come with every flow into a node before any flow out of it."""
    book, router = Book(market.states, request), request.router
    if router:
        steps, paths = _price_legs(book, request, router, flows)
    elif request.exact_in:
        steps, paths = _price_exact_in(book, request, flows)
    else:
        steps, paths = _price_exact_out(book, request, flows)
    amount_in = amount_out = 0
    for path in paths:
        amount_in, amount_out = amount_in + path.amount_in, amount_out + path.amount_out
    if max(amount_in, amount_out) > book.most:
        raise Unfillable
    if router:
        used, size = router.gas + sum(router.leg_gas + router.hop_gas * len(p.swaps) for p in paths), 0
    else:
        used, size = gas.estimate(steps, request, market.wrapped)
    used += book.gas
    at_mid, after_fees = _at_spot_prices(market.states, request, paths)
    impact = 1 - float(amount_out) / after_fees if after_fees > float(amount_out) else 0.0
    cost = used * request.gas_price + size * request.data_fee_per_byte
    return PricedRoute(
        tuple(steps),
        tuple(paths),
        amount_in,
        amount_out,
        used,
        cost,
        at_mid / float(amount_in),
        impact,
        request.exact_in,
    )


def _at_spot_prices(
    states: dict[str, PoolState], request: RouteQuery, paths: list[RoutePath]
) -> tuple[float, float]:
    """What the paths' inputs would buy if no price moved: before fees and taxes, and after them."""
    at_mid = after_fees = 0.0
    spots: dict[str, tuple[float, float]] = {}
    taxes, margin = request.taxes, 0.0 if request.exact_in else request.margin_bps / BPS
    for path in paths:
        rate, kept, swaps = float(path.amount_in), 1.0, path.swaps
        for i, swap in enumerate(swaps):
            if (pool_id := swap.pool.id) not in spots:
                state = states[pool_id]
                spots[pool_id] = (
                    spot_price(state, swap.zero_for_one),
                    share_after_fee(state, swap.zero_for_one),
                )
            own_rate, own_kept = spots[pool_id]
            rate, kept = rate * own_rate, kept * own_kept
            if i and margin and not swap.continues(swaps[i - 1]):
                kept /= 1 + margin
        if taxes.sales or taxes.purchases:
            kept *= float(
                (1 - taxes.on_sale(swaps[0].pool).rate) * (1 - taxes.on_purchase(swaps[-1].pool).rate)
            )
        at_mid += rate
        after_fees += rate * kept
    return at_mid, after_fees


def replay(states: dict[str, PoolState], request: RouteQuery, legs: Sequence[RoutePath]) -> list[RoutePath]:
    """Price the legs of a `LegRouter`'s route again, each with its part of the exact side unchanged."""
    book = Book(states, request)
    return [book.run(leg.swaps, leg.amount_in if request.exact_in else leg.amount_out) for leg in legs]


def _price_legs(
    book: Book, request: RouteQuery, router: LegRouter, flows: list[GraphSwap]
) -> tuple[list[RouteStep], list[RoutePath]]:
    """Each path is one step, on the pools as the paths before it left them."""
    legs = _legs(flows)
    if len(legs) > router.most_legs or sum(len(leg.swaps) for leg in legs) > router.most_hops:
        raise Unfillable
    parts, order = (
        apportion_by_floats(request.amount, [leg.share for leg in legs]),
        1 if request.exact_in else -1,
    )
    paths = [book.run(leg.swaps[::order], parts[i]) for i, leg in enumerate(legs)]
    return [RouteStep(*path) for path in paths], paths


def _price_exact_in(
    book: Book, request: RouteQuery, flows: list[GraphSwap]
) -> tuple[list[RouteStep], list[RoutePath]]:
    """Each pool is used once. What reaches a token by several pools is gathered, then shared out again."""
    held, steps, taxes = {HEAD: request.amount}, list[RouteStep](), request.taxes
    for node, runs in _runs(flows, taxes).items():
        parts = apportion_by_floats(held[node], [run[0].weight for run in runs])
        for i, run in enumerate(runs):
            step = _sell_along(book, run, parts[i], taxes, node != HEAD and i == len(runs) - 1)
            run[-1].output = step.amount_out
            held[run[-1].far] = held.get(run[-1].far, 0) + step.amount_out
            steps.append(step)
    legs = _legs(flows)
    _add_slivers(legs, flows)
    ins = apportion_by_floats(request.amount, [leg.share for leg in legs])
    outs = apportion_by_floats(
        held[TAIL], [float(leg.last.output) * leg.share / leg.last.share for leg in legs]
    )
    return steps, [RoutePath(leg.swaps, ins[i], outs[i]) for i, leg in enumerate(legs)]


def _sell_along(book: Book, run: list[GraphSwap], amount_in: int, taxes: EndTaxes, rest: bool) -> RouteStep:
    swaps, sale, purchase, on_arrival = tuple([flow.swap for flow in run]), NO_TAX, NO_TAX, False
    if run[0].near == HEAD and taxes.sales:
        if not taxes.can_sell(swaps[0].pool):
            raise Unfillable
        sale = taxes.on_sale(swaps[0].pool)
    if run[-1].far == TAIL and (taxes.purchases or taxes.declared):
        if not taxes.can_buy(swaps[-1].pool):
            raise Unfillable
        purchase, on_arrival = taxes.on_purchase(swaps[-1].pool), taxes.needs_arrival_check(swaps[-1].pool)
    amount = sale.net(amount_in)
    for swap in swaps:
        amount = book.sell(swap, amount)
    if not (amount := purchase.net(amount)):
        raise BuysNothing
    return RouteStep(swaps, amount_in, amount, rest, sale.rate, purchase.rate, on_arrival, sale.on_top)


def _runs(flows: list[GraphSwap], taxes: EndTaxes) -> dict[int, list[list[GraphSwap]]]:
    """The flows that one command can make in a row, by the node that they leave, in execution order.

    A swap that is checked on arrival stands alone, so that no middle token's code runs during that check.
    """
    leaving, arriving = _by_near(flows), dict[int, int]()
    for flow in flows:
        arriving[flow.far] = arriving.get(flow.far, 0) + 1
    runs: dict[int, list[list[GraphSwap]]] = {}
    for node in list(leaving):
        for first in leaving.get(node, []):
            run = [first]
            while arriving[far := run[-1].far] == 1 and len(after := leaving.get(far, [])) == 1:
                if not after[0].swap.continues(run[-1].swap):
                    break
                if after[0].far == TAIL and taxes.needs_arrival_check(after[0].swap.pool):
                    break
                run += leaving.pop(far)
            runs.setdefault(node, []).append(run)
    return {node: _ordered(siblings) if len(siblings) > 1 else siblings for node, siblings in runs.items()}


def _by_near(flows: list[GraphSwap]) -> dict[int, list[GraphSwap]]:
    leaving: dict[int, list[GraphSwap]] = {}
    for flow in flows:
        leaving.setdefault(flow.near, []).append(flow)
    return leaving


def _ordered(runs: list[list[GraphSwap]]) -> list[list[GraphSwap]]:
    """The largest goes last, to absorb a moved price. Alike ones stand together, to share their set-up."""
    largest = runs[0][0]
    for run in runs:
        if run[0].weight > largest.weight:
            largest = run[0]
    token, version = largest.swap.token_in, largest.swap.pool.version
    places = [
        (
            run[0].swap.token_in == token,
            run[0].swap.pool.version == version,
            run[0].swap.pool.version,
            run[0].weight,
            i,
        )
        for i, run in enumerate(runs)
    ]
    return [runs[place[-1]] for place in sorted(places)]


def _price_exact_out(
    book: Book, request: RouteQuery, flows: list[GraphSwap]
) -> tuple[list[RouteStep], list[RoutePath]]:
    """Each path runs by itself, on the pools as the paths before it left them."""
    legs, steps, paths = _legs(flows), list[RouteStep](), list[RoutePath]()
    for i, amount in enumerate(apportion_by_floats(request.amount, [leg.share for leg in legs])):
        backwards = legs[i].swaps
        if not amount:
            raise BuysNothing
        runs = [[backwards[0]]]
        for swap in backwards[1:]:
            if runs[-1][0].continues(swap):
                runs[-1].insert(0, swap)
            else:
                runs.append([swap])
        own: list[RouteStep] = []
        for run in runs:
            amount_in, delivered = book.buy(run, amount)
            if not own:
                output = delivered
            own.insert(0, RouteStep(tuple(run), amount_in, amount))
            amount = amount_in - (-amount_in * request.margin_bps // BPS)
        steps += own
        paths.append(RoutePath(backwards[::-1], amount_in, output))
    return steps, paths


def _legs(flows: list[GraphSwap]) -> list[_Leg]:
    """Tell the flows as few paths from HEAD to TAIL, largest first. Those of mere dust are left out."""
    leaving, reaching = _by_near(flows), {HEAD: 1.0}
    for node, siblings in leaving.items():
        total = 0.0
        for flow in siblings:
            total += flow.weight
        for flow in siblings:
            flow.untold = flow.share = reaching[node] * flow.weight / total
            reaching[flow.far] = reaching.get(flow.far, 0.0) + flow.share
    legs: list[_Leg] = []
    while True:
        path, share = _widest_path(leaving, HEAD), 1.0
        for flow in path:
            share = min(share, flow.untold)
        if share < _DUST_SHARE:
            return legs
        _add_leg(legs, path, share)


def _add_slivers(legs: list[_Leg], flows: list[GraphSwap]) -> None:
    """An exact input makes every swap, so each needs a leg. A mispriced pool may pay well for mere dust."""
    for sliver in flows:
        if sliver.is_in_leg:
            continue
        path, share = [sliver, *_widest_path(_by_near(flows), sliver.far)], sliver.untold
        while path[0].near != HEAD:
            path.insert(0, _widest([flow for flow in flows if flow.far == path[0].near]))
        for flow in path:
            if not flow.is_in_leg:
                share = min(share, flow.untold)
        _add_leg(legs, path, share)


def _widest_path(leaving: dict[int, list[GraphSwap]], node: int) -> list[GraphSwap]:
    """From this node to TAIL."""
    path: list[GraphSwap] = []
    while node != TAIL:
        path.append(widest := _widest(leaving[node]))
        node = widest.far
    return path


def _widest(flows: list[GraphSwap]) -> GraphSwap:
    widest = flows[0]
    for flow in flows:
        if flow.untold > widest.untold:
            widest = flow
    return widest


def _add_leg(legs: list[_Leg], path: list[GraphSwap], share: float) -> None:
    for flow in path:
        flow.untold -= share
        flow.is_in_leg = True
    place = len(legs)
    while place and legs[place - 1].share < share:
        place -= 1
    legs.insert(place, _Leg(path, share))
