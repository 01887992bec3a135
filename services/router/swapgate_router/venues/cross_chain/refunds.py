"""Finds what befalls a deposit hours later, such as its refund. Nodes are asked only when a caller asks."""

import asyncio
from collections.abc import Iterable, Mapping
from contextlib import suppress

from swapgate.core.addresses import Address
from swapgate.protocols import across, erc20
from swapgate.protocols.abi import Log
from swapgate_router.evm.history import LogScan, blocks_around, confirmed_head, transfers
from swapgate_router.evm.networks import EvmNetworks
from swapgate_router.model.operation import Operation, State
from swapgate_router.pipeline.journal import Journal, JournalFilter
from swapgate_router.pipeline.running import RunningOperation
from swapgate_router.venues.cross_chain.open_intents.aftermath import has_news, look_back
from swapgate_router.venues.cross_chain.open_intents.order_server import OrderServer
from swapgate_router.venues.cross_chain.open_intents.outcome import OrderReader
from swapgate_router.venues.cross_chain.records import BridgeDeposit, EscrowOrder, IntentOperation

_REQUESTS = 40
_LAG_SECONDS = 30
"""The newest blocks are searched again, since a node's logs may lag its head."""
_PAGE = 200
_NEWS_SECONDS = 3
_MAX_SUMS = 4096
"""Enough for every sum of twelve awaited refunds. Beyond that, one may be credited to the wrong deposit."""


def covers(transfer: int, amount: int, awaited: Iterable[int]) -> bool:
    """Whether a transfer refunds the amount, and is not plainly the sum of other awaited ones."""
    sums = {0}
    for other in awaited:
        if len(sums) < _MAX_SUMS:
            sums |= {total + other for total in sums if total + other <= transfer}
    return transfer - amount in sums or (transfer > amount and transfer not in sums)


class Refunds:
    """Looks for refunds, one search at a time, and journals what it finds."""

    def __init__(
        self,
        networks: EvmNetworks,
        journal: Journal,
        server: OrderServer,
        in_flight: Mapping[str, RunningOperation],
    ) -> None:
        self._networks, self._journal, self._server, self._in_flight = networks, journal, server, in_flight
        self._searching = asyncio.Lock()

    async def look(self, operation: IntentOperation) -> tuple[IntentOperation, bool]:
        """The operation as it now stands, and whether the search has reached the chain's head."""
        crossing = operation.intent.crossing
        if isinstance(crossing, EscrowOrder):
            return await self._look_at_order(operation, crossing), True
        if operation.is_open or not crossing or not crossing.expired or crossing.is_refunded:
            return operation, True
        return await self._look_for_transfer(operation)

    async def _look_at_order(self, operation: IntentOperation, crossing: EscrowOrder) -> IntentOperation:
        """The follower of an expired order sleeps long, so a caller's question wakes it if there is cause."""
        reader, running = (
            OrderReader(self._networks, self._server, crossing),
            self._in_flight.get(operation.id),
        )
        if not operation.is_open:
            if not operation.reopening and await look_back(operation, crossing, reader):
                await self._journal.amend(operation)
        elif crossing.expired and running and not operation.plan.calls and await has_news(crossing, reader):
            running.changed.fire()
            with suppress(TimeoutError):
                async with asyncio.timeout(_NEWS_SECONDS):
                    while running.saved_state is State.SUBMITTED:
                        await running.changed.upcoming().wait()
            if isinstance(latest := await self._journal.get(operation.id), IntentOperation):
                return latest
        return operation

    async def _look_for_transfer(self, operation: IntentOperation) -> tuple[IntentOperation, bool]:
        """Across's refund.

        It names no deposit, and sums all that a bundle owes the wallet. So it is the first transfer
        from the SpokePool after the deadline that covers the deposit, and is not plainly another's.
        """
        async with self._searching:
            if isinstance(latest := await self._journal.get(operation.id), IntentOperation):
                operation = latest
            crossing = operation.intent.crossing
            if not isinstance(crossing, BridgeDeposit) or not crossing.expired or crossing.is_refunded:
                return operation, True
            node, deposit = self._networks.named(crossing.paid.chain), crossing.relay.deposit
            head = await confirmed_head(node)
            others = await self._others(operation, node.chain.chain_id, deposit.input_token)
            if not crossing.refund_from:
                around = await blocks_around(node, deposit.fill_deadline, crossing.block_number, head)
                crossing.refund_from = around[0]
            parties = crossing.spoke_pool, operation.wallet

            def read(log: Log) -> bool | None:
                paid = sum(each[2] for each in transfers(deposit.input_token, [log]) if each[:2] == parties)
                left = paid - sum(each.paid.amount for each in others if each.refund_tx_hash == log.tx_hash)
                awaited = (each.paid.amount for each in others if not each.refund_tx_hash)
                return covers(left, deposit.input_amount, awaited) or None

            topics = erc20.TRANSFERRED.topic, *map(across.as_word, parties)
            scan = LogScan(node, deposit.input_token, topics, crossing.refund_from)
            while found := await scan.find(read, head.number, _REQUESTS):
                if (await node.header(found.block_number)).timestamp > deposit.fill_deadline:
                    crossing.refund_tx_hash = found.tx_hash
                    break
                scan.next_block = found.block_number + 1
            lag = max(_LAG_SECONDS, node.view.stale_seconds)  # until then, a stuck endpoint passes for sound
            settled = head.number - node.view.blocks_in(lag)
            crossing.refund_from = max(crossing.refund_from, min(scan.next_block, settled))
            await self._journal.amend(operation)
            return operation, found is not None or scan.next_block > head.number

    async def _others(self, operation: Operation, chain_id: int, token: Address) -> list[BridgeDeposit]:
        """The wallet's other expired deposits of the token."""
        only = JournalFilter(wallets=(operation.wallet,), chain_id=chain_id, state=State.EXPIRED)
        expired, _ = await self._journal.page(only, _PAGE, 0)
        crossings = (
            e.intent.crossing for e in expired if isinstance(e, IntentOperation) and e.id != operation.id
        )
        return [
            each for each in crossings if isinstance(each, BridgeDeposit) and each.paid.token.address == token
        ]
