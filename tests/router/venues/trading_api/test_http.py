"""The client's own duties: the rate limit, time-outs, secrets, and where the key comes from."""

import asyncio
from types import SimpleNamespace

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from pydantic import SecretStr

from swapgate.core.errors import SwapgateError
from swapgate.runtime.config import build_settings
from swapgate_router.venues.trading_api.http import JsonService, ServiceError, Throttled

KEY = "verysecretkey"


def against(handler, use, per_second=100, timeout=30):
    async def run():
        app = web.Application()
        app.router.add_route("*", "/{path:.*}", handler)
        service = JsonService("Trading API", per_second, timeout, SecretStr(KEY))
        async with TestServer(app, host="127.0.0.1") as server:
            try:
                return await use(service, SecretStr(str(server.make_url("/hidden"))))
            finally:
                await service.close()

    return asyncio.run(run())


def test_requests_beyond_the_rate_wait_and_quotes_beyond_that_are_not_sent(monkeypatch):
    monkeypatch.setattr("swapgate_router.venues.trading_api.http.time", SimpleNamespace(monotonic=lambda: 0))
    arrivals = []

    async def handler(_):
        arrivals.append(asyncio.get_running_loop().time())
        return web.json_response({})

    async def use(service, url):
        began = asyncio.get_running_loop().time()
        asks = [service.ask(url, "/quote", urgent=False) for _ in range(7)]
        return began, await asyncio.gather(*asks, return_exceptions=True)

    began, outcomes = against(handler, use, per_second=3)
    assert outcomes[:6] == [{}] * 6 and isinstance(outcomes[6], Throttled)
    assert len(arrivals) == 6 and arrivals[3] - began >= 1


async def _hangs(_):
    await asyncio.sleep(1)
    return web.json_response({})


async def _echoes(request):
    return web.json_response(
        {"errorCode": request.headers["x-api-key"], "detail": str(request.url)}, status=400
    )


async def _redirects(_):
    raise web.HTTPFound("/elsewhere")


async def _floods(_):
    return web.Response(body=b" " * 2**21 + b"{}")


@pytest.mark.parametrize(
    ("handler", "timeout", "words"),
    [(_hangs, 0.1, "within 0.1 s"), (_echoes, 30, "400"), (_redirects, 30, "302"), (_floods, 30, "too long")],
)
def test_a_failure_is_named_without_secrets(handler, timeout, words):
    with pytest.raises(ServiceError, match=words) as raised:
        against(handler, lambda service, url: service.ask(url, "/quote"), timeout=timeout)
    assert KEY not in str(raised.value) and "hidden" not in str(raised.value)


def test_the_key_may_come_from_either_variable(tmp_path):
    def key(table, **environment):
        secret = build_settings(tmp_path, table, environment).router.trading_api_key
        return secret and secret.get_secret_value()

    assert key({}, GOTTS_UNISWAP_API_KEY=" a\n") == "a"
    assert key({}, GOTTS_UNISWAP_API_KEY="a", SWAPGATE_ROUTER__TRADING_API_KEY="b") == "b"
    assert key({"router": {"trading_api_key": "c"}}, GOTTS_UNISWAP_API_KEY="a") == "c"
    assert key({"router": {"trading_api_key": " "}}) is None
    with pytest.raises(SwapgateError, match="one line") as raised:
        key({}, GOTTS_UNISWAP_API_KEY=f"{KEY}\nmore")
    assert KEY not in str(raised.value)
