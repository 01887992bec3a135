"""Both clients against the three services. Faults are made between the client and the real router."""

import asyncio
import inspect
import threading
from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal

import grpc
import pytest

from swapgate.client import AsyncClient, Client, errors, request_id_of
from swapgate.core.errors import Code, SwapgateError
from swapgate.runtime.statuses import to_trailers
from swapgate.v1.operation_pb2 import OPERATION_STATUS_SUCCESS
from swapgate.v1.swap_pb2 import ExecuteSwapRequest
from tests.harness.stack import wait_for
from tests.harness.trading import balances, new_id, no_mining, operation, swap

TRADE = {"chain": "devnet", "token_in": "USDC", "token_out": "WETH", "amount": 5}
LOST = "the router's reply is lost"
OVERLOADED = SwapgateError(Code.OVERLOADED, "Busy.")


class Tap(grpc.GenericRpcHandler):
    """Passes unary calls to the router. Each of the first meets one of `faults`: LOST, or an error."""

    def __init__(self, channel):
        self.channel, self.faults, self.seen = channel, [], []

    def service(self, details):
        def forward(request, context):
            self.seen.append((request, dict(details.invocation_metadata)))
            ours = [each for each in details.invocation_metadata if each.key.startswith("swapgate-")]
            fault = self.faults.pop(0) if self.faults else None
            if isinstance(fault, SwapgateError):
                code, message, trailers = to_trailers(fault)
            else:
                try:
                    reply = self.channel.unary_unary(details.method)(request, metadata=ours)
                except grpc.RpcError as error:
                    code, message, trailers = error.code(), error.details(), error.trailing_metadata()
                else:
                    if not fault:
                        return reply
            if fault is LOST:
                context.abort(grpc.StatusCode.UNAVAILABLE, "Socket closed")
            context.set_trailing_metadata(trailers)
            return context.abort(code, message)

        return grpc.unary_unary_rpc_method_handler(forward)


class Waited:
    """An AsyncClient whose every call is waited for, so that one test serves both clients."""

    def __init__(self, client):
        self._client, self._loop = client, asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever)
        self._thread.start()

    def __getattr__(self, name):
        def call(**arguments):
            result = getattr(self._client, name)(**arguments)
            return self._each(result) if inspect.isasyncgen(result) else self._wait(result)

        return call

    def close(self):
        self._wait(self._client.close())
        self._wait(self._loop.shutdown_asyncgens())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _wait(self, awaitable):
        async def run():
            return await awaitable

        return asyncio.run_coroutine_threadsafe(run(), self._loop).result()

    def _each(self, replies):
        while (reply := self._wait(anext(replies, None))) is not None:
            yield reply


@pytest.fixture(params=[Client, AsyncClient])
def connect(request, stack):
    made = []

    def make(router=None, **options):
        client = request.param(router or stack.address("router"), stack.address("discovery"), **options)
        made.append(client if request.param is Client else Waited(client))
        return made[-1]

    yield make
    for client in made:
        client.close()


@pytest.fixture
def tap(stack):
    tap = Tap(stack.channel("router"))
    server = grpc.server(ThreadPoolExecutor(4), [tap])
    tap.address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    yield tap
    server.stop(0).wait()


def usdc(stack):
    return Decimal(balances(stack.devnet, "USDC")[0]) / 10**6


def test_a_trade_from_name_to_journal(stack, connect):
    client = connect(agent=(agent := new_id()))
    with pytest.raises(errors.AmbiguousTokenError) as ambiguous:
        client.get_quote(**TRADE | {"token_out": "TWIN"})
    assert [token.symbol for token in ambiguous.value.candidates] == ["TWIN", "TWIN"]
    with pytest.raises(errors.TokenNotFoundError) as missing:
        client.resolve_token(chain="devnet", query="USDCC")
    assert "USDC" in [token.symbol for token in missing.value.suggestions]

    exact = TRADE | {"amount": Decimal("1E-3"), "trade_type": "exact_out", "routing_preference": "v3"}
    made = client.execute_swap(quote_id=client.get_quote(**exact).quote_id)
    assert (made.token_out.amount, made.route[0].pools[0].version) == ("0.001", "V3")
    permit = client.batch_permit2(chain="devnet", tokens=[{"token": "DAI", "amount": Decimal("1.5")}])
    assert permit.tokens[0].amount == "1.5"

    listed = list(client.iter_operations(agent=agent, status="success", page_size=1))
    assert [each.operation_id for each in listed] == [permit.operation_id, made.operation_id]
    assert len({each.request_id for each in listed} - {""}) == 2
    [watched] = client.watch_operation(request_id=listed[1].request_id)
    assert watched.operation.tx_hash == made.tx_hash
    with pytest.raises(errors.InvalidArgumentError, match="Give an operation_id"):
        client.cancel_operation()


def test_pages_are_followed_to_the_end(connect):
    client = connect()
    whole = client.list_tokens(chain="devnet", limit=100).tokens
    assert len(whole) > 4
    assert [t.address for t in client.iter_tokens(chain="devnet", page_size=2)] == [t.address for t in whole]


def test_a_lost_reply_gives_one_swap(stack, connect, tap):
    client, before = connect(tap.address, token="sg_" + "a" * 43), usdc(stack)
    quote = client.get_quote(**TRADE)
    tap.faults, tap.seen = [OVERLOADED, LOST, LOST], []
    made = client.execute_swap(quote_id=quote.quote_id, request_id=" ")
    assert (made.status, before - usdc(stack)) == (OPERATION_STATUS_SUCCESS, 5)
    *tries, _acknowledgement = (request for request, _ in tap.seen)
    assert (tries, made.replayed) == ([tries[0]] * 4, True)
    assert {metadata["authorization"] for _, metadata in tap.seen} == {"Bearer sg_" + "a" * 43}


def test_a_caller_resumes_with_the_id_on_the_error(stack, connect, tap):
    client, before = connect(tap.address, retry_seconds=0), usdc(stack)
    tap.faults = [LOST]
    with pytest.raises(errors.UpstreamUnavailableError) as lost:
        client.execute_swap(**TRADE)
    assert lost.value.outcome_unknown
    made = client.execute_swap(**TRADE, request_id=lost.value.request_id)
    assert (made.status, before - usdc(stack)) == (OPERATION_STATUS_SUCCESS, 5)


def test_a_reply_that_the_router_sent_and_nobody_got_is_no_answer(stack, connect, tap):
    client, before = connect(tap.address, retry_seconds=0), usdc(stack)
    tap.faults = [LOST]
    with pytest.raises(errors.UpstreamUnavailableError):
        client.execute_swap(**TRADE)
    assert [client.execute_swap(**TRADE).replayed for _ in range(2)] == [True, False]
    assert before - usdc(stack) == 10


def test_a_program_whose_acknowledgement_fails_has_its_reply_and_can_trade_again(stack, connect, tap):
    client, before, trade = connect(tap.address, retry_seconds=0), usdc(stack), TRADE | {"amount": 6}
    tap.faults = [None, OVERLOADED]
    assert [client.execute_swap(**trade).replayed for _ in range(2)] == [False, False]
    assert before - usdc(stack) == 12


def test_a_refusal_is_final_and_certain(connect, tap):
    with pytest.raises(errors.SafetySpendingLimitExceededError) as refusal:
        connect(tap.address).execute_swap(**TRADE | {"amount": 60_000})
    [(request, _)], error = tap.seen, refusal.value
    assert error.request_id == ExecuteSwapRequest.FromString(request).request_id
    assert (error.outcome_unknown, error.facts["limit"], error.operation_id[:3]) == (False, "50000", "op_")


@pytest.mark.parametrize(
    ("faults", "unknown"),
    [
        ([SwapgateError(Code.UPSTREAM_UNAVAILABLE, "No node.")], True),
        ([SwapgateError(Code.ROUTING_ERROR, "The order is signed.", {"operation_id": "op_1"})], True),
        ([SwapgateError(Code.TX_REVERTED, "Too little.", {"operation_id": "op_1"})], False),
        ([OVERLOADED, SwapgateError(Code.QUOTE_EXPIRED, "Too old.")], False),
        ([LOST, SwapgateError(Code.UNAUTHENTICATED, "Revoked.")], True),
    ],
)
def test_an_answer_ends_a_writes_attempts(connect, tap, faults, unknown):
    tap.faults = list(faults)
    with pytest.raises(SwapgateError) as raised:
        connect(tap.address).execute_swap(quote_id="none")
    assert (raised.value.code, raised.value.outcome_unknown) == (faults[-1].code, unknown)
    assert len(tap.seen) == len(faults)


def test_a_read_is_tried_again_but_not_for_ever(connect, tap):
    tap.faults = [LOST, SwapgateError(Code.UPSTREAM_UNAVAILABLE, "No node.")]
    assert connect(tap.address).get_quote(**TRADE).token_in.amount == "5"
    tap.faults, tap.seen = [OVERLOADED] * 100, []
    with pytest.raises(errors.OverloadedError):
        connect(tap.address, retry_seconds=0.5).get_quote(**TRADE)
    assert 2 <= len(tap.seen) <= 4


def test_a_router_killed_mid_swap_gives_one_swap(stack, connect):
    """The new router knows the quote no more. A stream that was open goes on too."""
    swap(stack, "1")  # sets the allowance
    client, devnet = connect(retry_seconds=120), stack.devnet
    before, nonce, request_id = usdc(stack), devnet.nonce(stack.wallet), new_id()
    quote = client.get_quote(**TRADE)
    with ThreadPoolExecutor(1) as threads:
        with no_mining(devnet):
            call = threads.submit(client.execute_swap, quote_id=quote.quote_id, request_id=request_id)
            wait_for(lambda: int(devnet.rpc("txpool_status")["pending"], 16), "the transaction")
            changes = client.watch_operation(request_id=request_id)
            assert next(changes).operation.status != OPERATION_STATUS_SUCCESS
            stack.kill("router")
            devnet.mine()
        stack.start("router")
        made = call.result()
    assert (made.status, before - usdc(stack)) == (OPERATION_STATUS_SUCCESS, 5)
    assert devnet.nonce(stack.wallet) == nonce + 1
    assert list(changes)[-1].operation.status == OPERATION_STATUS_SUCCESS


def test_a_stream_finds_the_address_that_answers(stack, connect):
    client = connect(f"unix:{stack.home}/none,{stack.address('router')}")
    assert next(client.watch_quote(**TRADE)).token_in.amount == "5"


async def test_a_write_that_is_given_up_tells_its_id(stack):
    before = usdc(stack)
    async with AsyncClient.from_home(stack.home) as client:
        with no_mining(stack.devnet):
            with pytest.raises(TimeoutError) as cancelled:
                async with asyncio.timeout(0.2):
                    await client.execute_swap(**TRADE)
            request_id = request_id_of(cancelled.value)
            with pytest.raises(errors.UpstreamUnavailableError, match="DEADLINE_EXCEEDED") as late:
                await client.execute_swap(**TRADE, request_id=request_id, timeout=0.2)
            assert (late.value.request_id, late.value.outcome_unknown) == (request_id, True)
        stack.devnet.mine()
        made = await client.execute_swap(**TRADE, request_id=request_id)
    assert (operation(stack, request_id).tx_hash, before - usdc(stack)) == (made.tx_hash, 5)
