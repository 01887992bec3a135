"""RouterService: each RPC is one function of the router and the request."""

from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import aclosing
from typing import Any

from swapgate.core.errors import SwapgateError
from swapgate.core.request_ids import BESIDE_KEY, PROGRAM_KEY
from swapgate.core.text import printable
from swapgate.runtime.correlation import current_cause
from swapgate.runtime.guard import Context
from swapgate.v1.router_pb2_grpc import RouterServiceServicer
from swapgate_router.api import allowances, balances, claims, intents, operations, orders, swaps
from swapgate_router.api.bounds import bounded
from swapgate_router.api.writes import answer
from swapgate_router.chains.adapter import Feature
from swapgate_router.pipeline.pipeline import WriteCall
from swapgate_router.router import Router

_LONGEST_PROGRAM = 32


def _read(handler: Callable[[Router, Any], Awaitable[Any]]) -> Callable[..., Any]:
    async def method(self: "RouterService", request: Any, context: Context) -> Any:
        return await handler(await bounded(self.router, request), request)

    return method


def _look_up(handler: Callable[[Router, Any, str], Awaitable[Any]]) -> Callable[..., Any]:
    """For a read that may show a caller how its own write ended."""

    async def method(self: "RouterService", request: Any, context: Context) -> Any:
        return await handler(await bounded(self.router, request), request, _asker(context))

    return method


def _stream(handler: Callable[..., AsyncGenerator[Any, None]], looks_up: bool = False) -> Callable[..., Any]:
    async def method(self: "RouterService", request: Any, context: Context) -> AsyncIterator[Any]:
        asker = [_asker(context)] if looks_up else []
        async with aclosing(handler(await bounded(self.router, request), request, *asker)) as replies:
            async for reply in replies:
                yield reply

    return method


def _write(handler: Callable[[Router, Any, WriteCall], Awaitable[Any]]) -> Callable[..., Any]:
    async def method(self: "RouterService", request: Any, context: Context) -> Any:
        router = await bounded(self.router, request)
        beside = frozenset(_header(context, BESIDE_KEY).split(","))
        call = WriteCall(current_cause().agent, _asker(context), beside)
        return await answer(router, call, handler(router, request, call))

    return method


def _asker(context: Context) -> str:
    return f"{printable(_header(context, PROGRAM_KEY), _LONGEST_PROGRAM)}/{current_cause().agent}"


def _header(context: Context, key: str) -> str:
    return str(dict(context.invocation_metadata() or ()).get(key, ""))


def _needs(feature: Feature, handler: Callable[..., Awaitable[Any]]) -> Callable[..., Awaitable[Any]]:
    async def checked(router: Router, request: Any, *call: WriteCall) -> Any:
        try:
            adapter = router.chain(request.chain)
        except SwapgateError:
            pass  # a write's first outcome is returned even once its chain is gone
        else:
            adapter.require(feature)
        return await handler(router, request, *call)

    return checked


class RouterService(RouterServiceServicer):
    """The router's gRPC service."""

    def __init__(self, router: Router) -> None:
        self.router = router

    GetQuote = _read(swaps.get_quote)
    WatchQuote = _stream(swaps.watch_quote)
    BuildSwap = _read(_needs(Feature.UNSIGNED_SWAPS, swaps.build_swap))
    ExecuteSwap = _write(swaps.execute_swap)
    SubmitUniswapXOrder = _write(orders.submit_order)
    GetUniswapXOrderStatus = _look_up(orders.get_order_status)
    SubmitCrossChainIntent = _write(intents.submit_intent)
    GetCrossChainIntentStatus = _look_up(intents.get_intent_status)

    CheckAllowance = _read(allowances.check_allowance)
    ApproveToken = _write(allowances.approve_token)
    SignPermit2 = _write(_needs(Feature.PERMITS, allowances.sign_permit))
    BatchPermit2 = _write(_needs(Feature.PERMITS, allowances.batch_permit))
    ClaimLpRewards = _write(_needs(Feature.POSITIONS, claims.claim_lp_rewards))
    GetBalances = _read(balances.get_balances)
    GetLimits = _read(balances.get_limits)

    GetOperation = _look_up(operations.get_operation)
    WatchOperation = _stream(operations.watch_operation, looks_up=True)
    ListOperations = _read(operations.list_operations)
    CancelOperation = _look_up(operations.cancel_operation)
    AcknowledgeAnswer = _read(operations.acknowledge_answer)
