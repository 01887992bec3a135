"""Open Intents orders and their refunds before a running signer: each refusal beside an accepted twin.

But for the last test, the escrow is a few bytes of code that accept or turn down every call.
"""

from dataclasses import replace
from decimal import Decimal

import pytest

from swapgate.core.addresses import NATIVE, checksummed
from swapgate.protocols import across, permit2
from swapgate.protocols import open_intents as oi
from swapgate.protocols.abi import MAX_UINT256, to_hex
from swapgate.protocols.across import as_word
from swapgate.protocols.universal_router import ROUTER, SENDER, Unwrap
from swapgate.v1 import signer_admin_pb2 as admin_pb
from swapgate.v1 import signer_pb2 as pb
from swapgate_cli import dev_home
from swapgate_devnet import contracts, start_devnet
from swapgate_devnet.contracts import SPOKE_POOL
from tests.harness.signer_desk import GWEI, HOUR, STRANGER, Desk, listed
from tests.harness.stack import refused
from tests.harness.trading import no_mining

PAYLOAD, SPENDING = "SAFETY_PAYLOAD_NOT_ALLOWED", "SAFETY_SPENDING_LIMIT_EXCEEDED"
LOSS, TOKEN = "SAFETY_LOSS_LIMIT_EXCEEDED", "SAFETY_TOKEN_NOT_ALLOWED"
FAR, WITHOUT = 31338, 31339
ESCROW, SETTLER, ORACLE, FAR_ESCROW, FAR_SETTLER, FAR_ORACLE = (f"0x{f'e{n}' * 20}" for n in range(6))
DOLLAR = {"source": "fixed", "usd": 1}

ACCEPTS, REVERTS = "0x00", "0x600080fd"
LOGS_A_REFUND = f"0x60007f{oi.REFUNDED.topic.hex()}600080a200"


class EscrowDesk(Desk):
    def order(self, amount=100, least=99, sold="USDC", bought="USDC", output=None, **changes):
        paid = oi.Output(
            *(as_word(ORACLE), as_word(FAR_SETTLER), FAR, as_word(self.token(bought).address)),
            *(self.units(least, bought), as_word(self.wallet)),
        )
        order = oi.Order(
            *(self.wallet, 1, self.devnet.chain_id, self.now() + 48 * HOUR, self.now() + 600, ORACLE),
            ((int(self.token(sold).address, 16), self.units(amount, sold)),),
            (replace(paid, **(output or {})),),
        )
        return replace(order, **changes)

    def opening(self, *terms, **changes):
        return self.transaction(oi.open_call(ESCROW, self.order(*terms, **changes)))

    def refund(self, order=None, **fields):
        return self.transaction(oi.refund_call(ESCROW, order or self.order()), **fields)

    def set_escrow(self, code):
        self.devnet.rpc("anvil_setCode", ESCROW, code)
        self.devnet.mine()

    def set_top(self, **keys):
        self.edit_policy(keys)
        self.set_policy()

    def charged(self):
        return {name: amount for name, amount in self.used().items() if amount}

    def settled(self):
        self.devnet.mine(64)
        self.signer.GetBudget(pb.GetBudgetRequest(chain_id=self.devnet.chain_id, settle=True))
        return self.charged()


def alone_until(time):
    return {"context": b"\xe0" + as_word(STRANGER) + time.to_bytes(4)}


def gas_usd(*receipts):
    wei = sum(int(each["gasUsed"], 16) * int(each["effectiveGasPrice"], 16) for each in receipts)
    return pytest.approx(Decimal(wei) * 3000 / 10**18, abs=Decimal("0.00001"))


@pytest.fixture(scope="module")
def running_desk(devnet):
    def pinned(*addresses):
        return {"open_intents": dict(zip(("escrow", "output_settler", "oracle"), addresses, strict=True))}

    with start_devnet(FAR, market=False) as far, start_devnet(WITHOUT, market=False) as without:
        table = {key: value for key, value in devnet.settings_table().items() if key != "open_intents"}
        chains = {
            "devnet": pinned(ESCROW, SETTLER, ORACLE),
            "far": table
            | {"chain_id": FAR, "rpc_urls": [far.rpc_url]}
            | pinned(FAR_ESCROW, FAR_SETTLER, FAR_ORACLE),
            "without": table | {"chain_id": WITHOUT, "rpc_urls": [without.rpc_url]},
        }
        abroad = {
            "native_price": {"source": "fixed", "usd": 2000},
            "tokens": dev_home.allowed(devnet.tokens["USDC"], DOLLAR),
        }
        policy = {"bridges": ["across", "open-intents"], "chains": {"far": abroad, "without": abroad}}
        with EscrowDesk(devnet, settings={"chains": chains}, policy=policy) as desk:
            yield desk


def test_an_order_is_a_trade_valued_at_each_ends_prices(desk):
    effects = desk.sign(desk.opening(1000, "0.49", bought="ETH")).effects
    assert "By an Open Intents order, spend at most 1000 USDC" in effects.summary
    assert "0.49 ETH ($980.00) on far" in effects.summary
    assert desk.charged() == {
        "day_usd": 1000,
        "day_loss_usd": 20,
        "trades_per_hour": 1,
        "day_gas_usd": Decimal("0.9"),
    }
    desk.refuses(LOSS, desk.opening(1000, "0.34", bought="ETH"))  # a gain at the origin's $3,000
    desk.refuses(LOSS, desk.opening(100, 0))
    desk.refuses(SPENDING, desk.opening(2501, 2500))
    assert "no filler" in desk.refuses(PAYLOAD, desk.opening(100, 111)).message
    desk.admin.Pause(admin_pb.PauseRequest())
    desk.refuses("SAFETY_PAUSED", desk.opening())


def test_the_wrapped_coin_arrives_wrapped(desk):
    desk.refuses(TOKEN, desk.opening(1000, "0.49", bought="WETH"))
    weth = {checksummed(desk.token("WETH").address): {"symbol": "WETH", "decimals": 18}}
    desk.set_top(chains={"far": {"tokens": weth}})
    assert desk.sign(desk.opening(1000, "0.49", bought="WETH")).effects.min_in[0].token.symbol == "WETH"


def test_only_an_order_for_the_same_token_may_be_filled_for_days(desk):
    now = desk.now()
    desk.sign(desk.opening(expires=now + 48 * HOUR, fill_deadline=now + 44 * HOUR))
    late = desk.opening(1000, "0.5", bought="ETH", fill_deadline=now + 6 * HOUR + 200)
    assert "fill deadline" in desk.refuses(PAYLOAD, late).message
    desk.sign(desk.opening(1000, "0.5", bought="ETH", fill_deadline=now + 6 * HOUR))


def test_terms_that_are_refused(desk):
    now, sound = desk.now(), desk.order()
    (given,), (paid,) = sound.inputs, sound.outputs
    for changes, cause in (
        ({"user": STRANGER}, "its user"),
        ({"origin_chain_id": FAR}, "its origin"),
        ({"input_oracle": FAR_ORACLE}, "oracle"),
        ({"output": {"oracle": as_word(FAR_ORACLE)}}, "oracle"),
        ({"output": {"settler": as_word(SETTLER)}}, "settler"),
        ({"output": {"chain_id": desk.devnet.chain_id}}, "its origin"),
        ({"output": {"chain_id": 5}}, "not in the policy"),
        ({"output": {"chain_id": WITHOUT}}, "has no `open_intents`"),
        *(({"inputs": (given,) * count}, "one input") for count in (0, 2)),
        *(({"outputs": (paid,) * count}, "one output") for count in (0, 2)),
        ({"inputs": ((given[0], 0),)}, "nothing"),
        ({"inputs": ((given[0] + 2**160, given[1]),)}, "not an EVM address"),
        *(
            ({"output": {key: b"\1" + getattr(paid, key)[1:]}}, "not an EVM address")
            for key in ("settler", "token", "recipient")
        ),
        ({"output": {"callback_data": b"\0"}}, "callback"),
        *(
            ({"output": {"context": context}}, "context")
            for context in (bytes(2), b"\1" + bytes(40), b"\xe0" + bytes(35), b"\xe0" + bytes(37), bytes(37))
        ),
        ({"output": alone_until(now + 500)}, "exclusivity"),
        ({"expires": now + 49 * HOUR + 200}, "its expiry"),
        ({"expires": now + 599, "fill_deadline": now + 600}, "expires before"),
        ({"fill_deadline": now - 60}, "has passed"),
    ):
        assert cause in desk.refuses(PAYLOAD, desk.opening(**changes)).message
    for changes in (
        {"output": {"context": b"\0"}},
        {"expires": now + 49 * HOUR, "fill_deadline": now + 6 * HOUR},
        {"expires": now + 600, "fill_deadline": now + 600},
    ):
        desk.sign(desk.opening(**changes))
    desk.sign(desk.opening(output=alone_until(desk.now() + 305)))  # the order server's clock may be ahead


def test_only_the_canonical_call_with_the_exact_value(desk):
    token, coin = (oi.open_call(ESCROW, each) for each in (desk.order(), desk.order("0.1", 299, "ETH")))
    for other in (
        replace(token, to=FAR_ESCROW),
        replace(token, to=SETTLER),
        replace(token, value=1),
        replace(token, data=token.data + b"\0"),
        replace(token, data=bytes.fromhex("609dbfa0") + token.data[4:]),
        *(replace(coin, value=value) for value in (0, coin.value - 1, coin.value + 1)),
    ):
        desk.refuses(PAYLOAD, desk.transaction(other))
    spent = [desk.sign(desk.transaction(call)).effects.max_out[0].token for call in (token, coin)]
    assert [(each.symbol, each.amount) for each in spent] == [("USDC", "100"), ("ETH", "0.1")]


def test_the_destinations_lists_decide_and_no_taxed_or_unpriced_token_crosses(desk):
    desk.set_policy(chain={"recipients": listed(STRANGER)})
    for recipient in (STRANGER, NATIVE):
        desk.refuses("SAFETY_RECIPIENT_NOT_ALLOWED", desk.opening(output={"recipient": as_word(recipient)}))
    desk.refuses(TOKEN, desk.opening(bought="DAI"))
    desk.refuses(TOKEN, desk.opening(sold="NORET"))
    dai = checksummed(desk.token("DAI").address)
    tokens = dev_home.allowed(desk.token("DAI"), DOLLAR)
    tokens |= dev_home.allowed(desk.token("USDT"), {"source": "unpriced"})
    desk.set_top(chains={"far": {"recipients": listed(STRANGER), "tokens": tokens}})
    desk.sign(desk.opening(sold="DAI", bought="DAI", output={"recipient": as_word(STRANGER)}))
    desk.set_policy(allow={"NORET": {"source": "unpriced", "day_sell": 1000}})
    desk.set_top(chains={name: {"tokens": {dai: {"tax_bps": 200}}} for name in ("devnet", "far")})
    for ends in ({"sold": "NORET"}, {"bought": "USDT"}, {"sold": "DAI"}, {"bought": "DAI"}):
        assert "is not bridged" in desk.refuses(PAYLOAD, desk.opening(**ends)).message


def test_an_allowance_to_the_escrow_is_bounded_and_is_no_loss(desk):
    desk.set_policy(allow={"NORET": {"source": "unpriced"}})
    usdc, most = desk.token("USDC").address, desk.units(25_000, "USDC")
    desk.refuses(PAYLOAD, desk.approve("USDC", ESCROW, MAX_UINT256))
    desk.refuses(SPENDING, desk.approve("USDC", ESCROW, most + 1))
    desk.refuses(PAYLOAD, desk.approve("NORET", ESCROW, 1))
    for spender in (SETTLER, ORACLE, FAR_ESCROW):
        desk.refuses(PAYLOAD, desk.approve("USDC", spender, 1))
    inner = permit2.APPROVE.call(desk.contracts.permit2, usdc, ESCROW, 1, desk.now() + 60)
    desk.refuses(PAYLOAD, desk.transaction(inner))
    assert (
        "Let the Open Intents escrow spend" in desk.sign(desk.approve("USDC", ESCROW, most)).effects.summary
    )
    assert desk.charged().keys() == {"day_gas_usd"}


@pytest.mark.parametrize(("allowed", "other"), [("across", "open-intents"), ("open-intents", "across")])
def test_a_bridge_that_the_policy_does_not_list_is_refused(desk, allowed, other):
    usdc, now = desk.token("USDC").address, desk.now()
    terms = (desk.wallet, desk.wallet, usdc, usdc, 10**8, 10**8, FAR, across.NO_RELAYER, now, now + HOUR)
    deposit = desk.transaction(across.deposit_call(SPOKE_POOL, across.Deposit(*terms)))
    requests = {
        "across": (desk.approve("USDC", SPOKE_POOL, 1), deposit),
        "open-intents": (desk.approve("USDC", ESCROW, 1), desk.opening()),
    }
    desk.set_top(bridges=[allowed])
    assert desk.budget().limits.bridges == [allowed]
    for turned_down, signed in zip(requests[other], requests[allowed], strict=True):
        assert f"`swapgate policy allow-bridge {other}`" in desk.refuses(PAYLOAD, turned_down).message
        desk.sign(signed)
    for spender in (SPOKE_POOL, ESCROW):
        desk.sign(desk.approve("USDC", spender, 0))


def test_a_due_refund_is_signed_while_paused_with_no_budget_and_no_bridge(desk):
    desk.set_escrow(ACCEPTS)
    desk.set_policy(day_usd=0, day_gas_usd=0, day_loss_usd=0, trades_per_hour=0)
    desk.set_top(bridges=[])
    desk.admin.Pause(admin_pb.PauseRequest())
    # Neither the token nor the oracle need still be in the policy.
    order = desk.order(sold="NORET", input_oracle=STRANGER, expires=desk.now() - 60)
    assert to_hex(oi.order_id(ESCROW, order)) in desk.sign(desk.refund(order)).effects.summary
    assert desk.charged() == {"recovery_reserve": Decimal("0.0003")}


def test_a_refund_burns_no_gas_in_vain_and_never_more_than_the_reserve(desk):
    desk.set_escrow(REVERTS)
    assert "would fail" in desk.refuses(PAYLOAD, desk.refund()).message
    desk.set_escrow(ACCEPTS)
    call = oi.refund_call(ESCROW, desk.order("0.1", 299, "ETH"))
    for other in (
        oi.refund_call(ESCROW, desk.order(user=STRANGER)),
        oi.refund_call(ESCROW, desk.order(origin_chain_id=FAR)),
        replace(call, value=10**17),
        replace(call, to=STRANGER),
        replace(call, data=call.data + bytes(32)),
    ):
        desk.refuses(PAYLOAD, desk.transaction(other))
    desk.sign(desk.transaction(call, max_fee_per_gas=60 * GWEI))
    assert desk.refuses(SPENDING, desk.refund(max_fee_per_gas=7 * GWEI)).facts["budget"] == "recovery_reserve"
    desk.sign(desk.refund(max_fee_per_gas=6 * GWEI))
    desk.set_policy(chain={"rpc_urls": ["http://127.0.0.1:1"]})
    desk.refuses("UPSTREAM_UNAVAILABLE", desk.refund())


def test_a_reverted_order_costs_its_gas_and_an_opened_one_stays_charged_even_if_refunded(desk):
    desk.set_escrow(REVERTS)
    reverted = desk.send(desk.opening(200, 198))
    assert desk.settled() == {"trades_per_hour": 1, "day_gas_usd": gas_usd(reverted)}
    desk.set_escrow(ACCEPTS)
    opened = desk.send(desk.opening())
    charged = {
        "trades_per_hour": 2,
        "day_usd": 100,
        "day_loss_usd": 1,
        "day_gas_usd": gas_usd(reverted, opened),
    }
    assert desk.settled() == charged
    desk.set_escrow(LOGS_A_REFUND)
    refunded = desk.send(desk.refund())
    after = desk.settled()
    assert after.pop("recovery_reserve") * 3000 == gas_usd(refunded)
    assert after == charged


@pytest.mark.parametrize("with_refund", [False, True])
def test_a_refund_in_a_swaps_block_is_not_taken_for_its_output(desk, devnet, with_refund):
    desk.set_escrow(LOGS_A_REFUND if with_refund else ACCEPTS)
    desk.grant_standing_allowance("USDC")
    legs = (desk.leg(300, "USDC", 0, "WETH", to=ROUTER), Unwrap(SENDER, 97 * 10**15))
    signed = desk.sign(desk.execute(*legs, nonce=devnet.nonce(desk.wallet), max_fee_per_gas=2 * GWEI))
    worst = desk.used()["day_loss_usd"]
    with no_mining(devnet):
        devnet.rpc("eth_sendTransaction", {"from": devnet.rpc("eth_accounts")[-1], "to": ESCROW})
        devnet.rpc("eth_sendRawTransaction", signed.raw_transaction)
        devnet.mine()
    assert devnet.rpc("eth_getTransactionReceipt", signed.tx_hash)["status"] == "0x1"
    assert (desk.settled().get("day_loss_usd") == worst) == with_refund


def test_the_owner_withdraws_to_none_of_the_contracts(desk):
    for recipient in (ESCROW, SETTLER, ORACLE):
        with refused("INVALID_ARGUMENT") as caught:
            desk.admin.Withdraw(
                admin_pb.WithdrawRequest(chain="devnet", token="USDC", amount="1", recipient=recipient)
            )
        assert "would keep the funds" in caught.message


def test_the_stand_in_escrow_takes_what_was_judged_and_its_refund_is_signed_only_when_due(desk, devnet):
    desk.set_escrow(devnet.rpc("eth_getCode", contracts.ESCROW, "latest"))
    expires, usdc = desk.now() + HOUR, desk.token("USDC")
    orders = (desk.order(expires=expires), desk.order("0.1", 299, "ETH", expires=expires))
    before = devnet.balance(usdc, desk.wallet)
    desk.refuses(PAYLOAD, desk.refund(orders[0]))
    desk.send(desk.approve("USDC", ESCROW, 10**8))
    for order in orders:
        assert desk.send(desk.transaction(oi.open_call(ESCROW, order)))["status"] == "0x1"
    assert (devnet.balance(usdc, ESCROW), devnet.balance(NATIVE, ESCROW)) == (10**8, 10**17)
    devnet.rpc("evm_mine", expires)
    desk.refuses(PAYLOAD, desk.refund(orders[0]))
    devnet.rpc("evm_mine", expires + 1)
    for order in orders:
        assert desk.send(desk.refund(order))["status"] == "0x1"
        desk.refuses(PAYLOAD, desk.refund(order))
    assert (devnet.balance(usdc, desk.wallet), devnet.balance(NATIVE, ESCROW)) == (before, 0)
