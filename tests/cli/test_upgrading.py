"""The feeds that new homes get, and the upgrade that is proposed to old ones."""

import time

import pytest

from swapgate.core.chains import Chain, registry
from swapgate.core.errors import SwapgateError
from swapgate.nodes.evm import EvmNode
from swapgate.runtime.config import load_settings
from swapgate_cli.allowing import plan_listing
from swapgate_cli.price_proposals import propose_chain
from swapgate_cli.upgrading import Upgrade, plan_upgrade
from swapgate_devnet.contracts import ETHEREUM
from swapgate_devnet.devnet import CLOSED_PORT
from swapgate_signer.clock import DAY, HOUR
from swapgate_signer.policy.file import Feed, Fixed
from swapgate_signer.policy.model import load_policy
from tests.harness.stack import Stack

TOKENS = {base.symbol: base.address for base in ETHEREUM.base_tokens}
FEEDS = {each.token: each.feed for each in ETHEREUM.usd_feeds}
ETH_FEED = f'source = "chainlink", feed = "{ETHEREUM.native_usd_feed}"'
OLD = f"""\
# Mine.
version = 1

[limits]
trade_usd = 100  # small

[chains.devnet]
native_price = {{ {ETH_FEED}, heartbeat_seconds = 86400 }}  # the coin

[chains.devnet.tokens.{TOKENS["WETH"]}]
symbol = "WETH"
decimals = 18
price = {{ {ETH_FEED}, heartbeat_seconds = 86400 }}

[chains.devnet.tokens.{TOKENS["USDC"]}]
symbol = "USDC"
decimals = 6
# A dollar.
PRICE = {{ source = "fixed", usd = 1 }}

[chains.devnet.tokens.{TOKENS["DAI"]}]
symbol = "DAI"
decimals = 18

[chains.devnet.tokens.{TOKENS["DAI"]}.price]
# In a table of its own.
Source = "fixed"
usd = 1

[chains.devnet.tokens.{TOKENS["USDT"]}]
symbol = "USDT"
decimals = 6
price = {{ source = "fixed", usd = 1, follow_market = false }}

[chains.devnet.tokens.{TOKENS["WBTC"]}]
symbol = "WBTC"
decimals = 8
price = "unpriced"
"""


@pytest.fixture(scope="module")
def chain(devnet):
    """The feeds of USDC and DAI answer, and that of USDT is late."""
    for symbol in ("USDC", "DAI", "USDT"):
        devnet.deploy_feed(10**8, at=FEEDS[TOKENS[symbol]])
    devnet.set_feed(FEEDS[TOKENS["USDT"]], 10**8, updated_at=int(time.time()) - 2 * DAY)
    return devnet


@pytest.fixture
def settings(chain):
    with Stack(chain, [], key=False) as home:
        (home.home / "policy.toml").write_text(OLD)
        yield home.settings


def sources(settings, text):
    (settings.home / "policy.toml").write_text(text)
    [policy] = load_policy(settings, {}).chains.values()
    return {listing.token.symbol: listing.source for listing in policy.listings.values()}


def feed(symbol, heartbeat):
    return Feed(feed=FEEDS[TOKENS[symbol]], heartbeat_seconds=heartbeat, follow_market=True)


@pytest.mark.parametrize("name", [name for name, entry in registry().items() if "native_usd_feed" in entry])
def test_the_built_in_feeds_are_of_base_tokens_and_include_the_native_one(name):
    chain = Chain.model_validate({**registry()[name], "name": name, "rpc_urls": CLOSED_PORT})
    feeds = {each.token: each.feed for each in chain.usd_feeds}
    assert feeds[chain.wrapped_native.address] == chain.native_usd_feed
    assert feeds.keys() <= {base.address for base in chain.base_tokens}
    assert any(base.stable and base.address in feeds for base in chain.base_tokens)


async def test_a_new_home_gets_each_feed_that_answers_on_time(chain):
    async with EvmNode(chain.chain) as node:
        found = {token.symbol: each.source for token, each in (await propose_chain(node)).tokens.items()}
        node.chain = chain.chain.model_copy(update={"native_usd_feed": chain.deploy_feed(3000 * 10**8)})
        own = (await propose_chain(node)).native.source
    assert (found["USDC"], found["DAI"]) == (feed("USDC", DAY), feed("DAI", HOUR))
    assert found["USDT"] == Fixed(usd=1, follow_market=True)
    assert (own.feed, own.heartbeat_seconds) == (node.chain.native_usd_feed, DAY)


async def test_an_old_policy_gets_feeds_heartbeats_and_the_key_and_keeps_its_comments(settings):
    before = sources(settings, OLD)
    upgrade = await plan_upgrade(settings)
    assert (settings.home / "policy.toml").read_text() == OLD
    coin = feed("WETH", HOUR)
    changed = {"ETH": coin, "WETH": coin, "USDC": feed("USDC", DAY), "DAI": feed("DAI", HOUR)}
    assert sources(settings, upgrade.text) == before | changed
    for comment in ("# Mine.", "100  # small", "}  # the coin", "# A dollar.", "# In a table of its own."):
        assert comment in upgrade.text
    assert [reason.split(":")[0] for reason in upgrade.reasons] == [
        f"{symbols} on devnet" for symbols in ("ETH", "USDC", "DAI", "ETH, USDC, DAI")
    ]
    assert "from 86400 to the feed's own, 3600" in upgrade.reasons[0] and "loosens" in upgrade.reasons[-1]
    assert await plan_upgrade(settings) == Upgrade(None, [])


async def test_a_heartbeat_is_never_raised(settings):
    sources(settings, OLD.replace("86400", "600"))
    assert sources(settings, (await plan_upgrade(settings)).text)["ETH"] == feed("WETH", 600)


async def test_no_upgrade_is_proposed_while_the_node_is_down(settings):
    with pytest.raises(SwapgateError, match="UPSTREAM_UNAVAILABLE"):
        await plan_upgrade(load_settings(settings.home, {"SWAPGATE_CHAINS__DEVNET__RPC_URLS": CLOSED_PORT}))


async def test_allow_makes_only_a_new_entry_follow_the_market(settings, chain):
    async def allowed(symbol, fields):
        plan = await plan_listing(settings, settings.chain("devnet"), chain.tokens[symbol].address, fields)
        return plan.listing.source

    dollar = {"price": {"source": "fixed", "usd": "1"}}
    assert (await allowed("NORET", {})).follow_market
    assert await allowed("NORET", dollar) == Fixed(usd=1, follow_market=True)
    assert await allowed("USDC", dollar) == Fixed(usd=1)


def test_the_command_proposes_and_changes_nothing_without_the_owners_consent(devnet):
    with Stack(devnet, ["signer"]) as stack:
        path, before = stack.home / "policy.toml", (stack.home / "policy.toml").read_bytes()
        assert "This loosens the policy" in stack.cli("policy", "upgrade").stdout
        (stack.home / "signer/passphrase").unlink()
        assert "UNAUTHENTICATED" in stack.cli("policy", "upgrade", "--yes", input="a guess").stderr
        assert path.read_bytes() == before
        assert "It is in force" in stack.cli("policy", "upgrade", "--yes", input="devnet").stdout
        assert "follow_market = true" in path.read_text()
        assert "already" in stack.cli("policy", "upgrade").stdout
        assert not stack.cli("policy", "show").stderr
