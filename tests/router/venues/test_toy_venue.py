"""A new venue gets the checks, the journal and request ids, with no edit to the router."""

import pytest

from swapgate.core.errors import Code, SwapgateError
from swapgate.v1 import wallet_pb2
from swapgate_router.api.records import operation_message
from swapgate_router.model.operation import State
from swapgate_router.pipeline.checks import CHECKS
from swapgate_router.pipeline.pipeline import WriteCall
from swapgate_router.router import open_router
from tests.harness.stack import Stack
from tests.harness.trading import balances
from tests.router.venues.toy_venue import ToyTerms, ToyVenue, play

WEI = 10**16


@pytest.fixture(scope="module")
def stack(devnet):
    with Stack(devnet, services=["discovery", "signer"]) as services:
        yield services


async def play_at_a_new_router(stack, request_id, wei):
    # Any message with a request id, a chain and a wallet stands in for the venue's own.
    request = wallet_pb2.ApproveTokenRequest(request_id=request_id, chain="devnet", amount=str(wei))
    async with open_router(stack.settings, toy=ToyVenue()) as router:
        return await play(router, request, WriteCall("", "", frozenset()))


async def test_it_trades_once_and_a_later_router_reads_its_terms_back(stack, devnet):
    (before,) = balances(devnet, "WETH")
    first = await play_at_a_new_router(stack, "once", WEI)
    assert (first.state, first.moved, first.checks_passed) == (State.SUCCESS, (WEI,), CHECKS)

    again = await play_at_a_new_router(stack, "once", WEI)
    assert (again.id, again.plan.terms) == (first.id, ToyTerms(WEI, b"\xff"))
    assert [step.name for step in operation_message(again).steps] == ["play"]
    assert balances(devnet, "WETH") == [before + WEI]


async def test_the_checks_refuse_what_the_wallet_cannot_pay(stack, devnet):
    devnet.rpc("anvil_setBalance", devnet.wallet, hex(WEI // 2))
    nonce = devnet.nonce(devnet.wallet)
    with pytest.raises(SwapgateError) as raised:
        await play_at_a_new_router(stack, "too-much", WEI)
    assert (raised.value.code, devnet.nonce(devnet.wallet)) == (Code.SAFETY_INSUFFICIENT_BALANCE, nonce)
