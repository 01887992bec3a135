"""Hands the owner's signed transactions to Hedera's consensus nodes, and asks for their receipts."""

import random
from typing import Any

import grpc

from swapgate.core.hedera import NOT_FINAL, EntityId, Status, TransactionId
from swapgate.core.hedera_nodes import AddressBook
from swapgate.nodes.hedera.routes import TLS_OPTIONS, NodeRoute, NodeRoutes, read_book
from swapgate.nodes.mirror_node import MirrorNode
from swapgate_signer.owner.hedera_protobuf import read_code, receipt_query


class ChosenNodes:
    """The consensus nodes that one transaction may go to. One that fails to answer goes last in `ids`."""

    def __init__(self, book: AddressBook, timeout: float) -> None:
        self.ids = list(book)
        self._routes = NodeRoutes(book, timeout)
        self._timeout = timeout

    async def submit(self, node: EntityId, method: str, transaction: bytes) -> int | None:
        """One attempt's precheck code, or None for no answer. Repeating it is harmless."""
        if not await self._routes.find(node):
            return Status.BUSY  # as with a busy node, it is certain that nothing was taken
        reply = await self._ask(node, method, transaction)
        return None if reply is None else read_code(reply, 1)

    async def receipt(self, transaction_id: TransactionId) -> int | None:
        """The status at consensus, from the first node that answers. None proves nothing."""
        for node in tuple(self.ids):
            reply = await self._ask(node, "getTransactionReceipts", receipt_query(transaction_id))
            precheck = None if reply is None else read_code(reply, 14, 1, 1)
            if precheck == Status.OK:
                return None if (status := read_code(reply, 14, 2, 1)) in NOT_FINAL else status
            if precheck == Status.RECEIPT_NOT_FOUND:
                return None
        return None

    async def _ask(self, node: EntityId, method: str, request: bytes) -> bytes | None:
        if route := await self._routes.find(node):
            try:
                async with _open(route) as channel:
                    call: Any = channel.unary_unary(f"/proto.CryptoService/{method}")
                    return bytes(await call(request, timeout=self._timeout))
            except grpc.RpcError:
                self._routes.failed(node, route)
        self.ids.sort(key=lambda each: each == node)
        return None


def _open(route: NodeRoute) -> grpc.aio.Channel:
    if not route.certificate:
        return grpc.aio.insecure_channel(route.target)
    return grpc.aio.secure_channel(route.target, grpc.ssl_channel_credentials(route.certificate), TLS_OPTIONS)


async def choose_nodes(mirror: MirrorNode) -> ChosenNodes:
    """At random, from the chain's `consensus_nodes` or else from the mirror node's address book."""
    chain, book = mirror.chain, await read_book(mirror)
    chosen = random.sample(list(book.items()), min(len(book), chain.nodes_per_transaction))
    return ChosenNodes(dict(chosen), chain.request_timeout_seconds)
