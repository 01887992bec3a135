"""A part of a token's name trades nothing, under `init`'s defaults and with Uniswap's default list."""

import pytest

from swapgate.core.addresses import Address
from swapgate.v1 import discovery_pb2, operation_pb2, order_pb2, swap_pb2, trade_pb2, wallet_pb2
from swapgate_devnet import start_devnet
from tests.harness.cross_chain import cross, cross_stack  # noqa: F401
from tests.harness.mcp_host import connected
from tests.harness.new_owner import new_owner
from tests.harness.real_token_list import real_token_list
from tests.harness.stack import refused
from tests.router.venues.cross_chain import crossings

ELON = Address("0x761d38e5ddf6ccf6cf7c55759d5210750b5d60f3")
BUY = {"chain": "ethereum", "amount": "100", "token_in": "USDC", "token_out": "DOGE"}
SELL = BUY | {"token_in": "DOGE", "token_out": "USDC"}
DOGE = {"chain": "ethereum", "token": "DOGE"}
BATCH = [{"token": "USDC", "amount": "1"}, {"token": "DOGE", "amount": "1"}]


@pytest.fixture(scope="module")
def owner():
    """ELON has a pool, so only its name stands between DOGE and a quote."""
    with start_devnet(chain_id=1, block_time=1) as ethereum:
        elon = ethereum.deploy_token("ELON", name="Dogelon Mars", at=ELON)
        ethereum.create_pool(2, elon, 10**30, ethereum.tokens["USDC"], 10**12)
        ethereum.token_list = real_token_list()
        with new_owner(ethereum) as running:
            yield running


@pytest.mark.parametrize(
    ("rpc", "asked"),
    [
        ("GetQuote", trade_pb2.GetQuoteRequest(**BUY)),
        ("GetQuote", trade_pb2.GetQuoteRequest(**SELL)),
        ("WatchQuote", swap_pb2.WatchQuoteRequest(**BUY)),
        ("BuildSwap", swap_pb2.BuildSwapRequest(**BUY)),
        ("ExecuteSwap", swap_pb2.ExecuteSwapRequest(**BUY)),
        ("ExecuteSwap", swap_pb2.ExecuteSwapRequest(**SELL)),
        ("SubmitUniswapXOrder", order_pb2.SubmitUniswapXOrderRequest(**BUY)),
        ("ApproveToken", wallet_pb2.ApproveTokenRequest(**DOGE)),
        ("SignPermit2", wallet_pb2.SignPermit2Request(**DOGE, amount="1")),
        ("BatchPermit2", wallet_pb2.BatchPermit2Request(chain="ethereum", tokens=BATCH)),
    ],
)
def test_no_quote_or_write_takes_doge_for_elon_even_after_a_look_up(owner, rpc, asked):
    assert owner.router.CheckAllowance(wallet_pb2.CheckAllowanceRequest(**DOGE)).token.symbol == "ELON"
    with refused("TOKEN_NOT_FOUND") as caught:
        reply = getattr(owner.router, rpc)(asked)
        next(reply)
    assert [token.address.lower() for token in caught.detail.suggestions] == [ELON]
    assert "ELON (Dogelon Mars" in caught.message
    assert not owner.router.ListOperations(operation_pb2.ListOperationsRequest()).operations


def test_the_suggested_token_is_quoted_and_cannot_be_renamed_beside_its_quote_id(owner):
    quote = owner.router.GetQuote(trade_pb2.GetQuoteRequest(**BUY | {"token_out": "dogelon mars"}))
    assert (quote.token_out.address.lower(), list(quote.warnings)) == (ELON, [])
    with refused("TOKEN_NOT_FOUND"):
        owner.router.ExecuteSwap(swap_pb2.ExecuteSwapRequest(quote_id=quote.quote_id, token_out="DOGE"))


def test_a_part_of_several_names_suggests_them(owner):
    with refused("TOKEN_NOT_FOUND") as caught:
        owner.router.GetQuote(trade_pb2.GetQuoteRequest(**BUY | {"token_out": "BTC"}))
    assert {"WBTC", "cbBTC"} <= {token.symbol for token in caught.detail.suggestions}


@pytest.mark.parametrize("query", ["DOGE", "ELON"])
def test_a_look_up_says_when_it_took_a_substring(owner, query):
    on, partial = {"chain": "ethereum"}, query == "DOGE"
    resolved = owner.discovery.ResolveToken(discovery_pb2.ResolveTokenRequest(**on, query=query))
    assert (resolved.token.symbol, resolved.by_substring) == ("ELON", partial)
    for reply in (
        resolved,
        owner.discovery.ListPools(discovery_pb2.ListPoolsRequest(**on, token=query)),
        owner.router.GetBalances(wallet_pb2.GetBalancesRequest(**on, tokens=["USDC", query])),
        owner.router.CheckAllowance(wallet_pb2.CheckAllowanceRequest(**on, token=query)),
    ):
        assert ["only part of the symbol or name of ELON" in each for each in reply.warnings] == [
            True
        ] * partial


def test_the_commands_say_so(owner):
    for arguments in (("find", "DOGE", "--resolve"), ("pools", "DOGE"), ("balances", "DOGE")):
        done = owner.cli(*arguments)
        assert (done.returncode, done.stderr.count("warning: No token on ethereum is called")) == (0, 1)
    assert "substring" in owner.cli("find", "DOGE").stdout
    assert owner.cli("swap", 100, "USDC", "DOGE").stderr.startswith("error: TOKEN_NOT_FOUND")


async def test_the_mcp_tools_say_so(owner):
    async with connected(owner.home) as host:
        assert "ELON" in (await host.call("check_allowance", **DOGE))["warnings"][0]
        refusal = await host.refused("TOKEN_NOT_FOUND", "get_quote", **BUY)
    assert [token["symbol"] for token in refusal["suggestions"]] == ["ELON"]


def test_an_intent_takes_a_substring_on_neither_chain(cross):  # noqa: F811
    with cross_stack(cross) as stack:
        for side in ("token_in", "token_out"):
            with refused("TOKEN_NOT_FOUND") as caught:
                crossings.submit(stack, **{side: "stablecoin"})
            assert [token.symbol for token in caught.detail.suggestions] == ["DAI"]
