"""The services behind the stand-in provider, in the tests' stack and in `swapgate dev`."""

import tomllib

import pytest

from swapgate_devnet.node import Node
from swapgate_devnet.provider import start_provider
from tests.harness.dev import running_dev
from tests.harness.stack import Stack, wait_for


def test_a_stack_reaches_the_chain_through_its_providers(devnet):
    with (
        start_provider(devnet.rpc_url) as first,
        start_provider(devnet.rpc_url) as second,
        Stack(devnet, providers=[first, second]) as stack,
    ):
        done = stack.cli("swap", "100", "USDC", "WETH")
        assert done.returncode == 0, done.stderr
        assert "eth_sendRawTransaction" in {request.method for request in first.requests + second.requests}
        assert devnet.rpc_url not in (stack.home / "swapgate.toml").read_text()


@pytest.mark.long
def test_dev_puts_each_evm_chain_behind_a_free_tier():
    with running_dev("--provider", "free-tier", env={}) as dev:
        tables = tomllib.loads((dev.home / "swapgate.toml").read_text())["chains"]
        for name in ("devnet", "devnet-b"):
            url = dev.chains[name]["provider_url"]
            assert (tables[name]["rpc_urls"], tables[name]["block_seconds"]) == ([url], 2)
            assert "max_block_age_seconds" not in tables[name]
            node = Node(dev.chains[name]["rpc_url"])
            start = node.block_number()
            wait_for(lambda node=node, start=start: node.block_number() > start, "a new block")
