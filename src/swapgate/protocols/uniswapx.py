"""UniswapX orders as the contracts see them: hashes, the wire encoding, fills and nonces."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from functools import cache
from typing import Any

from eth_hash.auto import keccak

from swapgate.core.addresses import Address
from swapgate.core.chains import OrderType
from swapgate.protocols import canonical
from swapgate.protocols.abi import Call, Event, Function, Log, Read, encode
from swapgate.protocols.permit2 import domain_separator
from swapgate.protocols.uniswapx_orders import (
    CosignedOrder,
    DecayCurve,
    DutchInput,
    DutchOutput,
    ExclusiveDutchOrder,
    Order,
    OrderInfo,
    PriorityCosignerData,
    PriorityInput,
    PriorityOrder,
    PriorityOutput,
    V2CosignerData,
    V2DutchOrder,
    V3CosignerData,
    V3DutchOrder,
    V3Input,
    V3Output,
)

EXECUTE = Function("execute((bytes,bytes))")
FILL = Event("Fill(bytes32,address,address,uint256)", indexed=(0, 1, 2))
INVALIDATE_NONCES = Function("invalidateUnorderedNonces(uint256,uint256)")
NONCE_BITMAP = Function("nonceBitmap(address,uint256)", "uint256")

SERVICE_NAMES: Mapping[OrderType, str] = {
    "dutch": "Dutch",
    "dutch_v2": "Dutch_V2",
    "dutch_v3": "Dutch_V3",
    "priority": "Priority",
}
"""An order's `type` and `orderType` in the hosted services. A quote's `routing` is our name in upper case."""

WITNESSES: Mapping[OrderType, str] = {
    "dutch": "ExclusiveDutchOrder",
    "dutch_v2": "V2DutchOrder",
    "dutch_v3": "V3DutchOrder",
    "priority": "PriorityOrder",
}
PERMIT = "PermitWitnessTransferFrom"

Structs = Mapping[str, tuple[tuple[str, str], ...]]
"""EIP-712 structs by name, each with its members' types and names."""

_STRUCTS = {
    "TokenPermissions": "address token,uint256 amount",
    "OrderInfo": "address reactor,address swapper,uint256 nonce,uint256 deadline,"
    "address additionalValidationContract,bytes additionalValidationData",
    "DutchOutput": "address token,uint256 startAmount,uint256 endAmount,address recipient",
    "ExclusiveDutchOrder": "OrderInfo info,uint256 decayStartTime,uint256 decayEndTime,"
    "address exclusiveFiller,uint256 exclusivityOverrideBps,"
    "address inputToken,uint256 inputStartAmount,uint256 inputEndAmount,DutchOutput[] outputs",
    "V2DutchOrder": "OrderInfo info,address cosigner,"
    "address baseInputToken,uint256 baseInputStartAmount,uint256 baseInputEndAmount,"
    "DutchOutput[] baseOutputs",
    "V3DutchOrder": "OrderInfo info,address cosigner,uint256 startingBaseFee,"
    "V3DutchInput baseInput,V3DutchOutput[] baseOutputs",
    "V3DutchInput": "address token,uint256 startAmount,NonlinearDutchDecay curve,"
    "uint256 maxAmount,uint256 adjustmentPerGweiBaseFee",
    "V3DutchOutput": "address token,uint256 startAmount,NonlinearDutchDecay curve,address recipient,"
    "uint256 minAmount,uint256 adjustmentPerGweiBaseFee",
    "NonlinearDutchDecay": "uint256 relativeBlocks,int256[] relativeAmounts",
    "PriorityOrder": "OrderInfo info,address cosigner,uint256 auctionStartBlock,"
    "uint256 baselinePriorityFeeWei,PriorityInput input,PriorityOutput[] outputs",
    "PriorityInput": "address token,uint256 amount,uint256 mpsPerPriorityFeeWei",
    "PriorityOutput": "address token,uint256 amount,uint256 mpsPerPriorityFeeWei,address recipient",
}
_COSIGNER_DATA: Mapping[OrderType, tuple[str, Any]] = {
    "dutch_v2": ("(uint256,uint256,address,uint256,uint256,uint256[])", V2CosignerData),
    "dutch_v3": ("(uint256,address,uint256,uint256,uint256[])", V3CosignerData),
    "priority": ("(uint256)", PriorityCosignerData),
}


@dataclass(frozen=True, slots=True)
class OrderFill:
    """A reactor's log of a filled UniswapX order."""

    order_hash: bytes
    filler: Address
    swapper: Address
    nonce: int


def order_hash(order: Order) -> bytes:
    """The order's id. Cosigning does not change it."""
    return _hash(order.type, WITNESSES[order.type], _witness(order))


def signing_hash(order: Order, chain_id: int, permit2: Address) -> bytes:
    """The EIP-712 digest that the swapper signs. The permit in it follows from the order."""
    message = _hash(order.type, PERMIT, permit_fields(order))
    return keccak(b"\x19\x01" + domain_separator(chain_id, permit2) + message)


def cosigning_hash(order: CosignedOrder, chain_id: int) -> bytes:
    """The raw digest that the cosigner signs. V2's names no chain."""
    chain = b"" if isinstance(order, V2DutchOrder) else chain_id.to_bytes(32)
    data = encode([_COSIGNER_DATA[order.type][0]], [astuple(order.cosigner_data)])
    return keccak(order_hash(order) + chain + data)


def encode_order(order: Order) -> bytes:
    """What a reactor executes, and the hosted services call `encodedOrder`."""
    fields = _witness(order)
    if not isinstance(order, ExclusiveDutchOrder):
        fields += (astuple(order.cosigner_data), order.cosignature)
    return encode([_wire_type(order.type)], [fields])


def decode_order(order_type: OrderType, data: bytes) -> Order:
    """Raises MalformedData unless `encode_order` would give these very bytes.

    Take a quote's order from its `permitData` instead. Until a V3 order is cosigned, Uniswap's SDK encodes
    the input's blocks in each output's curve, so `encodedOrder` need not hash to `orderId`.
    """
    (fields,) = canonical.decode((_wire_type(order_type),), data)
    if order_type == "dutch":
        return from_witness(order_type, fields)
    *signed, cosigner_data, cosignature = fields
    order: Any = from_witness(order_type, signed)
    cosigner_data = _COSIGNER_DATA[order_type][1](*cosigner_data)
    cosigned: Order = replace(order, cosigner_data=cosigner_data, cosignature=cosignature)
    return cosigned


def execute(order: Order, signature: bytes, value: int = 0) -> Call:
    """A fill from the sender's own tokens. `value` pays outputs in the native coin."""
    return EXECUTE.call(order.info.reactor, (encode_order(order), signature), value=value)


def read_fill(log: Log) -> OrderFill | None:
    """Any contract can emit such a log: compare `log.address` with the order's reactor."""
    return OrderFill(*FILL.values(log)) if FILL.matches(log) else None


def invalidate_nonce(permit2: Address, nonce: int) -> Call:
    """Sent by the swapper, this cancels every order with the nonce."""
    return INVALIDATE_NONCES.call(permit2, nonce >> 8, 1 << (nonce & 255))


def nonce_used(permit2: Address, swapper: Address, nonce: int) -> Read[bool]:
    """True after a fill and after a cancellation alike. Only the Fill log tells them apart."""
    data = NONCE_BITMAP.encode(swapper, nonce >> 8)
    return Read(permit2, data, lambda answer: bool(NONCE_BITMAP.result(answer) >> (nonce & 255) & 1))


@cache
def structs(order_type: OrderType) -> Structs:
    """The permit that carries this type of order, and every struct in it."""
    permit = "TokenPermissions permitted,address spender,uint256 nonce,uint256 deadline"
    declared = _STRUCTS | {PERMIT: f"{permit},{WITNESSES[order_type]} witness"}
    found: dict[str, tuple[tuple[str, str], ...]] = {}
    wanted = [PERMIT]
    for name in wanted:
        found[name] = tuple((kind, member) for kind, member in map(str.split, declared[name].split(",")))
        wanted += [inner for kind, _ in found[name] if (inner := kind.removesuffix("[]")) in declared]
    return found


def permit_fields(order: Order) -> tuple[Any, ...]:
    """The signed message, in the order of `structs`."""
    info = order.info
    return (order.input.token, order.input.most), info.reactor, info.nonce, info.deadline, _witness(order)


def from_witness(order_type: OrderType, fields: Sequence[Any]) -> Order:
    """The order, not cosigned, whose signed fields these are."""
    info, outputs = OrderInfo(*fields[0]), fields[-1]
    if order_type == "priority":
        cosigner, start, baseline, sold = fields[1:-1]
        bought = tuple(PriorityOutput(*output) for output in outputs)
        return PriorityOrder(info, cosigner, start, baseline, PriorityInput(*sold), bought)
    if order_type == "dutch_v3":
        cosigner, base_fee, (token, start, curve, *limits) = fields[1:-1]
        curved = tuple(V3Output(out[0], out[1], DecayCurve(*out[2]), *out[3:]) for out in outputs)
        return V3DutchOrder(
            info, cosigner, base_fee, V3Input(token, start, DecayCurve(*curve), *limits), curved
        )
    sold, linear = DutchInput(*fields[-4:-1]), tuple(DutchOutput(*output) for output in outputs)
    if order_type == "dutch_v2":
        return V2DutchOrder(info, fields[1], sold, linear)
    start, end, filler, override_bps = fields[1:5]
    return ExclusiveDutchOrder(info, start, end, filler, override_bps, sold, linear)


def _witness(order: Order) -> tuple[Any, ...]:
    fields = astuple(order) if isinstance(order, ExclusiveDutchOrder) else astuple(order)[:-2]
    if isinstance(order.input, DutchInput):
        # The signed type spells the input out. On the wire it is a static tuple, which is the same bytes.
        return (*fields[:-2], *fields[-2], fields[-1])
    return fields


@cache
def _wire_type(order_type: OrderType) -> str:
    known = structs(order_type)

    def spelt(kind: str) -> str:
        if kind.endswith("[]"):
            return spelt(kind[:-2]) + "[]"
        return f"({','.join(spelt(inner) for inner, _ in known[kind])})" if kind in known else kind

    signed = spelt(WITNESSES[order_type])
    return signed if order_type == "dutch" else f"{signed[:-1]},{_COSIGNER_DATA[order_type][0]},bytes)"


@cache
def _type_hash(order_type: OrderType, name: str) -> bytes:
    known, used = structs(order_type), [name]
    for outer in used:
        used += [inner for kind, _ in known[outer] if (inner := kind.removesuffix("[]")) in known]
    names = (name, *sorted(set(used) - {name}))
    return keccak("".join(f"{each}({','.join(map(' '.join, known[each]))})" for each in names).encode())


def _hash(order_type: OrderType, kind: str, value: Any) -> bytes:
    """EIP-712's 32 bytes for a value."""
    if kind.endswith("[]"):
        return keccak(b"".join(_hash(order_type, kind[:-2], item) for item in value))
    if members := structs(order_type).get(kind):
        words = (_hash(order_type, inner, item) for (inner, _), item in zip(members, value, strict=True))
        return keccak(_type_hash(order_type, kind) + b"".join(words))
    return keccak(value) if kind == "bytes" else encode([kind], [value])
