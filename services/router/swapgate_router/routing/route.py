"""A trade, its route and its quote. The journal stores `RouteHop` and `RouteLeg`, so they are a format."""

import secrets
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from fractions import Fraction
from typing import TYPE_CHECKING, Generic, Literal, TypeVar, cast

from swapgate.core.addresses import NATIVE, Address
from swapgate.core.amounts import BPS
from swapgate.core.chains import Chain, OrderType
from swapgate.core.hedera_chains import HederaChain
from swapgate.core.substring_match import SubstringMatch
from swapgate.core.tokens import Token
from swapgate.protocols.pools import Pool, Version
from swapgate.protocols.uniswapx_orders import Order
from swapgate_router.routing.messages import RouteStep
from swapgate_router.routing.taxes import NO_TAX

QUOTE_SECONDS = 30
ALL_VERSIONS: frozenset[Version] = frozenset({2, 3, 4})

NamedVersion = Literal[1, 2, 3, 4]
"""A version as its exchange numbers it. On Uniswap that is the pool's own `version`."""

AnyChain = Chain | HederaChain
if TYPE_CHECKING:  # a default, which makes a bare `Trade` an EVM one, needs Python 3.13 at run time
    from typing_extensions import TypeVar as DefaultedTypeVar

    ChainT = DefaultedTypeVar("ChainT", bound=AnyChain, default=Chain, covariant=True)
else:
    ChainT = TypeVar("ChainT")


class RouteType(StrEnum):
    """How a trade is filled: by pools, by wrapping, by a kind of UniswapX order, or over a bridge."""

    CLASSIC = "CLASSIC"
    WRAP = "WRAP"
    UNWRAP = "UNWRAP"
    DUTCH = "DUTCH"
    DUTCH_V2 = "DUTCH_V2"
    DUTCH_V3 = "DUTCH_V3"
    PRIORITY = "PRIORITY"
    BRIDGE = "BRIDGE"
    CHAINED = "CHAINED"

    @property
    def is_wrap(self) -> bool:
        return self in (RouteType.WRAP, RouteType.UNWRAP)

    @property
    def is_order(self) -> bool:
        return self in (RouteType.DUTCH, RouteType.DUTCH_V2, RouteType.DUTCH_V3, RouteType.PRIORITY)

    @property
    def order_type(self) -> OrderType:
        assert self.is_order
        return cast("OrderType", self.lower())


class Source(StrEnum):
    """Who found a route."""

    SWAPGATE = "SWAPGATE"
    TRADING_API = "TRADING_API"


@dataclass(frozen=True, slots=True)
class RouteHop:
    """One swap. The tokens are the pool's own, so a wrap or an unwrap may lie between two hops.

    `named_version` is set where the exchange numbers its versions otherwise than the pool's maths does.
    """

    pool: Pool
    token_in: Token
    token_out: Token
    named_version: NamedVersion | None = None

    def __hash__(self) -> int:
        """Replies look up each hop's message, and the usual hash would visit every field of three objects."""
        return hash((self.pool.id, self.token_in.address))

    @property
    def version_name(self) -> str:
        return f"V{self.named_version or self.pool.version}"


@dataclass(frozen=True, slots=True)
class RouteLeg:
    """One path, with its share of the trade."""

    hops: tuple[RouteHop, ...]
    amount_in: int
    amount_out: int


@dataclass(frozen=True, slots=True)
class Trade(Generic[ChainT]):
    """What a caller asks for, resolved. `amount` is the input, or unless `exact_in` the output.

    A `gasless` trade must be a UniswapX order. One with `substring_matches` may be quoted, and never made.
    `ALL_VERSIONS` means any pool of the chain's exchange.
    """

    chain: ChainT
    token_in: Token
    token_out: Token
    amount: int
    exact_in: bool
    slippage_bps: int
    versions: frozenset[NamedVersion] = ALL_VERSIONS
    gasless: bool = False
    substring_matches: tuple[SubstringMatch, ...] = ()

    @property
    def is_wrap(self) -> bool:
        return {self.token_in.address, self.token_out.address} == {NATIVE, self.chain.wrapped_native.address}

    def limit(self, amount_in: int, amount_out: int) -> int:
        """The least output or the most input that its slippage allows, for these quoted amounts."""
        if self.exact_in:
            return max(1, amount_out * (BPS - self.slippage_bps) // BPS)
        return amount_in * (BPS + self.slippage_bps) // BPS

    def net(
        self, amount_in: int, amount_out: int, gas_cost: int, usd: Mapping[Address, Fraction]
    ) -> Fraction:
        """What it gives after gas, in the token of its loose side. Gas counts where both have a price."""
        token, gas = self.token_out if self.exact_in else self.token_in, Fraction()
        if usd.get(NATIVE) and usd.get(token.address):
            gas = Fraction(gas_cost * 10**token.decimals, 10**self.chain.native.decimals)
            gas *= usd[NATIVE] / usd[token.address]
        return (amount_out if self.exact_in else -amount_in) - gas

    def meets(self, amount: int, limit: int) -> bool:
        """Whether this much on the loose side is as good as the limit, or better."""
        return amount >= limit if self.exact_in else amount <= limit


@dataclass(frozen=True, slots=True)
class ApiOffer:
    """The Trading API's quote for one swapper. `body` is its JSON, which goes back to it unchanged.

    `asked_bps` is the slippage that the API was given, which may be less than the trade's.
    `own_limit` is that of our own quote at the time, if we had one.
    """

    swapper: Address
    recipient: Address
    body: str
    order: Order | None
    asked_bps: int = 0
    wants_permit: bool = False
    own_limit: int | None = None


@dataclass(frozen=True, slots=True)
class Quote(Generic[ChainT]):
    """A trade, priced at one block.

    `legs` come largest first, and are empty for a wrap or an unwrap. `limit` is the least output or the
    most input after slippage. `mid_price` is base units out per base unit in, before fees and impact.
    `price_impact` is the share of the trade's value that its size costs, apart from the pools' fees.
    `usd_prices` are per display unit, for those of the two tokens and the native coin that have one.
    `steps` are what the calldata does: legs of an exact input that share a pool share one swap on it.
    An exact output through V2 may deliver a little more than was asked, and `amount_out` includes that.
    So does one that `sells_all` of `amount_in`, whose `steps` are an exact input's.
    An `offer` makes it the Trading API's quote, and a `note` says why that API's could not be used.
    """

    trade: Trade[ChainT]
    routing: RouteType
    legs: tuple[RouteLeg, ...]
    amount_in: int
    amount_out: int
    limit: int
    mid_price: Fraction
    price_impact: Fraction
    gas: int
    gas_cost: int
    usd_prices: dict[Address, Fraction]
    block_number: int
    id: str = field(default_factory=lambda: secrets.token_hex(16))
    created_at: float = field(default_factory=time.time)
    steps: tuple[RouteStep, ...] = ()
    sells_all: bool = False
    offer: ApiOffer | None = None
    note: str = ""
    impact_measured: bool = True  # not where the API quoted and we have no route of our own
    block_age: float | None = None  # in seconds, at `created_at`; unknown in the same case
    warnings: tuple[str, ...] = ()
    taxed: Token | None = None  # an end that taxes this trade in some pool, or that the policy says may
    fitted_gas: int = 0  # of our own route, before the chain's `GasScale`

    @property
    def expires_at(self) -> float:
        return self.created_at + QUOTE_SECONDS

    @property
    def source(self) -> Source:
        return Source.TRADING_API if self.offer else Source.SWAPGATE

    @property
    def sale_tax(self) -> Fraction:
        """The largest share of the input that its token keeps on the way to a pool."""
        return _largest([step.sale_tax for step in self.steps])

    @property
    def purchase_tax(self) -> Fraction:
        """The largest share of a pool's output that its token keeps. `amount_out` is net of both taxes."""
        return _largest([step.purchase_tax for step in self.steps])

    @property
    def max_in(self) -> int:
        return self.amount_in if self.trade.exact_in else self.limit

    @property
    def min_out(self) -> int:
        return self.limit if self.trade.exact_in else self.trade.amount


def _largest(rates: list[Fraction]) -> Fraction:
    """To compare fractions is slow, and most of these are the one zero, which `count` knows by sight."""
    return NO_TAX.rate if rates.count(NO_TAX.rate) == len(rates) else max(rates)
