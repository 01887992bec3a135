"""Orders, and the calls of the stand-in contracts."""

from typing import Any, NamedTuple

from swapgate.core.addresses import Address
from swapgate.protocols.abi import Function

OUTPUT = "(bytes32,bytes32,uint256,bytes32,uint256,bytes32,bytes,bytes)"
ORDER = f"(address,uint256,uint256,uint32,uint32,address,uint256[2][],{OUTPUT}[])"

OPEN = Function(f"open({ORDER})")
ORDER_STATUS = Function("orderStatus(bytes32)", "uint8")
FINALISE = Function(f"finalise({ORDER},(uint32,bytes32)[],bytes32,bytes)")
REFUND = Function(f"refund({ORDER})")
REFUND_ON_NON_FILL = Function(f"refundOnNonFill({ORDER},uint256)")
FILL = Function(f"fill(bytes32,{OUTPUT},uint48,bytes)", "bytes32")
FILL_RECORD = Function(f"getFillRecord(bytes32,{OUTPUT})", "bytes32")
EMIT_NOT_FILLED = Function(f"emitNotFilled(bytes32,{OUTPUT},uint32)")
ATTEST_FILL = Function(f"attestFill(bytes32,{OUTPUT},bytes32,uint32)")
ATTEST_NON_FILL = Function(f"attestNonFill(bytes32,{OUTPUT},uint32)")

DEPOSITED, CLAIMED, REFUNDED = 1, 2, 3


class WantedOutput(NamedTuple):
    """What an order wants paid on the far chain."""

    oracle: bytes
    settler: bytes
    chain_id: int
    token: bytes
    amount: int
    recipient: bytes
    callback: bytes = b""
    context: bytes = b""


class EscrowOrder(NamedTuple):
    """An order as the escrow takes it. Each input is a token, as a number, and an amount."""

    user: Address
    nonce: int
    origin_chain_id: int
    expires: int
    fill_deadline: int
    input_oracle: Address
    inputs: tuple[tuple[int, int], ...]
    outputs: tuple[WantedOutput, ...]


def decoded_order(fields: Any) -> EscrowOrder:
    order = EscrowOrder(*fields)
    return order._replace(outputs=tuple(WantedOutput(*output) for output in order.outputs))


def word(address: str) -> bytes:
    return int(address, 16).to_bytes(32)


def address_in(value: bytes | int) -> Address:
    number = value if isinstance(value, int) else int.from_bytes(value)
    return Address(f"0x{number % 2**160:040x}")
