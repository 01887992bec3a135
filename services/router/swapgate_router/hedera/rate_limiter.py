"""Spreads quotes out, so that they leave swaps their share of a mirror node's requests."""

import asyncio
import time

from swapgate.core.errors import Code, SwapgateError

REQUESTS_PER_SECOND = 25
"""Half of what the public mirror node allows one address. Discovery and the signer ask it too."""

_BURST_SECONDS = 1
_MAX_WAIT_SECONDS = 10
_MAX_YIELD_SECONDS = 2
"""However many swaps there are, they slow quotes down and do not shut them out."""


class RateLimiter:
    """Limits the rate of requests to one mirror node."""

    def __init__(self) -> None:
        self._busy_until = 0.0

    async def take(self, requests: int, urgent: bool) -> None:
        """Wait for room for so many requests. `urgent` ones go at once, and hold the others back."""
        now = time.monotonic()
        until = max(self._busy_until, now) + requests / REQUESTS_PER_SECOND
        if urgent:
            self._busy_until = max(self._busy_until, min(until, now + _BURST_SECONDS + _MAX_YIELD_SECONDS))
            return
        wait = until - now - _BURST_SECONDS
        if wait > _MAX_WAIT_SECONDS:
            message = "More quotes are waiting than the mirror node's rate limit allows. Try again shortly."
            raise SwapgateError(Code.UPSTREAM_UNAVAILABLE, message)
        self._busy_until = until
        if wait > 0:
            await asyncio.sleep(wait)
