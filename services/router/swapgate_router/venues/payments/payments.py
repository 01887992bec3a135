"""What a payment is on every kind of chain: whom its request names, and its plan."""

from collections.abc import Collection, Sequence
from typing import Any

from swapgate.core.addresses import Address, checksummed
from swapgate.core.amounts import format_amount
from swapgate.core.errors import Code, SwapgateError
from swapgate.core.hedera import is_entity_id
from swapgate.core.text import quoted
from swapgate.v1.policy_pb2 import Payee
from swapgate_router.model.plan import Plan, Spend, TransferTerms

_KEY_LENGTH = 64


def account_named(text: str, payees: Sequence[Payee], chain: str) -> str:
    """The address or Hedera id that `to` means. A name must be a payee's whole name, in any case."""
    wanted = text.strip()
    if wanted.lower().startswith("0x") or is_entity_id(wanted):
        return wanted
    for payee in payees:
        if payee.name.lower() == wanted.lower():
            return payee.account_id or payee.address
    shown = quoted(wanted) if len(wanted) < _KEY_LENGTH else "of that name"  # it may be a key
    names = ", ".join(payee.name for payee in payees)
    listed = f"Its payees there are {names}." if names else "It lists none there."
    raise SwapgateError(
        Code.SAFETY_RECIPIENT_NOT_ALLOWED,
        f"to: the policy has no payee {shown} on {chain}. {listed} The owner can add one with "
        "`swapgate payee add`, or approve one payment to an address.",
        {"payees": names},
    )


def payee_name(text: str, payees: Sequence[Payee], addresses: Collection[Address]) -> str:
    """Of the payee with one of these addresses, if any: the one that `to` named, where there are several."""
    names = [payee.name for payee in payees if payee.address.lower() in addresses]
    return next((name for name in names if name.lower() == text.strip().lower()), names[0] if names else "")


def require_reachable(recipient: Address, wallet: Address, lost: Collection[Address]) -> None:
    if recipient == wallet:
        raise SwapgateError(Code.INVALID_ARGUMENT, "to: that is the paying wallet itself.")
    if recipient in lost:
        message = (
            "to: what is sent there is lost. It is the zero address, a token's own contract or one of the "
            "exchange's. Name the account that is to be paid."
        )
        raise SwapgateError(Code.INVALID_ARGUMENT, message)


def payment_plan(terms: TransferTerms, **fields: Any) -> Plan:
    account = terms.account_id or checksummed(terms.recipient)
    whom = f"{terms.payee} ({account})" if terms.payee else account
    return Plan(
        terms,
        identity=f"transfer {terms.token.address} {terms.amount} {terms.recipient}",
        summary=f"Pay {format_amount(terms.amount, terms.token)} to {whom}",
        spend=Spend(terms.token, terms.amount),
        **fields,
    )
