"""The stock of unpriced tokens: what the signer's own trades have bought, which it may therefore sell.

A signed purchase proves nothing, since it can promise any amount and never be sent. Only its receipt counts.
A sale takes from the stock when it is signed, and gives back what it turns out not to have sold: all of it
if it reverts, lapses or loses its nonce, but nothing for an order that is cancelled. Such tokens are outside
the promise, so a receipt counts once it has the chain's `confirmations`.
"""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from functools import partial

from swapgate.core.addresses import Address
from swapgate.core.errors import SwapgateError
from swapgate.nodes.evm import EvmNode
from swapgate.nodes.evm_records import Header
from swapgate_signer.clock import DAY, Clock
from swapgate_signer.ledger.claims import PendingTrades, SignedAttempt, WalletToken
from swapgate_signer.ledger.ledger import Ledger
from swapgate_signer.ledger.records import LedgerRecord
from swapgate_signer.ledger.writer import LedgerWriter
from swapgate_signer.policy.rules import CLOCK_SLACK_SECONDS
from swapgate_signer.prices.sources import Node
from swapgate_signer.settlement import outcomes
from swapgate_signer.settlement.outcomes import SlotOutcome

MOST_PENDING = 20
"""A holding with more unread trades is settled at its next purchase too, so that they do not pile up."""

_AT_ONCE = 8
_WAIT_SECONDS = 8
_RETRY_SECONDS = 1
_UNKNOWN = SlotOutcome("unknown", succeeded=True)


def record_trade(
    ledger: LedgerWriter, holding: WalletToken, slot: str, attempt: SignedAttempt, taken: int
) -> None:
    """`taken` is what the payload sells from the stock, of which its slot may have taken a part already."""
    before = ledger.pending_in(holding, slot)
    is_live = attempt.deadline >= ledger.moment.wall - CLOCK_SLACK_SECONDS
    if taken or (is_live and not ledger.recall("counted", *holding, attempt.reference)):
        after = PendingTrades(list(dict.fromkeys([*before.attempts, attempt])), max(taken, before.taken))
        ledger.store_stock(holding, ledger.stock(holding) - (after.taken - before.taken), {slot: after})


class UnpricedHoldings:
    """Reads the outcomes of an unpriced token's trades, once a sale needs more than is in stock."""

    def __init__(self, ledger: Ledger, clock: Clock) -> None:
        self._ledger = ledger
        self._clock = clock
        self._lock = asyncio.Lock()
        self._missed_at: dict[tuple[WalletToken, str], float] = {}

    async def settle(
        self,
        policy_id: str | None,
        node: Node,
        holding: WalletToken,
        owner: Address,
        wanted: int,
        is_taxed: bool,
    ) -> None:
        """`owner` is the wallet's address on the chain. A node that fails leaves the stock as it is."""
        with suppress(TimeoutError, SwapgateError):
            stock, pending = await self._ledger.read(
                lambda each: (each.stock(holding), each.pending(holding))
            )
            if stock >= wanted and len(pending) <= MOST_PENDING:
                return
            async with asyncio.timeout(_WAIT_SECONDS), self._lock:
                lately = self._clock.steady() - _RETRY_SECONDS
                self._missed_at = {key: at for key, at in self._missed_at.items() if at > lately}
                due = [each for each in pending.items() if (holding, each[0]) not in self._missed_at]
                top = await _confirmed_block(node) if due and isinstance(node, EvmNode) else None
                for batch in (dict(due[at : at + _AT_ONCE]) for at in range(0, len(due), _AT_ONCE)):
                    found = await asyncio.gather(
                        *(self._outcome(node, owner, each, top) for each in batch.values())
                    )
                    known = {
                        slot: (batch[slot], each) for slot, each in zip(batch, found, strict=True) if each
                    }
                    self._missed_at |= {
                        (holding, slot): self._clock.steady() for slot in batch.keys() - known
                    }
                    if known:
                        await self._ledger.write(partial(_record, policy_id, holding, owner, is_taxed, known))

    async def _outcome(
        self, node: Node, owner: Address, pending: PendingTrades, top: Header | None
    ) -> SlotOutcome | None:
        attempts, deadline = pending.attempts, max(each.deadline for each in pending.attempts)
        if not isinstance(node, EvmNode):
            outcome = await outcomes.on_hedera(node, owner, attempts[0])
            now = 0 if outcome else (await node.head()).timestamp
            return outcome or (SlotOutcome() if deadline + DAY < now else None)
        assert top
        if attempts[0].is_order:
            outcome = await outcomes.of_orders(node, owner, attempts, top)
        elif (nonce := attempts[0].nonce) is not None and await node.nonce(owner, top.number) <= nonce:
            outcome = SlotOutcome() if deadline < top.timestamp else None
        else:
            outcome = await outcomes.of_transactions(node, owner, attempts, top)
        return outcome or (_UNKNOWN if deadline + DAY < top.timestamp else None)


async def _confirmed_block(node: EvmNode) -> Header:
    head, depth = await node.header(newest=True), node.chain.confirmations - 1
    return await node.header(max(head.number - depth, 0)) if depth else head


def _record(
    policy_id: str | None,
    holding: WalletToken,
    owner: Address,
    is_taxed: bool,
    known: Mapping[str, tuple[PendingTrades, SlotOutcome]],
    ledger: LedgerWriter,
) -> None:
    """One transaction can be signed again after it was read, and must deliver once."""
    stock, closed = ledger.stock(holding), dict[str, PendingTrades | None]()
    counted = set()
    for slot, (pending, outcome) in known.items():
        if ledger.policy_id != policy_id or ledger.pending_in(holding, slot) != pending:
            continue
        changes = {} if is_taxed and pending.taken else outcome.changes  # a sale's log may omit the tax
        change = changes.get((owner, holding.token), -pending.taken) if outcome.succeeded else 0
        if change > 0:
            is_new = outcome.reference not in counted and not ledger.recall(
                "counted", *holding, outcome.reference
            )
            ledger.remember(
                "counted", *holding, outcome.reference, record=LedgerRecord("", ledger.now + 2 * DAY)
            )
            counted.add(outcome.reference)
            change *= is_new
        stock, closed[slot] = stock + max(pending.taken + change, 0), None
    if closed:
        ledger.store_stock(holding, stock, closed)
