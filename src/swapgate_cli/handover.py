"""Writes the files that the owner makes and a service's user must read."""

import os
from contextlib import suppress
from pathlib import Path

from swapgate.runtime.disk import write_durably


def hand_over(path: Path, content: bytes, mode: int) -> None:
    """A file keeps its owner and group. A new one takes its folder's, so root can write for a service."""
    like = (path if path.exists() else path.parent).stat()
    write_durably(path, content, mode)
    with suppress(PermissionError):
        os.chown(path, like.st_uid, like.st_gid, follow_symlinks=False)


def make_public_folder(folder: Path) -> None:
    if not folder.exists():
        folder.mkdir(parents=True, exist_ok=True)
        folder.chmod(0o755)  # whatever the umask
