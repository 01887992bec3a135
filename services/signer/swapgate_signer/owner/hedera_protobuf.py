"""The owner's Hedera transactions in plain protobuf, so that no SDK and no JVM is loaded beside the keys.

The field numbers are those of Hedera's API.
"""

from collections.abc import Sequence
from typing import Any

from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from swapgate.core.hedera import EntityId, TransactionId, entity_number, require_int64
from swapgate_signer.effects.hedera_wire import BODY, Field, Message, Schema, encode

_VALID_SECONDS = 120
_PAIR: Schema = {1: Field("publicKey", "bytes"), 3: Field("ed25519", "bytes"), 6: Field("ecdsa", "bytes")}
_TRANSACTION: Schema = {
    5: Field("signed", {1: Field("body", "bytes"), 2: Field("signatures", {1: Field("pair", _PAIR)})})
}
_QUERY: Schema = {14: Field("getReceipt", {1: Field("header", {}), 2: BODY[1]})}


def transfer(token: EntityId | None, payer: EntityId, recipient: EntityId, amount: int) -> Message:
    """With no token, the amount is in tinybars."""
    # A sint64 is written as 2n for n, and as 2n - 1 for -n.
    credit = 2 * require_int64(amount, "The amount")
    changes = [{"account": _id(payer), "zigzag": credit - 1}, {"account": _id(recipient), "zigzag": credit}]
    moved = {"token": {"id": _id(token), "changes": changes}} if token else {"hbar": {"changes": changes}}
    return {"cryptoTransfer": moved}


def revocation(token: EntityId, payer: EntityId, spenders: Sequence[EntityId]) -> Message:
    allowances = [
        {"tokenId": _id(token), "owner": _id(payer), "spender": _id(s), "amount": 0} for s in spenders
    ]
    return {"cryptoApproveAllowance": {"tokenAllowances": allowances}}


def body(action: Message, transaction_id: TransactionId, node: EntityId, fee_cap: int) -> bytes:
    """The TransactionBody of a `transfer` or a `revocation`, for one node."""
    header = {
        "transactionID": _transaction_id(transaction_id),
        "nodeAccountID": _id(node),
        "transactionFee": require_int64(fee_cap, "The fee"),
        "transactionValidDuration": {"seconds": _VALID_SECONDS},
    }
    return encode(BODY, header | action)


def signed(content: bytes, public_key: bytes, signature: bytes) -> bytes:
    """The Transaction that holds a body. The key is 32 bytes for ED25519, and 33 for ECDSA."""
    pair = {"publicKey": public_key, "ed25519" if len(public_key) == 32 else "ecdsa": signature}
    return encode(_TRANSACTION, {"signed": {"body": content, "signatures": {"pair": pair}}})


def receipt_query(transaction_id: TransactionId) -> bytes:
    return encode(_QUERY, {"getReceipt": {"header": {}, "transactionID": _transaction_id(transaction_id)}})


def read_code(reply: Any, *path: int) -> int | None:
    """The response code under these field numbers, skipping all others. None if the reply is unreadable."""
    try:
        for number in path:
            fields: Any = UnknownFieldSet(Empty.FromString(reply or b""))
            reply = {field.field_number: field.data for field in fields}.get(number, 0)
    except (DecodeError, TypeError):
        return None
    return reply if isinstance(reply, int) else None


def _transaction_id(given: TransactionId) -> Message:
    return {"validStart": {"seconds": given.seconds, "nanos": given.nanos}, "payer": _id(given.payer)}


def _id(entity: EntityId) -> Message:
    return {"number": entity_number(entity)}
