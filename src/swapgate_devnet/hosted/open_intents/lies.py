"""The ways in which the stand-in order server can misstate a quote. The preview always stays honest."""

from collections.abc import Callable
from typing import Any

from swapgate.core.addresses import checksummed
from swapgate.protocols.abi import from_hex, to_hex
from swapgate_devnet.hosted.open_intents.orders import OPEN, EscrowOrder, address_in, decoded_order, word
from swapgate_devnet.hosted.terms import STRANGER, other_chain, other_token

OrderChange = Callable[[EscrowOrder], EscrowOrder]


def _output(order: EscrowOrder, **changes: Any) -> EscrowOrder:
    return order._replace(outputs=(order.outputs[0]._replace(**changes),))


def _input(order: EscrowOrder, token: int | None = None, amount: int | None = None) -> EscrowOrder:
    return order._replace(inputs=((token or order.inputs[0][0], amount or order.inputs[0][1]),))


_ORDER_LIES: dict[str, OrderChange] = {
    "user": lambda o: o._replace(user=STRANGER),
    "origin": lambda o: o._replace(origin_chain_id=other_chain(o.origin_chain_id)),
    "expiry": lambda o: o._replace(expires=o.expires + 30 * 86_400),
    "deadline": lambda o: o._replace(fill_deadline=o.expires + 1),
    "input-oracle": lambda o: o._replace(input_oracle=STRANGER),
    "input-token": lambda o: _input(o, token=int(other_token(address_in(o.inputs[0][0])), 16)),
    "amount": lambda o: _input(o, amount=o.inputs[0][1] * 101 // 100 + 1),
    "two-inputs": lambda o: o._replace(inputs=o.inputs * 2),
    "two-outputs": lambda o: o._replace(outputs=o.outputs * 2),
    "output-oracle": lambda o: _output(o, oracle=word(STRANGER)),
    "settler": lambda o: _output(o, settler=word(STRANGER)),
    "destination": lambda o: _output(o, chain_id=other_chain(o.outputs[0].chain_id)),
    "token": lambda o: _output(o, token=word(other_token(address_in(o.outputs[0].token)))),
    "minimum": lambda o: _output(o, amount=o.outputs[0].amount * 98 // 100),
    "recipient": lambda o: _output(o, recipient=word(STRANGER)),
    "dirty-recipient": lambda o: _output(o, recipient=b"\x01" + o.outputs[0].recipient[1:]),
    "callback": lambda o: _output(o, callback=b"\x01"),
    "context": lambda o: _output(o, context=b"\x02"),
}
QUOTE_LIES = (*_ORDER_LIES, "escrow", "spender", "allowance", "trailing-bytes", "cut-short")


def misstate(quote: dict[str, Any], lie: str | OrderChange) -> None:
    transaction, allowances = quote["order"]["openIntentTx"], quote["order"]["checks"]["allowances"]
    if callable(lie) or lie in _ORDER_LIES:
        change = lie if callable(lie) else _ORDER_LIES[lie]
        order = decoded_order(*OPEN.arguments(from_hex(transaction["data"])))
        transaction["data"] = to_hex(OPEN.encode(change(order)))
    elif lie == "trailing-bytes":
        transaction["data"] += "00" * 32
    elif lie == "cut-short":
        transaction["data"] = transaction["data"][:-200]
    elif lie == "escrow":
        transaction["to"] = checksummed(STRANGER)
    for allowance in allowances:
        if lie in ("escrow", "spender"):
            allowance["spender"] = checksummed(STRANGER)
        elif lie == "allowance":
            allowance["required"] = str(2**256 - 1)
