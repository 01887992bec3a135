"""What a route costs in gas and in calldata: a least-squares fit to swaps on the devnet's real contracts."""

from collections.abc import Sequence
from typing import Final

from swapgate.core.addresses import NATIVE, Address
from swapgate_router.routing.messages import RouteQuery, RouteStep

TRANSACTION: Final = 29_500
PERMIT2: Final = 14_000
COMMAND: Final = {2: 10_500, 3: 1_800, 4: 42_000}
"""A swap command, with the transfers in and out of it."""
HOP: Final = {2: 52_300, 3: 60_600, 4: 32_700}
REPEATED_POOL: Final = {2: -30_000, 3: -42_000, 4: -18_000}

TICK: Final = {2: 0, 3: 24_000, 4: 16_400}
FIRST_CROSSING: Final = 34_200
"""What an uncrossed tick adds to that, since two empty storage slots are filled."""
LEG_ROUTER_TICK: Final = 30_000
"""Stands for both on Hedera, where discovery cannot read which ticks are uncrossed."""
WORD: Final = 4_900
"""A stop at the edge of a tick bitmap's word."""
ORACLE: Final = 5_500
"""V3 writes an observation when a swap changes its tick. Live pools have prepaid the slot's 20,000."""

LATER_UNLOCK: Final = -8_000
SHARED_UNLOCK: Final = -30_000
"""A V4 step in a command of its own after another, or in the same command."""
NATIVE_END: Final = -7_000
"""Each end of a V4 step that is in the native coin."""
NESTED: Final = -8_500
"""V3's pools pay each other directly for an exact output."""
PAID_AHEAD: Final = -6_000
"""A V2 pair that is paid by the swap before it."""
TOKEN_BETWEEN: Final = 3_400
WRAP: Final = 15_300
UNWRAP: Final = 16_500
PULL: Final = 4_400
SWEEP: Final = 8_800

LEAST_HOP: Final = HOP[4]
MOST_HOP: Final = COMMAND[3] + HOP[3] + ORACLE + TOKEN_BETWEEN
"""The range of what one more swap adds, if it crosses no tick."""

DEPOSIT: Final = 45_000
WITHDRAW: Final = 36_000
"""A wrap or an unwrap alone, as a call to the wrapped coin."""

TRANSACTION_BYTES: Final = 310
COMMAND_BYTES: Final = {2: 288, 3: 288, 4: 672}
HOP_BYTES: Final = {2: 32, 3: 32, 4: 288}
PAYMENT_BYTES: Final = 160


def conversion(have: Address, want: Address) -> int:
    """Turning one form of an asset into the other, if they differ."""
    return 0 if have == want else UNWRAP if want == NATIVE else WRAP


def intake(token_in: Address, paid: Address, exact_in: bool) -> int:
    """Getting the input to a pool that is paid in this form, and an exact output's change back."""
    if token_in == paid:
        return SWEEP * (paid == NATIVE and not exact_in)
    if token_in == NATIVE:
        return WRAP + UNWRAP * (not exact_in)
    return PULL + UNWRAP + (WRAP + SWEEP) * (not exact_in)


def payout(received: Address, token_out: Address, swept: bool) -> int:
    """Getting the output from a pool that pays in this form."""
    if received == token_out:
        return SWEEP * swept
    return UNWRAP if token_out == NATIVE else WRAP + SWEEP


def handover(paid_out: Address, next_version: int, paid_in: Address) -> int:
    """Passing a token from one command to the next."""
    if paid_out == paid_in:
        return TOKEN_BETWEEN + PAID_AHEAD * (next_version == 2)
    return TOKEN_BETWEEN + conversion(paid_out, paid_in)


def joint(version: int, paid_out: Address, next_version: int, paid_in: Address, exact_in: bool) -> int:
    """What it adds to two swaps' own gas, or saves, that the one alone feeds the other."""
    if (version, paid_out) != (next_version, paid_in):
        return handover(paid_out, next_version, paid_in)
    if version == 4:
        return -COMMAND[4] - 2 * NATIVE_END * (paid_in == NATIVE)
    return TOKEN_BETWEEN - COMMAND[version] + NESTED * (version == 3 and not exact_in)


def estimate(steps: Sequence[RouteStep], request: RouteQuery, wrapped: Address) -> tuple[int, int]:
    """Return the gas and bytes of a swap's transaction, apart from what depends on how far prices move."""
    token_in, token_out, exact_in = request.token_in, request.token_out, request.exact_in
    forms = {NATIVE: wrapped}
    sold, bought = forms.get(token_in, token_in), forms.get(token_out, token_out)
    gas, size = TRANSACTION + PERMIT2 * (token_in != NATIVE), TRANSACTION_BYTES
    pools: set[str] = set()
    arrivals: dict[Address, list[RouteStep]] = {}
    unlocks: set[Address] = set()
    taking = 0
    for step in steps:
        version, paid, received = step.version, step.token_in, step.token_out
        asset = forms.get(paid, paid)
        gas += COMMAND[version] + HOP[version] * len(step.swaps) + NATIVE_END * (NATIVE in (paid, received))
        size += COMMAND_BYTES[version] + HOP_BYTES[version] * len(step.swaps)
        if version == 4:
            gas += SHARED_UNLOCK if paid in unlocks else LATER_UNLOCK * bool(unlocks)
            unlocks.add(paid)
        else:
            gas += (len(step.swaps) - 1) * (TOKEN_BETWEEN + NESTED * (version == 3 and not exact_in))
            size += (len(step.swaps) - 1) * PAYMENT_BYTES * (version == 3 and exact_in)
        for swap in step.swaps:
            gas += REPEATED_POOL[version] * (swap.pool.id in pools)
            pools.add(swap.pool.id)
        if asset == sold:
            taking = max(taking, intake(token_in, paid, exact_in))
        elif step.rest or not exact_in:
            gas += handover(arrivals[asset][-1].token_out, version, paid)
            size += PAYMENT_BYTES
        arrivals.setdefault(forms.get(received, received), []).append(step)
    last = arrivals[bought]
    paying = max(
        payout(step.token_out, token_out, len(last) > 2 if exact_in else step.version == 2) for step in last
    )
    return gas + taking + paying, size + PAYMENT_BYTES * (2 * bool(taking) + bool(paying))
