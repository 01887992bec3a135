"""Mirror nodes that lag or fail, and consensus nodes that keep silent, under a router of the test's own."""

import asyncio
import json
import math
import threading
import time

import pytest
from pydantic import SecretStr

from swapgate.core.errors import SwapgateError
from swapgate.core.hedera import NANOS, long_zero
from swapgate.v1 import wallet_pb2
from swapgate_devnet.hedera import BUSY, DOWN, Fault
from swapgate_devnet.hedera.mirror import MirrorNodeStandIn
from swapgate_devnet.web import Reply
from swapgate_router.api import allowances
from swapgate_router.api.swaps import execute_swap
from swapgate_router.hedera import sender
from swapgate_router.router import open_router
from tests.harness.hedera import hedera  # noqa: F401
from tests.harness.stack import wait_for
from tests.router.hedera.desk import ALLOW, CALL, CHAIN, Desk, write

USDC, WHBAR, WHBAR_CONTRACT = "0.0.456858", "0.0.1456986", "0.0.1456985"


@pytest.fixture(scope="module")
def running(hedera):  # noqa: F811
    """The router has two mirror nodes to itself, so that their faults reach no other service."""
    first, second = mirrors = [MirrorNodeStandIn(hedera, hedera.consensus.book) for _ in range(2)]
    with first.serving(), second.serving(), Desk(hedera, ("discovery", "signer")) as desk:
        desk.mirrors = mirrors
        yield desk


@pytest.fixture
def desk(running):
    running.reset()
    for mirror in running.mirrors:
        mirror.recover()
    return running


@pytest.fixture
async def router(desk):
    urls = tuple(SecretStr(mirror.url) for mirror in desk.mirrors)
    chain = desk.settings.hedera[CHAIN].model_copy(update={"mirror_urls": urls})
    async with open_router(desk.settings.model_copy(update={"hedera": {CHAIN: chain}})) as router:
        yield router


def swap(router, desk, *trade, **fields):
    return write(execute_swap, router, desk.request(*trade, **fields))


def approve(router, amount, token=USDC, **fields):
    request = wallet_pb2.ApproveTokenRequest(chain=CHAIN, token=token, amount=amount, wallet="dev", **fields)
    return write(allowances.approve_token, router, request)


async def allowance(router, token=USDC, **fields):
    request = wallet_pb2.CheckAllowanceRequest(chain=CHAIN, token=token, owner="dev", **fields)
    return int((await allowances.check_allowance(router, request)).allowance)


def answer(path, reply, *mirrors):
    for mirror in mirrors:
        mirror.hooks.append(lambda request: reply(request) if path in request.path else None)


def shift_head(seconds, *mirrors):
    def head(request):
        (block,) = mirrors[0].answer(request).body["blocks"]
        return Reply(200, {"blocks": [block | {"timestamp": {"to": f"{time.time() + seconds:.9f}"}}]})

    answer("/blocks", head, *mirrors)


async def expire_once(router, condition):
    """Saves waiting out the transaction's life."""
    await asyncio.to_thread(wait_for, condition)
    (running,) = router.dispatcher.in_flight.values()
    running.operation.pending_step.hedera.expires_ns = time.time_ns()


@pytest.mark.parametrize("late", [False, True], ids=["no node says so", "the receipt is gone"])
async def test_a_swap_that_the_mirror_misses_is_not_made_again(desk, router, monkeypatch, late):
    monkeypatch.setattr(sender, "_LOST_RECORD_NS", NANOS // 2)
    shift_head(0, *desk.mirrors)
    for mirror in desk.mirrors:
        mirror.fail(404, path="/transactions/")
    consensus = desk.hedera.consensus
    if late:
        monkeypatch.setattr(sender, "_RECEIPT_LIFE_NS", 0)
        consensus.receipt_seconds = 0
    else:
        faults = dict(zip(consensus.addresses, (DOWN, BUSY, Fault(status="UNKNOWN")), strict=True))
        consensus.inject(lambda request: faults[request.node], "receipt", math.inf)
    with pytest.raises(SwapgateError, match=r"TX_TIMEOUT.*Look it up before you try again") as raised:
        await asyncio.gather(swap(router, desk), expire_once(router, lambda: desk.records))
    assert desk.kinds == [CALL]
    assert (await router.journal.get(raised.value.facts["operation_id"])).may_have_traded


async def test_one_nodes_denial_is_enough_for_a_new_id(desk, router):
    shift_head(0, *desk.mirrors)
    desk.lose_first_call()
    desk.hedera.consensus.inject(lambda asked: None if asked.node == "0.0.5" else BUSY, "receipt", math.inf)
    await asyncio.gather(swap(router, desk), expire_once(router, desk.sent))
    assert (desk.kinds, len(set(desk.sent()))) == ([CALL], 2)


async def test_a_cancelled_swap_goes_to_no_further_node(desk, router):
    shift_head(0, *desk.mirrors)
    cancelled = threading.Event()
    desk.hedera.consensus.inject(lambda _: cancelled.wait(60) and BUSY, CALL)
    swapping = asyncio.create_task(swap(router, desk))
    await asyncio.to_thread(wait_for, desk.sent)
    (running,) = router.dispatcher.in_flight.values()
    running.operation.cancel_requested = True
    cancelled.set()
    await expire_once(router, lambda: "BUSY" in running.operation.last_fault)
    with pytest.raises(SwapgateError, match="OPERATION_CANCELLED"):
        await swapping
    assert (len(desk.sent()), desk.kinds) == (1, [])


@pytest.mark.parametrize("name", [WHBAR, long_zero(WHBAR)])
async def test_an_allowance_of_the_whbar_token_is_seen_and_revoked(desk, router, name):
    if not desk.hedera.is_associated("WHBAR", desk.account):
        desk.hedera.associate(desk.account, "WHBAR")
    desk.hedera.approve("WHBAR", desk.account, 77, WHBAR_CONTRACT)
    assert await allowance(router, name, spender=WHBAR_CONTRACT) == 77
    with pytest.raises(SwapgateError, match="SAFETY_PAYLOAD_NOT_ALLOWED"):
        await approve(router, "1", name)
    await approve(router, "0", name, spender=WHBAR_CONTRACT)
    assert desk.hedera.allowance("WHBAR", desk.account, WHBAR_CONTRACT) == 0


async def test_only_a_revocation_goes_ahead_while_every_mirror_lags(desk, router):
    desk.hedera.approve("USDC", desk.account, 7)
    shift_head(-90, *desk.mirrors)
    answer(f"{desk.account.id}/tokens", lambda _: Reply(200, {"tokens": []}), *desk.mirrors)
    with pytest.raises(SwapgateError, match="STALE_MARKET_DATA"):
        await approve(router, "1")
    await approve(router, "0")
    assert desk.hedera.allowance("USDC", desk.account) == 0


async def test_a_lagging_second_mirror_lends_no_old_allowance(desk, router):
    first, second = desk.mirrors
    spent = {"token_id": USDC, "spender": "0.0.3949434", "amount": 10**9, "amount_granted": 10**9}
    shift_head(-90, second)
    answer("/allowances/", lambda _: Reply(200, {"allowances": [spent]}), second)
    first.fail(429, times=1, path="/allowances/")
    assert await allowance(router) == 0
    router.chains[CHAIN].network.mirror.http.links[1].rest_until = 0
    first.fail(429, times=1, path="/allowances/")
    await swap(router, desk, "5", "USDC", "HBAR")
    assert desk.kinds == [ALLOW, CALL]


@pytest.mark.parametrize("healthy", [0, 1])
async def test_a_mirror_that_has_caught_up_is_used_at_once(desk, router, healthy):
    shift_head(-90, *desk.mirrors)
    with pytest.raises(SwapgateError, match=r"STALE_MARKET_DATA.*9\d s behind"):
        await allowance(router)
    desk.mirrors[healthy].recover()
    assert await allowance(router) == 0


@pytest.mark.parametrize("path", ["/actions", "/contracts/results/"])
async def test_a_revert_ends_without_its_details(desk, router, path):
    for mirror in desk.mirrors:
        mirror.fail(400, path=path)
    desk.hedera.consensus.inject(lambda _: desk.hedera.approve("USDC", desk.account, 0), CALL)
    with pytest.raises(SwapgateError, match=r"TX_REVERTED.*CONTRACT_REVERT_EXECUTED"):
        await swap(router, desk, "1", "USDC", "HBAR")


@pytest.mark.parametrize("nobody", ["0.0.77777777", f"0.0.{2**63 - 1}"])
async def test_an_account_that_does_not_exist_costs_nothing(desk, router, nobody):
    with pytest.raises(SwapgateError, match=r"INVALID_ARGUMENT.*spender"):
        await approve(router, "0", spender=nobody)
    with pytest.raises(SwapgateError, match=r"INVALID_ARGUMENT.*spender"):
        await allowance(router, spender=nobody)
    with pytest.raises(SwapgateError, match=r"INVALID_ARGUMENT.*recipient"):
        await swap(router, desk, recipient=nobody)
    assert not desk.requests


@pytest.mark.parametrize(
    ("status", "message", "code"),
    [
        (400, "CONTRACT_REVERT_EXECUTED", "SAFETY_SIMULATION_FAILED"),
        (400, "INSUFFICIENT_GAS", "SAFETY_SIMULATION_FAILED"),
        (400, "Unknown block number", "SAFETY_SIMULATION_FAILED"),
        (500, "Internal Server Error", "UPSTREAM_UNAVAILABLE"),
    ],
)
async def test_a_simulation_that_fails_is_not_taken_for_one_that_was_declined(
    desk, router, status, message, code
):
    answer("/contracts/call", lambda _: desk.hedera.mirror.error(status, message), *desk.mirrors)
    with pytest.raises(SwapgateError, match=code):
        await swap(router, desk)


async def test_token_for_token_may_use_as_much_gas_as_the_dearest_swap_on_record(desk, router):
    def starve(request):
        terms = json.loads(request.body)
        starved = "from" in terms and terms["gas"] < 900_000
        return desk.hedera.mirror.error(400, "INSUFFICIENT_GAS") if starved else None

    answer("/contracts/call", starve, *desk.mirrors)
    await swap(router, desk, "1", "USDC", "SAUCE")
    assert desk.records[-1].body.contractCall.gas > 900_000
