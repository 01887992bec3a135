"""A search process. It answers jobs on the socket that is its standard input, and ends when that closes.

Each message is a list of jobs. Its reply has their answers, and the CPU time that they took.
"""

import gc
import pickle
import signal
import socket
import time
import traceback
from contextlib import suppress
from dataclasses import replace

from swapgate.protocols.pools import Concentrated
from swapgate_router.routing.market import PoolMarket
from swapgate_router.routing.messages import RouteQuery, SearchResult
from swapgate_router.routing.packing import pack_result
from swapgate_router.routing.search import Search
from swapgate_router.routing.wire import LENGTH, Job, SearchFault, frame

YOUNG_OBJECTS = 50_000
"""With Python's 700, the objects of quotes in flight count as old, and full collections come every second."""


def answer(searches: dict[str, Search], job: Job) -> object:
    chain, changes, question = job
    if changes and changes.bases:
        searches[chain] = Search(PoolMarket(changes.bases))
    market = searches[chain].market
    if changes:
        _, changed, moved, removed = changes
        for state in moved:
            known = market.states[state.pool.id]
            assert isinstance(known, Concentrated)
            changed.append(replace(state, ticks=known.ticks, uncrossed=known.uncrossed))
        market.apply(changed, removed)
    if isinstance(question, RouteQuery):
        return searches[chain].find(question)
    asset = market.asset(question)
    return market.values(market.bases.dollars, [asset]).get(asset)


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the router's to handle
    gc.freeze()
    gc.set_threshold(YOUNG_OBJECTS)
    searches: dict[str, Search] = {}
    with suppress(ConnectionError), socket.socket(fileno=0) as router, router.makefile("rb") as messages:
        while header := messages.read(LENGTH.size):
            began, answers = time.process_time(), []
            for job in pickle.loads(messages.read(*LENGTH.unpack(header))):
                try:
                    found = answer(searches, job)
                    answers.append(pack_result(found) if isinstance(found, SearchResult) else found)
                except Exception:
                    answers.append(SearchFault(traceback.format_exc()))
            router.sendall(frame((answers, time.process_time() - began)))
