"""A payment that two routers are asked for. `make crashes` runs it."""

import os

import pytest

from swapgate.v1 import transfer_pb2
from tests.harness.fleet import Fleet
from tests.harness.stack import Stack, wait_for
from tests.harness.trading import no_mining, status

ALICE = "0x" + "a1" * 20


@pytest.mark.skipif("CRASH_SCHEDULES" not in os.environ, reason="`make crashes` runs it")
def test_the_other_router_finishes_a_payment_and_makes_no_second(devnet):
    policy = {"chains": {"devnet": {"payees": {"alice": {"address": ALICE, "day_usd": 100}}}}}
    request = transfer_pb2.TransferRequest(
        chain="devnet", amount="5", token="USDC", to="alice", request_id="one"
    )
    with Fleet(lambda services, settings: Stack(devnet, services, settings=settings, policy=policy)) as fleet:
        with no_mining(devnet):
            calls = {host: host.router.Transfer.future(request, timeout=120) for host in fleet.hosts}
            wait_for(lambda: devnet.rpc("txpool_status")["pending"] == "0x1", "the transaction")
            holder = fleet.holder()
            holder.kill("router")
        devnet.mine()
        assert status(calls[fleet.other(holder)].result()) == "SUCCESS"
    assert (devnet.balance(devnet.tokens["USDC"], ALICE), devnet.nonce(devnet.wallet)) == (5 * 10**6, 1)
