"""Finds a token's pools with middle tokens, and the ways from those to a built-in token."""

import asyncio
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from swapgate.core.addresses import Address
from swapgate.core.errors import Code, SwapgateError
from swapgate.core.settings import Settings
from swapgate.nodes.concurrency import all_of
from swapgate.nodes.evm import EvmNode
from swapgate.protocols.pools import Pool
from swapgate_cli.token_pools import TokenPool, existing_pools, find_pools
from swapgate_discovery.cache import open_cache
from swapgate_discovery.pools.known import KnownPools
from swapgate_discovery.pools.launched import launched_pools
from swapgate_discovery.pools.middles import MiddleTokens
from swapgate_discovery.pools.pairs import beside_bases
from swapgate_discovery.tokens.evm_directory import EvmDirectory
from swapgate_discovery.tokens.lists import open_lists
from swapgate_discovery.tokens.metadata import Erc20Metadata

_SEARCH_SECONDS = 60
_MOST_PARTNERS = 4


async def find_middle_pools(
    settings: Settings, node: EvmNode, token: Address, hooks: Collection[Address], likely: Iterable[Address]
) -> list[TokenPool]:
    """Deepest first. It runs discovery's own search, with the `likely` tokens before the listed ones."""
    chain = node.chain
    with TemporaryDirectory() as folder:
        async with open_cache(Path(folder, "cache.db")) as cache:
            lists = open_lists(settings, cache)
            own_lists = [lists[source] for source in chain.token_lists if source]
            directory = EvmDirectory(chain, own_lists, Erc20Metadata(node, cache))
            known, guesses = KnownPools(chain, cache), [*likely, *(await directory.index()).tokens]

            async def listed() -> list[Address]:
                return guesses

            search = MiddleTokens(node, known, cache, listed).search
            with suppress(TimeoutError):  # logs come last, and what was found before them stands
                async with asyncio.timeout(_SEARCH_SECONDS):
                    await search(token, (await node.header()).number, lambda _: None)
            return await _Ways(node, directory, hooks).through(token, await known.of_token(token), ())


class _Ways:
    """Leads pools on to a built-in token, by at most two middle tokens as discovery does."""

    def __init__(self, node: EvmNode, directory: EvmDirectory, hooks: Collection[Address]) -> None:
        self._node, self._directory, self._hooks = node, directory, hooks

    async def through(
        self, token: Address, pools: Sequence[Pool], passed: tuple[Address, ...]
    ) -> list[TokenPool]:
        chain = self._node.chain
        wanted = [pool for pool in pools if len(beside_bases(chain, (pool.token0, pool.token1))) == 2]
        found = await existing_pools(self._node, token, wanted)
        found.sort(key=lambda each: -each.own_depth)
        partners = [a for a in dict.fromkeys(each.other.address for each in found) if a not in passed]
        partners = partners[:_MOST_PARTNERS]
        ways = await all_of(*(self._way_to(partner, (*passed, token)) for partner in partners))
        led = []
        for partner, way in zip(partners, ways, strict=True):
            if way:
                try:
                    other = await self._directory.token(partner)
                except SwapgateError as error:
                    if error.code is not Code.TOKEN_NOT_FOUND:
                        raise
                else:
                    led += [replace(p, other=other, via=way) for p in found if p.other.address == partner]
        return sorted(led, key=lambda each: -each.own_depth)

    async def _way_to(self, middle: Address, passed: tuple[Address, ...]) -> TokenPool | None:
        pools, _ = await find_pools(self._node, middle, self._hooks, ())
        if not pools and len(passed) == 1:
            pools = await self.through(middle, await launched_pools(self._node, [middle]), passed)
        return max(pools, key=lambda p: (not p.unlisted_hook(self._hooks), p.own_depth), default=None)
