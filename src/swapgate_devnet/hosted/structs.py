"""Solidity structs as dicts, in the three forms that the services use: ABI, EIP-712 and JSON."""

import re
from typing import Any

from coincurve import PrivateKey, PublicKey
from eth_account.messages import encode_typed_data
from eth_hash.auto import keccak

from swapgate.core.addresses import Address, checksummed
from swapgate.protocols.abi import to_hex

Struct = dict[str, Any]
"""By the contract's field names. Numbers are ints, and addresses are in lower case."""


class Structs:
    """A set of struct types, declared as EIP-712 spells them: `Mail(address to,Part[] parts)`."""

    def __init__(self, declarations: str) -> None:
        self.fields = {
            name: {field: kind for kind, field in map(str.split, body.split(","))}
            for name, body in re.findall(r"(\w+)\(([^)]*)\)", declarations)
        }

    def abi(self, kind: str) -> str:
        if kind.endswith("[]"):
            return self.abi(kind[:-2]) + "[]"
        return f"({','.join(map(self.abi, self.fields[kind].values()))})" if kind in self.fields else kind

    def packed(self, kind: str, value: Any) -> Any:
        """As eth-abi takes it."""
        if kind.endswith("[]"):
            return [self.packed(kind[:-2], each) for each in value]
        if kind not in self.fields:
            return value
        return tuple(self.packed(inner, value[field]) for field, inner in self.fields[kind].items())

    def named(self, kind: str, value: Any) -> Any:
        """From what eth-abi gives."""
        if kind.endswith("[]"):
            return [self.named(kind[:-2], each) for each in value]
        if kind not in self.fields:
            return value
        fields = zip(self.fields[kind].items(), value, strict=True)
        return {field: self.named(inner, each) for (field, inner), each in fields}

    def types(self, kind: str) -> dict[str, list[dict[str, str]]]:
        """EIP-712's `types` for a struct and all that it holds."""
        found = {kind: [{"name": field, "type": inner} for field, inner in self.fields[kind].items()]}
        for inner in (each.removesuffix("[]") for each in self.fields[kind].values()):
            if inner in self.fields:
                found |= self.types(inner)
        return found

    def hash(self, kind: str, value: Struct) -> bytes:
        return bytes(encode_typed_data({"name": ""}, self.types(kind), value).body)


def shown(value: Any) -> Any:
    """As JSON, with numbers as decimal strings."""
    if isinstance(value, dict):
        return {field: shown(each) for field, each in value.items()}
    if isinstance(value, list):
        return [shown(each) for each in value]
    if isinstance(value, bytes):
        return to_hex(value)
    return str(value) if isinstance(value, int) else checksummed(Address(value))


def digest(permit_data: dict[str, Any]) -> bytes:
    """What a wallet signs for the API's `{domain, types, values}`."""
    message = encode_typed_data(permit_data["domain"], permit_data["types"], permit_data["values"])
    return keccak(b"\x19\x01" + message.header + message.body)


def sign(key: bytes, signed: bytes) -> bytes:
    signature = PrivateKey(key).sign_recoverable(signed, hasher=None)
    return signature[:64] + bytes([signature[64] + 27])


def signer_of(signed: bytes, signature: bytes) -> str | None:
    if len(signature) != 65 or signature[64] not in (27, 28):
        return None
    try:
        key = PublicKey.from_signature_and_message(signature[:64] + bytes([signature[64] - 27]), signed, None)
    except ValueError:
        return None
    return to_hex(keccak(key.format(compressed=False)[1:])[-20:])
