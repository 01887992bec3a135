"""An intent by the Trading API: a BRIDGE quote's transaction, or a CHAINED plan, step by step."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from swapgate.core.addresses import Address
from swapgate.core.amounts import BPS
from swapgate.core.chains import Chain
from swapgate.core.errors import Code, SwapgateError
from swapgate.protocols import across, erc20
from swapgate.protocols.abi import Call
from swapgate.protocols.uniswapx_json import read_address, read_number
from swapgate_router.evm import allowances
from swapgate_router.evm.funds import read_funds
from swapgate_router.evm.networks import EvmNetworks
from swapgate_router.model.plan import ApprovalTerms, Plan, Spend, StepName
from swapgate_router.routing.quoter import Quoter
from swapgate_router.routing.route import Trade
from swapgate_router.signer_client import OperatorApproval, SignerClient
from swapgate_router.venues.cross_chain import answers, stages
from swapgate_router.venues.cross_chain.across_api import BridgeQuote, BridgeRoute, at_par
from swapgate_router.venues.cross_chain.across_bridge import SpokePoolBridge
from swapgate_router.venues.cross_chain.records import ApiPlan, ChainAmount, Intent, IntentPath, Move
from swapgate_router.venues.cross_chain.request import IntentRequest, as_delivered, new_intent
from swapgate_router.venues.cross_chain.stages import require_floor, spoke_pool, wrapped
from swapgate_router.venues.pools.venue import uniswap_call
from swapgate_router.venues.swaps import SwapSpec, swap_plan
from swapgate_router.venues.trading_api.clients import API_ROUTER, TradingApiClient, quote_request
from swapgate_router.venues.trading_api.http import JsonService, ServiceError, require, table, unusable
from swapgate_router.venues.trading_api.limits import loosened
from swapgate_router.venues.trading_api.transactions import (
    enforced_limit,
    read_call,
    read_swap,
    require_router_call,
)

_HEADERS = {"x-universal-router-version": API_ROUTER, "x-chained-actions-enabled": "true"}
_SLIPPAGE_SHARES = 3
"""The API allows its slippage anew at each of up to two swaps, and the bridge's fee needs some too."""
_MAX_MOVES = 4
_MAX_GRANTS = 3
_CLOCK_SLACK_SECONDS = 60


async def cross_chain_quote(
    http: JsonService, source: Chain, asked: Mapping[str, Any]
) -> tuple[str, Mapping[str, Any], int]:
    """The routing, the quote and its output. `asked` is the body for /quote."""
    reply = await http.ask(source.trading_api_url, "/quote", headers=_HEADERS, body=asked)
    if (routing := reply.get("routing")) not in ("BRIDGE", "CHAINED"):
        raise unusable("its routing is not BRIDGE or CHAINED")
    quote = table(reply.get("quote"), "quote")
    return routing, quote, answers.quoted_output(asked, quote)


class CrossChainApi(SpokePoolBridge):
    """Plans an intent's stages from the Trading API's answers."""

    def __init__(
        self, api: TradingApiClient, signer: SignerClient, networks: EvmNetworks, quoter: Quoter
    ) -> None:
        super().__init__(networks, quoter)
        self.has_key, self._http, self._signer = api.has_key, api.http, signer

    async def intent(self, request: IntentRequest) -> Intent:
        stages.require_spoke_pools(request.source, request.destination)
        paid = request.paid
        wanted = ChainAmount(request.destination.name, request.token_out, 0)
        with answers.explained():
            routing, quote, output = await self._quote(
                paid, wanted, request.wallet, request.recipient, request.slippage_bps
            )
            plan, moves = None, [Move(paid, replace(wanted, amount=output))]
            if routing == "CHAINED":
                reply = await self._ask(paid, "/plan", body={"routing": routing, "quote": quote})
                plan_id, steps = answers.read_plan(reply, request.wallet, request.recipient)
                plan, moves = ApiPlan(plan_id), await self._moves(request, paid, steps, output)
            intent = new_intent(request, IntentPath.TRADING_API, await self._as_delivered(request, moves))
            least = read_number(quote["output"].get("minimumAmount", output), "minimumAmount")
            require(least >= intent.minimum, "it names a lower minimum than the slippage allows")
        if intent.fill_seconds_asked and not intent.moves[-1].is_bridge:
            message = "fill_deadline_seconds: a plan with a swap after its bridge sets its own. Leave it out."
            raise SwapgateError(Code.INVALID_ARGUMENT, message)
        intent.api_plan = plan
        return intent

    async def stage(self, intent: Intent, wallet: Address, approval: OperatorApproval | None) -> Plan:
        chain = self.networks.chain(intent.held.chain)
        with answers.explained():
            if intent.api_plan:
                return await self._step(chain, intent, intent.api_plan, wallet)
            routing, quote, output = await self._quote(
                intent.held, intent.wanted, wallet, intent.recipient, intent.slippage_bps
            )
            if routing != "BRIDGE":
                raise unusable("its routing is no longer BRIDGE")
            reply = await self._ask(intent.paid, "/swap", body={"quote": quote, "simulateTransaction": False})
            call = read_swap(chain, wallet, reply)
            return await self._deposit(intent, wallet, call, output, approval)

    async def keep_posted(self, intent: Intent) -> None:
        """Tell the service of the last transaction, if it listens. The chains decide what became of it."""
        if plan := intent.api_plan:
            with suppress(SwapgateError):
                await self._prove(intent, plan)

    async def _bridge_quote(self, intent: Intent, route: BridgeRoute, payee: Address) -> BridgeQuote:
        """A later step's deposit is not known yet, so it is taken to cost what was quoted."""
        output = intent.move.bought.amount * intent.held.amount // intent.move.sold.amount
        head = await self.networks.node(route.source).header()
        return BridgeQuote(output, min(int(time.time()), head.timestamp))

    async def _prove(self, intent: Intent, plan: ApiPlan) -> None:
        """A refusal may be that of a repeat, or of a transaction that the service's node has not seen yet."""
        if not plan.proof:
            return
        path = f"/plan/{plan.id}"
        body = {"steps": [{"stepIndex": plan.step, "proof": {"txHash": plan.proof}}]}
        try:
            await self._ask(intent.paid, path, body=body, method="PATCH")
        except ServiceError as error:
            if not error.is_final:
                raise
            if intent.moves_done + intent.is_in_bridge < len(intent.moves):  # the plan is still needed
                reply = await self._ask(intent.paid, path)
                if (reply.get("currentStepIndex"), reply.get("status")) == (plan.step, "AWAITING_ACTION"):
                    raise ServiceError("Trading API", "does not accept the last step's transaction") from None
        plan.proof = ""

    async def _ask(self, paid: ChainAmount, path: str, **request: Any) -> dict[str, Any]:
        self._require_key()
        url = self.networks.chain(paid.chain).trading_api_url
        return await self._http.ask(url, path, headers=_HEADERS, **request)

    def _require_key(self) -> None:
        if not self.has_key:
            raise SwapgateError(Code.CROSS_CHAIN_NOT_SUPPORTED, "This path needs router.trading_api_key.")

    async def _quote(
        self, paid: ChainAmount, wanted: ChainAmount, wallet: Address, recipient: Address, slippage_bps: int
    ) -> tuple[str, Mapping[str, Any], int]:
        sold, bought = ((self.networks.chain(each.chain), each.token) for each in (paid, wanted))
        asked = quote_request(sold, bought, paid.amount, wallet, recipient, slippage_bps // _SLIPPAGE_SHARES)
        self._require_key()
        return await cross_chain_quote(self._http, sold[0], asked)

    async def _moves(
        self, request: IntentRequest, held: ChainAmount, steps: Sequence[Mapping[str, Any]], output: int
    ) -> list[Move]:
        trades, moves = [step for step in steps if step["stepType"] in answers.TRADES], list[Move]()
        if len(trades) > _MAX_MOVES or sum(step["stepType"] == "BRIDGE" for step in trades) != 1:
            raise unusable("its plan is not one bridge with a few swaps")
        for step in trades:
            chain = request.destination if step["stepType"] == "BRIDGE" else self.networks.chain(held.chain)
            token = await self.quoter.resolve(chain, read_address(step.get("tokenOut"), "tokenOut"))
            amount = output if step is trades[-1] else answers.read_amount(step, "tokenOutAmount")
            moves.append(Move(held, ChainAmount(chain.name, token, amount)))
            self._require_move(moves[-1], step, request.recipient if step is trades[-1] else request.wallet)
            held = moves[-1].bought
        last, asked = held.token, request.token_out
        if moves[-1].is_bridge:
            last, asked = wrapped(request.destination, last), wrapped(request.destination, asked)
        require(last.address == asked.address, "its plan ends in another token")
        return moves

    async def _as_delivered(self, request: IntentRequest, moves: list[Move]) -> list[Move]:
        """With the token that the SpokePool will really pay out."""
        index = next(i for i, move in enumerate(moves) if move.is_bridge)
        sold, bought, is_last = moves[index].sold, moves[index].bought, index == len(moves) - 1
        most = at_par(sold.amount, sold.token, bought.token)
        require(bought.amount <= most, "its bridge pays out more than it takes")
        node = self.networks.node(request.destination)
        token = await as_delivered(node, bought.token, request.recipient if is_last else request.wallet)
        if not is_last and token.address != bought.token.address:
            raise unusable(f"its plan swaps {bought.token.symbol} where {token.symbol} will arrive")
        return [*moves[:index], Move(sold, replace(bought, token=token)), *moves[index + 1 :]]

    def _require_move(self, move: Move, step: Mapping[str, Any], payee: Address) -> None:
        require((step["stepType"] == "BRIDGE") == move.is_bridge, "its plan has another step here")
        for side, held in (("tokenIn", move.sold), ("tokenOut", move.bought)):
            chain = self.networks.chain(held.chain)
            named = read_number(step.get(f"{side}ChainId"), f"{side}ChainId")
            require(named == chain.chain_id, "a step of its plan names another chain")
            coin = {chain.native.address, chain.wrapped_native.address}
            tokens = {read_address(step.get(side), side), held.token.address}
            is_same = len(tokens) == 1 or (move.is_bridge and tokens == coin)
            require(is_same, "a step of its plan names another token")
        paid_to = read_address(step.get("recipient", payee), "recipient")
        require(paid_to == payee, "a step names another recipient")

    async def _step(self, chain: Chain, intent: Intent, plan: ApiPlan, wallet: Address) -> Plan:
        """The step must be the intent's own next move, so one that the service repeats is not made."""
        await self._prove(intent, plan)
        reply = await self._ask(intent.paid, f"/plan/{plan.id}", query={"forceRefresh": "true"})
        plan_id, (step, *_) = answers.read_plan(reply, wallet, intent.recipient)
        require(plan_id == plan.id, "it is another plan")
        if step.get("status") != "AWAITING_ACTION":
            raise ServiceError("Trading API", "has no step ready")
        plan.step = read_number(step["stepIndex"], "stepIndex")
        if step["stepType"] in answers.GRANTS:
            answers.require_own_grant(chain, intent, wallet, step)
            if intent.grants >= _MAX_GRANTS or (intent.grants and await self._stands(chain, intent, wallet)):
                raise unusable("its plan insists on an approval or a permit of its own")
            return await self._grant(chain, intent, wallet)
        self._require_move(intent.move, step, intent.payee(wallet))
        call, output = read_call(chain, wallet, step, "payload"), answers.read_amount(step, "tokenOutAmount")
        if intent.move.is_bridge:
            return await self._deposit(intent, wallet, call, output, approval=None)
        return await self._swap(chain, intent, wallet, call, output)

    async def _stands(self, chain: Chain, intent: Intent, wallet: Address) -> bool:
        """A granted allowance can lapse, or go to another operation."""
        node, token, amount = self.networks.node(chain), intent.held.token, intent.held.amount
        if intent.move.is_bridge:
            current: int = await node.read(erc20.ALLOWANCE.read(token.address, wallet, spoke_pool(chain)))
            return current >= amount
        spend = Spend(token, amount, _api_router(chain))
        funds, soon = await read_funds(node, wallet, spend), int(time.time()) + _CLOCK_SLACK_SECONDS
        return funds.token_allowance >= amount and not allowances.needs_permit(spend, funds, soon)

    async def _grant(self, chain: Chain, intent: Intent, wallet: Address) -> Plan:
        """Allowances of just the amount. Once they stand, a refreshed plan drops its unlimited ones."""
        node, token, amount = self.networks.node(chain), intent.held.token, intent.held.amount
        spend, seconds = Spend(token, amount), stages.stage_seconds(intent)
        if intent.move.is_bridge:
            spender = spoke_pool(chain)
            calls = await allowances.approval_calls(node, wallet, token.address, spender, amount)
        else:
            spender, contract = _api_router(chain), chain.contracts.permit2
            # Other operations share the token's allowance to Permit2, so the driver sets that in its turn.
            spend = replace(spend, spender=spender, needs_allowance=False)
            expiry = int(time.time()) + await self._longest(chain, wallet)
            calls = [replace(allowances.permit_as_call(contract, spend, expiry), name=StepName.APPROVAL)]
        rest = stages.resting(intent, int(time.time()) + seconds)
        terms = ApprovalTerms(token, spender, amount)
        return replace(rest, terms=terms, seconds=seconds, calls=tuple(calls), spend=spend)

    async def _deposit(
        self, intent: Intent, wallet: Address, call: Call, output: int, approval: OperatorApproval | None
    ) -> Plan:
        chain, far = self.networks.chain(intent.held.chain), self.networks.chain(intent.wanted.chain)
        deposit = answers.read_deposit(chain, far, intent, wallet, call)
        most = at_par(deposit.input_amount, intent.held.token, intent.move.bought.token)
        require(deposit.output_amount <= most, "its deposit pays out more than it takes")
        require(deposit.output_amount >= output, "its deposit pays out less than it quotes")
        require_floor(intent, deposit.output_amount)
        if intent.fill_seconds_asked or not intent.api_plan:  # a plan takes only its own calldata as proof
            output = stages.as_approved(deposit.output_amount, most, approval)
            deposit = replace(deposit, output_amount=output, fill_deadline=stages.fill_deadline(intent))
            call = across.deposit_call(call.to, deposit, native=bool(call.value))
        return await stages.deposit_stage(self.networks.node(chain), intent, call, deposit)

    async def _swap(self, chain: Chain, intent: Intent, wallet: Address, call: Call, output: int) -> Plan:
        """Prices and impact come from our own view of the market."""
        held, payee, now = intent.held, intent.payee(wallet), int(time.time())
        trade = Trade(chain, held.token, intent.move.bought.token, held.amount, True, intent.slippage_bps)
        spec = SwapSpec(trade, wallet, payee, stages.stage_seconds(intent))
        quote = await self.quoter.quote(trade, urgent=True)
        if trade.is_wrap:
            require(call == uniswap_call(spec, quote, quote.limit, 0), "its call is no plain wrap")
            limit = quote.limit
        else:
            stated = max(output * (BPS - intent.slippage_bps // _SLIPPAGE_SHARES) // BPS, 1)
            quote = replace(quote, amount_out=output, limit=stated)
            latest = now + await self._longest(chain, wallet) + _CLOCK_SLACK_SECONDS
            require_router_call(chain, call, latest, None)
            limit = await enforced_limit(
                self._signer, spec, call, quote.gas, loosened(trade, stated, len(quote.legs))
            )
        require_floor(intent, limit)
        return swap_plan(spec, quote, limit, now + spec.seconds, call)

    async def _longest(self, chain: Chain, wallet: Address) -> int:
        """How long the policy lets a swap or an allowance stay valid."""
        return (await self._signer.budget(wallet, chain.chain_id)).limits.deadline_seconds


def _api_router(chain: Chain) -> Address:
    if API_ROUTER not in chain.contracts.routers:
        raise unusable(f"{chain.name} has no router {API_ROUTER} in the settings")
    return chain.contracts.routers[API_ROUTER]
