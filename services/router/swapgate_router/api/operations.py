"""GetOperation, WatchOperation, ListOperations, CancelOperation and AcknowledgeAnswer."""

import asyncio
from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

from swapgate.core.errors import Code, SwapgateError
from swapgate.core.text import quoted
from swapgate.runtime.guard import current_caller
from swapgate.v1 import operation_pb2 as pb
from swapgate_router.api.records import explorer_links, operation_message
from swapgate_router.model.operation import Operation, State
from swapgate_router.pipeline import tallies
from swapgate_router.pipeline.journal import JournalFilter
from swapgate_router.pipeline.spent_ids import SpentId
from swapgate_router.pipeline.trail import request_key
from swapgate_router.portfolio.briefs import brief_page
from swapgate_router.router import Router

_DEFAULT_LIMIT = 50
_MAX_LIMIT = 500
_MAX_BRIEF_LIMIT = 2000
_MAX_CURSOR_DIGITS = 18


async def get_operation(router: Router, request: pb.GetOperationRequest) -> pb.GetOperationResponse:
    found = await _find(router, request)
    return pb.GetOperationResponse(
        operation=await _shown(router, found),
        checks_passed=found.checks_passed,
        links=explorer_links(found, router.settings),
    )


async def watch_operation(
    router: Router, request: pb.WatchOperationRequest
) -> AsyncGenerator[pb.WatchOperationResponse, None]:
    found = await _find(router, request)
    last = None
    async with aclosing(router.pipeline.watch(found.id, request.until_final)) as changes:
        async for operation in changes:
            if (message := await _shown(router, operation)) != last:
                yield pb.WatchOperationResponse(operation=message)
            last = message


async def cancel_operation(router: Router, request: pb.CancelOperationRequest) -> pb.CancelOperationResponse:
    found = await _find(router, request)
    operation = await router.pipeline.cancel(found.id)
    return pb.CancelOperationResponse(operation=await _shown(router, operation))


async def acknowledge_answer(
    router: Router, request: pb.AcknowledgeAnswerRequest
) -> pb.AcknowledgeAnswerResponse:
    found = await _find(router, pb.GetOperationRequest(operation_id=request.operation_id))
    if (holder := current_caller().name) and holder != found.agent:
        raise SwapgateError(Code.PERMISSION_DENIED, "Only the token that made a write can acknowledge it.")
    await router.dispatcher.waits.note_acknowledged(found.id)
    return pb.AcknowledgeAnswerResponse()


async def list_operations(router: Router, request: pb.ListOperationsRequest) -> pb.ListOperationsResponse:
    limit, cursor = read_page(request, _MAX_BRIEF_LIMIT if request.brief else _MAX_LIMIT)
    if request.status not in pb.OperationStatus.values():
        raise SwapgateError(Code.INVALID_ARGUMENT, f"status: {request.status} is not an OperationStatus.")
    status = pb.OperationStatus.Name(request.status).removeprefix("OPERATION_STATUS_")
    if request.kind not in pb.OperationKind.values():
        raise SwapgateError(Code.INVALID_ARGUMENT, f"kind: {request.kind} is not an OperationKind.")
    kind = pb.OperationKind.Name(request.kind).removeprefix("OPERATION_KIND_").lower()
    if (shared := await read_filter(router, request)) is None:
        return pb.ListOperationsResponse()
    only = replace(
        shared,
        state=State(status) if request.status else None,
        kind=kind if request.kind else "",
        skip_refused=request.skip_refused,
    )
    if request.brief:
        briefs, next_cursor = await brief_page(router.journal, operation_message, only, limit, cursor)
        reply, listed = await asyncio.to_thread(_listing, briefs)
    else:
        operations, next_cursor = await router.journal.page(only, limit, cursor)
        reply, listed = _listing(operation_message(each).SerializeToString() for each in operations)
    reply.next_page_token = str(next_cursor or "")
    if not request.kind:
        count = partial(tallies.count, only=only, cursor=cursor, next_cursor=next_cursor, listed=listed)
        for chain, agent, state, code, times, uncertain in await router.journal.database.read(count):
            if state == State.REFUSED:
                reply.pruned.add(chain=chain, agent=agent, error_code=code, count=times, uncertain=uncertain)
            else:
                reply.pruned_others += times
    return reply


def _listing(messages: Iterable[bytes]) -> tuple[pb.ListOperationsResponse, list[str]]:
    """With the ids of those among them that may have signed nothing."""
    reply = pb.ListOperationsResponse()
    for message in messages:
        reply.operations.add().MergeFromString(message)  # in place, since a copy costs more than the parsing
    return reply, [each.operation_id for each in reply.operations if each.error_code or not each.tx_hash]


async def read_filter(router: Router, request: Any) -> JournalFilter | None:
    """Within the caller's wallets. None if it has none, since to the journal no wallet means any."""
    wallets = await router.signer.addresses(request.wallet) if request.wallet.strip() else ()
    if not wallets and current_caller().wallets is not None:
        wallets = await router.signer.all_addresses()
        if not wallets:
            return None
    return JournalFilter(
        since=float(request.since),
        until=float(request.until),
        agent=request.agent.strip(),
        wallets=wallets,
        chain_id=router.settings.any_chain(request.chain).chain_id if request.chain.strip() else 0,
    )


def read_page(request: Any, most: int = _MAX_LIMIT) -> tuple[int, int]:
    """The limit, and the cursor or 0."""
    limit = request.limit if request.HasField("limit") else _DEFAULT_LIMIT
    if not 0 < limit <= most:
        raise SwapgateError(Code.INVALID_ARGUMENT, f"limit: give a number from 1 to {most}.")
    return limit, read_cursor(request)


def read_cursor(request: Any) -> int:
    token = request.page_token
    if token and not (token.isdecimal() and len(token) <= _MAX_CURSOR_DIGITS):
        raise SwapgateError(Code.INVALID_ARGUMENT, "page_token: send the previous reply's next_page_token.")
    return int(token or 0)


async def _shown(router: Router, operation: Operation) -> pb.Operation:
    if not operation.is_open:
        await router.dispatcher.waits.note_seen(operation, router.asker)
    return operation_message(operation)


async def _find(router: Router, request: Any) -> Operation:
    """To a token, another wallet's operation is one that does not exist."""
    operation_id, request_id = request.operation_id.strip(), request.request_id.strip()
    if not operation_id and not request_id:
        raise SwapgateError(Code.INVALID_ARGUMENT, "Give an operation_id or a request_id.")
    found = await (router.journal.get(operation_id) if operation_id else router.journal.holder(request_id))
    if isinstance(found, SpentId):
        raise await _not_found(router, operation_id, request_id, found)
    if not operation_id and (found is None or found.state is State.REFUSED):
        await router.lost_requests.require_knowable(request_key(request_id))
    if found is None or not await router.signer.covers(found.wallet):
        raise await _not_found(router, operation_id, request_id)
    return found


async def _not_found(
    router: Router, operation_id: str, request_id: str, spent: SpentId | None = None
) -> SwapgateError:
    """A `spent` id names no wallet, so only a caller that has them all learns of it."""
    database, name = router.journal.database, quoted(operation_id or request_id)
    pruned = await database.read(lambda connection: tallies.find(connection, operation_id, request_id))
    if pruned and spent and pruned.state != spent.state:  # an earlier refusal under that id
        pruned = None
    if pruned and await router.signer.covers(pruned.wallet):
        at = datetime.fromtimestamp(pruned.first_at, UTC).strftime("%Y-%m-%d %H:%M:%S UTC")
        end, facts = f"ended as {pruned.state}", {"status": pruned.state}
        if pruned.state == State.REFUSED:
            end, facts = f"was refused with {pruned.code}", {"refusal": pruned.code}
        message = f"{name}, of {at}, {end} and signed nothing. Its record has been pruned."
        return SwapgateError(Code.NOT_FOUND, message, {"pruned": "true", **facts})
    if spent and current_caller().wallets is None:
        message = f"{name} ended as {spent.state} and signed nothing. Its record has been pruned."
        return SwapgateError(Code.NOT_FOUND, message, {"pruned": "true", "status": str(spent.state)})
    message = f"No operation has the id {name}."
    if await database.read(tallies.has_sums):
        message += " If one had, it signed nothing, and has been pruned."
    return SwapgateError(Code.NOT_FOUND, message)
