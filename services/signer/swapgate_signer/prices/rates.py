"""What pools say that one token is worth in another, and what a chain of pools makes of that in USD."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction

from swapgate.core.addresses import Address


@dataclass(frozen=True, slots=True)
class MarketRate:
    """A token's price in the market, which is a range where pools or moments disagree.

    `spread` is the factor by which a trade's fee and impact worsen it: 1.003 for 0.3%.
    """

    low: Fraction
    high: Fraction
    spread: Fraction = Fraction(1)

    @property
    def ask(self) -> Fraction:
        """The least for which the token can be bought."""
        return self.low * self.spread

    @property
    def bid(self) -> Fraction:
        """The most for which it can be sold."""
        return self.high / self.spread

    @property
    def middle(self) -> Fraction:
        return (self.low + self.high) / 2

    def inverse(self) -> "MarketRate":
        return MarketRate(1 / self.high, 1 / self.low, self.spread)

    def times(self, other: "MarketRate") -> "MarketRate":
        return MarketRate(self.low * other.low, self.high * other.high, self.spread * other.spread)


Link = tuple[Address, Address, MarketRate]
"""A token, another, and the price of a whole one of the first in the second."""


def best_of(rates: Sequence[MarketRate]) -> MarketRate:
    """The best ask and the best bid among them. So a pool that is off by less than its cost has no say."""
    spread = min(rate.spread for rate in rates)
    return MarketRate(
        min(rate.ask for rate in rates) / spread, max(rate.bid for rate in rates) * spread, spread
    )


def in_usd(
    anchors: Mapping[Address, Fraction], links: Sequence[Link], bases: Sequence[Address]
) -> dict[Address, MarketRate]:
    """The price of each token that the links join to an anchor.

    The anchors price the base tokens, in their order. Then each pool has a say in the price of whichever of
    its tokens comes later. So no pool hides behind a deeper one, and a token's own pools move no earlier one.
    """
    partners: dict[Address, list[tuple[Address, MarketRate]]] = defaultdict(list)
    for token, quote, rate in links:
        partners[quote].append((token, rate))
        partners[token].append((quote, rate.inverse()))
    units: dict[Address, MarketRate] = {}
    offers = {token: [MarketRate(usd, usd)] for token, usd in anchors.items()}
    places = {token: place for place, token in enumerate(dict.fromkeys([*anchors, *bases]))}
    while offers:
        quote = min(offers, key=places.__getitem__)
        units[quote] = best_of(offers.pop(quote))
        for token, rate in partners[quote]:
            if token in bases and token not in units:
                offers.setdefault(token, []).append(rate.times(units[quote]))
    offers = {token: [rate] for token, rate in units.items()}
    for place, quote in enumerate(bases):
        for token, rate in partners[quote]:
            if quote in units and token not in bases[:place] and token not in anchors:
                offers.setdefault(token, []).append(rate.times(units[quote]))
    return {token: best_of(rates) for token, rates in offers.items()}
