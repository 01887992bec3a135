"""The things that the signer signs. Each knows its effects, its digest and its signed form."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

from swapgate.core.addresses import Address, checksummed
from swapgate.core.chains import Chain, OrderType
from swapgate.core.errors import SwapgateError
from swapgate.core.hedera import TransactionId
from swapgate.core.hedera_chains import HederaChain
from swapgate.protocols import erc7683, permit2, uniswapx
from swapgate.protocols.abi import to_hex
from swapgate.protocols.erc7683 import GaslessCrossChainOrder
from swapgate.protocols.transactions import Transaction
from swapgate.protocols.uniswapx_orders import Order
from swapgate_signer.effects.cross_chain import decode_cross_chain_order, read_cross_chain_order
from swapgate_signer.effects.hedera_bodies import SharedBody, read_effects, read_shared_body
from swapgate_signer.effects.model import Effects, not_allowed
from swapgate_signer.effects.orders import decode_order, read_order
from swapgate_signer.effects.read import read_permit, read_transaction
from swapgate_signer.keys.wallet import HederaAccount, Key, Wallet, sign_body
from swapgate_signer.payloads.raw_transactions import sign_transaction, transaction_hash
from swapgate_signer.policy.prices import Prices


class Payload(Protocol):
    """Something that the router asks to have signed: a transaction, a permit or an order."""

    @property
    def wallet(self) -> Wallet: ...

    @property
    def chain_id(self) -> int: ...

    @property
    def owner(self) -> Address:
        """The wallet's address on this chain."""

    @property
    def pays_fees(self) -> bool: ...

    @property
    def slot(self) -> str | None:
        """Of the payloads in one slot, at most one can take effect. None is a slot of its own."""

    @property
    def nonce(self) -> int | None:
        """An EVM transaction's, or an order's in Permit2."""

    def effects(self, chain: Chain | HederaChain) -> Effects: ...

    def fingerprint(self) -> str:
        """Differs whenever the content does. The ledger keeps it, so it may never change."""

    def max_fee(self, prices: Prices) -> int | None:
        """In the native coin's base units; None for a message."""

    def sign(self, chain: Chain | HederaChain, salt: bytes) -> bytes:
        """`salt` makes an EVM transaction one that this signer can later tell for its own."""

    def reference(self, signed: bytes) -> str:
        """What finds its outcome on the chain: a hash or a transaction id. Empty for a permit."""

    def about(self, signed: bytes | None) -> dict[str, Any]:
        """What the audit log says of it beside its effects."""


@dataclass(frozen=True, slots=True)
class TransactionPayload:
    """An EIP-1559 transaction."""

    wallet: Wallet
    transaction: Transaction
    has_nonce: bool = True
    pays_fees = True

    @property
    def owner(self) -> Address:
        return self.wallet.address

    @property
    def chain_id(self) -> int:
        return self.transaction.chain_id

    @property
    def slot(self) -> str | None:
        return transaction_slot(self.chain_id, self.transaction.nonce) if self.has_nonce else None

    @property
    def nonce(self) -> int:
        return self.transaction.nonce

    def effects(self, chain: Chain | HederaChain) -> Effects:
        return read_transaction(self.transaction, self.wallet.address, _evm(chain))

    def fingerprint(self) -> str:
        tx = self.transaction
        fees = (tx.gas_limit, tx.max_fee_per_gas, tx.max_priority_fee_per_gas)
        return _fingerprint(self.wallet.address, tx.chain_id, tx.nonce, tx.to, tx.value, *fees, tx.data.hex())

    def sign(self, chain: Chain | HederaChain, salt: bytes) -> bytes:
        return sign_transaction(self.transaction, self.wallet.key, salt)

    def max_fee(self, prices: Prices) -> int:
        return prices.max_fee(self.transaction)

    def reference(self, signed: bytes) -> str:
        return transaction_hash(signed)

    def about(self, signed: bytes | None) -> dict[str, Any]:
        tx, tx_hash = self.transaction, signed and self.reference(signed)
        return {"to": checksummed(tx.to), "nonce": tx.nonce if self.has_nonce else None, "tx_hash": tx_hash}


@dataclass(frozen=True, slots=True)
class PermitPayload:
    """A Permit2 allowance, as an EIP-712 message."""

    wallet: Wallet
    chain_id: int
    permit: permit2.Permit
    nonce = None
    pays_fees = False

    @property
    def owner(self) -> Address:
        return self.wallet.address

    @property
    def slot(self) -> str:
        return self.fingerprint()

    def effects(self, chain: Chain | HederaChain) -> Effects:
        return read_permit(self.permit, self.wallet.address, _evm(chain))

    def fingerprint(self) -> str:
        # The wallet stands in the contract's place, since a chain that the policy lacks has no Permit2.
        return permit2.signing_hash(self.permit, self.chain_id, self.wallet.address).hex()

    def sign(self, chain: Chain | HederaChain, salt: bytes) -> bytes:
        digest = permit2.signing_hash(self.permit, self.chain_id, _evm(chain).contracts.permit2)
        return _sign_message(digest, self.wallet.key)

    def max_fee(self, prices: Prices) -> None:
        return None

    def reference(self, signed: bytes) -> str:
        return ""

    def about(self, signed: bytes | None) -> dict[str, Any]:
        return {}


@dataclass(frozen=True)
class OrderPayload:
    """A UniswapX order, which is signed as the witness of a Permit2 transfer."""

    wallet: Wallet
    chain_id: int
    order_type: OrderType
    encoded: bytes
    pays_fees = False

    @cached_property
    def order(self) -> Order:
        return decode_order(self.order_type, self.encoded)

    @property
    def owner(self) -> Address:
        return self.wallet.address

    @property
    def slot(self) -> str:
        return _order_slot(self.chain_id, self.nonce)

    @property
    def nonce(self) -> int:
        return self.order.info.nonce

    def effects(self, chain: Chain | HederaChain) -> Effects:
        return read_order(self.order, self.wallet.address, _evm(chain))

    def fingerprint(self) -> str:
        return _fingerprint(
            "uniswapx", self.wallet.address, self.chain_id, self.order_type, self.encoded.hex()
        )

    def sign(self, chain: Chain | HederaChain, salt: bytes) -> bytes:
        digest = uniswapx.signing_hash(self.order, self.chain_id, _evm(chain).contracts.permit2)
        return _sign_message(digest, self.wallet.key)

    def max_fee(self, prices: Prices) -> None:
        return None

    def reference(self, signed: bytes) -> str:
        return to_hex(uniswapx.order_hash(self.order))

    def about(self, signed: bytes | None) -> dict[str, Any]:
        if not signed:
            return {"order_type": self.order_type}
        nonce = str(self.order.info.nonce)
        return {"order_type": self.order_type, "order_id": self.reference(signed), "order_nonce": nonce}


@dataclass(frozen=True)
class CrossChainPayload:
    """An ERC-7683 order, which is signed as the witness of a Permit2 transfer."""

    wallet: Wallet
    chain_id: int
    encoded: bytes
    pays_fees = False

    @cached_property
    def order(self) -> GaslessCrossChainOrder:
        return decode_cross_chain_order(self.encoded)

    @property
    def owner(self) -> Address:
        return self.wallet.address

    @property
    def slot(self) -> str:
        return _order_slot(self.chain_id, self.nonce)

    @property
    def nonce(self) -> int:
        return self.order.nonce

    def effects(self, chain: Chain | HederaChain) -> Effects:
        return read_cross_chain_order(self.order, self.wallet.address, _evm(chain))

    def fingerprint(self) -> str:
        return _fingerprint("erc7683", self.wallet.address, self.chain_id, self.encoded.hex())

    def sign(self, chain: Chain | HederaChain, salt: bytes) -> bytes:
        return _sign_message(erc7683.signing_hash(self.order, _evm(chain).contracts.permit2), self.wallet.key)

    def max_fee(self, prices: Prices) -> None:
        return None

    def reference(self, signed: bytes) -> str:
        return to_hex(erc7683.order_hash(self.order))

    def about(self, signed: bytes | None) -> dict[str, Any]:
        if not signed:
            return {"order_type": "erc7683"}
        return {
            "order_type": "erc7683",
            "order_id": self.reference(signed),
            "order_nonce": str(self.order.nonce),
        }


@dataclass(frozen=True)
class HederaPayload:
    """One transaction, as a body for each node. Its signed form is their signatures, end to end."""

    wallet: Wallet
    account: HederaAccount
    chain_id: int
    bodies: tuple[bytes, ...]
    nonce = None
    pays_fees = True

    @cached_property
    def envelope(self) -> SharedBody:
        return read_shared_body(self.bodies)

    @property
    def owner(self) -> Address:
        return self.account.address

    @property
    def slot(self) -> str:
        """The network carries out one transaction for each id."""
        return transaction_slot(self.chain_id, self.envelope.id)

    def effects(self, chain: Chain | HederaChain) -> Effects:
        assert isinstance(chain, HederaChain)
        return read_effects(self.envelope, self.account.id, self.account.address, chain)

    def fingerprint(self) -> str:
        return _fingerprint(
            "hedera", self.wallet.address, self.chain_id, *(body.hex() for body in self.bodies)
        )

    def max_fee(self, prices: Prices) -> int:
        """Each node's copy can be charged a fee. Gas is charged once, and a fee cap does not limit it."""
        return self.envelope.fee_caps + self.envelope.gas * (prices.gas_price or 0)

    def sign(self, chain: Chain | HederaChain, salt: bytes) -> bytes:
        return b"".join(sign_body(self.wallet.key, body) for body in self.bodies)

    def reference(self, signed: bytes) -> str:
        return str(self.envelope.id)

    def about(self, signed: bytes | None) -> dict[str, Any]:
        try:
            return {"account_id": self.account.id, "transaction_id": str(self.envelope.id)}
        except SwapgateError:
            return {"account_id": self.account.id}


def body_signatures(signed: bytes) -> list[bytes]:
    return [signed[at : at + 64] for at in range(0, len(signed), 64)]


def transaction_slot(chain_id: int, nonce: int | TransactionId) -> str:
    return f"{chain_id}:{nonce}"


def _fingerprint(*fields: object) -> str:
    return hashlib.sha256(" ".join(map(str, fields)).encode()).hexdigest()


def _order_slot(chain_id: int, nonce: int) -> str:
    """Permit2 takes each nonce once, whichever reactor or settler brings it."""
    return f"{chain_id}:order:{nonce}"


def _sign_message(digest: bytes, key: Key) -> bytes:
    signature = key.sign(digest)
    return signature[:64] + bytes([27 + signature[64]])


def _evm(chain: Chain | HederaChain) -> Chain:
    if isinstance(chain, HederaChain):
        raise not_allowed(f"it is an EVM payload, and {chain.name} takes only native Hedera transactions")
    return chain
