"""The MCP server over Streamable HTTP, for agents that run elsewhere.

Every request needs an API token, which is passed on, so the services judge it as they would a gRPC caller's.
"""

import asyncio
import socket
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Mapping
from typing import Any

import mcp_types as types
import uvicorn
from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
from mcp.server.auth.provider import AccessToken
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.streamable_http import MCP_SESSION_ID_HEADER
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import RequestBodyLimitMiddleware
from mcp.shared.exceptions import MCPError
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import Message, Receive, Scope, Send

from swapgate.core.errors import Code, SwapgateError
from swapgate.core.places import dialable
from swapgate.core.settings import Settings
from swapgate.runtime.bearer import Tokens, digest, read_grants, sent_token
from swapgate.runtime.files import config_error
from swapgate.runtime.tls import read_pair
from swapgate_cli.mcp.calls import Calls, Outcome
from swapgate_cli.mcp.numbers import with_exact_numbers
from swapgate_cli.mcp.server import ToolCall
from swapgate_cli.mcp.tools import Tool
from swapgate_cli.output import note

_PATH = "/mcp"
_HUNG_UP = "swapgate.hung_up"
_SESSIONS_A_TOKEN = 100
_STOP_SECONDS = 5


class _Sessions:
    """The SDK's transport, with a cap on each token's sessions, at which the one longest unused is ended.

    Hosts often leave a session open. Under the SDK's own cap, one such host would shut out every agent.
    """

    def __init__(self, manager: StreamableHTTPSessionManager) -> None:
        self._manager = manager
        self._open: dict[str, OrderedDict[str, None]] = defaultdict(OrderedDict)

    async def handle_request(self, scope: Scope, receive: Receive, send: Send) -> None:
        own = self._open[scope["user"].access_token.client_id]
        named = Headers(scope=scope).get(MCP_SESSION_ID_HEADER, "")

        async def noting(message: Message) -> None:
            if message["type"] == "http.response.start" and message["status"] < 400:
                session = named or Headers(raw=list(message.get("headers", ()))).get(MCP_SESSION_ID_HEADER)
                if session and not named:
                    own[session] = None
                elif named in own and scope["method"] == "DELETE":
                    del own[named]
                while len(own) > _SESSIONS_A_TOKEN:
                    await self._end(own.popitem(last=False)[0], scope)
            await send(message)

        if named in own:
            own.move_to_end(named)
        await self._manager.handle_request(scope, receive, noting)

    async def _end(self, session: str, like: Scope) -> None:
        """As its client would, since the SDK offers no other way."""

        async def nothing() -> Message:
            return {"type": "http.request"}

        async def discard(_message: Message) -> None:
            pass

        request = {"method": "DELETE", "headers": [(MCP_SESSION_ID_HEADER.encode(), session.encode())]}
        await self._manager.handle_request({**like, **request}, nothing, discard)


class _Gate:
    """Lets a request through to the SDK's transport if it has a token in force."""

    def __init__(self, tokens: Tokens, sessions: _Sessions) -> None:
        self._tokens, self._sessions = tokens, sessions

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            scope["user"] = self._user(request)
            body = with_exact_numbers((await request.body()).decode(errors="replace")).encode()
        except SwapgateError as error:
            status = {Code.UNAUTHENTICATED: 401, Code.PERMISSION_DENIED: 403}.get(error.code, 404)
            refusal = {"code": error.code.name, "message": error.message}
            challenge = {"WWW-Authenticate": "Bearer"} if status == 401 else None
            return await JSONResponse(refusal, status, challenge)(scope, receive, send)
        except ClientDisconnect:
            return None
        unread: list[Message] = [{"type": "http.request", "body": body}]
        scope[_HUNG_UP] = asyncio.Event()

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        try:
            return await self._sessions.handle_request(scope, replay, send)
        finally:
            scope[_HUNG_UP].set()

    def _user(self, request: Request) -> AuthenticatedUser:
        """The SDK keeps each session to the user who opened it."""
        if "origin" in request.headers:
            raise SwapgateError(Code.PERMISSION_DENIED, "A web page may not call this server.")
        token = sent_token(request.headers.getlist("authorization"))
        self._tokens.holder(digest(token))
        if request.url.path.rstrip("/") != _PATH:
            raise SwapgateError(Code.NOT_FOUND, f"The MCP endpoint is {_PATH}.")
        return AuthenticatedUser(AccessToken(token=token, client_id=digest(token), scopes=[]))


def for_each_token(calls_with: Callable[[str], Calls]) -> ToolCall:
    """Each token has its own `Calls`, so that no agent's retry joins another's write."""
    by_token: dict[str, Calls] = {}

    async def call(
        context: ServerRequestContext[Any], tool: Tool, arguments: Mapping[str, Any], agent: str
    ) -> Outcome:
        """MCP lets a call outlive its connection. Its answer would then count as seen, and a retry trade."""
        assert isinstance(context.request, Request)
        token, hung_up = context.request.user.access_token.token, context.request.scope[_HUNG_UP]
        if token not in by_token:
            by_token[token] = calls_with(token)
        working = asyncio.ensure_future(by_token[token].call(tool, arguments, agent))
        waiting = asyncio.ensure_future(hung_up.wait())
        try:
            await asyncio.wait((working, waiting), return_when=asyncio.FIRST_COMPLETED)
            if not working.done():
                raise MCPError(types.CONNECTION_CLOSED, "The caller has hung up.")
            return working.result()
        finally:
            working.cancel()
            waiting.cancel()

    return call


async def serve_http(server: Server[Any], settings: Settings, listen: str) -> None:
    """Until a signal. TLS uses discovery's certificate, since the router's is also a key to the signer."""
    path, limit = settings.path(settings.access.tokens_file), settings.access.max_request_bytes
    if not path.exists():
        raise config_error(path, "does not exist. Run `swapgate auth issue NAME --scope trade`.")
    read_grants(path)
    certificate = settings.certificate("discovery") if settings.uses_tls("discovery", listen) else None
    if certificate:
        read_pair(*certificate)
    sessions = StreamableHTTPSessionManager(server, max_sessions=None)
    config = uvicorn.Config(
        RequestBodyLimitMiddleware(_Gate(Tokens(path, "MCP"), _Sessions(sessions)), limit),
        lifespan="off",
        ws="none",
        interface="asgi3",
        log_level="warning",
        server_header=False,
        timeout_graceful_shutdown=_STOP_SECONDS,
        ssl_certfile=certificate[0] if certificate else None,
        ssl_keyfile=certificate[1] if certificate else None,
    )
    with _listening(listen) as port:
        address = f"{dialable(listen).rpartition(':')[0]}:{port.getsockname()[1]}"
        note(f"Serving MCP at {'https' if certificate else 'http'}://{address}{_PATH}")
        async with sessions.run():
            await uvicorn.Server(config).serve([port])


def _listening(listen: str) -> socket.socket:
    host, _, port = listen.rpartition(":")
    family = socket.AF_INET6 if host.startswith("[") else socket.AF_INET
    try:
        return socket.create_server((host.strip("[]"), int(port)), family=family)
    except OSError:
        raise config_error("--listen", f"cannot listen on {listen}: it is in use, or not allowed.") from None
