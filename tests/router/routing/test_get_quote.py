"""GetQuote over gRPC: what it says, and what it refuses."""

from decimal import Decimal

import pytest

from swapgate.core.addresses import checksummed
from swapgate.v1 import trade_pb2
from tests.harness.stack import refused
from tests.harness.trading import settled_quote


def ask(stack, **fields):
    usual = {"chain": "devnet", "token_in": "USDC", "token_out": "WETH", "amount": "500"}
    return stack.router.GetQuote(trade_pb2.GetQuoteRequest(**usual | fields), timeout=60)


def test_saucerswaps_v1_is_refused(stack):
    with refused("CHAIN_NOT_SUPPORTED") as caught:
        ask(stack, routing_preference=trade_pb2.ROUTING_PREFERENCE_V1)
    assert "on Hedera" in caught.message


def test_an_exact_input(stack, devnet):
    quote = ask(stack, routing_preference=trade_pb2.ROUTING_PREFERENCE_V2)
    out = 500 * 10**6 * 997 * 10**22 // (30 * 10**15 + 500 * 10**6 * 997)
    assert (quote.token_in.amount, quote.token_out.amount_raw) == ("500", str(out))
    assert Decimal(quote.minimum_received) * 10**18 == out * 995 // 1000
    assert (quote.mid_price, quote.price_impact) == ("0.000333333333333", "0.0017")
    assert float(quote.execution_price) == pytest.approx(out / 1e18 / 500)
    (leg,) = quote.route
    assert (leg.percentage, leg.pools[0].version, leg.pools[0].fee) == ("100", "V2", 3000)
    assert leg.pools[0].address == checksummed(devnet.pool(2, "WETH", "USDC").id)
    assert (quote.slippage_bps, quote.maximum_sold, quote.permit_required) == (50, "", True)
    assert (quote.routing, quote.routing_preference) == (
        trade_pb2.ROUTING_CLASSIC,
        trade_pb2.ROUTING_PREFERENCE_V2,
    )
    assert (quote.chain, quote.block_number) == ("devnet", devnet.block_number())
    assert quote.expires_at - quote.timestamp == 30
    assert 0 < float(quote.estimated_gas_usd) < 2


def test_an_exact_output_of_a_large_trade_with_no_slippage(stack):
    quote = ask(
        stack,
        token_in="ETH",
        token_out="USDC",
        amount="3e6",
        trade_type="TRADE_TYPE_EXACT_OUT",
        slippage_bps=0,
    )
    assert (quote.token_out.amount, quote.minimum_received, quote.permit_required) == ("3000000", "", False)
    assert (quote.slippage_bps, quote.maximum_sold) == (0, quote.token_in.amount)
    assert quote.routing_preference == trade_pb2.ROUTING_PREFERENCE_AUTO
    assert {leg.pools[0].token_in.symbol for leg in quote.route} == {"ETH", "WETH"}
    assert sum(Decimal(leg.percentage) for leg in quote.route) == 100


def test_a_wrap(stack):
    quote = ask(stack, token_in="eth", token_out="weth", amount="1,5")
    assert (quote.routing, list(quote.route), quote.minimum_received) == (trade_pb2.ROUTING_WRAP, [], "1.5")


@pytest.mark.parametrize(
    ("token", "typed", "used"),
    [
        ("USDC", " 500 ", "500"),
        ("USDC", "1,000.50", "1000.5"),
        ("USDC", "0.0000199", "0.000019"),
        ("USDC", " Max", "1000000"),
        ("DAI", "1000", "1000"),
        ("DAI", "1e3", "1000"),
        ("WETH", "1e-7", "0.0000001"),
        ("WBTC", "0.01", "0.01"),
    ],
)
def test_the_reply_shows_the_amount_used(stack, token, typed, used):
    assert ask(stack, token_in=token, token_out="BYTES", amount=typed).token_in.amount == used


@pytest.mark.parametrize(
    ("code", "fields"),
    [
        ("CHAIN_NOT_SUPPORTED", {"chain": "solana"}),
        ("CHAIN_NOT_SUPPORTED", {"chain": ""}),
        ("CHAIN_NOT_SUPPORTED", {"chain": "base"}),
        ("TOKEN_NOT_FOUND", {"token_in": "NOPE"}),
        ("AMBIGUOUS_TOKEN", {"token_out": "TWIN"}),
        ("SAME_TOKEN", {"token_out": " usd coin "}),
        ("INVALID_ARGUMENT", {"token_in": " "}),
        ("INVALID_ARGUMENT", {"token_out": "W" * 300}),
        ("INVALID_ARGUMENT", {"token_in": "0xA0b86991c6218b36c1d19D4a2e9Eb0cE3606EB48"}),
        ("INVALID_ARGUMENT", {"token_in": "x" * 10_000_000}),
        ("INVALID_ARGUMENT", {"amount": "1" * 10_000_000}),
        ("INVALID_ARGUMENT", {"trade_type": 9}),
        ("INVALID_ARGUMENT", {"routing_preference": -1}),
        ("INVALID_ARGUMENT", {"slippage_bps": 10_000}),
        *[
            ("INVALID_AMOUNT", {"amount": text})
            for text in ("", "-1", "0", "NaN", "1e400", "1,000", "9" * 999)
        ],
        ("INVALID_AMOUNT", {"amount": "max", "trade_type": "TRADE_TYPE_EXACT_OUT"}),
        ("AMOUNT_BELOW_MINIMUM", {"amount": "0.0000001"}),
        ("AMOUNT_TOO_SMALL", {"token_in": "WETH", "token_out": "USDC", "amount": "1e-18"}),
        ("INSUFFICIENT_LIQUIDITY", {"amount": "1e9", "trade_type": "TRADE_TYPE_EXACT_OUT"}),
        ("POOL_NOT_FOUND", {"token_out": "WBTC", "routing_preference": "ROUTING_PREFERENCE_V4"}),
    ],
    ids=lambda value: str(value)[:50],
)
def test_bad_input_gets_the_catalogues_error(stack, code, fields):
    with refused(code):
        ask(stack, **fields)


def test_a_dust_pool_alone_shows_its_price_impact_and_loses_to_a_deep_one(stack, devnet):
    token, usdc = devnet.deploy_token("DUSTY"), devnet.tokens["USDC"]
    devnet.create_pool(2, usdc, 10**6, token, 2 * 10**18)
    settled_quote(stack)  # a new pair loads at the mirror's block
    assert float(ask(stack, token_out=token.address).price_impact) > 99

    token = devnet.deploy_token("BOTH")
    devnet.create_pool(2, usdc, 10**5, token, 10**17)
    deep = devnet.create_pool(3, usdc, 10**12, token, 10**24, fee=10000)
    settled_quote(stack)
    (leg,) = ask(stack, token_out=token.address).route
    assert [pool.address for pool in leg.pools] == [checksummed(deep.id)]
