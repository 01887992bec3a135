"""Serves /metrics. Imported only where `metrics_listen` is set.

A scrape runs on the event loop, as all that it reads does, so it needs no locks.
"""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager

import prometheus_client as prometheus
from aiohttp import web
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from swapgate.core.access_settings import ServiceName
from swapgate.core.errors import SwapgateError
from swapgate.core.settings import Settings
from swapgate.nodes.activity import Activity, activity
from swapgate.runtime.config import SETTINGS_FILE
from swapgate.runtime.files import config_error
from swapgate.runtime.metric_readings import Reading, Readings

_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 15, 60, 180)
# Prometheus sees no increase in a counter's first value, so those that alerts rest on start at 0.
_EXPECTED_CODES = ("OK", "OVERLOADED", "UNAUTHENTICATED", "PERMISSION_DENIED", "INTERNAL")
_PATIENCE_SECONDS = 3
_FRESH_SECONDS = 0.5


class Meter(Collector):
    """One service's Prometheus metrics, and the HTTP server that shows them."""

    def __init__(self, settings: Settings, service: ServiceName, rpcs: list[str], own: Readings) -> None:
        prometheus.disable_created_metrics()  # type: ignore[no-untyped-call]
        self._settings, self._service, self._own = settings, service, own
        self._registry = registry = prometheus.CollectorRegistry()
        self._calls = prometheus.Counter(
            "swapgate_calls", "Calls that have ended.", ("service", "rpc", "code"), registry=registry
        )
        self._seconds = prometheus.Histogram(
            "swapgate_call_seconds",
            "Time in the handler, of calls that are no streams and were let in.",
            ("service", "rpc"),
            buckets=_BUCKETS,
            registry=registry,
        )
        for rpc in rpcs:
            for code in _EXPECTED_CODES:
                self._calls.labels(service, rpc, code)
        prometheus.ProcessCollector(registry=registry)
        registry.register(self)
        self._readings: list[Reading] = []
        self._turn = asyncio.Lock()
        self._page, self._made_at = b"", -math.inf

    def count(self, rpc: str, code: str, seconds: float | None) -> None:
        self._calls.labels(self._service, rpc, code).inc()
        if seconds is not None and code not in ("OVERLOADED", "UNAUTHENTICATED"):
            self._seconds.labels(self._service, rpc).observe(seconds)

    def collect(self) -> Iterator[Metric]:
        for reading in self._readings:
            kind = CounterMetricFamily if reading.name.endswith("_total") else GaugeMetricFamily
            family = kind(reading.name, reading.meaning, labels=("service", *reading.labels))
            for labels, value in reading.values.items():
                family.add_metric((self._service, *labels), float(value))
            yield family

    @asynccontextmanager
    async def listening(self, listen: str) -> AsyncIterator[None]:
        app = web.Application()
        app.router.add_get("/metrics", self._scrape)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
        await runner.setup()
        host, _, port = listen.rpartition(":")
        try:
            try:
                await web.TCPSite(runner, host.strip("[]"), int(port)).start()
            except OSError:
                problem = f"cannot listen on {listen}: it is in use, or not allowed."
                raise config_error(SETTINGS_FILE, f"{self._service}.metrics_listen: {problem}") from None
            yield
        finally:
            await runner.cleanup()

    async def _scrape(self, _request: web.Request) -> web.Response:
        """Anyone who reaches the port may ask, so askers share one page and cannot crowd the ledger."""
        async with self._turn:
            if time.monotonic() - self._made_at > _FRESH_SECONDS:
                self._readings = await self._read()
                self._page, self._made_at = prometheus.generate_latest(self._registry), time.monotonic()
        return web.Response(body=self._page, headers={"Content-Type": prometheus.CONTENT_TYPE_PLAIN_0_0_4})

    async def _read(self) -> list[Reading]:
        try:
            own, is_whole = await asyncio.wait_for(self._own(), _PATIENCE_SECONDS), True
        except (SwapgateError, TimeoutError):
            own, is_whole = [], False
        meaning = "0 while the service cannot read its own state, whose metrics are then missing."
        whole = Reading("swapgate_state_readable", meaning, (), {(): is_whole})
        return [whole, *own, *_nodes({(name,): activity(name) for name in self._settings.all_chains})]


def _nodes(chains: dict[tuple[str, ...], Activity]) -> list[Reading]:
    return [
        Reading(
            "swapgate_node_requests_total",
            "Requests to the chain's nodes.",
            ("chain",),
            {key: each.requests for key, each in chains.items()},
        ),
        Reading(
            "swapgate_node_failures_total",
            "Times that one of the chain's endpoints gave no usable answer.",
            ("chain",),
            {key: each.failures for key, each in chains.items()},
        ),
        Reading(
            "swapgate_chain_head_age_seconds",
            "The latest block's age when it was last asked for. Absent while the chain is not in use.",
            ("chain",),
            {key: each.head_age for key, each in chains.items() if each.is_in_use},
        ),
        Reading(
            "swapgate_chain_stale",
            "1 while the chain is in use, and its node gives an old head or none.",
            ("chain",),
            {key: each.is_stale for key, each in chains.items()},
        ),
    ]
