"""Which pools exist: all of V2's, by its factory's logs, and the V1 pairs that `getPair` has told of."""

import hashlib
import math
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import astuple

from swapgate.core.addresses import NATIVE, Address
from swapgate.core.errors import SwapgateError
from swapgate.core.hedera import entity_at
from swapgate.nodes.concurrency import all_of
from swapgate.nodes.memo import Memo
from swapgate.nodes.mirror_node import MirrorNode
from swapgate.protocols import saucerswap_v1, v2_pair, v3_pool
from swapgate.protocols.abi import Log, MalformedData
from swapgate.protocols.pools import V2_FEE, Pool
from swapgate_discovery.cache import Cache
from swapgate_discovery.hedera.calls import read_call
from swapgate_discovery.pools.pairs import Pair

_MOST_PAIRS_ASKED = 20_000


class Factories:
    """The pools that SaucerSwap's two factories are known to have made, by the addresses that they give.

    `v2_pools` is oldest first. `failure` says why it could not be brought up to date the last time.
    """

    def __init__(self, node: MirrorNode, cache: Cache) -> None:
        self._node = node
        self._chain = chain = node.chain
        self._cache = cache
        # A local network starts afresh under the same chain id, but seldom at the same URL.
        source = f"{chain.mirror_urls[0].get_secret_value()} {chain.factory} {chain.v1_factory}"
        self._prefix = f"saucerswap/made/{chain.chain_id}/{hashlib.sha256(source.encode()).hexdigest()}"
        self.v2_pools: dict[str, Pool] = {}
        self.failure: SwapgateError | None = None
        self._is_listed = False
        self._by_pair: dict[Pair, dict[str, Pool]] = {}
        self._last_log_ns = 0
        self._listed_at = -math.inf
        self._lacked_at: dict[Pair, float] = {}
        self._flights: Memo[None] = Memo()

    def of(self, pair: Pair) -> Collection[Pool]:
        return self._by_pair.get(pair, {}).values()

    @property
    def is_listed(self) -> bool:
        """Whether V2's pools have ever been read, by this process or an earlier one."""
        return self._is_listed

    async def list_v2(self, since: float = -math.inf) -> None:
        """Read the factory's new logs, unless that was tried after the monotonic time `since`.

        It raises only while there is no list at all.
        """
        if not self._is_listed or self._listed_at < since:
            await self._flights.get("v2", self._list_v2)

    async def find_v1(self, pairs: Iterable[Pair], since: float) -> dict[Pair, SwapgateError]:
        """Ask for the pairs that were not found lacking after `since`. Returns those that failed."""
        failures: dict[Pair, SwapgateError] = {}

        async def find(pair: Pair) -> None:
            try:
                await self._flights.get(pair, lambda: self._find_v1(pair))
            except SwapgateError as error:
                failures[pair] = error

        if self._chain.v1_factory:
            unknown = (pair for pair in pairs if not any(pool.version == 2 for pool in self.of(pair)))
            await all_of(*(find(p) for p in unknown if self._lacked_at.get(p, -math.inf) <= since))
        return failures

    def take(self, log: Log) -> None:
        """Any contract's log. Only a factory's tells of a pool."""
        with suppress(MalformedData):
            if log.address == self._chain.factory and v3_pool.CREATED.matches(log):
                self._add(v3_pool.created(log))
            elif log.address == self._chain.v1_factory and v2_pair.CREATED.matches(log):
                self._add(v2_pair.created(log))

    def _add(self, pool: Pool) -> None:
        if entity_at(pool.token0) and entity_at(pool.token1):
            self._by_pair.setdefault((pool.token0, pool.token1), {})[pool.id] = pool
            if pool.version == 3:
                self.v2_pools[pool.id] = pool

    async def _list_v2(self) -> None:
        began, key = time.monotonic(), f"{self._prefix}/v2"
        if not self._is_listed and (note := await self._cache.note(key)):
            self._last_log_ns, self._is_listed = note.value["last_log_ns"], True
            for row in note.value["pools"]:
                self._add(Pool(*row))
        try:
            # From the last log that was seen, not from the last look, so that a lagging answer loses nothing.
            logs = await self._node.logs(self._chain.contracts.factory, self._last_log_ns)
        except SwapgateError as error:
            self.failure, self._listed_at = error, time.monotonic()
            if self._is_listed:
                return
            raise
        for each in logs:
            self.take(each.log)
        self.failure, self._listed_at, self._is_listed = None, began, True
        if logs and logs[-1].consensus_ns > self._last_log_ns:
            self._last_log_ns = logs[-1].consensus_ns
            pools = [*map(astuple, self.v2_pools.values())]
            await self._cache.put({key: {"last_log_ns": self._last_log_ns, "pools": pools}})

    async def _find_v1(self, pair: Pair) -> None:
        key, factory = f"{self._prefix}/v1/{pair[0]}/{pair[1]}", self._chain.v1_factory
        assert factory
        if note := await self._cache.note(key):
            address = Address(note.value)
        elif (address := await read_call(self._node, saucerswap_v1.GET_PAIR.read(factory, *pair))) != NATIVE:
            await self._cache.put({key: address})
        else:
            if len(self._lacked_at) >= _MOST_PAIRS_ASKED:
                self._lacked_at.clear()
            self._lacked_at[pair] = time.monotonic()
            return
        self._add(Pool(address, 2, *pair, V2_FEE))
