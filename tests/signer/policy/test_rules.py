"""Each refusal that depends on the policy, beside the twin that is signed."""

from decimal import Decimal

import pytest

from swapgate.core.addresses import Address
from swapgate.protocols import erc20, permit2
from swapgate.protocols.abi import MAX_UINT256, Call, Function, from_hex
from swapgate.protocols.universal_router import (
    EXECUTE,
    ROUTER,
    SENDER,
    PayPortion,
    Sweep,
    Transfer,
    UsePermit,
    V3Swap,
    V4Swap,
)
from swapgate.protocols.v4_actions import PoolKey, SettleAll, SwapSingle, TakeAll
from swapgate.v1.signer_admin_pb2 import PauseRequest
from swapgate_cli.key_editor import CHEAP_COST, KeyEditor
from tests.harness.signer_desk import GWEI, STRANGER, Desk, listed
from tests.harness.stack import refused

PAYLOAD, TOKEN = "SAFETY_PAYLOAD_NOT_ALLOWED", "SAFETY_TOKEN_NOT_ALLOWED"
RECIPIENT, PRICE = "SAFETY_RECIPIENT_NOT_ALLOWED", "SAFETY_PRICE_UNAVAILABLE"
SPENDING, RATE = "SAFETY_SPENDING_LIMIT_EXCEEDED", "SAFETY_RATE_LIMIT_EXCEEDED"
LOSS = "SAFETY_LOSS_LIMIT_EXCEEDED"
DOLLAR = {"source": "fixed", "usd": 1}


def test_the_allowlist_covers_both_ends_and_allowances_but_not_the_middle(desk):
    path = tuple(desk.token(symbol).address for symbol in ("USDC", "NORET", "DAI"))
    desk.sign(desk.execute(V3Swap(True, SENDER, 10**8, 10**20, path, (500, 500), True)))
    requests = [
        desk.swap(bought="NORET"),
        desk.swap(sold="NORET"),
        desk.approve("NORET", desk.contracts.permit2, 1),
        desk.permit(desk.details("USDC"), desk.details("NORET")),
    ]
    for request in requests:
        assert "Ask the owner" in desk.refuses(TOKEN, request).message
    desk.set_policy(allow={"NORET": DOLLAR})
    for request in requests:
        desk.sign(request)


def test_recipients(desk):
    desk.sign(desk.swap(to=desk.wallet))
    desk.refuses(RECIPIENT, desk.swap(to=STRANGER))
    desk.refuses(
        RECIPIENT, desk.execute(desk.leg(100, "USDC", 100, "DAI"), desk.leg(1, "USDC", 0, "DAI", STRANGER))
    )
    desk.set_policy(chain={"fee_recipients": listed(STRANGER), "spenders": listed(STRANGER)})
    desk.refuses(RECIPIENT, desk.swap(to=STRANGER))
    desk.set_policy(chain={"recipients": listed(STRANGER)})
    assert desk.sign(desk.swap(to=STRANGER)).effects.loss_usd == "0"


@pytest.mark.parametrize(("fee", "words"), [(PayPortion, "0.25% of the DAI"), (Transfer, "25 DAI")])
def test_fee_recipients(desk, fee, words):
    dai = desk.token("DAI").address
    payment = fee(dai, STRANGER, 25 if fee is PayPortion else 25 * 10**18)
    request = desk.execute(
        desk.leg(1000, "USDC", 0, "DAI", ROUTER), payment, Sweep(dai, SENDER, 970 * 10**18)
    )
    desk.refuses(RECIPIENT, request)
    desk.set_policy(chain={"fee_recipients": listed(STRANGER)})
    effects = desk.sign(request).effects
    assert effects.loss_usd == "30" and f"Pay {words} to" in effects.summary


def test_hooks(desk):
    dai, usdc, hook = desk.token("DAI").address, desk.token("USDC").address, Address("0x" + "77" * 20)

    def through(hooks):
        swap = SwapSingle(True, PoolKey(dai, usdc, 500, 10, hooks), True, 10**20, 10**8)
        return desk.execute(V4Swap((swap, SettleAll(dai, 10**20), TakeAll(usdc, 10**8))))

    desk.sign(through(desk.token("ETH").address))
    desk.refuses(PAYLOAD, through(hook))
    desk.set_policy(chain={"hooks": listed(hook)})
    desk.sign(through(hook))


def test_deadlines(desk):
    desk.sign(desk.swap(lifetime=1805))
    for lifetime in (1900, 2**255):
        assert desk.refuses(PAYLOAD, desk.swap(lifetime=lifetime)).facts["limit"] == "1800"
    commands, inputs, _ = EXECUTE.arguments(from_hex(desk.swap().data))
    endless = Function("execute(bytes,bytes[])").encode(commands, inputs)
    desk.refuses(PAYLOAD, desk.transaction(Call(desk.universal_router, endless)))


def test_the_size_of_a_trade_and_of_a_day(desk):
    desk.set_policy(day_usd=3000)
    assert desk.refuses(SPENDING, desk.swap("2500.000001")).facts["limit"] == "2500"
    desk.sign(desk.swap(2500))
    assert desk.refuses(SPENDING, desk.swap("500.000001")).detail.remaining == "500"
    desk.sign(desk.swap(500))


def test_only_trades_count_as_trades_and_wraps_lose_nothing(desk):
    desk.set_policy(trades_per_hour=1)
    desk.sign(desk.swap())
    desk.refuses(RATE, desk.swap())
    weth = desk.token("WETH").address
    collect = Function("collect((uint256,address,uint128,uint128))")
    for call in (
        erc20.DEPOSIT.call(weth, value=10**20),
        erc20.WITHDRAW.call(weth, 10**20),
        erc20.APPROVE.call(weth, desk.contracts.permit2, MAX_UINT256),
        collect.call(desk.contracts.v3_position_manager, (1, desk.wallet, 2**128 - 1, 2**128 - 1)),
    ):
        desk.sign(desk.transaction(call))
    desk.sign(desk.permit())
    used = {name: amount for name, amount in desk.used().items() if amount}
    assert used == {"day_usd": 100, "trades_per_hour": 1, "day_gas_usd": Decimal("4.5")}


def test_a_zero_or_token_minimum_and_a_rigged_pool(desk):
    desk.sign(desk.swap(100, 95))
    for least in (0, "0.000000000000000001", 50, "94.999999999999999999"):
        desk.refuses(LOSS, desk.swap(100, least))


def test_an_unbounded_maximum(desk):
    def at_most(units):
        path = (desk.token("DAI").address, desk.token("USDC").address)
        return desk.execute(V3Swap(False, SENDER, 10**20, units, path[::-1], (100,), True))

    desk.sign(at_most(101 * 10**6))
    desk.refuses(LOSS, at_most(200 * 10**6))
    assert not desk.check(at_most(MAX_UINT256)).allowed
    desk.refuses(SPENDING, at_most(2**127 - 1))


def test_a_slow_bleed_ends_at_the_days_budget_and_a_gain_refills_nothing(desk):
    desk.set_policy(day_loss_usd=10)
    for _ in range(5):
        desk.sign(desk.swap(100, 99))
        desk.sign(desk.swap(100, 99, sold="DAI", bought="USDC"))
    desk.sign(desk.swap(100, 2000))
    assert desk.refuses(LOSS, desk.swap(100, "99.99")).facts["budget"] == "day_loss_usd"


def test_a_tokens_own_loss_limit_replaces_the_wallets(desk):
    def limit(symbol, bps):
        desk.set_policy(chain={"tokens": {desk.token(symbol).address: {"trade_loss_bps": bps}}})

    limit("DAI", 10)
    desk.refuses(LOSS, desk.swap(100, 99))
    desk.sign(desk.swap(100, 99, bought="USDT"))
    limit("USDT", 1000)
    desk.sign(desk.swap(100, 90, sold="DAI", bought="USDT"))
    desk.refuses(LOSS, desk.swap(100, 89, sold="DAI", bought="USDT"))


def test_token_allowances(desk):
    desk.sign(desk.approve("USDC", desk.contracts.permit2, MAX_UINT256))
    for spender in (STRANGER, desk.universal_router, desk.contracts.multicall3):
        desk.refuses(PAYLOAD, desk.approve("USDC", spender, 1))
    desk.set_policy(chain={"spenders": listed(STRANGER)})
    desk.refuses(PAYLOAD, desk.approve("USDC", STRANGER, erc20.UNLIMITED_FROM))
    desk.sign(desk.approve("USDC", STRANGER, 400 * 10**6))
    desk.sign(desk.permit(desk.details("USDC", 100 * 10**6), spender=STRANGER))
    assert desk.used()["day_loss_usd"] == 500
    desk.refuses(LOSS, desk.approve("USDC", STRANGER, 1))


def test_an_unpriced_token_cannot_be_allowed_to_an_extra_spender(desk):
    desk.set_policy(chain={"spenders": listed(STRANGER)}, allow={"NORET": {"source": "unpriced"}})
    desk.sign(desk.approve("NORET", desk.contracts.permit2, 1))
    desk.refuses(PRICE, desk.approve("NORET", STRANGER, 1))


def test_permits(desk):
    largest = erc20.UNLIMITED_FROM - 1
    for router in desk.contracts.routers.values():
        desk.sign(desk.permit(desk.details("USDC", largest, 1800), desk.details("DAI"), spender=router))
    assert not any(desk.used().values())
    for request in (
        desk.permit(spender=STRANGER),
        desk.permit(spender=desk.contracts.permit2),
        desk.permit(lifetime=1900),
        desk.permit(desk.details(units=largest + 1)),
        desk.permit(desk.details(lifetime=1900)),
        desk.permit(desk.details("DAI"), desk.details("USDC", lifetime=1900), desk.details("WETH")),
    ):
        desk.refuses(PAYLOAD, request)


def test_permit2s_own_approve(desk):
    def approve(spender=desk.universal_router, units=10**9, expiration=0):
        terms = (desk.token("USDC").address, spender, units, expiration)
        return desk.transaction(permit2.APPROVE.call(desk.contracts.permit2, *terms))

    desk.sign(approve())
    desk.sign(approve(expiration=desk.now() + 1800))
    for request in (approve(STRANGER), approve(units=2**160 - 1), approve(expiration=2**48 - 1)):
        desk.refuses(PAYLOAD, request)


def test_an_embedded_permit_is_judged_by_its_spender_and_token_alone(desk):
    def embedding(symbol, spender):
        details = permit2.PermitDetails(desk.token(symbol).address, 2**160 - 1, 2**48 - 1, 0)
        use = UsePermit(permit2.Permit((details,), spender, MAX_UINT256), bytes(65))
        return desk.execute(use, desk.leg(100, "USDC", 100, "DAI"))

    desk.sign(embedding("USDC", desk.universal_router))
    desk.refuses(PAYLOAD, embedding("USDC", STRANGER))
    desk.refuses(TOKEN, embedding("NORET", desk.universal_router))


def test_recovery_needs_no_price_budget_or_allowlist_and_ends_with_its_reserve(desk):
    dead_feed = {"source": "chainlink", "feed": STRANGER, "heartbeat_seconds": 60}
    nothing = dict.fromkeys(("day_usd", "day_loss_usd", "day_gas_usd", "trades_per_hour"), 0)
    desk.set_policy(chain={"native_price": dead_feed, "recovery_reserve": "0.0009"}, **nothing)
    desk.admin.Pause(PauseRequest())
    terms = (desk.token("TAX").address, STRANGER, 0, 2**48 - 1)
    desk.sign(desk.approve("USDC", STRANGER, 0))
    desk.sign(desk.transaction(permit2.APPROVE.call(desk.contracts.permit2, *terms)))
    desk.sign(desk.cancel(gas_limit=100_000, nonce=7))
    desk.sign(desk.cancel(gas_limit=100_000, nonce=7, max_fee_per_gas=3 * GWEI))
    assert desk.refuses(SPENDING, desk.cancel()).facts["budget"] == "recovery_reserve"


def test_refusals_come_in_the_rules_order(desk):
    desk.set_policy(trades_per_hour=0, approval_above_usd=1)
    desk.admin.Pause(PauseRequest())
    desk.refuses(PAYLOAD, desk.swap(3000, 1, bought="TAX", to=STRANGER, lifetime=9999))
    desk.refuses("SAFETY_PAUSED", desk.swap(3000, 1, bought="TAX", to=STRANGER))
    desk.reset()
    dead_feed = {"source": "chainlink", "feed": STRANGER, "heartbeat_seconds": 60}
    desk.set_policy(allow={"NORET": dead_feed}, trades_per_hour=0, approval_above_usd=1)
    desk.refuses(TOKEN, desk.swap(3000, 1, sold="NORET", bought="TAX", to=STRANGER))
    desk.refuses(RECIPIENT, desk.swap(3000, 1, sold="NORET", to=STRANGER))
    desk.refuses(PRICE, desk.swap(3000, 1, sold="NORET"))
    desk.refuses(SPENDING, desk.swap(3000, 1))
    desk.refuses(RATE, desk.swap(100, 1))
    desk.set_policy(trades_per_hour=1)
    desk.refuses(LOSS, desk.swap(100, 1))
    desk.refuses("SAFETY_APPROVAL_REQUIRED", desk.swap(100, 100))


def test_each_wallet_has_its_own_limits_and_budgets(devnet):
    with Desk(devnet) as desk:
        small = KeyEditor(desk.home).create("small", "devnet", CHEAP_COST)
        desk.restart_signer()
        desk.set_policy(day_usd=600, wallets={"small": {"limits": {"trade_usd": 100}}})
        with refused("INVALID_ARGUMENT") as caught:
            desk.sign(desk.swap())
        assert "dev, small" in caught.message
        desk.sign(desk.swap(600, wallet="dev", nonce=1, request_id="mine"))
        desk.refuses(SPENDING, desk.swap(101, wallet="Small"))
        desk.refuses(RECIPIENT, desk.swap(100, wallet="small", to=desk.wallet))
        desk.sign(desk.swap(100, wallet=small, nonce=1))
        assert (desk.used("dev")["day_usd"], desk.used("small")["day_usd"]) == (600, 100)
        assert desk.budget("small").budgets[0].limit == "600"
