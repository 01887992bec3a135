"""An intent as callers see it: one swap from end to end, and where its money is."""

from dataclasses import replace
from fractions import Fraction

from swapgate.core.addresses import NATIVE, Address, checksummed
from swapgate.core.amounts import format_amount
from swapgate_router.model.operation import State
from swapgate_router.venues.cross_chain import stages
from swapgate_router.venues.cross_chain.records import ChainAmount, Intent, IntentOperation, IntentPath


def status_of(operation: IntentOperation) -> str:
    intent = operation.intent
    if operation.is_open:
        return "PENDING"
    if intent.crossing and intent.crossing.expired:
        return "REFUNDED" if intent.crossing.refund_tx_hash else "EXPIRED"
    return "FILLED" if operation.state is State.SUCCESS else "FAILED"


def whereabouts(operation: IntentOperation) -> tuple[ChainAmount, str, Address | None]:
    """The money, the kind of its holder, and the holder."""
    intent = operation.intent
    if intent.untraced:
        return intent.held, "UNSPECIFIED", None
    if (crossing := intent.crossing) and intent.is_in_bridge:
        if crossing.refund_tx_hash:
            return crossing.paid, "WALLET", operation.wallet
        return crossing.paid, "BRIDGE", crossing.spoke_pool
    if intent.has_arrived:
        return intent.held, "RECIPIENT", intent.recipient
    return intent.held, "WALLET", operation.wallet


def describe(operation: IntentOperation) -> str:
    held, place, holder = whereabouts(operation)
    if holder is None:
        return operation.failure.message if operation.failure else ""
    money, status = format_amount(held.amount, held.token), status_of(operation)
    where = f"{checksummed(holder)} on {held.chain}"
    if status == "FILLED":
        return f"{money} has arrived at {where}."
    if status == "REFUNDED":
        return f"Nobody filled it. {money} has been refunded to {where}."
    if operation.failure:
        holding = f" The wallet holds {money}, at {where}." if operation.intent.is_half_way else ""
        return operation.failure.message + holding
    if place == "BRIDGE":
        late = " A deposit cannot be cancelled." * operation.cancel_requested
        return f"{money} is deposited on {held.chain}, and waits for a filler.{late}"
    doing = "It waits for the owner" if operation.state is State.AWAITING_APPROVAL else "It is under way"
    return f"{doing}. {money} is in the wallet, at {where}."


def order_type(intent: Intent) -> str:
    if intent.path is IntentPath.TRADING_API:
        return "TradingApiPlan" if intent.api_plan else "TradingApiBridge"
    return "GaslessCrossChainOrder" if intent.path is IntentPath.ERC7683 else "AcrossDeposit"


def fill_deadline(operation: IntentOperation) -> int:
    """0 until the deposit is planned."""
    crossing = operation.intent.crossing
    deposit = crossing.relay.deposit if crossing else stages.planned_deposit(operation.plan)
    return deposit.fill_deadline if deposit else 0


def as_a_whole(operation: IntentOperation) -> IntentOperation:
    """For the record: a swap on the source chain, with the steps whose gas was paid in that chain's coin."""
    intent = operation.intent
    source, native = intent.paid.chain, intent.natives[intent.paid.chain]
    steps = [s for s in operation.steps if intent.natives[s.chain or operation.chain].symbol == native.symbol]
    plan = stages.resting(intent, max(fill_deadline(operation), operation.plan.deadline))
    failure = operation.failure and replace(operation.failure, message=describe(operation))
    return replace(operation, chain=source, native=native, plan=plan, steps=steps, failure=failure)


def main_tx_hash(operation: IntentOperation) -> str:
    if operation.intent.crossing:
        return operation.intent.crossing.tx_hash
    return next((step.mined.tx_hash for step in reversed(operation.steps) if step.planned and step.mined), "")


def gas_usd(operation: IntentOperation) -> Fraction | None:
    total = Fraction()
    for step in operation.steps:
        if step.mined and step.mined.cost:
            chain = step.chain or operation.chain
            if (price := operation.intent.usd_prices.get(chain, {}).get(NATIVE)) is None:
                return None
            total += price * Fraction(step.mined.cost, 10 ** operation.intent.natives[chain].decimals)
    return total
