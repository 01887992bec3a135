"""The signer as a process, on the Hedera simulator."""

import json
import subprocess
import sys
import time
from decimal import Decimal

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from swapgate.core.addresses import NATIVE, checksummed
from swapgate.core.errors import SwapgateError
from swapgate.core.hedera import long_zero
from swapgate.nodes.hedera.port import Approval, Association
from swapgate.nodes.mirror_node import MirrorNode
from swapgate.protocols.saucerswap import UNWRAP
from swapgate.v1 import signer_admin_pb2 as admin_pb
from swapgate.v1 import signer_pb2 as pb
from swapgate_cli import dev_home
from swapgate_cli.key_editor import CHEAP_COST, KeyEditor
from swapgate_cli.price_proposals import propose_chain
from swapgate_devnet.hedera import BUSY, REPLY_LOST, Fault, Reply
from swapgate_signer.effects.saucerswap_call import SWEEP
from swapgate_signer.keys.wallet import HederaAccount
from swapgate_signer.policy.file import ExchangeRateSource, Twap
from tests.harness.commands import invoke
from tests.harness.hedera import hedera  # noqa: F401
from tests.harness.hedera_bodies import HBAR, NODES, ROUTER, SAUCE, USDC, WHBAR, leg
from tests.harness.hedera_desk import HederaDesk
from tests.harness.stack import refused, wait_for

SECP256K1_ORDER = 0xFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFFEBAAEDCE6AF48A03BBFD25E8CD0364141
USD = 10**6
STRANGER = "0x" + "5a" * 20


@pytest.fixture(scope="module")
def running(hedera):  # noqa: F811
    with HederaDesk(hedera) as desk:
        yield desk


@pytest.fixture
def desk(running):
    running.hedera.recover()
    running.set_policy(trades_per_hour=1000)
    running.admin.Resume(admin_pb.ResumeRequest())
    return running


def buy(desk, least=9_900_000, **fields):
    """100 HBAR, which is $10."""
    return desk.ed.swap((WHBAR, USDC), 100 * HBAR, least, **fields)


def test_wallets_are_listed_with_their_accounts_and_found_by_them(desk):
    listed = {each.name: each for each in desk.signer.ListWallets(pb.ListWalletsRequest()).wallets}
    for name, account in desk.accounts.items():
        (link,), address = listed[name].hedera_accounts, checksummed(account.address)
        assert (link.network, link.account_id, link.address) == ("hedera-devnet", account.id, address)
        assert listed[name].public_key == account.public_key
        assert {desk.budget(text).wallet for text in (name, account.id, address)} == {address}
    assert (listed["ed"].address, listed["ec"].address) == ("", checksummed(desk.ec.address))
    with refused("INVALID_ARGUMENT") as caught:
        desk.sign(buy(desk), wallet="")
    assert "name one of" in caught.message


@pytest.mark.parametrize("wallet", ["ed", "ec"])
def test_the_network_takes_what_is_signed(desk, wallet):
    network, account = desk.hedera, desk.accounts[wallet]
    desk.execute(
        wallet, Association(("0.0.456858",)), desk.swap(wallet, (WHBAR, USDC), 100 * HBAR, 9_900_000)
    )
    bought, coins = network.balance("USDC", account), network.balance("HBAR", account)
    assert bought >= 9_900_000
    approval = Approval("0.0.456858", network.chain.contracts.router, bought)
    desk.execute(wallet, approval, desk.swap(wallet, (USDC, WHBAR), bought, 98 * HBAR))
    assert (network.balance("USDC", account), network.allowance("USDC", account)) == (0, 0)
    assert network.balance("HBAR", account) > coins + 95 * HBAR


def test_signatures_follow_the_bodies_and_ecdsa_is_low_s(desk):
    bodies = buy(desk, nodes=NODES)
    reply = desk.sign(bodies)
    assert reply.key_type == pb.KEY_TYPE_ED25519
    for body, signature in zip(bodies, reply.signatures, strict=True):
        Ed25519PublicKey.from_public_bytes(reply.public_key).verify(signature, body)
    nodes = [f"0.0.{number}" for number in range(3, 13)]
    for _ in range(3):
        reply = desk.sign(desk.ec.associate(USDC, nodes=nodes, transactionFee=1), "ec")
        assert (reply.key_type, len(reply.signatures)) == (pb.KEY_TYPE_ECDSA, 10)
        assert all(int.from_bytes(each[32:]) <= SECP256K1_ORDER // 2 for each in reply.signatures)


def test_each_nodes_fee_cap_counts_and_the_spend_once(desk):
    once = {"day_usd": 10, "day_loss_usd": Decimal("0.1"), "trades_per_hour": 1}
    assert desk.charged(lambda: desk.sign(buy(desk))) == once | {"day_gas_usd": Decimal("0.285")}
    same_id = {"start": int(time.time()), "nanos": 0}
    bodies = buy(desk, nodes=NODES, **same_id)
    assert desk.charged(lambda: desk.sign(bodies)) == once | {"day_gas_usd": Decimal("0.685")}
    another_node = buy(desk, nodes=["0.0.6"], **same_id)
    assert desk.charged(lambda: desk.sign(another_node)) == {"day_gas_usd": Decimal("0.285")}


def test_gas_counts_beyond_the_fee_cap(desk):
    desk.set_policy(day_gas_usd=str(desk.used()["day_gas_usd"] + 1))
    assert "day_gas_usd" in desk.refuses(
        "SAFETY_SPENDING_LIMIT_EXCEEDED", buy(desk, gas=15_000_000, transactionFee=1)
    )
    desk.sign(buy(desk, gas=1_000_000, transactionFee=1))


def test_a_repeated_request_is_free_across_a_restart_and_audited_once(desk):
    bodies = buy(desk, nodes=NODES)
    first, used = desk.sign(bodies, request_id="op/1"), desk.used()
    desk.restart("signer")
    assert (desk.sign(bodies, request_id="op/1"), desk.used()) == (first, used)
    with refused("SAFETY_NONCE_CONFLICT"):
        desk.sign(bodies[:2], request_id="op/1")
    signed, conflict = (each for each in desk.audit() if each.get("request_id") == "op/1")
    assert (signed["account_id"], signed["min_in"][0]["hedera_id"]) == (desk.ed.id, "0.0.456858")
    assert signed["transaction_id"] == conflict["transaction_id"]
    assert signed["transaction_id"] in invoke(desk.home, "audit", "export", "--format", "csv")
    invoke(desk.home, "audit", "verify")


def test_a_payment_reaches_a_payee_or_a_recipient_that_has_an_alias(desk):
    def pay(to, hbar):
        return desk.ed.transfer(NATIVE, (desk.ed.id, -hbar * HBAR), (to, hbar * HBAR))

    own = {"id": desk.friend.id, "address": desk.friend.address}
    desk.set_policy({"payees": {"carol": {"address": "0.0.9001", "day_usd": 15}}, "recipients": [own]})
    desk.sign(pay("0.0.9001", 100))
    (carol,), (friend,) = desk.budget("ec").payees, desk.budget().recipients
    assert (carol.account_id, carol.remaining_usd, friend.account_id) == ("0.0.9001", "5", desk.friend.id)
    desk.refuses("SAFETY_SPENDING_LIMIT_EXCEEDED", pay("0.0.9001", 51))
    desk.refuses("SAFETY_RECIPIENT_NOT_ALLOWED", pay("0.0.9002", 1))
    assert Decimal(desk.sign(pay(desk.friend.id, 200)).effects.loss_usd) == 0


def test_payee_add_takes_only_an_account_that_exists(desk):
    with pytest.raises(SwapgateError, match="does not exist"):
        invoke(desk.home, "payee", "add", "carol", "0.0.99999999", "--day-usd", 5)
    invoke(desk.home, "payee", "add", "carol", desk.friend.id, "--day-usd", 5)
    assert [each.account_id for each in desk.budget().payees] == [desk.friend.id]


def test_a_distant_valid_start(desk):
    now = int(time.time())
    for make in (lambda **fields: buy(desk, **fields), lambda **fields: desk.ed.approve(USDC, 1, **fields)):
        desk.sign(make(start=now + 30))
        assert "valid start" in desk.refuses("SAFETY_PAYLOAD_NOT_ALLOWED", make(start=now + 600))


def test_what_cannot_be_read_is_refused_and_audited(desk):
    desk.refuses("SAFETY_PAYLOAD_NOT_ALLOWED", desk.ed.bodies(cryptoTransfer={}))
    assert desk.audit()[-1]["code"] == "SAFETY_PAYLOAD_NOT_ALLOWED"
    assert "payer" in desk.refuses("SAFETY_PAYLOAD_NOT_ALLOWED", buy(desk), wallet="ec")


def test_evm_payloads_are_not_signed_for_hedera_or_by_ed25519(desk):
    fees = {"gas_limit": 21_000, "max_fee_per_gas": 1, "max_priority_fee_per_gas": 1}
    terms = {"request_id": "evm", "chain_id": desk.hedera.chain_id, "nonce": 0, "to": desk.ec.address, **fees}
    with refused("SAFETY_PAYLOAD_NOT_ALLOWED") as caught:
        desk.signer.SignTransaction(pb.SignTransactionRequest(wallet="ec", **terms))
    assert "only native Hedera" in caught.message
    with refused("INVALID_ARGUMENT") as caught:
        desk.signer.SignTransaction(pb.SignTransactionRequest(wallet="ed", **terms))
    assert "ed lacks an ECDSA key" in caught.message


def test_output_unwrap_and_sweep_go_to_the_wallet_alone(desk):
    sell, held = (
        leg((USDC, WHBAR), ROUTER, 10 * USD, 99 * HBAR),
        leg((USDC, SAUCE), ROUTER, 10 * USD, 495 * USD),
    )
    for make in (
        lambda to: buy(desk, to=to),
        lambda to: desk.ed.multicall(sell, UNWRAP.encode(99 * HBAR, to)),
        lambda to: desk.ed.multicall(held, SWEEP.encode(SAUCE, 495 * USD, to)),
    ):
        desk.sign(make(desk.ed.address))
        for other in (STRANGER, desk.ec.address):
            desk.refuses("SAFETY_RECIPIENT_NOT_ALLOWED", make(other))


def test_a_recipient_with_an_alias_is_listed_and_paid_by_it(desk):
    friend = desk.friend
    desk.set_policy({"recipients": [friend.id]})
    assert "listed with it" in desk.refuses("SAFETY_RECIPIENT_NOT_ALLOWED", buy(desk, to=friend.address))
    with pytest.raises(SwapgateError, match=checksummed(friend.address)):
        invoke(desk.home, "policy", "check")
    desk.set_policy({"recipients": [{"id": friend.id, "address": friend.address}]})
    assert "is sound" in invoke(desk.home, "policy", "check")
    assert f"to {friend.id}." in desk.check(buy(desk, to=friend.address)).effects.summary
    desk.refuses("SAFETY_RECIPIENT_NOT_ALLOWED", buy(desk, to=long_zero(friend.id)))
    desk.execute("ed", desk.swap("ed", (WHBAR, USDC), 100 * HBAR, 9_900_000, to=friend.address))
    assert desk.hedera.balance("USDC", friend) >= 9_900_000


def test_associations_and_allowances_need_a_listed_token_and_spender(desk):
    unlisted = desk.hedera.token("HBARX").address
    assert [each.hedera_id for each in desk.sign(desk.ed.associate(USDC)).effects.associations] == [
        "0.0.456858"
    ]
    assert "the token 0.0.834116" in desk.refuses(
        "SAFETY_TOKEN_NOT_ALLOWED", desk.ed.associate(USDC, unlisted)
    )
    assert desk.charged(lambda: desk.sign(desk.ed.approve(USDC, 5 * USD))) == {"day_gas_usd": Decimal("0.2")}
    desk.refuses("SAFETY_TOKEN_NOT_ALLOWED", desk.ed.approve(unlisted, 5))
    assert "0.0.7777" in desk.refuses(
        "SAFETY_PAYLOAD_NOT_ALLOWED", desk.ed.approve(USDC, 5 * USD, "0.0.7777")
    )
    desk.set_policy({"spenders": ["0.0.7777"]})
    assert desk.charged(lambda: desk.sign(desk.ed.approve(USDC, 5 * USD, "0.0.7777")))["day_loss_usd"] == 5


def test_a_revocation_is_signed_while_paused_and_with_no_mirror(desk):
    desk.admin.Pause(admin_pb.PauseRequest())
    desk.refuses("SAFETY_PAUSED", desk.ed.approve(USDC, 1))
    before = desk.used()["recovery_reserve"]
    desk.hedera.mirror.fail()
    desk.set_policy(day_gas_usd=0)
    desk.sign(desk.ed.approve(desk.hedera.token("HBARX").address, 0, "0.0.7777", nodes=NODES))
    assert desk.used()["recovery_reserve"] == before + 6
    with refused("SAFETY_SPENDING_LIMIT_EXCEEDED"):
        desk.sign(desk.ed.approve(USDC, 0, transactionFee=200 * HBAR))


def test_preceding_transactions_are_judged_and_counted(desk):
    first = [desk.ed.associate(USDC), desk.ed.approve(USDC, 1)]
    assert desk.check(buy(desk), preceding=first).allowed
    assert not desk.check(buy(desk), preceding=[desk.ed.approve(USDC, 1, "0.0.7777")]).allowed
    desk.set_policy(day_gas_usd=str(desk.used()["day_gas_usd"] + Decimal("0.5")))
    assert [desk.check(buy(desk), preceding=first[:count]).allowed for count in (1, 2)] == [True, False]


def test_losses_are_judged_by_the_exchange_rate_and_the_twap(desk):
    prices = {each.symbol: float(each.price_usd) for each in desk.budget().tokens}
    assert prices == {"HBAR": 0.1, "USDC": 1, "SAUCE": pytest.approx(0.02, rel=0.001)}
    desk.sign(buy(desk, 9_500_000))
    for least in (9_499_999, 1, 0):
        desk.refuses("SAFETY_LOSS_LIMIT_EXCEEDED", buy(desk, least))
    desk.sign(desk.ed.swap((WHBAR, SAUCE), 100 * HBAR, 480 * USD))
    desk.refuses("SAFETY_LOSS_LIMIT_EXCEEDED", desk.ed.swap((WHBAR, SAUCE), 100 * HBAR, 470 * USD))


@pytest.mark.parametrize(("age", "allowed"), [(3000, True), (4000, False)])
def test_an_expired_exchange_rate_is_no_price(desk, age, allowed):
    rate = {"cent_equivalent": 10, "hbar_equivalent": 1, "expiration_time": int(time.time()) - age}
    reply = Reply(200, {"current_rate": rate, "next_rate": rate})
    desk.hedera.mirror.hooks.append(lambda request: reply if "exchangerate" in request.path else None)
    desk.set_policy()
    assert {each.code for each in desk.check(buy(desk)).verdicts} - {""} == (
        set() if allowed else {"SAFETY_PRICE_UNAVAILABLE"}
    )


def test_no_trade_without_the_gas_price(desk):
    fixed = {"native_price": {"source": "fixed", "usd": "0.1"}}
    desk.hedera.mirror.fail(400, path="/network/fees")
    desk.set_policy(fixed)
    assert "gas price" in desk.refuses("SAFETY_PRICE_UNAVAILABLE", buy(desk))
    desk.hedera.recover()
    desk.set_policy(fixed)
    desk.sign(buy(desk))


def test_an_approval_serves_one_transaction_id(desk):
    desk.set_policy(approval_above_usd=5)
    with refused("SAFETY_APPROVAL_REQUIRED") as caught:
        desk.sign(buy(desk))
    assert "USDC 0.0.456858" in invoke(desk.home, "approvals")
    desk.admin.Approve(admin_pb.ApproveRequest(id=caught.facts["approval_id"]))
    desk.sign(buy(desk))
    desk.refuses("SAFETY_APPROVAL_REQUIRED", buy(desk))


def test_what_was_bought_of_an_unpriced_token_may_be_sold(desk):
    network, token = desk.hedera, desk.hedera.token("HBARX")
    desk.set_policy({"tokens": {token.id: {"symbol": "HBARX", "decimals": 8, "price": "unpriced"}}})
    desk.sign(desk.ed.swap((WHBAR, token.address), 1, 1000 * HBAR))  # a promise, never sent
    desk.refuses("SAFETY_SPENDING_LIMIT_EXCEEDED", desk.ed.swap((token.address, WHBAR), 1, 1))
    desk.execute("ed", Association((token.id,)), desk.swap("ed", (WHBAR, token.address), 10 * HBAR, 1))
    bought = network.balance(token, desk.ed.id)
    wait_for(lambda: desk.check(desk.ed.swap((token.address, WHBAR), bought, 1)).allowed, "the delivery")
    desk.refuses("SAFETY_SPENDING_LIMIT_EXCEEDED", desk.ed.swap((token.address, WHBAR), bought + 1, 1))


def test_policy_allow(desk):
    assert "It is in force" in invoke(desk.home, "policy", "allow", "0.0.834116")
    price = next(each.price_usd for each in desk.budget().tokens if each.hedera_id == "0.0.834116")
    assert float(price) == pytest.approx(0.125, rel=0.01)
    assert 'tokens."0.0.834116"]' in (desk.home / "policy.toml").read_text()
    assert "quote=0.0.1456986" in invoke(desk.home, "policy", "allow", "hbarx", "--trade-loss-bps", "100")
    assert "unpriced" in invoke(desk.home, "policy", "allow", "0.0.8000003", "--dry-run")
    shown = json.loads(invoke(desk.home, "policy", "show", "--json"))["chains"]["hedera-devnet"]
    assert (shown["recovery_reserve"], shown["tokens"][-1]["trade_loss_bps"]) == ("200", 100)
    for token, cause in (
        ("0.0.8000001", "custom fees"),
        ("0.0.2", "no fungible token"),
        ("FEE", "token's id"),
    ):
        with pytest.raises(SwapgateError, match=cause):
            invoke(desk.home, "policy", "allow", token)


async def test_a_first_policy_is_proposed(desk):
    mirror = MirrorNode(desk.hedera.chain)
    try:
        proposal = await propose_chain(mirror)
    finally:
        await mirror.close()
    sources = {token.symbol: each.source for token, each in proposal.tokens.items()}
    assert (proposal.native.source, proposal.recovery_reserve) == (
        ExchangeRateSource(follow_market=True),
        500,
    )
    assert sources["SAUCE"] == Twap(pool=desk.hedera.pool("SAUCE", "HBAR").address, quote=WHBAR)


def test_keys_are_linked_only_to_accounts_that_they_control(desk, tmp_path, monkeypatch):
    monkeypatch.setattr("swapgate_cli.commands.keys.forbid_core_dumps", lambda: None)
    network, friend, keystore = desk.hedera, desk.friend, KeyEditor(tmp_path)
    dev_home.write_table(tmp_path / "swapgate.toml", {"chains": {network.name: network.settings_table()}})
    keystore.add("main", friend.private_key, "phrase", CHEAP_COST)
    for account, cause in ((desk.ec.id, "has another key"), ("0.0.77", "no account 0.0.77")):
        with pytest.raises(SwapgateError, match=cause):
            invoke(tmp_path, "keys", "link", "--account", account, input="phrase\n")
    assert friend.id in invoke(tmp_path, "keys", "link", input="phrase\n")
    key = {"_type": "ECDSA_SECP256K1", "key": friend.public_key.hex()}
    network.mirror.hooks.append(
        lambda _: Reply(200, {"account": friend.id, "evm_address": STRANGER, "key": key})
    )
    with pytest.raises(SwapgateError, match="state it with --address"):
        invoke(tmp_path, "keys", "link", "--account", friend.id, input="phrase\n")
    assert keystore.unlock("phrase")[0].accounts == {network.name: HederaAccount(friend.id, friend.address)}


def test_withdraw_while_paused(desk):
    network, own = desk.hedera, desk.accounts["ec"]
    safe = network.create_account(hbar=0)
    network.mint("XSAUCE", own, 7 * USD)
    desk.admin.Pause(admin_pb.PauseRequest())
    with refused("TOKEN_NOT_ASSOCIATED"):
        desk.withdraw("max", "0.0.1460200", safe.id, "ec")
    network.associate(safe, "XSAUCE")
    reply = desk.withdraw("max", "0.0.1460200", safe.id, "ec")
    assert (reply.mined, reply.wallet, network.balance("XSAUCE", safe)) == (True, own.id, 7 * USD)
    assert desk.audit()[-1]["transaction_id"] == reply.transaction_id
    assert "Sent" in invoke(
        desk.home, "withdraw", "0.00000001", "hbar", "--to", safe.id, "--wallet", "ed", "-y"
    )
    assert network.balance("HBAR", safe) == 1
    assert desk.withdraw("max", "HBAR", safe.id, "ec").mined
    assert network.balance("HBAR", own) < HBAR // 10
    network.mint("HBAR", own, 1000 * HBAR)


def test_a_withdrawal_is_sent_once_past_a_busy_node_and_a_lost_reply(desk):
    network, faults = desk.hedera, iter([BUSY, REPLY_LOST])
    safe = network.create_account(hbar=0)
    network.consensus.hooks.append(lambda request: next(faults, None))
    assert desk.withdraw("3", "HBAR", safe.id).mined
    assert (next(faults, None), network.balance("HBAR", safe)) == (None, 3 * HBAR)


def test_a_withdrawal_that_no_node_takes_says_that_nothing_was_sent(desk):
    network = desk.hedera
    safe = network.create_account(hbar=0)
    for fault, code in ((Fault(status="INSUFFICIENT_TX_FEE"), "TX_REVERTED"), (BUSY, "UPSTREAM_UNAVAILABLE")):
        network.consensus.hooks[:] = [lambda request, fault=fault: fault]
        with refused(code) as caught:
            desk.withdraw("3", "HBAR", safe.id)
        assert "nothing was sent" in caught.message.lower()
    network.consensus.hooks.clear()
    assert network.balance("HBAR", safe) == 0


def test_a_refusal_after_a_lost_reply_does_not_hide_the_withdrawal(desk):
    network, faults = desk.hedera, iter([REPLY_LOST, Fault(status="INSUFFICIENT_PAYER_BALANCE")])
    safe = network.create_account(hbar=0)
    network.consensus.hooks.append(lambda request: next(faults, None))
    assert desk.withdraw("3", "HBAR", safe.id).mined
    assert (next(faults, None), network.balance("HBAR", safe)) == (None, 3 * HBAR)


def test_without_the_passphrase_a_revocation_needs_the_reserve_and_nothing_is_withdrawn(desk):
    network = desk.hedera
    request = admin_pb.RevokeRequest(chain=network.name, token="USDC", wallet="ed")
    network.mint("USDC", desk.accounts["ed"], USD)
    assert desk.charged(lambda: desk.stranger.Revoke(request)).keys() == {"recovery_reserve"}
    desk.set_policy(chain={"recovery_reserve": 0})
    asked = len(network.consensus.requests)
    with refused("UNAUTHENTICATED"):
        desk.stranger.Revoke(request)
    terms = {"chain": network.name, "token": "HBAR", "amount": "1", "wallet": "ed"}
    with refused("UNAUTHENTICATED"):
        desk.stranger.Withdraw(admin_pb.WithdrawRequest(recipient=desk.friend.id, **terms))
    assert len(network.consensus.requests) == asked


def test_withdrawals_that_would_lose_funds_are_refused(desk):
    for recipient in (
        desk.ed.id,
        desk.hedera.chain.contracts.router,
        "0.0.98",
        "0.0.77777",
        desk.friend.address,
    ):
        with refused("INVALID_ARGUMENT") as caught:
            desk.withdraw("1", "HBAR", recipient)
    assert f"this address is {desk.friend.id}" in caught.message
    with refused("SAFETY_INSUFFICIENT_BALANCE"):
        desk.withdraw("1e9", "HBAR", desk.friend.id)


def test_the_signer_starts_without_a_hedera_sdk():
    script = "import sys, swapgate_signer.main; assert not {'hiero_sdk_python', 'hedera'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_the_owner_revokes_with_no_reserve_and_the_router_cannot_reuse_the_id(desk):
    network, account = desk.hedera, desk.accounts["ed"]
    network.mint("USDC", account, USD)
    desk.execute("ed", Approval("0.0.456858", network.chain.contracts.router, USD))
    desk.execute("ed", Approval("0.0.456858", network.chain.contracts.v1_router, USD))
    routers = network.chain.contracts.router, network.chain.contracts.v1_router

    def left():
        return [network.allowance("USDC", account, router) for router in routers]

    assert left() == [USD, USD]
    desk.set_policy(chain={"recovery_reserve": 0})
    request = admin_pb.RevokeRequest(chain=network.name, token="USDC", wallet="ed")
    reply = desk.admin.Revoke(request)
    assert (reply.mined, reply.spender, left()) == (True, ", ".join(routers), [0, 0])
    request.spender, request.dry_run = routers[1], True
    assert desk.admin.Revoke(request).spender == routers[1]
    start, nanos = map(int, reply.transaction_id.partition("@")[2].split("."))
    desk.refuses("SAFETY_NONCE_CONFLICT", buy(desk, start=start, nanos=nanos))
