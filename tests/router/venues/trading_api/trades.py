"""Short ways to trade through the hosted stand-ins."""

from dataclasses import replace
from decimal import Decimal

from swapgate.v1 import operation_pb2, order_pb2, trade_pb2
from tests.harness.signer_tap import WatchedStack
from tests.harness.stack import wait_for
from tests.harness.trading import new_id

UNISWAPX = trade_pb2.ROUTING_PREFERENCE_UNISWAPX
API, OURS = trade_pb2.ROUTE_SOURCE_TRADING_API, trade_pb2.ROUTE_SOURCE_SWAPGATE


def hosted_stack(devnet, hosted, chain=None, limits=None, **router):
    """Neither side has a rate limit to speak of, and a loaded machine does not make the API look slow."""
    hosted.api.requests_per_second = hosted.order_service.requests_per_second = None
    router = {
        "trading_api_key": hosted.api_key,
        "trading_api_requests_per_second": 1000,
        "trading_api_patience_seconds": 30,
    } | router
    chain = hosted.settings_table() | {"poll_seconds": 0.1} | (chain or {})
    return WatchedStack(devnet, chain=chain, limits=limits, settings={"router": router})


def restart_with_patience(stack, monkeypatch, seconds):
    """No other time-out comes first, however long our own search takes."""
    environment = stack._environment
    settings = {
        "SWAPGATE_ROUTER__TRADING_API_PATIENCE_SECONDS": str(seconds),
        "SWAPGATE_ROUTER__HOSTED_TIMEOUT_SECONDS": "600",
    }
    monkeypatch.setattr(stack._supervisor, "_environment", lambda name: environment(name) | settings)
    stack.restart("router")


def let_api_win(hosted, change=lambda body: None):
    """On the same pools it wins by promising less gas."""

    def fault(_, answer):
        reply = answer(None)
        if "gasUseEstimate" in reply.body.get("quote", {}):
            reply.body["quote"]["gasUseEstimate"] = "1"
        change(reply.body)
        return replace(reply, body=reply.body)

    hosted.api.intercept(fault, path="/quote")


def order_request(amount="500", token_in="USDC", token_out="WETH", **fields):
    fields = {"chain": "devnet", "request_id": new_id(), **fields}
    return order_pb2.SubmitUniswapXOrderRequest(
        amount=amount, token_in=token_in, token_out=token_out, **fields
    )


def submit(stack, *trade, **fields):
    return stack.router.SubmitUniswapXOrder(order_request(*trade, **fields), timeout=120)


def standing(stack, order_id):
    request = order_pb2.GetUniswapXOrderStatusRequest(order_id=order_id, chain="devnet")
    return stack.router.GetUniswapXOrderStatus(request, timeout=60)


def order_status(stack, order_id):
    return order_pb2.OrderStatus.Name(standing(stack, order_id).status).removeprefix("ORDER_STATUS_")


def filled(stack, order_id):
    wait_for(lambda: order_status(stack, order_id) == "FILLED", "the fill")
    return standing(stack, order_id)


def end_of(stack, operation_id):
    request = operation_pb2.WatchOperationRequest(operation_id=operation_id)
    return list(stack.router.WatchOperation(request, timeout=120))[-1].operation


def cancel(stack, operation_id):
    stack.router.CancelOperation(operation_pb2.CancelOperationRequest(operation_id=operation_id), timeout=60)
    return end_of(stack, operation_id)


def raw(amount):
    return int(amount.amount_raw)


def wei(text):
    return int(Decimal(text) * 10**18)
