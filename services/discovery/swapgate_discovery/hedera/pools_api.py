"""SaucerSwap's pool lists, fetched only when a caller needs them, because the quota is monthly."""

import asyncio
import hashlib
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from fractions import Fraction

import structlog

from swapgate.core.addresses import Address
from swapgate.core.errors import Code, SwapgateError
from swapgate.core.hedera_chains import HederaChain
from swapgate.nodes.rest import NoReply, RestClient
from swapgate_discovery.cache import Cache
from swapgate_discovery.hedera.pool_list import PoolList, parse_pool_list

log = structlog.get_logger()

_MAX_BYTES = 20 << 20
_PATIENCE_SECONDS = 3
_MOST_PERIODS_BETWEEN_TRIES = 20
_PERIODS_FOR_V1 = 20  # its list is 2 MB
_LONGEST_HOLD_SECONDS = 32 * 86_400


class PoolsApi:
    """The client of SaucerSwap's API, with its two lists and their one quota. Without a key it has none."""

    def __init__(self, chain: HederaChain, cache: Cache) -> None:
        quota = _Quota()
        self.v2 = ApiList(chain, cache, quota, 2, is_used=True)
        self.v1 = ApiList(chain, cache, quota, 1, is_used=bool(chain.v1_factory))

    async def refresh(self, *, patient: bool) -> None:
        """V2's first, so that a wrong key costs one request. Only the `patient` wait for a newer V1 list."""
        await self.v2.refresh()
        if patient or not self.v1.last:
            await self.v1.refresh(may_fetch=not self.v2.problem)

    def prices(self, *, stale: bool) -> dict[Address, Fraction]:
        """USD for one base unit, from the lists that are `stale`, or else from those that are not."""
        lists = (each.last for each in (self.v1, self.v2) if each.stale == stale)
        return {token: price for each in lists if each for token, price in each.prices.items()}

    def deep_pairs(self) -> list[tuple[Address, Address]]:
        return [*self.v1.last.deep_pairs] if self.v1.last else []

    def close(self) -> None:
        self.v2.close()
        self.v1.close()


@dataclass(slots=True)
class _Quota:
    """A key's allowance of requests. None may be sent before the Unix time `held_until`."""

    held_until: float = 0.0


class ApiList:
    """One version's pool list. `last` is the last good one, which is kept across restarts."""

    def __init__(
        self, chain: HederaChain, cache: Cache, quota: _Quota, version: int, *, is_used: bool
    ) -> None:
        url, key = (
            each.get_secret_value() if each else ""
            for each in (chain.saucerswap_api_url, chain.saucerswap_api_key)
        )
        self._chain = chain
        self._version = version
        self._is_used = is_used and bool(url and key)
        self._url = url.rstrip("/") + ("/v2/pools" if version == 2 else "/pools")
        self._key = key
        self._cache = cache
        self._quota = quota
        self._seconds = chain.pools_cache_seconds * (1 if version == 2 else _PERIODS_FOR_V1)
        self._list_note = f"saucerswap/{'pools' if version == 2 else 'pairs'}/{chain.chain_id}/{_digest(url)}"
        # A quota belongs to a key, so a new key is tried at once.
        self._hold_note = f"saucerswap/hold/{_digest(f'{url} {key}')}"
        self.last: PoolList | None = None
        self._fetched_at = 0.0
        self._failure = ""
        self._periods = 1
        self._due = 0.0
        self._impatient_at = 0.0
        self._restored = False
        self._task: asyncio.Task[None] | None = None

    @property
    def stale(self) -> bool:
        return bool(self.last and self._failure)

    @property
    def problem(self) -> SwapgateError | None:
        """Why the list is stale, or missing."""
        if not self._failure:
            return None
        message = f"SaucerSwap's API for {self._chain.name} {self._failure}."
        if self.last:
            message += f" Its list is that of {_date(self._fetched_at)}."
        return SwapgateError(Code.UPSTREAM_UNAVAILABLE, message)

    async def refresh(self, *, may_fetch: bool = True) -> None:
        """With an older list to serve, a slow fetch is waited for only briefly."""
        if self._is_used and not may_fetch:
            await self._restore()
            if self.last and time.monotonic() >= self._due:
                self._failure = self._failure or "was not asked for V1's list"
        elif self._is_used and (not self._restored or time.monotonic() >= self._due):
            if self._task is None or self._task.done():
                self._task = asyncio.create_task(self._refresh())
                self._impatient_at = time.monotonic() + _PATIENCE_SECONDS
            task = self._task
            await asyncio.wait([task], timeout=max(self._impatient_at - time.monotonic(), 0))
            if task.done() or self.last is None:
                await asyncio.shield(task)
            else:
                self._failure = self._failure or "is slow to answer"

    def close(self) -> None:
        if self._task:
            self._task.cancel()

    async def _refresh(self) -> None:
        await self._restore()
        if time.monotonic() < self._due:
            return
        if time.time() < self._quota.held_until:
            self._failure = self._held()
            return
        period = self._chain.pools_cache_seconds
        try:
            data = await self._download()
            fetched = await asyncio.to_thread(parse_pool_list, data, self._chain, self._version)
        except ValueError as error:
            self._failure = str(error)
            self._due = time.monotonic() + period * self._periods
            self._periods = min(self._periods * 2, _MOST_PERIODS_BETWEEN_TRIES)
            log.warning("pool list not fetched", chain=self._chain.name, reason=self._failure)
            return
        await self._cache.put({self._list_note: data.decode()})
        self.last, self._fetched_at, self._failure, self._periods = fetched, time.time(), "", 1
        self._due = time.monotonic() + self._seconds

    async def _restore(self) -> None:
        if self._restored:
            return
        notes = await self._cache.notes([self._list_note, self._hold_note])
        if hold := notes.get(self._hold_note):
            self._quota.held_until = hold.value
        if note := notes.get(self._list_note):
            with suppress(ValueError):
                self.last = await asyncio.to_thread(
                    parse_pool_list, note.value.encode(), self._chain, self._version
                )
                self._fetched_at = note.written_at
                self._due = time.monotonic() + self._seconds - note.age
        self._restored = True

    async def _download(self) -> bytes:
        """Raises ValueError, which does not repeat the reply: that may hold the key."""
        try:
            async with RestClient(self._chain.request_timeout_seconds, _MAX_BYTES) as client:
                reply = await client.request(
                    "GET", self._url, headers={"x-api-key": self._key}, read_if=[200]
                )
        except NoReply as error:
            raise ValueError(f"did not answer ({error})") from None
        if until := _hold(reply.status, reply.headers):
            self._quota.held_until = until
            await self._cache.put({self._hold_note: until})
        if reply.status != 200:
            advice = ": check saucerswap_api_key" * (reply.status in (401, 403))
            raise ValueError(self._held() if until else f"answered HTTP {reply.status}{advice}")
        if reply.body is None:
            raise ValueError(f"sent more than {_MAX_BYTES >> 20} MB")
        return reply.body

    def _held(self) -> str:
        return f"has no quota left for this key until {_date(self._quota.held_until)}"


def _hold(status: int, headers: Mapping[str, str]) -> float | None:
    """The time before which no request may be sent. The API counts those past the quota as overage."""

    def number(name: str) -> int | None:
        with suppress(ValueError):
            return int(headers.get(name, "")[:20])
        return None

    now, remaining, seconds = time.time(), number("x-ratelimit-remaining"), 0.0
    if remaining is not None and remaining <= 0:
        seconds = (number("x-ratelimit-reset") or 0) / 1000 - now
    if status == 429:
        seconds = max(seconds, number("retry-after") or 0)
    return now + min(seconds, _LONGEST_HOLD_SECONDS) if seconds > 0 else None


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _date(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M:%S} UTC"
