"""Asks the node for all that a chain's prices rest on."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any

from swapgate.core.addresses import Address
from swapgate.core.errors import SwapgateError
from swapgate.nodes.concurrency import all_of
from swapgate.nodes.evm import EvmNode
from swapgate.nodes.mirror_node import MirrorNode
from swapgate_signer.policy.file import Fixed
from swapgate_signer.policy.model import ChainPolicy
from swapgate_signer.prices.model import Prices
from swapgate_signer.prices.probes import Answers
from swapgate_signer.prices.rates import Link
from swapgate_signer.prices.search import Market, ask, find_market
from swapgate_signer.prices.sources import BLOCK_TIME, Node, Sources, source_reads
from swapgate_signer.prices.valuation import Valuation

SEARCH_SECONDS = 600

_READ_GAS = 500_000  # a mirror node throttles by the gas that calls ask for


def needs_node(policy: ChainPolicy, token: Address) -> bool:
    """On an EVM chain a fixed price does too, since the market checks it."""
    listing = policy.listings.get(token)
    if listing is None or policy.is_unpriced(token):
        return False
    return not (policy.is_hedera and isinstance(listing.source, Fixed))


def prices_without_node(policy: ChainPolicy, problem: str) -> Prices:
    problems = {address: problem for address in policy.listings if needs_node(policy, address)}
    sources = {address: each.source for address, each in policy.listings.items() if address not in problems}
    return Prices({a: Fraction(s.usd) for a, s in sources.items() if isinstance(s, Fixed)}, problems)


class PriceReader:
    """Reads one chain's prices, and remembers which pools are its market."""

    def __init__(self, node: Node, policy: ChainPolicy) -> None:
        self._node = node
        self._policy = policy
        self._market = Market()
        self._searched_at = 0.0
        self._paired_with: set[Address] = set()

    async def read(self, now: float) -> Prices:
        """A node that does not answer is a problem of each token that needs it, and no error."""
        node = self._node
        try:
            return await (
                self._read_mirror(node, now) if isinstance(node, MirrorNode) else self._read(node, now)
            )
        except SwapgateError as error:
            return prices_without_node(self._policy, error.message.rstrip("."))

    async def _read(self, node: EvmNode, now: float) -> Prices:
        sources, answers = await self._ask(node, now)
        usd = self._base_prices(sources)
        if not sources.chain_problem() and self._needs_search(usd, answers, now):
            self._market = await find_market(node, self._policy, usd)
            self._searched_at, self._paired_with = now, set(usd)
            sources, answers = await self._ask(node, now)
        spot = [link for probe in self._market.checking if (link := probe.spot(answers))]
        lasting = [link for probe in self._market.confirming if (link := probe.lasting(answers))]
        return self._prices(sources, spot, lasting)

    async def _ask(self, node: EvmNode, now: float) -> tuple[Sources, Answers]:
        answers = await ask(node, [*source_reads(self._policy), *self._market.reads()])
        block_time = answers[node.chain.contracts.multicall3, BLOCK_TIME.selector] or 0
        return Sources(self._policy, answers, now, block_time), answers

    async def _read_mirror(self, mirror: MirrorNode, now: float) -> Prices:
        reads = {(read.to, read.data): read for read in source_reads(self._policy)}
        calls = mirror.read_many([*reads.values()], gas=_READ_GAS)
        asked: list[Any] = [mirror.head(), mirror.exchange_rate(), mirror.gas_price(), calls]
        head, rates, gas_price, values = await all_of(*asked)
        sources = Sources(self._policy, dict(zip(reads, values, strict=True)), now, head.timestamp, rates)
        return replace(self._prices(sources), gas_price=gas_price if gas_price > 0 else None)

    def _prices(self, sources: Sources, spot: Sequence[Link] = (), lasting: Sequence[Link] = ()) -> Prices:
        if problem := sources.chain_problem():
            prices = prices_without_node(self._policy, problem)
        else:
            prices = Valuation(self._policy, sources, spot, lasting).prices()
        return replace(prices, rollup_fees=sources.rollup_fees(), from_node=True)

    def _needs_search(self, usd: Mapping[Address, Fraction], answers: Answers, now: float) -> bool:
        """A pool that has run dry, as one does when a peg breaks, gives way to the next at once."""
        return (
            abs(now - self._searched_at) > SEARCH_SECONDS
            or not self._paired_with.issuperset(usd)
            or not all(probe.spot(answers) for probe in self._market.checking)
        )

    def _base_prices(self, sources: Sources) -> dict[Address, Fraction]:
        """Only to size the trials, so a stablecoin that the policy does not price may count as a dollar."""
        found = {
            self._policy.priced_as(base.address): sources.usd(base.address) or Fraction(base.stable)
            for base in self._policy.chain.base_tokens
        }
        return {address: usd for address, usd in found.items() if usd}
