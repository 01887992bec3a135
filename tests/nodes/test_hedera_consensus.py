"""The SDK port: every test runs on both back ends, against the simulator."""

import asyncio
import importlib.util
import os
import socket
import subprocess
import sys
import time
from contextlib import AsyncExitStack
from dataclasses import replace

import pytest

from swapgate.core.errors import SwapgateError
from swapgate.core.hedera import Status, TransactionId
from swapgate.nodes.hedera.consensus import Consensus
from swapgate.nodes.hedera.port import Approval, Association, ContractCall, Envelope, Outcome, Transfer
from swapgate.nodes.mirror_node import MirrorNode
from swapgate.protocols import saucerswap
from swapgate_devnet.hedera import BUSY, DOWN, HBAR, REPLY_LOST, Fault, start_hedera_devnet
from swapgate_devnet.hedera.keys import sign
from swapgate_signer.owner.hedera_nodes import choose_nodes

USDC, SAUCE = "0.0.456858", "0.0.731861"
NODES = ("0.0.3", "0.0.4", "0.0.5")
FEE = 5 * HBAR
NEEDS_JVM = pytest.mark.skipif(
    not importlib.util.find_spec("hedera"), reason="the extra hedera-jvm is not installed"
)
PROGRAM = """
import asyncio, signal, sys
from pathlib import Path
from swapgate.core.errors import SwapgateError
from swapgate.nodes.hedera.consensus import Consensus
from swapgate.nodes.mirror_node import MirrorNode
from swapgate.runtime.config import build_settings

table = {"sdk": "jvm", "mirror_urls": "http://127.0.0.1:1"}
chain = build_settings(Path(), {"chains": {"hedera": table}}, {}).hedera["hedera"]
consensus = Consensus(chain, MirrorNode(chain))
"""
TRY_LOADING = "try: asyncio.run(consensus.load())\nexcept SwapgateError as error: print(error)"


@pytest.fixture(scope="module")
def running():
    with start_hedera_devnet() as hedera:
        yield hedera


@pytest.fixture
def hedera(running):
    running.recover()
    return running


@pytest.fixture
async def connect(hedera):
    async with AsyncExitStack() as stack:

        def connect(sdk, **settings):
            chain = hedera.chain.model_copy(update={"sdk": sdk, "request_timeout_seconds": 120, **settings})
            mirror = MirrorNode(chain)
            stack.push_async_callback(mirror.close)
            consensus = Consensus(chain, mirror)
            stack.push_async_callback(consensus.close)
            return consensus

        yield connect


@pytest.fixture(params=["hiero", pytest.param("jvm", marks=NEEDS_JVM)])
def sdk(request):
    return request.param


@pytest.fixture
def consensus(connect, sdk):
    return connect(sdk)


def new_id(account):
    return TransactionId(account.id, time.time_ns() - 5 * 10**9)


async def signed(consensus, account, payload, transaction_id=None):
    transaction_id = transaction_id or new_id(account)
    bodies = await consensus.build(payload, transaction_id, FEE, nodes=NODES)
    signatures = [sign(account, body) for body in bodies]
    return transaction_id, await consensus.attach(bodies, account.public_key, signatures)


async def outcome(consensus, transaction_id):
    while (status := await consensus.receipt(transaction_id)) is None:  # noqa: ASYNC110
        await asyncio.sleep(0.02)
    return status


async def execute(consensus, account, payload):
    transaction_id, transactions = await signed(consensus, account, payload)
    assert (await consensus.submit(transactions[0])).outcome is Outcome.ACCEPTED
    return await outcome(consensus, transaction_id)


def python(code, **environment):
    command = [sys.executable, "-c", PROGRAM + code]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=True)


@pytest.mark.parametrize("key_type", ["ed25519", "ecdsa"])
async def test_each_kind_of_transaction_has_its_effect(hedera, consensus, key_type):
    chain, account = hedera.chain, hedera.create_account(key_type, hbar=1000 * HBAR)
    path = saucerswap.Path((chain.wrapped_native.address, hedera.token(USDC).address), (1500,))
    swap = saucerswap.Swap(path, False, 10**6, 20 * HBAR, account.address, 2**40, hbar_in=True)
    call = saucerswap.swap_call(chain.router, swap)
    friend = hedera.create_account(hbar=0)
    hedera.associate(friend, USDC)
    for payload in (
        Association((USDC, SAUCE)),
        Approval(USDC, chain.contracts.router, 2**63 - 1),
        ContractCall(chain.contracts.router, call.data, 1_000_000, call.value),
        Transfer(USDC, friend.id, 3),
        Transfer(None, friend.id, 1),
    ):
        assert await execute(consensus, account, payload) == Status.SUCCESS
    assert hedera.is_associated(SAUCE, account)
    assert (hedera.balance(USDC, account), hedera.allowance(USDC, account)) == (10**6 - 3, 2**63 - 1)
    assert (hedera.balance(USDC, friend), hedera.balance("HBAR", friend)) == (3, 1)
    assert await execute(consensus, account, Approval(USDC, chain.contracts.router, 0)) == Status.SUCCESS
    assert hedera.allowance(USDC, account) == 0
    assert (
        await execute(consensus, account, Association((USDC,))) == Status.TOKEN_ALREADY_ASSOCIATED_TO_ACCOUNT
    )
    assert not hedera.mirror.requests


async def test_bodies_built_at_once_each_keep_their_own_id_and_node(consensus):
    async def check(number):
        transaction_id = TransactionId(f"0.0.{number}", 1790023599 * 10**9 + number)
        bodies = await consensus.build(Association((USDC,)), transaction_id, number, 15, NODES)
        found = [await consensus.envelope(body) for body in bodies]
        assert found == [Envelope(transaction_id, node, number, 15) for node in NODES]

    await asyncio.gather(*map(check, range(1, 40)))


async def test_an_amount_past_int64_is_a_clear_error(hedera, consensus):
    for payload in (
        Approval(USDC, "0.0.9", 2**63),
        Transfer(None, "0.0.9", 2**63),
        ContractCall("0.0.9", b"", 1, 2**63),
    ):
        with pytest.raises(SwapgateError, match=r"INVALID_AMOUNT.*does not fit Hedera"):
            await consensus.build(payload, new_id(hedera.wallet), FEE)


@pytest.mark.parametrize(
    ("fault", "first", "second"),
    [
        (BUSY, Outcome.BUSY, Outcome.ACCEPTED),
        (Fault(status="INVALID_NODE_ACCOUNT"), Outcome.BUSY, Outcome.ACCEPTED),
        (DOWN, Outcome.NO_ANSWER, Outcome.ACCEPTED),
        (REPLY_LOST, Outcome.NO_ANSWER, Outcome.DUPLICATE),
    ],
)
async def test_a_submission_is_one_attempt_and_a_second_pays_once(hedera, consensus, fault, first, second):
    friend = hedera.create_account(hbar=0)
    transaction_id, transactions = await signed(consensus, hedera.wallet, Transfer(None, friend.id, 7))
    hedera.consensus.inject(fault)
    assert [(await consensus.submit(each)).outcome for each in transactions[:2]] == [first, second]
    assert [request.node for request in hedera.consensus.requests] == list(NODES[:2])
    assert (await consensus.choose_nodes())[-1] == NODES[0]
    assert await outcome(consensus, transaction_id) == Status.SUCCESS
    assert hedera.balance("HBAR", friend) == 7


async def test_a_refusal_has_its_status(hedera, consensus):
    payload, stranger = Association((SAUCE,)), hedera.create_account()
    late = TransactionId(hedera.wallet.id, time.time_ns() - 200 * 10**9)
    for account, transaction_id, status in (
        (hedera.wallet, late, "TRANSACTION_EXPIRED"),
        (stranger, new_id(hedera.wallet), "INVALID_SIGNATURE"),
    ):
        submission = await consensus.submit((await signed(consensus, account, payload, transaction_id))[1][2])
        assert (submission.outcome, submission.status_name) == (Outcome.REFUSED, status)
        assert await consensus.receipt(transaction_id) is None


async def test_a_silent_node_holds_up_nothing_else(hedera, consensus, connect, sdk):
    transaction_id, transactions = await signed(consensus, hedera.wallet, Approval(USDC, "0.0.3949434", 1))
    with hedera.consensus.paused() as pause:
        held = asyncio.create_task(consensus.submit(transactions[0]))
        await asyncio.to_thread(pause.wait)
        assert await consensus.answers(NODES[1])
        assert not held.done()
    assert (await held).outcome is Outcome.NO_ANSWER
    with hedera.consensus.paused():
        impatient = connect(sdk, request_timeout_seconds=0.2)
        assert (await impatient.submit(transactions[1])).outcome is Outcome.NO_ANSWER
    hedera.consensus.down.add(NODES[0])
    assert await consensus.receipt(transaction_id, NODES) == Status.SUCCESS
    assert not await consensus.answers(NODES[0])


@NEEDS_JVM
@pytest.mark.parametrize(("before", "after"), [("hiero", "jvm"), ("jvm", "hiero")])
async def test_journalled_bodies_outlive_a_restart_under_the_other_sdk(hedera, connect, before, after):
    wallet = hedera.wallet
    bodies = await connect(before).build(Approval(USDC, "0.0.3949434", 1), new_id(wallet), FEE)
    restarted = connect(after)
    transactions = await restarted.attach(bodies, wallet.public_key, [sign(wallet, body) for body in bodies])
    assert (await restarted.submit(transactions[-1])).outcome is Outcome.ACCEPTED
    assert await outcome(restarted, (await restarted.envelope(bodies[0])).transaction_id) == Status.SUCCESS


def asked(hedera):
    return [request.address for request in hedera.consensus.requests]


async def test_with_no_nodes_configured_the_address_book_is_read_once_and_tls_is_used(hedera, connect, sdk):
    consensus = connect(sdk, consensus_nodes={})
    assert sorted(await consensus.choose_nodes()) == list(NODES)
    assert await execute(consensus, hedera.wallet, Approval(USDC, "0.0.3949434", 1)) == Status.SUCCESS
    assert set(asked(hedera)) <= {at for node in hedera.consensus.book.values() for at in node.addresses}
    assert hedera.mirror.requests.total() == 1


async def test_a_plain_address_in_the_settings_is_used_as_it_is(hedera, connect, sdk):
    assert await connect(sdk, consensus_nodes=hedera.consensus.addresses).answers("0.0.3")
    assert (asked(hedera), hedera.mirror.requests.total()) == ([hedera.consensus.addresses["0.0.3"]], 0)


async def test_a_tls_address_without_a_hash_takes_the_address_books(hedera, connect, sdk):
    port = hedera.consensus.book["0.0.3"].addresses[0].split(":")[1]
    named = dict.fromkeys(("0.0.3", "0.0.4", "0.0.99"), f"tls://localhost:{port}")
    consensus = connect(sdk, consensus_nodes=named)
    assert [await consensus.answers(node) for node in named] == [True, False, False]
    assert len(asked(hedera)) == 1


async def test_nothing_goes_to_a_node_with_another_certificate_or_none(hedera, connect):
    book, plain = hedera.consensus.book, hedera.consensus.addresses["0.0.3"]
    text = " ".join(f"{at}#{book['0.0.3'].certificate_hash}" for at in (book["0.0.4"].addresses[0], plain))
    consensus = connect("hiero", consensus_nodes={"0.0.3": text})
    _, transactions = await signed(consensus, hedera.wallet, Approval(USDC, "0.0.3949434", 1))
    assert ((await consensus.submit(transactions[0])).outcome, asked(hedera)) == (Outcome.NO_ANSWER, [])


async def test_the_channel_itself_trusts_only_the_checked_certificate(hedera, consensus):
    routes, backend = await consensus.routes(), await consensus.load()
    own, other = await routes.find("0.0.3"), await routes.find("0.0.4")
    for route, answers in ((own, True), (replace(other, certificate=own.certificate), False)):
        answer = await asyncio.to_thread(backend.receipt, route, new_id(hedera.wallet), 60)
        assert (answer is not None) == answers
    assert len(asked(hedera)) == 1


async def test_addresses_that_are_closed_or_silent_are_passed_over(hedera, connect):
    listed = hedera.consensus.book["0.0.3"]
    with socket.socket() as closed, socket.create_server(("127.0.0.1", 0)) as silent:
        closed.bind(("127.0.0.1", 0))
        dead = tuple(f"127.0.0.1:{each.getsockname()[1]}" for each in (closed, silent))
        text = replace(listed, addresses=dead + listed.addresses[:1]).setting
        consensus = connect("hiero", consensus_nodes={"0.0.3": text}, request_timeout_seconds=3600)
        assert await asyncio.wait_for(consensus.answers("0.0.3"), 60)


async def test_an_address_that_connects_and_then_fails_gives_way_to_the_next(hedera, consensus, monkeypatch):
    monkeypatch.setattr("swapgate.nodes.hedera.routes._HEAD_START_SECONDS", 60)
    first, second = hedera.consensus.book["0.0.3"].addresses
    hedera.consensus.down.add(first)
    assert [await consensus.answers("0.0.3") for _ in range(3)] == [False, True, True]
    assert asked(hedera) == [first, second, second]


async def test_the_signer_reaches_nodes_in_the_same_way(hedera, consensus, monkeypatch):
    monkeypatch.setattr("swapgate.nodes.hedera.routes._HEAD_START_SECONDS", 60)
    book = hedera.consensus.book
    transaction_id, copies = await signed(
        consensus, hedera.wallet, Transfer(None, hedera.create_account().id, 1)
    )
    monkeypatch.setitem(book, "0.0.4", replace(book["0.0.4"], addresses=book["0.0.5"].addresses[:1]))
    hedera.consensus.down.add(book["0.0.3"].addresses[0])
    async with MirrorNode(consensus.chain.model_copy(update={"consensus_nodes": {}})) as mirror:
        nodes = await choose_nodes(mirror)
    assert await nodes.submit("0.0.4", "cryptoTransfer", copies[1]) == Status.BUSY
    assert [await nodes.submit("0.0.3", "cryptoTransfer", copies[0]) for _ in range(2)] == [None, Status.OK]
    assert asked(hedera) == list(book["0.0.3"].addresses)
    assert await nodes.receipt(transaction_id) == Status.SUCCESS


def test_no_sdk_is_imported_before_it_is_used():
    assert python("print({'hiero_sdk_python', 'hedera', 'jnius'} & set(sys.modules))").stdout == "set()\n"


def test_a_missing_extra_is_named():
    assert "'.[hedera-jvm]'" in python(f"sys.modules['hedera'] = None\n{TRY_LOADING}").stdout


@NEEDS_JVM
def test_missing_java_is_named(tmp_path):
    assert "could not start Java" in python(TRY_LOADING, PATH="", JAVA_HOME=str(tmp_path)).stdout


@NEEDS_JVM
def test_the_jvm_leaves_signals_to_the_service():
    code = (
        "signal.signal(15, lambda *_: print('ours'))\nasyncio.run(consensus.load())\nsignal.raise_signal(15)"
    )
    assert python(code).stdout == "ours\n"
