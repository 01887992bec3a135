"""An operator's filter, on the simulator's mirror nodes."""

import pytest
from pydantic import SecretStr

from swapgate.nodes.mirror_http import CallNotRun
from swapgate.nodes.mirror_node import MirrorNode
from swapgate.protocols import erc20
from swapgate_devnet.hedera.mirror import MirrorNodeStandIn
from tests.harness.hedera import hedera  # noqa: F401

CALL = "/api/v1/contracts/call"


async def test_reads_that_must_agree_move_together_to_a_mirror_node_that_runs_them(hedera):  # noqa: F811
    usdc, sauce = (erc20.DECIMALS.read(hedera.token(symbol).address) for symbol in ("USDC", "SAUCE"))
    first, second = hedera.mirror, MirrorNodeStandIn(hedera, hedera.consensus.book)
    first.reject(to=usdc.to)
    with second.serving():
        async with MirrorNode(hedera.chain, [SecretStr(first.url), SecretStr(second.url)]) as mirror:
            for _ in range(2):
                assert await mirror.from_head(lambda _: "", lambda one, _: one.read(usdc)) == 6
            assert await mirror.read(sauce) == 6
            assert (first.requests[CALL], second.requests[CALL]) == (2, 2)
            second.reject(to=usdc.to)
            with pytest.raises(CallNotRun, match="Too Many Requests, Invalid request"):
                await mirror.from_head(lambda _: "", lambda one, _: one.read(usdc))
            assert (first.requests[CALL], second.requests[CALL]) == (2, 3)
