"""Short ways to trade on the Hedera simulator, with the router's calls to the signer in view."""

import math
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path

import grpc

from swapgate.v1 import trade_pb2
from swapgate_devnet.hedera import DROPPED, Fault
from swapgate_router.api.writes import answer
from swapgate_router.pipeline.pipeline import WriteCall
from swapgate_router.router import open_router
from tests.harness import trading
from tests.harness.hedera import HederaStack
from tests.harness.signer_tap import SignerTap
from tests.harness.stack import refused

CHAIN = "hedera-devnet"
ASSOCIATE, ALLOW, CALL = "tokenAssociate", "cryptoApproveAllowance", "contractCall"


def write(handler, router, request):
    """As RouterService calls a write's handler, for a router in the test's own process."""
    call = WriteCall("", "", frozenset())
    return answer(router, call, handler(router, request, call))


class Desk(HederaStack):
    def __enter__(self):
        with ExitStack() as around:
            self._tap_address = f"unix:{around.enter_context(tempfile.TemporaryDirectory(prefix='sg-'))}/tap"
            super().__enter__()
            self.tap = SignerTap(self.address("signer"))
            server = grpc.server(ThreadPoolExecutor(32), [self.tap])
            server.add_insecure_port(self._tap_address)
            server.start()
            around.callback(self.tap.channel.close)
            around.callback(lambda: server.stop(0).wait())
            self._around = around.pop_all()
        self._earlier = set()
        self.reset()
        return self

    def __exit__(self, *exception):
        super().__exit__(*exception)
        if hasattr(self, "_around"):
            self._around.__exit__(*exception)

    def _environment(self, name):
        tap = {"SWAPGATE_SIGNER__LISTEN": self._tap_address} if name == "router" else {}
        return super()._environment(name) | tap

    def second_router(self):
        """One in the test's own process, with a journal of its own, beside the stack's."""
        home = Path(tempfile.mkdtemp(prefix="r", dir=self.home))
        for entry in self.home.iterdir():
            if entry.name != "router" and entry != home:
                (home / entry.name).symlink_to(entry)
        return open_router(self.settings.model_copy(update={"home": home}))

    def reset(self):
        """A repeat of an earlier transaction may yet arrive. It meets no fault, and is not counted."""
        self._pass_over_earlier()
        self.hedera.recover()
        self.hedera.consensus.hooks.append(lambda r: Fault() if r.transaction_id in self._earlier else None)
        self.tap.hook = None
        self.tap.calls.clear()
        self._first_record = len(self.hedera.records)

    @property
    def records(self):
        """What has reached consensus since the last reset."""
        return self.hedera.records[self._first_record :]

    @property
    def kinds(self):
        return [record.kind for record in self.records]

    @property
    def requests(self):
        """What the consensus nodes have been asked since the last reset."""
        return [r for r in self.hedera.consensus.requests if r.transaction_id not in self._earlier]

    def sent(self, kind=CALL):
        """The transaction id of each request."""
        return [request.transaction_id for request in self.requests if request.kind == kind]

    def lose_first_call(self):
        """However often it is sent."""
        self.hedera.consensus.inject(
            lambda request: DROPPED if request.transaction_id == self.sent()[0] else None, CALL, math.inf
        )

    def balance(self, token, owner=None):
        return self.hedera.balance(token, owner or self.account)

    def request(self, amount="100", token_in="HBAR", token_out="USDC", **fields):
        fields = {"chain": CHAIN, "wallet": "dev", "request_id": trading.new_id(), **fields}
        return trading.swap_request(amount, token_in, token_out, **fields)

    def swap(self, *trade, **fields):
        return self.router.ExecuteSwap(self.request(*trade, **fields), timeout=120)

    def start_swap(self, *trade, **fields):
        request = self.request(*trade, **fields)
        return self.router.ExecuteSwap.future(request, timeout=120), request

    def quote(self, amount="100", token_in="HBAR", token_out="USDC", **fields):
        request = trade_pb2.GetQuoteRequest(
            chain=CHAIN, wallet="dev", amount=amount, token_in=token_in, token_out=token_out, **fields
        )
        return self.router.GetQuote(request, timeout=60)

    @contextmanager
    def refuses(self, code):
        """And signs and sends nothing."""
        self.tap.calls.clear()
        self._pass_over_earlier()
        with refused(code) as caught:
            yield caught
        assert not self.tap.signing_calls()
        assert not self.requests

    def _pass_over_earlier(self):
        self._earlier.update(request.transaction_id for request in self.requests)


def raw(amount):
    return int(amount.amount_raw)
