"""What the search is asked and what it answers. A search process loads this, so it imports nothing heavy."""

from collections.abc import Mapping
from fractions import Fraction
from typing import NamedTuple

from swapgate.core.addresses import Address
from swapgate.protocols.pools import Pool, Version
from swapgate_router.routing.taxes import NO_TAX, EndTaxes

MOST_ROUTE_GAS = 13_200_000
"""With a gas limit's margin and 6% for the model's error, this fills one transaction (EIP-7825)."""


class PoolSwap(NamedTuple):
    """A pool, in one direction."""

    pool: Pool
    zero_for_one: bool

    @property
    def token_in(self) -> Address:
        return self.pool.token0 if self.zero_for_one else self.pool.token1

    @property
    def token_out(self) -> Address:
        return self.pool.token1 if self.zero_for_one else self.pool.token0

    def continues(self, previous: "PoolSwap") -> bool:
        """Whether one router command can make both swaps."""
        return self.pool.version == previous.pool.version and self.token_in == previous.token_out


class RouteStep(NamedTuple):
    """Swaps in a row on one protocol. With `rest`, they spend all that the router holds of their input.

    `amount_in` is what is sent and `amount_out` what arrives. The input token keeps `sale_tax` of the one,
    and the output token has kept `purchase_tax` before the other. A step that is checked `on_arrival` is one
    V2 swap, which must pay the recipient itself. A sale's tax that is `on_top` is left out of
    the amount that the call names.
    """

    swaps: tuple[PoolSwap, ...]
    amount_in: int
    amount_out: int
    rest: bool = False
    sale_tax: Fraction = NO_TAX.rate
    purchase_tax: Fraction = NO_TAX.rate
    on_arrival: bool = False
    on_top: bool = False

    @property
    def version(self) -> Version:
        return self.swaps[0].pool.version

    @property
    def token_in(self) -> Address:
        return self.swaps[0].token_in

    @property
    def token_out(self) -> Address:
        return self.swaps[-1].token_out


class RoutePath(NamedTuple):
    """A way from the trade's input to its output, with its part of each."""

    swaps: tuple[PoolSwap, ...]
    amount_in: int
    amount_out: int


class HookQuestion(NamedTuple):
    """A swap that only the V4 quoter can price. `amount` is the trade's exact side of it."""

    swap: PoolSwap
    amount: int


HookAnswers = Mapping[HookQuestion, tuple[int, int] | None]
"""The swap's other amount and its gas, or None where it reverts."""


class LegRouter(NamedTuple):
    """A router that takes whole paths, its legs, on one version's pools, and runs them one after another.

    A swap costs `gas`, with `leg_gas` for each leg and `hop_gas` for each pool of each leg. `toll` is what
    using this router costs beside gas, in the native coin's base units. No transfer may exceed
    `most_amount`, and no path may pass through a token that is `barred`.
    """

    version: Version
    most_legs: int
    most_hops: int
    most_amount: int
    gas: int
    leg_gas: int
    hop_gas: int
    toll: int = 0
    barred: frozenset[Address] = frozenset()


class RouteQuery(NamedTuple):
    """A trade, as it is put to the search.

    `margin_bps` is how much extra an exact output pays for each change of protocol along a path.
    `middles` are the tokens beside the base tokens that the route may pass through.
    The route is for one of the `routers` or, if there are none, for Uniswap's Universal Router.
    The route takes at most `most_gas` by the fitted model, unless no such route is found.
    """

    token_in: Address
    token_out: Address
    amount: int
    exact_in: bool
    versions: frozenset[Version]
    margin_bps: int
    gas_price: int
    data_fee_per_byte: int
    hook_answers: HookAnswers
    middles: tuple[Address, ...] = ()
    taxes: EndTaxes = EndTaxes()
    routers: tuple[LegRouter, ...] = ()
    most_gas: int = MOST_ROUTE_GAS

    @property
    def router(self) -> LegRouter | None:
        """Of a query that has been narrowed to one."""
        return self.routers[0] if self.routers else None

    def signed(self, amount: float) -> float:
        """The amount as the search counts it: negative for an exact output, so that more is always better."""
        return float(amount if self.exact_in else -amount)


class PricedRoute(NamedTuple):
    """A route, priced exactly. `steps` are executed in order; `paths` tell the same flow end to end."""

    steps: tuple[RouteStep, ...]
    paths: tuple[RoutePath, ...]
    amount_in: int
    amount_out: int
    gas: int
    gas_cost: int
    mid_price: float
    price_impact: float
    exact_in: bool


class SearchResult(NamedTuple):
    """A search's result. It is final only when `widen` and `ask` are empty.

    `widen` names the pools whose unknown ticks might do better, `ask` the swaps to put to the V4 quoter.
    Without a plan, `connected` tells whether any pools join the tokens, and `too_small` whether the
    amount buys nothing there. `usd_prices` are per base unit.
    """

    plan: PricedRoute | None
    usd_prices: Mapping[Address, float]
    connected: bool = True
    too_small: bool = False
    widen: tuple[PoolSwap, ...] = ()
    ask: tuple[HookQuestion, ...] = ()
