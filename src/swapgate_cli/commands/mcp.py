"""`swapgate mcp`."""

import asyncio
import signal
from enum import StrEnum
from importlib.util import find_spec
from typing import Annotated

import typer

from swapgate.core.errors import Code, SwapgateError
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


def mcp(
    home: Home = None,
    tools: Tools = ToolSet.DEFAULT,
    chain: Network = "",
    read_only: ReadOnly = False,
    timeout: Timeout = 45,
) -> None:
    """Serve MCP tools on standard input and output, over the running services."""
    if chain and tools is not ToolSet.SAUCERSWAP:
        raise typer.BadParameter("it goes with --tools saucerswap.", param_hint="--chain")
    if not find_spec("mcp") or not find_spec("mcp_types"):  # the second came with the SDK's version 2
        message = "`swapgate mcp` needs the MCP SDK, version 2. In Swapgate's folder: pip install '.[mcp]'"
        raise SwapgateError(Code.INVALID_CONFIG, message)

    from swapgate_cli.mcp.server import serve
    from swapgate_cli.mcp.services import Services
    from swapgate_cli.mcp.tools import TOOL_SETS

    # Python's own handler would wait for the thread that reads standard input.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    offered = TOOL_SETS[tools]
    asyncio.run(serve(Services(home, timeout), offered, read_only, chain))


def register(app: typer.Typer) -> None:
    app.command()(mcp)
