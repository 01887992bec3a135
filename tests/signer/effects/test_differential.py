"""Whatever the readers accept does no worse on the real router than its effects say.

It generates split and mixed routes, mutates their commands, V4 actions, recipients, amounts, sentinels and
raw bytes, and runs each accepted call on router 2.0 with `eth_call`. The wallet has unlimited allowances. The
pools are deep, thin, mispriced, hooked or run dry midway, and one middle token taxes V2 pairs and pays the
wallet's other claims in mid-swap. A case fails if anyone is worse off than the effects said, if someone whom
they do not name is paid, or if a call that filled in full left anything in the router. The last tests break
the signer in eleven ways, and require each to be caught.

A second set of cases buys or sells a token that taxes purchases, sales or both, and whose `tax_bps` is in the
policy. Where the policy's rules refuse a call's minimum in that token, its other bounds must hold even so, as
they must for a token whose tax the policy does not know.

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
from swapgate_signer.policy import rules
from swapgate_signer.policy.model import ChainPolicy
from tests.harness import judging, router_calls
from tests.harness.rigged_market import rigged_market
from tests.harness.router_calls import CHAIN, HIGH, SHALLOW, WALLET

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


def run(execute, seed, cases, taxed=False):
    counts = Counter()
    for number in range(cases):
        case = make_case(f"{seed}/{number}", taxed=taxed)
        try:
            effects = read_transaction(case.tx, WALLET, CHAIN)
        except SwapgateError:
            continue
        outcome = "refused for the tax" if taxed and is_refused_for_tax(case, effects) else "accepted"
        counts[outcome] += 1
        if (changes := execute(case)) is None:
            continue
        if outcome == "accepted":
            counts["executed"] += 1
            counts["executed with a promised inflow"] += bool(effects.least_in)
        else:
            effects = replace(effects, least_in=tuple(f for f in effects.least_in if f.token != HIGH))
        if taxed and outcome == "accepted":
            purchase_bps, sale_bps = case.tax_bps
            counts["taxed purchases"] += bool(purchase_bps) and any(f.token == HIGH for f in effects.least_in)
            counts["taxed sales"] += bool(sale_bps) and changes[WALLET, HIGH] < 0
        if fault := find_fault(case, effects, changes):
            commands, _ = decode_execute(case.tx.data, "2.0", 64)
            raise WorseThanSaid(f"Case {seed}/{number}: {fault}\n{commands}\n{effects}\n{changes}")
    return counts


def is_refused_for_tax(case, effects):
    context = judging.context(effects, taxes={HIGH: max(case.tax_bps)})
    return any("transfer tax" in breach.error.message for breach in rules.payload(context))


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


def test_the_wallet_is_never_worse_off_with_a_taxed_token(execute):
    counts = run(execute, SEED, CASES, taxed=True)
    print(f"\n{CASES} taxed cases, seed {SEED}:", ", ".join(f"{n} {name}" for name, n in counts.items()))
    assert min(counts["taxed purchases"], counts["taxed sales"]) > CASES * 0.03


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


def ignore_the_tax(patch):
    patch.setattr(ChainPolicy, "tax_bps", lambda self, address: 0)


def believe_every_minimum(patch):
    sound = Tally.deliver

    def deliver(self, token, recipient, paid, least, is_measured=False):
        sound(self, token, recipient, paid, least, is_measured=True)

    patch.setattr(Tally, "deliver", deliver)


def believe_that_a_settle_clears_the_debt(patch):
    sound = v4_swap._Deltas.settle_debt

    def settle_debt(self, currency, payer_is_user, cap):
        sound(self, currency, payer_is_user, cap)
        self.unbounded.discard(currency)

    patch.setattr(v4_swap._Deltas, "settle_debt", settle_debt)


@pytest.mark.parametrize(
    "break_signer", [ignore_the_tax, believe_every_minimum, believe_that_a_settle_clears_the_debt]
)
def test_a_signer_that_forgets_a_tax_is_caught(execute, monkeypatch, break_signer):
    break_signer(monkeypatch)
    with pytest.raises(WorseThanSaid, match=f"is worse off in {HIGH}"):
        run(execute, "ci", CASES_TO_CATCH_A_FAULT, taxed=True)
