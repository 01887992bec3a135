"""Sets each source against the market. docs/policy.md gives the rules, under "Price sources"."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Context
from fractions import Fraction
from statistics import median_high

from swapgate.core.addresses import NATIVE, Address
from swapgate.core.amounts import format_price
from swapgate_signer.clock import HOUR
from swapgate_signer.policy.file import ExchangeRateSource
from swapgate_signer.policy.model import ChainPolicy
from swapgate_signer.policy.prices import Prices
from swapgate_signer.prices.probes import MOST_COST, PERIOD_SECONDS, PERIODS
from swapgate_signer.prices.rates import Link, MarketRate, in_usd
from swapgate_signer.prices.sources import NoPrice, SourceReadings

_AGREEMENT = Fraction(5, 1000)
_WORTH_TELLING = Fraction(1, 100)
_WAIT_MINUTES = PERIODS * PERIOD_SECONDS // 60 + 1


@dataclass(frozen=True, slots=True)
class _Value:
    """A token's price to show, its two readings, and why they differ."""

    usd: Fraction
    low: Fraction
    high: Fraction
    dispute: str = ""


class Valuation:
    """One chain's prices, from its sources, its deep pools now, and its deeper ones over the last minutes."""

    def __init__(
        self,
        policy: ChainPolicy,
        sources: SourceReadings,
        spot: Sequence[Link],
        lasting: Sequence[Link],
        dried: Mapping[Address, Link],
    ) -> None:
        self._policy = policy
        self.sources = sources
        self._pooled = {token for link in spot for token in link[:2]}
        self._bases = [policy.priced_as(base.address) for base in policy.chain.base_tokens]
        self._anchored = self._anchors(spot)
        self._spot = in_usd(self._anchored, spot, self._bases)
        self._lasting = self._confirmed = in_usd(self._anchored, lasting, self._bases)
        for address, (token0, token1, rate) in dried.items():
            rate, quote = (rate, token1) if token0 == address else (rate.inverse(), token0)
            if quote in self._spot:
                self._spot[address] = rate.times(self._spot[quote])

    def follows_market(self) -> bool:
        """Whether the market's price has taken the place of a source's."""
        for address in self._lasting.keys() & self.sources.stated.keys():
            with suppress(NoPrice):
                if self._replacement(address):
                    return True
        return False

    def confirm_only_by(self, lasting: Sequence[Link]) -> None:
        self._confirmed = in_usd(self._anchored, lasting, self._bases)

    def prices(self) -> Prices:
        policy, values, problems = self._policy, {}, {}
        for address in policy.listings:
            if not policy.is_unpriced(address):
                try:
                    values[address] = self._value(policy.priced_as(address))
                except NoPrice as problem:
                    problems[address] = str(problem)
        return Prices(
            {address: value.usd for address, value in values.items()},
            problems,
            lowest={address: value.low for address, value in values.items()},
            highest={address: value.high for address, value in values.items()},
            disputes={address: value.dispute for address, value in values.items() if value.dispute},
            unchecked=frozenset(
                address for address in values if policy.priced_as(address) not in self._pooled
            ),
        )

    def base_prices(self) -> dict[Address, Fraction]:
        """What sizes the trials of pools. A stablecoin that the policy does not price starts as a dollar."""
        found = {}
        for base in self._policy.chain.base_tokens:
            address = self._policy.priced_as(base.address)
            if usd := self.sources.usd(address) or Fraction(base.stable):
                found[address] = min(usd, self._spot[address].high) if address in self._spot else usd
        return found

    def _anchors(self, links: Sequence[Link]) -> dict[Address, Fraction]:
        """Pools give only ratios. Their USD comes from a token whose source the other sources bear out."""
        stables = [base.address for base in self._policy.chain.base_tokens if base.stable]
        stables_first = sorted(self.sources.stated.items(), key=lambda each: each[0] not in stables)
        voters = {
            address: stated
            for address, stated in stables_first
            if not stated.late and self._policy.listings[address].quote is None
        }
        anchors = {}
        while voters:
            if (first := next(iter(voters))) not in self._pooled:
                anchors[first] = voters.pop(first).price
                continue
            ratios = in_usd({first: Fraction(1)}, links, self._bases)
            joined = {address: voters.pop(address) for address in [*voters] if address in ratios}
            scales = {address: stated.price / ratios[address].middle for address, stated in joined.items()}
            # A feed that has just been updated outweighs a fixed price or an old answer.
            weights = {a: 3 if s.age is not None and s.age <= HOUR else 2 for a, s in joined.items()}
            if isinstance(self._policy.listings[NATIVE].source, ExchangeRateSource):
                weights[NATIVE] = 1  # it lags by design, so a stablecoin outweighs it
            agreed = median_high(scale for a, scale in scales.items() for _ in range(weights[a]))
            anchor = next(address for address, scale in scales.items() if _gap(scale, agreed) <= _AGREEMENT)
            anchors[anchor] = joined[anchor].price
        return anchors

    def _value(self, address: Address) -> _Value:
        stated = self._stated(address)
        if lasting := self._replacement(address):
            value = _Value(lasting.middle, lasting.low, lasting.high)
        elif late := self.sources.stated[address].late:
            raise NoPrice(late)
        else:
            value = stated
        if (spot := self._spot.get(address)) is None:
            return value
        # A pool may be off by its fee with no profit in correcting it, so only a real offer counts.
        low = spot.low if spot.ask < value.low else value.low
        high = spot.high if spot.bid > value.high else value.high
        value = replace(value, low=low, high=high)
        is_the_quotes_doubt = value.dispute and _gap(spot.middle, value.usd) < _WORTH_TELLING
        if _gap(low, high) < _WORTH_TELLING or is_the_quotes_doubt:
            return value
        return replace(
            value, dispute=self._dispute(address, stated.usd, spot, self._confirming(address, self._lasting))
        )

    def _stated(self, address: Address) -> _Value:
        """A price that is given in another token has all the doubt of that one's."""
        if address in self.sources.problems:
            raise NoPrice(self.sources.problems[address])
        price, quote = self.sources.stated[address].price, self._policy.listings[address].quote
        if quote is None:
            return _Value(price, price, price)
        quote = self._policy.priced_as(quote)
        try:
            unit = self._value(quote)
        except NoPrice as problem:
            raise NoPrice(f"it is quoted in {self._policy.token(quote).symbol}, of which {problem}") from None
        return _Value(price * unit.usd, price * unit.low, price * unit.high, unit.dispute)

    def _replacement(self, address: Address) -> MarketRate | None:
        rate, usd = self._confirming(address, self._confirmed), self._stated(address).usd
        return rate if rate and (self.sources.stated[address].late or _confirms(rate, usd)) else None

    def _confirming(self, address: Address, rates: Mapping[Address, MarketRate]) -> MarketRate | None:
        rate = rates.get(address) if self._policy.listings[address].follows_market else None
        return rate if rate and rate.spread <= 1 + MOST_COST else None

    def _dispute(self, address: Address, usd: Fraction, spot: MarketRate, lasting: MarketRate | None) -> str:
        market = _shown(spot.middle)
        if _is_wide(spot):
            market = f"{_shown(spot.low)} to {_shown(spot.high)}"
            advice = "Its pools disagree. Try again in a minute, or ask the owner."
        elif not self._policy.listings[address].follows_market:
            advice = "Wait until they agree, or ask the owner to let the policy follow the market."
        elif lasting and (_confirms(replace(spot, spread=lasting.spread), usd) or _is_wide(lasting)):
            advice = f"Wait {_WAIT_MINUTES} minutes: a market price that holds counts alone."
        else:
            advice = "No pool can confirm the move. Wait until they agree, or ask the owner."
        symbol = self._policy.token(address).symbol
        return (
            f"{symbol} is worth {_shown(usd)} USD by its price source and {market} "
            f"USD in the market, and the worse one for the wallet counts. {advice}"
        )


def _confirms(lasting: MarketRate, usd: Fraction) -> bool:
    """Whether the pools offer at least half of the move to whoever would trade against it."""
    return 2 * (lasting.spread - 1) < max(1 - lasting.high / usd, 1 - usd / lasting.low)


def _is_wide(rate: MarketRate) -> bool:
    return _gap(rate.low, rate.high) >= _WORTH_TELLING


def _gap(one: Fraction, other: Fraction) -> Fraction:
    return 1 - min(one, other) / max(one, other)


def _shown(usd: Fraction) -> str:
    return format_price(Fraction(Context(prec=4).create_decimal(format_price(usd))))
