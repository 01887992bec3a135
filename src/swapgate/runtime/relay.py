"""Channels that add a bearer token to each call, and send it to the first of several services that answers.

The service is chosen by a health check before the call. A relay repeats no call: only its caller knows
whether that is safe. gRPC's own fail-over takes no list of host names, and keeps a frozen peer.
"""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial, partialmethod
from typing import Any, Self

import grpc
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse

_CHECK_SECONDS = 2
_TRUST_SECONDS = 1
_PAUSE_SECONDS = 0.05

UNSERVED = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED)

Headers = Callable[[], Sequence[tuple[str, str | bytes]]]


def check_health(channel: Any, timeout: float) -> Any:
    """The reply or, on an asyncio channel, what to await for it."""
    codec = HealthCheckRequest.SerializeToString, HealthCheckResponse.FromString
    return channel.unary_unary("/grpc.health.v1.Health/Check", *codec)(HealthCheckRequest(), timeout=timeout)


class _Method:
    def __init__(self, send: Callable[..., Any]) -> None:
        self._send = send
        self.with_call, self.future = partial(send, "with_call"), partial(send, "future")

    def __call__(self, *request: Any, **options: Any) -> Any:
        return self._send("__call__", *request, **options)


class _Relay(ABC):
    """`headers` are for unary calls alone: a stream outlives whatever opened it."""

    def __init__(self, channels: Sequence[Any], token: str, headers: Headers | None) -> None:
        self._channels, self._current, self._headers = channels, 0, headers
        self._metadata = (("authorization", f"Bearer {token}"),) if token else ()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._channels[self._current], name)

    def _method(self, kind: str, *arguments: Any, **options: Any) -> _Method:
        methods = [getattr(channel, kind)(*arguments, **options) for channel in self._channels]

        def send(style: str, *request: Any, metadata: Any = None, **options: Any) -> Any:
            own = self._headers() if self._headers and kind == "unary_unary" else ()
            options["metadata"] = (*(metadata or ()), *self._metadata, *own)

            def start() -> Any:
                return getattr(methods[self._current], style)(*request, **options)

            if len(methods) == 1:
                return start()
            patience = (options.get("timeout") or float("inf")) if options.get("wait_for_ready") else 0
            return self._choose_and(start, kind, time.monotonic() + patience)

        return _Method(send)

    unary_unary = partialmethod(_method, "unary_unary")
    unary_stream = partialmethod(_method, "unary_stream")
    stream_unary = partialmethod(_method, "stream_unary")
    stream_stream = partialmethod(_method, "stream_stream")

    @abstractmethod
    def _choose_and(self, start: Callable[[], Any], kind: str, until: float) -> Any: ...

    def _turns(self) -> list[int]:
        return [*range(self._current, len(self._channels)), *range(self._current)]


class BlockingRelay(_Relay):
    """A blocking channel that fails over among several services."""

    def close(self) -> None:
        for channel in self._channels:
            channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _choose_and(self, start: Callable[[], Any], kind: str, until: float) -> Any:
        while not self._choose() and time.monotonic() < until:
            time.sleep(_PAUSE_SECONDS)
        return start()

    def _choose(self) -> bool:
        for index in self._turns():
            with suppress(grpc.RpcError):
                if check_health(self._channels[index], _CHECK_SECONDS).status == HealthCheckResponse.SERVING:
                    self._current = index
                    return True
        return False


class AsyncRelay(_Relay):
    """An asyncio channel that fails over among several services.

    A stream goes to the service that the last unary call, or `channel_ready`, chose. With `moves_on`, a
    service that leaves a call UNSERVED goes to the back of the queue, however healthy it says it is. That is
    not for routers: a quote id works only at the one that gave it.
    """

    def __init__(self, channels: Sequence[Any], token: str, headers: Headers | None) -> None:
        super().__init__(channels, token, headers)
        self.size, self.has_spare, self.moves_on = len(channels), len(channels) > 1, False
        self._trusted_until = 0.0
        self._choosing: asyncio.Task[bool] | None = None

    async def close(self, grace: float | None = None) -> None:
        if self._choosing:
            self._choosing.cancel()
        await asyncio.gather(*(channel.close(grace) for channel in self._channels))

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def channel_ready(self) -> None:
        await (self._wait_for_one(float("inf")) if self.has_spare else self._channels[0].channel_ready())

    def _choose_and(self, start: Callable[[], Any], kind: str, until: float) -> Any:
        async def call() -> Any:
            await self._wait_for_one(until)
            asked = self._current
            try:
                return await start()
            except grpc.RpcError as error:
                if error.code() in UNSERVED and asked == self._current:
                    self._trusted_until = 0
                    if self.moves_on:
                        self._current = (asked + 1) % self.size
                raise

        return call() if kind == "unary_unary" else start()

    async def _wait_for_one(self, until: float) -> None:
        if time.monotonic() < self._trusted_until and self.get_state() is grpc.ChannelConnectivity.READY:
            return
        while True:
            if self._choosing is None or self._choosing.done():
                self._choosing = asyncio.create_task(self._choose())
            if await asyncio.shield(self._choosing) or time.monotonic() >= until:
                return
            await asyncio.sleep(_PAUSE_SECONDS)

    async def _choose(self) -> bool:
        turns = self._turns()
        for index in turns:
            with suppress(grpc.RpcError):
                reply = await check_health(self._channels[index], _CHECK_SECONDS)
                if self._current != turns[0]:  # a call has failed meanwhile, and changed the order
                    return await self._choose()
                if reply.status == HealthCheckResponse.SERVING:
                    self._current, self._trusted_until = index, time.monotonic() + _TRUST_SECONDS
                    return True
        return False
