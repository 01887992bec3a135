"""An endpoint that answers, but has stopped following the chain."""

import time
from dataclasses import replace

import pytest

from swapgate.v1.discovery_pb2 import ListChainsRequest
from swapgate_devnet.provider import FREE_TIER, start_provider
from tests.harness.market_moves import move_market
from tests.harness.stack import Stack, refused, wait_for
from tests.harness.trading import quote, status, swap

SEND = "eth_sendRawTransaction"


@pytest.mark.long
def test_all_three_services_leave_a_stuck_endpoint_and_nothing_is_sent_without_a_sound_one(devnet):
    stuck = replace(FREE_TIER, stuck=True)
    with (
        start_provider(devnet.rpc_url, stuck, seed=1) as first,
        start_provider(devnet.rpc_url, stuck, seed=2) as second,
    ):
        stopped_at = time.time()
        with Stack(devnet, providers=[first, second]) as stack:
            # So far that the signer, at the old price, would refuse the swap as a loss.
            move_market(devnet, "WETH", 0.85)
            devnet.set_feed(devnet.chain.native_usd_feed, 2550 * 10**8)
            moved_in = devnet.block_number()
            wait_for(lambda: time.time() > stopped_at + 14)

            for call in (quote, swap):
                with refused("STALE_MARKET_DATA"):
                    call(stack, "1", "ETH", "USDC")
            assert not stack.discovery.ListChains(ListChainsRequest()).chains[0].healthy
            assert SEND not in {request.method for request in first.requests + second.requests}

            second.set(stuck=False)
            assert quote(stack, "1", "ETH", "USDC").block_number >= moved_in
            assert status(swap(stack, "1", "ETH", "USDC")) == "SUCCESS"
            assert SEND not in {request.method for request in first.requests}
            assert all("its latest block" in stack.log(name) for name in ("discovery", "router", "signer"))
