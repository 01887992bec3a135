"""Pool lists as SaucerSwap really sends them."""

from collections import Counter

import pytest

from swapgate.core.hedera import long_zero
from tests.discovery.hedera.scripted import SAUCE, USDC, WHBAR, failing, pool, symbols, token
from tests.harness.shared_data import load_json

V2 = "hedera/saucerswap_v2_pools_mainnet_2026-05-08.json"
MIXED = "hedera/saucerswap_v1_v2_pools_mainnet_2026-02-25.json"


def record(hosts, name):
    rows = load_json(name)
    hosts.pools = [row for row in rows if "fee" in row]
    hosts.pairs = [row for row in load_json(MIXED) if "fee" not in row]


@pytest.mark.parametrize(("name", "pools", "tokens"), [(V2, 48, 37), (MIXED, 45, 35)])
async def test_a_recorded_list_loads_and_ranks_by_usd(discovery, hosts, name, pools, tokens):
    hosts.pools = [row for row in load_json(name) if "fee" in row]
    by_pool, by_token = Counter(), Counter()
    for row in hosts.pools:
        for side in "AB":
            held = row[f"token{side}"]
            usd = abs(int(row[f"amount{side}"])) / 10 ** held["decimals"] * held["priceUsd"]
            by_pool[row["contractId"]] += usd
            by_token["" if held["id"] == WHBAR["id"] else held["id"]] += usd
    for rows, expected, count in (
        ((await discovery.ListPools(limit=100)).pools, by_pool, pools),
        ((await discovery.ListTokens(limit=100)).tokens, by_token, tokens),
    ):
        assert len(rows) == count
        assert [(row.hedera_id, float(row.liquidity_usd)) for row in rows] == [
            (entity, pytest.approx(usd, abs=0.01)) for entity, usd in expected.most_common()
        ]


async def test_without_a_key_every_recorded_token_is_listed_and_has_a_path_from_hbar(launch, hosts):
    record(hosts, V2)
    discovery = await launch(saucerswap_api_key=None)
    with failing("AMBIGUOUS_TOKEN") as caught:
        await discovery.ListPools(token="USD Coin")
    assert [each.hedera_id for each in caught.value.candidates] == ["0.0.456858", "0.0.1055459"]
    assert all(float(each.liquidity_usd) > 10**5 for each in caught.value.candidates)
    usdc = await discovery.ListPools(token="0.0.456858")
    assert usdc.counterparts[0].symbol == "HBAR"
    assert len({each.address for each in usdc.counterparts}) == len(usdc.counterparts) > 5

    first = await discovery.ListTokens()
    hbar, *others = [*first.tokens, *(await discovery.ListTokens(page_token=first.next_page_token)).tokens]
    assert (len(others), hbar.symbol, first.warnings) == (36, "HBAR", [])
    assert not any(each.lookalike or each.unlisted for each in others)
    hosts.others.clear()
    await discovery.ListTokens()
    assert hosts.others == hosts.keys == []

    whbar = long_zero(WHBAR["id"])
    for other in others:
        reply = await discovery.read_pair(hbar.address, other.address)
        venues = set()
        for version in (2, 3):  # a swap stays on one
            live = [{p.token0, p.token1} for p in reply.pools if p.version == version and p.liquidity != "0"]
            reached = {whbar}
            for _ in range(3):
                reached = reached.union(*(pair for pair in live if pair & reached))
            venues |= {version} if other.address.lower() in reached else set()
        # On V2 the first two have a pool only with each other, and the third's has no liquidity at its price.
        assert (2 if other.symbol in ("KBL", "XKBL", "stickbug") else 3) in venues, other.symbol


async def test_v1s_recorded_tokens_change_no_name_of_v2(launch, hosts):
    record(hosts, MIXED)
    described = [row[side] for row in hosts.pools for side in ("tokenA", "tokenB")]
    queries = {each[key] for each in described for key in ("symbol", "name")}
    both = await launch()
    alone = await launch(contracts={"v1_factory": "", "v1_router": ""})
    for query in queries:
        assert await both.network.directory.find(query) == await alone.network.directory.find(query), query

    assert 150 < (await both.ListTokens()).total < 220
    assert (await both.ResolveToken(query="SAUCEINU", no_substring=True)).token.hedera_id == "0.0.2964435"
    for discovery, deepest in ((alone, 2), (both, 1)):
        assert (await discovery.ListPools(token="HBARX", limit=1)).pools[0].version == deepest


async def test_lists_go_without_figures_while_the_mirror_node_is_down(discovery, hosts):
    hosts.broken.append("/blocks")
    reply = await discovery.ListTokens()
    assert [(each.price_usd, each.liquidity_usd) for each in reply.tokens] == [
        ("0.1", ""),
        ("1", ""),
        ("0.02", ""),
    ]
    assert "Some pools are missing" in reply.warnings[0]


async def test_an_odd_row_costs_only_itself(discovery, hosts):
    def priced(number, price):
        row = pool(number, USDC, token(10**7 + number, f"P{number}"))
        return row | {"tokenB": row["tokenB"] | {"priceUsd": price}}

    hosts.rows = [
        pool(1, WHBAR, USDC),
        pool(1, WHBAR, SAUCE),
        *(priced(number, price) for number, price in enumerate([None, 0, -1, float("nan"), "x", "2.5"], 2)),
        pool(8, USDC, token(8, "\u202eEVIL\n" + "x" * 500, isFeeOnTransferToken=True)),
        pool(9, USDC, token(9, None)),
        pool(10, USDC, token(10, "HUGE", decimals=78)),
        pool(11, USDC, USDC),
        pool(12, USDC, SAUCE, amountA="0", amountB="0", liquidity="0"),
        pool(13, USDC, SAUCE, fee=None),
        None,
        "text",
    ]
    tokens = (await discovery.ListTokens()).tokens
    prices = {each.symbol: each.price_usd for each in tokens}
    assert [prices[f"P{number}"] for number in range(2, 8)] == ["", "", "", "", "", "2.5"]
    assert {"EVIL " + "x" * 14 + "…", "0.0.9"} < set(symbols(tokens))
