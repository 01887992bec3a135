"""The search alone, on markets in memory."""

import math
import random
from dataclasses import replace

import pytest

from benchmarks.market import in_memory
from benchmarks.market.design import Design as BenchDesign
from benchmarks.optimum import best_output
from swapgate.core.amounts import MAX_AMOUNT
from swapgate.protocols import swap_math
from swapgate.protocols.pool_ids import TICK_SPACINGS
from swapgate.protocols.pools import Concentrated
from swapgate_router.routing.curves import PoolCurve
from swapgate_router.routing.market import Bases, PoolMarket
from swapgate_router.routing.messages import MOST_ROUTE_GAS, RouteQuery
from swapgate_router.routing.portions import apportion, apportion_by_floats
from swapgate_router.routing.search import Search
from swapgate_router.routing.taxes import EndTaxes
from tests.router.routing import markets, reference
from tests.router.routing.markets import Design, address, request, units

MARKETS = 100


def wei_in(market, asked):
    far = market.asset(asked.token_out if asked.exact_in else asked.token_in)
    return market.values({far: 1.0}, [far])[market.wrapped]


def pool(version, fee, a, b, usd, skew=1.0, ranges=(), full_range=True):
    design = Design(version, fee, (a, b), (units(a, usd), units(b, usd * skew)), list(ranges), full_range)
    return markets.state(design, f"{version}/{fee}/{a}/{b}")


def find(states, *arguments, **options):
    return Search(markets.market_of(states)).find(request(*arguments, **options))


def pools_of(found):
    return {swap.pool.id for step in found.plan.steps for swap in step.swaps}


@pytest.mark.parametrize("seed", [1, 2])
def test_it_is_never_behind_splits_in_steps_of_five_percent_and_is_ahead_on_large_trades(seed):
    market = markets.seeded_market(seed)
    search, large = Search(market), []
    for trade in markets.random_trades(seed, 40, digits=(2, 6.3)):
        asked = request(*trade)
        wei = wei_in(market, asked)
        theirs = reference.best_net(market, asked, wei)
        lead_bps = (reference.net(search.find(asked).plan, asked, wei) - theirs) / abs(theirs) * 1e4
        assert lead_bps > -0.1, trade
        if trade[2] > 3e5:
            large.append(lead_bps)
    assert sum(lead > 0.1 for lead in large) > len(large) * 0.7 > 0


def test_a_detour_that_is_not_worth_adding_replaces_a_weaker_pool():
    plan = Search(markets.seeded_market(3)).find(request("LINK", "ETH", 2510)).plan
    assert [[swap.pool.version for swap in path.swaps] for path in plan.paths] == [[3, 3], [2]]


def test_with_free_gas_it_is_as_good_as_filling_the_best_path_a_thousand_times():
    market = markets.seeded_market(3)
    for sold, bought, usd in (
        ("LINK", "DAI", 3e5),
        ("WETH", "USDC", 1e6),
        ("PEPE", "UNI", 5e5),
        ("WBTC", "USDT", 1e6),
    ):
        asked = request(sold, bought, usd, gas_price=0)
        bound = reference.sliced_output(market, asked, 1000)
        assert Search(market).find(asked).plan.amount_out / bound > 1 - 0.3e-4, sold


def test_with_free_gas_a_large_trade_on_a_crowded_market_is_within_half_a_bps_of_the_optimum():
    design, sizes = BenchDesign(10, seed=7), []
    states, bases = in_memory.states(design), in_memory.bases(design)
    (market := PoolMarket(Bases(*bases))).apply(states)
    for trade in in_memory.random_trades(design, 7, 12, (5e5, 5e6), exact_in_share=1):
        plan = Search(market).find(RouteQuery(*trade, frozenset({2, 3, 4}), 0, 0, 0, {})).plan
        assert 1 - 0.5e-4 < plan.amount_out / best_output(states, bases[0], design.usd_per_unit, trade) <= 1
        sizes.append(sum(len(step.swaps) for step in plan.steps))
    assert max(sizes) > 40


def test_no_pool_is_added_past_the_limit_of_gas():
    search, asked = Search(markets.seeded_market(3)), request("WBTC", "DAI", 3e6, gas_price=0)
    free, limited = (search.find(asked._replace(most_gas=most)).plan for most in (10**9, 800_000))
    assert 500_000 < limited.gas < 900_000 < free.gas and limited.amount_out < free.amount_out


def test_dust_gaps_and_pools_that_end_never_cost_a_route():
    for seed in (20, 23):
        market = markets.rough_market(seed)
        search = Search(market)
        for trade in markets.random_trades(seed, 25, digits=(4, 6.8)):
            asked = request(*trade)
            wei = wei_in(market, asked)
            if (theirs := reference.best_net(market, asked, wei)) > -math.inf:
                assert reference.net(search.find(asked).plan, asked, wei) > theirs - abs(theirs) * 1e-4, trade


def test_a_split_that_overfills_a_pool_when_priced_exactly_gives_way_to_an_earlier_one():
    """An exact output's legs run in turn, and so draw on a pool otherwise than the split's flows do."""
    plan = Search(markets.rough_market(28)).find(request("UNI", "WBTC", 1.4e6, False)).plan
    assert plan.amount_in < units("UNI", 1.8e6)  # the best single path takes $4.8M


def test_the_answer_does_not_depend_on_what_was_asked_before():
    trades = [request(*trade) for trade in markets.random_trades(4, 60)]
    search = Search(markets.seeded_market(4))
    states = list(search.market.states.values())
    assert [search.find(asked) for asked in trades] == [
        Search(markets.market_of(states)).find(t) for t in trades
    ]


def test_curves_follow_the_exact_maths():
    rng = random.Random(5)
    for state in markets.rough_market(5).states.values():
        for _ in range(20 * isinstance(state, Concentrated)):
            down, exact_in, amount = rng.random() < 0.5, rng.random() < 0.5, int(10 ** rng.uniform(9, 26))
            exact, curve = swap_math.swap(state, down, exact_in, amount), PoolCurve(state, down)
            got = curve.fill(float(amount if exact_in else -amount))[0]
            if exact[not exact_in] < amount:
                assert got == -math.inf
            else:
                assert abs(got) == pytest.approx(exact[exact_in], rel=1e-6, abs=500)


def test_gas_and_data_fees_decide_how_far_to_split():
    states = [pool(3, 500, "WETH", "USDC", 1e7), pool(4, 500, "WETH", "USDC", 1e7)]
    fees = ({}, {"gas_price": 10**12}, {"data_fee": 10**14})
    assert [len(find(states, "WETH", "USDC", 20_000, **fee).plan.paths) for fee in fees] == [2, 1, 1]


@pytest.mark.parametrize("exact_in", [True, False])
@pytest.mark.parametrize("usd", [0.05, 500])
def test_a_dust_pool_beside_a_deep_one_is_passed_over_even_if_it_is_cheaper_in_gas(usd, exact_in):
    dust, deep = pool(2, 3000, "USDC", "WETH", 0.5, 0.98), pool(4, 500, "ETH", "USDC", 1e7)
    found = find([dust, deep], "USDC", "WETH", usd, exact_in, gas_price=10**10)
    assert pools_of(found) == {deep.pool.id}
    assert found.usd_prices[address("WETH")] == pytest.approx(3000e-18)


def test_price_impact_leaves_out_the_fee():
    found = find([pool(2, 3000, "USDC", "WETH", 1e6)], "USDC", "WETH", 10_000)
    assert found.plan.mid_price == pytest.approx(10**12 / 3000)
    assert found.plan.price_impact == pytest.approx(9970 / 1_009_970)


@pytest.mark.parametrize("exact_in", [True, False])
def test_pools_that_each_fall_short_fill_a_trade_together_but_never_in_part(exact_in):
    states = [pool(v, 500, "USDC", "WETH", 1e6, ranges=[(200, 200, 1)], full_range=False) for v in (3, 4)]
    assert len(pools_of(find(states, "USDC", "WETH", 15_000, exact_in))) == 2
    found = find(states, "USDC", "WETH", 25_000, exact_in)
    assert (found.plan, found.connected, found.too_small, found.widen) == (None, True, False, ())


def test_a_purchase_that_is_checked_on_arrival_is_split_without_a_branch_on_the_way():
    states = [pool(v, 3000, "LINK", "USDC", 1e6) for v in (2, 3)]
    states += [pool(v, 500, "USDC", "WETH", 2e6) for v in (3, 4)] + [pool(2, 3000, "WETH", "PEPE", 1e7)]
    asked, search = request("LINK", "PEPE", 1e5), Search(markets.market_of(states))
    assert len(pools_of(search.find(asked))) == 5
    steps = search.find(asked._replace(taxes=EndTaxes(declared=True))).plan.steps
    assert [step.rest for step in steps] == [False, False, True, True] and steps[-1].on_arrival


def test_an_exact_output_changes_protocol_only_with_a_margin():
    states = [pool(2, 3000, "LINK", "WETH", 1e6), pool(3, 500, "WETH", "USDC", 1e7)]
    first, second = find(states, "LINK", "USDC", 1000, False).plan.steps
    assert first.amount_out / second.amount_in == pytest.approx(1.0025)


def test_windows_are_widened_where_they_matter_and_then_give_the_whole_markets_answer():
    whole = markets.seeded_market(6)

    def narrowed(state):
        if not isinstance(state, Concentrated):
            return state
        lower, upper = state.tick - 150, state.tick + 150
        ticks = tuple(entry for entry in state.ticks if lower <= entry[0] <= upper)
        return replace(state, ticks=ticks, window_lower=lower, window_upper=upper)

    widened = 0
    for trade in markets.random_trades(6, 60, digits=(2, 6.5)):
        asked, market = request(*trade), markets.market_of(map(narrowed, whole.states.values()))
        search = Search(market)
        while (found := search.find(asked)).widen:
            assert trade[2] > 3000
            market.apply(whole.states[swap.pool.id] for swap in found.widen)
            widened += 1
        best, wei = Search(whole).find(asked).plan, wei_in(whole, asked)
        assert bool(found.plan) == bool(best)
        if best:
            assert reference.net(found.plan, asked, wei) == pytest.approx(
                reference.net(best, asked, wei), rel=1e-5
            )
    assert widened > 5


def test_extreme_prices_depths_and_amounts_give_a_plan_or_none():
    rng, plans = random.Random(8), 0
    symbols = ["ETH", *markets.BASES[:4], "PEPE"]
    for _ in range(MARKETS):
        states = []
        for i in range(rng.randint(3, 25)):
            pair = tuple(rng.sample(symbols, 2))
            version = 4 if "ETH" in pair else rng.choice((2, 3, 4))
            amounts = tuple(int(10 ** rng.uniform(0, 33)) for _ in pair)
            ranges = [
                (rng.randint(-5000, 9000), 9500, 10 ** rng.uniform(-3, 3)) for _ in range(rng.randint(0, 3))
            ]
            if set(pair) != {"ETH", "WETH"}:
                design = Design(version, rng.choice((100, 3000)), pair, amounts, ranges, rng.random() < 0.5)
                states.append(markets.state(design, str(i)))
        search = Search(markets.market_of(states))
        for _ in range(20):
            asked = request(
                *rng.sample(symbols[1:], 2), 1, rng.random() < 0.5, gas_price=rng.choice((0, 10**9))
            )
            asked = asked._replace(amount=min(int(10 ** rng.uniform(0, 39)), MAX_AMOUNT))
            if plan := search.find(asked).plan:
                plans += 1
                assert plan.amount_in == asked.amount if asked.exact_in else plan.amount_out >= asked.amount
                assert (
                    0
                    < min(plan.amount_in, plan.amount_out)
                    <= max(plan.amount_in, plan.amount_out)
                    <= MAX_AMOUNT
                )
                assert 0 <= plan.price_impact <= 1 and 0 < plan.mid_price < math.inf
    assert plans > 3 * MARKETS


def test_apportioning_loses_no_unit_and_keeps_parts_that_already_add_up():
    assert apportion_by_floats(10, [1.0, 1.0, 1.5]) == [2, 2, 6]
    parts = [10**30 + 7, 3 * 10**29 + 1, 5]
    assert apportion(sum(parts), parts) == parts


def crowded_ticks(version, fee, usd):
    """A pool that has a tick at every step of its spacing near the price."""
    spacing = TICK_SPACINGS[fee]
    ranges = [(step * spacing, step * spacing, 0.001) for step in range(2, 600)]
    return pool(version, fee, "USDC", "DAI", usd, ranges=ranges)


@pytest.mark.parametrize("exact_in", [True, False])
@pytest.mark.parametrize("version", [3, 4])
def test_a_path_gives_way_only_where_its_uncrossed_ticks_overfill_a_transaction(version, exact_in):
    crossed = crowded_ticks(version, 100, 5e7)
    alone = find([crossed], "USDC", "DAI", 1.2e6, exact_in).plan
    other = pool(2, 3000, "USDC", "DAI", 1e11, skew=0.98 - alone.price_impact)
    uncrossed = replace(crossed, uncrossed=frozenset(tick for tick, _, _ in crossed.ticks))
    asked = request("USDC", "DAI", 1.2e6, exact_in)
    best, lighter = (
        Search(markets.market_of([each, other])).find(asked).plan for each in (crossed, uncrossed)
    )
    assert max(best.gas, lighter.gas) <= MOST_ROUTE_GAS
    assert lighter.amount_out / lighter.amount_in < 0.999 * best.amount_out / best.amount_in


@pytest.mark.parametrize("exact_in", [True, False])
@pytest.mark.parametrize(("fee", "skew"), [(3000, 0.9), (100_000, 1.0)])
def test_what_a_lighter_route_loses_by_its_price_or_fee_counts_as_impact(fee, skew, exact_in):
    heavy = crowded_ticks(3, 100, 5e7)
    heavy = replace(heavy, uncrossed=frozenset(tick for tick, _, _ in heavy.ticks))
    poor = replace(pool(4, 3000, "USDC", "DAI", 1e11, skew=skew), lp_fee=fee)
    best, lighter = (find(pools, "USDC", "DAI", 1.2e6, exact_in).plan for pools in ([heavy], [heavy, poor]))
    assert lighter.gas <= MOST_ROUTE_GAS < best.gas
    kept = lighter.amount_out * best.amount_in / (lighter.amount_in * best.amount_out)
    assert lighter.price_impact == pytest.approx(1 - (1 - best.price_impact) * kept)


def test_a_split_that_is_given_up_for_its_gas_counts_towards_the_impact():
    """The dear pool is the best single path, so the search starts from a route that fits."""
    heavy = pool(3, 100, "USDC", "DAI", 6e7, ranges=[(n, n, 0.001) for n in range(2, 600)], full_range=False)
    heavy = replace(heavy, uncrossed=frozenset(tick for tick, _, _ in heavy.ticks))
    dear = replace(pool(4, 3000, "USDC", "DAI", 1e11), lp_fee=100_000)
    search, asked = Search(markets.market_of([heavy, dear])), request("USDC", "DAI", 7e5)
    best, fitting = (search.find(each).plan for each in (asked._replace(most_gas=10**9), asked))
    assert fitting.gas <= MOST_ROUTE_GAS < best.gas
    assert fitting.price_impact >= 1 - fitting.amount_out / best.amount_out > 0.03


def test_a_good_route_that_fits_is_found_where_the_best_takes_twice_a_transactions_gas():
    design = BenchDesign(ticks=500)
    market = PoolMarket(Bases(*in_memory.bases(design)))
    market.apply(
        [
            replace(each, uncrossed=frozenset(tick for tick, _, _ in each.ticks if tick > each.tick))
            if isinstance(each, Concentrated)
            else each
            for each in in_memory.states(design)
        ]
    )
    trades = in_memory.random_trades(design, 1, 68, (3e6, 2e7))
    for trade in trades[36], trades[67]:
        plan = Search(market).find(RouteQuery(*trade, frozenset({2, 3, 4}), 25, 10**9, 0, {})).plan
        assert plan.gas <= MOST_ROUTE_GAS and plan.price_impact < 0.07


def test_every_pool_of_the_steps_is_in_a_leg_however_little_of_the_input_it_takes():
    rng, slivers = random.Random(1), 0
    for _ in range(40):
        states = [pool(2, 3000, "DAI", "USDC", 1e8), pool(3, 500, "WETH", "USDC", 1e8)]
        states.append(pool(2, 3000, "DAI", "WETH", cheap := 10 ** rng.uniform(-7, -5), skew=1e4 / cheap))
        for ends in (("WETH", "USDC"), ("WETH", "USDT"), ("USDT", "USDC")):
            states.append(pool(2, 3000, *ends, cheap := 10 ** rng.uniform(-3, -1), skew=100 / cheap))
        plan = find(states, "DAI", "USDC", 1e5).plan
        steps, legs = ({swap for each in told for swap in each.swaps} for told in (plan.steps, plan.paths))
        assert steps == legs
        assert sum(path.amount_in for path in plan.paths) == units("DAI", 1e5)
        assert sum(path.amount_out for path in plan.paths) == plan.amount_out
        slivers += plan.paths[-1].amount_in * 10**9 < plan.amount_in
    assert slivers > 10
