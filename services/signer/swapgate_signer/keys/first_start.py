"""Tells a new home from one that has lost its ledger, until its signer first starts with a key."""

import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from swapgate.runtime.disk import write_durably
from swapgate_signer.keys.wallet import Key


@dataclass(frozen=True, slots=True)
class FirstStart:
    """The marker of a home whose signer has not yet run with a key.

    The folder has an empty file for each key that a command added. Any other key was copied in.
    """

    folder: Path

    @property
    def is_ahead(self) -> bool:
        return self.folder.is_dir()

    def expect(self) -> None:
        for folder in (self.folder.parent, self.folder):
            folder.mkdir(parents=True, exist_ok=True, mode=0o700)

    def note(self, key: Key) -> None:
        if self.is_ahead:
            write_durably(self._file(key), b"")

    def knows(self, keys: Iterable[Key]) -> bool:
        return all(self._file(key).exists() for key in keys)

    def end(self) -> None:
        if self.is_ahead:
            shutil.rmtree(self.folder)

    def _file(self, key: Key) -> Path:
        return self.folder / key.public_key.hex()
