"""Checks what a Hedera network is reached through: mirror nodes, consensus nodes and SaucerSwap's API."""

import asyncio
import tempfile
import time
from contextlib import closing
from pathlib import Path

from pydantic import SecretStr

from swapgate.core.errors import Code, SwapgateError
from swapgate.core.hedera_chains import HederaChain
from swapgate.nodes.hedera.consensus import Consensus
from swapgate.nodes.mirror_http import CallNotRun
from swapgate.nodes.mirror_node import MirrorNode
from swapgate.nodes.mirror_records import Head
from swapgate_cli.checkup.findings import Finding, ok, problem, warning
from swapgate_discovery.cache import open_cache
from swapgate_discovery.hedera.pools_api import PoolsApi

_CLOCK_SLACK_SECONDS = 60
_API = "SaucerSwap's API"


def mirror_fix(error: SwapgateError) -> str:
    """A filter and throttling are both HTTP 429, and only one of them passes."""
    if isinstance(error, CallNotRun):
        if "filters" in error.reason:
            return "A filter stays until its operator lifts it. Add another provider to mirror_urls."
        return "Try again later, or add another provider's mirror node to mirror_urls."
    if "HTTP 429" in error.message:
        return "The mirror node is throttling. Try again in a minute, or use one with higher limits."
    return "Run `swapgate doctor` again, or use another mirror node."


async def identified(chain: HederaChain, url: SecretStr) -> Head:
    """A mirror node does not tell its network, so it is known by having this one's WHBAR token."""
    wrapped = chain.base_tokens[0]
    async with MirrorNode(chain, [url]) as mirror:
        head, found = await mirror.head(), await mirror.token(wrapped.id)
    if found is None or found.token.decimals != wrapped.decimals:
        message = f"A mirror node of {chain.name} has no WHBAR at {wrapped.id}, so it serves another network."
        raise SwapgateError(Code.UPSTREAM_UNAVAILABLE, message)
    return head


async def check_mirror(chain: HederaChain, key: str, url: SecretStr) -> Finding:
    try:
        head = await identified(chain, url)
    except SwapgateError as error:
        return problem(key, error.message, f"Set it to the REST API of a mirror node of {chain.name}.")
    lag = int(time.time()) - head.timestamp
    if lag < -_CLOCK_SLACK_SECONDS:
        detail = f"It is {-lag} s ahead of this machine's clock, so transactions would expire early."
        return problem(key, detail, "Set this machine's clock.")
    if 0 < chain.max_mirror_lag_seconds < lag:
        fix = "Let it catch up, use another mirror node, or set this machine's clock."
        return problem(key, f"Its latest block, {head.number}, is {lag} s old.", fix)
    return ok(key, f"Its latest block is {head.number}, {max(lag, 0)} s old.")


async def check_consensus(mirror: MirrorNode) -> list[Finding]:
    """Every configured node is asked, or a transaction's worth of the address book."""
    chain, check = mirror.chain, "consensus nodes"
    consensus = Consensus(chain, mirror)
    try:
        try:
            await consensus.load()
        except SwapgateError as error:
            return [problem("sdk", error.message, "Install what it needs, or remove the setting.")]
        nodes = tuple(chain.consensus_nodes) or await consensus.choose_nodes()
        answers = await asyncio.gather(*map(consensus.answers, nodes))
    finally:
        await consensus.close()
    loaded = ok("sdk", f"The {chain.sdk} SDK loads.")
    if not (silent := [node for node, answered in zip(nodes, answers, strict=True) if not answered]):
        return [loaded, ok(check, f"{', '.join(nodes)} answered.")]
    fix = f"Let this machine out on ports 50211 and 50212, or correct chains.{chain.name}.consensus_nodes."
    level = warning if any(answers) else problem
    return [loaded, level(check, f"No answer came from {', '.join(silent)}.", fix)]


async def check_pools_api(chain: HederaChain) -> Finding:
    """It costs one request of the month's quota."""
    if not (chain.saucerswap_api_url and chain.saucerswap_api_key):
        return ok(_API, "It has no key or URL, and needs none. Tokens that are only on V1 go by their id.")
    # An empty cache, so that an old copy cannot hide a key that has stopped working.
    with tempfile.TemporaryDirectory() as folder:
        async with open_cache(Path(folder) / "cache.db") as cache:
            with closing(PoolsApi(chain, cache)) as api:
                await api.v2.refresh()
    if api.v2.problem:
        return warning(_API, api.v2.problem.message, "Check the key, or try again later.")
    return ok(_API, "It takes the key, and lists the pools.")
