"""ERC-7683 orders and Across deposits: each refusal beside an accepted twin, and the real contracts.

The destination has no pools. Its policy differs from the origin's, to show which one is applied.
"""

from dataclasses import replace
from decimal import Decimal

import pytest
from eth_account import Account

from swapgate.core.addresses import NATIVE, checksummed
from swapgate.protocols import across, erc20, erc7683, permit2
from swapgate.protocols.abi import MAX_UINT256, Call, Log, from_hex, to_hex
from swapgate.v1 import signer_admin_pb2 as admin_pb
from swapgate.v1 import signer_pb2 as pb
from swapgate_cli import dev_home
from swapgate_devnet import WALLET_KEY, start_devnet
from swapgate_devnet.contracts import ORIGIN_SETTLER, SPOKE_POOL
from tests.harness.signer_desk import HOUR, STRANGER, Desk, listed
from tests.harness.signer_orders import make_order, order_request
from tests.harness.stack import refused

PAYLOAD, RECIPIENT = "SAFETY_PAYLOAD_NOT_ALLOWED", "SAFETY_RECIPIENT_NOT_ALLOWED"
SPENDING, LOSS = "SAFETY_SPENDING_LIMIT_EXCEEDED", "SAFETY_LOSS_LIMIT_EXCEEDED"
TOKEN = "SAFETY_TOKEN_NOT_ALLOWED"
FAR, TWIN, UNLISTED = 31338, 31339, 31340

each_way = pytest.mark.parametrize("way", ["order", "depositV3", "deposit"])


class BridgeDesk(Desk):
    def terms(self, amount=100, least=99, sold="USDC", bought="USDC", **changes):
        deposit = across.Deposit(
            *(self.wallet, self.wallet, self.token(sold).address, self.token(bought).address),
            *(self.units(amount, sold), self.units(least, bought), FAR, across.NO_RELAYER),
            *(self.now() - 60, self.now() + HOUR),
        )
        return replace(deposit, **changes)

    def order(self, terms, **changes):
        self._nonce += 1
        data = erc7683.AcrossOrderData(
            *(terms.input_token, terms.input_amount, terms.output_token, terms.output_amount),
            *(terms.destination_chain_id, terms.recipient, terms.exclusive_relayer, self._nonce),
            *(terms.exclusivity, terms.message),
        )
        times = (self.now() + 300, terms.fill_deadline)
        order = erc7683.GaslessCrossChainOrder(
            ORIGIN_SETTLER, terms.depositor, self._nonce, self.devnet.chain_id, *times, data
        )
        return replace(order, **changes)

    def asking(self, order):
        self._nonce += 1
        return pb.SignTypedDataRequest(
            request_id=f"intent-{self._nonce}",
            chain_id=self.devnet.chain_id,
            cross_chain_order=pb.CrossChainOrder(encoded_order=to_hex(erc7683.encode_order(order))),
        )

    def bridge(self, way, *amounts, native=False, **changes):
        terms = self.terms(*amounts, **changes)
        if way == "order":
            return self.asking(self.order(terms))
        function = across.DEPOSIT if way == "deposit" else across.DEPOSIT_V3
        call = across.deposit_call(
            SPOKE_POOL, terms, native=native, integrator_id="0x00ab", function=function
        )
        return self.transaction(call)

    def set_far_policy(self, table):
        self.edit_policy({"chains": {"devnet-b": table}})
        self.set_policy()

    def charged(self):
        return {name: amount for name, amount in self.used().items() if amount and name != "day_gas_usd"}


@pytest.fixture(scope="module")
def far_nodes():
    with start_devnet(FAR, market=False) as far, start_devnet(TWIN, market=False) as twin:
        yield [far.rpc_url], [twin.rpc_url]


@pytest.fixture(scope="module")
def running_desk(devnet, far_nodes):
    table = devnet.settings_table() | {"rpc_urls": ["http://127.0.0.1:1"]}
    ids = {"devnet-b": FAR, "twin": TWIN, "unlisted": UNLISTED}
    chains = {name: table | {"chain_id": chain_id} for name, chain_id in ids.items()}
    chains["devnet-b"]["rpc_urls"], chains["twin"]["rpc_urls"] = far_nodes
    tokens = dev_home.allowed(devnet.tokens["USDC"], {"source": "fixed", "usd": 1})
    far = {"native_price": {"source": "fixed", "usd": 2000}, "tokens": tokens}
    policy = {"chains": dict.fromkeys(("devnet-b", "twin"), far)}
    with BridgeDesk(devnet, settings={"chains": chains}, policy=policy) as desk:
        yield desk


@each_way
def test_each_end_is_valued_at_its_own_chains_prices(desk, way):
    effects = desk.sign(desk.bridge(way, 1000, "0.49", bought="WETH")).effects
    (out,), (back,) = effects.max_out, effects.min_in
    assert (out.token.amount, out.chain) == ("1000", "")
    assert (back.token.symbol, Decimal(back.value_usd), back.chain) == ("ETH", 980, "devnet-b")
    assert "0.49 ETH ($980.00) on devnet-b" in effects.summary
    assert desk.charged() == {"day_usd": 1000, "day_loss_usd": 20, "trades_per_hour": 1}
    assert desk.audit_entries()[-1]["min_in"][0]["chain"] == "devnet-b"
    desk.refuses(LOSS, desk.bridge(way, 1000, "0.34", bought="WETH"))  # a gain at the origin's $3,000
    desk.refuses(LOSS, desk.bridge(way, 100, 0))
    desk.refuses(SPENDING, desk.bridge(way, 2501, 2500))


@each_way
def test_an_output_that_no_filler_would_pay_is_refused(desk, way):
    assert "no filler" in desk.refuses(PAYLOAD, desk.bridge(way, 100, "110.01")).message
    desk.sign(desk.bridge(way, 100, 110))


@each_way
def test_terms_that_are_refused(desk, way):
    now, alone = desk.now(), {"exclusive_relayer": STRANGER}
    for changes, cause in (
        ({"depositor": STRANGER}, "depositor"),
        ({"message": b"\0"}, "message"),
        ({"destination_chain_id": UNLISTED}, "not in the policy"),
        ({"destination_chain_id": 2**256 - 1}, "not in the policy"),
        ({"destination_chain_id": desk.devnet.chain_id}, "its origin"),
        ({"output_token": NATIVE}, "zero address"),
        ({"input_token": NATIVE}, "zero address"),
        ({"input_amount": 0}, "nothing"),
        ({"fill_deadline": now + 6 * HOUR + 200}, "fill deadline"),
        ({"fill_deadline": now - 60}, "has passed"),
        ({"exclusivity": 301, **alone}, "exclusivity"),
        ({"exclusivity": across.MAX_EXCLUSIVITY_OFFSET, **alone}, "exclusivity"),
        ({"exclusivity": now + 500, **alone}, "exclusivity"),
    ):
        assert cause in desk.refuses(PAYLOAD, desk.bridge(way, **changes)).message
    for changes in (
        {"destination_chain_id": TWIN},
        {"fill_deadline": now + 6 * HOUR},
        {"exclusivity": 300, **alone},
        {"exclusivity": now + 300, **alone},
    ):
        desk.sign(desk.bridge(way, **changes))


@each_way
def test_the_destinations_lists_decide_what_may_arrive_and_for_whom(desk, way):
    desk.set_policy(chain={"recipients": listed(STRANGER)})
    desk.refuses(RECIPIENT, desk.bridge(way, recipient=STRANGER))
    assert "on devnet-b" in desk.refuses(TOKEN, desk.bridge(way, bought="DAI")).message
    desk.refuses(TOKEN, desk.bridge(way, sold="NORET"))
    dai = dev_home.allowed(desk.token("DAI"), {"source": "fixed", "usd": 1})
    desk.set_far_policy({"recipients": listed(STRANGER), "tokens": dai})
    desk.sign(desk.bridge(way, recipient=STRANGER))
    desk.sign(desk.bridge(way, bought="DAI"))
    desk.sign(desk.bridge(way, sold="USDT"))


@each_way
def test_nothing_is_bridged_without_a_price_at_both_ends(desk, way):
    unpriced = {"source": "unpriced", "day_sell": 1000}
    feed = {"source": "chainlink", "feed": STRANGER, "heartbeat_seconds": 60}
    desk.set_policy(allow={"NORET": unpriced})
    tokens = dev_home.allowed(desk.token("DAI"), unpriced) | dev_home.allowed(desk.token("USDT"), feed)
    desk.set_far_policy({"tokens": tokens})
    for ends in ({"sold": "NORET"}, {"bought": "DAI"}):
        assert "is not bridged" in desk.refuses(PAYLOAD, desk.bridge(way, **ends)).message
    assert "on devnet-b" in desk.refuses("SAFETY_PRICE_UNAVAILABLE", desk.bridge(way, bought="USDT")).message
    desk.sign(desk.bridge(way, sold="DAI"))


@each_way
def test_a_taxed_token_is_not_bridged(desk, way):
    dai = checksummed(desk.token("DAI").address)
    desk.set_policy(chain={"tokens": {dai: {"tax_bps": 200}}})
    assert "is not bridged" in desk.refuses(PAYLOAD, desk.bridge(way, sold="DAI")).message
    desk.set_far_policy({"tokens": dev_home.allowed(desk.token("DAI"), {"source": "fixed", "usd": 1})})
    desk.sign(desk.bridge(way, bought="DAI"))
    desk.set_far_policy({"tokens": {dai: {"tax_bps": 200}}})
    assert "transfer tax" in desk.refuses(PAYLOAD, desk.bridge(way, bought="DAI")).message


def test_an_order_is_for_the_pinned_settler_and_across_alone(desk):
    order = desk.order(desk.terms())
    for changes, cause in (
        ({"origin_settler": STRANGER}, "its settler"),
        ({"origin_chain_id": FAR}, "its origin"),
        ({"open_deadline": desk.now() + 2000}, "open deadline"),
    ):
        assert cause in desk.refuses(PAYLOAD, desk.asking(replace(order, **changes))).message
    request = desk.asking(order)
    message, sound = request.cross_chain_order, request.cross_chain_order.encoded_order
    other_type = sound.replace(erc7683.ORDER_DATA_TYPE.hex(), "11" * 32)
    for message.encoded_order in (other_type, sound + "00", sound[:-2], sound + "00" * 8192):
        desk.refuses(PAYLOAD, request)
    for message.encoded_order in ("", "0xz"):
        with refused("INVALID_ARGUMENT"):
            desk.sign(request)
    message.encoded_order = sound
    assert desk.sign(request) == desk.sign(request)
    request.chain_id, request.request_id = FAR, "elsewhere"
    desk.refuses(PAYLOAD, request)


def test_a_deposit_is_for_the_pinned_pool_and_carries_only_its_input(desk):
    weth = desk.terms("0.1", 299, "WETH")
    call = across.deposit_call(SPOKE_POOL, weth, native=True)
    wide = across.deposit_call(SPOKE_POOL, weth, function=across.DEPOSIT).data
    for other in (
        replace(call, to=STRANGER),
        replace(call, value=call.value + 1),
        replace(call, data=call.data + bytes(32)),
        replace(call, data=across.FILL_RELAY.selector + call.data[4:]),
        across.deposit_call(SPOKE_POOL, desk.terms(), native=True),
        across.deposit_call(SPOKE_POOL, replace(weth, quote_timestamp=desk.now() + 2000)),
        Call(SPOKE_POOL, wide[:36] + b"\1" + wide[37:]),  # the recipient's first byte
        erc20.APPROVE.call(SPOKE_POOL, desk.contracts.permit2, 1),
    ):
        desk.refuses(PAYLOAD, desk.transaction(other))
    assert desk.sign(desk.transaction(call)).effects.max_out[0].token.symbol == "ETH"
    assert desk.sign(desk.transaction(Call(SPOKE_POOL, wide))).effects.max_out[0].token.symbol == "WETH"


def test_an_allowance_to_the_pool_is_bounded_and_is_no_loss(desk):
    desk.set_policy(allow={"NORET": {"source": "unpriced"}})
    usdc, most = desk.token("USDC").address, desk.units(25_000, "USDC")
    desk.refuses(PAYLOAD, desk.approve("USDC", SPOKE_POOL, MAX_UINT256))
    desk.refuses(SPENDING, desk.approve("USDC", SPOKE_POOL, most + 1))
    desk.refuses(PAYLOAD, desk.approve("NORET", SPOKE_POOL, 1))
    desk.refuses(PAYLOAD, desk.approve("USDC", ORIGIN_SETTLER, 1))
    inner = permit2.APPROVE.call(desk.contracts.permit2, usdc, SPOKE_POOL, 1, desk.now() + 60)
    desk.refuses(PAYLOAD, desk.transaction(inner))
    assert "Let Across's SpokePool spend" in desk.sign(desk.approve("USDC", SPOKE_POOL, most)).effects.summary
    assert desk.charged() == {}


def test_only_an_order_that_was_charged_is_opened_and_it_is_not_charged_again(desk):
    order, other = desk.order(desk.terms()), desk.order(desk.terms())
    digest = erc7683.signing_hash(order, desk.contracts.permit2)
    signature = bytes(Account.unsafe_sign_hash(digest, WALLET_KEY).signature)
    call = erc7683.open_for(order, signature)
    assert "did not give" in desk.refuses(PAYLOAD, desk.transaction(call)).message
    assert from_hex(desk.sign(desk.asking(order)).signature) == signature
    for wrong in (
        erc7683.open_for(other, signature),
        erc7683.open_for(replace(order, data=replace(order.data, input_amount=10**9)), signature),
        erc7683.open_for(order, bytes(65)),
        replace(call, data=call.data[:-20] + from_hex(STRANGER)),
        replace(call, value=1),
        replace(call, to=STRANGER),
    ):
        desk.refuses(PAYLOAD, desk.transaction(wrong))
    desk.restart_signer()
    assert "depositNonce" in desk.refuses(PAYLOAD, desk.asking(replace(order, nonce=1))).message
    desk.sign(desk.transaction(call))
    assert desk.charged() == {"day_usd": 100, "day_loss_usd": 1, "trades_per_hour": 1}
    assert desk.used()["day_gas_usd"] == Decimal("0.9")
    desk.admin.Pause(admin_pb.PauseRequest())
    desk.refuses("SAFETY_PAUSED", desk.transaction(call))


def test_two_orders_cannot_make_twin_deposits_that_one_fill_would_take(desk):
    order = desk.order(desk.terms())
    desk.sign(desk.asking(order))
    desk.sign(desk.asking(replace(order, open_deadline=order.open_deadline + 1)))
    twin = replace(order, nonce=1)
    assert "depositNonce" in desk.refuses(PAYLOAD, desk.asking(twin)).message
    for nonce, deposit_nonce in ((1, 1), (2, 0), (3, 0)):
        data = replace(order.data, deposit_nonce=deposit_nonce)
        desk.sign(desk.asking(replace(order, nonce=nonce, data=data)))


def test_orders_of_either_kind_that_share_a_nonce_are_charged_their_maximum(desk):
    chain, usdc, dai = desk.devnet.chain, desk.token("USDC").address, desk.token("DAI").address
    outputs, deadline = [(dai, 50 * 10**18, desk.wallet)], desk.now() + 300
    dutch = make_order("dutch", chain, desk.wallet, usdc, 50 * 10**6, outputs, deadline=deadline, nonce=5)
    desk.sign(order_request(dutch, chain.chain_id))
    for nonce in (5, 5, 6):
        desk.sign(desk.asking(desk.order(desk.terms(), nonce=nonce)))
    assert desk.charged() == {"day_usd": 200, "day_loss_usd": 2, "trades_per_hour": 2}


@each_way
def test_a_swap_and_allowances_before_it_count_in_the_check(desk, way):
    preceding = [desk.swap(100, sold="DAI", bought="USDC"), desk.approve("USDC", SPOKE_POOL, 10**8)]
    for day_usd, codes in ((200, []), (199, [SPENDING])):
        desk.set_policy(day_usd=day_usd)
        verdicts = desk.check(desk.bridge(way), preceding=preceding).verdicts
        assert [verdict.code for verdict in verdicts if not verdict.passed] == codes
    assert desk.charged() == {}


def test_each_step_has_its_own_approval_which_binds_the_destination(desk):
    desk.set_policy(approval_above_usd=50)
    swap, deposit = desk.swap(100, sold="DAI", bought="USDC"), desk.bridge("depositV3")
    for request, preceding in ((swap, []), (deposit, [swap])):
        waiting = desk.check(request, operation_id="both", preceding=preceding)
        assert not waiting.allowed
        desk.admin.Approve(admin_pb.ApproveRequest(id=waiting.approval.id))
    assert desk.check(deposit, preceding=[swap]).allowed
    assert not desk.check(deposit, preceding=[swap, desk.swap(100, sold="DAI", bought="USDC")]).allowed
    assert not desk.check(desk.bridge("depositV3", destination_chain_id=TWIN)).allowed
    desk.sign(swap)
    desk.sign(deposit)


@pytest.mark.parametrize(
    ("way", "sold", "amount"),
    [("order", "USDC", 300), ("depositV3", "USDC", 300), ("deposit", "WETH", "0.1")],
)
def test_the_real_contracts_deposit_what_was_judged(desk, way, sold, amount):
    devnet, native = desk.devnet, sold == "WETH"
    request, paid_in = desk.bridge(way, amount, 299, sold, native=native), desk.token(sold).address
    if way == "order":
        desk.grant_standing_allowance(sold)
        signed = desk.sign(request)
        order = erc7683.decode_order(from_hex(request.cross_chain_order.encoded_order))
        request = desk.transaction(erc7683.open_for(order, from_hex(signed.signature)), gas_limit=500_000)
        effects = signed.effects
    else:
        if not native:
            desk.send(desk.approve(sold, SPOKE_POOL, desk.units(amount, sold)))
        effects = desk.check(request).effects
    before = devnet.balance(NATIVE if native else paid_in, desk.wallet)
    receipt = desk.send(request)
    gas = int(receipt["gasUsed"], 16) * int(receipt["effectiveGasPrice"], 16) if native else 0
    spent = before - devnet.balance(NATIVE if native else paid_in, desk.wallet) - gas
    logs = (
        Log(each["address"], tuple(map(from_hex, each["topics"])), from_hex(each["data"]))
        for each in receipt["logs"]
    )
    (relay,) = filter(None, (across.read_relay(log, SPOKE_POOL, devnet.chain_id) for log in logs))
    (out,), (back,), made = effects.max_out, effects.min_in, relay.deposit
    assert spent == int(out.token.amount_raw) == made.input_amount
    judged = (back.recipient.lower(), back.token.address.lower(), int(back.token.amount_raw))
    assert (made.recipient, made.output_token, made.output_amount) == judged
    assert (made.depositor, made.destination_chain_id) == (desk.wallet, FAR)
