"""Writes a file so that a crash leaves either the old one or the new one."""

import os
import tempfile
from pathlib import Path

from swapgate.runtime.files import config_error


def write_durably(path: Path, content: bytes, mode: int = 0o600) -> None:
    try:
        descriptor, draft = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
        try:
            with os.fdopen(descriptor, "wb") as file:
                os.fchmod(descriptor, mode)
                file.write(content)
                file.flush()
                os.fsync(descriptor)
            Path(draft).replace(path)
        finally:
            Path(draft).unlink(missing_ok=True)
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
    except OSError as error:
        raise config_error(path, f"cannot be written: {error.strerror}.") from None
