"""One chain's prices at one moment."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from fractions import Fraction

from swapgate.core.addresses import Address
from swapgate.protocols.transactions import Transaction

SAMPLE_BYTES = 1000
SAMPLE_GAS = 1_000_000
_ENVELOPE_BYTES = 110
_HEADROOM = 2


@dataclass(frozen=True, slots=True)
class RollupFees:
    """What an OP-stack chain charges outside the gas limit, in wei, for SAMPLE_BYTES and SAMPLE_GAS."""

    data: int = 0
    operator: int = 0

    def estimate(self, tx: Transaction) -> int:
        """Never less than the sample's, since both fees have a fixed part, and doubled, since they move."""
        data = self.data * max(len(tx.data) + _ENVELOPE_BYTES, SAMPLE_BYTES) // SAMPLE_BYTES
        return _HEADROOM * (data + self.operator * max(tx.gas_limit, SAMPLE_GAS) // SAMPLE_GAS)


ASSUMED_ROLLUP_FEES = RollupFees(data=10**14)
"""For recovery while no node has told the fees: 0.0002 ETH a transaction, with the headroom."""


@dataclass(frozen=True, slots=True)
class Prices:
    """One chain's prices at one moment.

    `usd` is for one whole token. A token whose source failed is in `problems`, with the cause.

    Where the market disagrees with a source, `lowest` and `highest` have the two readings, and `disputes` a
    sentence that names both and says what will help. `unchecked` has the priced tokens that have no deep
    pool, and `unverified` those whose pools could not be read, with the cause.

    `gas_price` is a Hedera network's, in tinybars. Where it is missing, `gas_problem` says why.
    """

    usd: Mapping[Address, Fraction] = field(default_factory=dict)
    problems: Mapping[Address, str] = field(default_factory=dict)
    rollup_fees: RollupFees | None = None
    from_node: bool = False
    gas_price: int | None = None
    lowest: Mapping[Address, Fraction] = field(default_factory=dict)
    highest: Mapping[Address, Fraction] = field(default_factory=dict)
    disputes: Mapping[Address, str] = field(default_factory=dict)
    unchecked: frozenset[Address] = frozenset()
    unverified: Mapping[Address, str] = field(default_factory=dict)
    gas_problem: str = ""

    def leaving(self, token: Address) -> Fraction | None:
        """The price at which what the wallet gives up is valued: the higher reading."""
        return self.highest.get(token, self.usd.get(token))

    def arriving(self, token: Address) -> Fraction | None:
        """The price at which what the wallet gets is valued: the lower reading."""
        return self.lowest.get(token, self.usd.get(token))

    def max_fee(self, tx: Transaction) -> int:
        return tx.gas_limit * tx.max_fee_per_gas + (self.rollup_fees or RollupFees()).estimate(tx)
