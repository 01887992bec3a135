"""Keeps one chain's prices fresh while trades come, and asks the node nothing when none do."""

import asyncio
import math
from collections.abc import Collection
from dataclasses import replace

from swapgate.core.addresses import Address
from swapgate_signer.clock import Clock
from swapgate_signer.policy.model import ChainPolicy
from swapgate_signer.policy.prices import ASSUMED_ROLLUP_FEES, Prices, RollupFees
from swapgate_signer.prices.reader import PriceReader, needs_node, prices_without_node
from swapgate_signer.prices.sources import Node

MAX_AGE_SECONDS = 20
RETRY_SECONDS = 1
_REFRESH_SECONDS = 10
_WARM_SECONDS = 120
_WAIT_SECONDS = 8
_RECOVERY_WAIT_SECONDS = 1


class PriceBook:
    """The cache of one chain's prices under one policy."""

    def __init__(
        self, policy: ChainPolicy, node: Node, clock: Clock, last_fees: RollupFees | None = None
    ) -> None:
        self.policy = policy
        self.node = node
        self._reader = PriceReader(node, policy)
        self._clock = clock
        self._is_rollup = policy.is_rollup
        self._offline = prices_without_node(policy, f"the {policy.chain.name} node has not answered in time")
        self._prices = self._offline
        self.last_fees = last_fees
        self._read_at = self._failed_at = self._used_at = -math.inf
        self._failure = self._offline
        self._reading: asyncio.Task[None] | None = None
        self._warming: asyncio.Task[None] | None = None

    async def prices(self, tokens: Collection[Address], max_age: float = MAX_AGE_SECONDS) -> Prices:
        """Waits for the node only when what is cached for `tokens` is missing or old."""
        reads_fees = self._is_rollup or self.policy.is_hedera
        if not tokens or not (reads_fees or any(needs_node(self.policy, token) for token in tokens)):
            return self._offline
        self._used_at = self._clock.steady()
        if self._warming is None or self._warming.done():
            self._warming = asyncio.create_task(self._keep_warm())
        lacking = {*self._prices.problems, *self._prices.unverified}
        complete = lacking.isdisjoint(tokens) and not self._lacks_fees(self._prices)
        if self._age(self._read_at) > (max_age if complete else RETRY_SECONDS):
            await self._refresh(_WAIT_SECONDS)
        return self._prices if self._age(self._read_at) <= MAX_AGE_SECONDS else self._failure

    async def for_recovery(self) -> Prices:
        """No price at all, and the last known rollup fees if the node is not quick to give new ones."""
        if self._is_rollup and self._age(self._read_at) > MAX_AGE_SECONDS:
            await self._refresh(_RECOVERY_WAIT_SECONDS)
        fees = (self.last_fees or ASSUMED_ROLLUP_FEES) if self._is_rollup else None
        return replace(self._offline, rollup_fees=fees)

    def retire(self) -> None:
        """Stop refreshing. A request that already waits for the node still gets its answer."""
        if self._warming:
            self._warming.cancel()

    def _age(self, moment: float) -> float:
        return self._clock.steady() - moment

    def _lacks_fees(self, prices: Prices) -> bool:
        if self.policy.is_hedera:
            return prices.gas_price is None
        return self._is_rollup and prices.rollup_fees is None

    async def _refresh(self, patience: float) -> None:
        if self._reading is None or self._reading.done():
            if self._age(self._failed_at) <= RETRY_SECONDS:
                return
            self._reading = asyncio.create_task(self._read())
        await asyncio.wait([self._reading], timeout=patience)

    async def _read(self) -> None:
        asked_at = self._clock.steady()
        prices = await self._reader.read(self._clock.wall())
        if not prices.from_node:
            self._failure, self._failed_at = prices, self._clock.steady()
            return
        self._prices, self._read_at, self._failure = prices, asked_at, self._offline
        self.last_fees = prices.rollup_fees or self.last_fees

    async def _keep_warm(self) -> None:
        await asyncio.sleep(_REFRESH_SECONDS)
        while self._age(self._used_at) < _WARM_SECONDS:
            await self._refresh(_WAIT_SECONDS)
            await asyncio.sleep(_REFRESH_SECONDS)
