"""What a query means on Hedera."""

import pytest

from swapgate.core.addresses import NATIVE
from swapgate.v1 import discovery_pb2 as pb
from tests.discovery.hedera.scripted import WHBAR, failing, pool, symbols, token, v1_pair


async def test_every_name_of_hbar_is_the_native_coin_whoever_else_takes_it(discovery, hosts):
    hosts.pools += [
        pool(3, WHBAR, token(1062664, "HBAR", name="WHBAR [old]"), 10**9),
        pool(4, WHBAR, token(77, "WHBAR", name="Wrapped HBAR"), 10**9),
    ]
    for query in ("HBAR", " whbar ", "Wrapped HBAR", "ℏ", "WHBAR [new]", "0.0.1456986", f"0x{1456986:040x}"):
        hbar = (await discovery.ResolveToken(query=query)).token
        assert (hbar.symbol, hbar.address, hbar.decimals, hbar.hedera_id) == ("HBAR", NATIVE, 8, ""), query
    found = (await discovery.ListTokens(search="whbar")).tokens
    assert {each.hedera_id: each.lookalike for each in found} == {
        "": False,
        "0.0.77": True,
        "0.0.1062664": True,
    }


async def test_the_tiers_are_those_of_evm_chains(discovery):
    for query, tier in [
        ("0.0.456858", "IDENTIFIER"),
        ("\ufeff 0.0.456858\n", "IDENTIFIER"),
        (f"0x{456858:040x}", "IDENTIFIER"),
        ("usdc", "SYMBOL"),
        ("usd coin", "NAME"),
        ("coin", "SUBSTRING"),
    ]:
        reply = await discovery.FindToken(query=query)
        assert (reply.token.hedera_id, reply.token.price_usd) == ("0.0.456858", "1")
        assert pb.MatchedBy.Name(reply.matched_by) == f"MATCHED_BY_{tier}"
        assert symbols(reply.counterparts) == ["HBAR"]
    assert symbols((await discovery.FindToken(query="SAUSE")).suggestions) == ["SAUCE"]
    assert symbols((await discovery.ListTokens(search="0.0.731861")).tokens) == ["SAUCE"]


async def test_any_fungible_token_resolves_by_id_and_is_remembered(launch, hosts):
    hosts.add_token(123, "U\u200bSDC")
    for query in ("0.0.123", "0.0.123-vfmkw", f"0x{123:040x}"):
        found = (await (await launch()).ResolveToken(query=query)).token
        assert (found.symbol, found.hedera_id, found.decimals) == ("USDC", "0.0.123", 2)
        assert found.unlisted
        assert found.lookalike
    assert [path for path in hosts.others if "/tokens/" in path] == ["/api/v1/tokens/0.0.123"]


async def test_the_mirror_node_has_the_last_word_on_decimals(discovery, hosts):
    hosts.pools.append(pool(3, WHBAR, token(5, "FIVE", decimals=6)))
    hosts.add_token(5, "FIVE", decimals="8")
    found = (await discovery.ResolveToken(query="five")).token
    assert (found.decimals, found.unlisted) == (8, False)


@pytest.mark.parametrize(
    ("query", "cause", "alternatives"),
    [
        ("0.0.2", "may be an account", ["HBAR", "USDC", "SAUCE"]),
        ("0.0.1456985", "contract that wraps HBAR", ["HBAR"]),
        ("0.0.6", "NFTs", ["HBAR", "USDC", "SAUCE"]),
        ("0.0.7", "deleted", ["HBAR", "USDC", "SAUCE"]),
        ("0.0.8", "more than 77 decimals", ["HBAR", "USDC", "SAUCE"]),
        ("0x" + "ab" * 20, "no HTS token", ["HBAR", "USDC", "SAUCE"]),
    ],
)
async def test_what_is_no_token_says_why(discovery, hosts, query, cause, alternatives):
    hosts.add_token(6, "ART", type="NON_FUNGIBLE_UNIQUE")
    hosts.add_token(7, "GONE", deleted=True)
    hosts.add_token(8, "DEEP", decimals=str(2**31 - 1))
    with failing("TOKEN_NOT_FOUND") as caught:
        await discovery.ResolveToken(query=query)
    assert cause in caught.value.message
    assert symbols(caught.value.suggestions) == alternatives


async def test_v1_takes_no_name_from_v2_or_the_policy_and_its_dust_has_none(discovery, hosts):
    hosts.pools.append(pool(3, WHBAR, token(3, "MOONSHOT")))
    old = token(1062664, "HBAR", 0.1, "WHBAR [old]", 8)
    hosts.pairs += [
        *(v1_pair(n, WHBAR, token(n, symbol)) for n, symbol in ((11, "SAUCE"), (12, "MOON"), (13, "MINE"))),
        v1_pair(14, WHBAR, token(14, "MOON"), 499),
        v1_pair(15, old, token(15, "RETIRED")),
        v1_pair(16, token(16, "MINTED"), token(17, "BOTH"), 10**9),
    ]
    for query, number in (("sauce", 731861), ("moon", 12), ("mine", 13)):
        found = (await discovery.ResolveToken(query=query, no_substring=True)).token
        assert (found.hedera_id, found.unlisted) == (f"0.0.{number}", False)
    hosts.add_token(99, "MINE")
    allowed = [{"address": f"0x{99:040x}", "symbol": "MINE", "decimals": 2}]
    assert (await discovery.ResolveToken(query="mine", allowed=allowed)).token.hedera_id == "0.0.99"
    assert (await discovery.ResolveToken(query="0.0.11")).token.lookalike
    for query in ("DUST", "RETIRED", "MINTED"):
        with failing("TOKEN_NOT_FOUND"):
            await discovery.ResolveToken(query=query)
    dust = await discovery.ListPools(token="0.0.1001")
    assert [(p.version, p.id.lower(), p.hedera_id) for p in dust.pools] == [
        (1, f"0xff{1001:038x}", "0.0.1001")
    ]
    assert "RETIRED" not in symbols((await discovery.ListPools(token="HBAR")).counterparts)


async def test_a_v1_token_does_not_take_what_is_short_for_a_v2_token(discovery, hosts):
    hosts.pools.append(pool(3, WHBAR, token(3, "WBTC[hts]", 1, "Wrapped Bitcoin")))
    names = {11: "WBTC", 12: "BTC", 13: "Bitcoin"}
    hosts.pairs += [v1_pair(n, WHBAR, token(n, symbol)) for n, symbol in names.items()]
    for name in names.values():
        assert (await discovery.ResolveToken(query=name)).token.hedera_id == "0.0.3"
        with failing("TOKEN_NOT_FOUND") as caught:
            await discovery.ResolveToken(query=name, no_substring=True)
        assert symbols(caught.value.suggestions) == ["WBTC[hts]"]
    assert (await discovery.ResolveToken(query="0.0.11")).token.lookalike


async def test_a_name_is_not_guessed_while_a_pooled_token_is_unknown(launch, hosts):
    hosts.pools += [pool(3, WHBAR, token(3, "TWIN")), pool(4, WHBAR, token(4, "TWIN"))]
    hosts.broken.append("/tokens/0.0.4")
    discovery = await launch(saucerswap_api_key=None)
    with failing("UPSTREAM_UNAVAILABLE"):
        await discovery.ResolveToken(query="TWIN")
    assert "0.0.4 is missing" in (await discovery.ListTokens()).warnings[0]
    hosts.broken.clear()
    with failing("AMBIGUOUS_TOKEN"):
        await discovery.ResolveToken(query="TWIN")


async def test_a_mistyped_id_is_not_taken_for_a_name(discovery, hosts):
    for query in ("0.0.", "0.0.45685x", "0.0.123-aaaaa", "0.0.123-esxsf", "1.0.5", "0.0.0", f"0.0.{2**63}"):
        with failing("INVALID_ARGUMENT"):
            await discovery.ResolveToken(query=query)
    assert hosts.others == hosts.keys == []
