import pytest

from swapgate.core.addresses import NATIVE
from swapgate.core.errors import SwapgateError
from swapgate.core.hedera import TransactionId
from swapgate.runtime.config import load_settings
from swapgate.runtime.messages import amount_message, read_token, token_message
from swapgate_cli.options import chain_name

BASE = '[chains.base]\nrpc_urls = "http://127.0.0.1:1"\n'
LOCAL = '[chains.local]\nextends = "hedera"\nchain_id = 298\n'


@pytest.fixture
def load(tmp_path):
    def load(text, **environment):
        (tmp_path / "swapgate.toml").write_text(text)
        return load_settings(tmp_path, environment)

    return load


def test_one_file_holds_both_kinds_of_chain(load):
    settings = load(f'{BASE}[chains.Hedera_Mainnet]\n[chains.296]\nSDK = "JVM"\n')
    assert (list(settings.chains), list(settings.hedera)) == (["base"], ["hedera", "hedera-testnet"])
    assert [settings.any_chain(text).name for text in ("295", " Hedera Testnet", "8453")] == [
        "hedera",
        "hedera-testnet",
        "base",
    ]
    assert [chain.sdk for chain in settings.hedera.values()] == ["hiero", "jvm"]


def test_errors_name_every_configured_chain(load):
    settings = load(f"{BASE}[chains.hedera]\n")
    for find, text, cause in (
        (settings.chain, "hedera", "works only on EVM chains"),
        (settings.any_chain, "296", r"add \[chains.hedera-testnet\]"),
        (settings.chain, "narnia", "not a known chain"),
        (settings.any_chain, "", "Name a chain"),
    ):
        with pytest.raises(SwapgateError, match=f"CHAIN_NOT_SUPPORTED.*{cause}.*chains: base, hedera"):
            find(text)


def test_the_default_chain_counts_hedera(load):
    assert chain_name(load("[chains.hedera]\n"), "") == "hedera"
    with pytest.raises(SwapgateError, match="Name a chain"):
        chain_name(load(f"{BASE}[chains.hedera]\n"), "")


def test_extending_a_network_inherits_none_of_its_hosts(load):
    with pytest.raises(SwapgateError, match=r"chains\.local\.mirror_urls: this key is required"):
        load(LOCAL)
    text = f'{LOCAL}mirror_urls = "http://127.0.0.1:1"\ncontracts = {{ router = "0.0.9" }}\n'
    local = load(text).hedera["local"]
    assert (local.saucerswap_api_url, local.consensus_nodes, local.explorer) == (None, {}, "")
    assert (local.contracts.router, local.contracts.quoter) == ("0.0.9", "0.0.3949424")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[chains.hedera]\nrpc_urls = "http://x"', "chains.hedera.rpc_urls: unknown key"),
        ('[chains.hedera.consensus_nodes]\n0.0.3 = "a:1"', "id in quotes"),
        ('[chains.hedera.consensus_nodes]\n"0.0.3" = "https://a"', "a host and a port"),
        ('[chains.hedera.consensus_nodes]\n"0.0.3" = "a:50212#abc"', "96 hex digits"),
        ('[chains.hedera.consensus_nodes]\n"0.0.3" = []', "a host and a port"),
        ('[chains.hedera.consensus_nodes]\n"0.0.3" = ["a:50212", "a:50211"]', "all use TLS"),
        ('[chains.hedera]\nsaucerswap_api_key = "x-api-key: hush"', "the key alone"),
        ("[chains.hedera]\n[chains.295]", "configured twice"),
        (f"[chains.hedera]\n{BASE}chain_id = 295", "same chain_id"),
        ("[hedera]", "hedera: unknown key"),
    ],
)
def test_a_wrong_setting_is_named(load, text, cause):
    with pytest.raises(SwapgateError, match=cause) as refusal:
        load(text)
    assert refusal.value.message.count(cause) == 1
    assert "hush" not in refusal.value.message


def test_variables(load):
    settings = load(
        f'{BASE}[chains.hedera]\nsaucerswap_api_key = "own"\n',
        SAUCERSWAP_API_KEY=" shared\n",
        SWAPGATE_CHAINS__HEDERA_TESTNET__CONSENSUS_NODES="0.0.3=a:1, 0.0.4 = b:2",
    )
    keys = [chain.saucerswap_api_key.get_secret_value() for chain in settings.hedera.values()]
    assert keys == ["own", "shared"]
    assert "shared" not in repr(settings)
    assert settings.hedera["hedera-testnet"].consensus_nodes == {"0.0.3": "a:1", "0.0.4": "b:2"}


def test_tokens_links_and_checksums_are_the_networks(load):
    chain = load("[chains.hedera-testnet]\n").any_chain("296")
    assert (chain.native.address, chain.native.decimals, chain.native.hedera_id) == (NATIVE, 8, "")
    wrapped = chain.wrapped_native
    assert (wrapped.hedera_id, int(wrapped.address, 16)) == ("0.0.15058", 15058)
    assert read_token(token_message(wrapped)) == wrapped
    assert amount_message(wrapped, 1).hedera_id == "0.0.15058"
    link = "https://hashscan.io/testnet/transaction/0.0.7-1-000000005"
    assert chain.transaction_url(TransactionId("0.0.7", 10**9 + 5)) == link
    assert chain.parse_id("0.0.123-esxsf", "recipient") == "0.0.123"
    with pytest.raises(SwapgateError, match="another network"):
        chain.parse_id("0.0.123-vfmkw", "recipient")
