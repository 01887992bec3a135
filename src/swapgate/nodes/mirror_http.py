"""A Hedera mirror node's REST API over several URLs, with time-outs, failover, back-off and paging."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, TypeVar
from urllib.parse import urlsplit

from pydantic import SecretStr
from pydantic_core import from_json

from swapgate.core.errors import Code, SwapgateError
from swapgate.nodes.activity import activity
from swapgate.nodes.declined_calls import DeclinedCalls
from swapgate.nodes.failover import Declined, Failover, NoAnswer, NodeEndpoint
from swapgate.nodes.jsonrpc import NodeError
from swapgate.nodes.rest import NoReply, RestClient, RestReply, TimedOut
from swapgate.protocols.abi import from_hex

T = TypeVar("T")

_ROOT = "/api/v1"
_MAX_PAGES = 100
_MAX_REPLY_BYTES = 20 << 20
_ANSWERS, _REFUSALS = (200, 206), (400, 404)
_EXPLAINED = (*_ANSWERS, *_REFUSALS, 429, 500, 501, 503)
_CALL = "/contracts/call"
_FILTERED = "Invalid request"  # the detail of a 429 from an operator's filter; throttling names its limit
_AT_ONCE = 8  # the public mirror node allows an address 50 requests a second
_MALFORMED = (ValueError, KeyError, IndexError, TypeError, AttributeError, ArithmeticError)


class MirrorRefusal(NodeError):
    """A mirror node's HTTP 400, which is also how a revert arrives.

    `statuses` has the call's status, then its children's.
    """

    def __init__(self, chain: str, what: str, reason: str, statuses: Sequence[str], data: bytes) -> None:
        super().__init__(f"{chain} mirror", what, 400, reason, data)
        self.statuses = tuple(statuses)

    @property
    def call_failed(self) -> bool:
        """Whether the call ran, and reverted or ran out of gas. Any other refusal says nothing of it."""
        return self.reverted or "INSUFFICIENT_GAS" in self.statuses


class CallNotRun(SwapgateError):
    """A contract call that no mirror node will run, which says nothing of whether it would revert.

    An operator filters it, the mirror node does not support it, or the service that runs calls is down.
    Other requests may still work. `reason` has each mirror node's words, fit to show.
    """

    def __init__(self, chain: str, reason: str) -> None:
        advice = "Add another provider's mirror node to the chain's mirror_urls."
        message = f"No {chain} mirror node would run a contract call ({reason}). {advice}"
        super().__init__(Code.UPSTREAM_UNAVAILABLE, message)
        self.reason = reason


class _CallsDown(NoAnswer):
    """HTTP 503 for a contract call. Calls have a service of their own, which can be down for hours."""


class MirrorEndpoint(NodeEndpoint):
    """One mirror node's URL. Requests whose answers must agree go to the same one."""

    def __init__(self, http: "MirrorHttp", url: SecretStr) -> None:
        super().__init__(url)
        self._http = http
        self._parts = urlsplit(self.url)
        self._declined = DeclinedCalls()

    async def get(self, path: str) -> Any:
        """The reply, or None where the mirror node has no such thing."""
        return await self._request("GET", path, None)

    async def post(self, path: str, body: Mapping[str, Any]) -> Any:
        if path != _CALL:
            return await self._request("POST", path, body)
        if reason := self._declined.reason(body):
            raise Declined(reason)
        try:
            reply = await self._request("POST", path, body)
        except Declined as declined:
            self._declined.add(body, str(declined))
            raise
        except MirrorRefusal:
            self._declined.ran(body)
            raise
        self._declined.ran(body)
        return reply

    async def pages(self, path: str, key: str) -> list[Any]:
        rows: list[Any] = []
        for number in range(_MAX_PAGES):
            if (page := await self.get(path)) is None and number == 0:
                return rows
            rows += page[key]
            if not (following := (page.get("links") or {}).get("next")):
                return rows
            parts = urlsplit(following)
            if parts.netloc not in ("", self._parts.netloc) or _ROOT not in parts.path:
                raise NoAnswer("its next page is on another host")
            path = f"{parts.path.partition(_ROOT)[2]}?{parts.query}"
        raise NoAnswer(f"it has more than {_MAX_PAGES} pages")

    async def _request(self, method: str, path: str, body: Mapping[str, Any] | None) -> Any:
        path, _, query = path.partition("?")
        url = self._parts._replace(
            path=self._parts.path.rstrip("/").removesuffix(_ROOT) + _ROOT + path,
            query="&".join(filter(None, (self._parts.query, query))),
        ).geturl()
        http = self._http
        activity(http.chain).requests += 1
        try:
            async with http.slots:
                await http.keep_rate()
                got = await http.client.request(method, url, body=body, read_if=_EXPLAINED)
        except TimedOut:
            raise NoAnswer(f"no reply in {http.timeout:g} s") from None
        except NoReply as error:
            raise NoAnswer(f"connection failed, {error}") from None
        if got.body is None:
            raise NoAnswer(f"it sent more than {_MAX_REPLY_BYTES >> 20} MB")
        if got.status in _ANSWERS:
            return dict(from_json(got.body))
        if got.status not in _REFUSALS:
            raise self._failure(got, path)
        try:
            messages = from_json(got.body)["_status"]["messages"]
        except _MALFORMED:
            # A proxy's 404 must never be taken to mean that a transaction did not happen.
            raise NoAnswer(f"HTTP {got.status} from something that is no mirror node") from None
        if got.status == 404 and method == "GET":
            return None
        statuses = [self.scrub(each.get("message") or "") for each in messages]
        reason = self.scrub(", ".join(filter(None, (*statuses, messages[0].get("detail")))))
        raise MirrorRefusal(http.chain, path, reason, statuses, from_hex(messages[0].get("data") or ""))

    def _failure(self, got: RestReply, path: str) -> NoAnswer:
        plain = NoAnswer.from_status(got.status, got.headers)
        try:
            first = from_json(got.body or b"")["_status"]["messages"][0]
            words = [each for each in (first.get("message"), first.get("detail")) if each]
            reason = self.scrub(", ".join((str(plain), *words)))
        except _MALFORMED:
            words, reason = [], str(plain)
        if path == _CALL:
            if got.status == 429 and _FILTERED in words:
                return Declined(f"its operator filters this call: {reason}")
            if got.status == 501:
                return Declined(f"it does not support this call: {reason}")
            if got.status == 503:
                return _CallsDown(reason, plain.retry_after)
        return NoAnswer(reason, plain.retry_after)


class MirrorHttp:
    """The REST client that fails over among one network's mirror nodes."""

    def __init__(self, chain: str, urls: Sequence[SecretStr], timeout: float) -> None:
        self.chain = chain
        self.timeout = timeout
        self._sent_at: deque[float] = deque()
        self.slots = asyncio.Semaphore(_AT_ONCE)
        self.links = [MirrorEndpoint(self, url) for url in urls]
        self._failover = Failover(chain, self.links, timeout)
        self.pass_over = self._failover.pass_over
        self.client = RestClient(timeout, _MAX_REPLY_BYTES)

    def limit_rate(self, requests_a_second: int) -> None:
        self._sent_at = deque([-math.inf] * requests_a_second, requests_a_second)

    async def keep_rate(self) -> None:
        """Wait until a second has passed since the oldest of the requests that one second may hold."""
        if self._sent_at:
            now = time.monotonic()
            self._sent_at.append(turn := max(now, self._sent_at[0] + 1))
            if turn > now:
                await asyncio.sleep(turn - now)

    async def close(self) -> None:
        await self.client.close()

    async def ask(self, work: Callable[[MirrorEndpoint], Awaitable[T]]) -> T:
        """Run `work` on each link in turn. Raises MirrorRefusal, CallNotRun or UPSTREAM_UNAVAILABLE."""

        async def checked(link: MirrorEndpoint) -> T:
            try:
                return await work(link)
            except _MALFORMED:
                raise NoAnswer("its answer was empty or malformed") from None

        try:
            return await self._failover.ask(checked)
        except NoAnswer as last:
            if any(isinstance(cause, Declined | _CallsDown) for cause in last.causes):
                raise CallNotRun(self.chain, str(last)) from None
            message = f"No {self.chain} mirror node answered ({last}). Check the chain's mirror_urls."
            raise SwapgateError(Code.UPSTREAM_UNAVAILABLE, message) from None
