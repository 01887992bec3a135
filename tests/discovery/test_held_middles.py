"""Anyone can give a token new partners, so what a stream holds for one pair is bounded."""

from itertools import count
from unittest.mock import AsyncMock, Mock

from swapgate.core.tokens import Token
from swapgate.v1.mirror_pb2 import ReadPair, WatchPoolsResponse
from swapgate_discovery.mirror.stream import PoolStream


async def test_a_held_pair_stops_gaining_middle_tokens(devnet):
    addresses = (f"0x{number:040x}" for number in count(1))
    pair = next(addresses), next(addresses)
    mirror = Mock(chain=devnet.chain, load=AsyncMock(return_value=[]))
    mirror.middles_of = AsyncMock(side_effect=lambda _: [next(addresses) for _ in range(5)])
    directory = Mock(token=AsyncMock(side_effect=lambda address: Token(address, "NEW", 18)))
    stream, held = PoolStream(mirror, directory), []
    for _ in range(4):
        await stream._hold(pair, answer := WatchPoolsResponse(), ReadPair())
        held.append(len(answer.middle_tokens))
    assert held == [5, 10, 12, 12]
