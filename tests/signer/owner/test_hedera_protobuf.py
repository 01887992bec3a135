"""The signer's own encoding of a withdrawal and a revocation, against the official SDK's."""

import pytest

from swapgate.core.errors import SwapgateError
from swapgate.core.hedera import MAX_INT64, TransactionId
from swapgate.nodes.hedera.hiero import Hiero
from swapgate.nodes.hedera.port import Approval, Envelope, Transfer
from swapgate_signer.owner.hedera_protobuf import body, revocation, signed, transfer

PAYER, OTHER, TOKEN, FEE = "0.0.1234", "0.0.999999", "0.0.456858", 10**8
ID = TransactionId(PAYER, 1_800_000_000_000_000_007)


def by_the_sdk(payload, transaction_id=ID):
    return Hiero().build(payload, [Envelope(transaction_id, "0.0.200", FEE, 120)])[0]


@pytest.mark.parametrize("token", [None, TOKEN])
@pytest.mark.parametrize("amount", [1, 63, 64, 65, 10**8, MAX_INT64])
def test_a_transfer_is_the_sdks_byte_for_byte(token, amount):
    ours = body(transfer(token, PAYER, OTHER, amount), ID, "0.0.200", FEE)
    assert ours == by_the_sdk(Transfer(token, OTHER, amount))


def test_an_amount_that_hedera_cannot_hold_is_refused():
    with pytest.raises(SwapgateError, match="The amount"):
        transfer(None, PAYER, OTHER, MAX_INT64 + 1)


@pytest.mark.parametrize("transaction_id", [ID, TransactionId(PAYER, 1_800_000_000 * 10**9)], ids=str)
def test_a_revocation_is_the_sdks_byte_for_byte(transaction_id):
    ours = body(revocation(TOKEN, PAYER, [OTHER]), transaction_id, "0.0.200", FEE)
    assert ours == by_the_sdk(Approval(TOKEN, OTHER, 0), transaction_id)


@pytest.mark.parametrize("key_bytes", [32, 33])
def test_a_signed_transaction_is_the_sdks(key_bytes):
    parts = by_the_sdk(Approval(TOKEN, OTHER, 0)), b"k" * key_bytes, b"s" * 64
    assert signed(*parts) == Hiero().attach(*parts)
