"""Runs a swap on the mirror node. That takes one call at a time, so nothing can prepare the way for it."""

from dataclasses import dataclass

from swapgate.core.errors import Code, SwapgateError
from swapgate.core.hedera import Status
from swapgate.nodes.mirror_http import MirrorRefusal
from swapgate.protocols import saucerswap
from swapgate.protocols.abi import Call, Function, MalformedData
from swapgate.protocols.reverts import Revert
from swapgate_router.evm.simulation import check_amounts, revert_error
from swapgate_router.hedera.account_state import AccountState
from swapgate_router.hedera.network import HederaLane
from swapgate_router.hedera.token_rules import holding_fault
from swapgate_router.hedera.transactions import required_transactions
from swapgate_router.model.plan import Plan, StepName, SwapTerms
from swapgate_router.venues.saucerswap.paths import in_calldata

_UNASSOCIATED = (Status.TOKEN_NOT_ASSOCIATED_TO_ACCOUNT, Status.NO_REMAINING_AUTOMATIC_ASSOCIATIONS)
_UNPREPARED = (*_UNASSOCIATED, Status.SPENDER_DOES_NOT_HAVE_ALLOWANCE, Status.AMOUNT_EXCEEDS_ALLOWANCE)
_VAGUE = (b"", *(Function("Error(string)").encode(reason) for reason in ("STF", "TF")))


@dataclass(frozen=True, slots=True)
class Simulation:
    """`amounts` are what was paid and received. Only a `whole` trial ran the very call that will be sent."""

    error: SwapgateError | None = None
    amounts: tuple[int, int] | None = None
    whole: bool = False

    def check(self, plan: Plan, tolerance_bps: int) -> bool:
        """Raise what went wrong. Return whether the simulation check has passed."""
        if self.error:
            raise self.error
        if self.amounts and isinstance(plan.terms, SwapTerms):
            check_amounts(plan.terms, *self.amounts, tolerance_bps)
        return self.whole


async def simulate_swap(lane: HederaLane, plan: Plan, standing: AccountState) -> Simulation:
    """A failure is returned, not raised: an earlier check may have the better explanation."""
    terms, fault = plan.terms, standing.welcome.fault
    if not isinstance(terms, SwapTerms):
        return Simulation(fault)
    fault = holding_fault(terms.token_in, standing.account.id, standing.held) or fault
    if fault or plan.skip_simulation:
        return Simulation(fault)
    *preparations, swap = required_transactions(lane.chain, plan, standing)
    whole = standing.welcome.associate is None
    call = plan.calls[0].call if whole else _paying_the_router(lane, plan, terms)
    try:
        result = await lane.network.mirror.call(call, lane.wallet, gas=swap.gas)
        exact = terms.amount_in if terms.exact_in else terms.amount_out
        return Simulation(None, saucerswap.swap_amounts(terms.exact_in, exact, result), whole)
    except MirrorRefusal as refusal:
        unexplained = refusal.data in _VAGUE or saucerswap.token_status(refusal.data) in _UNPREPARED
        return Simulation(None if preparations and unexplained else _error(refusal))
    except MalformedData:
        return Simulation(revert_error(StepName.SWAP, Revert("the router returned no amount")))
    except SwapgateError as error:
        return Simulation(error)


def _paying_the_router(lane: HederaLane, plan: Plan, terms: SwapTerms) -> Call:
    """The same swap, for a wallet that cannot receive its output yet. It is never signed."""
    router, path = lane.chain.router, in_calldata(lane.chain, terms.legs[0].hops).encode(terms.exact_in)
    function, exact = (
        (saucerswap.EXACT_INPUT, terms.amount_in)
        if terms.exact_in
        else (saucerswap.EXACT_OUTPUT, terms.amount_out)
    )
    value = plan.calls[0].call.value
    return function.call(router, (path, router, plan.deadline, exact, terms.limit), value=value)


def _error(refusal: MirrorRefusal) -> SwapgateError:
    said = Revert(f"the mirror node says {refusal.reason}")
    error = revert_error(StepName.SWAP, saucerswap.describe_failure(refusal.data) if refusal.data else said)
    if saucerswap.token_status(refusal.data) in _UNASSOCIATED:
        return SwapgateError(Code.TOKEN_NOT_ASSOCIATED, error.message)
    return error
