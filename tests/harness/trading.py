"""Short ways to trade with a stack, and to see what came of it."""

import copy
import uuid
from contextlib import contextmanager

import grpc

from swapgate.protocols import erc20, permit2
from swapgate.v1 import operation_pb2, swap_pb2, trade_pb2
from tests.harness.stack import wait_for

EXACT_OUT = trade_pb2.TRADE_TYPE_EXACT_OUT


def new_id():
    return uuid.uuid4().hex


def swap_request(amount="500", token_in="USDC", token_out="WETH", **fields):
    return swap_pb2.ExecuteSwapRequest(
        **{"chain": "devnet", **fields}, amount=amount, token_in=token_in, token_out=token_out
    )


def swap(stack, *trade, **fields):
    return stack.router.ExecuteSwap(swap_request(*trade, **fields), timeout=120)


def quote(stack, amount="500", token_in="USDC", token_out="WETH", **fields):
    request = trade_pb2.GetQuoteRequest(
        chain="devnet", amount=amount, token_in=token_in, token_out=token_out, **fields
    )
    return stack.router.GetQuote(request, timeout=60)


def settled_quote(stack, *trade, **fields):
    """A quote from a mirror that has seen the chain's latest block."""
    head = stack.devnet.block_number()
    return wait_for(lambda: (q := quote(stack, *trade, **fields)).block_number >= head and q, "the mirror")


def operation(stack, request_id):
    """The operation with this request id, or None."""
    try:
        return stack.router.GetOperation(operation_pb2.GetOperationRequest(request_id=request_id)).operation
    except grpc.RpcError as error:
        if error.code() is not grpc.StatusCode.NOT_FOUND:
            raise
        return None


def status(message):
    return operation_pb2.OperationStatus.Name(message.status).removeprefix("OPERATION_STATUS_")


def replayed(reply):
    """The reply as a repeat of its request gets it."""
    repeat = copy.copy(reply)
    repeat.replayed = True
    return repeat


def steps(found):
    return [
        (s.name, operation_pb2.StepStatus.Name(s.status).removeprefix("STEP_STATUS_")) for s in found.steps
    ]


def ended(stack, request_id):
    request = operation_pb2.WatchOperationRequest(request_id=request_id)
    return list(stack.router.WatchOperation(request, timeout=120))[-1].operation


def start_swap(stack, *trade, **fields):
    """Begin a swap, and return its future, its request id and its transaction once the node holds that."""
    request = swap_request(*trade, **{"request_id": new_id(), **fields})
    future = stack.router.ExecuteSwap.future(request, timeout=120)

    def sent():
        assert not future.done(), future.exception()
        found = operation(stack, request.request_id)
        hashes = found and found.steps and found.steps[-1].tx_hashes
        return hashes and stack.devnet.rpc("eth_getTransactionByHash", hashes[-1])

    return future, request.request_id, wait_for(sent, "the transaction")


def balances(devnet, *symbols, owner=None):
    return [devnet.balance(devnet.tokens[symbol], owner or devnet.wallet) for symbol in symbols]


def forget_allowances(devnet, symbol):
    """The wallet's key does this itself, as if from another program."""
    token, contracts = devnet.tokens[symbol].address, devnet.chain.contracts
    devnet.send(devnet.wallet, erc20.APPROVE.call(token, contracts.permit2, 0))
    devnet.send(devnet.wallet, permit2.APPROVE.call(contracts.permit2, token, devnet.chain.router, 0, 1))


@contextmanager
def no_mining(devnet):
    devnet.rpc("evm_setAutomine", False)
    try:
        yield
    finally:
        devnet.rpc("evm_setAutomine", True)
