"""Moves a devnet's prices by real swaps, and lets time pass on it.

move_market(devnet, "WBTC", 0.91)       # every pool of WBTC, 9% down
move_pool(devnet, pool, dai, 0.83)      # one pool
pass_time(devnet, 180, desk)            # the chain, and the signer's clock with it
"""

from fractions import Fraction
from math import isqrt

from swapgate.core.addresses import NATIVE
from swapgate.protocols import v2_pair, v3_quoter, v4_pool, v4_quoter
from swapgate.protocols.abi import Function
from swapgate.protocols.pools import V2_FEE

_MORE_THAN_ANY_POOL_TAKES = 2**120
_V3_INPUT = Function("quoteExactOutputSingle((address,address,uint256,uint24,uint160))", "uint256")


def pool_price(devnet, pool, token):
    """Base units of the pool's other token for one of `token`."""
    if pool.version == 2:
        reserve0, reserve1 = devnet.read(v2_pair.reserves(pool))
        price = Fraction(reserve1, reserve0)
    else:
        price = Fraction(devnet.slot0(pool)[0] ** 2, 2**192)
    return price if _is_first(devnet, pool, token) else 1 / price


def move_pool(devnet, pool, token, factor):
    """Swap until the price of `token` in this pool is `factor` times what it is, to about a basis point."""
    factor = Fraction(str(factor)) if _is_first(devnet, pool, token) else 1 / Fraction(str(factor))
    goal = pool_price(devnet, pool, pool.token0) * factor
    sold = pool.token0 if factor < 1 else pool.token1
    if pool.version == 4:
        return _move_v4(devnet, pool, sold, goal)
    if pool.version == 2:
        reserve = devnet.read(v2_pair.reserves(pool))[sold == pool.token1]
        growth = isqrt(int(reserve**2 * max(factor, 1 / factor))) - reserve
        return devnet.swap(pool, sold, growth * 2_000_000 // (2_000_000 - V2_FEE))
    quoter, limit = devnet.chain.contracts.v3_quoter, isqrt(int(goal * 2**192))
    out, _ = devnet.read(v3_quoter.quote(quoter, pool, factor < 1, _MORE_THAN_ANY_POOL_TAKES, limit))
    bought = pool.token1 if factor < 1 else pool.token0
    return devnet.swap(pool, sold, devnet.read(_V3_INPUT.read(quoter, (sold, bought, out, pool.fee, 0))))


def move_market(devnet, symbol, factor):
    """Move one token against all others, in each of the market's pools. ETH and WETH move together.

    No feed moves: set it with `devnet.set_feed`.
    """
    token = devnet.tokens["WETH" if symbol == "ETH" else symbol]
    for pool in devnet.pools:
        if token.address in (_wrapped(devnet, pool.token0), pool.token1):
            move_pool(devnet, pool, token, factor)


def pass_time(devnet, seconds, desk=None):
    """Mine a block that much later. A `Desk`'s signer lives through the same time."""
    devnet.rpc("evm_increaseTime", seconds)
    devnet.mine()
    if desk:
        desk.move_clock(seconds, wall=seconds)


def _move_v4(devnet, pool, sold, goal):
    """V4's quoter tells no price, so the amount is found by halving, on the last sliver of the output."""
    down, quoter = sold == pool.token0, devnet.chain.contracts.v4_quoter
    marginal = (goal if down else 1 / goal) * (1 - Fraction(pool.fee, 10**6))

    def falls_short(amount):
        more = amount + amount // 10**4
        first, second = (devnet.read(v4_quoter.quote(quoter, pool, down, True, n))[0] for n in (amount, more))
        return Fraction(second - first, more - amount) > marginal

    liquidity = devnet.read(v4_pool.liquidity(devnet.chain.contracts.v4_state_view, pool))
    low = high = isqrt(int(liquidity**2 / marginal)) // 10**4
    while falls_short(high):
        low, high = high, 4 * high
    for _ in range(12):
        middle = (low + high) // 2
        low, high = (middle, high) if falls_short(middle) else (low, middle)
    return devnet.swap(pool, sold, low)


def _is_first(devnet, pool, token):
    return _wrapped(devnet, getattr(token, "address", token)) == _wrapped(devnet, pool.token0)


def _wrapped(devnet, address):
    return devnet.tokens["WETH"].address if address == NATIVE else address
