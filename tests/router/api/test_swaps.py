"""ExecuteSwap from end to end: three processes, real gRPC, real contracts."""

import json
from fractions import Fraction
from pathlib import Path

import pytest
from eth_account import Account
from google.protobuf.json_format import MessageToDict
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase

from swapgate.protocols import erc20, permit2
from swapgate.protocols.abi import Call, from_hex
from swapgate.v1 import swap_pb2, trade_pb2
from tests.harness.proxy import RpcError
from tests.harness.signer_tap import WatchedStack
from tests.harness.stack import refused
from tests.harness.trading import (
    EXACT_OUT,
    balances,
    new_id,
    operation,
    settled_quote,
    status,
    steps,
    swap,
)

pytestmark = pytest.mark.quick

FRIEND = "0x3c44cdddb6a900fa2b585dd299e03d12fa4293bc"
STRANGER = "0x90f79bf6eb2c4f870365e785982e1f101e93b906"


@pytest.fixture(scope="module")
def stack(devnet):
    odd = {devnet.tokens[symbol]: 1 for symbol in ("NORET", "RESET", "BYTES")}
    with WatchedStack(devnet, allow=odd, policy={"chains": {"devnet": {"recipients": [FRIEND]}}}) as services:
        yield services


def swap_and_measure(stack, amount, token_in, token_out, **fields):
    """Assert that the quote, the reply and the wallet's balances agree to the wei."""
    devnet = stack.devnet
    quoted = settled_quote(stack, amount, token_in, token_out, **fields)
    before = balances(devnet, token_in, token_out)
    reply = swap(stack, amount, token_in, token_out, request_id=(key := new_id()), **fields)
    after, gas = balances(devnet, token_in, token_out), int(reply.gas_cost.amount_raw)
    paid = before[0] - after[0] - gas * (token_in == "ETH")
    received = after[1] - before[1] + gas * (token_out == "ETH")
    assert status(reply) == "SUCCESS"
    assert (paid, received) == (int(quoted.token_in.amount_raw), int(quoted.token_out.amount_raw))
    assert (reply.token_in, reply.token_out, reply.slippage) == (quoted.token_in, quoted.token_out, "0")
    assert balances(devnet, "ETH", "WETH", token_in, token_out, owner=devnet.chain.router) == [0] * 4
    return reply, [name for name, _ in steps(operation(stack, key))]


def test_first_swap_approves_permits_and_reports(stack, devnet):
    reply, names = swap_and_measure(stack, "500", "USDC", "WETH")
    receipt = devnet.rpc("eth_getTransactionReceipt", reply.tx_hash)
    assert names == ["approval", "permit", "swap"]
    assert [value for _, value in reply.safety_checks.ListFields()] == [True] * 7
    assert (reply.block_number, reply.gas_used, reply.gas_price) == tuple(
        int(receipt[key], 16) for key in ("blockNumber", "gasUsed", "effectiveGasPrice")
    )
    assert Fraction(reply.gas_cost_usd) == pytest.approx(Fraction(reply.gas_cost.amount) * 3000, rel=0.01)
    assert Fraction(reply.execution_price) == pytest.approx(Fraction(1, 3000), rel=0.01)
    assert swap_and_measure(stack, "500", "USDC", "WETH")[1] == ["swap"]


@pytest.mark.parametrize("version", ["V2", "V3", "V4"])
@pytest.mark.parametrize("trade_type", [trade_pb2.TRADE_TYPE_EXACT_IN, EXACT_OUT])
@pytest.mark.parametrize("pair", [("USDC", "WETH"), ("ETH", "USDC"), ("USDC", "ETH"), ("WETH", "USDC")])
def test_balances_change_by_the_quote(stack, version, trade_type, pair):
    amount = "321.5" if pair[trade_type == EXACT_OUT] == "USDC" else "0.123456789"
    preference = f"ROUTING_PREFERENCE_{version}"
    reply, _ = swap_and_measure(stack, amount, *pair, trade_type=trade_type, routing_preference=preference)
    assert {pool.version for leg in reply.route for pool in leg.pools} == {version}


def test_an_exact_output_with_a_rounding_surplus_is_held_to_what_was_asked(stack):
    fields = {"trade_type": EXACT_OUT, "routing_preference": "ROUTING_PREFERENCE_V2", "request_id": new_id()}
    assert int(swap(stack, "0.1", **fields).token_out.amount_raw) > 10**17
    assert operation(stack, fields["request_id"]).summary == "Swap USDC for 0.1 WETH"


def test_three_hops(stack):
    reply, _ = swap_and_measure(stack, "1000", "DAI", "WBTC")
    assert max(len(leg.pools) for leg in reply.route) == 3


@pytest.mark.parametrize(("pair", "routing"), [(("ETH", "WETH"), "WRAP"), (("WETH", "ETH"), "UNWRAP")])
def test_wrap_and_unwrap(stack, pair, routing):
    reply, names = swap_and_measure(stack, "1.5", *pair)
    assert (trade_pb2.Routing.Name(reply.routing), names) == (f"ROUTING_{routing}", ["swap"])
    assert reply.token_out.amount == "1.5"


@pytest.mark.parametrize("symbol", ["NORET", "BYTES", "USDT"])
def test_odd_tokens(stack, symbol):
    swap_and_measure(stack, "25", symbol, "USDC")


def test_an_allowance_that_must_pass_through_zero(stack, devnet):
    token = devnet.tokens["RESET"]
    devnet.send(
        devnet.wallet, erc20.APPROVE.call(token.address, devnet.chain.contracts.permit2, 10**token.decimals)
    )
    assert swap_and_measure(stack, "5", "RESET", "USDC")[1] == ["reset", "approval", "permit", "swap"]


def test_an_expired_permit_is_renewed_without_an_approval(stack, devnet):
    swap(stack, "1")
    usdc, address = devnet.tokens["USDC"].address, devnet.chain.contracts.permit2
    devnet.send(devnet.wallet, permit2.APPROVE.call(address, usdc, devnet.chain.router, 10**12, 1))
    assert swap_and_measure(stack, "5", "USDC", "WETH")[1] == ["permit", "swap"]


def test_the_gas_limit_is_the_estimate_with_a_fifth_more(stack, devnet):
    swap(stack, "1")
    estimates = []

    def note(request):
        if request.method == "eth_estimateGas":
            estimates.append(int((reply := request.forward())["result"], 16))
            return reply
        return None

    stack.proxy.hook = note
    sent = devnet.rpc("eth_getTransactionByHash", swap(stack, "2").tx_hash)
    stack.reset()
    assert (int(sent["type"], 16), int(sent["gas"], 16)) == (2, estimates[-1] * 12 // 10)


@pytest.mark.parametrize("token_out", ["WETH", "ETH"])
def test_a_listed_recipient_gets_the_output(stack, devnet, token_out):
    (before,) = balances(devnet, token_out, owner=FRIEND)
    reply = swap(stack, "100", "USDC", token_out, recipient=FRIEND)
    assert balances(devnet, token_out, owner=FRIEND) == [before + int(reply.token_out.amount_raw)]
    with refused("SAFETY_RECIPIENT_NOT_ALLOWED"):
        swap(stack, "100", "USDC", token_out, recipient=STRANGER)


def test_max_sells_the_whole_balance(stack, devnet):
    token = devnet.tokens["NORET"]
    (held,) = balances(devnet, "NORET")
    devnet.send(devnet.wallet, erc20.TRANSFER.call(token.address, STRANGER, held - 7 * 10**token.decimals))
    assert swap(stack, " MAX ", "NORET", "USDC").token_in.amount == "7"
    assert balances(devnet, "NORET") == [0]


def test_a_quote_id_holds_the_swap_to_its_minimum(stack, devnet):
    only_v2 = {"routing_preference": "ROUTING_PREFERENCE_V2"}
    quoted = settled_quote(stack, **only_v2)
    reply = stack.router.ExecuteSwap(swap_pb2.ExecuteSwapRequest(quote_id=quoted.quote_id))
    assert reply.token_out == quoted.token_out

    quoted = settled_quote(stack, **only_v2)
    assert swap(stack, "500.0", "usdc", quote_id=quoted.quote_id).token_out == quoted.token_out
    with refused("INVALID_ARGUMENT"):
        swap(stack, "501", quote_id=quoted.quote_id)

    quoted, pool = settled_quote(stack, **only_v2), devnet.pool(2, "USDC", "WETH")
    weth = balances(devnet, "WETH", owner=pool.id)[0]
    devnet.swap(pool, devnet.tokens["USDC"], balances(devnet, "USDC", owner=pool.id)[0] // 200)
    settled_quote(stack)
    with refused("SAFETY_SIMULATION_DIVERGED") as caught:
        stack.router.ExecuteSwap(swap_pb2.ExecuteSwapRequest(quote_id=quoted.quote_id))
    assert quoted.minimum_received in caught.message and caught.detail.operation_id
    devnet.swap(pool, devnet.tokens["WETH"], weth - balances(devnet, "WETH", owner=pool.id)[0])
    with refused("QUOTE_EXPIRED"):
        stack.router.ExecuteSwap(swap_pb2.ExecuteSwapRequest(quote_id="nothing"))


@pytest.mark.parametrize(
    ("fields", "code"),
    [
        ({"chain": "narnia"}, "CHAIN_NOT_SUPPORTED"),
        ({"chain": "base"}, "CHAIN_NOT_SUPPORTED"),
        ({"token_in": "NOSUCHCOIN"}, "TOKEN_NOT_FOUND"),
        ({"token_in": "TWIN"}, "AMBIGUOUS_TOKEN"),
        ({"token_out": "usdc"}, "SAME_TOKEN"),
        *(({"amount": text}, "INVALID_AMOUNT") for text in ("-1", "", "NaN", "0", "1e999", "1,000")),
        ({"amount": "1e-7"}, "AMOUNT_BELOW_MINIMUM"),
        ({"amount": "9" * 10_000_000}, "INVALID_ARGUMENT"),
        ({"deadline_seconds": 0}, "INVALID_ARGUMENT"),
        ({"deadline_seconds": 1_800_000_000}, "INVALID_ARGUMENT"),
        ({"deadline_seconds": 3600}, "SAFETY_PAYLOAD_NOT_ALLOWED"),
        ({"recipient": "vitalik.eth"}, "INVALID_ARGUMENT"),
        ({"recipient": "0x" + "00" * 19 + "02"}, "INVALID_ARGUMENT"),
        ({"recipient": "0x3C44CdDdB6a900fa2b585dd299e03d12FA4293Bc"}, "INVALID_ARGUMENT"),
        ({"wallet": "nobody"}, "INVALID_ARGUMENT"),
        ({"request_id": "x" * 129}, "INVALID_ARGUMENT"),
        ({"request_id": "a\x00b"}, "INVALID_ARGUMENT"),
        ({"skip_simulation": True}, "SAFETY_PAYLOAD_NOT_ALLOWED"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_bad_input_gets_its_code_and_signs_nothing(stack, fields, code):
    stack.reset()
    with refused(code):
        swap(stack, **fields)
    assert stack.tap.signing_calls() == []


def build(stack, sender, **fields):
    trade = {"chain": "devnet", "token_in": "USDC", "token_out": "WETH", "amount": "40"}
    settled_quote(stack)
    return stack.router.BuildSwap(swap_pb2.BuildSwapRequest(**trade, sender=sender, **fields))


def send_built(devnet, sender, built):
    for tx in built.transactions:
        receipt = devnet.send(sender, Call(tx.to.lower(), from_hex(tx.data), int(tx.value)))
        assert int(receipt["gasUsed"], 16) < tx.gas_limit
    assert built.simulation.token_out == built.quote.token_out
    assert balances(devnet, "USDC", "WETH", owner=sender) == [0, int(built.quote.token_out.amount_raw)]


def test_build_swap_gives_transactions_that_need_no_signature(stack, devnet):
    sender = Account.create().address.lower()
    with refused("SAFETY_INSUFFICIENT_BALANCE"):
        build(stack, sender)
    assert not build(stack, sender, skip_simulation=True).HasField("simulation")
    devnet.mint(devnet.tokens["USDC"], sender, 40 * 10**6)
    devnet.mint(devnet.tokens["ETH"], sender, 10**18)
    stack.reset()
    built = build(stack, sender)
    assert [tx.name for tx in built.transactions] == ["approval", "permit", "swap"]
    assert stack.tap.calls == []
    send_built(devnet, sender, built)


def test_build_swap_carries_the_senders_signed_permit(stack, devnet):
    account = Account.create()
    sender = account.address.lower()
    devnet.mint(devnet.tokens["USDC"], sender, 40 * 10**6)
    devnet.mint(devnet.tokens["ETH"], sender, 10**18)
    permit_data = build(stack, sender).permit_data
    data = json.loads(json.dumps(MessageToDict(permit_data)), parse_float=lambda text: int(float(text)))
    signature = account.sign_typed_data(data["domain"], data["types"], data["values"]).signature.hex()
    with refused("SAFETY_SIMULATION_FAILED"):
        build(stack, sender, permit_data=permit_data, permit_signature="0x" + "11" * 65)
    with refused("INVALID_ARGUMENT"):
        build(stack, sender, permit_signature=signature)
    stack.proxy.hook = lambda request: RpcError(-32601, "no") if request.method == "eth_simulateV1" else None
    built = build(stack, sender, permit_data=permit_data, permit_signature=signature)
    stack.reset()
    assert [tx.name for tx in built.transactions] == ["approval", "swap"]
    send_built(devnet, sender, built)


def test_watch_quote_follows_the_market(stack, devnet):
    request = swap_pb2.WatchQuoteRequest(chain="devnet", token_in="WBTC", token_out="WETH", amount="0.1")
    settled_quote(stack, "0.1", "WBTC", "WETH")
    quotes = stack.router.WatchQuote(request, timeout=60)
    first = next(quotes)
    devnet.swap(devnet.pool(3, "WBTC", "WETH"), devnet.tokens["WBTC"], 10**7)
    head = devnet.block_number()
    moved = next(each for each in quotes if each.block_number >= head)
    quotes.cancel()
    assert int(moved.token_out.amount_raw) < int(first.token_out.amount_raw)


def test_watch_quote_has_get_quotes_fields():
    def shape(message):
        return [(field.name, field.number, field.type) for field in message.DESCRIPTOR.fields]

    assert shape(swap_pb2.WatchQuoteResponse) == shape(trade_pb2.GetQuoteResponse)
    assert shape(swap_pb2.WatchQuoteRequest) == shape(trade_pb2.GetQuoteRequest)


@pytest.mark.parametrize("name", ["discovery", "router", "signer"])
def test_each_service_has_health_and_reflection(stack, name):
    service, channel = f"swapgate.v1.{name.title()}Service", stack.channel(name)
    reply = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest(service=service))
    assert reply.status == health_pb2.HealthCheckResponse.SERVING
    assert service in ProtoReflectionDescriptorDatabase(channel).get_services()


def test_the_signers_socket_is_closed_to_other_users(stack):
    socket = Path(stack.address("signer").removeprefix("unix:"))
    assert (socket.stat().st_mode & 0o077, socket.parent.stat().st_mode & 0o077) == (0, 0)
