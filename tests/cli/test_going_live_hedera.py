"""`init` and `doctor` on the simulator, which stands in for `hedera`: it has mainnet's ids."""

import json
import tomllib

import pytest

from swapgate.core.addresses import checksummed
from swapgate.core.errors import SwapgateError
from swapgate.core.hedera import checksum
from swapgate.runtime.config import load_settings
from swapgate_cli.checkup.hedera import check_hedera
from swapgate_cli.checkup.home import check_home
from swapgate_cli.first_chains import choose_chains
from swapgate_cli.key_editor import CHEAP_COST, KeyEditor
from swapgate_devnet.hedera import HBAR, Reply, start_hedera_devnet
from swapgate_signer.keys.wallet import HederaAccount, KeyType
from swapgate_signer.policy.model import load_policy
from tests.harness.stack import run_cli

ED25519_DER = "302e020100300506032b657004220420"
POLICY = 'version = 1\n[chains.hedera.tokens."{}"]\nsymbol = "T"\ndecimals = {}\nprice = "unpriced"\n'


@pytest.fixture(scope="module")
def running():
    with start_hedera_devnet() as hedera:
        yield hedera


@pytest.fixture
def hedera(running):
    running.recover()
    return running


@pytest.fixture
def home(tmp_path):
    return tmp_path / "home"


def local(hedera):
    """Variables that keep the built-in network away from every public host."""
    prefix = "SWAPGATE_CHAINS__HEDERA__"
    return {
        f"{prefix}CONSENSUS_NODES": ",".join(map("=".join, hedera.consensus.addresses.items())),
        f"{prefix}SAUCERSWAP_API_URL": hedera.api.url,
        "SAUCERSWAP_API_KEY": hedera.api.key,
    }


def init(hedera, home, *arguments, input, chain="hedera"):
    flags = ("--home", home, "--chain", chain, "--mirror-url", hedera.mirror.url)
    return run_cli("init", *flags, *arguments, input=input, env=local(hedera))


def faults(findings):
    return [(each["level"], each["check"]) for each in findings if each["level"] != "ok"]


@pytest.fixture
def examine(hedera, home):
    """`doctor`'s findings other than ok, for a home whose key is linked to `account`."""

    async def examine(account=None, *, linked=None, policy="version = 1\n[chains.hedera]\n", settings=""):
        account = account or hedera.wallet
        links = {"hedera": HederaAccount(account.id, account.address)} if linked is None else linked
        KeyEditor(home).add("main", account.private_key, "x", CHEAP_COST, KeyType(account.key_type), links)
        (home / "swapgate.toml").write_text(
            f'[chains.hedera]\nmirror_urls = "{hedera.mirror.url}"\n{settings}'
        )
        (home / "policy.toml").write_text(policy)
        loaded = load_settings(home, local(hedera))
        report = check_home(loaded)
        found = await check_hedera(loaded.hedera["hedera"], report.policy.chains[295], report.keys)
        return "\n".join(f"{f.level} {f.check}: {f.detail} {f.fix}" for f in found if f.level != "ok")

    return examine


def test_init_links_an_accounts_key_and_doctor_finds_nothing_wrong(hedera, home):
    account = hedera.create_account("ed25519")
    typed, key = f"{account.id}-{checksum(account.id, bytes(1))}", ED25519_DER + account.private_key.hex()
    done = init(hedera, home, "--account", typed, input=f"{key}\nhush\n")
    assert done.returncode == 0, done.stderr
    assert f"is {account.id} on hedera" in done.stdout
    assert account.private_key.hex() not in done.stdout + done.stderr
    [wallet] = KeyEditor(home).unlock("hush")
    assert wallet.accounts == {"hedera": HederaAccount(account.id, account.address)}
    assert tomllib.loads((home / "swapgate.toml").read_text())["chains"] == {
        "hedera": {"mirror_urls": [hedera.mirror.url]}
    }
    listings = load_policy(load_settings(home, {}), {}).chains[295].listings
    assert {each.token.symbol: each.source.source for each in listings.values()} == {
        "HBAR": "exchange_rate",
        "WHBAR": "exchange_rate",
        "USDC": "fixed",
        "SAUCE": "twap",
    }

    done = run_cli("doctor", "--home", home, "--json", env=local(hedera))
    findings = json.loads(done.stdout)["findings"]
    assert (done.returncode, faults(findings)) == (0, [])
    [prices] = [each["detail"] for each in findings if each["check"] == "prices"]
    assert "HBAR $0.1" in prices
    assert "SAUCE $0.02" in prices
    assert {request.kind for request in hedera.consensus.requests} == {"receipt"}
    assert hedera.api.requests.total() == 1
    details = {each["check"]: each["detail"] for each in findings}
    for venue in ("V1", "V2"):
        assert details[f"quote on {venue}"].startswith("1 HBAR buys 0.099")
        assert details[f"simulation on {venue}"].endswith("USDC, as quoted.")


def test_init_makes_a_key_and_says_how_it_gets_an_account(hedera, home):
    done = init(hedera, home, input="hush\n")
    assert done.returncode == 0, done.stderr
    assert checksummed(KeyEditor(home).addresses()["main"]) in done.stdout
    assert "swapgate keys link --chain hedera" in done.stdout


def test_init_writes_nothing_for_another_accounts_key_or_another_networks_mirror(hedera, home):
    key = ED25519_DER + hedera.create_account("ed25519").private_key.hex()
    for chain, cause in (("hedera", "has another key"), ("hedera-testnet", "serves another network")):
        done = init(hedera, home, "--account", hedera.wallet.id, input=f"{key}\nhush\n", chain=chain)
        assert (done.returncode, home.exists()) == (1, False)
        assert cause in done.stderr


def test_each_url_goes_to_the_chain_of_its_kind():
    assert choose_chains(["base, 295"], ["http://a"], ["http://b"], []) == {
        "base": {"rpc_urls": ["http://a"]},
        "hedera": {"mirror_urls": ["http://b"]},
    }
    assert choose_chains(["hedera-testnet"], [], [], []) == {"hedera-testnet": {}}
    with pytest.raises(SwapgateError, match="Hedera takes a mirror node's --mirror-url"):
        choose_chains(["hedera"], ["http://relay"], [], [])


async def test_a_key_with_no_link(hedera, examine):
    assert "no account on hedera, so it cannot trade there. Run `swapgate keys link" in await examine(
        linked={}
    )


async def test_a_link_to_another_keys_account(hedera, examine):
    other = hedera.create_account()
    found = await examine(linked={"hedera": HederaAccount(other.id, other.address)})
    assert f"problem wallet main: Its account {other.id} has another key" in found


async def test_a_link_that_ignores_the_alias(hedera, examine):
    found = await examine(linked={"hedera": HederaAccount(hedera.wallet.id, f"0x{9000001:040x}")})
    assert "problem wallet main: Swaps would pay 0x0000" in found


async def test_a_poor_and_frozen_account(hedera, examine):
    account = hedera.create_account(hbar=HBAR)
    hedera.associate(account, "HBARX")
    hedera.freeze("HBARX", account)
    found = await examine(account, policy=POLICY.format(hedera.token("HBARX").id, 8))
    assert "warning wallet main: A swap and the fee reserve need" in found
    assert "warning wallet main: The issuer of T has frozen it" in found


@pytest.mark.parametrize(
    ("token", "decimals", "cause"),
    [
        ("0.0.834116", 6, "8 decimals, not 6"),
        ("0.0.8000001", 8, "custom fees"),
        ("0.0.77777", 8, "no fungible"),
    ],
)
async def test_a_token_that_is_not_as_the_policy_says(examine, token, decimals, cause):
    found = await examine(policy=POLICY.format(token, decimals))
    assert found.startswith(f"problem tokens: T ({token})")
    assert cause in found


@pytest.mark.parametrize(
    ("contracts", "cause"),
    [
        ('router = "0.0.77777"', "no contract at router"),
        ('v1_factory = "0.0.77777"', "no contract at v1_factory"),
        ('v1_router = "0.0.3949434"', "V1's router uses another factory"),
        ('factory = "0.0.1456985"', "uses another factory"),
    ],
)
async def test_a_wrong_contract(examine, contracts, cause):
    assert cause in await examine(settings=f"contracts = {{ {contracts} }}")


async def test_the_quoter_and_the_tick_lens_are_not_needed(examine):
    assert await examine(settings='contracts = { quoter = "0.0.77777", tick_lens = "" }') == ""


async def test_filtered_routers_cost_only_the_simulation(hedera, examine):
    hedera.mirror.reject_routers()
    found = (await examine()).splitlines()
    checks = ["contracts", "contracts", "simulation on V2", "simulation on V1"]
    assert [line.partition(":")[0] for line in found] == [f"warning {check}" for check in checks]
    assert all("Invalid request" in line and "until its operator lifts it" in line for line in found)


async def test_throttling_is_not_taken_for_a_filter(hedera, examine):
    hedera.mirror.throttle("gas")
    found = await examine(settings="request_timeout_seconds = 1")
    assert "Gas per second rate limit exceeded" in found
    assert "is throttling" in found
    assert "filter" not in found


@pytest.mark.parametrize(
    ("paths", "finding"),
    [
        (("/contracts/call", "/state"), "problem quote on V2"),
        (("3946833/results/logs",), "warning pool list: V2's pools may be missing"),
        (("/contracts/results/logs",), "warning logs"),
    ],
)
async def test_a_mirror_that_lacks_what_quotes_need(hedera, examine, paths, finding):
    for path in paths:
        hedera.mirror.fail(501, path=path)
    found = (await examine(settings="request_timeout_seconds = 1")).splitlines()
    assert any(line.startswith(finding) and "Not Implemented" in line for line in found)


async def test_a_swap_that_reverts(hedera, examine):
    pair = hedera.pool("HBAR", "USDC", version=1)
    hedera.freeze("USDC", pair.id)
    try:
        found = await examine()
    finally:
        hedera.freeze("USDC", pair.id, False)
    assert found.startswith("problem simulation on V1: A swap of 1 HBAR for USDC failed")
    assert "ACCOUNT_FROZEN_FOR_TOKEN" in found


async def test_a_router_that_pays_other_than_the_quote(hedera, examine):
    def pay_nothing(request):
        return Reply(200, {"result": "0x" + "00" * 32}) if b"0xac9650d8" in request.body else None

    hedera.mirror.hooks.append(pay_nothing)
    assert (
        "problem simulation on V2: A simulated swap of 1 HBAR paid 0 USDC, not the quoted" in await examine()
    )


@pytest.mark.parametrize(("down", "level"), [(1, "warning"), (3, "problem")])
async def test_silent_consensus_nodes(hedera, examine, down, level):
    hedera.consensus.down.update(list(hedera.consensus.addresses)[:down])
    assert (await examine()).startswith(f"{level} consensus nodes: No answer came from 0.0.3")


async def test_a_mirror_that_lags_and_a_refused_api_key(hedera, examine, monkeypatch):
    monkeypatch.setattr(
        "swapgate_cli.checkup.hedera_endpoints.time", type("Late", (), {"time": lambda: 2**33})
    )
    found = await examine(settings='saucerswap_api_key = "hush-hush"')
    assert "problem mirror_urls[0]: Its latest block" in found
    assert "check saucerswap_api_key" in found
    assert "hush-hush" not in found


async def test_an_ed25519_key_is_no_wallet_on_evm_chains(hedera, examine, home):
    assert await examine(hedera.create_account("ed25519")) == ""
    report = check_home(load_settings(home, {}))
    assert (list(report.keys), report.evm_wallets) == (["main"], {})
