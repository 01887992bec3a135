"""The ledger: a database that one signer owns or several share, and the transactions on it."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import sqlalchemy as sa
import structlog

from swapgate.core.errors import Code, SwapgateError
from swapgate.runtime.database import Database, Place
from swapgate.runtime.store_moves import Store
from swapgate_signer.clock import DAY, Clock, LedgerTime, Moment, SharedTime
from swapgate_signer.keys.keystore import LEDGER_FILE
from swapgate_signer.keys.seal_key import SealKey
from swapgate_signer.keys.wallet import Wallet
from swapgate_signer.ledger import audit, seal, tables
from swapgate_signer.ledger.cache import LedgerCache, RowsAltered
from swapgate_signer.ledger.marks import Mark, Marks
from swapgate_signer.ledger.records import LedgerRecords
from swapgate_signer.ledger.seal import StateRow
from swapgate_signer.ledger.snapshot import LedgerSnapshot
from swapgate_signer.ledger.writer import LedgerWriter

T = TypeVar("T")
S = TypeVar("S", bound=LedgerSnapshot)

log = structlog.get_logger()

NAME = "signer"
LEDGER_GONE = "its ledger is new, so it does not know what its keys signed in the last 24 hours"
LEDGER_SHRANK = "its ledger is an earlier copy, so it does not know all that was signed and decided"
LEDGER_ALTERED = "its ledger has been changed by something else, so it does not know what is true of it"

_MIGRATIONS = Path(__file__).with_name("migrations")
_IDLE_SECONDS = 10
_MOST_LEAD_SECONDS = 300
_NO_WRAPS = (None, "[]")


def ledger_path(home: Path) -> Path:
    return home / "signer" / LEDGER_FILE


def ledger_store(home: Path) -> Store:
    return Store(NAME, "signer", ledger_path(home), _MIGRATIONS, verify=audit.verify_stored)


def has_tables(connection: sa.Connection) -> bool:
    return sa.inspect(connection).has_table(tables.state.name)


@dataclass(frozen=True, slots=True)
class LedgerKeys:
    """The wallets that open a ledger, and what is known of them should it have no seal of theirs.

    `are_new` says that they have never signed, and `is_first_start` that no signer has run with a key in this
    home. `first` is a key that a command chose for the ledger.
    """

    wallets: Sequence[Wallet]
    are_new: bool
    is_first_start: bool = False
    first: SealKey | None = None


class _Doubt(Exception):
    """The ledger cannot be relied on. The argument says why."""


class Ledger:
    """The signer's sealed database of signatures, charges, approvals and audit entries.

    One transaction runs at a time, and only they touch the cache. Their work must wait for nothing. Each
    begins by checking the seal, and that the ledger has not gone back. One that fails is sealed afresh, in
    doubt. `unsaved_pause` stops this signer before, or without, the database knowing of it.
    """

    def __init__(self, place: Place, clock: Clock, keys: LedgerKeys, marks: Marks | None = None) -> None:
        self._database = Database.open(place, _MIGRATIONS, NAME)
        self._clock = clock
        self._wallets = keys.wallets
        self._marks = marks or Marks()
        self._known = self._marks.read()
        self._memory: LedgerCache | None = None
        self._time: LedgerTime | SharedTime | None = None
        self._opened_at = clock.steady()
        self._wall_origin = clock.wall() - clock.steady()
        self.has_mark = self._known is not None
        self.unsaved_pause: str | None = None
        self.is_shared = self._database.is_shared
        self.key = SealKey(b"")
        self.has_past = True
        """False where the ledger's key was drawn just now, so that nothing can have been signed under it."""
        self._database.write_now(lambda connection: self._unlock(connection, keys))

    @property
    def salt(self) -> bytes:
        """What makes an EVM transaction one that this ledger's signers can tell for their own."""
        return self.key.mac("signature")

    async def read(self, work: Callable[[LedgerSnapshot], T]) -> T:
        try:
            return await self._database.read_briefly(lambda each: work(self._open(LedgerSnapshot, each)))
        except _Doubt:
            return await self._write(work)

    async def write(self, work: Callable[[LedgerWriter], T]) -> T:
        """No signer records anything between what `work` sees and what it adds, which is then on disk."""
        is_idle = self._memory is None or self._clock.steady() - self._opened_at > _IDLE_SECONDS
        if self.is_shared and is_idle:
            await self.read(lambda _: None)  # a long catch-up must not hold the lock
        return await self._write(work)

    async def close(self) -> None:
        try:
            await self.write(LedgerWriter.record_counted_refusals)
        finally:
            self._database.close()

    async def _write(self, work: Callable[[LedgerWriter], T]) -> T:
        def run(connection: sa.Connection) -> tuple[T, LedgerWriter]:
            writer = self._open(LedgerWriter, connection)
            result = work(writer)
            writer.finish()
            return result, writer

        for _ in range(2):
            try:
                result, writer = await self._database.write(run, self._committed)
            except _Doubt:
                await self._database.write(self._restore, self._restored)
                continue
            if self.unsaved_pause == writer.pause:
                self.unsaved_pause = None
            return result
        raise SwapgateError(Code.STORAGE_UNAVAILABLE, "Something keeps changing the signer's ledger.")

    def _committed(self, outcome: tuple[object, LedgerWriter]) -> None:
        self._restored(outcome[1].mark)

    def _restored(self, mark: Mark | None) -> None:
        """Runs before the next transaction can, and before any signature leaves."""
        if mark:
            self._known = mark
            self._marks.write(mark)

    def _open(self, kind: type[S], connection: sa.Connection) -> S:
        self._opened_at = self._clock.steady()
        if not seal.is_authentic(state := seal.read_state(connection), self.key):
            raise _Doubt(LEDGER_ALTERED)
        mark = Mark(audit.AuditHead(state["audit_length"], state["audit_head"]), state["policy_id"])
        if self._known and not audit.has_grown(connection, self._known.head, mark.head):
            raise _Doubt(LEDGER_SHRANK)
        self._known = mark
        return self._view(kind, connection, state)

    def _view(self, kind: type[S], connection: sa.Connection, state: StateRow) -> S:
        moment = self._moment(connection, state)
        memory, self._memory = self._memory, None
        if memory and moment.now - memory.read_at < DAY:
            with suppress(RowsAltered):  # another signer may have sealed it afresh
                memory.catch_up(connection, state, moment.now)
                self._memory = memory
        try:
            self._memory = self._memory or LedgerCache(connection, state, moment.now)
        except RowsAltered:
            raise _Doubt(LEDGER_ALTERED) from None
        if (pause := state["pause_reason"]) is None:
            pause = self.unsaved_pause
        else:
            self.unsaved_pause = None  # so that a resume at any signer ends it here too
        return kind(connection, self.key, state, self._memory, moment, pause)

    def _moment(self, connection: sa.Connection, state: StateRow) -> Moment:
        if self._time is None:
            recorded = (state["ledger_time"], state["highest_wall"])
            self._time = SharedTime() if self.is_shared else LedgerTime(self._clock, *recorded)
        date = self._date(connection)
        if isinstance(self._time, LedgerTime):
            return Moment(self._time.now(), date, date, max(date, state["highest_wall"]))
        record = (state["ledger_time"], state["last_wall"])
        now = self._time.now(date, self._clock.steady(), record, state["highest_wall"])
        # Time that has been counted must not count again, at a restart, as time spent down.
        highest = max(date, state["highest_wall"] + now - state["ledger_time"])
        return Moment(now, date, self._clock.wall(), highest)

    def _date(self, connection: sa.Connection) -> float:
        """Whoever can edit the settings can name the server, so its date may not lead this signer's far."""
        if not self.is_shared:
            return self._clock.wall()
        own = max(self._clock.wall(), self._wall_origin + self._clock.steady())
        return min(self._database.now(connection), own + _MOST_LEAD_SECONDS)

    def _unlock(self, connection: sa.Connection, keys: LedgerKeys) -> None:
        state = seal.read_state(connection)
        wraps = state.get("wraps")
        if key := SealKey.unwrap(wraps or "", keys.wallets):
            self.key = key
            if seal.is_authentic(state, key) and (more := key.wrap(keys.wallets, state["wraps"])) != wraps:
                seal.store_state(connection, {**state, "wraps": more}, key)
        elif wraps not in _NO_WRAPS and (self.is_shared or not keys.wallets):
            message = "The ledger belongs to other keys. Give this signer their files, or another ledger."
            raise SwapgateError(Code.INVALID_CONFIG, message)
        else:
            self._seal_first(connection, state, keys)
            self._known = None

    def _seal_first(self, connection: sa.Connection, state: StateRow, keys: LedgerKeys) -> None:
        """A ledger with no seal is believed only by keys that have never had one."""
        was_sealed = bool(self._known) or state.get("wraps") not in _NO_WRAPS
        is_believed = bool(state) and not was_sealed and not any(each.is_guarded for each in keys.wallets)
        has_had_keys = is_believed and state["wraps"] is None and not keys.is_first_start
        if keys.wallets and has_had_keys:
            # Every copy of such a ledger comes to the same key, and so knows the others' transactions.
            self.key = SealKey(
                SealKey(keys.wallets[0].seal_secrets[0]).mac("ledger", audit.first(connection))
            )
        elif keys.first:
            self.key = keys.first
        else:
            self.key, self.has_past = SealKey(None if keys.wallets else b""), False
        fresh = seal.blank_state(connection, self._date(connection))
        if is_believed:
            fresh = {**state, "policy_id": "", "settings_sha256": "", "wraps": "[]"}
        elif was_sealed:
            fresh = {**fresh, "policy_id": seal.new_policy_id() if self._known else ""}
        elif state.get("pause_reason") is not None:
            fresh = {**fresh, "pause_reason": "it was paused before it had a key"}
        is_whole = not keys.wallets or (not was_sealed and (keys.are_new or has_had_keys))
        self._seal(connection, fresh, is_believed, None if is_whole else LEDGER_GONE)

    def _restore(self, connection: sa.Connection) -> Mark | None:
        """The policy stays in force only if it is known to be the latest that the owner confirmed."""
        try:
            self._open(LedgerSnapshot, connection)
        except _Doubt as doubt:
            reason = str(doubt)
        else:
            return None  # another signer has seen to it
        state, known = seal.read_state(connection), self._known
        policy = {name: state.get(name) for name in ("policy_id", "policy_sha256", "settings_sha256")}
        if not known or known.policy_id != policy["policy_id"]:
            policy = {"policy_id": seal.new_policy_id(), "policy_sha256": "", "settings_sha256": ""}
        if seal.is_authentic(state, self.key):
            trusts_records = LedgerRecords.load(connection).sha256 == state["records_sha256"]
            if (last := audit.last(connection)).length > state["audit_length"]:
                state = {**state, "audit_length": last.length, "audit_head": last.hash}
        else:
            state, trusts_records, self._time = (
                seal.blank_state(connection, self._date(connection)),
                False,
                None,
            )
        return self._seal(connection, {**state, **policy}, trusts_records, reason)

    def _seal(
        self, connection: sa.Connection, state: StateRow, trusts_records: bool, doubt: str | None
    ) -> Mark:
        wraps = self.key.wrap(self._wallets, state["wraps"])
        seal.seal_afresh(connection, {**state, "wraps": wraps}, self.key, trusts_records)
        self._memory = None
        writer = self._view(LedgerWriter, connection, seal.read_state(connection))
        if doubt:
            log.error("paused until the owner resumes", reason=doubt)
            writer.record_doubt(doubt)
        writer.finish()
        return writer.mark
