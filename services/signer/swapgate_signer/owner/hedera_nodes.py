"""Hands the owner's signed transactions to Hedera's consensus nodes, and asks for their receipts."""

import random
from collections.abc import Mapping
from typing import Any

import grpc

from swapgate.core.errors import Code, SwapgateError
from swapgate.core.hedera import NOT_FINAL, EntityId, Status, TransactionId
from swapgate.nodes.mirror_node import MirrorNode
from swapgate_signer.owner.hedera_protobuf import read_code, receipt_query


class ChosenNodes:
    """The consensus nodes that one transaction may go to. One that fails to answer goes last in `ids`."""

    def __init__(self, addresses: Mapping[EntityId, str], timeout: float) -> None:
        self.ids = list(addresses)
        self._addresses = addresses
        self._timeout = timeout

    async def submit(self, node: EntityId, method: str, transaction: bytes) -> int | None:
        """One attempt's precheck code, or None for no answer. Repeating it is harmless."""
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
        try:
            async with grpc.aio.insecure_channel(f"dns:///{self._addresses[node]}") as channel:
                call: Any = channel.unary_unary(f"/proto.CryptoService/{method}")
                return bytes(await call(request, timeout=self._timeout))
        except grpc.RpcError:
            self.ids.sort(key=lambda each: each == node)
            return None


async def choose_nodes(mirror: MirrorNode) -> ChosenNodes:
    """At random, from the chain's `consensus_nodes` or else from the mirror node's address book."""
    chain = mirror.chain
    if not (book := dict(chain.consensus_nodes) or await mirror.consensus_nodes()):
        message = f"The mirror node lists no consensus node: set chains.{chain.name}.consensus_nodes."
        raise SwapgateError(Code.UPSTREAM_UNAVAILABLE, message)
    chosen = random.sample(list(book.items()), min(len(book), chain.nodes_per_transaction))
    return ChosenNodes(dict(chosen), chain.request_timeout_seconds)
