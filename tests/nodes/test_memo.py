"""The single-flight cache."""

import asyncio
from types import SimpleNamespace

import pytest

from swapgate.nodes.memo import Memo


def fetching(*answers):
    """A fetch that gives or raises each of the answers in turn."""
    left = iter(answers)

    async def fetch():
        await asyncio.sleep(0.01)
        if isinstance(answer := next(left), Exception):
            raise answer
        return answer

    return fetch


async def test_callers_share_a_fetch_even_if_the_first_hangs_up():
    memo, fetch = Memo(), fetching(1, 2)
    first, *others = [asyncio.create_task(memo.get("key", fetch)) for _ in range(3)]
    await asyncio.sleep(0)
    first.cancel()
    assert await asyncio.gather(*others) == [1, 1]
    assert await memo.get("key", fetch) == 2


async def test_none_is_an_answer_until_it_expires_and_a_failure_is_none(monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr("swapgate.nodes.memo.time", clock)
    memo, fetch = Memo(seconds=5), fetching(KeyError(), None, 3)
    with pytest.raises(KeyError):
        await memo.get("key", fetch)
    assert [await memo.get("key", fetch) for _ in range(2)] == [None, None]
    clock.monotonic = lambda: 5
    assert await memo.get("key", fetch) == 3


def test_the_answer_unused_for_longest_is_evicted():
    memo = Memo(2, 60)
    memo.put("a", 1)
    memo.put("b", 2)
    memo.peek("a")
    memo.put("c", 3)
    assert [memo.peek(key) for key in "abc"] == [1, None, 3]
