"""What the ledger keeps of a signature so that its worst case can later be settled to what happened."""

from dataclasses import dataclass, field
from fractions import Fraction
from typing import NamedTuple

from pydantic import TypeAdapter

from swapgate.core.addresses import Address


@dataclass(frozen=True, slots=True)
class SignedAttempt:
    """A signed transaction or order, as the chain would know it.

    `reference` is its hash or its Hedera transaction id. `nonce` is the wallet's or, for an order, Permit2's.
    `deadline` is 0 where it has none.
    """

    reference: str
    deadline: int
    nonce: int | None = None
    is_order: bool = False


@dataclass(frozen=True, slots=True)
class Movement:
    """The worst change of one party's balance of a token, and the USD that one base unit is worth."""

    party: Address
    token: Address
    worst: int
    leaving_usd: Fraction
    arriving_usd: Fraction

    def loss(self, change: int) -> Fraction:
        return -change * (self.leaving_usd if change < 0 else self.arriving_usd)


@dataclass(frozen=True, slots=True)
class Claim:
    """One signature's own charges, and the prices at which it was judged. A new field needs a default.

    `owner` is the wallet's address on the chain. `fee_rate` turns base units of the native coin into those of
    `fee_budget`. `is_paid_later` says that someone else's transaction will pay the wallet for it.
    """

    chain_id: int
    owner: Address
    attempt: SignedAttempt
    charges: dict[str, int]
    fee_budget: str
    fee_rate: Fraction
    movements: tuple[Movement, ...] = ()
    is_paid_later: bool = False


class WalletToken(NamedTuple):
    """One wallet's balance of one token."""

    wallet: Address
    chain_id: int
    token: Address


@dataclass(frozen=True, slots=True)
class PendingTrades:
    """One slot's trades of an unpriced token, with no outcome read yet, and what they took from stock."""

    attempts: list[SignedAttempt] = field(default_factory=list)
    taken: int = 0


CLAIM = TypeAdapter(Claim)
PENDING = TypeAdapter(PendingTrades)
