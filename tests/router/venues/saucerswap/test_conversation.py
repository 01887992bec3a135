"""An agent's whole conversation, on a network as mainnet is reported to be."""

from decimal import Decimal

from tests.harness.hedera import HederaStack, hedera  # noqa: F401
from tests.harness.mcp_host import connected

USDC = "0.0.456858"


async def test_the_agents_conversation_with_no_key_and_the_filter_on(hedera):  # noqa: F811
    hedera.mirror.reject_quoter()
    hedera.mirror.lag = 1
    with HederaStack(hedera, chain={"saucerswap_api_key": None, "poll_seconds": None}) as stack:
        async with connected(stack.home, "--tools", "saucerswap") as host:
            listed = await host.call("list_saucerswap_tokens_tool")
            assert {"HBAR", "USDC", "SAUCE", "HBARX", "XSAUCE"} <= {
                each["symbol"] for each in listed["tokens"]
            }
            error = await host.refused("AMBIGUOUS_TOKEN", "list_saucerswap_pools_tool", token="USD Coin")
            depths = {each["hedera_id"]: float(each["liquidity_usd"]) for each in error["candidates"]}
            assert depths.keys() == {USDC, "0.0.1055459"}
            assert depths[USDC] > depths["0.0.1055459"] > 0
            pools = await host.call("list_saucerswap_pools_tool", token=USDC)
            assert "HBAR" in [each["symbol"] for each in pools["counterparts"]]
            quote = await host.call("get_swap_quote_v2_tool", tokenIn="HBAR", tokenOut=USDC, amountIn=100)
            before = hedera.balance("USDC", hedera.wallet)
            swap = await host.call("swap_v2_tool", quoteId=quote["quote_id"])
    assert swap["status"] == "success"
    assert hedera.balance("USDC", hedera.wallet) - before == Decimal(quote["amount_out"]) * 10**6
    assert not hedera.api.requests
