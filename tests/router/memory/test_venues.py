"""Which venues take memory's advice, and whose record a caller sees."""

from swapgate.v1 import signer_pb2, trade_pb2
from swapgate_cli import dev_home
from swapgate_cli.key_editor import KeyEditor
from tests.access.site import issue, router_as
from tests.harness.hedera import HederaStack, hedera  # noqa: F401
from tests.harness.hosted import hosted  # noqa: F401
from tests.harness.learning import PATIENT, forget, learning, wait_until_ready
from tests.harness.stack import Stack, wait_for
from tests.harness.trading import quote, swap
from tests.router.memory.records import changes, stored, teach
from tests.router.venues.trading_api.trades import API, UNISWAPX, let_api_win


def test_orders_and_the_trading_apis_routes_keep_their_slippage(devnet, hosted):  # noqa: F811
    hosted.api.requests_per_second = None
    router = {"trading_api_key": hosted.api_key, "trading_api_patience_seconds": 30}
    chain = hosted.settings_table() | {"poll_seconds": 0.1}
    with Stack(devnet, chain=chain, settings=learning(**PATIENT) | {"router": router}) as stack:
        wait_until_ready(stack)
        teach(stack)
        assert changes(swap(stack, routing_preference=trade_pb2.ROUTING_PREFERENCE_V3))
        let_api_win(hosted)
        theirs, order = swap(stack), swap(stack, routing_preference=UNISWAPX)
        assert (theirs.source, changes(theirs), order.gasless, changes(order)) == (API, [], True, [])
        assert order.memory_context.episodes_retrieved > 30 and order.memory_context.episode_stored
        assert stored(stack, order.operation_id).outcome == "other"
        assert not quote(stack).memory_hints.HasField("suggested_slippage_bps")


def test_hedera_learns_too(hedera):  # noqa: F811
    with HederaStack(hedera, settings=learning(**PATIENT, confidence_threshold=0.5)) as stack:
        wait_until_ready(stack)
        replies = [swap(stack, "20000", "HBAR", "USDC", chain="hedera-devnet") for _ in range(6)]
        assert (changes(replies[0]), changes(replies[-1])) == ([], [("slippage_bps", 50, 10)])
        last = stored(stack, replies[-1].operation_id)
        assert (last.outcome, round(last.room_bps), last.slippage_bps) == ("filled", 10, 0)
        trade = {"chain": "hedera-devnet", "amount": "20000", "token_in": "HBAR", "token_out": "USDC"}
        wait_for(lambda: stack.router.GetQuote(trade_pb2.GetQuoteRequest(**trade)).memory_hints.insights)


def test_a_token_quotes_for_its_own_wallet_and_sees_no_others_record(devnet, hosted):  # noqa: F811
    def prepare(home):
        KeyEditor(home).create("other", dev_home.PASSPHRASE, dev_home.CHEAP_COST)

    def ask(router, **fields):
        trade = {"chain": "devnet", "token_in": "USDC", "token_out": "WETH", "amount": "500"}
        return router.GetQuote(trade_pb2.GetQuoteRequest(**trade, **fields), timeout=120)

    hosted.recover()
    hosted.api.requests_per_second = None
    router = {"trading_api_key": hosted.api_key, "trading_api_patience_seconds": 30}
    options = {"chain": hosted.settings_table(), "settings": learning(**PATIENT) | {"router": router}}
    with (
        Stack(devnet, prepare=prepare, **options) as stack,
        router_as(stack, issue(stack.home, "alice", "trade", "--wallet", "dev")) as alice,
        router_as(stack, issue(stack.home, "bob", "trade", "--wallet", "other")) as bob,
    ):
        wait_until_ready(stack)
        swappers = []
        let_api_win(hosted, lambda body: swappers.append(body["quote"]["swapper"].lower()))
        ask(alice)
        assert swappers == [devnet.wallet]

        v3 = {"routing_preference": trade_pb2.ROUTING_PREFERENCE_V3}
        (bobs,) = (
            wallet.address.lower()
            for wallet in stack.signer.ListWallets(signer_pb2.ListWalletsRequest()).wallets
            if wallet.name == "other"
        )
        forget(stack)
        teach(stack)
        teach(stack, wallet=bobs, route="V2/3000")
        for router, own, others in ((alice, "V3/500", "V2/3000"), (bob, "V2/3000", "V3/500")):
            # The fetch that Alice's first quote began may have seen only a part of the record.
            hints = wait_for(lambda r=router: (h := ask(r, **v3).memory_hints).similar_episodes >= 30 and h)
            assert hints.similar_episodes == 30 and own in str(hints) and others not in str(hints)
        assert not ask(stack.router, **v3).memory_hints.similar_episodes
