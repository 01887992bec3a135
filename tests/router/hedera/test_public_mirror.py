"""Ordinary swaps under `init`'s policy, behind a mirror node that limits requests and turns calls down."""

import asyncio
import math
import threading
import time
from collections import deque

import pytest

from swapgate.nodes.mirror_node import MirrorNode
from swapgate.v1 import signer_admin_pb2 as admin_pb
from swapgate_cli.first_files import policy_text
from swapgate_cli.price_proposals import propose_chain
from tests.harness.commands import invoke
from tests.harness.hedera import HederaStack, hedera  # noqa: F401


def limit_rate(mirror, most=50):
    """For all services together, as the public mirror node does for one address."""
    served, lock = deque([-math.inf] * most, most), threading.Lock()

    def hook(request):
        with lock:
            if time.monotonic() - served[0] < 1:
                return mirror.error(429, "Too Many Requests")
            served.append(time.monotonic())
        return None

    mirror.hooks.append(hook)


@pytest.mark.parametrize("fault", ["rate 5% off", "every call filtered"])
def test_a_purchase_and_a_sale_go_through(hedera, fault):  # noqa: F811
    async def propose():
        async with MirrorNode(hedera.chain) as mirror:
            return await propose_chain(mirror)

    hedera.recover()
    hedera.cents_per_hbar = 10
    text = policy_text([(hedera.chain, asyncio.run(propose()))], ())
    with HederaStack(hedera, chain={"saucerswap_api_key": None, "poll_seconds": None}) as stack:
        (stack.home / "policy.toml").write_text(text)
        stack.admin.ReloadPolicy(admin_pb.ReloadPolicyRequest())
        limit_rate(hedera.mirror)
        if fault == "rate 5% off":
            hedera.cents_per_hbar = 10.5
        else:
            hedera.mirror.reject()
        before = hedera.balance("USDC", hedera.wallet)
        shown = invoke(stack.home, "swap", "100", "HBAR", "USDC")
        assert ("Not simulated" in shown) == (fault != "rate 5% off")
        invoke(stack.home, "swap", "5", "USDC", "HBAR")
        assert hedera.balance("USDC", hedera.wallet) - before == pytest.approx(5 * 10**6, rel=0.02)
