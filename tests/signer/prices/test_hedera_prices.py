"""The signer's prices on Hedera under the policy that `init` writes, and when the mirror node fails."""

import asyncio
import math
import tomllib

import pytest

from swapgate.nodes.mirror_node import MirrorNode
from swapgate.protocols import twap, v3_pool
from swapgate.v1 import signer_admin_pb2 as admin_pb
from swapgate_cli.first_files import policy_text
from swapgate_cli.price_proposals import propose_chain
from swapgate_devnet.hedera import start_hedera_devnet
from tests.harness.commands import invoke
from tests.harness.hedera import pass_time
from tests.harness.hedera_bodies import HBAR, SAUCE, USDC, WHBAR
from tests.harness.hedera_desk import HederaDesk

USD = 10**6
LOSS, NO_PRICE = "SAFETY_LOSS_LIMIT_EXCEEDED", "SAFETY_PRICE_UNAVAILABLE"


@pytest.fixture(scope="module")
def running():
    with start_hedera_devnet() as network, HederaDesk(network) as desk:
        network.mirror.reject_quoter()
        desk.first_policy = first_policy(network)
        yield desk


@pytest.fixture
def desk(running):
    """Each test leaves the pools' prices as it found them."""
    network = running.hedera
    if len(network.mirror.filters) > 3:
        running.restart("signer")  # it remembers which calls were filtered
    network.recover()
    network.mirror.reject_quoter()
    network.mirror.reject_routers()
    network.cents_per_hbar = 10
    pass_time(network, 150)
    load(running, running.first_policy)
    return running


def first_policy(network):
    async def propose():
        async with MirrorNode(network.chain) as mirror:
            return await propose_chain(mirror)

    return policy_text([(network.chain, asyncio.run(propose()))], [])


def load(desk, text=None):
    """Also makes the signer forget its prices."""
    path = desk.home / "policy.toml"
    desk.loads = getattr(desk, "loads", 0) + 1
    path.write_text(f"{text or path.read_text()}\n# {desk.loads}\n")
    desk.admin.ReloadPolicy(admin_pb.ReloadPolicyRequest())


def sale(desk, usd):
    """Of 1,000 HBAR, which the pools price at $100."""
    return desk.ed.swap((WHBAR, USDC), 1000 * HBAR, int(usd * USD))


def purchase(desk, hbar):
    """For $100."""
    return desk.ed.swap((USDC, WHBAR), 100 * USD, hbar * HBAR)


def allowed(desk, *trades):
    return [desk.check(each).allowed for each in trades]


def push(network, pool, factor):
    """Sell what moves the price of token 0 by about this factor. Returns the way back."""

    def move_to(target):
        for _ in range(12):
            now, liquidity = network.slot0(pool)[0], network.read(v3_pool.LIQUIDITY.read(pool.address))
            if abs(now - target) * 50_000 < target:
                return
            step = min(max(target, now * 99 // 100), now * 101 // 100)
            if step > now:
                network.swap(pool, pool.token1, liquidity * (step - now) >> 96)
            else:
                network.swap(pool, pool.token0, (liquidity << 96) * (now - step) // (now * step))

    before = network.slot0(pool)[0]
    move_to(int(before * factor**0.5))
    return lambda: move_to(before)


@pytest.mark.parametrize("cents", [9.5, 10.5])
def test_fair_trades_pass_with_the_rate_five_percent_off(desk, cents):
    desk.hedera.cents_per_hbar = cents
    load(desk)
    sauce = desk.ed.swap((WHBAR, SAUCE), 1000 * HBAR, 4930 * USD)
    assert allowed(desk, sale(desk, 98.8), purchase(desk, 988), sauce) == [True] * 3
    desk.refuses(LOSS, sale(desk, 94.5))
    desk.refuses(LOSS, purchase(desk, 945))
    prices = {each.symbol: float(each.price_usd) for each in desk.budget().tokens}
    assert (prices["HBAR"], prices["USDC"]) == (pytest.approx(0.1, rel=0.002), 1)


@pytest.mark.parametrize("spelling", ["", 'native_price = "exchange_rate"'])
def test_an_older_policy_is_checked_and_follows_once_it_is_upgraded(desk, spelling):
    desk.hedera.cents_per_hbar = 10.5
    (line,) = (each for each in desk.first_policy.splitlines() if each.startswith("native_price"))
    load(desk, desk.first_policy.replace(line, spelling))
    assert "let the policy follow the market" in desk.refuses(LOSS, sale(desk, 98.8))
    desk.refuses(LOSS, purchase(desk, 910))  # by the rate alone, this loses 4.5%
    assert "It is in force" in invoke(desk.home, "policy", "upgrade", "--yes")
    assert allowed(desk, sale(desk, 98.8)) == [True]
    assert "already" in invoke(desk.home, "policy", "upgrade")


def test_a_pushed_pool_lets_no_bad_trade_pass_and_a_move_that_holds_counts(desk):
    network = desk.hedera
    pools = [network.pool("USDC", "HBAR", fee) for fee in (1500, 3000)]
    back = [push(network, pools[0], 1 / 0.955)]
    pass_time(network, 150)
    load(desk)
    assert "pools disagree" in desk.refuses(LOSS, sale(desk, 94))
    back.pop()()
    pass_time(network, 150)
    back = [push(network, pool, 1 / 0.955) for pool in pools]
    load(desk)
    assert "Wait 3 minutes" in desk.refuses(LOSS, sale(desk, 94))
    pass_time(network, 150)
    load(desk)
    assert allowed(desk, sale(desk, 94), sale(desk, 90)) == [True, False]
    for each in back:
        each()


def test_a_move_is_confirmed_only_by_money_that_has_been_on_offer():
    """A narrow range has all the liquidity that the trial needs at its price, and little money."""
    with start_hedera_devnet() as network, HederaDesk(network) as desk:
        text = first_policy(network).replace("day_usd = 25000", "day_usd = 250000")  # a trial of $3 million
        for fee in (1500, 3000, 500):
            push(network, pool := network.pool("USDC", "HBAR", fee), 1 / 0.9)
        edge, liquidity = network.slot0(pool)[1] // 10 * 10, math.isqrt(10**9 * USD * 10**10 * HBAR)

        def passes():
            load(desk, text)
            return desk.check(sale(desk, 88)).allowed

        network.add_liquidity(pool, liquidity, edge - 10, edge + 20)
        pass_time(network, 150)
        assert not passes()
        network.add_liquidity(pool, liquidity, edge - 300, edge + 300)
        assert not passes()
        pass_time(network, 150)
        assert passes()


@pytest.mark.parametrize("read", ["history", "past blocks"])
def test_without_the_pools_past_only_what_needs_it_is_refused(desk, read):
    network = desk.hedera
    network.cents_per_hbar = 10.5
    if read == "history":
        network.mirror.reject(data=twap.periods(WHBAR, 30, 4).data.hex())
    else:
        down = network.mirror.error(503, "Service Unavailable")
        network.mirror.hooks.append(lambda request: down if "timestamp" in request.query else None)
    load(desk)
    assert allowed(desk, purchase(desk, 988)) == [True]
    assert ("Invalid request" if read == "history" else "503") in desk.refuses(LOSS, sale(desk, 98.8))


def test_a_filtered_source_fails_only_its_own_token(desk):
    desk.hedera.mirror.reject(to=desk.hedera.pool("SAUCE", "HBAR").address)
    load(desk)
    assert allowed(desk, sale(desk, 98.8)) == [True]
    refusal = desk.refuses(NO_PRICE, desk.ed.swap((WHBAR, SAUCE), 1000 * HBAR, 4930 * USD))
    assert "no price for SAUCE" in refusal and "Invalid request" in refusal


def test_while_no_call_runs_the_pools_storage_checks_the_rate(desk):
    network = desk.hedera
    network.mirror.outage(600)
    load(desk)
    assert allowed(desk, sale(desk, 98.8), purchase(desk, 988)) == [True, True]
    network.cents_per_hbar = 9.5
    load(desk)
    desk.refuses(LOSS, sale(desk, 94.5))  # by the rate alone, this is fair


@pytest.mark.parametrize("lacks", ["/state", "/logs"])
def test_with_no_way_to_the_pools_a_trade_is_refused_with_the_reason_and_an_allowance_is_signed(desk, lacks):
    mirror = desk.hedera.mirror
    mirror.outage(600)
    mirror.reply_with(lambda: mirror.error(404, "Not found"), math.inf, lacks)
    load(desk)
    refusal = desk.refuses(NO_PRICE, sale(desk, 98.8))
    assert "against the market" in refusal and "Service Unavailable" in refusal
    assert allowed(desk, desk.ed.approve(USDC, 1), desk.ed.associate(SAUCE)) == [True, True]


def test_without_the_gas_price_an_allowance_is_signed(desk):
    desk.hedera.mirror.outage(600, "/network/fees")
    load(desk)
    assert "503" in desk.refuses(NO_PRICE, sale(desk, 98.8))
    assert allowed(desk, desk.ed.approve(USDC, 1)) == [True]


def test_a_test_network_whose_pools_ignore_real_prices_can_be_traded(desk):
    desk.hedera.cents_per_hbar = 10 * 0.078 / 2  # as far under the pools as on the testnet
    sauce = desk.ed.swap((SAUCE, USDC), 5000 * USD, 98 * USD)
    load(desk, first_policy(desk.hedera))
    assert allowed(desk, sale(desk, 98.8), purchase(desk, 988), sauce) == [True] * 3
    load(desk, desk.first_policy.replace(", follow_market = true", ", follow_market = false"))
    desk.refuses(LOSS, purchase(desk, 988))
    invoke(desk.home, "policy", "upgrade", "--yes")
    assert allowed(desk, sale(desk, 98.8), purchase(desk, 988)) == [True] * 2


def test_a_v1_pairs_average_prices_a_token_and_a_spike_cannot_move_it(desk):
    network = desk.hedera
    token = network.create_token("PAIRED", 6)
    pair = network.create_pool(token, 50_000 * USD, "HBAR", 10**6 * HBAR, version=1)

    def allow():
        return invoke(desk.home, "policy", "allow", token.id, "--dry-run")

    def price():
        load(desk)
        return next(each.price_usd for each in desk.budget().tokens if each.hedera_id == token.id)

    def buy(units):
        return desk.ed.v1_swap((WHBAR, token.address), 1000 * HBAR, units * USD)

    assert "too new" in allow()
    pass_time(network, 1900)
    invoke(desk.home, "policy", "allow", token.id)
    tokens = tomllib.loads((desk.home / "policy.toml").read_text())["chains"][network.name]["tokens"]
    assert (tokens[token.id]["price"]["source"], float(price())) == ("v1_twap", pytest.approx(2, rel=0.001))
    assert allowed(desk, buy(49), buy(47)) == [True, False]

    seen = set()

    def lags_once(request):
        """As where the backend that runs a call lacks the block that another has just named."""
        if b'"latest"' not in request.body and request.body and request.body not in seen:
            seen.add(request.body)
            return network.mirror.error(400, "Unknown block number")
        return None

    network.mirror.hooks.append(lags_once)
    assert (float(price() or 0), len(seen)) == (pytest.approx(2, rel=0.001), 6)
    network.mirror.hooks.remove(lags_once)

    for _ in range(2):  # a move of 10%, which counts for half after half the time
        pass_time(network, 900)
    network.swap(pair, "HBAR", 48_900 * HBAR)
    pass_time(network, 900)
    assert float(price()) == pytest.approx(2.1, rel=0.003)

    held = network.reserves(pair)[pair.token1 == token]
    network.swap(pair, "HBAR", 10**7 * HBAR)
    pass_time(network, 2)
    network.swap(pair, token, held - network.reserves(pair)[pair.token1 == token])
    assert price() == ""
    assert "has jumped" in desk.refuses(NO_PRICE, buy(45))

    other = network.pool("VONE", "HBAR").address
    text = (desk.home / "policy.toml").read_text()
    load(desk, text.replace(tokens[token.id]["price"]["pool"], other))
    assert "is not the V1 pair of PAIRED" in desk.refuses(NO_PRICE, buy(49))


def test_a_thin_v1_pair_leaves_its_token_unpriced(desk):
    assert "no V2 pool or V1 pair that holds" in invoke(
        desk.home, "policy", "allow", "0.0.8000006", "--dry-run"
    )
