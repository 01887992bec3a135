"""A V3 pool's oracle: its price, averaged over time."""

from dataclasses import dataclass
from fractions import Fraction
from itertools import pairwise

from swapgate.core.addresses import Address
from swapgate.protocols.abi import Function, MalformedData, Read
from swapgate.protocols.tick_math import MAX_TICK, MIN_TICK, Q96, sqrt_price_at_tick

TOKEN0 = Function("token0()", "address")
TOKEN1 = Function("token1()", "address")
_OBSERVE = Function("observe(uint32[])", "int56[],uint160[]")
_SLOT0 = Function("slot0()", "uint160,int24,uint16,uint16")


@dataclass(frozen=True, slots=True)
class Period:
    """A pool over a span of time: its mean tick, rounded down, and the harmonic mean of its liquidity.

    That mean stays low unless the liquidity was there all the time.
    """

    tick: int
    liquidity: int


def periods(pool: Address, seconds: int, count: int) -> Read[list[Period]]:
    """The last `count` spans of `seconds`. The pool reverts when it remembers less."""

    def period(ticks: tuple[int, int], seconds_per_liquidity: tuple[int, int]) -> Period:
        # The running sums are an int56 and a uint160, which the pool lets overflow.
        tick = ((ticks[1] - ticks[0] + 2**55) % 2**56 - 2**55) // seconds
        if not MIN_TICK <= tick <= MAX_TICK:
            raise MalformedData("the mean tick is out of range")
        inverse = (seconds_per_liquidity[1] - seconds_per_liquidity[0]) % 2**160
        return Period(tick, (seconds << 128) // inverse if inverse else 0)

    def parse(data: bytes) -> list[Period]:
        sums = _OBSERVE.result(data)
        if any(len(each) != count + 1 for each in sums):
            raise MalformedData("the pool answered another number of observations")
        return list(map(period, *map(pairwise, sums)))

    return Read(pool, _OBSERVE.encode(list(range(count * seconds, -1, -seconds))), parse)


def mean_tick(pool: Address, seconds: int) -> Read[int]:
    read = periods(pool, seconds, 1)
    return Read(pool, read.data, lambda data: read.parse(data)[0].tick)


def tick_and_capacity(pool: Address) -> Read[tuple[int, int]]:
    """The present tick, and how many observations the pool keeps: one for each block that moves its tick."""
    return Read(pool, _SLOT0.encode(), lambda data: _SLOT0.result(data)[1::2])


def price_at_tick(tick: int, token: Address, quote: Address) -> Fraction:
    """Base units of `quote` for one base unit of `token`."""
    ratio = Fraction(sqrt_price_at_tick(tick), Q96) ** 2
    return ratio if token < quote else 1 / ratio
