"""A seeded market of 12 tokens and 56 pools, as positions that can be held in memory or minted on a chain."""

import math
import random
from collections import Counter
from dataclasses import dataclass

from swapgate.core.addresses import NATIVE
from swapgate.nodes.view import BlockTime
from swapgate.protocols.pool_ids import TICK_SPACINGS
from swapgate.protocols.pools import MAX_TICK, MIN_TICK, Concentrated, Pool, Reserves
from swapgate.protocols.tick_math import tick_at_sqrt_price
from swapgate_router.routing.legs import LegMaker
from swapgate_router.routing.market import Bases, PoolMarket
from swapgate_router.routing.messages import RouteQuery
from swapgate_router.routing.snapshot import Snapshot

# Symbol: decimals, USD.
TOKENS = {
    "WETH": (18, 3000),
    "USDC": (6, 1),
    "DAI": (18, 1),
    "USDT": (6, 1),
    "WBTC": (8, 60_000),
    "wstETH": (18, 3600),
    "LINK": (18, 15),
    "UNI": (18, 8),
    "AAVE": (18, 150),
    "MKR": (18, 1500),
    "CRV": (18, 0.5),
    "PEPE": (18, 0.00001),
}
BASES = list(TOKENS)[:6]
STABLES = ("USDC", "DAI", "USDT")

# A pair, then its pools as version/fee/millions of USD.
_POOLS = """
WETH USDC  2/3000/40 3/100/6 3/500/120 3/3000/60 3/10000/3 4/500/8
ETH USDC   4/500/40 4/3000/8
WETH USDT  2/3000/25 3/500/25 3/3000/50
ETH USDT   4/500/12
WETH DAI   2/3000/10 3/500/6 3/3000/10
WBTC WETH  2/3000/10 3/500/50 3/3000/70
ETH WBTC   4/3000/10
WBTC USDC  3/500/4 3/3000/30 4/500/6
WBTC USDT  3/3000/8
USDC USDT  2/3000/3 3/100/30 3/500/5 4/100/15
DAI USDC   2/3000/2 3/100/40 3/500/8 4/100/4
DAI USDT   3/100/4
wstETH WETH 3/100/20
wstETH USDC 3/500/2
LINK WETH  2/3000/2 3/3000/20
LINK USDC  3/3000/1
ETH LINK   4/3000/3
UNI WETH   2/3000/4 3/3000/15
UNI USDC   2/3000/0.2 3/3000/2
AAVE WETH  2/3000/1 3/3000/6
ETH AAVE   4/3000/1
MKR WETH   2/3000/2 3/3000/5 3/10000/1
MKR DAI    2/3000/0.3
CRV WETH   3/3000/2 3/10000/1
CRV USDT   2/3000/0.2
PEPE WETH  2/3000/20 3/3000/8 3/10000/2
PEPE USDC  3/10000/0.5
"""


@dataclass
class Design:
    """`units` are the full-range position's. A range is (ticks below, above, multiple of its liquidity)."""

    version: int
    fee: int
    symbols: tuple[str, str]
    units: tuple[int, int]
    ranges: list[tuple[int, int, float]]
    full_range: bool = True


def asset(symbol):
    return "WETH" if symbol == "ETH" else symbol


def units(symbol, usd):
    decimals, price = TOKENS[asset(symbol)]
    return max(1, int(usd / price * 10**decimals))


def designs(seed, positions=(10, 50)):
    rng = random.Random(seed)
    for a, b, *pools in map(str.split, _POOLS.strip().splitlines()):
        for pool in pools:
            version, fee, millions = map(float, pool.split("/"))
            usd, skew = millions * 5e5, 1 + rng.uniform(-0.8, 0.8) * fee / 1e6
            ranges = []
            if version != 2:
                spacing, count = TICK_SPACINGS[fee], rng.randint(*positions)
                typical = 30 if a in STABLES and b in STABLES else max(600, 12 * spacing)
                for _ in range(count):
                    below, above = (2 * spacing + int(rng.expovariate(1 / typical)) for _ in range(2))
                    ranges.append((below, above, 9 * 20_000 / (below + above) * 2 / count))
                usd /= 10
            yield Design(int(version), int(fee), (a, b), (units(a, usd), units(b, usd * skew)), ranges)


def address(symbol):
    return NATIVE if symbol == "ETH" else f"0x{list(TOKENS).index(symbol) * 7 % 12 + 1:040x}"


def state(design, pool_id):
    (token0, units0), (token1, units1) = sorted(zip(map(address, design.symbols), design.units, strict=True))
    if design.version == 2:
        return Reserves(Pool(pool_id, 2, token0, token1, 3000), 1, units0, units1)
    spacing = TICK_SPACINGS[design.fee]
    price, base = math.isqrt((units1 << 192) // units0), math.isqrt(units0 * units1)
    tick, nets, liquidity = tick_at_sqrt_price(price), Counter(), 0
    spans = [(tick - below, tick + above, multiple) for below, above, multiple in design.ranges]
    for lower, upper, multiple in spans + [(MIN_TICK, MAX_TICK, 1)] * design.full_range:
        nets[lower + -lower % spacing] += int(base * multiple)
        nets[upper - upper % spacing] -= int(base * multiple)
        liquidity += int(base * multiple) * (lower + -lower % spacing <= tick < upper - upper % spacing)
    ticks = tuple((at, net, abs(net)) for at, net in sorted(nets.items()))
    pool = Pool(pool_id, design.version, token0, token1, design.fee, spacing)
    return Concentrated(pool, 1, price, tick, liquidity, design.fee, 0, ticks, MIN_TICK, MAX_TICK)


def market_of(states):
    dollars = {address(symbol): 10.0 ** -TOKENS[symbol][0] for symbol in STABLES}
    market = PoolMarket(Bases(tuple(map(address, BASES)), dollars))
    market.apply(states)
    return market


def seeded_market(seed):
    return market_of([state(design, f"0x{1000 + i:040x}") for i, design in enumerate(designs(seed))])


def rough_market(seed):
    """The same pairs, but with dust pools at wild prices, ranges that end, and gaps between ranges."""
    rng, states = random.Random(seed), []
    for design in designs(seed, positions=(1, 6)):
        roll, (units_a, units_b) = rng.random(), design.units
        if roll < 0.15:
            design.units = (units_a // 10**6 + 1, int(units_b * 10 ** rng.uniform(-7, -5)) + 1)
        elif roll < 0.6:
            design.full_range = False
        if design.ranges and rng.random() < 0.5:
            gap = rng.randint(500, 3000)
            design.ranges += [(gap + 900, -gap, 50), (-gap, gap + 900, 50)]
        states.append(state(design, f"0x{1000 + len(states):040x}"))
    return market_of(states)


def request(sold, bought, usd, exact_in=True, *, versions=(2, 3, 4), gas_price=10**9, data_fee=0):
    amount = units(sold if exact_in else bought, usd)
    margin = 0 if exact_in else 25
    terms = (amount, exact_in, frozenset(versions), margin, gas_price, data_fee, {})
    return RouteQuery(address(sold), address(bought), *terms)


def random_trades(seed, count, digits=(2, 6.8)):
    """(sold, bought, USD, exact_in), with sizes spread evenly over these powers of ten."""
    rng = random.Random(seed)
    symbols = [*TOKENS, "ETH", "ETH", "WETH", "USDC", "USDC", "WBTC"]
    while count:
        sold, bought = rng.sample(symbols, 2)
        if asset(sold) != asset(bought):
            count -= 1
            yield sold, bought, 10 ** rng.uniform(*digits), rng.random() < 0.7


def snapshot(market):
    return Snapshot("devnet", market.bases, dict(market.states), LegMaker({}), BlockTime(1, 1), 0, 0, 0)
