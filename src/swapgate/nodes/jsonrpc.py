"""JSON-RPC over several endpoints, with time-outs, a chain-id check and a daily budget."""

import asyncio
import re
from collections.abc import Sequence
from typing import Any

import aiohttp
from pydantic import SecretStr
from pydantic_core import from_json

from swapgate.core.errors import Code, SwapgateError
from swapgate.nodes.activity import activity
from swapgate.nodes.budget import RequestBudget
from swapgate.nodes.failover import Failover, NoAnswer, NodeEndpoint

_REVERT_CODES = (3, -32015)  # the second is Nethermind's "VM execution error"
_PUBLIC_READS = ("eth_call", "eth_getBlockByNumber", "eth_maxPriorityFeePerGas")
_THROTTLED = re.compile(
    r"rate.?limit|too many requests|request (rate|count|limit)|compute units|capacity|quota|api.?key", re.I
)
# Behind a load balancer, one node may not yet have the block that another has just named.
_BEHIND = re.compile(r"header (for hash )?not found|unknown block|block not found", re.I)
_OUT_OF_GAS = re.compile(r"out ?of ?gas|OOG\b", re.I)  # revm has MemoryOOG and the like


class NodeError(SwapgateError):
    """An error that a node answered to a request which it understood. `data` is a revert's payload."""

    def __init__(self, chain: str, method: str, rpc_code: int, reason: str, data: bytes) -> None:
        super().__init__(Code.UPSTREAM_UNAVAILABLE, f"The {chain} node refused {method}: {reason}")
        self.rpc_code = rpc_code
        self.reason = reason
        self.data = data

    @property
    def ran_out_of_gas(self) -> bool:
        return bool(_OUT_OF_GAS.search(self.reason))

    @property
    def reverted(self) -> bool:
        return self.rpc_code in _REVERT_CODES or bool(self.data) or "revert" in self.reason.lower()


class _Node(NodeEndpoint):
    """A JSON-RPC endpoint, and whether its chain id has been checked."""

    verified = False
    check: asyncio.Task[NoAnswer | None] | None = None


class JsonRpc:
    """A JSON-RPC client that fails over among one chain's endpoints."""

    def __init__(
        self,
        chain: str,
        chain_id: int,
        urls: Sequence[SecretStr],
        timeout: float,
        budget: RequestBudget | None = None,
    ) -> None:
        self._chain = chain
        self._chain_id = chain_id
        self._failover = Failover(chain, [_Node(url) for url in urls], timeout)
        self._timeout = timeout
        self._session: aiohttp.ClientSession | None = None
        self._budget = budget
        self.pass_over = self._failover.pass_over
        self.requests_sent = 0

    async def close(self) -> None:
        for endpoint in self._failover.endpoints:
            if endpoint.check:
                endpoint.check.cancel()
        if self._session:
            await self._session.close()

    async def request(self, method: str, *params: Any) -> Any:
        """Return the result. Raises NodeError, or UPSTREAM_UNAVAILABLE when no endpoint answers."""
        try:
            return await self._failover.ask(lambda endpoint: self._ask(endpoint, method, params))
        except NoAnswer as last:
            message = f"No {self._chain} endpoint answered {method} ({last}). Check the chain's rpc_urls."
            if last.retry_after is None:
                message = (
                    f"Every {self._chain} endpoint has had its requests for today (UTC). "
                    f"Wait, raise chains.{self._chain}.daily_request_budget, or add an endpoint."
                )
            raise SwapgateError(Code.UPSTREAM_UNAVAILABLE, message) from None

    async def _ask(self, endpoint: _Node, method: str, params: Sequence[Any]) -> Any:
        if endpoint.verified or method not in _PUBLIC_READS:
            await self._verify(endpoint)
            return await self._post(endpoint, method, params)
        # A read need not wait for the check, so long as its answer does.
        outcomes = await asyncio.gather(
            self._verify(endpoint), self._post(endpoint, method, params), return_exceptions=True
        )
        for outcome in outcomes:
            if isinstance(outcome, BaseException):
                raise outcome
        return outcomes[1]

    async def _verify(self, endpoint: _Node) -> None:
        if endpoint.verified:
            return
        if endpoint.check is None or endpoint.check.done():
            endpoint.check = asyncio.create_task(self._check_chain_id(endpoint))
        if failure := await asyncio.shield(endpoint.check):
            raise failure

    async def _check_chain_id(self, endpoint: _Node) -> NoAnswer | None:
        try:
            found = int(await self._post(endpoint, "eth_chainId", ()), 16)
        except NoAnswer as failure:
            return failure
        except (NodeError, TypeError, ValueError):
            return NoAnswer("it does not tell its chain id")
        if found != self._chain_id:
            return NoAnswer(f"it serves chain id {found}, not {self._chain_id}")
        endpoint.verified = True
        return None

    async def _post(self, endpoint: _Node, method: str, params: Sequence[Any]) -> Any:
        if self._budget and not self._budget.spend(endpoint.digest):
            raise NoAnswer("its daily_request_budget is spent", retry_after=None)
        if self._session is None:
            self._session = aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=self._timeout))
        self.requests_sent += 1
        activity(self._chain).requests += 1
        request = {"jsonrpc": "2.0", "id": self.requests_sent, "method": method, "params": params}
        try:
            async with self._session.post(endpoint.url, json=request, allow_redirects=False) as response:
                body = await response.read()
        except TimeoutError:
            raise NoAnswer(f"no reply in {self._timeout:g} s") from None
        except (aiohttp.ClientError, ValueError) as error:
            endpoint.verified = False  # what answers there next may be another node
            raise NoAnswer(f"connection failed, {type(error).__name__}") from None
        if response.status == 413:
            raise NodeError(self._chain, method, 413, "the request or its reply is too large", b"")
        if response.status in (401, 402, 429) or response.status > 500:
            raise NoAnswer.from_status(response.status, response.headers)
        return self._read_reply(endpoint, method, response.status, body)

    def _read_reply(self, endpoint: _Node, method: str, status: int, body: bytes) -> Any:
        # Providers send JSON-RPC errors with 4xx and 500 statuses too, so the body decides.
        try:
            # py_ecc raises the recursion limit so far that deep nesting would crash json.loads.
            reply = from_json(body)
            if not (error := reply.get("error")):
                return reply["result"]
            code, reason = int(error.get("code", 0)), endpoint.scrub(str(error.get("message", "")))
        except (ValueError, KeyError, AttributeError, TypeError):
            raise NoAnswer(f"HTTP {status} with no JSON-RPC reply") from None
        payload = re.search(r"0x((?:[0-9a-fA-F]{2})+)\b", str(error.get("data")))
        is_call = method in ("eth_call", "eth_estimateGas")
        data = bytes.fromhex(payload[1]) if payload and is_call else b""
        refusal = NodeError(self._chain, method, code, reason, data)
        if refusal.reverted or refusal.ran_out_of_gas:
            raise refusal
        if status == 500 or code == 429 or _THROTTLED.search(reason) or (is_call and _BEHIND.search(reason)):
            raise NoAnswer(reason)
        raise refusal
