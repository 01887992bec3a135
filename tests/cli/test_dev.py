import json
import os
import re
import signal
import stat
import subprocess
import tomllib
from pathlib import Path

import httpx
import pytest

from swapgate.client import Client
from swapgate.core.addresses import checksummed
from swapgate.core.errors import Code, SwapgateError
from swapgate.v1.swap_pb2 import ExecuteSwapRequest
from swapgate.v1.trade_pb2 import ROUTING_DUTCH, ROUTING_PREFERENCE_UNISWAPX, GetQuoteRequest
from swapgate_cli.dev_home import dev_environment
from swapgate_cli.key_editor import CHEAP_COST, KeyEditor
from swapgate_devnet import WALLET
from tests.harness.processes import children, is_running, running
from tests.harness.stack import run_cli, wait_for


def read_facts(home):
    return json.loads((home / "dev.json").read_text())


def swap(facts, amount, request_id=""):
    request = ExecuteSwapRequest(
        chain="devnet", token_in="USDC", token_out="WETH", amount=amount, request_id=request_id
    )
    with Client(facts["router"], facts["discovery"]) as client:
        return client.router.ExecuteSwap(request, wait_for_ready=True, timeout=120)


def started_by(dev, facts):
    """The services and the nodes. A node's port would not tell its end, since another may take it."""
    pids = children(dev.pid)
    assert set(facts["pids"].values()) < set(pids)
    commands = subprocess.check_output(
        ["ps", "-ww", "-o", "args=", "-p", ",".join(map(str, pids))], text=True
    )
    assert "anvil" in commands
    return pids


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.long
def test_dev_serves_restarts_stops_and_runs_again_in_the_same_home(tmp_path):
    home = tmp_path / ("a home whose path is too long for a socket, é " * 2)
    limits = ("--limit", "trade_usd=1,000.50", "--limit", "Trades-Per-Hour = 7")
    console = {"SWAPGATE_CONSOLE__ENABLED": "true"}
    with running(tmp_path / "first.txt", "dev", "--home", home, *limits, env=console) as dev:
        facts = read_facts(home)
        assert set(facts) == {
            "router",
            "discovery",
            "signer",
            "wallet",
            "pids",
            "chains",
            "console",
            "console_pid",
        }
        assert httpx.get(
            httpx.URL(facts["console"]).join("/healthz"), trust_env=False, timeout=120
        ).is_success
        assert facts["console"].partition("=")[2] not in (tmp_path / "first.txt").read_text()
        assert stat.S_IMODE((home / "dev.json").stat().st_mode) == 0o600
        assert all(re.fullmatch(r"127\.0\.0\.1:\d+", facts[name]) for name in ("router", "discovery"))
        assert stat.S_IMODE(Path(facts["signer"].removeprefix("unix:")).stat().st_mode) == 0o600
        assert (facts["wallet"], facts["chains"]["devnet"]["chain_id"]) == (checksummed(WALLET), 31337)
        assert tomllib.loads((home / "policy.toml").read_text())["limits"] == {
            "trade_usd": "1000.5",
            "day_usd": 25_000_000,
            "day_loss_usd": 500_000,
            "day_unpriced_usd": 500_000,
            "day_gas_usd": 100_000,
            "trades_per_hour": 7,
        }
        first = swap(facts, "1000", "same-id")
        with pytest.raises(SwapgateError) as raised:
            swap(facts, "1001")
        assert raised.value.code is Code.SAFETY_SPENDING_LIMIT_EXCEEDED

        second = run_cli("dev", "--home", home)
        assert (second.returncode, "already running here" in second.stderr) == (1, True)

        os.kill(facts["pids"]["router"], signal.SIGKILL)
        wait_for(lambda: read_facts(home)["pids"]["router"] != facts["pids"]["router"])
        facts = read_facts(home)
        assert swap(facts, "1000", "same-id").tx_hash == first.tx_hash

        started = started_by(dev, facts)
        dev.send_signal(signal.SIGINT)
        assert dev.wait(60) == 0
    assert not any(map(is_running, started))
    assert not (home / "dev.json").exists()

    real = {"GOTTS_UNISWAP_API_KEY": "real", "swapgate_router__trading_api_key": "real"}
    with running(tmp_path / "second.txt", "dev", "--home", home, env=real) as dev:
        facts = read_facts(home)
        assert facts["console"] is None
        # With any key the router would ask the Trading API, and say so when it was refused.
        with Client(facts["router"], facts["discovery"]) as client:
            trade = {"chain": "devnet", "token_in": "USDC", "token_out": "WETH", "amount": "500"}
            assert client.router.GetQuote(GetQuoteRequest(**trade)).source_note == ""
            order = ExecuteSwapRequest(**trade, routing_preference=ROUTING_PREFERENCE_UNISWAPX)
            assert client.router.ExecuteSwap(order, timeout=120).routing == ROUTING_DUTCH
        assert swap(facts, "2000", "same-id").token_in.amount == "2000"
        started = started_by(dev, facts)
        dev.kill()
        wait_for(lambda: not any(map(is_running, started)), "the services and the nodes to end")


def test_no_key_or_setting_of_the_user_s_reaches_the_dev_services(monkeypatch):
    dropped = ("GOTTS_UNISWAP_API_KEY", "SAUCERSWAP_API_KEY", "Swapgate_Chains__Devnet__Trading_Api_Url")
    for name in (*dropped, "SWAPGATE_LOG_LEVEL"):
        monkeypatch.setenv(name, "set")
    assert {*dropped, "SWAPGATE_LOG_LEVEL"} & set(dev_environment()) == {"SWAPGATE_LOG_LEVEL"}


@pytest.mark.parametrize("real", ["settings", "policy", "key", "key in a dev home", "chain in a dev home"])
def test_dev_leaves_a_real_home_alone(tmp_path, real):
    if "dev home" in real:
        (tmp_path / ".devnet-home").touch()
    if "key" in real:
        KeyEditor(tmp_path).create("main", "secret", CHEAP_COST)
    else:
        (tmp_path / ("policy.toml" if real == "policy" else "swapgate.toml")).write_text("[chains.base]")
    before = contents(tmp_path)
    done = run_cli("dev", "--home", tmp_path)
    assert done.returncode == 1
    assert "name another folder with --home" in done.stderr
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("limit", "cause"),
    [("trade_usd", "is not KEY=VALUE"), ("trade=5", "with a key of trade_usd"), ("trade_usd=-1", "negative")],
)
def test_a_bad_limit_is_refused_before_anything_starts(tmp_path, limit, cause):
    done = run_cli("dev", "--home", tmp_path, "--limit", limit)
    assert (done.returncode, list(tmp_path.iterdir())) == (1, [])
    assert cause in done.stderr
