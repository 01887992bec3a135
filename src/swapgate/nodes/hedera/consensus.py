"""Builds Hedera transactions, attaches their signatures, submits them and asks for their receipts.

It keeps nothing about a transaction: each step works from the bytes of the one before, whichever SDK
made them, so a journal of those bytes is enough after a restart. It never signs, and never changes an id.
"""

import asyncio
import random
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from swapgate.core.errors import Code, SwapgateError
from swapgate.core.hedera import NODE_IS_BUSY, NOT_FINAL, EntityId, Status, TransactionId, require_int64
from swapgate.core.hedera_chains import HederaChain
from swapgate.nodes.hedera.port import (
    Approval,
    ContractCall,
    Envelope,
    HederaSdk,
    Outcome,
    Payload,
    Submission,
    Transfer,
)
from swapgate.nodes.hedera.routes import NodeRoute, NodeRoutes, read_book
from swapgate.nodes.mirror_node import MirrorNode

T = TypeVar("T")

_THREADS = 16
_BOOK_SECONDS = 3600
_REST_SECONDS = 60
_OUTCOMES: dict[int | None, Outcome] = {
    None: Outcome.NO_ANSWER,
    Status.OK: Outcome.ACCEPTED,
    Status.DUPLICATE_TRANSACTION: Outcome.DUPLICATE,
    **dict.fromkeys(NODE_IS_BUSY, Outcome.BUSY),
}


class Consensus:
    """The client of a Hedera network's consensus nodes.

    The SDK loads on first use, and all of its work is done off the event loop.

    `mirror` is asked only for the address book, and only for what the chain's consensus_nodes do not say.
    """

    def __init__(self, chain: HederaChain, mirror: MirrorNode) -> None:
        self.chain = chain
        self._mirror = mirror
        self._threads = ThreadPoolExecutor(_THREADS, thread_name_prefix="hedera")
        self._backend: HederaSdk | None = None
        self._loading = asyncio.Lock()
        self._routes: NodeRoutes | None = None
        self._book_read_at = 0.0
        self._rest_until: dict[EntityId, float] = {}

    async def close(self) -> None:
        if self._backend:
            await self._run(lambda sdk: sdk.close())
        self._threads.shutdown(wait=False, cancel_futures=True)

    async def load(self) -> HederaSdk:
        """Load the SDK now rather than at the first trade. Raises INVALID_CONFIG where it cannot run."""
        async with self._loading:
            if self._backend is None:
                self._backend = await asyncio.wrap_future(self._threads.submit(_load, self.chain))
            return self._backend

    async def routes(self) -> NodeRoutes:
        """An old address book serves while the mirror node is down."""
        if self._routes is None or time.monotonic() - self._book_read_at > _BOOK_SECONDS:
            try:
                self._routes = NodeRoutes(await read_book(self._mirror), self.chain.request_timeout_seconds)
            except SwapgateError:
                if self._routes is None:
                    raise
            self._book_read_at = time.monotonic()
        return self._routes

    async def choose_nodes(self) -> tuple[EntityId, ...]:
        """`nodes_per_transaction` of them at random, with those that failed lately last."""
        nodes = list((await self.routes()).book)
        random.shuffle(nodes)
        return tuple(self._rested_first(nodes)[: self.chain.nodes_per_transaction])

    async def build(
        self,
        payload: Payload,
        transaction_id: TransactionId,
        max_fee: int,
        valid_seconds: int = 120,
        nodes: Sequence[EntityId] = (),
    ) -> tuple[bytes, ...]:
        """One body for each node, all under the one id. `max_fee` is in tinybars."""
        if isinstance(payload, Approval | Transfer):
            require_int64(payload.amount, "The amount")
        elif isinstance(payload, ContractCall):
            require_int64(payload.tinybars, "The amount of HBAR")
        if not (require_int64(max_fee, "The fee") and 15 <= valid_seconds <= 180):
            raise ValueError("a transaction needs a fee, and is valid for 15 to 180 seconds")
        chosen = nodes or await self.choose_nodes()
        envelopes = [Envelope(transaction_id, node, max_fee, valid_seconds) for node in chosen]
        return tuple(await self._run(lambda sdk: sdk.build(payload, envelopes)))

    async def envelope(self, body: bytes) -> Envelope:
        return await self._run(lambda sdk: sdk.envelope(body))

    async def attach(
        self, bodies: Sequence[bytes], public_key: bytes, signatures: Sequence[bytes]
    ) -> tuple[bytes, ...]:
        """Each body with its signature, ready to submit. The key is 32 bytes for ED25519, 33 for ECDSA."""
        if len(public_key) not in (32, 33) or any(len(signature) != 64 for signature in signatures):
            raise ValueError("Hedera takes a raw ED25519 or compressed ECDSA key, and 64-byte signatures")
        pairs = list(zip(bodies, signatures, strict=True))
        return await self._run(lambda sdk: tuple(sdk.attach(body, public_key, sign) for body, sign in pairs))

    async def submit(self, transaction: bytes) -> Submission:
        """One attempt, at the node that the body names. Repeating it is harmless."""
        node = (await self._run(lambda sdk: sdk.envelope(sdk.body(transaction)))).node
        timeout = self.chain.request_timeout_seconds
        status = await self._ask(node, lambda sdk, route: sdk.submit(route, transaction, timeout))
        outcome = _OUTCOMES.get(status, Outcome.REFUSED)
        if outcome is Outcome.BUSY:
            self._rest_until[node] = time.monotonic() + _REST_SECONDS
        return Submission(outcome, node, status)

    async def receipt(self, transaction_id: TransactionId, nodes: Sequence[EntityId] = ()) -> int | None:
        """The status at consensus, from the first of the nodes that answers.

        None proves nothing: it may be pending, or older than the three minutes for which nodes keep receipts.
        """
        for node in self._rested_first(nodes or await self.choose_nodes()):
            if answer := await self._ask_receipt(node, transaction_id):
                precheck, status = answer
                if precheck == Status.OK:
                    return None if status in NOT_FINAL else status
                if precheck == Status.RECEIPT_NOT_FOUND:
                    return None
        return None

    async def verdict(self, transaction_id: TransactionId, nodes: Sequence[EntityId]) -> int | None:
        """Any node's status at consensus, or else RECEIPT_NOT_FOUND where a node itself says so.

        All are asked, since one that took the transaction and lost it goes on answering UNKNOWN.
        """
        asked = await asyncio.gather(*(self._ask_receipt(node, transaction_id) for node in nodes))
        answers = [answer for answer in asked if answer]
        for precheck, status in answers:
            if precheck == Status.OK and status not in NOT_FINAL:
                return status
        denied = any(precheck == Status.RECEIPT_NOT_FOUND for precheck, _ in answers)
        return Status.RECEIPT_NOT_FOUND if denied else None

    async def answers(self, node: EntityId) -> bool:
        """Whether the node can be reached. The question, for a receipt that cannot exist, is free."""
        return await self._ask_receipt(node, TransactionId(node, time.time_ns())) is not None

    async def _ask_receipt(self, node: EntityId, transaction_id: TransactionId) -> tuple[int, int] | None:
        timeout = self.chain.request_timeout_seconds
        return await self._ask(node, lambda sdk, route: sdk.receipt(route, transaction_id, timeout))

    async def _ask(self, node: EntityId, work: Callable[[HederaSdk, NodeRoute], T | None]) -> T | None:
        answer, routes = None, await self.routes()
        if (route := await routes.find(node)) and (
            answer := await self._run(lambda sdk: work(sdk, route))
        ) is None:
            routes.failed(node, route)
        if answer is None:
            self._rest_until[node] = time.monotonic() + _REST_SECONDS
        return answer

    def _rested_first(self, nodes: Sequence[EntityId]) -> list[EntityId]:
        now = time.monotonic()
        return sorted(nodes, key=lambda node: max(self._rest_until.get(node, 0), now))

    async def _run(self, work: Callable[[HederaSdk], T]) -> T:
        return await asyncio.wrap_future(self._threads.submit(work, await self.load()))


def _load(chain: HederaChain) -> HederaSdk:
    if chain.sdk == "hiero":
        from swapgate.nodes.hedera.hiero import Hiero

        return Hiero()
    try:
        from swapgate.nodes.hedera.jvm import Jvm
    except ModuleNotFoundError:
        remedy = "needs hedera-sdk-py. In Swapgate's folder: pip install '.[hedera-jvm]'"
    except Exception:  # pyjnius raises a bare Exception where it finds no Java
        remedy = "could not start Java: install a JDK, 17 or later, and set JAVA_HOME"
    else:
        return Jvm()
    message = f'chains.{chain.name}.sdk = "jvm" {remedy}. The default, "hiero", needs nothing more.'
    raise SwapgateError(Code.INVALID_CONFIG, message)
