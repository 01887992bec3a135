"""`swapgate mcp`."""

import asyncio
from contextlib import suppress
from enum import StrEnum
from importlib.util import find_spec
from typing import Annotated

import typer
from pydantic import BaseModel

from swapgate.core.errors import Code, SwapgateError
from swapgate.core.places import checked_address, is_unix
from swapgate.runtime.loading import loading
from swapgate.runtime.optional_packages import bar_optional_packages
from swapgate_cli.mcp.postponing import postpone
from swapgate_cli.options import Home


class ToolSet(StrEnum):
    DEFAULT = "default"
    GOTTS = "gotts"
    SAUCERSWAP = "saucerswap"


Tools = Annotated[
    ToolSet,
    typer.Option(
        "--tools",
        case_sensitive=False,
        help="For an agent written for Gotts Safe, or for the Hedera Agent Kit's SaucerSwap plugin.",
    ),
]
Network = Annotated[
    str,
    typer.Option(
        "--chain",
        help="For --tools saucerswap: the Hedera network. Default: the only one.",
        show_default=False,
    ),
]
ReadOnly = Annotated[bool, typer.Option("--read-only", help="Hide and refuse the tools that write.")]
Timeout = Annotated[
    int,
    typer.Option(
        "--timeout", metavar="SECONDS", min=1, max=3600, help="Answer by then. Keep it below the host's own."
    ),
]
Http = Annotated[bool, typer.Option("--http", help="Serve Streamable HTTP, to callers with an API token.")]
Listen = Annotated[
    str,
    typer.Option("--listen", metavar="HOST:PORT", help="For --http. Beyond loopback it uses TLS."),
]
_LOOPBACK = "127.0.0.1:7410"


def mcp(
    home: Home = None,
    tools: Tools = ToolSet.DEFAULT,
    chain: Network = "",
    read_only: ReadOnly = False,
    timeout: Timeout = 45,
    http: Http = False,
    listen: Listen = _LOOPBACK,
) -> None:
    """Serve MCP tools on standard input and output or by HTTP, over the running services."""
    if listen != _LOOPBACK and not http:
        raise typer.BadParameter("it goes with --http.", param_hint="--listen")
    address = _tcp_address(listen) if http else ""
    if chain and tools is not ToolSet.SAUCERSWAP:
        raise typer.BadParameter("it goes with --tools saucerswap.", param_hint="--chain")
    if not find_spec("mcp") or not find_spec("mcp_types"):  # the second came with the SDK's version 2
        message = "`swapgate mcp` needs the MCP SDK, version 2. In Swapgate's folder: pip install '.[mcp]'"
        raise SwapgateError(Code.INVALID_CONFIG, message)

    # The SDK defines 500 models, of which a server uses a few, and these two import its client and framework.
    BaseModel.model_config["defer_build"] = True
    postpone("mcp")
    postpone("mcp.server")
    if not http:
        bar_optional_packages(["uvicorn"])  # the SDK's event streams look for it
    with loading():
        from swapgate_cli.mcp.serving import serve
        from swapgate_cli.mcp.tools import TOOL_SETS

    asyncio.run(serve(home, TOOL_SETS[tools], read_only, chain, timeout, address))


def _tcp_address(text: str) -> str:
    with suppress(ValueError):
        if not is_unix(address := checked_address(text.strip())):
            return address
    raise typer.BadParameter(f"it must be HOST:PORT, such as {_LOOPBACK}.", param_hint="--listen")


def register(app: typer.Typer) -> None:
    app.command()(mcp)
