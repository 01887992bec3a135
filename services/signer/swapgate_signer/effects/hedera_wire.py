"""The few protobuf messages of Hedera's that the signer knows, in the one encoding that it accepts.

Protobuf lets a field stand twice, out of order or padded, and parsers differ on what that means. So a
message counts only if encoding what was read gives the same bytes.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from swapgate.protocols.abi import MalformedData

_VARINT, _LENGTH_PREFIXED = 0, 2


@dataclass(frozen=True, slots=True)
class Field:
    """One field of a protobuf message. A `number` runs from 0 to 2^63 - 1."""

    name: str
    type: "Literal['number', 'bytes'] | Schema"
    repeated: bool = False


Schema = Mapping[int, Field]
Message = dict[str, Any]
"""By field name. A field that is absent has no key."""

# Every shard and realm is 0, which is not written. An alias in the number's place is not read.
_ID: Schema = {3: Field("number", "number")}
_TIME: Schema = {1: Field("seconds", "number"), 2: Field("nanos", "number")}
_HEADER: Schema = {
    1: Field("transactionID", {1: Field("validStart", _TIME), 2: Field("payer", _ID)}),
    2: Field("nodeAccountID", _ID),
    3: Field("transactionFee", "number"),
    4: Field("transactionValidDuration", {1: Field("seconds", "number")}),
    6: Field("memo", "bytes"),
}
_CALL: Schema = {
    1: Field("contractID", _ID),
    2: Field("gas", "number"),
    3: Field("amount", "number"),
    4: Field("functionParameters", "bytes"),
}
_ALLOWANCE: Schema = {
    1: Field("tokenId", _ID),
    2: Field("owner", _ID),
    3: Field("spender", _ID),
    4: Field("amount", "number"),
}
_CHANGE: Schema = {1: Field("account", _ID), 2: Field("zigzag", "number")}
_TRANSFER: Schema = {
    1: Field("hbar", {1: Field("changes", _CHANGE, repeated=True)}),
    2: Field("token", {1: Field("id", _ID), 2: Field("changes", _CHANGE, repeated=True)}),
}

BODY: Schema = {
    **_HEADER,
    7: Field("contractCall", _CALL),
    14: Field("cryptoTransfer", _TRANSFER),
    40: Field("tokenAssociate", {1: Field("account", _ID), 2: Field("tokens", _ID, repeated=True)}),
    48: Field("cryptoApproveAllowance", {3: Field("tokenAllowances", _ALLOWANCE, repeated=True)}),
}
"""What the router may ask to have signed."""


def decode(schema: Schema, data: bytes, name: str = "TransactionBody") -> Message:
    """Raises MalformedData."""
    message = _read(schema, data, name)
    if encode(schema, message) != data:
        raise MalformedData("a field is repeated, padded, out of order or written with its default value")
    return message


def encode(schema: Schema, message: Message) -> bytes:
    parts = []
    for number, field in sorted(schema.items()):
        if field.name in message:
            values = message[field.name] if field.repeated else [message[field.name]]
            parts += [_encode_field(number, field, value) for value in values]
    return b"".join(parts)


def _encode_field(number: int, field: Field, value: Any) -> bytes:
    if isinstance(field.type, str) and not value:
        return b""
    if field.type == "number":
        return _varint(number << 3 | _VARINT) + _varint(value)
    content: bytes = value if isinstance(field.type, str) else encode(field.type, value)
    return _varint(number << 3 | _LENGTH_PREFIXED) + _varint(len(content)) + content


def _varint(number: int) -> bytes:
    septets = [number >> shift & 0x7F for shift in range(0, number.bit_length() or 1, 7)]
    return bytes([*(septet | 0x80 for septet in septets[:-1]), septets[-1]])


def _read(schema: Schema, data: bytes, name: str) -> Message:
    message: Message = {}
    at = 0
    while at < len(data):
        tag, at = _read_varint(data, at)
        field = schema.get(tag >> 3)
        if field is None:
            raise MalformedData(f"field {tag >> 3} of {name} is not one that it knows")
        if tag & 7 != (_VARINT if field.type == "number" else _LENGTH_PREFIXED):
            raise MalformedData(f"{field.name} has the wrong wire type")
        value: Any
        value, at = _read_varint(data, at)
        if value >= 2**63:
            raise MalformedData(f"{field.name} is negative, or above 2^63 - 1")
        if field.type != "number":
            if at + value > len(data):
                raise MalformedData("the data ends early")
            content, at = data[at : at + value], at + value
            value = content if isinstance(field.type, str) else _read(field.type, content, field.name)
        if field.repeated:
            message.setdefault(field.name, []).append(value)
        else:
            message[field.name] = value
    return message


def _read_varint(data: bytes, start: int) -> tuple[int, int]:
    number = 0
    for place, byte in enumerate(data[start : start + 10]):
        number |= (byte & 0x7F) << 7 * place
        if byte < 0x80:
            return number, start + place + 1
    raise MalformedData("a number has no end")
