"""What the signer makes of a consensus node's replies, which the SDK's classes encode here."""

from contextlib import AsyncExitStack, asynccontextmanager

import grpc
import pytest
from hiero_sdk_python.hapi.services.response_pb2 import Response
from hiero_sdk_python.hapi.services.transaction_response_pb2 import TransactionResponse

from swapgate.core.hedera import Status, TransactionId
from swapgate.core.hedera_nodes import NodeAddress
from swapgate_signer.owner.hedera_nodes import ChosenNodes

ID = TransactionId("0.0.1234", 1_800_000_000_000_000_007)
DOWN = None


@asynccontextmanager
async def nodes_that_reply(*replies):
    """They are 0.0.3, 0.0.4 and so on."""
    async with AsyncExitStack() as stack:
        addresses = {}
        for number, reply in enumerate(replies, 3):

            async def answer(request, context, reply=reply):
                return await context.abort(grpc.StatusCode.UNAVAILABLE) if reply is DOWN else reply

            handler = grpc.unary_unary_rpc_method_handler(answer)
            methods = dict.fromkeys(("cryptoTransfer", "getTransactionReceipts"), handler)
            server = grpc.aio.server(
                handlers=[grpc.method_handlers_generic_handler("proto.CryptoService", methods)]
            )
            addresses[f"0.0.{number}"] = (NodeAddress("127.0.0.1", server.add_insecure_port("127.0.0.1:0")),)
            await server.start()
            stack.push_async_callback(server.stop, 0)
        yield ChosenNodes(addresses, timeout=30)


def receipt(status, precheck=Status.OK):
    response = Response()
    response.transactionGetReceipt.header.nodeTransactionPrecheckCode = precheck
    response.transactionGetReceipt.receipt.status = status
    response.transactionGetReceipt.receipt.exchangeRate.currentRate.centEquiv = 12
    return response.SerializeToString()


@pytest.mark.parametrize(
    ("reply", "status"),
    [
        (TransactionResponse().SerializeToString(), Status.OK),
        (
            TransactionResponse(nodeTransactionPrecheckCode=Status.BUSY, cost=5).SerializeToString(),
            Status.BUSY,
        ),
        (b"\xff\xff", None),
        (b"\x0a\x01x", None),
        (DOWN, None),
    ],
    ids=["accepted", "busy, with another field", "no protobuf", "text for a code", "down"],
)
async def test_a_submission(reply, status):
    async with nodes_that_reply(reply) as nodes:
        assert await nodes.submit("0.0.3", "cryptoTransfer", b"") == status


@pytest.mark.parametrize(
    ("first", "status"),
    [
        (receipt(Status.INSUFFICIENT_PAYER_BALANCE), Status.INSUFFICIENT_PAYER_BALANCE),
        (receipt(Status.UNKNOWN), None),
        (receipt(Status.OK, Status.RECEIPT_NOT_FOUND), None),
        (receipt(Status.OK, Status.BUSY), Status.SUCCESS),
        (b"\x70\x01", Status.SUCCESS),
    ],
    ids=["failed", "pending", "not found", "busy", "a number for a message"],
)
async def test_a_receipt_comes_from_the_first_node_that_answers(first, status):
    async with nodes_that_reply(first, receipt(Status.SUCCESS)) as nodes:
        assert await nodes.receipt(ID) == status


async def test_a_node_that_is_down_is_asked_last_from_then_on():
    async with nodes_that_reply(DOWN, receipt(Status.SUCCESS)) as nodes:
        assert await nodes.receipt(ID) == Status.SUCCESS
        assert nodes.ids == ["0.0.4", "0.0.3"]
