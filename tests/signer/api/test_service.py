"""What is signed is right, and the envelope and the channel let nothing else be asked."""

import stat
from pathlib import Path

import grpc
import pytest
import rlp
from eth_account import Account
from eth_hash.auto import keccak

from swapgate.protocols import erc20, permit2
from swapgate.protocols.abi import Call, from_hex, to_hex
from swapgate.protocols.universal_router import ROUTER, SENDER, Sweep, UsePermit, V3Swap, Wrap
from swapgate.v1 import signer_admin_pb2, signer_admin_pb2_grpc
from swapgate.v1 import signer_pb2 as pb
from swapgate_devnet import WALLET_KEY
from swapgate_signer.effects.limits import MAX_CALLDATA_BYTES
from tests.harness.signer_desk import GWEI, STRANGER
from tests.harness.stack import Stack, refused

pytestmark = pytest.mark.quick

PAYLOAD = "SAFETY_PAYLOAD_NOT_ALLOWED"


@pytest.mark.parametrize(("nonce", "tip"), [(0, 0), (127, 1), (128, GWEI), (2**64 - 1, 255)])
def test_a_transaction_is_signed_as_eth_account_signs_it(desk, nonce, tip):
    request = desk.transaction(
        erc20.DEPOSIT.call(desk.token("WETH").address, value=10**18),
        nonce=nonce,
        max_priority_fee_per_gas=tip,
    )
    fields = {"chainId": request.chain_id, "nonce": nonce, "to": from_hex(request.to), "value": 10**18}
    fees = {"gas": request.gas_limit, "maxFeePerGas": GWEI, "maxPriorityFeePerGas": tip}
    expected = Account.sign_transaction(fields | fees | {"data": request.data}, WALLET_KEY)
    reply = desk.sign(request)
    raw = from_hex(reply.raw_transaction)
    # The signature's own nonce is salted, so only the fields before it are the same.
    assert rlp.decode(raw[1:])[:-3] == rlp.decode(bytes(expected.raw_transaction)[1:])[:-3]
    assert (Account.recover_transaction(raw).lower(), reply.tx_hash) == (desk.wallet, to_hex(keccak(raw)))
    request.request_id += " again"
    assert desk.sign(request).raw_transaction == reply.raw_transaction


@pytest.mark.parametrize("symbols", [["USDC"], ["DAI", "WETH"]])
def test_the_contracts_accept_a_signed_permit_and_the_swap_that_embeds_it(desk, devnet, symbols):
    sold, contract = desk.token(symbols[0]), desk.contracts.permit2
    request = desk.permit(*(desk.details(symbol, 10**24) for symbol in symbols))
    message = getattr(request, request.WhichOneof("message"))
    details = message.details if len(symbols) > 1 else [message.details]
    entries = tuple(permit2.PermitDetails(d.token, int(d.amount), d.expiration, d.nonce) for d in details)
    permit = permit2.Permit(entries, message.spender, message.sig_deadline, len(symbols) > 1)
    use = UsePermit(permit, from_hex(desk.sign(request).signature))

    assert desk.send(desk.approve(sold, contract, 2**256 - 1))["status"] == "0x1"
    leg = desk.leg(100, sold, 99, "USDT" if sold.symbol == "USDC" else "USDC", fee=100)
    assert desk.send(desk.execute(use, leg, gas_limit=600_000))["status"] == "0x1"
    last = desk.token(symbols[-1]).address
    assert devnet.read(permit2.allowance(contract, desk.wallet, last, desk.universal_router)).nonce == 1


def test_the_reply_states_the_effects_at_the_signers_prices(desk):
    request = desk.swap(300, "0.099", bought="WETH")
    effects = desk.sign(request).effects
    assert [(f.token.symbol, f.token.amount, f.value_usd) for f in effects.max_out] == [
        ("USDC", "300", "300")
    ]
    assert [(f.token.amount, f.value_usd, f.recipient.lower()) for f in effects.min_in] == [
        ("0.099", "297", desk.wallet)
    ]
    assert (effects.loss_usd, effects.max_fee.token.amount, effects.max_fee.value_usd) == (
        "3",
        "0.0003",
        "0.9",
    )
    assert effects.summary == (
        "Spend at most 300 USDC ($300.00) for at least 0.099 WETH ($297.00). "
        "At worst that loses $3.00. Gas costs at most 0.0003 ETH ($0.90)."
    )


def test_the_api_has_no_field_for_a_hash_a_message_a_type_or_another_kind_of_transaction():
    common = {"request_id", "wallet", "chain_id"}
    fees = {"gas_limit", "max_fee_per_gas", "max_priority_fee_per_gas"}
    call = {"nonce", "to", "value", "data"}
    assert set(pb.SignTransactionRequest.DESCRIPTOR.fields_by_name) == common | call | fees
    assert set(pb.SignTypedDataRequest.DESCRIPTOR.fields_by_name) == common | {
        "permit_single",
        "permit_batch",
        "uniswapx_order",
        "cross_chain_order",
    }


def test_a_chain_that_the_policy_lacks(desk):
    desk.sign(desk.swap())
    for request in (desk.swap(chain_id=1), desk.permit(chain_id=1)):
        desk.refuses(PAYLOAD, request)


def test_a_contract_or_selector_that_is_not_pinned(desk):
    desk.sign(desk.swap())
    elsewhere = desk.swap()
    elsewhere.to = STRANGER
    desk.refuses(PAYLOAD, elsewhere)
    usdc = desk.token("USDC").address
    desk.sign(desk.transaction(erc20.APPROVE.call(usdc, desk.contracts.permit2, 1)))
    desk.refuses(PAYLOAD, desk.transaction(erc20.WITHDRAW.call(usdc, 1)))


def test_of_transfers_that_pay_nobody_only_the_empty_self_send_is_signed(desk):
    desk.sign(desk.transaction(Call(desk.wallet)))
    for call in (Call(STRANGER), Call(desk.wallet, value=1), Call(desk.wallet, b"\0")):
        desk.refuses(PAYLOAD, desk.transaction(call))


def test_value_beyond_the_swaps_input(desk):
    def paying(value, *rest):
        path = (desk.token("WETH").address, desk.token("USDC").address)
        swap = V3Swap(True, SENDER, 10**17, 299 * 10**6, path, (500,), False)
        return desk.execute(Wrap(ROUTER, 10**17), swap, *rest, value=value)

    desk.sign(paying(10**17))
    desk.refuses(PAYLOAD, paying(10**17 + 1))
    refund = Sweep(desk.token("ETH").address, SENDER, 0)
    desk.refuses(PAYLOAD, paying(2 * 10**17, refund))


def test_fees_beyond_the_budget(desk):
    desk.set_policy(day_gas_usd=90)
    caught = desk.refuses("SAFETY_SPENDING_LIMIT_EXCEEDED", desk.swap(max_fee_per_gas=100 * GWEI + 1))
    assert caught.facts.pop("approval_id") and caught.facts == {
        "budget": "day_gas_usd",
        "limit": "90",
        "remaining": "90",
    }
    desk.sign(desk.swap(max_fee_per_gas=100 * GWEI))


def test_calldata_past_the_cap(desk):
    request = desk.swap()
    request.data += "00" * MAX_CALLDATA_BYTES
    assert f"limit is {MAX_CALLDATA_BYTES}" in desk.refuses(PAYLOAD, request).message


@pytest.mark.parametrize(
    ("field", "value"),
    [
        *((name, None) for name in ("request_id", "chain_id", "nonce", "to", "gas_limit", "max_fee_per_gas")),
        ("max_priority_fee_per_gas", None),
        ("max_priority_fee_per_gas", GWEI + 1),
        *(("request_id", text) for text in ("x" * 201, "a\nb", "\x1b[2J")),
        *(("value", text) for text in ("-1", "1.5", "0x10", "1e3", "\u0663", str(2**256), "9" * 5000)),
        *(("data", text) for text in ("0xabc", "0xzz", "ab" * 200_000)),
        ("to", "0x1234"),
        ("wallet", "nobody"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_malformed_transaction_names_its_field(desk, field, value):
    request = desk.swap()
    request.ClearField(field) if value is None else setattr(request, field, value)
    with refused("INVALID_ARGUMENT") as caught:
        desk.sign(request)
    assert field in caught.message


def test_a_malformed_permit_or_check_names_its_field(desk):
    with refused("INVALID_ARGUMENT"):
        desk.sign(pb.SignTypedDataRequest(request_id="a", chain_id=desk.devnet.chain_id))
    for field, value in (("amount", str(2**160)), ("amount", ""), ("expiration", 2**48), ("nonce", 2**48)):
        request = desk.permit()
        setattr(request.permit_single.details, field, value)
        with refused("INVALID_ARGUMENT") as caught:
            desk.sign(request)
        assert field in caught.message
    for preceding in ([desk.cancel()] * 9, [desk.cancel(chain_id=1)]):
        with refused("INVALID_ARGUMENT"):
            desk.check(desk.swap(), preceding=preceding)


def test_a_repeated_request_gets_its_signature_again_and_other_content_does_not(desk):
    for request, other in ((desk.swap(100, 99), desk.swap(101)), (desk.permit(), desk.permit(lifetime=9))):
        first, used = desk.sign(request), desk.used()
        assert desk.sign(request) == first
        other.request_id = request.request_id
        with refused("SAFETY_NONCE_CONFLICT"):
            desk.sign(other)
        assert desk.used() == used


@pytest.mark.parametrize("field", ["nonce", "gas_limit", "max_fee_per_gas", "max_priority_fee_per_gas"])
def test_an_id_is_bound_to_every_field(desk, field):
    desk.sign(request := desk.cancel())
    setattr(request, field, getattr(request, field) + 1)
    with refused("SAFETY_NONCE_CONFLICT"):
        desk.sign(request)


def test_a_refused_id_may_be_tried_again(desk):
    desk.refuses("SAFETY_LOSS_LIMIT_EXCEEDED", desk.swap(100, 1, request_id="twice"))
    desk.sign(desk.swap(100, 99, request_id="twice"))


def test_a_check_spends_and_writes_nothing(desk):
    before = desk.audit_entries()
    reply = desk.check(desk.swap(100, 99), operation_id="fine")
    assert reply.allowed and all(verdict.passed for verdict in reply.verdicts)
    assert [verdict.rule for verdict in reply.verdicts] == [
        *("payload", "pause", "token_allowlist", "recipient", "price"),
        *("spending_limit", "rate_limit", "loss", "approval"),
    ]
    assert (reply.limits.slippage_bps, reply.budgets[0].remaining) == (100, "25000")
    assert not desk.check(desk.swap(100, 1)).allowed
    assert desk.audit_entries() == before and not any(desk.used().values())


def test_a_check_counts_the_transactions_that_come_first(desk):
    desk.set_policy(day_gas_usd="1.8")
    approval = desk.approve("USDC", desk.contracts.permit2, 1)
    approval.ClearField("nonce")
    assert desk.check(desk.swap(), preceding=[approval]).allowed
    assert not desk.check(desk.swap(), preceding=[approval, approval]).allowed
    assert desk.check(desk.swap(), preceding=[desk.approve("USDC", STRANGER, 1)]).verdicts[0].code == PAYLOAD


def test_admin_calls_on_the_routers_socket(desk):
    desk.admin.Pause(signer_admin_pb2.PauseRequest())
    intruder = signer_admin_pb2_grpc.SignerAdminServiceStub(desk.channel("signer"))
    for method in signer_admin_pb2.DESCRIPTOR.services_by_name["SignerAdminService"].methods:
        with pytest.raises(grpc.RpcError) as raised:
            getattr(intruder, method.name)(getattr(signer_admin_pb2, method.input_type.name)())
        assert raised.value.code() is grpc.StatusCode.UNIMPLEMENTED
    assert desk.budget().paused


def test_the_sockets_and_the_ledger_are_closed_to_other_users(desk):
    paths = [Path(desk.address(name).removeprefix("unix:")) for name in ("signer", "admin")]
    paths += [desk.home / "signer", *desk.home.glob("signer/ledger.db*"), *desk.home.glob("signer/keys/*")]
    assert [path for path in paths if stat.S_IMODE(path.stat().st_mode) & 0o077] == []


def test_with_no_key_it_starts_and_lists_no_wallets(devnet):
    with Stack(devnet, ["signer"], key=False) as stack:
        assert not stack.signer.ListWallets(pb.ListWalletsRequest()).wallets
        with refused("INVALID_ARGUMENT") as caught:
            stack.signer.GetBudget(pb.GetBudgetRequest())
        assert "swapgate keys create" in caught.message
