"""ERC-7683's gasless order, in the draft of January 2025, with Across's order data."""

from dataclasses import astuple, dataclass
from typing import Any

from eth_hash.auto import keccak

from swapgate.core.addresses import Address
from swapgate.protocols import across, canonical
from swapgate.protocols.abi import Call, Event, Function, MalformedData, encode, split_types
from swapgate.protocols.across import NO_RELAYER, Deposit, Relay
from swapgate.protocols.permit2 import domain_separator

_DATA = (
    "AcrossOrderData(address inputToken,uint256 inputAmount,address outputToken,uint256 outputAmount,"
    "uint256 destinationChainId,bytes32 recipient,address exclusiveRelayer,uint256 depositNonce,"
    "uint32 exclusivityPeriod,bytes message)"
)
_ORDER = (
    "GaslessCrossChainOrder(address originSettler,address user,uint256 nonce,uint256 originChainId,"
    "uint32 openDeadline,uint32 fillDeadline,bytes32 orderDataType,AcrossOrderData orderData)"
)
_PERMIT = (
    "PermitWitnessTransferFrom(TokenPermissions permitted,address spender,uint256 nonce,uint256 deadline,"
    "GaslessCrossChainOrder witness)"
)
_PERMITTED = "TokenPermissions(address token,uint256 amount)"
# The recipient is read as an address, which refuses any other 32 bytes and encodes alike.
_DATA_HEAD = "address,uint256,address,uint256,uint256,address,address,uint256,uint32"
_ORDER_HEAD = "address,address,uint256,uint256,uint32,uint32,bytes32"
_DATA_WIRE, _ORDER_WIRE = f"({_DATA_HEAD},bytes)", f"({_ORDER_HEAD},bytes)"
_OUTPUTS = "(bytes32,uint256,bytes32,uint256)[]"
_RESOLVED = f"(address,uint256,uint32,uint32,bytes32,{_OUTPUTS},{_OUTPUTS},(uint64,bytes32,bytes)[])"

ORDER_DATA_TYPE = keccak(_DATA.encode())

OPEN_FOR = Function(f"openFor({_ORDER_WIRE},bytes,bytes)")
OPEN = Event(f"Open(bytes32,{_RESOLVED})", indexed=(0,))
FILL = Function("fill(bytes32,bytes,bytes)")

SPOKE_POOL = Function("SPOKE_POOL()", "address")
DESTINATION_SETTLERS = Function("destinationSettlers(uint256)", "address")
"""Zero for a chain to which the settler opens no order."""
QUOTE_BEFORE_DEADLINE = Function("QUOTE_BEFORE_DEADLINE()", "uint256")
"""An order opens only in so many seconds before its `open_deadline`."""


@dataclass(frozen=True, slots=True)
class AcrossOrderData:
    """Across's terms within an ERC-7683 order.

    With `deposit_nonce` 0 the deposit's id is unknown until the order opens.

    With no `exclusive_relayer`, whoever opens the order may name one, for `exclusivity_period` seconds.
    """

    input_token: Address
    input_amount: int
    output_token: Address
    output_amount: int
    destination_chain_id: int
    recipient: Address
    exclusive_relayer: Address = NO_RELAYER
    deposit_nonce: int = 0
    exclusivity_period: int = 0
    message: bytes = b""


@dataclass(frozen=True, slots=True)
class GaslessCrossChainOrder:
    """An ERC-7683 order, which the user signs and a filler opens.

    `nonce` is one of Permit2's unordered nonces.
    """

    origin_settler: Address
    user: Address
    nonce: int
    origin_chain_id: int
    open_deadline: int
    fill_deadline: int
    data: AcrossOrderData


def order_hash(order: GaslessCrossChainOrder) -> bytes:
    """Permit2's witness. Unlike the ids below, it is known before the order opens."""
    *head, message = astuple(order.data)
    data = _hash(_DATA, f"{_DATA_HEAD},bytes32", *head, keccak(message))
    return _hash(_ORDER + _DATA, f"{_ORDER_HEAD},bytes32", *order_fields(order)[:-1], data)


def signing_hash(order: GaslessCrossChainOrder, permit2: Address) -> bytes:
    """The EIP-712 digest that the user signs. The permit and its chain follow from the order."""
    permitted = _hash(_PERMITTED, "address,uint256", order.data.input_token, order.data.input_amount)
    message = _hash(
        _PERMIT + _DATA + _ORDER + _PERMITTED,
        "bytes32,address,uint256,uint256,bytes32",
        *(permitted, order.origin_settler, order.nonce, order.open_deadline, order_hash(order)),
    )
    return keccak(b"\x19\x01" + domain_separator(order.origin_chain_id, permit2) + message)


def order_fields(order: GaslessCrossChainOrder) -> tuple[Any, ...]:
    """The struct as the settler takes it, with the order data as bytes."""
    return (*astuple(order)[:-1], ORDER_DATA_TYPE, encode([_DATA_WIRE], [astuple(order.data)]))


def encode_order(order: GaslessCrossChainOrder) -> bytes:
    return encode([_ORDER_WIRE], [order_fields(order)])


def decode_order(data: bytes) -> GaslessCrossChainOrder:
    """Raises MalformedData unless `encode_order` would give these very bytes."""
    return _order(canonical.decode((_ORDER_WIRE,), data)[0])


def open_for(order: GaslessCrossChainOrder, signature: bytes) -> Call:
    """Anybody may send it."""
    return OPEN_FOR.call(order.origin_settler, order_fields(order), signature, filler_data(order))


def decode_open_for(calldata: bytes) -> tuple[GaslessCrossChainOrder, bytes]:
    """The order and its signature. Raises MalformedData unless `open_for` would give these very bytes."""
    if calldata[:4] != OPEN_FOR.selector:
        raise MalformedData("the call is not openFor")
    fields, signature, filler = canonical.decode((_ORDER_WIRE, "bytes", "bytes"), calldata[4:])
    order = _order(fields)
    if filler != filler_data(order):
        raise MalformedData("originFillerData is not the order's exclusive relayer")
    return order, signature


def filler_data(order: GaslessCrossChainOrder) -> bytes:
    return across.as_word(order.data.exclusive_relayer)


def as_deposit(order: GaslessCrossChainOrder, quote_before_deadline: int = 0) -> Deposit:
    """The deposit that `open_for` makes. The settler's constant bears only on `quote_timestamp`."""
    d = order.data
    return Deposit(
        *(order.user, d.recipient, d.input_token, d.output_token, d.input_amount, d.output_amount),
        *(d.destination_chain_id, d.exclusive_relayer, order.open_deadline - quote_before_deadline),
        *(order.fill_deadline, d.exclusivity_period, d.message),
    )


def deposit_id(order: GaslessCrossChainOrder) -> int | None:
    """By this the deposit is found in the origin's logs, whoever opened the order."""
    if not order.data.deposit_nonce:
        return None
    settler = across.as_word(order.origin_settler)[12:]
    return int.from_bytes(
        keccak(settler + across.as_word(order.user) + order.data.deposit_nonce.to_bytes(32))
    )


def resolved_id(relay: Relay) -> bytes:
    """The resolved order's `orderId`, and the key of `fillStatuses`.

    The settler reckons this and `opened_id` with an exclusivity offset where the deposit has a time, so
    they fit the relay only where there is no exclusivity.
    """
    return across.relay_hash(relay)


def opened_id(relay: Relay) -> bytes:
    """The topic of `Open`."""
    return keccak(across.encode_relay(relay))


def fill_id(relay: Relay) -> bytes:
    """The only id that the destination's `fill` accepts."""
    values = [across.encode_relay(relay), relay.deposit.destination_chain_id]
    return keccak(encode(["bytes", "uint256"], values))


def _order(fields: tuple[Any, ...]) -> GaslessCrossChainOrder:
    settler, user, nonce, chain_id, open_deadline, fill_deadline, data_type, data = fields
    if data_type != ORDER_DATA_TYPE:
        raise MalformedData("orderDataType is not Across's")
    (values,) = canonical.decode((_DATA_WIRE,), data)
    return GaslessCrossChainOrder(
        settler, user, nonce, chain_id, open_deadline, fill_deadline, AcrossOrderData(*values)
    )


def _hash(declaration: str, types: str, *values: Any) -> bytes:
    return keccak(keccak(declaration.encode()) + encode(split_types(types), values))
