"""A wallet: its key, behind the one operation that a key service would offer too, and its Hedera accounts."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Protocol

import coincurve
from coincurve._libsecp256k1 import ffi  # type: ignore[import-not-found,import-untyped,unused-ignore]
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from eth_hash.auto import keccak

from swapgate.core.addresses import Address, checksummed
from swapgate.core.hedera import EntityId, entity_at
from swapgate.protocols.abi import to_hex


class KeyType(StrEnum):
    """The curve of a key."""

    ECDSA = "ecdsa"
    """On secp256k1. It serves EVM chains and Hedera."""
    ED25519 = "ed25519"
    """It serves Hedera alone."""


class Key(Protocol):
    """A private key, which shows only its public key and its signatures."""

    @property
    def type(self) -> KeyType: ...

    @property
    def public_key(self) -> bytes:
        """33 bytes, compressed, for ECDSA; 32 for ED25519."""

    def sign(self, data: bytes, salt: bytes = b"") -> bytes:
        """ECDSA takes a digest, and gives r, a low s and the parity (0 or 1). ED25519 takes the message.

        `salt` is 32 bytes of RFC 6979's additional data, for ECDSA alone.
        """


class LocalKey:
    """A secp256k1 key in this process's memory. Raises ValueError for bytes that are no key."""

    type = KeyType.ECDSA

    def __init__(self, secret: bytes) -> None:
        if len(secret) != 32:
            raise ValueError("a key has 32 bytes")
        self._key = coincurve.PrivateKey(secret)
        self.public_key = self._key.public_key.format()
        self.address = evm_address(self.public_key)

    def sign(self, data: bytes, salt: bytes = b"") -> bytes:
        extra = ffi.new("unsigned char[32]", salt) if salt else ffi.NULL
        return self._key.sign_recoverable(data, hasher=None, custom_nonce=(ffi.NULL, extra))


class LocalEd25519Key:
    """An ED25519 key in this process's memory."""

    type = KeyType.ED25519

    def __init__(self, secret: bytes) -> None:
        self._key = Ed25519PrivateKey.from_private_bytes(secret)
        self.public_key = self._key.public_key().public_bytes_raw()

    def sign(self, data: bytes, salt: bytes = b"") -> bytes:
        return self._key.sign(data)


def local_key(secret: bytes, key_type: KeyType) -> Key:
    return LocalKey(secret) if key_type is KeyType.ECDSA else LocalEd25519Key(secret)


def evm_address(public_key: bytes) -> Address:
    return Address(to_hex(keccak(coincurve.PublicKey(public_key).format(compressed=False)[1:])[12:]))


def sign_body(key: Key, body: bytes) -> bytes:
    """A Hedera transaction body's signature: 64 bytes with either type of key."""
    return key.sign(keccak(body) if key.type is KeyType.ECDSA else body)[:64]


@dataclass(frozen=True, slots=True)
class HederaAccount:
    """A wallet's account on one Hedera network.

    `address` is what contract calls name it by: its EVM alias or, with none, its long-zero address.
    """

    id: EntityId
    address: Address


def stated_account(account_id: EntityId, address: Address) -> HederaAccount:
    """On the owner's word. Raises ValueError for an address that cannot be this account's."""
    if int(address, 16) < 2**63 and entity_at(address) != account_id:
        raise ValueError(f"{checksummed(address)} is not the address of {account_id}")
    return HederaAccount(account_id, address)


def wallet_address(key: Key, accounts: Mapping[str, HederaAccount]) -> Address:
    """What the policy and the ledger know a wallet by, so that its budgets span all chains.

    An ED25519 key has no address of its own, and goes by that of its first account.
    """
    return evm_address(key.public_key) if key.type is KeyType.ECDSA else next(iter(accounts.values())).address


@dataclass(frozen=True, slots=True)
class Wallet:
    """An open key. `accounts` is by the name of the Hedera network.

    `seal_secrets` come from the passphrase, and open the ledger. A wallet that `is_guarded` signs only under
    a policy that the owner has confirmed.
    """

    name: str
    key: Key
    accounts: Mapping[str, HederaAccount] = field(default_factory=dict)
    seal_secrets: tuple[bytes, ...] = field(default=(), repr=False)
    is_guarded: bool = False
    address: Address = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "address", wallet_address(self.key, self.accounts))
