"""The keys under which the signer authenticates and encrypts what it stores."""

import hmac
import json
import secrets
from collections.abc import Iterable
from contextlib import suppress
from typing import Self

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from swapgate_signer.keys import Wallet

_NONCE_BYTES = 12


class SealKey:
    """A secret that only the passphrase gives access to.

    A ledger has one. It is stored wrapped under each wallet's `seal_secret`, so any of them opens it.
    """

    def __init__(self, secret: bytes | None = None) -> None:
        self._secret = secrets.token_bytes(32) if secret is None else secret

    @classmethod
    def unwrap(cls, wraps: str, wallets: Iterable[Wallet]) -> Self | None:
        for wallet in wallets:
            with suppress(ValueError, KeyError, TypeError):
                if secret := cls(wallet.seal_secret).decrypt(json.loads(wraps)[wallet.address], "key"):
                    return cls(secret)
        return None

    def wrap(self, wallets: Iterable[Wallet], wraps: str = "{}") -> str:
        """`wraps`, with this key added for each wallet that cannot open it yet."""
        lacking = (wallet for wallet in wallets if not self.unwrap(wraps, [wallet]))
        added = {each.address: SealKey(each.seal_secret).encrypt(self._secret, "key") for each in lacking}
        return json.dumps(json.loads(wraps) | added)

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
