"""Tells whether a home's files are those in force. It cannot check the seal, so it is only advice."""

import json
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import TypeVar

import sqlalchemy as sa

from swapgate.core.errors import SwapgateError
from swapgate.core.settings import Settings
from swapgate.runtime.database import Database
from swapgate.runtime.store_moves import choose_place
from swapgate_cli.output import note
from swapgate_signer.keys.keystore import Keystore
from swapgate_signer.ledger import tables
from swapgate_signer.ledger.ledger import NAME, ledger_store
from swapgate_signer.ledger.offline_confirmation import note_path
from swapgate_signer.ledger.seal import StateRow, read_state
from swapgate_signer.policy.confirmed import settings_sha256, signer_tables

T = TypeVar("T")

ADVICE = "Run `swapgate policy reload` to see the difference and confirm it."


def in_sealed_ledger(settings: Settings, work: Callable[[sa.Connection, StateRow], T | None]) -> T | None:
    """None where the home has no ledger that a signer with a key has sealed."""

    def run(connection: sa.Connection) -> T | None:
        state = read_state(connection) if sa.inspect(connection).has_table(tables.confirmed.name) else {}
        return work(connection, state) if state.get("wraps") not in (None, "[]") else None

    place = choose_place(ledger_store(settings.home), settings.signer.database_url)
    if isinstance(place, Path) and not place.exists():
        return None
    with closing(Database(place, NAME)) as database:
        return database.read_now(run)


def difference(settings: Settings, policy_sha256: str) -> str:
    """A sentence, or nothing if the signer obeys this policy and these settings, or will when it starts."""
    state = in_sealed_ledger(settings, lambda _, found: found) or {}
    digests = [state.get("policy_sha256"), state.get("settings_sha256")]
    with suppress(OSError, ValueError, KeyError, TypeError, RecursionError):
        note = json.loads(note_path(settings.home).read_bytes())
        if note["replaces"] == state.get("policy_id", "") and note["digests"]:
            digests = [str(note["digests"][0]), str(note["digests"][1])]
    if not all(digests):
        is_guarded = any(file.guarded for file in Keystore(settings.home).files().values())
        return "No policy is in force, so nothing is signed." if is_guarded else ""
    if digests[0] != policy_sha256:
        return "The policy file is not the one in force."
    if digests[1] != settings_sha256(signer_tables(settings)):
        return "The chains' settings are not those in force at the signer."
    return ""


def tell_if_in_force(settings: Settings, sha256: str) -> dict[str, bool]:
    try:
        found = difference(settings, sha256)
    except SwapgateError as error:
        note(f"It is not known whether this file is in force. {error.message}")
        return {}
    if found:
        note(f"{found} {ADVICE}")
    return {"in_force": not found}
