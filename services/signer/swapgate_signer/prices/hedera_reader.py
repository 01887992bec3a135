"""Asks a mirror node for all that a Hedera network's prices rest on.

It may filter some calls, or run none for hours. So each read fails alone, and with the mirror node's reason.
"""

import asyncio
from collections.abc import Awaitable, Collection
from dataclasses import replace
from fractions import Fraction
from typing import TYPE_CHECKING, Any, TypeVar

from swapgate.core.addresses import NATIVE, Address
from swapgate.core.errors import SwapgateError
from swapgate.nodes.concurrency import all_of
from swapgate_signer.clock import HOUR
from swapgate_signer.policy.file import ExchangeRateSource, Twap
from swapgate_signer.policy.model import ChainPolicy
from swapgate_signer.policy.prices import Prices
from swapgate_signer.prices.hedera_market import HbarMarket
from swapgate_signer.prices.hedera_pools import READ_GAS
from swapgate_signer.prices.rates import Link
from swapgate_signer.prices.sources import NoPrice, SourceReadings, reads_of
from swapgate_signer.prices.v1_average import v1_average
from swapgate_signer.prices.valuation import Valuation

if TYPE_CHECKING:
    from swapgate.nodes.mirror_node import MirrorNode
    from swapgate.nodes.mirror_records import Head

T = TypeVar("T")

_PATIENCE_SECONDS = 7  # less than a request waits for prices, so that it gets those that did come
_AVERAGE_SECONDS = 60
_RATE_MARGIN_SECONDS = HOUR


class HederaPriceReader:
    """Reads one Hedera network's prices. It keeps a V1 average, which takes eight requests, for a minute."""

    def __init__(self, mirror: "MirrorNode", policy: ChainPolicy) -> None:
        self._mirror = mirror
        self._policy = policy
        self._market = HbarMarket(mirror, policy)
        self._averages: dict[Address, tuple[int, Fraction]] = {}

    async def read(self, now: float) -> Prices:
        """Raises SwapgateError or NoPrice only where the mirror node has no recent block."""
        policy, market = self._policy, self._market
        deadline = asyncio.get_running_loop().time() + _PATIENCE_SECONDS
        head = await self._mirror.head()
        answers: dict[tuple[Address, bytes], Any] = {}
        tokens = [address for address in policy.listings if policy.priced_as(address) == address]
        work: list[Awaitable[Any]] = [self._mirror.gas_price(), market.spot(now)]
        work += [self._fetch(address, head, now, answers) for address in tokens]
        gas_price, spot, *fetched = await all_of(*(_or_reason(each, deadline) for each in work))
        sources = SourceReadings(
            policy, answers, now, head.timestamp, dict(zip(tokens, fetched, strict=True))
        )
        if problem := sources.chain_problem():
            raise NoPrice(problem)
        if isinstance(spot, str):
            roots = {NATIVE, *(stable.address for stable in market.stables)}
            unverified = {address: spot for address in policy.listings if self._rests_on(address, roots)}
            prices = replace(Valuation(policy, sources, (), (), {}).prices(), unverified=unverified)
        elif isinstance(found := await _or_reason(self._followed(sources, spot, head), deadline), str):
            prices = Valuation(policy, sources, spot, (), market.dried).prices()
            why = f" The pools' past could not be read: {found}."
            prices = replace(prices, disputes={token: text + why for token, text in prices.disputes.items()})
        else:
            prices = found
        if isinstance(gas_price, str) or gas_price <= 0:
            return replace(prices, from_node=True, gas_problem=str(gas_price or "it is 0"))
        return replace(prices, from_node=True, gas_price=gas_price)

    async def _followed(self, sources: SourceReadings, spot: list[Link], head: "Head") -> Prices:
        """The pools' past is read only where it could replace a source's price."""
        market = self._market
        has_moved = Valuation(self._policy, sources, spot, spot, market.dried).follows_market()
        lasting = await market.lasting() if has_moved else {}
        valuation = Valuation(self._policy, sources, spot, [*lasting.values()], market.dried)
        if valuation.follows_market():
            proven = await all_of(*(market.was_deep(pool, head.timestamp) for pool in lasting))
            valuation.confirm_only_by([link for link, ok in zip(lasting.values(), proven, strict=True) if ok])
        return valuation.prices()

    async def _fetch(
        self, address: Address, head: "Head", now: float, answers: dict[tuple[Address, bytes], Any]
    ) -> Fraction | None:
        """The price of a source that only Hedera has. Any other's reads are added to `answers`."""
        policy, source = self._policy, self._policy.listings[address].source
        if isinstance(source, ExchangeRateSource):
            moment = max(int(now), head.timestamp)
            rate = (await self._mirror.exchange_rate()).at(moment)
            if (age := moment - rate.expires) > _RATE_MARGIN_SECONDS:
                raise NoPrice(f"the network's exchange rate expired {age} s ago")
            return rate.usd_per_hbar
        if isinstance(source, Twap) and source.source == "v1_twap":
            if abs(head.timestamp - self._averages.get(address, (0,))[0]) > _AVERAGE_SECONDS:
                token, quote = (
                    policy.chain.wrapped_native if policy.priced_as(each) == NATIVE else policy.token(each)
                    for each in (address, source.quote)
                )
                average = await v1_average(self._mirror, source, token, quote, head)
                self._averages[address] = head.timestamp, average
            return self._averages[address][1]
        values = await self._mirror.read_many(reads := reads_of(source), gas=READ_GAS)
        answers.update(((read.to, read.data), value) for read, value in zip(reads, values, strict=True))
        return None

    def _rests_on(self, address: Address, roots: Collection[Address]) -> bool:
        address = self._policy.priced_as(address)
        quote = self._policy.listings[address].quote
        return address in roots or (quote is not None and self._rests_on(quote, roots))


async def _or_reason(work: Awaitable[T], deadline: float) -> T | str:
    try:
        async with asyncio.timeout_at(deadline):
            return await work
    except SwapgateError as error:
        return error.message.rstrip(".")
    except NoPrice as problem:
        return str(problem)
    except TimeoutError:
        return f"the mirror node has not answered within {_PATIENCE_SECONDS} s"
