"""The Open Intents escrow: orders opened and refunded on the origin chain, and fills on the destination.

Its order is the Open Intents Framework's `StandardOrder`, which is no ERC-7683 struct.
"""

from dataclasses import astuple, dataclass
from enum import IntEnum

from eth_hash.auto import keccak

from swapgate.core.addresses import Address
from swapgate.protocols import canonical
from swapgate.protocols.abi import Call, Event, Function, MalformedData, Read, encode, from_hex

MAX_EXPIRY_SECONDS = 49 * 3600
"""How far ahead the signer lets `expires` be. The order server sets 48 hours, and the escrow has no limit."""

_OUTPUT = "(bytes32,bytes32,uint256,bytes32,uint256,bytes32,bytes,bytes)"
_ORDER = f"(address,uint256,uint256,uint32,uint32,address,uint256[2][],{_OUTPUT}[])"

OPEN = Function(f"open({_ORDER})")
REFUND = Function(f"refund({_ORDER})")
_ORDER_STATUS = Function("orderStatus(bytes32)", "uint256")
_FILL_RECORD = Function("getFillRecord(bytes32,bytes32)", "bytes32")

# Each event indexes the order's id alone.
OPENED = Event(f"Open(bytes32,{_ORDER})", indexed=(0,))
REFUNDED = Event("Refunded(bytes32)", indexed=(0,))
FINALISED = Event("Finalised(bytes32,bytes32,bytes32)", indexed=(0,))
OUTPUT_FILLED = Event(f"OutputFilled(bytes32,bytes32,uint32,{_OUTPUT},uint256)", indexed=(0,))
"""The id, solver, time, output and amount paid. Anyone can emit it for any id: believe `fill_record`."""


class OrderStatus(IntEnum):
    """What has become of an order's input. The escrow knows nothing of fills."""

    UNKNOWN = 0
    DEPOSITED = 1
    CLAIMED = 2
    REFUNDED = 3


@dataclass(frozen=True, slots=True)
class Output:
    """A payment that an order asks for on another chain.

    Contracts and accounts are whole 32-byte words, as the chain has them. Token zero is the native coin.
    """

    oracle: bytes
    settler: bytes
    chain_id: int
    token: bytes
    amount: int
    recipient: bytes
    callback_data: bytes = b""
    context: bytes = b""


@dataclass(frozen=True, slots=True)
class Order:
    """An order's terms, in the call's order. A refund goes to `user`, whoever paid, once `expires` is past.

    Each input is a token's address as a number, zero for the native coin, and an amount.
    """

    user: Address
    nonce: int
    origin_chain_id: int
    expires: int
    fill_deadline: int
    input_oracle: Address
    inputs: tuple[tuple[int, int], ...]
    outputs: tuple[Output, ...]


def open_call(escrow: Address, order: Order) -> Call:
    return OPEN.call(escrow, astuple(order), value=sum(amount for token, amount in order.inputs if not token))


def refund_call(escrow: Address, order: Order) -> Call:
    return REFUND.call(escrow, astuple(order))


def decode_open(calldata: bytes) -> Order:
    """Raises MalformedData unless it is the one encoding of its order, with nothing after it."""
    return _decode(OPEN, calldata)


def decode_refund(calldata: bytes) -> Order:
    return _decode(REFUND, calldata)


def _decode(function: Function, calldata: bytes) -> Order:
    ((user, nonce, origin, expires, deadline, oracle, inputs, paid),) = canonical.arguments(
        function, calldata
    )
    return Order(
        user, nonce, origin, expires, deadline, oracle, inputs, tuple(Output(*each) for each in paid)
    )


def exclusive_until(output: Output) -> int:
    """Until when one solver alone may fill, or 0. Raises MalformedData unless the price is fixed."""
    if output.context in (b"", b"\0"):
        return 0
    if len(output.context) != 37 or output.context[0] != 0xE0:
        raise MalformedData("the output's context is neither empty nor one solver's exclusivity")
    return int.from_bytes(output.context[33:])


def order_id(escrow: Address, order: Order) -> bytes:
    inputs = b"".join(word.to_bytes(32) for each in order.inputs for word in each)
    parts = (
        *(order.origin_chain_id.to_bytes(32), from_hex(escrow), from_hex(order.user)),
        *(order.nonce.to_bytes(32), order.expires.to_bytes(4), order.fill_deadline.to_bytes(4)),
        *(from_hex(order.input_oracle), keccak(inputs)),
        encode([f"{_OUTPUT}[]"], [[astuple(output) for output in order.outputs]]),
    )
    return keccak(b"".join(parts))


def output_hash(output: Output) -> bytes:
    words = output.oracle + output.settler + output.chain_id.to_bytes(32) + output.token
    tails = b"".join(len(each).to_bytes(2) + each for each in (output.callback_data, output.context))
    return keccak(words + output.amount.to_bytes(32) + output.recipient + tails)


def order_status(escrow: Address, order: Order) -> Read[OrderStatus]:
    def parse(answer: bytes) -> OrderStatus:
        if (status := _ORDER_STATUS.result(answer)) > OrderStatus.REFUNDED:
            raise MalformedData("the answer is not an order's status")
        return OrderStatus(status)

    return Read(escrow, _ORDER_STATUS.encode(order_id(escrow, order)), parse)


def fill_record(output_settler: Address, identifier: bytes, output: Output) -> Read[bytes | None]:
    """To ask on the destination: None while unfilled, and then the `fill_hash` of the fill."""
    data = _FILL_RECORD.encode(identifier, output_hash(output))
    return Read(
        output_settler, data, lambda answer: word if any(word := _FILL_RECORD.result(answer)) else None
    )


def fill_hash(solver: bytes, filled_at: int) -> bytes:
    return keccak(solver + filled_at.to_bytes(4))
