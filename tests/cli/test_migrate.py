"""`swapgate migrate`, on a home whose signer has signed."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest
from pydantic import SecretStr

from swapgate.core.errors import SwapgateError
from swapgate.runtime.config import SETTINGS_FILE, load_settings
from swapgate.runtime.database import Database
from swapgate.runtime.store_moves import choose_place
from swapgate.v1 import signer_admin_pb2 as pb
from swapgate_router.pipeline.journal import journal_store
from swapgate_signer.ledger.ledger import ledger_path, ledger_store
from tests.harness.commands import invoke
from tests.harness.postgres import postgres_database, session
from tests.harness.signer_desk import Desk

ADD = (
    "INSERT INTO operations (id, agent, wallet, chain_id, lane_chain_id, state, created_at, updated_at, "
    "document, cancel_requested) VALUES ('{}', '', 'w', 11155111000, 1, 'CONFIRMED', 1.5, 2.5, '{{}}', true) "
    "RETURNING number"
)


@pytest.fixture(scope="module")
def desk(devnet):
    with Desk(devnet, {"day_usd": 2000, "approval_above_usd": 1000}) as desk:
        desk.request = desk.swap(900)
        desk.signed = desk.sign(desk.request)
        desk.waiting = desk.check(desk.swap(1050), operation_id="waits").approval
        desk.admin.Pause(pb.PauseRequest(reason="moving"))
        desk.kill_signer()
        store = journal_store(desk.home)
        with closing(Database.open(store.file, store.migrations, store.name)) as journal:
            journal.write_now(lambda each: [each.exec_driver_sql(ADD.format(name)).one() for name in "abc"])
        yield desk


@pytest.fixture
def url(monkeypatch):
    with postgres_database() as url:
        for service in ("SIGNER", "ROUTER"):
            monkeypatch.setenv(f"SWAPGATE_{service}__DATABASE_URL", url)
        yield url


@pytest.fixture
def home(desk, tmp_path):
    """A copy of the stores, as they were before any move."""
    shutil.copy(desk.home / SETTINGS_FILE, tmp_path)
    for service in ("signer", "router"):
        ignored = shutil.ignore_patterns("*.sock", "*.moved")
        shutil.copytree(desk.home / service, tmp_path / service, ignore=ignored)
    return tmp_path


def migrate(home, *arguments):
    found = json.loads(invoke(home, "migrate", *arguments, "--json"))
    return {part: result["outcome"] for part, result in found.items()}


def rows(url, table):
    with session(url) as connection:
        return connection.execute(f"SELECT count(*) FROM {table}").fetchone()[0]


def test_each_store_moves_once_and_goes_on_numbering(home, url):
    assert migrate(home, "journal") == {"journal": "moved"}
    with session(url) as connection:
        assert connection.execute(ADD.format("d")).fetchone() == (4,)
    assert migrate(home) == {"ledger": "moved", "journal": "moved_before"}
    assert (rows(url, "operations"), rows(url, "signer_signatures")) == (4, 1)
    assert ledger_path(home).exists()


@pytest.mark.parametrize("store", [ledger_store, journal_store])
def test_a_service_uses_neither_an_empty_database_nor_the_old_file(home, url, store):
    store, secret = store(home), SecretStr(url)
    assert choose_place(store, None) == store.file
    with pytest.raises(SwapgateError, match="swapgate migrate"):
        choose_place(store, secret)
    migrate(home)
    store.moved.rename(store.moving)  # as if the reply to the commit had been lost
    for setting in (secret, None):
        with pytest.raises(SwapgateError, match="cut short"):
            choose_place(store, setting)
    assert set(migrate(home).values()) == {"moved_before"}
    assert choose_place(store, secret) == secret
    with pytest.raises(SwapgateError, match="was moved to PostgreSQL"):
        choose_place(store, None)


def test_a_broken_chain_moves_nothing(home, url):
    with closing(sqlite3.connect(ledger_path(home))) as ledger, ledger:
        ledger.execute("UPDATE signer_audit SET entry = '{}' WHERE number = 2")
    with pytest.raises(SwapgateError, match="entry 2 has been changed"):
        migrate(home, "ledger")
    assert rows(url, "signer_signatures") == 0 and choose_place(ledger_store(home), None)


def test_only_an_empty_database_takes_a_store_and_only_a_current_one(home, url, monkeypatch):
    migrate(home, "journal")
    with postgres_database() as second, monkeypatch.context() as patch:
        patch.setenv("SWAPGATE_ROUTER__DATABASE_URL", second)
        with pytest.raises(SwapgateError, match="moved to another database"):
            migrate(home, "journal")
    journal_store(home).moved.unlink()
    with pytest.raises(SwapgateError, match="cannot be merged"):
        migrate(home, "journal")
    assert rows(url, "operations") == 3


def test_a_move_that_was_cut_short_takes_no_other_store_for_its_own(home, url):
    store = journal_store(home)
    migrate(home, "journal")
    store.moved.unlink()
    store.moving.write_text("a move that was never committed")
    with pytest.raises(SwapgateError, match=r"cannot be merged.*rename it"):
        migrate(home, "journal")
    store.file.rename(home / "given up")
    assert choose_place(store, SecretStr(url)) == SecretStr(url)


def test_a_move_is_known_again_whatever_has_become_of_its_rows(home, url):
    migrate(home, "journal")
    with session(url) as connection:
        connection.execute("DELETE FROM operations")
    assert migrate(home, "journal") == {"journal": "moved_before"}


def test_it_needs_a_url_and_a_stopped_service(desk, monkeypatch):
    with pytest.raises(SwapgateError, match=r"set signer\.database_url or router\.database_url"):
        migrate(desk.home)
    desk.start_signer()
    monkeypatch.setenv("SWAPGATE_SIGNER__DATABASE_URL", f"postgresql:///none?host={desk.home}")
    with pytest.raises(SwapgateError, match="signer is running"):
        migrate(desk.home)
    desk.kill_signer()


def test_the_signer_goes_on_where_it_stopped(desk, url):
    file = desk.home / SETTINGS_FILE
    file.write_text(file.read_text().replace("[signer]", f'[signer]\ndatabase_url = "{url}"'))
    early = desk.cli("signer")
    assert early.returncode == 2 and "swapgate migrate" in early.stdout + early.stderr
    assert "copied and checked" in invoke(desk.home, "migrate", "ledger")
    desk.settings = load_settings(desk.home)
    desk.start_signer()
    assert desk.budget().pause_reason == "moving" and desk.sign(desk.request) == desk.signed
    desk.admin.Resume(pb.ResumeRequest())
    desk.admin.Approve(pb.ApproveRequest(id=desk.waiting.id))
    desk.sign(desk.swap(1050))
    assert desk.refuses("SAFETY_SPENDING_LIMIT_EXCEEDED", desk.swap(51)).facts["remaining"] == "50"
    assert "is whole" in invoke(desk.home, "audit", "verify")
    desk.kill_signer()
