# mypy: disable-error-code="import-untyped"
"""The consensus nodes: Hedera's gRPC services, and the faults that a test can put into them."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import grpc
from hiero_sdk_python.hapi.services import query_pb2, response_pb2, transaction_response_pb2
from hiero_sdk_python.hapi.services.response_code_pb2 import ResponseCodeEnum

from swapgate_devnet.errors import DevnetError
from swapgate_devnet.hedera import transactions
from swapgate_devnet.hedera.certificates import new_certificate
from swapgate_devnet.hedera.entities import NODE_IDS, HederaRefusal, number, require
from swapgate_devnet.hedera.history import SECOND, TransactionRecord
from swapgate_devnet.hedera.ledger import HederaState

METHODS = {
    "contractCall": "/proto.SmartContractService/contractCallMethod",
    "tokenAssociate": "/proto.TokenService/associateTokens",
    "cryptoApproveAllowance": "/proto.CryptoService/approveAllowances",
    "cryptoTransfer": "/proto.CryptoService/cryptoTransfer",
    "receipt": "/proto.CryptoService/getTransactionReceipts",
}
RECEIPT_SECONDS = 180
RATE_HBARS = 30_000
"""The exchange rate is given as the cents that this many HBAR are worth."""


@dataclass(frozen=True)
class NodeRequest:
    """A request that has reached a consensus node.

    `kind` is a key of METHODS. `body` is the TransactionBody, or None for a receipt.
    """

    node: str
    kind: str
    transaction_id: str
    body: Any = field(default=None, repr=False)
    address: str = ""


@dataclass(frozen=True)
class ListedNode:
    """A consensus node's entry in the address book: where it speaks TLS, and its certificate's hash."""

    addresses: tuple[str, ...]
    certificate_hash: str

    @property
    def setting(self) -> str:
        """As `consensus_nodes` takes it."""
        return " ".join(f"{address}#{self.certificate_hash}" for address in self.addresses)


@dataclass(frozen=True)
class Fault:
    """What a consensus node does in place of its normal answer."""

    status: str | None = None
    """Answer this, such as BUSY, and do nothing."""
    unavailable: bool = False
    """Fail with gRPC's UNAVAILABLE, and do nothing."""
    dropped: bool = False
    """Accept the transaction, and never bring it to consensus."""
    throttled: bool = False
    """Bring it to consensus, where it pays a fee and ends as THROTTLED_AT_CONSENSUS."""
    delay_seconds: float = 0
    """Bring it to consensus this much later. Until then its receipt is UNKNOWN."""
    then: Callable[[], object] | None = None
    """Call this when the work is done, before the reply."""
    reply_lost: bool = False
    """Do the work, then fail with gRPC's UNAVAILABLE."""


BUSY = Fault(status="BUSY")
DOWN = Fault(unavailable=True)
DROPPED = Fault(dropped=True)
REPLY_LOST = Fault(reply_lost=True)
THROTTLED = Fault(throttled=True)

Hook = Callable[[NodeRequest], Fault | None]


class Pause:
    """A hook that holds one request at a node until the test lets it go."""

    def __init__(self) -> None:
        self.reached, self.released = threading.Event(), threading.Event()

    def wait(self, timeout: float = 60) -> None:
        if not self.reached.wait(timeout):
            raise DevnetError("No request reached the pause.")

    def hold(self) -> None:
        self.reached.set()
        self.released.wait()


class ConsensusStandIn:
    """The simulator's consensus nodes, served over gRPC.

    `book` has each node's two TLS addresses, and `addresses` its plain one. `down` holds the accounts of
    dead nodes, and single addresses that are dead.

    Each request goes to the `hooks` in turn, until one gives a Fault. A hook may block.
    """

    def __init__(self, ledger: HederaState) -> None:
        self.addresses: dict[str, str] = {}
        self.book: dict[str, ListedNode] = {}
        self.requests: list[NodeRequest] = []
        self.hooks: list[Hook] = []
        self.down: set[str] = set()
        self.receipt_seconds: float = RECEIPT_SECONDS
        self._ledger = ledger
        self._accepted: dict[str, TransactionRecord | None] = {}
        self._lock = threading.Lock()
        self._stopped = threading.Event()

    def inject(self, fault: Fault | Hook, kind: str | None = None, times: float = 1) -> None:
        """Apply to the next `times` requests of this kind. With no kind, to transactions but not receipts."""
        if kind and kind not in METHODS:
            raise DevnetError(f"{kind} is none of {', '.join(METHODS)}.")

        def hook(request: NodeRequest) -> Fault | None:
            nonlocal times
            with self._lock:
                if times < 1 or (request.kind != kind if kind else request.kind == "receipt"):
                    return None
                times -= 1
            return fault if isinstance(fault, Fault) else fault(request)

        self.hooks.append(hook)

    @contextmanager
    def paused(self, kind: str | None = None, *, accepted: bool = True) -> Iterator[Pause]:
        """Hold the next such request until the block ends. It is then lost, or if `accepted` its reply is."""
        pause = Pause()

        def before(_request: NodeRequest) -> Fault:
            pause.hold()
            return DOWN

        self.inject(Fault(then=pause.hold, reply_lost=True) if accepted else before, kind)
        hook = self.hooks[-1]
        try:
            yield pause
        finally:
            with suppress(ValueError):
                self.hooks.remove(hook)
            pause.released.set()

    @contextmanager
    def serving(self) -> Iterator[None]:
        servers = []
        try:
            for node in NODE_IDS:
                threads, certificate = ThreadPoolExecutor(32), new_certificate(node)
                credentials = grpc.ssl_server_credentials([(certificate.key, certificate.pem)])
                addresses = []
                for is_tls in (False, True, True):
                    server = grpc.server(threads, options=[("grpc.so_reuseport", 0)])
                    free = "127.0.0.1:0"
                    port = (
                        server.add_secure_port(free, credentials)
                        if is_tls
                        else server.add_insecure_port(free)
                    )
                    addresses.append(f"127.0.0.1:{port}")
                    for kind, path in METHODS.items():
                        _, service, method = path.split("/")
                        answer = partial(self._answer, node, addresses[-1], kind)
                        handler: Any = grpc.unary_unary_rpc_method_handler(answer)
                        server.add_generic_rpc_handlers(
                            [grpc.method_handlers_generic_handler(service, {method: handler})]
                        )
                    server.start()
                    servers.append(server)
                self.addresses[node] = addresses[0]
                self.book[node] = ListedNode(tuple(addresses[1:]), certificate.hash)
            yield
        finally:
            self._stopped.set()
            for server in servers:
                server.stop(None)

    def _answer(
        self, node: str, address: str, kind: str, wire: bytes, context: grpc.ServicerContext
    ) -> bytes:
        if kind == "receipt":
            query = query_pb2.Query.FromString(wire).transactionGetReceipt
            transaction_id = transactions.id_text(query.transactionID)
            fault = self._fault(NodeRequest(node, kind, transaction_id, None, address), context)
            reply = self._receipt(transaction_id, fault)
        else:
            fault, status = Fault(), "OK"
            try:
                submission = transactions.parse(wire)
                transaction_id = transactions.id_text(submission.body.transactionID)
                fault = self._fault(
                    NodeRequest(node, kind, transaction_id, submission.body, address), context
                )
                require(submission.kind == kind, "INVALID_TRANSACTION_BODY")
                self._submit(node, transaction_id, submission, fault)
            except HederaRefusal as refusal:
                status = refusal.status
            reply = transaction_response_pb2.TransactionResponse(nodeTransactionPrecheckCode=status)
        if fault.then:
            fault.then()
        if fault.reply_lost:
            context.abort(grpc.StatusCode.UNAVAILABLE, "Connection reset")
        return bytes(reply.SerializeToString())

    def _fault(self, request: NodeRequest, context: grpc.ServicerContext) -> Fault:
        self.requests.append(request)
        faults = (hook(request) for hook in list(self.hooks))
        fault = DOWN if {request.node, request.address} & self.down else next(filter(None, faults), Fault())
        if fault.unavailable:
            context.abort(grpc.StatusCode.UNAVAILABLE, "The node is down")
        return fault

    def _submit(
        self, node: str, key: str, submission: transactions.ReceivedTransaction, fault: Fault
    ) -> None:
        if fault.status:
            raise HederaRefusal(fault.status)
        transactions.check_envelope(submission.body, node)
        with self._lock:
            require(key not in self._accepted, "DUPLICATE_TRANSACTION")
            transactions.check_payer(self._ledger, submission)
            if fault.dropped:
                return
            self._accepted[key] = None

        def settle() -> None:
            if not self._stopped.wait(fault.delay_seconds):
                self._accepted[key] = transactions.reach_consensus(
                    self._ledger, submission, node, fault.throttled
                )

        if fault.delay_seconds:
            threading.Thread(target=settle, daemon=True).start()
        else:
            settle()

    def _receipt(self, key: str, fault: Fault) -> Any:
        reply = response_pb2.Response()
        answer, record = reply.transactionGetReceipt, self._accepted.get(key)
        forgotten = record and time.time_ns() - record.block.at > self.receipt_seconds * SECOND
        status = fault.status or ("RECEIPT_NOT_FOUND" if forgotten or key not in self._accepted else "OK")
        answer.header.nodeTransactionPrecheckCode = ResponseCodeEnum.Value(status)
        if status == "OK":
            answer.receipt.status = ResponseCodeEnum.Value(record.status if record else "UNKNOWN")
            for rate in (answer.receipt.exchangeRate.currentRate, answer.receipt.exchangeRate.nextRate):
                rate.hbarEquiv, rate.centEquiv = RATE_HBARS, round(RATE_HBARS * self._ledger.cents_per_hbar)
            if record and record.call and record.contract:
                answer.receipt.contractID.contractNum = number(record.contract)
        return reply
