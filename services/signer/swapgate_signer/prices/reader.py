"""Asks the node for all that a chain's prices rest on."""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction

from swapgate.core.addresses import Address
from swapgate.core.errors import SwapgateError
from swapgate.nodes.evm import EvmNode
from swapgate.protocols.multicall import BLOCK_TIME
from swapgate_signer.policy.file import Fixed
from swapgate_signer.policy.model import ChainPolicy
from swapgate_signer.policy.prices import Prices
from swapgate_signer.prices.hedera_reader import HederaPriceReader
from swapgate_signer.prices.probes import PAST_TRIALS, PERIOD_SECONDS, PERIODS, PoolProbe
from swapgate_signer.prices.search import SEARCH_SECONDS, ReferencePools, ask, find_market
from swapgate_signer.prices.sources import Node, NoPrice, SourceReadings, source_reads
from swapgate_signer.prices.valuation import Valuation

_SEARCHES = 2  # the second is for a base token that the first shows to be worth far less than its source says
_RESIZE_BELOW = Fraction(3, 4)
_SEARCH_AGAIN_SECONDS = 60
_KEPT_BLOCKS = 100  # a node that is no archive may keep the state of only 128


def needs_node(policy: ChainPolicy, token: Address) -> bool:
    """On an EVM chain a fixed price does too, since the market checks it."""
    listing = policy.listings.get(token)
    if listing is None or policy.is_unpriced(token):
        return False
    return not (policy.is_hedera and isinstance(listing.source, Fixed))


def prices_without_node(policy: ChainPolicy, problem: str) -> Prices:
    problems = {address: problem for address in policy.listings if needs_node(policy, address)}
    sources = {address: each.source for address, each in policy.listings.items() if address not in problems}
    fixed = {a: Fraction(s.usd) for a, s in sources.items() if isinstance(s, Fixed)}
    return Prices(fixed, problems, gas_problem=problem)


class PriceReader:
    """Reads one chain's prices, and remembers which pools are its market."""

    def __init__(self, node: Node, policy: ChainPolicy) -> None:
        self._node = node if isinstance(node, EvmNode) else HederaPriceReader(node, policy)
        self._policy = policy
        self._market = ReferencePools()
        self._searched_at = 0.0
        self._sized_by: Mapping[Address, Fraction] = {}

    async def read(self, now: float) -> Prices:
        """A node that does not answer is a problem of each token that needs it, and no error."""
        try:
            if isinstance(self._node, EvmNode):
                return await self._read_evm(self._node, now)
            return await self._node.read(now)
        except SwapgateError as error:
            return prices_without_node(self._policy, error.message.rstrip("."))
        except NoPrice as problem:
            return replace(prices_without_node(self._policy, str(problem)), from_node=True)

    async def _read_evm(self, node: EvmNode, now: float) -> Prices:
        valuation, has_thinned = await self._ask(node, now)
        for _ in range(_SEARCHES):
            usd = valuation.base_prices()
            if valuation.sources.chain_problem() or not (has_thinned or self._is_outdated(usd, now)):
                break
            try:
                self._market = await find_market(node, self._policy, usd, self._market)
            except SwapgateError:
                if has_thinned or self._needs_resizing(usd):
                    raise
                self._searched_at = (
                    now - SEARCH_SECONDS + _SEARCH_AGAIN_SECONDS
                )  # the known pools still serve
                break
            self._searched_at, self._sized_by = now, usd
            valuation, has_thinned = await self._ask(node, now)
        return self._prices(valuation)

    async def _ask(self, node: EvmNode, now: float) -> tuple[Valuation, bool]:
        """Also tells whether a pool is no longer deep, as happens when a peg breaks."""
        market = self._market
        answers = await ask(node, [*source_reads(self._policy), *market.reads()])
        block_time = answers[node.chain.contracts.multicall3, BLOCK_TIME.selector] or 0
        spot = [link for probe in market.checking if (link := probe.spot(answers))]
        dried = {address: link for address, probe in market.dried.items() if (link := probe.shown(answers))}
        lasting = [link for probe in market.confirming if (link := probe.lasting(answers))]
        valuation = Valuation(
            self._policy, SourceReadings(self._policy, answers, now, block_time), spot, lasting, dried
        )
        if valuation.follows_market():
            proven = await _deep_before(node, market.confirming)
            valuation.confirm_only_by([link for probe in proven if (link := probe.lasting(answers))])
        return valuation, not all(probe.spot(answers) for probe in (*market.checking, *market.confirming))

    def _is_outdated(self, usd: Mapping[Address, Fraction], now: float) -> bool:
        return abs(now - self._searched_at) > SEARCH_SECONDS or self._needs_resizing(usd)

    def _needs_resizing(self, usd: Mapping[Address, Fraction]) -> bool:
        return any(
            token not in self._sized_by or price < self._sized_by[token] * _RESIZE_BELOW
            for token, price in usd.items()
        )

    def _prices(self, valuation: Valuation) -> Prices:
        problem = valuation.sources.chain_problem()
        prices = prices_without_node(self._policy, problem) if problem else valuation.prices()
        return replace(prices, rollup_fees=valuation.sources.rollup_fees(), from_node=True)


async def _deep_before(node: EvmNode, probes: Sequence[PoolProbe]) -> list[PoolProbe]:
    """Those that filled their trial in some blocks of the last minutes too, which nobody can foresee.

    A pool's own history tells only of the liquidity at its price, and a narrow range of that is cheap.
    """
    head, seconds = await node.header(), PERIODS * PERIOD_SECONDS
    depths = range(1, min(node.view.blocks_in(seconds), head.number) + 1)
    time = BLOCK_TIME.read(node.chain.contracts.multicall3)
    reads, tried = [time, *(read for probe in probes for read in probe.quotes())], set[int]()
    while len(tried) < PAST_TRIALS and (untried := [depth for depth in depths if depth not in tried]):
        depth = secrets.choice(untried)
        try:
            answers = await ask(node, reads, head.number - depth)
        except SwapgateError:
            if depth <= _KEPT_BLOCKS:
                raise
            depths = depths[:_KEPT_BLOCKS]
            continue
        if (answers[time.to, time.data] or head.timestamp) < head.timestamp - seconds:
            depths = range(1, depth)  # the chain has made fewer blocks than usual
        else:
            tried.add(depth)
            probes = [probe for probe in probes if probe.spot(answers)]
    return [*probes]
