"""The readers accept the calls that our router builds, with the bounds that it meant."""

from dataclasses import replace
from itertools import pairwise
from random import Random

import pytest

from swapgate.core.addresses import NATIVE
from swapgate.core.tokens import Token
from swapgate.protocols.pool_ids import v2_pair
from swapgate.protocols.pools import Pool
from swapgate_router.routing.calldata import swap_call
from swapgate_router.routing.messages import PoolSwap, RouteStep
from swapgate_router.routing.route import Quote, RouteType, Trade
from tests.harness.judging import bounds, read
from tests.harness.router_calls import CHAIN, DEADLINE, WALLET, WETH, transaction

ASSETS = [base.address for base in CHAIN.base_tokens]
STRANGERS = ["0x" + "55" * 20, "0x" + "d7" * 20]
LEG = 10**6


def hop(random, sold, bought):
    version = random.choice((2, 3, 4))
    if version == 4 and random.random() < 0.6:
        sold, bought = (NATIVE if token == WETH else token for token in (sold, bought))
    pair = v2_pair(CHAIN.contracts.v2_factory, sold, bought)
    return PoolSwap(Pool(pair, version, *sorted((sold, bought)), 3000, 60), sold < bought)


def leg(random, sold, bought):
    others = [asset for asset in ASSETS if asset not in (sold, bought)]
    runs = []
    for pair in pairwise([sold, *random.sample(others, random.randint(0, len(others))), bought]):
        swap = hop(random, *pair)
        if runs and swap.continues(runs[-1][-1]):
            runs[-1].append(swap)
        else:
            runs.append([swap])
    return [RouteStep(tuple(run), LEG, LEG, rest=run is not runs[0]) for run in runs]


@pytest.mark.parametrize("version", ["2.0", "2.1.2"])
@pytest.mark.parametrize("exact_in", [True, False])
def test_routes_of_up_to_eight_legs_of_four_hops(exact_in, version):
    chain = CHAIN.model_copy(update={"router_version": version})
    for seed in range(250):
        random = Random(seed)
        assets = random.sample([WETH, *STRANGERS], 2)
        sold, bought = (random.choice((NATIVE, WETH)) if asset == WETH else asset for asset in assets)
        legs = [leg(random, *assets) for _ in range(random.choice((1, 1, 2, 2, 3, 8)))]
        amount, steps = LEG * len(legs), tuple(step for steps in legs for step in steps)
        limit = amount - 777 if exact_in else amount + 777
        trade = Trade(chain, Token(sold, "IN", 18), Token(bought, "OUT", 18), amount, exact_in, 50)
        quote = Quote(trade, RouteType.CLASSIC, (), amount, amount, limit, 1, 0, 0, 0, {}, 0, steps=steps)
        if not exact_in and len(steps) > len(legs):
            quote = replace(quote, sells_all=True)
            limit = amount - random.choice((0, 777))

        call = swap_call(quote, limit, WALLET, DEADLINE)
        tx = transaction(call.data, call.value, call.to)
        assert bounds(tx) == ({sold: amount if exact_in else limit}, {bought: quote.min_out}), seed
        assert read(tx).recipients == {WALLET}, seed
