"""V1's calls and V2's splits on the simulator: the bounds hold, and settlement charges what happened."""

import time
from decimal import Decimal

import pytest

from swapgate.nodes.hedera.port import Approval, ContractCall
from swapgate.protocols.saucerswap import MULTICALL, REFUND, UNWRAP
from swapgate.v1 import signer_pb2 as pb
from swapgate_devnet.hedera import start_hedera_devnet
from tests.harness.hedera import hedera, pass_time  # noqa: F401
from tests.harness.hedera_bodies import CHAIN, HBAR, ROUTER, SAUCE, USDC, V1_ROUTER, WHBAR, leg, v1_call
from tests.harness.hedera_desk import HederaDesk

USD = 10**6
PER_USD = {"HBAR": 10 * HBAR, "USDC": USD, "SAUCE": 50 * USD}
ADDRESS = {"HBAR": WHBAR, "USDC": USDC, "SAUCE": SAUCE}
ENDS = [("HBAR", "USDC"), ("USDC", "HBAR"), ("USDC", "SAUCE")]
MICRO = Decimal("0.000003")


@pytest.fixture(scope="module")
def desk(hedera):  # noqa: F811
    hedera.create_pool("SAUCE", 10**5 * PER_USD["SAUCE"], "HBAR", 10**5 * PER_USD["HBAR"], version=1)
    with HederaDesk(hedera) as desk:
        fixed = {"USDC": 1, "SAUCE": "0.02"}
        tokens = {
            hedera.token(symbol).id: {
                "symbol": symbol,
                "decimals": 6,
                "price": {"source": "fixed", "usd": usd},
            }
            for symbol, usd in fixed.items()
        }
        desk.set_policy({"tokens": tokens}, trades_per_hour=1000)
        for symbol in fixed:
            hedera.mint(symbol, desk.ed.id, 1000 * USD)
        desk.execute(
            "ed", *(Approval("0.0.456858", to, 500 * USD) for to in (CHAIN.contracts.router, V1_ROUTER))
        )
        pass_time(hedera, 600)  # whatever is signed from now on is old enough to be settled
        yield desk


def settled(desk):
    reply = desk.signer.GetBudget(
        pb.GetBudgetRequest(wallet="ed", chain_id=desk.hedera.chain_id, settle=True)
    )
    return {budget.name: Decimal(budget.used) for budget in reply.budgets}


def trade(desk, venue, sold, bought, exact_in, least_cents=None):
    """$10 for at least $9.70, or at most $10.30 for $10. Returns the call, its most out and its least in."""
    most = PER_USD[sold] * (1000 if exact_in else 1030) // 100
    least = PER_USD[bought] * (least_cents or (970 if exact_in else 1000)) // 100
    path = tuple(dict.fromkeys((ADDRESS[sold], WHBAR, ADDRESS[bought])))
    amount, limit = (most, least) if exact_in else (least, most)
    me, deadline = desk.ed.address, int(time.time()) + 1500
    if venue == "V1":
        call = v1_call(path, amount, limit, me, exact_in, deadline)
        return ContractCall(V1_ROUTER, call.data, 2_000_000, call.value), most, least
    to, fees = ROUTER if bought == "HBAR" else me, (3000, 3000) if len(path) > 2 else (1500, 3000)
    calls = [leg(path, to, amount // 2, limit // 2, exact_in, deadline, fee) for fee in fees]
    calls += [REFUND.encode()] * (sold == "HBAR") + [UNWRAP.encode(least, me)] * (bought == "HBAR")
    value = most * (sold == "HBAR")
    return ContractCall(CHAIN.contracts.router, MULTICALL.encode(calls), 2_000_000, value), most, least


def test_a_charge_stays_at_its_worst_until_no_copy_can_be_charged():
    with start_hedera_devnet() as network, HederaDesk(network) as desk:
        desk.set_policy()
        network.associate(desk.ed.id, "USDC")
        desk.execute("ed", trade(desk, "V1", "HBAR", "USDC", False)[0])
        assert settled(desk)["day_usd"] == Decimal("10.3")
        pass_time(network, 300)
        assert Decimal(10) < settled(desk)["day_usd"] < Decimal("10.1")


@pytest.mark.parametrize("exact_in", [True, False])
@pytest.mark.parametrize(("sold", "bought"), ENDS)
@pytest.mark.parametrize("venue", ["V1", "split"])
def test_the_bounds_hold_and_the_real_amounts_are_charged(desk, venue, sold, bought, exact_in):
    network, (call, most, least) = desk.hedera, trade(desk, venue, sold, bought, exact_in)
    used, before = settled(desk), {symbol: network.balance(symbol, desk.ed.id) for symbol in PER_USD}
    (effects,) = desk.execute("ed", call)
    assert [int(each.token.amount_raw) for each in (*effects.max_out, *effects.min_in)] == [most, least]

    fee = network.records[-1].fee
    moved = {symbol: network.balance(symbol, desk.ed.id) - held for symbol, held in before.items()}
    moved["HBAR"] += fee
    spent, got = -moved.pop(sold), moved.pop(bought)
    assert (spent == most and got > least) if exact_in else (spent < most and got == least)
    assert not any(moved.values())
    for router in (CHAIN.contracts.router, V1_ROUTER):
        assert network.balance("HBAR", router) == network.balance("WHBAR", router) == 0

    real = {name: value - used[name] for name, value in settled(desk).items()}
    spent_usd, got_usd = Decimal(spent) / PER_USD[sold], Decimal(got) / PER_USD[bought]
    assert real["day_usd"] == pytest.approx(spent_usd, abs=MICRO)
    assert real["day_loss_usd"] == pytest.approx(max(spent_usd - got_usd, 0), abs=MICRO)
    assert real["day_gas_usd"] == pytest.approx(Decimal(fee) / PER_USD["HBAR"], abs=MICRO)


@pytest.mark.parametrize("venue", ["V1", "split"])
def test_a_revert_costs_only_its_fee(desk, venue):
    """The split's first leg would overspend, and the wallet has WHBAR that the router could draw."""
    network = desk.hedera
    network.mint("WHBAR", desk.ed.id, 1000 * HBAR)
    network.approve("WHBAR", desk.ed.id, 1000 * HBAR)
    used, coins, wrapped = settled(desk), *(network.balance(each, desk.ed.id) for each in ("HBAR", "WHBAR"))
    desk.execute("ed", trade(desk, venue, "HBAR", "USDC", False, least_cents=1100)[0], status=33)
    fee = network.records[-1].fee
    assert [network.balance(each, desk.ed.id) for each in ("HBAR", "WHBAR")] == [coins - fee, wrapped]
    real = {name: value - used[name] for name, value in settled(desk).items() if value != used[name]}
    assert real == {"trades_per_hour": 1, "day_gas_usd": pytest.approx(Decimal(fee) / 10**9, abs=MICRO)}


def test_what_the_mirror_node_does_not_show_stays_charged(desk):
    used = settled(desk)["day_usd"]
    desk.sign(desk.ed.v1_swap((WHBAR, USDC), 100 * HBAR, 97 * USD // 10))  # never sent
    assert settled(desk)["day_usd"] == used + 10


def test_v1_pays_only_listed_recipients_and_its_router_is_a_pinned_spender(desk):
    for to in ("0x" + "5a" * 20, CHAIN.router):
        desk.refuses("SAFETY_RECIPIENT_NOT_ALLOWED", desk.ed.v1_swap((USDC, WHBAR), USD, 99 * HBAR // 10, to))
    grant = desk.ed.approve(USDC, 5 * USD, V1_ROUTER)
    assert "SaucerSwap V1's router" in desk.check(grant).effects.summary
    assert desk.charged(lambda: desk.sign(grant)).keys() == {"day_gas_usd"}
    desk.refuses("SAFETY_PAYLOAD_NOT_ALLOWED", desk.ed.approve(USDC, 1, CHAIN.contracts.v1_factory))
    desk.refuses("SAFETY_PAYLOAD_NOT_ALLOWED", desk.ed.approve(WHBAR, 1, V1_ROUTER))
