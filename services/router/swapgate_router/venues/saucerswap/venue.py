"""Plans a swap on SaucerSwap V2, and reads what came of it."""

from collections.abc import Mapping
from dataclasses import replace

from swapgate.core.hedera_chains import HederaChain
from swapgate.nodes.mirror_records import ContractResult
from swapgate.protocols import saucerswap
from swapgate.protocols.abi import Call
from swapgate_router.hedera.account_state import AccountState
from swapgate_router.hedera.network import HederaClient, HederaLane
from swapgate_router.hedera.records import HEDERA
from swapgate_router.hedera.venue import HederaVenue, Simulation
from swapgate_router.model.operation import Operation
from swapgate_router.model.plan import Plan, SwapTerms
from swapgate_router.routing.discovery_link import DiscoveryLink
from swapgate_router.routing.route import Quote
from swapgate_router.signer_client import OperatorApproval
from swapgate_router.venues.saucerswap.paths import in_calldata
from swapgate_router.venues.saucerswap.quoter import SaucerSwapQuoter
from swapgate_router.venues.saucerswap.simulation import simulate_swap
from swapgate_router.venues.swaps import SwapSpec, approved_spec, own_plan


class SaucerSwapVenue(HederaVenue):
    """Swaps on SaucerSwap V2. `quoters` are by the name of their chain."""

    def __init__(self, networks: Mapping[str, HederaClient], discovery: DiscoveryLink) -> None:
        self.quoters = {name: SaucerSwapQuoter(each, discovery) for name, each in networks.items()}

    async def plan(self, spec: SwapSpec[HederaChain]) -> Plan:
        quote = await self.quoters[spec.trade.chain.name].quote(spec.trade, urgent=True)
        return replace(own_plan(spec, quote, _call), executor=HEDERA)

    async def renew(self, operation: Operation, chain: HederaChain, approval: OperatorApproval) -> Plan:
        return await self.plan(approved_spec(operation, chain, approval))

    async def simulate(self, lane: HederaLane, plan: Plan, state: AccountState) -> Simulation:
        return await simulate_swap(lane, plan, state)

    def moved(self, plan: Plan, result: ContractResult) -> tuple[int, ...]:
        assert isinstance(plan.terms, SwapTerms)
        return saucerswap.swap_amounts(plan.terms.exact_in, plan.terms.exact, result.call_result, result.logs)

    def describe_failure(self, revert_data: bytes) -> str:
        return saucerswap.describe_failure(revert_data).text


def _call(spec: SwapSpec[HederaChain], quote: Quote[HederaChain], limit: int, deadline: int) -> Call:
    trade, (leg,) = spec.trade, quote.legs
    swap = saucerswap.Swap(
        path=in_calldata(trade.chain, leg.hops),
        exact_in=trade.exact_in,
        amount=trade.amount,
        limit=limit,
        recipient=spec.recipient,
        deadline=deadline,
        hbar_in=trade.token_in.is_native,
        hbar_out=trade.token_out.is_native,
    )
    return saucerswap.swap_call(trade.chain.router, swap)
