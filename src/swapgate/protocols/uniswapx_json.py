"""UniswapX orders as JSON typed data: what wallets sign, and the Trading API calls `permitData`.

Whatever reads raises MalformedData, which names the field and never repeats its value.
"""

import re
from collections.abc import Mapping
from typing import Any

from swapgate.core.addresses import Address, checksummed, is_address
from swapgate.core.chains import OrderType
from swapgate.protocols.abi import MalformedData, from_hex, to_hex
from swapgate.protocols.uniswapx import PERMIT, Structs, from_witness, permit_fields, structs
from swapgate.protocols.uniswapx_orders import DecayCurve, Order

MAX_ITEMS = 64

_NUMBER = re.compile(r"-?(?:[0-9]{1,78}|(?P<hex>0[xX][0-9a-fA-F]{1,64}))")
_BYTES = re.compile(r"0x(?:[0-9a-fA-F]{2})*")
_EXACT_FLOATS = 2**53


def typed_data(order: Order, chain_id: int, permit2: Address) -> dict[str, Any]:
    """The order as wallets take it: `domain`, `types`, `primaryType` and `values`."""
    return {
        "domain": {"name": "Permit2", "chainId": chain_id, "verifyingContract": checksummed(permit2)},
        "types": {
            struct: [{"name": name, "type": kind} for kind, name in members]
            for struct, members in structs(order.type).items()
        },
        "primaryType": PERMIT,
        "values": to_values(order),
    }


def to_values(order: Order) -> dict[str, Any]:
    """`permitData.values`, with numbers as decimal strings."""
    return dict(_written(structs(order.type), PERMIT, permit_fields(order)))


def from_values(order_type: OrderType, values: object) -> Order:
    """The order in `permitData.values`. The permit round it must be the one that the order implies."""
    known = structs(order_type)
    fields = _read(known, PERMIT, values, "values")
    order = from_witness(order_type, fields[-1])
    for (_, name), given, implied in zip(known[PERMIT], fields, permit_fields(order), strict=True):
        if given != implied:
            raise MalformedData(f"values.{name} differs from the order")
    return order


def from_permit_data(order_type: OrderType, permit_data: object, chain_id: int, permit2: Address) -> Order:
    """As `from_values`, for a domain that must be this chain's Permit2. Its `types` count for nothing."""
    domain = _member(permit_data, "domain", "permitData")
    if read_number(_member(domain, "chainId", "domain"), "domain.chainId") != chain_id:
        raise MalformedData("domain.chainId is another chain")
    contract = read_address(_member(domain, "verifyingContract", "domain"), "domain.verifyingContract")
    if contract != permit2 or _member(domain, "name", "domain") != "Permit2":
        raise MalformedData("the domain is not Permit2's")
    return from_values(order_type, _member(permit_data, "values", "permitData"))


def read_number(value: object, field: str, *, signed: bool = False) -> int:
    """A 256-bit integer: a JSON number, a decimal or hex string, or ethers' BigNumber object."""
    if isinstance(value, Mapping):
        value = value.get("hex", value.get("_hex"))
    if isinstance(value, str) and (spelt := _NUMBER.fullmatch(value)):
        value = int(value, 16 if spelt["hex"] else 10)
    elif isinstance(value, float) and value.is_integer() and abs(value) < _EXACT_FLOATS:
        value = int(value)
    least = -(2**255) if signed else 0
    if type(value) is not int or not least <= value < least + 2**256:
        raise MalformedData(f"{field} is not {'an int256' if signed else 'a uint256'}")
    return value


def read_address(value: object, field: str) -> Address:
    if not isinstance(value, str) or not is_address(value):
        raise MalformedData(f"{field} is not an address")
    return Address(value.strip().lower())


def read_bytes(value: object, field: str) -> bytes:
    if not isinstance(value, str) or not _BYTES.fullmatch(value):
        raise MalformedData(f"{field} is not 0x and whole bytes")
    return from_hex(value)


def _member(struct: object, name: str, field: str) -> object:
    if not isinstance(struct, Mapping) or name not in struct:
        raise MalformedData(f"{field} has no {name}")
    return struct[name]


def _read(known: Structs, kind: str, value: object, field: str) -> Any:
    if kind.endswith("[]"):
        if not isinstance(value, list) or len(value) > MAX_ITEMS:
            raise MalformedData(f"{field} is not a list of at most {MAX_ITEMS} items")
        return tuple(_read(known, kind[:-2], item, f"{field}[{i}]") for i, item in enumerate(value))
    if kind in known:
        return tuple(
            _read(known, inner, _member(value, name, field), f"{field}.{name}") for inner, name in known[kind]
        )
    if kind == "address":
        return read_address(value, field)
    if kind == "bytes":
        return read_bytes(value, field)
    if field.endswith(".relativeBlocks") and isinstance(value, list):  # as `orderInfo` spells it
        blocks = _read(known, "uint256[]", value, field)
        try:
            return DecayCurve.of(blocks, ()).relative_blocks
        except ValueError as error:
            raise MalformedData(f"{field}: {error}") from None
    return read_number(value, field, signed=kind == "int256")


def _written(known: Structs, kind: str, value: Any) -> Any:
    if kind.endswith("[]"):
        return [_written(known, kind[:-2], item) for item in value]
    if kind in known:
        members = zip(known[kind], value, strict=True)
        return {name: _written(known, inner, item) for (inner, name), item in members}
    if kind == "address":
        return checksummed(value)
    return to_hex(value) if kind == "bytes" else str(value)
