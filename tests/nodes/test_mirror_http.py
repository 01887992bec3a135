"""The mirror node's client against scripted replies, for the faults that the simulator does not have."""

from contextlib import AsyncExitStack, nullcontext
from fractions import Fraction
from pathlib import Path

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from swapgate.core.addresses import NATIVE
from swapgate.core.errors import SwapgateError
from swapgate.core.hedera import TransactionId, long_zero
from swapgate.nodes import declined_calls
from swapgate.nodes.jsonrpc import NodeError
from swapgate.nodes.mirror_http import CallNotRun
from swapgate.nodes.mirror_node import MirrorNode
from swapgate.protocols import erc20
from swapgate.protocols.abi import Call
from swapgate.runtime.config import build_settings

SECRET = "sEcReTaPiKeY0123456789"
ID = TransactionId("0.0.1001", 1790023599_000000005)
FEES = {
    "fees": [
        {"gas": 1, "transaction_type": "ContractCreate"},
        {"gas": 109, "transaction_type": "ContractCall"},
    ]
}


def error(status, *messages):
    return web.json_response(
        {"_status": {"messages": list(messages or [{"message": "Not found"}])}}, status=status
    )


def page(token, following=None):
    return {"tokens": [{"token_id": token, "balance": 5}], "links": {"next": following}}


def head(seconds):
    return {"blocks": [{"number": 9, "timestamp": {"from": "1.0", "to": f"{seconds}.000000001"}}]}


def row(result, nonce=0, fee=0, **more):
    times = {"consensus_timestamp": "1790023600.000000007", "transaction_hash": "qg=="}
    return {"result": result, "nonce": nonce, "charged_tx_fee": fee, **times, **more}


@pytest.fixture
async def scripted():
    """Makes a client with one server for each list of replies. The last reply of a list repeats."""
    async with AsyncExitStack() as stack:

        async def serve(replies, asked):
            async def handle(request):
                asked.append(request.path_qs)
                reply = replies.pop(0) if len(replies) > 1 else replies[0]
                if isinstance(reply, web.Response):
                    return web.Response(status=reply.status, body=reply.body, headers=reply.headers)
                return web.json_response(reply)

            return await stack.enter_async_context(RawTestServer(handle))

        async def make(*scripts, path=""):
            asked = []
            urls = [f"http://127.0.0.1:{(await serve(list(each), asked)).port}{path}" for each in scripts]
            settings = build_settings(Path("/"), {"chains": {"hedera": {"mirror_urls": urls}}}, {})
            mirror = MirrorNode(settings.hedera["hedera"])
            stack.push_async_callback(mirror.close)
            return mirror, asked

        yield make


@pytest.mark.parametrize("path", ["", "/", "/api/v1", "/api/v1/"])
async def test_a_url_with_or_without_the_apis_root(scripted, path):
    mirror, asked = await scripted([FEES], path=path)
    assert (await mirror.gas_price(), asked) == (109, ["/api/v1/network/fees"])


async def test_paging_keeps_a_providers_key(scripted):
    pages = [page("0.0.5", "/api/v1/accounts/0.0.1/tokens?token.id=gt:0.0.5"), page("0.0.6")]
    mirror, asked = await scripted(pages, path=f"/{SECRET}?key=1")
    assert [each.token_id for each in await mirror.holdings("0.0.1")] == ["0.0.5", "0.0.6"]
    assert asked[1] == f"/{SECRET}/api/v1/accounts/0.0.1/tokens?key=1&token.id=gt:0.0.5"


async def test_paging_never_leaves_the_host(scripted):
    other, asked_there = await scripted([page("0.0.6")])
    mirror, _ = await scripted([page("0.0.5", other.chain.mirror_urls[0].get_secret_value() + "/api/v1/x")])
    with pytest.raises(SwapgateError, match="another host"):
        await mirror.holdings("0.0.1")
    assert asked_there == []


async def test_throttling_and_server_trouble_pass(scripted):
    mirror, asked = await scripted([error(429), error(503), error(500), FEES])
    assert (await mirror.gas_price(), len(asked)) == (109, 4)


@pytest.mark.parametrize("fault", [error(502), web.Response(text="<html>"), {"fees": None}, error(404)])
async def test_the_next_url_takes_over_and_the_first_rests(scripted, endless_rests, fault):
    mirror, asked = await scripted([fault], [FEES])
    assert (await mirror.gas_price(), await mirror.gas_price(), len(asked)) == (109, 109, 3)


async def test_only_a_mirror_nodes_404_means_absent(scripted):
    mirror, _ = await scripted([error(404)])
    assert await mirror.transaction(ID) is None
    assert await mirror.allowance("0.0.1", "0.0.2", "0.0.3") == 0
    mirror, _ = await scripted([web.Response(status=404, text="nginx")], path=f"/{SECRET}")
    with pytest.raises(SwapgateError, match=r"UPSTREAM_UNAVAILABLE.*no mirror node") as failure:
        await mirror.transaction(ID)
    assert SECRET not in str(failure.value)


async def test_a_revert_is_http_400_and_is_not_repeated(scripted):
    first = {"message": "CONTRACT_REVERT_EXECUTED", "detail": f"at /{SECRET}\x1b[2J", "data": "0xffb9"}
    mirror, asked = await scripted([error(400, first, {"message": "TOKEN_IS_PAUSED"})], path=f"/{SECRET}")
    with pytest.raises(NodeError) as refusal:
        await mirror.read(erc20.DECIMALS.read(long_zero("0.0.5")))
    assert (refusal.value.reverted, refusal.value.data, len(asked)) == (True, b"\xff\xb9", 1)
    assert refusal.value.statuses == ("CONTRACT_REVERT_EXECUTED", "TOKEN_IS_PAUSED")
    assert SECRET not in str(refusal.value)
    assert str(refusal.value).isprintable()


async def test_absence_is_judged_by_one_mirror_nodes_own_head(scripted):
    mirror, _ = await scripted([head(500), error(503)], [head(100), error(404)])
    seen = await mirror.sighting(ID)
    assert (seen.transaction, seen.head.timestamp) == (None, 100)


async def test_a_transaction_among_its_duplicates_and_children(scripted):
    def move(amount, **token):
        return [{"account": "0.0.1001", "amount": amount, **token}]

    rows = [
        row("DUPLICATE_TRANSACTION", fee=1, transfers=move(-1)),
        row("SUCCESS", fee=20, transfers=move(-120)),
        row("SUCCESS", nonce=1, transfers=move(30), token_transfers=move(7, token_id="0.0.5")),
    ]
    mirror, asked = await scripted([{"transactions": rows}])
    found = await mirror.transaction(ID)
    assert asked == ["/api/v1/transactions/0.0.1001-1790023599-000000005"]
    assert (found.succeeded, found.fee, found.consensus_ns) == (True, 20, 1790023600_000000007)
    assert found.changes == {("0.0.1001", NATIVE): -90, ("0.0.1001", long_zero("0.0.5")): 7}


async def test_the_exchange_rate_turns_over_at_its_expiry(scripted):
    def rate(cents, expires):
        return {"cent_equivalent": cents, "hbar_equivalent": 30000, "expiration_time": expires}

    mirror, _ = await scripted([{"current_rate": rate(600000, 100), "next_rate": rate(300000, 200)}])
    rates = await mirror.exchange_rate()
    assert [rates.at(now).usd_per_hbar for now in (99, 100)] == [Fraction(1, 5), Fraction(1, 10)]


@pytest.mark.parametrize(
    ("more", "start"),
    [
        ({"kyc_key": None, "freeze_key": None, "freeze_default": True}, (False, False)),
        ({"kyc_key": {"key": "00"}, "freeze_key": {"key": "00"}, "freeze_default": False}, (True, False)),
        ({"freeze_key": {"key": "00"}, "freeze_default": True}, (False, True)),
    ],
)
async def test_how_a_tokens_new_holders_start_out(scripted, more, start):
    token = {"token_id": "0.0.5", "symbol": "T", "name": "T", "decimals": "6", "type": "FUNGIBLE_COMMON"}
    mirror, _ = await scripted([token | more])
    info = await mirror.token("0.0.5")
    assert (info.needs_kyc, info.frozen_by_default) == start


async def test_only_a_call_that_ran_and_failed_is_read_as_no_answer(scripted):
    failures = ("CONTRACT_REVERT_EXECUTED", "INSUFFICIENT_GAS", "CONTRACT_EXECUTION_EXCEPTION")
    mirror, _ = await scripted(
        [error(400, {"message": status}) for status in (*failures, "Unknown block number")]
    )
    reads = [erc20.DECIMALS.read(long_zero("0.0.5"))]
    assert [await mirror.read_many(reads) for _ in failures] == [[None]] * 3
    with pytest.raises(NodeError, match="Unknown block number"):
        await mirror.read_many(reads)


FILTERED = error(429, {"message": "Too Many Requests", "detail": "Invalid request"})
UNSUPPORTED = error(501, {"message": "Not Implemented", "detail": ""})
RAN = {"result": "0x01"}


def call(argument=0, selector=b"abcd"):
    return Call(long_zero("0.0.5"), selector + bytes([argument]))


@pytest.mark.parametrize(("reply", "words"), [(FILTERED, "filters.*Invalid request"), (UNSUPPORTED, "501")])
async def test_a_declined_call_is_asked_once_until_it_is_forgotten(scripted, monkeypatch, reply, words):
    mirror, asked = await scripted([reply, RAN])
    for _ in range(2):
        with pytest.raises(CallNotRun, match=f"UPSTREAM_UNAVAILABLE.*{words}"):
            await mirror.call(call())
    assert len(asked) == 1
    monkeypatch.setattr(declined_calls, "_REMEMBERED_SECONDS", 0)
    assert await mirror.call(call()) == b"\1"


async def test_a_filtered_call_goes_to_the_next_url_and_nothing_else_does(scripted, endless_rests):
    mirror, asked = await scripted([FILTERED, FEES], [RAN])
    assert [await mirror.call(call()), await mirror.call(call()), await mirror.gas_price()] == [
        b"\1",
        b"\1",
        109,
    ]
    assert len(asked) == 4


async def test_only_refusals_in_a_row_stand_for_the_whole_function(scripted):
    mirror, asked = await scripted([FILTERED, FILTERED, RAN, FILTERED, FILTERED, FILTERED, RAN])
    for argument in range(8):
        with nullcontext() if argument == 2 else pytest.raises(CallNotRun):
            await mirror.call(call(argument))
    assert len(asked) == 6
    assert await mirror.call(call(selector=b"efgh")) == b"\1"


async def test_a_spell_of_503_is_no_revert_and_a_single_one_passes(scripted):
    mirror, _ = await scripted([error(503), RAN, error(503, {"message": "Service Unavailable"})])
    assert await mirror.call(call()) == b"\1"
    with pytest.raises(CallNotRun, match="HTTP 503, Service Unavailable"):
        await mirror.read_many([erc20.DECIMALS.read(long_zero("0.0.5"))])


async def test_throttling_is_tried_again_and_told_in_clean_words(scripted):
    detail = f"Gas per second rate limit exceeded.\x1b[2J\n/{SECRET}" + "x" * 5000
    mirror, asked = await scripted([error(429, {"detail": detail})], path=f"/{SECRET}")
    with pytest.raises(SwapgateError, match="HTTP 429, Gas per second") as failure:
        await mirror.call(call())
    text = str(failure.value)
    assert not isinstance(failure.value, CallNotRun)
    assert (len(asked) > 1, SECRET in text, text.isprintable(), len(text) < 500) == (True, False, True, True)
