"""Each of the seven checks refuses alone, beside a twin that passes, and nothing is signed or sent."""

import threading
from contextlib import contextmanager

import pytest

from swapgate.protocols import erc20
from swapgate.protocols.abi import MAX_UINT256
from swapgate.v1 import operation_pb2, signer_admin_pb2, wallet_pb2
from swapgate_devnet.compiler import compile_solidity
from tests.harness.faults import once
from tests.harness.proxy import FaultProxy, HttpReply, RpcError
from tests.harness.signer_tap import WatchedStack
from tests.harness.stack import refused
from tests.harness.stand_ins import delegated, token_as
from tests.harness.trading import (
    EXACT_OUT,
    balances,
    forget_allowances,
    new_id,
    no_mining,
    operation,
    quote,
    replayed,
    settled_quote,
    start_swap,
    status,
    steps,
    swap,
)

ONLY_V2 = {"routing_preference": "ROUTING_PREFERENCE_V2"}
ELSEWHERE = "0x90f79bf6eb2c4f870365e785982e1f101e93b906"


@pytest.fixture(scope="module")
def stack(devnet):
    """Discovery has a proxy of its own, so that a test can hold the mirror back."""
    tokens = devnet.tokens
    tokens["THIN"] = devnet.deploy_token("THIN")
    devnet.create_pool(2, tokens["THIN"], 1000 * 10**18, tokens["USDC"], 1000 * 10**6)
    with (
        FaultProxy(devnet.rpc_url) as mirror_proxy,
        WatchedStack(
            devnet, allow={tokens["TAX"]: 1, tokens["THIN"]: 1}, rpc_url={"discovery": mirror_proxy.url}
        ) as services,
    ):
        services.mirror_proxy = mirror_proxy
        yield services


@pytest.fixture(autouse=True)
def fresh_wallet(stack, devnet):
    """With no allowance, a refusal has an approval and a permit to hold back too."""
    stack.reset()
    forget_allowances(devnet, "USDC")


@contextmanager
def refused_untouched(stack, code):
    nonce = stack.devnet.rpc("eth_getTransactionCount", stack.wallet, "pending")
    stack.tap.calls.clear()
    with refused(code) as caught:
        yield caught
    found = stack.router.GetOperation(
        operation_pb2.GetOperationRequest(operation_id=caught.detail.operation_id)
    )
    assert (status(found.operation), found.operation.error_code, found.operation.steps) == (
        "REFUSED",
        code,
        [],
    )
    assert stack.tap.signing_calls() == []
    assert stack.devnet.rpc("eth_getTransactionCount", stack.wallet, "pending") == nonce


@contextmanager
def limits(stack, **values):
    before = {key: stack._policy["limits"].get(key) for key in values}
    for each in (values, before):
        stack.edit_policy({"limits": each})
        stack.admin.ReloadPolicy(signer_admin_pb2.ReloadPolicyRequest())
        if each is values:
            yield


@contextmanager
def mirror_held_back(stack):
    """The mirror's node goes on showing the present block, whatever is mined."""
    head = hex(stack.devnet.block_number())
    settled_quote(stack)

    def hold_back(request):
        request.params[:] = [head if each == "latest" else each for each in request.params]

    stack.mirror_proxy.hook = hold_back
    try:
        yield
    finally:
        stack.mirror_proxy.hook = None


@pytest.fixture(params=["eth_simulateV1", "eth_call"])
def simulation(request, stack):
    """Runs a test on a node with eth_simulateV1, and on one without."""
    if request.param == "eth_call":
        missing = RpcError(-32601, "the method eth_simulateV1 does not exist/is not available")
        stack.proxy.hook = lambda call: missing if call.method == "eth_simulateV1" else None
    yield
    overrides = [call for call in stack.proxy.requests if call.method == "eth_call" and len(call.params) == 3]
    assert bool(overrides) == (request.param == "eth_call")
    if overrides:
        stack.restart("router")  # it remembers that the method is missing


def test_token_allowlist(stack):
    with refused_untouched(stack, "SAFETY_TOKEN_NOT_ALLOWED") as caught:
        swap(stack, "10", "USDC", "NORET")
    assert stack.devnet.tokens["NORET"].address in caught.message.lower()
    assert swap(stack, "10", "USDC", "DAI").safety_checks.token_allowlist_passed


def test_spending_limit(stack):
    with refused_untouched(stack, "SAFETY_SPENDING_LIMIT_EXCEEDED") as caught:
        swap(stack, "50000.01", "USDC", "DAI")
    assert caught.detail.limit == "50000"
    assert swap(stack, "50000", "USDC", "DAI").safety_checks.spending_limit_passed


def test_rate_limit(stack):
    budgets = stack.router.GetLimits(wallet_pb2.GetLimitsRequest()).budgets
    used = next(int(budget.used) for budget in budgets if budget.name == "trades_per_hour")
    with limits(stack, trades_per_hour=used + 1):
        assert swap(stack, "0.01", "ETH", "USDC").safety_checks.rate_limit_passed
        with refused_untouched(stack, "SAFETY_RATE_LIMIT_EXCEEDED"):
            swap(stack)


def test_balance(stack, devnet):
    usdc, (held,) = devnet.tokens["USDC"], balances(devnet, "USDC")
    devnet.send(devnet.wallet, erc20.TRANSFER.call(usdc.address, ELSEWHERE, held - 100 * 10**6))
    with refused_untouched(stack, "SAFETY_INSUFFICIENT_BALANCE") as caught:
        swap(stack, "100.000001")
    assert "Add 0.000001 USDC" in caught.message
    assert swap(stack, "40").safety_checks.balance_check_passed

    with no_mining(devnet):
        first, _, _ = start_swap(stack, "40")
        with refused_untouched(stack, "SAFETY_INSUFFICIENT_BALANCE") as caught:
            swap(stack, "21")
        devnet.mine()
    assert "40 USDC for operations in flight" in caught.message
    assert status(first.result()) == status(swap(stack, "20")) == "SUCCESS"
    devnet.mint(usdc, devnet.wallet, held)


def test_a_swap_that_is_mined_while_the_balance_is_read_still_counts(stack, devnet):
    (held,), asked, mined = balances(devnet, "ETH"), threading.Event(), threading.Event()
    devnet.rpc("anvil_setBalance", devnet.wallet, hex(15 * 10**17))

    def mine_after_the_balance(request):
        is_count = request.method == "eth_getTransactionCount" and "latest" in request.params
        if is_count and asked.wait(0.3):  # one that comes beside the balance is answered from the next block
            mined.wait(60)
        elif request.method == "eth_call" and not asked.is_set():
            asked.set()
            reply = request.forward()
            devnet.mine()
            mined.set()
            return reply
        return None

    with no_mining(devnet):
        first, _, _ = start_swap(stack, "1", "ETH", "USDC")
        stack.proxy.hook = mine_after_the_balance
        with refused_untouched(stack, "SAFETY_INSUFFICIENT_BALANCE") as caught:
            swap(stack, "0.499", "ETH", "USDC")  # it can be paid, but only out of the gas reserve
    assert "holds 1.5 ETH" in caught.message and "for operations in flight" in caught.message
    assert status(first.result()) == "SUCCESS"
    devnet.rpc("anvil_setBalance", devnet.wallet, hex(held))


def test_balance_keeps_a_gas_reserve(stack, devnet):
    (held,) = balances(devnet, "ETH")
    devnet.rpc("anvil_setBalance", devnet.wallet, hex(10**18))
    with refused_untouched(stack, "SAFETY_INSUFFICIENT_BALANCE") as caught:
        swap(stack, "0.999", "ETH", "USDC")
    assert "gas reserve for 5 swaps" in caught.message
    reply = swap(stack, "max", "ETH", "USDC")
    assert 5 * int(reply.gas_cost.amount_raw) < balances(devnet, "ETH")[0] < 10**16
    devnet.rpc("anvil_setBalance", devnet.wallet, hex(held))


def test_slippage(stack):
    with refused_untouched(stack, "SAFETY_SLIPPAGE_TOO_HIGH"):
        swap(stack, slippage_bps=101)
    assert swap(stack, slippage_bps=100).safety_checks.slippage_guard_passed


def test_price_impact_of_a_dust_pool(stack, devnet):
    thin = devnet.tokens["THIN"].address
    for amount in ("35", "500"):  # the second breaks the loss limit too
        with refused_untouched(stack, "SAFETY_SLIPPAGE_TOO_HIGH") as caught:
            swap(stack, amount, "USDC", thin)
        assert "price impact" in caught.message
    assert status(swap(stack, "25", "USDC", thin)) == "SUCCESS"


def test_a_fresh_wallets_first_swaps_are_simulated(stack, simulation):
    for trade in (("500", "USDC", "ETH"), ("0.1", "ETH", "USDC")):
        assert swap(stack, *trade).safety_checks.simulation_passed


def test_simulation_diverges_when_the_price_moves_either_way(stack, devnet, simulation):
    pool, usdc, weth = devnet.pool(2, "USDC", "WETH"), devnet.tokens["USDC"], devnet.tokens["WETH"]
    for token in (usdc, weth):
        with mirror_held_back(stack):
            devnet.swap(pool, token, devnet.balance(token, pool.id) // 100)
            with refused_untouched(stack, "SAFETY_SIMULATION_DIVERGED") as caught:
                swap(stack, **ONLY_V2)
        assert ("has moved" if token is usdc else "% apart") in caught.message
    settled_quote(stack)
    assert status(swap(stack, **ONLY_V2)) == "SUCCESS"


@pytest.mark.parametrize("pair", [("TAX", "USDC"), ("USDC", "TAX")])
def test_a_tax_that_the_node_cannot_measure_is_named_by_the_simulation(stack, pair):
    stack.restart("router")
    stack.proxy.hook = lambda call: (
        RpcError(-32602, "too many") if call.method == "eth_call" and call.params[2:] else None
    )
    for fields in ({}, {"trade_type": EXACT_OUT}):
        with refused_untouched(stack, "SAFETY_SIMULATION_DIVERGED") as caught:
            swap(stack, "100", *pair, **fields)
        assert "TAX has a transfer tax of 2%" in caught.message


def test_a_tax_above_the_limit_is_refused_without_simulate_v1_behind_an_http_error(stack):
    stack.proxy.hook = lambda call: HttpReply(403, b"Forbidden") if call.method == "eth_simulateV1" else None
    with refused_untouched(stack, "SAFETY_TAX_TOO_HIGH") as caught:
        swap(stack, "100", "USDC", "TAX")
    assert (caught.facts["purchase_tax_percent"], caught.facts["limit"]) == ("2", "100")
    stack.restart("router")


FROZEN = """
pragma solidity 0.8.26;
contract Frozen {
    function balanceOf(address) external pure returns (uint256) { return 1e30; }
    function allowance(address, address) external pure returns (uint256) { return 0; }
    function approve(address, uint256) external pure { revert("frozen\\x1b[2J"); }
}
"""


def test_simulation_fails_when_a_token_reverts(stack, devnet, simulation):
    dai = devnet.tokens["DAI"].address
    quote(stack, "10", "DAI", "USDC")
    code, frozen = devnet.rpc("eth_getCode", dai, "latest"), devnet.deploy(compile_solidity(FROZEN)["Frozen"])
    devnet.rpc("anvil_setCode", dai, devnet.rpc("eth_getCode", frozen, "latest"))
    with refused_untouched(stack, "SAFETY_SIMULATION_FAILED") as caught:
        swap(stack, "10", "DAI", "USDC")
    devnet.rpc("anvil_setCode", dai, code)
    assert "The approval reverted in simulation: the contract says 'frozen[2J'" in caught.message
    assert status(swap(stack, "10", "DAI", "USDC")) == "SUCCESS"


def test_a_delegated_wallet_grants_its_allowance_by_a_transaction(stack, devnet):
    """Permit2 would ask its code about a permit's signature, and this code knows nothing of that."""
    with delegated(devnet, "TakesCoins"):
        for names in (["approval", "approval", "swap"], ["swap"]):
            swap(stack, "10", "USDC", "ETH", request_id=(key := new_id()))
            assert steps(operation(stack, key)) == [(name, "DONE") for name in names]


def test_a_delegated_wallet_that_takes_no_coins(stack, devnet, simulation):
    with delegated(devnet, "TakesNothing"), refused_untouched(stack, "SAFETY_SIMULATION_FAILED") as caught:
        swap(stack, "10", "USDC", "ETH")
    assert "refuses ETH" in caught.message


def test_a_swap_that_needs_more_gas_than_a_transaction_may_have(stack, devnet):
    with (
        token_as(devnet, "USDC", "Repriced", 14_000_000),
        refused_untouched(stack, "SAFETY_SIMULATION_FAILED") as caught,
    ):
        swap(stack, **ONLY_V2)
    assert "that one transaction may have" in caught.message


def test_a_token_that_moves_only_where_gas_is_free_costs_no_revert(stack, devnet):
    swap(stack, **ONLY_V2)
    nonce = devnet.nonce(devnet.wallet)
    with token_as(devnet, "USDC", "OnlyForFree"), refused("SAFETY_SIMULATION_FAILED"):
        swap(stack, **ONLY_V2)
    assert devnet.nonce(devnet.wallet) == nonce


def test_a_deadline_that_ends_before_the_approval_and_the_swap_can_be_mined(devnet):
    with WatchedStack(devnet, chain={"block_seconds": 12}) as slow:
        with refused_untouched(slow, "SAFETY_SIMULATION_FAILED") as caught:
            swap(slow, deadline_seconds=23)
        assert "needs up to 24 s" in caught.message
        assert status(swap(slow, deadline_seconds=24)) == "SUCCESS"


def test_a_passing_fault_does_not_end_the_use_of_simulate_v1(stack):
    stack.proxy.hook = once("eth_simulateV1", lambda request: RpcError(-32603, "internal error"))
    for _ in range(2):
        swap(stack, "0.01", "ETH", "USDC")
    assert stack.proxy.count("eth_simulateV1") == 2


def test_a_skipped_simulation_is_not_reported_as_passed(stack):
    with limits(stack, allow_skip_simulation=True):
        checks = swap(stack, skip_simulation=True).safety_checks
    assert (checks.simulation_passed, checks.balance_check_passed) == (False, True)
    assert stack.proxy.count("eth_simulateV1") == 0


def test_duplicate(stack, devnet):
    devnet.send(
        devnet.wallet,
        erc20.APPROVE.call(devnet.tokens["USDC"].address, devnet.chain.contracts.permit2, MAX_UINT256),
    )
    with no_mining(devnet):
        first, _, _ = start_swap(stack, "500")
        with refused_untouched(stack, "SAFETY_NONCE_CONFLICT") as caught:
            swap(stack, "500.00", "usdc", "weth")
        devnet.mine()
    assert first.result().operation_id in caught.message
    assert swap(stack, "500").safety_checks.nonce_check_passed


def test_a_request_id_returns_the_first_outcome_across_restarts(stack, devnet):
    first, held = swap(stack, request_id=(key := new_id())), balances(devnet, "USDC")
    stack.restart("router")
    stack.reset()
    assert swap(stack, request_id=key) == swap(stack, " 500", "usdc", request_id=key) == replayed(first)
    with refused("SAFETY_NONCE_CONFLICT") as caught:
        swap(stack, "501", request_id=key)
    assert caught.detail.operation_id == first.operation_id
    assert (balances(devnet, "USDC"), stack.tap.calls, stack.proxy.requests) == (held, [], [])


def test_a_refused_id_may_be_tried_again(stack):
    with limits(stack, trade_usd=100), refused("SAFETY_SPENDING_LIMIT_EXCEEDED"):
        swap(stack, request_id=(key := new_id()))
    assert swap(stack, request_id=key).operation_id == operation(stack, key).operation_id
