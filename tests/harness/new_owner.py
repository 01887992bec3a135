"""A home as a new owner has it: `swapgate init` and `up`, untouched, on a devnet with Ethereum's id."""

import tempfile
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

from swapgate.core.addresses import NATIVE
from swapgate.runtime.channels import open_blocking_channel
from swapgate.runtime.config import load_settings
from swapgate.v1.discovery_pb2_grpc import DiscoveryServiceStub
from swapgate.v1.router_pb2_grpc import RouterServiceStub
from swapgate_devnet.devnet import CLOSED_PORT
from swapgate_signer.keystore import Keystore
from tests.harness.processes import running
from tests.harness.stack import run_cli

PASSPHRASE = "a new owner's passphrase"


@contextmanager
def new_owner(ethereum, token_list=None, env=None):
    """Yields `home`, `wallet`, the stubs `router` and `discovery`, and `cli`. It has 1 ETH and $50,000."""
    closed = ("ROUTER__ACROSS_API_URL", "CHAINS__ETHEREUM__TRADING_API_URL")
    env = {f"SWAPGATE_{key}": CLOSED_PORT for key in closed} | (env or {})
    with tempfile.TemporaryDirectory(prefix="sg-") as folder:
        home = Path(folder) / "home"

        def cli(*arguments, input=""):
            return run_cli(*arguments, "--home", home, input=input, env=env)

        flags = "--rpc-url", f"ethereum={ethereum.rpc_url}", "--token-list", token_list or ethereum.token_list
        done = cli("init", *flags, input=f"{PASSPHRASE}\n")
        assert done.returncode == 0, done.stderr
        [wallet] = Keystore(home).addresses().values()
        ethereum.mint(NATIVE, wallet, 10**18)
        ethereum.mint(ethereum.tokens["USDC"], wallet, 50_000 * 10**6)
        settings = load_settings(home, {})
        with (
            running(Path(folder) / "up.txt", "up", "--home", home, input=f"{PASSPHRASE}\n", env=env),
            open_blocking_channel(settings.address(settings.router.listen)) as router,
            open_blocking_channel(settings.address(settings.discovery.listen)) as discovery,
        ):
            stubs = {"router": RouterServiceStub(router), "discovery": DiscoveryServiceStub(discovery)}
            yield SimpleNamespace(home=home, wallet=wallet, cli=cli, **stubs)
