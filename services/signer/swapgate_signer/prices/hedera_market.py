"""HBAR's market: its SaucerSwap V2 pools with the stablecoins that the policy prices.

A mirror node may refuse to run the quoter, so each trial is worked out from the pool's state.
"""

import secrets
from dataclasses import replace
from fractions import Fraction
from typing import TYPE_CHECKING

from swapgate.core.addresses import NATIVE, Address
from swapgate.core.errors import SwapgateError
from swapgate.core.tokens import Token
from swapgate.nodes.concurrency import all_of
from swapgate.protocols import saucerswap
from swapgate.protocols.pools import Concentrated, Pool
from swapgate.protocols.swap_math import OutsideWindow, swap
from swapgate_signer.policy.model import ChainPolicy
from swapgate_signer.prices.hedera_pools import PoolReader
from swapgate_signer.prices.probes import PAST_TRIALS, PERIOD_SECONDS, PERIODS, PoolTrial
from swapgate_signer.prices.rates import Link
from swapgate_signer.prices.search import CHECK_USD, SEARCH_SECONDS, confirming_usd

if TYPE_CHECKING:
    from swapgate.nodes.mirror_node import MirrorNode
    from swapgate.nodes.mirror_records import Head

_TICKS_AT_ONCE = (1, 2, 3, 6, 12, 0)  # anyone can make a pool, so the reads that one can cause are bounded


class HbarMarket:
    """Tries HBAR's pools, and remembers them. A method that cannot read one raises SwapgateError.

    `dried` has the price of the last deep pool, once none is deep.
    """

    def __init__(self, mirror: "MirrorNode", policy: ChainPolicy) -> None:
        self._mirror = mirror
        self._reader = PoolReader(mirror)
        self._confirming_usd = confirming_usd(policy)
        priced = {address for address in policy.listings if not policy.is_unpriced(address)}
        self.stables = [b.token for b in mirror.chain.base_tokens if b.stable and b.address in priced]
        self.dried: dict[Address, Link] = {}
        self._pools: dict[Pool, Token] = {}
        self._deep: list[Pool] = []
        self._searched_at = 0.0

    async def spot(self, now: float) -> list[Link]:
        """The price of each pool that is deep now."""
        if abs(now - self._searched_at) > SEARCH_SECONDS:
            try:
                await self._search()
            except SwapgateError:
                if not self._pools:  # else the known ones still serve
                    raise
            self._searched_at = now
        tried = await all_of(*(self._try(pool, Fraction(CHECK_USD)) for pool in self._pools))
        deep = {trial.pool: link for trial, link in filter(None, tried) if link}
        self._deep = [*deep] or self._deep
        last = next((trial for trial, _ in filter(None, tried) if trial.pool in self._deep), None)
        self.dried = {NATIVE: last.at(Fraction(*last.amounts[::-1]))} if last and not deep else {}
        return [*deep.values()]

    async def lasting(self) -> dict[Pool, Link]:
        """The range of the last minutes, in each pool that is deep enough to confirm a move."""

        async def held(pool: Pool) -> Link | None:
            trial, link = await self._try(pool, self._confirming_usd) or (None, None)
            return trial.held(link, *await self._reader.calls([trial.history()])) if trial and link else None

        links = await all_of(*map(held, self._deep))
        return {pool: link for pool, link in zip(self._deep, links, strict=True) if link}

    async def was_deep(self, pool: Pool, now: int) -> bool:
        """At some moments of the last minutes too, which nobody can foresee."""

        async def at(moment: int) -> bool:
            block = await self._mirror.block_at(moment)
            tried = await self._try(pool, self._confirming_usd, block) if block else None
            return bool(tried and tried[1])

        ages = (1 + secrets.randbelow(PERIODS * PERIOD_SECONDS) for _ in range(PAST_TRIALS))
        return all(await all_of(*(at(now - age) for age in ages)))

    async def _search(self) -> None:
        chain = self._mirror.chain
        whbar = chain.wrapped_native.address
        stables = {(min(whbar, s.address), max(whbar, s.address)): s for s in self.stables}
        fees = [fee for fee in chain.fee_tiers if fee in saucerswap.TICK_SPACINGS]
        for pool in await self._reader.find([(*pair, fee) for pair in stables for fee in fees]):
            self._pools[pool] = stables[pool.token0, pool.token1]

    async def _try(
        self, pool: Pool, usd: Fraction, block: "Head | None" = None
    ) -> tuple[PoolTrial, Link | None] | None:
        """A trial at the pool's own price, with its result if the pool is deep. None if it has no price."""
        sqrt_price, tick, liquidity = await self._reader.spot(pool, block)
        if not sqrt_price:
            return None
        stable, hbar = self._pools[pool], self._mirror.chain.native
        price, units = Fraction(sqrt_price**2, 2**192), usd * 10**stable.decimals
        if stable.address == pool.token0:
            trial = PoolTrial(pool, (stable, hbar), (int(units), int(units * price)))
        else:
            trial = PoolTrial(pool, (hbar, stable), (int(units / price), int(units)))
        if not trial.fits():
            return None
        if not trial.is_filled_by(liquidity):
            return trial, None
        below = tick // pool.tick_spacing * pool.tick_spacing
        above = below + pool.tick_spacing
        state = Concentrated(pool, 0, sqrt_price, tick, liquidity, pool.fee, 0, (), below, above)
        sales = zip((True, False), trial.amounts, strict=True)
        return trial, trial.filled(*await all_of(*(self._output(state, *sale, block) for sale in sales)))

    async def _output(self, state: Concentrated, down: bool, amount: int, block: "Head | None") -> int:
        """What a sale would bring, or 0 if it goes too far. The ticks at the window's edges are unread."""
        step = -state.pool.tick_spacing if down else state.pool.tick_spacing
        for count in _TICKS_AT_ONCE:
            try:
                return swap(state, down, True, amount).amount_out
            except OutsideWindow:
                edge = state.window_lower if down else state.window_upper
            places = range(edge, edge + count * step, step)
            if (found := await self._reader.ticks(state.pool, places, block)) is None:
                break
            new = [(place, net, gross) for place, net, gross in found if gross]
            state = replace(
                state,
                ticks=tuple(sorted([*state.ticks, *new])),
                window_lower=min(state.window_lower, places.stop),
                window_upper=max(state.window_upper, places.stop),
            )
        return 0
