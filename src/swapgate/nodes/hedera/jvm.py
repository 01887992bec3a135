# mypy: disable-error-code="import-untyped, import-not-found"
"""The port on hedera-sdk-py, which runs Hedera's Java SDK in this process.

As with the other SDK, transactions go through its bare stubs: its `execute` retries by itself, and
fails on any response code that is newer than the SDK.
"""

import threading
import time
from collections.abc import Sequence
from functools import cache
from typing import Any

import jnius_config

if not jnius_config.vm_running:
    # Without -Xrs the JVM takes over SIGTERM and SIGINT, and the service never shuts down in order.
    jnius_config.add_options("-Xrs", "-Dslf4j.internal.verbosity=ERROR")

import hedera as sdk  # it sets the class path, so it comes before jnius

# isort: split
from jnius import JavaException, autoclass, cast

from swapgate.core.hedera import NANOS, EntityId, TransactionId, entity_id
from swapgate.nodes.hedera.port import Approval, Association, ContractCall, Envelope, Payload, Transfer
from swapgate.nodes.hedera.routes import TLS_NAME, NodeRoute

_METHODS = {
    "CONTRACTCALL": ("SmartContractServiceGrpc", "contractCallMethod"),
    "TOKENASSOCIATE": ("TokenServiceGrpc", "associateTokens"),
    "CRYPTOAPPROVEALLOWANCE": ("CryptoServiceGrpc", "approveAllowances"),
    "CRYPTOTRANSFER": ("CryptoServiceGrpc", "cryptoTransfer"),
}
_PROTO = "com.hedera.hashgraph.sdk.proto."
_POLL_SECONDS = 0.005

_java = cache(autoclass)
# pyjnius keeps a call's target on the method object, which all instances of a class share. Two threads
# at once could each get the other's transaction, so they take turns, and wait for a node outside the lock.
_turn = threading.RLock()


class Jvm:
    """Hedera's Java SDK, as an alternative to the Python one."""

    def __init__(self) -> None:
        self._channels: dict[NodeRoute, Any] = {}

    def build(self, payload: Payload, envelopes: Sequence[Envelope]) -> list[bytes]:
        with _turn:
            shared, nodes = envelopes[0], _java("java.util.ArrayList")()
            for envelope in envelopes:
                nodes.add(_account(envelope.node))
            transaction = _transaction(payload, _account(shared.transaction_id.payer))
            transaction.setTransactionId(_transaction_id(shared.transaction_id))
            transaction.setNodeAccountIds(nodes)
            transaction.setMaxTransactionFee(sdk.Hbar.fromTinybars(shared.max_fee))
            transaction.setTransactionValidDuration(sdk.JDuration.ofSeconds(shared.valid_seconds))
            transaction.freeze()
            frozen = _parse("TransactionList", _bytes(transaction))
            return [self.body(_serialized(frozen.getTransactionList(i))) for i in range(len(envelopes))]

    def envelope(self, body: bytes) -> Envelope:
        with _turn:
            read = _parse("TransactionBody", body)
            payer = entity_id(read.getTransactionID().getAccountID().getAccountNum())
            start = read.getTransactionID().getTransactionValidStart()
            return Envelope(
                TransactionId(payer, start.getSeconds() * NANOS + start.getNanos()),
                entity_id(read.getNodeAccountID().getAccountNum()),
                read.getTransactionFee(),
                read.getTransactionValidDuration().getSeconds(),
            )

    def attach(self, body: bytes, public_key: bytes, signature: bytes) -> bytes:
        kind = "Ed25519" if len(public_key) == 32 else "ECDSASecp256K1"
        with _turn:
            pair = _message("SignaturePair", PubKeyPrefix=_wrap(public_key), **{kind: _wrap(signature)})
            signatures = _proto("SignatureMap").newBuilder()
            signatures.addSigPair(pair)
            signed = _message("SignedTransaction", BodyBytes=_wrap(body), SigMap=signatures)
            return _serialized(_message("Transaction", SignedTransactionBytes=signed.toByteString()))

    def body(self, transaction: bytes) -> bytes:
        with _turn:
            signed = _serialized(_parse("Transaction", transaction).getSignedTransactionBytes())
            return _serialized(_parse("SignedTransaction", signed).getBodyBytes())

    def submit(self, route: NodeRoute, transaction: bytes, timeout: float) -> int | None:
        with _turn:
            kind = _parse("TransactionBody", self.body(transaction)).getDataCase().name()
            request = _parse("Transaction", transaction)
        reply = self._ask(route, *_METHODS[kind], request, timeout)
        with _turn:
            return None if reply is None else int(reply.getNodeTransactionPrecheckCodeValue())

    def receipt(
        self, route: NodeRoute, transaction_id: TransactionId, timeout: float
    ) -> tuple[int, int] | None:
        with _turn:
            wanted = _parse("TransactionID", _bytes(_transaction_id(transaction_id)))
            asked = _message(
                "TransactionGetReceiptQuery", TransactionID=wanted, Header=_message("QueryHeader")
            )
            query = _message("Query", TransactionGetReceipt=asked)
        if (reply := self._ask(route, "CryptoServiceGrpc", "getTransactionReceipts", query, timeout)) is None:
            return None
        with _turn:
            answer = reply.getTransactionGetReceipt()
            precheck = answer.getHeader().getNodeTransactionPrecheckCodeValue()
            return precheck, answer.getReceipt().getStatusValue()

    def close(self) -> None:
        with _turn:
            for channel in self._channels.values():
                channel.shutdownNow()

    def _ask(self, route: NodeRoute, service: str, method: str, request: Any, timeout: float) -> Any:
        with _turn:
            if route not in self._channels:
                self._channels[route] = _open(route)
            channel, unit = self._channels[route], _java("java.util.concurrent.TimeUnit").MILLISECONDS
            stub = _proto(service).newFutureStub(channel).withDeadlineAfter(int(timeout * 1000), unit)
            stub = cast(f"{_PROTO}{service}${service.removesuffix('Grpc')}FutureStub", stub)
            call = cast("java.util.concurrent.Future", getattr(stub, method)(request))
        while True:
            time.sleep(_POLL_SECONDS)
            with _turn:
                try:
                    if call.isDone():
                        return call.get()
                except JavaException:
                    channel.resetConnectBackoff()
                    return None


def _open(route: NodeRoute) -> Any:
    if not route.certificate:
        return _java("io.grpc.ManagedChannelBuilder").forTarget(route.target).usePlaintext().build()
    trust = (
        _java("io.grpc.TlsChannelCredentials").newBuilder().trustManager(_wrap(route.certificate).newInput())
    )
    return (
        _java("io.grpc.Grpc")
        .newChannelBuilder(route.target, trust.build())
        .overrideAuthority(TLS_NAME)
        .build()
    )


def _transaction(payload: Payload, payer: Any) -> Any:
    match payload:
        case ContractCall(contract, data, gas, tinybars):
            call = sdk.ContractExecuteTransaction().setContractId(sdk.ContractId.fromString(contract))
            call.setGas(gas).setPayableAmount(sdk.Hbar.fromTinybars(tinybars))
            return call.setFunctionParameters(_wrap(data))
        case Association(tokens):
            listed = _java("java.util.ArrayList")()
            for each in tokens:
                listed.add(sdk.TokenId.fromString(each))
            return sdk.TokenAssociateTransaction().setAccountId(payer).setTokenIds(listed)
        case Approval(token, spender, amount):
            approval = sdk.AccountAllowanceApproveTransaction()
            return approval.approveTokenAllowance(
                sdk.TokenId.fromString(token), payer, _account(spender), amount
            )
        case Transfer(token, recipient, amount):
            transfer = sdk.TransferTransaction()
            for account, change in ((payer, -amount), (_account(recipient), amount)):
                if token:
                    transfer.addTokenTransfer(sdk.TokenId.fromString(token), account, change)
                else:
                    transfer.addHbarTransfer(account, sdk.Hbar.fromTinybars(change))
            return transfer


def _account(entity: EntityId) -> Any:
    return sdk.AccountId.fromString(entity)


def _transaction_id(given: TransactionId) -> Any:
    start = sdk.JInstant.ofEpochSecond(given.seconds, given.nanos)
    return sdk.TransactionId.withValidStart(_account(given.payer), start)


def _proto(name: str) -> Any:
    return _java(_PROTO + name)


def _parse(name: str, data: bytes) -> Any:
    return _proto(name).parseFrom(_wrap(data))


def _wrap(data: bytes) -> Any:
    return _java("com.google.protobuf.ByteString").copyFrom(data)


def _message(name: str, **fields: Any) -> Any:
    builder = _proto(name).newBuilder()
    for field, value in fields.items():
        getattr(builder, f"set{field}")(value)
    return cast(_PROTO + name, builder.build())


def _bytes(sdk_object: Any) -> bytes:
    return bytes(sdk_object.toBytes().tostring())


def _serialized(message: Any) -> bytes:
    return bytes(message.toByteArray().tostring())
