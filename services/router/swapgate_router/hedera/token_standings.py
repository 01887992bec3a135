"""Whether a token can be swapped at all, and whether it can pass through SaucerSwap V2's router.

A swap reads this anew. A quote goes by what was read last, since it seldom changes.
"""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

from swapgate.core.errors import Code, SwapgateError
from swapgate.core.hedera import EntityId
from swapgate.core.tokens import Token
from swapgate.nodes.memo import Memo
from swapgate.nodes.mirror_node import MirrorNode
from swapgate.nodes.mirror_records import TokenInfo
from swapgate_router.hedera.token_rules import holding_fault, named, token_fault

PATIENCE_SECONDS = 1
"""How long a quote waits to learn of a token for the first time, or to learn that its refusal still holds."""

_GOOD_SECONDS = 600
_RETRY_SECONDS = 10


@dataclass(frozen=True, slots=True)
class Standing:
    """The `fault` that stops a token, if any, at a monotonic time. It `is_known` once a read has worked."""

    fault: SwapgateError | None
    at: float
    is_known: bool = True


_Key = tuple[str, str]
_Read = Callable[[], Awaitable[SwapgateError | None]]


class TokenStandings:
    """The standings of one network's tokens. Only a read that is made `afresh` can fail."""

    def __init__(self, mirror: MirrorNode, rules: Callable[[Token], Awaitable[TokenInfo | None]]) -> None:
        self._mirror, self._rules = mirror, rules
        self._known = Memo[Standing](seconds=math.inf)
        self._reading: dict[_Key, tuple[asyncio.Task[None], float]] = {}

    def close(self) -> None:
        for task, _ in self._reading.values():
            task.cancel()

    async def of(self, token: Token, *, afresh: bool, is_end: bool = False) -> Standing:
        """The fault of a trade's own token refuses its quote, so it is not believed for long."""

        async def read() -> SwapgateError | None:
            return token_fault(token, await self._rules(token))

        return await self._standing((token.hedera_id, ""), read, afresh, doubts_faults=is_end)

    async def in_router(self, token: Token, *, afresh: bool) -> Standing:
        """V2's router holds a path's middle token between two pools."""
        router = self._mirror.chain.contracts.router

        async def read() -> SwapgateError | None:
            if holding := await self._mirror.holding(router, EntityId(token.hedera_id)):
                return holding_fault(token, router, holding)
            message = f"SaucerSwap V2's router has not associated {named(token)}, so it cannot pass it on."
            return SwapgateError(Code.SAFETY_SIMULATION_FAILED, message)

        return await self._standing((token.hedera_id, router), read, afresh, doubts_faults=False)

    async def _standing(self, key: _Key, read: _Read, afresh: bool, doubts_faults: bool) -> Standing:
        if afresh:
            self._known.put(key, standing := Standing(await read(), time.monotonic()))
            return standing
        known, now = self._known.peek(key), time.monotonic()
        is_doubted = known is None or bool(known.fault and doubts_faults)
        if known and now - known.at < (
            _GOOD_SECONDS if known.is_known and not is_doubted else _RETRY_SECONDS
        ):
            return known
        if key not in self._reading:
            self._reading[key] = asyncio.create_task(self._learn(key, read)), now + PATIENCE_SECONDS
            self._reading[key][0].add_done_callback(partial(self._reading.pop, key))
        task, until = self._reading[key]
        if is_doubted and now < until:
            await asyncio.wait([task], timeout=until - now)
        return self._known.peek(key) or Standing(None, now, is_known=False)

    async def _learn(self, key: _Key, read: _Read) -> None:
        try:
            self._known.put(key, Standing(await read(), time.monotonic()))
        except SwapgateError:
            if not ((known := self._known.peek(key)) and known.is_known):
                self._known.put(key, Standing(None, time.monotonic(), is_known=False))
