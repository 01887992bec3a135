"""Two signer processes, each with its own home, on one PostgreSQL ledger."""

import json
import os
import signal
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager

import grpc
import pytest

from swapgate.core.errors import SwapgateError
from swapgate.runtime import postgres
from swapgate.v1 import signer_admin_pb2 as pb
from swapgate_cli.dev_home import PASSPHRASE
from swapgate_cli.key_editor import CHEAP_COST, KeyEditor
from swapgate_devnet import WALLET_KEY
from swapgate_signer.ledger.ledger import LEDGER_GONE
from tests.harness.commands import invoke
from tests.harness.postgres import postgres_database, session
from tests.harness.signer_desk import DAY, GWEI, HOUR, STRANGER, Desk
from tests.harness.stack import refused, wait_for

SPENDING, REQUIRED = "SAFETY_SPENDING_LIMIT_EXCEEDED", "SAFETY_APPROVAL_REQUIRED"


@pytest.fixture(scope="module")
def url():
    with postgres_database() as url:
        yield url


@pytest.fixture(scope="module")
def running_pair(devnet, url):
    with Desk(devnet, database_url=url) as first, Desk(devnet, database_url=url) as second:
        yield first, second


@pytest.fixture
def pair(running_pair):
    """Requests are built by the first, so that each has a nonce of its own."""
    return [desk.reset() for desk in running_pair]


def set_policy(pair, **changes):
    for desk in pair:
        desk.set_policy(**changes)


def answer(desk, request):
    """The signature, or the error's text."""
    try:
        return desk.sign(request)
    except grpc.RpcError as error:
        return error.details()


@contextmanager
def held_before_commit(url, desk, request):
    """Yields the future of a request that is judged and signed, and waits to write its audit entry."""
    with ThreadPoolExecutor() as pool, session(url) as other:
        with other.transaction():
            other.execute("LOCK signer_audit IN SHARE MODE")
            future = pool.submit(answer, desk, request)
            waits = "SELECT 1 FROM pg_locks WHERE relation = 'signer_audit'::regclass AND NOT granted"
            wait_for(lambda: other.execute(waits).fetchone())
            desk.process.send_signal(signal.SIGSTOP)
            os.waitpid(desk.process.pid, os.WUNTRACED)  # its threads run on until one takes the signal
        try:
            yield future
        finally:
            desk.process.send_signal(signal.SIGCONT)


def test_a_race_for_the_end_of_a_budget_while_one_is_killed(pair):
    a, b = pair
    set_policy(pair, day_usd=1000, trades_per_hour=100)
    first, requests = len(a.audit_entries()), [a.swap(25) for _ in range(60)]
    with ThreadPoolExecutor(120) as pool:
        at_a = [pool.submit(answer, a, each) for each in requests]
        at_b = [pool.submit(answer, b, each) for each in reversed(requests)]
        for number, _ in enumerate(as_completed(at_a)):
            if number == 5:
                a.kill_signer()
    a.start_signer()
    again = [answer(a, each) for each in requests]
    for *earlier, last in zip(at_a, reversed(at_b), again, strict=True):
        assert all(isinstance(each.result(), str) or each.result() == last for each in earlier)
    given = {each.tx_hash for each in again if not isinstance(each, str)}
    logged = [entry["tx_hash"] for entry in b.audit_entries()[first:] if entry["event"] == "signed"]
    assert len(given) == 40 and sorted(logged) == sorted(given)
    assert a.used()["day_usd"] == b.used()["day_usd"] == 1000
    assert "is whole" in invoke(b.home, "audit", "verify")


def test_a_signer_frozen_in_a_transaction_holds_up_none_and_gives_no_signature(pair, url):
    a, b = pair
    set_policy(pair, day_usd=100)
    with held_before_commit(url, a, late := a.swap(100)) as frozen:
        b.sign(a.swap(100))
    assert frozen.result().startswith("STORAGE_UNAVAILABLE")
    a.refuses(SPENDING, late)
    assert a.used()["day_usd"] == 100


def test_one_request_at_both_is_charged_once_and_a_nonce_its_maximum(pair):
    a, b = pair
    request = a.swap(100, nonce=5)
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(lambda desk: desk.sign(request), pair)
    assert first == second
    b.sign(a.swap(150, nonce=5))
    a.sign(a.swap(120, nonce=5))
    assert [(each.used()["day_usd"], each.used()["trades_per_hour"]) for each in pair] == [(150, 1)] * 2
    with refused("SAFETY_NONCE_CONFLICT"):
        b.sign(a.swap(1, request_id=request.request_id))
    set_policy(pair, trades_per_hour=1)
    b.refuses("SAFETY_RATE_LIMIT_EXCEEDED", a.swap())


def test_an_approval_is_asked_at_one_granted_at_another_and_used_once(pair):
    a, b = pair
    set_policy(pair, approval_above_usd=1000)
    filed = a.check(a.swap(2000), operation_id="large").approval
    assert b.check(a.swap(2000), operation_id="large").approval.id == filed.id
    assert filed.id in invoke(b.home, "approvals")
    invoke(b.home, "approvals", "approve", filed.id)
    with ThreadPoolExecutor() as pool:
        answers = list(pool.map(answer, pair, (a.swap(2000, nonce=1), a.swap(2000, nonce=2))))
    (loser,) = (number for number, each in enumerate(answers) if isinstance(each, str))
    assert answers[loser].startswith(REQUIRED)
    pair[loser].sign(a.swap(2000, nonce=2 - loser, max_fee_per_gas=2 * GWEI))


def test_a_pause_and_the_operators_nonces_hold_at_every_signer(pair, devnet):
    a, b = pair
    a.admin.Pause(pb.PauseRequest(reason="odd"))
    assert "odd" in b.refuses("SAFETY_PAUSED", a.swap()).message and b.budget().paused
    nonce = devnet.nonce(a.wallet)
    invoke(a.home, "withdraw", "10", "USDC", "--to", STRANGER, "--yes")
    invoke(b.home, "revoke", "USDC")
    assert b.admin.Resume(pb.ResumeRequest()).was_paused
    b.refuses("SAFETY_NONCE_CONFLICT", a.cancel(nonce=nonce))
    a.refuses("SAFETY_NONCE_CONFLICT", a.cancel(nonce=nonce + 1))
    a.sign(a.swap())


def test_a_new_ledger_is_paused_though_a_signer_without_keys_made_it(devnet):
    def as_if_run_before(home):
        KeyEditor(home).first_start.end()

    with (
        postgres_database() as url,
        Desk(devnet, database_url=url, key=False),
        Desk(devnet, database_url=url, prepare=as_if_run_before) as desk,
    ):
        assert LEDGER_GONE in desk.refuses("SAFETY_PAUSED", desk.swap()).message
        desk.admin.Resume(pb.ResumeRequest())
        desk.sign(desk.swap())


def test_what_a_purchase_delivered_is_sold_once(pair, devnet):
    a = pair[0]
    set_policy(pair, allow={"RESET": {"source": "unpriced"}})
    a.grant_standing_allowance("USDC")
    before = devnet.balance(token := a.token("RESET"), a.wallet)
    assert a.send(a.swap(100, 90, bought=token, fee=3000))["status"] == "0x1"
    sales = [a.swap(f"{devnet.balance(token, a.wallet) - before}e-18", 1, sold=token) for _ in pair]
    with ThreadPoolExecutor() as pool:
        (refusal,) = (each for each in pool.map(answer, pair, sales) if isinstance(each, str))
    assert refusal.startswith(SPENDING)


def test_a_request_that_waited_long_for_the_lock_is_priced_again(pair, url, devnet):
    a = pair[0]
    a.sign(a.swap(100, "0.033", bought="WETH"))
    with ThreadPoolExecutor() as pool, session(url) as other:
        other.execute("BEGIN;" + postgres.begin_write("signer") + ";" + postgres.ALLOW_PAUSES)
        future = pool.submit(answer, a, a.swap(100, "0.033", bought="WETH", lifetime=30 * DAY + 300))
        waits = "SELECT 1 FROM pg_locks WHERE pg_backend_pid() = ANY(pg_blocking_pids(pid))"
        wait_for(lambda: other.execute(waits).fetchone())
        a.move_clock(steady=30 * DAY, wall=30 * DAY, database=0)  # by which the node's answers are too old
        other.execute("ROLLBACK")
    assert str(future.result()).startswith("SAFETY_PRICE_UNAVAILABLE")


def test_a_stored_signature_is_given_only_after_a_commit_that_standbys_must_confirm(pair, url):
    a, b = pair
    signed = a.sign(request := a.swap())
    with session(url) as other:
        last_writer = "SELECT xmin::text FROM signer_state"
        before = other.execute(last_writer).fetchone()
        assert b.sign(request) == signed and other.execute(last_writer).fetchone() != before


def test_a_reload_holds_at_every_signer_and_an_old_file_does_not_come_back(pair, url):
    a, b = pair
    old = (b.home / "policy.toml").read_bytes()
    a.set_policy(trade_usd=50, chain={"rpc_urls": [f"{a.devnet.rpc_url}/?key=hidden"]})
    b.restart_signer()
    b.refuses(SPENDING, a.swap(100))
    with pytest.raises(SwapgateError, match="--rollback"):
        invoke(b.home, "policy", "reload")
    with pytest.raises(SwapgateError, match="not the policy in force"):
        invoke(b.home, "policy", "allow", a.token("NORET").address, "--unpriced")
    shown = [json.loads(invoke(each.home, "policy", "show", "--json"))["in_force"] for each in pair]
    assert shown == [True, False] and "hidden" not in json.dumps(a.audit_entries())
    with session(url) as other:
        assert "hidden" not in str(other.execute("SELECT * FROM signer_confirmed, signer_state").fetchall())

    (b.home / "policy.toml").write_bytes((a.home / "policy.toml").read_bytes())
    assert "have not changed" in invoke(b.home, "policy", "reload")
    (b.home / "policy.toml").write_bytes(old)
    invoke(b.home, "policy", "reload", "--rollback")
    b.sign(a.swap(100))
    a.sign(a.swap(100))


def test_no_wrong_clock_frees_a_budget_but_time_does(pair):
    a, b = pair
    set_policy(pair, day_usd=100, chain={"native_price": {"source": "fixed", "usd": 3000}})
    a.sign(a.swap(100))
    b.move_clock(steady=2 * DAY, wall=2 * DAY, database=0)
    b.refuses(SPENDING, b.swap(1, nonce=1))
    b.restart_signer()
    b.refuses(SPENDING, b.swap(1, nonce=1))
    for jump in (2 * DAY, -5 * DAY, 3 * DAY):
        for desk in pair:
            desk.move_clock(database=jump)
        for desk in pair:
            desk.refuses(SPENDING, desk.swap(1, nonce=1))
    for seconds, used in ((DAY - HOUR, 100), (HOUR, 0)):
        for desk in pair:
            desk.move_clock(seconds)
        assert a.used()["day_usd"] == b.used()["day_usd"] == used


def test_dropped_connections_go_unnoticed_and_audit_exports(pair, url, tmp_path):
    a, b = pair
    with session(url) as other:
        others = "datname = current_database() AND application_name = 'swapgate'"
        ended = other.execute(f"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE {others}")
        assert ended.rowcount >= 2
    signed = a.sign(a.swap())
    assert b.used()["day_usd"] == 100
    assert json.loads(invoke(b.home, "audit", "list", "--json"))["entries"][-1]["tx_hash"] == signed.tx_hash
    (tmp_path / "log").write_text(invoke(b.home, "audit", "export"))
    assert invoke(a.home, "audit", "verify", "--file", tmp_path / "log") == invoke(a.home, "audit", "verify")


def test_a_server_whose_date_is_ahead_frees_nothing_at_a_restart(devnet):
    with postgres_database() as url, Desk(devnet, {"day_usd": 100}, database_url=url) as desk:
        desk.sign(desk.swap(100))
        for _ in range(2):
            desk.kill_signer()
            desk.move_clock(database=DAY + HOUR)
            desk.start_signer()
            desk.refuses(SPENDING, desk.swap(1))


def test_a_key_that_is_imported_again_under_a_changed_passphrase_opens_its_ledger(devnet):
    with postgres_database() as url, Desk(devnet, database_url=url) as desk:
        desk.sign(desk.swap(100))
        keystore = KeyEditor(desk.home)
        keystore.change_passphrase(PASSPHRASE, "changed")
        (desk.home / "signer/passphrase").write_text("changed")
        desk.restart_signer()
        keystore.path("dev").unlink()
        keystore.add("dev", WALLET_KEY, "changed", CHEAP_COST)
        desk.restart_signer()
        desk.sign(desk.swap(100))
        assert desk.used()["day_usd"] == 200
