"""A relay before the node that notes each request.

It copies bytes over kept connections, where the tests' proxy parses them and connects anew. So it adds
little to the times that it measures.
"""

import math
import re
import socket
import socketserver
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from urllib.parse import urlsplit

RPC_METHOD = re.compile(rb'"method": ?"(\w+)"')
REST_PATH = re.compile(rb"^(?:GET|POST) ([^ ?]+)")
_CHUNK = 1 << 16


@dataclass
class Request:
    """Times are `time.monotonic()`."""

    method: str
    started: float
    ended: float = math.inf


class Tap(socketserver.ThreadingTCPServer):
    """`delay` is the seconds that each request is held, as on its way to a distant node.

    `names` finds the start of a request, and what to call it.
    """

    daemon_threads = True
    request_queue_size = 256

    def __init__(self, node_url: str, names: re.Pattern[bytes] = RPC_METHOD) -> None:
        super().__init__(("127.0.0.1", 0), _Relay)
        self.node = ("127.0.0.1", urlsplit(node_url).port)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.names = names
        self.requests: list[Request] = []
        self.delay = 0.0

    def since(self, moment: float) -> list[Request]:
        return [request for request in list(self.requests) if request.started >= moment]

    def wait_for_quiet(self, seconds: float = 1) -> None:
        """Let work in the background end, such as the scan for a new pair's pools."""
        deadline = time.monotonic() + 30
        while self.since(time.monotonic() - seconds) and time.monotonic() < deadline:
            time.sleep(0.1)


class _Relay(socketserver.BaseRequestHandler):
    """A connection has one request open at a time, so any reply belongs to the latest."""

    server: Tap

    def handle(self) -> None:
        self._open = Request("", 0)
        with suppress(OSError), socket.create_connection(self.server.node) as node:
            for end in (node, self.request):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self._copy_replies, args=(node,), daemon=True).start()
            while data := self.request.recv(_CHUNK):
                if method := self.server.names.search(data):
                    self._open = Request(method[1].decode(), time.monotonic())
                    self.server.requests.append(self._open)
                    if self.server.delay:
                        time.sleep(self.server.delay)
                node.sendall(data)
            node.shutdown(socket.SHUT_RDWR)

    def _copy_replies(self, node: socket.socket) -> None:
        with suppress(OSError):
            while data := node.recv(_CHUNK):
                self._open.ended = time.monotonic()
                self.request.sendall(data)
            self.request.shutdown(socket.SHUT_RDWR)


@contextmanager
def tapped(node_url: str, names: re.Pattern[bytes] = RPC_METHOD) -> Iterator[Tap]:
    with Tap(node_url, names) as tap:
        threading.Thread(target=tap.serve_forever, daemon=True).start()
        try:
            yield tap
        finally:
            tap.shutdown()


def in_sequence(requests: Iterable[Request], until: float) -> list[Request]:
    """The longest chain of requests in which each began after the one before had ended."""
    chain: list[Request] = []
    for request in sorted(requests, key=lambda request: request.ended):
        if request.ended <= until and (not chain or request.started >= chain[-1].ended):
            chain.append(request)
    return chain
