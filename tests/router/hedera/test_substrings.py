"""On Hedera a part of a token's name is quoted, and never traded."""

import pytest

from swapgate.v1 import swap_pb2, trade_pb2, wallet_pb2
from tests.harness.hedera import HederaStack, hedera  # noqa: F401
from tests.harness.mcp_host import connected
from tests.harness.stack import refused

BUY = {"chain": "hedera-devnet", "amount": "100", "token_in": "HBAR", "token_out": "barx"}
WARNING = "only part of the symbol or name of HBARX"


@pytest.fixture(scope="module")
def stack(hedera):  # noqa: F811
    with HederaStack(hedera) as services:
        yield services


def test_the_quote_warns_and_only_the_whole_symbol_trades(stack):
    partial = stack.router.GetQuote(trade_pb2.GetQuoteRequest(**BUY))
    whole = stack.router.GetQuote(trade_pb2.GetQuoteRequest(**BUY | {"token_out": "hbarx"}))
    assert (partial.token_out, list(whole.warnings)) == (whole.token_out, [])
    watch = stack.router.WatchQuote(swap_pb2.WatchQuoteRequest(**BUY))
    allowance = stack.router.CheckAllowance(
        wallet_pb2.CheckAllowanceRequest(chain=BUY["chain"], token="barx")
    )
    for reply in (partial, next(watch), allowance):
        assert [WARNING in each for each in reply.warnings] == [True]
    watch.cancel()

    for write, asked in (
        (stack.router.ExecuteSwap, swap_pb2.ExecuteSwapRequest(quote_id=partial.quote_id)),
        (stack.router.ExecuteSwap, swap_pb2.ExecuteSwapRequest(**BUY)),
        (
            stack.router.ApproveToken,
            wallet_pb2.ApproveTokenRequest(chain=BUY["chain"], token="barx", amount="1"),
        ),
    ):
        with refused("TOKEN_NOT_FOUND") as caught:
            write(asked)
        assert [token.symbol for token in caught.detail.suggestions] == ["HBARX"]
    assert stack.hedera.records == []
    swap = stack.router.ExecuteSwap(swap_pb2.ExecuteSwapRequest(quote_id=whole.quote_id))
    assert stack.hedera.balance("HBARX", stack.account) == int(swap.token_out.amount_raw) > 0


async def test_the_command_and_the_mcp_tool_pass_the_warning_on(stack):
    assert WARNING in stack.cli("quote", 100, "HBAR", "barx").stderr
    async with connected(stack.home, "--tools", "saucerswap") as host:
        quote = await host.call("get_swap_quote_v2_tool", tokenIn="HBAR", tokenOut="barx", amountIn="100")
    assert WARNING in quote["warnings"][0]
