"""How far the ledger has come, kept outside it: its own seal cannot tell that it is an earlier copy."""

import hashlib
import json
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from swapgate.core.addresses import Address
from swapgate_signer.ledger.audit import Head

_VERSION = 1
_BYTES = 200


class Mark(NamedTuple):
    """A point in the ledger's history: the audit log's head, and the confirmation that was then in force."""

    head: Head
    policy_id: str


class Marks:
    """Open files that each hold the latest mark. The first that has one is believed.

    They are not synced to disk: after a power cut an older mark only proves less.
    """

    def __init__(self, descriptors: Sequence[int] = ()) -> None:
        self._descriptors = descriptors

    def read(self) -> Mark | None:
        for descriptor in self._descriptors:
            with suppress(OSError, ValueError, TypeError):
                version, length, head, policy_id = json.loads(os.pread(descriptor, _BYTES, 0))
                if version == _VERSION:
                    return Mark(Head(int(length), str(head)), str(policy_id))
        return None

    def write(self, mark: Mark) -> None:
        text = json.dumps([_VERSION, *mark.head, mark.policy_id]).ljust(_BYTES)
        for descriptor in self._descriptors:
            with suppress(OSError):
                os.pwrite(descriptor, text.encode(), 0)


def open_mark_file(home: Path, wallet: Address) -> list[int]:
    """In the user's state folder, which a copy of the home leaves behind. A container may have none."""
    name = hashlib.sha256(bytes(home.resolve()) + wallet.encode()).hexdigest()[:32]
    try:
        folder = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state", "swapgate")
        folder.mkdir(parents=True, exist_ok=True, mode=0o700)
        return [os.open(folder / f"{name}.mark", os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)]
    except (OSError, RuntimeError):
        return []
