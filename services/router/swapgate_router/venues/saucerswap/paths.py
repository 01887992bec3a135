"""What discovery knows of SaucerSwap: the paths that are worth quoting, and USD prices."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

from swapgate.core.addresses import NATIVE, Address
from swapgate.core.hedera_chains import HederaChain
from swapgate.core.tokens import Token
from swapgate.protocols import saucerswap
from swapgate.protocols.pools import Pool, Version
from swapgate.runtime.messages import read_token
from swapgate.v1 import discovery_pb2 as pb
from swapgate_router.routing.discovery_link import DiscoveryLink
from swapgate_router.routing.route import RouteHop

SAUCERSWAP_VERSION: Version = 2


@dataclass(frozen=True, slots=True)
class Candidates:
    """The paths to quote, and USD prices per display unit for those of its tokens and HBAR that have one."""

    paths: tuple[tuple[RouteHop, ...], ...]
    usd_prices: dict[Address, Fraction]


async def find_candidates(
    discovery: DiscoveryLink, chain: HederaChain, sold: Token, bought: Token
) -> Candidates:
    request = pb.ListPathsRequest(chain=chain.name, token_in=sold.address, token_out=bought.address)
    reply: pb.ListPathsResponse = await discovery.ask(discovery.stub.ListPaths, request)
    prices = (
        (NATIVE, reply.native_price_usd),
        (sold.address, reply.token_in_price_usd),
        (bought.address, reply.token_out_price_usd),
    )
    return Candidates(
        tuple(tuple(_hop(chain, hop) for hop in path.hops) for path in reply.paths),
        {address: price for address, text in prices if (price := Fraction(text or 0))},
    )


async def read_usd_price(discovery: DiscoveryLink, chain: HederaChain, token: Token) -> Fraction | None:
    request = pb.FindTokenRequest(chain=chain.name, query=token.hedera_id or token.symbol)
    return Fraction((await discovery.ask(discovery.stub.FindToken, request)).token.price_usd or 0) or None


def in_calldata(chain: HederaChain, hops: Sequence[RouteHop]) -> saucerswap.Path:
    tokens = (hops[0].token_in, *(hop.token_out for hop in hops))
    return saucerswap.Path(tuple(_pooled(chain, t) for t in tokens), tuple(hop.pool.fee for hop in hops))


def _pooled(chain: HederaChain, token: Token) -> Address:
    return (chain.wrapped_native if token.is_native else token).address


def _hop(chain: HederaChain, message: pb.PathHop) -> RouteHop:
    sold, bought = read_token(message.token_in), read_token(message.token_out)
    token0, token1 = sorted((_pooled(chain, sold), _pooled(chain, bought)))
    pool = Pool(message.pool_address.lower(), SAUCERSWAP_VERSION, token0, token1, message.fee)
    return RouteHop(pool, sold, bought)
