"""The pools that one kind of trade may use, as a graph from its exact side (HEAD) to its other side (TAIL).

An exact output runs against the flow of tokens, with negative amounts, so that the search always wants more.
"""

import math
from collections.abc import Collection, Iterator
from operator import attrgetter

from swapgate.core.addresses import NATIVE, Address
from swapgate.core.amounts import BPS
from swapgate.protocols.pools import Pool
from swapgate_router.routing import gas
from swapgate_router.routing.curves import PoolCurve
from swapgate_router.routing.market import PoolMarket
from swapgate_router.routing.messages import RouteQuery

HEAD, TAIL = 0, 1
MAX_SWAPS = 16


class Edge:
    """A pool, as the search may use it.

    `near` and `far` are its nodes in the search's direction, `source` and `target` in the tokens'.
    `entry` and `exit` name the protocol and currency at each end: where one edge's exit is the next
    one's entry, a single command makes both swaps. `bound` is the best rate from `near` to TAIL by it.
    """

    __slots__ = (
        "bound",
        "curve",
        "entry",
        "exit",
        "far",
        "fill",
        "gas",
        "head_gas",
        "near",
        "pool_id",
        "rate",
        "size",
        "source",
        "tail_gas",
        "target",
        "version",
    )

    def __init__(self, curve: PoolCurve, near: int, far: int, exact_in: bool) -> None:
        pool, zero_for_one = curve.swap
        self.curve, self.near, self.far = curve, near, far
        self.pool_id = pool.id
        self.version = version = pool.version
        self.source, self.target = (near, far) if exact_in else (far, near)
        self.fill = curve.sell if exact_in else curve.buy
        self.rate = self.bound = curve.rate if exact_in else 1 / curve.rate
        ends = (version, pool.token0), (version, pool.token1)
        self.entry, self.exit = ends if zero_for_one == exact_in else ends[::-1]
        self.gas = gas.COMMAND[version] + gas.HOP[version] + gas.NATIVE_END * (pool.token0 == NATIVE)
        self.size = gas.COMMAND_BYTES[version] + gas.HOP_BYTES[version]
        self.head_gas = self.tail_gas = 0


class Graph:
    """The edges that one kind of trade may use.

    `finishing[node]` are a node's edges to TAIL and `onward[node]` its others, each best first.
    `values[node]` is a base unit's worth in TAIL's, and `wei` a wei's; 0 where no pool tells.
    """

    def __init__(self, market: PoolMarket, request: RouteQuery) -> None:
        self.market = market
        self.exact_in = request.exact_in
        self.ends = (request.token_in, request.token_out)[:: 1 if request.exact_in else -1]
        self.assets = [market.asset(token) for token in self.ends]
        self.finishing: list[list[Edge]] = [[], []]
        self.onward: list[list[Edge]] = [[], []]
        self.router = router = request.router
        self.most_hop_gas = router.leg_gas + router.hop_gas if router else gas.MOST_HOP
        self._versions = request.versions
        self._taxes = request.taxes if any(request.taxes) else None
        self._scale = 1 / (1 + request.margin_bps / BPS)
        self._nodes: dict[object, int] = {}
        self._exits: list[tuple[int, Address] | None] = [None, None]
        closed = {*self.assets, *(router.barred if router else ())}
        self.between = [asset for asset in (*market.bases.tokens, *request.middles) if asset not in closed]
        self._connect(self.between)
        self._rank()
        self.edges = [edge for edges in (*self.finishing, *self.onward) for edge in edges]
        self.best_rate = self._best_bound(HEAD)
        values = market.values({self.assets[TAIL]: 1.0}, (*self.assets, *request.middles))
        self.values = [values.get(asset, 0.0) for asset in self.assets]
        self.wei = values.get(market.wrapped, 0.0)
        self.usd_prices = market.values(market.bases.dollars, (*self.assets[:2], *request.middles))
        self.open_ended = sorted(self._open_ended(), key=lambda entry: -entry[0])

    def joint_gas(self, first: Edge, second: Edge) -> int:
        """What it adds, or saves, that one edge alone feeds another."""
        if self.router:
            return 0
        if self.exact_in:
            return gas.joint(*first.exit, *second.entry, True)
        return gas.joint(*second.entry, *first.exit, False)

    def gas_of(self, edges: Collection[Edge]) -> tuple[int, int]:
        """The gas and the bytes of these edges together, apart from ticks and from what every route costs."""
        if router := self.router:
            legs, hops = _as_legs(edges)
            return legs * router.leg_gas + hops * router.hop_gas, 0
        used = size = head_gas = tail_gas = 0
        arriving: dict[int, list[Edge]] = {}
        leaving: dict[int, list[Edge]] = {}
        unlocks = set()
        for edge in edges:
            used += edge.gas - edge.head_gas - edge.tail_gas
            size += edge.size
            head_gas, tail_gas = max(head_gas, edge.head_gas), max(tail_gas, edge.tail_gas)
            arriving.setdefault(edge.far, []).append(edge)
            leaving.setdefault(edge.near, []).append(edge)
            if edge.version == 4:
                used += gas.SHARED_UNLOCK * ((edge.near, edge.entry) in unlocks)
                unlocks.add((edge.near, edge.entry))
        for node, ins in arriving.items():
            if not (outs := leaving.get(node)):
                tail_gas = max(tail_gas, gas.SWEEP * (self.exact_in and len(ins) > 2))
            elif len(ins) == len(outs) == 1:
                used += self.joint_gas(ins[0], outs[0])
            elif self.exact_in:
                forms = {edge.exit[1] for edge in ins} | {edge.entry[1] for edge in outs}
                used += gas.TOKEN_BETWEEN + gas.UNWRAP * (len(forms) > 1)
            else:  # each path of an exact output makes its own swap on a pool that they share
                again = gas.HOP[ins[0].version] + gas.REPEATED_POOL[ins[0].version]
                used += self.joint_gas(ins[0], outs[0]) + (len(ins) + len(outs) - 2) * again
        return used + head_gas + tail_gas, size

    def can_run(self, edges: Collection[Edge]) -> bool:
        """Whether one transaction can use all of these edges."""
        if not (router := self.router):
            return len(edges) <= MAX_SWAPS
        legs, hops = _as_legs(edges)
        return legs <= router.most_legs and hops <= router.most_hops

    def _connect(self, between: list[Address]) -> None:
        head, tail = self.assets
        for asset in between:
            self._join(HEAD, head, asset)
        for node in range(2, len(self.assets)):
            for asset in between:
                if asset != self.assets[node]:
                    self._join(node, self.assets[node], asset)
        for node in range(len(self.assets)):
            if node != TAIL:
                self._join(node, self.assets[node], tail)

    def _join(self, near: int, near_asset: Address, far_asset: Address) -> None:
        link = self.market.link(*(near_asset, far_asset)[:: 1 if self.exact_in else -1])
        finishes = far_asset == self.assets[TAIL]
        for curve in link.curves:
            if curve.swap.pool.version not in self._versions:
                continue
            kept = self._after_tax(curve.swap.pool, near == HEAD, finishes) if self._taxes else 1.0
            if not kept:
                continue
            if kept < 1:
                curve = PoolCurve(self.market.states[curve.swap.pool.id], curve.swap.zero_for_one, kept)
            edge = Edge(curve, near, TAIL, self.exact_in)
            if self._exits[near] not in (None, edge.entry) and self._scale < 1:
                state = self.market.states[edge.pool_id]
                edge = Edge(PoolCurve(state, curve.swap.zero_for_one, self._scale), near, TAIL, self.exact_in)
            if router := self.router:
                edge.gas, edge.size = router.hop_gas + router.leg_gas * (near == HEAD), 0
            elif near == HEAD:
                edge.head_gas = self._end_gas(edge, HEAD)
                edge.gas += edge.head_gas
            if finishes:
                edge.tail_gas = self._end_gas(edge, TAIL)
                edge.gas += edge.tail_gas
                self.finishing[near].append(edge)
            else:
                edge.far = self._node(far_asset, edge)
                edge.source, edge.target = (near, edge.far) if self.exact_in else (edge.far, near)
                self.onward[near].append(edge)

    def _after_tax(self, pool: Pool, starts: bool, finishes: bool) -> float:
        """The share that the ends' taxes leave of an exact input's swap, or 0 if they bar the pool.

        A tax on the input is taken off the output too, which overstates the price impact a little.
        """
        taxes, kept = self._taxes, 1.0
        assert taxes is not None
        if starts:
            kept *= taxes.can_sell(pool) * float(1 - taxes.on_sale(pool).rate)
        if finishes:
            kept *= taxes.can_buy(pool) * float(1 - taxes.on_purchase(pool).rate)
        return kept

    def _node(self, asset: Address, edge: Edge) -> int:
        # An exact output pays a margin to change protocol, so there each protocol has nodes of its own.
        key = asset if self.exact_in else edge.exit
        if key not in self._nodes:
            self._nodes[key] = len(self.assets)
            self.assets.append(asset)
            self._exits.append(None if self.exact_in else edge.exit)
            self.finishing.append([])
            self.onward.append([])
        return self._nodes[key]

    def _end_gas(self, edge: Edge, end: int) -> int:
        if self.router:
            return 0
        swap = edge.curve.swap
        if (end == HEAD) == self.exact_in:
            return gas.intake(self.ends[end], swap.token_in, self.exact_in)
        return gas.payout(swap.token_out, self.ends[end], edge.version == 2 and not self.exact_in)

    def _rank(self) -> None:
        """Bound and sort each node's edges, and drop those that lead nowhere."""
        for edges in self.finishing:
            edges.sort(key=attrgetter("bound"), reverse=self.exact_in)
        best = [edges[0].bound if edges else 0.0 for edges in self.finishing]
        for node in range(2, len(self.assets)):
            self.onward[node] = self._leading_on(self.onward[node], best)
        for node in range(2, len(self.assets)):
            best[node] = self._best_bound(node)
        self.onward[HEAD] = self._leading_on(self.onward[HEAD], best)

    def _best_bound(self, node: int) -> float:
        bounds = [edges[0].bound for edges in (self.finishing[node], self.onward[node]) if edges]
        return (max if self.exact_in else min)(bounds, default=0.0)

    def _leading_on(self, edges: list[Edge], best: list[float]) -> list[Edge]:
        for edge in edges:
            edge.bound = edge.rate * best[edge.far]
        return sorted((edge for edge in edges if edge.bound), key=attrgetter("bound"), reverse=self.exact_in)

    def _open_ended(self) -> Iterator[tuple[float, Edge]]:
        """The edges with unknown ticks, each with the share of value that it keeps at its window's end."""
        for edge in self.edges:
            if edge.curve.last_rate:
                paid, received = self.values[edge.source], self.values[edge.target]
                yield (edge.curve.last_rate * received / paid if paid and received else math.inf), edge


def _as_legs(edges: Collection[Edge]) -> tuple[int, int]:
    """How many paths tell these edges' flow, and about how many swaps those make.

    Each edge beyond a tree adds a path, and paths that meet at a token repeat a swap there.
    """
    meetings = [node for edge in edges for node in (edge.near, edge.far) if node > TAIL]
    tokens = len(set(meetings))
    return len(edges) - tokens, len(edges) + len(meetings) - 2 * tokens
