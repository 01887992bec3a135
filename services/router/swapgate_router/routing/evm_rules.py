"""A quote's rules on an EVM chain: routes for the Universal Router, with transfer taxes and hooks."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from swapgate.core.addresses import Address
from swapgate.core.chains import Chain
from swapgate.core.errors import SwapgateError
from swapgate.nodes.concurrency import all_of
from swapgate.nodes.evm import EvmNode
from swapgate.nodes.view import BlockTime
from swapgate.protocols import v4_quoter
from swapgate_router.routing.discovery_link import DiscoveryLink
from swapgate_router.routing.ends import DeclaredTaxes, Ends, Traders
from swapgate_router.routing.gas_scale import gas_scale
from swapgate_router.routing.held_pairs import HeldPair
from swapgate_router.routing.messages import (
    MOST_ROUTE_GAS,
    HookAnswers,
    HookQuestion,
    PricedRoute,
    RouteQuery,
    SearchResult,
)
from swapgate_router.routing.mirror import PoolMirror
from swapgate_router.routing.refusals import TaxRefusal, TooHeavy, doubted_middle, impeded_middle
from swapgate_router.routing.route import ALL_VERSIONS, Quote, Trade
from swapgate_router.routing.rules import MAX_ROUNDS, Find, QuoteRules, Seen
from swapgate_router.routing.sight import Sight
from swapgate_router.routing.snapshot import Snapshot
from swapgate_router.routing.transfers import TransferTest


class EvmRules(QuoteRules[Chain]):
    """The rules of one quote on an EVM chain."""

    _ends: Ends

    def __init__(
        self,
        trade: Trade,
        urgent: bool,
        traders: Traders,
        node: EvmNode,
        discovery: DiscoveryLink,
        transfers: TransferTest,
        declared: DeclaredTaxes,
    ) -> None:
        super().__init__(trade, urgent)
        self._traders, self._node, self._discovery = traders, node, discovery
        self._transfers, self._declared = transfers, declared

    @property
    def block_seconds(self) -> float:
        return self._node.view.block_seconds

    async def begin(self) -> None:
        declared = await self._declared.cover_output(self.trade, afresh=self.urgent)
        self._ends = Ends(self.trade, self._transfers, self._traders, declared=declared, afresh=self.urgent)

    def least_block(self) -> int:
        return self._discovery.least_block(self.trade.chain, self._node.view)

    async def make_current(self, mirror: PoolMirror, pair: HeldPair) -> Sequence[str]:
        return await self._discovery.make_current(mirror, pair, self._node.view, newest=self.urgent)

    async def route(self, find: Find, sight: Sight, middles: Sequence[Address]) -> tuple[SearchResult, Seen]:
        """The route is net of its ends' taxes. An untested middle token is the last resort."""
        node = self._node
        notes: list[str] = []
        untested: tuple[SearchResult, Seen] | None = None
        while True:
            found, head = await _executable(find, self._query(sight.snapshot, middles))
            if found.plan is None:
                return untested or (found, head.noting(*notes))
            verdicts, found_tax = await self._test_transfers(found.plan, middles)
            if found_tax:
                continue
            if all(verdicts.values()):
                return found, head.noting(*notes)
            if impeded := [token for token, moves in verdicts.items() if moves is False]:
                notes += map(impeded_middle, impeded)
                left_out = impeded
            else:
                left_out = [token for token, moves in verdicts.items() if moves is None]
                doubts = [doubted_middle(t, self._transfers.is_suspect(node.chain.name, t)) for t in left_out]
                untested = untested or (found, head.noting(*doubts))
                notes += doubts
            middles = [token for token in middles if token not in left_out]

    def finish(self, quote: Quote, block: BlockTime) -> Quote:
        """Also tells the router's own view of the block, which spares it a request for the head."""
        view, taxed = self._node.view, self._ends.taxed
        if block.number > view.head.number:
            view.saw(block)
        age, warnings = view.age(block), (*view.warnings(block), *quote.warnings)
        if quote.routing.is_wrap:
            return replace(quote, block_age=age, warnings=warnings)
        if quote.gas > MOST_ROUTE_GAS:  # unscaled, so that one costly token cannot bar others' trades
            raise self.refusal(TooHeavy(quote))
        return replace(
            quote,
            block_age=age,
            warnings=warnings,
            gas=gas_scale(self.trade.chain.name).of(quote.gas),
            fitted_gas=0 if taxed else quote.gas,  # a tax's own gas says nothing of the chain
            taxed=taxed,
        )

    async def look_ahead(self, plan: PricedRoute) -> None:
        if not self.urgent:  # a swap measures afresh in any case
            ends = self.trade.token_in.address, self.trade.token_out.address
            await all_of(*(self._transfers.of_end(self._node, plan, end, None, afresh=False) for end in ends))

    async def ask_hooks(
        self, questions: Sequence[HookQuestion], exact_in: bool, block: BlockTime
    ) -> HookAnswers:
        quoter = self.trade.chain.contracts.v4_quoter
        reads = [v4_quoter.quote(quoter, *swap, exact_in, amount) for swap, amount in questions]
        return dict(zip(questions, await self._node.read_many(reads, block.number), strict=True))

    def warnings(self, *, has_route: bool) -> Sequence[str]:
        return self._ends.warnings(has_route=has_route)

    def refusal(self, no_route: SwapgateError) -> SwapgateError:
        if not self._ends.taxed:
            return no_route
        return TaxRefusal(no_route.code, no_route.message, counterparts=no_route.counterparts)

    async def _test_transfers(
        self, plan: PricedRoute, middles: Sequence[Address]
    ) -> tuple[dict[Address, bool | None], bool]:
        """The verdict on each middle token, and whether an end has a tax that the search did not know."""
        node, ends = self._node, self._ends
        if not middles:
            return {}, not ends.are_built_in and await ends.learn(node, plan)
        testing = self._transfers.of_middles(node, plan, middles, afresh=self.urgent)
        if ends.are_built_in:
            return await testing, False
        return await asyncio.gather(testing, ends.learn(node, plan))

    def _query(self, fees: Snapshot, middles: Sequence[Address]) -> RouteQuery:
        trade, scale = self.trade, gas_scale(self.trade.chain.name)
        return RouteQuery(
            token_in=trade.token_in.address,
            token_out=trade.token_out.address,
            amount=trade.amount,
            exact_in=trade.exact_in,
            versions=ALL_VERSIONS & trade.versions,
            margin_bps=0 if trade.exact_in else (trade.slippage_bps + 1) // 2,
            gas_price=scale.of(fees.gas_price),  # of a unit of fitted gas
            data_fee_per_byte=fees.data_fee_per_byte,
            hook_answers={},
            middles=tuple(middles),
            taxes=self._ends.taxes,
            most_gas=MOST_ROUTE_GAS * MOST_ROUTE_GAS // scale.of(MOST_ROUTE_GAS),
        )


async def _executable(find: Find, query: RouteQuery) -> tuple[SearchResult, Seen]:
    """An exact output that changes protocol becomes a sale of its input, margin included.

    Worked backwards, it would leave the margin in the token between, which nobody asked for.
    """
    found, head = await find(query)
    plan = found.plan
    if not plan or plan.exact_in or len(plan.steps) == len(plan.paths):
        return found, head
    amount = plan.amount_in
    for _ in range(MAX_ROUNDS):
        found, head = await find(query._replace(amount=amount, exact_in=True, margin_bps=0))
        if not found.plan or found.plan.amount_out >= query.amount:
            return found, head
        amount += 2 * amount * (query.amount - found.plan.amount_out) // query.amount + 1
    return found._replace(plan=None), head
