import json
import stat

import pytest
from eth_account import Account

from swapgate.core.errors import SwapgateError
from swapgate.runtime.config import load_settings
from swapgate_cli.checkup.home import check_home
from swapgate_cli.key_editor import CHEAP_COST, DEFAULT_COST, KeyEditor
from swapgate_devnet import WALLET, WALLET_KEY
from tests.harness.commands import invoke
from tests.harness.stack import run_cli

MISPLACED = "correct horse"
CHAIN = '[chains.ethereum]\nrpc_urls = "http://127.0.0.1:1"\n'


@pytest.fixture(autouse=True)
def _keep_this_process_debuggable(monkeypatch):
    for module in ("keys", "init", "up"):
        monkeypatch.setattr(f"swapgate_cli.commands.{module}.forbid_core_dumps", lambda: None)
    monkeypatch.setattr("swapgate_cli.commands.init.configure_logs", lambda *_: None)


def test_create_and_list(tmp_path):
    assert "no key" in invoke(tmp_path, "keys", "list")
    made = json.loads(invoke(tmp_path, "keys", "create", "--json", input="open sesame\n"))
    assert json.loads(invoke(tmp_path, "keys", "list", "--json")) == {"wallets": [made]}
    keystore = KeyEditor(tmp_path)
    assert Account.from_key(keystore.secret("main", "open sesame")).address == made["address"]
    assert json.loads(keystore.path("main").read_text())["scrypt_log_n"] == DEFAULT_COST
    with pytest.raises(SwapgateError, match="No passphrase was given"):
        invoke(tmp_path, "keys", "create", "second")


@pytest.mark.parametrize("text", [f"\ufeff0x{WALLET_KEY.hex()}\r\n", f' "{WALLET_KEY.hex().upper()}" '])
def test_import_from_files_as_people_save_them(tmp_path, text):
    (tmp_path / "key").write_text(text, newline="")
    (tmp_path / "phrase").write_text("\ufefftwo words \r\n", newline="")
    invoke(
        tmp_path,
        "keys",
        "import",
        "old",
        "--file",
        tmp_path / "key",
        "--passphrase-file",
        tmp_path / "phrase",
    )
    assert KeyEditor(tmp_path).secret("old", "two words ") == WALLET_KEY


def test_an_export_opens_in_other_tools_and_imports_again(tmp_path):
    KeyEditor(tmp_path).add("main", WALLET_KEY, "phrase", CHEAP_COST)
    (tmp_path / "swapgate.toml").write_text("broken [")
    backup, elsewhere = tmp_path / "backup.json", tmp_path / "elsewhere"
    invoke(tmp_path, "keys", "export", "--file", backup, input="phrase\npassword\n")
    assert stat.S_IMODE(backup.stat().st_mode) == 0o600
    assert Account.decrypt(backup.read_text(), "password") == WALLET_KEY
    with pytest.raises(SwapgateError, match="exists"):
        invoke(tmp_path, "keys", "export", "--file", backup, input="phrase\npassword\n")
    invoke(elsewhere, "keys", "import", "--file", backup, input="password\nnew phrase\n")
    assert KeyEditor(elsewhere).addresses() == {"main": WALLET}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (json.dumps(Account.encrypt(WALLET_KEY, "right", kdf="pbkdf2", iterations=2)), "password is wrong"),
        ('{"version": 3}', "no Ethereum keystore"),
        ("{", "no Ethereum keystore"),
        ("test test test junk", "no private key"),
        ("0" * 64, "not a secp256k1"),
    ],
    ids=["password", "empty keystore", "cut short", "words", "zero"],
)
def test_a_bad_import_stores_nothing(tmp_path, content, cause):
    (tmp_path / "key").write_text(content)
    with pytest.raises(SwapgateError, match=cause):
        invoke(tmp_path, "keys", "import", "--file", tmp_path / "key", input="wrong\nphrase\n")
    assert KeyEditor(tmp_path).addresses() == {}


def test_change_the_passphrase(tmp_path):
    keystore = KeyEditor(tmp_path)
    keystore.add("main", WALLET_KEY, "old", CHEAP_COST)
    invoke(tmp_path, "keys", "passphrase", input="old\nnew\n")
    assert keystore.secret("main", "new") == WALLET_KEY
    with pytest.raises(SwapgateError, match="passphrase is wrong"):
        invoke(tmp_path, "keys", "passphrase", input="old\nnewer\n")


def misconfigure(home, passphrase_file=MISPLACED, key=True):
    (home / "swapgate.toml").write_text(f'[signer]\npassphrase_file = "{passphrase_file}"\n{CHAIN}')
    (home / "policy.toml").write_text("version = 1")
    (home / "phrase").write_text("phrase")
    if key:
        KeyEditor(home).add("main", WALLET_KEY, "phrase", CHEAP_COST)


@pytest.mark.parametrize(
    "command",
    [
        "init",
        "up",
        "keys create second",
        "init --passphrase-file",
        "up --passphrase-file",
        "keys create second --passphrase-file",
        "keys passphrase --passphrase-file phrase --new-passphrase-file",
        "keys export --file out --passphrase-file phrase --password-file",
        "keys import second --file keystore --password-file",
    ],
)
def test_a_secret_in_the_place_of_its_file_is_not_repeated(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    misconfigure(tmp_path, key=not command.startswith("init"))
    (tmp_path / "keystore").write_text("{}")
    words = command.split()
    flag = words[-1] if words[-1].startswith("--") else None
    with pytest.raises(SwapgateError) as caught:
        invoke(tmp_path, *words, *([MISPLACED] if flag else []))
    assert caught.value.message.startswith(f"{flag or 'signer.passphrase_file'}: ")
    assert MISPLACED not in str(caught.value)


@pytest.mark.parametrize(
    "typed", [MISPLACED, f"~{MISPLACED}", MISPLACED * 30], ids=["plain", "tilde", "long"]
)
def test_nor_is_it_by_doctor_or_a_change_of_passphrase(tmp_path, typed):
    misconfigure(tmp_path, typed)
    findings = check_home(load_settings(tmp_path)).findings
    changed = invoke(tmp_path, "keys", "passphrase", "--passphrase-file", tmp_path / "phrase", input="new\n")
    with pytest.raises(SwapgateError) as caught:
        invoke(tmp_path, "keys", "create", "second")
    for said in (str(findings), changed, str(caught.value)):
        assert "signer.passphrase_file" in said and MISPLACED not in said


def test_nor_is_it_in_the_signers_log(tmp_path):
    misconfigure(tmp_path)
    done = run_cli("signer", "--home", tmp_path, env={"SWAPGATE_LOG_LEVEL": "debug"})
    assert done.returncode and "signer.passphrase_file" in done.stderr
    assert MISPLACED not in done.stdout + done.stderr
