"""The evidence for the seven checks on an EVM chain, gathered at once."""

import asyncio
import math
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial

from swapgate.core.addresses import NATIVE
from swapgate.core.amounts import BPS, MAX_AMOUNT, format_fixed
from swapgate.core.errors import Code, SwapgateError
from swapgate.nodes.evm_records import BlockId
from swapgate.protocols.abi import Call
from swapgate_router.evm import allowances, wallet_code
from swapgate_router.evm.balance import check_balance, gas_cost
from swapgate_router.evm.fee_cap import FeeBid, fit, in_wei
from swapgate_router.evm.fees import HEADROOM, GasFees, with_buffer
from swapgate_router.evm.funds import Funds
from swapgate_router.evm.gas import as_measured, estimate
from swapgate_router.evm.lane import EvmLane
from swapgate_router.evm.networks import EvmNetworks
from swapgate_router.evm.round_trip import (
    SimulatedSwap,
    most_tax_bps,
    require_purchase_tax,
    require_sellable,
    simulate_swap,
)
from swapgate_router.evm.sale import Sale
from swapgate_router.evm.second_try import require_one_trade
from swapgate_router.evm.sender import new_transaction
from swapgate_router.evm.simulation import SimulatedCalls, check_simulation, explain_by_tax
from swapgate_router.evm.venue import EvmVenue, PermitTerms
from swapgate_router.model.operation import Operation, PermitOffer
from swapgate_router.model.plan import Plan, PlannedCall, StepName, SwapTerms
from swapgate_router.pipeline.checks import Checks, Evidence
from swapgate_router.routing.gas_scale import gas_scale
from swapgate_router.signer_client import Judgement, OperatorApproval, SignerClient, TypedData

_MAX_READINGS = 3

ToSign = tuple[Sequence[PlannedCall], TypedData | None]
"""The transactions that the signer is to judge, and the message that follows them."""


@dataclass(frozen=True)
class EvmEvidence(Evidence):
    """What the checks found on an EVM chain.

    The first step uses it too. `calls` have their measured gas. `gas` is the node's estimate for the first.
    `budgeted` are the funds with the fee cap that was judged, which is lower where the usual one did not fit.
    `sale` is the simulated sale of the token that the operation is to buy, unless that is built in.
    `tax_bps` is the policy's for that token. It is asked for only where a tax was found.
    """

    funds: Funds
    budgeted: Funds
    calls: Sequence[PlannedCall]
    simulated: SimulatedCalls | SwapgateError | None
    gas: int | None
    is_delegated: bool
    sale: Sale | SwapgateError | None
    tax_bps: int = 0

    @property
    def reverted(self) -> bool:
        return isinstance(self.simulated, SimulatedCalls) and self.simulated.failed is not None

    def estimate_for(self, call: Call) -> int | None:
        return self.gas if self.calls and self.calls[0].call == call else None

    def diverges(self, plan: Plan) -> bool:
        """Whether the calls ran in simulation, and missed the plan's amounts or failed the sale."""
        if self.reverted or not isinstance(self.simulated, SimulatedCalls):
            return False
        try:
            return not self.check_simulation(plan, self.judgement.limits.simulation_divergence_bps)
        except SwapgateError:
            return True

    def check_balance(self, operation: Operation, in_flight: Sequence[Operation]) -> None:
        check_balance(operation.plan, self.calls, operation.native, self.budgeted, in_flight)

    def check_tax(self, plan: Plan) -> None:
        require_purchase_tax(plan, self._most_tax_bps(self.tax_bps))
        _require_counted_tax(plan, self.judgement)

    def check_simulation(self, plan: Plan, tolerance_bps: int) -> bool:
        if isinstance(self.simulated, SwapgateError):
            raise self.simulated
        if self.simulated:
            check_simulation(plan, self.calls, self.simulated, tolerance_bps)
        self.check_sale(self.sale, self.tax_bps)
        return self.simulated is not None

    def check_sale(self, sale: Sale | SwapgateError | None, tax_bps: int = 0) -> None:
        if isinstance(sale, SwapgateError):
            raise sale
        require_sellable(sale, self._most_tax_bps(tax_bps))

    def _most_tax_bps(self, tax_bps: int) -> int:
        limits = self.judgement.limits
        return max(tax_bps, most_tax_bps(limits.slippage_bps, limits.simulation_divergence_bps))


class EvmChecks(Checks[EvmLane, EvmEvidence]):
    """Gathers the evidence for a plan on an EVM chain."""

    def __init__(self, signer: SignerClient, networks: EvmNetworks, venues: Mapping[str, EvmVenue]) -> None:
        self._signer, self._networks, self._venues = signer, networks, venues

    async def clear(self, operation: Operation, lane: EvmLane, began: float) -> EvmEvidence:
        evidence = await super().clear(operation, lane, began)
        judgement = evidence.judgement
        operation.permit_offer = _permit_offer(operation, evidence)
        _keep_gas(operation, lane, evidence)
        lane.gas_left = in_wei(judgement.gas_usd_left, judgement, operation.plan.usd_prices.get(NATIVE)) or 0
        return evidence

    async def renew(self, operation: Operation, lane: EvmLane, approval: OperatorApproval) -> Plan:
        return await self._venues[operation.plan.terms.kind].renew(operation, lane.chain, approval)

    async def approval_of(self, operation: Operation, lane: EvmLane) -> OperatorApproval | None:
        """Where the owner's decision stands. Asking costs the node nothing once the approval is filed."""
        calls, fees = operation.plan.calls, GasFees(0, 0, 0)
        if not operation.approval_id:
            fees = (await self._probe(operation, lane, calls, await lane.read_funds()))[1].fees
        return (await self._ask_signer(operation, lane, calls, fees, operation.id)).approval

    async def _gather(self, operation: Operation, lane: EvmLane) -> EvmEvidence:
        """Another operation may use up an allowance between its reading and the simulation."""
        plan = operation.plan
        size = max((len(planned.call.data) for planned in plan.calls), default=0)
        funds = await lane.read_funds(plan.spend, size)
        await require_one_trade(operation, lane.node, funds)
        for _ in range(_MAX_READINGS):
            evidence = await self._gather_with(operation, lane, funds)
            if not evidence.reverted or not plan.spend or not plan.spend.spender:
                break
            funds = await lane.read_funds(plan.spend, size)
            if funds.allowances == evidence.funds.allowances:
                break
        if plan.draft and isinstance(plan.terms, SwapTerms) and not plan.skip_simulation:
            simulator = self._networks.simulator(lane.chain)
            sale = await self._venues[plan.terms.kind].sale_of_draft(simulator, plan.terms)
            evidence = replace(evidence, sale=sale)
        return evidence

    async def _gather_with(self, operation: Operation, lane: EvmLane, funds: Funds) -> EvmEvidence:
        plan, node = operation.plan, lane.node
        approvals = await allowances.missing_approvals(node, lane.wallet, plan.spend, funds)
        permit = []
        if plan.spend and allowances.needs_permit(plan.spend, funds, plan.deadline):
            permit = [allowances.permit_as_call(lane.chain.contracts.permit2, plan.spend, plan.deadline)]
        calls = [*approvals, *permit, *plan.calls]
        (judgement, budgeted), simulated, gas, delegated = await asyncio.gather(
            self._probe(operation, lane, transactions(calls), funds),
            self._simulate(operation, lane, calls, funds.block_to_try(node, plan.priced_at)),
            _estimate(lane, calls, funds),
            _is_delegated(lane, plan, len(calls) > len(plan.calls)),
        )
        if delegated:
            calls = [*approvals, *(replace(each, name=StepName.APPROVAL) for each in permit), *plan.calls]
        simulated = await _hidden_failure(lane, plan, calls, delegated) or simulated
        evidence = EvmEvidence(
            judgement, funds.read_at, funds, budgeted, calls, simulated, gas, delegated, _sale(simulated)
        )
        evidence = await self._with_accepted_tax(plan, lane, evidence)
        if evidence.diverges(plan):
            newest = (await node.header(newest=True)).number  # the backend may have been behind the quote
            simulated = await self._simulate(operation, lane, calls, newest)
            evidence = replace(evidence, simulated=simulated, sale=_sale(simulated))
            evidence = await self._with_accepted_tax(plan, lane, evidence)
        return await self._with_measured_gas(operation, lane, evidence)

    async def _with_accepted_tax(self, plan: Plan, lane: EvmLane, evidence: EvmEvidence) -> EvmEvidence:
        terms, sale = plan.terms, evidence.sale
        if not isinstance(terms, SwapTerms) or not (
            terms.purchase_tax or (isinstance(sale, Sale) and sale.tax)
        ):
            return evidence
        accepted = await self._signer.accepted_taxes(lane.chain.chain_id)
        return replace(evidence, tax_bps=accepted.get(terms.token_out.address, 0))

    async def _with_measured_gas(
        self, operation: Operation, lane: EvmLane, evidence: EvmEvidence
    ) -> EvmEvidence:
        """The signer judged rough figures while the node measured. It is asked again where that matters."""
        simulated, judgement, budgeted = evidence.simulated, evidence.judgement, evidence.budgeted
        used = simulated.gas if isinstance(simulated, SimulatedCalls) else ()
        calls = as_measured(operation.plan, evidence.calls, used, evidence.gas)
        gas_matters = judgement.refusals or may_lack_gas(operation.plan, judgement, calls, evidence.funds)
        if evidence.is_delegated or (calls != evidence.calls and gas_matters):
            judgement, budgeted = await self._probe(operation, lane, transactions(calls), evidence.funds)
        return replace(evidence, calls=calls, judgement=judgement, budgeted=budgeted)

    async def _put_on_record(self, operation: Operation, lane: EvmLane, evidence: EvmEvidence) -> Judgement:
        signed = transactions(evidence.calls)
        return await self._ask_signer(operation, lane, signed, evidence.budgeted.fees, operation.id)

    def _explaining(self, operation: Operation, lane: EvmLane) -> AbstractAsyncContextManager[None]:
        return explain_by_tax(self._networks.simulator(lane.chain), lane.wallet, operation.plan)

    async def _probe(
        self, operation: Operation, lane: EvmLane, calls: Sequence[PlannedCall], funds: Funds
    ) -> tuple[Judgement, Funds]:
        ask = partial(self._ask_signer, operation, lane, calls)
        return await judge_within_budget(ask, calls, funds, operation.plan.usd_prices.get(NATIVE))

    async def _ask_signer(
        self,
        operation: Operation,
        lane: EvmLane,
        calls: Sequence[PlannedCall],
        fees: GasFees,
        record_as: str = "",
    ) -> Judgement:
        return await self._judge(lane, *self._to_sign(operation, calls), fees, record_as)

    def _to_sign(self, operation: Operation, calls: Sequence[PlannedCall]) -> ToSign:
        terms = operation.plan.terms
        return calls, terms.permit if isinstance(terms, PermitTerms) else None

    async def _judge(
        self,
        lane: EvmLane,
        calls: Sequence[PlannedCall],
        last: TypedData | None,
        fees: GasFees,
        record_as: str = "",
    ) -> Judgement:
        chain_id = lane.chain.chain_id
        unsigned = [new_transaction(chain_id, 0, c.call, with_buffer(c.gas), fees) for c in calls]
        return await self._signer.judge(record_as, lane.wallet, chain_id, unsigned, last)

    async def _simulate(
        self, operation: Operation, lane: EvmLane, calls: Sequence[PlannedCall], block: BlockId
    ) -> SimulatedCalls | SwapgateError | None:
        """A failure is returned, not raised: an earlier check may have the better explanation."""
        if operation.plan.skip_simulation or operation.plan.draft or not calls:
            return None
        try:
            simulator = self._networks.simulator(lane.chain)
            return await simulate_swap(simulator, lane.wallet, operation.plan, calls, block)
        except SwapgateError as error:
            return error


async def judge_within_budget(
    ask: Callable[[GasFees], Awaitable[Judgement]],
    calls: Sequence[PlannedCall],
    funds: Funds,
    usd_per_coin: Fraction | None = None,
) -> tuple[Judgement, Funds]:
    """The judgement of the calls at the fee cap that fits the gas budget, and the funds at that cap."""
    fees, limits = funds.fees, [with_buffer(planned.gas) for planned in calls]
    bid = FeeBid(limits, fees.least_fee(fees.tip), fees.max_fee, usd_per_coin=usd_per_coin)
    cap, judgement = await fit(bid, lambda cap: ask(replace(fees, cap=cap)))
    day_gas = in_wei(judgement.gas_usd_limit, judgement, usd_per_coin)
    return judgement, replace(funds, fees=replace(fees, cap=cap), day_gas=day_gas)


def transactions(calls: Sequence[PlannedCall]) -> list[PlannedCall]:
    """Without the call that stands in for a permit."""
    return [planned for planned in calls if planned.name != StepName.PERMIT]


def may_lack_gas(plan: Plan, judgement: Judgement, calls: Sequence[PlannedCall], funds: Funds) -> bool:
    """Whether the calls come so near the end of the gas budget that their exact gas matters."""
    left = in_wei(judgement.gas_usd_left, judgement, plan.usd_prices.get(NATIVE))
    return left is None or left < HEADROOM * gas_cost(calls, funds)


def _require_counted_tax(plan: Plan, judgement: Judgement) -> None:
    """The signer sees only the amount in the call, and adds a tax on top where the policy names one."""
    terms, flows = plan.terms, judgement.effects.max_out
    if not isinstance(terms, SwapTerms) or not terms.sale_tax or not flows:
        return
    if not terms.is_covered_by(sum(int(flow.token.amount_raw) for flow in flows)):
        bps = math.ceil(terms.sale_tax / (1 - terms.sale_tax) * BPS)
        raise SwapgateError(
            Code.SAFETY_TAX_TOO_HIGH,
            f"{terms.token_in.symbol} charges its seller {bps} bps on top of the amount, which the "
            "policy's limits would not count. To sell it, the owner must give its entry in the policy "
            f"tax_bps = {bps} and tax_on_top = true.",
            {"sale_tax_percent": format_fixed(terms.sale_tax * 100, 2)},
        )


def _sale(simulated: SimulatedCalls | SwapgateError | None) -> Sale | None:
    return simulated.sale if isinstance(simulated, SimulatedSwap) else None


async def _is_delegated(lane: EvmLane, plan: Plan, needs_allowance: bool) -> bool:
    """With no allowance to set, the node's estimate runs the real call before anything is sent."""
    return needs_allowance and bool(plan.calls) and await wallet_code.is_delegated(lane.node, lane.wallet)


async def _hidden_failure(
    lane: EvmLane, plan: Plan, calls: Sequence[PlannedCall], delegated: bool
) -> SwapgateError | None:
    """A simulation runs every call in one block, and a state override replaces the wallet's own code."""
    terms = plan.terms
    if plan.skip_simulation or not isinstance(terms, SwapTerms):
        return None
    blocks = (len(transactions(calls)) - 1) * lane.chain.confirmations + 1
    if plan.calls and plan.seconds < (seconds := blocks * lane.node.view.block_seconds):
        message = (
            f"The swap needs up to {math.ceil(seconds)} s to be mined on {lane.chain.name}, and its deadline "
            f"is {plan.seconds} s away. Give it more deadline_seconds."
        )
        return SwapgateError(Code.SAFETY_SIMULATION_FAILED, message)
    try:
        if delegated and terms.token_out.is_native and terms.recipient == lane.wallet:
            await wallet_code.require_takes_coins(lane.node, lane.wallet)
    except SwapgateError as error:
        return error
    return None


async def _estimate(lane: EvmLane, calls: Sequence[PlannedCall], funds: Funds) -> int | None:
    if not calls or calls[0].name == StepName.PERMIT:
        return None
    try:
        return await estimate(
            lane.node, lane.wallet, calls[0].call, funds.fees, funds.block_to_try(lane.node)
        )
    except SwapgateError:
        return None  # the step asks again, and reports what is wrong


def _keep_gas(operation: Operation, lane: EvmLane, evidence: EvmEvidence) -> None:
    """What was measured serves the operation's later steps, and the chain's next quotes and reserves."""
    plan, simulated = operation.plan, evidence.simulated
    if plan.calls:
        operation.plan = replace(plan, calls=tuple(evidence.calls[-len(plan.calls) :]))
    if isinstance(plan.terms, SwapTerms) and plan.terms.fitted_gas and isinstance(simulated, SimulatedCalls):
        gas_scale(lane.chain.name).learn(plan.terms.fitted_gas, simulated.gas[-1])


def _permit_offer(operation: Operation, evidence: EvmEvidence) -> PermitOffer | None:
    spend, judgement = operation.plan.spend, evidence.judgement
    if not spend or not spend.spender:
        return None
    trades_left = judgement.day_usd_left / judgement.value_usd if judgement.value_usd else 1
    amount = min(int(spend.amount * trades_left), MAX_AMOUNT // 2)
    return PermitOffer(amount, judgement.limits.deadline_seconds, evidence.is_delegated)
