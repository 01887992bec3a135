"""Trades that wait for the operator, and the operator's decisions."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Self

from pydantic import TypeAdapter

from swapgate.core.addresses import Address
from swapgate_signer.ledger.records import Record, Records
from swapgate_signer.policy.file import HOUR
from swapgate_signer.policy.rules import APPROVAL_THRESHOLD
from swapgate_signer.statement import Statement

MAX_PENDING = 50
"""For each wallet: this many that an operation waits for, and as many that a limit refused."""

_KEPT_SECONDS = HOUR


class State(StrEnum):
    PENDING = "pending"
    APPROVED = "approved"
    REJECTED = "rejected"
    EXPIRED = "expired"
    USED = "used"


@dataclass(frozen=True, slots=True)
class Approval:
    """One trade's leave to pass the limits in `waivers`. It is stored, so a new field needs a default.

    Times are the ledger's. Where it lifts the gas budget, the trade and the allowances before it may cost
    `max_fee` together, in the native coin's base units, and `fees` has what each slot has taken of that.
    """

    id: str
    operation_id: str
    wallet: Address
    chain_id: int
    chain: str
    statement: Statement
    waivers: frozenset[str]
    reason: str
    filed_at: float
    lapses_at: float
    decision: State = State.PENDING
    slot: str | None = None
    max_fee: int = 0
    fees: dict[str, int] = field(default_factory=dict)

    def state(self, now: float) -> State:
        undone = self.decision in (State.PENDING, State.APPROVED)
        return State.EXPIRED if undone and now >= self.lapses_at else self.decision

    def is_live(self, now: float) -> bool:
        return self.state(now) in (State.PENDING, State.APPROVED)

    @property
    def is_awaited(self) -> bool:
        return self.waivers == {APPROVAL_THRESHOLD}

    def serves(self, slot: str | None, now: float) -> bool:
        """Once used, it serves only replacements of its transaction, of which one at most is mined."""
        if self.decision is State.USED:
            return slot == self.slot and now < self.lapses_at
        return self.state(now) is State.APPROVED

    def fees_with(self, slot: str, fee: int, adds_up: bool) -> dict[str, int]:
        """A replaced EVM transaction pays nothing. On Hedera every duplicate pays."""
        before = self.fees.get(slot, 0)
        return self.fees | {slot: before + fee if adds_up else max(before, fee)}

    def as_record(self) -> Record:
        return Record(_JSON.dump_json(self).decode(), self.lapses_at + _KEPT_SECONDS)


_JSON = TypeAdapter(Approval)


class Approvals:
    """Those that are live or closed lately, oldest first."""

    def __init__(self, known: Iterable[Approval]) -> None:
        self._by_id = {each.id: each for each in sorted(known, key=lambda each: each.filed_at)}

    @classmethod
    def among(cls, records: Records, now: float) -> Self:
        stored = (_JSON.validate_json(value) for _, value in records.under("approval"))
        return cls(each for each in stored if each.lapses_at + _KEPT_SECONDS > now)

    def all(self) -> list[Approval]:
        return list(self._by_id.values())

    def get(self, approval_id: str) -> Approval | None:
        return self._by_id.get(approval_id)

    def of(self, wallet: Address, chain_id: int) -> list[Approval]:
        return [each for each in self._by_id.values() if each.wallet == wallet and each.chain_id == chain_id]

    def is_full(self, like: Approval, now: float) -> bool:
        """A dropped one counts until it would have lapsed, or filing and dropping could fill the disk."""
        undecided = (State.PENDING, State.EXPIRED)
        pending = (
            each for each in self._by_id.values() if each.decision in undecided and now < each.lapses_at
        )
        alike = sum(each.wallet == like.wallet and each.is_awaited == like.is_awaited for each in pending)
        return alike >= MAX_PENDING
