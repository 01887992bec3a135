"""Settles a charge to what happened, once its block is final. Until then a reorg could undo it.

No log shows the native coin that a swap brought. It is settled only if the swap unwrapped it, the node has
that block's balances, the wallet has signed no order or deposit within the day, and the block has no refund.
"""

import asyncio
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from functools import partial

from swapgate.core.addresses import NATIVE, Address, checksummed
from swapgate.core.chains import Chain
from swapgate.core.errors import SwapgateError
from swapgate.core.hedera import TransactionId
from swapgate.nodes.evm import EvmNode
from swapgate.nodes.evm_records import Header, Receipt, quantity
from swapgate.protocols.abi import to_hex
from swapgate.protocols.erc20 import WITHDRAWN
from swapgate.protocols.open_intents import REFUNDED
from swapgate_signer.clock import DAY, HOUR
from swapgate_signer.ledger.claims import Claim
from swapgate_signer.ledger.ledger import Ledger
from swapgate_signer.ledger.snapshot import LedgerSnapshot
from swapgate_signer.ledger.spending import OpenSlot
from swapgate_signer.ledger.writer import LedgerWriter
from swapgate_signer.policy import budgets
from swapgate_signer.prices.book import PriceBook
from swapgate_signer.prices.sources import Node
from swapgate_signer.settlement import outcomes
from swapgate_signer.settlement.outcomes import SlotOutcome

SETTLED_BUDGETS = (budgets.DAY_VOLUME, budgets.DAY_LOSS, budgets.DAY_UNPRICED, budgets.DAY_GAS)

_FOR_GOOD = (budgets.TRADES, budgets.PAYEE, "deposit_nonce", "resale")
_WAIT_SECONDS = 4
_AT_ONCE = 4
_HEDERA_COPY_SECONDS = 200  # a copy that another node was given can be charged for three minutes
_UNTAGGED_FINAL_SECONDS = HOUR


class Settler:
    """Replaces worst-case charges with what the chain shows to have happened.

    Reads outcomes only when it is asked to, so a wallet that is far from its budgets costs no request.
    """

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._runs: dict[Address, asyncio.Task[None]] = {}
        self._seen: dict[tuple[Address, int], int] = {}

    def begin(
        self, wallet: Address, policy_id: str | None, books: Mapping[int, PriceBook]
    ) -> asyncio.Task[None]:
        if wallet not in self._runs or self._runs[wallet].done():
            self._runs[wallet] = asyncio.create_task(self._run(wallet, policy_id, books))
        return self._runs[wallet]

    async def settle(self, wallet: Address, policy_id: str | None, books: Mapping[int, PriceBook]) -> None:
        """With a slow node the work goes on after this has returned."""
        await asyncio.wait([self.begin(wallet, policy_id, books)], timeout=_WAIT_SECONDS)

    def close(self) -> None:
        for run in self._runs.values():
            run.cancel()

    async def _run(self, wallet: Address, policy_id: str | None, books: Mapping[int, PriceBook]) -> None:
        await asyncio.gather(*(self._on_chain(wallet, policy_id, book) for book in books.values()))

    async def _on_chain(self, wallet: Address, policy_id: str | None, book: PriceBook) -> None:
        """A node that fails leaves the charges as they are."""
        chain_id, node = book.policy.chain.chain_id, book.node
        with suppress(SwapgateError):
            slots, reads_coins = await self._ledger.read(partial(_open_slots, wallet, chain_id))
            if not slots:
                return
            if not isinstance(node, EvmNode):
                top = None
                slots = _past_on_hedera(slots, (await node.head()).timestamp)
            elif (top := await _final_block(node)).number == self._seen.get((wallet, chain_id)):
                return
            else:
                slots = _mined_or_lapsed(slots, await node.nonce(wallet), top)
            reads_coins &= wallet not in book.policy.recipients
            names, is_whole = list(slots), True
            for batch in (names[at : at + _AT_ONCE] for at in range(0, len(names), _AT_ONCE)):
                asked = (_outcome(node, wallet, _claims(slots[slot]), top, reads_coins) for slot in batch)
                found = dict(zip(batch, await asyncio.gather(*asked, return_exceptions=True), strict=True))
                is_whole &= not any(isinstance(each, BaseException) for each in found.values())
                if known := [
                    (slot, slots[slot], each) for slot, each in found.items() if isinstance(each, SlotOutcome)
                ]:
                    await self._ledger.write(partial(_record, wallet, policy_id, known))
            if top and is_whole:
                self._seen[wallet, chain_id] = top.number


def _claims(slot: OpenSlot) -> list[Claim]:
    return [claim for claim in slot.claims if claim]


def _open_slots(wallet: Address, chain_id: int, ledger: LedgerSnapshot) -> tuple[dict[str, OpenSlot], bool]:
    """Also whether a rise in the wallet's native balance can only be its own transaction's doing."""
    slots = {
        slot: each
        for (owner, slot), each in ledger.spending.open.items()
        if owner == wallet and all(claim and claim.chain_id == chain_id for claim in each.claims)
    }
    return slots, ledger.now - ledger.spending.paid_later_at[wallet] > DAY


async def _final_block(node: EvmNode) -> Header:
    """Where the node has no `finalized` tag, a block counts as final an hour later."""
    with suppress(SwapgateError):
        return await node.header("finalized")
    top = head = await node.header()
    depth = node.view.blocks_in(_UNTAGGED_FINAL_SECONDS)
    while top.number and head.timestamp - top.timestamp < _UNTAGGED_FINAL_SECONDS:
        top, depth = await node.header(max(head.number - depth, 0)), depth * 2
    return top


def _mined_or_lapsed(slots: Mapping[str, OpenSlot], next_nonce: int, top: Header) -> dict[str, OpenSlot]:
    def is_due(claim: Claim) -> bool:
        attempt = claim.attempt
        return attempt.deadline < top.timestamp if attempt.is_order else (attempt.nonce or 0) < next_nonce

    return {slot: each for slot, each in slots.items() if all(map(is_due, _claims(each)))}


def _past_on_hedera(slots: Mapping[str, OpenSlot], now: int) -> dict[str, OpenSlot]:
    """Where several bodies were signed under one id, the record does not tell which was carried out."""

    def is_due(claims: Sequence[Claim]) -> bool:
        start = TransactionId.parse(claims[0].attempt.reference).seconds
        return len(claims) == 1 and start + _HEDERA_COPY_SECONDS < now < start + HOUR * 24

    return {slot: each for slot, each in slots.items() if is_due(_claims(each))}


async def _outcome(
    node: Node,
    wallet: Address,
    claims: Sequence[Claim],
    top: Header | None,
    reads_coins: bool,
) -> SlotOutcome | None:
    attempts = [claim.attempt for claim in claims]
    if not isinstance(node, EvmNode):
        return await outcomes.on_hedera(node, claims[0].owner, attempts[0])
    assert top
    if attempts[0].is_order:
        return await outcomes.of_orders(node, wallet, attempts, top)
    outcome = await outcomes.of_transactions(node, wallet, attempts, top)
    if not (outcome and outcome.receipt and outcome.succeeded):
        return outcome
    chain = node.chain
    others = {*chain.reactors.values(), chain.spoke_pool, chain.origin_settler}
    others |= {address for _, address in chain.open_intents or ()}
    if any(log.address in others for log in outcome.receipt.logs):
        return replace(outcome, changes={})  # an order's fill inside the swap is not the swap's output
    mined = next(claim for claim in claims if claim.attempt.reference == outcome.reference)
    worst = next(
        (each.worst for each in mined.movements if (each.party, each.token) == (wallet, NATIVE)), None
    )
    if reads_coins and worst is not None and (unwrapped := _unwrapped(chain, outcome.receipt)):
        with suppress(SwapgateError):
            if (moved := await _coins_moved(node, wallet, outcome.receipt.block_number)) is not None:
                change = min(moved + outcome.fee, min(worst, 0) + unwrapped)
                return replace(outcome, changes={**outcome.changes, (wallet, NATIVE): max(change, worst)})
    return outcome


def _unwrapped(chain: Chain, receipt: Receipt) -> int:
    """No log shows the native coin's way, and a rise of the balance could be someone else's deposit."""
    logs = (log for log in receipt.logs if log.address == chain.wrapped_native.address)
    events = map(WITHDRAWN.values, filter(WITHDRAWN.matches, logs))
    return sum(amount for holder, amount in events if holder in chain.contracts.routers.values())


async def _coins_moved(node: EvmNode, wallet: Address, block: int) -> int | None:
    """The change of the wallet's balance, if it sent only one transaction in that block.

    An escrow's refund is the wallet's own coin, and anyone can send it in any block, however late.
    """
    if pinned := node.chain.open_intents:
        query = {"address": pinned.escrow, "topics": [to_hex(REFUNDED.topic)]}
        if await node.logs(query | {"fromBlock": hex(block), "toBlock": hex(block)}):
            return None
    before, after, first, last = await asyncio.gather(
        *(node.ask(quantity, "eth_getBalance", wallet, hex(each)) for each in (block - 1, block)),
        *(node.nonce(wallet, each) for each in (block - 1, block)),
    )
    return after - before if last - first == 1 else None


def _record(
    wallet: Address,
    policy_id: str | None,
    known: Sequence[tuple[str, OpenSlot, SlotOutcome]],
    ledger: LedgerWriter,
) -> None:
    """The policy names the node that was believed, and may have been replaced for that very reason."""
    for slot, seen, outcome in known:
        if ledger.policy_id != policy_id or ledger.spending.open.get((wallet, slot)) != seen:
            continue
        claims = _claims(seen)
        amounts = {
            key: 0 for each in claims for key in each.charges if budgets.policy_key(key) not in _FOR_GOOD
        }
        if mined := next((each for each in claims if each.attempt.reference == outcome.reference), None):
            amounts |= {key: units for key, units in real_charges(mined, outcome).items() if key in amounts}
        what = "was carried out" if outcome.succeeded else "failed" if mined else "can no longer take effect"
        entry = {
            "event": "settled",
            "wallet": checksummed(wallet),
            "chain_id": claims[0].chain_id,
            "reference": outcome.reference or claims[-1].attempt.reference,
            "charges": {key: str(units) for key, units in amounts.items()},
            "summary": f"What was signed {what}, and is now charged what it really cost.",
        }
        ledger.record_settlement(wallet, slot, amounts, entry)


def real_charges(claim: Claim, outcome: SlotOutcome) -> dict[str, int]:
    """At the prices of its signing. What the outcome does not show stays at its worst, and no gain counts."""
    real = dict(claim.charges) if outcome.succeeded else {}
    if claim.fee_budget in claim.charges:
        real[claim.fee_budget] = math.ceil(outcome.fee * claim.fee_rate)
    if not outcome.succeeded:
        return real
    moved = [(each, outcome.changes.get((each.party, each.token), each.worst)) for each in claim.movements]
    spared = sum((each.loss(each.worst) - each.loss(change) for each, change in moved), Fraction(0))
    unspent = (each.loss(each.worst) - each.loss(min(change, 0)) for each, change in moved if each.worst < 0)
    savings = dict.fromkeys((budgets.DAY_LOSS, budgets.DAY_UNPRICED), spared)
    for key, usd in (savings | {budgets.DAY_VOLUME: sum(unspent, Fraction(0))}).items():
        if key in real:
            real[key] = max(real[key] - math.floor(usd * 10**budgets.USD_DECIMALS), 0)
    return real
