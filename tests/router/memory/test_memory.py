"""The `learning` profile through the real services."""

import json
import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from benchmarks.sandwich import Arena
from swapgate.v1 import signer_admin_pb2, swap_pb2
from swapgate_router.memory.folder import FOLDER, clear
from swapgate_router.memory.notes import FILE
from tests.harness.commands import invoke
from tests.harness.learning import PATIENT, forget, learning, wait_until_ready
from tests.harness.pool_watcher import PoolWatcher
from tests.harness.processes import is_running
from tests.harness.stack import Stack, refused, wait_for
from tests.harness.trading import (
    EXACT_OUT,
    ended,
    new_id,
    no_mining,
    quote,
    replayed,
    settled_quote,
    start_swap,
    status,
    swap,
)
from tests.router.memory.records import changes, stored, teach

V3 = {"routing_preference": "ROUTING_PREFERENCE_V3"}


@pytest.fixture(scope="module")
def arena(devnet):
    return Arena(devnet)


@pytest.fixture(scope="module")
def running(devnet, arena):
    options = {"settings": learning(**PATIENT), "limits": {"approval_above_usd": 20_000}}
    with Stack(devnet, allow={arena.token: 1}, **options) as stack:
        wait_until_ready(stack)
        arena.grant(stack)
        yield stack


@pytest.fixture
def stack(running):
    forget(running)
    return running


def memory_process(stack):
    listing = subprocess.check_output(["ps", "-Aww", "-o", "pid=", "-o", "command="], text=True)
    (line,) = (line for line in listing.splitlines() if str(stack.home / FOLDER) in line)
    return int(line.split()[0])


def test_it_learns_from_its_own_swaps_and_hints_without_changing_the_quote(stack):
    replies = [swap(stack, request_id=new_id()) for _ in range(8)]
    assert [reply.memory_context.episodes_retrieved for reply in replies] == list(range(8))
    assert all(reply.memory_context.episode_stored for reply in replies)
    assert (changes(replies[0]), changes(replies[-1])) == ([], [("slippage_bps", 50, 10)])
    assert [insight.kind for insight in replies[-1].memory_context.insights_applied] == ["slippage"]
    assert replies[-1].safety_checks == replies[0].safety_checks
    last = stored(stack, replies[-1].operation_id)
    assert (last.outcome, last.tightened, last.slippage_bps, last.gas) == (
        "filled",
        True,
        0,
        replies[-1].gas_used,
    )
    assert last.room_bps == pytest.approx(10)

    hinted = wait_for(lambda: (q := quote(stack)).memory_hints.similar_episodes == 8 and q, "hints")
    assert (hinted.slippage_bps, hinted.memory_hints.suggested_slippage_bps) == (50, 10)
    assert json.loads(invoke(stack.home, "memory", "--json"))["episodes"] == 8
    invoke(stack.home, "memory", "clear")
    assert changes(swap(stack, "500", "USDT", "USDC")) == []
    plain = wait_for(lambda: not (q := quote(stack)).memory_hints.insights and q, "the clear")
    assert (plain.token_out, plain.minimum_received) == (hinted.token_out, hinted.minimum_received)
    assert changes(swap(stack)) == []


def test_a_quote_after_a_swap_has_its_hints_and_keeps_them_while_lancedb_opens(stack):
    opened = stack.log("router").count("memory is ready")
    stack.restart("router")
    assert swap(stack, request_id=new_id()).memory_context.episode_stored

    def is_open():
        was_open = stack.log("router").count("memory is ready") > opened
        assert quote(stack).memory_hints.similar_episodes == 1
        return was_open

    wait_for(is_open, "LanceDB")


def test_a_slippage_or_a_quote_that_the_caller_chose_stands(stack):
    teach(stack)
    by_quote = swap_pb2.ExecuteSwapRequest(quote_id=quote(stack).quote_id)
    for reply in (stack.router.ExecuteSwap(by_quote), swap(stack, slippage_bps=50)):
        assert (changes(reply), reply.memory_context.episodes_retrieved >= 30) == ([], True)
        assert stored(stack, reply.operation_id).room_bps == pytest.approx(50)


def test_a_swap_that_outgrows_the_record_keeps_the_default_for_the_operator(stack):
    teach(stack, 19_000)
    hints = wait_for(lambda: (h := quote(stack, "21000").memory_hints).insights and h, "hints")
    assert not hints.HasField("suggested_slippage_bps")
    waiting = swap(stack, "21000")
    assert (status(waiting), changes(waiting)) == ("AWAITING_APPROVAL", [])
    stack.admin.Approve(signer_admin_pb2.ApproveRequest(id=waiting.approval_id))
    assert stored(stack, waiting.operation_id).outcome == "filled"


def test_an_exact_output_pays_at_most_the_tighter_limit(stack):
    teach(stack, 0.2, exact_in=False)
    reply = swap(stack, "0.2", trade_type=EXACT_OUT)
    assert (changes(reply), reply.token_out.amount) == ([("slippage_bps", 50, 10)], "0.2")
    assert stored(stack, reply.operation_id).room_bps == pytest.approx(10, abs=0.01)


def test_a_repeat_has_the_first_context_and_a_wrap_has_no_episode(stack):
    teach(stack)
    first = swap(stack, request_id="again")
    swap(stack)
    assert changes(first) and swap(stack, request_id="again") == replayed(first)
    forget(stack)
    first.memory_context.episode_stored = False
    assert swap(stack, request_id="again") == replayed(first)
    assert not swap(stack, "1", "ETH", "WETH").memory_context.episode_stored


def test_reverts_that_tightening_caused_end_it(stack, devnet):
    teach(stack, sold="WBTC", bought="WETH", amount=0.01)
    wbtc, pool = devnet.tokens["WBTC"], devnet.pool(3, "WBTC", "WETH")
    swap(stack, "0.05", "WBTC", "WETH", slippage_bps=50)
    for _ in range(2):
        settled_quote(stack, "0.01", "WBTC", "WETH")
        with no_mining(devnet):
            call, _, tx = start_swap(stack, "0.01", "WBTC", "WETH")
            raw = devnet.rpc("eth_getRawTransactionByHash", tx["hash"])
            os.kill(stack.pids["router"], signal.SIGSTOP)  # or it might send the swap again too soon
            try:
                devnet.rpc("anvil_dropTransaction", tx["hash"])
                devnet.swap(pool, wbtc, 3 * 10**8)
                devnet.rpc("eth_sendRawTransaction", raw)
            finally:
                os.kill(stack.pids["router"], signal.SIGCONT)
            devnet.mine()
        with refused("TX_REVERTED") as caught:
            call.result()
        miss = stored(stack, caught.facts["operation_id"])
        assert (miss.outcome, miss.tightened) == ("missed", True)
    assert changes(swap(stack, "0.01", "WBTC", "WETH")) == []


def test_limits_and_approvals_hold_and_a_renewal_keeps_the_context(stack):
    teach(stack, 30_000)
    with refused("SAFETY_SPENDING_LIMIT_EXCEEDED") as caught:
        swap(stack, "60000")
    waiting = swap(stack, "30000", request_id="large")
    assert (status(waiting), waiting.memory_context.episode_stored) == ("AWAITING_APPROVAL", False)
    stack.admin.Approve(signer_admin_pb2.ApproveRequest(id=waiting.approval_id))
    assert status(ended(stack, "large")) == "SUCCESS"
    assert stored(stack, waiting.operation_id).waited
    with closing(sqlite3.connect(stack.home / FOLDER / FILE)) as db:
        assert not db.execute(
            "SELECT 1 FROM episodes WHERE id = ?", [caught.facts["operation_id"]]
        ).fetchall()
    assert changes(swap(stack, "30000", request_id="large")) == changes(waiting) == [("slippage_bps", 50, 10)]
    assert changes(swap(stack, "17000")) == []


def test_discovery_reports_each_swaps_side_if_asked(stack, devnet):
    usdc = devnet.tokens["USDC"]
    with PoolWatcher(stack) as asking, PoolWatcher(stack) as other:
        other.watch("USDC", "WETH")
        other.catch_up()  # or an earlier test's swap could be the first to be reported
        asking.ask(watch=asking.pair("USDC", "WETH"), order_flow=True)
        for pool in (devnet.pool(version, "WETH", "USDC") for version in (2, 3, 4)):
            assert pool.token0 == usdc.address
            devnet.add_liquidity(pool, 10**12)
            devnet.swap(pool, usdc, 7 * 10**6)
            (flow,) = asking.until(lambda reply: reply.flows).flows
            assert (flow.pool_id, flow.bought, flow.sold) == (pool.id, 0, 7e6)
            devnet.swap(pool, devnet.tokens["WETH"], 10**18)
            (flow,) = asking.until(lambda reply: reply.flows).flows
            assert (flow.bought, flow.sold) == (pytest.approx(3000e6, rel=0.02), 0)
        head = devnet.block_number()
        assert not other.until(lambda reply: reply.flows or reply.block_number == head).flows


def test_one_sided_flow_advises_waiting_and_stops_nothing(stack, devnet):
    trade, pool = ("500", "DAI", "USDC"), devnet.pool(3, "DAI", "USDC")
    assert settled_quote(stack, *trade, **V3).memory_hints.vpin == ""

    def sell():
        devnet.swap(pool, devnet.tokens["DAI"], 10**19)
        return (hints := quote(stack, *trade, **V3).memory_hints).vpin and hints

    hints = wait_for(sell, "enough swaps")
    assert (hints.vpin, hints.wait_advised) == ("1.00", True)
    assert status(swap(stack, *trade, **V3)) == "SUCCESS"


@pytest.mark.long
def test_learning_loses_less_to_a_sandwiching_trader(stack, arena, devnet):
    learned = arena.replay(stack, seed=7, trades=36)
    with Stack(devnet, allow={arena.token: 1}) as plain:
        arena.grant(plain)
        fixed = arena.replay(plain, seed=7, trades=36)
        assert not quote(plain).HasField("memory_hints") and not swap(plain).HasField("memory_context")
        assert not (plain.home / FOLDER).exists()
    print(f"with learning {learned}, with 50 bps {fixed}")
    assert learned.volume == fixed.volume and fixed.traders_profit > 0
    assert learned.tightened and not fixed.tightened
    assert learned.loss < fixed.loss


@pytest.mark.long
def test_a_broken_store_never_fails_a_swap(devnet, tmp_path):
    def swap_without_memory(reason=""):
        wait_for(lambda: reason in stack.log("router"), reason)
        reply = swap(stack)
        assert (status(reply), changes(reply)) == ("SUCCESS", [])
        assert not reply.memory_context.episode_stored and quote(stack).HasField("memory_hints")

    class Broken(Stack):
        def _environment(self, name):
            return super()._environment(name) | {"PYTHONPATH": str(tmp_path), "PYTHONDONTWRITEBYTECODE": "1"}

    (absent := tmp_path / "lancedb.py").write_text("raise ModuleNotFoundError('lancedb')")
    with Broken(devnet, settings=learning()) as stack:
        folder = stack.home / FOLDER
        swap_without_memory("'.[learning]'")
        absent.unlink()
        wait_until_ready(stack)

        with closing(sqlite3.connect(folder / FILE, isolation_level=None)) as db:
            db.execute("BEGIN IMMEDIATE")
            swap_without_memory()
            wait_for(lambda: "database is locked" in stack.log("router"), "the fault")

        os.kill(pid := memory_process(stack), signal.SIGSTOP)
        try:
            swap_without_memory()
            (folder / FILE).write_bytes(b"damaged" * 1000)
            for path in folder.glob(f"{FILE}-*"):
                path.unlink()
        finally:
            os.kill(pid, signal.SIGKILL)
        swap_without_memory()
        swap_without_memory("file is not a database")

        times = stack.log("router").count("memory is ready")
        clear(folder)
        wait_until_ready(stack, times + 1)
        stored(stack, swap(stack).operation_id)

        pid = memory_process(stack)
        os.kill(stack.pids["router"], signal.SIGKILL)  # not its group, which has the child
        wait_for(lambda: not is_running(pid), "the memory process to end")


def test_no_service_or_command_imports_lancedb():
    script = """
import sys
import swapgate_discovery.main, swapgate_router.main, swapgate_signer.main
from swapgate_cli.app import build_app
build_app()
print(sorted({"lancedb", "pyarrow", "numpy"} & sys.modules.keys()))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
