"""The note that a command leaves for a signer that is not running: files that the owner has confirmed."""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from swapgate.runtime.disk import write_durably
from swapgate_signer.keys.seal_key import SealKey
from swapgate_signer.keys.wallet import Wallet
from swapgate_signer.ledger.marks import StateFile
from swapgate_signer.policy.confirmed import ConfirmedFiles

_VERSION = 1


class Confirmation(BaseModel, frozen=True):
    """Files that the owner confirmed while the signer was stopped.

    They take the place of the confirmation with the id `replaces`, and of no other. So a note that is put
    back later does nothing. `are_keys_new` says that they have never signed.
    """

    replaces: str
    files: ConfirmedFiles | None
    are_keys_new: bool = False


@dataclass(frozen=True, slots=True)
class ConfirmationNote:
    """A confirmation under the ledger's key, or under the key that a new ledger is to have."""

    key: SealKey
    confirmation: Confirmation


def note_path(home: Path) -> Path:
    return home / "signer" / "confirmed.json"


def read_note(home: Path, wallets: Sequence[Wallet]) -> ConfirmationNote | None:
    """None unless it is the owner's own."""
    with suppress(OSError, ValueError, KeyError, TypeError, RecursionError):
        stored = json.loads(note_path(home).read_bytes())
        key = SealKey.unwrap(stored["wraps"], wallets) if stored["version"] == _VERSION else None
        if key and (text := key.decrypt(stored["confirmation"], "note")):
            return ConfirmationNote(key, Confirmation.model_validate_json(text))
    return None


def write_note(home: Path, wallets: Sequence[Wallet], note: ConfirmationNote) -> None:
    """The digests stand outside too, for commands that have no passphrase. The signer does not read them."""
    files = note.confirmation.files
    stored = {
        "version": _VERSION,
        "replaces": note.confirmation.replaces,
        "digests": files and [files.policy_sha256, files.settings_sha256],
        "wraps": note.key.wrap(wallets),
        "confirmation": note.key.encrypt(note.confirmation.model_dump_json().encode(), "note"),
    }
    write_durably(note_path(home), json.dumps(stored, indent=2).encode() + b"\n")
    if files:
        with suppress(OSError):
            StateFile(home, wallets[0].address, "note").write(_trace(note.confirmation.replaces, note))


def is_note_missing(
    home: Path, wallets: Sequence[Wallet], policy_id: str, note: ConfirmationNote | None
) -> bool:
    """Whether a note was left to replace this confirmation, and is gone or has been swapped."""
    with suppress(OSError):
        left = StateFile(home, wallets[0].address, "note").read().strip()
        return left.startswith(_trace(policy_id, None)) and left != _trace(policy_id, note)
    return False


def _trace(replaces: str, note: ConfirmationNote | None) -> bytes:
    digest = hashlib.sha256(note.confirmation.model_dump_json().encode()).hexdigest() if note else ""
    return f"{_VERSION}:{replaces}:{digest}".encode()
