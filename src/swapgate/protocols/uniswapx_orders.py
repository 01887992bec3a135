"""UniswapX's four order types, and the worst that each can do to its swapper.

Fields stand in the order of the contracts' structs. The swapper signs all but `cosigner_data` and
`cosignature`, which can move the timing and improve the amounts, never past the signed limits.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

from swapgate.core.addresses import NATIVE, Address
from swapgate.core.chains import OrderType

NOBODY = NATIVE
"""As a filler, cosigner or validation contract: there is none."""

MAX_CURVE_POINTS = 16


@dataclass(frozen=True, slots=True)
class OrderInfo:
    """The fields that every UniswapX order has. `nonce` is one of Permit2's unordered nonces."""

    reactor: Address
    swapper: Address
    nonce: int
    deadline: int
    validation_contract: Address = NOBODY
    validation_data: bytes = b""


@dataclass(frozen=True, slots=True)
class DutchInput:
    """What a Dutch order sells: an amount that moves from start to end over time."""

    token: Address
    start_amount: int
    end_amount: int

    @property
    def most(self) -> int:
        return self.end_amount


@dataclass(frozen=True, slots=True)
class DutchOutput:
    """What a Dutch order pays one recipient: an amount that decays from start to end over time."""

    token: Address
    start_amount: int
    end_amount: int
    recipient: Address

    @property
    def least(self) -> int:
        return min(self.start_amount, self.end_amount)


@dataclass(frozen=True, slots=True)
class DecayCurve:
    """How a Dutch V3 order's amount changes from block to block.

    After `blocks[i]` blocks, `relative_amounts[i]` is subtracted from the start amount.
    """

    relative_blocks: int = 0  # 16 bits a point, the first lowest
    relative_amounts: tuple[int, ...] = ()

    @classmethod
    def of(cls, blocks: Sequence[int], relative_amounts: Sequence[int]) -> Self:
        if len(blocks) > MAX_CURVE_POINTS or not all(0 <= block < 2**16 for block in blocks):
            raise ValueError(f"a curve has at most {MAX_CURVE_POINTS} points, each within 65,535 blocks")
        return cls(sum(block << 16 * i for i, block in enumerate(blocks)), tuple(relative_amounts))

    @property
    def blocks(self) -> tuple[int, ...]:
        return tuple(self.relative_blocks >> 16 * i & 0xFFFF for i in range(len(self.relative_amounts)))


@dataclass(frozen=True, slots=True)
class V3Input:
    """What a Dutch V3 order sells: an amount on a curve, up to `max_amount`."""

    token: Address
    start_amount: int
    curve: DecayCurve
    max_amount: int
    adjustment_per_gwei_base_fee: int = 0

    @property
    def most(self) -> int:
        return self.max_amount


@dataclass(frozen=True, slots=True)
class V3Output:
    """What a Dutch V3 order pays one recipient: an amount on a curve, down to `min_amount`."""

    token: Address
    start_amount: int
    curve: DecayCurve
    recipient: Address
    min_amount: int
    adjustment_per_gwei_base_fee: int = 0

    @property
    def least(self) -> int:
        return self.min_amount


@dataclass(frozen=True, slots=True)
class PriorityInput:
    """What a Priority order sells.

    Each wei of the filler's priority fee improves the amount by `mps_per_priority_fee_wei` in 10^7.
    """

    token: Address
    amount: int
    mps_per_priority_fee_wei: int = 0

    @property
    def start_amount(self) -> int:
        return self.amount

    @property
    def most(self) -> int:
        return self.amount


@dataclass(frozen=True, slots=True)
class PriorityOutput:
    """What a Priority order pays one recipient, which rises with the filler's priority fee."""

    token: Address
    amount: int
    mps_per_priority_fee_wei: int
    recipient: Address

    @property
    def start_amount(self) -> int:
        return self.amount

    @property
    def least(self) -> int:
        return self.amount


@dataclass(frozen=True, slots=True)
class V2CosignerData:
    """What the cosigner adds to a Dutch V2 order. An override replaces a start amount, unless it is 0."""

    decay_start_time: int = 0
    decay_end_time: int = 0
    exclusive_filler: Address = NOBODY
    exclusivity_override_bps: int = 0
    input_override: int = 0
    output_overrides: tuple[int, ...] = ()


@dataclass(frozen=True, slots=True)
class V3CosignerData:
    """What the cosigner adds to a Dutch V3 order."""

    decay_start_block: int = 0
    exclusive_filler: Address = NOBODY
    exclusivity_override_bps: int = 0
    input_override: int = 0
    output_overrides: tuple[int, ...] = ()


@dataclass(frozen=True, slots=True)
class PriorityCosignerData:
    """What the cosigner adds to a Priority order."""

    auction_target_block: int = 0


@dataclass(frozen=True, slots=True)
class ExclusiveDutchOrder:
    """A Dutch order that decays over times which the swapper signs. It has no cosigner."""

    type: ClassVar[OrderType] = "dutch"
    cosigner: ClassVar[Address] = NOBODY

    info: OrderInfo
    decay_start_time: int
    decay_end_time: int
    exclusive_filler: Address
    exclusivity_override_bps: int
    input: DutchInput
    outputs: tuple[DutchOutput, ...]


@dataclass(frozen=True, slots=True)
class V2DutchOrder:
    """A Dutch order that decays over times which a cosigner sets."""

    type: ClassVar[OrderType] = "dutch_v2"

    info: OrderInfo
    cosigner: Address
    input: DutchInput
    outputs: tuple[DutchOutput, ...]
    cosigner_data: V2CosignerData = V2CosignerData()
    cosignature: bytes = b""


@dataclass(frozen=True, slots=True)
class V3DutchOrder:
    """A Dutch order that decays by blocks, from one which a cosigner sets."""

    type: ClassVar[OrderType] = "dutch_v3"

    info: OrderInfo
    cosigner: Address
    starting_base_fee: int
    input: V3Input
    outputs: tuple[V3Output, ...]
    cosigner_data: V3CosignerData = V3CosignerData()
    cosignature: bytes = b""


@dataclass(frozen=True, slots=True)
class PriorityOrder:
    """An order for which fillers bid with their priority fee."""

    type: ClassVar[OrderType] = "priority"

    info: OrderInfo
    cosigner: Address
    auction_start_block: int
    baseline_priority_fee_wei: int
    input: PriorityInput
    outputs: tuple[PriorityOutput, ...]
    cosigner_data: PriorityCosignerData = PriorityCosignerData()
    cosignature: bytes = b""


CosignedOrder = V2DutchOrder | V3DutchOrder | PriorityOrder
Order = ExclusiveDutchOrder | CosignedOrder


@dataclass(frozen=True, slots=True)
class WorstCase:
    """The most that an order can take from its swapper, and the least that it must pay.

    `least_out` is by token and recipient. The native coin is an output token like any other.
    """

    token_in: Address
    most_in: int
    least_out: Mapping[tuple[Address, Address], int]


def worst_case(order: Order) -> WorstCase:
    """What holds whoever cosigns and fills, and whenever: Permit2 caps the input, the reactor the outputs."""
    least: Counter[tuple[Address, Address]] = Counter()
    for output in order.outputs:
        least[output.token, output.recipient] += output.least
    return WorstCase(order.input.token, order.input.most, dict(least))
