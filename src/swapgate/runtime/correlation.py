"""For whom the running code works: a call while it lasts, or an operation while it is in flight.

A task copies its creator's context and may outlive it by days, as a chain's poller does. So a cause
ends, and what has inherited it is then nobody's.
"""

import asyncio
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass

from structlog.contextvars import get_contextvars

CAUSE_KEY = "swapgate-cause-bin"
TRACE_KEY = "traceparent"
ROUTER_AGENT = "swapgate-router"
"""The user agent by which discovery knows the router."""


@dataclass(slots=True)
class Cause:
    """The call or the operation for which the running code works.

    `traceparent` is W3C's header for whatever is called on its behalf. It ends with its last holder.
    """

    request_id: str = ""
    agent: str = ""
    operation: str = ""
    traceparent: str = ""
    holders: int = 1

    def fields(self) -> dict[str, str]:
        ids = {"request_id": self.request_id, "agent": self.agent, "operation": self.operation}
        return {key: value for key, value in (ids | {"trace_id": self.traceparent[3:35]}).items() if value}

    def release(self, _task: object = None) -> None:
        self.holders -= 1


_NOBODY = Cause(holders=0)
_CALL: ContextVar[Cause] = ContextVar("cause")
_AGENT_OF: list[Callable[[str], str | None]] = [lambda _operation: ""]

set_call = _CALL.set


def follow_operations(agent_of: Callable[[str], str | None]) -> None:
    """`agent_of` gives the agent of an operation in flight, and None for any other."""
    _AGENT_OF[0] = agent_of


def current_cause() -> Cause:
    """An operation's driver says whose it is by binding `operation` and `request_id` for the log."""
    call, bound = _CALL.get(_NOBODY), get_contextvars()
    if "request_id" not in bound:
        return call if call.holders else _NOBODY
    operation = bound.get("operation", "")
    if (agent := _AGENT_OF[0](operation) if operation else "") is None:
        return _NOBODY
    return Cause(bound["request_id"] or call.request_id, agent, operation, call.traceparent)


def prolong_call() -> None:
    """Keep the call's cause until this task ends, even if the caller hangs up."""
    if (call := _CALL.get(None)) and (task := asyncio.current_task()):
        call.holders += 1
        task.add_done_callback(call.release)


def cause_headers() -> list[tuple[str, str | bytes]]:
    """For the router's calls to the other two. The ids are in a binary header, which takes any text."""
    cause, headers = current_cause(), list[tuple[str, str | bytes]]()
    if any(ids := (cause.request_id, cause.agent, cause.operation)):
        headers.append((CAUSE_KEY, "\n".join(ids).encode()))
    if cause.traceparent:
        headers.append((TRACE_KEY, cause.traceparent))
    return headers
