"""A span for each call, sent over OTLP. Imported only where the OTEL_* variables ask for traces."""

import threading

from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import SERVICE_NAME, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import Span, SpanKind, StatusCode
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from swapgate.runtime.correlation import TRACE_KEY, Cause

_FLUSH_SECONDS = 2
_W3C = TraceContextTextMapPropagator()


class Tracer:
    """Sends a span for each call.

    A span holds ids and a code, never a message: those may repeat a host or a caller's text.
    """

    def __init__(self, service: str) -> None:
        resource = Resource.create()
        if str(resource.attributes[SERVICE_NAME]).startswith("unknown_service"):
            resource = resource.merge(Resource({SERVICE_NAME: f"swapgate-{service}"}))
        self._provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        self._tracer = self._provider.get_tracer("swapgate")

    def begin(self, method: str, cause: Cause) -> Span:
        """Start a child of the cause's span, which then takes its place."""
        name, parent = method.lstrip("/"), _W3C.extract({TRACE_KEY: cause.traceparent})
        span = self._tracer.start_span(name, parent, SpanKind.SERVER, {"rpc.system": "grpc"})
        own = span.get_span_context()
        cause.traceparent = f"00-{own.trace_id:032x}-{own.span_id:016x}-{own.trace_flags:02x}"
        return span

    def end(self, span: Span, cause: Cause, code: str) -> None:
        ids = {"request_id": cause.request_id, "operation_id": cause.operation, "agent": cause.agent}
        span.set_attributes({f"swapgate.{key}": text for key, text in (ids | {"code": code}).items() if text})
        if code != "OK":
            span.set_status(StatusCode.ERROR, code)
        span.end()

    def close(self) -> None:
        """The SDK's own shutdown keeps trying a collector that is down, for longer than a drain may take."""
        flush = threading.Thread(target=self._provider.shutdown, daemon=True)
        flush.start()
        flush.join(_FLUSH_SECONDS)
