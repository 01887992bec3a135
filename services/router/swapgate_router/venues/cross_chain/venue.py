"""Chooses an intent's moves, and plans each stage from what the wallet holds by then."""

import time
from contextlib import suppress

from swapgate.core.addresses import Address
from swapgate.core.chains import Chain
from swapgate.core.errors import Code, SwapgateError
from swapgate.core.tokens import Token
from swapgate.protocols import across, erc7683
from swapgate.protocols.across import Deposit
from swapgate_router.evm.networks import EvmNetworks
from swapgate_router.evm.round_trip import Sale, trial_sale
from swapgate_router.model.operation import Operation
from swapgate_router.model.plan import DEFAULT_SECONDS, Plan, SwapTerms
from swapgate_router.routing.quoter import Quoter
from swapgate_router.routing.route import Trade
from swapgate_router.signer_client import OperatorApproval
from swapgate_router.venues.cross_chain import stages
from swapgate_router.venues.cross_chain.across_api import AcrossClient, BridgeRoute, at_par
from swapgate_router.venues.cross_chain.records import (
    ChainAmount,
    Intent,
    IntentOperation,
    IntentPath,
    LaterStage,
    Move,
    StagePlan,
)
from swapgate_router.venues.cross_chain.request import IntentRequest, as_delivered, new_intent
from swapgate_router.venues.cross_chain.stages import require_floor, spoke_pool, wrapped
from swapgate_router.venues.cross_chain.trading_api import CrossChainApi
from swapgate_router.venues.pools.venue import PoolVenue
from swapgate_router.venues.swaps import SwapSpec

_MOST_NAMED = 12


class IntentVenue(PoolVenue):
    """Cross-chain swaps, by Across or the Trading API. Their own swaps go through the pools."""

    def __init__(
        self, quoter: Quoter, networks: EvmNetworks, client: AcrossClient, api: CrossChainApi
    ) -> None:
        super().__init__(quoter)
        self.api, self._networks, self._across = api, networks, client

    async def begin(self, request: IntentRequest) -> IntentOperation:
        """Its plan is the first stage, with a rehearsal of the others."""
        intent = await self._intent(request)
        plan = await self.stage(intent, request.wallet)
        return IntentOperation.of(request.source, request.wallet, plan, intent=intent)

    async def _intent(self, request: IntentRequest) -> Intent:
        path = request.path or (IntentPath.ERC7683 if await self._settles(request) else IntentPath.ACROSS)
        if request.path is IntentPath.ERC7683 and not await self._settles(request):
            message = (
                f"No ERC-7683 settler opens orders from {request.source.name} to {request.destination.name} "
                f"(chains.{request.source.name}.origin_settler). Use the Across path."
            )
            raise SwapgateError(Code.CROSS_CHAIN_NOT_SUPPORTED, message)
        if path is IntentPath.TRADING_API:
            return await self.api.intent(request)
        try:
            return new_intent(request, path, await self._own_moves(request, path))
        except SwapgateError as error:
            if request.path or error.code is not Code.CROSS_CHAIN_NOT_SUPPORTED or not self.api.has_key:
                raise
            try:
                return await self.api.intent(request)
            except SwapgateError as theirs:
                raise error if theirs.code is Code.CROSS_CHAIN_NOT_SUPPORTED else theirs from None

    async def stage(
        self, intent: Intent, wallet: Address, approval: OperatorApproval | None = None
    ) -> StagePlan:
        """Raises SAFETY_SIMULATION_DIVERGED where this move or a later one puts the minimum out of reach."""
        if intent.path is IntentPath.TRADING_API:
            plan = await self.api.stage(intent, wallet, approval)
        elif intent.move.is_bridge:
            plan = await self._bridge(intent, await self._deposit(intent, wallet, approval))
        else:
            plan = await self._swap(intent, wallet, approval)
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

    async def _settles(self, request: IntentRequest) -> bool:
        if not (settler := request.source.origin_settler):
            return False
        reads = [
            erc7683.SPOKE_POOL.read(settler),
            erc7683.DESTINATION_SETTLERS.read(settler, request.destination.chain_id),
            erc7683.QUOTE_BEFORE_DEADLINE.read(settler),
        ]
        pool, far, lead = await self._networks.node(request.source).read_many(reads)
        # The settler dates its quote `lead` before the open deadline, and the SpokePool must accept that.
        in_time = DEFAULT_SECONDS <= (lead or 0) <= across.QUOTE_SECONDS
        return bool(in_time and pool == request.source.spoke_pool and far == request.destination.spoke_pool)

    async def _own_moves(self, request: IntentRequest, path: IntentPath) -> list[Move]:
        source, destination = request.source, request.destination
        route = await self._route(request)
        held, moves = ChainAmount(source.name, request.token_in, request.amount), []
        # Permit2 moves no native coin, so an order needs it wrapped.
        payable = request.token_in if path is IntentPath.ERC7683 else wrapped(source, request.token_in)
        if payable.address != route.sold.address:
            trade = Trade(source, request.token_in, route.sold, request.amount, True, request.slippage_bps)
            quote = await self._quoter.quote(trade, urgent=True)
            moves.append(Move(held, ChainAmount(source.name, route.sold, quote.amount_out)))
            held = moves[-1].bought
        bridge_quote = await self._across.bridge_quote(route, held.amount, request.recipient)
        arriving = await as_delivered(self._networks.node(destination), route.bought, request.recipient)
        return [*moves, Move(held, ChainAmount(destination.name, arriving, bridge_quote.output))]

    async def _route(self, request: IntentRequest) -> BridgeRoute:
        source, destination = request.source, request.destination
        routes = await self._across.routes(source, destination)
        bought = wrapped(destination, request.token_out)
        if origins := [sold for sold, far in routes if far == bought.address]:
            own = wrapped(source, request.token_in).address
            liked = [own, *(base.address for base in source.base_tokens)]
            sold = next((address for address in liked if address in origins), origins[0])
            return BridgeRoute(source, destination, await self._quoter.resolve(source, sold), bought)
        tokens: list[Token] = []
        for address in list(dict.fromkeys(far for _, far in routes))[:_MOST_NAMED]:
            with suppress(SwapgateError):
                tokens.append(await self._quoter.resolve(destination, address))
        symbols = ", ".join(token.label for token in tokens)
        raise SwapgateError(
            Code.CROSS_CHAIN_NOT_SUPPORTED,
            f"{request.token_out.label} cannot be bridged from {source.name} to {destination.name}. "
            + (f"These can: {symbols}. Bridge one of them, and swap there." if tokens else "No token can."),
            {"bridgeable": symbols},
            suggestions=tokens,
        )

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

    async def _bridge(self, intent: Intent, deposit: Deposit) -> Plan:
        node, native = self._networks.named(intent.held.chain), intent.held.token.is_native
        if intent.path is IntentPath.ERC7683 and (settler := node.chain.origin_settler):
            return stages.order_stage(settler, node.chain.chain_id, intent, deposit)
        pool = spoke_pool(node.chain)
        call = across.deposit_call(pool, deposit, native=native, integrator_id=self._across.integrator_id)
        return await stages.deposit_stage(node, intent, call, deposit)

    async def _deposit(
        self, intent: Intent, wallet: Address, approval: OperatorApproval | None = None
    ) -> Deposit:
        """The Trading API's is not known yet, so it is taken to cost what was quoted."""
        move, held, payee = intent.move, intent.held, intent.payee(wallet)
        source, destination = self._networks.chain(held.chain), self._networks.chain(move.bought.chain)
        sold, bought = wrapped(source, held.token), wrapped(destination, move.bought.token)
        route = BridgeRoute(source, destination, sold, bought)
        if intent.path is IntentPath.TRADING_API:
            output = move.bought.amount * held.amount // move.sold.amount
            timestamp = min(int(time.time()), (await self._networks.node(source).header()).timestamp)
        else:
            bridge_quote = await self._across.bridge_quote(route, held.amount, payee)
            output, timestamp = bridge_quote.output, bridge_quote.timestamp
        require_floor(intent, output)
        output = stages.as_approved(output, at_par(held.amount, sold, bought), approval)
        return Deposit(
            wallet,
            payee,
            sold.address,
            bought.address,
            held.amount,
            output,
            destination.chain_id,
            across.NO_RELAYER,
            timestamp,
            stages.fill_deadline(intent),
        )

    async def _rehearse(self, intent: Intent, wallet: Address) -> tuple[LaterStage, ...]:
        ahead = []
        while not intent.has_arrived:
            held = intent.held
            if intent.move.is_bridge:
                deposit = await self._deposit(intent, wallet)
                pool = spoke_pool(self._networks.chain(held.chain))
                call = across.deposit_call(pool, deposit, native=held.token.is_native)
                calls = stages.deposit_calls(call, deposit, for_order=intent.path is IntentPath.ERC7683)
                calls, amount = stages.scaled(held.chain, calls), deposit.output_amount
            else:
                plan = await self._swap(intent, wallet)
                assert isinstance(plan.terms, SwapTerms)
                calls, amount = plan.calls, plan.terms.amount_out
            ahead.append(LaterStage(held.chain, calls))
            intent = intent.after_move(amount)
        return tuple(ahead)
