"""Seeded trades on both of SaucerSwap's versions: the contracts must do what was quoted, to the unit."""

import random
from collections import Counter

import pytest

from swapgate.core.addresses import NATIVE
from swapgate.protocols.abi import to_hex
from swapgate.v1 import trade_pb2
from swapgate_router.routing.route import ALL_VERSIONS, Trade
from swapgate_router.venues.swaps import SwapSpec
from tests.harness.hedera import hedera  # noqa: F401
from tests.harness.trading import EXACT_OUT
from tests.router.hedera.desk import ALLOW, CALL, CHAIN, Desk, raw

PRICES = {"HBAR": 0.1, "USDC": 1, "ASH": 2, "ELM": 0.5}
V1_ROUTER = "0.0.3045981"


def units(network, symbol, usd):
    return round(usd / PRICES[symbol] * 10 ** network.token(symbol).decimals)


@pytest.fixture(scope="module")
def desk(hedera):  # noqa: F811
    """ASH and ELM have pools of a like depth at several fees, with narrow positions, and pairs on V1."""
    rng = random.Random(17)
    with hedera.block():
        tokens = [hedera.create_token(s, d, price_usd=PRICES[s]) for s, d in (("ASH", 8), ("ELM", 6))]
        for a, b, fees in (
            ("ASH", "HBAR", (500, 1500, 3000)),
            ("ASH", "USDC", (1500,)),
            ("ELM", "ASH", (500, 3000)),
            ("ELM", "HBAR", (3000,)),
        ):
            sides = a, units(hedera, a, 30_000), b, units(hedera, b, 30_000)
            hedera.create_pool(*sides, version=1)
            for fee in fees:
                pool = hedera.create_pool(*sides, fee=fee)
                tick, liquidity = hedera.slot0(pool)[1], int((sides[1] * sides[3]) ** 0.5)
                for _ in range(3):
                    lower, upper = tick - rng.randint(70, 500), tick + rng.randint(70, 500)
                    hedera.add_liquidity(pool, liquidity, lower, upper)
        for token in tokens:
            hedera.mint(token, hedera.wallet, units(hedera, token.symbol, 10**6))
    limits = {
        "approval_above_usd": 10**6,
        "trade_usd": 10**6,
        "price_impact_bps": 2000,
        "trade_loss_bps": 3000,
    }
    with Desk(hedera, allow={token: token.price_usd for token in tokens}, limits=limits) as desk:
        yield desk


def approve_both(network, amount):
    with network.block():
        for symbol in ("USDC", "ASH", "ELM"):
            network.approve(symbol, network.wallet, amount)
            network.approve(symbol, network.wallet, amount, V1_ROUTER)


async def test_every_shape_of_route_executes_as_quoted(desk):
    network, wallet, rng, seen = desk.hedera, desk.account, random.Random(3), Counter()
    approve_both(network, 2**62)
    async with desk.second_router() as router:
        adapter = router.chains[CHAIN]
        chain = adapter.chain
        for number in range(64):
            sold, bought = rng.sample(sorted(PRICES), 2)
            exact_in, versions = number % 2 == 0, (frozenset({1}), frozenset({2}), ALL_VERSIONS)[number % 3]
            usd = rng.choice((3, 40, 300)) if versions == {1} else rng.choice((3, 2_000, 9_000))
            amount = units(network, sold if exact_in else bought, usd * rng.uniform(0.5, 1))
            ends = [
                chain.native if s == "HBAR" else await router.quoter.resolve(chain, network.token(s).id)
                for s in (sold, bought)
            ]
            trade = Trade(chain, *ends, amount, exact_in, rng.choice((0, 50)), versions)
            plan = await adapter.venue.plan(SwapSpec(trade, wallet.address, wallet.address, 3600))
            terms, call = plan.terms, plan.calls[0].call

            before = desk.balance(sold), desk.balance(bought)
            with network.block():
                sent = {
                    "from": wallet.address,
                    "to": call.to,
                    "data": to_hex(call.data),
                    "value": hex(call.value),
                }
                assert network.execute(sent)["status"] == "0x1", trade
            moved = before[0] - desk.balance(sold), desk.balance(bought) - before[1]
            assert moved == (terms.amount_in, terms.amount_out), trade
            assert terms.exact == amount
            assert network.tinybars(call.to) == 0

            (version,) = {hop.named_version for leg in terms.legs for hop in leg.hops}
            assert versions == ALL_VERSIONS or {version} == versions
            assert len(terms.legs) <= (1 if version == 1 else 4)
            pools = [hop.pool.id for leg in terms.legs for hop in leg.hops]
            hops = len(terms.legs[0].hops)
            shape = "split" if len(terms.legs) > 1 else "multi-hop" if hops > 1 else "single"
            end = "in" if ends[0].address == NATIVE else "out" if ends[1].address == NATIVE else "neither"
            seen.update([(version, shape, exact_in), (version, end, exact_in)])
            seen["shared pool"] += len(set(pools)) < len(pools)
            plain = 50_000 + 750_000 * (end == "out") + 40_000 * len(terms.legs) + 125_500 * len(pools)
            seen["ticks crossed"] += plan.calls[0].gas >= plain + 24_000
    wanted = [
        (version, kind, exact_in)
        for version, shapes in ((1, ("single", "multi-hop")), (2, ("single", "multi-hop", "split")))
        for kind in (*shapes, "in", "out", "neither")
        for exact_in in (True, False)
    ]
    assert [each for each in (*wanted, "shared pool", "ticks crossed") if not seen[each]] == []


@pytest.mark.parametrize("exact_in", [True, False])
@pytest.mark.parametrize(("sold", "bought"), [("HBAR", "ASH"), ("ASH", "HBAR"), ("ELM", "USDC")])
@pytest.mark.parametrize(("version", "usd"), [("V1", 20), ("V2", 5_000)])
def test_the_signer_signs_them_and_the_reply_has_what_moved(desk, version, usd, sold, bought, exact_in):
    approve_both(desk.hedera, 0)
    desk.reset()
    fields = {"routing_preference": trade_pb2.RoutingPreference.Value(f"ROUTING_PREFERENCE_{version}")}
    fields |= {} if exact_in else {"trade_type": EXACT_OUT}
    ends = [symbol if symbol == "HBAR" else desk.hedera.token(symbol).id for symbol in (sold, bought)]
    before = desk.balance(sold), desk.balance(bought)
    reply = desk.swap(str(usd / PRICES[sold if exact_in else bought]), *ends, **fields)
    fee = raw(reply.gas_cost)
    assert before[0] - desk.balance(sold) == raw(reply.token_in) + fee * (sold == "HBAR")
    assert desk.balance(bought) - before[1] == raw(reply.token_out) - fee * (bought == "HBAR")
    assert float(reply.slippage) == 0
    assert reply.safety_checks.simulation_passed
    assert desk.kinds == [ALLOW] * (sold != "HBAR") + [CALL]
    assert {pool.version for leg in reply.route for pool in leg.pools} == {version}
    assert (len(reply.route) > 1) == (version == "V2")
