"""What a Hedera transaction may cost. Only the gas that is used is billed, so the limits are generous."""

from dataclasses import dataclass
from fractions import Fraction
from math import ceil

from swapgate.core.hedera import HBAR_DECIMALS

# Swaps recorded on the testnet used about 200,000 gas from HBAR, and 900,000 into it. None on V1 is on
# record, so it gets the same figures.
_ROUTER_GAS = 50_000
LEG_GAS = 40_000
HOP_GAS = 120_000
_UNWRAP_GAS = 750_000
_LIMIT_PERCENT = 150
_LEAST_SPARE_GAS = 1_000_000
"""No swap of token for token is on record, and it may cost as much as one into HBAR."""

AUTOMATIC_ASSOCIATION_GAS = 800_000
"""Hedera bills an association's $0.05 as gas when a transfer makes it."""

MAX_GAS = 15_000_000

_FLAT_FEE_USD = Fraction(5, 100)
"""Of an association or an allowance."""
_FEE_CAP_FACTOR = 3


@dataclass(frozen=True, slots=True)
class HederaFees:
    """The prices that fees follow. `gas_price` is in tinybars."""

    gas_price: int
    usd_per_hbar: Fraction

    def fee_cap(self, gas_limit: int = 0) -> int:
        """In tinybars."""
        return self._tinybars(_FLAT_FEE_USD * _FEE_CAP_FACTOR) + gas_limit * self.gas_price

    @property
    def way_out(self) -> int:
        """What an allowance and a swap into HBAR really cost."""
        return self.flat_fee + (fixed_gas(hbar_out=True) + LEG_GAS + HOP_GAS) * self.gas_price

    @property
    def flat_fee(self) -> int:
        """What an association or an allowance really costs."""
        return self._tinybars(_FLAT_FEE_USD)

    def _tinybars(self, usd: Fraction) -> int:
        return ceil(usd / self.usd_per_hbar * Fraction(10) ** HBAR_DECIMALS)


def fixed_gas(hbar_out: bool) -> int:
    """What a swap takes beside its legs."""
    return _ROUTER_GAS + _UNWRAP_GAS * hbar_out


def gas_limit(gas: int) -> int:
    return min(max(gas * _LIMIT_PERCENT // 100, gas + _LEAST_SPARE_GAS), MAX_GAS)
