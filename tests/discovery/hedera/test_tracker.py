"""The tracker behind a mirror node whose logs are ahead of the head that it named."""

from types import SimpleNamespace

from swapgate.core.hedera import NANOS
from swapgate.nodes.mirror_http import CallNotRun
from swapgate.nodes.mirror_records import Head
from swapgate.protocols.pools import V2_FEE, Pool
from swapgate_discovery.hedera.tracker import PoolTracker

PAIR = Pool("0x" + "ab" * 20, 2, f"0x{1:040x}", f"0x{2:040x}", V2_FEE)
SWAPS = {11 * NANOS: 500, 12 * NANOS: 700}  # the reserve after each of the two in block 6


class AheadInItsLogs:
    chain = SimpleNamespace(name="hedera", max_mirror_lag_seconds=0)

    async def from_head(self, fault, work):
        return await work(self, Head(5, 10 * NANOS))

    async def events(self, topics, from_ns):
        log = SimpleNamespace(address=PAIR.id, block_number=6)
        return [SimpleNamespace(log=log, consensus_ns=at, place=(at, 0)) for at in SWAPS], False

    async def read(self, *terms):
        raise CallNotRun("hedera", "HTTP 503")

    async def storage(self, contract, slots, at_ns):
        reserve = SWAPS[max(at for at in SWAPS if at <= at_ns)]
        return dict.fromkeys(slots, 0) | {1: 1, 2: 2, 4: 1 << 224 | 1000 << 112 | reserve}


async def test_storage_is_read_after_the_last_log_of_a_block_that_only_logs_have_shown():
    tracker = PoolTracker(AheadInItsLogs(), SimpleNamespace(take=lambda log: None))
    for _ in range(2):  # the first look searches no logs
        await tracker.advance()
    assert not await tracker.read([PAIR], ticks=False)
    assert (tracker.head.number, tracker.state(PAIR.id).reserve0) == (6, 700)
