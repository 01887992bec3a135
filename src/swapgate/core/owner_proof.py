"""How a caller proves to the signer that it knows the passphrase.

The passphrase itself is never sent: any program of the same user could be listening in the signer's place.
A proof fits one request and one challenge, so such a listener can do nothing else with it.
"""

import hashlib
import hmac
import unicodedata

HEADER = "swapgate-proof"

_COST = 2**17  # fixed, or a false signer could ask for a key that is cheap to guess at


def passphrase_bytes(passphrase: str) -> bytes:
    """Keyboards and editors spell an accented letter in different ways."""
    return unicodedata.normalize("NFKC", passphrase).encode(errors="surrogateescape")


def owner_key(passphrase: str, salt: bytes) -> bytes:
    typed = passphrase_bytes(passphrase)
    return hashlib.scrypt(typed, salt=b"swapgate owner " + salt, n=_COST, r=8, p=1, maxmem=2**28, dklen=32)


def proof(key: bytes, challenge: str, rpc: str, request: bytes) -> str:
    """The header's value. `rpc` is a name such as Approve, and `request` the serialized message."""
    return f"{challenge}.{hmac.digest(key, f'{challenge} {rpc} '.encode() + request, 'sha256').hex()}"
