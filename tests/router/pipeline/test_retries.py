"""Which writes are retries, at one router on SQLite and between two routers on PostgreSQL."""

import asyncio
import itertools
import json
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from types import SimpleNamespace

import pytest

from swapgate.client import AsyncClient, Client, errors, request_id_of
from swapgate.core.request_ids import PROGRAM_KEY, make_up_id
from swapgate.v1 import operation_pb2, signer_admin_pb2
from tests.harness.commands import invoke
from tests.harness.dev import fields
from tests.harness.faults import hashes, pending
from tests.harness.fleet import Fleet
from tests.harness.postgres import DATABASES
from tests.harness.proxy import FaultProxy
from tests.harness.stack import Stack, refused, wait_for
from tests.harness.trading import balances, ended, new_id, no_mining, operation, status, swap, swap_request

AS_PYTHON = [(PROGRAM_KEY, "python")]
AMOUNTS = itertools.count(11)


@pytest.fixture(scope="module", params=DATABASES)
def site(request, devnet):
    """First tries go to the router of `here`, and retries to that of `there`."""
    with ExitStack() as around:
        proxy = around.enter_context(FaultProxy(devnet.rpc_url))

        def make(*services, **options):
            limits, chain = {"approval_above_usd": 1000}, {"bump_after_seconds": 600}
            return Stack(
                devnet, *services, limits=limits, chain=chain, rpc_url={"router": proxy.url}, **options
            )

        if request.param == "sqlite":
            fleet, hosts = None, [around.enter_context(make())] * 2
        else:
            fleet = around.enter_context(Fleet(make))
            hosts = fleet.hosts
            for table in ("claims", "waits"):
                fleet.postpone_expiry(table)
        swap(hosts[0], "1")
        client = around.enter_context(Client.from_home(hosts[1].home))
        yield SimpleNamespace(here=hosts[0], there=hosts[1], client=client, proxy=proxy, fleet=fleet)


class Trade:
    """A swap that no other test makes, with the count of how often the chain has seen it."""

    def __init__(self, devnet, amount):
        self.devnet, self.amount, self.before = devnet, amount, balances(devnet, "USDC")[0]
        self.fields = {"chain": "devnet", "token_in": "USDC", "token_out": "WETH", "amount": str(amount)}

    @property
    def count(self):
        return (self.before - balances(self.devnet, "USDC")[0]) / (self.amount * 10**6)

    def begin(self, host, request_id=None):
        request = swap_request(
            str(self.amount), request_id=make_up_id() if request_id is None else request_id
        )
        call = host.router.ExecuteSwap.future(request, metadata=AS_PYTHON, timeout=120)
        call.request_id = request.request_id
        return call

    def abandon(self, host, request_id=None, ordinal=1):
        """Hang up once the node holds that many transactions."""
        call = self.begin(host, request_id)
        sent(self.devnet, ordinal)
        hang_up(host, call)
        return call.request_id


@pytest.fixture
def trade(site, devnet):
    return Trade(devnet, next(AMOUNTS))


def sent(devnet, count):
    wait_for(lambda: int(devnet.rpc("txpool_status")["pending"], 16) >= count, "the transaction")


def hang_ups(host):
    return host.log("router").count('"code": "CANCELLED"')


def hang_up(host, call):
    before = hang_ups(host)
    call.cancel()
    wait_for(lambda: hang_ups(host) > before, "the router to notice")


@contextmanager
def held_back(devnet):
    with no_mining(devnet):
        yield
    devnet.mine()


def has_operation(host, call):
    return wait_for(lambda: operation(host, call.request_id), "its operation").operation_id


def all_ended(host):
    request = operation_pb2.ListOperationsRequest(status="OPERATION_STATUS_SUBMITTED")
    wait_for(lambda: not host.router.ListOperations(request).operations, "every operation to end")


@pytest.mark.parametrize("first_id", [None, "", "chosen"], ids=["made up", "none", "chosen"])
def test_an_ended_operation_is_taken_over_once(site, devnet, trade, first_id):
    with held_back(devnet):
        trade.abandon(site.here, first_id)
    all_ended(site.there)
    assert (site.client.execute_swap(**trade.fields).replayed, trade.count) == (True, 1)
    assert (site.client.execute_swap(**trade.fields).replayed, trade.count) == (False, 2)


def test_a_write_without_an_id_takes_over_too(site, devnet, trade):
    with held_back(devnet):
        trade.abandon(site.here, "")
    assert (swap(site.there, str(trade.amount)).replayed, trade.count) == (True, 1)
    assert (swap(site.there, str(trade.amount)).replayed, trade.count) == (False, 2)


def test_a_chosen_id_and_other_content_take_over_nothing(site, devnet, trade):
    with held_back(devnet):
        trade.abandon(site.here)
    assert not site.client.execute_swap(**trade.fields, request_id=new_id()).replayed
    assert not site.client.execute_swap(**trade.fields, slippage_bps=40).replayed
    assert (site.client.execute_swap(**trade.fields).replayed, trade.count) == (True, 3)


def test_a_retry_that_hangs_up_leaves_the_operation_to_the_next_and_every_id_finds_it(site, devnet, trade):
    with held_back(devnet):
        first = trade.abandon(site.here)
        second = trade.begin(site.there)
        has_operation(site.there, second)
        hang_up(site.there, second)
        third = trade.begin(site.here)
        has_operation(site.here, third)
    reply = third.result()
    for key in (first, second.request_id, third.request_id):
        assert site.client.get_operation(request_id=key).operation.tx_hash == reply.tx_hash
        again = site.client.execute_swap(**trade.fields, request_id=key)
        assert (again.operation_id, again.replayed) == (reply.operation_id, True)
    with refused("SAFETY_NONCE_CONFLICT"):
        swap(site.here, "2", request_id=second.request_id)
    assert (reply.replayed, trade.count) == (True, 1)


def test_the_printed_id_of_a_retry_that_never_arrived_is_still_a_retry(site, devnet, trade):
    with held_back(devnet):
        trade.abandon(site.here)
    with (
        Client(*[f"unix:{site.here.home}/none"] * 2, retry_seconds=0) as lost,
        pytest.raises(errors.UpstreamUnavailableError) as error,
    ):
        lost.execute_swap(**trade.fields)
    shown = invoke(
        site.there.home, "swap", trade.amount, "USDC", "WETH", "--request-id", error.value.request_id
    )
    assert ("Replayed" in fields(shown), trade.count) == (True, 1)


def test_a_retry_waits_for_a_first_try_that_is_still_being_checked(site, trade):
    checking, go_on, simulations = threading.Event(), threading.Event(), itertools.count()

    def slow_checks(request):
        if request.method == "eth_simulateV1" and not next(simulations):
            checking.set()
            go_on.wait(60)

    site.proxy.hook = slow_checks
    try:
        first = trade.begin(site.here)
        assert checking.wait(60)
        hang_up(site.here, first)
        retry = trade.begin(site.there)
        # A whole other swap gives the retry every chance to overtake.
        site.there.router.ExecuteSwap(swap_request("0.01", "ETH", "WETH", request_id=new_id()))
    finally:
        go_on.set()
        site.proxy.hook = None
    assert (retry.result().replayed, trade.count) == (True, 1)


@pytest.mark.parametrize(("abandoned", "retries"), [(1, 2), (2, 2), (2, 4)])
def test_racing_retries_take_one_operation_each(site, devnet, trade, abandoned, retries):
    with held_back(devnet):
        first = [trade.begin(site.here) for _ in range(abandoned)]
        sent(devnet, abandoned)
        for call in first:
            hang_up(site.here, call)
        racing = [trade.begin(host) for host in (site.here, site.there) * (retries // 2)]
        sent(devnet, retries)
        operations = {has_operation(site.there, call) for call in racing}
    replays = sum(call.result().replayed for call in racing)
    assert (len(operations), replays, trade.count) == (retries, abandoned, retries)


def test_a_live_programs_calls_trade_each(site, devnet, trade):
    with ThreadPoolExecutor(2) as threads, held_back(devnet):
        other_program = trade.begin(site.here)
        sent(devnet, 1)
        calls = [threads.submit(site.client.execute_swap, **trade.fields) for _ in range(2)]
        sent(devnet, 3)
    assert [call.result().replayed for call in (other_program, *calls)] == [False] * 3
    assert trade.count == 3


async def test_a_write_between_two_attempts_is_not_taken_over_by_its_own_program(site, devnet, trade):
    """The first client's address leads nowhere, as if its connection had broken."""
    with held_back(devnet):
        key = trade.abandon(site.here)
    async with AsyncClient(*[f"unix:{site.here.home}/none"] * 2, retry_seconds=600) as cut_off:
        resending = asyncio.create_task(cut_off.execute_swap(**trade.fields, request_id=key))
        await asyncio.sleep(0)
        beside = await asyncio.to_thread(site.client.execute_swap, **trade.fields)
        resending.cancel()
    assert (beside.replayed, trade.count) == (False, 2)


async def test_a_cancelled_call_and_a_deadline_are_retried_at_once(site, devnet, trade):
    async with AsyncClient.from_home(site.here.home) as client:
        with held_back(devnet):
            first = asyncio.create_task(client.execute_swap(**trade.fields))
            await asyncio.to_thread(sent, devnet, 1)
            first.cancel()
            await asyncio.wait([first])
            with pytest.raises(errors.UpstreamUnavailableError, match="DEADLINE_EXCEEDED"):
                await client.execute_swap(**trade.fields, timeout=1)
        assert ((await client.execute_swap(**trade.fields)).replayed, trade.count) == (True, 1)


def test_a_blocking_call_that_is_interrupted_hangs_up(site, devnet, trade):
    def interrupt():
        sent(devnet, 1)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    before = hang_ups(site.there)
    with held_back(devnet), ThreadPoolExecutor(1) as threads:
        with pytest.raises(KeyboardInterrupt) as interrupted:
            threads.submit(interrupt)
            site.client.execute_swap(**trade.fields)
        wait_for(lambda: hang_ups(site.there) > before, "the router to notice")
    retry = site.client.execute_swap(**trade.fields)
    assert (retry.operation_id, trade.count) == (
        operation(site.here, request_id_of(interrupted.value)).operation_id,
        1,
    )


def test_a_new_quote_of_the_same_trade_is_a_retry(site, devnet, trade):
    with Client.from_home(site.here.home) as first, held_back(devnet):
        request = swap_request("", "", "", chain="", quote_id=first.get_quote(**trade.fields).quote_id)
        call = site.here.router.ExecuteSwap.future(request)
        sent(devnet, 1)
        hang_up(site.here, call)
    other = site.client.get_quote(**trade.fields | {"amount": 2 * trade.amount})
    assert not site.client.execute_swap(quote_id=other.quote_id).replayed
    again = {"quote_id": site.client.get_quote(**trade.fields).quote_id, "request_id": make_up_id()}
    assert [site.client.execute_swap(**again).replayed for _ in range(2)] == [True, True]
    assert trade.count == 3


@pytest.mark.parametrize("look", ["get_operation", "watch_operation", "cancel_operation"])
def test_only_a_caller_that_has_seen_the_end_means_a_new_trade(site, devnet, trade, look):
    with held_back(devnet):
        seen, unseen = trade.abandon(site.here), trade.begin(site.here, new_id())
        sent(devnet, 2)
        hang_up(site.here, unseen)
        assert status(site.client.get_operation(request_id=unseen.request_id).operation) == "SUBMITTED"
    all_ended(site.there)
    invoke(site.here.home, "ops", "show", unseen.request_id)
    with Client.from_home(site.here.home, agent="dashboard") as other:
        other.get_operation(request_id=unseen.request_id)
    shown = getattr(site.client, look)(request_id=seen)
    if look == "watch_operation":
        list(shown)
    retry, anew = (site.client.execute_swap(**trade.fields) for _ in range(2))
    assert (retry.operation_id, anew.replayed) == (has_operation(site.here, unseen), False)
    assert trade.count == 3


def test_a_wait_for_approval_is_no_final_answer(site, devnet):
    trade = Trade(devnet, 1500)
    command = ("swap", trade.amount, "USDC", "WETH")
    waiting = json.loads(invoke(site.here.home, *command, "--json"))
    shown = fields(invoke(site.there.home, *command))
    assert (shown["Operation"], shown["Status"]) == (
        waiting["operation_id"],
        "awaiting approval: ask the owner",
    )
    site.here.admin.Approve(signer_admin_pb2.ApproveRequest(id=waiting["approval_id"]))
    wait_for(lambda: trade.count)
    all_ended(site.there)
    done = site.client.execute_swap(**trade.fields)
    assert (status(done), done.replayed, trade.count) == ("SUCCESS", True, 1)
    anew = site.client.execute_swap(**trade.fields)
    assert (status(anew), anew.replayed) == ("AWAITING_APPROVAL", False)
    site.client.cancel_operation(operation_id=anew.operation_id)
    list(site.client.watch_operation(operation_id=anew.operation_id))


def test_a_failure_is_replayed_to_who_waits_for_it_and_blocks_no_new_try(site, devnet, trade):
    def cancel(key):
        site.here.router.CancelOperation(operation_pb2.CancelOperationRequest(request_id=key))
        wait_for(lambda: len(hashes(site.here, key)) > 1, "the cancellation")
        wait_for(lambda: pending(devnet, hashes(site.here, key)[-1]), "the node to hold it")

    with held_back(devnet):
        key, retry = trade.abandon(site.here), trade.begin(site.there)
        has_operation(site.there, retry)
        cancel(key)
    with refused("OPERATION_CANCELLED") as caught:
        retry.result()
    assert caught.detail.replayed
    with pytest.raises(errors.OperationCancelledError, match="Replayed: ") as shown:
        invoke(site.there.home, "swap", trade.amount, "USDC", "WETH", "--request-id", key)
    assert shown.value.replayed

    with held_back(devnet):
        cancel(key := trade.abandon(site.here))
    assert status(ended(site.here, key)) == "CANCELLED"
    assert (site.client.execute_swap(**trade.fields).replayed, trade.count) == (False, 1)


def test_a_router_that_is_killed_leaves_its_callers_operation_to_a_retry(site, devnet, trade):
    with held_back(devnet):
        call = trade.begin(site.here)
        sent(devnet, 1)
        site.here.kill("router")
    assert call.exception()
    site.here.start("router")
    with site.fleet.expiring("waits") if site.fleet else nullcontext():
        for outcome in ((True, 1), (False, 2)):
            with Client.from_home(site.there.home) as client:
                assert (client.execute_swap(**trade.fields).replayed, trade.count) == outcome
            site.there.restart("router")
