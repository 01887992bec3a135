"""Subscriptions on one WebSocket, by web3. That is slow to import, so `feed` loads this only when it must."""

import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any

from web3 import AsyncWeb3, WebSocketProvider
from web3.exceptions import Web3RPCError

from swapgate.core.addresses import Address, checksummed
from swapgate.nodes.evm_records import Header
from swapgate.protocols.abi import Log, to_hex
from swapgate_discovery.mirror.events import TOPICS
from swapgate_discovery.mirror.silence import FULL_BLOOM, PushedHead

# Both log the URL or its path, which hold the key.
for _name in ("web3", "websockets"):
    logging.getLogger(_name).handlers = [logging.NullHandler()]
    logging.getLogger(_name).propagate = False


class Socket:
    """An open WebSocket to a node. Its errors are web3's own, and their text may hold the URL."""

    def __init__(self, web3: "AsyncWeb3[Any]") -> None:
        self._web3 = web3

    async def chain_id(self) -> int:
        return int(await self._web3.eth.chain_id)

    async def follow_heads(self) -> None:
        await self._web3.eth.subscribe("newHeads")

    async def follow_logs(self, addresses: Sequence[str]) -> bool:
        """Subscribe to the pools' events at these addresses. False if the node refuses."""
        query: Any = {"address": [checksummed(Address(each)) for each in addresses], "topics": [TOPICS]}
        try:
            await self._web3.eth.subscribe("logs", query)
        except Web3RPCError:
            return False
        return True

    async def messages(self) -> AsyncIterator[PushedHead | Log | None]:
        """Ends when the socket closes. None stands for a log that a reorg has removed."""
        async for message in self._web3.socket.process_subscriptions():
            found: Any = message["result"]
            if "topics" not in found:
                bloom = found.get("logsBloom")
                yield PushedHead(_header(found), int.from_bytes(bloom) if bloom else FULL_BLOOM)
            else:
                yield None if found.get("removed") else _log(found)


@asynccontextmanager
async def open_socket(url: str, timeout: float) -> AsyncIterator[Socket]:
    options = {"proxy": None, "open_timeout": timeout, "close_timeout": 1}
    provider = WebSocketProvider(
        url, options, use_text_frames=True, request_timeout=timeout, max_connection_retries=1
    )
    await provider.connect()
    try:
        yield Socket(AsyncWeb3(provider, middleware=[]))
    finally:
        await provider.disconnect()


def _header(block: Any) -> Header:
    return Header(
        number=block["number"],
        timestamp=block["timestamp"],
        hash=to_hex(bytes(block["hash"])),
        parent_hash=to_hex(bytes(block["parentHash"])),
        base_fee=block.get("baseFeePerGas") or 0,
    )


def _log(entry: Any) -> Log:
    return Log(
        address=Address(entry["address"].lower()),
        topics=tuple(map(bytes, entry["topics"])),
        data=bytes(entry["data"]),
        block_number=entry["blockNumber"],
        block_hash=to_hex(bytes(entry["blockHash"])),
        index=entry["logIndex"],
        tx_hash=to_hex(bytes(entry["transactionHash"])),
    )
