"""What the tokens at a trade's ends keep of their transfers, and which pools that leaves a route."""

import math
from fractions import Fraction
from typing import NamedTuple

from swapgate.protocols.pools import Pool

ROUNDING_UNITS = 2
"""A token that keeps its balances as shares loses a unit or two to rounding, which is no tax."""

_FINEST = 10**6


class Tax(NamedTuple):
    """The share of a transfer that a token keeps, and which way it rounds that.

    One that is charged `on_top` is a share of all that the sender loses. The sender names the net amount.
    """

    rate: Fraction = Fraction()
    rounds_up: bool = False
    on_top: bool = False

    @classmethod
    def measured(cls, sent: int, arrived: int | None) -> "Tax | None":
        """None if nothing arrived. `sent` is one more than a power of ten.

        The power gives a decimal rate exactly, and the odd unit is taxed only by a token that rounds up.
        """
        if arrived is None or (arrived <= 1 and sent - arrived > ROUNDING_UNITS):
            return None
        if (kept := sent - arrived) <= ROUNDING_UNITS:
            return cls()
        rounds_up = sent - 1 > _FINEST and (kept - 1) * _FINEST % (sent - 1) == 0
        return cls(Fraction(kept - rounds_up, sent - 1), rounds_up)

    def net(self, amount: int) -> int:
        if self is NO_TAX:
            return amount
        return amount - (math.ceil if self.rounds_up else math.floor)(amount * self.rate)


NO_TAX = Tax()


class EndTaxes(NamedTuple):
    """The taxes on paying a trade's input to a pool (`sales`) and on taking its output (`purchases`).

    A pool that is not named has none. With `declared`, the policy says that the output token may have one.
    """

    sales: tuple[tuple[Pool, Tax], ...] = ()
    purchases: tuple[tuple[Pool, Tax], ...] = ()
    declared: bool = False

    def on_sale(self, pool: Pool) -> Tax:
        return _of(self.sales, pool)

    def on_purchase(self, pool: Pool) -> Tax:
        return _of(self.purchases, pool)

    def needs_arrival_check(self, pool: Pool) -> bool:
        """Whether a purchase from the pool must have its minimum checked on the recipient's balance."""
        return self.declared or bool(self.purchases and self.on_purchase(pool).rate)

    def can_sell(self, pool: Pool) -> bool:
        """V2 and V4 can swap whatever has arrived. V3 reverts unless it is paid in full."""
        tax = self.on_sale(pool)
        return pool.version != 3 or not tax.rate or tax.on_top

    def can_buy(self, pool: Pool) -> bool:
        """Only V2's exact input checks the recipient's balance. The others check what was sent."""
        return pool.version == 2 or not self.needs_arrival_check(pool)


def _of(taxes: tuple[tuple[Pool, Tax], ...], pool: Pool) -> Tax:
    """One contract holds the tokens of all V4 pools, so a token cannot tell those apart."""
    for taxed, tax in taxes:
        if taxed.id == pool.id or taxed.version == pool.version == 4:
            return tax
    return NO_TAX
