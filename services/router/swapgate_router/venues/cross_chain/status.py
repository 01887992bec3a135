"""An intent as callers see it: one swap from end to end, and where its money is."""

from dataclasses import replace
from fractions import Fraction

from swapgate.core.addresses import NATIVE, Address, checksummed
from swapgate.core.amounts import format_amount
from swapgate_router.model.operation import State
from swapgate_router.venues.cross_chain import progress, stages
from swapgate_router.venues.cross_chain.records import ChainAmount, Intent, IntentOperation, IntentPath

_ORDER_TYPES = {
    IntentPath.ERC7683: "GaslessCrossChainOrder",
    IntentPath.ACROSS: "AcrossDeposit",
    IntentPath.TRADING_API: "TradingApiBridge",
    IntentPath.OPEN_INTENTS: "OpenIntentsOrder",
}


def status_of(operation: IntentOperation) -> str:
    """An operation stays open while its order waits for a refund, and that is EXPIRED all the same."""
    crossing = operation.intent.crossing
    if operation.state is State.SUCCESS or (crossing and crossing.is_filled_late and not operation.is_open):
        return "FILLED"
    if crossing and crossing.expired and not operation.reopening:
        return "REFUNDED" if crossing.is_refunded and not operation.is_open else "EXPIRED"
    return "PENDING" if operation.is_open else "FAILED"


def whereabouts(operation: IntentOperation) -> tuple[ChainAmount, str, Address | None]:
    """The money, the kind of its holder, and the holder."""
    intent = operation.intent
    if intent.untraced:
        return intent.held, "UNSPECIFIED", None
    if (crossing := intent.crossing) and intent.is_in_bridge:
        if crossing.is_refunded:
            return crossing.paid, "WALLET", operation.wallet
        return crossing.paid, "BRIDGE", crossing.holder
    if intent.has_arrived:
        return intent.held, "RECIPIENT", intent.recipient
    return intent.held, "WALLET", operation.wallet


def describe(operation: IntentOperation) -> str:
    crossing, text = operation.intent.crossing, _standing(operation)
    if crossing and crossing.is_refunded and status_of(operation) == "FILLED":
        paid = crossing.paid
        text += f" The escrow has also refunded {format_amount(paid.amount, paid.token)} on {paid.chain}."
    if crossing and crossing.spent_other_funds:
        text += " After a reorg the deposit was mined without its swap, and spent the wallet's other funds."
    return text


def _standing(operation: IntentOperation) -> str:
    held, place, holder = whereabouts(operation)
    if holder is None:
        return operation.failure.message if operation.failure else ""
    money, status = format_amount(held.amount, held.token), status_of(operation)
    where = f"{checksummed(holder)} on {held.chain}"
    if status == "FILLED":
        return f"{money} has arrived at {where}."
    if status == "REFUNDED":
        return f"Nobody filled it. {money} has been refunded to {where}."
    if status == "EXPIRED" and operation.is_open and place == "BRIDGE":
        return progress.refund_promise(operation)
    if operation.failure:
        holding = f" The wallet holds {money}, at {where}." if operation.intent.is_half_way else ""
        return operation.failure.message + holding
    if place == "BRIDGE":
        late = " A deposit cannot be cancelled." * operation.cancel_requested
        return f"{money} is deposited on {held.chain}, and waits for a filler.{late}"
    doing = "It waits for the owner" if operation.state is State.AWAITING_APPROVAL else "It is under way"
    return f"{doing}. {money} is in the wallet, at {where}."


def order_type(intent: Intent) -> str:
    return "TradingApiPlan" if intent.api_plan else _ORDER_TYPES[intent.path]


def fill_deadline(operation: IntentOperation) -> int:
    """0 until the deposit is planned."""
    crossing = operation.intent.crossing
    return crossing.fill_deadline if crossing else operation.plan.fill_deadline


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
