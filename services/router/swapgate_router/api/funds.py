"""Where an intent's money is, as a message."""

from swapgate.core.addresses import Address, checksummed
from swapgate.runtime.messages import amount_message
from swapgate.v1 import operation_pb2 as pb
from swapgate_router.model.operation import Operation
from swapgate_router.venues.cross_chain.records import ChainAmount, Intent
from swapgate_router.venues.cross_chain.status import whereabouts


def funds_message(operation: Operation, intent: Intent) -> pb.IntentFunds:
    return holding_message(*whereabouts(operation, intent))


def holding_message(held: ChainAmount, place: str, holder: Address | None) -> pb.IntentFunds:
    return pb.IntentFunds(
        chain=held.chain,
        token=amount_message(held.token, held.amount),
        place=pb.FundsPlace.Value(f"FUNDS_PLACE_{place}"),
        holder=checksummed(holder) if holder else "",
    )
