"""What memory holds. Field names here are the stores' format, and all that is read back is validated."""

import hashlib
import math
from typing import Annotated, Literal, NamedTuple, get_args

from pydantic import BaseModel, ConfigDict, Field

from swapgate_router.routing.defaults import DEFAULT_SLIPPAGE_BPS

FORMAT = 1
NEIGHBOURS = 64

_DAY = 86_400
_OCTAVES_A_BAND = 2
_REACH_OCTAVES = 2
_FAR = 1000.0
_EPOCH = 1_767_225_600  # days are counted from 2026, which leaves a float32 a precision of minutes
_DOUBT = 2.0

Kind = Literal["slippage", "impact", "gas", "route"]
Outcome = Literal["filled", "missed", "other"]
Figure = Annotated[float, Field(ge=-1e12, le=1e12)]
Weight = Annotated[float, Field(ge=0, le=1e12)]
Name = Annotated[str, Field(max_length=256)]
Route = Annotated[str, Field(max_length=256, pattern=r"^[V0-9/>+ ]*$")]
"""Such as `V3/500 > V2/3000 + V4/500`. A model will read it, so it has no room for words."""


class MemoryRecord(BaseModel):
    """The base of all that memory stores."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class MarketKey(NamedTuple):
    """A wallet's swaps of one pair, in one direction.

    Swaps are evidence only for others of the same market. Another wallet's are not the caller's to see.
    """

    wallet: Name
    chain_id: int
    token_in: Name
    token_out: Name
    exact_in: bool

    @property
    def key(self) -> int:
        """A number, so that no text ever enters a LanceDB filter, which is SQL."""
        return _digest(*self) >> 1


class Cell(NamedTuple):
    """A market, and a band of sizes that spans a factor of four."""

    market: MarketKey
    band: Annotated[int, Field(ge=-500, le=500)]

    @property
    def centre(self) -> float:
        return (self.band + 0.5) * _OCTAVES_A_BAND

    @property
    def amounts(self) -> tuple[float, float]:
        return 2.0 ** (self.band * _OCTAVES_A_BAND), 2.0 ** ((self.band + 1) * _OCTAVES_A_BAND)

    @property
    def reach(self) -> tuple[float, float]:
        """The sizes of the episodes that count as similar."""
        return self.centre - _REACH_OCTAVES, self.centre + _REACH_OCTAVES


class Episode(MemoryRecord):
    """One swap that ended: what was predicted, and what came of it.

    `size` is log2 of the exact side, in display units. `room_bps` lay between the quote and the limit, and
    `slippage_bps` between the quote and the result. A swap that `missed` failed by its limit, or may have.
    `gas_bps` is the gas as a share of the trade's value. One that `waited` needed the owner.
    """

    id: Name
    at: Figure
    wallet: Name
    chain: Name
    chain_id: int
    token_in: Name
    token_out: Name
    symbol_in: Name
    symbol_out: Name
    exact_in: bool
    size: Annotated[float, Field(ge=-990, le=990)]
    outcome: Outcome
    error_code: Name
    tightened: bool
    waited: bool
    route: Route
    room_bps: Weight
    slippage_bps: Figure | None
    quoted_impact_bps: Figure
    impact_bps: Figure | None
    quoted_gas: Weight
    gas: Weight | None
    gas_bps: Weight | None

    @property
    def cell(self) -> Cell:
        market = MarketKey(self.wallet, self.chain_id, self.token_in, self.token_out, self.exact_in)
        return Cell(market, band_of(self.size))

    @property
    def vector(self) -> list[float]:
        return embed(self.cell.market, self.size, self.at)

    @property
    def was_squeezed(self) -> bool:
        """Filled right at its limit, as a sandwich leaves it. It says nothing of the price's own noise."""
        return self.slippage_bps is not None and self.slippage_bps >= 0.9 * self.room_bps > 0


class Belief(MemoryRecord):
    """An insight as it is stored: the evidence `pro` and `contra` as of `at`, and a running `mean`."""

    kind: Kind
    at: Figure
    pro: Weight = 0
    contra: Weight = 0
    mean: Figure = 0
    route: Route = ""

    @property
    def confidence(self) -> float:
        return self.pro / (self.pro + self.contra + _DOUBT)

    @property
    def summary(self) -> str:
        return {
            "slippage": f"Swaps like this fill with less than {DEFAULT_SLIPPAGE_BPS} bps of slippage. "
            f"Lately they slipped by {self.mean:z.1f} bps.",
            "impact": f"The real price impact is about {self.mean:+z.1f} bps from the quoted one.",
            "gas": f"The gas used is about {self.mean:.0%} of the estimate.",
            "route": f"The route {self.route} is the usual one, and fills.",
        }[self.kind]

    def faded(self, now: float, half_life_days: float) -> "Belief":
        kept = weight(self.at, now, half_life_days)
        return self.model_copy(update={"at": now, "pro": self.pro * kept, "contra": self.contra * kept})


Beliefs = Annotated[tuple[Belief, ...], Field(max_length=len(get_args(Kind)))]


class Recall(MemoryRecord):
    """What the stores say of a cell. `slippage_bps` is a proposal, which `augment.advise` bounds.

    `largest` is the size of the largest swap that filled.
    """

    episodes: Annotated[int, Field(ge=0, le=NEIGHBOURS)] = 0
    beliefs: Beliefs = ()
    slippage_bps: int | None = None
    largest: Figure | None = None


def size_of(units: int, decimals: int) -> float:
    return math.log2(max(units, 1)) - decimals * math.log2(10)


def band_of(size: float) -> int:
    return math.floor(size / _OCTAVES_A_BAND)


def embed(market: MarketKey, size: float, at: float) -> list[float]:
    """Chain, pair, direction, size and time. Twice the size is as far away as a day earlier."""
    pair = sorted((market.token_in, market.token_out))
    places = _digest(market.chain_id) / 2**64, _digest(*pair) / 2**64
    sides = market.token_in == pair[0], market.exact_in
    return [*(_FAR * feature for feature in (*places, *sides)), size, (at - _EPOCH) / _DAY]


def weight(at: float, now: float, half_life_days: float) -> float:
    return math.pow(0.5, max(now - at, 0) / (half_life_days * _DAY))


def _digest(*values: object) -> int:
    return int.from_bytes(hashlib.sha256(" ".join(map(str, values)).encode()).digest()[:8])
