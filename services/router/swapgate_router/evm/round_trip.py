"""Whether a token can be sold again: a purchase and then a sale, in one simulation.

The sale is made as a real one is, by whoever received the token: an approval to Permit2, an allowance for the
Universal Router, and our own calldata. It goes back through the pools of the purchase as far as the first
built-in token. Those pools have just been paid, so they can always take back what they sold.

A tax is what the token itself keeps. V3 and V4 revert unless they are paid in full, so there a sale that
succeeds has none. A V2 pair takes whatever arrives, so there the sale is held to the pair's own formula.
What a middle token loses between two pools counts too. No measure counts a pool's fee or the price impact.

A hook follows no formula. With one in the way the sale goes back to where the purchase began, which undoes
its price impact, and so the proceeds can be held to what was paid.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import pairwise, takewhile
from math import prod
from typing import Any, NamedTuple

from swapgate.core.addresses import NATIVE, Address
from swapgate.core.amounts import BPS, format_fixed
from swapgate.core.chains import Chain
from swapgate.core.errors import Code, SwapgateError
from swapgate.core.tokens import Token
from swapgate.nodes.evm_records import BlockId
from swapgate.protocols import erc20, multicall, permit2, v2_pair
from swapgate.protocols.abi import MAX_UINT256, Call, Read
from swapgate.protocols.forwarder import CallResult
from swapgate.protocols.pool_ids import v4_pool
from swapgate.protocols.pools import NO_HOOKS, Pool
from swapgate.protocols.reverts import describe_revert
from swapgate.protocols.swap_math import v2_output_rounded_down
from swapgate.protocols.transactions import MAX_GAS
from swapgate.protocols.universal_router import SENDER
from swapgate.protocols.v4_actions import PoolKey
from swapgate_router.evm.simulation import (
    Sequel,
    SimulatedCalls,
    Simulator,
    TokenOwner,
    share_lost,
    simulation_error,
    vault,
    watched,
)
from swapgate_router.model.plan import Plan, PlannedCall, SwapTerms
from swapgate_router.routing.calldata import swap_call
from swapgate_router.routing.messages import PoolSwap, RouteStep, apportion
from swapgate_router.routing.quoter import Quoter
from swapgate_router.routing.route import Quote, RouteHop, RouteLeg, RouteType, Trade

_NEVER = 2**48 - 1
_ANY_AMOUNT = 2**160 - 1
_NO_ROUTE = (Code.POOL_NOT_FOUND, Code.INSUFFICIENT_LIQUIDITY, Code.AMOUNT_TOO_SMALL)
_MOST_KEPT_BPS = 1000
"""Of a purchase and its sale together, beside the pools' own fees and the token's tax on the sale."""
_SMALL_PURCHASE = 10**16
_WHOLE_FEE = 10**6
_PERCENT_SOLD = 99
"""Of a trial purchase, which may give a little less when it is run again."""


@dataclass(frozen=True, slots=True)
class Sale:
    """What came of selling a token back in simulation: a `failure` in words, or else its `proceeds`.

    `tax` is the share of the sale that the token keeps. The proceeds are those of the largest part.
    """

    token: Token
    tax: Fraction = Fraction()
    failure: str = ""
    proceeds: tuple[Token, int] | None = None
    in_one_block: bool = False


@dataclass(frozen=True, slots=True)
class SimulatedSwap(SimulatedCalls):
    """A plan's calls in simulation, with the `sale` of what they bought, unless that is built in."""

    sale: Sale | None = None


class _Part(NamedTuple):
    """An amount of the token, and the way by which it is sold. With a hook there, it has a `cost` too."""

    hops: tuple[RouteHop, ...]
    amount: int
    cost: int | None


def most_tax_bps(slippage_bps: int, divergence_bps: int) -> int:
    """Quotes know no tax, so a sale passes the checks only while its tax is within both of these limits."""
    return min(slippage_bps, divergence_bps)


def require_sellable(sale: Sale | None, limit_bps: int) -> None:
    if sale is None or (not sale.failure and sale.tax * BPS <= limit_bps):
        return
    percent = format_fixed(sale.tax * 100, 2)
    if not sale.failure:
        problem = f"it taxes a sale by {percent}%, and the limit is {limit_bps} bps."
    elif sale.tax:
        problem = f"it taxes a sale by {percent}%, and with that {sale.failure}."
    else:
        problem = f"{sale.failure}."
        if sale.in_one_block:
            problem += (
                " The node did not take eth_simulateV1, so the sale ran in the purchase's own transaction, "
                "which some honest tokens forbid."
            )
    raise SwapgateError(
        Code.SAFETY_TOKEN_NOT_SELLABLE,
        f"{sale.token.symbol} could not be sold again. In simulation {problem}",
        {"sale_tax_percent": percent, "limit": str(limit_bps)} if sale.tax else {},
    )


async def simulate_swap(
    simulator: Simulator, wallet: Address, plan: Plan, calls: Sequence[PlannedCall], block: BlockId = "latest"
) -> SimulatedSwap:
    """In the same request, the recipient sells the least that the swap may buy."""
    terms, trip = plan.terms, _Trip(simulator, wallet, [each.call for each in calls], block)
    watch = watched(plan, wallet)
    if (
        not isinstance(terms, SwapTerms)
        or not terms.legs
        or simulator.chain.is_built_in(terms.token_out.address)
    ):
        return _with_sale(await simulator.run(wallet, trip.purchase, watch, block), None)
    amounts = apportion(terms.min_out, [max(leg.amount_out, 1) for leg in terms.legs])
    parts = [
        _part(simulator.chain, leg, amount) for leg, amount in zip(terms.legs, amounts, strict=True) if amount
    ]
    return await trip.run(terms.token_out, terms.recipient, parts, watch)


@dataclass(frozen=True, slots=True)
class TrialPurchase:
    """A purchase along `hops` by a `buyer` who need hold nothing, since the simulation gives it `coins`."""

    simulator: Simulator
    hops: tuple[RouteHop, ...]
    coins: int
    buyer: Address

    async def bought(self) -> int:
        """How much arrives. Raises SAFETY_SIMULATION_FAILED or _DIVERGED if the purchase reverts."""
        watch = [(self.hops[-1].token_out.address, self.buyer)]
        result = await self.simulator.run(self.buyer, [self._call()], watch, coins=self.coins)
        return _succeeded(result).changes[0]

    async def sold_back(self, bought: int) -> Sale:
        token, chain = self.hops[-1].token_out, self.simulator.chain
        trip = _Trip(self.simulator, self.buyer, [self._call()], "latest", self.coins)
        part = _part(chain, RouteLeg(self.hops, self.coins, bought), max(bought * _PERCENT_SOLD // 100, 1))
        result = await trip.run(token, self.buyer, [part], [])
        _succeeded(result)
        assert result.sale is not None
        return result.sale

    def _call(self) -> Call:
        chain = self.simulator.chain
        return _swap(chain, chain.native, self.hops[-1].token_out, self.hops, self.coins)


async def trial_sale(
    quoter: Quoter, simulator: Simulator, trade: Trade, holder: Address
) -> Sale | SwapgateError | None:
    """For a trade that cannot be run yet: `holder` buys as much by our own route, and sells it back.

    None where the token is built in. A failure is returned, not raised.
    """
    if trade.chain.is_built_in(trade.token_out.address):
        return None
    try:
        purchase = TrialPurchase(simulator, *await _any_way_in(quoter, trade), holder)
        return await purchase.sold_back(await purchase.bought())
    except SwapgateError as error:
        if error.code in _NO_ROUTE:
            return Sale(trade.token_out, failure="no pool that Swapgate may use would trade it")
        return error


async def _any_way_in(quoter: Quoter, trade: Trade) -> tuple[tuple[RouteHop, ...], int]:
    """For the trade's worth in coins. If our pools cannot tell or take that, a small purchase stands in."""
    chain, coins = trade.chain, trade.amount
    try:
        if trade.token_in.address not in (NATIVE, chain.wrapped_native.address):
            coins = (await quoter.quote(replace(trade, token_out=chain.native), urgent=True)).amount_out
        return await _way_in(quoter, trade, coins)
    except SwapgateError as error:
        if error.code not in _NO_ROUTE:
            raise
    return await _way_in(quoter, replace(trade, token_in=chain.native), _SMALL_PURCHASE)


async def _way_in(quoter: Quoter, trade: Trade, coins: int) -> tuple[tuple[RouteHop, ...], int]:
    """A path from the coin, and its share of `coins`. A token too far from it is reached in two routes."""
    chain = trade.chain
    from_coin = replace(trade, token_in=chain.native, amount=coins)
    try:
        leg = (await quoter.quote(from_coin, urgent=True)).legs[0]
        return leg.hops, leg.amount_in
    except SwapgateError as error:
        if error.code not in _NO_ROUTE or trade.token_in.address in (NATIVE, chain.wrapped_native.address):
            raise
    last = (await quoter.quote(trade, urgent=True)).legs[0]
    first = (await quoter.quote(replace(from_coin, token_out=trade.token_in), urgent=True)).legs[0]
    return (*first.hops, *last.hops), min(first.amount_in, coins * last.amount_in // trade.amount)


@dataclass(frozen=True, slots=True)
class _Trip:
    """The calls of a purchase, which a sale is to follow."""

    simulator: Simulator
    buyer: Address
    purchase: Sequence[Call]
    block: BlockId
    coins: int = 0

    async def run(
        self, token: Token, holder: Address, parts: Sequence[_Part], watch: Sequence[tuple[Address, Address]]
    ) -> SimulatedSwap:
        chain = self.simulator.chain
        grants = _grants(chain, token.address)
        looks = [_look(chain, token, holder, part) for part in parts]
        calls = list(grants)
        for part, look in zip(parts, looks, strict=True):
            sale = _swap(chain, token, _proceeds_token(chain, part), part.hops, part.amount)
            calls += [Call(look.to, look.data), sale, Call(look.to, look.data)]
        result = await self._followed_by(Sequel(holder, calls), watch)
        if result.failed is not None:
            return _with_sale(result, None)
        outcomes, sales = iter(result.sequel[len(grants) :]), []
        for part, look in zip(parts, looks, strict=True):
            sales.append(sold := _read_sale(chain, token, part, look, outcomes))
            if sold.failure:
                sold = replace(sold, tax=await self._transfer_tax(token, holder, part))
                return _with_sale(result, replace(sold, in_one_block=result.in_one_block))
        return _with_sale(result, replace(sales[0], tax=max(each.tax for each in sales)))

    async def _followed_by(self, sequel: Sequel, watch: Sequence[tuple[Address, Address]]) -> SimulatedCalls:
        return await self.simulator.run(
            self.buyer, self.purchase, watch, self.block, sequel=sequel, coins=self.coins
        )

    async def _transfer_tax(self, token: Token, holder: Address, part: _Part) -> Fraction:
        """Of a plain payment to the pool. It explains a sale that V3 or V4 has refused as paid short."""
        pool = vault(self.simulator.chain, part.hops[0].pool)
        held = erc20.BALANCE_OF.read(token.address, pool)
        look, payment = Call(held.to, held.data), erc20.TRANSFER.call(token.address, pool, part.amount)
        with suppress(SwapgateError):
            result = await self._followed_by(Sequel(holder, [look, payment, look]), [])
            if result.sequel and result.sequel[1].succeeded:
                before, after = (multicall.answer(held, *each[:2]) for each in result.sequel[::2])
                if before is not None and after is not None:
                    return share_lost(part.amount - (after - before), part.amount)
        return Fraction()


def _succeeded(result: SimulatedCalls) -> SimulatedCalls:
    if result.failed is not None:
        raise simulation_error("trial purchase", result.revert_data)
    return result


def _with_sale(result: SimulatedCalls, sale: Sale | None) -> SimulatedSwap:
    return SimulatedSwap(result.changes, result.failed, result.revert_data, result.gas, sale=sale)


def _part(chain: Chain, purchase: RouteLeg, amount: int) -> _Part:
    """This much of what the purchase buys."""
    keyed = (_as_keyed(chain, hop) for hop in reversed(purchase.hops))
    first, *later = whole = tuple(RouteHop(hop.pool, hop.token_out, hop.token_in) for hop in keyed)
    needed = (first, *takewhile(lambda hop: not chain.is_built_in(hop.token_in.address), later))
    if all(hop.pool.hooks == NO_HOOKS for hop in needed):
        return _Part(needed, amount, None)
    return _Part(whole, amount, purchase.amount_in * amount // max(purchase.amount_out, 1))


def _as_keyed(chain: Chain, hop: RouteHop) -> RouteHop:
    """The Trading API may name the wrapped coin where a V4 pool holds the native one. The id tells."""
    pool, ends = hop.pool, (hop.token_in, hop.token_out)
    sold, bought = (chain.native if each.address == chain.wrapped_native.address else each for each in ends)
    token0, token1 = sorted((sold.address, bought.address))
    if (
        pool.version != 4
        or v4_pool(PoolKey(token0, token1, pool.fee, pool.tick_spacing, pool.hooks)) != pool.id
    ):
        return hop
    return RouteHop(replace(pool, token0=token0, token1=token1), sold, bought)


def _proceeds_token(chain: Chain, part: _Part) -> Token:
    """The coin is taken in its wrapped form, which a holder with code cannot refuse."""
    token = part.hops[-1].token_out
    return chain.wrapped_native if token.is_native else token


def _grants(chain: Chain, token: Address) -> list[Call]:
    """By way of zero, as some tokens ask. One of them may fail without harm, so only the sale is judged."""
    contract = chain.contracts.permit2
    return [
        *(erc20.APPROVE.call(token, contract, amount) for amount in (0, MAX_UINT256)),
        permit2.APPROVE.call(contract, token, chain.router, _ANY_AMOUNT, _NEVER),
    ]


def _swap(chain: Chain, sold: Token, bought: Token, hops: Sequence[RouteHop], amount: int) -> Call:
    """Our own calldata for an exact input along one path, at any price."""
    steps: list[RouteStep] = []
    for hop in hops:
        swap = PoolSwap(hop.pool, hop.token_in.address == hop.pool.token0)
        if steps and swap.continues(steps[-1].swaps[-1]):
            steps[-1] = steps[-1]._replace(swaps=(*steps[-1].swaps, swap))
        else:
            steps.append(RouteStep((swap,), amount, 1, rest=bool(steps)))
    trade, none = Trade(chain, sold, bought, amount, True, 0), Fraction()
    unpriced = Quote(trade, RouteType.CLASSIC, (), amount, 1, 0, none, none, 0, 0, {}, 0, steps=tuple(steps))
    return swap_call(unpriced, 0, SENDER, _NEVER)


def _look(chain: Chain, token: Token, holder: Address, part: _Part) -> Read[list[Any]]:
    """The holder's balances of both tokens, a first V2 pair's balance and reserves, and the handovers."""
    pool, proceeds = part.hops[0].pool, _proceeds_token(chain, part)
    reads: list[Read[Any]] = [erc20.BALANCE_OF.read(each.address, holder) for each in (token, proceeds)]
    if pool.version == 2:
        reads += [erc20.BALANCE_OF.read(token.address, pool.id), v2_pair.reserves(pool)]
    reads += [erc20.BALANCE_OF.read(*each) for both in _handovers(chain, part) for each in both]
    return multicall.aggregate(chain.contracts.multicall3, reads)


def _handovers(chain: Chain, part: _Part) -> list[tuple[TokenOwner, TokenOwner]]:
    """Who pays each middle token, and who is to get it. A hook may take its fee from either."""
    return [
        ((one.token_out.address, vault(chain, one.pool)), (one.token_out.address, vault(chain, other.pool)))
        for one, other in pairwise(part.hops)
        if one.pool.hooks == other.pool.hooks == NO_HOOKS
        and vault(chain, one.pool) != vault(chain, other.pool)
    ]


def _read_sale(
    chain: Chain, token: Token, part: _Part, look: Read[list[Any]], outcomes: Iterator[CallResult]
) -> Sale:
    first, sale, last = next(outcomes), next(outcomes), next(outcomes)
    if not sale.succeeded:
        return Sale(token, failure=f"its sale reverted: {describe_revert(sale.data).text}")
    if sale.gas > MAX_GAS:
        return Sale(token, failure="its sale took more gas than a transaction may have")
    before, after = (multicall.answer(look, *each[:2]) for each in (first, last))
    if before is None or after is None or None in (*before, *after):
        return Sale(token, failure="a balance could not be read around its sale")
    paid, received = before[0] - after[0], after[1] - before[1]
    if share_lost(paid - part.amount, part.amount):
        return Sale(token, failure="its sale took more from the seller than was sold")
    tax, (hop, *later) = Fraction(), part.hops
    if hop.pool.version == 2:
        tax = share_lost(part.amount - (after[2] - before[2]), part.amount)
        if not later:  # a token may sell its own hoard in the same transfer, which hides what it kept
            reserves = before[3] if token.address == hop.pool.token0 else before[3][::-1]
            due = v2_output_rounded_down(part.amount, *reserves)
            tax = max(tax, share_lost(due - received, due))
    for payer in range(len(before) - 2 * len(_handovers(chain, part)), len(before), 2):
        if (sent := before[payer] - after[payer]) > 0:
            tax += (1 - tax) * share_lost(sent - (after[payer + 1] - before[payer + 1]), sent)
    if part.cost is not None:
        worth = int(part.cost * (1 - tax) * prod(_after_fee(each.pool) ** 2 for each in part.hops))
        if (kept := share_lost(worth - received, worth)) * BPS > _MOST_KEPT_BPS:
            problem = f"a purchase and its sale lost {format_fixed(kept * 100, 2)}% on their way by a hook"
            return Sale(token, failure=f"{problem}, and the limit is {_MOST_KEPT_BPS} bps")
    return Sale(token, tax, proceeds=(_proceeds_token(chain, part), received))


def _after_fee(pool: Pool) -> Fraction:
    """A dynamic fee is the hook's own doing."""
    return 1 - Fraction(pool.fee, _WHOLE_FEE) if pool.fee < _WHOLE_FEE else Fraction(1)
