"""What `policy allow` finds out about a token, behind a free tier's provider."""

import tomllib

import pytest

from swapgate.core.addresses import checksummed
from swapgate.core.errors import Code, SwapgateError
from swapgate.protocols.abi import to_hex
from swapgate.runtime.config import load_settings
from swapgate.v1.signer_admin_pb2 import GetPolicyRequest
from swapgate.v1.signer_pb2 import GetBudgetRequest
from swapgate_cli.price_proposals import least_observations
from swapgate_devnet.provider import FREE_TIER, start_provider
from tests.harness.commands import invoke
from tests.harness.stack import Stack
from tests.harness.traps import Sly, Trap

_CARDINALITY_BIT = 200


@pytest.fixture(scope="module")
def stack(devnet):
    with (
        start_provider(devnet.rpc_url, FREE_TIER, seed=1) as provider,
        Stack(devnet, ["signer"], providers=[provider]) as services,
    ):
        yield services


def allow(stack, *arguments):
    return invoke(stack.home, "policy", "allow", *arguments)


def table(stack):
    return tomllib.loads((stack.home / "policy.toml").read_text())["chains"]["devnet"]


def test_a_token_that_cannot_be_sold_or_taxes_over_a_tenth_is_refused(stack, devnet):
    trap, before = Trap(devnet, "TRAP", 2), table(stack)
    for rules, cause in (
        ({"no_sales": True}, "its sale reverted"),
        ({"sale_tax_bps": 9000}, "a sale by 90%"),
        ({"purchase_tax_bps": 1001}, "a purchase by 10.01%"),
    ):
        with pytest.raises(SwapgateError, match=cause) as caught:
            allow(stack, trap.arm(**rules), "--usd", "1")
        code = Code.SAFETY_TAX_TOO_HIGH if "purchase" in cause else Code.SAFETY_TOKEN_NOT_SELLABLE
        assert caught.value.code is code and table(stack) == before

    shown = allow(stack, trap.arm(purchase_tax_bps=20, sale_tax_bps=40))
    assert "V2 0.3% with USDC: gives 99." in shown and "Look-alike" not in shown
    assert "TRAP, with a tax of 0.2%" in shown and "USDC, with a tax of 0.4%" in shown
    assert checksummed(trap.address) in table(stack)["tokens"]

    shown = allow(stack, trap.arm(no_sales=True), "--usd", "0.01")
    assert "will buy no more" in shown and "It is in force" in shown


@pytest.mark.long
def test_the_larger_tax_is_written_and_follows_the_token_up_to_the_limit(stack, devnet):
    trap = Trap(devnet, "TOLL", 2)

    def told():
        request = GetBudgetRequest(chain_id=devnet.chain_id, no_prices=True)
        return next(t.tax_bps for t in stack.signer.GetBudget(request).tokens if t.symbol == "TOLL")

    assert "tax_bps = 500." in allow(stack, trap.arm(300, 500), "--usd", "1") and told() == 500
    assert "tax_bps = 1000 (was 500)" in allow(stack, trap.arm(1000, 200)) and told() == 1000
    assert "will buy no more" in allow(stack, trap.arm(0, 9000)) and told() == 1000
    assert "tax_bps = 0 (was 1000)" in allow(stack, trap.arm()) and told() == 0


@pytest.mark.parametrize("version", [2, 4])
def test_a_tax_on_top_is_written_shown_and_follows_the_token(stack, devnet, version):
    sly = Sly(devnet, f"TOP{version}", version)

    def told():
        (chain,) = stack.admin.GetPolicy(GetPolicyRequest()).chains
        return next((t.tax_bps, t.tax_on_top) for t in chain.tokens if t.address == checksummed(sly.address))

    with pytest.raises(SwapgateError, match="Nothing was changed"):
        allow(stack, sly.arm(on_top_bps=1001), "--usd", "1")
    shown = allow(stack, sly.arm(on_top_bps=500), "--usd", "1")
    assert "tax_on_top = true" in shown and "may lose that much more" in shown and told() == (500, True)
    assert "500 on top" in invoke(stack.home, "policy", "show")
    allow(stack, sly.arm(on_top_bps=30))
    assert told() == (30, True)
    assert "tax_on_top = false (was true)" in allow(stack, sly.arm())
    assert told() == (0, False)


def with_history(devnet, trap, count):
    """Its V3 pool keeps this many observations."""
    devnet.swap(trap.pool, trap.token, 10**21)
    # Its first observation is made an hour old, so the pool can give an average for now.
    first = int(devnet.rpc("eth_getStorageAt", trap.pool.id, "0x8", "latest"), 16)
    devnet.rpc("anvil_setStorageAt", trap.pool.id, "0x8", to_hex((first - 3600).to_bytes(32)))
    slot0 = int(devnet.rpc("eth_getStorageAt", trap.pool.id, "0x0", "latest"), 16)
    slot0 = slot0 & ~(0xFFFFFFFF << _CARDINALITY_BIT) | (count << 16 | count) << _CARDINALITY_BIT
    devnet.rpc("anvil_setStorageAt", trap.pool.id, "0x0", to_hex(slot0.to_bytes(32)))
    return trap.arm()


@pytest.mark.long
def test_a_token_that_is_paired_only_with_a_middle_token_is_tried_and_priced(stack, devnet):
    trap, middle = Trap(devnet, "FAR", 3, "BYTES"), checksummed(devnet.tokens["BYTES"].address)
    with pytest.raises(SwapgateError, match="its sale reverted"):
        allow(stack, trap.arm(no_sales=True))
    trap.arm()
    shown = allow(stack, with_history(devnet, trap, 1801), "--dry-run")
    assert f"V3 0.3% with BYTES {middle}" in shown and shown.count("with no tax") == 2
    assert "unpriced" in shown and f"allow {middle} before" in shown

    allow(stack, middle, "--usd", "1")
    shown = allow(stack, trap.address)
    assert f"quote={middle}" in shown and "It is in force" in shown and "Middle token" not in shown


def test_a_middle_tokens_tax_is_not_taken_for_the_tokens_own(stack, devnet):
    middle = Trap(devnet, "MID", 2)
    allow(stack, middle.arm(purchase_tax_bps=30, sale_tax_bps=30), "--usd", "1")
    token = devnet.deploy_token("BEYOND")
    devnet.create_pool(2, token, 10**24, middle.token, 10**24)
    devnet.mine(3)
    assert "Not tried: its middle token MID taxes transfers" in allow(stack, token.address, "--dry-run")


def test_a_pool_that_keeps_twenty_observations_is_no_price_source(stack, devnet):
    def keeping(count):
        return allow(stack, with_history(devnet, Trap(devnet, "SHORT", 3), count), "--dry-run")

    shown = keeping(20)
    assert "unpriced" in shown and "increaseObservationCardinalityNext(1801)" in shown
    assert "twap pool=" in keeping(1801)
    assert least_observations(devnet.chain.model_copy(update={"block_seconds": 12})) == 151


@pytest.mark.parametrize("symbol", ["USDC", "USD\u0421"])
def test_a_fake_usdc_is_named_as_one(stack, devnet, symbol):
    shown = allow(stack, Trap(devnet, symbol, 2, "WETH").arm(), "--dry-run")
    assert f"looks like USDC {checksummed(devnet.tokens['USDC'].address)}, and is another token" in shown
    assert ("spelt 'USD\\u0421'" in shown) == (symbol != "USDC")


def test_a_hook_is_shown_and_listed_only_when_it_is_named(stack, devnet):
    hook = checksummed(devnet.deploy_hook(fee_bps=300))
    token = Trap(devnet, "HOOKED", 4, "ETH", hooks=hook.lower()).arm()
    with Stack(devnet, []) as with_logs:
        assert f"--hook {hook}" in allow(with_logs, token, "--dry-run")

    shown = allow(stack, token)
    assert "too few logs" in shown and "Not tried" in shown and not table(stack).get("hooks")
    shown = allow(stack, token, "--hook", hook)
    assert f"with ETH, hook {hook}" in shown and shown.count("with no tax") == 2
    assert table(stack)["hooks"] == [hook]
    assert load_settings(stack.home, {}).chain("devnet").hooks == (hook.lower(),)
