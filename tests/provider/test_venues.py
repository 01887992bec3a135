"""Every venue from end to end, on two chains that are each behind a free tier's provider.

The scenarios run side by side on one stack, and each test waits for its own. So they share no token that one
of them measures, and each has the fillers fill only what is its own. PROVIDER_SEED and
PROVIDER_CONFIRMATIONS in the environment vary the run.
"""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from swapgate.protocols import erc20
from swapgate.protocols.abi import Call, from_hex
from swapgate.v1 import signer_admin_pb2, swap_pb2, wallet_pb2
from swapgate_devnet import start_devnet
from swapgate_devnet.hosted import start_cross_chain
from swapgate_devnet.provider import FREE_TIER, start_provider
from tests.harness.cross_chain import cross_stack
from tests.harness.stack import wait_for
from tests.harness.trading import EXACT_OUT, balances, ended, new_id, status, swap
from tests.router.api import test_allowances as allowances
from tests.router.api.test_claims import earning_position
from tests.router.venues.cross_chain import crossings
from tests.router.venues.cross_chain.test_mishaps import deposit_of
from tests.router.venues.trading_api import trades
from tests.router.venues.trading_api.trades import raw

SEED = int(os.environ.get("PROVIDER_SEED", "1"))
CONFIRMATIONS = int(os.environ.get("PROVIDER_CONFIRMATIONS", "1"))
CALLER = "0x" + "ca" * 20
SCENARIOS = {}


def scenario(run):
    SCENARIOS[run.__name__] = run
    return run


@pytest.fixture(scope="module")
def outcomes(request):
    with (
        start_devnet(block_time=1) as near,
        start_devnet(31338, block_time=1) as far,
        start_cross_chain(near, far) as cross,
    ):
        far.mine(50)  # so that one chain's block number is never taken for the other's
        cross.hosted.api.requests_per_second = cross.hosted.order_service.requests_per_second = None
        cross.hosted.filler.stop()
        cross.filler.stop()
        cross.bridges.via, cross.hosted.quotes.prefer_orders = "USDT", False
        trades.let_api_win(cross.hosted)
        earning_position(far, 3, "WBTC", "WETH")
        wbtc = near.tokens["WBTC"].address  # an order of a few seconds has no time for an approval
        near.send(near.wallet, erc20.APPROVE.call(wbtc, near.chain.contracts.permit2, 10**8))
        far.mint(far.tokens["USDC"].address, CALLER, 40 * 10**6)
        depth = {"confirmations": CONFIRMATIONS}
        settings = {
            "chains": {"devnet": depth, "devnet-b": depth},
            "router": {"trading_api_patience_seconds": 30},
        }
        with (
            start_provider(near.rpc_url, FREE_TIER, seed=SEED) as provider,
            start_provider(far.rpc_url, FREE_TIER, seed=SEED + 1) as provider_b,
            cross_stack(
                cross,
                trading_api=True,
                providers=[provider],
                providers_b=[provider_b],
                settings=settings,
                limits={"approval_above_usd": 5000},
            ) as stack,
            ThreadPoolExecutor(len(SCENARIOS)) as pool,
        ):
            stack.cross = cross
            chosen = [
                item.callspec.params["name"]
                for item in request.session.items
                if item.module is request.module
            ]
            yield {name: pool.submit(SCENARIOS[name], stack) for name in chosen}


def patiently(look):
    """A status call reads the chain, and the provider's requests are for all the scenarios."""
    return wait_for(lambda: look() or time.sleep(0.5), timeout=120)


def held(stack, symbol, chain="devnet"):
    request = wallet_pb2.GetBalancesRequest(chain=chain, tokens=[symbol])
    return raw(stack.router.GetBalances(request, timeout=60).balances[0].token)


@scenario
def exact_output_for_the_native_coin(stack):
    (before,) = balances(stack.devnet, "DAI")
    reply = swap(stack, "30", "ETH", "DAI", trade_type=EXACT_OUT, routing_preference="ROUTING_PREFERENCE_V3")
    assert (status(reply), balances(stack.devnet, "DAI")) == ("SUCCESS", [before + 30 * 10**18])


@scenario
def wrap_and_unwrap(stack):
    for pair in (("ETH", "WETH"), ("WETH", "ETH")):
        reply = swap(stack, "0.1", *pair, chain="devnet-b")
        assert (status(reply), raw(reply.token_out)) == ("SUCCESS", 10**17)


@scenario
def the_trading_apis_route(stack):
    reply = swap(stack, "100", "USDC", "ETH")
    assert (status(reply), reply.source, reply.gasless) == ("SUCCESS", trades.API, False), reply.source_note


@scenario
def a_trade_that_the_owner_approves(stack):
    waiting = swap(stack, "2", "ETH", "USDC", request_id=(key := new_id()))
    assert status(waiting) == "AWAITING_APPROVAL"
    stack.admin.Approve(signer_admin_pb2.ApproveRequest(id=waiting.approval_id))
    assert status(ended(stack, key)) == "SUCCESS"


@scenario
def an_order_that_is_filled(stack):
    (before,), placed = balances(stack.devnet, "WBTC"), trades.submit(stack, "500", "USDC", "WBTC")
    assert trades.order_status(stack, placed.order_id) == "OPEN"
    receipt = stack.cross.hosted.filler.fill(placed.order_id)
    fill = patiently(lambda: (found := trades.standing(stack, placed.order_id)).fill_tx_hash and found)
    assert (fill.fill_tx_hash, held(stack, "WBTC")) == (
        receipt["transactionHash"],
        before + raw(fill.amount_out),
    )
    assert status(trades.end_of(stack, placed.operation_id)) == "SUCCESS"


@scenario
def an_order_that_expires(stack):
    placed = trades.submit(stack, "0.005", "WBTC", "USDC", decay_end_seconds=25)
    assert status(trades.end_of(stack, placed.operation_id)) == "EXPIRED"
    assert trades.order_status(stack, placed.order_id) == "EXPIRED"


@scenario
def an_order_that_is_cancelled(stack):
    placed = trades.submit(stack, "300", decay_end_seconds=200)
    assert status(trades.cancel(stack, placed.operation_id)) == "CANCELLED"
    assert trades.order_status(stack, placed.order_id) == "CANCELLED"


def crossed(path, token_out, amount, moves, stack):
    cross, reply = stack.cross, crossings.submit(stack, path, token_out, amount)
    fill = cross.filler.fill(deposit_of(cross.devnet, reply))
    end = crossings.outcome(stack, reply.intent_id)
    assert (crossings.standing(end), end.fill_tx_hash) == (("FILLED", "SUCCESS"), fill["transactionHash"])
    assert crossings.trades(end) == [(move, "DONE") for move in moves.split()]


SCENARIOS |= {
    "an_intent_by_erc7683": partial(crossed, crossings.ORDER, "USDC", "110", "deposit fill"),
    "an_intent_by_across": partial(crossed, crossings.ACROSS, "WETH", "120", "swap deposit fill"),
    "an_intent_by_a_plan": partial(crossed, crossings.API, "DAI", "130", "swap deposit fill swap"),
}


@scenario
def an_intent_by_open_intents(stack):
    reply = crossings.submit(stack, crossings.ESCROW, "USDC", "140")
    end = crossings.outcome(stack, reply.intent_id)
    assert (crossings.standing(end), raw(end.token_out)) == (("FILLED", "SUCCESS"), 139_860_000)
    assert crossings.trades(end) == [("deposit", "DONE"), ("fill", "DONE")] and end.fill_tx_hash


@scenario
def an_intent_that_is_refunded(stack):
    cross, ends = stack.cross, {"source_chain": "devnet-b", "destination_chain": "devnet"}
    reply = crossings.submit(stack, crossings.ACROSS, "ETH", "0.05", "ETH", fill_deadline_seconds=25, **ends)
    assert crossings.standing(crossings.outcome(stack, reply.intent_id))[0] == "EXPIRED"
    refund = cross.filler.refund(deposit_of(cross.devnet_b, reply))
    assert (
        patiently(lambda: crossings.look(stack, reply.intent_id).refund_tx_hash) == refund["transactionHash"]
    )


@scenario
def allowances_and_a_permit(stack):
    for amount, expected in (("7", "7"), ("0", "0")):
        assert status(allowances.approve(stack, "DAI", amount)) == "SUCCESS"
        assert allowances.check(stack, "DAI").allowance_human == expected
    allowances.submit(stack.devnet, allowances.sign(stack, "DAI"))


@scenario
def a_claim_of_fees(stack):
    request = partial(wallet_pb2.ClaimLpRewardsRequest, chain="devnet-b")
    reply = stack.router.ClaimLpRewards(request(), timeout=120)
    (position,) = reply.positions
    assert status(reply) == "SUCCESS" and raw(position.token0) and raw(position.token1)
    assert stack.router.ClaimLpRewards(request(dry_run=True), timeout=120).positions == []


@scenario
def a_swap_that_the_caller_signs(stack):
    devnet, sender = stack.cross.devnet_b, CALLER
    trade = {"chain": "devnet-b", "token_in": "USDC", "token_out": "WETH", "amount": "40"}
    built = stack.router.BuildSwap(swap_pb2.BuildSwapRequest(**trade, sender=sender), timeout=60)
    for tx in built.transactions:
        devnet.send(sender, Call(tx.to.lower(), from_hex(tx.data), int(tx.value)))
    assert balances(devnet, "USDC", owner=sender) == [0]


@pytest.mark.parametrize("name", SCENARIOS)
def test_venue(outcomes, name):
    outcomes[name].result()
