"""Price limits, and amounts in dollars or as a share, from end to end."""

from decimal import Decimal
from fractions import Fraction

import pytest

from swapgate.protocols.abi import from_hex
from swapgate.protocols.universal_router import V3Swap, decode_execute
from swapgate.v1 import order_pb2, signer_admin_pb2, swap_pb2
from tests.harness.hosted import hosted  # noqa: F401
from tests.harness.stack import refused, wait_for
from tests.harness.trading import (
    EXACT_OUT,
    balances,
    ended,
    new_id,
    no_mining,
    quote,
    settled_quote,
    status,
    swap,
    swap_request,
)
from tests.router.venues.trading_api.trades import API, OURS, hosted_stack, let_api_win

V3 = {"routing_preference": "ROUTING_PREFERENCE_V3"}


@pytest.fixture(scope="module")
def stack(devnet, hosted):  # noqa: F811
    with hosted_stack(devnet, hosted, limits={"approval_above_usd": 550}) as services:
        services.hosted = hosted
        yield services


@pytest.fixture(autouse=True)
def afresh(stack):
    stack.hosted.recover()
    stack.hosted.quotes.prefer_orders = False
    stack.reset()


def times(amount, factor, places=18):
    return f"{Decimal(amount) * Decimal(factor):.{places}f}"


def enforced(devnet, data):
    """The limit in the calldata of a swap through V3, in base units."""
    data = from_hex(data)
    commands, _ = decode_execute(
        data,
        next(v for v, a in devnet.chain.contracts.routers.items() if a == devnet.chain.router),
        len(data),
    )
    return sum(each.limit for each in commands if isinstance(each, V3Swap))


def signed_limit(devnet, tx_hash):
    return enforced(devnet, devnet.rpc("eth_getTransactionByHash", tx_hash)["input"])


def test_a_limit_tightens_what_is_signed_and_never_loosens_it(stack, devnet):
    least = times(settled_quote(stack, **V3).token_out.amount, "0.999")
    reply = swap(stack, min_amount_out=least, max_amount_in="500", **V3)
    assert signed_limit(devnet, reply.tx_hash) == Fraction(least) * 10**18
    assert Fraction(reply.input_per_output) == pytest.approx(500 / Fraction(reply.token_out.amount))

    out = {"trade_type": EXACT_OUT, **V3}
    quoted = settled_quote(stack, "0.1", **out)
    assert Fraction(quoted.input_per_output) == Fraction(quoted.token_in.amount) * 10
    most = times(quoted.token_in.amount, "1.001", 6)
    for limit, wanted in ((most, most), ("1e80", quoted.maximum_sold), ("0", quoted.maximum_sold)):
        request = swap_pb2.BuildSwapRequest(quote_id=quoted.quote_id, max_amount_in=limit)
        built = stack.router.BuildSwap(request, timeout=60)
        assert enforced(devnet, built.transactions[-1].data) == Fraction(wanted) * 10**6


def test_a_market_that_misses_the_limit_tells_its_price_and_signs_nothing(stack):
    quoted, key = settled_quote(stack, **V3), new_id()
    with refused("PRICE_LIMIT_NOT_MET") as caught:
        swap(stack, min_amount_out="1", request_id=key, **V3)
    assert (caught.facts["limit"], caught.facts["input_per_output"]) == ("1", quoted.input_per_output)
    with refused("PRICE_LIMIT_NOT_MET"):
        swap(stack, "0.1", trade_type=EXACT_OUT, max_amount_in="200")
    with refused("PRICE_LIMIT_NOT_MET"):
        swap(stack, "$300", "WETH", "USDC", max_amount_in="0.05")
    with refused("INVALID_ARGUMENT"):
        swap(stack, max_amount_in="499")
    with refused("INVALID_AMOUNT"):
        swap(stack, min_amount_out="99%")
    assert stack.tap.signing_calls() == []

    assert not swap(stack, request_id=key, **V3).replayed
    assert swap(stack, request_id=key, min_amount_out="0.0", **V3).replayed
    with refused("SAFETY_NONCE_CONFLICT"):
        swap(stack, request_id=key, min_amount_out="0.1", **V3)


@pytest.mark.parametrize(("room", "outcome"), [("0.998", "SUCCESS"), ("1", "PRICE_LIMIT_NOT_MET")])
def test_the_limit_outlasts_the_owners_approval(stack, devnet, room, outcome):
    least, key = times(settled_quote(stack, "560", **V3).token_out.amount, room), new_id()
    waiting = swap(stack, "560", min_amount_out=least, request_id=key, **V3)
    swap(stack, "540", **V3)
    stack.admin.Approve(signer_admin_pb2.ApproveRequest(id=waiting.approval_id))
    record = ended(stack, key)
    assert (record.error_code or status(record)) == outcome
    if record.tx_hash:
        assert signed_limit(devnet, record.tx_hash) == Fraction(least) * 10**18


def test_a_hosted_route_and_its_fallback_keep_the_limit(stack, devnet):
    for source in (API, OURS):
        let_api_win(stack.hosted)
        quoted = quote(stack)
        least = times(quoted.token_out.amount, "0.999")
        if source == OURS:
            stack.hosted.api.fail(400, path="/swap")
        request = swap_pb2.BuildSwapRequest(quote_id=quoted.quote_id, min_amount_out=least)
        assert Fraction(stack.router.BuildSwap(request, timeout=60).quote.minimum_received) == Fraction(least)
        reply = swap(stack, quote_id=quoted.quote_id, min_amount_out=least)
        assert reply.source == source
        if source == API:
            assert stack.hosted.api.received("/quote")[-1].json["slippageTolerance"] <= 0.1
        else:
            sent = devnet.rpc("eth_getTransactionByHash", reply.tx_hash)["input"]
            assert f"{int(Fraction(least) * 10**18):064x}" in sent


@pytest.mark.parametrize("timed", [{}, {"decay_end_seconds": 60}], ids=["hosted", "built here"])
def test_an_order_decays_no_further_than_the_limit(stack, timed):
    def order(least):
        request = order_pb2.SubmitUniswapXOrderRequest(
            chain="devnet", token_in="USDC", token_out="WETH", amount="$500", min_amount_out=least, **timed
        )
        request.request_id = new_id()
        return stack.router.SubmitUniswapXOrder(request, timeout=60)

    with refused("PRICE_LIMIT_NOT_MET") as caught:
        order("1")
    least = times(caught.facts["amount_out"], "0.997")
    assert Fraction(order(least).end_amount) >= Fraction(least)


def test_dollars_and_shares_become_tokens_once(stack, devnet):
    assert quote(stack, "$1,000.50").token_in.amount == "1000.5"
    for side in (
        quote(stack, "300 usd", "ETH", "USDC").token_in,
        quote(stack, "$300", trade_type=EXACT_OUT).token_out,
    ):
        assert float(side.amount) == pytest.approx(0.1, rel=0.01)
    (held,) = balances(devnet, "DAI")
    assert int(quote(stack, "0.01%", "DAI", "USDC").token_in.amount_raw) == held // 10_000

    quoted = quote(stack, "$300", "WETH", "USDC", **V3)
    for trade in (("$300", "WETH", "USDC"), ("0.01%", "DAI", "USDC")):
        first = swap(stack, *trade, request_id=(key := new_id()), **V3)
        again = swap(stack, *trade, request_id=key, **V3)
        assert again.replayed and (again.tx_hash, again.token_in) == (first.tx_hash, first.token_in)
    assert swap(stack, "$301", "WETH", "USDC", quote_id=quoted.quote_id).token_in == quoted.token_in
    with refused("INVALID_ARGUMENT"):
        swap(stack, "$400", "WETH", "USDC", quote_id=quoted.quote_id)
    with refused("INVALID_AMOUNT"):
        quote(stack, "50%", trade_type=EXACT_OUT)


def test_a_share_that_is_repeated_with_no_id_while_in_flight_is_a_twin(stack, devnet):
    request = swap_request("0.01%", "DAI", "USDC", **V3)
    swap(stack, "1", "DAI", "USDC", **V3)
    stack.reset()
    with no_mining(devnet):
        first = stack.router.ExecuteSwap.future(request, timeout=60)
        wait_for(stack.tap.signing_calls)
        with refused("SAFETY_NONCE_CONFLICT"):
            stack.router.ExecuteSwap(request, timeout=20)
    devnet.mine()
    assert status(first.result()) == "SUCCESS"


def test_a_deep_pool_at_a_false_price_does_not_size_dollars(stack, devnet):
    """Last in the file, since the pools stay. A sale would go by the true pools, for ten times as much."""
    wbtc, unlisted, usdc = (devnet.tokens[symbol] for symbol in ("WBTC", "wstETH", "USDC"))
    assert float(quote(stack, "$50", unlisted.address, "USDC").token_out.amount) == pytest.approx(
        50, rel=0.03
    )
    for token, usd in ((wbtc, 6000), (unlisted, 360)):
        devnet.create_pool(3, token, 10**9 // usd * 10**token.decimals, usdc, 10**15, fee=100)
    stack.restart("discovery")
    with refused("USD_PRICE_UNAVAILABLE") as caught:
        swap(stack, "$50", "WBTC", "USDC")
    assert "and the signer" in caught.message
    with refused("USD_PRICE_UNAVAILABLE") as caught:
        quote(stack, "$50", unlisted.address, "USDC")
    assert "sells for" in caught.message
