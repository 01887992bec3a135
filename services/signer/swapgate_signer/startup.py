"""Opens the keys and the ledger, and finds which policy is in force."""

from collections.abc import Sequence
from functools import partial

import structlog

from swapgate.core.errors import SwapgateError
from swapgate.core.settings import Settings
from swapgate.runtime.store_moves import choose_place
from swapgate_signer.clock import Clock
from swapgate_signer.keys.keystore import Keystore
from swapgate_signer.ledger.ledger import Ledger, LedgerKeys, ledger_store
from swapgate_signer.ledger.marks import Marks, MarkStore, StateFile
from swapgate_signer.ledger.offline_confirmation import (
    ConfirmationNote,
    is_note_missing,
    note_path,
    read_note,
)
from swapgate_signer.ledger.writer import LedgerWriter
from swapgate_signer.policy.confirmed import ConfirmedFiles, read_files
from swapgate_signer.policy.model import policy_path
from swapgate_signer.signing.signer import Signer

log = structlog.get_logger()


async def start_signer(
    settings: Settings, clock: Clock, passphrase: str, marks: Sequence[MarkStore]
) -> Signer:
    """`marks` are places that the signer's parent keeps for it."""
    home, keystore = settings.home, Keystore(settings.home)
    place = choose_place(ledger_store(home), settings.signer.database_url)
    wallets, first_start = keystore.unlock(passphrase), keystore.first_start
    if not wallets and not ledger_store(home).file.exists():
        first_start.expect()
    note, is_guarded = read_note(home, wallets), any(wallet.is_guarded for wallet in wallets)
    is_vouched = not is_guarded or bool(note and note.confirmation.are_keys_new)
    are_new = is_vouched and first_start.knows(wallet.key for wallet in wallets)
    keys = LedgerKeys(wallets, are_new, first_start.is_ahead, note.key if note else None)
    kept = Marks([*marks, StateFile(home, wallets[0].address, "mark")] if wallets else [])
    signer = Signer(settings, wallets, Ledger(place, clock, keys, kept), clock)
    try:
        await signer.ledger.write(partial(_record_start, signer, note, is_guarded))
        await signer.latest_policy()
        if wallets:
            first_start.end()  # only now that any pause is on disk
        if signer.in_force.files and wallets:
            keystore.guard(passphrase, wallets)
        if note:
            note_path(home).unlink()
    except BaseException:
        await signer.close()
        raise
    signer.rollback_check.begin(signer.books)
    return signer


def _record_start(
    signer: Signer, note: ConfirmationNote | None, is_guarded: bool, ledger: LedgerWriter
) -> None:
    """A start confirms nothing, but for keys that have never run under a confirmed policy."""
    settings, files = signer.own_settings, ledger.confirmed()
    summary = f"The signer started with the wallets: {', '.join(signer.addresses) or 'none'}."
    first: ConfirmedFiles | None = None
    if signer.wallets and is_note_missing(settings.home, signer.wallets, ledger.policy_id, note):
        ledger.put_in_force(files := None)
        ledger.record_doubt("what the owner last confirmed, while it was stopped, has gone missing")
    elif note and note.confirmation.files and note.confirmation.replaces == ledger.policy_id:
        first = note.confirmation.files
    elif not signer.wallets:
        first = read_files(settings, {}) if policy_path(settings).exists() else None
    elif not is_guarded and not ledger.policy_id:
        first = read_files(settings, signer.addresses)
        if signer.ledger.is_shared and ledger.policy_sha256 not in ("", first.policy_sha256):
            first = None  # its file may be an old one
    if first:
        ledger.put_in_force(files := first)
    if signer.wallets and not _are_current(signer, files):
        log.warning("its files are not in force until the owner runs `swapgate policy reload`")
        summary += " Its files are not those in force." if files else " No policy is in force."
    if ledger.pause_reason is not None:
        log.warning("paused until `swapgate resume`", reason=ledger.pause_reason)
        summary += f" It is paused: {ledger.pause_reason or 'no reason was given'}."
    ledger.record(
        {"event": "started", "policy_sha256": files.policy_sha256 if files else "", "summary": summary}
    )


def _are_current(signer: Signer, files: ConfirmedFiles | None) -> bool:
    try:
        own = read_files(signer.own_settings, signer.addresses)
    except SwapgateError:
        return False
    return bool(files and (own.policy, own.chains) == (files.policy, files.chains))
