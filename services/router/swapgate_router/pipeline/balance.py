"""The balance check: can the wallet pay, beside its operations in flight, and still afford gas afterwards?"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from swapgate.core.addresses import NATIVE, Address
from swapgate.core.amounts import format_amount, format_units
from swapgate.core.chains import Chain
from swapgate.core.errors import Code, SwapgateError
from swapgate.core.tokens import Token
from swapgate_router.evm.fees import with_buffer
from swapgate_router.evm.funds import TYPICAL_SWAP_GAS, Funds
from swapgate_router.model.operation import Operation, State
from swapgate_router.model.plan import Plan, PlannedCall, Spend, SwapTerms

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


def check_balances(plan: Plan, native: Token, purse: Balances, gas: int) -> None:
    spend = plan.spend
    if spend and not spend.token.is_native:
        held = purse.committed(spend.token.address)
        _require(
            spend.token,
            purse.token_balance,
            {"for the trade": spend.amount, "for operations in flight": held},
        )
    # The reserve exists to keep the wallet able to act: to revoke, and to buy more of the native coin.
    # An order draws nothing from it.
    keeps_reserve = isinstance(plan.terms, SwapTerms) and not (plan.terms.token_out.is_native or plan.order)
    needs = {
        "for the trade": spend.amount if spend and spend.token.is_native else 0,
        "for gas": gas,
        "for operations in flight": purse.committed(NATIVE),
        **(purse.reserve if keeps_reserve else {}),
    }
    _require(native, purse.native_balance, needs)


def spendable(token: Token, purse: Balances) -> int:
    """What `max` means."""
    held = purse.committed(token.address)
    kept = (RESERVE_SWAPS + _OWN_SWAPS_FOR_MAX) * purse.swap_cost if token.is_native else 0
    _require(token, purse.token_balance, {"to trade": 1, "for operations in flight": held, "for gas": kept})
    return purse.token_balance - held - kept


def check_balance(
    plan: Plan, calls: Sequence[PlannedCall], native: Token, funds: Funds, in_flight: Sequence[Operation]
) -> None:
    if calls or plan.order:
        check_balances(plan, native, _purse(funds, in_flight), gas_cost(calls, funds))


def check_far_gas(
    chain: Chain, calls: Sequence[PlannedCall], funds: Funds, in_flight: Sequence[Operation]
) -> None:
    """For a swap after a bridge, which keeps the gas reserve there too."""
    purse = _purse(funds, in_flight)
    needs = {
        f"for the gas of a swap on {chain.name}": gas_cost(calls, funds),
        "for operations in flight there": purse.committed(NATIVE),
        **purse.reserve,
    }
    _require(chain.native, purse.native_balance, needs)


def check_can_pay(spend: Spend, funds: Funds) -> None:
    """For a wallet that is not ours, whose gas is its own affair."""
    _require(spend.token, funds.token_balance, {"for the trade": spend.amount})


def whole_balance(token: Token, funds: Funds, in_flight: Sequence[Operation]) -> int:
    return spendable(token, _purse(funds, in_flight))


def _purse(funds: Funds, in_flight: Sequence[Operation]) -> Balances:
    swap_cost = TYPICAL_SWAP_GAS * funds.fees.max_fee + funds.rollup_fee
    return Balances(
        funds.native_balance,
        funds.token_balance,
        swap_cost,
        lambda token: _committed(token, funds, in_flight),
        None if funds.day_gas is None else max(funds.day_gas, swap_cost),
    )


def gas_cost(calls: Iterable[PlannedCall], funds: Funds) -> int:
    return sum(with_buffer(call.gas) * funds.fees.max_fee + funds.rollup_fee for call in calls)


def _committed(token: Address, funds: Funds, in_flight: Iterable[Operation]) -> int:
    total = 0
    for operation in in_flight:
        nonce = operation.main_step.nonce if operation.main_step else None
        in_the_balance = nonce is not None and nonce < funds.mined_nonce
        if operation.state in (State.SUBMITTED, State.SUCCESS) and not in_the_balance:
            spend = operation.plan.spend
            total += spend.amount if spend and spend.token.address == token else 0
            total += gas_cost(operation.plan.calls, funds) if token == NATIVE else 0
    return total


def _require(token: Token, balance: int, needs: dict[str, int]) -> None:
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
