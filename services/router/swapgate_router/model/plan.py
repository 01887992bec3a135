"""A plan: what a venue wants signed and sent, and what should come of it. The journal stores it."""

from dataclasses import dataclass, field
from enum import StrEnum
from fractions import Fraction
from typing import Annotated, Literal, Self

from pydantic import Field

from swapgate.core.addresses import Address
from swapgate.core.chains import OrderType
from swapgate.core.tokens import Token
from swapgate.protocols.abi import Call, to_hex
from swapgate.protocols.permit2 import Permit
from swapgate.protocols.pools import Version
from swapgate.protocols.uniswapx import decode_order, encode_order, order_hash
from swapgate.protocols.uniswapx_orders import Order
from swapgate_router.routing.route import RouteLeg, RouteType, Source
from swapgate_router.venues.cross_chain.records import Intent

DEFAULT_SECONDS = 300
EVM = "evm"


class StepName(StrEnum):
    RESET = "reset"
    APPROVAL = "approval"
    PERMIT = "permit"
    ASSOCIATION = "association"
    SWAP = "swap"
    ORDER = "order"
    INVALIDATION = "invalidation"
    DEPOSIT = "deposit"
    FILL = "fill"
    CLAIM = "claim"
    GAP_FILL = "gap_fill"


@dataclass(frozen=True, slots=True)
class PlannedCall:
    """`gas` is a rough figure for the checks. The limit that is signed comes from the node's estimate."""

    name: StepName
    call: Call
    gas: int


@dataclass(frozen=True, slots=True)
class Spend:
    """The most that the plan takes of one token. A `spender` pulls it, on EVM chains through Permit2.

    An order's signature is its own permit, so its reactor needs no allowance within Permit2.
    """

    token: Token
    amount: int
    spender: Address | None = None
    needs_allowance: bool = True


@dataclass(frozen=True, slots=True)
class SwapTerms:
    """`amount_in` and `amount_out` are as quoted; `limit` is what the calldata enforces.

    V2 rounds the input of an exact output up, so `amount_out` may hold a `surplus` over what was asked.
    """

    token_in: Token
    token_out: Token
    exact_in: bool
    amount_in: int
    amount_out: int
    limit: int
    slippage_bps: int
    price_impact: Fraction
    versions: frozenset[Version]
    routing: RouteType
    legs: tuple[RouteLeg, ...]
    recipient: Address
    surplus: int = 0
    source: Source = Source.SWAPGATE
    source_note: str = ""
    impact_measured: bool = True
    kind: Literal["swap"] = "swap"

    @property
    def max_in(self) -> int:
        return self.amount_in if self.exact_in else self.limit

    @property
    def min_out(self) -> int:
        return self.limit if self.exact_in else self.amount_out - self.surplus


@dataclass(frozen=True, slots=True)
class ApprovalTerms:
    token: Token
    spender: Address
    amount: int
    kind: Literal["approval"] = "approval"


@dataclass(frozen=True, slots=True)
class PermitTerms:
    """`tokens` match the permit's entries."""

    tokens: tuple[Token, ...]
    permit: Permit
    kind: Literal["permit"] = "permit"


@dataclass(frozen=True, slots=True)
class LpPosition:
    """`accrued` is what a simulation collected of each token."""

    id: int
    version: Version
    token0: Token
    token1: Token
    accrued: tuple[int, int]


@dataclass(frozen=True, slots=True)
class ClaimTerms:
    positions: tuple[LpPosition, ...]
    kind: Literal["claim"] = "claim"


@dataclass(frozen=True, slots=True)
class GapTerms:
    nonce: int
    kind: Literal["gap_fill"] = "gap_fill"


Terms = Annotated[
    SwapTerms | ApprovalTerms | PermitTerms | ClaimTerms | GapTerms, Field(discriminator="kind")
]


@dataclass(frozen=True, slots=True)
class OrderOptions:
    """What a caller asked of an order. No `type` is any type. `decay` is in seconds from now."""

    type: OrderType | None = None
    decay: tuple[int, int] | None = None
    deadline_given: bool = False


@dataclass(frozen=True, slots=True)
class PlannedOrder:
    """`api_quote` is the JSON that the Trading API wants back, and empty for an order that was built here.

    `wish` and `asked_seconds` serve to make it anew after a wait for approval.
    """

    id: str
    type: OrderType
    encoded: bytes
    api_quote: str
    wish: OrderOptions
    asked_seconds: int

    @classmethod
    def of(cls, order: Order, api_quote: str, wish: OrderOptions, asked_seconds: int) -> Self:
        return cls(to_hex(order_hash(order)), order.type, encode_order(order), api_quote, wish, asked_seconds)

    @property
    def nonce(self) -> int:
        return self.decoded().info.nonce

    def decoded(self) -> Order:
        return decode_order(self.type, self.encoded)


@dataclass(frozen=True, slots=True)
class LaterStage:
    """What a later stage is expected to send on a chain. It is judged in advance, and never signed."""

    chain: str
    calls: tuple[PlannedCall, ...]


@dataclass(frozen=True, slots=True)
class Insight:
    kind: str
    summary: str
    confidence: float


@dataclass(frozen=True, slots=True)
class Advice:
    """What memory said of a swap: on these `grounds`, `slippage_bps` would do in place of `asked_bps`."""

    episodes: int
    grounds: tuple[Insight, ...]
    asked_bps: int
    slippage_bps: int


@dataclass(frozen=True, slots=True)
class Plan:
    """`calls` are sent in order, after whatever allowance `spend` needs. An `order` takes their place.

    Two plans with one `identity` are the same write. `deadline` lies `seconds` after the plan was made.
    `usd_prices` are per display unit. `executor` names the `Executor` that carries the plan out.

    With an `intent` it is one stage of that. An encoded ERC-7683 `cross_order` is signed before the call
    that opens it.
    """

    terms: Terms
    identity: str
    summary: str
    seconds: int
    deadline: int
    calls: tuple[PlannedCall, ...] = ()
    spend: Spend | None = None
    skip_simulation: bool = False
    usd_prices: dict[Address, Fraction] = field(default_factory=dict)
    executor: str = EVM
    order: PlannedOrder | None = None
    intent: Intent | None = None
    cross_order: bytes = b""
    ahead: tuple[LaterStage, ...] = ()
    advice: Advice | None = None

    @property
    def is_tightened(self) -> bool:
        """Whether the swap took memory's advice."""
        terms, advice = self.terms, self.advice
        return isinstance(terms, SwapTerms) and advice is not None and terms.slippage_bps < advice.asked_bps

    @property
    def is_empty(self) -> bool:
        return self.executor == EVM and not self.calls and not isinstance(self.terms, PermitTerms)

    def usd(self, token: Token, units: int) -> Fraction | None:
        price = self.usd_prices.get(token.address)
        return None if price is None else price * Fraction(units, 10**token.decimals)
