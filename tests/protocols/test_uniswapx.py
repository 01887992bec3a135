from dataclasses import replace

import pytest
from eth_account.messages import encode_typed_data
from eth_hash.auto import keccak

from swapgate.core.chains import Chain, registry
from swapgate.protocols import uniswapx, uniswapx_json
from swapgate.protocols.abi import MalformedData, from_hex, to_hex
from swapgate.protocols.uniswapx_orders import DecayCurve, WorstCase, worst_case
from tests.harness.shared_data import load_json

VECTORS = load_json("uniswapx-vectors.json")
PERMIT2 = "0x000000000022d473030f116ddee9f6b43ac78ba3"
SWAPPER, OTHER, SOLD, BOUGHT = ("0x" + digit * 40 for digit in "1234")

every_type = pytest.mark.parametrize("kind", uniswapx.SERVICE_NAMES)


def vector(kind):
    return VECTORS[uniswapx.SERVICE_NAMES[kind]]


def order_of(kind):
    return uniswapx_json.from_values(kind, vector(kind)["permitData"]["values"])


def as_the_sdk_encodes(order):
    """Before cosigning it writes one override of 0, and in V3 gives every output the input's blocks."""
    if order.type == "dutch_v3":
        blocks = order.input.curve.relative_blocks
        outputs = tuple(
            replace(out, curve=replace(out.curve, relative_blocks=blocks)) for out in order.outputs
        )
        order = replace(order, outputs=outputs)
    if order.type in ("dutch_v2", "dutch_v3"):
        order = replace(order, cosigner_data=replace(order.cosigner_data, output_overrides=(0,)))
    return order


@every_type
def test_hashes_and_encodings_equal_the_sdks(kind):
    expected, order = vector(kind), order_of(kind)
    chain_id = expected["permitData"]["domain"]["chainId"]
    assert to_hex(uniswapx.order_hash(order)) == expected["orderHash"]
    assert to_hex(uniswapx.signing_hash(order, chain_id, PERMIT2)) == expected["signingDigest"]
    assert to_hex(uniswapx.encode_order(as_the_sdk_encodes(order))) == expected["encodedOrder"]
    assert uniswapx.decode_order(kind, from_hex(expected["encodedOrder"])) == as_the_sdk_encodes(order)
    assert uniswapx.decode_order(kind, uniswapx.encode_order(order)) == order
    assert uniswapx_json.from_permit_data(kind, expected["permitData"], chain_id, PERMIT2) == order
    assert uniswapx_json.from_values(kind, uniswapx_json.to_values(order)) == order
    assert uniswapx_json.typed_data(order, chain_id, PERMIT2)["types"] == expected["permitData"]["types"]


@every_type
def test_a_wallet_signs_the_same_digest_for_two_outputs(kind):
    order = order_of(kind)
    order = replace(order, outputs=(*order.outputs, replace(order.outputs[0], recipient=OTHER)))
    data = uniswapx_json.typed_data(order, 7, PERMIT2)
    message = encode_typed_data(data["domain"], data["types"], data["values"])
    assert keccak(b"\x19\x01" + message.header + message.body) == uniswapx.signing_hash(order, 7, PERMIT2)


@every_type
def test_the_worst_case_is_the_signed_limits_summed_by_recipient(kind):
    order = order_of(kind)
    (output,) = order.outputs
    order = replace(order, outputs=(output, replace(output, recipient=OTHER), output))
    floor = 305 * 10**15
    assert worst_case(order) == WorstCase(SOLD, 10**9, {(BOUGHT, SWAPPER): 2 * floor, (BOUGHT, OTHER): floor})


@pytest.mark.parametrize(("kind", "limit"), [("dutch_v2", "end_amount"), ("dutch_v3", "max_amount")])
def test_a_rising_input_counts_at_its_end(kind, limit):
    order = order_of(kind)
    order = replace(order, input=replace(order.input, **{limit: 2 * 10**9}))
    assert worst_case(order).most_in == 2 * 10**9
    assert uniswapx_json.to_values(order)["permitted"]["amount"] == "2000000000"


@every_type
def test_only_the_exact_encoding_decodes(kind):
    data = from_hex(vector(kind)["encodedOrder"])
    shifted = (64).to_bytes(32) + bytes(32) + data[32:]
    for wrong in (b"", data[:-32], data + b"\0", shifted):
        with pytest.raises(MalformedData):
            uniswapx.decode_order(kind, wrong)
    for other in set(uniswapx.SERVICE_NAMES) - {kind}:
        with pytest.raises(MalformedData):
            uniswapx.decode_order(other, data)


@pytest.mark.parametrize(
    "spelling",
    [513, 513.0, "513", "0x0201", {"type": "BigNumber", "hex": "0x0201"}, {"_hex": "0x201"}],
    ids=str,
)
def test_numbers_in_every_spelling(spelling):
    values = uniswapx_json.to_values(order_of("dutch_v2"))
    values["nonce"] = values["witness"]["info"]["nonce"] = spelling
    assert uniswapx_json.from_values("dutch_v2", values).info.nonce == 513


@pytest.mark.parametrize(
    "wrong",
    [None, True, "", "0x", "1.5", "1e3", "1_0", "\u0661", -1, "-1", 0.5, 1e18, 2**256, [1], {}],
    ids=repr,
)
def test_what_is_no_exact_uint256_is_refused(wrong):
    with pytest.raises(MalformedData, match="amount is not a uint256"):
        uniswapx_json.read_number(wrong, "amount")


def test_a_curve_may_be_a_list_and_may_rise():
    values = uniswapx_json.to_values(order_of("dutch_v3"))
    rising = ["-5", {"type": "BigNumber", "hex": "-0x10"}]
    values["witness"]["baseInput"]["curve"] = {"relativeBlocks": [4, 8], "relativeAmounts": rising}
    curve = uniswapx_json.from_values("dutch_v3", values).input.curve
    assert (curve, curve.blocks) == (DecayCurve(524292, (-5, -16)), (4, 8))
    values["witness"]["baseInput"]["curve"]["relativeBlocks"] = [2**16]
    with pytest.raises(MalformedData, match="relativeBlocks"):
        uniswapx_json.from_values("dutch_v3", values)


@pytest.mark.parametrize(
    ("part", "key", "value", "problem"),
    [
        ("values", "spender", OTHER, "values.spender differs"),
        ("values", "nonce", 514, "values.nonce differs"),
        ("values", "deadline", 1, "values.deadline differs"),
        ("values", "permitted", {"token": SOLD, "amount": 10**9 + 1}, "values.permitted differs"),
        ("values", "permitted", {"token": BOUGHT, "amount": 10**9}, "values.permitted differs"),
        ("values", "witness", None, "values.witness has no info"),
        ("values", "spender", "0x12", "values.spender is not an address"),
        ("domain", "chainId", 2, "another chain"),
        ("domain", "verifyingContract", OTHER, "not Permit2's"),
        ("domain", "name", "Permit3", "not Permit2's"),
    ],
)
def test_a_permit_that_is_not_the_orders_is_refused(part, key, value, problem):
    data = uniswapx_json.typed_data(order_of("dutch_v2"), 1, PERMIT2)
    data[part][key] = value
    with pytest.raises(MalformedData, match=problem):
        uniswapx_json.from_permit_data("dutch_v2", data, 1, PERMIT2)


def test_the_registry_has_the_published_reactors():
    published = load_json("deployments.json")["chains"]
    for name, entry in registry().items():
        chain = Chain.model_validate({**entry, "name": name, "rpc_urls": "http://127.0.0.1:1"})
        facts = published[name]["uniswapX"]
        reactors = {uniswapx.SERVICE_NAMES[kind]: address for kind, address in chain.reactors.items()}
        assert reactors == {kind: address.lower() for kind, address in facts["reactors"].items()}
        assert (chain.trading_api_order_type or "").upper() == (facts["tradingApiRouting"] or "")
