"""Routes at the ends of the scale, on the real contracts: hundreds of ticks, and a sliver of the input."""

import pytest

from swapgate.core.addresses import Address, checksummed
from swapgate.protocols.abi import Call, from_hex
from swapgate.v1 import swap_pb2, trade_pb2
from swapgate_devnet import WALLET
from tests.harness.heavy_market import make_heavy_market
from tests.harness.stack import Stack, refused
from tests.router.routing import chains

UNIT = 10**18


@pytest.fixture(scope="module")
def market(devnet):
    low, high = sorted((devnet.deploy_token(symbol) for symbol in ("ONE", "TWO")), key=lambda t: t.address)
    pool = make_heavy_market(devnet, high, low, UNIT)
    devnet.mint(high, WALLET, 2000 * UNIT)
    return high, low, pool


@pytest.fixture(scope="module")
def pair(market):
    return market[:2]


@pytest.fixture(scope="module")
def trade(pair):
    return {"chain": "devnet", "token_in": pair[0].address, "token_out": pair[1].address, "amount": "1000"}


@pytest.fixture(scope="module")
def stack(devnet, pair):
    with Stack(devnet, allow=dict.fromkeys(pair, 1)) as services:
        yield services


def quote(stack, **fields):
    return stack.router.GetQuote(trade_pb2.GetQuoteRequest(**fields), timeout=60)


def build(stack, **fields):
    return stack.router.BuildSwap(swap_pb2.BuildSwapRequest(**fields), timeout=60).quote


def test_the_id_of_a_built_swap_stands_for_the_limit_shown(stack, trade):
    least = quote(stack, **trade, slippage_bps=10).minimum_received
    built = build(stack, **trade, slippage_bps=100, min_amount_out=least)
    assert build(stack, quote_id=built.quote_id).minimum_received == built.minimum_received == least


def test_there_is_no_quote_where_no_route_fits_a_transaction(stack, trade):
    with refused("INSUFFICIENT_LIQUIDITY") as caught:
        quote(stack, **trade, routing_preference=trade_pb2.ROUTING_PREFERENCE_V3)
    assert "smaller parts" in caught.message


def test_a_quote_fits_a_transaction_and_uses_more_ticks_once_they_are_crossed(stack, devnet, market, trade):
    sold, bought, pool = market

    def execute(request_id):
        quoted, before = quote(stack, **trade, slippage_bps=1), devnet.balance(bought, WALLET)
        request = swap_pb2.ExecuteSwapRequest(quote_id=quoted.quote_id, request_id=request_id)
        done = stack.router.ExecuteSwap(request, timeout=60)
        assert devnet.balance(bought, WALLET) - before == int(quoted.token_out.amount_raw)
        return quoted, done

    first, _ = execute("first")
    for token in (sold, bought):
        for _ in range(4):
            devnet.swap(pool, token.address, 250 * UNIT)
    second, done = execute("second")
    assert int(second.token_out.amount_raw) > int(first.token_out.amount_raw)
    assert 7_000_000 < done.gas_used == pytest.approx(second.estimated_gas, rel=0.05)


def test_a_pool_that_takes_under_a_billionth_of_the_input_is_in_a_leg(stack, devnet):
    """Two pools are far off the market's price. Dust buys much in the first, and a sliver of it goes on."""
    sold, bought, dai = devnet.deploy_token("SOLD"), devnet.deploy_token("BOUGHT"), devnet.tokens["DAI"]
    devnet.create_pool(2, sold, 10**8 * UNIT, bought, 10**8 * UNIT)
    devnet.create_pool(3, dai, 10**8 * UNIT, bought, 10**8 * UNIT, fee=500)
    devnet.create_pool(2, sold, UNIT // 10**6, dai, 10**4 * UNIT)
    sliver = devnet.create_pool(2, dai, UNIT // 100, bought, 100 * UNIT)
    chains.provide(devnet, sold, 10**5 * UNIT)
    request = swap_pb2.BuildSwapRequest(
        chain="devnet", token_in=sold.address, token_out=bought.address, amount="100000", sender=WALLET
    )
    built = stack.router.BuildSwap(request, timeout=60)
    (swap,), before = built.transactions, devnet.balance(dai, sliver.id)
    devnet.send(WALLET, Call(Address(swap.to), from_hex(swap.data)))
    assert devnet.balance(bought, WALLET) == int(built.quote.token_out.amount_raw)
    assert devnet.balance(dai, sliver.id) > before
    assert checksummed(sliver.id) in {pool.address for leg in built.quote.route for pool in leg.pools}
