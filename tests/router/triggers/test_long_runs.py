"""Triggers in real time, which `make triggers` runs."""

import asyncio
import os
import random
import time
from collections import Counter
from contextlib import ExitStack
from functools import partial

import pytest

from swapgate.client import Client
from swapgate.v1 import trigger_pb2 as pb
from swapgate.v1.signer_admin_pb2 import ApproveRequest
from swapgate_devnet import start_devnet
from tests.harness.fleet import Fleet
from tests.harness.hedera import HederaStack, hedera, pass_time  # noqa: F401
from tests.harness.market_moves import move_market, move_pool
from tests.harness.mcp_host import connected
from tests.harness.new_owner import new_owner
from tests.harness.proxy import FaultProxy
from tests.harness.stack import Stack, wait_for
from tests.harness.trading import no_mining

RUNS = int(os.environ.get("TRIGGER_RUNS", "0"))
PAIRS = [
    *(("WETH", stable) for stable in ("USDC", "USDT", "DAI")),
    *(("WBTC", other) for other in ("USDC", "USDT", "DAI", "WETH")),
    *(("DAI", "USDC"), ("USDT", "USDC"), ("DAI", "USDT")),
]

pytestmark = [pytest.mark.skipif(not RUNS, reason="`make triggers` runs it"), pytest.mark.timeout(900)]


def all_done(client):
    time.sleep(0.2)
    return not client.list_triggers().triggers


def test_a_stop_loss_from_a_process_that_has_ended_sells_within_three_minutes_of_a_fall():
    async def make(home):
        async with connected(home) as host:
            sale = {"chain": "ethereum", "token_in": "WETH", "token_out": "USDC", "amount": "max"}
            await host.call("create_trigger", **sale, price_below=2850)

    with start_devnet(chain_id=1, block_time=1) as chain, new_owner(chain) as owner:
        weth = chain.tokens["WETH"]
        chain.mint(weth, owner.wallet, 3 * 10**17)
        with Client.from_home(owner.home) as client:
            client.get_limits()
            asyncio.run(make(owner.home))
            move_market(chain, "WETH", 0.91)  # the feed stays where it was
            fell_at = time.monotonic()
            wait_for(lambda: all_done(client), "the sale", timeout=180)
            seconds = time.monotonic() - fell_at
            (trigger,) = client.list_triggers(include_ended=True).triggers
            statuses = Counter(each.status for each in client.list_operations().operations)
        approvals = owner.cli("approvals").stdout.count("(pending)")
        print(f"sold after {seconds:.0f} s and {statuses.total() - 1} refusals; {approvals} approvals")
        assert (trigger.status, trigger.times_fired) == (pb.TRIGGER_STATUS_DONE, 1)
        assert chain.balance(weth, owner.wallet) == 0


def test_two_routers_that_are_killed_at_random_fire_each_trigger_as_often_as_it_says(devnet):
    usdc = devnet.tokens["USDC"]
    with Fleet(partial(Stack, devnet, limits={"trades_per_hour": 1000})) as fleet, ExitStack() as opened:
        clients = [opened.enter_context(Client.from_home(host.home)) for host in fleet.hosts]
        for seed in range(RUNS):
            dice, before = random.Random(seed), devnet.balance(usdc, devnet.wallet)
            plans = {10**place: dice.randint(4, 9) for place in range(3)}  # each has a digit of the sum spent
            for amount, times in plans.items():
                trade = {"chain": "devnet", "token_in": "USDC", "token_out": "WETH", "amount": amount}
                dice.choice(clients).create_trigger(**trade, every_seconds=dice.randint(1, 3), times=times)
            kills = 0
            while fleet.journal("SELECT id FROM triggers WHERE live"):
                time.sleep(dice.uniform(0.1, 2.5))
                dice.choice(fleet.hosts).restart("router")
                kills += 1
            spent = sum(amount * times for amount, times in plans.items())
            print(f"seed {seed}: {sum(plans.values())} firings, {kills} kills")
            assert before - devnet.balance(usdc, devnet.wallet) == spent * 10**6


def test_100_triggers_on_10_pairs_ask_the_node_no_more_than_10_watches(devnet):
    def requests():
        time.sleep(4)
        proxy.clear()
        for _ in range(10):
            devnet.swap(devnet.pool(3, "WETH", "USDC"), devnet.tokens["USDC"].address, 10**9)
            time.sleep(1)
        return len(proxy.requests)

    with (
        FaultProxy(devnet.rpc_url) as proxy,
        Stack(devnet, rpc_url=proxy.url, chain={"poll_seconds": 1}) as stack,
        Client.from_home(stack.home) as client,
    ):
        trades = [{"chain": "devnet", "token_in": sold, "token_out": bought} for sold, bought in PAIRS]
        watches = [client.watch_quote(**trade, amount="0.01") for trade in trades]
        for watch in watches:
            next(watch)
        of_watches = requests()
        for watch in watches:
            watch.close()
        made = [
            client.create_trigger(**trade, amount=amount, price_of=trade["token_in"], price_below="0.5")
            for trade in trades
            for amount in (*(f"0.0{n}" for n in range(1, 9)), "$100", "1%")
        ]
        wait_for(lambda: all(each.price_usd for each in client.list_triggers(limit=100).triggers))
        of_triggers = requests()
        for each in made:
            client.cancel_trigger(trigger_id=each.trigger.trigger_id)
        of_none = requests()
    print(f"in 10 blocks: {of_watches} requests for watches, {of_triggers} for triggers, {of_none} for none")
    assert 0 < of_triggers <= of_watches + 3  # a poll may fall on either side of the count's ends
    assert of_none == 0


def test_a_swap_that_reverts_is_followed_by_one_more_and_an_approved_one_counts(devnet):
    usdc, pool = devnet.tokens["USDC"], devnet.pool(3, "WBTC", "WETH")
    trade = {"chain": "devnet", "token_in": "USDC", "token_out": "WBTC", "every_seconds": 1, "times": 1}

    def is_over():
        devnet.mine(8)
        return all_done(client)

    with Stack(devnet, limits={"approval_above_usd": 1000}) as stack, Client.from_home(stack.home) as client:
        before = devnet.balance(usdc, devnet.wallet)
        client.create_trigger(**trade, amount=1500)
        waiting = wait_for(lambda: client.list_operations(status="awaiting_approval").operations)[0]
        stack.admin.Approve(ApproveRequest(id=waiting.approval_id))
        wait_for(is_over, "the approved swap")
        with no_mining(devnet):
            made = client.create_trigger(**trade, amount=100, slippage_bps=1).trigger
            sent = wait_for(lambda: devnet.rpc("txpool_content")["pending"], "the swap")
            ((transaction,),) = (each.values() for each in sent.values())
            raw = devnet.rpc("eth_getRawTransactionByHash", transaction["hash"])
            stack.kill("router")
            devnet.rpc("anvil_dropTransaction", transaction["hash"])
        move_pool(devnet, pool, devnet.tokens["WBTC"], 1.002)
        devnet.rpc("eth_sendRawTransaction", raw)
        stack.start("router")
        wait_for(is_over, "the second attempt", timeout=120)
        ids = [each.request_id for each in client.list_operations(limit=2).operations]
    assert ids == [f"{made.trigger_id}-1-2", f"{made.trigger_id}-1-1"]
    assert before - devnet.balance(usdc, devnet.wallet) == 1600 * 10**6


def test_a_limit_order_and_a_schedule_fire_on_hedera(hedera):  # noqa: F811
    sale = {"chain": hedera.name, "token_in": "HBAR", "token_out": "USDC", "amount": "10"}
    with HederaStack(hedera) as stack, Client.from_home(stack.home) as client:
        client.create_trigger(**sale, price_above="0.01")
        client.create_trigger(**sale | {"amount": "$2"}, every_seconds=1, times=2)

        def is_over():
            pass_time(hedera, 0)
            return all_done(client)

        wait_for(is_over, "both triggers")
        assert [each.times_fired for each in client.list_triggers(include_ended=True).triggers] == [2, 1]
