"""Tells the owner's webhook of operations that are stuck, wait for approval, or were undone by a reorg."""

import asyncio
import time
from collections.abc import Mapping

import structlog
from pydantic import SecretStr

from swapgate.core.addresses import checksummed
from swapgate.core.errors import SwapgateError
from swapgate.nodes.rest import NoReply, RestClient
from swapgate_router.model.operation import Operation, State
from swapgate_router.pipeline.running import RunningOperation

log = structlog.get_logger()

_LOOK_SECONDS = 0.5
_TIMEOUT_SECONDS = 10
_MAX_PAUSE_SECONDS = 60
_REORGED = "operation_reorged"


class WebhookRefusal(Exception):
    """The webhook answered, and did not take the event."""

    def __init__(self, status: int) -> None:
        self.status = status


def is_stuck(operation: Operation, stuck_after: float) -> bool:
    return operation.state is State.SUBMITTED and time.time() - operation.waiting_since > stuck_after


async def send_alerts(url: SecretStr, stuck_after: float, in_flight: Mapping[str, RunningOperation]) -> None:
    """Run until cancelled. An event is sent until the webhook takes it, or until it no longer holds."""
    pause = _LOOK_SECONDS
    async with RestClient(_TIMEOUT_SECONDS, max_bytes=0, follow_redirects=True) as client:
        while True:
            await asyncio.sleep(pause)
            try:
                for running in list(in_flight.values()):
                    await _alert(client, url, stuck_after, running)
                pause = _LOOK_SECONDS
            except (NoReply, WebhookRefusal, SwapgateError) as error:
                _log_failure(error)
                pause = min(pause * 2, _MAX_PAUSE_SECONDS)


async def post_alert(url: SecretStr, body: dict[str, str]) -> bool:
    """Post one event that is no operation's. Returns whether the webhook took it."""
    try:
        async with RestClient(_TIMEOUT_SECONDS, max_bytes=0, follow_redirects=True) as client:
            await _post(client, url, body)
    except (NoReply, WebhookRefusal, SwapgateError) as error:
        _log_failure(error)
        return False
    return True


async def _post(client: RestClient, url: SecretStr, body: dict[str, str]) -> None:
    reply = await client.request("POST", url.get_secret_value(), body=body, read_if=())
    if reply.status >= 400:
        raise WebhookRefusal(reply.status)


def _log_failure(error: Exception) -> None:
    reason = str(error) if isinstance(error, NoReply) else type(error).__name__
    log.warning("cannot alert", reason=reason, status=getattr(error, "status", None))


async def _alert(client: RestClient, url: SecretStr, stuck_after: float, running: RunningOperation) -> None:
    operation = running.operation
    event, advice = _event(operation, stuck_after)
    if not event or (event in operation.alerts_sent and event != _REORGED):
        return
    body = {
        "event": event,
        # Chat tools render `text`, so it holds nothing that a token maker or a caller wrote.
        "text": f"Swapgate: operation {operation.id} on {operation.chain} {advice}",
        "operation_id": operation.id,
        "approval_id": operation.approval_id,
        "chain": operation.chain,
        "wallet": checksummed(operation.wallet),
        "summary": operation.summary,
        "status": str(operation.state),
    }
    await _post(client, url, body)
    operation.alerts_sent.append(event)
    await running.try_save()


def _event(operation: Operation, stuck_after: float) -> tuple[str, str]:
    if operation.alerts_sent.count(_REORGED) < operation.reorgs:
        return _REORGED, "was undone by a reorg, so its outcome may change. See `swapgate ops`."
    if operation.state is State.AWAITING_APPROVAL:
        return "approval_waiting", "waits for your approval. See `swapgate approvals`."
    if is_stuck(operation, stuck_after):
        return "operation_stuck", f"is unconfirmed after {stuck_after:g} s. See `swapgate ops`."
    return "", ""
