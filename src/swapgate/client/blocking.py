"""Makes calls, and blocks on them."""

import time
from collections.abc import Callable, Generator, Iterator
from typing import Any, Self, TypeVar

import grpc

from swapgate.client.base import STUBS, BaseClient, first_page
from swapgate.client.call import SERVICE_NAMES, Call
from swapgate.client.failure import by_code
from swapgate.runtime.channels import Endpoint, open_blocking_channel
from swapgate.runtime.statuses import from_rpc_error
from swapgate.v1.discovery_pb2_grpc import DiscoveryServiceStub
from swapgate.v1.operation_pb2 import AcknowledgeAnswerRequest
from swapgate.v1.router_pb2_grpc import RouterServiceStub

R = TypeVar("R")


class Caller(BaseClient):
    router: RouterServiceStub
    """The plain stub, but for its coded errors: it adds no request id, deadline or retry."""
    discovery: DiscoveryServiceStub
    """Likewise."""

    def close(self) -> None:
        for channel in self._channels.values():
            channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _prepare(self) -> None:
        self._channels = {name: open_blocking_channel(to) for name, to in self._endpoints.items()}
        self._stubs = {name: STUBS[name](channel) for name, channel in self._channels.items()}
        self.router, self.discovery = (
            stub(grpc.intercept_channel(self._channels[name], _Plain(SERVICE_NAMES[name], self._metadata)))
            for name, stub in STUBS.items()
        )

    def _unary(self, request: type, _reply: type[R], arguments: dict[str, Any]) -> R:
        call = Call(request, arguments, self._retry_seconds, stream=False)
        with call.running():
            while True:
                try:
                    reply: R = self._attempt(call)
                    break
                except grpc.RpcError as status:
                    time.sleep(call.pause_or_raise(status))
            if call.must_acknowledge(reply):
                with call.acknowledging(reply) as naming_it:
                    self._unary(AcknowledgeAnswerRequest, object, naming_it)
            return reply

    def _stream(self, request: type, _reply: type[R], arguments: dict[str, Any]) -> Generator[R, None, None]:
        call = Call(request, arguments, self._retry_seconds, stream=True)
        while True:
            replies = self._attempt(call)
            try:
                for reply in replies:
                    call.forget_failures()
                    yield reply
                return
            except grpc.RpcError as status:
                time.sleep(call.pause_or_raise(status))
            finally:
                replies.cancel()

    def _rows(
        self, list_page: Callable[..., Any], field: str, arguments: dict[str, Any]
    ) -> Generator[Any, None, None]:
        page = None
        while page is None or page.next_page_token:
            page = list_page(**first_page(arguments), page_token=page.next_page_token if page else "")
            yield from getattr(page, field)

    def _attempt(self, call: Call) -> Any:
        send = getattr(self._stubs[call.service], call.rpc)
        return send(call.request, timeout=call.seconds_left, metadata=self._metadata + call.metadata)


def connect(to: Endpoint | str, service: str) -> grpc.Channel:
    """A channel whose calls raise coded errors. `service` names it when it does not answer."""
    return grpc.intercept_channel(open_blocking_channel(to), _Plain(service))


class _Plain(grpc.UnaryUnaryClientInterceptor, grpc.UnaryStreamClientInterceptor):
    def __init__(self, service: str, metadata: tuple[tuple[str, str], ...] = ()) -> None:
        self._service, self._metadata = service, metadata

    def intercept_unary_unary(self, continuation: Callable[..., Any], details: Any, request: Any) -> Any:
        call = continuation(self._with_metadata(details), request)
        if isinstance(error := call.exception(), grpc.RpcError):
            raise by_code(from_rpc_error(error, self._service))
        return call

    def intercept_unary_stream(self, continuation: Callable[..., Any], details: Any, request: Any) -> Any:
        return self._replies(continuation(self._with_metadata(details), request))

    def _with_metadata(self, details: Any) -> Any:
        return details._replace(metadata=(*self._metadata, *(details.metadata or ())))

    def _replies(self, call: Any) -> Iterator[Any]:
        try:
            yield from call
        except grpc.RpcError as error:
            raise by_code(from_rpc_error(error, self._service)) from None
        finally:
            call.cancel()
