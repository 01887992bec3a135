"""Private keys as people have them: hex, Hedera's DER and PEM. No error repeats any part of one."""

import re
from dataclasses import dataclass, field

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519

from swapgate.core.errors import Code, SwapgateError
from swapgate_signer.keys.wallet import KeyType

_HEX = re.compile(r"""["']?(?:0[xX])?((?:[0-9a-fA-F]{2}){32,200})["']?""")
# Hedera's own wrapping of an ECDSA key, which is no standard one.
_HEDERA_ECDSA = bytes.fromhex("3030020100300706052b8104000a04220420")
_PUBLIC_PREFIXES = tuple(map(bytes.fromhex, ("302a3005", "302d3007", "30363010", "30563010")))
_PEM_ITERATIONS = 600_000


@dataclass(frozen=True, slots=True)
class ImportedKey:
    """A private key as its owner gave it.

    `type` is None for bare hex, which is a sound key of either type.
    """

    content: bytes = field(repr=False)
    type: KeyType | None

    def typed(self, stated: KeyType | None) -> KeyType:
        if self.type and stated and self.type is not stated:
            raise _invalid(f"That key's encoding says that it is {self.type}, not {stated}.")
        if not (found := self.type or stated):
            raise _invalid("Bare hex may be either kind of key. Add --type ecdsa or --type ed25519.")
        return found


def looks_like_key(text: str) -> bool:
    return _HEX.fullmatch(text.strip()) is not None


def read_hex_key(text: str) -> ImportedKey:
    """32 bytes of either type, or DER in hex, as Hedera's portal and wallets show it."""
    if not (match := _HEX.fullmatch(text.strip())):
        raise _invalid(
            "That is no private key: give its 64 hex digits, Hedera's DER in hex, "
            "or an Ethereum keystore or a PEM file with --file."
        )
    data = bytes.fromhex(match[1])
    if len(data) == 32:
        return ImportedKey(data, None)
    if data.startswith(_HEDERA_ECDSA) and len(data) == len(_HEDERA_ECDSA) + 32:
        return ImportedKey(data[-32:], KeyType.ECDSA)
    if data.startswith(_PUBLIC_PREFIXES) or (len(data) == 33 and data[0] in (2, 3)):
        raise _invalid("That is a public key. Give the private one.")
    try:
        return _secret(serialization.load_der_private_key(data, None))
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise _invalid("That is no private key: it is neither 64 hex digits nor a whole DER key.") from None


def read_pem(text: str, password: str | None) -> ImportedKey:
    try:
        return _secret(
            serialization.load_pem_private_key(text.encode(), password.encode() if password else None)
        )
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise _invalid(f"{'The password is wrong, or that' if password else 'That'} is no PEM key.") from None


def ed25519_pem(secret: bytes, password: str) -> str:
    """Encrypted PKCS #8, which Hedera's SDKs and OpenSSL read."""
    # `cryptography` would write this with 2,048 iterations, which hardly slows a guesser.
    from Crypto.PublicKey import ECC

    pem = ECC.construct(curve="Ed25519", seed=secret).export_key(  # type: ignore[arg-type]
        format="PEM",
        passphrase=password.encode(),
        protection="PBKDF2WithHMAC-SHA256AndAES128-CBC",
        prot_params={"iteration_count": _PEM_ITERATIONS},
    )
    return str(pem)


def _secret(key: object) -> ImportedKey:
    if isinstance(key, ed25519.Ed25519PrivateKey):
        return ImportedKey(key.private_bytes_raw(), KeyType.ED25519)
    if isinstance(key, ec.EllipticCurvePrivateKey) and isinstance(key.curve, ec.SECP256K1):
        return ImportedKey(key.private_numbers().private_value.to_bytes(32), KeyType.ECDSA)
    raise _invalid("That key is neither ED25519 nor ECDSA on secp256k1.")


def _invalid(message: str) -> SwapgateError:
    return SwapgateError(Code.INVALID_ARGUMENT, message)
