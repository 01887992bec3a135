from decimal import Decimal

import pytest

from swapgate.core.addresses import NATIVE
from swapgate.core.errors import Code, SwapgateError
from swapgate.core.settings import Settings
from swapgate_devnet import WALLET
from swapgate_signer.policy.budgets import payee_budget
from swapgate_signer.policy.model import load_policy

WETH, USDC = "0xC02aaA39b223FE8D0A0e5C4F27eAD9083C756Cc2", "0xA0b86991c6218b36c1d19D4a2e9Eb0cE3606eB48"
FEED, MULTICALL = "0x5f4eC3Df9cbd43714FE2740f5E3616155c5b8419", "0xcA11bde05977b3631167028862bE2a173976CA11"
NATIVE_PRICE = f'{{ source = "chainlink", feed = "{FEED}", heartbeat_seconds = 3600 }}'
DOLLAR = '{ source = "fixed", usd = 1 }'
CLEAN = f"""version = 1
[limits]
trade_usd = 2500.5
[wallets.main.limits]
day_usd = 9
[chains.ethereum]
native_price = {NATIVE_PRICE}
recipients = ["{FEED}"]
[chains.ethereum.tokens.{WETH}]
symbol = "WETH"
decimals = 18
[chains.ethereum.tokens.{USDC}]
symbol = "USDC"
decimals = 6
price = {DOLLAR}
"""


@pytest.fixture
def load(tmp_path):
    settings = Settings.model_validate(
        {"home": tmp_path, "chains": {"eth": {"rpc_urls": "http://127.0.0.1:1"}}}
    )

    def load(text):
        (tmp_path / "policy.toml").write_bytes(text.encode())
        policy = load_policy(settings, {"main": WALLET})
        return policy.limits(WALLET), policy.chains[1]

    return load


def twap(quote):
    return f'{{ source = "twap", pool = "{FEED}", quote = "{quote}" }}'


def test_a_wallet_inherits_what_it_does_not_set_and_the_wrapped_coin_takes_the_native_price(load):
    limits, chain = load(CLEAN)
    assert (limits.trade_usd, limits.day_usd, limits.day_loss_usd) == (Decimal("2500.5"), 9, 500)
    assert chain.listings[WETH.lower()].source == chain.listings[NATIVE].source


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("version = 1", "\ufeffversion = 1"),
        ("version = 1\n", ""),
        ("\n", " \r\n"),
        ("trade_usd", "TRADE_USD"),
        ("2500.5", '" 2,500.50 "'),
        ("2500.5", '"2500,5"'),
        ("decimals = 6", 'decimals = "6"'),
        ("chainlink", "Chainlink"),
        ("ethereum", "Mainnet"),
        ("ethereum", "1"),
        ("wallets.main", f"wallets.{WALLET}"),
        (USDC, USDC.lower()),
        (f'["{FEED}"]', f'"{FEED}"'),
        ("decimals = 18", f"decimals = 18\nprice = {NATIVE_PRICE}"),
    ],
)
def test_a_file_as_people_write_it_reads_like_the_clean_one(load, old, new):
    assert load(CLEAN.replace(old, new)) == load(CLEAN)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("trade_usd", "trade_ussd", "limits.trade_ussd: unknown key"),
        ("2500.5", '"2,500"', "limits.trade_usd: '2,500' can be read two ways"),
        *(
            ("2500.5", bad, "limits.trade_usd")
            for bad in ("-1", "nan", "inf", "true", "1e999", "1e-999999999")
        ),
        ("trade_usd = 2500.5", "trade_loss_bps = 10001", "limits.trade_loss_bps"),
        ("trade_usd = 2500.5", "trade_loss_bps = 0.5", "limits.trade_loss_bps"),
        *(("decimals = 6", f"decimals = 6\ntax_bps = {bad}", "tax_bps") for bad in (-1, 0.5, 10_000)),
        ("decimals = 18", "decimals = 18\ntax_bps = 1", "tax_bps: neither the wrapped coin"),
        ("version = 1", "version = 2", "Upgrade"),
        ("wallets.main", "wallets.mian", "wallets.mian: no key has this name"),
        ("wallets.main.limits", "wallets.main", "wallets.main.day_usd: unknown key"),
        ("chains.ethereum", "chains.base", "chains.base: base has no endpoint"),
        ("decimals = 6", "decimals = 18", "decimals: this token has 6"),
        (f"price = {DOLLAR}", "", f"{USDC}.price: this key is required"),
        (DOLLAR, "1", "price: write a table"),
        (DOLLAR, '"oracle"', "needs a source"),
        ("usd = 1 ", "usd = 0 ", "usd"),
        (DOLLAR, twap(USDC), "circle"),
        (DOLLAR, twap(FEED), "has no price in the policy"),
        (NATIVE_PRICE, '"unpriced"', "native_price: ETH needs a price"),
        ("decimals = 18", f"decimals = 18\nprice = {DOLLAR}", "prices WETH too"),
        (USDC, USDC.replace("A0b", "a0b"), "bad checksum"),
        (f'recipients = ["{FEED}"]', f'spenders = ["{MULTICALL}"]', "free to anyone"),
        (f'["{FEED}"]', f'["{NATIVE}"]', "recipients"),
    ],
)
def test_a_wrong_file_names_itself_the_key_and_the_cause(load, old, new, words):
    with pytest.raises(SwapgateError) as raised:
        load(CLEAN.replace(old, new))
    assert raised.value.code is Code.INVALID_CONFIG
    assert "policy.toml: " in raised.value.message and words in raised.value.message


def payee(name, address, chain="ethereum", day_usd=5):
    return f'[chains.{chain}.payees.{name}]\naddress = "{address}"\nday_usd = {day_usd}\n'


@pytest.mark.parametrize(
    ("tables", "problem"),
    [
        (payee('"alice.eth"', WALLET), "a name is up to 32"),
        (payee("alice", WALLET) + payee("bob", WALLET), "another payee already"),
        (payee("alice", FEED), "among `recipients`"),
        (payee("alice", USDC), "lost or free"),
        (payee("alice", MULTICALL), "lost or free"),
        (payee("alice", "0.0.5005"), "no Hedera ids"),
    ],
)
def test_a_payee_that_is_refused(load, tables, problem):
    assert load(CLEAN + payee("alice", WALLET))[1].payee_at(WALLET) == "alice"
    with pytest.raises(SwapgateError, match=problem):
        load(CLEAN + tables)


def test_a_payee_on_two_chains_has_one_budget(tmp_path):
    chains = {"eth": {"rpc_urls": "http://127.0.0.1:1"}, "hedera": {"mirror_urls": "http://127.0.0.1:1"}}
    settings, path = Settings.model_validate({"home": tmp_path, "chains": chains}), tmp_path / "policy.toml"
    path.write_text(CLEAN + payee("alice", WALLET) + payee("alice", "0.0.5005", "hedera"))
    here, there = load_policy(settings, {"main": WALLET}).chains.values()
    assert payee_budget(here, "alice") == payee_budget(there, "alice")
    path.write_text(CLEAN + payee("alice", WALLET) + payee("alice", "0.0.5005", "hedera", 6))
    with pytest.raises(SwapgateError, match="the same day_usd"):
        load_policy(settings, {"main": WALLET})
