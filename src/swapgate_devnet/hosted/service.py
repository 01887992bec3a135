"""What the hosted services share: a record of requests, a rate limit, and faults."""

import json
import threading
import time
import uuid
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from http import HTTPStatus
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from swapgate.protocols.abi import MalformedData
from swapgate_devnet.errors import DevnetError
from swapgate_devnet.hosted.terms import Lie
from swapgate_devnet.web import Reply, WebRequest, WebService

M = TypeVar("M", bound=BaseModel)

ALWAYS = float("inf")

_CODES = {
    400: "RequestValidationError",
    401: "UnauthorizedError",
    404: "ResourceNotFound",
    422: "UnprocessableEntity",
    429: "Ratelimited",
    503: "ServiceUnavailable",
    504: "Timeout",
}


class Refused(Exception):
    """A refusal that becomes an error reply. Without `code` it has the usual one for the status."""

    def __init__(self, status: int, detail: str, code: str = "") -> None:
        super().__init__(detail)
        self.status, self.code = status, code or _CODES.get(status, "InternalServerError")
        self.own_code = code


@dataclass
class RecordedRequest:
    """A request in a stand-in's log, with its reply.

    `reply` is None until there is one, and holds even a reply that was then lost.
    """

    request: WebRequest
    reply: Reply | None = None

    @property
    def json(self) -> Any:
        return json.loads(self.request.body)


Answer = Callable[[Lie | None], Reply]
Fault = Callable[[WebRequest, Answer], Reply]
"""Takes a request and the way to have it served, honestly (None) or with a lie. It may raise ConnectionError
to hang up."""

Handler = Callable[[WebRequest, Lie | None], Reply]


@dataclass
class _Rule:
    """A fault, with the requests that it still applies to."""

    fault: Fault
    times: float
    path: str


class HostedService(WebService):
    """The base of the stand-ins for hosted APIs.

    A fault holds for the next `times` requests to `path`, or to any path, or until `recover`.

    Faults take turns: a request meets only the first that has any times left.
    """

    prefix = ""

    def __init__(self, handlers: Mapping[tuple[str, str], Handler], requests_per_second: int | None) -> None:
        super().__init__()
        self.requests_per_second: int | None = requests_per_second
        self.log: list[RecordedRequest] = []
        self._handlers = handlers
        self._rules: list[_Rule] = []
        self._recent: deque[float] = deque()
        self._recovered = threading.Event()

    def received(self, path: str) -> list[RecordedRequest]:
        return [each for each in self.log if self.route(each.request.path) == path]

    def route(self, path: str) -> str:
        """The path as the spec names it, and as faults and `received` take it."""
        return path

    def intercept(self, fault: Fault, times: float = ALWAYS, path: str = "") -> None:
        self._rules.append(_Rule(fault, times, path))

    def fail(
        self,
        status: int = 503,
        times: float = ALWAYS,
        path: str = "",
        *,
        code: str = "",
        served: bool = False,
    ) -> None:
        """With `served` the request takes effect all the same, so an order may be live."""

        def fault(_: WebRequest, answer: Answer) -> Reply:
            if served:
                answer(None)
            return self.refusal(Refused(status, HTTPStatus(status).phrase, code))

        self.intercept(fault, times, path)

    def delay(self, seconds: float, times: float = ALWAYS, path: str = "", *, served: bool = False) -> None:
        """Hold the request back, or with `served` only its reply. `recover` ends the wait."""
        recovered = self._recovered

        def fault(_: WebRequest, answer: Answer) -> Reply:
            early = answer(None) if served else None
            recovered.wait(seconds)
            return early or answer(None)

        self.intercept(fault, times, path)

    def lose_reply(self, times: float = ALWAYS, path: str = "") -> None:
        """Serve the request, then hang up."""

        def fault(_: WebRequest, answer: Answer) -> Reply:
            answer(None)
            raise ConnectionAbortedError

        self.intercept(fault, times, path)

    def rewrite(self, change: Callable[[Any], Any], times: float = ALWAYS, path: str = "") -> None:
        """Send what `change` makes of the JSON body: other JSON, or bytes."""

        def fault(_: WebRequest, answer: Answer) -> Reply:
            reply = answer(None)
            return replace(reply, body=change(reply.body))

        self.intercept(fault, times, path)

    def recover(self) -> None:
        super().recover()
        self._rules = []
        waiting, self._recovered = self._recovered, threading.Event()
        waiting.set()

    def answer(self, request: WebRequest) -> Reply:
        if not request.path.startswith(f"{self.prefix}/"):
            return self.error(404, "No such path")
        request = replace(request, path=request.path.removeprefix(self.prefix))
        self.log.append(recorded := RecordedRequest(request))

        def serve(lie: Lie | None) -> Reply:
            recorded.reply = self._serve(request, lie)
            return recorded.reply

        fault = self._next_fault(self.route(request.path))
        recorded.reply = fault(request, serve) if fault else serve(None)
        return recorded.reply

    def error(self, status: int, message: str) -> Reply:
        return self.refusal(Refused(status, message))

    def refusal(self, refused: Refused) -> Reply:
        body = {"errorCode": refused.code, "detail": str(refused), "requestId": str(uuid.uuid4())}
        return Reply(refused.status, body)

    def admit(self, request: WebRequest) -> None:
        """Raises Refused for a request that gets no further than the gateway."""
        now = time.monotonic()
        with self._lock:
            while self._recent and self._recent[0] <= now - 1:
                self._recent.popleft()
            if self.requests_per_second is not None and len(self._recent) >= self.requests_per_second:
                raise Refused(429, "Too many requests")
            self._recent.append(now)

    def _next_fault(self, path: str) -> Fault | None:
        with self._lock:
            for rule in self._rules:
                if rule.times >= 1 and rule.path in ("", path):
                    rule.times -= 1
                    return rule.fault
        return None

    def _serve(self, request: WebRequest, lie: Lie | None) -> Reply:
        try:
            self.admit(request)
            if handler := self._handlers.get((request.method, self.route(request.path))):
                return handler(request, lie)
            return self.error(404, "No such path")
        except Refused as refusal:
            return self.refusal(refusal)
        except MalformedData as error:
            return self.error(400, str(error))
        except DevnetError as error:
            return self.error(500, str(error))


def body_of(request: WebRequest, model: type[M]) -> M:
    return _valid(lambda: model.model_validate_json(request.body, strict=True))


def query_of(request: WebRequest, model: type[M]) -> M:
    return _valid(lambda: model.model_validate({name: request.parameter(name) for name in request.query}))


def _valid(read: Callable[[], M]) -> M:
    try:
        return read()
    except ValidationError as error:
        first = error.errors()[0]
        raise Refused(400, f'"{".".join(map(str, first["loc"]))}": {first["msg"]}') from None
