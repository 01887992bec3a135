"""Makes calls on an event loop."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import suppress
from typing import Any, Self, TypeVar

import grpc

from swapgate.client.base import STUBS, BaseClient, first_page
from swapgate.client.call import Call
from swapgate.runtime.channels import open_channel
from swapgate.v1.operation_pb2 import AcknowledgeAnswerRequest

R = TypeVar("R")

_CHOOSING_SECONDS = 5


class AsyncCaller(BaseClient):
    async def close(self) -> None:
        for channel in self._channels.values():
            await channel.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    def _prepare(self) -> None:
        """A channel belongs to the loop that opens it, and none may be running yet."""
        self._channels: dict[str, grpc.aio.Channel] = {}
        self._stubs: dict[str, Any] = {}

    async def _unary(self, request: type, _reply: type[R], arguments: dict[str, Any]) -> R:
        call = Call(request, arguments, self._retry_seconds, stream=False)
        with call.running():
            while True:
                try:
                    reply: R = await self._attempt(call)
                    break
                except grpc.RpcError as status:
                    await asyncio.sleep(call.pause_or_raise(status))
            if call.must_acknowledge(reply):
                with call.acknowledging(reply) as naming_it:
                    await self._unary(AcknowledgeAnswerRequest, object, naming_it)
            return reply

    async def _stream(
        self, request: type, _reply: type[R], arguments: dict[str, Any]
    ) -> AsyncGenerator[R, None]:
        call = Call(request, arguments, self._retry_seconds, stream=True)
        while True:
            replies = self._attempt(call)
            try:
                async for reply in replies:
                    call.forget_failures()
                    yield reply
                return
            except grpc.RpcError as status:
                await asyncio.sleep(call.pause_or_raise(status))
                await self._move_to_a_spare(call)
            finally:
                replies.cancel()

    async def _move_to_a_spare(self, call: Call) -> None:
        """Of several addresses, a stream takes the one that its channel last chose."""
        if getattr(channel := self._channels[call.service], "has_spare", False):
            with suppress(TimeoutError):
                async with asyncio.timeout(min(_CHOOSING_SECONDS, call.seconds_left or _CHOOSING_SECONDS)):
                    await channel.channel_ready()

    async def _rows(
        self, list_page: Callable[..., Any], field: str, arguments: dict[str, Any]
    ) -> AsyncGenerator[Any, None]:
        page = None
        while page is None or page.next_page_token:
            page = await list_page(**first_page(arguments), page_token=page.next_page_token if page else "")
            for row in getattr(page, field):
                yield row

    def _attempt(self, call: Call) -> Any:
        if call.service not in self._stubs:
            channel = self._channels[call.service] = open_channel(self._endpoints[call.service])
            self._stubs[call.service] = STUBS[call.service](channel)
        send = getattr(self._stubs[call.service], call.rpc)
        return send(call.request, timeout=call.seconds_left, metadata=self._metadata + call.metadata)
