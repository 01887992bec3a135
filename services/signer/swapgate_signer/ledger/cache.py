"""What the rules need of the ledger at every request, kept in memory.

It is fed only from committed rows that the state's hashes cover, at the start of each transaction, whichever
signer wrote them. So a commit that failed, or whose reply was lost, cannot part it from the database.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa

from swapgate.core.addresses import Address
from swapgate_signer.clock import DAY, HourlyCount
from swapgate_signer.ledger import charges
from swapgate_signer.ledger.approvals import TradeApprovals
from swapgate_signer.ledger.audit import GENESIS
from swapgate_signer.ledger.charges import SETTLED, Charge
from swapgate_signer.ledger.claims import CLAIM
from swapgate_signer.ledger.records import LedgerRecords
from swapgate_signer.ledger.spending import Spending


class RowsAltered(Exception):
    """Rows are not those that the state's hashes cover."""


class LedgerCache:
    """The ledger in memory: the last day's charges as running totals, and all records."""

    def __init__(self, connection: sa.Connection, state: Mapping[str, Any], now: float) -> None:
        self.spending = Spending()
        self.signatures: dict[tuple[Address, str], HourlyCount] = defaultdict(HourlyCount)
        self.records, self.approvals = LedgerRecords({}), TradeApprovals(())
        self._last_id, self._head = charges.last_before(connection, now - DAY)
        rows = charges.after(connection, self._last_id)
        if next((row.previous for row in rows.values()), state["charges_head"]) == GENESIS:
            self._head = GENESIS  # the chain began within the day, when the ledger was sealed
        self._add(rows, state["charges_head"])
        self.catch_up(connection, state, now)

    def catch_up(self, connection: sa.Connection, state: Mapping[str, Any], now: float) -> None:
        if state["charges_head"] != self._head:
            self._add(charges.after(connection, self._last_id), state["charges_head"])
        if state["records_sha256"] != self.records.sha256:
            if (records := LedgerRecords.load(connection)).sha256 != state["records_sha256"]:
                raise RowsAltered
            self.records, self.approvals = records, TradeApprovals.among(records, now)
        self.read_at = now
        self.spending.advance(now)

    def _add(self, rows: Mapping[int, Charge], head: str) -> None:
        if not charges.leads(self._head, list(rows.values()), head):
            raise RowsAltered
        for row in rows.values():
            self._charge(row)
        self._last_id, self._head = max(rows, default=self._last_id), head

    def _charge(self, row: Charge) -> None:
        self.spending.advance(row.charged_at)
        if row.share == SETTLED:
            self.spending.settle(row.wallet, row.slot, row.units)
            return
        claim = CLAIM.validate_json(row.claim) if row.claim else None
        self.spending.add(row.wallet, row.slot, row.units, row.charged_at, claim)
        self.signatures[row.wallet, row.share].add(row.charged_at, row.weight)
