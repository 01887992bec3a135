"""The orders that were run against the real escrow, before the signer's readers and rules."""

from dataclasses import replace
from fractions import Fraction
from pathlib import Path

import pytest

from swapgate.core.addresses import NATIVE
from swapgate.core.chains import registry
from swapgate.core.errors import SwapgateError
from swapgate.core.settings import Settings
from swapgate.protocols.across import as_word
from swapgate.protocols.open_intents import open_call
from swapgate_signer.effects.read import read_transaction
from swapgate_signer.policy.context import Destination
from swapgate_signer.policy.file import PolicyFile
from swapgate_signer.policy.model import build_policy
from swapgate_signer.policy.prices import Prices
from swapgate_signer.policy.rules import judge
from swapgate_signer.signing.cross_chain_checks import land
from tests.harness.judging import context
from tests.harness.open_intents_vectors import load_vectors, order_of, probed
from tests.harness.router_calls import transaction

VECTORS = load_vectors()
AT = {name: address.lower() for name, address in VECTORS["addresses"].items()}
ORIGIN, FAR, NOW = VECTORS["chains"]["origin"], VECTORS["chains"]["destination"], 2_000_000_000
SOUND = order_of(VECTORS["orders"][0]["order"])
PRICES = Prices({NATIVE: Fraction(3000), **{AT[name]: Fraction(1) for name in ("USDC", "DAI", "TAX")}})

LOSSES = {
    "repeated output": "one input and one output",
    "two inputs": "one input and one output",
    "zero output": "Nothing is certain to arrive",
    "false input oracle": "another oracle",
    "other output settler": "another settler",
    "other user": "its user",
    "zero recipient, native": "SAFETY_RECIPIENT_NOT_ALLOWED",
    "recipient aligned left": "not an EVM address",
    "callback to a contract": "callback",
    "taxed output token (2%)": "transfer tax",
}
HARMLESS = {
    *("exclusivity ends", "exclusivity names the payee", "expiry equal to fill deadline"),
    "fill deadline now",  # within the clock's slack, and the escrow only turns it down
}


def refusal(order, tax_bps=200):
    """The first refusal, or "". The forwarder is a listed recipient, so that only its callback is wrong."""
    shared = {"extends": "ethereum", "rpc_urls": "http://127.0.0.1:1"}
    shared["open_intents"] = registry()["ethereum"]["open_intents"]
    chains = {"origin": shared | {"chain_id": ORIGIN}, "far": shared | {"chain_id": FAR}}
    dollar = {"source": "fixed", "usd": 1}
    tokens = {
        AT[name]: {"symbol": name, "decimals": decimals, "price": dollar, "tax_bps": tax}
        for name, decimals, tax in (("USDC", 6, 0), ("DAI", 18, 0), ("TAX", 6, tax_bps))
    }
    table = {"native_price": dollar, "tokens": tokens, "recipients": [AT["forwarder"]]}
    file = PolicyFile(
        bridges=["open-intents"], limits={"trade_usd": 5000}, chains=dict.fromkeys(chains, table)
    )
    policy = build_policy(file, Settings.model_validate({"home": Path(), "chains": chains}), {})
    call, here = open_call(AT["escrow"], order), policy.chain(ORIGIN)
    tx = replace(transaction(call.data, call.value, call.to), chain_id=ORIGIN)
    try:
        effects = land(read_transaction(tx, AT["user"], here.chain), AT["user"], policy)
    except SwapgateError as error:
        return str(error)
    rules = replace(
        context(effects, wallet=AT["user"], now=NOW, limits=file.limits),
        policy=here,
        prices=PRICES,
        destination=Destination(policy.chain(FAR), PRICES),
        bridges=policy.bridges,
    )
    return next((str(breach.error) for found in judge(rules).breaches.values() for breach in found), "")


def paying(**changes):
    return replace(SOUND, outputs=(replace(SOUND.outputs[0], **changes),))


@pytest.mark.parametrize(
    "probe", [each for each in VECTORS["probes"] if "LOSS" in each["finding"]], ids=lambda each: each["name"]
)
def test_each_loss_is_refused_and_its_twin_is_accepted(probe):
    order, name = probed(VECTORS, probe), probe["name"]
    assert LOSSES[name] in refusal(order)
    if name == "zero recipient, native":
        assert refusal(paying(token=bytes(32), amount=33 * 10**16)) == ""
    elif name == "callback to a contract":
        assert refusal(paying(recipient=as_word(AT["forwarder"]))) == ""
    elif name.startswith("taxed"):
        assert refusal(order, tax_bps=0) == ""
    else:
        assert refusal(SOUND) == ""


def test_of_the_other_changed_orders_only_the_harmless_are_accepted():
    changed = [each for each in VECTORS["probes"] if each["changes"]]
    assert {each["name"] for each in changed if not refusal(probed(VECTORS, each))} == HARMLESS


def test_every_recorded_order_is_accepted():
    assert {refusal(order_of(each["order"])) for each in VECTORS["orders"]} == {""}
