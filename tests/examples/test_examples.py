"""Each example, run as its first line says, against one `swapgate dev`."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from swapgate.client import Client
from tests.harness.dev import running_dev
from tests.harness.scripted_model import scripted_model

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples"
USDC = "0xA0b86991c6218b36c1d19D4a2e9Eb0cE3606eB48"


@pytest.fixture(scope="module")
def dev():
    with running_dev(env={}) as facts:
        yield facts


def needs(*programs):
    missing = [name for name in programs if not shutil.which(name)]
    return pytest.mark.skipif(bool(missing), reason=f"not on PATH: {', '.join(missing)}")


def run(dev, *command, cwd=None, **variables):
    env = os.environ | {"SWAPGATE_HOME": str(dev.home)} | variables
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, encoding="utf-8", timeout=240)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def check(dev, agent, printed):
    """What it printed is what the journal holds."""
    with Client.from_home(dev.home) as client:
        refused, made = client.iter_operations(agent=agent)
    assert made.request_id
    assert refused.error_code == "SAFETY_SPENDING_LIMIT_EXCEEDED"
    token, quote, swap, refusal = printed.splitlines()[-4:]
    assert token == f"USDC is {USDC}"
    assert re.fullmatch(r"500 USDC buys at least 0\.16\d+ WETH", quote)
    assert swap == f"Received {made.swap.token_out.amount} WETH in {made.tx_hash}"
    assert re.match(r"Refused with SAFETY_SPENDING_LIMIT_EXCEEDED: .*50000", refusal)


def test_python(dev):
    check(dev, "example-python", run(dev, sys.executable, EXAMPLES / "python/swap.py"))


@needs("grpcurl", "jq")
def test_grpcurl(dev):
    check(dev, "example-grpcurl", run(dev, EXAMPLES / "grpcurl/swap.sh"))


@needs("npm")
def test_typescript(dev, tmp_path):
    """`npm start` checks the types first."""
    folder = tmp_path / "examples/typescript"
    built = shutil.ignore_patterns("node_modules", "generated", "dist")
    shutil.copytree(EXAMPLES / "typescript", folder, ignore=built)
    (tmp_path / "proto").symlink_to(ROOT / "proto")
    run(dev, "npm", "install", "--prefer-offline", "--ignore-scripts", "--no-audit", "--no-fund", cwd=folder)
    check(dev, "example-typescript", run(dev, "npm", "start", cwd=folder))


@pytest.mark.skipif(
    "AGENTS_PYTHON" not in os.environ, reason="no AGENTS_PYTHON with examples/agents' packages"
)
@pytest.mark.parametrize("example", ["with_langchain.py", "with_openai_agents.py"])
def test_an_agent_framework_trades_through_mcp(dev, example):
    trade = {"chain": "devnet", "token_in": "USDC", "token_out": "WETH", "amount": "7"}
    command = os.environ["AGENTS_PYTHON"], EXAMPLES / "agents" / example, "Swap 7 USDC for WETH."
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with scripted_model("execute_swap", trade) as url:
        model = {
            "OPENAI_BASE_URL": url,
            "OPENAI_API_BASE": url,
            "OPENAI_API_KEY": "none",
            "MODEL": "scripted",
        }
        told = json.loads(run(dev, *command, PATH=path, LANGSMITH_TRACING="false", **model))
    with Client.from_home(dev.home) as client:
        made = client.get_operation(operation_id=told["operation_id"]).operation
    assert (made.swap.token_in.amount, made.tx_hash) == ("7", told["tx_hash"])


def test_the_rebalancer_trades_towards_its_target_and_keeps_one_stop_loss(dev):
    def gap():
        first, second = client.get_balances(chain="devnet", tokens=["WETH", "USDC"]).balances
        return float(first.value_usd) - float(second.value_usd)

    with Client.from_home(dev.home) as client:
        client.execute_swap(chain="devnet", token_in="USDC", token_out="WETH", amount=600)
        before = gap()
        printed = [run(dev, sys.executable, EXAMPLES / "python/rebalance.py") for _ in range(2)]
        assert printed[0].startswith("Sold ") and gap() < before - 1000
        (stop,) = client.iter_triggers()
    assert float(stop.price_below) == pytest.approx(2700, rel=0.01) and stop.token_in.symbol == "WETH"
