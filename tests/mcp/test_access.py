"""An agent that has only variables, against services on TCP that ask for tokens and TLS."""

import json

import pytest

from swapgate.client import AsyncClient, Client, errors
from swapgate.v1.operation_pb2 import OPERATION_STATUS_SUCCESS
from tests.access.site import issue
from tests.harness.commands import invoke
from tests.harness.mcp_host import connected
from tests.harness.processes import free_addresses
from tests.harness.stack import Stack

TRADE = {"chain": "devnet", "token_in": "USDC", "token_out": "WETH", "amount": 5}
TOKENS = {}


@pytest.fixture(scope="module")
def stack(devnet):
    def prepare(home):
        invoke(home, "certs", "issue")
        issue(home, "router", "router", "--file", home / "router/discovery.token")
        TOKENS.update(read=issue(home, "reader", "read"), trade=issue(home, "trader"))

    places = zip(("discovery", "router"), free_addresses(2), strict=True)
    with Stack(
        devnet, settings={n: {"listen": at, "tls": True} for n, at in places}, prepare=prepare
    ) as stack:
        yield stack


def variables(stack):
    return {
        "SWAPGATE_ROUTER__ADDRESS": stack.address("router"),
        "SWAPGATE_DISCOVERY__ADDRESS": stack.address("discovery"),
        "SWAPGATE_CLIENT__CA_FILE": str(stack.settings.path(stack.settings.access.ca_file)),
    }


async def test_the_tools_reach_as_far_as_the_token_of_the_moment(stack, devnet, tmp_path):
    pool, token_file = devnet.pool(3, "WETH", "USDC"), tmp_path / "token"
    position = devnet.add_liquidity(pool, 10**15, owner=devnet.wallet)
    devnet.swap(pool, devnet.tokens["USDC"], 3000 * 10**6)
    claim = {"chain": "devnet", "positionId": position.token_id}

    env = variables(stack) | {"SWAPGATE_CLIENT__TOKEN_FILE": str(token_file)}
    async with connected(tmp_path, env=env) as host:
        wrong = TOKENS["trade"][:-8] + "a" * 8
        for text, code in ((wrong, "UNAUTHENTICATED"), (f"{wrong} and more", "INVALID_CONFIG")):
            token_file.write_text(text)
            error = await host.refused(code, "execute_swap", **TRADE)
            assert "outcome" not in error
            assert wrong[8:24] not in json.dumps(error)

        token_file.write_text(TOKENS["read"] + "\n")
        assert (await host.call("find_token", chain="devnet", query="USDC"))["token"]["symbol"] == "USDC"
        error = await host.refused("PERMISSION_DENIED", "execute_swap", **TRADE)
        assert "outcome" not in error
        assert "trade" in error["message"]

        token_file.write_text(TOKENS["trade"])
        foreseen = await host.call("claim_lp_rewards", **claim, dryRun="true")
        claimed = await host.call("claim_lp_rewards", **claim)
        assert ("tx_hash" in foreseen, len(claimed["tx_hash"])) == (False, 66)
        [fees] = claimed["positions"]
        assert fees["position_id"] == str(position.token_id)
        assert int(fees["token0"]["amount_raw"]) + int(fees["token1"]["amount_raw"]) > 0
        operation = (await host.call("get_operation", requestId=claimed["request_id"]))["operation"]
        assert operation["agent"] == "trader"


async def test_the_clients_and_commands_do_too(stack, tmp_path, monkeypatch):
    for name, value in (variables(stack) | {"SWAPGATE_CLIENT__TOKEN": TOKENS["read"]}).items():
        monkeypatch.setenv(name, value)
    with Client.from_home(tmp_path) as reader:
        assert next(reader.watch_quote(**TRADE | {"chain": 31337})).token_in.amount == "5"
        with pytest.raises(errors.PermissionDeniedError, match="trade") as denied:
            reader.execute_swap(**TRADE)
        assert not denied.value.outcome_unknown
    with pytest.raises(errors.PermissionDeniedError) as denied:
        invoke(tmp_path, "swap", 5, "USDC", "WETH")
    assert "--request-id" not in denied.value.message

    router, discovery, ca_file = variables(stack).values()
    async with AsyncClient(router, discovery, token=TOKENS["trade"], ca_file=ca_file) as trader:
        assert (await trader.execute_swap(**TRADE)).status == OPERATION_STATUS_SUCCESS
    with Client(router, discovery, ca_file=ca_file) as nobody, pytest.raises(errors.UnauthenticatedError):
        nobody.list_chains()
