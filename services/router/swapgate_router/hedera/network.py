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
from swapgate_router.hedera.costs import HederaFees
from swapgate_router.hedera.token_standings import TokenStandings
from swapgate_router.model.operation import Operation
from swapgate_router.pipeline.running import Lane

T = TypeVar("T")

BACKDATE_SECONDS = 10
"""Nodes refuse a valid start that is ahead of their clocks."""

_CATCH_UP_SECONDS = 10
_FEES_SECONDS = 60
_RULES_SECONDS = 10
_OWN_BLOCK_SECONDS = 60


class HederaClient:
    """The mirror node, the consensus nodes and the lanes of one Hedera network."""

    def __init__(self, chain: HederaChain) -> None:
        self.chain = chain
        self.mirror = MirrorNode(chain)
        self.consensus = Consensus(chain, self.mirror)
        self.standings = TokenStandings(self.mirror, self.rules)
        self.own_until_ns = 0
        """When the last of this router's transactions reached consensus."""
        self._last_start_ns = self._own_block = self._own_block_ns = 0
        self._lanes: dict[Address, HederaLane] = {}
        self._fees = Memo[HederaFees](seconds=_FEES_SECONDS)
        self._rules = Memo[TokenInfo | None](seconds=_RULES_SECONDS)

    async def close(self) -> None:
        self.standings.close()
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

    def note_own(self, consensus_ns: int, block: int) -> None:
        """`block` is 0 for a transaction that called no contract."""
        self.own_until_ns = max(self.own_until_ns, consensus_ns)
        if block and consensus_ns > self._own_block_ns:
            self._own_block, self._own_block_ns = block, consensus_ns

    @property
    def own_block(self) -> int:
        """Of this router's last swap, or 0. It lapses, so that a wrong number cannot stop quotes."""
        seconds = max(_OWN_BLOCK_SECONDS, self.chain.max_mirror_lag_seconds)
        return self._own_block if time.time() - self._own_block_ns / NANOS < seconds else 0

    def is_current(self, head: Head) -> bool:
        return not self._stopped(head) and head.consensus_ns >= self.own_until_ns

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

    async def fees(self) -> HederaFees:
        async def read() -> HederaFees:
            gas_price, rates = await asyncio.gather(self.mirror.gas_price(), self.mirror.exchange_rate())
            return HederaFees(gas_price, rates.at(time.time()).usd_per_hbar)

        return await self._fees.get(None, read)

    @property
    def known_fees(self) -> HederaFees | None:
        """Without a request."""
        return self._fees.peek(None)

    async def rules(self, token: Token) -> TokenInfo | None:
        return await self._rules.get(token.hedera_id, partial(self.mirror.token, EntityId(token.hedera_id)))

    def _stopped(self, head: Head) -> str:
        lag = time.time() - head.timestamp
        return f"is {lag:.0f} s behind" if 0 < self.chain.max_mirror_lag_seconds < lag else ""


class HederaLane(Lane):
    """A lane on Hedera. `wallet` is the address by which contracts name the account."""

    def __init__(self, network: HederaClient, wallet: Address) -> None:
        super().__init__(wallet)
        self.network, self.chain = network, network.chain
