"""The search process. It answers jobs on the socket that is its standard input, and ends when that closes."""

import gc
import pickle
import signal
import socket
import struct
import traceback
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from swapgate.core.addresses import Address
from swapgate.protocols.pools import Concentrated, PoolState
from swapgate_router.routing.market import Bases, PoolMarket
from swapgate_router.routing.messages import RouteQuery
from swapgate_router.routing.search import Search

LENGTH = struct.Struct("<I")


class Changes(NamedTuple):
    """What happened to a chain's pools since the last job. With `bases`, the market starts afresh.

    The states in `moved` come without their ticks, which are as they were.
    """

    bases: Bases | None
    changed: list[PoolState]
    moved: list[Concentrated]
    removed: list[str]


class Job(NamedTuple):
    """A question for the search: a query for its `SearchResult`, or a token for its USD price a base unit."""

    chain: str
    changes: Changes | None
    question: RouteQuery | Address


class SearchFault(NamedTuple):
    """An exception in the search process."""

    trace: str


def frame(message: object) -> bytes:
    data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    return LENGTH.pack(len(data)) + data


def answer(searches: dict[str, Search], job: Job) -> object:
    if job.changes and job.changes.bases:
        searches[job.chain] = Search(PoolMarket(job.changes.bases))
    market = searches[job.chain].market
    if job.changes:
        _, changed, moved, removed = job.changes
        for state in moved:
            known = market.states[state.pool.id]
            assert isinstance(known, Concentrated)
            changed.append(replace(state, ticks=known.ticks))
        market.apply(changed, removed)
    if isinstance(job.question, RouteQuery):
        return searches[job.chain].find(job.question)
    asset = market.asset(job.question)
    return market.values(market.bases.dollars, [asset]).get(asset)


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the router's to handle
    gc.freeze()
    searches: dict[str, Search] = {}
    with suppress(ConnectionError), socket.socket(fileno=0) as router, router.makefile("rb") as jobs:
        while header := jobs.read(LENGTH.size):
            job = pickle.loads(jobs.read(*LENGTH.unpack(header)))
            try:
                reply = answer(searches, job)
            except Exception:
                reply = SearchFault(traceback.format_exc())
            router.sendall(frame(reply))
