"""What discovery knows of SaucerSwap: the paths that are worth quoting, and USD prices."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import grpc

from swapgate.core.addresses import NATIVE, Address
from swapgate.core.hedera_chains import HederaChain
from swapgate.core.tokens import Token
from swapgate.protocols import saucerswap
from swapgate.protocols.pools import Pool, Version
from swapgate.runtime.channels import Endpoint, open_channel
from swapgate.runtime.messages import read_token
from swapgate.runtime.statuses import from_rpc_error
from swapgate.v1 import discovery_pb2 as pb
from swapgate.v1.discovery_pb2_grpc import DiscoveryServiceStub
from swapgate_router.routing.route import RouteHop

SAUCERSWAP_VERSION: Version = 2

_TIMEOUT_SECONDS = 60
_RESTART_SECONDS = 1.5


@dataclass(frozen=True, slots=True)
class Candidates:
    """`usd_prices` are per display unit, for those of the two tokens and HBAR that have one."""

    paths: tuple[tuple[RouteHop, ...], ...]
    usd_prices: dict[Address, Fraction]


class PathFinder:
    def __init__(self, discovery: Endpoint) -> None:
        self._channel = open_channel(discovery)
        self._stub = DiscoveryServiceStub(self._channel)

    async def close(self) -> None:
        await self._channel.close()

    async def candidates(self, chain: HederaChain, sold: Token, bought: Token) -> Candidates:
        request = pb.ListPathsRequest(chain=chain.name, token_in=sold.address, token_out=bought.address)
        reply: pb.ListPathsResponse = await self._call(self._stub.ListPaths, request)
        prices = (
            (NATIVE, reply.native_price_usd),
            (sold.address, reply.token_in_price_usd),
            (bought.address, reply.token_out_price_usd),
        )
        return Candidates(
            tuple(tuple(_hop(chain, hop) for hop in path.hops) for path in reply.paths),
            {address: price for address, text in prices if (price := Fraction(text or 0))},
        )

    async def usd_price(self, chain: HederaChain, token: Token) -> Fraction | None:
        request = pb.FindTokenRequest(chain=chain.name, query=token.hedera_id or token.symbol)
        return Fraction((await self._call(self._stub.FindToken, request)).token.price_usd or 0) or None

    async def _call(self, method: Any, request: Any) -> Any:
        try:
            if self._channel.get_state() is not grpc.ChannelConnectivity.READY:
                # A discovery that is restarting gets a moment. If it is down, the call itself says so.
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._channel.channel_ready(), _RESTART_SECONDS)
            return await method(request, timeout=_TIMEOUT_SECONDS)
        except grpc.RpcError as error:
            raise from_rpc_error(error, "discovery service") from None


def in_calldata(chain: HederaChain, hops: Sequence[RouteHop]) -> saucerswap.Path:
    tokens = (hops[0].token_in, *(hop.token_out for hop in hops))
    return saucerswap.Path(tuple(_pooled(chain, t) for t in tokens), tuple(hop.pool.fee for hop in hops))


def _pooled(chain: HederaChain, token: Token) -> Address:
    return (chain.wrapped_native if token.is_native else token).address


def _hop(chain: HederaChain, message: pb.PathHop) -> RouteHop:
    sold, bought = read_token(message.token_in), read_token(message.token_out)
    token0, token1 = sorted((_pooled(chain, sold), _pooled(chain, bought)))
    return RouteHop(
        Pool(message.pool_address.lower(), SAUCERSWAP_VERSION, token0, token1, message.fee), sold, bought
    )
