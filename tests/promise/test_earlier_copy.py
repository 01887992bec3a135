"""An earlier copy of the home is put back, under `init` and `up`."""

import shutil
import sqlite3
from contextlib import closing

import pytest
from eth_account import Account

from swapgate.client.errors import SafetyPausedError
from swapgate.protocols.abi import to_hex
from swapgate_cli.key_editor import CHEAP_COST, KeyEditor
from swapgate_signer.keys.keystore import Keystore
from swapgate_signer.keys.seal_key import SealKey
from swapgate_signer.ledger.offline_confirmation import (
    Confirmation,
    ConfirmationNote,
    is_note_missing,
    write_note,
)
from swapgate_signer.payloads.model import transaction_slot
from tests.harness.owned_home import PASSPHRASE
from tests.harness.proxy import FaultProxy, HttpReply
from tests.harness.signer_desk import GWEI

SMALL = {"chain": "ethereum", "token_in": "USDC", "token_out": "WETH", "amount": 100}
SOCKETS = shutil.ignore_patterns("*.sock")


def put_back(copy, folder):
    shutil.rmtree(folder)
    shutil.copytree(copy, folder)


def send_from_another_wallet(owned, times=1):
    key = KeyEditor(owned.home).secret("main", PASSPHRASE)
    for _ in range(times):
        fees = {"gas": 21_000, "maxFeePerGas": 5 * GWEI, "maxPriorityFeePerGas": 1}
        tx = {"chainId": 1, "nonce": owned.chain.nonce(owned.wallet), "to": b"\x5a" * 20, "value": 1, **fees}
        owned.chain.rpc("eth_sendRawTransaction", to_hex(Account.sign_transaction(tx, key).raw_transaction))


@pytest.mark.parametrize("machine", ["the same", pytest.param("another", marks=pytest.mark.long)])
def test_it_starts_paused_and_no_request_id_trades_again(owned, tmp_path, machine):
    with owned.up() as client:
        client.execute_swap(**SMALL)
    shutil.copytree(owned.home, tmp_path / "copy", ignore=SOCKETS)
    with owned.up() as client:
        for number in range(10):
            client.execute_swap(**SMALL, request_id=f"trade-{number}")
        owned.agent("pause")
    send_from_another_wallet(owned, 2)
    owned.chain.mine(100)
    put_back(tmp_path / "copy", owned.home)
    # On another machine only the chain can tell.
    state = {"XDG_STATE_HOME": str(tmp_path / "state")} if machine == "another" else {}
    with owned.up(state) as client:
        limits = client.get_limits()
        assert limits.paused and {each.remaining for each in limits.budgets} == {"0"}
        for number in range(10):
            with pytest.raises(SafetyPausedError, match="earlier copy"):
                client.execute_swap(**SMALL, request_id=f"trade-{number}")
        assert owned.held("USDC") == 80_000 - 1100
        assert "earlier copy" in owned.owner("resume")
    with owned.up(state) as client:
        client.execute_swap(**SMALL)


@pytest.mark.long
def test_an_owner_who_also_uses_the_key_elsewhere_is_not_paused(owned, tmp_path):
    with owned.up() as client:
        client.execute_swap(**SMALL)
    send_from_another_wallet(owned, 7)
    with owned.up({"XDG_STATE_HOME": str(tmp_path)}) as client:
        client.execute_swap(**SMALL)
        send_from_another_wallet(owned)
        owned.restart_signer()
        client.execute_swap(**SMALL)


@pytest.mark.long
def test_while_up_runs_not_even_a_copy_with_its_mark_undoes_a_pause_or_a_tighter_policy(owned, tmp_path):
    state, signer, policy = tmp_path / "state", owned.home / "signer", owned.home / "policy.toml"

    def copy():
        shutil.copytree(signer, tmp_path / "signer", ignore=SOCKETS)
        shutil.copytree(state, tmp_path / "marks")

    def go_back():
        put_back(tmp_path / "signer", signer)
        put_back(tmp_path / "marks", state)
        policy.write_text(first)

    with owned.up({"XDG_STATE_HOME": str(state)}) as client:
        owned.restart_signer(copy)
        policy.write_text((first := policy.read_text()).replace("trade_usd = 2500", "trade_usd = 50"))
        owned.owner("policy", "reload")
        owned.agent("pause")
        owned.restart_signer(go_back)
        with pytest.raises(SafetyPausedError, match="earlier copy"):
            client.execute_swap(**SMALL)
        assert client.get_limits().limits.trade_usd == "0"
        assert "No policy is in force" in owned.agent("resume", input=f"{PASSPHRASE}\n").stderr


@pytest.mark.long
def test_revocations_after_the_lost_trade_do_not_hide_it(owned, tmp_path):
    shutil.copytree(owned.home, tmp_path / "copy")
    with owned.up() as client:
        client.execute_swap(**SMALL)
        for _ in range(8):
            assert owned.agent("revoke", "DAI").returncode == 0
    put_back(tmp_path / "copy", owned.home)
    with owned.up({"XDG_STATE_HOME": str(tmp_path / "state")}) as client:
        assert client.get_limits().paused


def test_copied_signatures_do_not_stand_for_the_lost_ones(owned, tmp_path):
    with owned.up() as client:
        client.execute_swap(**SMALL)
    shutil.copytree(owned.home, tmp_path / "copy", ignore=SOCKETS)
    with owned.up() as client:
        client.execute_swap(**SMALL)
    put_back(tmp_path / "copy", owned.home)
    lost = owned.chain.nonce(owned.wallet) - 1
    with closing(sqlite3.connect(owned.home / "signer/ledger.db")) as ledger, ledger:
        known, wanted = (transaction_slot(1, nonce) for nonce in (lost - 1, lost))
        assert ledger.execute(
            "update signer_signatures set slot = ? where slot = ?", (wanted, known)
        ).rowcount
    with owned.up({"XDG_STATE_HOME": str(tmp_path / "state")}) as client:
        assert client.get_limits().paused


@pytest.mark.long
def test_with_a_node_that_forgets_old_blocks_the_mark_decides(owned, tmp_path):
    def pruned(request):
        is_old = request.method == "eth_getTransactionCount" and request.params[1] not in (
            "latest",
            "pending",
        )
        return (
            HttpReply(500) if is_old and int(request.params[1], 16) < owned.chain.block_number() - 8 else None
        )

    with FaultProxy(owned.chain.rpc_url, pruned) as proxy:
        policy = owned.home / "policy.toml"
        policy.write_text(
            policy.read_text().replace("[chains.ethereum]", f'[chains.ethereum]\nrpc_urls = "{proxy.url}"')
        )
        owned.owner("policy", "reload")
        for state, is_paused in (({}, False), ({}, False), ({"XDG_STATE_HOME": str(tmp_path)}, True)):
            send_from_another_wallet(owned)
            owned.chain.mine(20)
            with owned.up(state) as client:
                assert client.get_limits().paused == is_paused
                assert is_paused or client.execute_swap(**SMALL).tx_hash


def test_a_confirmation_that_was_left_for_the_signer_cannot_be_taken_away(owned):
    with owned.up():
        first = (policy := owned.home / "policy.toml").read_text()
    policy.write_text(first.replace("trade_usd = 2500", "trade_usd = 50"))
    owned.owner("policy", "reload")
    (owned.home / "signer/confirmed.json").unlink()
    policy.write_text(first)
    with owned.up() as client, pytest.raises(SafetyPausedError, match="gone missing"):
        client.execute_swap(**SMALL)


def test_a_note_that_confirms_no_files_is_not_missed(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    KeyEditor(tmp_path).create("main", "a long enough passphrase", CHEAP_COST)
    wallets = Keystore(tmp_path).unlock("a long enough passphrase")
    write_note(tmp_path, wallets, ConfirmationNote(SealKey(), Confirmation(replaces="", files=None)))
    assert not is_note_missing(tmp_path, wallets, "", None)
