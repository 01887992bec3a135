"""The owner's Hedera transactions in plain protobuf, so that no SDK and no JVM is loaded beside the keys.

The field numbers are those of Hedera's API. A body is encoded here, from values that the signer has checked.
"""

from collections.abc import Sequence
from typing import Any

import grpc
from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from swapgate.core.hedera import NANOS, EntityId, TransactionId, entity_id, entity_number
from swapgate.nodes.hedera.port import Approval, Envelope, Payload, Transfer
from swapgate_signer.effects.hedera_wire import BODY, Field, Message, Schema, encode

_ID = BODY[2].type
_CHANGE: Schema = {1: Field("account", _ID), 2: Field("zigzag", "number")}
_TRANSFER: Schema = {
    1: Field("hbar", {1: Field("changes", _CHANGE, repeated=True)}),
    2: Field("token", {1: Field("id", _ID), 2: Field("changes", _CHANGE, repeated=True)}),
}
_CRYPTO_TRANSFER = 14
_BODY: Schema = {**BODY, _CRYPTO_TRANSFER: Field("cryptoTransfer", _TRANSFER)}
_PAIR: Schema = {1: Field("publicKey", "bytes"), 3: Field("ed25519", "bytes"), 6: Field("ecdsa", "bytes")}
_TRANSACTION: Schema = {
    5: Field("signed", {1: Field("body", "bytes"), 2: Field("signatures", {1: Field("pair", _PAIR)})})
}
_QUERY: Schema = {14: Field("getReceipt", {1: Field("header", {}), 2: BODY[1]})}


class ProtobufBackend:
    """A `Backend` for `Consensus` that knows only transfers and allowances."""

    def build(self, payload: Payload, envelopes: Sequence[Envelope]) -> list[bytes]:
        action = _action(payload, envelopes[0].transaction_id.payer)
        return [encode(_BODY, _header(envelope) | action) for envelope in envelopes]

    def envelope(self, body: bytes) -> Envelope:
        payer, node = entity_id(_read(body, 1, 2, 3)), entity_id(_read(body, 2, 3))
        start = _read(body, 1, 1, 1) * NANOS + _read(body, 1, 1, 2)
        return Envelope(TransactionId(payer, start), node, _read(body, 3), _read(body, 4, 1))

    def attach(self, body: bytes, public_key: bytes, signature: bytes) -> bytes:
        pair = {"publicKey": public_key, "ed25519" if len(public_key) == 32 else "ecdsa": signature}
        return encode(_TRANSACTION, {"signed": {"body": body, "signatures": {"pair": pair}}})

    def body(self, transaction: bytes) -> bytes:
        return bytes(_read(transaction, 5, 1))

    def submit(self, address: str, transaction: bytes, timeout: float) -> int | None:
        method = "cryptoTransfer" if _read(self.body(transaction), _CRYPTO_TRANSFER) else "approveAllowances"
        numbers = _ask(address, method, transaction, timeout, (1,))
        return numbers[0] if numbers else None

    def receipt(self, address: str, transaction_id: TransactionId, timeout: float) -> tuple[int, int] | None:
        query = encode(
            _QUERY, {"getReceipt": {"header": {}, "transactionID": _transaction_id(transaction_id)}}
        )
        numbers = _ask(address, "getTransactionReceipts", query, timeout, (14, 1, 1), (14, 2, 1))
        return (numbers[0], numbers[1]) if numbers else None

    def close(self) -> None:
        """No channel outlives its call."""


def _header(envelope: Envelope) -> Message:
    return {
        "transactionID": _transaction_id(envelope.transaction_id),
        "nodeAccountID": _id(envelope.node),
        "transactionFee": envelope.max_fee,
        "transactionValidDuration": {"seconds": envelope.valid_seconds},
    }


def _action(payload: Payload, payer: EntityId) -> Message:
    match payload:
        case Approval(token, spender, amount):
            allowance = {
                "tokenId": _id(token),
                "owner": _id(payer),
                "spender": _id(spender),
                "amount": amount,
            }
            return {"cryptoApproveAllowance": {"tokenAllowances": [allowance]}}
        case Transfer(token, recipient, amount) if amount > 0:
            # A sint64 is written as 2n for n, and as 2n - 1 for -n.
            changes = [
                {"account": _id(payer), "zigzag": 2 * amount - 1},
                {"account": _id(recipient), "zigzag": 2 * amount},
            ]
            moved = (
                {"token": {"id": _id(token), "changes": changes}} if token else {"hbar": {"changes": changes}}
            )
            return {"cryptoTransfer": moved}
    raise ValueError("the signer builds only allowances, and transfers of more than 0")


def _transaction_id(given: TransactionId) -> Message:
    return {"validStart": {"seconds": given.seconds, "nanos": given.nanos}, "payer": _id(given.payer)}


def _id(entity: EntityId) -> Message:
    return {"number": entity_number(entity)}


def _ask(
    address: str, method: str, request: bytes, timeout: float, *paths: Sequence[int]
) -> list[int] | None:
    """The reply's numbers at `paths`. One that cannot be read counts as no answer."""
    try:
        with grpc.insecure_channel(f"dns:///{address}") as channel:
            call: Any = channel.unary_unary(f"/proto.CryptoService/{method}")
            reply = call(request, timeout=timeout)
        numbers = [_read(reply, *path) for path in paths]
    except (grpc.RpcError, DecodeError):
        return None
    return numbers if all(isinstance(number, int) for number in numbers) else None


def _read(message: Any, *path: int) -> Any:
    """The value under these field numbers, or 0. A node's reply has more fields, which are skipped."""
    for number in path:
        fields: Any = UnknownFieldSet(Empty.FromString(message if isinstance(message, bytes) else b""))
        message = {field.field_number: field.data for field in fields}.get(number, 0)
    return message
