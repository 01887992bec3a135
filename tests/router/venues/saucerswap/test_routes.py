"""Which route a quote takes, what it asks of the mirror node, and a swap with no simulation."""

import threading
from dataclasses import replace

import pytest

from swapgate.core.errors import SwapgateError
from swapgate.nodes.activity import activity
from swapgate.v1 import trade_pb2, wallet_pb2
from swapgate_devnet.hedera import HBAR
from swapgate_router.api.swaps import execute_swap
from swapgate_router.hedera import network, token_standings
from swapgate_router.routing.route import RouteHop, Trade
from swapgate_router.venues.saucerswap import venue
from tests.harness.hedera import HederaStack, hedera  # noqa: F401
from tests.harness.stack import refused
from tests.harness.trading import operation, status
from tests.router.hedera.desk import ALLOW, ASSOCIATE, CALL, CHAIN, Desk, raw, write

USDC, V1_ROUTER = "0.0.456858", "0.0.3045981"
V1, V2 = ({"routing_preference": f"ROUTING_PREFERENCE_{version}"} for version in ("V1", "V2"))


@pytest.fixture(scope="module")
def running(hedera):  # noqa: F811
    """Each FAR token's best way to HBAR is through a token at fault. NEAR has pools on both versions."""
    make, dollars = hedera.create_token, 10**6 * 10**8
    with hedera.block():
        middles = {
            "FEE": make("TOLL", price_usd=1, fee_bps=100),
            "PAUSED": make("HALT", price_usd=1),
            "STRANGE": make("ALIEN", price_usd=1, router_associated=False),
        }
        far = {fault: make(f"FAR{fault}", price_usd=1) for fault in middles}
        for fault, middle in middles.items():
            hedera.create_pool(middle, dollars, "HBAR", 10 * dollars, fee=500)
            hedera.create_pool(middle, dollars, far[fault], dollars, fee=500)
            hedera.create_pool(far[fault], dollars, "HBAR", 10 * dollars, fee=10000)
        hedera.pause_token("HALT")
        near = make("NEAR", price_usd=1)
        hedera.create_pool(near, dollars, "HBAR", 10 * dollars, fee=1500)
        hedera.create_pool(near, dollars, "HBAR", 10 * dollars, version=1)
        hedera.mint(near, hedera.wallet, dollars)
    with Desk(hedera, allow=dict.fromkeys((*far.values(), near), 1)) as desk:
        yield desk


@pytest.fixture
def desk(running):
    running.reset()
    return running


@pytest.fixture
async def router(desk):
    """One of the test's own, which has learnt nothing yet."""
    async with desk.second_router() as router:
        yield router


def versions(reply):
    return {pool.version for leg in reply.route for pool in leg.pools}


def named(desk, symbol):
    return desk.hedera.token(symbol).id


def test_auto_takes_the_better_version_for_the_size(desk):
    for amount, better in (("1000", "V2"), ("400000", "V1")):
        auto, *each = (desk.quote(amount, "HBAR", "HBARX", **fields) for fields in ({}, V1, V2))
        assert [versions(quote) for quote in (auto, *each)] == [{better}, {"V1"}, {"V2"}]
        assert raw(auto.token_out) == max(raw(quote.token_out) for quote in each)
        assert each[0].routing_preference == trade_pb2.ROUTING_PREFERENCE_V1
    assert "V1" in desk.cli("quote", "10", "HBAR", "HBARX", "--routing", "v1").stdout


def test_a_token_of_v1_alone_is_associated_bought_and_sold(desk):
    bought = desk.swap("100", "HBAR", named(desk, "VONE"))
    assert desk.balance("VONE") == raw(bought.token_out)
    sold = desk.swap("max", named(desk, "VONE"), "HBAR")
    assert (desk.kinds, versions(sold), desk.balance("VONE")) == ([ASSOCIATE, CALL, ALLOW, CALL], {"V1"}, 0)
    assert desk.records[2].body.cryptoApproveAllowance.tokenAllowances[0].spender.accountNum == 3045981
    with refused("POOL_NOT_FOUND"):
        desk.quote("100", "HBAR", named(desk, "VONE"), **V2)


def test_a_standing_allowance_sways_a_small_sale_and_is_revoked_by_the_routers_name(desk):
    near = named(desk, "NEAR")
    fields = {"chain": CHAIN, "token": near, "spender": "v1-router"}
    desk.router.ApproveToken(wallet_pb2.ApproveTokenRequest(wallet="dev", amount="5000", **fields))
    seen = desk.router.CheckAllowance(wallet_pb2.CheckAllowanceRequest(owner="dev", **fields))
    assert (seen.allowance_human, seen.spender_label) == ("5000", "SaucerSwap V1 router")
    desk.reset()
    assert (versions(desk.swap("10", near, "HBAR")), desk.kinds) == ({"V1"}, [CALL])  # V2 gives $0.015 more
    assert versions(desk.swap("200", near, "HBAR")) == {"V2"}
    tight = desk.quote("10", near, "HBAR", slippage_bps=5)
    assert raw(desk.swap("", "", "", quote_id=tight.quote_id).token_out) == raw(tight.token_out)
    desk.router.ApproveToken(wallet_pb2.ApproveTokenRequest(wallet="dev", amount="0", **fields))
    assert desk.hedera.allowance("NEAR", desk.account, V1_ROUTER) == 0


def test_sales_at_once_on_both_routers_each_get_their_own_allowance(desk):
    trades = [desk.start_swap(str(n + 1), "USDC", "HBAR", **(V1, V2)[n % 2])[0] for n in range(4)]
    assert [status(each.result()) for each in trades] == ["SUCCESS"] * 4
    assert {record.status for record in desk.records} == {"SUCCESS"}
    assert (
        desk.hedera.allowance("USDC", desk.account)
        == desk.hedera.allowance("USDC", desk.account, V1_ROUTER)
        == 0
    )


def test_a_revert_on_v1_is_told_in_words(desk):
    pair = desk.hedera.pool("HBAR", "USDC", version=1)
    desk.hedera.consensus.inject(lambda _: desk.hedera.swap(pair, "HBAR", 100 * HBAR), CALL)
    with refused("TX_REVERTED") as caught:
        desk.swap("10", **V1)
    assert "past the swap's limit" in caught.message


@pytest.mark.parametrize(
    ("fault", "words"), [("FEE", "custom fees"), ("PAUSED", "paused"), ("STRANGE", "has not associated")]
)
def test_a_middle_token_that_cannot_pass_is_left_out(desk, fault, words):
    quote = desk.quote("1000", "HBAR", named(desk, f"FAR{fault}"))
    assert [[pool.fee for pool in leg.pools] for leg in quote.route] == [[10000]]
    assert any(words in warning for warning in quote.warnings)
    assert raw(desk.swap("", "", "", quote_id=quote.quote_id).token_out) == raw(quote.token_out)


async def trade_of(router, amount, *queries):
    chain = router.chains[CHAIN].chain
    return Trade(chain, *[await router.quoter.resolve(chain, each) for each in queries], amount, True, 50)


async def test_a_quote_does_without_a_tokens_rules_and_a_swap_does_not(desk, router, monkeypatch):
    monkeypatch.setattr(token_standings, "PATIENCE_SECONDS", 0.01)
    adapter, trade, answer = (
        router.chains[CHAIN],
        await trade_of(router, HBAR, "HBAR", USDC),
        threading.Event(),
    )
    desk.hedera.mirror.hooks.append(lambda r: r.path.endswith(f"/tokens/{USDC}") and answer.wait(60) and None)
    desk.hedera.mirror.fail(500, path=f"/tokens/{USDC}")
    try:
        quote = await adapter.quote(router.signer, "", trade)
    finally:
        answer.set()
    assert "has not told whether USDC" in quote.warnings[0]
    with pytest.raises(SwapgateError, match="UPSTREAM_UNAVAILABLE"):
        await write(execute_swap, router, desk.request())


async def test_a_later_quote_reads_no_rules_or_fees(desk, monkeypatch):
    monkeypatch.setattr(network, "_RULES_SECONDS", 0)
    async with desk.second_router() as router:
        adapter, trade = router.chains[CHAIN], await trade_of(router, 10**6, USDC, "XSAUCE")
        first = await adapter.quote(router.signer, "", trade)
        asked = activity(CHAIN).requests  # by this process, and so not discovery's
        again = await adapter.quote(router.signer, "", trade)
    assert activity(CHAIN).requests == asked > 0
    assert (again.legs, again.warnings) == (first.legs, ())
    assert [hop.token_out.symbol for hop in again.legs[0].hops] == ["HBAR", "SAUCE", "XSAUCE"]


def test_a_quote_shows_the_wallets_last_swap_though_the_mirror_node_lags(desk):
    desk.hedera.mirror.lag = 0.5
    before = desk.quote("50", **V1)
    swap = desk.swap("50", **V1)
    after = desk.quote("50", **V1)
    assert after.block_number >= swap.block_number
    assert raw(after.token_out) < raw(before.token_out)


@pytest.mark.parametrize("fault", ["filter", "outage"])
def test_a_swap_that_nobody_will_simulate_goes_on_and_says_so(desk, fault):
    desk.quote("5", "USDC", "HBAR")
    mirror = desk.hedera.mirror
    if fault == "filter":
        mirror.reject(sender=desk.account.address)
    else:  # the signer's own calls still run, or it would have no prices
        down = mirror.error(503, "Service Unavailable")
        mirror.hooks.append(lambda request: down if b'"from"' in request.body else None)
    before, request = desk.balance("USDC"), desk.request("5", "USDC", "HBAR")
    try:
        reply = desk.router.ExecuteSwap(request, timeout=120)
        assert (status(reply), desk.kinds, before - desk.balance("USDC")) == (
            "SUCCESS",
            [ALLOW, CALL],
            5 * 10**6,
        )
        assert not reply.safety_checks.simulation_passed
        assert ("Invalid request" if fault == "filter" else "503") in reply.simulation_note
        assert operation(desk, request.request_id).simulation_note == reply.simulation_note
        if fault == "filter":
            assert "Not simulated" in desk.cli("swap", "1", "HBAR", USDC, "--wallet", "dev").stdout
    finally:
        desk.restart("router")  # it remembers what was declined


async def test_with_no_simulation_a_price_that_has_moved_still_refuses(desk, router):
    desk.hedera.approve("USDC", desk.account, 0, V1_ROUTER)
    desk.hedera.mirror.reject(sender=desk.account.address)
    pair = desk.hedera.pool("HBAR", "USDC", version=1)
    desk.hedera.consensus.inject(lambda _: desk.hedera.swap(pair, "USDC", 20 * 10**6), ALLOW)
    with pytest.raises(
        SwapgateError, match=r"SAFETY_SIMULATION_DIVERGED.*At the latest block.*past the swap's limit"
    ):
        await write(execute_swap, router, desk.request("1", "USDC", "HBAR", **V1))
    assert desk.kinds == [ALLOW]


@pytest.mark.parametrize("simulated", [True, False])
async def test_a_route_as_an_earlier_release_stored_it_is_finished_on_v2(
    desk, router, monkeypatch, simulated
):
    """There a pool of SaucerSwap V2 had version 2, and no hop named a version."""
    planned = venue.own_plan

    def as_released(*arguments):
        plan = planned(*arguments)
        (leg,) = plan.terms.legs
        hops = [
            RouteHop(replace(h.pool, version=2, tick_spacing=0), h.token_in, h.token_out) for h in leg.hops
        ]
        return replace(plan, terms=replace(plan.terms, legs=(replace(leg, hops=tuple(hops)),)))

    monkeypatch.setattr(venue, "own_plan", as_released)
    if not simulated:
        desk.hedera.mirror.reject(sender=desk.account.address)
    before = desk.balance("USDC")
    reply = await write(execute_swap, router, desk.request("10", **V2))
    assert (versions(reply), desk.balance("USDC") - before) == ({"V2"}, raw(reply.token_out))
    assert reply.safety_checks.simulation_passed == simulated
