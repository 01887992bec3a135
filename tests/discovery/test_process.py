"""What discovery's process loads."""

import re

from swapgate.v1.discovery_pb2 import ListPoolsRequest


def test_it_loads_neither_sqlalchemy_nor_alembic(start, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")  # each import, however late, then reaches the log
    with start() as stack:
        assert stack.discovery.ListPools(ListPoolsRequest(chain="devnet")).pools
        stack.stop("discovery")
        loaded = set(re.findall(r"import time:.*\| +(\w+)", stack.log("discovery")))
    assert "aiosqlite" in loaded
    assert not loaded & {"sqlalchemy", "alembic"}
