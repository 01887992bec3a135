"""Finds a price source for a token that the policy is to allow, and tries a policy's sources on its node."""

import math
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Context, Decimal
from fractions import Fraction
from typing import Any

from swapgate.core.addresses import NATIVE, Address, checksummed
from swapgate.core.amounts import format_price
from swapgate.core.chains import Chain
from swapgate.core.errors import Code, SwapgateError
from swapgate.core.hedera import entity_at
from swapgate.core.hedera_chains import HederaChain
from swapgate.core.text import printable
from swapgate.core.tokens import Token
from swapgate.nodes.evm import EvmNode
from swapgate.nodes.mirror_node import MirrorNode
from swapgate.protocols import chainlink, erc20, saucerswap, saucerswap_v1, token_metadata, twap
from swapgate.protocols.abi import Read
from swapgate.protocols.pool_ids import v3_pool
from swapgate_signer.clock import DAY
from swapgate_signer.policy.file import ExchangeRateSource, Feed, Fixed, Priced, Source, Twap, Unpriced
from swapgate_signer.policy.hedera_ids import place_name
from swapgate_signer.policy.model import ChainPolicy
from swapgate_signer.policy.prices import Prices
from swapgate_signer.prices.reader import PriceReader
from swapgate_signer.prices.sources import Node, NoPrice, is_late, open_node
from swapgate_signer.prices.v1_average import v1_average

LEAST_DEPTH_USD = 25_000
"""Of the quote token in a pool. A thinner pool's average is cheap to move."""

_HEDERA_OBSERVATIONS = 10
_RESERVE_USD = 50
_TESTNET_DAY_SELL = Decimal(10**9)
_TESTNET_MOST_GAP = Fraction(11, 10)
_TWAP_SECONDS: int = Twap.model_fields["seconds"].default


@dataclass(frozen=True, slots=True)
class Proposal:
    """A price source that is proposed for one token.

    `usd` is the price that the source gives now. `reason` is a sentence for the owner.
    """

    source: Source
    usd: Fraction | None
    reason: str


@dataclass(frozen=True, slots=True)
class ChainProposal:
    """The price sources and the recovery reserve that are proposed for one chain.

    `tokens` lacks the wrapped native coin, which takes the native price.
    """

    native: Proposal
    tokens: Mapping[Token, Proposal]
    recovery_reserve: Decimal


@dataclass(frozen=True, slots=True)
class _Candidate:
    pool: Address
    quote: Token
    depth_usd: Fraction
    spot_usd: Fraction
    mean_usd: Fraction | None
    is_v1: bool = False


def price_table(source: Source, chain: Chain | HederaChain | None = None) -> dict[str, Any]:
    """The source as the policy file has it. A number that is not whole is text, which keeps it exact.

    Given a Hedera `chain`, a quote token goes by its id.
    """
    table: dict[str, Any] = {}
    for key, value in sorted(source, key=lambda field: field[0] == "follow_market"):
        if isinstance(value, Decimal):
            table[key] = int(value) if value == int(value) and value < 2**63 else f"{value:f}"
        elif key == "quote" and value and chain:
            table[key] = place_name(chain, value)
        elif value is not None and value is not False:
            table[key] = checksummed(value) if key in ("feed", "pool", "quote") else value
    return table


async def check_sources(policy: ChainPolicy) -> Prices:
    """What the signer would read now. Each token that has no price is in `problems`, with the cause."""
    node = open_node(policy)
    try:
        return await PriceReader(node, policy).read(time.time())
    finally:
        await node.close()


async def check_recipients(policy: ChainPolicy) -> list[str]:
    """A sentence for each listed Hedera account that does not exist, or goes by another address."""
    if not isinstance(policy.chain, HederaChain):
        return []
    mirror, problems = MirrorNode(policy.chain, policy.rpc_urls), []
    try:
        for address, account_id in policy.account_ids.items():
            if (found := await mirror.account(account_id)) is None or found.deleted:
                problems.append(f"The recipient {account_id} does not exist on {policy.chain.name}.")
            elif found.address != address:
                entry = f'{{ id = "{account_id}", address = "{checksummed(found.address)}" }}'
                problems.append(f"By the mirror node, list {account_id} as {entry}. Ask its owner first.")
    finally:
        await mirror.close()
    return problems


async def describe_token(node: Node, address: Address) -> Token:
    if isinstance(node, MirrorNode):
        return await _describe_hedera_token(node, address)
    reads: list[Read[Any]] = [token_metadata.symbol(address), token_metadata.decimals(address)]
    symbol, decimals = await node.read_many(reads)
    if decimals is None or decimals > 77:
        message = f"{checksummed(address)} is no ERC-20 token on {node.chain.name}: it gives no decimals."
        raise SwapgateError(Code.TOKEN_NOT_FOUND, message)
    return Token(address, printable(symbol or "", 32) or checksummed(address)[:10], decimals)


async def _describe_hedera_token(mirror: MirrorNode, address: Address) -> Token:
    name, token_id = place_name(mirror.chain, address), entity_at(address)
    info = await mirror.token(token_id) if token_id else None
    if info is None or info.deleted or not info.fungible:
        raise SwapgateError(Code.TOKEN_NOT_FOUND, f"{name} is no fungible token on {mirror.chain.name}.")
    if info.has_custom_fees:
        message = f"{name} has custom fees, so a swap could cost more or deliver less than the signer reads."
        raise SwapgateError(Code.SAFETY_TOKEN_NOT_ALLOWED, message)
    return info.token


async def propose_chain(node: Node) -> ChainProposal:
    """Sources for the native coin and the base tokens. Without the first, SAFETY_PRICE_UNAVAILABLE."""
    chain = node.chain
    stables = {base.token: Fraction(1) for base in chain.base_tokens if base.stable}
    native = _following(node, NATIVE, await _propose_native(node, stables))
    assert native.usd
    quotes = stables | {chain.wrapped_native: native.usd}
    if unpriced := await propose_for_test_market(node):
        tokens = {base.token: unpriced for base in chain.base_tokens[1:]}
    else:
        tokens = {base.token: await propose_price(node, base.token, quotes) for base in chain.base_tokens[1:]}
    reserve = Context(prec=1).create_decimal(format_price(_RESERVE_USD / native.usd))
    return ChainProposal(native, tokens, Decimal(f"{reserve:f}"))


async def propose_for_test_market(node: Node) -> Proposal | None:
    """What lets a token be traded on a Hedera test network whose pools do not follow real prices.

    Nobody arbitrages such pools, so they disagree with each other too, and no price would fit them all.
    """
    if not (isinstance(node, MirrorNode) and node.chain.testnet):
        return None
    stables = {base.token: Fraction(1) for base in node.chain.base_tokens if base.stable}
    rate = (await node.exchange_rate()).at(time.time()).usd_per_hbar
    pools = await _candidates(node, node.chain.wrapped_native, stables)
    if pools and 1 / _TESTNET_MOST_GAP <= pools[0].spot_usd / rate <= _TESTNET_MOST_GAP:
        return None
    reason = "This test network's pools do not follow real prices, so the token trades without one."
    return Proposal(Unpriced(day_sell=_TESTNET_DAY_SELL), None, reason)


async def propose_price(node: Node, token: Token, quotes: Mapping[Token, Fraction]) -> Proposal:
    """`quotes` has the tokens that the policy prices, with their prices; see `quote_tokens`."""
    if proposal := await propose_feed(node, token.address):
        return _following(node, token.address, proposal)
    if any(base.stable and base.address == token.address for base in node.chain.base_tokens):
        return _following(
            node, token.address, Proposal(Fixed(usd=Decimal(1)), Fraction(1), "A dollar stablecoin.")
        )
    return _following(node, token.address, _from_pools(node.chain, await _candidates(node, token, quotes)))


async def propose_feed(node: Node, token: Address) -> Proposal | None:
    """The settings' feed for a token or the native coin, if it has one that answers on time."""
    if isinstance(node, MirrorNode):
        return None
    chain = node.chain
    feeds = {each.token: each.feed for each in chain.usd_feeds}
    if token in (NATIVE, chain.wrapped_native.address):
        feed = chain.native_usd_feed or feeds.get(chain.wrapped_native.address)
    else:
        feed = feeds.get(token)
    if feed is None:
        return None
    heartbeat = known_heartbeat(chain, feed)
    source = Feed(feed=feed, heartbeat_seconds=heartbeat or DAY)
    latest, decimals = await node.read_many([chainlink.latest_round(feed), chainlink.DECIMALS.read(feed)])
    if (
        not latest
        or decimals is None
        or latest.answer <= 0
        or is_late(source, time.time() - latest.updated_at)
    ):
        return None
    advice = "" if heartbeat else " Lower heartbeat_seconds to the feed's own, from data.chain.link."
    return Proposal(source, Fraction(latest.answer, 10**decimals), f"Chainlink's feed.{advice}")


def known_heartbeat(chain: Chain, feed: Address) -> int | None:
    return next((each.heartbeat_seconds for each in chain.usd_feeds if each.feed == feed), None)


def quote_tokens(policy: ChainPolicy, prices: Prices) -> dict[Token, Fraction]:
    """The base tokens that the policy has a price for, and on an EVM chain its other priced tokens too."""
    tokens = {base.address: base.token for base in policy.chain.base_tokens}
    if not policy.is_hedera:
        tokens = {a: each.token for a, each in policy.listings.items() if a != NATIVE} | tokens
    priced = {token: prices.usd.get(policy.priced_as(address)) for address, token in tokens.items()}
    return {token: usd for token, usd in priced.items() if usd}


def can_follow(chain: Chain | HederaChain, token: Address) -> bool:
    """On Hedera the signer reads only HBAR's market."""
    return isinstance(chain, Chain) or token in (NATIVE, chain.wrapped_native.address)


def _following(node: Node, token: Address, proposal: Proposal) -> Proposal:
    if not can_follow(node.chain, token) or not isinstance(proposal.source, Priced):
        return proposal
    return replace(proposal, source=proposal.source.model_copy(update={"follow_market": True}))


async def _propose_native(node: Node, stables: Mapping[Token, Fraction]) -> Proposal:
    if isinstance(node, MirrorNode):
        rate = (await node.exchange_rate()).at(time.time())
        return Proposal(
            ExchangeRateSource(), rate.usd_per_hbar, "The network's exchange rate, which is set hourly."
        )
    chain = node.chain
    if feed := await propose_feed(node, NATIVE):
        return feed
    candidates = await _candidates(node, chain.wrapped_native, stables)
    if (proposal := _from_pools(chain, candidates)).usd:
        return proposal
    if chain.testnet and candidates:
        usd = Decimal(format_price(candidates[0].spot_usd))
        return Proposal(Fixed(usd=usd), Fraction(usd), "A test network: the deepest pool's price, frozen.")
    message = (
        f"No feed or deep V3 pool prices {chain.native_symbol} on {chain.name}. "
        f"Set chains.{chain.name}.native_price in the policy by hand."
    )
    raise SwapgateError(Code.SAFETY_PRICE_UNAVAILABLE, message)


def least_observations(chain: Chain | HederaChain) -> int:
    """Enough for the whole average even if every block has a swap. A pool writes one a second at most."""
    if isinstance(chain, HederaChain):
        return _HEDERA_OBSERVATIONS
    return math.ceil(_TWAP_SECONDS / max(chain.block_seconds, 1)) + 1


def _from_pools(chain: Chain | HederaChain, candidates: list[_Candidate]) -> Proposal:
    deep = [each for each in candidates if each.depth_usd >= LEAST_DEPTH_USD]
    bases = {base.address for base in chain.base_tokens}
    # A price in another token has all the doubt of that one's, and a base token's is the surest.
    kinds = "V2 pool or V1 pair" if isinstance(chain, HederaChain) else "V3 pool"
    for each in sorted(deep, key=lambda each: each.quote.address not in bases):
        if each.mean_usd:
            reason = (
                f"The {_TWAP_SECONDS // 60}-minute average of its deepest fit {kinds}, "
                f"which holds ${int(each.depth_usd):,} of {each.quote.symbol}."
            )
            source = Twap(
                source="v1_twap" if each.is_v1 else "twap", pool=each.pool, quote=each.quote.address
            )
            return Proposal(source, each.mean_usd, reason)
    if deep and deep[0].is_v1:
        reason = "Its V1 pair is too new for an average, or its price has jumped within half an hour."
    elif deep:
        reason = (
            f"Its pool {checksummed(deep[0].pool)} keeps too short a history for an average that lasts. "
            f"Anyone can lengthen it with increaseObservationCardinalityNext({least_observations(chain)})."
        )
    else:
        reason = f"It has no {kinds} that holds ${LEAST_DEPTH_USD:,} of a token that the policy prices."
    return Proposal(Unpriced(), None, reason)


async def _candidates(node: Node, token: Token, quotes: Mapping[Token, Fraction]) -> list[_Candidate]:
    """The token's V3 pools with `quotes`, and on Hedera its V1 pairs, deepest first."""
    quotes = {quote: usd for quote, usd in quotes.items() if quote.address != token.address}
    pools = await _pools(node, token, [*quotes])
    states = await node.read_many([twap.tick_and_capacity(pool) for pool in pools])
    candidates = await _v1_candidates(node, token, quotes) if isinstance(node, MirrorNode) else []
    for (pool, quote), state in zip(pools.items(), states, strict=True):
        if state is None:
            continue
        reads = [erc20.BALANCE_OF.read(quote.address, pool), twap.mean_tick(pool, _TWAP_SECONDS)]
        (tick, capacity), (held, mean) = state, await node.read_many(reads)
        unit_usd = quotes[quote] / 10**quote.decimals
        scale = unit_usd * 10**token.decimals
        fit = mean is not None and capacity >= least_observations(node.chain)
        spot_usd = twap.price_at_tick(tick, token.address, quote.address) * scale
        mean_usd = twap.price_at_tick(mean, token.address, quote.address) * scale if fit else None
        candidates.append(_Candidate(pool, quote, unit_usd * (held or 0), spot_usd, mean_usd))
    return sorted(candidates, key=lambda each: each.depth_usd, reverse=True)


async def _v1_candidates(
    mirror: MirrorNode, token: Token, quotes: Mapping[Token, Fraction]
) -> list[_Candidate]:
    if (factory := mirror.chain.v1_factory) is None:
        return []
    pairs = await mirror.read_many(
        [saucerswap_v1.find_pair(factory, token.address, q.address) for q in quotes]
    )
    candidates = []
    for (quote, usd), pair in zip(quotes.items(), pairs, strict=True):
        if not pair or not all(reserves := await mirror.read(saucerswap_v1.GET_RESERVES.read(pair))):
            continue
        own, other = reserves if token.address < quote.address else reserves[::-1]
        depth_usd, mean_usd = usd * other / 10**quote.decimals, None
        if depth_usd >= LEAST_DEPTH_USD:
            source = Twap(source="v1_twap", pool=pair, quote=quote.address)
            with suppress(NoPrice):
                mean_usd = usd * await v1_average(mirror, source, token, quote, await mirror.head())
        spot_usd = depth_usd * 10**token.decimals / own
        candidates.append(_Candidate(pair, quote, depth_usd, spot_usd, mean_usd, is_v1=True))
    return candidates


async def _pools(node: Node, token: Token, quotes: list[Token]) -> dict[Address, Token]:
    """Each pool that may exist, with its quote token."""
    if isinstance(node, EvmNode):
        factory, fees = node.chain.contracts.v3_factory, node.chain.v3_fee_tiers
        return {v3_pool(factory, token.address, q.address, fee): q for q in quotes for fee in fees}
    pairs = [(quote, fee) for quote in quotes for fee in node.chain.fee_tiers]
    reads = [saucerswap.find_pool(node.chain.factory, token.address, q.address, fee) for q, fee in pairs]
    return {pool: quote for pool, (quote, _) in zip(await node.read_many(reads), pairs, strict=True) if pool}
