"""Two routers and two signers serve one wallet through 200 parallel swaps, while they die and stall."""

import json
import re
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from functools import partial

import grpc
import pytest

from swapgate.v1 import signer_pb2
from tests.harness.faults import GWEI
from tests.harness.fleet import Fleet, frozen
from tests.harness.stack import Stack, wait_for
from tests.harness.trading import balances, no_mining, status, swap_request

SWAPS, AMOUNT = 200, 10
WITHIN_BUDGET = 180
DAY_USD = WITHIN_BUDGET * AMOUNT + AMOUNT // 2
BLOCK_GAS = 2_000_000


def insist(fleet, number):
    """As a client does: the same request id at one router or the other, until there is an outcome."""
    request = swap_request(str(AMOUNT), request_id=f"swap-{number}", deadline_seconds=900)
    for attempt in range(number, number + 400):
        try:
            return status(fleet.hosts[attempt % 2].router.ExecuteSwap(request, timeout=240))
        except grpc.RpcError as error:
            if error.code() is not grpc.StatusCode.UNAVAILABLE:
                return error.details().partition(":")[0]
            time.sleep(0.25)
    return "no outcome"


def pending(devnet):
    return int(devnet.rpc("txpool_status")["pending"], 16)


def mine_until(devnet, condition, what):
    """Only the test mines, in small blocks, so the swaps cannot all end before a fault that comes late."""

    def step():
        if not (met := condition()) and pending(devnet):
            devnet.rpc("anvil_setNextBlockBaseFeePerGas", hex(GWEI // 10))
            devnet.mine()
        return met

    wait_for(step, what, 200)


@pytest.mark.long
def test_200_swaps_outlive_a_frozen_router_a_killed_signer_and_a_killed_router(devnet):
    def after(transactions):
        """The lease's holder, at a moment when it has swaps in flight."""
        mine_until(
            devnet, lambda: devnet.nonce(devnet.wallet) >= transactions, f"{transactions} transactions"
        )
        wait_for(lambda: pending(devnet), "a swap in flight")
        assert fleet.journal("SELECT count(*) FROM operations WHERE state = 'SUBMITTED'") > [(0,)]
        return wait_for(fleet.holder)

    before = balances(devnet, "USDC", "WETH")
    devnet.rpc("evm_setBlockGasLimit", hex(BLOCK_GAS))
    with (
        Fleet(partial(Stack, devnet, limits={"day_usd": DAY_USD}), 4) as fleet,
        ThreadPoolExecutor(SWAPS) as pool,
        no_mining(devnet),
    ):
        fleet.postpone_expiry("leases")
        calls = [pool.submit(insist, fleet, number) for number in range(SWAPS)]

        stalled = after(10)
        with frozen(stalled, "router"):
            fleet.resume_expiry("leases")
            sent = int(devnet.rpc("eth_getTransactionCount", devnet.wallet, "pending"), 16)
            wait_for(lambda: fleet.holder() is fleet.other(stalled), "the takeover")
            # Half of the callers wait at the frozen router, so the successor may have no more to send.
            beyond = min(sent + 2, SWAPS // 3)
            mine_until(devnet, lambda: devnet.nonce(devnet.wallet) > beyond, "the successor's swaps")
        after(60).kill("signer")
        after(100).kill("router")
        mine_until(devnet, lambda: all(call.done() for call in calls), "every outcome")
        outcomes = Counter(call.result() for call in calls)

        assert outcomes == {"SUCCESS": WITHIN_BUDGET, "SAFETY_SPENDING_LIMIT_EXCEEDED": SWAPS - WITHIN_BUDGET}
        documents = [json.loads(text) for (text,) in fleet.journal("SELECT document FROM operations")]
        made = [each for each in documents if each["state"] == "SUCCESS" and each["request_id"]]
        assert len({each["request_id"] for each in made}) == len(made) == WITHIN_BUDGET
        assert balances(devnet, "USDC", "WETH") == [
            before[0] - WITHIN_BUDGET * AMOUNT * 10**6,
            before[1] + sum(each["moved"][1] for each in made),
        ]

        steps = [step for each in documents for step in each["steps"] if step["mined"]]
        nonces = sorted(step["attempts"][0]["tx"]["nonce"] for step in steps)
        assert nonces == list(range(devnet.nonce(devnet.wallet)))
        assert devnet.rpc("txpool_status") == {"pending": "0x0", "queued": "0x0"}

        survivor = next(host for host in fleet.hosts if "signer" in host.pids)
        budgets = survivor.signer.GetBudget(signer_pb2.GetBudgetRequest(chain_id=31337)).budgets
        assert [Decimal(each.used) for each in budgets if each.name == "day_usd"] == [WITHIN_BUDGET * AMOUNT]
        verified = survivor.cli("audit", "verify")
        assert verified.returncode == 0, verified.stderr
        assert re.search(r'"in_flight": [1-9].*"lease ended"', stalled.log("router"))
