"""Begins an intent, and plans each stage from what the wallet holds by then."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial

from swapgate.core.addresses import Address
from swapgate.core.chains import Chain
from swapgate.core.errors import SwapgateError
from swapgate_router.evm.networks import EvmNetworks
from swapgate_router.evm.round_trip import trial_sale
from swapgate_router.evm.sale import Sale
from swapgate_router.model.operation import Operation
from swapgate_router.model.plan import Plan, SwapTerms
from swapgate_router.routing.quoter import Quoter
from swapgate_router.routing.route import Trade
from swapgate_router.signer_client import OperatorApproval
from swapgate_router.venues.cross_chain import stages
from swapgate_router.venues.cross_chain.bridge import Bridge
from swapgate_router.venues.cross_chain.choice import Offers, gather_offers
from swapgate_router.venues.cross_chain.records import (
    Intent,
    IntentOperation,
    IntentPath,
    LaterStage,
    StagePlan,
)
from swapgate_router.venues.cross_chain.request import IntentRequest
from swapgate_router.venues.cross_chain.stages import require_floor
from swapgate_router.venues.pools.venue import PoolVenue
from swapgate_router.venues.swaps import SwapSpec


class IntentVenue(PoolVenue):
    """Cross-chain swaps, by one of the `bridges`. Their own swaps go through the pools.

    `patience` is how long the other paths have to answer, once one has made an offer.
    """

    def __init__(
        self, quoter: Quoter, networks: EvmNetworks, bridges: Mapping[IntentPath, Bridge], patience: float
    ) -> None:
        super().__init__(quoter)
        self.bridges, self._networks, self._patience = bridges, networks, patience

    async def begin(self, request: IntentRequest) -> IntentOperation:
        """Its plan is the first stage, with a rehearsal of the others."""

        async def planned(intent: Intent) -> IntentOperation:
            plan = await self.stage(intent, request.wallet)
            return IntentOperation.of(request.source, request.wallet, plan, intent=intent)

        if request.path:
            return await planned(await self.bridges[request.path].intent(request))
        offers = await gather_offers(request, self.bridges, self._networks, self._patience)
        operation = await offers.take(planned)
        operation.next_offer = partial(self._next_offer, offers, request.wallet)
        return operation

    async def _next_offer(
        self, offers: Offers, wallet: Address, refused: IntentPath, error: SwapgateError
    ) -> tuple[Intent, StagePlan] | None:
        async def planned(intent: Intent) -> tuple[Intent, StagePlan]:
            return intent, await self.stage(intent, wallet)

        offers.rule_out(refused, error)
        with suppress(SwapgateError):
            return await offers.take(planned)
        return None

    async def stage(
        self, intent: Intent, wallet: Address, approval: OperatorApproval | None = None
    ) -> StagePlan:
        """Raises SAFETY_SIMULATION_DIVERGED where this move or a later one puts the minimum out of reach."""
        plan = await self.bridges[intent.path].stage(intent, wallet, approval)
        plan = plan or await self._swap(intent, wallet, approval)
        after = intent.after_move(plan.terms.amount_out) if isinstance(plan.terms, SwapTerms) else intent
        whole, ahead = stages.resting(intent, 0), await self._rehearse(after, wallet)
        return StagePlan.extending(plan, identity=whole.identity, summary=whole.summary, ahead=ahead)

    async def renew(self, operation: Operation, chain: Chain, approval: OperatorApproval) -> Plan:
        assert isinstance(operation, IntentOperation)
        if operation.intent.signature:
            return operation.plan
        plan = await self.stage(operation.intent, operation.wallet, approval)
        operation.stage_start = len(operation.steps)
        return plan

    async def trial_sale(self, intent: Intent) -> Sale | SwapgateError | None:
        """The sale of what the intent's last swap is to buy, while that swap is still to come."""
        sold, bought = intent.moves[-1].sold, intent.wanted
        if intent.moves[-1].is_bridge or intent.moves_done >= len(intent.moves) - 1:
            return None
        chain = self._networks.chain(bought.chain)
        trade = Trade(chain, sold.token, bought.token, sold.amount, True, 0)
        return await trial_sale(self._quoter, self._networks.simulator(chain), trade, intent.recipient)

    async def _swap(self, intent: Intent, wallet: Address, approval: OperatorApproval | None = None) -> Plan:
        move, held = intent.move, intent.held
        chain, bought = self._networks.chain(held.chain), move.bought.token
        trade = Trade(chain, held.token, bought, held.amount, True, intent.slippage_bps)
        quote = await self._quoter.quote(trade, urgent=True)
        require_floor(intent, quote.amount_out)
        approved = approval.min_in.get(bought.address, 0) if approval else 0
        limit = max(move.floor, approved if approved <= quote.amount_out else 0)
        spec = SwapSpec(trade, wallet, intent.payee(wallet), stages.stage_seconds(intent), limit=limit)
        return self.plan_of(spec, quote)

    async def _rehearse(self, intent: Intent, wallet: Address) -> tuple[LaterStage, ...]:
        ahead = []
        while not intent.has_arrived:
            held = intent.held
            if intent.move.is_bridge:
                calls, amount = await self.bridges[intent.path].rehearse(intent, wallet)
                calls = stages.scaled(held.chain, calls)
            else:
                plan = await self._swap(intent, wallet)
                assert isinstance(plan.terms, SwapTerms)
                calls, amount = plan.calls, plan.terms.amount_out
            ahead.append(LaterStage(held.chain, calls))
            intent = intent.after_move(amount)
        return tuple(ahead)
