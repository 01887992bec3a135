"""Finds an address at which a consensus node can be reached, and checks its certificate.

A node's certificate is signed by itself. As in Hedera's SDKs, it is fetched, compared with the address
book's hash, and then made the only one that the gRPC channel trusts.
"""

import asyncio
import hashlib
import ssl
from dataclasses import dataclass, replace

import structlog

from swapgate.core.errors import Code, SwapgateError
from swapgate.core.hedera import EntityId
from swapgate.core.hedera_nodes import (
    AddressBook,
    NodeAddress,
    address_book,
    certificate_hash,
    node_addresses,
)
from swapgate.nodes.mirror_node import MirrorNode

log = structlog.get_logger()

TLS_NAME = "127.0.0.1"
"""The name in every node's certificate, wherever the node is."""
TLS_OPTIONS = (("grpc.default_authority", TLS_NAME), ("grpc.ssl_target_name_override", TLS_NAME))

_HEAD_START_SECONDS = 0.25


@dataclass(frozen=True, slots=True)
class NodeRoute:
    """An address to send to. `certificate` is the node's own in PEM, or empty for plain text."""

    address: NodeAddress
    certificate: bytes = b""

    @property
    def target(self) -> str:
        return f"dns:///{self.address}"


async def read_book(mirror: MirrorNode) -> AddressBook:
    """The chain's `consensus_nodes`, or else the address book, which also has any hash that they lack."""
    chain = mirror.chain
    book = {node: node_addresses(text) for node, text in chain.consensus_nodes.items()}
    if not book:
        book = await mirror.nodes(address_book)
        if book and not any(addresses[0].is_tls for addresses in book.values()):
            log.warning("the address book offers no TLS, so plain text is used", chain=chain.name)
    elif any(each.is_tls and not each.certificate_hash for addresses in book.values() for each in addresses):
        pins = await mirror.nodes(
            lambda rows: {row["node_account_id"]: certificate_hash(row) for row in rows}
        )
        for node, addresses in book.items():
            book[node] = tuple(
                replace(each, certificate_hash=each.certificate_hash or pins.get(node, ""))
                for each in addresses
            )
    if not book:
        message = (
            "The mirror node lists no consensus node, or none with its certificate's hash: "
            f"set chains.{chain.name}.consensus_nodes."
        )
        raise SwapgateError(Code.UPSTREAM_UNAVAILABLE, message)
    return book


class NodeRoutes:
    """The address in use for each node of a book. It serves until a request to it fails."""

    def __init__(self, book: AddressBook, timeout: float) -> None:
        self.book = dict(book)
        self._timeout = timeout
        self._in_use: dict[EntityId, NodeRoute] = {}

    async def find(self, node: EntityId) -> NodeRoute | None:
        """The first address to connect, so that a silent one costs only its head start. Nothing is sent."""
        addresses = self.book.get(node, ())
        if len(addresses) == 1 and not addresses[0].is_tls:
            return NodeRoute(addresses[0])
        if route := self._in_use.get(node):
            return route
        tries = [
            asyncio.create_task(self._connect(node, address, place * _HEAD_START_SECONDS))
            for place, address in enumerate(addresses)
        ]
        try:
            for finished in asyncio.as_completed(tries):
                if route := await finished:
                    return self._in_use.setdefault(node, route)
            return None
        finally:
            for each in tries:
                each.cancel()

    def failed(self, node: EntityId, route: NodeRoute) -> None:
        self._in_use.pop(node, None)
        self.book[node] = tuple(sorted(self.book[node], key=lambda each: each == route.address))

    async def _connect(self, node: EntityId, address: NodeAddress, delay: float) -> NodeRoute | None:
        await asyncio.sleep(delay)
        try:
            async with asyncio.timeout(self._timeout):
                context = _any_certificate() if address.is_tls else None
                _, writer = await asyncio.open_connection(address.host, address.port, ssl=context)
        except (OSError, UnicodeError):  # the second is for a host name that IDNA turns down
            return None
        shown = writer.get_extra_info("ssl_object").getpeercert(True) if address.is_tls else None
        writer.transport.abort()
        if not address.is_tls:
            return NodeRoute(address)
        certificate = ssl.DER_cert_to_PEM_cert(shown or b"").encode()
        if hashlib.sha384(certificate).hexdigest() == address.certificate_hash:
            return NodeRoute(address, certificate)
        reason = "its certificate has another hash" if address.certificate_hash else "no hash is known for it"
        log.warning("consensus node not trusted", node=node, address=str(address), reason=reason)
        return None


def _any_certificate() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.set_alpn_protocols(["h2"])
    return context
