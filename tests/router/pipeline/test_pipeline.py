"""Operations that wait for the owner, and a journal or a ledger that cannot be written."""

import resource
import sqlite3
import sys
import time
from contextlib import closing, contextmanager

import pytest

from swapgate.v1 import operation_pb2, signer_admin_pb2
from swapgate_router.pipeline.journal import journal_store
from swapgate_router.pipeline.pipeline import _CANCEL_PATIENCE_SECONDS
from swapgate_signer.ledger.ledger import ledger_path
from tests.harness.faults import SEND
from tests.harness.signer_tap import WatchedStack
from tests.harness.stack import refused, wait_for
from tests.harness.trading import (
    balances,
    ended,
    new_id,
    operation,
    replayed,
    settled_quote,
    status,
    steps,
    swap,
    swap_request,
)

ONLY_V2 = {"routing_preference": "ROUTING_PREFERENCE_V2"}


@pytest.fixture(scope="module")
def stack(devnet):
    with WatchedStack(devnet, limits={"approval_above_usd": 1000, "trade_usd": 5000}) as services:
        yield services


@pytest.fixture(autouse=True)
def clean_slate(stack):
    stack.reset()


def approve(stack, approval_id):
    stack.admin.Approve(signer_admin_pb2.ApproveRequest(id=approval_id))


def test_a_large_swap_waits_without_a_nonce_and_survives_a_restart(stack, devnet):
    waiting = swap(stack, "2000", request_id=(key := new_id()))
    assert (status(waiting), waiting.tx_hash, stack.tap.signing_calls()) == ("AWAITING_APPROVAL", "", [])
    assert status(swap(stack, "10")) == "SUCCESS"
    stack.restart("router")
    assert swap(stack, "2000", request_id=key) == replayed(waiting)

    (before,) = balances(devnet, "USDC")
    approve(stack, waiting.approval_id)
    assert status(ended(stack, key)) == status(swap(stack, "2000", request_id=key)) == "SUCCESS"
    assert balances(devnet, "USDC") == [before - 2000 * 10**6]
    again = swap(stack, "2000", request_id=(key := new_id()))
    assert status(again) == "AWAITING_APPROVAL"
    patient_until = time.monotonic() + _CANCEL_PATIENCE_SECONDS
    cancelled = stack.router.CancelOperation(
        operation_pb2.CancelOperationRequest(operation_id=again.operation_id)
    )
    assert status(cancelled.operation) == "CANCELLED" or time.monotonic() > patient_until
    assert status(ended(stack, key)) == "CANCELLED"
    listing = signer_admin_pb2.ListApprovalsRequest()
    wait_for(lambda: not stack.admin.ListApprovals(listing).approvals, "its approval to be dropped")


def test_a_rejected_swap_ends(stack):
    waiting = swap(stack, "2001", request_id=(key := new_id()))
    stack.admin.Reject(signer_admin_pb2.RejectRequest(id=waiting.approval_id))
    assert (status(ended(stack, key)), stack.tap.signing_calls()) == ("CANCELLED", [])


@pytest.mark.parametrize(("share", "outcome"), [(1000, "SUCCESS"), (100, "REFUSED")])
def test_an_approved_swap_is_quoted_again_within_the_approval(stack, devnet, share, outcome):
    pool, usdc = devnet.pool(2, "USDC", "WETH"), devnet.tokens["USDC"]
    settled_quote(stack)
    waiting = swap(stack, "2002", request_id=(key := new_id()), **ONLY_V2)
    devnet.swap(pool, usdc, devnet.balance(usdc, pool.id) // share)
    settled_quote(stack)
    approve(stack, waiting.approval_id)
    found = ended(stack, key)
    assert (status(found), found.error_code) == (
        outcome,
        "SAFETY_SIMULATION_DIVERGED" * (outcome == "REFUSED"),
    )
    if outcome == "SUCCESS":
        assert 0.995 < float(found.swap.token_out.amount) / float(waiting.token_out.amount) < 1


def test_the_operator_lets_through_one_swap_that_a_limit_refused(stack, devnet):
    with refused("SAFETY_SPENDING_LIMIT_EXCEEDED"):
        swap(stack, "6000", "USDC", "DAI")
    filed = stack.admin.ListApprovals(signer_admin_pb2.ListApprovalsRequest()).approvals
    approve(stack, next(each.id for each in filed if each.effects.max_out[0].token.amount == "6000"))
    devnet.swap(devnet.pool(3, "USDC", "DAI"), devnet.tokens["USDC"], 1000 * 10**6)
    settled_quote(stack, "6000", "USDC", "DAI")
    reply = swap(stack, "6000", "USDC", "DAI")
    assert (status(reply), reply.safety_checks.spending_limit_passed) == ("SUCCESS", False)
    assert reply.safety_checks.rate_limit_passed
    with refused("SAFETY_SPENDING_LIMIT_EXCEEDED"):
        swap(stack, "6000", "USDC", "DAI")


@contextmanager
def locked(stack, service):
    path = journal_store(stack.home).file if service == "router" else ledger_path(stack.home)
    with closing(sqlite3.connect(path, timeout=60, check_same_thread=False)) as other:
        other.execute("BEGIN IMMEDIATE")
        yield "locked"


@contextmanager
def disk_full(stack, service):
    """The process may grow no file, which is all that a full disk means to it."""
    if sys.platform != "linux":
        pytest.skip("needs prlimit")
    usual = resource.prlimit(stack.pids[service], resource.RLIMIT_FSIZE)
    resource.prlimit(stack.pids[service], resource.RLIMIT_FSIZE, (0, usual[1]))
    try:
        yield "disk"
    finally:
        resource.prlimit(stack.pids[service], resource.RLIMIT_FSIZE, usual)


@pytest.mark.parametrize("service", ["router", "signer"])
@pytest.mark.parametrize("trouble", [locked, disk_full])
def test_nothing_is_signed_or_sent_without_storage(stack, devnet, trouble, service):
    swap(stack, "1")
    stack.reset()
    with trouble(stack, service) as cause, refused("STORAGE_UNAVAILABLE") as caught:
        swap(stack, request_id=(key := new_id()))
    assert cause in caught.message and ("journal.db" if service == "router" else "ledger") in caught.message
    assert stack.proxy.count(SEND) == 0
    assert stack.tap.signing_calls() == ["SignTransaction"] * (service == "signer")
    assert status(swap(stack, request_id=key)) == "SUCCESS"


def test_a_signature_that_cannot_be_journalled_is_not_sent(stack, devnet):
    swap(stack, "1")
    stack.reset()
    lock, key = locked(stack, "router"), new_id()
    stack.tap.hook = lambda *event: event == ("SignTransaction", "after") and lock.__enter__()
    with refused("STORAGE_UNAVAILABLE") as caught:
        swap(stack, request_id=key)
    assert (stack.proxy.count(SEND), steps(operation(stack, key))) == (0, [("swap", "PENDING")])
    lock.__exit__(None, None, None)
    assert (found := ended(stack, key)).operation_id == caught.detail.operation_id
    assert (status(found), stack.tap.signing_calls()) == ("SUCCESS", ["SignTransaction"])


def test_listing_filters_and_pages(stack):
    def listed(**fields):
        return stack.router.ListOperations(operation_pb2.ListOperationsRequest(**fields))

    mine = [("swapgate-agent", "lister")]
    made = [stack.router.ExecuteSwap(swap_request(str(n)), metadata=mine).operation_id for n in (1, 2, 3)]
    with refused("SAFETY_SLIPPAGE_TOO_HIGH") as caught:
        stack.router.ExecuteSwap(swap_request(slippage_bps=900), metadata=mine)

    first = listed(agent="lister", limit=3, wallet="DEV", chain="31337")
    second = listed(agent="lister", limit=3, page_token=first.next_page_token)
    everything = [each.operation_id for each in (*first.operations, *second.operations)]
    assert (everything, second.next_page_token) == ([caught.detail.operation_id, *made[::-1]], "")
    assert len(listed(agent="lister", status="OPERATION_STATUS_REFUSED").operations) == 1
    began = second.operations[0].created_at
    assert len(listed(agent="lister", since=began).operations) == 4
    assert listed(agent="lister", until=began).operations == listed(agent="' OR 1=1 --").operations == []
    for fields in ({"limit": 0}, {"limit": 501}, {"page_token": "x"}, {"status": 99}):
        with refused("INVALID_ARGUMENT"):
            listed(**fields)
    with refused("NOT_FOUND"):
        stack.router.GetOperation(operation_pb2.GetOperationRequest(operation_id="op_0"))
