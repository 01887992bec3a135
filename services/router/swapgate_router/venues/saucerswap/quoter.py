"""SaucerSwap V2 quotes: the best of discovery's paths, each priced by the quoter contract."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from math import prod

from swapgate.core.addresses import NATIVE, Address
from swapgate.core.amounts import format_amount
from swapgate.core.errors import Code, SwapgateError
from swapgate.core.hedera import MAX_INT64, require_int64
from swapgate.core.hedera_chains import HederaChain
from swapgate.core.tokens import Token
from swapgate.nodes.concurrency import all_of
from swapgate.nodes.memo import Memo
from swapgate.nodes.mirror_http import MirrorRefusal
from swapgate.nodes.mirror_node import MirrorNode
from swapgate.nodes.mirror_records import Head
from swapgate.protocols import saucerswap, v3_pool
from swapgate.protocols.abi import Function
from swapgate.protocols.pools import Pool, Version
from swapgate.protocols.swap_math import PIPS
from swapgate.runtime.messages import read_token
from swapgate.v1 import discovery_pb2 as pb
from swapgate_router.hedera import costs
from swapgate_router.hedera.network import HederaClient
from swapgate_router.hedera.token_rules import token_fault
from swapgate_router.routing.discovery_link import DiscoveryLink
from swapgate_router.routing.route import Quote, RouteHop, RouteLeg, RouteType, Trade

_NOTHING_TO_SWAP = Function("Error(string)").encode("AS")

# The mirror node throttles by the gas that calls ask for, and its default is 15 million.
_QUOTE_GAS = 5_000_000
_LOOK_GAS = 100_000
SAUCERSWAP_VERSION: Version = 2


@dataclass(frozen=True, slots=True)
class Candidates:
    """The paths to quote, and USD prices per display unit for those of its tokens and HBAR that have one."""

    paths: tuple[tuple[RouteHop, ...], ...]
    usd_prices: dict[Address, Fraction]


@dataclass(frozen=True, slots=True)
class _Priced:
    leg: RouteLeg
    gas: int


class SaucerSwapQuoter:
    """Quotes on one Hedera network."""

    def __init__(self, network: HederaClient, discovery: DiscoveryLink) -> None:
        self._network, self._discovery = network, discovery
        self._quotes = Memo[Quote[HederaChain]]()
        self._pools = Memo[Address](seconds=24 * 3600)

    async def quote(self, trade: Trade[HederaChain], urgent: bool) -> Quote[HederaChain]:
        """Callers who ask the same at the same time share the work. An `urgent` quote waits for no other."""
        if SAUCERSWAP_VERSION not in trade.versions:
            message = "routing_preference: on Hedera, Swapgate trades on SaucerSwap V2 only. Use AUTO or V2."
            raise SwapgateError(Code.ROUTING_ERROR, message)
        require_int64(trade.amount, "The amount")
        asked = trade.token_in, trade.token_out, trade.amount, trade.exact_in, trade.slippage_bps
        key = asked, urgent, self._network.own_until_ns
        shared = await self._quotes.get(key, partial(self._quote, trade, urgent))
        return replace(shared, id=secrets.token_hex(16), trade=trade)

    async def watch(self, trade: Trade[HederaChain]) -> AsyncIterator[Quote[HederaChain]]:
        """Quote again for each new block, and yield whenever the amounts or pools have changed."""
        last = None
        while True:
            quote = await self.quote(trade, urgent=False)
            if last != (last := quote.legs):
                yield quote
            while True:
                await asyncio.sleep(self._network.chain.poll_seconds)
                if (await self._network.current_head()).number != quote.block_number:
                    break

    async def _quote(self, trade: Trade[HederaChain], urgent: bool) -> Quote[HederaChain]:
        network = self._network
        for token in (trade.token_in, trade.token_out):
            if not token.is_native and (fault := token_fault(token, await network.rules(token))):
                raise fault
        candidates = await _find_candidates(self._discovery, network.chain, trade.token_in, trade.token_out)
        paths = await self._passable(candidates.paths)
        await network.rate_limiter.take(len(paths) + 2, urgent)
        return await network.read_current(partial(self._best, trade, candidates, paths))

    async def _best(
        self,
        trade: Trade[HederaChain],
        candidates: Candidates,
        paths: Sequence[tuple[RouteHop, ...]],
        mirror: MirrorNode,
        head: Head,
    ) -> Quote[HederaChain]:
        fees, answers = await asyncio.gather(
            self._network.fees(), all_of(*(self._price(mirror, trade, hops) for hops in paths))
        )
        filled = [answer for answer in answers if isinstance(answer, _Priced)]
        if not filled:
            raise _no_fill(trade, Code.AMOUNT_TOO_SMALL in answers)
        usd = candidates.usd_prices
        best = max(
            filled, key=lambda p: trade.net(p.leg.amount_in, p.leg.amount_out, p.gas * fees.gas_price, usd)
        )
        hops, prices = zip(*await all_of(*(self._look_at(mirror, hop) for hop in best.leg.hops)), strict=True)

        leg, mid_price = replace(best.leg, hops=hops), prod(prices, start=Fraction(1))
        after_fees = mid_price * prod(1 - Fraction(hop.pool.fee, PIPS) for hop in hops)
        return Quote(
            trade=trade,
            routing=RouteType.CLASSIC,
            legs=(leg,),
            amount_in=leg.amount_in,
            amount_out=leg.amount_out,
            limit=min(MAX_INT64, trade.limit(leg.amount_in, leg.amount_out)),
            mid_price=mid_price,
            price_impact=max(Fraction(), 1 - leg.amount_out / (leg.amount_in * after_fees)),
            gas=best.gas,
            gas_cost=best.gas * fees.gas_price,
            usd_prices={NATIVE: fees.usd_per_hbar} | candidates.usd_prices,
            block_number=head.number,
            block_age=max(time.time() - head.timestamp, 0),
        )

    async def _passable(self, paths: Sequence[tuple[RouteHop, ...]]) -> list[tuple[RouteHop, ...]]:
        """The quoter moves no token between two pools, so it would not notice one that cannot pass."""
        middles = list({hop.token_in for hops in paths for hop in hops[1:] if not hop.token_in.is_native})
        rules = await all_of(*map(self._network.rules, middles))
        faults = {t: fault for t, own in zip(middles, rules, strict=True) if (fault := token_fault(t, own))}
        passable = [hops for hops in paths if not any(hop.token_in in faults for hop in hops)]
        if faults and not passable:
            reason = next(iter(faults.values())).message
            raise SwapgateError(Code.ROUTING_ERROR, f"Every path needs a token that cannot pass. {reason}")
        return passable

    async def _price(
        self, mirror: MirrorNode, trade: Trade[HederaChain], hops: tuple[RouteHop, ...]
    ) -> _Priced | Code:
        chain = self._network.chain
        read = saucerswap.quote(chain.quoter, in_calldata(chain, hops), trade.exact_in, trade.amount)
        try:
            quoted = await mirror.read(read, gas=_QUOTE_GAS)
        except MirrorRefusal as refusal:
            if not refusal.call_failed:
                raise
            return Code.AMOUNT_TOO_SMALL if refusal.data == _NOTHING_TO_SWAP else Code.INSUFFICIENT_LIQUIDITY
        if not quoted.filled or quoted.amount > MAX_INT64:
            return Code.INSUFFICIENT_LIQUIDITY
        if not quoted.amount:
            return Code.AMOUNT_TOO_SMALL
        amounts = (trade.amount, quoted.amount) if trade.exact_in else (quoted.amount, trade.amount)
        gas = costs.swap_gas(len(hops), trade.token_out.is_native, quoted.gas)
        return _Priced(RouteLeg(hops, *amounts), gas)

    async def _look_at(self, mirror: MirrorNode, hop: RouteHop) -> tuple[RouteHop, Fraction]:
        """The hop with the address that the factory gives its pool, and that pool's price along it."""
        chain, pool = self._network.chain, hop.pool

        async def find() -> Address:
            read = saucerswap.find_pool(chain.factory, pool.token0, pool.token1, pool.fee)
            if address := await self._network.mirror.read(read, gas=_LOOK_GAS):
                return address
            message = f"The factory of {chain.name} lacks a pool that its quoter used. Run `swapgate doctor`."
            raise SwapgateError(Code.ROUTING_ERROR, message)

        found = replace(pool, id=await self._pools.get(pool, find))
        sqrt_price, _ = await mirror.read(v3_pool.slot0(found), gas=_LOOK_GAS)
        price = Fraction(sqrt_price**2, 1 << 192)
        sells_token0 = in_calldata(chain, [hop]).tokens[0] == pool.token0
        return replace(hop, pool=found), price if sells_token0 else 1 / price


def _no_fill(trade: Trade[HederaChain], too_small: bool) -> SwapgateError:
    bought = trade.token_out
    amount = format_amount(trade.amount, trade.token_in if trade.exact_in else bought)
    if too_small:
        return SwapgateError(Code.AMOUNT_TOO_SMALL, f"{amount} buys no {bought.label} at all. Trade more.")
    deed = f"take all of {amount} for {bought.label}" if trade.exact_in else f"deliver {amount}"
    message = f"No path of SaucerSwap's pools on {trade.chain.name} can {deed}. Trade less."
    return SwapgateError(Code.INSUFFICIENT_LIQUIDITY, message)


async def _find_candidates(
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
