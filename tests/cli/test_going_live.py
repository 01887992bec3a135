"""`init`, `doctor` and `up`, against a chain with Ethereum's id, from the built-in registry."""

import json
import os
import pty
import select
import signal
import subprocess
import tomllib
from pathlib import Path

import pytest
from eth_account import Account

from swapgate.client import Client
from swapgate.core.addresses import NATIVE, checksummed
from swapgate.runtime.config import load_settings
from swapgate.v1.swap_pb2 import ExecuteSwapRequest
from swapgate_cli.dev_home import dev_environment
from swapgate_devnet import start_devnet
from swapgate_signer.keys.keystore import Keystore
from swapgate_signer.policy.file import Limits, read_policy_file
from tests.harness.processes import running
from tests.harness.stack import SWAPGATE, Stack, run_cli, wait_for

PASSPHRASE = "pâté en croûte 42"
API_KEY = "sEcReTaPiKeY0123456789"


@pytest.fixture(scope="module")
def ethereum():
    with start_devnet(chain_id=1, block_time=1) as chain:
        yield chain


@pytest.fixture
def home(ethereum):
    """A folder that does not exist yet, with a path short enough for sockets."""
    with Stack(ethereum, [], key=False) as stack:
        yield stack.home / "new"


def flags(chain, home):
    return "--home", home, "--rpc-url", f"mainnet={chain.rpc_url}", "--token-list", chain.token_list


def succeeded(done):
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def files(home):
    return {path: path.read_bytes() for path in home.rglob("*") if path.is_file()}


def pid_of(service, home):
    processes = subprocess.check_output(["ps", "-Aww", "-o", "pid=,args="], text=True).splitlines()
    return next(
        (int(line.split()[0]) for line in processes if line.endswith(f" {service} --home {home}")), None
    )


@pytest.mark.long
def test_from_init_through_doctor_and_up_to_a_swap(ethereum, home, tmp_path):
    (tmp_path / "passphrase").write_text(f"{PASSPHRASE}\r\n", encoding="utf-8-sig")
    told = succeeded(run_cli("init", *flags(ethereum, home), "--passphrase-file", tmp_path / "passphrase"))
    [wallet] = Keystore(home).addresses().values()
    assert checksummed(wallet) in told
    assert "Back the key up before you fund it" in told
    assert tomllib.loads((home / "swapgate.toml").read_text())["chains"] == {
        "ethereum": {"rpc_urls": [ethereum.rpc_url], "token_lists": [str(ethereum.token_list)]}
    }
    policy = read_policy_file(home / "policy.toml")
    assert (policy.limits, policy.limits.trade_usd) == (Limits(), 2500)
    assert {t.symbol: t.price and t.price.source for t in policy.chains["ethereum"].tokens.values()} == {
        "WETH": None,
        "USDC": "fixed",
        "DAI": "fixed",
        "USDT": "fixed",
        "WBTC": "twap",
        "wstETH": "twap",
    }

    table = policy.chains["ethereum"]
    assert (table.native_price.heartbeat_seconds, table.native_price.follow_market) == (3600, True)
    assert all(token.price.follow_market for token in table.tokens.values() if token.price)

    before = files(home)
    for again in (flags(ethereum, home), ("--home", home)):
        assert "overwrites nothing" in run_cli("init", *again, input="another\n").stderr
    assert files(home) == before

    assert f"Fix: Send ETH to {checksummed(wallet)}" in succeeded(run_cli("doctor", "--home", home))
    ethereum.mint(NATIVE, wallet, 10**17)
    ethereum.mint(ethereum.tokens["USDC"], wallet, 5000 * 10**6)
    findings = json.loads(succeeded(run_cli("doctor", "--home", home, "--json")))["findings"]
    # This chain has Ethereum's id, but not its 12 s blocks.
    assert [each for each in findings if each["level"] != "ok" and "block_seconds" not in each["fix"]] == []

    wrong = run_cli("up", "--home", home, input="wrong\n")
    assert (wrong.returncode, "the passphrase is wrong" in wrong.stderr) == (1, True)

    with running(tmp_path / "up.txt", "up", "--home", home, input=f"{PASSPHRASE}\n") as up:
        swap = json.loads(succeeded(run_cli("swap", 500, "USDC", "WETH", "--home", home, "--json")))
        assert (
            ethereum.balance(ethereum.tokens["WETH"], wallet) == int(swap["token_out"]["amount_raw"]) > 10**17
        )
        assert swap["explorer_url"] == f"https://etherscan.io/tx/{swap['tx_hash']}"
        assert (
            "SAFETY_SPENDING_LIMIT_EXCEEDED" in run_cli("swap", 2600, "USDC", "WETH", "--home", home).stderr
        )

        os.kill(pid_of("signer", home), signal.SIGKILL)
        wait_for(
            lambda: (home / "logs/signer.log").read_text().count("v1.SignerService") == 2, "a new signer"
        )
        wait_for(lambda: run_cli("limits", "--home", home).returncode == 0, "the router to reach it")
        with Client.from_home(home) as client:
            request = ExecuteSwapRequest(chain="1", token_in="USDC", token_out="WBTC", amount="600")
            assert client.router.ExecuteSwap(request).token_out.amount.startswith("0.0099")

        shown = subprocess.check_output(["ps", "eww", "-o", "args=", "-p", str(pid_of("signer", home))])
        for content in (shown, (tmp_path / "up.txt").read_bytes(), *files(home).values()):
            assert b"te en cro" not in content
        up.terminate()
        assert up.wait(60) == 0
    assert pid_of("signer", home) is None


def test_with_no_key_tokens_and_quotes_work(ethereum, home, tmp_path):
    variable = {"SWAPGATE_CHAINS__ETH__RPC_URLS": ethereum.rpc_url}
    succeeded(run_cli("init", "--home", home, "--no-key", "--token-list", ethereum.token_list, env=variable))
    assert ethereum.rpc_url not in (home / "swapgate.toml").read_text()
    with running(tmp_path / "up.txt", "up", "--home", home, env=variable):
        assert "USD Coin" in succeeded(run_cli("tokens", "--home", home, env=variable))
        assert "Receive" in succeeded(run_cli("quote", 500, "USDC", "ETH", "--home", home, env=variable))
        refusal = run_cli("swap", 500, "USDC", "ETH", "--home", home, env=variable)
    assert (refusal.returncode, "swapgate keys" in refusal.stderr) == (1, True), refusal.stderr


def test_at_a_terminal_init_asks_for_everything_and_for_a_backup(ethereum, home, tmp_path):
    backup = tmp_path / "backup.json"
    dialogue = {
        "Chains, with commas between: ": " Mainnet ",
        "Endpoint URLs of ethereum: ": f"{ethereum.rpc_url}, {ethereum.rpc_url}/",
        "Passphrase: ": PASSPHRASE,
        "Passphrase, again: ": PASSPHRASE,
        "(Enter skips): ": str(backup),
    }
    ours, theirs = pty.openpty()
    terminal = {"stdin": theirs, "stdout": theirs, "stderr": theirs, "start_new_session": True}
    screen = bytearray()

    def shows(text):
        if select.select([ours], [], [], 0)[0]:
            screen.extend(os.read(ours, 4096))
        return text.encode() in screen

    init = subprocess.Popen([*SWAPGATE, "init", "--home", home], env=dev_environment(), **terminal)
    try:
        for question, answer in dialogue.items():
            wait_for(lambda question=question: shows(question), question)
            os.write(ours, f"{answer}\n".encode())
        wait_for(lambda: shows("Next:"))
        assert init.wait(60) == 0
    finally:
        init.kill()
        os.close(ours)
        os.close(theirs)
    assert PASSPHRASE.encode() not in screen
    assert len(load_settings(home).chain("ethereum").rpc_urls) == 2
    restored = Account.from_key(Account.decrypt(backup.read_text(), PASSPHRASE)).address.lower()
    assert Keystore(home).addresses() == {"main": restored}
    assert {Path(path).stat().st_mode & 0o077 for path in (home, backup, *files(home))} == {0}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((), "For unattended use, give --chain"),
        (("--chain", "URL"), "A URL is none of the chains ethereum, base"),
        (("--chain", "base,ethereum", "--rpc-url", "URL"), "write --rpc-url CHAIN=URL"),
        (("--chain", "1", "--rpc-url", f"wss://127.0.0.1/{API_KEY}"), "must be an http:// or https:// URL"),
        (("--rpc-url", "base=URL"), "it serves chain id 1, not 8453"),
        (("--rpc-url", "ethereum=URL"), "No passphrase was given"),
    ],
)
def test_an_init_that_fails_says_why_and_writes_nothing(ethereum, home, arguments, cause):
    url = f"{ethereum.rpc_url}/?key={API_KEY}"
    done = run_cli("init", "--home", home, *(each.replace("URL", url) for each in arguments))
    assert (done.returncode, home.exists()) == (1, False)
    assert cause in done.stderr.splitlines()[-1]
    assert API_KEY not in done.stdout + done.stderr


def test_init_adds_a_policy_to_settings_of_ones_own_and_allows_nothing_unpriced(tmp_path):
    with start_devnet(chain_id=1, market=False) as bare:
        mine = f'[chains.ethereum]\nrpc_urls = "{bare.rpc_url}"\ntoken_lists = []\n'
        (tmp_path / "swapgate.toml").write_text(mine)
        done = run_cli("init", "--home", tmp_path, "--no-key")
    assert (done.returncode, "No feed or deep V3 pool prices ETH" in done.stderr) == (0, True)
    assert (tmp_path / "swapgate.toml").read_text() == mine
    assert read_policy_file(tmp_path / "policy.toml").chains == {}


def test_up_refuses_settings_that_were_saved_empty(tmp_path):
    (tmp_path / "swapgate.toml").touch()
    done = run_cli("up", "--home", tmp_path)
    assert (done.returncode, "swapgate.toml: has no chain" in done.stderr) == (1, True)
