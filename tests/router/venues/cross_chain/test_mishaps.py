"""Intents whose services, chains or neighbours get in their way."""

import time
from contextlib import suppress
from dataclasses import replace
from unittest.mock import patch

import grpc
import pytest

from swapgate.protocols import across, erc20
from swapgate.protocols.abi import from_hex, to_hex
from swapgate.v1 import signer_admin_pb2, signer_pb2
from swapgate_devnet.accounts import MAKER
from swapgate_devnet.contracts import CONTRACTS, SPOKE_POOL
from swapgate_devnet.hosted.spoke_pool import relays_in
from swapgate_devnet.web import Reply
from tests.harness.cross_chain import cross  # noqa: F401
from tests.harness.hosted import later
from tests.harness.proxy import Result
from tests.harness.stack import refused, wait_for
from tests.harness.trading import forget_allowances, new_id, no_mining, operation, start_swap, status
from tests.router.venues.cross_chain.crossings import (
    ACROSS,
    API,
    ORDER,
    look,
    outcome,
    policy,
    raw,
    request,
    standing,
    submit,
    trades,
    where,
)
from tests.router.venues.cross_chain.test_intents import DONE, services, stack  # noqa: F401

# ruff: noqa: F811

FILLED = "FILLED", "SUCCESS"


def needing_approval(stack):
    return policy(stack, {"limits": {"approval_above_usd": 100}}, {"limits": {"approval_above_usd": None}})


def approve(stack, approval_id):
    stack.admin.Approve(signer_admin_pb2.ApproveRequest(id=approval_id))


def deposit_of(chain, reply):
    (relay,) = relays_in(chain.rpc("eth_getTransactionReceipt", reply.origin_tx_hash)["logs"], chain.chain_id)
    return relay


def altered_deposits(stack, change):
    honest = stack.cross.bridges.swap

    def swap(*arguments):
        reply = honest(*arguments)
        deposit = change(across.decode_deposit(from_hex(reply["swap"]["data"])))
        reply["swap"]["data"] = to_hex(across.deposit_call(SPOKE_POOL, deposit).data)
        return reply

    return patch.object(stack.cross.bridges, "swap", swap)


def test_a_deposit_that_nobody_would_fill_gets_no_signature(stack):
    for change, reason in (
        (lambda d: replace(d, output_amount=d.input_amount + 1), "more than it takes"),
        (lambda d: replace(d, fill_deadline=int(time.time()) + 100), "fill deadline"),
    ):
        with altered_deposits(stack, change), refused("SAFETY_PAYLOAD_NOT_ALLOWED") as caught:
            submit(stack, API, "USDC")
        assert reason in caught.message and not stack.tap.signing_calls()


def test_a_route_between_unlike_tokens_gets_no_signature(stack):
    tokens, fees = stack.devnet.tokens, stack.cross.fees
    route = {
        "originChainId": 31337,
        "destinationChainId": 31338,
        "originToken": tokens["USDC"].address,
        "destinationToken": tokens["WETH"].address,
    }
    fare = {"totalRelayFee": {"total": "500000"}, "timestamp": str(int(time.time()) - 60)}
    fees.intercept(lambda *_: Reply(200, [route]), 1000, "/available-routes")
    fees.intercept(lambda *_: Reply(200, fare), 1000, "/suggested-fees")
    with refused("SAFETY_PAYLOAD_NOT_ALLOWED") as caught:
        submit(stack, ACROSS)
    assert "no filler would pay" in caught.message and not stack.tap.signing_calls()


@pytest.mark.parametrize(("via", "token_out"), [(None, "WETH"), ("USDC", "DAI")])
def test_plans_of_one_token_take_turns(stack, via, token_out):
    stack.cross.bridges.via = via
    calls = [stack.router.SubmitCrossChainIntent.future(request(API, token_out, n)) for n in ("100", "70")]
    ends = [outcome(stack, call.result().intent_id) for call in calls]
    assert [standing(end) for end in ends] == [FILLED, FILLED], [end.message for end in ends]


def test_a_plan_does_not_lower_the_allowance_that_a_swap_has_just_set(stack):
    devnet, usdc = stack.devnet, stack.devnet.tokens["USDC"].address
    forget_allowances(devnet, "USDC")
    with no_mining(devnet):
        swapping, _, _ = start_swap(stack, routing_preference="ROUTING_PREFERENCE_V3")
        crossing = stack.router.SubmitCrossChainIntent.future(request(API, request_id=(key := new_id())))
        wait_for(lambda: operation(stack, key), "the plan")
    devnet.mine()
    assert (status(swapping.result()), standing(outcome(stack, crossing.result().intent_id))) == (
        "SUCCESS",
        FILLED,
    )
    assert devnet.read(erc20.ALLOWANCE.read(usdc, stack.wallet, CONTRACTS.permit2)) >= erc20.UNLIMITED_FROM
    forget_allowances(devnet, "USDC")


def test_a_plans_allowance_that_has_gone_is_set_again(stack):
    usdc = stack.devnet.tokens["USDC"].address

    def revoke_after_the_quote(name, moment):
        asked = [each.request for each in stack.cross.api.log[seen:]]
        if any(each.method == "GET" and each.path.startswith("/plan/") for each in asked):
            stack.tap.hook = None
            stack.devnet.send(stack.wallet, erc20.APPROVE.call(usdc, CONTRACTS.permit2, 0))

    with needing_approval(stack):
        reply = submit(stack, API, request_id=(key := new_id()))
        first = wait_for(lambda: operation(stack, key).approval_id)
        seen, stack.tap.hook = len(stack.cross.api.log), revoke_after_the_quote
        approve(stack, first)
        wait_for(lambda: (o := operation(stack, key)).approval_id not in ("", first) or o.error_code)
        approve(stack, operation(stack, key).approval_id)
        end = outcome(stack, reply.intent_id)
    assert (standing(end), stack.tap.hook) == (FILLED, None), end.message
    assert not stack.devnet.read(erc20.ALLOWANCE.read(usdc, stack.wallet, CONTRACTS.permit2))
    assert "permit" not in [step.name for step in end.steps]


def test_a_deposit_whose_id_changes_in_a_reorganisation_is_found_filled(stack):
    filler, devnet = stack.cross.filler, stack.devnet
    filler.stop()
    snapshot = devnet.snapshot()
    reply = submit(stack, ACROSS, "ETH", "1", "ETH", fill_deadline_seconds=90)
    signed, first = devnet.rpc("eth_getRawTransactionByHash", reply.origin_tx_hash), filler.deposits()[-1]
    made = across.decode_deposit(
        from_hex(devnet.rpc("eth_getTransactionByHash", reply.origin_tx_hash)["input"])
    )
    devnet.revert(snapshot)
    other = replace(made, input_amount=1000, output_amount=1, depositor=made.input_token)
    devnet.send(MAKER, across.deposit_call(SPOKE_POOL, other, native=True))
    devnet.rpc("eth_sendRawTransaction", signed)
    receipt = wait_for(lambda: devnet.rpc("eth_getTransactionReceipt", reply.origin_tx_hash))
    (relay,) = relays_in(receipt["logs"], 31337)
    fill = filler.fill(relay)
    with later(150, stack.cross.devnet_b):
        end = outcome(stack, reply.intent_id)
    assert relay != first and (standing(end), end.fill_tx_hash) == (FILLED, fill["transactionHash"])


def test_a_deposit_whose_receipt_has_gone_is_promised_no_refund(stack):
    stack.cross.filler.stop()
    reply = submit(stack, ACROSS, "USDC", fill_deadline_seconds=90)
    stack.proxy.hook = lambda call: Result(None) if call.method == "eth_getTransactionReceipt" else None
    with later(150, *stack.cross.chains):
        end = outcome(stack, reply.intent_id)
        stack.cross.filler.refund(deposit_of(stack.devnet, reply))
    assert standing(end) == ("FAILED", "EXPIRED") and where(end.funds)[3] == "UNSPECIFIED"
    assert not end.HasField("refund") and "refund" not in end.message


def test_a_fill_whose_log_is_late_is_found_while_the_chain_moves_on(stack):
    def lag(call):
        if call.method != "eth_getLogs":
            return None
        stack.devnet.mine()
        return Result([]) if stack.proxy.count("eth_getLogs") == 1 else None

    stack.cross.filler.stop()
    reply = submit(stack, ACROSS, "USDC", source_chain="devnet-b", destination_chain="devnet")
    stack.proxy.hook = lag
    fill = stack.cross.filler.fill(deposit_of(stack.cross.devnet_b, reply))
    assert outcome(stack, reply.intent_id).fill_tx_hash == fill["transactionHash"]


def test_a_refund_whose_log_is_late_is_not_passed_over(stack):
    stack.cross.filler.stop()
    reply = submit(stack, ACROSS, "USDC", "2000", fill_deadline_seconds=90)
    with later(150, *stack.cross.chains):
        outcome(stack, reply.intent_id)
        refund = stack.cross.filler.refund(deposit_of(stack.devnet, reply))
        stack.devnet.mine(10)
        stack.proxy.hook = lambda call: Result([]) if call.method == "eth_getLogs" else None
        assert standing(look(stack, reply.intent_id))[0] == "EXPIRED"
        stack.proxy.hook = None
        assert look(stack, reply.intent_id).refund_tx_hash == refund["transactionHash"]


def test_a_deposit_with_no_log_is_not_said_to_be_in_the_wallet(stack):
    def hide_the_logs(call):
        receipt = call.method == "eth_getTransactionReceipt" and stack.devnet.rpc(call.method, *call.params)
        return Result(receipt | {"logs": []}) if receipt and receipt["to"] == SPOKE_POOL else None

    stack.proxy.hook = hide_the_logs
    end = look(stack, submit(stack, ACROSS).intent_id)
    assert (where(end.funds)[3], end.funds.holder) == ("UNSPECIFIED", "")
    assert "no such deposit" in end.message and "wallet holds" not in end.message


def test_an_outage_after_the_operators_approval_is_waited_out(stack):
    fees = stack.cross.fees
    with needing_approval(stack):
        reply = submit(stack, ACROSS, "USDC")
        fees.fail(500)
        approve(stack, reply.approval_id)
        wait_for(lambda: "HTTP 500" in look(stack, reply.intent_id).message)
        fees.recover()
        assert standing(outcome(stack, reply.intent_id)) == FILLED


def test_a_bridge_quote_that_drifts_keeps_the_approved_output(stack):
    with needing_approval(stack):
        stack.cross.fees.fee_bps = 20
        reply = submit(stack, API, "USDC")
        stack.cross.fees.fee_bps = 21
        approve(stack, reply.approval_id)
        assert raw(outcome(stack, reply.intent_id).token_out) == 998 * 10**6


def test_an_intent_does_not_go_on_from_a_step_that_was_mined_long_ago(stack):
    def backdate(call):
        if call.method == "eth_getBlockByNumber" and call.params[0].startswith("0x"):
            block = stack.devnet.rpc(call.method, *call.params)
            return Result(block | {"timestamp": hex(int(block["timestamp"], 16) - 86_400)})
        return None

    stack.proxy.hook = backdate
    with suppress(grpc.RpcError):  # the call may give up at the deadline, just before the intent ends
        submit(stack, ACROSS, request_id=(key := new_id()))
    wait_for(lambda: status(operation(stack, key)) != "SUBMITTED")
    assert (status(end := operation(stack, key)), trades(end)) == ("PARTIAL", DONE[:1])


def test_an_order_is_rehearsed_with_the_gas_of_opening_it(stack):
    outcome(stack, submit(stack, ORDER).intent_id)
    asked = [call[1] for call in stack.tap.calls if call[0] == "CheckPolicy"]
    txs = [signer_pb2.CheckPolicyRequest.FromString(each).transaction for each in asked]
    assert min(tx.gas_limit for tx in txs if tx.to.lower() == SPOKE_POOL) >= 260_000
