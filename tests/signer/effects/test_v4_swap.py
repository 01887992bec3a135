"""Each refusal of a V4 command stands beside an accepted twin that differs in that one respect."""

import pytest

from swapgate.core.addresses import NATIVE
from swapgate.protocols.abi import encode
from swapgate.protocols.universal_router import EXECUTE, ROUTER, SENDER, V4_SWAP, WHOLE_BALANCE, Sweep, V4Swap
from swapgate.protocols.v4_actions import PLAN, Settle, SettleAll, Take, TakeAll
from tests.harness.judging import accepted, bounds, refusal
from tests.harness.router_calls import (
    DEADLINE,
    DEEP,
    FRIEND,
    HIGH,
    HOOK,
    HOOKED,
    LOW,
    WETH,
    router_call,
    transaction,
    v4_swap,
)

PAY, TAKE, TAKE_EXACT = Settle(LOW, 0, True), Take(HIGH, SENDER, 0), Take(HIGH, SENDER, 990)


def sell(*tokens, amount=1000, least=990, fee=DEEP, single=False):
    return v4_swap(True, tokens, [fee for _ in tokens[1:]], amount, least, single)


def buy(*tokens, amount=990, most=1000, fee=DEEP, single=False):
    return v4_swap(False, tokens, [fee for _ in tokens[1:]], amount, most, single)


def call(*actions, then=(), value=0):
    return router_call(V4Swap(actions), *then, value=value)


@pytest.mark.parametrize(
    ("actions", "most_out", "least_in"),
    [
        ((sell(LOW, HIGH), PAY, TAKE), 1000, 990),
        ((sell(LOW, HIGH), sell(LOW, WETH, HIGH), PAY, TAKE), 2000, 1980),
        ((sell(LOW, HIGH), PAY, TAKE, sell(LOW, HIGH), SettleAll(LOW, 1020), TAKE), 2020, 1980),
        ((sell(LOW, HIGH), SettleAll(LOW, 2**200), TakeAll(HIGH, 0)), 1000, 990),
        ((sell(LOW, HIGH), SettleAll(LOW, 900), TakeAll(HIGH, 995)), 900, 995),
        ((Settle(LOW, 1000, True), sell(LOW, WETH, amount=0), sell(WETH, HIGH, amount=0), TAKE), 1000, 990),
        ((buy(WETH, HIGH, most=2**100), buy(LOW, WETH, amount=0), PAY, TAKE_EXACT), 1000, 990),
        ((sell(LOW, HIGH), PAY, Take(HIGH, FRIEND, 400), TAKE), 1000, 590),
        ((sell(LOW, HIGH), Take(LOW, FRIEND, 400), PAY, TAKE), 1400, 990),
        ((sell(LOW, HIGH), PAY, TAKE, TAKE), 1000, 990),
    ],
)
def test_bounds(actions, most_out, least_in):
    assert bounds(call(*actions)) == ({LOW: most_out}, {HIGH: least_in})


def test_a_native_settle_spends_the_value_and_is_counted_once():
    tx = call(sell(NATIVE, HIGH), Settle(NATIVE, 0, True), TAKE, value=1000)
    assert bounds(tx) == ({NATIVE: 1000}, {HIGH: 990})


@pytest.mark.parametrize(
    "swap",
    [sell(LOW, HIGH, fee=HOOKED, single=True), v4_swap(True, (LOW, WETH, HIGH), (HOOKED, DEEP), 1000, 990)],
)
def test_an_unlisted_hook(swap):
    assert accepted(call(swap, PAY, TAKE), hooks=[HOOK])
    assert "`hooks`" in refusal(call(swap, PAY, TAKE))


def test_a_settle_that_is_not_bounded():
    """The first hop of an exact output may fill short, and leave any amount of the middle currency owing."""
    swaps = buy(LOW, WETH, HIGH), buy(WETH, HIGH), PAY, Take(HIGH, SENDER, 1980)
    assert bounds(call(*swaps, SettleAll(WETH, 1000))) == ({LOW: 1000, WETH: 1000}, {HIGH: 1980})
    assert "nothing bounds what the wallet settles" in refusal(call(*swaps, Settle(WETH, 0, True)))


def test_a_second_settle_of_an_open_debt():
    """A token that keeps a part of the first payment leaves a debt, which the second would pay."""
    assert "nothing bounds what the wallet settles" in refusal(call(sell(LOW, HIGH), PAY, PAY, TAKE))


def test_a_settle_after_a_hook_may_have_charged_the_output():
    rest = sell(HIGH, WETH), PAY, Settle(HIGH, 0, True), Take(WETH, SENDER, 0)
    assert bounds(call(buy(LOW, HIGH), *rest)) == ({LOW: 1000, HIGH: 1000}, {WETH: 990})
    assert "nothing bounds what the wallet settles" in refusal(call(buy(LOW, HIGH, fee=HOOKED), *rest))


def test_a_sentinel_settle():
    swap = sell(LOW, HIGH, amount=0)
    assert accepted(call(Settle(LOW, 1000, True), swap, TAKE))
    assert "stands for the router's balance" in refusal(call(Settle(LOW, WHOLE_BALANCE, True), swap, TAKE))


def test_settle_and_take_with_no_swap():
    sound = V4Swap((sell(LOW, HIGH), PAY, TAKE))
    assert accepted(router_call(sound, sound))
    assert "has no swap" in refusal(router_call(sound, V4Swap((PAY, TAKE))))
    beside = Settle(WETH, 500, True), Take(WETH, SENDER, 500)
    assert "no swap beside it sells" in refusal(call(*sound.actions, *beside))


def test_an_exact_output_path_that_repeats_a_currency():
    assert accepted(call(buy(LOW, WETH, NATIVE, HIGH), PAY, TAKE_EXACT))
    assert "repeats a token" in refusal(call(buy(LOW, WETH, LOW, HIGH), PAY, TAKE_EXACT))


@pytest.mark.parametrize("single", [False, True])
def test_an_exact_output_that_nothing_enforces(single):
    swap, to_router = buy(LOW, HIGH, single=single), Take(HIGH, ROUTER, 0)
    for enforced, not_enforced in (
        (call(swap, PAY, TAKE_EXACT), call(swap, PAY, TAKE)),
        (call(swap, PAY, TakeAll(HIGH, 990)), call(swap, PAY, TakeAll(HIGH, 0))),
        [call(swap, PAY, to_router, then=[Sweep(HIGH, SENDER, least)]) for least in (990, 0)],
    ):
        assert accepted(enforced)
        assert "nothing enforces its exact output" in refusal(not_enforced)
    assert "no swap beside it sells" in refusal(call(swap, PAY, TAKE_EXACT, Settle(HIGH, 0, True)))


def test_every_other_action():
    for code in {*range(256)} - {6, 7, 8, 9, 11, 12, 14, 15}:
        plan = encode(PLAN, (bytes([code]), [bytes(96)]))
        tx = transaction(EXECUTE.encode(bytes([V4_SWAP]), [plan], DEADLINE))
        assert f"V4 action 0x{code:02x} is not" in refusal(tx)
