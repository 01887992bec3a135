"""A token's wallets on the other venues. The stacks are on Unix sockets, where a token is optional."""

from swapgate.core.hedera import long_zero
from swapgate.v1 import intent_pb2, operation_pb2, order_pb2, wallet_pb2
from swapgate_cli import dev_home
from swapgate_cli.key_editor import KeyEditor
from tests.access.site import issue, router_as
from tests.harness.cross_chain import cross, cross_stack  # noqa: F401
from tests.harness.hedera import HederaStack, hedera  # noqa: F401
from tests.harness.stack import refused
from tests.harness.trading import status, swap_request


def test_orders_and_intents_show_only_to_their_wallet(cross):  # noqa: F811
    def prepare(home):
        KeyEditor(home).create("other", dev_home.PASSPHRASE, dev_home.CHEAP_COST)

    trade = {"token_in": "USDC", "token_out": "WETH", "amount": "500"}
    with (
        cross_stack(cross, prepare=prepare) as stack,
        router_as(stack, issue(stack.home, "alice", "trade", "--wallet", "dev")) as alice,
        router_as(stack, issue(stack.home, "bob", "trade", "--wallet", "other")) as bob,
    ):
        order = alice.SubmitUniswapXOrder(order_pb2.SubmitUniswapXOrderRequest(chain="devnet", **trade))
        asked = order_pb2.GetUniswapXOrderStatusRequest(chain="devnet", order_id=order.order_id)
        assert alice.GetUniswapXOrderStatus(asked).operation_id == order.operation_id
        with refused("NOT_FOUND"):
            bob.GetUniswapXOrderStatus(asked)

        chains = {"source_chain": "devnet", "destination_chain": "devnet-b", "token_out": "USDC"}
        intent = alice.SubmitCrossChainIntent(intent_pb2.SubmitCrossChainIntentRequest(**trade | chains))
        asked = intent_pb2.GetCrossChainIntentStatusRequest(intent_id=intent.intent_id)
        assert alice.GetCrossChainIntentStatus(asked).intent_id == intent.intent_id
        with refused("NOT_FOUND"):
            bob.GetCrossChainIntentStatus(asked)


def test_hedera_accounts_go_by_id_alias_and_number(hedera):  # noqa: F811
    own, other = hedera.wallet, hedera.create_account(key_type="ed25519")
    with (
        HederaStack(hedera, more_keys={"other": other}) as stack,
        router_as(stack, issue(stack.home, "alice", "trade", "--wallet", own.id)) as alice,
        router_as(stack, issue(stack.home, "bob", "trade", "--wallet", "other")) as bob,
    ):
        for text in ("", own.id, own.address, long_zero(own.id)):
            request = wallet_pb2.GetBalancesRequest(chain=hedera.name, wallet=text, tokens=["HBAR"])
            assert alice.GetBalances(request).account_id == own.id
            if text:
                with refused("PERMISSION_DENIED"):
                    bob.GetBalances(request)
            else:
                assert bob.GetBalances(request).account_id == other.id
        done = alice.ExecuteSwap(swap_request("10", "HBAR", "USDC", chain=hedera.name), timeout=120)
        assert status(done) == "SUCCESS"
        listed = [
            len(each.ListOperations(operation_pb2.ListOperationsRequest()).operations)
            for each in (alice, bob)
        ]
        assert listed == [1, 0]
