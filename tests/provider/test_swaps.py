"""Swaps behind a provider that is slow, throttles and lags."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from swapgate.protocols import erc20
from swapgate.v1 import wallet_pb2
from tests.harness.trading import balances, status, swap


@pytest.mark.long
def test_twenty_swaps_at_once_all_succeed_and_few_requests_are_throttled(stack, devnet, provider):
    began, (before,) = time.monotonic(), balances(devnet, "USDC")
    with ThreadPoolExecutor(20) as pool:
        replies = list(pool.map(lambda n: swap(stack, "100", request_id=f"burst-{n}"), range(20)))
    requests = provider.since(began)
    assert [status(reply) for reply in replies] == ["SUCCESS"] * 20
    assert balances(devnet, "USDC") == [before - 2000 * 10**6]
    assert sum(request.throttled for request in requests) < len(requests) / 20


@pytest.mark.long
def test_balances_and_max_just_after_a_purchase_include_it(stack, devnet):
    def held(_):
        request = wallet_pb2.GetBalancesRequest(chain="devnet", tokens=["WETH"])
        return int(stack.router.GetBalances(request, timeout=60).balances[0].token.amount_raw)

    weth = devnet.tokens["WETH"].address
    devnet.send(devnet.wallet, erc20.TRANSFER.call(weth, "0x" + "11" * 20, *balances(devnet, "WETH")))
    time.sleep(4)  # until every backend counts that nonce
    bought = int(swap(stack, "500", "USDC", "WETH").token_out.amount_raw)
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(held, range(8))) == [bought] * 8
    more = int(swap(stack, "500", "USDC", "WETH").token_out.amount_raw)
    assert int(swap(stack, "max", "WETH", "USDC").token_in.amount_raw) == bought + more
    assert balances(devnet, "WETH") == [0]
