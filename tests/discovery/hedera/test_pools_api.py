"""What is asked of SaucerSwap's API, and what is served when it fails."""

import asyncio

import pytest
from aiohttp import web
from structlog.testing import capture_logs

from swapgate_discovery.hedera import pools_api
from tests.discovery.hedera.scripted import KEY, USDC, failing, pool, symbols, token
from tests.harness.ages import ageless

DAY = 86_400


async def test_one_fetch_serves_every_caller_for_30_seconds(discovery, hosts, clock):
    await discovery.ResolveToken(query="HBAR")
    await discovery.ResolveToken(query="0.0.456858")
    assert hosts.keys == []
    await asyncio.gather(*(discovery.ListTokens() for _ in range(20)))
    clock.passed = 29.9
    await discovery.FindToken(query="sauce")
    await discovery.ListPools(token="USDC")
    assert hosts.keys == [KEY]

    hosts.pools.append(pool(3, USDC, token(9, "NEW")))
    clock.passed = 30.1
    reply = await discovery.ListTokens()
    assert "NEW" in symbols(reply.tokens)
    assert (len(hosts.keys), reply.stale, reply.warnings) == (2, False, [])


@pytest.mark.parametrize(
    ("status", "body", "cause"),
    [
        (500, KEY, "HTTP 500"),
        (401, f'{{"error": "{KEY} is unknown"}}', "check saucerswap_api_key"),
        (302, "", "HTTP 302"),
        (200, f"<html>{KEY}</html>", "not JSON"),
        (200, f'{{"message": "{KEY}"}}', "no V2 pool"),
        (200, "[]", "no V2 pool"),
    ],
)
async def test_a_failure_serves_the_last_list_and_tells_no_key(discovery, hosts, clock, status, body, cause):
    good = ageless(await discovery.ListTokens())
    hosts.fail(status, body, Location="/elsewhere")
    clock.passed += 31
    with capture_logs() as logs:
        reply = await discovery.ListTokens()
    assert (reply.stale, ageless(reply).tokens) == (True, good.tokens)
    assert cause in reply.warnings[0]
    assert logs
    assert KEY not in f"{reply} {logs}"
    assert "/elsewhere" not in hosts.others
    assert (await discovery.ListPools()).stale
    assert (await discovery.FindToken(query="sau")).stale

    hosts.reply = None
    clock.passed += 31
    assert ageless(await discovery.ListTokens()) == good


async def test_failures_are_tried_again_ever_more_seldom(discovery, hosts, clock):
    hosts.fail(503)
    tries = []
    for clock.passed in range(0, 2400, 30):
        await discovery.ResolveToken(query="USDC")
        tries += [clock.passed] * (len(hosts.keys) - len(tries))
    assert tries == [0, 30, 90, 210, 450, 930, 1530, 2130]


async def test_a_restart_neither_loses_the_list_nor_spends_a_request(launch, hosts, clock):
    good = await (await launch()).ListPools()
    assert await (await launch()).ListPools() == good
    assert len(hosts.keys) == 1
    hosts.fail(503)
    clock.passed += DAY
    reply = await (await launch()).ListPools()
    assert (reply.stale, reply.pools) == (True, good.pools)


@pytest.mark.parametrize("status", [200, 429])
async def test_a_spent_quota_is_left_alone_until_its_reset(launch, hosts, clock, status):
    discovery = await launch()
    await discovery.ListTokens()
    reset = int((clock.time() + 10 * DAY) * 1000)
    hosts.headers = {"x-ratelimit-remaining": "0", "x-ratelimit-reset": str(reset)}
    if status == 429:
        hosts.fail(429)
    clock.passed += 31
    assert (await discovery.ListTokens()).stale == (status == 429)

    hosts.reply, hosts.headers = None, {}
    clock.passed = 10 * DAY - 1
    for each in (discovery, await launch()):
        reply = await each.ListTokens()
        assert reply.stale
        assert "no quota left" in reply.warnings[0]
    assert len(hosts.keys) == 2
    assert not (await (await launch(saucerswap_api_key="another")).ListTokens()).stale
    clock.passed += 2
    assert not (await discovery.ListTokens()).stale
    assert hosts.keys[2:] == ["another", KEY]


async def test_retry_after_is_honoured(discovery, hosts, clock):
    hosts.fail(429, **{"Retry-After": "100"})
    for clock.passed, requests in ((0, 1), (99, 1), (101, 2)):
        await discovery.ResolveToken(query="USDC")
        assert len(hosts.keys) == requests


async def test_a_slow_api_does_not_hold_up_callers(discovery, hosts, clock, monkeypatch):
    await discovery.ListTokens()
    released = asyncio.Event()

    async def slow():
        await released.wait()
        return web.json_response(hosts.pools)

    hosts.reply = slow
    monkeypatch.setattr(pools_api, "_PATIENCE_SECONDS", 0.01)
    clock.passed += 31
    assert "slow to answer" in (await discovery.ListTokens()).warnings[0]
    released.set()
    while (await discovery.ListTokens()).stale:
        pass
    assert len(hosts.keys) == 2


async def test_the_factory_does_without_the_api_and_with_neither_a_name_is_not_guessed(launch, hosts):
    hosts.pools.append(pool(3, USDC, token(9, "NEW")))
    hosts.fail(503)
    hosts.broken.append("/results/logs")
    discovery = await launch()
    reply = await discovery.ListTokens()
    assert (sorted(symbols(reply.tokens)), reply.stale) == (["HBAR", "SAUCE", "USDC"], False)
    assert ("HTTP 503" in reply.warnings[0], "may be missing" in reply.warnings[1]) == (True, True)
    with failing("UPSTREAM_UNAVAILABLE") as caught:
        await discovery.ResolveToken(query="NEW")
    assert "Send the token's id" in caught.value.message
    hosts.broken.clear()
    assert (await discovery.ResolveToken(query="NEW")).token.hedera_id == "0.0.9"
