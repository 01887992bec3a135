"""An EVM node, in the project's own types."""

import asyncio
import math
import re
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Self, TypeVar

from pydantic import SecretStr

from swapgate.core.addresses import Address
from swapgate.core.chains import Chain
from swapgate.core.errors import Code, SwapgateError
from swapgate.nodes.activity import activity
from swapgate.nodes.budget import RequestBudget
from swapgate.nodes.concurrency import all_of
from swapgate.nodes.evm_records import (
    BlockId,
    Header,
    Receipt,
    block_tag,
    call_object,
    quantity,
    read_header,
    read_log,
    read_receipt,
)
from swapgate.nodes.failover import Behind
from swapgate.nodes.jsonrpc import JsonRpc, NodeError
from swapgate.nodes.memo import Memo
from swapgate.nodes.view import BlockTime, ChainView
from swapgate.protocols import multicall, rollups
from swapgate.protocols.abi import Call, Log, Read, from_hex, to_hex
from swapgate.protocols.multicall import Outcomes

T = TypeVar("T")

_MAX_BATCH = 1000
_MIN_BATCH = 8
_BATCHES_AT_ONCE = 16
_SHRUNK_SECONDS = 600
_TIP_SECONDS = 120
_BAD_PARAMETERS = (-32600, -32602)
_NONSENSE = (ValueError, KeyError, IndexError, TypeError, AttributeError)
_TOO_BIG = re.compile(r"gas|too large|too big|size|time.?out|timed out|multicall3: call failed", re.I)


class EvmNode:
    """The client of an EVM chain's nodes.

    Every method raises NodeError or UPSTREAM_UNAVAILABLE, also for a reply that makes no sense. A read of
    the latest state is never from before the floor of `view`, and comes from the best block that any endpoint
    has. Whether that block is fresh enough to trade on is for the caller to ask of `view`.
    """

    def __init__(
        self, chain: Chain, urls: Sequence[SecretStr] = (), budget: RequestBudget | None = None
    ) -> None:
        self.chain = chain
        self.rpc = JsonRpc(
            chain.name, chain.chain_id, urls or chain.rpc_urls, chain.rpc_timeout_seconds, budget
        )
        self.view = ChainView(chain, self.rpc.clock)
        self._head: Header | None = None
        self._batch_size = _MAX_BATCH
        self._shrunk_at = -math.inf
        self._batches = asyncio.Semaphore(_BATCHES_AT_ONCE)
        self._takes_hashes: bool | None = None
        self._tips = Memo[int](seconds=_TIP_SECONDS)

    async def close(self) -> None:
        await self.rpc.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def ask(self, parse: Callable[[Any], T], method: str, *params: Any, sees_stuck: bool = False) -> T:
        """`parse` may raise what `view` raises, to have the request made again."""

        def accept(result: Any) -> T:
            try:
                return parse(result)
            except _NONSENSE:
                message = f"The {self.chain.name} node gave an empty or malformed answer to {method}."
                raise SwapgateError(Code.UPSTREAM_UNAVAILABLE, message) from None

        answer: T = await self.rpc.request(method, *params, accept=accept, sees_stuck=sees_stuck)
        return answer

    async def ask_block(self, parse: Callable[[Any], T], method: str, block: BlockId, *params: Any) -> T:
        """For a method that answers null where a backend lacks the block. One that exists is waited for."""

        def known(found: Any) -> T:
            reached = max(self.view.head.number, self.view.floor)
            if found is None and isinstance(block, int) and block <= reached:
                raise self.view.lagging(f"it lacks block {block}")
            return parse(found)

        return await self.ask(known, method, block_tag(block), *params)

    async def _ask_latest(
        self, parse: Callable[[Any], tuple[T, BlockTime]], method: str, *params: Any, newest: bool
    ) -> tuple[T, BlockTime]:
        """For a request whose answer tells its block. Where none is good, the best that is not too early."""
        answers: list[tuple[T, BlockTime]] = []

        def judged(result: Any) -> BlockTime:
            try:
                answers.append(parse(result))
            except _NONSENSE:  # a node that syncs from the start has no Multicall3 yet
                raise Behind("its answer was empty or malformed") from None
            self.view.judge(answers[-1][1], newest=newest)
            return answers[-1][1]

        async def best_block() -> BlockTime:
            try:
                return await self.ask(judged, method, *params, sees_stuck=True)
            except SwapgateError:
                if not answers:
                    raise
            answers.sort(key=lambda answer: (not self.view.is_from_future(answer[1]), answer[1].number))
            return answers[-1][1]

        block = await activity(self.chain.name).look(best_block(), self.view.most_age)
        if block.number < self.view.floor:
            message = (
                f"The {self.chain.name} node is at block {block.number}, and has not reached block "
                f"{self.view.floor}, with the wallet's last transaction. Try again."
            )
            raise SwapgateError(Code.STALE_MARKET_DATA, message)
        return answers[-1]

    async def header(self, block: BlockId = "latest", *, newest: bool = False) -> Header:
        """With `newest`, it asks again a few times while a later block is due."""

        def with_block(found: Any) -> tuple[Header, Header]:
            return (header := read_header(found)), header

        if block != "latest":
            return await self.ask_block(read_header, "eth_getBlockByNumber", block, False)
        head, _ = await self._ask_latest(with_block, "eth_getBlockByNumber", block, False, newest=newest)
        if not (self._head and head.number < self._head.number <= self.view.head.number):
            self._head = head
        return self._head

    async def tag(self, block: BlockId = "latest") -> str:
        """For a request whose answer does not tell its block. It is a number while a backend may be short.

        Such a request cannot see that its endpoint is stuck, so after a quiet spell a header goes first.
        """
        is_unsafe = block == "latest" and self.view.may_lag_floor
        if block == "latest" and not is_unsafe and self.view.may_be_stuck:
            await self.header()
        return block_tag((await self.header()).number if is_unsafe else block)

    async def call(self, sender: Address, call: Call, block: BlockId = "latest") -> bytes:
        return await self._run(from_hex, "eth_call", call_object(sender, call), block)

    async def estimate_gas(
        self, sender: Address, call: Call, block: BlockId = "latest", fees: tuple[int, int] | None = None
    ) -> int:
        """`fees` are the fee cap and the tip. Without them the call sees a gas price of 0."""
        request = call_object(sender, call)
        if fees:
            request |= {"maxFeePerGas": hex(fees[0]), "maxPriorityFeePerGas": hex(fees[1])}
        return await self._run(quantity, "eth_estimateGas", request, block)

    async def _run(self, parse: Callable[[Any], T], method: str, call: object, block: BlockId) -> T:
        """A revert is believed only of the newest block, since the call may have been made for that one."""
        tag = await self.tag(block)
        try:
            return await self.ask(parse, method, call, tag)
        except NodeError as error:
            if not error.reverted or (newest := hex((await self.header(newest=True)).number)) == tag:
                raise
        return await self.ask(parse, method, call, newest)

    async def read(self, read: Read[T], block: BlockId | Header = "latest", gas: int | None = None) -> T:
        """A header pins the read to that very block, even if another has taken its height."""
        call = {"to": read.to, "data": to_hex(read.data)} | ({"gas": hex(gas)} if gas else {})

        async def at(where: object) -> T:
            return await self.ask(lambda data: read.parse(from_hex(data)), "eth_call", call, where)

        if not isinstance(block, Header):
            return await at(await self.tag(block))
        if self._takes_hashes is False:
            return await at(hex(block.number))
        try:
            answer = await at({"blockHash": block.hash})
        except NodeError as error:
            if self._takes_hashes or error.rpc_code not in _BAD_PARAMETERS or _TOO_BIG.search(error.reason):
                raise
            answer = await at(hex(block.number))
            self._takes_hashes = False  # the node predates EIP-1898
        else:
            self._takes_hashes = True
        return answer

    async def read_many(self, reads: Sequence[Read[Any]], block: BlockId | Header = "latest") -> list[Any]:
        """Answer each read through Multicall3, all at one block, with None for one that fails.

        Batches shrink to what the node's gas and size caps allow.
        """
        if block == "latest" and reads:
            return (await self.read_latest(reads))[0]
        return await self._read_batches(reads, self.batch_size, block)

    async def read_latest(
        self, reads: Sequence[Read[Any]], *, newest: bool = False
    ) -> tuple[list[Any], BlockTime]:
        """The same, with the block. With `newest`, it asks again a few times while a later block is due."""
        first, stamps = reads[: self.batch_size], multicall.block_reads(self.chain)
        while True:
            batch = multicall.outcomes(self.chain.contracts.multicall3, [*stamps, *first])
            call = {"to": batch.to, "data": to_hex(batch.data)}
            try:
                outcomes, block = await self._ask_latest(
                    partial(_stamped, batch, stamps), "eth_call", call, "latest", newest=newest
                )
                break
            except NodeError as error:
                first = first[: self._halved(first, error)]
        rest = self._read_batches(reads[len(first) :], self.batch_size, block.number)
        some, more = await all_of(self._answers(first, outcomes, block.number), rest)
        return some + more, block

    @property
    def batch_size(self) -> int:
        """How many reads the node is believed to take in one call."""
        return self._batch_size if time.monotonic() - self._shrunk_at < _SHRUNK_SECONDS else _MAX_BATCH

    def _halved(self, reads: Sequence[Read[Any]], error: NodeError) -> int:
        """The size to try after this error, which is raised if size cannot be its cause."""
        if len(reads) <= 1 or not (error.reverted or error.ran_out_of_gas or _TOO_BIG.search(error.reason)):
            raise error
        if (half := (len(reads) + 1) // 2) >= _MIN_BATCH:
            self._batch_size, self._shrunk_at = min(self.batch_size, half), time.monotonic()
        return half

    async def _read_batches(
        self, reads: Sequence[Read[Any]], size: int, block: BlockId | Header
    ) -> list[Any]:
        batches = [self._read_batch(reads[i : i + size], block) for i in range(0, len(reads), size)]
        return [answer for answers in await all_of(*batches) for answer in answers]

    async def _read_batch(self, reads: Sequence[Read[Any]], block: BlockId | Header) -> list[Any]:
        try:
            async with self._batches:
                outcomes = await self.read(multicall.outcomes(self.chain.contracts.multicall3, reads), block)
        except NodeError as error:
            return await self._read_batches(reads, self._halved(reads, error), block)
        return await self._answers(reads, outcomes, block)

    async def _answers(
        self, reads: Sequence[Read[Any]], outcomes: Outcomes, block: BlockId | Header
    ) -> list[Any]:
        answers = [multicall.answer(read, *outcome) for read, outcome in zip(reads, outcomes, strict=True)]
        # A call that ran out of the batch's gas looks like a bare revert, so it gets another try.
        starved = [i for i, (succeeded, data) in enumerate(outcomes) if not succeeded and not data]
        if starved and len(reads) > 1:
            again = await self._read_batches([reads[i] for i in starved], (len(starved) + 1) // 2, block)
            for i, answer in zip(starved, again, strict=True):
                answers[i] = answer
        return answers

    async def code(self, address: Address) -> bytes:
        return await self.ask(from_hex, "eth_getCode", address, "latest")

    async def logs(self, query: Mapping[str, Any]) -> list[Log]:
        return await self.ask(lambda logs: [read_log(entry) for entry in logs], "eth_getLogs", query)

    async def block_logs(self, block: int) -> list[Log]:
        """All of one block's logs, from its receipts."""
        return await self.ask_block(
            lambda receipts: [read_log(entry) for each in receipts for entry in each["logs"]],
            "eth_getBlockReceipts",
            block,
        )

    async def nonce(self, wallet: Address, block: BlockId = "latest") -> int:
        return await self.ask(quantity, "eth_getTransactionCount", wallet, await self.tag(block))

    async def priority_fee(self) -> int:
        """The tip to offer: the node's suggestion, but no less than the chain's `min_tip_wei`."""
        try:
            suggested = await self.ask(quantity, "eth_maxPriorityFeePerGas")
        except NodeError:
            price, head = await asyncio.gather(self.ask(quantity, "eth_gasPrice"), self.header())
            suggested = price - head.base_fee
        self._tips.put(None, tip := max(suggested, self.chain.min_tip_wei))
        return tip

    async def recent_priority_fee(self) -> int:
        """The same, as it was read within the last two minutes. That serves for a first offer."""
        return await self._tips.get(None, self.priority_fee)

    async def send(self, raw_transaction: bytes) -> None:
        await self.rpc.request("eth_sendRawTransaction", to_hex(raw_transaction))

    async def receipt(self, tx_hash: str, mined_by: int | None = None) -> Receipt | None:
        """Where it is known to be `mined_by` a young block, backends that lack it are waited for."""

        def known(found: Any) -> Receipt | None:
            if (
                (receipt := read_receipt(found)) is None
                and mined_by is not None
                and self.view.may_lag(mined_by)
            ):
                raise self.view.lagging(f"it lacks a receipt of block {mined_by}")
            return receipt

        return await self.ask(known, "eth_getTransactionReceipt", tx_hash)

    async def cost_of(self, receipt: Receipt) -> int:
        """All that the transaction paid in fees, in wei."""
        cost = receipt.gas_used * receipt.gas_price + receipt.l1_fee
        if self.chain.fee_model == "op-stack":
            _, operator_fee = rollups.op_stack_fee_reads(0, receipt.gas_used)
            cost += (await self.read_many([operator_fee]))[0] or 0
        return cost


def _stamped(batch: Read[Outcomes], stamps: Sequence[Read[int]], data: str) -> tuple[Outcomes, BlockTime]:
    outcomes = batch.parse(from_hex(data))
    told = [multicall.answer(read, *outcome) for read, outcome in zip(stamps, outcomes, strict=False)]
    return outcomes[len(stamps) :], BlockTime(*multicall.block_of(told))
