"""UniswapX orders: each refusal beside an accepted twin, their charges, and fills on the real reactors."""

from dataclasses import replace
from decimal import Decimal

import pytest
from eth_account import Account

from swapgate.core.addresses import NATIVE
from swapgate.protocols import erc20, permit2, uniswapx
from swapgate.protocols.abi import MAX_UINT256, Call, from_hex, to_hex
from swapgate.protocols.uniswapx_orders import NOBODY, V2CosignerData, V3CosignerData
from swapgate.protocols.universal_router import encode_execute
from swapgate.v1 import signer_admin_pb2 as admin_pb
from swapgate_devnet import DevnetError
from swapgate_devnet.accounts import COSIGNER_KEY, FILLER
from swapgate_devnet.contracts import ETHEREUM, REACTORS
from tests.harness.signer_desk import GWEI, STRANGER, Desk, listed
from tests.harness.signer_orders import TYPES, make_order, order_request, with_info
from tests.harness.stack import refused

PAYLOAD, RECIPIENT = "SAFETY_PAYLOAD_NOT_ALLOWED", "SAFETY_RECIPIENT_NOT_ALLOWED"
SPENDING, LOSS = "SAFETY_SPENDING_LIMIT_EXCEEDED", "SAFETY_LOSS_LIMIT_EXCEEDED"
NEWER_ROUTER = ETHEREUM.contracts.routers["2.1.2"]

each_type = pytest.mark.parametrize("kind", TYPES)


class OrderDesk(Desk):
    def order(self, kind="dutch", amount=100, least=99, sold="USDC", bought="DAI", also=(), **fields):
        """`also` are further outputs, as (amount, recipient)."""
        self._nonce += 1
        paid = [(least, fields.pop("to", self.wallet)), *also]
        return make_order(
            kind,
            self.devnet.chain,
            self.wallet,
            self.token(sold).address,
            self.units(amount, sold),
            [(self.token(bought).address, self.units(units, bought), to) for units, to in paid],
            **({"deadline": self.now() + 300, "nonce": self._nonce} | fields),
        )

    def asking(self, order, **fields):
        return order_request(order, self.devnet.chain_id, **fields)

    def signs(self, order):
        return self.sign(self.asking(order))

    def rejects(self, code, order):
        return self.refuses(code, self.asking(order)).message


@pytest.fixture(scope="module")
def running_desk(devnet):
    with OrderDesk(devnet) as desk:
        yield desk


@each_type
@pytest.mark.parametrize("rising_input", [False, True])
def test_an_order_is_judged_and_charged_at_the_worst_end(desk, kind, rising_input):
    order = desk.order(kind, 100, 95, rising_input=rising_input)
    effects = desk.signs(order).effects
    assert [flow.token.amount for flow in (*effects.max_out, *effects.min_in)] == ["100", "95"]
    assert effects.expires_at == order.info.deadline
    used = {name: amount for name, amount in desk.used().items() if amount}
    assert used == {"day_usd": 100, "day_loss_usd": 5, "trades_per_hour": 1}
    assert desk.audit_entries()[-1]["order_id"] == to_hex(uniswapx.order_hash(order))
    desk.rejects(LOSS, desk.order(kind, 100, "94.99", rising_input=rising_input))
    desk.rejects(LOSS, desk.order(kind, 100, 0, rising_input=rising_input))
    desk.rejects(SPENDING, desk.order(kind, 2501, 2501, rising_input=rising_input))


@each_type
def test_the_parties_must_be_known(desk, kind):
    order = desk.order(kind)
    other_reactor = REACTORS["priority" if kind == "dutch" else "dutch"]
    for changes, cause in (
        ({"reactor": STRANGER}, "its spender"),
        ({"reactor": other_reactor}, "its spender"),
        ({"swapper": STRANGER}, "its swapper"),
        ({"validation_contract": STRANGER}, "validation"),
        ({"validation_data": b"\1"}, "validation"),
        ({"deadline": desk.now() + 1900}, "deadline"),
    ):
        assert cause in desk.rejects(PAYLOAD, with_info(order, **changes))
    if kind != "dutch":
        assert "cosigner" in desk.rejects(PAYLOAD, replace(order, cosigner=STRANGER))
    if kind == "priority":
        desk.signs(replace(order, cosigner=NOBODY))
    elif kind != "dutch":
        assert "cosigner" in desk.rejects(PAYLOAD, replace(order, cosigner=NOBODY))
    desk.signs(order)


@each_type
def test_it_sells_one_token_within_its_permit_for_one_other(desk, kind):
    order, usdt = desk.order(kind), desk.token("USDT").address
    (output,) = order.outputs
    for changes, cause in (
        ({"input": replace(order.input, token=NATIVE)}, "native coin"),
        ({"input": desk.order(kind, 0).input}, "sells nothing"),
        ({"outputs": ()}, "one token"),
        ({"outputs": (output, replace(output, token=usdt))}, "one token"),
        ({"outputs": (replace(output, token=order.input.token),)}, "one token"),
        ({"outputs": (output,) * 5}, "5 outputs"),
    ):
        assert cause in desk.rejects(PAYLOAD, replace(order, **changes))
    if kind != "priority":  # whose input has a single amount
        above = replace(order.input, start_amount=order.input.most + 1)
        assert "its permit" in desk.rejects(PAYLOAD, replace(order, input=above))
    for tokens in ({"sold": "NORET"}, {"bought": "NORET"}):
        desk.rejects("SAFETY_TOKEN_NOT_ALLOWED", desk.order(kind, **tokens))
    desk.signs(order)
    desk.signs(desk.order(kind, 300, "0.099", bought=desk.devnet.chain.native))


@each_type
def test_outputs_go_to_the_wallet_a_recipient_or_a_fee_recipient(desk, kind):
    with_fee, paid_out = desk.order(kind, 100, 97, also=[(2, STRANGER)]), desk.order(kind, to=STRANGER)
    assert "`fee_recipients`" in desk.rejects(RECIPIENT, with_fee)
    desk.set_policy(chain={"fee_recipients": listed(STRANGER), "hooks": listed(NEWER_ROUTER)})
    assert (desk.budget().fee_recipients, desk.budget().hooks) == (listed(STRANGER), listed(NEWER_ROUTER))
    assert "`recipients`" in desk.rejects(RECIPIENT, paid_out)
    for order in (with_fee, replace(with_fee, outputs=with_fee.outputs[::-1])):
        assert Decimal(desk.signs(order).effects.loss_usd) == 3
    desk.rejects(LOSS, desk.order(kind, 100, 50, also=[(50, STRANGER)]))
    desk.set_policy(chain={"recipients": listed(STRANGER)})
    desk.signs(paid_out)


@each_type
def test_an_order_may_sell_an_unpriced_token_and_not_buy_one(desk, kind):
    desk.set_policy(allow={"NORET": {"source": "unpriced", "day_sell": 100}})
    assert "only a swap" in desk.rejects(PAYLOAD, desk.order(kind, bought="NORET"))
    desk.signs(desk.order(kind, sold="NORET"))
    desk.rejects(SPENDING, desk.order(kind, sold="NORET"))


@each_type
def test_only_the_exact_encoding_of_the_named_type_is_read(desk, kind):
    request = desk.asking(desk.order(kind))
    message = request.uniswapx_order
    sound, named = message.encoded_order, message.order_type
    for message.encoded_order in (sound + "00", sound[:-2], sound + "00" * 8192):
        desk.refuses(PAYLOAD, request)
    message.encoded_order, message.order_type = sound, named % 4 + 1
    desk.refuses(PAYLOAD, request)
    for message.order_type, message.encoded_order in ((0, sound), (9, sound), (named, ""), (named, "0xz")):
        with refused("INVALID_ARGUMENT"):
            desk.sign(request)
    message.encoded_order = sound
    assert desk.sign(request) == desk.sign(request)
    with refused("SAFETY_NONCE_CONFLICT"):
        desk.sign(desk.asking(desk.order(kind), request_id=request.request_id))


def test_orders_that_share_a_nonce_are_charged_their_maximum(desk):
    desk.set_policy(trades_per_hour=2)
    for amount, kind in enumerate(TYPES, 100):
        desk.signs(desk.order(kind, amount, amount, nonce=5))
    desk.sign(desk.swap(10, nonce=5))
    assert (desk.used()["day_usd"], desk.used()["trades_per_hour"]) == (113, 2)
    desk.rejects("SAFETY_RATE_LIMIT_EXCEEDED", desk.order(nonce=6))


@each_type
def test_an_order_waits_for_the_operator_with_its_token_approval_before_it(desk, kind):
    desk.set_policy(approval_above_usd=50)
    request = desk.asking(desk.order(kind), request_id=f"{kind}/order")

    def check(spender=desk.contracts.permit2):
        return desk.check(request, operation_id=kind, preceding=[desk.approve("USDC", spender, MAX_UINT256)])

    waiting = check()
    assert not waiting.allowed and "UniswapX order" in waiting.approval.effects.summary
    assert not any(verdict.waived for verdict in waiting.verdicts)
    desk.admin.Approve(admin_pb.ApproveRequest(id=waiting.approval.id))
    assert check().allowed and not check(REACTORS[kind]).allowed
    assert [verdict.rule for verdict in check().verdicts if verdict.waived] == ["approval"]
    desk.sign(request)
    desk.rejects("SAFETY_APPROVAL_REQUIRED", desk.order(kind))


def test_cancelling_an_order_is_recovery(desk):
    desk.admin.Pause(admin_pb.PauseRequest())
    desk.rejects("SAFETY_PAUSED", desk.order())
    call = uniswapx.invalidate_nonce(desk.contracts.permit2, 2**255 + 7)
    assert "Cancel the UniswapX orders of 1 nonce." in desk.sign(desk.transaction(call)).effects.summary
    used = {name: amount for name, amount in desk.used().items() if amount}
    assert used == {"recovery_reserve": Decimal(300_000 * GWEI) / 10**18}
    nothing = uniswapx.INVALIDATE_NONCES.call(call.to, 1, 0)
    for other in (nothing, replace(call, to=STRANGER), replace(call, value=1)):
        desk.refuses(PAYLOAD, desk.transaction(other))


def test_the_trading_apis_router_gets_permits_allowances_and_tagged_calls(desk):
    usdc, expiry = desk.token("USDC").address, desk.now() + 600
    desk.sign(desk.permit(spender=NEWER_ROUTER))
    desk.sign(
        desk.transaction(permit2.APPROVE.call(desk.contracts.permit2, usdc, NEWER_ROUTER, 10**9, expiry))
    )
    assert desk.used()["day_loss_usd"] == 0
    data = encode_execute([desk.leg(100, "USDC", 99, "DAI")], expiry, "2.1.2")
    desk.sign(desk.transaction(Call(NEWER_ROUTER, data + b"unix" + bytes(12))))
    desk.refuses(PAYLOAD, desk.transaction(Call(NEWER_ROUTER, data + bytes(65))))


def fill(desk, order, signature):
    """At the end of its decay, with no tip. Returns what the wallet paid and got."""
    devnet, sold, bought = desk.devnet, order.input.token, order.outputs[0].token
    if order.type in ("dutch_v2", "dutch_v3"):
        v2, v3 = V2CosignerData(1, 2, output_overrides=(0,)), V3CosignerData(1, output_overrides=(0,))
        order = replace(order, cosigner_data=v2 if order.type == "dutch_v2" else v3)
        signed = Account.unsafe_sign_hash(uniswapx.cosigning_hash(order, devnet.chain_id), COSIGNER_KEY)
        order = replace(order, cosignature=bytes(signed.signature))
    devnet.mint(bought, FILLER, 10**24)
    devnet.send(FILLER, erc20.APPROVE.call(bought, order.info.reactor, MAX_UINT256))
    before = [devnet.balance(token, desk.wallet) for token in (sold, bought)]
    devnet.send(FILLER, uniswapx.execute(order, from_hex(signature)), priority_fee=0)
    return before[0] - devnet.balance(sold, desk.wallet), devnet.balance(bought, desk.wallet) - before[1]


@each_type
@pytest.mark.parametrize("rising_input", [False, True])
def test_the_real_reactor_takes_the_signature_and_its_worst_fill_is_what_was_judged(desk, kind, rising_input):
    desk.grant_standing_allowance("USDC")
    order = desk.order(kind, rising_input=rising_input)
    signed = desk.signs(order)
    with pytest.raises(DevnetError):
        fill(
            desk,
            replace(order, input=desk.order(kind, 101, rising_input=rising_input).input),
            signed.signature,
        )
    judged = tuple(int(flow.token.amount_raw) for flow in (*signed.effects.max_out, *signed.effects.min_in))
    assert fill(desk, order, signed.signature) == judged
    with pytest.raises(DevnetError):
        fill(desk, order, signed.signature)


def test_a_signed_invalidation_kills_its_order_and_no_other(desk):
    desk.grant_standing_allowance("USDC")
    killed, spared = desk.order(), desk.order()
    call = uniswapx.invalidate_nonce(desk.contracts.permit2, killed.info.nonce)
    assert desk.send(desk.transaction(call))["status"] == "0x1"
    with pytest.raises(DevnetError):
        fill(desk, killed, desk.signs(killed).signature)
    assert fill(desk, spared, desk.signs(spared).signature) == (100 * 10**6, 99 * 10**18)
