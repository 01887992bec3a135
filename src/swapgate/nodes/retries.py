"""The one back-off for requests that are harmless to repeat."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

import stamina

T = TypeVar("T")


async def with_retries(
    work: Callable[[], Awaitable[T]],
    on: Callable[[BaseException], bool | float],
    attempts: int,
    seconds: float,
) -> T:
    """Repeat `work` while `on` says True of its error, or gives the seconds to wait first."""
    async for attempt in stamina.retry_context(
        on=on, attempts=attempts, timeout=seconds, wait_initial=0.1, wait_jitter=0.1
    ):
        with attempt:
            result = await work()
    return result
