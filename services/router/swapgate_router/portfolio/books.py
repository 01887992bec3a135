"""First-in, first-out accounts of a wallet's tokens. USD is counted in integers, `USD` to the dollar."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from swapgate.core.addresses import Address
from swapgate.core.tokens import Token

USD = 10**30


class BookedAmount(NamedTuple):
    """Base units of a token on a chain. A token that `is_stable` always costs, and is worth, one dollar."""

    chain: str
    token: Token
    units: int
    is_stable: bool

    @property
    def face_value(self) -> int | None:
        return _face_value(self.token, self.units) if self.is_stable else None


class Lot(NamedTuple):
    """Base units that were acquired together, and what they cost in all, if that is known."""

    units: int
    cost: int | None


@dataclass
class TokenAccount:
    """One token on one chain: the lots that operations brought and have not spent, oldest first.

    `realised` is None until something of known cost is spent. `unaccounted` are the base units that were
    spent at an unknown cost or price. `gas` and `paid_out` are USD, and `unpriced` counts what they lack.
    """

    token: Token
    is_stable: bool
    lots: deque[Lot] = field(default_factory=deque)
    realised: int | None = None
    unaccounted: int = 0
    in_bridge: int = 0
    gas: int = 0
    paid_out: int = 0
    unpriced_gas: int = 0
    unpriced_payments: int = 0

    def add(self, lot: Lot) -> None:
        if self.is_stable:
            face = _face_value(self.token, lot.units)
            if lot.cost is not None and lot.cost != face:
                self.realised = (self.realised or 0) + face - lot.cost
            lot = Lot(lot.units, face)
        if lot.units:
            self.lots.append(lot)

    def take(self, units: int) -> list[Lot]:
        """Remove the oldest units. What the lots cannot cover must have come from a deposit."""
        taken = []
        while units and self.lots:
            lot = self.lots.popleft()
            if lot.units > units:
                part = None if lot.cost is None else lot.cost * units // lot.units
                rest = None if lot.cost is None or part is None else lot.cost - part
                self.lots.appendleft(Lot(lot.units - units, rest))
                lot = Lot(units, part)
            taken.append(lot)
            units -= lot.units
        return [*taken, self._deposit(units)] if units else taken

    def spend(self, units: int, proceeds: int | None) -> None:
        costed, cost = known_part(self.take(units))
        if proceeds is None or not costed:
            self.unaccounted += units
            return
        self.realised = (self.realised or 0) + proceeds * costed // units - cost
        self.unaccounted += units - costed

    def reconciled(self, balance: int) -> tuple[Self, int]:
        """A copy whose lots add up to what is really there, and how many units had gone missing."""
        copy = replace(self, lots=self.lots.copy())
        surplus = balance + self.in_bridge - sum(lot.units for lot in self.lots)
        if surplus > 0:
            copy.lots.append(self._deposit(surplus))
        else:
            copy.take(-surplus)
        return copy, max(-surplus, 0)

    def _deposit(self, units: int) -> Lot:
        return Lot(units, _face_value(self.token, units) if self.is_stable else None)


class Books:
    """A wallet's accounts, by chain and token."""

    def __init__(self) -> None:
        self.accounts: dict[tuple[str, Address], TokenAccount] = {}

    def of(self, amount: BookedAmount) -> TokenAccount:
        key = amount.chain, amount.token.address
        if key not in self.accounts:
            self.accounts[key] = TokenAccount(amount.token, amount.is_stable)
        return self.accounts[key]


@dataclass(frozen=True, slots=True)
class ExchangeEntry:
    """One token given for another. Without a `value`, the cost of the first passes to the second.

    What `is_for_another` never enters the wallet, so it is also a payment.
    """

    sold: BookedAmount
    bought: BookedAmount
    value: int | None
    is_for_another: bool = False

    def post(self, books: Books) -> None:
        if self.is_for_another:
            OutlayEntry(self.sold, self.value).post(books)
            return
        source, target = books.of(self.sold), books.of(self.bought)
        if self.value is not None:
            source.spend(self.sold.units, self.value)
            target.add(Lot(self.bought.units, self.value))
            return
        sold, bought = self.sold.units, self.bought.units
        for lot in source.take(sold):
            share = bought * lot.units // sold
            target.add(Lot(share, lot.cost))
            sold, bought = sold - lot.units, bought - share


@dataclass(frozen=True, slots=True)
class OutlayEntry:
    """A payment or gas. Either is a sale of the tokens for their `value` at the time."""

    spent: BookedAmount
    value: int | None
    is_gas: bool = False

    def post(self, books: Books) -> None:
        account = books.of(self.spent)
        account.spend(self.spent.units, self.value)
        if self.is_gas:
            account.gas += self.value or 0
            account.unpriced_gas += self.value is None
        else:
            account.paid_out += self.value or 0
            account.unpriced_payments += self.value is None


@dataclass(frozen=True, slots=True)
class IncomeEntry:
    """Collected fees, which cost nothing."""

    earned: BookedAmount

    def post(self, books: Books) -> None:
        books.of(self.earned).add(Lot(self.earned.units, 0))


@dataclass(frozen=True, slots=True)
class BridgeEntry:
    """Tokens that are still the wallet's, though a bridge holds them."""

    held: BookedAmount

    def post(self, books: Books) -> None:
        books.of(self.held).in_bridge += self.held.units


BookEntry = ExchangeEntry | OutlayEntry | IncomeEntry | BridgeEntry


def known_part(lots: Iterable[Lot]) -> tuple[int, int]:
    """The base units that have a known cost, and that cost."""
    units = total = 0
    for lot in lots:
        if lot.cost is not None:
            units, total = units + lot.units, total + lot.cost
    return units, total


def _face_value(token: Token, units: int) -> int:
    return int(units * USD // 10**token.decimals)
