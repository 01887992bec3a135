"""Calldata from Uniswap's SDK, with its bounds and what it really did."""

from dataclasses import replace

import pytest

from swapgate.core.errors import SwapgateError
from swapgate.core.tokens import Token
from swapgate.protocols.abi import from_hex
from swapgate.protocols.universal_router import decode_execute, encode_execute
from swapgate_signer.effects.model import WHOLE_PORTION, AllowanceGrant, FeePayment, Layer
from swapgate_signer.effects.read import read_transaction
from swapgate_signer.policy.file import Limits
from tests.harness import judging
from tests.harness.router_calls import CHAIN as RIGGED_CHAIN
from tests.harness.router_calls import ETHEREUM, transaction
from tests.harness.shared_data import load_json

DATA = load_json("universal-router-vectors.json")
CHAIN = ETHEREUM.model_copy(update={"chain_id": RIGGED_CHAIN.chain_id})
WALLET, FEE_RECIPIENT, OTHER = (
    DATA["accounts"][name].lower() for name in ("wallet", "fee_recipient", "other_recipient")
)
TOKENS = {symbol: Token(t["address"].lower(), symbol, t["decimals"]) for symbol, t in DATA["tokens"].items()}
USD = {"ETH": 3000, "WETH": 3000, "USDC": 1, "DAI": 1, "WBTC": 60_000}


def each(section):
    return pytest.mark.parametrize(
        "vector", DATA[section], ids=lambda v: f"{v['name']}-{v['router_version']}"
    )


def tx_of(vector):
    return transaction(from_hex(vector["data"]), int(vector["value"]), to=vector["to"].lower())


def amounts(by_symbol):
    return {TOKENS[symbol].address: int(amount) for symbol, amount in by_symbol.items()}


def paid(effects):
    return {flow.token: flow.amount for flow in effects.most_out}


def received(effects, recipient=WALLET):
    return {flow.token: flow.amount for flow in effects.least_in if flow.recipient == recipient}


def refusal(vector, **lists):
    """Under the default policy, with room for the vectors' sizes."""
    return judging.refusal(
        tx_of(vector),
        chain=CHAIN,
        wallet=WALLET,
        now=vector["block_timestamp"],
        tokens={TOKENS[symbol]: usd for symbol, usd in USD.items()},
        limits=Limits(trade_usd=250_000, day_usd=250_000, day_loss_usd=5000),
        **lists,
    )


@each("vectors")
def test_the_effects_equal_the_vectors_bounds(vector):
    effects = read_transaction(tx_of(vector), WALLET, CHAIN)
    assert paid(effects) == amounts(vector["max_out"])
    assert received(effects) == amounts(vector["min_in"])
    assert received(effects, OTHER) == amounts(vector["min_to_other_recipient"])
    assert effects.recipients == {OTHER if vector["min_to_other_recipient"] else WALLET}
    assert effects.expiry == vector["deadline"]

    grants, fees = (), ()
    if permit := vector["permit"]:
        terms = permit["spender"].lower(), int(permit["amount"]), permit["expiration"]
        grants = (AllowanceGrant(Layer.PERMIT2, TOKENS[permit["token"]].address, *terms, embedded=True),)
    if fee := vector["fee"]:
        portion = int(fee.get("portion", 0)) * WHOLE_PORTION // int(fee.get("of", 1))
        fees = (FeePayment(FEE_RECIPIENT, TOKENS[fee["token"]].address, int(fee.get("amount", 0)), portion),)
    assert (effects.allowances, effects.fees) == (grants, fees)


@each("vectors")
def test_only_no_deadline_another_recipient_and_an_unlisted_fee_recipient_are_refused(vector):
    if vector["deadline"] is None:
        assert "no deadline" in refusal(vector)
    elif vector["min_to_other_recipient"]:
        assert "`recipients`" in refusal(vector)
        assert refusal(vector, recipients=[OTHER]) == ""
    elif vector["fee"]:
        assert "`fee_recipients`" in refusal(vector)
        assert refusal(vector, fee_recipients=[FEE_RECIPIENT]) == ""
    else:
        assert refusal(vector) == ""


@each("vectors")
def test_our_encoder_gives_the_sdks_bytes(vector):
    data = from_hex(vector["data"])
    commands, deadline = decode_execute(data, vector["router_version"])
    again = encode_execute(commands, deadline or 0, vector["router_version"])
    assert again == data if deadline else again[4 + 3 * 32 :] == data[4 + 2 * 32 :]


@each("vectors")
def test_the_other_router_is_refused(vector):
    (other,) = set(CHAIN.contracts.routers.values()) - {vector["to"].lower()}
    with pytest.raises(SwapgateError, match="read as a call to Universal Router"):
        read_transaction(replace(tx_of(vector), to=other), WALLET, CHAIN)


@each("sdk_oddities")
def test_oddities_that_leave_funds_in_the_router_are_refused(vector):
    if vector["name"] != "fee_above_slippage":
        assert "in the router, where anyone can take it" in refusal(vector)
        return
    assert refusal(vector, fee_recipients=[FEE_RECIPIENT]) == ""  # it only reverts
    effects = read_transaction(tx_of(vector), WALLET, CHAIN)
    assert (paid(effects), received(effects)) == (amounts(vector["max_out"]), amounts(vector["min_in"]))


@each("exact_out_probes")
def test_a_probe_is_refused_unless_the_contracts_enforce_its_output(vector):
    """So every probe that delivered short or overcharged is refused."""
    measured, commands = vector["measured"], "".join(vector["commands"])
    if "reverted" in measured and "BALANCE_CHECK" not in commands and "repeated" not in vector["name"]:
        effects = read_transaction(tx_of(vector), WALLET, CHAIN)
        assert paid(effects) == amounts(vector["amount_in_maximum"])
        assert list(received(effects).values()) == list(amounts(vector["asked_out"]).values())
    else:
        with pytest.raises(SwapgateError, match="SAFETY_PAYLOAD_NOT_ALLOWED"):
            read_transaction(tx_of(vector), WALLET, CHAIN)
