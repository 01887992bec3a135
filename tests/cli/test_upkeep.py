"""`chains add`, `policy set` and `policy remove`, on a home that `init` has made."""

import json
import os
import shutil
import tempfile
import tomllib
from pathlib import Path
from types import SimpleNamespace

import pytest

from swapgate.client.errors import SafetyTokenNotAllowedError
from swapgate.core.addresses import checksummed
from swapgate_cli.main import main
from swapgate_devnet import start_devnet
from tests.harness.owned_home import PASSPHRASE, owned_home
from tests.harness.signer_desk import STRANGER
from tests.harness.stack import run_cli


@pytest.fixture(scope="module")
def chains():
    with start_devnet(1) as ethereum, start_devnet(8453, market=False) as base:
        ethereum.mine(), base.mine()
        yield ethereum, base


@pytest.fixture(scope="module")
def keyless(chains):
    with tempfile.TemporaryDirectory(prefix="sg-") as folder:
        endpoint = ("--rpc-url", f"ethereum={chains[0].rpc_url}", "--token-list", chains[0].token_list)
        assert run_cli("init", "--no-key", "--home", Path(folder, "home"), *endpoint).returncode == 0
        yield Path(folder, "home")


@pytest.fixture
def home(keyless, monkeypatch, capsys):
    """A copy of that home, and a way to run a command on it in this process."""
    with tempfile.TemporaryDirectory(prefix="sg-") as folder:
        path = shutil.copytree(keyless, Path(folder, "home"))

        def run(*arguments, status=0):
            monkeypatch.setattr("sys.argv", ["swapgate", *map(str, arguments), "--home", str(path)])
            with pytest.raises(SystemExit) as raised:
                main()
            text = "".join(capsys.readouterr())
            assert raised.value.code == status, text
            return text

        policy = path / "policy.toml"
        yield SimpleNamespace(
            run=run,
            policy=policy,
            settings=path / "swapgate.toml",
            read=lambda: tomllib.loads(policy.read_text("utf-8-sig")),
        )


def comments(path):
    return [line.partition("#")[2] for line in path.read_text("utf-8-sig").splitlines() if "#" in line]


@pytest.mark.parametrize("saved", [bytes, lambda text: b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n")])
def test_set_and_remove_change_one_key_and_keep_every_comment(home, saved):
    home.policy.write_bytes(saved(home.policy.read_bytes().replace(b"trade_usd =", b"Trade_USD =")))
    before, noted, stranger = home.read(), comments(home.policy), checksummed(STRANGER)
    assert "limits.trade_usd = 4000 (was 2500)" in home.run("policy", "set", "Trade-USD", " 4000")
    home.run("policy", "set", "limits.approval_above_usd", "12.5")
    home.run("policy", "set", "allow_skip_simulation", "TRUE")
    home.run("policy", "set", "recipients", f"{stranger}, 0x{'12' * 20}")
    home.run("policy", "set", "tax_bps", 30, "--token", "usdc")
    assert "Polymer" in home.run("policy", "set", "bridges", "across,OPEN_INTENTS")
    shown = json.loads(home.run("policy", "show", "--json"))
    limits, chain = shown["limits"], shown["chains"]["ethereum"]
    assert (limits["trade_usd"], limits["approval_above_usd"], limits["allow_skip_simulation"]) == (
        "4000",
        "12.5",
        True,
    )
    assert stranger in chain["recipients"] and shown["bridges"] == ["across", "open-intents"]
    assert {each["symbol"] for each in chain["tokens"] if each["tax_bps"] == 30} == {"USDC"}

    home.run("policy", "remove", "recipients", stranger.lower())
    assert home.read()["chains"]["ethereum"]["recipients"] == [f"0x{'12' * 20}"]
    home.run("policy", "remove", "recipients")
    home.run("policy", "remove", "bridges", "Open-Intents")
    home.run("policy", "remove", "tax_bps", "--token", "USDC")
    assert "The default then applies: none" in home.run("policy", "remove", "approval_above_usd")
    home.run("policy", "set", "allow_skip_simulation", "false")
    home.run("policy", "set", "trade_usd", 2500)
    assert (home.read(), comments(home.policy)) == (before, noted)
    assert home.policy.read_bytes().count(b"\r\n") in (0, home.policy.read_bytes().count(b"\n"))


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_root_leaves_the_files_to_the_users_that_read_them(home, chains):
    for path in (home.policy, home.settings):
        os.chown(path, 4242, 4243)
        path.chmod(0o640)
    home.run("chains", "add", "base", "--rpc-url", chains[1].rpc_url, "--token-list", chains[1].token_list)
    for stat in (home.policy.stat(), home.settings.stat()):
        assert (stat.st_uid, stat.st_gid, stat.st_mode & 0o777) == (4242, 4243, 0o640)


def test_a_token_goes_with_its_own_comments_and_not_those_of_the_next(home, chains):
    usdc = checksummed(chains[0].tokens["USDC"].address)
    head, _, rest = home.policy.read_text().partition(f"tokens.{usdc}]\n")
    own, _, rest = rest.partition("\n\n")
    home.policy.write_text(f"{head}tokens.{usdc}]\n# about USDC\n{own}\n\n# about the next\n{rest}")
    tokens = home.read()["chains"]["ethereum"]["tokens"]
    assert "nor a trigger" in home.run("policy", "remove", usdc.lower())
    assert home.read()["chains"]["ethereum"]["tokens"] == {k: v for k, v in tokens.items() if k != usdc}
    text = home.policy.read_text()
    assert "# about USDC" not in text and text.endswith(f"\n\n# about the next\n{rest}")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("policy", "set", "trade_us", "1"), "Did you mean the key trade_usd?"),
        (("policy", "set", "trade_usd", "1,500"), "trade_usd"),
        (("policy", "set", "trade_usd", "9" * 5000), "trade_usd"),
        (("policy", "set", "trade_usd", '1\n[limits]"'), "trade_usd"),
        (("policy", "set", "slippage_bps", "0.5"), "slippage_bps"),
        (("policy", "set", "trade_usd", "1", "--chain", "ethereum"), "holds for all chains"),
        (("policy", "set", "trade_usd", "1", "--token", "USDC"), "only other key"),
        (("policy", "set", "trade_usd", "1", "--wallet", "nobody"), "No key is"),
        (("policy", "set", "recipients", "0x" + "0" * 40), "lost or free to anyone"),
        (("policy", "remove", "NOPE"), "lists no token"),
        (("policy", "remove", "approval_above_usd"), "has no approval_above_usd"),
        (("policy", "remove", "hooks", STRANGER), "in hooks"),
        (("chains", "add", "mainnet"), "have ethereum already"),
        (("chains", "add", "basee", "--rpc-url", "http://127.0.0.1:1"), "none of the chains"),
        (("chains", "add", "base", "--rpc-url", "ETHEREUM"), "8453"),
    ],
)
def test_a_mistake_names_its_cause_and_changes_nothing(home, chains, arguments, cause):
    before = home.policy.read_bytes(), home.settings.read_bytes()
    assert cause in home.run(*(chains[0].rpc_url if a == "ETHEREUM" else a for a in arguments), status=1)
    assert (home.policy.read_bytes(), home.settings.read_bytes()) == before


@pytest.mark.long
def test_the_owner_adds_a_chain_and_changes_the_policy_while_it_runs(chains):
    ethereum, base = chains
    add = ("chains", "add", "Mainnet", "--rpc-url", ethereum.rpc_url, "--token-list", ethereum.token_list)
    swap = {"chain": "ethereum", "token_in": "USDC", "token_out": "WETH", "amount": 50}
    with owned_home(base) as owned:
        owned.chain = ethereum
        files = [owned.home / "swapgate.toml", owned.home / "policy.toml"]
        texts, noted = [each.read_text() for each in files], list(map(comments, files))
        owned.fund(ETH=1, USDC=1000)
        with owned.up():
            assert "passphrase is wrong" in owned.agent(*add, input="a guess\n").stderr
            assert [each.read_text() for each in files] == texts
            told = owned.owner(*add)
            assert "It is in force" in told and ethereum.rpc_url not in told and PASSPHRASE not in told
            assert [comments(each)[: len(old)] for each, old in zip(files, noted, strict=True)] == noted
            owned.owner("policy", "set", "trade_usd", 70, "--wallet", "main")
        assert tomllib.loads(files[0].read_text())["default_chain"] == "base"
        assert "main keeps its own" in owned.owner("policy", "set", "trade_usd", 10)
        with owned.up() as client:
            assert client.get_limits(chain="ethereum").limits.trade_usd == "70"
            ethereum.mine()
            assert client.execute_swap(**swap).tx_hash
            owned.owner("policy", "remove", "USDC", "--chain", "ethereum")
            with pytest.raises(SafetyTokenNotAllowedError):
                client.execute_swap(**swap | {"amount": 51})
