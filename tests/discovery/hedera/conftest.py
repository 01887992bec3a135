"""Discovery's handlers in this process, on mainnet's settings, with a scripted API and a clock to move."""

import time
from contextlib import AsyncExitStack, aclosing
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from swapgate.nodes import failover
from swapgate.runtime.config import build_settings
from swapgate_discovery import cache as cache_module
from swapgate_discovery.cache import open_cache
from swapgate_discovery.hedera import network as network_module
from swapgate_discovery.hedera import pools_api
from swapgate_discovery.hedera.network import HederaNetwork
from swapgate_discovery.service import DiscoveryService
from tests.discovery.hedera.scripted import KEY, Caller, Hosts


@pytest.fixture
async def hosts():
    hosts, app = Hosts(), web.Application()
    app.router.add_route("*", "/{path:.*}", hosts.answer)
    async with TestServer(app) as server:
        hosts.url = str(server.make_url(""))
        yield hosts


@pytest.fixture
def clock(monkeypatch):
    """Stands still until a test adds to `passed`."""
    start = time.time()
    clock = SimpleNamespace(passed=0, time=lambda: start + clock.passed, monotonic=lambda: 1 + clock.passed)
    for module in (pools_api, cache_module):
        monkeypatch.setattr(module, "time", clock)
    monkeypatch.setattr(pools_api, "_PATIENCE_SECONDS", 60)  # it runs on the event loop's clock
    return clock


@pytest.fixture
async def launch(hosts, clock, no_waits, tmp_path):
    """Each call is a fresh start on the same cache."""
    async with AsyncExitStack() as stack:
        cache = await stack.enter_async_context(open_cache(tmp_path / "cache.db"))

        async def launch(**chain):
            urls = {"mirror_urls": [hosts.url], "saucerswap_api_url": hosts.url, "saucerswap_api_key": KEY}
            settings = build_settings(tmp_path, {"chains": {"hedera": urls | chain}}, {})
            network = await stack.enter_async_context(
                aclosing(HederaNetwork(settings.hedera["hedera"], cache))
            )
            return Caller(DiscoveryService(settings, {"hedera": network}), network)

        yield launch


@pytest.fixture
async def discovery(launch):
    return await launch()


@pytest.fixture
def no_waits(monkeypatch):
    """A request that fails is not repeated, and none waits for its turn."""
    monkeypatch.setattr(network_module, "_REQUESTS_A_SECOND", 0)
    monkeypatch.setattr(failover, "_backoff", lambda error: False)
