"""SaucerSwap through the router's RPCs, on the simulator."""

import csv
import io
import math
import threading
from fractions import Fraction
from types import SimpleNamespace

import pytest

from swapgate.core.hedera import TransactionId, long_zero
from swapgate.protocols import saucerswap
from swapgate.v1 import (
    discovery_pb2,
    operation_pb2,
    portfolio_pb2,
    signer_admin_pb2,
    swap_pb2,
    trade_pb2,
    wallet_pb2,
)
from swapgate_devnet.hedera import HBAR
from swapgate_devnet.web import Reply
from tests.harness.hedera import hedera  # noqa: F401
from tests.harness.stack import refused, wait_for
from tests.harness.trading import EXACT_OUT, ended, operation, replayed, status, steps
from tests.router.hedera.desk import ALLOW, ASSOCIATE, CALL, CHAIN, Desk, raw

USDC = "0.0.456858"


@pytest.fixture(scope="module")
def people(hedera):  # noqa: F811
    make = hedera.create_account
    return SimpleNamespace(
        aliased=make("ecdsa", alias=True, automatic_slots=1),
        closed=make("ed25519", alias=False, automatic_slots=0),
        stranger=make("ed25519", alias=False, automatic_slots=-1),
        ed=make("ed25519", alias=False, hbar=1000 * HBAR),
        poor=make("ecdsa", alias=False, hbar=60 * HBAR),
    )


@pytest.fixture(scope="module")
def running(hedera, people):  # noqa: F811
    with Desk(
        hedera,
        more_keys={"ed": people.ed, "poor": people.poor},
        limits={"approval_above_usd": 3000, "trade_usd": 5000},
        chain={"explorer": "https://hashscan.io/testnet"},
        policy={"chains": {CHAIN: {"recipients": [people.aliased.address, people.closed.address]}}},
    ) as desk:
        yield desk


@pytest.fixture
def desk(running):
    running.reset()
    return running


def allowance(desk, token=USDC, **fields):
    request = wallet_pb2.CheckAllowanceRequest(**{"chain": CHAIN, "token": token, "owner": "dev", **fields})
    return desk.router.CheckAllowance(request)


def approve(desk, amount, token=USDC, **fields):
    request = wallet_pb2.ApproveTokenRequest(chain=CHAIN, token=token, amount=amount, wallet="dev", **fields)
    return desk.router.ApproveToken(request, timeout=60)


def test_from_the_token_list_to_a_swap_and_back(desk):
    tokens = desk.discovery.ListTokens(discovery_pb2.ListTokensRequest(chain=CHAIN)).tokens
    assert {"HBAR", "USDC", "SAUCE"} <= {token.symbol for token in tokens}
    with refused("AMBIGUOUS_TOKEN") as caught:
        desk.discovery.ListPools(discovery_pb2.ListPoolsRequest(chain=CHAIN, token="USD Coin"))
    assert {token.hedera_id for token in caught.detail.candidates} == {USDC, "0.0.1055459"}
    pools = desk.discovery.ListPools(discovery_pb2.ListPoolsRequest(chain=CHAIN, token=USDC))
    assert "HBAR" in [token.symbol for token in pools.counterparts]
    quote = desk.quote("100", "HBAR", USDC)
    assert desk.hedera.api.requests == {"/v2/pools": 1, "/pools": 1}
    assert 9.9 < float(quote.token_out.amount) < 10
    assert not quote.permit_required

    hbar, usdc = desk.balance("HBAR"), desk.balance("USDC")
    there = desk.swap("", "", "", quote_id=quote.quote_id)
    (record,) = desk.records
    assert raw(there.token_out) == desk.balance("USDC") - usdc == raw(quote.token_out)
    assert hbar - desk.balance("HBAR") == 100 * HBAR + record.fee
    assert raw(there.gas_cost) == record.fee
    assert there.gas_used == record.gas_used
    own = TransactionId.parse(record.transaction_id)
    assert there.transaction_id == str(own)
    assert there.explorer_url == f"https://hashscan.io/testnet/transaction/{own.in_url}"
    assert len(there.safety_checks.ListFields()) == 7
    swap, refund = saucerswap.MULTICALL.arguments(record.body.contractCall.functionParameters)[0]
    assert saucerswap.EXACT_INPUT.arguments(swap)[0][4] == Fraction(quote.minimum_received) * 10**6 > 0
    assert refund == saucerswap.REFUND.encode()

    desk.reset()
    hbar = desk.balance("HBAR")
    back = desk.swap(there.token_out.amount, USDC, "HBAR")
    assert desk.kinds == [ALLOW, CALL]
    assert desk.records[0].body.cryptoApproveAllowance.tokenAllowances[0].amount == raw(there.token_out)
    assert desk.balance("USDC") == usdc
    assert desk.balance("HBAR") - hbar == raw(back.token_out) - raw(back.gas_cost)
    assert 99 < float(back.token_out.amount) < 100
    assert allowance(desk).allowance == "0"


def test_what_cannot_be_quoted_says_what_can(desk):
    with refused("TOKEN_NOT_FOUND") as caught:
        desk.quote(token_out="0.0.2")
    assert caught.detail.suggestions
    with refused("SAME_TOKEN"):
        desk.quote(token_out="WHBAR")
    with refused("POOL_NOT_FOUND") as caught:
        desk.quote(token_out="LONE")
    others = {each.token.symbol: [t.symbol for t in each.tokens] for each in caught.detail.counterparts}
    assert others["LONE"] == ["ISLE"]
    assert "USDC" in others["HBAR"]
    with refused("AMOUNT_BELOW_MINIMUM") as caught:
        desk.quote("0.000000001")
    assert caught.detail.minimum == "0.00000001"


@pytest.mark.parametrize(
    ("code", "trade", "fields"),
    [
        ("AMOUNT_TOO_SMALL", ("0.00000001", "HBAR", "USDC"), {}),
        ("AMOUNT_TOO_SMALL", ("0.00000001", "HBAR", "XSAUCE"), {}),
        ("INVALID_AMOUNT", (str(2**63), "HBAR", "USDC"), {}),
        ("INSUFFICIENT_LIQUIDITY", ("1000", "HBAR", "THIN"), {}),
        ("INSUFFICIENT_LIQUIDITY", ("1000", "HBAR", "THIN"), {"trade_type": EXACT_OUT}),
        ("ROUTING_ERROR", (), {"routing_preference": trade_pb2.ROUTING_PREFERENCE_V4}),
        ("SAFETY_TOKEN_NOT_ALLOWED", ("10", "LONE", "ISLE"), {}),
        ("SAFETY_SPENDING_LIMIT_EXCEEDED", ("6000", "USDC", "SAUCE"), {}),
        ("SAFETY_INSUFFICIENT_BALANCE", ("1", "USDC", "SAUCE"), {"wallet": "poor"}),
        ("SAFETY_INSUFFICIENT_BALANCE", ("55",), {"wallet": "poor"}),
        ("SAFETY_SLIPPAGE_TOO_HIGH", ("10", "USDC", "SAUCE"), {"slippage_bps": 200}),
        ("SAFETY_PAYLOAD_NOT_ALLOWED", (), {"skip_simulation": True}),
        ("INVALID_ARGUMENT", (), {"recipient": "0.0.3949434"}),
        ("INVALID_ARGUMENT", (), {"recipient": "0.0.77777777"}),
        ("INVALID_ARGUMENT", (), {"wallet": ""}),
    ],
)
def test_a_refused_swap_signs_and_sends_nothing(desk, code, trade, fields):
    with desk.refuses(code):
        desk.swap(*trade, **fields)


def test_each_size_gets_its_best_fee_tier_and_its_impact(desk):
    small, large = desk.quote("100"), desk.quote("400000")
    assert [quote.route[0].pools[0].fee for quote in (small, large)] == [500, 1500]
    assert len(small.route) == 1 < len(large.route)
    at_mid = after_fees = 0
    for leg in large.route:
        pool = desk.hedera.pool("HBAR", "USDC", leg.pools[0].fee)
        assert leg.pools[0].address.lower() == pool.address
        part = Fraction(leg.percentage) / Fraction(desk.hedera.slot0(pool)[0] ** 2, 2**192)
        at_mid, after_fees = at_mid + part, after_fees + part * (1 - Fraction(pool.fee, 10**6))
    assert float(large.mid_price) == pytest.approx(float(at_mid))
    impact = 1 - Fraction(large.token_out.amount) / (400_000 * after_fees)
    assert float(large.price_impact) == pytest.approx(float(impact) * 100, abs=1e-4)
    assert float(large.price_impact) > float(small.price_impact)
    assert 0.01 < float(small.estimated_gas_usd) < 0.05


def test_an_unassociated_token_is_associated_then_bought_over_two_hops(desk):
    before, request = desk.balance("USDC"), desk.request("500", "USDC", "SAUCE", trade_type=EXACT_OUT)
    reply = desk.router.ExecuteSwap(request)
    assert desk.kinds == [ASSOCIATE, ALLOW, CALL]
    assert [pool.token_out.symbol for pool in reply.route[0].pools] == ["HBAR", "SAUCE"]
    assert desk.balance("SAUCE") == raw(reply.token_out) == 500 * 10**6
    assert before - desk.balance("USDC") == raw(reply.token_in)
    assert reply.safety_checks.simulation_passed
    found = operation(desk, request.request_id)
    assert steps(found) == [("association", "DONE"), ("approval", "DONE"), ("swap", "DONE")]
    assert found.steps[-1].transaction_id == found.transaction_id == reply.transaction_id
    assert desk.router.ExecuteSwap(request) == replayed(reply)
    assert len(desk.records) == 3


def test_an_exact_output_returns_the_spare_hbar(desk):
    before = desk.balance("HBAR")
    reply = desk.swap("5", trade_type=EXACT_OUT)
    assert desk.records[0].body.contractCall.amount > raw(reply.token_in)
    assert before - desk.balance("HBAR") == raw(reply.token_in) + raw(reply.gas_cost)


@pytest.mark.parametrize(("amount", "tinybars"), [("1", 10**8), ("1.00000001", 10**8 + 1)])
def test_hbar_goes_in_the_call_to_the_tinybar(desk, amount, tinybars):
    desk.swap(amount)
    assert desk.records[0].body.contractCall.amount == tinybars


def test_an_ed25519_wallet_sells_all_that_it_can_and_gets_back(desk, people):
    there = desk.swap("max", wallet=people.ed.id)
    assert 950 < float(there.token_in.amount) < 1000
    desk.swap("max", "USDC", "HBAR", wallet="ed")
    assert desk.kinds == [ASSOCIATE, CALL, ALLOW, CALL]
    assert desk.balance("USDC", people.ed) == 0
    listed = desk.router.ListOperations(operation_pb2.ListOperationsRequest(wallet="ed", chain=CHAIN))
    assert [status(each) for each in listed.operations] == ["SUCCESS"] * 2


def test_a_recipient_named_by_id_goes_in_the_call_by_its_alias(desk, people):
    friend = people.aliased
    reply = desk.swap(recipient=friend.id)
    swap = saucerswap.MULTICALL.arguments(desk.records[0].body.contractCall.functionParameters)[0][0]
    assert saucerswap.EXACT_INPUT.arguments(swap)[0][1] == friend.alias != long_zero(friend.id)
    assert desk.balance("USDC", friend) == raw(reply.token_out)
    before = desk.balance("HBAR", friend)
    reply = desk.swap("1", "USDC", "HBAR", recipient=long_zero(friend.id))
    assert desk.balance("HBAR", friend) - before == raw(reply.token_out)

    for full in (friend, people.closed):  # the friend's one automatic slot now holds USDC
        with desk.refuses("TOKEN_NOT_ASSOCIATED") as caught:
            desk.swap("1", "USDC", "SAUCE", recipient=full.id)
        assert full.id in caught.message
    with desk.refuses("SAFETY_RECIPIENT_NOT_ALLOWED"):
        desk.swap(recipient=people.stranger.id)


def test_what_an_issuer_forbids_is_refused_by_name(desk):
    network = desk.hedera
    with desk.refuses("SAFETY_TOKEN_NOT_ALLOWED") as caught:
        desk.swap(token_out="FEE")
    assert "custom fees" in caught.message
    network.associate(desk.account, "HBARX")
    network.freeze("HBARX", desk.account)
    with desk.refuses("SAFETY_SIMULATION_FAILED") as caught:
        desk.swap(token_out="HBARX")
    assert f"frozen {desk.account.id}" in caught.message

    def with_kyc(request):  # the simulator has no KYC of its own
        if request.path.endswith("/tokens/0.0.1055459"):
            return Reply(200, network.mirror.answer(request).body | {"kyc_key": {"key": "00" * 32}})
        return None

    network.mirror.hooks.append(with_kyc)
    with desk.refuses("SAFETY_SIMULATION_FAILED") as caught:
        desk.swap(token_out="0.0.1055459")
    assert "KYC" in caught.message
    network.pause_token("THIN")

    def is_paused():
        try:
            desk.swap("1", "HBAR", "THIN")
        except Exception as error:
            return "is paused by its issuer" in error.details()

    wait_for(is_paused, "the token's rules to be read again")
    with refused("SAFETY_SIMULATION_FAILED"):
        desk.quote("1", "HBAR", "THIN")


def test_parallel_swaps_of_one_token_share_exact_allowances(desk):
    approve(desk, "0")
    desk.reset()
    before = desk.balance("USDC")
    all_wait = threading.Event()
    desk.hedera.consensus.inject(lambda _: all_wait.wait(60) and None, ALLOW, math.inf)
    futures, requests = zip(*(desk.start_swap(str(n), "USDC", "HBAR") for n in range(1, 7)), strict=True)
    wait_for(lambda: all(operation(desk, request.request_id) for request in requests), "six operations")
    all_wait.set()
    assert [status(future.result()) for future in futures] == ["SUCCESS"] * 6
    assert before - desk.balance("USDC") == 21 * 10**6
    assert {record.status for record in desk.records} == {"SUCCESS"}
    assert desk.kinds.count(ALLOW) < 6
    assert desk.hedera.allowance("USDC", desk.account) == 0


def test_a_swap_that_waits_for_the_operator_claims_no_simulation_yet(desk):
    request = desk.request("3100", "USDC", "XSAUCE", slippage_bps=30)
    reply = desk.router.ExecuteSwap(request)
    assert status(reply) == "AWAITING_APPROVAL"
    assert reply.safety_checks.balance_check_passed
    assert not reply.safety_checks.simulation_passed
    assert not desk.records
    desk.admin.Approve(signer_admin_pb2.ApproveRequest(id=reply.approval_id))
    assert status(ended(desk, request.request_id)) == "SUCCESS"
    assert desk.router.ExecuteSwap(request).safety_checks.simulation_passed


def test_a_watched_quote_follows_the_pool_and_an_old_one_holds_the_swap(desk):
    request = swap_pb2.WatchQuoteRequest(chain=CHAIN, amount="100", token_in="HBAR", token_out="SAUCE")
    stream = desk.router.WatchQuote(request, timeout=60)
    first = next(stream)
    desk.hedera.swap(desk.hedera.pool("HBAR", "SAUCE"), "HBAR", 200_000 * HBAR)
    assert raw(next(stream).token_out) < Fraction(first.minimum_received) * 10**6
    stream.cancel()
    with desk.refuses("SAFETY_SIMULATION_DIVERGED"):
        desk.swap("100", "HBAR", "SAUCE", quote_id=first.quote_id)


def test_allowances_by_hand(desk):
    reply = approve(desk, "0.0001")
    assert (reply.amount_raw, desk.hedera.allowance("USDC", desk.account)) == ("100", 100)
    assert reply.transaction_id.startswith(desk.account.id + "@")
    seen = allowance(desk, amount="1", owner=desk.account.id, spender="0.0.3949434")
    assert (seen.allowance_human, seen.approval_needed, seen.associated) == ("0.0001", True, True)
    assert not seen.HasField("permit2")
    approve(desk, "0")
    assert allowance(desk).allowance == "0"
    assert not allowance(desk, "LONE").associated
    for amount, token in (("9223372036854.775808", USDC), ("", USDC), ("9000000000000", "SAUCE")):
        with desk.refuses("INVALID_AMOUNT"):
            approve(desk, amount, token)
    with desk.refuses("SAFETY_PAYLOAD_NOT_ALLOWED"):
        approve(desk, "1", spender="0.0.1456985")


def test_balances_and_limits(desk, people):
    reply = desk.router.GetBalances(wallet_pb2.GetBalancesRequest(chain=CHAIN, wallet="dev"))
    held = {row.token.symbol: row for row in reply.balances}
    assert reply.account_id == desk.account.id
    assert [raw(held[symbol].token) for symbol in ("HBAR", "USDC")] == [*map(desk.balance, ("HBAR", "USDC"))]
    assert float(held["HBAR"].value_usd) == pytest.approx(float(held["HBAR"].token.amount) / 10, rel=0.02)
    other = desk.router.GetBalances(wallet_pb2.GetBalancesRequest(chain=CHAIN, wallet=people.stranger.id))
    assert [raw(row.token) for row in other.balances] == [desk.balance("HBAR", people.stranger)]
    limits = desk.router.GetLimits(wallet_pb2.GetLimitsRequest(chain=CHAIN, wallet="ed"))
    assert USDC in [token.hedera_id for token in limits.tokens]
    assert desk.router.GetLimits(wallet_pb2.GetLimitsRequest(wallet="ed")).limits == limits.limits


def test_hedera_says_what_it_lacks(desk):
    router = desk.router
    for call, request, words in (
        (router.SignPermit2, wallet_pb2.SignPermit2Request(chain=CHAIN), "no Permit2"),
        (router.BatchPermit2, wallet_pb2.BatchPermit2Request(chain=CHAIN), "no Permit2"),
        (router.ClaimLpRewards, wallet_pb2.ClaimLpRewardsRequest(chain=CHAIN), "only swaps"),
        (router.BuildSwap, swap_pb2.BuildSwapRequest(chain=CHAIN), "native"),
        (router.BuildSwap, swap_pb2.BuildSwapRequest(quote_id=desk.quote().quote_id), "native"),
    ):
        with refused("CHAIN_NOT_SUPPORTED") as caught:
            call(request)
        assert words in caught.message


def test_the_commands_show_the_transaction_id(desk):
    done = desk.cli("swap", "10", "HBAR", USDC, "--wallet", "dev", "--request-id", "by-hand")
    own = str(TransactionId.parse(desk.records[0].transaction_id))
    assert own in done.stdout
    assert "hashscan.io" in done.stdout
    assert own in desk.cli("ops", "show", "by-hand").stdout
    rows = csv.DictReader(io.StringIO(desk.cli("report", "--csv").stdout.lstrip("\ufeff")))
    row = next(row for row in rows if row["request_id"] == "by-hand")
    assert (row["transaction_id"], row["amount_in"]) == (own, "10")
    assert float(row["volume_usd"]) == pytest.approx(1, rel=0.02)


def test_the_portfolio_has_what_was_bought_with_its_cost(desk):
    def holdings():
        reply = desk.router.GetPortfolio(portfolio_pb2.GetPortfolioRequest(wallet="dev"), timeout=60)
        return reply, {each.token.symbol: each for each in reply.holdings if each.chain == CHAIN}

    before, _ = holdings()
    desk.cli("swap", "1", USDC, "HBAR", "--wallet", "dev")
    after, rows = holdings()
    assert float(rows["HBAR"].cost_basis_usd) > 0.5 and rows["HBAR"].HasField("price_age_seconds")
    assert float(after.gas_usd) > float(before.gas_usd)
    assert (after.paid_out_usd, after.unavailable_chains) == (before.paid_out_usd, [])


def test_dollars_and_a_price_limit(desk):
    quoted = desk.quote("$10")
    assert float(quoted.token_out.amount) == pytest.approx(10, rel=0.03)
    assert float(desk.quote("$10", "SAUCE", USDC).token_out.amount) == pytest.approx(10, rel=0.03)
    with refused("PRICE_LIMIT_NOT_MET"):
        desk.swap("$10", min_amount_out="11")
    reply = desk.swap(quoted.token_in.amount, min_amount_out=quoted.token_out.amount)
    assert reply.token_out == quoted.token_out
