"""Which orders a chain can have, and what is asked of the API."""

import asyncio
import time
from types import SimpleNamespace

import pytest

from swapgate.core.errors import Code, SwapgateError
from swapgate.runtime.config import build_settings
from swapgate_router.routing.route import ApiOffer, Trade
from swapgate_router.venues.swaps import SwapSpec
from swapgate_router.venues.trading_api.clients import ApiTrade, TradingApiClient
from swapgate_router.venues.uniswapx.records import OrderOptions
from swapgate_router.venues.uniswapx.venue import OrderVenue

WALLET = "0x" + "11" * 20


def trade_on(tmp_path, name, router=None, **chain):
    table = {"chains": {name: {"rpc_urls": "http://127.0.0.1:1", **chain}}, "router": router or {}}
    settings = build_settings(tmp_path, table, {})
    chain = settings.chain(name)
    return settings, Trade(chain, chain.base_tokens[1].token, chain.wrapped_native, 10**9, True, 50)


@pytest.mark.parametrize(
    ("name", "chain", "has_key", "wish", "code", "words"),
    [
        (
            "ethereum",
            {},
            False,
            OrderOptions("dutch"),
            Code.ROUTING_ERROR,
            "trading_api_key.*order_service_url",
        ),
        (
            "ethereum",
            {},
            True,
            OrderOptions("dutch", (0, 60)),
            Code.ROUTING_ERROR,
            "no order service.*V2 order",
        ),
        ("ethereum", {}, True, OrderOptions("priority"), Code.CHAIN_NOT_SUPPORTED, "no reactor for Priority"),
        ("base", {}, True, OrderOptions("dutch", (0, 60)), Code.CHAIN_NOT_SUPPORTED, "exclusive.*V3 order"),
        ("base", {"reactors": {}}, True, OrderOptions(), Code.CHAIN_NOT_SUPPORTED, "work: an ordinary swap"),
    ],
)
def test_an_order_that_cannot_be_had_says_what_would_work(tmp_path, name, chain, has_key, wish, code, words):
    _, trade = trade_on(tmp_path, name, **chain)
    venue = OrderVenue(None, SimpleNamespace(api=SimpleNamespace(has_key=has_key)), None)
    with pytest.raises(SwapgateError, match=words) as raised:
        asyncio.run(venue.plan(SwapSpec(trade, WALLET, WALLET, 300), wish))
    assert raised.value.code is code


def test_a_deadline_too_short_for_the_apis_order_says_what_would_work(tmp_path):
    _, trade = trade_on(tmp_path, "ethereum")
    made = SimpleNamespace(info=SimpleNamespace(deadline=int(time.time()) + 300))
    quoted = SimpleNamespace(offer=ApiOffer(WALLET, WALLET, "", made))
    words = "is 30. What would work: a longer deadline_seconds.*order_service_url is set; an ordinary swap"
    with pytest.raises(SwapgateError, match=words):
        asyncio.run(OrderVenue(None, None, None).plan(SwapSpec(trade, WALLET, WALLET, 30, quoted=quoted)))


@pytest.mark.parametrize(
    ("name", "hooks", "protocol", "option"),
    [("ethereum", [], "UNISWAPX_V2", "V4_NO_HOOKS"), ("base", [WALLET], "UNISWAPX_V3", "V4_HOOKS_INCLUSIVE")],
)
def test_the_request_follows_the_chain_and_the_policys_hooks(tmp_path, name, hooks, protocol, option):
    settings, trade = trade_on(tmp_path, name, {"trading_api_key": "k"}, trading_api_url="http://127.0.0.1:1")
    api = TradingApiClient(settings.router)

    async def echo(*_, body, **__):
        return body

    api.http.ask = echo
    body = asyncio.run(
        api.quote(ApiTrade(trade, WALLET, WALLET, True, True, frozenset(hooks), frozenset()), True)
    )
    assert (body["protocols"], body["hooksOptions"]) == (["V2", "V3", "V4", protocol], option)
