"""Discovery's own metrics."""

from collections.abc import Iterable

from swapgate.runtime.metric_readings import Reading
from swapgate_discovery.hedera.network import HederaNetwork
from swapgate_discovery.network import EvmNetwork


async def read_metrics(networks: Iterable[EvmNetwork | HederaNetwork]) -> list[Reading]:
    mirrors = [network.mirror for network in networks]
    return [
        Reading(
            "swapgate_mirror_pools",
            "Pools that discovery holds.",
            ("chain",),
            {(each.chain.name,): len(each.snapshot.states) if each.snapshot else 0 for each in mirrors},
        ),
        Reading(
            "swapgate_mirror_stale",
            "1 while pools are in demand and cannot be kept current, so that quotes are refused.",
            ("chain",),
            {
                (each.chain.name,): bool(each.stale) and any(watcher.held for watcher in each.watchers)
                for each in mirrors
            },
        ),
    ]
