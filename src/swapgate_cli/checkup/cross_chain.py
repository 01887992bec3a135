"""Tells which cross-chain paths work between the configured chains, and what the others lack."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from itertools import permutations

from swapgate.core.chains import Chain
from swapgate.core.settings import Settings
from swapgate.nodes.evm import EvmNode
from swapgate_cli.checkup.findings import Finding, ok, warning
from swapgate_cli.checkup.paths import PathTrial, PathTrials
from swapgate_router.venues.cross_chain.records import IntentPath
from swapgate_signer.policy.model import Policy

_AT_ONCE = 4
"""Few enough that no request waits long for its service's rate limit."""


async def check_cross_chain(settings: Settings, policy: Policy | None) -> list[Finding]:
    pairs = [(a, b) for a, b in permutations(settings.chains.values(), 2) if a.testnet == b.testnet]
    if not pairs:
        if not settings.router.across_api_key and not settings.router.across_integrator_id:
            return []
        detail = "Across's key was not tried, since no two chains that it could join are configured."
        return [warning("across", detail, "Add the other chain to swapgate.toml and to the policy.")]
    async with AsyncExitStack() as opened:
        nodes = {name: await opened.enter_async_context(EvmNode(c)) for name, c in settings.chains.items()}
        trials, turn = PathTrials(settings.router, policy, nodes), asyncio.Semaphore(_AT_ONCE)
        opened.push_async_callback(trials.close)

        async def between(source: Chain, destination: Chain) -> tuple[str, dict[IntentPath, PathTrial]]:
            async with turn:
                return f"{source.name} to {destination.name}", await trials.between(source, destination)

        return _findings(dict(await asyncio.gather(*(between(*pair) for pair in pairs))))


def _findings(results: Mapping[str, Mapping[IntentPath, PathTrial]]) -> list[Finding]:
    """Directions that fare alike share a finding. A path that was left out matters only where none works."""
    alike: defaultdict[Finding, list[str]] = defaultdict(list)
    for way, trials in results.items():
        working = [path.option for path, trial in trials.items() if not trial.gaps]
        if working:
            alike[ok("paths", f"{', '.join(working)}.")].append(way)
        else:
            alike[warning("paths", "None works.", "Give one of the paths below what it lacks.")].append(way)
        for path, trial in trials.items():
            alike[_finding(path.option, trial, is_needed=not working)].append(way)
    checks = list(dict.fromkeys(each.check for each in alike))
    return [
        Finding(each.level, each.check, f"{_ways(ways, len(results))}: {each.detail}", each.fix)
        for each, ways in sorted(alike.items(), key=lambda item: checks.index(item[0].check))
    ]


def _finding(path: str, trial: PathTrial, is_needed: bool) -> Finding:
    if not trial.gaps:
        return ok(path, f"It works, and quotes {trial.quoted}.")
    details = " ".join(dict.fromkeys(gap.detail for gap in trial.gaps))
    fixes = " ".join(dict.fromkeys(gap.fix for gap in trial.gaps))
    quoted = f" Its service does quote {trial.quoted}." if trial.quoted else ""
    if is_needed or any(gap.broken for gap in trial.gaps):
        return warning(path, f"It does not work. {details}{quoted}", fixes)
    return Finding("ok", path, f"It is not set up. {details}{quoted}", fixes)


def _ways(ways: Sequence[str], total: int) -> str:
    return "Between all chains" if len(ways) == total > 2 else f"From {', and '.join(ways)}"
