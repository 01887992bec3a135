"""A quote as a Universal Router call.

The wallet's payments add up to the most that it may pay, and the minimums to the least that it must
receive. Whatever a pool might leave unspent is swept back to the wallet, or else makes the call revert.

One or two legs pay the recipient directly, each with its share of the minimum. More are gathered and checked
once. The legs of an exact output each get their share of the maximum. The router checks neither V2's nor V4's
exact output, so a sweep or a take names the amount. V3 takes less than it is offered when its liquidity ends,
so each token that the router pays to a V3 pool is swept back, for about 2,800 gas. A short V4 fill reverts.

A token that taxes its sale goes straight from the wallet to the pool, which swaps what arrives. One that
taxes its purchase goes straight from a V2 pair to the recipient, on whose balance the router checks it. Where
a sale's tax comes on top, the call names so much less that the wallet loses the trade's amount in all.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

from swapgate.core.addresses import NATIVE, Address
from swapgate.protocols import v4_actions as v4
from swapgate.protocols.abi import Call
from swapgate.protocols.universal_router import (
    ROUTER,
    SENDER,
    WHOLE_BALANCE,
    Command,
    Pull,
    Sweep,
    Unwrap,
    V2Swap,
    V3Swap,
    V4Swap,
    Wrap,
    encode_execute,
)
from swapgate_router.routing.messages import RouteStep
from swapgate_router.routing.portions import apportion
from swapgate_router.routing.route import Quote

_ALREADY_PAID = 0
"""As a V2 swap's input: the pair has been paid."""


@dataclass(slots=True, eq=False)
class _BoundStep:
    """A step with its terms. `spend` is the input or the most input; `least` is checked on its output."""

    step: RouteStep
    spend: int
    least: int = 0
    recipient: Address = ROUTER
    from_wallet: bool = False


def swap_call(quote: Quote, limit: int, recipient: Address, deadline: int) -> Call:
    """`limit` is the least output or the most input to enforce. Refunds go to the sender."""
    trade = quote.trade
    data = encode_execute(swap_commands(quote, limit, recipient), deadline, trade.chain.router_version)
    return Call(trade.chain.router, data, _most_in(quote, limit) if trade.token_in.is_native else 0)


def _most_in(quote: Quote, limit: int) -> int:
    if quote.trade.exact_in:
        return quote.trade.amount
    return min(quote.amount_in, limit) if quote.sells_all else limit


def swap_commands(quote: Quote, limit: int, recipient: Address) -> list[Command]:
    program = _Program(quote, limit, recipient)
    return [*program.fund(), *program.swap(), *program.deliver(), *program.refund()]


class _Program:
    """The four parts of a call, in order. `_held` has what the router may hold after the commands so far."""

    def __init__(self, quote: Quote, limit: int, recipient: Address) -> None:
        trade = quote.trade
        self._exact_in = trade.exact_in or quote.sells_all
        self._sold, self._bought = trade.token_in.address, trade.token_out.address
        self._wrapped = trade.chain.wrapped_native.address
        self._bases = {base.address for base in trade.chain.base_tokens}
        self._recipient = recipient
        self._held: dict[Address, None] = {}
        self._orders = [
            _BoundStep(step, WHOLE_BALANCE if step.rest else step.amount_in) for step in quote.steps
        ]
        self._first = [o for o in self._orders if o.step.token_in in self._forms(self._sold)]
        self._last = [o for o in self._orders if o.step.token_out in self._forms(self._bought)]
        for order in self._first:
            order.from_wallet = order.step.token_in == self._sold != NATIVE
        budgets = apportion(_most_in(quote, limit), [order.step.amount_in for order in self._first])
        for order, budget in zip(self._first, budgets, strict=True):
            order.spend = int(budget * (1 - order.step.sale_tax)) if order.step.on_top else budget
        if self._exact_in:
            self._bound_exact_in(limit if trade.exact_in else trade.amount)
        else:
            self._bound_exact_out()

    def _bound_exact_in(self, limit: int) -> None:
        minimums = apportion(limit, [order.step.amount_out for order in self._last])
        # A minimum for each saves a transfer, but is fair only if a moved price hits each part alike.
        alike = all(order.step.rest for order in self._orders if order not in self._first)
        apart = len(self._last) == 1 or (len(self._last) == 2 and alike and all(minimums))
        for order, least in zip(self._last, minimums, strict=True):
            order.least = least
            is_direct = apart and order.step.token_out == self._bought and self._proves_minimum(order.step)
            if is_direct or order.step.on_arrival:
                order.recipient = self._recipient
        for before, order in pairwise(self._orders):
            token = order.step.token_in
            if order.step.version == 2 and order.step.rest and before.step.token_out == token:
                forms = self._forms(token)
                if sum((o.step.token_in in forms) + (o.step.token_out in forms) for o in self._orders) == 2:
                    before.recipient, order.spend = Address(order.step.swaps[0].pool.id), _ALREADY_PAID

    def _proves_minimum(self, step: RouteStep) -> bool:
        """V2 measures the recipient's balance while a middle token's code runs, so a sweep must check."""
        return step.version != 2 or all(swap.token_in in self._bases for swap in step.swaps[1:])

    def _bound_exact_out(self) -> None:
        for order in self._last:
            order.least = order.step.amount_out
            # The router does not check what V2 delivers for an exact output, so a sweep must.
            if order.step.token_out == self._bought and order.step.version != 2:
                order.recipient = self._recipient

    def fund(self) -> Iterator[Command]:
        """Give the router the input in its other form, for the pools that want that."""
        converted = sum(order.spend for order in self._first if order.step.token_in != self._sold)
        if converted and self._sold == NATIVE:
            yield Wrap(ROUTER, converted)
        elif converted:
            yield Pull(self._sold, ROUTER, converted)
            yield Unwrap(ROUTER, 0)

    def swap(self) -> Iterator[Command]:
        for _, group in groupby(self._orders, key=self._command_key):
            orders = list(group)
            order, token = orders[-1], orders[-1].step.token_in
            if order not in self._first:
                yield from self._gather(token)
            yield self._v4_command(orders) if order.step.version == 4 else self._v2_or_v3_command(order)
            if self._exact_in and order.step.rest:
                self._held.pop(token, None)
            # V3 takes less than it is offered when its liquidity ends. V4 then reverts, and V2 never ends.
            if not order.from_wallet and (order.step.version == 3 or not self._exact_in):
                self._held[token] = None
            if self._exact_in and order.step.version == 3:
                self._held.update(dict.fromkeys(swap.token_in for swap in order.step.swaps[1:]))
            self._held.update(dict.fromkeys(o.step.token_out for o in orders if o.recipient == ROUTER))

    def deliver(self) -> Iterator[Command]:
        """Check and pay the output that was gathered in the router."""
        gathered = [order for order in self._last if order.recipient == ROUTER]
        least = sum(order.least for order in gathered)
        if not gathered:
            return
        if self._bought == NATIVE and NATIVE not in self._held:
            del self._held[self._wrapped]
            yield Unwrap(self._recipient, least)
        else:
            yield from self._gather(self._bought)
            del self._held[self._bought]
            yield Sweep(self._bought, self._recipient, least)

    def refund(self) -> Iterator[Command]:
        for token in self._held:
            if token == self._sold or token not in self._forms(self._sold):
                yield Sweep(token, SENDER, 0)
            else:
                yield Wrap(SENDER, WHOLE_BALANCE) if token == NATIVE else Unwrap(SENDER, 0)

    def _forms(self, token: Address) -> tuple[Address, ...]:
        return (NATIVE, self._wrapped) if token in (NATIVE, self._wrapped) else (token,)

    def _gather(self, token: Address) -> Iterator[Command]:
        """Turn what the router holds of the token's other form into this one."""
        for other in self._forms(token):
            if other != token and other in self._held:
                del self._held[other]
                self._held[token] = None
                yield Unwrap(ROUTER, 0) if token == NATIVE else Wrap(ROUTER, WHOLE_BALANCE)

    def _command_key(self, order: _BoundStep) -> object:
        """V4 steps in a row that are paid alike share one command, and so one payment."""
        return order.step.token_in if order.step.version == 4 and not order.step.sale_tax else id(order)

    def _terms(self, order: _BoundStep) -> tuple[int, int]:
        """The swap's exact amount and its limit. A minimum is checked only where the output is paid out."""
        if self._exact_in:
            return order.spend, 0 if order.recipient == ROUTER else order.least
        return order.step.amount_out, order.spend

    def _v2_or_v3_command(self, order: _BoundStep) -> Command:
        swaps = order.step.swaps
        tokens = (swaps[0].token_in, *(swap.token_out for swap in swaps))
        if order.step.version == 2:
            return V2Swap(self._exact_in, order.recipient, *self._terms(order), tokens, order.from_wallet)
        fees = tuple(swap.pool.fee for swap in swaps)
        return V3Swap(self._exact_in, order.recipient, *self._terms(order), tokens, fees, order.from_wallet)

    def _v4_command(self, orders: Sequence[_BoundStep]) -> Command:
        last = orders[-1]
        token, spend = last.step.token_in, sum(order.spend for order in orders)
        swaps = [self._v4_swap(order) for order in orders]
        takes: dict[tuple[Address, Address], int] = {}
        for order in orders:
            key = (order.step.token_out, order.recipient)
            takes[key] = v4.OPEN_DELTA if self._exact_in else takes.get(key, 0) + order.step.amount_out
        # Naming the amount settled (exact input) or taken (exact output) makes a short fill revert.
        if last.step.rest:
            actions = [v4.Settle(token, WHOLE_BALANCE, False), *swaps]
        elif last.step.sale_tax:
            actions = [v4.Settle(token, spend, True), *swaps]
        elif self._exact_in:
            actions = [*swaps, v4.Settle(token, spend, last.from_wallet)]
        else:
            actions = [
                *swaps,
                v4.SettleAll(token, spend) if last.from_wallet else v4.Settle(token, v4.OPEN_DELTA, False),
            ]
        return V4Swap((*actions, *(v4.Take(*key, amount) for key, amount in takes.items())))

    def _v4_swap(self, order: _BoundStep) -> v4.Action:
        step, (amount, limit) = order.step, self._terms(order)
        if step.rest or step.sale_tax:
            amount = v4.OPEN_DELTA
        if len(step.swaps) == 1:
            pool, zero_for_one = step.swaps[0]
            key = v4.PoolKey(pool.token0, pool.token1, pool.fee, pool.tick_spacing, pool.hooks)
            return v4.SwapSingle(self._exact_in, key, zero_for_one, amount, limit)
        path = tuple(
            v4.PathKey(
                swap.token_out if self._exact_in else swap.token_in,
                swap.pool.fee,
                swap.pool.tick_spacing,
                swap.pool.hooks,
            )
            for swap in step.swaps
        )
        return v4.SwapPath(
            self._exact_in, step.token_in if self._exact_in else step.token_out, path, amount, limit
        )
