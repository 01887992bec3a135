"""Where Hedera's consensus nodes listen, as the settings and the address book say it."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from swapgate.core.hedera import EntityId, read_entity_id

_PLAIN_PORT, _TLS_PORT = 50211, 50212
_ADDRESS = re.compile(r"(tls://)?([A-Za-z0-9][A-Za-z0-9._-]*):([0-9]{1,5})(?:#(?:0x)?([0-9a-fA-F]{96}))?")


@dataclass(frozen=True, slots=True)
class NodeAddress:
    """One address of a consensus node's gRPC service.

    `certificate_hash` is the SHA-384 of the node's certificate in PEM, as hex, where that is known.
    """

    host: str
    port: int
    is_tls: bool = False
    certificate_hash: str = ""

    def __str__(self) -> str:
        return f"{self.host}:{self.port}"


AddressBook = dict[EntityId, tuple[NodeAddress, ...]]


def node_addresses(text: str) -> tuple[NodeAddress, ...]:
    """One node's addresses in the settings, with spaces between them. Raises ValueError."""
    found = tuple(map(_address, text.split() or [""]))
    if len({each.is_tls for each in found}) > 1:
        raise ValueError("a node's addresses must all use TLS, or none")
    return found


def address_book(rows: Sequence[Mapping[str, Any]]) -> AddressBook:
    """From the mirror node's rows. Where any node offers TLS, no address without it is kept."""
    book: AddressBook = {}
    for row in rows:
        # Each node's operator writes its entry, and one that is unusable must not hide the rest.
        with suppress(ValueError):
            book[read_entity_id(row["node_account_id"])] = _listed(row)
    if any(each.is_tls for addresses in book.values() for each in addresses):
        book = {node: tuple(a for a in addresses if a.certificate_hash) for node, addresses in book.items()}
    return {node: addresses for node, addresses in book.items() if addresses}


def certificate_hash(row: Mapping[str, Any]) -> str:
    """The address book has held both the hash's 48 bytes and its 96 characters. Empty for anything else."""
    with suppress(ValueError):
        value = bytes.fromhex((row.get("node_cert_hash") or "").removeprefix("0x"))
        value = value if len(value) == 48 else bytes.fromhex(value.decode().removeprefix("0x"))
        return value.hex() if len(value) == 48 else ""
    return ""


def _listed(row: Mapping[str, Any]) -> tuple[NodeAddress, ...]:
    """The book does not say what a port speaks. An unusual one is a last resort, and never plain text."""
    pin, found = certificate_hash(row), []
    for endpoint in row["service_endpoints"] or ():
        with suppress(ValueError):
            at = _address(
                f"{endpoint.get('domain_name') or endpoint.get('ip_address_v4') or ''}:{endpoint['port']}"
            )
            if at.port == _PLAIN_PORT:
                found.append(at)
            elif at.is_tls or pin:
                found.append(NodeAddress(at.host, at.port, True, pin))
    on_usual_ports = ([each for each in found if each.port == port] for port in (_TLS_PORT, _PLAIN_PORT))
    return tuple(dict.fromkeys(next(filter(None, on_usual_ports), found)))


def _address(text: str) -> NodeAddress:
    if not (match := _ADDRESS.fullmatch(text)) or not 0 < (port := int(match[3])) < 2**16:
        raise ValueError(
            "must be a host and a port, such as 0.testnet.hedera.com:50212, and after any # "
            "the 96 hex digits of the certificate's hash"
        )
    return NodeAddress(
        match[2], port, bool(match[1] or match[4]) or port == _TLS_PORT, (match[4] or "").lower()
    )
