"""A discovery process on the simulator, over gRPC, with the API's key and without."""

import pytest

from swapgate.core.addresses import NATIVE
from swapgate.v1 import discovery_pb2 as pb
from tests.discovery.hedera.scripted import symbols
from tests.harness.ages import ageless
from tests.harness.hedera import HederaStack, hedera  # noqa: F401
from tests.harness.stack import refused, wait_for

USDC = "0.0.456858"


def ask(stack, rpc, **fields):
    return getattr(stack.discovery, rpc)(getattr(pb, f"{rpc}Request")(chain="hedera-devnet", **fields))


def route(path):
    return [(hop.pool_id, hop.fee, hop.token_out.symbol) for hop in path.hops]


@pytest.fixture
def network(hedera):  # noqa: F811
    hedera.recover()
    return hedera


@pytest.fixture(scope="module")
def stack(hedera):  # noqa: F811
    with HederaStack(hedera, ["discovery"], chain={"pools_cache_seconds": 600}, key=False) as stack:
        yield stack


@pytest.fixture(scope="module")
def keyless(hedera):  # noqa: F811
    chain = {"saucerswap_api_key": None, "pools_cache_seconds": 600, "max_mirror_lag_seconds": 1e-6}
    with HederaStack(hedera, ["discovery"], chain=chain, key=False) as stack:
        yield stack


def test_listing_resolving_and_finding_paths_make_one_pools_request(network, stack):
    hbar, usdc, *_ = ask(stack, "ListTokens").tokens
    assert (hbar.symbol, hbar.price_usd, usdc.hedera_id, usdc.pool_count) == ("HBAR", "0.1", USDC, 4)
    with refused("AMBIGUOUS_TOKEN") as caught:
        ask(stack, "ListPools", token="USD Coin")
    assert [each.hedera_id for each in caught.detail.candidates] == [USDC, "0.0.1055459"]
    reply = ask(stack, "ListPools", token=USDC)
    assert symbols(reply.counterparts) == ["HBAR", "USDC[hts]"]
    assert [(each.version, each.fee) for each in reply.pools] == [(2, 1500), (2, 3000), (2, 500), (2, 500)]
    sold, bought = (ask(stack, "ResolveToken", query=query).token.address for query in ("HBAR", "usdc"))
    paths = ask(stack, "ListPaths", token_in=sold, token_out=bought).paths
    assert [path.hops[0].fee for path in paths] == [1500, 3000, 500]
    assert network.api.requests == {"/v2/pools": 1}


def test_errors_say_what_would_work(network, stack):
    with refused("TOKEN_NOT_FOUND") as caught:
        ask(stack, "ResolveToken", query="0.0.2")
    assert symbols(caught.detail.suggestions)[:2] == ["HBAR", "USDC"]
    with refused("SAME_TOKEN"):
        ask(stack, "ListPaths", token_in="HBAR", token_out="WHBAR")
    with refused("POOL_NOT_FOUND") as caught:
        ask(stack, "ListPaths", token_in=USDC, token_out="LONE")
    assert {each.token.symbol: symbols(each.tokens) for each in caught.detail.counterparts} == {
        "USDC": ["HBAR", "USDC[hts]"],
        "LONE": ["ISLE"],
    }


def test_health_is_the_mirror_nodes(network, stack, keyless):
    [chain] = stack.discovery.ListChains(pb.ListChainsRequest()).chains
    assert (chain.chain_id, chain.native_symbol, chain.venues) == (298, "HBAR", ["saucerswap-v2"])
    assert chain.healthy
    assert chain.head_block > 0
    network.mirror.lag = 30
    [chain] = keyless.discovery.ListChains(pb.ListChainsRequest()).chains
    assert chain.problem.startswith("STALE_MARKET_DATA: ")
    assert not network.api.requests


def test_the_commands_show_ids(network, stack):
    assert USDC in stack.cli("tokens").stdout
    assert network.pool("USDC", "HBAR", 1500).id in stack.cli("pools", USDC).stdout


def test_without_a_key_the_factory_gives_the_same_pools(network, stack, keyless):
    network.mirror.fail(503, path="/contracts/call", times=1)
    found = ask(keyless, "ListPools", token="HBAR").pools
    reply = ask(keyless, "ListPaths", token_in="SAUCE", token_out="USDC")
    assert not network.api.requests
    calls = network.mirror.requests.total()
    assert symbols(ask(keyless, "ListTokens").tokens) == ["HBAR", "USDC", "SAUCE"]
    assert network.mirror.requests.total() == calls

    listed = {each.hedera_id: each for each in ask(stack, "ListPools").pools}
    assert len(found) == 4
    for each in found:
        twin = listed[each.hedera_id]
        assert (each.tokens, each.fee) == (twin.tokens, twin.fee)
        assert float(each.liquidity_usd) == pytest.approx(float(twin.liquidity_usd), rel=1e-3)
    same = ask(stack, "ListPaths", token_in="SAUCE", token_out="USDC")
    assert list(map(route, reply.paths)) == list(map(route, same.paths))
    assert float(reply.token_in_price_usd) == pytest.approx(0.02, rel=1e-3)
    assert float(reply.native_price_usd) == pytest.approx(0.1, rel=1e-3)


def test_without_a_key_a_token_is_known_by_its_id(network, keyless):
    with refused("TOKEN_NOT_FOUND"):
        ask(keyless, "ResolveToken", query="XSAUCE")
    xsauce = network.token("XSAUCE").id
    found = ask(keyless, "FindToken", query=xsauce)
    assert (found.token.unlisted, symbols(found.counterparts)) == (True, ["SAUCE"])
    assert float(found.token.price_usd) == pytest.approx(0.025, rel=1e-3)
    [path] = ask(keyless, "ListPaths", token_in=NATIVE, token_out=xsauce).paths
    assert [hop.pool_address.lower() for hop in path.hops] == [
        network.pool("SAUCE", other).address for other in ("HBAR", "XSAUCE")
    ]


def test_an_outage_is_marked_stale_and_leaves_the_key_in_no_file(network):
    chain = {"pools_cache_seconds": 0.01}
    with HederaStack(
        network, ["discovery"], chain=chain, settings={"log_level": "debug"}, key=False
    ) as stack:
        good = ageless(ask(stack, "ListTokens"))
        network.api.fail(503)
        wait_for(lambda: "HTTP 503" in str(ask(stack, "ListTokens").warnings))
        reply = ageless(ask(stack, "ListTokens"))
        assert (good.stale, reply.stale, reply.tokens) == (False, True, good.tokens)
        network.api.recover()
        wait_for(lambda: not ask(stack, "ListTokens").stale)
        assert "HTTP 503" in stack.log("discovery")
        assert network.api.key not in stack.log("discovery")
        assert not any(network.api.key.encode() in f.read_bytes() for f in stack.home.glob("discovery/*"))
