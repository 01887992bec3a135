import pytest

from swapgate.core.addresses import NATIVE
from swapgate.core.errors import SwapgateError
from swapgate.core.hedera import checksum, long_zero
from swapgate.core.settings import Settings
from swapgate_signer.policy.file import ExchangeRateSource
from swapgate_signer.policy.model import load_policy

ALIAS, POOL = "0x" + "a1" * 20, "0x" + "b2" * 20
SAUCE = long_zero("0.0.731861")
CLEAN = f"""version = 1
[chains.hedera]
recipients = ["0.0.1234", {{ id = "0.0.5678", address = "{ALIAS}" }}]
spenders = ["0.0.4321"]
[chains.hedera.tokens."0.0.731861"]
symbol = "SAUCE"
decimals = 6
price = {{ source = "twap", pool = "{POOL}", quote = "0.0.1456986" }}
[chains.ethereum]
native_price = {{ source = "fixed", usd = 3000 }}
"""


@pytest.fixture
def load(tmp_path):
    chains = {"hedera": {"mirror_urls": "http://127.0.0.1:1"}, "eth": {"rpc_urls": "http://127.0.0.1:1"}}
    settings = Settings.model_validate({"home": tmp_path, "chains": chains})

    def load(text):
        (tmp_path / "policy.toml").write_text(text)
        return load_policy(settings, {}).chains[295]

    return load


def test_ids_become_addresses(load):
    policy = load(CLEAN)
    assert policy.account_ids == {long_zero("0.0.1234"): "0.0.1234", ALIAS: "0.0.5678"}
    assert (policy.recipients, policy.spenders) == (policy.account_ids.keys(), {long_zero("0.0.4321")})
    assert (policy.listings[NATIVE].source, policy.recovery_reserve) == (ExchangeRateSource(), 200 * 10**8)
    assert policy.listings[SAUCE].quote == long_zero("0.0.1456986")
    assert policy.token(SAUCE).hedera_id == "0.0.731861"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"0.0.731861"', SAUCE),
        ("0.0.731861", "0.0.731861-" + checksum("0.0.731861", b"\0")),
        ('"0.0.1456986"', f'"{long_zero("0.0.1456986")}"'),
        ('["0.0.4321"]', '" 0.0.4321 "'),
        ("chains.hedera", "chains.Hedera-Mainnet"),
        ("spenders", 'native_price = "Exchange_Rate"\nspenders'),
    ],
)
def test_other_spellings_mean_the_same(load, old, new):
    assert old in CLEAN
    assert load(CLEAN.replace(old, new)) == load(CLEAN)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"0.0.731861"', "0.0.731861", "put a Hedera id in quotes"),
        ("0.0.1234", "0.0.1234-" + checksum("0.0.1234", b"\1"), "another network"),
        ("0.0.1234", "0.0.3949434", "free to anyone"),
        ("0.0.4321", "0.0.1456985", "free to anyone"),
        ("0.0.4321", ALIAS, "write the Hedera id"),
        (ALIAS, long_zero("0.0.9999"), "not the address of 0.0.5678"),
        ('"0.0.1234"', "{}", "needs an address or an id"),
        ("decimals = 6", "decimals = 8", "0.0.731861.decimals: this token has 6"),
        ("spenders", 'rpc_urls = "http://127.0.0.1:1"\nspenders', "only for EVM chains"),
        (
            "[chains.ethereum]",
            f'[chains.hedera.tokens.{SAUCE}]\nsymbol = "S"\ndecimals = 6\n[chains.eth]',
            "twice",
        ),
        ("[chains.ethereum]", '[chains.ethereum]\nrecipients = "0.0.123456"', "no Hedera ids"),
        ('{ source = "fixed", usd = 3000 }', '"exchange_rate"', "only HBAR"),
        (f'{{ source = "twap", pool = "{POOL}", quote = "0.0.1456986" }}', '"exchange_rate"', "only HBAR"),
    ],
    ids=lambda text: text[:16],
)
def test_a_mistake_is_named(load, old, new, cause):
    with pytest.raises(SwapgateError, match=cause):
        load(CLEAN.replace(old, new))
