"""What a swap's log does to a state in memory."""

from dataclasses import replace

from swapgate.protocols.pools import Concentrated, Pool
from swapgate.protocols.tick_math import sqrt_price_at_tick
from swapgate_discovery.mirror.events import _move_price
from swapgate_discovery.mirror.loading import _unless_same

POOL = Pool("0x01", 3, "0x0a", "0x0b", 500, 10)
TICKS = tuple((tick, 1, 1) for tick in (-20, -10, 10, 20))
READ = Concentrated(POOL, 1, 2**96, 0, 1, 500, 0, TICKS, -99, 99, frozenset({10, 20}), frozenset({-10, -20}))


def moved(tick):
    return _move_price(READ, 2, sqrt_price_at_tick(tick), 1, tick)


def test_only_a_swap_that_changes_the_uncrossed_ticks_copies_them():
    assert moved(9).uncrossed is moved(-10).uncrossed is READ.uncrossed
    assert (moved(10).uncrossed, moved(-11).uncrossed) == ({20}, {-10, 10, 20})


def test_a_read_that_agrees_with_the_logs_is_no_change():
    followed = moved(5)
    assert not followed.fresh
    assert _unless_same(replace(followed, block=3, fresh=READ.fresh), followed) is followed
