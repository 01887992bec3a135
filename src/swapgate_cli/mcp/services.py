"""The way to the router and discovery."""

import asyncio
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import grpc
from google.protobuf.message import Message

from swapgate.client.base import STUBS
from swapgate.core.errors import Code, SwapgateError
from swapgate.core.request_ids import PROGRAM_KEY
from swapgate.core.text import quoted
from swapgate.runtime.channels import Endpoint, client_endpoint, open_channel
from swapgate.runtime.config import load_settings
from swapgate.runtime.statuses import from_rpc_error
from swapgate.v1.discovery_pb2 import ListChainsRequest


class Services:
    """Reads the settings at each call: a host keeps its server for days, while ports and tokens change.

    A `token` takes the place of the settings' own.
    """

    def __init__(self, home: Path | None, timeout: float, token: str = "") -> None:
        self._home, self._timeout, self._token = home, timeout, token
        self._channels: dict[Endpoint, grpc.aio.Channel] = {}

    async def close(self) -> None:
        for channel in self._channels.values():
            await channel.close()

    async def call(
        self,
        service: Literal["router", "discovery"],
        rpc: str,
        request: Message,
        agent: str,
        timeout: float | None = None,
        for_the_model: bool = True,
    ) -> Any:
        """Only a look-up that is `for_the_model` tells the router that a write's end has been seen."""
        endpoint = client_endpoint(load_settings(self._home), service)
        endpoint = replace(endpoint, token=self._token or endpoint.token)
        if endpoint not in self._channels:
            self._channels[endpoint] = open_channel(endpoint)
        method = getattr(STUBS[service](self._channels[endpoint]), rpc)
        timeout = timeout or self._timeout
        metadata = [("swapgate-agent", agent), (PROGRAM_KEY, "mcp" if for_the_model else "mcp-server")]
        call = asyncio.ensure_future(method(request, timeout=timeout, metadata=metadata))
        try:
            # gRPC answers a cancellation with a new CancelledError, which the SDK would take for its own end.
            return await asyncio.shield(call)
        except grpc.RpcError as failure:
            error = from_rpc_error(failure, service)
            if (
                failure.code() is grpc.StatusCode.DEADLINE_EXCEEDED
                and error.code is Code.UPSTREAM_UNAVAILABLE
            ):
                message = f"The {service} has not answered within {timeout:g} s."
                raise SwapgateError(error.code, message) from None
            raise error from None
        finally:
            call.cancel()

    async def default_chain(self, agent: str) -> str:
        """`default_chain`, or the only chain, or else nothing. An agent's settings may hold no chains."""
        settings = load_settings(self._home)
        if settings.default_chain:
            return settings.default_chain
        names = list(settings.all_chains) or [
            chain.name
            for chain in (await self.call("discovery", "ListChains", ListChainsRequest(), agent)).chains
        ]
        return names[0] if len(names) == 1 else ""

    async def hedera_network(self, wanted: str, agent: str) -> str:
        """The name of the network that `--chain` means, or of the only one."""
        reply = await self.call("discovery", "ListChains", ListChainsRequest(), agent)
        networks = [chain for chain in reply.chains if "saucerswap-v2" in chain.venues]
        text = wanted.strip().lower().replace("_", "-")
        found = [each for each in networks if text in ("", each.name, str(each.chain_id), *each.aliases)]
        if len(found) == 1:
            return str(found[0].name)
        problem = (
            f"--chain {quoted(wanted)} is not a configured Hedera network."
            if text
            else "These tools serve one Hedera network. Of several, `swapgate mcp --chain` names it."
        )
        configured = ", ".join(each.name for each in networks) or "none"
        raise SwapgateError(Code.CHAIN_NOT_SUPPORTED, f"{problem} Configured: {configured}.")
