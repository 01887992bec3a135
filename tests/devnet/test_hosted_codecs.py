"""The stand-ins' own codecs against what Uniswap's SDKs produced."""

import re

import pytest
from eth_abi import decode

from swapgate.protocols.abi import from_hex, to_hex
from swapgate.protocols.pools import Pool
from swapgate_devnet.hosted import calldata, orders
from swapgate_devnet.hosted.permits import Permit
from swapgate_devnet.hosted.pricing import PoolPath
from swapgate_devnet.hosted.structs import digest
from swapgate_devnet.hosted.terms import StatedTerms
from tests.harness.shared_data import load_json

SPACINGS = {"100": 1, "500": 10, "3000": 60}


@pytest.mark.parametrize("order_type", orders.SERVICE_NAMES)
def test_an_order_is_encoded_hashed_and_shown_as_by_the_sdk(order_type):
    vector = load_json("uniswapx-vectors.json")[orders.SERVICE_NAMES[order_type]]
    order = orders.decode_order(order_type, from_hex(vector["encodedOrder"]))
    assert to_hex(order.encoded) == vector["encodedOrder"]
    if order_type == "dutch_v3":  # before cosigning, the SDK encodes the input's blocks in each output
        order.outputs[0]["curve"]["relativeBlocks"] = 524292
        assert orders.legs(order)["outputs"][0]["curve"]["relativeBlocks"] == [4, 8]
    data = order.permit_data(vector["permitData"]["domain"]["chainId"])
    assert data["types"] == vector["permitData"]["types"]
    if order_type != "dutch":  # which the Trading API never quotes
        assert data["values"] == vector["permitData"]["values"]
    assert (to_hex(order.hash), to_hex(digest(data))) == (vector["orderHash"], vector["signingDigest"])


@pytest.mark.parametrize(
    "name",
    [
        *("v2_in", "v2_in_multihop_native_out", "v2_out", "v3_in", "v3_out_multihop", "v4_in"),
        *("v4_out_native_in", "v4_out_multihop", "hop_limits_v2_in", "hop_limits_v3_out", "hop_limits_v4_in"),
    ],
)
def test_a_swap_is_encoded_as_by_the_sdk(name):
    vectors = load_json("universal-router-vectors.json")
    (vector,) = (v for v in vectors["vectors"] if (v["name"], v["router_version"]) == (name, "2.1.2"))
    trade, grant = vector["trade"], vector["permit"]
    tokens = {symbol: token["address"].lower() for symbol, token in vectors["tokens"].items()}
    pools = tuple(
        Pool("", int(version), tokens[one], tokens[other], int(fee or 0), SPACINGS.get(fee, 0))
        for version, one, other, fee in re.findall(r"v(\d):(\w+)/(\w+):?(\d*)", trade["routes"][0])
    )
    wallet, exact_in = vectors["accounts"]["wallet"].lower(), trade["type"] == "exact_in"
    terms = StatedTerms(
        *(31337, wallet, wallet if trade["recipient"] == "wallet" else f"0x{1:040x}"),
        *(tokens[trade["token_in"]], tokens[trade["token_out"]], exact_in),
        *(int(trade["quoted_in"]), int(trade["quoted_out"])),
        *(int(trade["nominal_min_out" if exact_in else "nominal_max_in"]), vector["to"], vector["to"]),
        tuple(map(int, trade["hop_limits"])),
    )
    permit = None
    if grant:
        first_input = decode(["bytes", "bytes[]"], from_hex(vector["data"])[4:])[1][0]
        numbers = (int(grant["amount"]), grant["expiration"], grant["nonce"])
        unsigned = Permit(tokens[grant["token"]], *numbers, grant["spender"], grant["sig_deadline"])
        permit = (unsigned, decode(["uint256[6]", "bytes"], first_input)[1])
    data = calldata.execute(terms, PoolPath(pools, terms.token_in), permit, vector["deadline"])
    assert to_hex(data) == vector["data"]
