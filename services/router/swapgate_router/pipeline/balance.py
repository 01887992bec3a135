"""The balance check: can the wallet pay, beside its operations in flight, and still afford gas afterwards?"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from swapgate.core.addresses import NATIVE, Address
from swapgate.core.amounts import format_amount, format_units
from swapgate.core.errors import Code, SwapgateError
from swapgate.core.tokens import Token
from swapgate_router.model.operation import Operation, State
from swapgate_router.model.plan import Plan, SwapTerms, TransferTerms

RESERVE_SWAPS = 5

_OWN_SWAPS_FOR_MAX = 5
"""`max` is worked out before the route, and fees move, so it leaves room for a dear swap."""


@dataclass(frozen=True, slots=True)
class Balances:
    """A wallet on any chain. `committed` gives what operations in flight may yet take of a token.

    `most_reserve` bounds the gas reserve, which at high fees would be more than may be spent in days.
    """

    native_balance: int
    token_balance: int
    swap_cost: int
    committed: Callable[[Address], int]
    most_reserve: int | None = None

    @property
    def reserve(self) -> dict[str, int]:
        """The gas reserve, by the words for it."""
        usual = RESERVE_SWAPS * self.swap_cost
        if self.most_reserve is not None and self.most_reserve < usual:
            return {"as a gas reserve": self.most_reserve}
        return {f"as a gas reserve for {RESERVE_SWAPS} swaps": usual}


def check_balances(plan: Plan, native: Token, balances: Balances, gas: int) -> None:
    spend, is_payment = plan.spend, isinstance(plan.terms, TransferTerms)
    purpose = "for the payment" if is_payment else "for the trade"
    if spend and not spend.token.is_native:
        held = balances.committed(spend.token.address)
        require_balance(
            spend.token,
            balances.token_balance,
            {purpose: spend.amount, "for operations in flight": held},
        )
    # The reserve exists to keep the wallet able to act: to revoke, and to buy more of the native coin.
    keeps_reserve = is_payment or (
        isinstance(plan.terms, SwapTerms) and not (plan.terms.token_out.is_native or plan.is_gasless)
    )
    needs = {
        purpose: spend.amount if spend and spend.token.is_native else 0,
        "for gas": gas,
        "for operations in flight": balances.committed(NATIVE),
        **(balances.reserve if keeps_reserve else {}),
    }
    require_balance(native, balances.native_balance, needs)


def spendable(token: Token, balances: Balances) -> int:
    """What `max` means."""
    held = balances.committed(token.address)
    kept = (RESERVE_SWAPS + _OWN_SWAPS_FOR_MAX) * balances.swap_cost if token.is_native else 0
    require_balance(
        token, balances.token_balance, {"to trade": 1, "for operations in flight": held, "for gas": kept}
    )
    return balances.token_balance - held - kept


def require_balance(token: Token, balance: int, needs: dict[str, int]) -> None:
    total = sum(needs.values())
    if total <= balance:
        return
    parts = " and ".join(f"{format_amount(amount, token)} {why}" for why, amount in needs.items() if amount)
    raise SwapgateError(
        Code.SAFETY_INSUFFICIENT_BALANCE,
        f"The wallet holds {format_amount(balance, token)}, and needs {parts}. "
        f"Add {format_amount(total - balance, token)}, or trade less.",
        {"balance": format_units(balance, token.decimals), "needed": format_units(total, token.decimals)},
    )


def committed(token: Address, unseen: Iterable[Operation], gas: Callable[[Plan], int]) -> int:
    """What operations may yet take of a token. `unseen` are those that the balance does not show."""
    plans = [each.plan for each in unseen if each.state in (State.SUBMITTED, State.SUCCESS)]
    spent = sum(plan.spend.amount for plan in plans if plan.spend and plan.spend.token.address == token)
    return spent + (sum(map(gas, plans)) if token == NATIVE else 0)
