"""A running provider, and the settings that send the services through it."""

import asyncio
import dataclasses
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any

import uvloop

from swapgate_devnet.devnet import Devnet
from swapgate_devnet.errors import DevnetError
from swapgate_devnet.provider.conditions import Conditions
from swapgate_devnet.provider.server import Request, Server, serving

_NO_FAULTS = Conditions()


class Provider:
    """A stand-in for an RPC provider: distant, rate-limited, and balanced over nodes that lag.

    Any thread may call it.
    """

    def __init__(self, server: Server) -> None:
        self.url = f"http://127.0.0.1:{server.port}"
        self.ws_url = f"ws://127.0.0.1:{server.port}"
        self.requests = server.requests
        self._server = server
        self._loop = asyncio.get_running_loop()
        self._ended = asyncio.Event()
        self._changing = threading.Lock()

    @property
    def conditions(self) -> Conditions:
        return self._server.conditions

    @property
    def notifications(self) -> int:
        """How many it has pushed to WebSockets."""
        return self._server.notifications

    def set(self, **changes: Any) -> None:
        """Change fields of the conditions. They are in force when this returns."""
        with self._changing:
            conditions = dataclasses.replace(self.conditions, **changes)
            asyncio.run_coroutine_threadsafe(self._server.change(conditions), self._loop).result()

    def since(self, moment: float) -> list[Request]:
        return [request for request in list(self.requests) if request.started >= moment]

    def drop_sockets(self) -> None:
        asyncio.run_coroutine_threadsafe(self._server.drop_sockets(), self._loop).result()


@contextmanager
def start_provider(node_url: str, conditions: Conditions = _NO_FAULTS, seed: int = 0) -> Iterator[Provider]:
    """Serve on a free loopback port, from a thread. `seed` decides each request's latency and backend."""
    started: Future[Provider] = Future()

    async def serve() -> None:
        try:
            async with serving(node_url, conditions, seed) as server:
                started.set_result(provider := Provider(server))
                await provider._ended.wait()
        except Exception as error:
            if started.done():
                raise
            started.set_exception(DevnetError(f"The provider did not start: {error}"))

    thread = threading.Thread(target=lambda: uvloop.run(serve()), name="provider", daemon=True)
    thread.start()
    provider = started.result()
    try:
        yield provider
    finally:
        provider._loop.call_soon_threadsafe(provider._ended.set)
        thread.join()


def put_behind(table: dict[str, Any], devnet: Devnet, providers: Sequence[Provider]) -> None:
    """Edit the devnet's table of swapgate.toml, so that the services reach it only through these providers.

    A chain with a block time loses the settings that suit mining on demand, and so gets a real chain's.
    On one that mines on demand the services allow for 3 s of lag, so its providers lag by a second a block.
    """
    table["rpc_urls"] = [provider.url for provider in providers]
    if devnet.block_time:
        for key in ("poll_seconds", "max_block_age_seconds"):
            table.pop(key, None)
        return
    for provider in providers:
        if provider.conditions.lag_seconds == _NO_FAULTS.lag_seconds:
            provider.set(lag_seconds=1)
