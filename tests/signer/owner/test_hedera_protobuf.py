"""The signer's own encoding of a withdrawal and a revocation, against the official SDK's."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
import pytest
from hiero_sdk_python.hapi.services.response_pb2 import Response
from hiero_sdk_python.hapi.services.transaction_response_pb2 import TransactionResponse

from swapgate.core.hedera import MAX_INT64, Status, TransactionId
from swapgate.nodes.hedera.hiero import Hiero
from swapgate.nodes.hedera.port import Approval, Association, Envelope, Transfer
from swapgate_signer.owner.hedera_protobuf import ProtobufBackend

OURS, SDK = ProtobufBackend(), Hiero()
ID = TransactionId("0.0.1234", 1_800_000_000_000_000_007)
AMOUNTS = (1, 63, 64, 10**8, MAX_INT64)
PAYLOADS = [
    *(Transfer(token, "0.0.999999", amount) for token in (None, "0.0.456858") for amount in AMOUNTS),
    Approval("0.0.456858", "0.0.3949434", 0),
]


def envelopes(transaction_id=ID):
    return [Envelope(transaction_id, node, 10**8, 120) for node in ("0.0.3", "0.0.200")]


@contextmanager
def node_that_replies(reply):
    handler = grpc.unary_unary_rpc_method_handler(lambda request, context: reply)
    methods = dict.fromkeys(("cryptoTransfer", "getTransactionReceipts"), handler)
    server = grpc.server(
        ThreadPoolExecutor(1), [grpc.method_handlers_generic_handler("proto.CryptoService", methods)]
    )
    address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    try:
        yield address
    finally:
        server.stop(0).wait()


def submit(address):
    body = OURS.build(PAYLOADS[0], envelopes())[0]
    return OURS.submit(address, OURS.attach(body, bytes(32), bytes(64)), 30)


@pytest.mark.parametrize("transaction_id", [ID, TransactionId("0.0.1234", 1_800_000_000 * 10**9)], ids=str)
@pytest.mark.parametrize("payload", PAYLOADS, ids=str)
def test_bodies_are_the_sdks_byte_for_byte(payload, transaction_id):
    bodies = OURS.build(payload, envelopes(transaction_id))
    assert bodies == SDK.build(payload, envelopes(transaction_id))
    assert [OURS.envelope(body) for body in bodies] == envelopes(transaction_id)


@pytest.mark.parametrize("key_bytes", [32, 33])
def test_a_signed_transaction_is_the_sdks(key_bytes):
    parts = OURS.build(PAYLOADS[0], envelopes())[0], b"k" * key_bytes, b"s" * 64
    assert OURS.attach(*parts) == SDK.attach(*parts)
    assert OURS.body(SDK.attach(*parts)) == parts[0]


@pytest.mark.parametrize("payload", [Association(("0.0.456858",)), Transfer(None, "0.0.999999", 0)])
def test_nothing_else_is_built(payload):
    with pytest.raises(ValueError, match="builds only"):
        OURS.build(payload, envelopes())


def test_replies_are_read_past_fields_that_it_does_not_know():
    answer = TransactionResponse(nodeTransactionPrecheckCode=Status.BUSY, cost=5)
    with node_that_replies(answer.SerializeToString()) as address:
        assert submit(address) == Status.BUSY
    response = Response()
    response.transactionGetReceipt.header.nodeTransactionPrecheckCode = Status.BUSY
    response.transactionGetReceipt.receipt.status = Status.SUCCESS
    response.transactionGetReceipt.receipt.exchangeRate.currentRate.centEquiv = 12
    with node_that_replies(response.SerializeToString()) as address:
        assert OURS.receipt(address, ID, 30) == (Status.BUSY, Status.SUCCESS)


@pytest.mark.parametrize("reply", [b"\xff\xff", b"\x0a\x01x"], ids=["no protobuf", "text for a code"])
def test_a_reply_that_cannot_be_read_is_no_answer(reply):
    with node_that_replies(reply) as address:
        assert submit(address) is None
