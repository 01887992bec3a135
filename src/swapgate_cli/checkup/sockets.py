"""Checks a WebSocket endpoint, with discovery's own subscriptions. Without one, discovery polls."""

import asyncio
from typing import TYPE_CHECKING

from pydantic import SecretStr

from swapgate.core.chains import Chain
from swapgate.nodes.view import ChainView
from swapgate_cli.checkup.findings import Finding, ok, warning

if TYPE_CHECKING:
    from swapgate_discovery.mirror.socket import Socket


async def check_socket(chain: Chain, key: str, url: SecretStr) -> Finding:
    from swapgate_discovery.mirror.socket import open_socket

    try:
        async with open_socket(url.get_secret_value(), chain.rpc_timeout_seconds) as socket:
            fault = await _fault(chain, socket)
    except Exception as error:
        fault = f"It failed with {type(error).__name__}"  # web3's own words may hold the URL
    if fault is None:
        return ok(key, "It takes subscriptions to blocks and logs.")
    fix = f"Set it to a WebSocket endpoint of chain id {chain.chain_id} that has eth_subscribe, or remove it."
    return warning(key, f"{fault}, so watches poll, at a cost in requests.", fix)


async def _fault(chain: Chain, socket: "Socket") -> str | None:
    from swapgate_discovery.mirror.silence import PushedHead

    if (found := await socket.chain_id()) != chain.chain_id:
        return f"It serves chain id {found}, not {chain.chain_id}"
    await socket.follow_heads()
    if not await socket.follow_logs([chain.contracts.v4_pool_manager]):
        return "It refuses a subscription to logs"
    if (view := ChainView(chain)).mines_on_demand:
        return None
    try:
        async with asyncio.timeout(view.stale_seconds):
            async for message in socket.messages():
                if isinstance(message, PushedHead):
                    return None
    except TimeoutError:
        return f"It pushed no block in {view.stale_seconds:g} s"
    return "It closed before it pushed a block"
