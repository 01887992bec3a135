"""Reads a passphrase from a file, a prompt or standard input, and never from an argument or a variable."""

import getpass
import sys
from pathlib import Path

from swapgate.core.errors import Code, SwapgateError
from swapgate.core.settings import Settings
from swapgate.runtime.files import config_error

PASSPHRASE_SETTING = "signer.passphrase_file"

_FLAGS = {
    "passphrase": "--passphrase-file",
    "new passphrase": "--new-passphrase-file",
    "keystore password": "--password-file",
}


def passphrase_path(settings: Settings) -> Path | None:
    """No message may show it, since people type the passphrase itself there."""
    file = settings.signer.passphrase_file
    return file and settings.path(file)


def read_passphrase(settings: Settings | None, file: Path | None = None, confirm: bool = False) -> str:
    """`file` is the flag's, which comes before the setting's."""
    if file is None and settings and (configured := passphrase_path(settings)):
        return _first_line(configured, "passphrase", PASSPHRASE_SETTING)
    return read_secret("passphrase", file, confirm)


def read_secret(what: str, file: Path | None = None, confirm: bool = False) -> str:
    """The first line of `file`; with no file a prompt on a terminal, or else a line of standard input."""
    if file:
        return _first_line(file, what, _FLAGS[what])
    if sys.stdin and sys.stdin.isatty():
        secret = _prompt(f"{what.capitalize()}: ")
        if confirm and secret and secret != _prompt(f"{what.capitalize()}, again: "):
            raise SwapgateError(Code.INVALID_ARGUMENT, f"The two {what}s differ. Nothing was changed.")
    else:
        secret = sys.stdin.readline().removeprefix("\ufeff").rstrip("\r\n") if sys.stdin else ""
    if not secret:
        message = f"No {what} was given. Type it at a terminal, pipe it in as a line, or name a file for it."
        raise SwapgateError(Code.INVALID_ARGUMENT, message)
    return secret


def _first_line(file: Path, what: str, source: str) -> str:
    """Errors name `source`, the flag or the setting, since what it holds may be the secret and no path."""
    try:
        secret = file.read_text(encoding="utf-8-sig").partition("\n")[0]
    except OSError as error:
        problem = f"its file cannot be read: {error.strerror}. It takes a path, not the {what} itself."
        raise config_error(source, problem) from None
    except UnicodeDecodeError:
        raise config_error(source, "its file is not UTF-8 text. Save it as UTF-8.") from None
    if not secret:
        raise config_error(source, f"its file's first line must be the {what}, and is empty.")
    return secret


def _prompt(text: str) -> str:
    try:
        return getpass.getpass(text)
    except EOFError:
        return ""
