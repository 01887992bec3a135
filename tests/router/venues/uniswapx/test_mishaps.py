"""Orders that do not serve, services that are slow, and things that happen at an awkward moment."""

import asyncio
import time
from dataclasses import replace
from types import SimpleNamespace

import grpc
import pytest
from pydantic import SecretStr

from swapgate.core.errors import Code, SwapgateError
from swapgate.core.settings import RouterSettings
from swapgate.nodes.evm import EvmNode
from swapgate.protocols import erc20, uniswapx
from swapgate.v1 import operation_pb2, signer_admin_pb2, signer_pb2
from swapgate_devnet.hosted import orders
from swapgate_devnet.hosted.book import next_block
from swapgate_devnet.hosted.terms import STRANGER
from swapgate_router.venues.trading_api.clients import OrderServiceClient
from swapgate_router.venues.uniswapx.outcome import OrderWatch
from tests.harness.hosted import (
    hosted,  # noqa: F401
    posted_order,
)
from tests.harness.proxy import Result
from tests.harness.stack import refused, wait_for
from tests.harness.trading import (
    balances,
    forget_allowances,
    new_id,
    no_mining,
    operation,
    quote,
    status,
    steps,
    swap,
)
from tests.router.venues.trading_api.trades import (
    API,
    OURS,
    UNISWAPX,
    cancel,
    end_of,
    filled,
    hosted_stack,
    let_api_win,
    order_request,
    raw,
    restart_with_patience,
    submit,
    wei,
)


@pytest.fixture(scope="module")
def stack(devnet, hosted):  # noqa: F811
    limits = {"approval_above_usd": 5000}
    with hosted_stack(devnet, hosted, limits=limits, hosted_timeout_seconds=600) as services:
        services.hosted = hosted
        yield services


@pytest.fixture(autouse=True)
def services(stack):
    services, quotes = stack.hosted, stack.hosted.quotes
    services.recover()
    services.filler.stop()
    quotes.prefer_orders, quotes.order_bonus_bps, quotes.order_seconds = True, 10, 300
    services.api.log.clear()
    stack.reset()
    yield services
    assert services.live_orders() == []


@pytest.fixture
def change_orders(monkeypatch):
    made = orders.new_order

    def changed(change, order):
        ours = change(uniswapx.decode_order(order.type, order.encoded))
        return orders.decode_order(order.type, uniswapx.encode_order(ours))

    return lambda change: monkeypatch.setattr(
        orders, "new_order", lambda *terms: changed(change, made(*terms))
    )


def test_a_retry_is_refused_although_a_later_post_succeeded(stack, services):
    services.api.fail(503, path="/order")
    with refused("UPSTREAM_UNAVAILABLE") as caught:
        submit(stack, request_id="told")
    services.recover()

    def is_accepted():
        try:
            return submit(stack, request_id="told")
        except grpc.RpcError as error:
            assert "may still be filled" in str(error)

    wait_for(is_accepted)
    stack.restart("router")
    with refused("SAFETY_NONCE_CONFLICT"):
        submit(stack)
    assert [posted.id for posted in services.live_orders()] == [caught.facts["order_id"]]
    cancel(stack, caught.facts["operation_id"])


def assert_ours(reply, note):
    assert (status(reply), reply.source, reply.gasless) == ("SUCCESS", OURS, False)
    assert note in reply.source_note


def test_ours_steps_in_for_an_order_that_outlasts_the_policy(stack, services):
    services.quotes.order_seconds = 1828  # the router lets 1830 pass, and the signer 1810
    assert_ours(swap(stack, deadline_seconds=1800), "the signer would refuse")


def test_ours_steps_in_for_an_order_whose_nonce_is_taken(stack, services, change_orders):
    change_orders(lambda order: replace(order, info=replace(order.info, nonce=77)))
    placed = submit(stack, "400")
    assert_ours(swap(stack), "nonce is taken")
    cancel(stack, placed.operation_id)
    assert_ours(swap(stack), "nonce is taken")


@pytest.mark.parametrize(
    ("lasts", "fields"), [(1700, {"deadline_seconds": 300}), (500, {"deadline_seconds": 300}), (700, {})]
)
def test_an_order_that_lasts_too_long_is_passed_over(stack, services, lasts, fields):
    services.quotes.order_seconds = lasts
    assert_ours(swap(stack, **fields), "its order lasts")


@pytest.mark.parametrize(("lasts", "fields"), [(305, {"deadline_seconds": 300}), (550, {})])
def test_an_order_that_lasts_about_as_asked_is_taken(stack, services, lasts, fields):
    services.quotes.order_seconds = lasts
    services.filler.start()
    reply = swap(stack, **fields)
    assert (reply.source, reply.gasless) == (API, True)


def test_an_order_is_built_here_for_a_short_deadline(stack, services):
    services.filler.start()
    reply = swap(stack, routing_preference=UNISWAPX, deadline_seconds=30)
    assert (reply.source, reply.gasless) == (OURS, True) and "deadline_seconds is 30" in reply.source_note
    assert posted_order(services, reply.order_id).info.deadline <= time.time() + 30


def test_an_order_under_the_minimum_says_what_would_work(stack, services):
    with refused("AMOUNT_TOO_SMALL") as caught:
        submit(stack, "20")
    assert "What would work: SubmitUniswapXOrder with decay times; an ordinary swap." in caught.message
    cancel(stack, submit(stack, "20", decay_end_seconds=90).operation_id)


def with_fee(order):
    fee = replace(order.outputs[0], start_amount=1, end_amount=1, recipient=STRANGER)
    return replace(order, outputs=(*order.outputs, fee))


@pytest.mark.parametrize(
    ("change", "note"),
    [(lambda order: replace(order, cosigner=STRANGER), "`cosigners`"), (with_fee, "`fee_recipients`")],
)
def test_an_unlisted_party_makes_an_order_unusable(stack, services, change_orders, change, note):
    change_orders(change)
    with refused("ROUTING_ERROR"):
        submit(stack)
    assert stack.tap.signing_calls() == []
    assert_ours(swap(stack), note)
    assert not services.api.received("/order")


def in_one_block(devnet, services, placed, gift=0):
    """Fill the orders, and pay the wallet something besides. Returns its gain."""
    filler, before = services.filler.address, devnet.balance(devnet.chain.native, devnet.wallet)
    devnet.rpc("anvil_setBalance", filler, hex(10**20))
    devnet.rpc("anvil_impersonateAccount", filler)
    posted = [services.book.orders[each.order_id] for each in placed]
    calls = [uniswapx.execute(posted_order(services, each.id), each.signature, 10**18) for each in posted]
    sent = [{"to": call.to, "data": "0x" + call.data.hex(), "value": hex(call.value)} for call in calls]
    with no_mining(devnet):
        services.filler.stop()  # it may be about to mine a block
        for tx in (*sent, {"to": devnet.wallet, "value": hex(gift)}):
            devnet.rpc("eth_sendTransaction", {"from": filler, "gas": hex(600_000), **tx})
        devnet.rpc("evm_mine")
    return devnet.balance(devnet.chain.native, devnet.wallet) - before


def test_native_fills_that_share_a_block_report_their_floors(stack, devnet, services):
    placed = [submit(stack, amount, "USDC", "ETH", decay_end_seconds=90) for amount in ("1000", "500")]
    gain = in_one_block(devnet, services, placed)
    reported = [raw(filled(stack, each.order_id).amount_out) for each in placed]
    assert reported == [wei(each.end_amount) for each in placed] and sum(reported) <= gain


def test_a_native_output_is_no_more_than_the_order_can_pay(stack, devnet, services):
    placed = submit(stack, "500", "USDC", "ETH", decay_end_seconds=90)
    in_one_block(devnet, services, [placed], gift=wei(placed.start_amount) // 2)
    assert raw(filled(stack, placed.order_id).amount_out) == wei(placed.start_amount)


def test_max_counts_once_an_order_whose_fill_is_not_noticed_yet(stack, devnet, services):
    weth, (had,) = devnet.tokens["WETH"].address, balances(devnet, "WETH")
    devnet.send(devnet.wallet, erc20.TRANSFER.call(weth, STRANGER, had - wei("0.5")))
    placed = submit(stack, "0.2", "WETH", "USDC")
    stack.proxy.hook = lambda call: Result([]) if call.method == "eth_getLogs" else None
    services.filler.fill(placed.order_id)
    sold = swap(stack, "max", "WETH", "USDC", routing_preference="ROUTING_PREFERENCE_V3")
    stack.proxy.hook = None
    assert (sold.token_in.amount, status(end_of(stack, placed.operation_id))) == ("0.3", "SUCCESS")
    devnet.mint(weth, devnet.wallet, had)


def test_an_unsigned_invalidation_is_dropped_once_the_order_is_filled(stack, services):
    placed = submit(stack)
    stack.stop("signer")
    try:
        request = operation_pb2.CancelOperationRequest(operation_id=placed.operation_id)
        cancelling = stack.router.CancelOperation.future(request, timeout=60)
        asked = operation_pb2.GetOperationRequest(operation_id=placed.operation_id)
        wait_for(lambda: steps(stack.router.GetOperation(asked).operation)[-1][0] == "invalidation")
        services.filler.fill(placed.order_id)
        record = end_of(stack, placed.operation_id)
        cancelling.result()
    finally:
        stack.start("signer")
    assert status(record) == "SUCCESS"
    assert steps(record)[-2:] == [("order", "DONE"), ("invalidation", "DROPPED")]
    wake = stack.tap.channel.unary_unary("/swapgate.v1.SignerService/ListWallets")
    wake(signer_pb2.ListWalletsRequest().SerializeToString(), wait_for_ready=True, timeout=60)


@pytest.mark.parametrize("path", ["/order", "/orders"])
def test_a_cancellation_waits_for_no_service(stack, services, path):
    services.api.delay(600, path=path, served=True)
    request = order_request()
    future = stack.router.SubmitUniswapXOrder.future(request, timeout=120)
    wait_for(lambda: services.api.received(path))
    assert status(cancel(stack, operation(stack, request.request_id).operation_id)) == "CANCELLED"
    future.exception()


def test_the_search_for_an_order_has_one_time_out():
    service = OrderServiceClient(RouterSettings(hosted_timeout_seconds=0.2))

    async def endless_pages(*_, **__):
        await asyncio.sleep(0.1)
        return {"orders": [], "cursor": "next"}

    service.http.ask = endless_pages
    chain = SimpleNamespace(order_service_url=SecretStr("http://127.0.0.1:1"))
    with pytest.raises(SwapgateError, match=r"did not answer within 0\.2 s"):
        asyncio.run(service.find(chain, "0x12"))


def test_a_fill_without_its_receipt_is_no_expiry(stack, devnet, services):
    placed = submit(stack)
    order, mined = posted_order(services, placed.order_id), services.filler.fill(placed.order_id)
    end_of(stack, placed.operation_id)
    block = int(mined["blockNumber"], 16)

    async def look():
        async def header(*_):
            return SimpleNamespace(number=block, timestamp=order.info.deadline + 1)

        node = EvmNode(devnet.chain)
        node.header, node.receipt = header, lambda *_: asyncio.sleep(0, None)
        node.read = lambda *_: asyncio.sleep(0, True)
        try:
            return await OrderWatch(node, order, block - 1, _unexplained_since=1).look()
        finally:
            await node.close()

    with pytest.MonkeyPatch.context() as patch, pytest.raises(SwapgateError) as raised:
        late = SimpleNamespace(time=lambda: order.info.deadline + 3600)
        patch.setattr("swapgate_router.venues.uniswapx.outcome.time", late)
        asyncio.run(look())
    assert raised.value.code is Code.UPSTREAM_UNAVAILABLE


@pytest.mark.parametrize("fields", [{}, {"decay_end_seconds": 90}], ids=["the API's", "ours"])
def test_an_orders_clock_starts_after_the_approval(stack, devnet, services, fields):
    forget_allowances(devnet, "USDC")
    request = order_request(**fields)
    with no_mining(devnet):
        services.filler.stop()  # it may be about to mine a block
        future = stack.router.SubmitUniswapXOrder.future(request, timeout=120)
        wait_for(
            lambda: (
                (found := operation(stack, request.request_id))
                and found.steps[:1]
                and found.steps[0].tx_hashes
            )
        )
        planned_by = int(time.time())
        wait_for(lambda: min(int(time.time()), next_block(devnet).time) > planned_by)
    devnet.mine()
    placed = future.result()
    assert placed.deadline > planned_by + fields.get("decay_end_seconds", 300)
    if fields:
        assert placed.decay_start_time > planned_by
    assert stack.tap.signing_calls() == ["SignTransaction", "SignTypedData"]
    cancel(stack, placed.operation_id)


def test_an_order_planned_again_keeps_to_what_the_operator_approved(stack, devnet, services):
    forget_allowances(devnet, "USDC")
    services.filler.start()
    placed = submit(stack, "6000")
    services.quotes.order_bonus_bps = 0
    stack.admin.Approve(signer_admin_pb2.ApproveRequest(id=placed.approval_id))
    record = end_of(stack, placed.operation_id)
    assert status(record) == "SUCCESS" and len(services.api.received("/check_approval")) == 3
    assert posted_order(services, record.order_id).outputs[0].least >= wei(placed.end_amount)


def test_an_order_needs_no_check_approval(stack, services):
    services.api.fail(503, path="/check_approval")
    placed = submit(stack)
    assert status(placed) == "SUBMITTED" and placed.safety_checks.slippage_guard_passed
    cancel(stack, placed.operation_id)


def test_the_slippage_guard_is_not_reported_without_a_quote_of_our_own(stack, services, monkeypatch):
    """One wei buys nothing in the pools, but the API offers something for it."""
    route = services.quotes._route

    def generous(asked, pools):
        found = route(asked.model_copy(update={"amount": 10**9}), pools)
        return SimpleNamespace(path=found.path, amounts=[1, 1000])

    monkeypatch.setattr(services.quotes, "_route", generous)
    monkeypatch.setattr(services.quotes, "minimum_order_usd", 0)
    monkeypatch.setattr(services.quotes, "order_gas", 0)
    services.quotes.order_bonus_bps = 30
    placed = submit(stack, "0.000000000000000001", "WETH", "USDC")
    assert placed.safety_checks.balance_check_passed and not placed.safety_checks.slippage_guard_passed
    # Its floor is held to its own start.
    assert raw(placed.token_out) == 1003 and wei(placed.end_amount) >= wei("0.000997")
    cancel(stack, placed.operation_id)


def test_ours_steps_in_for_an_unpriced_purchase(stack, devnet):
    def unprice(policy):
        for token, entry in policy["chains"]["devnet"]["tokens"].items():
            if token.lower() == devnet.tokens["DAI"].address:
                entry["price"] = {"source": "unpriced"}

    stack.edit_policy(unprice)
    stack.admin.ReloadPolicy(signer_admin_pb2.ReloadPolicyRequest())
    assert_ours(swap(stack, "400", "USDC", "DAI"), "unpriced")


def test_a_slow_swap_is_left_behind_and_a_failing_one_rests_the_api(stack, services, monkeypatch):
    services.quotes.prefer_orders = False
    let_api_win(services)
    assert quote(stack, "100").source == API
    quoted = services.api.log[-1].reply
    services.recover()
    restart_with_patience(stack, monkeypatch, 0.7)
    # Pricing a trade may take the stand-in longer than that, and it is /swap that must be the slow one.
    services.api.intercept(lambda *_: quoted, path="/quote")
    services.api.delay(600, path="/swap")
    notes = []
    while len(notes) < 8 and "keeps failing" not in "".join(notes):
        notes.append(swap(stack, "100", request_id=new_id()).source_note)
    assert services.api.received("/swap")
    assert all("within 0.7 s" in note for note in notes[:-1]) and "keeps failing" in notes[-1]
