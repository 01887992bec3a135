# mypy: disable-error-code="import-untyped"
"""The port on hiero-sdk-python.

Its Client asks a public mirror node for addresses, and its `execute` retries on other nodes and hides
which of them took a transaction. So transactions are built with the SDK and sent through its bare stubs.
"""

import threading
from collections.abc import Sequence
from typing import Any

import grpc
import hiero_sdk_python as sdk
from hiero_sdk_python.hapi.sdk.transaction_list_pb2 import TransactionList
from hiero_sdk_python.hapi.services.crypto_service_pb2_grpc import CryptoServiceStub
from hiero_sdk_python.hapi.services.query_pb2 import Query
from hiero_sdk_python.hapi.services.smart_contract_service_pb2_grpc import SmartContractServiceStub
from hiero_sdk_python.hapi.services.timestamp_pb2 import Timestamp
from hiero_sdk_python.hapi.services.token_service_pb2_grpc import TokenServiceStub
from hiero_sdk_python.hapi.services.transaction_contents_pb2 import SignedTransaction
from hiero_sdk_python.hapi.services.transaction_pb2 import Transaction, TransactionBody

from swapgate.core.hedera import NANOS, EntityId, TransactionId, entity_id, entity_number
from swapgate.nodes.hedera.port import Approval, Association, ContractCall, Envelope, Payload, Transfer
from swapgate.nodes.hedera.routes import TLS_OPTIONS, NodeRoute

_METHODS = {
    "contractCall": (SmartContractServiceStub, "contractCallMethod"),
    "tokenAssociate": (TokenServiceStub, "associateTokens"),
    "cryptoApproveAllowance": (CryptoServiceStub, "approveAllowances"),
    "cryptoTransfer": (CryptoServiceStub, "cryptoTransfer"),
}
# gRPC's own wait before it reconnects grows to two minutes, which is a transaction's whole life.
_OPTIONS = (("grpc.initial_reconnect_backoff_ms", 200), ("grpc.max_reconnect_backoff_ms", 2000))


class Hiero:
    """The Hedera SDK that is written in Python, and the default."""

    def __init__(self) -> None:
        self._channels: dict[NodeRoute, grpc.Channel] = {}
        self._lock = threading.Lock()

    def build(self, payload: Payload, envelopes: Sequence[Envelope]) -> list[bytes]:
        shared = envelopes[0].transaction_id
        transaction = _transaction(payload, _account(shared.payer))
        transaction.set_transaction_id(
            sdk.TransactionId(_account(shared.payer), Timestamp(seconds=shared.seconds, nanos=shared.nanos))
        )
        transaction.set_node_account_ids([_account(envelope.node) for envelope in envelopes])
        transaction.transaction_fee = envelopes[0].max_fee
        transaction.transaction_valid_duration = envelopes[0].valid_seconds
        frozen = TransactionList.FromString(transaction.freeze().to_bytes())
        return [self.body(each.SerializeToString()) for each in frozen.transaction_list]

    def envelope(self, body: bytes) -> Envelope:
        read = TransactionBody.FromString(body)
        payer, start = read.transactionID.accountID, read.transactionID.transactionValidStart
        return Envelope(
            TransactionId(entity_id(payer.accountNum), start.seconds * NANOS + start.nanos),
            entity_id(read.nodeAccountID.accountNum),
            read.transactionFee,
            read.transactionValidDuration.seconds,
        )

    def attach(self, body: bytes, public_key: bytes, signature: bytes) -> bytes:
        signed = SignedTransaction(bodyBytes=body)
        kind = "ed25519" if len(public_key) == 32 else "ECDSA_secp256k1"
        signed.sigMap.sigPair.add(pubKeyPrefix=public_key, **{kind: signature})
        return bytes(Transaction(signedTransactionBytes=signed.SerializeToString()).SerializeToString())

    def body(self, transaction: bytes) -> bytes:
        signed = Transaction.FromString(transaction).signedTransactionBytes
        return bytes(SignedTransaction.FromString(signed).bodyBytes)

    def submit(self, route: NodeRoute, transaction: bytes, timeout: float) -> int | None:
        stub, method = _METHODS[TransactionBody.FromString(self.body(transaction)).WhichOneof("data")]
        send = getattr(stub(self._channel(route)), method)
        try:
            return int(send(Transaction.FromString(transaction), timeout=timeout).nodeTransactionPrecheckCode)
        except grpc.RpcError:
            return None

    def receipt(
        self, route: NodeRoute, transaction_id: TransactionId, timeout: float
    ) -> tuple[int, int] | None:
        query = Query()
        query.transactionGetReceipt.header.SetInParent()
        wanted = query.transactionGetReceipt.transactionID
        wanted.accountID.accountNum = entity_number(transaction_id.payer)
        wanted.transactionValidStart.seconds = transaction_id.seconds
        wanted.transactionValidStart.nanos = transaction_id.nanos
        try:
            reply = CryptoServiceStub(self._channel(route)).getTransactionReceipts(query, timeout=timeout)
        except grpc.RpcError:
            return None
        answer = reply.transactionGetReceipt
        return answer.header.nodeTransactionPrecheckCode, answer.receipt.status

    def close(self) -> None:
        with self._lock:
            for channel in self._channels.values():
                channel.close()

    def _channel(self, route: NodeRoute) -> grpc.Channel:
        with self._lock:
            if route not in self._channels:
                self._channels[route] = _open(route)
            return self._channels[route]


def _open(route: NodeRoute) -> grpc.Channel:
    if not route.certificate:
        return grpc.insecure_channel(route.target, _OPTIONS)
    return grpc.secure_channel(
        route.target, grpc.ssl_channel_credentials(route.certificate), _OPTIONS + TLS_OPTIONS
    )


def _transaction(payload: Payload, payer: Any) -> Any:
    match payload:
        case ContractCall(contract, data, gas, tinybars):
            call = sdk.ContractExecuteTransaction().set_gas(gas).set_payable_amount(tinybars)
            call.set_contract_id(sdk.ContractId(0, 0, entity_number(contract)))
            return call.set_function_parameters(data)
        case Association(tokens):
            return sdk.TokenAssociateTransaction(payer, [_token(token) for token in tokens])
        case Approval(token, spender, amount):
            approval = sdk.AccountAllowanceApproveTransaction()
            return approval.approve_token_allowance(_token(token), payer, _account(spender), amount)
        case Transfer(token, recipient, amount):
            transfer = sdk.TransferTransaction()
            for account, change in ((payer, -amount), (_account(recipient), amount)):
                if token:
                    transfer.add_token_transfer(_token(token), account, change)
                else:
                    transfer.add_hbar_transfer(account, change)
            return transfer


def _account(entity: EntityId) -> Any:
    return sdk.AccountId(0, 0, entity_number(entity))


def _token(entity: EntityId) -> Any:
    return sdk.TokenId(0, 0, entity_number(entity))
