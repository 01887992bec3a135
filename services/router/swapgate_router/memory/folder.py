"""The folder that holds both stores, and the lock that lets the owner clear it under a running router."""

import fcntl
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

FOLDER = "router/memory"


class NewerFormat(Exception):
    """A store was written by a later release."""

    def __init__(self, store: Path) -> None:
        super().__init__(f"{store.name} was written by a newer release. Upgrade Swapgate.")


@contextmanager
def held(folder: Path, mode: int = fcntl.LOCK_SH) -> Iterator[None]:
    """Hold it while making files by path, or what was cleared could come back in a new folder."""
    folder.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    with folder.with_suffix(".lock").open("a") as lock:
        fcntl.flock(lock, mode)
        yield


def clear(folder: Path) -> bool:
    """Whether there was anything. It opens neither store, so it also mends a damaged one."""
    if not folder.exists():
        return False
    with held(folder, fcntl.LOCK_EX):
        if not folder.is_dir():
            folder.unlink()
            return True
        # The folder itself stays, since it may be a link or a mount point.
        for entry in folder.iterdir():
            if entry.is_dir() and not entry.is_symlink():
                shutil.rmtree(entry)
            else:
                entry.unlink(missing_ok=True)
    return True
