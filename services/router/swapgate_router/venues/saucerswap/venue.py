"""Plans a swap on SaucerSwap, simulates it, and reads what came of it."""

import asyncio
from collections.abc import Mapping
from dataclasses import replace

from swapgate.core.addresses import NATIVE
from swapgate.core.errors import Code, SwapgateError
from swapgate.core.hedera import Status, long_zero
from swapgate.core.hedera_chains import HederaChain
from swapgate.nodes.mirror_http import CallNotRun, MirrorRefusal
from swapgate.nodes.mirror_records import ContractResult
from swapgate.protocols import saucerswap, saucerswap_v1
from swapgate.protocols.abi import Function, MalformedData
from swapgate.protocols.reverts import Revert
from swapgate_router.hedera.account_state import AccountState
from swapgate_router.hedera.network import HederaClient, HederaLane
from swapgate_router.hedera.records import HEDERA
from swapgate_router.hedera.token_rules import holding_fault
from swapgate_router.hedera.transactions import required_transactions
from swapgate_router.hedera.venue import HederaVenue, Simulation
from swapgate_router.model.operation import Operation
from swapgate_router.model.plan import Plan, StepName, SwapTerms
from swapgate_router.pipeline.checks import revert_error
from swapgate_router.routing.quoter import Quoter
from swapgate_router.routing.route import NamedVersion, Trade
from swapgate_router.signer_client import OperatorApproval
from swapgate_router.venues.saucerswap import calls
from swapgate_router.venues.saucerswap.rules import V2, SaucerSwapRules, routers_of
from swapgate_router.venues.swaps import SwapSpec, approved_spec, own_plan

_UNASSOCIATED = (Status.TOKEN_NOT_ASSOCIATED_TO_ACCOUNT, Status.NO_REMAINING_AUTOMATIC_ASSOCIATIONS)
_UNPREPARED = (*_UNASSOCIATED, Status.SPENDER_DOES_NOT_HAVE_ALLOWANCE, Status.AMOUNT_EXCEEDS_ALLOWANCE)
_VAGUE = (
    b"",
    *(Function("Error(string)").encode(reason) for reason in ("STF", "TF", saucerswap_v1.TRANSFER_FAILED)),
)


class SaucerSwapVenue(HederaVenue):
    """Swaps on SaucerSwap V1 and V2. `networks` are by the name of their chain."""

    def __init__(self, networks: Mapping[str, HederaClient], quoter: Quoter) -> None:
        self._networks, self._quoter = networks, quoter

    def rules(
        self, trade: Trade[HederaChain], urgent: bool = False, tolls: Mapping[NamedVersion, int] | None = None
    ) -> SaucerSwapRules:
        return SaucerSwapRules(self._networks[trade.chain.name], self._quoter.discovery, trade, urgent, tolls)

    async def plan(self, spec: SwapSpec[HederaChain]) -> Plan:
        """A router that has its allowance already may be the cheaper, though it gives a little less."""
        trade, network = spec.trade, self._networks[spec.trade.chain.name]
        quote, allowances, fees = await asyncio.gather(
            self._quoter.quote_by(self.rules(trade, urgent=True)), _allowances(network, spec), network.fees()
        )
        tolls = {version: fees.flat_fee for version, amount in allowances.items() if amount < quote.max_in}
        if calls.version_of(quote.legs) in tolls and len(tolls) < len(allowances):
            other = await self._quoter.quote_by(self.rules(trade, urgent=True, tolls=tolls))
            loose = other.amount_out if trade.exact_in else other.amount_in
            if spec.limit is None or trade.meets(loose, spec.limit):
                quote = other
        quote = replace(quote, usd_prices={NATIVE: fees.usd_per_hbar} | quote.usd_prices)
        return replace(own_plan(spec, quote, calls.swap_call), executor=HEDERA)

    async def renew(self, operation: Operation, chain: HederaChain, approval: OperatorApproval) -> Plan:
        return await self.plan(approved_spec(operation, chain, approval))

    async def simulate(self, lane: HederaLane, plan: Plan, state: AccountState) -> Simulation:
        """The mirror node takes one call at a time, so nothing can prepare the way for the swap.

        Its simulation overlooks a missing allowance, so `state` has the association and the allowance, which
        were read directly.
        """
        terms, fault = plan.terms, state.association.fault
        assert isinstance(terms, SwapTerms)
        fault = holding_fault(terms.token_in, state.account.id, state.held) or fault
        if fault or plan.skip_simulation:
            return Simulation(fault)
        *preparations, swap = required_transactions(plan, state)
        call, whole = plan.calls[0].call, state.association.associate is None
        if not whole and calls.version_of(terms.legs) == V2:
            call = calls.paying_the_router(lane.chain, terms, call, plan.deadline)
        try:
            result = await lane.network.mirror.call(call, lane.wallet, gas=swap.gas)
            return Simulation(None, calls.swap_amounts(terms, result), whole)
        except CallNotRun as not_run:
            return await self._without_simulation(lane.chain, terms, not_run.reason)
        except MirrorRefusal as refusal:
            unexplained = refusal.data in _VAGUE or saucerswap.token_status(refusal.data) in _UNPREPARED
            return Simulation(None if preparations and unexplained else _error(refusal))
        except MalformedData:
            return Simulation(revert_error(StepName.SWAP, Revert("the router returned no amount")))
        except SwapgateError as error:
            return Simulation(error)

    def moved(self, plan: Plan, result: ContractResult) -> tuple[int, ...]:
        assert isinstance(plan.terms, SwapTerms)
        return calls.swap_amounts(plan.terms, result.call_result, result.logs)

    def describe_failure(self, revert_data: bytes) -> str:
        return saucerswap.describe_failure(revert_data).text

    async def _without_simulation(self, chain: HederaChain, terms: SwapTerms, reason: str) -> Simulation:
        """What the call would have shown, as far as the pools' state and the tokens' rules tell it."""
        trade = Trade(chain, terms.token_in, terms.token_out, terms.exact, terms.exact_in, terms.slippage_bps)
        rules, middles = (
            self.rules(trade, urgent=True),
            {h.token_in for leg in terms.legs for h in leg.hops[1:]},
        )
        try:
            amounts, faults = await asyncio.gather(
                self._quoter.price_again(rules, rules.query(), terms.legs),
                rules.faults_on_the_way(calls.version_of(terms.legs), middles),
            )
        except SwapgateError as error:
            return Simulation(error)
        note = (
            f"No mirror node would simulate the swap ({reason}). It was checked against the pools' latest "
            "state, the tokens' rules, and the associations and the allowance that it needs."
        )
        return Simulation(next(iter(faults.values()), None), amounts, note=note)


async def _allowances(network: HederaClient, spec: SwapSpec[HederaChain]) -> dict[NamedVersion, int]:
    """What each router may take of the token that is sold. Empty where that cannot sway the choice."""
    routers, sold = routers_of(spec.trade), spec.trade.token_in
    if sold.is_native or len(routers) < 2:
        return {}
    try:
        given = await network.mirror.allowances(spec.wallet)
    except SwapgateError:
        return {}
    amounts = {long_zero(each.spender): each.amount for each in given if each.token_id == sold.hedera_id}
    return {version: amounts.get(router, 0) for version, router in routers.items()}


def _error(refusal: MirrorRefusal) -> SwapgateError:
    said = Revert(f"the mirror node says {refusal.reason}")
    error = revert_error(StepName.SWAP, saucerswap.describe_failure(refusal.data) if refusal.data else said)
    if saucerswap.token_status(refusal.data) in _UNASSOCIATED:
        return SwapgateError(Code.TOKEN_NOT_ASSOCIATED, error.message)
    return error
