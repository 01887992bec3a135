"""Payments on the Hedera simulator."""

import os

import pytest

from swapgate.v1 import signer_admin_pb2, transfer_pb2
from tests.harness.hedera import hedera  # noqa: F401
from tests.harness.stack import wait_for
from tests.harness.trading import new_id, operation, replayed, status
from tests.router.hedera.desk import CHAIN, Desk, raw

TRANSFER = "cryptoTransfer"


@pytest.fixture(scope="module")
def running(hedera):  # noqa: F811
    payees = {
        "alice": hedera.create_account("ecdsa", alias=True),
        "open": hedera.create_account(automatic_slots=-1),
        "closed": hedera.create_account(),
        "picky": hedera.create_account(receiver_sig_required=True),
    }
    hedera.associate(payees["alice"], "USDC", "FEE")
    for symbol in ("USDC", "FEE"):
        hedera.mint(symbol, hedera.wallet, 10**9)
    table = {name: {"address": account.id, "day_usd": 100} for name, account in payees.items()}
    policy = {"chains": {CHAIN: {"payees": table}}}
    with Desk(hedera, policy=policy, allow={hedera.token("FEE"): 1}) as desk:
        desk.payees = payees
        yield desk


@pytest.fixture
def desk(running):
    running.reset()
    return running


def start(desk, token="USDC", to="alice", request_id=None):
    request = transfer_pb2.TransferRequest(
        chain=CHAIN, amount="2", token=token, to=to, request_id=request_id or new_id()
    )
    return desk.router.Transfer.future(request, timeout=120)


def pay(desk, *payment, **fields):
    return start(desk, *payment, **fields).result()


@pytest.mark.parametrize(("token", "name"), [("HBAR", "alice"), ("USDC", "alice"), ("USDC", "open")])
def test_a_payee_is_paid_once(desk, token, name):
    payee, key = desk.payees[name], new_id()
    before = desk.balance(token, payee)
    reply = pay(desk, token, name.title(), key)
    assert (status(reply), reply.recipient, reply.payee) == ("SUCCESS", payee.id, name)
    assert (reply.sent.amount, reply.received.amount) == ("2", "2")
    assert pay(desk, token, name, key) == replayed(reply)
    assert (desk.balance(token, payee) - before, desk.kinds) == (raw(reply.received), [TRANSFER])
    assert (operation(desk, key).recipient, reply.transaction_id) == (payee.id, desk.sent(TRANSFER)[0])


def test_a_payee_is_known_by_its_alias(desk):
    assert pay(desk, to=desk.payees["alice"].address).payee == "alice"


def test_what_cannot_be_paid_is_refused_before_anything_is_signed(desk):
    usdc = desk.hedera.token("USDC").id
    for code, token, to, words in (
        ("TOKEN_NOT_ASSOCIATED", "USDC", "closed", "no free slot"),
        ("SAFETY_SIMULATION_FAILED", "HBAR", "picky", "that it signs"),
        ("SAFETY_TOKEN_NOT_ALLOWED", "FEE", "alice", "custom fees"),
        ("INVALID_ARGUMENT", "WHBAR", "alice", "Pay in HBAR"),
        ("INVALID_ARGUMENT", "USDC", usdc, "lost"),
        ("INVALID_ARGUMENT", "HBAR", desk.account.id, "itself"),
        ("INVALID_ARGUMENT", "HBAR", desk.account.address, "itself"),
        ("INVALID_ARGUMENT", "HBAR", "0.0.999999999", "no account"),
    ):
        with desk.refuses(code) as caught:
            pay(desk, token, to)
        assert words in caught.message


def test_a_stranger_is_paid_only_the_one_payment_that_the_owner_approves(desk):
    stranger = desk.hedera.create_account(hbar=0)
    with desk.refuses("SAFETY_RECIPIENT_NOT_ALLOWED") as caught:
        pay(desk, "HBAR", stranger.id)
    desk.admin.Approve(signer_admin_pb2.ApproveRequest(id=caught.facts["approval_id"]))
    assert status(pay(desk, "HBAR", stranger.id)) == "SUCCESS"
    with desk.refuses("SAFETY_RECIPIENT_NOT_ALLOWED"):
        pay(desk, "HBAR", stranger.id)
    assert desk.balance("HBAR", stranger) == 2 * 10**8


@pytest.mark.skipif("CRASH_SCHEDULES" not in os.environ, reason="`make crashes` runs it")
def test_a_payment_survives_kill_9_and_happens_once(desk):
    before = desk.balance("USDC", desk.payees["alice"])
    desk.hedera.consensus.inject(lambda _: desk.kill("router"), TRANSFER, 1)
    assert start(desk, request_id="once").exception()
    wait_for(lambda: desk.records, "consensus")
    desk.start("router")
    reply = pay(desk, request_id="once")
    assert (reply.replayed, raw(reply.received), len(set(desk.sent(TRANSFER)))) == (True, 2 * 10**6, 1)
    assert desk.balance("USDC", desk.payees["alice"]) - before == 2 * 10**6
