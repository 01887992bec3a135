"""The router's channel to discovery: resolved tokens, and a mirror for each chain that is in use."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import grpc

from swapgate.core.chains import Chain
from swapgate.core.errors import Code, SwapgateError
from swapgate.core.substring_match import SubstringMatch
from swapgate.core.tokens import Token
from swapgate.nodes.memo import Memo
from swapgate.runtime.channels import Endpoint, open_channel
from swapgate.runtime.messages import read_token
from swapgate.runtime.statuses import from_rpc_error
from swapgate.v1.discovery_pb2 import ResolveTokenRequest
from swapgate.v1.discovery_pb2_grpc import DiscoveryServiceStub
from swapgate_router.routing.mirror import PoolMirror, Reply, outcome
from swapgate_router.routing.order_flow import OrderFlow
from swapgate_router.routing.route import AnyChain

CATCH_UP_SECONDS = 5.0
"""How long, beyond two blocks' time, quotes wait for a block. After that the chain was evidently rewound."""

_CONNECT_SECONDS = 1.5
_PASS_OVER_SECONDS = 2.0  # the relay's health check of a frozen discovery
_ANSWER_SECONDS = 60.0
_TOKEN_SECONDS = 60.0
_MAX_TOKENS = 4096

Resolved = tuple[Token, SubstringMatch | None]


@dataclass(slots=True)
class _Wanted:
    """A block that quotes must see, and the request for it that is out on `mirror`."""

    number: int
    until: float
    mirror: PoolMirror | None = None
    reply: Reply | None = None


class DiscoveryLink:
    """The connection to discovery, with the tokens and pool state that came by it."""

    def __init__(self, discovery: Endpoint, order_flow: bool = False) -> None:
        self._order_flow = order_flow
        self._channel, self._spares = open_channel(discovery), discovery.address.count(",")
        self.stub = DiscoveryServiceStub(self._channel)
        self._tokens: Memo[Resolved] = Memo(_MAX_TOKENS, _TOKEN_SECONDS)
        self._mirrors: dict[str, PoolMirror] = {}
        self._wanted: dict[str, _Wanted] = {}

    async def close(self) -> None:
        for mirror in self._mirrors.values():
            mirror.close()
            await asyncio.wait(mirror.tasks)
        await self._channel.close()

    async def ask(self, method: Any, request: Any, choose_anew: bool = False) -> Any:
        await self._connect(choose_anew)
        try:
            return await method(request, timeout=_ANSWER_SECONDS)
        except grpc.RpcError as error:
            raise from_rpc_error(error, "discovery service") from None

    async def resolve(self, chain: AnyChain, query: str, *, substrings: bool) -> Resolved:
        key = (chain.name, query, substrings)
        if known := self._tokens.peek(key):
            return known
        request = ResolveTokenRequest(chain=chain.name, query=query, no_substring=not substrings)
        reply = await self.ask(self.stub.ResolveToken, request, choose_anew=True)
        token = read_token(reply.token)
        resolved = token, SubstringMatch(chain.name, query, (token,)) if reply.by_substring else None
        self._tokens.put(key, resolved)
        return resolved

    async def mirror(self, chain: Chain) -> PoolMirror:
        """The chain's mirror. After a stream has ended, a new one starts from nothing."""
        if not self._live(chain):
            await self._connect(choose_anew=True)
        if not (mirror := self._live(chain)):
            mirror = PoolMirror(chain, self._channel, self._order_flow, has_spare=self._spares > 0)
            self._mirrors[chain.name] = mirror
        return mirror

    def flows(self, chain: AnyChain) -> Mapping[str, OrderFlow]:
        return mirror.flows if (mirror := self._live(chain)) else {}

    def require_block(self, chain: Chain, number: int) -> None:
        now, earlier = time.monotonic(), self._wanted.get(chain.name)
        if earlier and earlier.until > now and not _met(earlier):
            number = max(number, earlier.number)
        wanted = self._wanted[chain.name] = _Wanted(number, now + 2 * chain.block_seconds + CATCH_UP_SECONDS)
        # Even a mirror at that height must look again: after a reorg, it may hold another block there.
        if mirror := self._live(chain):
            wanted.mirror, wanted.reply = mirror, mirror.catch_up(number)

    async def make_current(self, mirror: PoolMirror) -> None:
        """Return once the mirror has seen the required block and is fresh, or raise why it is not."""
        if wanted := self._wanted.get(mirror.chain.name):
            await self._reach(mirror, wanted)
        await mirror.outwait_silence()
        mirror.require_fresh()

    async def _reach(self, mirror: PoolMirror, wanted: _Wanted) -> None:
        name, left = mirror.chain.name, wanted.until - time.monotonic()
        if left > 0:
            if wanted.mirror is not mirror or not wanted.reply or (wanted.reply.done() and not _met(wanted)):
                wanted.mirror, wanted.reply = mirror, mirror.catch_up(wanted.number)
            reply = wanted.reply
            if not reply.done():
                await asyncio.wait([reply], timeout=left)
            if not reply.done():
                message = (
                    f"The {name} node has not reached block {wanted.number}, with the last swap. Try again."
                )
                raise SwapgateError(Code.STALE_MARKET_DATA, message)
            await outcome(reply)
        if self._wanted.get(name) is wanted:
            del self._wanted[name]

    def _live(self, chain: AnyChain) -> PoolMirror | None:
        mirror = self._mirrors.get(chain.name)
        return mirror if mirror and not mirror.failure else None

    async def _connect(self, choose_anew: bool) -> None:
        """Give a discovery that has just restarted a moment. If it is down, the call itself then says so.

        A frozen one still looks connected, so where there are several, the relay can `choose_anew`.
        """
        if (choose_anew and self._spares) or self._channel.get_state() != grpc.ChannelConnectivity.READY:
            with suppress(TimeoutError):
                async with asyncio.timeout(_CONNECT_SECONDS + self._spares * _PASS_OVER_SECONDS):
                    await self._channel.channel_ready()


def _met(wanted: _Wanted) -> bool:
    return bool(wanted.reply and wanted.reply.done() and not wanted.reply.result().error_code)
