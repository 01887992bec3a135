"""Surveys SaucerSwap's market from the pools' state, with what the API adds."""

import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from fractions import Fraction
from itertools import combinations, product

from swapgate.core.addresses import Address
from swapgate.core.errors import SwapgateError
from swapgate.core.hedera import long_zero
from swapgate.core.tokens import Token
from swapgate.nodes.concurrency import all_of
from swapgate.nodes.memo import Memo
from swapgate.nodes.mirror_node import MirrorNode
from swapgate.protocols.pools import Pool, PoolState, Reserves
from swapgate.protocols.tick_math import Q96
from swapgate_discovery.hedera.directory import HederaDirectory
from swapgate_discovery.hedera.factories import Factories
from swapgate_discovery.hedera.market import HederaMarket, HederaPool, pool_prices, unwrapped
from swapgate_discovery.hedera.pools_api import PoolsApi
from swapgate_discovery.hedera.tracker import PoolTracker
from swapgate_discovery.pools.pairs import Pair, pair_of, wrapped
from swapgate_discovery.pools.reading import has_price
from swapgate_discovery.tokens.index import TokenIndex

_POOLS_AT_ONCE = 8  # a quote waits for no more
_NEW_PAIR_SECONDS = 3600
_HOLDINGS_KEPT, _HOLDINGS_SECONDS = 4096, 3600


class HederaSurveyor:
    """Makes surveys of a Hedera network. `problem` says what the last one had to leave out.

    The tracker keeps the pools' prices, so a later survey reads only the balances of those that have changed.
    """

    def __init__(
        self,
        node: MirrorNode,
        factories: Factories,
        tracker: PoolTracker,
        directory: HederaDirectory,
        api: PoolsApi,
    ) -> None:
        self.problem: SwapgateError | None = None
        self._node = node
        self._chain = node.chain
        self._bases = [base.address for base in node.chain.base_tokens]
        self._factories = factories
        self._tracker = tracker
        self._directory = directory
        self._api = api
        self._holdings: Memo[tuple[int, int]] = Memo(_HOLDINGS_KEPT, _HOLDINGS_SECONDS)

    async def whole(self, index: TokenIndex) -> tuple[HederaMarket, None]:
        return await self._survey(None), None

    async def of(self, tokens: Iterable[Token]) -> HederaMarket:
        return await self._survey(list(tokens))

    async def _survey(self, wanted: Sequence[Token] | None) -> HederaMarket:
        chain, api = self._chain, self._api
        index = await self._directory.refreshed_index()
        tokens = index.tokens | {token.address: token for token in wanted or ()}
        known = {wrapped(chain, token) for token in tokens}
        own = {wrapped(chain, t.address) for t in (index.v2.tokens.values() if wanted is None else wanted)}
        pairs = {pair for pair in self._pairs(own) if known.issuperset(pair)}
        v1 = api.v1.last
        listed = {each.pair: each for each in (v1.pairs if v1 else ()) if known.issuperset(each.pair)}
        # A spent quota can leave V1's list weeks old, and a token that it lacks may have a pair by now.
        covered = {t for pair in listed for t in pair} if not api.v1.stale else set()
        to_ask = {pair for pair in pairs if not (v1 and covered.issuperset(pair))}
        failures: dict[Pair, SwapgateError] = {}
        pools = await self._read(pairs, to_ask, failures)
        listed |= {each.pair: each for each in pools if each.pool.version == 2}
        pools = [*(each for each in pools if each.pool.version != 2), *listed.values()]
        self.problem = None
        if error := next(iter(failures.values()), None):
            message = f"Some pools are missing or have older figures. {error.message}"
            self.problem = SwapgateError(error.code, message)
        prices = api.prices(stale=True) | pool_prices(chain, pools) | api.prices(stale=False)
        unread = {unwrapped(chain, token) for pair in failures for token in pair}
        return HederaMarket(chain, tokens, pools, prices, self._tracker.head.timestamp or None, unread)

    def _pairs(self, own: Collection[Address]) -> set[Pair]:
        """The tokens' V2 pools, their pairs with the base tokens, and what prices their counterparts."""
        pairs = {pair for pair in self._factories.v2_pairs if pair[0] in own or pair[1] in own}
        beside = set(own).difference(self._bases)
        near = {*own, *(token for pair in pairs if not beside.isdisjoint(pair) for token in pair)}
        more = (*combinations(self._bases, 2), *product(near, self._bases))
        return pairs | {pair_of(self._chain, a, b) for a, b in more if a != b}

    async def _read(
        self, pairs: Collection[Pair], to_ask: Collection[Pair], failures: dict[Pair, SwapgateError]
    ) -> list[HederaPool]:
        tracker, factories, is_current = self._tracker, self._factories, True
        try:
            async with tracker.lock:
                if time.monotonic() - tracker.advanced_at > self._chain.pools_cache_seconds:
                    await tracker.advance()
        except SwapgateError as error:
            is_current = False
            failures.update(dict.fromkeys(pairs, error))
        if is_current:
            since = time.monotonic() - _NEW_PAIR_SECONDS
            failures.update(await factories.find(to_ask if factories.is_whole else pairs, since))
        pools = [p for pair in sorted(pairs) for p in factories.of(pair) if p.version != 2 or pair in to_ask]

        async def described(pool: Pool, state: PoolState) -> HederaPool | None:
            try:
                return await self._described(state)
            except SwapgateError as error:
                failures[pool.token0, pool.token1] = error
                return None

        found: list[HederaPool | None] = []
        for start in range(0, len(pools), _POOLS_AT_ONCE):
            some, errors = pools[start : start + _POOLS_AT_ONCE], dict[str, SwapgateError]()
            if is_current:
                async with tracker.lock:
                    errors = await tracker.read(some, ticks=False)
            failures.update({(p.token0, p.token1): errors[p.id] for p in some if p.id in errors})
            states = [
                (pool, state) for pool in some if (state := tracker.state(pool.id)) and has_price(state)
            ]
            found += await all_of(*(described(*each) for each in states))
        return [*filter(None, found)]

    async def _described(self, state: PoolState) -> HederaPool:
        pool = state.pool
        if isinstance(state, Reserves):
            return HederaPool(
                pool, (state.reserve0, state.reserve1), Fraction(state.reserve1, state.reserve0)
            )

        async def holdings() -> tuple[int, int]:
            rows = await self._node.holdings(Address(pool.id))
            held: Mapping[Address, int] = {long_zero(row.token_id): row.balance for row in rows}
            return held.get(pool.token0, 0), held.get(pool.token1, 0)

        price = Fraction(state.sqrt_price_x96, Q96) ** 2 if state.liquidity else Fraction(0)
        return HederaPool(pool, await self._holdings.get((pool.id, state.block), holdings), price)
