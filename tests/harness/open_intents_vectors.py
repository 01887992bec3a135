"""Orders from the reference vectors of the Open Intents escrow."""

from swapgate.protocols.abi import from_hex
from swapgate.protocols.open_intents import Order, Output
from tests.harness.shared_data import load_json


def load_vectors():
    return load_json("open-intents-vectors.json")


def order_of(fields):
    outputs = (
        Output(
            *(from_hex(each["oracle"]), from_hex(each["settler"]), int(each["chainId"])),
            *(from_hex(each["token"]), int(each["amount"]), from_hex(each["recipient"])),
            *(from_hex(each["callbackData"]), from_hex(each["context"])),
        )
        for each in fields["outputs"]
    )
    return Order(
        *(fields["user"].lower(), int(fields["nonce"]), int(fields["originChainId"])),
        *(fields["expires"], fields["fillDeadline"], fields["inputOracle"].lower()),
        tuple((int(token, 16), int(amount)) for token, amount in fields["inputs"]),
        tuple(outputs),
    )


def probed(vectors, probe):
    """A probe is the first order with its changes applied."""
    fields = vectors["orders"][0]["order"] | probe["changes"]
    if changed := fields.pop("outputs[0]", None):
        fields["outputs"] = [fields["outputs"][0] | changed]
    return order_of(fields)
