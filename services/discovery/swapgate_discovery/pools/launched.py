"""Asks launchpads for the V4 pools that they made for tokens."""

from collections.abc import Sequence

from swapgate.core.addresses import NATIVE, Address
from swapgate.nodes.evm import EvmNode
from swapgate.protocols import launchpads
from swapgate.protocols.pools import Pool
from swapgate_discovery.pools.pairs import keyed_pool, verified


async def launched_pools(node: EvmNode, tokens: Sequence[Address]) -> list[Pool]:
    """Clanker's take one more call. Only its price shows that a pool exists."""
    asked = [(token, read) for token in tokens for read in launchpads.pool_keys(token)]
    answers = await node.read_many([*(read for _, read in asked), *map(launchpads.clanker_locker, tokens)])
    keys, lockers = answers[: len(asked)], answers[len(asked) :]
    if locked := [
        (token, launchpads.clanker_pool_key(locker, token))
        for token, locker in zip(tokens, lockers, strict=True)
        if locker not in (None, NATIVE)
    ]:
        asked += locked
        keys += await node.read_many([read for _, read in locked])
    named = (keyed_pool(key) for (token, _), key in zip(asked, keys, strict=True) if key and token in key[:2])
    return [pool for pool in dict.fromkeys(named) if verified(node.chain, pool)]
