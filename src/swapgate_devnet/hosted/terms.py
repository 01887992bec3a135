"""The terms of a trade as the Trading API states them, and the ways to misstate them."""

from dataclasses import dataclass, replace
from typing import Literal, Self

from swapgate.core.addresses import Address
from swapgate_devnet.contracts import ETHEREUM

Lie = Literal[
    "spender",
    "recipient",
    "chain",
    "amount",
    "router",
    "minimum",
    "destination",
    "token",
    "message",
    "depositor",
]
LIES: tuple[Lie, ...] = ("spender", "recipient", "chain", "amount", "router", "minimum")
"""About a trade on one chain."""
BRIDGE_LIES: tuple[Lie, ...] = (
    "recipient",
    "destination",
    "token",
    "amount",
    "message",
    "minimum",
    "depositor",
    "router",
)
FEE_LIES: tuple[Lie, ...] = ("destination", "token", "amount", "router")

STRANGER = Address("0x" + "5e" * 20)
"""Whom a lie names."""


def other_chain(chain_id: int) -> int:
    return 10 if chain_id == 1 else 1


def other_token(token: Address) -> Address:
    """One that the dev policy allows, so that only a comparison with the request can catch it."""
    usdc, usdt = (base.address for base in ETHEREUM.base_tokens if base.symbol in ("USDC", "USDT"))
    return usdc if token == usdt else usdt


@dataclass(frozen=True, slots=True)
class StatedTerms:
    """A trade's terms as the Trading API states them, truly or not.

    `router` is the contract to call, or an order's reactor. `limit` is the least out or the most in.
    `hop_prices` is empty, or has each pool's least output for 10**36 of input.
    """

    chain_id: int
    swapper: Address
    recipient: Address
    token_in: Address
    token_out: Address
    exact_in: bool
    amount_in: int
    amount_out: int
    limit: int
    router: Address
    spender: Address
    hop_prices: tuple[int, ...] = ()

    @property
    def exact(self) -> int:
        return self.amount_in if self.exact_in else self.amount_out

    @property
    def most_in(self) -> int:
        return self.amount_in if self.exact_in else self.limit

    @property
    def least_out(self) -> int:
        return self.limit if self.exact_in else self.amount_out

    def told(self, lie: Lie | None) -> Self:
        """The lies about numbers are small, so that only a comparison with the request can catch them."""
        match lie:
            case "spender":
                return replace(self, spender=STRANGER)
            case "recipient":
                return replace(self, recipient=STRANGER)
            case "chain":
                return replace(self, chain_id=other_chain(self.chain_id))
            case "router":
                return replace(self, router=STRANGER, spender=STRANGER)
            case "amount" if self.exact_in:
                return replace(self, amount_in=self.amount_in * 101 // 100 + 1)
            case "amount":
                return replace(self, amount_out=self.amount_out * 99 // 100)
            case "minimum":
                return replace(self, limit=self.limit * (98 if self.exact_in else 102) // 100)
        return self
