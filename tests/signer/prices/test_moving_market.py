"""Prices in a market that moves, under the policy that `swapgate init` writes for a chain with id 1."""

import math
import re
import time
from contextlib import contextmanager
from decimal import Decimal
from fractions import Fraction
from itertools import pairwise
from types import SimpleNamespace
from unittest.mock import AsyncMock

import pytest

from swapgate.core.addresses import NATIVE
from swapgate.nodes.jsonrpc import NodeError
from swapgate.nodes.view import BlockTime, ChainView
from swapgate.protocols import v3_quoter
from swapgate.protocols.tick_math import sqrt_price_at_tick
from swapgate.protocols.universal_router import SENDER, V2Swap, V3Swap
from swapgate.v1.signer_pb2 import GetBudgetRequest
from swapgate.v1.swap_pb2 import ExecuteSwapRequest
from swapgate_cli.checkup.chain import check_prices
from swapgate_cli.price_proposals import check_sources
from swapgate_devnet import start_devnet
from swapgate_signer.policy.model import load_policy
from swapgate_signer.prices import reader
from swapgate_signer.prices.book import MAX_AGE_SECONDS
from swapgate_signer.prices.reader import PriceReader
from swapgate_signer.prices.search import SEARCH_SECONDS
from swapgate_signer.prices.sources import open_node
from tests.harness.market_moves import move_market, move_pool, pass_time, pool_price
from tests.harness.proxy import FaultProxy, HttpReply, RpcError
from tests.harness.signer_desk import HOUR, STRANGER, Desk
from tests.harness.stack import Stack, run_cli

LOSS, PRICE = "SAFETY_LOSS_LIMIT_EXCEEDED", "SAFETY_PRICE_UNAVAILABLE"


@pytest.fixture(scope="module")
def ethereum():
    with start_devnet(chain_id=1) as chain:
        yield chain


@pytest.fixture
def chain(ethereum):
    snapshot = ethereum.snapshot()
    ethereum.mine()
    yield ethereum
    ethereum.revert(snapshot)


@pytest.fixture(scope="module")
def new_policy(ethereum, tmp_path_factory):
    home = tmp_path_factory.mktemp("init")
    done = run_cli(
        *("init", "--home", home, "--no-key", "--token-list", ethereum.token_list),
        *("--rpc-url", f"ethereum={ethereum.rpc_url}"),
    )
    assert done.returncode == 0, done.stderr
    return (home / "policy.toml").read_text()


@pytest.fixture(scope="module")
def old_policy(new_policy):
    """As earlier releases wrote it."""
    text = new_policy.replace(", follow_market = true", "")
    return text.replace("heartbeat_seconds = 3600", "heartbeat_seconds = 86400")


@pytest.fixture(params=["new_policy", "old_policy"])
def either_policy(request):
    return request.getfixturevalue(request.param)


def home_options(chain, policy, url=None):
    table = {"rpc_urls": [url or chain.rpc_url], "token_lists": [str(chain.token_list)]}
    return {
        "settings": lambda settings: settings.update(chains={"ethereum": table}),
        "prepare": lambda home: (home / "policy.toml").write_text(policy),
    }


@contextmanager
def signer(chain, policy, url=None):
    """It has seen the calm market, so its pools were found before any move."""
    with Desk(chain, **home_options(chain, policy, url)) as desk:
        desk.grant_standing_allowance("USDC", "DAI", "WETH", "WBTC")
        desk.budget()
        yield desk


def chain_policy(chain, text):
    with Stack(chain, [], key=False, **home_options(chain, text)) as home:
        return load_policy(home.settings, {}).chains[1]


async def readings(chain, policy):
    """The lowest and the highest price of each token, as a signer that starts now reads them."""
    prices = await check_sources(loaded := chain_policy(chain, policy))
    assert not prices.problems
    return {loaded.token(a).symbol: (prices.arriving(a), prices.leaving(a)) for a in prices.usd}


def near(*usd):
    return pytest.approx(usd, rel=0.001)


def moments_later(desk):
    pass_time(desk.devnet, 1, desk)
    desk.move_clock(MAX_AGE_SECONDS)


def honest_swap(desk, amount, *symbols, slippage=Fraction(5, 1000)):
    """Through the cheapest V3 pools, for their quote less the default slippage. Also returns that minimum."""
    chain, units, fees = desk.devnet, desk.units(amount, symbols[0]), []
    out = units
    for sold, bought in pairwise(symbols):
        pool = chain.pool(3, sold, bought)
        first = pool.token0 == desk.token(sold).address
        out = chain.read(v3_quoter.quote(desk.contracts.v3_quoter, pool, first, out, 0))[0]
        fees.append(pool.fee)
    least, path = int(out * (1 - slippage)), tuple(desk.token(symbol).address for symbol in symbols)
    request = desk.execute(V3Swap(True, SENDER, units, least, path, tuple(fees), True), gas_limit=400_000)
    return request, Fraction(least, 10 ** desk.token(symbols[-1]).decimals)


def wbtc_usd(chain):
    hops = (("WBTC", "WETH"), ("WETH", "USDC"))
    first, second = (pool_price(chain, chain.pool(3, a, b), chain.tokens[a]) for a, b in hops)
    return first * second * 100


def charged(desk):
    return float(desk.used()["day_loss_usd"])


async def test_in_a_calm_market_every_source_stands_as_it_is(chain, new_policy):
    move_pool(chain, chain.pool(3, "WBTC", "WETH"), chain.tokens["WBTC"], 0.9975)  # within its fee
    move_pool(chain, chain.pool(2, "DAI", "USDC"), chain.tokens["DAI"], 1.003)
    pass_time(chain, 180)
    found = await readings(chain, new_policy)
    assert all(low == high for low, high in found.values())
    assert [found[symbol][0] for symbol in ("ETH", "USDC", "DAI", "USDT")] == [3000, 1, 1, 1]


def test_a_depegged_coin_is_not_bought_from_a_pool_that_still_asks_a_dollar(chain, either_policy):
    with signer(chain, either_policy) as desk:
        move_pool(chain, chain.pool(3, "DAI", "USDC"), desk.token("DAI"), 0.83)
        path = (desk.token("USDC").address, desk.token("DAI").address)
        purchase = V2Swap(True, SENDER, 2400 * 10**6, 2378 * 10**18, path, True)
        for seconds in (1, 180, HOUR // 2):
            pass_time(chain, seconds, desk)
            desk.move_clock(MAX_AGE_SECONDS)
            message = desk.refuses(LOSS, desk.execute(purchase)).message
            assert re.search(r"DAI is worth 1 USD by its price source and 0\.83\d* to ", message), message
            assert "Trade less" not in message
        desk.sign(desk.swap(2400, 2388, "USDC", "USDT", fee=100))
        assert charged(desk) == 12  # the other stablecoins are not in doubt


def test_a_feed_that_is_a_day_old_and_low_exposes_nothing(chain, either_policy):
    with signer(chain, either_policy) as desk:
        chain.set_feed(chain.chain.native_usd_feed, 2700 * 10**8, updated_at=desk.now() - 25 * HOUR)
        moments_later(desk)
        desk.refuses(LOSS, desk.swap(0.8, 2160, "WETH", "USDC"))
        request, least = honest_swap(desk, 0.8, "WETH", "USDC")
        assert desk.send(request)["status"] == "0x1"
        assert charged(desk) == pytest.approx(2400 - least, abs=0.5)
        # What slips under trade_loss_bps is charged whole.
        desk.sign(desk.swap(0.8, 2300, "WETH", "USDC"))
        assert charged(desk) == pytest.approx(2400 - least + 100, abs=1)


def test_a_late_feed_gives_way_only_with_the_owners_consent_and_a_deep_market(chain, new_policy):
    chain.set_feed(chain.chain.native_usd_feed, 3000 * 10**8, updated_at=int(time.time()) - 2 * HOUR)
    for old, new in ((", follow_market = true", ""), ("day_usd = 25000", "day_usd = 25000000")):
        with signer(chain, new_policy.replace(old, new)) as desk:
            assert "its heartbeat is 3600 s" in desk.refuses(PRICE, desk.swap()).message


@pytest.mark.parametrize(("symbol", "before"), [("WBTC", 60_000), ("WETH", 3000)])
def test_three_minutes_after_a_fall_of_9_percent_ten_sales_pass(chain, new_policy, symbol, before):
    """Through the router, with its own routes and slippage. No feed has moved."""
    move_market(chain, symbol, 0.91)
    pass_time(chain, 180)
    with Stack(chain, **home_options(chain, new_policy)) as stack:
        amount = f"{2200 / (before * 0.91):.6f}"
        for _ in range(10):
            sale = ExecuteSwapRequest(chain="1", token_in=symbol, token_out="USDC", amount=amount)
            assert 2170 < Decimal(stack.router.ExecuteSwap(sale).token_out.amount) < 2210
        used = {each.name: each.used for each in stack.signer.GetBudget(GetBudgetRequest(chain_id=1)).budgets}
    print(f"ten sales of {symbol}: {used}")
    assert float(used["day_loss_usd"]) < 220


def test_until_a_fall_is_confirmed_the_refusal_names_both_prices_and_the_wait(chain, new_policy):
    with signer(chain, new_policy) as desk:
        move_market(chain, "WBTC", 0.91)
        for seconds in (1, 100):
            pass_time(chain, seconds, desk)
            desk.move_clock(MAX_AGE_SECONDS)
            message = desk.refuses(LOSS, honest_swap(desk, 0.04, "WBTC", "WETH", "USDC")[0]).message
            assert re.search(r"WBTC is worth (59|60)\d{3} USD .* and 54\d{3} USD .* Wait 3 minutes", message)
        pass_time(chain, 20, desk)
        desk.sign(honest_swap(desk, 0.04, "WBTC", "WETH", "USDC")[0])
        # Nor may it be bought at the old price any more.
        desk.refuses(LOSS, desk.swap(2400, 0.04, "USDC", "WBTC"))


def test_without_consent_a_fall_is_never_followed(chain, old_policy):
    with signer(chain, old_policy) as desk:
        move_market(chain, "DAI", 0.94)
        pass_time(chain, 600, desk)
        message = desk.refuses(LOSS, honest_swap(desk, 2000, "DAI", "USDC")[0]).message
        assert re.search(r"DAI is worth 1 USD .* and 0\.94 USD .* ask the owner", message), message


def test_six_sales_after_a_small_fall_are_charged_their_real_worst_case(chain, new_policy):
    with signer(chain, new_policy) as desk:
        move_market(chain, "WBTC", 0.977)
        pass_time(chain, 180, desk)
        worst = 0
        for _ in range(6):
            request, least = honest_swap(desk, 0.04, "WBTC", "WETH", "USDC")
            worst += wbtc_usd(chain) * Fraction(4, 100) - least
            assert desk.send(request)["status"] == "0x1"
            moments_later(desk)
        print(f"six sales: worst case {float(worst):.2f}, charged {charged(desk):.2f}")
        assert worst - 1 < charged(desk) < worst * Fraction(11, 10)


@pytest.mark.parametrize("usd", [0.94, 0.83])
def test_a_depegged_coin_can_be_left(chain, new_policy, usd):
    with signer(chain, new_policy) as desk:
        move_market(chain, "DAI", usd)
        pass_time(chain, 180, desk)
        for _ in range(10):
            assert desk.send(honest_swap(desk, 2400, "DAI", "USDC")[0])["status"] == "0x1"
            moments_later(desk)
        print(f"ten sales of DAI at {usd}: charged {charged(desk):.2f}")
        assert charged(desk) < 24_000 * usd * 0.006


async def test_when_the_quote_token_breaks_it_alone_is_marked_down(chain, new_policy):
    move_market(chain, "USDC", 0.9)
    found = await readings(chain, new_policy)
    assert found["USDC"] == near(0.9, 1)
    assert (found["DAI"], found["USDT"], found["ETH"]) == (near(1, 1), near(1, 1), near(3000, 3000))
    pass_time(chain, 180)
    assert (await readings(chain, new_policy))["USDC"] == near(0.9, 0.9)


async def test_a_token_with_no_deep_pool_has_the_doubt_of_its_quote_token(chain, new_policy):
    token, dai = chain.deploy_token("SMALL"), chain.tokens["DAI"]
    pool = chain.create_pool(3, token, 50_000 * 10**18, dai, 100_000 * 10**18)
    pass_time(chain, 60)
    move_market(chain, "DAI", 0.9)
    policy = new_policy + entry(token, f'"twap", pool = "{pool.id}", quote = "{dai.address}", seconds = 60')
    assert (await readings(chain, policy))["SMALL"] == near(1.8, 2)


def entry(token, source):
    table = f'\n[chains.ethereum.tokens.{token.address}]\nsymbol = "{token.symbol}"\n'
    return table + f"decimals = {token.decimals}\nprice = {{ source = {source}, follow_market = true }}\n"


@pytest.mark.parametrize(
    ("version", "quote", "units"), [(2, "USDC", 10**6), (4, "USDC", 10**6), (4, "ETH", 0)]
)
async def test_v2_and_v4_pools_check_a_price_but_confirm_no_move(chain, new_policy, version, quote, units):
    token = chain.deploy_token("NEW")
    chain.create_pool(version, token, 10**26, chain.tokens[quote], 8 * 10**7 * (units or 10**18 // 3000))
    pass_time(chain, 180)
    prices = await check_sources(chain_policy(chain, new_policy + entry(token, '"fixed", usd = 1')))
    assert (prices.arriving(token.address), prices.leaving(token.address)) == near(0.8, 1)
    assert "No pool can confirm" in prices.disputes[token.address]


async def test_a_pool_that_forgets_checks_a_price_but_confirms_no_move(chain, new_policy):
    pool = chain.pool(3, "DAI", "USDC")
    slot0 = int(chain.rpc("eth_getStorageAt", pool.id, "0x0", "latest"), 16)
    one_observation = slot0 & ~((2**48 - 1) << 184) | 1 << 200 | 1 << 216
    chain.rpc("anvil_setStorageAt", pool.id, "0x0", f"0x{one_observation:064x}")
    move_market(chain, "DAI", 0.9)
    pass_time(chain, 180)
    move_pool(chain, pool, chain.tokens["DAI"], 0.9998)
    assert (await readings(chain, new_policy))["DAI"] == near(0.9, 1)


@pytest.mark.parametrize("version", [2, 3, 4])
async def test_a_thin_pool_at_a_false_price_neither_loosens_nor_blocks(chain, new_policy, version):
    """In a narrow range its liquidity outdoes that of the real pool, for a few hundred dollars."""
    new, usdt = chain.deploy_token("NEW"), chain.tokens["USDT"]
    for token in (chain.tokens["DAI"], new):
        pool = chain.create_pool(version, token, 50_000 * 10**18, usdt, 50_000 * 10**6, fee=100)
        move_pool(chain, pool, token, 0.5)
        if version != 2:
            tick = chain.slot0(pool)[1]
            chain.add_liquidity(pool, 2 * 10**19, tick, tick + 1)
    pass_time(chain, HOUR // 2)
    found = await readings(chain, new_policy + entry(new, '"fixed", usd = 1'))
    assert (found["DAI"], found["USDT"], found["NEW"]) == ((1, 1), (1, 1), (1, 1))


async def test_a_collapsed_base_token_does_not_make_thin_pools_deep(chain, new_policy):
    """Ten million DAI are $100,000 here."""
    move_market(chain, "DAI", 0.01)
    chain.create_pool(3, chain.tokens["USDT"], 2 * 10**11, chain.tokens["DAI"], 10**25)
    pass_time(chain, 180)
    found = await readings(chain, new_policy)
    assert (found["USDT"], found["DAI"][0]) == ((1, 1), pytest.approx(0.01, rel=0.01))


async def test_depth_that_came_a_moment_ago_confirms_nothing(chain, new_policy):
    token = chain.deploy_token("NEW")
    pool = chain.create_pool(3, token, 1000 * 10**18, chain.tokens["USDC"], 800 * 10**6)
    policy = new_policy + entry(token, '"fixed", usd = 1')
    pass_time(chain, HOUR // 2)
    chain.add_liquidity(pool, 10**20)
    pass_time(chain, 100)
    assert (await readings(chain, policy))["NEW"] == near(0.8, 1)
    pass_time(chain, 25)
    assert (await readings(chain, policy))["NEW"] == near(0.8, 0.8)


@pytest.mark.parametrize("keeps_state", [True, False])
async def test_the_past_trials_span_two_minutes_on_a_fast_chain_too(chain, monkeypatch, keeps_state):
    """Depth that came 25 s ago is in each of the last 100 blocks, which is all that some nodes keep."""
    fast = chain.chain.model_copy(update={"block_seconds": 0.2})
    head, asked = BlockTime(10_000, 5000), []

    async def past(node, reads, block):
        asked.append(head.number - block)
        if not keeps_state and asked[-1] > 128:
            raise NodeError("base", "eth_call", -32000, "missing trie node", b"")
        return {(reads[0].to, reads[0].data): head.timestamp - asked[-1] // 5}

    monkeypatch.setattr(reader, "ask", past)
    monkeypatch.setattr(reader.secrets, "choice", max)
    node = SimpleNamespace(chain=fast, view=ChainView(fast), header=AsyncMock(return_value=head))
    pool = SimpleNamespace(quotes=list, spot=lambda _: asked[-1] <= 125)
    assert await reader._deep_before(node, [pool]) == ([] if keeps_state else [pool])
    assert asked == ([600, 599, 598] if keeps_state else [600, 100, 99, 98])


async def test_a_spike_that_moves_the_average_confirms_nothing(chain, new_policy):
    pool, wbtc = chain.pool(3, "WBTC", "WETH"), chain.tokens["WBTC"]
    move_pool(chain, pool, wbtc, 0.5)
    pass_time(chain, 20)
    move_pool(chain, pool, wbtc, 1.8)
    assert (await readings(chain, new_policy))["WBTC"][1] > 59_000


@pytest.mark.parametrize(
    ("depth", "price", "day_usd", "follows"),
    [
        (5_300_000, 0.9, 25_000, True),  # a trade of $100,000 costs 1.94%
        (5_000_000, 0.9, 25_000, False),  # 2.05%
        (5_300_000, 0.9, 26_500, False),
        (10_000_000, 0.978, 25_000, True),  # 1.05%, which is under half of the move
        (10_000_000, 0.980, 25_000, False),
    ],
)
async def test_the_depth_rule_at_its_limits(chain, new_policy, depth, price, day_usd, follows):
    token, usdc = chain.deploy_token("NEW"), chain.tokens["USDC"]
    pool = chain.create_pool(3, token, int(depth / price) * 10**18, usdc, depth * 10**6, fee=500)
    pass_time(chain, 180)
    policy = new_policy.replace("day_usd = 25000", f"day_usd = {day_usd}") + entry(token, '"fixed", usd = 1')
    assert (await readings(chain, policy))["NEW"] == near(price, price if follows else 1)
    if follows:
        # Were the token still worth $1, one trade would take this from whoever holds the pool there.
        bought = -chain.balance(token, pool.id)
        move_pool(chain, pool, token, 1 / price)
        paid = chain.balance(usdc, pool.id) / 10**6 - depth
        cost, take = -(bought + chain.balance(token, pool.id)) / 10**18 - paid, day_usd * (1 / price - 1)
        print(f"depth {depth} at {price}: faking costs {cost:.0f} and takes {take:.0f}")
        assert cost > 2 * take


def test_the_depth_rule_counts_what_all_wallets_may_trade(chain, new_policy):
    policy = new_policy + "\n[wallets.large.limits]\nday_usd = 100000\n"
    with Stack(chain, [], key=False, **home_options(chain, policy)) as home:
        assert (
            load_policy(home.settings, {"main": chain.wallet, "large": STRANGER}).chains[1].day_usd == 125_000
        )


async def test_a_v4_pool_that_burns_all_gas_hides_no_other(chain, new_policy):
    """Beyond its one tick it is empty, so a quote walks through every tick there is."""
    dai, usdc = chain.tokens["DAI"], chain.tokens["USDC"]
    pool = chain.create_pool(4, dai, 10**18, usdc, 10**6, fee=100, empty=True)
    tick = chain.slot0(pool)[1]
    chain.add_liquidity(pool, 10**19, tick, tick + 1)
    move_market(chain, "DAI", 0.9)
    assert (await readings(chain, new_policy))["DAI"] == near(0.9, 1)


async def test_doctor_names_disputes_and_tokens_that_no_pool_checks(chain, old_policy):
    move_market(chain, "DAI", 0.9)
    policy = chain_policy(chain, old_policy + entry(chain.deploy_token("NEW"), '"fixed", usd = 1'))
    prices, dispute = await check_prices(policy)
    assert prices.detail.endswith("No deep pool checks NEW.")
    assert (dispute.level, dispute.detail[:12]) == ("warning", "DAI is worth")


async def test_a_pool_that_runs_dry_gives_way_to_the_next_at_once(chain, new_policy):
    token, usdc = chain.deploy_token("NEW"), chain.tokens["USDC"]
    tight = [
        chain.create_pool(v, token, 10**18, usdc, 10**6, fee=fee) for v, fee in ((3, 100), (3, 500), (4, 100))
    ]
    ticks = [chain.slot0(pool)[1] for pool in tight]
    held = [chain.add_liquidity(p, 10**21, t - 20, t + 20) for p, t in zip(tight, ticks, strict=True)]
    wide = chain.create_pool(2, token, 2 * 10**24, usdc, 2 * 10**12)
    policy = chain_policy(chain, new_policy + entry(token, '"fixed", usd = 1'))
    async with open_node(policy) as node:
        reader = PriceReader(node, policy)
        assert (await reader.read(time.time())).arriving(token.address) == 1
        for position in held:
            chain.remove_liquidity(position)
        move_pool(chain, wide, token, 0.8)
        prices = await reader.read(time.time())
    assert prices.arriving(token.address) == pytest.approx(0.8, rel=0.002)
    assert prices.arriving(NATIVE) == 3000


def pool_at(chain, version, token, quote, price):
    """An empty pool at the edge of its tick, where liquidity in that tick takes hardly any of the token."""
    first = token.address < quote.address
    tick = int(math.log(price if first else 1 / price, 1.0001))
    root = sqrt_price_at_tick(tick + 1) - 10**18 if first else sqrt_price_at_tick(tick) + 10**18
    units, quote_units = (2**192, root**2) if first else (root**2, 2**192)
    pool = chain.create_pool(version, token, units, quote, quote_units, fee=100, empty=True)
    return pool, chain.slot0(pool)[1]


async def test_a_narrow_range_and_a_moment_of_depth_confirm_nothing(chain, new_policy):
    token, usdc = chain.deploy_token("NEW", decimals=8), chain.tokens["USDC"]
    pool, tick = pool_at(chain, 3, token, usdc, 60)
    chain.add_liquidity(pool, 8 * 10**11, tick, tick + 1)
    pass_time(chain, 600)
    chain.add_liquidity(pool, 3 * 10**13, tick - 10, tick + 11)
    policy = new_policy + entry(token, '"fixed", usd = 60000')
    assert (await readings(chain, policy))["NEW"] == near(6000, 60000)
    pass_time(chain, 180)
    assert (await readings(chain, policy))["NEW"] == near(6000, 6000)


async def test_false_pools_cannot_crowd_out_a_true_one(chain, new_policy):
    wbtc, usdc, usdt = (chain.tokens[symbol] for symbol in ("WBTC", "USDC", "USDT"))
    for version, quote in ((3, usdc), (4, usdc), (3, usdt)):
        pool, tick = pool_at(chain, version, wbtc, quote, 60)
        chain.add_liquidity(pool, 3 * 10**13, tick - 10, tick + 11)
    pass_time(chain, 180)
    found = await readings(chain, new_policy)
    assert (found["WBTC"], found["ETH"]) == (pytest.approx((6000, 60000), rel=0.005), (3000, 3000))


async def test_a_tight_pool_hides_no_other_and_moves_no_base_token(chain, old_policy):
    token, usdc, weth = chain.deploy_token("NEW"), chain.tokens["USDC"], chain.tokens["WETH"]
    tight = chain.create_pool(3, token, 10**18, usdc, 10**6, fee=100, empty=True)
    tick = chain.slot0(tight)[1]
    chain.add_liquidity(tight, 10**21, tick - 1, tick + 2)
    chain.create_pool(3, token, 50_000_000 * 10**18, weth, 41_500_000 * 10**18 // 3000, fee=3000)
    found = await readings(chain, old_policy + entry(token, '"fixed", usd = 1'))
    assert (found["NEW"], found["ETH"]) == (pytest.approx((0.83, 1), rel=0.005), (3000, 3000))


async def test_a_pegged_coin_that_has_left_its_pools_range_is_marked_down(chain, new_policy):
    token, usdc = chain.deploy_token("NEW"), chain.tokens["USDC"]
    pool = chain.create_pool(3, token, 400_000 * 10**18, usdc, 400_000 * 10**6, fee=100)
    tick = chain.slot0(pool)[1]
    chain.add_liquidity(pool, 2 * 10**22, tick - 10, tick + 10)
    policy = chain_policy(chain, new_policy + entry(token, '"fixed", usd = 1'))
    async with open_node(policy) as node:
        reader = PriceReader(node, policy)
        assert (await reader.read(time.time())).arriving(token.address) == 1
        for price, move in ((0.83, 0.83), (0.83, None), (1, 1 / 0.83)):
            if move:
                move_pool(chain, pool, token, move)
            prices = await reader.read(time.time())
            assert (prices.arriving(token.address), prices.leaving(token.address)) == near(price, 1)


async def test_a_search_is_few_requests_and_one_that_fails_loses_no_price(chain, new_policy):
    usdc = chain.tokens["USDC"]
    for symbol, usd in (("USDT", 1), ("DAI", 1), ("WBTC", 60000)):
        for fee in (3000, 10000):
            units = 3 * 10 ** (6 + chain.tokens[symbol].decimals) // usd
            chain.create_pool(4, chain.tokens[symbol], units, usdc, 3 * 10**12, fee=fee)
    allowed = [100]

    def throttle(request):
        allowed[0] -= 1
        return HttpReply(429) if allowed[0] < 0 else None

    with FaultProxy(chain.rpc_url, throttle) as proxy:
        with Stack(chain, [], key=False, **home_options(chain, new_policy, proxy.url)) as home:
            policy = load_policy(home.settings, {}).chains[1]
        async with open_node(policy) as node:
            reader = PriceReader(node, policy)
            assert not (await reader.read(time.time())).problems
            assert len(proxy.requests) <= 6
            pass_time(chain, SEARCH_SECONDS + 1)
            allowed[0] = 1
            prices = await reader.read(time.time() + SEARCH_SECONDS + 1)
    assert (prices.problems, prices.arriving(NATIVE)) == ({}, 3000)


def test_a_fixed_price_is_no_price_while_the_node_is_down(chain, old_policy):
    fixed = re.sub(r"native_price = .*", 'native_price = { source = "fixed", usd = 3000 }', old_policy)
    with FaultProxy(chain.rpc_url) as proxy, signer(chain, fixed, proxy.url) as desk:
        desk.sign(desk.swap())
        proxy.hook = lambda request: RpcError(-32000, "out of order")
        moments_later(desk)
        assert "no price for USDC" in desk.refuses(PRICE, desk.swap()).message
        desk.sign(desk.cancel())
