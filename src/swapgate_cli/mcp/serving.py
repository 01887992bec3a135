"""Puts the MCP server together, for one of its two transports."""

import signal
from collections.abc import Sequence
from contextlib import AsyncExitStack
from pathlib import Path

from swapgate.runtime.config import load_settings
from swapgate_cli.mcp.calls import Calls
from swapgate_cli.mcp.server import build_server, serve_stdio
from swapgate_cli.mcp.services import Services
from swapgate_cli.mcp.tools import Tool


async def serve(
    home: Path | None, tools: Sequence[Tool], read_only: bool, network: str, timeout: float, listen: str
) -> None:
    """Over HTTP if there is an address to `listen` on."""
    # Python's own handler would wait for the thread that reads standard input.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    async with AsyncExitStack() as opened:

        def calls_with(token: str) -> Calls:
            services = Services(home, timeout, token)
            opened.push_async_callback(services.close)
            return Calls(services, tools, read_only, network)

        if listen:
            from swapgate_cli.mcp.http import for_each_token, serve_http

            server = build_server(for_each_token(calls_with), tools, read_only)
            await serve_http(server, load_settings(home), listen)
        else:
            calls = calls_with("")
            await serve_stdio(build_server(lambda _, *call: calls.call(*call), tools, read_only))
