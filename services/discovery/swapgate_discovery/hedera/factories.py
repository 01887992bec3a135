"""Which pools exist: all of V2's, by its factory's logs, and the V1 pairs that `getPair` has told of."""

import hashlib
import math
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import astuple

from swapgate.core.addresses import NATIVE, Address
from swapgate.core.errors import Code, SwapgateError
from swapgate.core.hedera import entity_at
from swapgate.nodes.concurrency import all_of
from swapgate.nodes.memo import Memo
from swapgate.nodes.mirror_node import MirrorNode
from swapgate.protocols import saucerswap, saucerswap_v1, v2_pair, v3_pool
from swapgate.protocols.abi import Function, Log, MalformedData
from swapgate.protocols.pools import V2_FEE, Pool
from swapgate_discovery.cache import Cache
from swapgate_discovery.hedera.calls import read_call
from swapgate_discovery.pools.pairs import Pair

_MOST_PAIRS_ASKED = 20_000
_RETRY_SECONDS = 10
_TICK_SPACING = Function("tickSpacing()", "int24")


class Factories:
    """The pools that SaucerSwap's two factories are known to have made, by the addresses that they give.

    `v2_pools` is oldest first. It `is_listed` once this process or an earlier one has read the logs.
    """

    def __init__(self, node: MirrorNode, cache: Cache) -> None:
        self._node = node
        self._chain = chain = node.chain
        self._cache = cache
        # A local network starts afresh under the same chain id, but seldom at the same URL.
        source = f"{chain.mirror_urls[0].get_secret_value()} {chain.factory} {chain.v1_factory}"
        self._prefix = f"saucerswap/made/{chain.chain_id}/{hashlib.sha256(source.encode()).hexdigest()}"
        self.v2_pools: dict[str, Pool] = {}
        self._failure: SwapgateError | None = None
        self.is_listed = self.is_whole = False
        self._by_pair: dict[Pair, dict[str, Pool]] = {}
        self._last_log_ns = 0
        self._listed_at = -math.inf
        self._asked_at: dict[Pair, float] = {}
        self._flights: Memo[None] = Memo()

    def of(self, pair: Pair) -> Collection[Pool]:
        return self._by_pair.get(pair, {}).values()

    @property
    def v2_pairs(self) -> list[Pair]:
        return [(pool.token0, pool.token1) for pool in self.v2_pools.values()]

    @property
    def v1_pairs(self) -> list[Pair]:
        return [pair for pair in self._by_pair if self._has_v1(pair)]

    @property
    def problem(self) -> SwapgateError | None:
        """Why V2's pools may be missing."""
        if self._failure:
            return SwapgateError(self._failure.code, f"V2's pools may be missing. {self._failure.message}")
        if self.is_listed and not self.is_whole:
            message = (
                f"V2's pools may be missing. The {self._chain.name} mirror node has no log of one between "
                "base tokens, so it may not keep old logs. Check the chain's mirror_urls and contracts."
            )
            return SwapgateError(Code.UPSTREAM_UNAVAILABLE, message)
        return None

    async def list_v2(self, since: float = -math.inf) -> None:
        """Read the factory's new logs, unless that was tried after the monotonic time `since`."""
        if not self.is_listed:
            since = max(since, time.monotonic() - _RETRY_SECONDS)
        if self._listed_at <= since:
            await self._flights.get("logs", self._list_v2)

    async def find(self, pairs: Iterable[Pair], since: float) -> dict[Pair, SwapgateError]:
        """Ask for the pools that logs do not tell of, unless that was done after `since`.

        Those are V1's pairs and, unless its list `is_whole`, V2's pools. Returns the failures.
        """
        failures: dict[Pair, SwapgateError] = {}

        async def find(pair: Pair) -> None:
            try:
                await self._flights.get(pair, lambda: self._find(pair))
            except SwapgateError as error:
                failures[pair] = error

        unknown = (pair for pair in pairs if not (self.is_whole and self._has_v1(pair)))
        await all_of(*(find(pair) for pair in unknown if self._asked_at.get(pair, -math.inf) <= since))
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
        if not self.is_listed and (note := await self._cache.note(key)):
            self._last_log_ns, self.is_listed = note.value["last_log_ns"], True
            for row in note.value["pools"]:
                self._add(Pool(*row))
            self.is_whole = note.value["is_whole"]
        try:
            # From the last log that was seen, not from the last look, so that a lagging answer loses nothing.
            logs = await self._node.logs(self._chain.contracts.factory, self._last_log_ns)
        except SwapgateError as error:
            self._failure, self._listed_at = error, time.monotonic()
            return
        for each in logs:
            self.take(each.log)
        # The pools between base tokens are among the oldest, which a node with a short history lacks.
        bases = {int(base.address, 16) for base in self._chain.base_tokens}
        made = (each.log.topics[1:3] for each in logs if v3_pool.CREATED.matches(each.log))
        self.is_whole |= len(bases) < 2 or any(
            bases.issuperset(map(int.from_bytes, tokens)) for tokens in made
        )
        self._failure, self._listed_at, self.is_listed = None, began, True
        if logs and logs[-1].consensus_ns > self._last_log_ns:
            self._last_log_ns = logs[-1].consensus_ns
            pools = [*map(astuple, self.v2_pools.values())]
            kept = {"last_log_ns": self._last_log_ns, "pools": pools, "is_whole": self.is_whole}
            await self._cache.put({key: kept})

    def _has_v1(self, pair: Pair) -> bool:
        return any(pool.version == 2 for pool in self.of(pair))

    async def _find(self, pair: Pair) -> None:
        if not self.is_whole:
            await all_of(*(self._find_v2(pair, fee) for fee in self._chain.fee_tiers))
        if factory := self._chain.v1_factory:
            await self._find_v1(factory, pair)
        if len(self._asked_at) >= _MOST_PAIRS_ASKED:
            self._asked_at.clear()
        self._asked_at[pair] = time.monotonic()

    async def _find_v2(self, pair: Pair, fee: int) -> None:
        address = await read_call(self._node, saucerswap.find_pool(self._chain.factory, *pair, fee))
        if address and address not in self.v2_pools:
            self._add(Pool(address, 3, *pair, fee, await read_call(self._node, _TICK_SPACING.read(address))))

    async def _find_v1(self, factory: Address, pair: Pair) -> None:
        key = f"{self._prefix}/v1/{pair[0]}/{pair[1]}"
        if note := await self._cache.note(key):
            address = Address(note.value)
        elif (address := await read_call(self._node, saucerswap_v1.GET_PAIR.read(factory, *pair))) == NATIVE:
            return
        else:
            await self._cache.put({key: address})
        self._add(Pool(address, 2, *pair, V2_FEE))
