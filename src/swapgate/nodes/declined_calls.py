"""Which contract calls one mirror node has lately declined to run."""

import time
from collections.abc import Mapping
from typing import Any

_REMEMBERED_SECONDS = 60.0
_MAX_FUNCTIONS = 256
_IN_A_ROW = 3


class DeclinedCalls:
    """A mirror node's recent refusals, so that it is not asked the same again.

    A filter can match the contract, the sender, the gas or any part of the data, and does not say which. So
    one refusal stands for that call alone, and only several in a row for the whole function.
    """

    def __init__(self) -> None:
        self._refusals: dict[tuple[Any, ...], list[tuple[float, Mapping[str, Any], str]]] = {}

    def reason(self, call: Mapping[str, Any]) -> str | None:
        since = time.monotonic() - _REMEMBERED_SECONDS
        recent = [(body, why) for at, body, why in self._refusals.get(_function(call), ()) if at > since]
        return next((why for body, why in recent if body == call or len(recent) >= _IN_A_ROW), None)

    def add(self, call: Mapping[str, Any], reason: str) -> None:
        earlier = self._refusals.pop(_function(call), [])
        others = [each for each in earlier if each[1] != call]
        self._refusals[_function(call)] = [*others, (time.monotonic(), call, reason)][-_IN_A_ROW:]
        if len(self._refusals) > _MAX_FUNCTIONS:
            del self._refusals[next(iter(self._refusals))]

    def ran(self, call: Mapping[str, Any]) -> None:
        """The function is not filtered as a whole, so the row starts again."""
        self._refusals.pop(_function(call), None)


def _function(call: Mapping[str, Any]) -> tuple[Any, ...]:
    return call.get("from"), call.get("to"), call.get("data", "")[:10]
