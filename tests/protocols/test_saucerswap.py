"""The codec and the mirror node's client, on the simulator's contracts."""

import asyncio
import time
from dataclasses import replace

import pytest

from swapgate.core.addresses import NATIVE
from swapgate.core.hedera import TransactionId
from swapgate.nodes.hedera.consensus import Consensus
from swapgate.nodes.hedera.port import ContractCall
from swapgate.nodes.mirror_node import MirrorNode
from swapgate.protocols import saucerswap, twap
from swapgate.protocols.abi import MalformedData, encode
from swapgate.protocols.saucerswap import Path, Swap
from swapgate_devnet.hedera import HBAR, start_hedera_devnet
from swapgate_devnet.hedera.keys import sign

ROUTES = {
    "HBAR in": (("HBAR", "USDC"), (1500,)),
    "HBAR out": (("USDC", "HBAR"), (1500,)),
    "two hops": (("USDC", "HBAR", "SAUCE"), (1500, 3000)),
}


@pytest.fixture(scope="module")
def hedera():
    with start_hedera_devnet() as hedera:
        yield hedera


@pytest.fixture
async def mirror(hedera):
    hedera.recover()
    mirror = MirrorNode(hedera.chain)
    yield mirror
    await mirror.close()


def path_of(hedera, symbols, fees):
    return Path(tuple(hedera.token(symbol).address for symbol in symbols), fees)


async def send(hedera, mirror, swap):
    chain, wallet, consensus = hedera.chain, hedera.wallet, Consensus(hedera.chain, mirror)
    call, sent = (
        saucerswap.swap_call(chain.router, swap),
        TransactionId(wallet.id, time.time_ns() - 5 * 10**9),
    )
    payload = ContractCall(chain.contracts.router, call.data, 2_000_000, call.value)
    bodies = await consensus.build(payload, sent, 10 * HBAR)
    await consensus.submit(
        (await consensus.attach(bodies[:1], wallet.public_key, [sign(wallet, bodies[0])]))[0]
    )
    await consensus.close()
    while not (result := await mirror.contract_result(sent)):  # noqa: ASYNC110
        await asyncio.sleep(0.02)
    return sent, result


def test_selectors_are_those_of_saucerswaps_contracts():
    functions = ("EXACT_INPUT", "EXACT_OUTPUT", "MULTICALL", "REFUND", "UNWRAP")
    found = " ".join(getattr(saucerswap, name).selector.hex() for name in functions)
    assert found == "c04b8d59 f28c0498 ac9650d8 12210e8a 5fb043af"


@pytest.mark.parametrize("exact_in", [True, False])
@pytest.mark.parametrize("route", ROUTES)
async def test_each_shape_moves_what_was_simulated_to_the_recipient(hedera, mirror, route, exact_in):
    symbols, fees = ROUTES[route]
    chain, wallet, path = hedera.chain, hedera.wallet, path_of(hedera, symbols, fees)
    sold, bought = symbols[0], symbols[-1]
    friend = hedera.create_account("ecdsa", alias=True, hbar=0)
    hedera.associate(friend, "USDC", "SAUCE")
    hedera.approve("USDC", wallet, 10**12)
    limit = 1 if exact_in else 10**12
    recipient = (await mirror.account(friend.id)).address
    swap = Swap(path, exact_in, 10**8, limit, recipient, 2**40, sold == "HBAR", bought == "HBAR")
    call, before = saucerswap.swap_call(chain.router, swap), hedera.balance(sold, wallet)
    simulated = saucerswap.returned_amount(await mirror.call(call, wallet.address))
    assert 21_000 < await mirror.estimate_gas(wallet.address, call) < 2_000_000

    sent, result = await send(hedera, mirror, swap)
    paid, received = saucerswap.swap_amounts(exact_in, swap.amount, result.call_result, result.logs)
    assert (paid, received) == ((10**8, simulated) if exact_in else (simulated, 10**8))
    transaction = (await mirror.sighting(sent)).transaction
    assert before - hedera.balance(sold, wallet) == paid + (transaction.fee if swap.hbar_in else 0)
    assert hedera.balance(bought, friend) == received
    assert transaction.changes[friend.id, NATIVE if swap.hbar_out else path.tokens[-1]] == received
    assert hedera.tinybars(chain.router) == hedera.balance("WHBAR", chain.contracts.router) == 0
    assert Path.decode(path.encode(exact_in), exact_in) == path


async def test_a_partial_fill_shows_in_the_logs(hedera, mirror):
    path, amount = path_of(hedera, ("HBAR", "THIN"), (3000,)), 1_000_000 * HBAR
    hedera.associate(hedera.wallet, "THIN")
    before = hedera.balance("HBAR", hedera.wallet)
    sent, result = await send(hedera, mirror, Swap(path, True, amount, 1, hedera.wallet.address, 2**40, True))
    paid, _ = saucerswap.swap_amounts(True, amount, result.call_result, result.logs)
    assert (
        paid == before - hedera.balance("HBAR", hedera.wallet) - (await mirror.transaction(sent)).fee < amount
    )


@pytest.mark.parametrize(
    ("change", "words", "past_limit"),
    [
        ({"limit": 2**62}, "past the swap's limit", True),
        ({"deadline": 1}, "deadline had passed", False),
        ({"amount": 10**6 + 1}, "allowance is too small (AMOUNT_EXCEEDS_ALLOWANCE)", False),
    ],
)
async def test_a_failure_in_words_even_where_multicall_erases_it(hedera, mirror, change, words, past_limit):
    hedera.approve("USDC", hedera.wallet, 10**6)
    swap = Swap(
        path_of(hedera, *ROUTES["HBAR out"]), True, 10**6, 1, hedera.wallet.address, 2**40, hbar_out=True
    )
    sent, result = await send(hedera, mirror, replace(swap, **change))
    revert = saucerswap.describe_failure(result.revert_data or await mirror.erased_reason(sent))
    assert (result.succeeded, revert.past_limit) == (False, past_limit)
    assert words in revert.text


async def test_pools_and_their_oracles_are_read_through_the_mirror(hedera, mirror):
    pool = hedera.pool("HBARX", "HBAR")
    pair = pool.token1.address, pool.token0.address
    reads = [saucerswap.find_pool(hedera.chain.factory, *pair, fee) for fee in (pool.fee, 500)]
    assert await mirror.read_many(reads) == [pool.address, None]
    assert await mirror.read(twap.mean_tick(pool.address, 1800)) == hedera.slot0(pool)[1]
    assert (await mirror.contract(pool.address)).id == pool.id


async def test_the_mirror_tells_what_simulation_misses(hedera, mirror):
    account, router = hedera.create_account(), hedera.chain.contracts.router
    usdc, sauce, charging = (hedera.token(symbol).id for symbol in ("USDC", "SAUCE", "FEE"))
    hedera.associate(account, usdc, charging)
    hedera.approve(usdc, account, 5)
    hedera.freeze(charging, account)
    hedera.mirror.max_page = 1
    held = await mirror.holdings(account.id)
    assert [(each.token_id, each.frozen) for each in held] == [(usdc, False), (charging, True)]
    assert [await mirror.holding(account.id, token) for token in (usdc, sauce)] == [held[0], None]
    assert [await mirror.allowance(account.id, token, router) for token in (usdc, sauce)] == [5, 0]
    assert [each.amount for each in await mirror.allowances(account.id)] == [5]
    infos = [await mirror.token(token) for token in (sauce, charging)]
    assert [(each.has_custom_fees, each.max_supply) for each in infos] == [(False, 10**15), (True, None)]
    assert await mirror.token("0.0.2") is None


def test_what_is_no_swap_is_refused():
    router, token = "0x" + "11" * 20, "0x" + "22" * 20
    for recipient in (NATIVE, router):
        with pytest.raises(ValueError, match="stay in the router"):
            saucerswap.swap_call(router, Swap(Path((token, router), (500,)), True, 1, 1, recipient, 1))
    for result in (b"", encode(["bytes[]"], [[]])):
        with pytest.raises(MalformedData):
            saucerswap.returned_amount(result)
    for size in (20, 42, 44):
        with pytest.raises(MalformedData):
            Path.decode(bytes(size), True)
