"""What the stand-ins for web services share: a server that counts requests and fails on demand."""

import json
import threading
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from swapgate_devnet.errors import DevnetError


@dataclass(frozen=True)
class WebRequest:
    """An HTTP request to a stand-in. Header names are in lower case."""

    method: str
    path: str
    query: dict[str, list[str]]
    headers: dict[str, str]
    body: bytes

    def parameter(self, name: str, default: str = "") -> str:
        return self.query.get(name, [default])[-1]


@dataclass(frozen=True)
class Reply:
    """A stand-in's HTTP reply. `body` is sent as JSON, unless it is bytes."""

    status: int
    body: Any
    headers: dict[str, str] = field(default_factory=dict)


class WebService(ABC):
    """An HTTP server on loopback that a test can make fail.

    `requests` counts by path. Each request goes to the `hooks` in turn, until one gives a Reply.
    """

    def __init__(self) -> None:
        self.url = ""
        self.requests: Counter[str] = Counter()
        self.hooks: list[Callable[[WebRequest], Reply | None]] = []
        self._lock = threading.Lock()

    def fail(self, status: int = 503, times: float = float("inf"), path: str = "") -> None:
        """Give this status to the next requests whose path holds `path`, or until `recover`."""
        self.reply_with(lambda: self.error(status, HTTPStatus(status).phrase), times, path)

    def reply_with(self, reply: Callable[[], Reply], times: float, path: str) -> None:
        def hook(request: WebRequest) -> Reply | None:
            nonlocal times
            with self._lock:
                if times < 1 or path not in request.path:
                    return None
                times -= 1
            return reply()

        self.hooks.append(hook)

    def recover(self) -> None:
        self.hooks.clear()

    @abstractmethod
    def answer(self, request: WebRequest) -> Reply: ...

    @abstractmethod
    def error(self, status: int, message: str) -> Reply: ...

    @contextmanager
    def serving(self) -> Iterator[None]:
        with _Server(("127.0.0.1", 0), _Handler) as server:
            server.respond = self._respond
            self.url = f"http://127.0.0.1:{server.server_address[1]}"
            threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
            try:
                yield
            finally:
                server.shutdown()

    def _respond(self, request: WebRequest) -> Reply:
        with self._lock:
            self.requests[request.path] += 1
        if reply := next(filter(None, (hook(request) for hook in list(self.hooks))), None):
            return reply
        try:
            return self.answer(request)
        except DevnetError as error:
            return self.error(500, str(error))


class _Server(ThreadingTCPServer):
    """The threaded server under a WebService."""

    daemon_threads = True
    request_queue_size = 256
    respond: Callable[[WebRequest], Reply]


class _Handler(BaseHTTPRequestHandler):
    """Passes each HTTP request to the WebService."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def handle(self) -> None:
        with suppress(ConnectionError):  # tests kill the services that call
            super().handle()

    def do_GET(self) -> None:
        url, headers = urlsplit(self.path), {name.lower(): value for name, value in self.headers.items()}
        sent = self.rfile.read(int(headers.get("content-length", 0)))
        reply = self.server.respond(
            WebRequest(self.command, unquote(url.path), parse_qs(url.query), headers, sent)
        )
        body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        self.send_response(reply.status)
        for name, value in {"content-type": "application/json", **reply.headers}.items():
            self.send_header(name, value)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_PATCH = do_GET

    def log_message(self, format: str, *args: Any) -> None:
        pass
