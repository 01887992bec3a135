"""Lets a look-up name a token by its symbol in the policy, which the router knows and discovery does not.

Discovery still decides. The policy is asked only about a name that no built-in or listed token has.
"""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal

from google.protobuf.message import Message

from swapgate.client import Client
from swapgate.core.addresses import is_address
from swapgate.core.errors import Code, SwapgateError
from swapgate.core.hedera import is_entity_id
from swapgate.core.names import fold
from swapgate.v1.discovery_pb2 import ResolveTokenRequest
from swapgate.v1.wallet_pb2 import GetLimitsRequest, GetLimitsResponse

Call = Callable[[Literal["router", "discovery"], str, Message], Awaitable[Any]]

ROUTER_SECONDS = 5


def policy_address(client: Client, chain: str, query: str) -> str:
    """The address of the policy's token that the query means, or else nothing. Raises AMBIGUOUS_TOKEN."""
    if not (request := _by_name(chain, query)):
        return ""
    try:
        client.discovery.ResolveToken(request)
    except SwapgateError as error:
        if error.code is Code.TOKEN_NOT_FOUND:
            for asked in (tries := [GetLimitsRequest(chain=chain)]):
                with _for_any_wallet(tries):
                    _allow(request, client.router.GetLimits(asked, timeout=ROUTER_SECONDS))
        elif error.code is Code.UPSTREAM_UNAVAILABLE:
            raise
    return client.discovery.ResolveToken(request).token.address if request.allowed else ""


async def policy_address_by(call: Call, chain: str, query: str) -> str:
    """The same, for a caller in an event loop."""
    if not (request := _by_name(chain, query)):
        return ""
    try:
        await call("discovery", "ResolveToken", request)
    except SwapgateError as error:
        if error.code is Code.TOKEN_NOT_FOUND:
            for asked in (tries := [GetLimitsRequest(chain=chain)]):
                with _for_any_wallet(tries):
                    _allow(request, await call("router", "GetLimits", asked))
        elif error.code is Code.UPSTREAM_UNAVAILABLE:
            raise
    return (await call("discovery", "ResolveToken", request)).token.address if request.allowed else ""


def _by_name(chain: str, query: str) -> ResolveTokenRequest | None:
    if not fold(query) or is_address(query) or is_entity_id(query):
        return None
    return ResolveTokenRequest(chain=chain, query=query, no_substring=True)


@contextmanager
def _for_any_wallet(tries: list[GetLimitsRequest]) -> Iterator[None]:
    """Wallets share the policy's tokens, so of several the first is tried next. Other failures pass."""
    try:
        yield
    except SwapgateError as error:
        if len(tries) == 1 and (wallets := error.facts.get("wallets")):
            tries.append(GetLimitsRequest(chain=tries[0].chain, wallet=wallets.partition(",")[0]))


def _allow(request: ResolveTokenRequest, limits: GetLimitsResponse) -> None:
    request.allowed.extend(token for token in limits.tokens if fold(token.symbol) == fold(request.query))
