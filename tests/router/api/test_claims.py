"""Fees collected from real V3 and V4 positions equal the wallet's balance change."""

from collections import Counter

import pytest

from swapgate.protocols import positions
from swapgate.protocols.abi import Function, encode
from swapgate.protocols.v4_actions import PLAN
from swapgate.v1 import wallet_pb2
from tests.harness.stack import refused
from tests.harness.trading import balances, operation, replayed, status

SYMBOLS = ("ETH", "WETH", "USDC", "WBTC")


def claim(stack, **fields):
    return stack.router.ClaimLpRewards(wallet_pb2.ClaimLpRewardsRequest(chain="devnet", **fields))


def earning_position(devnet, version, symbol_a, symbol_b, owner=None):
    pool = devnet.pool(version, symbol_a, symbol_b)
    position = devnet.add_liquidity(pool, 10**15, owner=owner or devnet.wallet)
    for token in (devnet.tokens[symbol_a], devnet.tokens[symbol_b]):
        devnet.swap(pool, token, 10**token.decimals * (3000 if token.symbol == "USDC" else 1))
    return str(position.token_id)


def collect_and_measure(stack, request_id, **fields):
    before, nonce = balances(stack.devnet, *SYMBOLS), stack.devnet.nonce(stack.wallet)
    dry = claim(stack, dry_run=True, **fields)
    assert (dry.tx_hash, stack.devnet.nonce(stack.wallet)) == ("", nonce)

    reply, paid = claim(stack, request_id=request_id, **fields), Counter()
    for position, foreseen in zip(reply.positions, dry.positions, strict=True):
        for amount, expected in ((position.token0, foreseen.token0), (position.token1, foreseen.token1)):
            assert 0 < int(amount.amount_raw) == pytest.approx(int(expected.amount_raw), abs=2)
            paid[amount.symbol] += int(amount.amount_raw)
    paid["ETH"] -= int(operation(stack, request_id).gas_cost.amount_raw)
    assert balances(stack.devnet, *SYMBOLS) == [old + paid[s] for s, old in zip(SYMBOLS, before, strict=True)]
    assert claim(stack, request_id=request_id, **fields) == replayed(reply)
    return [position.position_id for position in reply.positions]


def test_v3_one_position_then_all_the_rest(stack, devnet):
    pairs = [("WETH", "USDC"), ("WETH", "USDC"), ("WBTC", "WETH")]
    ids = [earning_position(devnet, 3, *pair) for pair in pairs]
    assert collect_and_measure(stack, "one", position_id=f"#{ids[0]}") == ids[:1]
    assert collect_and_measure(stack, "rest") == ids[1:]
    nothing = claim(stack)
    assert (status(nothing), nothing.tx_hash, nothing.positions) == ("SUCCESS", "", [])


@pytest.mark.parametrize("coin", ["ETH", "WETH"])
def test_v4(stack, devnet, coin):
    token_id = earning_position(devnet, 4, coin, "USDC")
    assert collect_and_measure(stack, coin, version="v4", position_id=token_id) == [token_id]


def test_refusals(stack, devnet):
    theirs = earning_position(devnet, 3, "WETH", "USDC", owner="0x90f79bf6eb2c4f870365e785982e1f101e93b906")
    for fields, code in (
        ({"position_id": theirs}, "NOT_FOUND"),
        ({"position_id": "987654321", "version": "V4"}, "NOT_FOUND"),
        ({"version": "V4"}, "INVALID_ARGUMENT"),
        ({"version": "V2"}, "INVALID_ARGUMENT"),
        ({"position_id": "-1"}, "INVALID_ARGUMENT"),
        ({"position_id": "9" * 80}, "INVALID_ARGUMENT"),
    ):
        with refused(code):
            claim(stack, **fields)


def test_an_emptied_v4_position_has_nothing_to_collect(stack, devnet):
    position = devnet.add_liquidity(devnet.pool(4, "WETH", "USDC"), 10**15, owner=devnet.wallet)
    manager, pool = devnet.chain.contracts.v4_position_manager, position.pool
    liquidity = devnet.read(
        Function("getPositionLiquidity(uint256)", "uint128").read(manager, position.token_id)
    )
    decrease = encode(positions.V4_DECREASE, (position.token_id, liquidity, 0, 0, b""))
    take = encode(positions.V4_TAKE_PAIR, (pool.token0, pool.token1, devnet.wallet))
    plan = encode(PLAN, (positions.V4_COLLECT_ACTIONS, [decrease, take]))
    devnet.send(devnet.wallet, positions.V4_MODIFY_LIQUIDITIES.call(manager, plan, 2**40))
    assert claim(stack, version="V4", position_id=str(position.token_id)).positions == []
