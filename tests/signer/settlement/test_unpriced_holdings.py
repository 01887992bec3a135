"""Unpriced tokens. The wallet starts with a million NORET, which the signer did not buy."""

import pytest

from swapgate.v1.signer_admin_pb2 import ApproveRequest
from tests.harness.proxy import FaultProxy, Result
from tests.harness.signer_desk import DAY, GWEI, Desk

SPENDING = "SAFETY_SPENDING_LIMIT_EXCEEDED"


@pytest.fixture
def desk(desk):
    desk.set_policy(allow={symbol: {"source": "unpriced"} for symbol in ("NORET", "RESET")})
    return desk


def test_a_purchase_is_charged_whole_to_its_own_budget(desk):
    desk.sign(desk.swap(400, "0.000001", bought="NORET"))
    assert (desk.used()["day_unpriced_usd"], desk.used()["day_loss_usd"]) == (400, 0)
    assert desk.refuses(SPENDING, desk.swap(101, bought="NORET")).facts["budget"] == "day_unpriced_usd"
    dust = desk.leg("0.01", "USDC", 1, "NORET")
    desk.refuses(SPENDING, desk.execute(dust, desk.leg(1000, "USDC", 1, "DAI")))
    desk.sign(desk.swap(100, bought="NORET"))


def test_a_purchase_that_only_promises_frees_nothing_for_sale(desk):
    desk.grant_standing_allowance("USDC")
    desk.sign(desk.swap(1, 10**6, bought="NORET", fee=3000))
    assert desk.send(desk.swap(1, 10**6, bought="NORET", fee=3000))["status"] == "0x0"
    assert "the 0 NORET" in desk.refuses(SPENDING, desk.swap(1, "0.01", sold="NORET")).message


def test_all_that_a_purchase_delivered_can_be_sold_once_on_any_later_day(desk, devnet):
    desk.grant_standing_allowance("USDC")
    token = desk.token("RESET")
    before = devnet.balance(token, desk.wallet)
    purchase = desk.swap(100, 90, bought=token, fee=3000)
    assert desk.send(purchase)["status"] == "0x1"
    got = devnet.balance(token, desk.wallet) - before

    def sale(units, **fields):
        return desk.swap(f"{units}e-18", 1, sold=token, **fields)

    desk.refuses(SPENDING, sale(got + 1))
    purchase.request_id = "the same purchase again"
    desk.sign(purchase)
    desk.move_clock(3 * DAY)
    desk.sign(sale(10, nonce=500))
    desk.restart_signer()
    desk.refuses(SPENDING, sale(got + 1, nonce=500))
    desk.sign(sale(got, nonce=500))
    desk.sign(sale(got, nonce=500, max_fee_per_gas=2 * GWEI))
    desk.refuses(SPENDING, sale(1))
    desk.move_clock(3 * DAY)
    desk.refuses(SPENDING, sale(1))


def test_a_stated_amount_may_be_sold_each_day_and_more_with_an_approval(desk):
    desk.set_policy(allow={"NORET": {"source": "unpriced", "day_sell": 50}})
    desk.refuses("SAFETY_LOSS_LIMIT_EXCEEDED", desk.swap(50, 0, sold="NORET"))
    desk.refuses(SPENDING, desk.swap(50, 2501, sold="NORET"))
    desk.sign(desk.swap(50, 2000, sold="NORET"))
    assert (desk.used()["day_usd"], desk.used()["day_loss_usd"]) == (2000, 0)
    caught = desk.refuses(SPENDING, desk.swap(7, sold="NORET"))
    desk.admin.Approve(ApproveRequest(id=caught.facts["approval_id"]))
    desk.sign(desk.swap(7, sold="NORET"))
    desk.move_clock(DAY)
    desk.sign(desk.swap(50, 1, sold="NORET"))


def test_a_purchase_counts_only_once_it_is_confirmed_in_a_block_of_the_chain(devnet):
    def stale_receipts(request):
        if request.method == "eth_getTransactionReceipt" and request.params[0] == lost["transactionHash"]:
            return Result(lost)
        return None

    allow = {devnet.tokens["RESET"]: {"source": "unpriced"}}
    with (
        FaultProxy(devnet.rpc_url, stale_receipts) as proxy,
        Desk(devnet, allow=allow, chain={"confirmations": 3}, rpc_url=proxy.url) as desk,
    ):

        def may_sell():
            desk.move_clock(2)
            return desk.check(desk.swap(90, 1, sold="RESET")).allowed

        desk.grant_standing_allowance("USDC")
        lost = desk.send(desk.swap(100, 90, bought="RESET", fee=3000))
        assert lost["status"] == "0x1" and not may_sell()
        devnet.reorg(1)
        devnet.mine(3)
        assert not may_sell()
        desk.send(desk.swap(101, 90, bought="RESET", fee=3000))
        devnet.mine()
        assert not may_sell()
        devnet.mine()
        assert may_sell()
