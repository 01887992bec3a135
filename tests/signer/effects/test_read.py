"""The envelope, wraps, approvals and permits."""

from dataclasses import replace

import pytest

from swapgate.core.addresses import NATIVE
from swapgate.core.errors import SwapgateError
from swapgate.protocols import erc20, permit2
from swapgate.protocols.permit2 import Permit, PermitDetails
from swapgate.protocols.universal_router import SENDER, V3Swap
from swapgate_signer.effects.model import AllowanceGrant, Effects, Kind, Layer
from swapgate_signer.effects.read import read_permit
from tests.harness.judging import bounds, read, refusal
from tests.harness.router_calls import CHAIN, FRIEND, HIGH, LOW, WALLET, WETH, router_call, transaction

PERMIT2 = CHAIN.contracts.permit2
ENTRY = PermitDetails(LOW, 500, 2000, 3)
PERMIT = Permit((ENTRY,), CHAIN.router, 1000)

SWAP = router_call(V3Swap(True, SENDER, 1000, 990, (LOW, HIGH), (100,), True))
CANCEL = transaction(b"", to=WALLET)
DEPOSIT = transaction(erc20.DEPOSIT.encode(), 7, to=WETH)
WITHDRAW = transaction(erc20.WITHDRAW.encode(7), to=WETH)
APPROVE = transaction(erc20.APPROVE.encode(PERMIT2, 7), to=LOW)
ALLOW = transaction(permit2.APPROVE.encode(LOW, FRIEND, 7, 2000), to=PERMIT2)


def test_wraps_are_one_for_one():
    assert bounds(DEPOSIT) == ({NATIVE: 7}, {WETH: 7})
    assert bounds(WITHDRAW) == ({WETH: 7}, {NATIVE: 7})
    assert read(DEPOSIT).kind == read(WITHDRAW).kind == Kind.WRAP


def test_approvals_on_both_layers():
    assert read(APPROVE) == Effects(Kind.APPROVAL, allowances=(AllowanceGrant(Layer.TOKEN, LOW, PERMIT2, 7),))
    assert read(replace(APPROVE, to=WETH)).allowances[0].token == WETH
    assert read(ALLOW) == Effects(
        Kind.APPROVAL, allowances=(AllowanceGrant(Layer.PERMIT2, LOW, FRIEND, 7, 2000),)
    )


def test_a_cancel_and_a_revocation_are_recovery():
    assert read(CANCEL) == Effects(Kind.RECOVERY)
    assert read(replace(APPROVE, data=erc20.APPROVE.encode(FRIEND, 0))).kind == Kind.RECOVERY
    assert read(replace(ALLOW, data=permit2.APPROVE.encode(LOW, FRIEND, 0, 0))).kind == Kind.RECOVERY


@pytest.mark.parametrize(
    ("twin", "change", "problem"),
    [
        (SWAP, {"chain_id": 1}, "for chain 1"),
        (SWAP, {"to": FRIEND}, "function 0x3593564c"),
        (SWAP, {"data": b"\xde\xad\xbe\xef" + SWAP.data[4:]}, "not execute"),
        (SWAP, {"value": -1}, "does not fit"),
        (CANCEL, {"to": FRIEND}, "transfer of nothing"),
        (CANCEL, {"value": 1}, "to the wallet itself"),
        (CANCEL, {"data": b"\0"}, "function 0x00"),
        (DEPOSIT, {"to": LOW}, "sends value"),
        (DEPOSIT, {"value": 0}, "nothing"),
        (DEPOSIT, {"data": DEPOSIT.data + b"\0"}, "follow the last value"),
        (WITHDRAW, {"to": LOW}, "not one that it knows"),
        (WITHDRAW, {"value": 1}, "sends value"),
        (APPROVE, {"value": 1}, "sends value"),
        (APPROVE, {"data": erc20.TRANSFER.encode(FRIEND, 7), "to": NATIVE}, "function 0xa9059cbb"),
        (APPROVE, {"data": erc20.TRANSFER.encode(FRIEND, 7), "value": 1}, "sends value"),
        (APPROVE, {"data": erc20.TRANSFER.encode(FRIEND, 7) + b"\0"}, "follow the last value"),
        (APPROVE, {"data": erc20.TRANSFER.encode(FRIEND, 0)}, "transfer of nothing"),
        (APPROVE, {"data": erc20.TRANSFER.encode(WALLET, 7)}, "to the wallet itself"),
        (APPROVE, {"data": APPROVE.data[:-1]}, "ends early"),
        (APPROVE, {"data": APPROVE.data + b"\0"}, "follow the last value"),
        (APPROVE, {"to": NATIVE}, "not an ERC-20"),
        (APPROVE, {"to": CHAIN.contracts.v4_pool_manager}, "not an ERC-20"),
        (APPROVE, {"to": CHAIN.contracts.v3_position_manager}, "not collect"),
        (APPROVE, {"to": CHAIN.contracts.v4_position_manager}, "not modifyLiquidities"),
        (ALLOW, {"to": LOW}, "not one that it knows"),
        (ALLOW, {"value": 1}, "sends value"),
    ],
)
def test_a_refusal_beside_its_twin(twin, change, problem):
    assert read(twin)
    message = refusal(replace(twin, **change))
    assert message.startswith("SAFETY_PAYLOAD_NOT_ALLOWED") and problem in message


def test_single_and_batch_permits():
    grant = AllowanceGrant(Layer.PERMIT2, LOW, CHAIN.router, 500, 2000)
    assert read_permit(PERMIT, WALLET, CHAIN) == Effects(Kind.PERMIT, allowances=(grant,), expiry=1000)
    batch = replace(PERMIT, details=(ENTRY, replace(ENTRY, token=HIGH)), batch=True)
    assert read_permit(batch, WALLET, CHAIN).allowances == (grant, replace(grant, token=HIGH))


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"details": ()}, "no token"),
        ({"details": (ENTRY, replace(ENTRY, token=HIGH))}, "limit is 1"),
        ({"details": (ENTRY, ENTRY), "batch": True}, "twice"),
        ({"details": (replace(ENTRY, token=NATIVE),)}, "native coin"),
        ({"details": (replace(ENTRY, amount=2**160),)}, "amount does not fit"),
        ({"details": (replace(ENTRY, amount=-1),)}, "amount does not fit"),
        ({"details": (replace(ENTRY, expiration=2**48),)}, "expiration does not fit"),
        ({"details": (replace(ENTRY, nonce=2**48),)}, "nonce does not fit"),
        ({"sig_deadline": 2**256}, "deadline does not fit"),
    ],
)
def test_a_permit_that_makes_no_sense(change, problem):
    with pytest.raises(SwapgateError, match=problem):
        read_permit(replace(PERMIT, **change), WALLET, CHAIN)
