"""Kills each service at each step of a swap, on a faulty node, and holds the journal against the chain.

`CRASH_SCHEDULES=200` runs that many schedules; `make crashes` does.
"""

import os
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

from swapgate.v1 import operation_pb2
from tests.harness.proxy import Drop, HttpReply, Result, RpcError
from tests.harness.signer_tap import WatchedStack
from tests.harness.trading import balances, forget_allowances, replayed, status, swap

SEND, RECEIPT = "eth_sendRawTransaction", "eth_getTransactionReceipt"

# A first swap's steps in order: which request, and how many such have come before it.
STEPS = [
    ("eth_getTransactionCount", 0),
    ("eth_simulateV1", 0),
    ("CheckPolicy", 0),
    ("eth_estimateGas", 0),
    ("SignTransaction", 0),
    (SEND, 0),
    (RECEIPT, 0),
    ("SignTypedData", 0),
    ("eth_estimateGas", 1),
    ("SignTransaction", 1),
    (SEND, 1),
    (RECEIPT, 1),
]
KILLS = [
    (victim, step, moment)
    for victim in ("router", "signer", "discovery")
    for step in STEPS
    for moment in ("before", "after")
]
QUICK = [
    ("router", ("SignTransaction", 0), "after"),
    ("router", ("SignTypedData", 0), "after"),
    ("router", ("SignTransaction", 1), "after"),
    ("router", (SEND, 1), "before"),
    ("router", (SEND, 1), "after"),
    ("signer", ("SignTransaction", 1), "before"),
    ("signer", ("CheckPolicy", 0), "before"),
    ("discovery", (SEND, 0), "after"),
]
COUNT = int(os.environ.get("CRASH_SCHEDULES", 0))
SCHEDULES = [KILLS[seed % len(KILLS)] for seed in range(COUNT)] or QUICK


class Saboteur:
    def __init__(self, stack, seed, kill):
        self.stack, self.seed, self.kill = stack, seed, kill
        self.seen, self.lock, self.killed = Counter(), threading.Lock(), threading.Event()
        self.current = threading.local()

    def on_signer_call(self, name, moment):
        if moment == "before":
            with self.lock:
                self.current.step = name, self.seen[name]
                self.seen[name] += 1
        if (self.current.step, moment) == self.kill[1:]:
            self.stack.kill(self.kill[0])
            self.killed.set()

    def on_node_request(self, request):
        self.on_signer_call(request.method, "before")
        answer = self._answer(request, random.Random(f"{self.seed} {self.current.step}"))
        self.on_signer_call(request.method, "after")
        return answer

    def _answer(self, request, dice):
        if dice.random() > (0.4 if request.method in (SEND, RECEIPT) else 0.08):
            return request.forward()
        faults = [Drop(), HttpReply(500), HttpReply(429), HttpReply(200, b"<html>")]
        if request.method == SEND:
            faults += [Result("0x" + "00" * 32), RpcError(-32000, "already known"), RpcError(-32603, "oops")]
            if dice.random() < 0.5:
                request.forward()
        if request.method == RECEIPT:
            faults += [Result(None)] * 3
        if request.method == "eth_getTransactionCount":
            count = int(request.forward()["result"], 16)
            faults += [Result(hex(max(count - 1, 0))), Result(hex(count + 1))] * 2
        return dice.choice(faults)


def insist(stack, amount, request_id):
    """What a careful agent does: the same request again, until the answer is final."""
    for _ in range(600):
        try:
            return swap(stack, amount, request_id=request_id)
        except grpc.RpcError as error:
            if error.code() is not grpc.StatusCode.UNAVAILABLE:
                raise
            time.sleep(0.1)
    raise AssertionError("no answer")


@pytest.fixture(scope="module")
def stack(devnet):
    with WatchedStack(devnet, chain={"bump_after_seconds": 0.6}) as services:
        yield services


@pytest.mark.parametrize(("seed", "kill"), list(enumerate(SCHEDULES)), ids=lambda value: str(value))
def test_a_swap_happens_exactly_once(stack, devnet, seed, kill):
    stack.reset()
    forget_allowances(devnet, "USDC")
    amount, request_id, saboteur = 100 + seed, f"schedule-{seed}", Saboteur(stack, seed, kill)
    before, first_nonce = balances(devnet, "USDC", "WETH", "ETH"), devnet.nonce(devnet.wallet)
    known = {each.operation_id for each in journal(stack)}

    stack.proxy.hook, stack.tap.hook = saboteur.on_node_request, saboteur.on_signer_call
    with ThreadPoolExecutor(1) as agent:
        outcome = agent.submit(insist, stack, str(amount), request_id)
        assert saboteur.killed.wait(120), outcome.done() and outcome.result()
        stack.start(kill[0])
        reply = outcome.result()
    stack.reset()

    made = [each for each in journal(stack, settle=True) if each.operation_id not in known]
    swaps = [each for each in made if each.kind == operation_pb2.OPERATION_KIND_SWAP]
    assert [(each.operation_id, status(each)) for each in swaps] == [(reply.operation_id, "SUCCESS")]
    assert swap(stack, str(amount), request_id=request_id) == replayed(reply)

    mined = [step for each in made for step in each.steps if step.mined_tx_hash]
    assert sorted(step.nonce for step in mined) == list(range(first_nonce, devnet.nonce(devnet.wallet)))
    for step in mined:
        receipt = devnet.rpc(RECEIPT, step.mined_tx_hash)
        assert (int(receipt["blockNumber"], 16), receipt["status"]) == (step.block_number, "0x1")
    gas = sum(int(each.gas_cost.amount_raw) for each in made)
    changes = [-amount * 10**6, int(reply.token_out.amount_raw), -gas]
    assert balances(devnet, "USDC", "WETH", "ETH") == [
        sum(pair) for pair in zip(before, changes, strict=True)
    ]
    assert devnet.rpc("txpool_status") == {"pending": "0x0", "queued": "0x0"}


def journal(stack, settle=False):
    for _ in range(600):
        latest = stack.router.ListOperations(operation_pb2.ListOperationsRequest(limit=20)).operations
        if not settle or all(status(each) != "SUBMITTED" for each in latest):
            return latest
        time.sleep(0.05)
    raise AssertionError(f"still open: {latest}")
