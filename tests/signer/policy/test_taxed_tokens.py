"""A token with `tax_bps`: the shapes that may carry it, its loss limit, and what its trades are charged."""

from decimal import Decimal

import pytest

from swapgate.core.addresses import checksummed
from swapgate.protocols.pool_ids import v2_pair
from swapgate.protocols.universal_router import (
    ROUTER,
    SENDER,
    WHOLE_BALANCE,
    Sweep,
    Unwrap,
    V2Swap,
    V3Swap,
    V4Swap,
)
from swapgate.protocols.v4_actions import Settle, Take, TakeAll
from swapgate.v1 import signer_pb2 as pb
from tests.harness.judging import accepted, refusal
from tests.harness.router_calls import CHAIN, DEEP, HIGH, LOW, ROGUE, UNIT, WETH, router_call, v4_swap
from tests.harness.signer_orders import make_order, order_request
from tests.harness.traps import Trap

TAXED = {"taxes": {HIGH: 1000}}
IN, OUT = 100 * UNIT, 86 * UNIT
FINAL = 64


def v2(*path, amount=IN, least=OUT, to=SENDER, from_wallet=True):
    return V2Swap(True, to, amount, least, path, from_wallet)


def v3(*path, amount=IN, least=OUT, to=SENDER):
    return V3Swap(True, to, amount, least, path, (DEEP,), True)


def v4(sold, bought, take):
    return V4Swap((Settle(sold, IN, True), v4_swap(True, (sold, bought), (DEEP,), 0, OUT), take))


@pytest.mark.parametrize(
    "commands",
    [
        [v2(HIGH, LOW)],
        [v2(HIGH, WETH, LOW)],
        [v2(HIGH, WETH, least=0, to=ROUTER), Unwrap(SENDER, OUT)],
        [v4(HIGH, LOW, Take(LOW, SENDER, 0))],
        [v2(LOW, HIGH)],
        [v2(LOW, HIGH), Sweep(HIGH, SENDER, 0)],
        [v2(LOW, *middle, HIGH, amount=IN // 2, least=OUT // 2) for middle in ((), (WETH,))],
        [v3(LOW, ROGUE, least=0, to=ROUTER), v2(ROGUE, HIGH, amount=WHOLE_BALANCE, from_wallet=False)],
        [
            v3(LOW, WETH, least=0, to=v2_pair(CHAIN.contracts.v2_factory, WETH, HIGH)),
            v2(WETH, HIGH, amount=0, from_wallet=False),
        ],
    ],
)
def test_the_shapes_that_carry_a_tax_may_lose_it(commands):
    assert accepted(router_call(*commands), **TAXED)
    assert "LOSS_LIMIT" in refusal(router_call(*commands))


@pytest.mark.parametrize(
    "commands",
    [
        [v3(LOW, HIGH, least=IN)],
        [V3Swap(False, SENDER, IN, IN, (LOW, HIGH), (DEEP,), True)],
        [v2(LOW, HIGH, least=0, to=ROUTER), Sweep(HIGH, SENDER, IN)],
        [v4(LOW, HIGH, TakeAll(HIGH, IN))],
        [v2(LOW, HIGH, least=IN), v3(LOW, HIGH, least=IN)],
    ],
)
def test_a_minimum_on_what_was_sent_is_refused(commands):
    assert accepted(router_call(*commands))
    assert "has a transfer tax and could arrive short" in refusal(router_call(*commands), **TAXED)


@pytest.mark.parametrize(("path", "least"), [((HIGH, LOW), 85 * UNIT), ((LOW, HIGH), 855 * UNIT // 10)])
def test_the_loss_limit_grows_by_the_tax_and_no_more(path, least):
    assert accepted(router_call(v2(*path, least=least)), **TAXED)
    assert "500, beside a tax of" in refusal(router_call(v2(*path, least=least - 1)), **TAXED)


@pytest.mark.parametrize("path", [(HIGH, LOW), (LOW, HIGH)])
def test_dust_of_a_taxed_token_loosens_no_other_trade(path):
    call = router_call(v2(LOW, WETH, least=94 * UNIT), v2(*path, amount=1000, least=900))
    assert "LOSS_LIMIT" in refusal(call, **TAXED)


def allow(desk, token, price):
    desk.set_policy(allow={token: price}, chain={"tokens": {checksummed(token.address): {"tax_bps": 500}}})


def trade(desk, sold, amount, bought, least):
    path = desk.token(sold).address, desk.token(bought).address
    return desk.execute(v2(*path, amount=desk.units(amount, sold), least=desk.units(least, bought)))


def test_an_order_does_not_buy_a_taxed_token(desk):
    usdc, dai = desk.token("USDC").address, desk.token("DAI").address
    outputs = [(dai, IN, desk.wallet)]
    order = make_order(
        "dutch", desk.devnet.chain, desk.wallet, usdc, 10**8, outputs, deadline=desk.now() + 60
    )
    request = order_request(order, desk.devnet.chain_id)
    assert desk.check(request).allowed
    allow(desk, desk.token("DAI"), {"source": "fixed", "usd": 1})
    assert "transfer tax" in desk.refuses("SAFETY_PAYLOAD_NOT_ALLOWED", request).message


@pytest.mark.parametrize("logs_the_tax", [True, False])
def test_the_tax_stays_charged_once_the_block_is_final(desk, devnet, logs_the_tax):
    if logs_the_tax:
        token = devnet.deploy_token("LOGGED", tax_bps=500)
        devnet.create_pool(2, token, 10**24, desk.token("USDC"), 10**12)
    else:
        (trap := Trap(devnet, "QUIET", 2)).arm(500, 500)
        token = trap.token
    devnet.follow_wall_clock()
    allow(desk, token, {"source": "fixed", "usd": 1})
    desk.grant_standing_allowance("USDC", token)

    def settled_loss(request):
        before = desk.used()["day_loss_usd"]
        assert desk.send(request)["status"] == "0x1"
        devnet.mine(FINAL)
        desk.signer.GetBudget(pb.GetBudgetRequest(chain_id=devnet.chain_id, settle=True))
        return desk.used()["day_loss_usd"] - before

    assert settled_loss(trade(desk, "USDC", 100, token, 94)) == 6
    before = devnet.balance(desk.token("USDC"), desk.wallet)
    loss = settled_loss(trade(desk, token, 90, "USDC", 83))
    received = Decimal(devnet.balance(desk.token("USDC"), desk.wallet) - before) / 10**6
    assert loss == 90 - received > Decimal("4.5")


def test_the_tax_on_a_sale_of_an_unpriced_token_frees_nothing_for_sale(desk, devnet):
    (trap := Trap(devnet, "QUIET", 2)).arm(500, 500)
    devnet.follow_wall_clock()
    allow(desk, trap.token, {"source": "unpriced"})
    desk.grant_standing_allowance("USDC", trap.token)
    assert desk.send(trade(desk, "USDC", 100, trap.token, 94))["status"] == "0x1"
    assert desk.send(trade(desk, trap.token, 94, "USDC", 80))["status"] == "0x1"
    desk.refuses("SAFETY_SPENDING_LIMIT_EXCEEDED", trade(desk, trap.token, 1, "USDC", "0.5"))
    desk.sign(trade(desk, trap.token, "0.5", "USDC", "0.1"))
