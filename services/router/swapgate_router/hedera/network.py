"""The router's connections to one Hedera network, and its lanes there."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from swapgate.core.addresses import Address
from swapgate.core.errors import Code, SwapgateError
from swapgate.core.hedera import NANOS, EntityId, TransactionId
from swapgate.core.hedera_chains import HederaChain
from swapgate.core.tokens import Token
from swapgate.nodes.hedera.consensus import Consensus
from swapgate.nodes.memo import Memo
from swapgate.nodes.mirror_node import MirrorNode
from swapgate.nodes.mirror_records import Head, TokenInfo
from swapgate_router.execution.lane import BaseLane
from swapgate_router.execution.operation import Operation
from swapgate_router.hedera.costs import Tariff
from swapgate_router.hedera.pace import Pace

T = TypeVar("T")

BACKDATE_SECONDS = 10
"""Nodes refuse a valid start that is ahead of their clocks."""

_CATCH_UP_SECONDS = 10
_TARIFF_SECONDS = 60
_RULES_SECONDS = 10


class HederaNetwork:
    def __init__(self, chain: HederaChain) -> None:
        self.chain = chain
        self.mirror = MirrorNode(chain)
        self.consensus = Consensus(chain, self.mirror)
        self.pace = Pace()
        self.own_until_ns = 0
        """When the last of this router's transactions reached consensus."""
        self._last_start_ns = 0
        self._lanes: dict[Address, HederaLane] = {}
        self._heads = Memo[Head]()
        self._tariff = Memo[Tariff](seconds=_TARIFF_SECONDS)
        self._rules = Memo[TokenInfo | None](seconds=_RULES_SECONDS)

    async def close(self) -> None:
        await self.consensus.close()
        await self.mirror.close()

    def lane(self, wallet: Address) -> "HederaLane":
        """For one of the signer's wallets."""
        return self._lanes.get(wallet) or self._lanes.setdefault(wallet, HederaLane(self, wallet))

    def operations(self, owner: Address, since: float) -> list[Operation]:
        """For any account. A stranger gets no lane."""
        return self._lanes[owner].operations(since) if owner in self._lanes else []

    def new_id(self, payer: EntityId) -> TransactionId:
        self._last_start_ns = max(self._last_start_ns + 1, time.time_ns() - BACKDATE_SECONDS * NANOS)
        return TransactionId(payer, self._last_start_ns)

    def note_own(self, consensus_ns: int) -> None:
        self.own_until_ns = max(self.own_until_ns, consensus_ns)

    def is_current(self, head: Head) -> bool:
        return not self._stopped(head) and head.consensus_ns >= self.own_until_ns

    async def current_head(self) -> Head:
        async def only_head(_: MirrorNode, head: Head) -> Head:
            return head

        return await self._heads.get(self.own_until_ns, partial(self.read_current, only_head))

    async def read_current(self, work: Callable[[MirrorNode, Head], Awaitable[T]]) -> T:
        """Run `work` on one mirror node that keeps up, once that shows the router's own transactions."""
        earliest_ns, until = self.own_until_ns, time.monotonic() + _CATCH_UP_SECONDS
        worth_waiting = False

        def fault(head: Head) -> str:
            nonlocal worth_waiting
            stopped = self._stopped(head)
            if stopped or head.consensus_ns >= earliest_ns:
                return stopped
            worth_waiting = True
            return "does not show the last transaction yet"

        while True:
            worth_waiting = False
            try:
                return await self.mirror.from_head(fault, work)
            except SwapgateError as error:
                if error.code is not Code.STALE_MARKET_DATA or not worth_waiting or time.monotonic() > until:
                    raise
            await asyncio.sleep(self.chain.poll_seconds)

    async def tariff(self) -> Tariff:
        async def read() -> Tariff:
            gas_price, rates = await asyncio.gather(self.mirror.gas_price(), self.mirror.exchange_rate())
            return Tariff(gas_price, rates.at(time.time()).usd_per_hbar)

        return await self._tariff.get(None, read)

    async def rules(self, token: Token) -> TokenInfo | None:
        return await self._rules.get(token.hedera_id, partial(self.mirror.token, EntityId(token.hedera_id)))

    def _stopped(self, head: Head) -> str:
        lag = time.time() - head.timestamp
        return f"is {lag:.0f} s behind" if 0 < self.chain.max_mirror_lag_seconds < lag else ""


class HederaLane(BaseLane):
    """`wallet` is the address by which contracts name the account."""

    def __init__(self, network: HederaNetwork, wallet: Address) -> None:
        super().__init__(wallet)
        self.network = network

    @property
    def chain(self) -> HederaChain:
        return self.network.chain
