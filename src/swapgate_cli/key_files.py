"""Keys as other wallets hold them: read for `keys import` and `init`, and written as backups."""

import json
import os
from pathlib import Path

from pydantic_core import from_json

from swapgate.runtime.files import config_error, read_text
from swapgate_cli import key_formats
from swapgate_cli.key_formats import ImportedKey
from swapgate_signer.keys.passphrase import read_secret
from swapgate_signer.keys.wallet import KeyType

_MAX_KEY_FILE_BYTES = 1 << 16


def read_private_key(file: Path | None, password_file: Path | None) -> ImportedKey:
    if file and file.stat().st_size > _MAX_KEY_FILE_BYTES:
        raise config_error(file, "is too large to be a key.")
    text = (read_text(file) if file else read_secret("private key")).strip()
    if file and text.startswith("{"):
        return ImportedKey(_decrypt(file, text, password_file), KeyType.ECDSA)
    if file and "-----BEGIN" in text:
        password = read_secret("keystore password", password_file) if "ENCRYPTED" in text else None
        return key_formats.read_pem(text, password)
    return key_formats.read_hex_key(text)


def write_backup(file: Path, secret: bytes, key_type: KeyType, passphrase: str) -> str:
    """Says what kind of file it is."""
    from eth_account import Account

    if key_type is KeyType.ED25519:
        create_file(file, key_formats.ed25519_pem(secret, passphrase) + "\n")
        return "a PEM file"
    create_file(file, json.dumps(Account.encrypt(secret, passphrase)) + "\n")
    return "an Ethereum keystore"


def create_file(path: Path, text: str) -> None:
    """Fails if the file exists. Leaves no part of one behind, which a second run would then keep."""
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        with os.fdopen(descriptor, "w", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(descriptor)
    except OSError as error:
        path.unlink()
        raise config_error(path, f"cannot be written: {error.strerror}.") from None


def _decrypt(file: Path, text: str, password_file: Path | None) -> bytes:
    from eth_account import Account

    password = read_secret("keystore password", password_file)
    try:
        return bytes(Account.decrypt(from_json(text), password))
    except (ValueError, KeyError, TypeError, AttributeError, NotImplementedError) as error:
        wrong = "MAC mismatch" in str(error)
        raise config_error(file, "the password is wrong." if wrong else "is no Ethereum keystore.") from None
