"""Quotes a purchase on each of SaucerSwap's venues as discovery would, and has a mirror node simulate it."""

import math
import tempfile
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from swapgate.core.addresses import Address
from swapgate.core.amounts import format_amount
from swapgate.core.errors import SwapgateError
from swapgate.core.hedera import HBAR_DECIMALS
from swapgate.core.hedera_chains import HederaChain
from swapgate.core.tokens import Token
from swapgate.nodes.mirror_http import CallNotRun, MirrorRefusal
from swapgate.nodes.mirror_node import MirrorNode
from swapgate.nodes.mirror_records import Head
from swapgate.protocols import saucerswap, saucerswap_v1, swap_math, v3_pool
from swapgate.protocols.abi import Call, MalformedData
from swapgate.protocols.pools import Pool, Reserves
from swapgate_cli.checkup.findings import Finding, ok, problem, warning
from swapgate_cli.checkup.hedera_endpoints import mirror_fix
from swapgate_discovery.cache import open_cache
from swapgate_discovery.hedera.factories import Factories
from swapgate_discovery.hedera.reading import StateReader
from swapgate_discovery.pools import windows
from swapgate_discovery.pools.reading import has_price

TRIAL_TINYBARS: int = 10**HBAR_DECIMALS

_VENUES = {3: "V2", 2: "V1"}  # a pool's version names its maths
_REACH_TICKS = 2000
_GAS = 1_000_000
_DEADLINE_SECONDS = 600
_MOST_DRIFT_PERCENT = 1  # the market may move between the quote and the simulation


class _Purchase(NamedTuple):
    """What the trial's HBAR buys on one pool."""

    pool: Pool
    token: Token
    units: int


async def check_trade(mirror: MirrorNode, payer: Address | None) -> list[Finding]:
    """`payer` is an account that holds the trial's HBAR. Nothing is signed or sent."""
    chain, findings = mirror.chain, []
    tokens = [base.token for base in chain.base_tokens[1:]]
    # An empty cache, so that an old list of pools cannot hide a mirror node that has stopped serving it.
    with tempfile.TemporaryDirectory() as folder:
        async with open_cache(Path(folder) / "cache.db") as cache:
            factories = Factories(mirror, cache)
            await factories.list_v2()
            if error := factories.problem:
                findings.append(warning("pool list", error.message, mirror_fix(error)))
            failures = await factories.find([_pair(chain, token) for token in tokens], math.inf)
    pools = {token: factories.of(_pair(chain, token)) for token in tokens}
    head, purchases = await mirror.head(), []
    for version in _VENUES if chain.v1_factory and chain.v1_router else (3,):
        check, level = f"quote on {_VENUES[version]}", problem if version == 3 else warning
        try:
            purchase = await _first_purchase(mirror, head, pools, version)
            if failures and not purchase:
                raise next(iter(failures.values()))
        except SwapgateError as error:
            findings.append(level(check, error.message, mirror_fix(error)))
            continue
        if purchase:
            purchases.append(purchase)
            bought = format_amount(purchase.units, purchase.token)
            findings.append(ok(check, f"1 HBAR buys {bought}, by its pools' state at block {head.number}."))
        else:
            fix = f"Name a token that has a pool with HBAR in chains.{chain.name}.base_tokens."
            findings.append(warning(check, "No base token can be bought for 1 HBAR there.", fix))
    findings += await _log_search(mirror, head)
    if payer:
        return findings + [await _simulate(mirror, each, payer, pools[each.token]) for each in purchases]
    detail = "No swap was simulated, since no key is linked to an account that holds 1 HBAR."
    return [*findings, warning("simulation", detail, "Link and fund one, then run `swapgate doctor` again.")]


def _pair(chain: HederaChain, token: Token) -> tuple[Address, Address]:
    first, second = sorted((chain.wrapped_native.address, token.address))
    return first, second


async def _first_purchase(
    mirror: MirrorNode, head: Head, pools: dict[Token, Collection[Pool]], version: int
) -> _Purchase | None:
    """On the best pool of the first token that the venue sells."""
    reader, hbar = StateReader(mirror), mirror.chain.wrapped_native.address
    for token, its_pools in pools.items():
        offers = [
            _Purchase(pool, token, await _output(reader, head, pool, pool.token0 == hbar))
            for pool in its_pools
            if pool.version == version
        ]
        if (best := max(offers, key=lambda offer: offer.units, default=None)) and best.units:
            return best
    return None


async def _output(reader: StateReader, head: Head, pool: Pool, zero_for_one: bool) -> int:
    """Nothing where the pool cannot take the whole input near its price."""
    state, _ = await reader.spot(pool, head)
    if isinstance(state, Reserves):
        sold, bought = (state.reserve0, state.reserve1)[:: 1 if zero_for_one else -1]
        return swap_math.v2_output_rounded_down(TRIAL_TINYBARS, sold, bought)
    if has_price(state):
        words = windows.covering(pool, state.tick - _REACH_TICKS, state.tick + _REACH_TICKS)
        with suppress(swap_math.OutsideWindow):
            done = swap_math.swap(
                await reader.with_ticks(state, words, head), zero_for_one, True, TRIAL_TINYBARS
            )
            return done.amount_out if done.amount_in == TRIAL_TINYBARS else 0
    return 0


async def _log_search(mirror: MirrorNode, head: Head) -> list[Finding]:
    try:
        await mirror.events([v3_pool.SWAPPED.topic], head.consensus_ns)
    except SwapgateError as error:
        detail = f"Logs cannot be searched, so every quote will read its pools again. {error.message}"
        return [warning("logs", detail, mirror_fix(error))]
    return []


async def _simulate(
    mirror: MirrorNode, purchase: _Purchase, payer: Address, pools: Iterable[Pool]
) -> Finding:
    """Another pool of the token is paid, since a new account has not associated it."""
    chain, check = mirror.chain, f"simulation on {_VENUES[purchase.pool.version]}"
    recipient = next((Address(pool.id) for pool in pools if pool != purchase.pool), payer)
    on_v1, fix = (
        purchase.pool.version == 2,
        f"Check chains.{chain.name}.contracts, or try another mirror node.",
    )
    try:
        result = await mirror.call(_call(chain, purchase, recipient), payer, gas=_GAS)
        paid = saucerswap_v1.swap_amounts(result)[1] if on_v1 else saucerswap.returned_amount(result)
    except MalformedData:
        return problem(check, "The router's answer holds no amount.", fix)
    except CallNotRun as error:
        detail = f"Swaps will be checked against pool state only, and not simulated ({error.reason})."
        return warning(check, detail, mirror_fix(error))
    except SwapgateError as error:
        if not (isinstance(error, MirrorRefusal) and error.call_failed):
            return problem(check, error.message, mirror_fix(error))
        if recipient == payer and "TOKEN_NOT_ASSOCIATED_TO_ACCOUNT" in error.statuses:
            return ok(
                check, f"It ran up to paying out {purchase.token.symbol}, which a swap associates first."
            )
        return problem(check, f"A swap of 1 HBAR for {purchase.token.symbol} failed: {error.reason}.", fix)
    shown = f"A simulated swap of 1 HBAR paid {format_amount(paid, purchase.token)}"
    if abs(paid - purchase.units) * 100 > purchase.units * _MOST_DRIFT_PERCENT:
        return problem(
            check, f"{shown}, not the quoted {format_amount(purchase.units, purchase.token)}.", fix
        )
    return ok(check, f"{shown}, {'as quoted' if paid == purchase.units else 'within 1% of the quote'}.")


def _call(chain: HederaChain, purchase: _Purchase, recipient: Address) -> Call:
    tokens = (chain.wrapped_native.address, purchase.token.address)
    terms = (True, TRIAL_TINYBARS, 1, recipient, int(time.time()) + _DEADLINE_SECONDS)
    if purchase.pool.version == 2:
        assert chain.v1_router
        return saucerswap_v1.swap_call(chain.v1_router, saucerswap_v1.Swap(tokens, *terms, hbar_in=True))
    path = saucerswap.Path(tokens, (purchase.pool.fee,))
    return saucerswap.swap_call(chain.router, saucerswap.Swap(path, *terms, hbar_in=True))
