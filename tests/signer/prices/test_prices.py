import asyncio
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction
from unittest.mock import patch

import pytest

from swapgate.core.errors import SwapgateError
from swapgate.core.tokens import Token
from swapgate.nodes.evm import EvmNode
from swapgate.protocols import v3_pool
from swapgate.protocols.abi import to_hex
from swapgate.protocols.rollups import OP_GAS_PRICE_ORACLE
from swapgate_cli import price_proposals
from swapgate_signer.clock import Clock
from swapgate_signer.policy.file import Fixed, Twap, Unpriced
from swapgate_signer.policy.model import AllowedToken, load_policy
from swapgate_signer.prices import book, valuation
from swapgate_signer.prices.reader import PriceReader
from swapgate_signer.prices.search import SEARCH_SECONDS
from tests.harness.proxy import FaultProxy, RpcError
from tests.harness.signer_desk import HOUR, STRANGER, Desk
from tests.harness.stack import wait_for

PRICE = "SAFETY_PRICE_UNAVAILABLE"
FIXED = {"source": "fixed", "usd": 1}


def price(desk, symbol):
    desk.move_clock(book.MAX_AGE_SECONDS + 1)
    return next(Decimal(token.price_usd or 0) for token in desk.budget().tokens if token.symbol == symbol)


def feed_table(feed, **more):
    return {"source": "chainlink", "feed": feed, "heartbeat_seconds": HOUR, **more}


def twap_table(desk, pool, quote, **more):
    return {"source": "twap", "pool": pool, "quote": desk.token(quote).address, **more}


def test_a_feed_is_believed_for_its_heartbeat_and_a_margin(desk, devnet):
    feed = devnet.deploy_feed(2 * 10**18, decimals=18)
    desk.set_policy(
        allow={"NORET": feed_table(feed), "RESET": feed_table(feed, quote=desk.token("WETH").address)}
    )
    assert (price(desk, "NORET"), price(desk, "RESET")) == (2, 6000)
    devnet.set_feed(feed, 10**18, updated_at=desk.now() - HOUR - 200)
    assert price(desk, "NORET") == 1
    for answer, age, cause in ((10**18, HOUR + 400, "heartbeat"), (0, 0, "answers 0"), (-1, 0, "answers -1")):
        devnet.set_feed(feed, answer, updated_at=desk.now() - age)
        assert price(desk, "NORET") == 0
        assert cause in desk.refuses(PRICE, desk.swap(bought="NORET")).message
        desk.sign(desk.swap())


def test_a_clock_set_back_does_not_freshen_a_feed(desk, devnet):
    feed = devnet.deploy_feed(10**8)
    devnet.set_feed(feed, 10**8, updated_at=desk.now() - 2 * HOUR)
    desk.set_policy(allow={"NORET": feed_table(feed)})
    desk.move_clock(wall=-2 * HOUR)
    desk.refuses(PRICE, desk.swap(bought="NORET"))


def test_a_twap_works_either_way_round_and_ignores_a_sudden_move(desk, devnet):
    pool = devnet.pool(3, "NORET", "USDC")
    native = twap_table(desk, devnet.pool(3, "WETH", "USDC").id, "USDC")
    desk.set_policy(chain={"native_price": native}, allow={"NORET": twap_table(desk, pool.id, "USDC")})
    devnet.swap(pool, desk.token("NORET"), 20 * 10**24)
    for symbol, usd in (("ETH", 3000), ("WETH", 3000), ("WBTC", 60_000), ("NORET", 1)):
        assert abs(price(desk, symbol) / usd - 1) < 0.01
    desk.refuses("SAFETY_LOSS_LIMIT_EXCEEDED", desk.swap(100, 50, sold="NORET"))


def test_a_pool_of_other_tokens_or_with_a_short_memory_gives_no_price(desk, devnet):
    new = devnet.create_pool(3, desk.token("RESET"), 10**22, desk.token("DAI"), 10**22)
    for table, cause in (
        (twap_table(desk, devnet.pool(3, "NORET", "USDC").id, "USDC"), "is not a V3 pool of RESET and USDC"),
        (twap_table(desk, STRANGER, "USDC"), "is not a V3 pool"),
        (twap_table(desk, new.id, "DAI"), "remembers less than 1800 s"),
    ):
        desk.set_policy(allow={"RESET": table})
        assert cause in desk.refuses(PRICE, desk.swap(bought="RESET")).message


def test_a_loss_that_only_the_cache_shows_does_not_refuse_a_trade(desk, devnet):
    feed = devnet.deploy_feed(10**8)
    desk.set_policy(allow={"NORET": feed_table(feed)})
    desk.sign(desk.swap(sold="NORET"))
    devnet.set_feed(feed, 5 * 10**7)
    desk.move_clock(2)
    desk.sign(desk.swap(100, 50, sold="NORET"))


def test_prices_come_through_the_signers_own_endpoint_once_for_many_trades(desk, devnet):
    with FaultProxy(devnet.rpc_url) as proxy:
        desk.set_policy(chain={"rpc_urls": [proxy.url]})
        desk.sign(desk.cancel())
        desk.sign(desk.permit())
        assert proxy.methods() == []
        desk.sign(desk.swap())
        search = proxy.count("eth_call")
        assert search == 5
        for _ in range(20):
            desk.sign(desk.swap())
        assert proxy.count("eth_call") == search
        desk.move_clock(book.MAX_AGE_SECONDS + 1)
        desk.sign(desk.swap())
        assert proxy.count("eth_call") == search + 1
        desk.move_clock(SEARCH_SECONDS + 1, wall=SEARCH_SECONDS + 1)
        desk.sign(desk.swap())
        assert proxy.count("eth_call") == 2 * search + 1

        proxy.hook = lambda request: RpcError(-32000, "out of order")
        desk.move_clock(book.MAX_AGE_SECONDS + 1)
        assert "out of order" in desk.refuses(PRICE, desk.swap()).message
        desk.sign(desk.cancel())
        proxy.hook = None
        desk.move_clock(2)
        desk.sign(desk.swap())


async def test_a_token_without_a_pool_adds_no_walk_through_the_pools(desk, node):
    policy, walks = load_policy(desk.settings, {}).chains[desk.devnet.chain_id], []
    tokens = [Token(f"0x{0xAB0000 + number:040x}", f"T{number}", 18) for number in range(5)]
    more = {token.address: AllowedToken(token, Fixed(usd=2), None) for token in tokens}
    for each in (policy, replace(policy, listings={**policy.listings, **more})):
        with patch.object(valuation, "in_usd", wraps=valuation.in_usd) as walk:
            prices = await PriceReader(node, each).read(desk.now())
        walks.append(walk.call_count)
    assert walks[0] == walks[1] and {prices.usd[address] for address in more} == {2}


async def test_the_cache_is_kept_warm_only_while_trades_come(desk, node, monkeypatch):
    class Later(Clock):
        by = 0

        def steady(self):
            return super().steady() + self.by

    monkeypatch.setattr(book, "_REFRESH_SECONDS", 0.01)
    clock, policy = Later(), load_policy(desk.settings, {}).chains[desk.devnet.chain_id]
    prices = book.PriceBook(policy, node, clock)
    await prices.prices(policy.listings)
    first = node.rpc.requests_sent
    await asyncio.to_thread(wait_for, lambda: node.rpc.requests_sent > first + 4)
    clock.by = HOUR
    await asyncio.wait_for(prices._warming, 60)


def test_an_op_stack_chain_has_a_data_fee_a_sequencer_and_a_head_that_can_stop(devnet):
    sequencer = devnet.deploy_feed(0)
    chain = {"fee_model": "op-stack", "sequencer_feed": sequencer, "max_block_age_seconds": 600}
    with Desk(devnet, chain=chain) as desk:
        assert "L1 data fee" in desk.refuses(PRICE, desk.swap()).message
        assert desk.sign(desk.cancel()).effects.max_fee.token.amount == "0.000221"  # an assumed data fee
        # A stand-in for the GasPriceOracle, which answers 10^13 wei to both questions.
        push32, store_and_return = b"\x7f", bytes.fromhex("5f5260205ff3")
        devnet.rpc(
            "anvil_setCode", OP_GAS_PRICE_ORACLE, to_hex(push32 + (10**13).to_bytes(32) + store_and_return)
        )
        devnet.mine()
        desk.move_clock(2)
        assert desk.sign(desk.swap()).effects.max_fee.token.amount == "0.00034"
        assert desk.sign(desk.cancel()).effects.max_fee.token.amount == "0.000061"
        with FaultProxy(devnet.rpc_url, lambda request: RpcError(-32000, "down")) as broken:
            desk.set_policy(chain={"rpc_urls": [broken.url]})
            assert desk.sign(desk.cancel()).effects.max_fee.token.amount == "0.000061"
        desk.set_policy(chain={"rpc_urls": [devnet.rpc_url]})
        long = desk.execute(*[desk.leg(1, "USDC", 1, "DAI")] * 30)
        assert Decimal(desk.sign(long).effects.max_fee.token.amount) > Decimal("0.0005")

        for answer, since, cause in ((1, 2 * HOUR, "is down"), (0, HOUR - 300, "came back")):
            devnet.set_feed(sequencer, answer, started_at=desk.now() - since)
            desk.move_clock(30)
            assert cause in desk.refuses(PRICE, desk.swap()).message
        devnet.set_feed(sequencer, 0)
        desk.move_clock(2)
        desk.sign(desk.swap())
        desk.move_clock(700, wall=700)
        assert "latest block" in desk.refuses(PRICE, desk.swap()).message


def test_a_long_policy_costs_one_read_for_each_pool_that_does_not_exist(desk, devnet):
    absent = {f"0x{n:040x}": {"symbol": f"T{n}", "decimals": 18, "price": FIXED} for n in range(100, 130)}
    short = desk.budget().tokens
    with FaultProxy(devnet.rpc_url) as proxy:
        desk.set_policy(chain={"rpc_urls": [proxy.url], "tokens": absent})
        long = desk.budget().tokens
        sent = "".join(each.params[0]["data"] for each in proxy.requests if each.method == "eth_call")
    assert len(long) == len(short) + 30 and all(token in long for token in short)
    prices, liquidities = (sent.count(f.selector.hex()) for f in (v3_pool.SLOT0, v3_pool.LIQUIDITY))
    assert prices > 400 and 0 < liquidities < 40
    pooled = (devnet.pool(3, "WETH", "USDC").id[2:], devnet.chain.contracts.v3_quoter[2:])
    assert all(each in sent for each in pooled)


@pytest.fixture
async def node(devnet):
    node = EvmNode(devnet.chain)
    yield node
    await node.close()


async def test_a_chains_proposal(node, devnet):
    proposal = await price_proposals.propose_chain(node)
    assert (proposal.native.source.feed, proposal.native.usd) == (devnet.chain.native_usd_feed, 3000)
    assert (proposal.native.source.heartbeat_seconds, proposal.native.source.follow_market) == (HOUR, True)
    assert proposal.recovery_reserve == Decimal("0.02")
    sources = {token.symbol: each.source for token, each in proposal.tokens.items()}
    wbtc = Twap(
        pool=devnet.pool(3, "WBTC", "WETH").id, quote=devnet.tokens["WETH"].address, follow_market=True
    )
    assert sources == dict.fromkeys(("USDC", "DAI", "USDT"), Fixed(usd=1, follow_market=True)) | {
        "WBTC": wbtc
    }

    node.chain = devnet.chain.model_copy(update={"native_usd_feed": STRANGER})
    native = (await price_proposals.propose_chain(node)).native
    assert isinstance(native.source, Twap) and abs(native.usd - 3000) < 1
    node.chain = node.chain.model_copy(update={"v3_fee_tiers": ()})
    with pytest.raises(SwapgateError, match="native_price"):
        await price_proposals.propose_chain(node)


async def test_a_token_without_a_deep_pool_that_remembers_is_proposed_as_unpriced(node, devnet):
    usdc = devnet.tokens["USDC"]

    async def proposal(token):
        return await price_proposals.propose_price(node, token, {usdc: Fraction(1)})

    assert (await proposal(devnet.tokens["RESET"])).source.pool == devnet.pool(3, "RESET", "USDC").id
    assert (await proposal(devnet.tokens["TWIN"])).source == Unpriced()
    for usd, cause in ((1000, "no V3 pool that holds"), (100_000, "too short a history")):
        token = devnet.deploy_token("NEW")
        devnet.create_pool(3, token, usd * 10**18, usdc, usd * 10**6)
        found = await proposal(token)
        assert found.source == Unpriced() and cause in found.reason
    assert await price_proposals.describe_token(node, token.address) == replace(token, name="", listed=True)
    with pytest.raises(SwapgateError, match="no ERC-20"):
        await price_proposals.describe_token(node, STRANGER)
