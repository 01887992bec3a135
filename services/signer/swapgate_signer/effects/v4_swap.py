"""The effects of one V4_SWAP command.

Its swaps move no tokens: they run up a debt or a credit in each currency, which settles and takes then
clear. An open settle has no cap of its own, so its bound is the worst that the debt can be by then.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import assert_never

from swapgate.core.addresses import NATIVE, Address, checksummed
from swapgate.protocols.v4_actions import (
    OPEN_DELTA,
    Action,
    Settle,
    SettleAll,
    SwapPath,
    SwapSingle,
    Take,
    TakeAll,
)
from swapgate_signer.effects.limits import MAX_V4_ACTIONS, require_at_most
from swapgate_signer.effects.model import not_allowed
from swapgate_signer.effects.tally import RouterBalance, Tally, require_simple_path

_NO_HOOK = NATIVE


def read_v4_swap(actions: Sequence[Action], tally: Tally) -> None:
    require_at_most(MAX_V4_ACTIONS, actions, "V4 actions in one command")
    paths = [action.currencies for action in actions if isinstance(action, SwapSingle | SwapPath)]
    if not paths:
        raise not_allowed("a V4 command has no swap")
    deltas = _Deltas(tally, sold={path[0] for path in paths})
    for action in actions:
        match action:
            case SwapSingle() | SwapPath():
                deltas.swap(action)
            case Settle(currency, amount, payer_is_user) if amount == OPEN_DELTA:
                deltas.settle_debt(currency, payer_is_user, cap=None)
            case Settle(currency, amount, payer_is_user):
                deltas.settle(currency, amount, payer_is_user)
            case SettleAll(currency, maximum):
                deltas.settle_debt(currency, True, cap=maximum)
            case Take(currency, recipient, amount) if amount == OPEN_DELTA:
                deltas.take_credit(currency, recipient, minimum=0)
            case Take(currency, recipient, amount):
                deltas.take(currency, recipient, amount)
            case TakeAll(currency, minimum):
                deltas.take_credit(currency, tally.wallet, minimum)
            case _:
                assert_never(action)


class _Deltas:
    """The debts and credits that one V4 command has run up in the pool manager, by currency.

    `worst` is the least that each delta can be, a debt being negative. `unbounded` ones have no least.
    """

    def __init__(self, tally: Tally, sold: set[Address]) -> None:
        self.tally = tally
        self.sold = sold
        self.worst: Counter[Address] = Counter()
        self.unbounded: set[Address] = set()
        self.expected_debt: defaultdict[Address, RouterBalance] = defaultdict(RouterBalance)

    def swap(self, swap: SwapSingle | SwapPath) -> None:
        require_simple_path(swap.currencies)
        sold, *between, bought = swap.currencies
        self.tally.hooks.update(hook for hook in swap.hooks if hook != _NO_HOOK)
        self.expected_debt[bought].uncertain = True
        if not swap.exact_in:  # it may fill short, so it adds nothing to the output's credit
            self.worst[sold] -= swap.limit
            self.expected_debt[sold].add(RouterBalance(swap.limit, uncertain=True))
            self.tally.has_exact_output = self.tally.has_unchecked_output = True
            # Any hop may fill short, which leaves the next hop's input owing, however large that is.
            self.unbounded.update(between)
            if swap.hooks[-1] != _NO_HOOK:  # a hook's cut of the output can exceed a short fill
                self.unbounded.add(bought)
            return
        self.worst[bought] += swap.limit
        if swap.amount == OPEN_DELTA:  # spends the credit at most, and reverts on a debt
            self._clear(sold)
        else:
            self.worst[sold] -= swap.amount
            self.expected_debt[sold].amount += swap.amount

    def settle(self, currency: Address, amount: int, payer_is_user: bool) -> None:
        # `worst` stays: the pool manager credits what arrives, which need not be what was sent.
        if self._wallet_is_payer(currency, payer_is_user):
            self.tally.wallet_pays(currency, amount)
            paid = RouterBalance(amount)
        else:
            paid = self.tally.router_pays(currency, amount)
        self.expected_debt[currency].add(RouterBalance(-paid.amount, paid.uncertain))

    def settle_debt(self, currency: Address, payer_is_user: bool, cap: int | None) -> None:
        if self._wallet_is_payer(currency, payer_is_user):
            bounds = [] if cap is None else [cap]
            if currency not in self.unbounded:
                bounds.append(max(0, -self.worst[currency]))
            if not bounds:
                raise not_allowed(f"nothing bounds what the wallet settles in {checksummed(currency)}")
            self.tally.wallet_pays(currency, min(bounds))
        else:
            debt = self.expected_debt[currency]
            self.tally.router_pays(currency, max(0, debt.amount), exact=not debt.uncertain)
        self._clear(currency)
        self.unbounded.add(currency)  # a tax on the payment leaves a debt, which another settle would pay

    def take(self, currency: Address, recipient: Address, amount: int) -> None:
        self.worst[currency] -= amount
        self.expected_debt[currency].amount += amount
        self.tally.deliver(currency, recipient, RouterBalance(amount), least=amount)

    def take_credit(self, currency: Address, recipient: Address, minimum: int) -> None:
        least = minimum if currency in self.unbounded else max(minimum, self.worst[currency])
        self.tally.deliver(currency, recipient, RouterBalance(uncertain=True), least)
        self._clear(currency)

    def _wallet_is_payer(self, currency: Address, payer_is_user: bool) -> bool:
        """The native coin always comes from the router, and so from the call's value."""
        if not payer_is_user or currency == NATIVE:
            return False
        if currency not in self.sold:
            raise not_allowed(f"the wallet settles {checksummed(currency)}, which no swap beside it sells")
        return True

    def _clear(self, currency: Address) -> None:
        self.worst[currency] = 0
        self.unbounded.discard(currency)
        self.expected_debt[currency] = RouterBalance()
