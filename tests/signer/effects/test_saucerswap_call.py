"""V1's six calls and V2's splits. Each refusal stands beside an accepted twin."""

import pytest

from swapgate.core.addresses import NATIVE
from swapgate.core.errors import Code, SwapgateError
from swapgate.core.hedera import MAX_INT64, long_zero
from swapgate.protocols import saucerswap_v1
from swapgate.protocols.abi import Function
from swapgate.protocols.saucerswap import REFUND, UNWRAP
from swapgate_signer.effects.hedera_bodies import read_effects, read_shared_body
from swapgate_signer.effects.model import Inflow, Outflow
from tests.harness.hedera_bodies import CHAIN, ROUTER, SAUCE, USDC, V1_ROUTER, WHBAR, Bodies, leg

make = Bodies()
ME, OTHER, START = make.address, "0x" + "5a" * 20, 1_800_000_000
RETIRED, MIDDLE = long_zero("0.0.1062664"), long_zero("0.0.834116")
REFUNDS = REFUND.encode()
ENDS = {"tokens": (USDC, SAUCE), "HBAR in": (WHBAR, USDC), "HBAR out": (USDC, WHBAR)}
SHAPES = pytest.mark.parametrize(("ends", "exact_in"), [(e, exact) for e in ENDS for exact in (True, False)])


def read(bodies, chain=CHAIN):
    return read_effects(read_shared_body(bodies), make.id, ME, chain)


def refusal(bodies, chain=CHAIN):
    with pytest.raises(SwapgateError) as caught:
        read(bodies, chain)
    assert caught.value.code is Code.SAFETY_PAYLOAD_NOT_ALLOWED
    return caught.value.message


def bounds(ends, most, least):
    sold, bought = (NATIVE if token == WHBAR else token for token in ENDS[ends])
    return (Outflow(sold, most),), (Inflow(ME, bought, least),)


def v1(ends, exact_in, path=None, most=100, least=90, tinybars=None, edit=bytes, contract=V1_ROUTER, to=ME):
    hbar_in = ends == "HBAR in"
    function = saucerswap_v1.SWAPS[exact_in, hbar_in, ends == "HBAR out"]
    amounts = (least,) if hbar_in else (most, least) if exact_in else (least, most)
    data = function.encode(*amounts, list(ENDS[ends] if path is None else path), to, START + 9)
    value = most * hbar_in if tinybars is None else tinybars
    return make.call(edit(data), value, contract=contract, start=START)


@SHAPES
def test_a_v1_calls_bounds(ends, exact_in):
    sold, bought = ENDS[ends]
    for path in ((sold, bought), (sold, MIDDLE, bought), (sold, RETIRED, bought)):
        effects = read(v1(ends, exact_in, path))
        assert (effects.most_out, effects.least_in) == bounds(ends, 100, 90)
        assert (effects.recipients, effects.expiry) == ({ME}, START + 9)
    assert OTHER in read(v1(ends, exact_in, to=OTHER)).recipients
    assert read(v1(ends, exact_in, least=0)).least_in == ()


@SHAPES
def test_each_v1_call_is_refused_beside_its_twin(ends, exact_in):
    sold, bought = ENDS[ends]

    def dirty_recipient(data):
        return data.replace(bytes(12) + bytes.fromhex(ME[2:]), b"\1" * 12 + bytes.fromhex(ME[2:]))

    def shifted_path(data):
        at, end = (36, 132) if ends == "HBAR in" else (68, 164)
        return data[:at] + (end + 28).to_bytes(32) + data[at + 32 : end] + bytes(32) + data[end:]

    twins = [
        ({"path": (sold, MIDDLE, sold, bought)}, "repeats a token"),
        ({"path": (sold, bought, MIDDLE, bought)}, "repeats a token"),
        ({"path": (sold,)}, "no pool"),
        ({"path": ()}, "no pool"),
        ({"path": (sold, NATIVE, bought)}, "zero address"),
        ({"most": 0}, "swaps nothing"),
        ({"least": 2**63}, "2^63"),
        ({"edit": lambda data: data + b"\0"}, "follow the last"),
        ({"edit": dirty_recipient}, "longer than 20 bytes"),
        ({"edit": shifted_path}, "offset"),
        ({"contract": CHAIN.contracts.router}, "where a swap must"),
        ({"contract": CHAIN.contracts.v1_factory}, "it calls 0.0.1062784"),
    ]
    if ends == "tokens":
        twins += [({"path": path}, "WHBAR at an end") for path in ((WHBAR, bought), (sold, WHBAR))]
    else:
        retired = tuple(RETIRED if token == WHBAR else token for token in (sold, bought))
        twins += [({"path": path}, "WHBAR at an end") for path in (retired, (bought, sold))]
    if ends != "HBAR in":
        twins += [({"tinybars": 1}, "attaches 1"), ({"most": 2**63}, "2^63")]
    read(v1(ends, exact_in, most=MAX_INT64, least=MAX_INT64))
    for change, reason in twins:
        assert reason in refusal(v1(ends, exact_in, **change)), change


@pytest.mark.parametrize("ends", ENDS)
def test_v1s_functions_for_custom_fees_are_refused(ends):
    plain = saucerswap_v1.SWAPS[True, ends == "HBAR in", ends == "HBAR out"]
    variant = Function(f"{plain.name}SupportingFeeOnTransferTokens({','.join(plain.inputs)})")
    assert variant.selector.hex() in ("b6f9de95", "791ac947", "5c11d795")
    assert "six swaps" in refusal(v1(ends, True, edit=lambda data: variant.selector + data[4:]))


def test_the_retired_whbar_is_a_token_and_not_hbar():
    assert read(v1("tokens", True, (USDC, RETIRED))).least_in == (Inflow(ME, RETIRED, 90),)


def test_v1_is_not_called_on_a_network_that_lacks_it():
    chain = CHAIN.model_copy(update={"contracts": CHAIN.contracts.model_copy(update={"v1_router": None})})
    assert "it calls 0.0.3045981" in refusal(v1("tokens", True), chain)


def split(ends, exact_in, count=2, most=100, last=(), tail=None, tinybars=None):
    """`last` changes the last leg, and `tail` is what follows it."""
    usual = {"tokens": ENDS[ends], "recipient": ROUTER if ends == "HBAR out" else ME, "deadline": START + 9}
    amounts = {"amount": most, "limit": 90} if exact_in else {"amount": 90, "limit": most}
    terms = usual | amounts | {"exact_in": exact_in}
    legs = [leg(**terms)] * (count - 1) + [leg(**terms | dict(last))]
    if tail is None:
        tail = {"tokens": [], "HBAR in": [REFUNDS], "HBAR out": [UNWRAP.encode(90 * count, ME)]}[ends]
    value = most * count * (ends == "HBAR in") if tinybars is None else tinybars
    return make.multicall(*legs, *tail, tinybars=value, start=START)


@SHAPES
def test_a_split_is_the_sum_of_its_legs(ends, exact_in):
    sold, bought = ENDS[ends]
    effects = read(split(ends, exact_in, 4, last={"tokens": (sold, MIDDLE, bought), "deadline": START + 5}))
    assert (effects.most_out, effects.least_in) == bounds(ends, 400, 360)
    assert (effects.recipients, effects.expiry) == ({ME}, START + 5)


def test_only_the_unwraps_minimum_counts_for_a_split_into_hbar():
    assert read(split("HBAR out", True, tail=[UNWRAP.encode(7, ME)])).least_in == (Inflow(ME, NATIVE, 7),)


@SHAPES
def test_each_split_is_refused_beside_its_twin(ends, exact_in):
    sold, bought = ENDS[ends]
    one_more = leg((sold, bought), ROUTER if ends == "HBAR out" else ME, 100, 100, exact_in)
    twins = [
        ({"count": 5}, "limit is 4"),
        ({"last": {"recipient": OTHER}}, "differ in"),
        ({"last": {"recipient": ME if ends == "HBAR out" else ROUTER}}, "differ in"),
        ({"last": {"tokens": (MIDDLE, bought)}}, "differ in"),
        ({"last": {"tokens": (sold, MIDDLE)}}, "differ in"),
        ({"last": {"tokens": (bought, sold)}}, "differ in"),
        ({"last": {"tokens": (sold, bought, MIDDLE, bought)}}, "repeats a token"),
    ]
    if ends == "HBAR in":
        twins += [
            # The second leg would find too little HBAR, and draw WHBAR from the wallet.
            ({"tinybars": 100}, "attaches 100"),
            ({"tinybars": 199}, "attaches 199"),
            ({"tinybars": 201}, "attaches 201"),
            ({"tail": [REFUNDS, one_more, REFUNDS], "tinybars": 300}, "follows a swap"),
            ({"tail": []}, "refundETH"),
        ]
    else:
        twins += [({"tinybars": 1}, "attaches 1"), ({"most": 2**62}, "2^63")]
    if ends == "HBAR out":
        unwrap = UNWRAP.encode(180, ME)
        twins += [
            ({"tail": []}, "leave the output"),
            ({"tail": [unwrap, one_more]}, "follows a swap"),
            ({"tail": [unwrap, UNWRAP.encode(0, OTHER)]}, "follows a swap"),
        ]
    read(split(ends, exact_in, most=2**62 - 1))
    for change, reason in twins:
        assert reason in refusal(split(ends, exact_in, **change)), change
