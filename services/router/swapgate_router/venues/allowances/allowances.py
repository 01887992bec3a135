"""What an allowance is on every kind of chain: how it is read, and the plan that sets it."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from swapgate.core.addresses import Address
from swapgate.core.amounts import format_units, is_max
from swapgate.core.errors import Code, SwapgateError
from swapgate.core.tokens import Token
from swapgate.protocols import erc20, permit2
from swapgate_router.model.plan import ApprovalTerms, Plan
from swapgate_router.routing.token_names import Resolved
from swapgate_router.signer_client import SignerClient


@dataclass(frozen=True, slots=True)
class AllowanceReport:
    """What a spender may take of an owner's token, beside what is `needed`.

    `permit` is the second layer: what Permit2 lets the chain's router take.
    """

    token: Resolved
    owner: Address
    spender: Address
    spender_label: str
    amount: int
    is_unlimited: bool
    needed: int
    permit: permit2.Allowance | None = None
    associated: bool | None = None


class Allowances(ABC):
    """Reads and sets allowances on one chain. The texts are as the caller wrote them."""

    @abstractmethod
    async def read(
        self, signer: SignerClient, owner: str, token: str, spender: str, needed: str
    ) -> AllowanceReport: ...

    @abstractmethod
    async def plan(self, wallet: Address, token: str, spender: str, amount: str) -> Plan: ...

    @abstractmethod
    def label(self, spender: Address) -> str:
        """The name of a known contract, or else nothing."""


def asks_unlimited(amount: str) -> bool:
    return is_max(amount) or amount.strip().lower() in ("", "unlimited")


def allowance_text(units: int, token: Token) -> str:
    return "unlimited" if units >= erc20.UNLIMITED_FROM else format_units(units, token.decimals)


def require_token(token: Token) -> None:
    if token.is_native:
        raise SwapgateError(
            Code.INVALID_ARGUMENT, f"token: {token.label} is the native coin, and needs no allowance."
        )


def approval_plan(terms: ApprovalTerms, spender_name: str, **fields: Any) -> Plan:
    token = terms.token
    approve = f"Let {spender_name} spend {allowance_text(terms.amount, token)} {token.label}"
    summary = approve if terms.amount else f"Revoke the {token.label} allowance of {spender_name}"
    return Plan(terms, f"approve {token.address} {terms.spender} {terms.amount}", summary, **fields)
