"""A simulated sale of a token that has just been bought: its calls, and what their results show.

The sale is made as a real one is, by whoever received the token: an approval to Permit2, an allowance for the
Universal Router, and our own calldata. It goes back through the pools of the purchase as far as the first
built-in token. Those pools have just been paid, so they can always take back what they sold.

A tax is what the token itself keeps. V3 and V4 revert unless they are paid in full, so there a sale that
succeeds has none. One that V4 refuses for a tax is made again, with the payment first. A V2 pair takes
whatever arrives, so there the sale is held to the pair's own formula. What a middle token loses between two
pools counts too. No measure counts a pool's fee or the price impact.

A hook follows no formula. With one in the way the sale goes back to where the purchase began, which undoes
its price impact, and so the proceeds can be held to what was paid.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import pairwise, takewhile
from math import prod
from typing import Any, NamedTuple

from swapgate.core.addresses import Address
from swapgate.core.amounts import BPS, format_fixed
from swapgate.core.chains import Chain
from swapgate.core.tokens import Token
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
    TokenOwner,
    share_lost,
)
from swapgate_router.routing.calldata import swap_call
from swapgate_router.routing.messages import PoolSwap, RouteStep
from swapgate_router.routing.portions import apportion
from swapgate_router.routing.route import Quote, RouteHop, RouteLeg, RouteType, Trade
from swapgate_router.routing.transfers import vault

_NEVER = 2**48 - 1
_ANY_AMOUNT = 2**160 - 1
_MOST_KEPT_BPS = 1000
"""Of a purchase and its sale together, beside the pools' own fees and the token's tax on the sale."""
_WHOLE_FEE = 10**6


@dataclass(frozen=True, slots=True)
class Sale:
    """What came of selling a token back in simulation: a `failure` in words, or else its `proceeds`.

    `tax` is the share of the sale that the token keeps. The proceeds are those of the largest part.
    `on_top` is the share that it took from the seller beside the amount, in a sale that fails for that.
    """

    token: Token
    tax: Fraction = Fraction()
    failure: str = ""
    proceeds: tuple[Token, int] | None = None
    in_one_block: bool = False
    on_top: Fraction = Fraction()


class Part(NamedTuple):
    """An amount of the token, and the way by which it is sold. With a hook there, it has a `cost` too.

    `tax` is what the token is known to keep of a payment to V4.
    """

    hops: tuple[RouteHop, ...]
    amount: int
    cost: int | None
    tax: Fraction = Fraction()

    def joined(self, other: "Part") -> "Part":
        """Both amounts, by this one's way."""
        cost = None if self.cost is None else self.cost + (other.cost or 0)
        return self._replace(amount=self.amount + other.amount, cost=cost)


def parts_of(chain: Chain, purchase: Sequence[RouteLeg], amount: int) -> list[Part]:
    """This much of what a split buys, with one part for each way back, largest first.

    Dozens of legs may share a few last pools, and some are slivers that would buy nothing by themselves. So a
    way with less than a basis point joins a larger one that starts at the same pool.
    """
    ways: dict[tuple[RouteHop, ...], Part] = {}
    shares = apportion(amount, [max(leg.amount_out, 1) for leg in purchase])
    for leg, share in zip(purchase, shares, strict=True):
        if share:
            part = part_of(chain, leg, share)
            ways[part.hops] = ways[part.hops].joined(part) if part.hops in ways else part
    parts: list[Part] = []
    for part in sorted(ways.values(), key=lambda each: -each.amount):
        hosts = [place for place, each in enumerate(parts) if each.hops[0] == part.hops[0]]
        if hosts and part.amount * BPS < amount:
            parts[hosts[0]] = parts[hosts[0]].joined(part)
        else:
            parts.append(part)
    return parts


def part_of(chain: Chain, purchase: RouteLeg, amount: int) -> Part:
    """This much of what the purchase buys."""
    keyed = (_as_keyed(chain, hop) for hop in reversed(purchase.hops))
    first, *later = whole = tuple(RouteHop(hop.pool, hop.token_out, hop.token_in) for hop in keyed)
    needed = (first, *takewhile(lambda hop: not chain.is_built_in(hop.token_in.address), later))
    if all(hop.pool.hooks == NO_HOOKS for hop in needed):
        return Part(needed, amount, None)
    return Part(whole, amount, purchase.amount_in * amount // max(purchase.amount_out, 1))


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


def proceeds_token(chain: Chain, part: Part) -> Token:
    """The coin is taken in its wrapped form, which a holder with code cannot refuse."""
    token = part.hops[-1].token_out
    return chain.wrapped_native if token.is_native else token


def sale_grants(chain: Chain, token: Address, spender: Address) -> list[Call]:
    """By way of zero, as some tokens ask. One of them may fail without harm, so only the sale is judged."""
    contract = chain.contracts.permit2
    return [
        *(erc20.APPROVE.call(token, contract, amount) for amount in (0, MAX_UINT256)),
        permit2.APPROVE.call(contract, token, spender, _ANY_AMOUNT, _NEVER),
    ]


def path_swap(
    chain: Chain,
    sold: Token,
    bought: Token,
    hops: Sequence[RouteHop],
    amount: int,
    sale_tax: Fraction = Fraction(),
) -> Call:
    """Our own calldata for an exact input along one path, at any price."""
    steps: list[RouteStep] = []
    for hop in hops:
        swap = PoolSwap(hop.pool, hop.token_in.address == hop.pool.token0)
        if steps and swap.continues(steps[-1].swaps[-1]):
            steps[-1] = steps[-1]._replace(swaps=(*steps[-1].swaps, swap))
        else:
            steps.append(RouteStep((swap,), amount, 1, rest=bool(steps)))
    steps[0] = steps[0]._replace(sale_tax=sale_tax)
    trade, none = Trade(chain, sold, bought, amount, True, 0), Fraction()
    unpriced = Quote(trade, RouteType.CLASSIC, (), amount, 1, 0, none, none, 0, 0, {}, 0, steps=tuple(steps))
    return swap_call(unpriced, 0, SENDER, _NEVER)


def sale_look(chain: Chain, token: Token, holder: Address, part: Part) -> Read[list[Any]]:
    """The holder's balances of both tokens, a first V2 pair's balance and reserves, and the handovers."""
    pool, proceeds = part.hops[0].pool, proceeds_token(chain, part)
    reads: list[Read[Any]] = [erc20.BALANCE_OF.read(each.address, holder) for each in (token, proceeds)]
    if pool.version == 2:
        reads += [erc20.BALANCE_OF.read(token.address, pool.id), v2_pair.reserves(pool)]
    reads += [erc20.BALANCE_OF.read(*each) for both in _handovers(chain, part) for each in both]
    return multicall.aggregate(chain.contracts.multicall3, reads)


def _handovers(chain: Chain, part: Part) -> list[tuple[TokenOwner, TokenOwner]]:
    """Who pays each middle token, and who is to get it. A hook may take its fee from either."""
    return [
        ((one.token_out.address, vault(chain, one.pool)), (one.token_out.address, vault(chain, other.pool)))
        for one, other in pairwise(part.hops)
        if one.pool.hooks == other.pool.hooks == NO_HOOKS
        and vault(chain, one.pool) != vault(chain, other.pool)
    ]


def read_sale(
    chain: Chain, token: Token, part: Part, look: Read[list[Any]], outcomes: Iterator[CallResult]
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
        on_top = Fraction(paid - part.amount - 1, part.amount)  # the last unit may be its rounding
        return Sale(token, failure="its sale took more from the seller than was sold", on_top=on_top)
    tax, (hop, *later) = part.tax, part.hops
    if hop.pool.version == 2:
        tax = share_lost(part.amount - (after[2] - before[2]), part.amount)
        # A token may sell its own hoard in the same transfer, which hides what it kept. The proceeds show it,
        # unless they may be taxed themselves.
        if not later and chain.is_built_in(hop.token_out.address):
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
    return Sale(token, tax, proceeds=(proceeds_token(chain, part), received))


def _after_fee(pool: Pool) -> Fraction:
    """A dynamic fee is the hook's own doing."""
    return 1 - Fraction(pool.fee, _WHOLE_FEE) if pool.fee < _WHOLE_FEE else Fraction(1)
