"""Whatever the readers accept does no worse on the real router than its effects say.

It generates split and mixed routes, mutates their commands, V4 actions, recipients, amounts, sentinels and
raw bytes, and runs each accepted call on router 2.0 with `eth_call`. The wallet has unlimited allowances. The
pools are deep, thin, mispriced, hooked or run dry midway, and one middle token taxes V2 pairs and pays the
wallet's other claims in mid-swap. A case fails if anyone is worse off than the effects said, if someone whom
they do not name is paid, or if a call that filled in full left anything in the router. The last test breaks
the readers in eight ways, and requires each to be caught.

DIFFERENTIAL_CASES and DIFFERENTIAL_SEED make a longer or a different run; `pytest -s` shows its counts.
"""

import os
from collections import Counter
from dataclasses import replace
from functools import lru_cache

import pytest

from swapgate.core.errors import SwapgateError
from swapgate.protocols.universal_router import WHOLE_BALANCE, V2Swap, V3Swap, V4Swap, decode_execute
from swapgate.protocols.v4_actions import SwapPath, SwapSingle
from swapgate_signer.effects import router_call, v4_swap
from swapgate_signer.effects.read import read_transaction
from swapgate_signer.effects.tally import RouterBalance, Tally
from tests.harness import router_calls
from tests.harness.rigged_market import rigged_market
from tests.harness.router_calls import CHAIN, SHALLOW, WALLET

CASES = int(os.environ.get("DIFFERENTIAL_CASES", "1500"))
SEED = os.environ.get("DIFFERENTIAL_SEED", "ci")
CASES_TO_CATCH_A_FAULT = 3000

make_case = lru_cache(CASES_TO_CATCH_A_FAULT)(router_calls.make_case)


class WorseThanSaid(AssertionError):
    pass


@pytest.fixture(scope="module")
def execute():
    with rigged_market() as market:
        yield lru_cache(CASES_TO_CATCH_A_FAULT)(market.execute)


def run(execute, seed, cases):
    counts = Counter()
    for number in range(cases):
        case = make_case(f"{seed}/{number}")
        try:
            effects = read_transaction(case.tx, WALLET, CHAIN)
        except SwapgateError:
            continue
        counts["accepted"] += 1
        if (changes := execute(case)) is None:
            continue
        counts["executed"] += 1
        counts["executed with a promised inflow"] += bool(effects.least_in)
        if fault := find_fault(case, effects, changes):
            commands, _ = decode_execute(case.tx.data, "2.0", 64)
            raise WorseThanSaid(f"Case {seed}/{number}: {fault}\n{commands}\n{effects}\n{changes}")
    return counts


def find_fault(case, effects, changes):
    if effects.expiry is not None and effects.expiry < 10**9:
        return "it ran after its expiry"
    least = Counter({(inflow.recipient, inflow.token): inflow.amount for inflow in effects.least_in})
    least.subtract({(WALLET, outflow.token): outflow.amount for outflow in effects.most_out})
    payees = {WALLET, *effects.recipients, *(fee.recipient for fee in effects.fees)}
    for (holder, token), change in changes.items():
        if holder == CHAIN.router:
            if change > 0 and fills_in_full(case):
                return f"it left {token} in the router"
        elif change < least[holder, token]:
            return f"{holder} is worse off in {token}: {change} against {least[holder, token]}"
        elif change and holder not in payees:
            return f"it paid {holder}, whom the effects do not name"
    return None


def fills_in_full(case):
    """What a pool cannot take of an exact input may stay in the router, within the bounds."""
    fees = set()
    for command in decode_execute(case.tx.data, "2.0", 64)[0]:
        if isinstance(command, V3Swap):
            fees.update(command.fees)
        for action in command.actions if isinstance(command, V4Swap) else ():
            if isinstance(action, SwapPath):
                fees.update(step.fee for step in action.path)
            elif isinstance(action, SwapSingle):
                fees.add(action.key.fee)
    return SHALLOW not in fees


def test_the_wallet_is_never_worse_off_than_the_effects_said(execute):
    counts = run(execute, SEED, CASES)
    print(f"\n{CASES} cases, seed {SEED}:", ", ".join(f"{count} {name}" for name, count in counts.items()))
    assert counts["accepted"] > CASES * 0.45
    assert counts["executed"] > CASES * 0.25


def believe_v4_exact_output(patch):
    sound = v4_swap._Deltas.swap

    def swap(self, swap):
        sound(self, swap)
        self.worst[swap.currencies[-1]] += 0 if swap.exact_in else swap.amount

    patch.setattr(v4_swap._Deltas, "swap", swap)


def believe_v2_exact_output(patch):
    sound = router_call._read_swap

    def read_swap(swap, tally):
        sound(swap, tally)
        if isinstance(swap, V2Swap) and not swap.exact_in:
            tally.deliver(swap.tokens[-1], swap.recipient, RouterBalance(), swap.amount)

    patch.setattr(router_call, "_read_swap", read_swap)


def forget_debts_between_hops(patch):
    sound = v4_swap._Deltas.swap

    def swap(self, swap):
        sound(self, swap)
        self.unbounded.clear()

    patch.setattr(v4_swap._Deltas, "swap", swap)


def trust_any_middle_token(patch):
    patch.setattr(router_call, "_require_known_middle", lambda swap, chain: None)


def count_only_the_first_pull(patch):
    patch.setattr(Tally, "wallet_pays", lambda self, token, most: self.most_out.setdefault(token, most))


def read_the_sentinel_as_nothing(patch):
    patch.setattr(
        Tally, "wallet_pays", lambda self, token, most: self.most_out.update({token: most % WHOLE_BALANCE})
    )


def ignore_leftovers(patch):
    patch.setattr(RouterBalance, "is_empty", True)


def omit_refund_recipients(patch):
    sound = Tally.effects

    def effects(self, deadline):
        found = sound(self, deadline)
        return replace(found, recipients=frozenset(inflow.recipient for inflow in found.least_in))

    patch.setattr(Tally, "effects", effects)


@pytest.mark.parametrize(
    "break_reader",
    [
        believe_v4_exact_output,
        believe_v2_exact_output,
        forget_debts_between_hops,
        trust_any_middle_token,
        count_only_the_first_pull,
        read_the_sentinel_as_nothing,
        ignore_leftovers,
        omit_refund_recipients,
    ],
)
def test_a_broken_reader_is_caught(execute, monkeypatch, break_reader):
    break_reader(monkeypatch)
    with pytest.raises(WorseThanSaid):
        run(execute, "ci", CASES_TO_CATCH_A_FAULT)
