"""Each refusal stands beside an accepted twin that differs in that one respect."""

import pytest
from hiero_sdk_python.hapi.services.transaction_pb2 import TransactionBody

from swapgate.core.addresses import NATIVE
from swapgate.core.errors import Code, SwapgateError
from swapgate.core.hedera import MAX_INT64, TransactionId
from swapgate.protocols.abi import Function
from swapgate.protocols.saucerswap import MULTICALL, REFUND, UNWRAP
from swapgate_signer.effects.hedera_bodies import read_effects, read_shared_body
from swapgate_signer.effects.model import AllowanceGrant, Inflow, Kind, Layer, Outflow
from swapgate_signer.effects.saucerswap_call import EXACT_INPUT_SINGLE, EXACT_OUTPUT_SINGLE, SWEEP
from tests.harness.hedera_bodies import (
    CHAIN,
    HBAR,
    NODES,
    ROUTER,
    SAUCE,
    USDC,
    WHBAR,
    Bodies,
    account,
    leg,
    token,
)

make = Bodies()
ME, OTHER, START = make.address, "0x" + "5a" * 20, 1_800_000_000
REFUNDS = REFUND.encode()
TOKENS = leg((USDC, SAUCE), ME, 100, 90)
BUY = leg((WHBAR, USDC), ME, 100, 90)
SELL = leg((USDC, WHBAR), ROUTER, 100, 90)
HELD = leg((USDC, SAUCE), ROUTER, 100, 90)
UNWRAPS = UNWRAP.encode(90, ME)
WITH_FEE = Function("unwrapWHBARWithFee(uint256,address,uint256,address)").encode(90, ME, 100, OTHER)


def read(bodies):
    return read_effects(read_shared_body(bodies), make.id, ME, CHAIN)


def sound(**fields):
    return make.call(TOKENS, **{"start": START, "nanos": 5} | fields)


def single(function, price_limit):
    return make.call(function.encode((USDC, SAUCE, 3000, ME, START, 100, 90, price_limit)))


def edited(edit):
    body = TransactionBody.FromString(sound()[0])
    edit(body)
    return [body.SerializeToString()]


def many(count):
    return [f"0x{5000 + each:040x}" for each in range(count)]


def on_nodes(count):
    return sound(nodes=[f"0.0.{3 + each}" for each in range(count)])


def hops(count):
    return make.call(leg(tuple(many(count + 1)), ME, 100, 90))


SECOND = NODES[1:2]
FEE_CAP = b"\x18\x80\x84\xaf\x5f"
TWINS = {
    # The envelope
    "an unknown field": (sound(), [sound()[0] + b"\xf8\x7f\x01"], "field 2047 of TransactionBody"),
    "a batch key": (sound(), sound(batch_key={"ed25519": bytes(32)}), "field 73"),
    "custom fee limits": (sound(), sound(max_custom_fees=[{"account_id": account("0.0.5")}]), "field 1001"),
    "high-volume pricing": (sound(high_volume=False), sound(high_volume=True), "field 1002"),
    "a record": (sound(generateRecord=False), sound(generateRecord=True), "field 5"),
    "a scheduled id": (sound(), edited(lambda b: setattr(b.transactionID, "scheduled", True)), "field 3"),
    "a child's id": (sound(), edited(lambda b: setattr(b.transactionID, "nonce", 1)), "field 4"),
    "another realm": (
        sound(),
        edited(lambda b: setattr(b.contractCall.contractID, "realmNum", 1)),
        "field 2",
    ),
    "a payer by alias": (
        sound(),
        edited(lambda b: setattr(b.transactionID.accountID, "alias", bytes(20))),
        "field 4 of payer",
    ),
    "a second fee cap": (sound(), [sound()[0] + b"\x18\x01"], "repeated"),
    "a padded number": (sound(), [sound()[0].replace(FEE_CAP, FEE_CAP[:-1] + b"\xdf\x00")], "padded"),
    "fields out of order": (sound(), [sound()[0].replace(FEE_CAP, b"") + FEE_CAP], "out of order"),
    "a cut body": (sound(), [sound()[0][:-1]], "ends early"),
    "two kinds in one body": (sound(), [sound()[0] + b"\xc2\x02\x00"], "must be one"),
    "no kind": (sound(), make.bodies(), "must be one"),
    "another payer": (sound(payer=make.id), sound(payer="0.0.7002"), "its payer is 0.0.7002"),
    "no fee cap": (sound(transactionFee=1), sound(transactionFee=0), "no fee cap"),
    "nanoseconds that make a second": (sound(nanos=10**9 - 1), sound(nanos=10**9), "valid start"),
    "a long validity": (*(sound(transactionValidDuration={"seconds": s}) for s in (180, 181)), "181 s"),
    "a long memo": (sound(memo="m" * 100), sound(memo="m" * 101), "memo"),
    "a memo that is no text": (
        sound(memo="memé"),
        [body.replace("memé".encode(), b"mem\xc3\x28") for body in sound(memo="memé")],
        "UTF-8",
    ),
    "too much gas": (sound(gas=15_000_000), sound(gas=15_000_001), "gas"),
    "negative HBAR": (sound(tinybars=0), sound(tinybars=-1), "negative"),
    "a huge body": (sound(), [bytes(6145)], "limit is 6144"),
    # Several nodes
    "too many nodes": (on_nodes(10), on_nodes(11), "limit is 10"),
    "a node twice": (sound(nodes=NODES), sound(nodes=NODES[:1] * 2), "no node twice"),
    **{
        f"another {name} for one node": (sound() + sound(nodes=SECOND), sound() + other, "differ in more")
        for name, other in {
            "id": sound(nodes=SECOND, nanos=6),
            "fee": sound(nodes=SECOND, transactionFee=3 * HBAR),
            "memo": sound(nodes=SECOND, memo="x"),
            "call": make.call(leg((USDC, SAUCE), OTHER, 100, 90), nodes=SECOND, start=START, nanos=5),
        }.items()
    },
    # Calls
    "another contract": (sound(), sound(contract=CHAIN.contracts.whbar), "it calls 0.0.1456985"),
    "bytes after the call": (make.call(TOKENS), make.call(TOKENS + b"\0"), "follow the last"),
    "bytes after a leaf": (make.multicall(TOKENS), make.multicall(TOKENS + b"\0"), "follow the last"),
    "an empty multicall": (make.multicall(TOKENS), make.multicall(), "is empty"),
    "a multicall in a multicall": (
        make.multicall(TOKENS),
        make.multicall(MULTICALL.encode([TOKENS])),
        "0xac9650d8",
    ),
    "an unknown leaf before the refund": (
        make.multicall(BUY, REFUNDS, tinybars=100),
        make.multicall(BUY, b"\1\2\3\4", REFUNDS, tinybars=100),
        "0x01020304",
    ),
    "HBAR with no refund": (
        make.multicall(BUY, REFUNDS, tinybars=100),
        make.multicall(BUY, tinybars=100),
        "refundETH",
    ),
    "HBAR with a bare swap": (make.multicall(BUY, REFUNDS, tinybars=100), make.call(BUY, 100), "refundETH"),
    "a tinybar too many": (*(make.multicall(BUY, REFUNDS, tinybars=n) for n in (100, 101)), "attaches 101"),
    "a tinybar too few": (*(make.multicall(BUY, REFUNDS, tinybars=n) for n in (100, 99)), "attaches 99"),
    "HBAR beside a token": (make.call(TOKENS), make.call(TOKENS, 1), "attaches 1"),
    "no unwrap": (make.multicall(SELL, UNWRAPS), make.multicall(SELL), "leave the output"),
    "an unwrap with a fee": (
        make.multicall(SELL, UNWRAPS),
        make.multicall(SELL, WITH_FEE),
        "leave the output",
    ),
    "an unwrap of another token": (make.multicall(SELL, UNWRAPS), make.multicall(HELD, UNWRAPS), "leave the"),
    "a sweep of another token": (
        *(make.multicall(HELD, SWEEP.encode(each, 90, ME)) for each in (SAUCE, USDC)),
        "leave the output",
    ),
    "a second payout": (
        make.multicall(SELL, UNWRAPS),
        make.multicall(SELL, UNWRAPS, SWEEP.encode(USDC, 0, OTHER)),
        "follows a swap",
    ),
    "recipient zero": (make.call(TOKENS), make.call(leg((USDC, SAUCE), NATIVE, 100, 90)), "leave the output"),
    "a price limit": (*(single(EXACT_OUTPUT_SINGLE, limit) for limit in (0, 1)), "price limit"),
    "a path that loops": (*(make.call(leg((USDC, WHBAR, t), ME, 1, 1)) for t in (SAUCE, USDC)), "repeats"),
    "the zero address as a token": (*(make.call(leg((t, SAUCE), ME, 1, 1)) for t in (USDC, NATIVE)), "zero"),
    "too many hops": (hops(8), hops(9), "limit is 8"),
    "no input": (*(make.call(leg((USDC, SAUCE), ME, n, 1)) for n in (1, 0)), "swaps nothing"),
    "an input of 2^63": (*(make.call(leg((USDC, SAUCE), ME, n, 1)) for n in (MAX_INT64, 2**63)), "2^63"),
    # Associations and allowances
    "another account's association": (make.associate(USDC), make.associate(USDC, owner="0.0.8"), "0.0.8"),
    "an association of nothing": (make.associate(USDC), make.associate(), "one or more"),
    "too many associations": (make.associate(*many(20)), make.associate(*many(21)), "limit is 20"),
    "another account's allowance": (make.approve(USDC, 1), make.approve(USDC, 1, owner="0.0.8"), "0.0.8"),
    "an allowance to the WHBAR contract": (
        *(make.approve(USDC, n, CHAIN.contracts.whbar) for n in (0, 1)),
        "WHBAR contract",
    ),
    "an allowance of WHBAR": (make.approve(WHBAR, 0), make.approve(WHBAR, 1), "allowance of WHBAR"),
    "an unlimited allowance": (make.approve(USDC, MAX_INT64 - 1), make.approve(USDC, MAX_INT64), "unlimited"),
    "an allowance of 2^63, as int64 wraps it": (make.approve(USDC, 1), make.approve(USDC, -(2**63)), "2^63"),
    "an allowance twice": (
        *(make.approve(USDC, 0, also=[make.allowance(each, 5)]) for each in (SAUCE, USDC)),
        "none twice",
    ),
    **{
        f"an allowance of {kind}": (
            make.approve(USDC, 0),
            make.bodies(cryptoApproveAllowance={"tokenAllowances": [make.allowance(USDC, 0)], kind: [entry]}),
            "of cryptoApproveAllowance",
        )
        for kind, entry in {
            "cryptoAllowances": {"amount": 1},
            "nftAllowances": {"tokenId": token(USDC)},
        }.items()
    },
}


@pytest.mark.parametrize("name", TWINS)
def test_refused_beside_its_twin(name):
    accepted, refused, reason = TWINS[name]
    read(accepted)
    with pytest.raises(SwapgateError) as caught:
        read(refused)
    assert caught.value.code is Code.SAFETY_PAYLOAD_NOT_ALLOWED
    assert reason in caught.value.message


def test_every_other_kind_of_body_is_refused():
    kinds = {field.name: field.number for field in TransactionBody.DESCRIPTOR.oneofs_by_name["data"].fields}
    others = kinds.keys() - {"contractCall", "cryptoTransfer", "tokenAssociate", "cryptoApproveAllowance"}
    assert {"tokenAirdrop", "cryptoUpdateAccount", "scheduleCreate", "ethereumTransaction"} < others
    for kind in others:
        with pytest.raises(SwapgateError, match=f"field {kinds[kind]} of TransactionBody"):
            read(make.bodies(**{kind: {}}))


@pytest.mark.parametrize(
    ("bodies", "spent", "got"),
    [
        (make.swap((WHBAR, USDC), HBAR, 9), (NATIVE, 10**8), (USDC, 9)),
        (make.swap((WHBAR, USDC), 1, 9), (NATIVE, 1), (USDC, 9)),
        (make.swap((WHBAR, USDC), 9, 200, exact_in=False), (NATIVE, 200), (USDC, 9)),
        (make.swap((USDC, WHBAR), 100, 90), (USDC, 100), (NATIVE, 90)),
        (make.swap((USDC, WHBAR), 90, 100, exact_in=False), (USDC, 100), (NATIVE, 90)),
        (make.swap((USDC, WHBAR, SAUCE), 100, 90), (USDC, 100), (SAUCE, 90)),
        (make.swap((USDC, WHBAR, SAUCE), 90, 100, exact_in=False), (USDC, 100), (SAUCE, 90)),
        (single(EXACT_INPUT_SINGLE, 0), (USDC, 100), (SAUCE, 90)),
        (single(EXACT_OUTPUT_SINGLE, 0), (USDC, 90), (SAUCE, 100)),
        (make.multicall(SELL, UNWRAP.encode(7, ME)), (USDC, 100), (NATIVE, 7)),
        (make.multicall(HELD, SWEEP.encode(SAUCE, 7, ME)), (USDC, 100), (SAUCE, 7)),
        (make.multicall(HELD, SWEEP.encode(SAUCE, 95, ME)), (USDC, 100), (SAUCE, 95)),
    ],
    ids=lambda _: "",
)
def test_a_swaps_bounds(bodies, spent, got):
    effects = read(bodies)
    assert (effects.kind, effects.recipients) == (Kind.TRADE, {ME})
    assert (effects.most_out, effects.least_in) == ((Outflow(*spent),), (Inflow(ME, *got),))


@pytest.mark.parametrize("exact_in", [True, False])
def test_a_payout_with_no_minimum_promises_nothing(exact_in):
    function = EXACT_INPUT_SINGLE if exact_in else EXACT_OUTPUT_SINGLE
    for bought, payout in ((WHBAR, UNWRAP.encode(0, ME)), (SAUCE, SWEEP.encode(SAUCE, 0, ME))):
        swap = function.encode((USDC, bought, 3000, ROUTER, START, 100, 90, 0))
        assert read(make.multicall(swap, payout)).least_in == ()


def test_the_envelope():
    envelope = read_shared_body(sound(nodes=NODES))
    assert envelope.id == TransactionId(make.id, START * 10**9 + 5)
    assert (envelope.fee_caps, envelope.gas) == (6 * HBAR, 1_000_000)
    effects = read(sound())
    assert (effects.valid_from, effects.expiry) == (START, START + 121)
    assert read(make.call(leg((USDC, SAUCE), ME, 1, 1, deadline=START + 9), start=START)).expiry == START + 9


def test_only_allowances_that_are_all_zero_are_recovery():
    assert read(make.approve(USDC, 0, also=[make.allowance(SAUCE, 0)])).kind is Kind.RECOVERY
    mixed = read(make.approve(USDC, 0, also=[make.allowance(SAUCE, 7)]))
    assert (mixed.kind, mixed.allowances[1]) == (Kind.APPROVAL, AllowanceGrant(Layer.TOKEN, SAUCE, ROUTER, 7))


@pytest.mark.parametrize("address", [NATIVE, USDC])
def test_a_transfer_is_one_debit_of_the_wallet_and_one_equal_credit(address):
    mine, theirs = make.id, "0.0.9001"
    for legs in ([(mine, -5), (theirs, 5)], [(theirs, 5), (mine, -5)]):
        effects = read(make.transfer(address, *legs))
        assert (effects.kind, effects.most_out) == (Kind.PAYMENT, (Outflow(address, 5),))
        assert effects.least_in == (Inflow(f"0x{9001:040x}", address, 5),)
    for legs in (
        [(mine, 5), (theirs, -5)],
        [(mine, -6), (theirs, 5)],
        [(mine, 5), (theirs, -6)],
        [(mine, 0), (theirs, 0)],
        [(mine, -5), (mine, 5)],
        [("0.0.7002", -5), (theirs, 5)],
        [(mine, -5), (theirs, 4), ("0.0.9002", 1)],
    ):
        with pytest.raises(SwapgateError, match="transfer"):
            read(make.transfer(address, *legs))


def test_a_transfer_moves_one_thing_and_spends_no_allowance():
    legs = [{"accountID": account(make.id), "amount": -5}, {"accountID": account("0.0.9001"), "amount": 5}]
    usdc, sauce = ({"token": token(each), "transfers": legs} for each in (USDC, SAUCE))
    read(make.bodies(cryptoTransfer={"transfers": {}, "tokenTransfers": [usdc]}))
    for terms in (
        {"transfers": {"accountAmounts": legs}, "tokenTransfers": [usdc]},
        {"tokenTransfers": [usdc, sauce]},
        {"tokenTransfers": [usdc | {"nftTransfers": [{"serialNumber": 1}]}]},
        {"transfers": {"accountAmounts": [legs[0] | {"is_approval": True}, legs[1]]}},
    ):
        with pytest.raises(SwapgateError):
            read(make.bodies(cryptoTransfer=terms))
