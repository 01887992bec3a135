"""An agent that retries, under `init`'s untouched defaults on a chain with Ethereum's id."""

import asyncio
import json
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import pytest

from swapgate.client import AsyncClient, Client, errors
from swapgate.core.addresses import NATIVE
from swapgate.v1.operation_pb2 import AcknowledgeAnswerRequest
from swapgate_cli.dev_home import dev_environment
from swapgate_devnet import start_devnet
from swapgate_signer.keys.keystore import Keystore
from tests.cli.test_going_live import PASSPHRASE, flags, succeeded
from tests.harness.mcp_host import connected
from tests.harness.processes import running
from tests.harness.stack import SWAPGATE, run_cli, wait_for
from tests.harness.trading import no_mining

TRADE = {"chain": "ethereum", "token_in": "USDC", "token_out": "WETH", "amount": 50}
PROGRAM = """
import sys
from swapgate.client import Client

with Client.from_home(sys.argv[1]) as client:
    trade = {trade}
    print(client.execute_swap({arguments}).replayed)
"""


@contextmanager
def ethereum():
    """A chain that makes a block twice a second, except while its `between_blocks` is held."""

    def keep_mining():
        while not stopped.wait(0.5):
            with chain.between_blocks:
                chain.mine()

    with start_devnet(chain_id=1) as chain, ThreadPoolExecutor(1) as miner:
        chain.between_blocks, stopped = threading.Lock(), threading.Event()
        miner.submit(keep_mining)
        try:
            yield chain
        finally:
            stopped.set()


@pytest.fixture(scope="module")
def live():
    with ethereum() as chain, tempfile.TemporaryDirectory(prefix="sg-") as folder:
        home = Path(folder) / "home"
        succeeded(run_cli("init", *flags(chain, home), input=f"{PASSPHRASE}\n"))
        [wallet] = Keystore(home).addresses().values()
        chain.mint(NATIVE, wallet, 10**17)
        chain.mint(chain.tokens["USDC"], wallet, 5000 * 10**6)
        with running(Path(folder) / "up.txt", "up", "--home", home, input=f"{PASSPHRASE}\n"):
            succeeded(run_cli("swap", 5, "USDC", "WETH", "--home", home))  # sets the allowance
            yield SimpleNamespace(chain=chain, home=home, wallet=wallet)


@pytest.fixture
def trades(live):
    """How many of the test's trades the chain has made."""

    def held():
        return live.chain.balance(live.chain.tokens["USDC"], live.wallet)

    before = held()
    return lambda: (before - held()) / (TRADE["amount"] * 10**6)


@contextmanager
def unconfirmed(live):
    """Holds blocks back. Yields a function that says whether a transaction is waiting."""
    with live.chain.between_blocks, no_mining(live.chain):
        yield lambda: int(live.chain.rpc("txpool_status")["pending"], 16)
    with Client.from_home(live.home) as client:
        wait_for(lambda: not client.list_operations(status="submitted").operations, "the swap's end")


async def in_a_new_server(live, tool, timeout=600, **arguments):
    """As LangChain makes each call."""
    async with connected(live.home, "--timeout", str(timeout)) as host:
        return (await host.ask(tool, **arguments))[1]


async def time_out(live):
    """Returns what the model was told."""
    with unconfirmed(live) as is_sent, Client.from_home(live.home) as owner:
        async with asyncio.timeout(120):
            while True:
                error = await in_a_new_server(live, "execute_swap", timeout=2, **TRADE)
                assert error["outcome"] == "unknown"
                with suppress(
                    errors.NotFoundError
                ):  # a call can run out of time before the router has read it
                    owner.get_operation(request_id=error["request_id"])
                    await asyncio.to_thread(wait_for, is_sent, "the transaction")
                    return error


async def test_an_mcp_call_that_times_out_is_repeated_through_a_new_server(live, trades):
    await time_out(live)
    retry = await in_a_new_server(live, "execute_swap", **TRADE)
    assert (retry["status"], retry["replayed"], trades()) == ("OPERATION_STATUS_SUCCESS", True, 1)
    anew = await in_a_new_server(live, "execute_swap", **TRADE)
    assert (anew["replayed"], trades()) == (False, 2)


async def test_a_model_that_has_looked_up_the_end_means_a_new_trade(live, trades):
    error = await time_out(live)
    seen = await in_a_new_server(live, "get_operation", request_id=error["request_id"])
    assert seen["operation"]["status"] == "OPERATION_STATUS_SUCCESS"
    assert ((await in_a_new_server(live, "execute_swap", **TRADE))["replayed"], trades()) == (False, 2)


@pytest.mark.parametrize("end", ["kill", "close its input"])
async def test_a_host_ends_its_server_without_cancelling_the_call(live, trades, end):
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "a", "version": "1"}}
    command = [*SWAPGATE, "mcp", "--home", live.home, "--timeout", "600"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}

    def give_up():
        with unconfirmed(live) as is_sent, subprocess.Popen(command, **pipes) as server:

            def send(**message):
                print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)

            send(id=1, method="initialize", params=hello)
            server.stdout.readline()
            send(method="notifications/initialized")
            send(id=2, method="tools/call", params={"name": "execute_swap", "arguments": TRADE})
            wait_for(is_sent, "the transaction")
            server.kill() if end == "kill" else server.communicate(timeout=60)

    await asyncio.to_thread(give_up)
    assert ((await in_a_new_server(live, "execute_swap", **TRADE))["replayed"], trades()) == (True, 1)


@pytest.mark.parametrize("arguments", ["**trade", "quote_id=client.get_quote(**trade).quote_id"])
def test_a_python_client_is_killed_and_run_again(live, trades, arguments):
    command = [sys.executable, "-c", PROGRAM.format(trade=TRADE, arguments=arguments), live.home]
    with unconfirmed(live) as is_sent, subprocess.Popen(command, env=dev_environment()) as first:
        wait_for(is_sent, "the transaction")
        first.kill()
    for replayed, count in (("True", 1), ("False", 2)):
        printed = subprocess.check_output(command, env=dev_environment(), text=True, timeout=120)
        assert (printed.strip(), trades()) == (replayed, count)


async def test_a_call_that_is_cancelled_as_it_acknowledges_is_not_made_twice(live, trades):
    class Unlucky(AsyncClient):
        async def _unary(self, request, reply, arguments):
            answer = await super()._unary(request, reply, arguments)
            if request is AcknowledgeAnswerRequest:
                raise asyncio.CancelledError
            return answer

    async with Unlucky.from_home(live.home) as client:
        with pytest.raises(asyncio.CancelledError):
            await client.execute_swap(**TRADE)
    async with AsyncClient.from_home(live.home) as client:
        assert ((await client.execute_swap(**TRADE)).replayed, trades()) == (True, 1)
        assert ((await client.execute_swap(**TRADE)).replayed, trades()) == (False, 2)
