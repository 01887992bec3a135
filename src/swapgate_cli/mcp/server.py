"""The MCP server, and its serving on standard input and output."""

import io
import json
import string
import sys
from collections.abc import Awaitable, Callable, Mapping, Sequence
from importlib.metadata import version
from typing import Any
from urllib.parse import quote

import anyio
import mcp_types as types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.shared.exceptions import MCPError

from swapgate.core.text import printable, quoted
from swapgate_cli.mcp.calls import Outcome
from swapgate_cli.mcp.numbers import with_exact_numbers
from swapgate_cli.mcp.schemas import description, input_schema
from swapgate_cli.mcp.tools import Tool
from swapgate_cli.mcp.words import instructions

_LONGEST_AGENT = 64


class _ExactLines(io.TextIOWrapper):
    def readline(self, size: int = -1, /) -> str:  # type: ignore[override]
        return with_exact_numbers(super().readline(size))


ToolCall = Callable[[ServerRequestContext[Any], Tool, Mapping[str, Any], str], Awaitable[Outcome]]
"""Carries out a call, given its tool, its arguments and the agent's name."""


def build_server(call: ToolCall, tools: Sequence[Tool], read_only: bool) -> Server[Any]:
    by_name = {tool.name: tool for tool in tools}
    offered = [tool for tool in tools if not (read_only and tool.writes)]
    listing = types.ListToolsResult(tools=[_listed(tool, offered) for tool in offered])

    async def list_tools(_context: ServerRequestContext[Any], _params: object) -> types.ListToolsResult:
        return listing

    async def call_tool(
        context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        if params.name not in by_name:
            known = ", ".join(tool.name for tool in offered)
            raise MCPError(types.INVALID_PARAMS, f"{quoted(params.name)} is no tool. The tools are {known}.")
        outcome = await call(context, by_name[params.name], params.arguments or {}, _agent(context))
        text = json.dumps(outcome.body, ensure_ascii=False, separators=(",", ":"))
        return types.CallToolResult(
            content=[types.TextContent(text=text)], structured_content=outcome.body, is_error=outcome.failed
        )

    return Server(
        "swapgate",
        version=version("swapgate"),
        instructions=instructions(tools),
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


async def serve_stdio(server: Server[Any]) -> None:
    """Returns when the host closes standard input."""
    lines = _ExactLines(sys.stdin.buffer, encoding="utf-8", errors="replace")
    # While this is open, whatever else is printed goes to standard error.
    async with stdio_server(anyio.wrap_file(lines)) as (reader, writer):
        await server.run(reader, writer, server.create_initialization_options())


def _listed(tool: Tool, offered: Sequence[Tool]) -> types.Tool:
    hints = (
        types.ToolAnnotations(read_only_hint=False, destructive_hint=True, idempotent_hint=False)
        if tool.writes
        else types.ToolAnnotations(read_only_hint=True)
    )
    return types.Tool(
        name=tool.name,
        description=description(tool, offered),
        input_schema=input_schema(tool, offered),
        annotations=hints,
    )


def _agent(context: ServerRequestContext[Any]) -> str:
    """The client's name, in the ASCII to which gRPC limits metadata."""
    client = context.session.client_params
    name = printable(client.client_info.name, _LONGEST_AGENT) if client else ""
    return quote(name, safe=string.punctuation + " ") or "mcp"
