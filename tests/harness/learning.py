"""A stack with the `learning` profile, and episodes to fill its stores with."""

import sqlite3
import time
import uuid
from contextlib import closing

from swapgate.core.learning_settings import LearningSettings
from swapgate_devnet import WALLET
from swapgate_router.memory.folder import FOLDER, clear
from swapgate_router.memory.model import Episode
from swapgate_router.memory.store import MemoryStore
from tests.harness.stack import wait_for

PATIENT = {"patience_seconds": 10}
"""So that what a test sees does not depend on the machine's load."""


def learning(**table):
    """As a stack's `settings`."""
    return {"profiles": ["trader", "learning"], "learning": table}


def wait_until_ready(stack, times=1):
    wait_for(lambda: stack.log("router").count("memory is ready") >= times, "memory")


def forget(stack):
    """Clear the memory of a running router, and wait until that has opened the new one."""

    def settled():
        """Or the "ready" that is still to come of an earlier clearing would pass for this one's."""
        log = stack.log("router")
        return log.rfind("memory is ready") > log.rfind("memory is cleared") and log.count("memory is ready")

    times = wait_for(settled, "memory")
    clear(stack.home / FOLDER)
    wait_until_ready(stack, times + 1)


def episode(**fields):
    """A swap of 512 units that filled as quoted, with the default slippage."""
    calm = {
        "id": f"op_{uuid.uuid4().hex[:20]}",
        "at": time.time(),
        "wallet": WALLET,
        "chain": "devnet",
        "chain_id": 31337,
        "token_in": "0x" + "11" * 20,
        "token_out": "0x" + "22" * 20,
        "symbol_in": "ONE",
        "symbol_out": "TWO",
        "exact_in": True,
        "size": 9,
        "outcome": "filled",
        "error_code": "",
        "tightened": False,
        "waited": False,
        "route": "V3/500",
        "room_bps": 50,
        "slippage_bps": 0,
        "quoted_impact_bps": 1,
        "impact_bps": 1,
        "quoted_gas": 130_000,
        "gas": 125_000,
        "gas_bps": 2,
    }
    return Episode(**calm | fields)


def fill(folder, episodes, taught=5000):
    """Leave them all in LanceDB. The last few go the way that a router's do, and so make insights."""
    episodes = list(episodes)
    with closing(MemoryStore(folder, LearningSettings())) as store:
        if earlier := episodes[:-taught]:
            store.tend(time.time())
            for start in range(0, len(earlier), 10_000):
                store.archive.add(earlier[start : start + 10_000])
            with closing(sqlite3.connect(store.notes.path)) as db, db:
                rows = ((e.id, e.at, e.cell.market.key, e.size) for e in earlier)
                db.executemany("INSERT INTO episodes VALUES (?, ?, ?, ?, NULL)", rows)
        for each in episodes[-taught:]:
            store.add(each)
        while store.notes.backlog()[0]:
            store.tend(time.time() + 60)
