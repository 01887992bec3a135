"""The keys under which the signer authenticates and encrypts what it stores."""

import hmac
import json
import secrets
from collections.abc import Iterable
from contextlib import suppress
from typing import Self

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from swapgate_signer.keys.wallet import Wallet

_NONCE_BYTES = 12


class SealKey:
    """A secret that only the passphrase gives access to.

    A ledger has one. It is stored wrapped under the wallets' `seal_secrets`, so any of them opens it.
    """

    def __init__(self, secret: bytes | None = None) -> None:
        self._secret = secrets.token_bytes(32) if secret is None else secret

    @classmethod
    def unwrap(cls, wraps: str, wallets: Iterable[Wallet]) -> Self | None:
        found = (cls(each)._open(wraps) for wallet in wallets for each in wallet.seal_secrets)
        return next((cls(secret) for secret in found if secret), None)

    def wrap(self, wallets: Iterable[Wallet], wraps: str = "[]") -> str:
        """`wraps`, with this key added under each of the wallets' secrets that cannot open it yet."""
        keys = map(SealKey, {each for wallet in wallets for each in wallet.seal_secrets})
        return json.dumps(
            [*json.loads(wraps), *(k.encrypt(self._secret, "key") for k in keys if not k._open(wraps))]
        )

    def _open(self, wraps: str) -> bytes | None:
        with suppress(ValueError, TypeError, RecursionError):
            return next(filter(None, (self.decrypt(each, "key") for each in json.loads(wraps))), None)
        return None

    def mac(self, purpose: str, text: str = "") -> bytes:
        return hmac.digest(self._secret, f"{purpose}\0{text}".encode(errors="replace"), "sha256")

    def encrypt(self, content: bytes, purpose: str) -> str:
        nonce = secrets.token_bytes(_NONCE_BYTES)
        return (nonce + AESGCM(self.mac("cipher", purpose)).encrypt(nonce, content, None)).hex()

    def decrypt(self, text: str, purpose: str) -> bytes | None:
        """None for whatever this key did not encrypt for this purpose."""
        try:
            data = bytes.fromhex(text)
            return AESGCM(self.mac("cipher", purpose)).decrypt(data[:_NONCE_BYTES], data[_NONCE_BYTES:], None)
        except (InvalidTag, ValueError, TypeError):
            return None
