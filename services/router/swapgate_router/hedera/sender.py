"""Gets a signed transaction to consensus, and learns for certain what became of it.

Hedera carries out an id once at most, so the same bytes can be sent any number of times. That it did not
happen takes two witnesses: a mirror node that is past its expiry and, since one URL can be several
databases, a consensus node that then says so while it would still have the receipt.
"""

import asyncio
import time
from enum import Enum

from swapgate.core.errors import Code, SwapgateError
from swapgate.core.hedera import NANOS, EntityId, Status, TransactionId, status_name
from swapgate.nodes.hedera.port import Outcome
from swapgate.nodes.mirror_records import Transaction
from swapgate_router.hedera.network import HederaClient
from swapgate_router.hedera.records import HederaTransaction
from swapgate_router.pipeline.running import RunningOperation

LAST_MOMENT_NS = 2 * NANOS
"""Too close to its expiry for a transaction to be worth sending."""

_RESEND_SECONDS = 10
_FIRST_PAUSE_SECONDS = 0.25
_MAX_PAUSE_SECONDS = 4
_LOST_RECORD_NS = 600 * NANOS
_RECEIPT_LIFE_NS = 170 * NANOS
"""Nodes keep a receipt for 180 s, counted here from the valid start. The rest is for the clocks."""


class NoRecord(Enum):
    """How sure it is that a transaction with no record did not happen."""

    CERTAIN = "it never reached consensus, and no longer can"
    DOUBTFUL = "the mirror node has no record, yet it may have happened"


class HederaSender:
    """Sends one signed transaction until it is known to have happened, or not."""

    def __init__(
        self, network: HederaClient, running: RunningOperation, transaction: HederaTransaction
    ) -> None:
        self._network, self._running, self._transaction = network, running, transaction
        self._id = TransactionId.parse(transaction.id)
        self._nodes = [EntityId(node) for node in transaction.nodes]
        self._turn = 0

    async def follow(self, is_new: bool) -> Transaction | NoRecord:
        """The mirror node's record, if it ever has one."""
        # Apart, so that a silent consensus node does not hide a record, nor a silent mirror hold up a send.
        sending = asyncio.create_task(self._keep_sending(is_new))
        try:
            return await self._outcome()
        finally:
            sending.cancel()

    async def _outcome(self) -> Transaction | NoRecord:
        mirror, transaction = self._network.mirror, self._transaction
        while True:
            await asyncio.sleep(self._network.chain.poll_seconds)
            try:
                if time.time_ns() <= transaction.expires_ns:
                    if record := await mirror.transaction(self._id):
                        return record
                    continue
                sighting = await mirror.sighting(self._id)
                past_expiry = sighting.head.consensus_ns - transaction.expires_ns
                if sighting.transaction:
                    return sighting.transaction
                if past_expiry > 0 and await self._is_denied(sighting.head.consensus_ns):
                    return NoRecord.CERTAIN
                if past_expiry > _LOST_RECORD_NS:
                    return NoRecord.DOUBTFUL
                mirror.http.pass_over()
                self._note(f"The mirror node cannot yet tell what became of {self._id}.")
            except SwapgateError as error:
                self._running.note_fault(error)

    async def _keep_sending(self, is_new: bool) -> None:
        transaction, pause = self._transaction, _FIRST_PAUSE_SECONDS
        while time.time_ns() < transaction.expires_ns - LAST_MOMENT_NS:
            taken = False
            try:
                if (not is_new and await self._has_receipt()) or self._running.operation.must_stop:
                    return
                taken = await self._send()
            except Exception as error:
                self._running.note_fault(error)
            is_new, pause = False, min(pause * 2, _MAX_PAUSE_SECONDS)
            await asyncio.sleep(_RESEND_SECONDS if taken else pause)

    async def _send(self) -> bool:
        """Try one node after another, until one takes it. A node that has dropped it comes last next time."""
        consensus, transaction = self._network.consensus, self._transaction
        copies = await consensus.attach(transaction.bodies, transaction.public_key, transaction.signatures)
        refusal = ""
        for _ in copies:
            if self._running.operation.must_stop:
                return False
            self._turn += 1
            answer = await consensus.submit(copies[(self._turn - 1) % len(copies)])
            if answer.outcome in (Outcome.ACCEPTED, Outcome.DUPLICATE):
                transaction.refusal = ""
                return True
            refusal = answer.status_name if answer.outcome is Outcome.REFUSED else refusal
            self._note(f"Node {answer.node} answered {answer.status_name or 'nothing'} to {self._id}.")
        transaction.refusal = refusal
        return False

    async def _has_receipt(self) -> bool:
        if not self._transaction.receipt:
            await self._keep_receipt(await self._network.consensus.receipt(self._id, self._nodes))
        return bool(self._transaction.receipt)

    async def _is_denied(self, head_ns: int) -> bool:
        """Whether a consensus node says that it has no receipt, at a time when it would have one.

        Only RECEIPT_NOT_FOUND counts. BUSY, UNKNOWN and silence prove nothing, and neither does a node's
        refusal of the transaction.
        """

        def in_time() -> bool:
            return max(time.time_ns(), head_ns) < self._id.valid_start_ns + _RECEIPT_LIFE_NS

        if self._transaction.receipt or not in_time():
            return False
        status = await self._network.consensus.verdict(self._id, self._nodes)
        if status == Status.RECEIPT_NOT_FOUND:
            return in_time() and not self._transaction.receipt
        await self._keep_receipt(status)
        return False

    async def _keep_receipt(self, status: int | None) -> None:
        if status is not None:
            self._transaction.receipt = status_name(status)
            await self._running.save()

    def _note(self, message: str) -> None:
        self._running.note_fault(SwapgateError(Code.UPSTREAM_UNAVAILABLE, message))
