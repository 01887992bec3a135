"""The record of each call: its cause, its line in the log and, where they are on, its span and metrics."""

import re
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import structlog

from swapgate.core.access_settings import ServiceName
from swapgate.core.errors import Code, SwapgateError
from swapgate.core.permissions import PERMISSIONS, Caller, Scope
from swapgate.core.text import printable
from swapgate.runtime.correlation import CAUSE_KEY, TRACE_KEY, Cause, set_call

if TYPE_CHECKING:
    from opentelemetry.trace import Span

    from swapgate.runtime.metrics import Meter
    from swapgate.runtime.traces import Tracer

log = structlog.get_logger()

AGENT_KEY = "swapgate-agent"
REQUEST_ID_KEY = "x-request-id"
MAX_AGENT_LENGTH = 64
MAX_REQUEST_ID_LENGTH = 128
REFUSAL_LINES_A_SECOND = 50

_TRACEPARENT = re.compile(r"00-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}")
_NOT_ADMITTED = {code.name for code in (Code.UNAUTHENTICATED, Code.PERMISSION_DENIED, Code.OVERLOADED)}
_WRITES = {
    method
    for method, scopes in PERMISSIONS.items()
    if scopes == {Scope.TRADE} or re.search(r"SignerService/Sign|AdminService/(?!List)", method)
}


@dataclass(slots=True)
class ServedCall:
    """One call that a service is serving."""

    method: str
    cause: Cause
    span: "Span | None"
    began: float
    is_stream: bool = False
    is_settled: bool = False


class Recorder:
    """Writes each call's log line and, where they are on, its span and metrics."""

    def __init__(
        self, service: ServiceName, meter: "Meter | None" = None, tracer: "Tracer | None" = None
    ) -> None:
        self._service, self._meter, self._tracer = service, meter, tracer
        self._second = self._refusals = self._unlogged = 0

    def begin(
        self, method: str, caller: Caller | None, headers: Mapping[str, Any], request: Any
    ) -> ServedCall:
        """With no `caller`, the call's token failed, and nothing that it says of its agent is believed."""
        cause = self._cause(caller, headers, request)
        if _TRACEPARENT.fullmatch(traceparent := headers.get(TRACE_KEY, "")):
            cause.traceparent = traceparent
        set_call(cause)
        span = self._tracer.begin(method, cause) if self._tracer and caller else None
        return ServedCall(method, cause, span, time.perf_counter())

    def settle(self, call: ServedCall, code: str = "OK") -> None:
        """End the cause and the span. A stream's end with its first reply, since it may last for days."""
        if not call.is_settled:
            call.is_settled = True
            call.cause.release()
            if self._tracer and call.span:
                self._tracer.end(call.span, call.cause, code)

    def end(self, call: ServedCall, outcome: Any) -> None:
        """`outcome` is the reply, or what the handler raised."""
        seconds, code, operation = time.perf_counter() - call.began, "OK", ""
        rpc, cause, is_write = call.method.rpartition("/")[2], call.cause, call.method in _WRITES
        if isinstance(outcome, SwapgateError):
            code, operation = outcome.code.name, outcome.facts.get("operation_id", "")
        elif isinstance(outcome, Exception):
            code = Code.INTERNAL.name
            log.error("handler failed", rpc=rpc, exc_info=outcome, **cause.fields())
        elif isinstance(outcome, BaseException):
            code = "CANCELLED"
        elif is_write:
            operation = getattr(outcome, "operation_id", "")
        cause.operation = cause.operation or operation
        self.settle(call, code)
        if self._meter:
            self._meter.count(rpc, code, None if call.is_stream else seconds)
        write: Callable[..., None]
        if code in _NOT_ADMITTED or (code.startswith("SAFETY_") and not is_write):
            write, event = self._log_refusal, "call refused"
        elif is_write:
            write, event = log.info, "call refused" if code.startswith("SAFETY_") else "write"
        else:
            write, event = log.debug, "read"
        write(event, rpc=rpc, code=code, ms=round(seconds * 1000, 1), **cause.fields())

    def _cause(self, caller: Caller | None, headers: Mapping[str, Any], request: Any) -> Cause:
        may_be_router = caller and self._service != "router" and caller.scope in (None, Scope.ROUTER)
        if may_be_router and (passed_on := headers.get(CAUSE_KEY)):
            request_id, agent, operation = map(
                _id, (passed_on.decode(errors="replace") + "\n\n").split("\n")[:3]
            )
            return Cause(request_id, agent, operation)
        # The signer's own `request_id` names a signature, not the agent's request.
        own = getattr(request, "request_id", "").strip() if self._service == "router" else ""
        agent = caller.name or headers.get(AGENT_KEY, "") if caller else ""
        return Cause(
            _id(own or headers.get(REQUEST_ID_KEY, "")), agent and printable(agent, MAX_AGENT_LENGTH)
        )

    def _log_refusal(self, event: str, **fields: Any) -> None:
        """These cost their sender nothing, so they must not be able to fill the disk."""
        if (second := int(time.monotonic())) != self._second:
            self._second, self._refusals = second, 0
        self._refusals += 1
        if self._refusals > REFUSAL_LINES_A_SECOND:
            self._unlogged += 1
            return
        log.info(event, **fields, **({"unlogged": self._unlogged} if self._unlogged else {}))
        self._unlogged = 0


def _id(text: str) -> str:
    is_plain = len(text) <= MAX_REQUEST_ID_LENGTH and text.isprintable()
    return text if is_plain else printable(text, MAX_REQUEST_ID_LENGTH)
