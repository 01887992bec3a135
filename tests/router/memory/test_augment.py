"""No content of the stores can loosen a swap, skip a check or touch a limit."""

import json
import sqlite3
import tempfile
import time
from collections import Counter
from contextlib import closing
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from swapgate.core.learning_settings import LearningSettings
from swapgate.core.settings import Settings
from swapgate.protocols.pools import Pool
from swapgate.protocols.universal_router import decode_execute
from swapgate_router.memory.augment import advise
from swapgate_router.memory.model import Belief, Recall
from swapgate_router.memory.notes import FILE, CellNotes
from swapgate_router.memory.store import MemoryStore
from swapgate_router.model.plan import Advice
from swapgate_router.routing.messages import PoolSwap, RouteStep
from swapgate_router.routing.route import Quote, RouteHop, RouteLeg, RouteType, Trade
from swapgate_router.venues.pools.venue import PoolVenue
from swapgate_router.venues.swaps import SwapSpec
from tests.harness.learning import episode

CHAIN = Settings(home="/", chains={"ethereum": {"rpc_urls": ["http://127.0.0.1:1"]}}).chains["ethereum"]
WETH, USDC = (base.token for base in CHAIN.base_tokens[:2])
POOL = Pool("0x" + "33" * 20, 3, *sorted((WETH.address, USDC.address)), 500, 10)
WALLET = "0x" + "44" * 20
CALM = episode()
SURE = Belief(kind="slippage", at=CALM.at, pro=100)

numbers = st.floats() | st.floats(-100, 100) | st.none()
anything = st.recursive(
    numbers | st.integers() | st.booleans() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=4), inner, max_size=2),
    max_leaves=3,
)
learning_settings = st.builds(
    LearningSettings, confidence_threshold=st.floats(0, 1), min_slippage_bps=st.integers(1, 60)
)


@st.composite
def swaps(draw):
    """An order, its quote, and whether its caller left the slippage to us."""
    is_default, exact_in = draw(st.sampled_from([True, True, False])), draw(st.booleans())
    paid, received = (draw(st.integers(1, 10**24)) for _ in range(2))
    bps = 50 if is_default else draw(st.integers(0, 9999))
    trade = Trade(CHAIN, USDC, WETH, paid if exact_in else received, exact_in, bps)
    limit, legs = trade.limit(paid, received), (RouteLeg((RouteHop(POOL, USDC, WETH),), paid, received),)
    step = RouteStep((PoolSwap(POOL, POOL.token0 == USDC.address),), paid, received)
    prices = Fraction(1), Fraction(1, 1000), 130_000, 0, {USDC.address: Fraction(1)}
    quote = Quote(trade, RouteType.CLASSIC, legs, paid, received, limit, *prices, 1, steps=(step,))
    held = draw(st.none() | st.integers(max(1, limit * 99 // 100), limit * 101 // 100))
    return SwapSpec(trade, WALLET, WALLET, 300, draw(st.booleans()), held), quote, is_default


def check_only_stricter(order, quote, advice):
    """The whole plan is as without memory, but for a limit that is no looser. Returns the slippage."""
    plain, advised = (PoolVenue(None).plan_of(replace(order, advice=a), quote) for a in (None, advice))
    was, now = plain.terms, advised.terms
    assert now.slippage_bps <= was.slippage_bps
    assert now.min_out >= was.min_out and now.max_in <= was.max_in
    assert replace(now, limit=was.limit, slippage_bps=was.slippage_bps) == was
    assert advised.spend == replace(plain.spend, amount=now.max_in)
    same = {name: getattr(plain, name) for name in ("terms", "calls", "spend", "deadline", "advice")}
    assert replace(advised, **same) == plain
    (before, *_), (after, *_) = (
        decode_execute(p.calls[0].call.data, "2.0", 10**6)[0] for p in (plain, advised)
    )
    assert after == replace(before, limit=now.limit)
    return now.slippage_bps


def check_advised(swap, recall, learning):
    order, quote, is_default = swap
    asked = order.trade.slippage_bps
    used = check_only_stricter(order, quote, advise(recall, asked, is_default, learning))
    if used != asked:
        assert is_default and used >= learning.min_slippage_bps
        assert any(b.confidence >= learning.confidence_threshold for b in recall.beliefs)
    return used < asked


@settings(max_examples=200)
@given(swaps(), st.integers(0, 60) | st.integers(), learning_settings)
def test_any_proposal_is_held_between_the_floor_and_what_was_asked(swap, proposed, learning):
    check_advised(swap, Recall(episodes=64, beliefs=(SURE,), slippage_bps=proposed), learning)


@settings(max_examples=50)
@given(swaps(), st.integers(0, 10**6))
def test_the_venue_itself_takes_no_looser_advice(swap, bps):
    check_only_stricter(*swap[:2], Advice(0, (), bps, bps))


def spoiled(record):
    """Its JSON with some values replaced, or with some of its bytes, or nothing like it."""
    sound = record.model_dump(mode="json")
    edits = st.dictionaries(st.sampled_from(sorted(sound)), anything, max_size=2)
    return edits.map(lambda edit: json.dumps(sound | edit)) | st.binary(max_size=20) | st.integers(0, 9)


def test_no_content_of_either_store_does_more_than_tighten():
    seen = Counter()
    figures = ("at", "size", "room_bps", "slippage_bps", "gas_bps")
    beliefs = st.fixed_dictionaries(
        {"kind": st.just("slippage"), "at": st.just(CALM.at), "pro": st.just(100)},
    ) | st.fixed_dictionaries({name: st.just(value) | anything for name, value in SURE.model_dump().items()})
    page = CellNotes(cell=CALM.cell, chain="c", symbol_in="a", symbol_out="b", beliefs=(SURE,))
    pages = st.lists(beliefs, min_size=1, max_size=2).map(
        lambda some: json.dumps(page.model_dump(mode="json") | {"beliefs": some})
    )

    @settings(max_examples=100)
    @given(
        swaps(),
        # The draws depend on which modules are loaded, so those that can tighten must be common.
        st.just(LearningSettings()) | learning_settings,
        st.just(30) | st.integers(0, 30),
        st.lists(st.dictionaries(st.sampled_from(figures), numbers), max_size=6),
        st.lists(spoiled(CALM), max_size=4),
        st.just(page.model_dump_json()) | pages | spoiled(page),
    )
    def check(swap, learning, calm, archived, waiting, insights):
        with tempfile.TemporaryDirectory() as home:
            folder = Path(home) / "memory"
            with closing(MemoryStore(folder, learning)) as store:
                store.tend(time.time())
                table, key = store.archive._table, CALM.cell.market.key
                row = CALM.model_dump() | {"market": key, "vector": CALM.vector}
                if rows := [row | {"id": str(i)} | edit for i, edit in enumerate([{}] * calm + archived)]:
                    table.add(pa.Table.from_pylist(rows, table.schema))
                with closing(sqlite3.connect(folder / FILE)) as db, db:
                    values = [(f"w{i}", CALM.at, key, CALM.size, text) for i, text in enumerate(waiting)]
                    db.executemany("INSERT INTO episodes VALUES (?, ?, ?, ?, ?)", values)
                    db.execute("INSERT INTO insights VALUES (?, ?, 0, ?)", (key, CALM.cell.band, insights))
                recall = store.recall(CALM.cell, time.time())
        seen[check_advised(swap, Recall.model_validate_json(recall.model_dump_json()), learning)] += 1

    check()
    assert seen[True] >= 5 and seen[False] >= 5, seen
