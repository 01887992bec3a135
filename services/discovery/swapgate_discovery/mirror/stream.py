"""One WatchPools stream.

Nothing is queued for a reader but the answers to its own requests, and the latest swaps if it asks for
them. Each reply is the difference between what the stream last sent and the mirror's state now, so a
slow reader skips blocks.
"""

import asyncio
import time
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator, Coroutine, Sequence
from typing import Any

import structlog

from swapgate.core.addresses import NATIVE, Address, parse_address
from swapgate.core.errors import Code, SwapgateError
from swapgate.core.text import quoted
from swapgate.core.tokens import Token
from swapgate.nodes.concurrency import all_of
from swapgate.nodes.evm_records import Header
from swapgate.protocols.pools import NO_HOOKS, Concentrated, Pool, PoolState
from swapgate.runtime.messages import token_message
from swapgate.runtime.pool_messages import pool_update
from swapgate.v1.mirror_pb2 import (
    PoolUpdate,
    ReadPair,
    TokenPair,
    WatchPoolsRequest,
    WatchPoolsResponse,
    Widen,
)
from swapgate_discovery.mirror.demand import Mirror
from swapgate_discovery.mirror.flow import SwapVolume
from swapgate_discovery.pools.pairs import Pair, beside_bases, pair_of, route_pairs, with_bases
from swapgate_discovery.pools.reading import has_price
from swapgate_discovery.tokens.directory import TokenDirectory

log = structlog.get_logger()

MAX_WATCHED_PAIRS = 1000
_MAX_UNANSWERED = 64
_MAX_UNSENT_FLOWS = 4096
_MAX_LEARNED = 128
_MAX_HELD_MIDDLES = 12
"""Of one pair. Anyone can give a token new partners, and the pairs to read grow with their square."""

_Loaded = tuple[Pair, Sequence[Token]]


class PoolStream:
    """One caller's WatchPools stream: the pairs that it holds, and what it has been sent."""

    def __init__(self, mirror: Mirror, directory: TokenDirectory) -> None:
        self._mirror = mirror
        self._directory = directory
        self._woken = asyncio.Event()
        self._room = asyncio.Semaphore(_MAX_UNANSWERED)
        self._tasks: set[asyncio.Task[None]] = set()
        self._answers: deque[tuple[WatchPoolsResponse, _Loaded | None]] = deque()
        self._shown: dict[Pair, Sequence[Token]] = {}  # the held pairs whose request has been answered
        self._middles: dict[Pair, dict[Address, Token]] = {}
        self._sent: dict[str, PoolState] = {}
        self.held: dict[Pair, frozenset[Pair]] = {}
        self.watched: set[Pair] = set()
        self.flows: deque[SwapVolume] | None = None

    def wake(self) -> None:
        self._woken.set()

    async def replies(
        self, first: WatchPoolsRequest, rest: AsyncIterator[WatchPoolsRequest]
    ) -> AsyncGenerator[WatchPoolsResponse, None]:
        """Runs until the caller hangs up, or has sent its last request and holds nothing."""
        self.flows = deque(maxlen=_MAX_UNSENT_FLOWS) if first.order_flow else None
        self._mirror.watchers.add(self)
        reader = asyncio.create_task(self._read(first, rest))
        reader.add_done_callback(lambda _: self.wake())
        try:
            while not reader.done() or self._tasks or self._answers or self.held:
                await self._woken.wait()
                self._woken.clear()
                if reader.done():
                    reader.result()  # raises for an oversized request
                if not self._answers and self._shown:
                    yield self._complete(WatchPoolsResponse())
                while self._answers:
                    yield self._complete(*self._answers.popleft())
                    self._room.release()
        finally:
            for task in (reader, *self._tasks):
                task.cancel()
            self._mirror.watchers.remove(self)
            self._mirror.watchers_changed()

    async def _read(self, request: WatchPoolsRequest | None, rest: AsyncIterator[WatchPoolsRequest]) -> None:
        while request is not None:
            await self._room.acquire()
            # Tasks start in order, and each changes `held` before its first wait.
            task = asyncio.create_task(self._answer(request))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
            task.add_done_callback(lambda _: None if self._tasks or self.held else self.wake())
            request = await anext(rest, None)

    async def _answer(self, request: WatchPoolsRequest) -> None:
        answer, loaded = WatchPoolsResponse(id=request.id), None
        try:
            loaded = await self._carry_out(request, answer)
        except SwapgateError as error:
            answer.error_code, answer.error_message = error.code.name, error.message
        except Exception:
            log.exception("stream request failed", chain=self._mirror.chain.name)
            answer.error_code = Code.INTERNAL.name
            answer.error_message = "Swapgate met a fault of its own. Discovery's log has more."
        self._answers.append((answer, loaded))
        self.wake()

    async def _carry_out(self, request: WatchPoolsRequest, answer: WatchPoolsResponse) -> _Loaded | None:
        match request.WhichOneof("action"):
            case "watch":
                return await self._hold(self._pair(request.watch), answer, None)
            case "read":
                return await self._hold(self._pair(request.read.pair), answer, request.read)
            case "search":
                await self._search(self._pair(request.search.pair), answer, wait=request.search.wait)
            case "learn":
                await self._mirror.learn(map(_named_pool, request.learn.pools[:_MAX_LEARNED]))
            case "drop":
                self._drop(self._pair(request.drop))
            case "widen":
                await self._widen(request.widen)
            case "catch_up":
                await self._mirror.catch_up(request.catch_up)
            case _:
                raise SwapgateError(
                    Code.INVALID_ARGUMENT, "Set one of watch, read, search, learn, drop, widen and catch_up."
                )
        return None

    def _pair(self, tokens: TokenPair) -> Pair:
        a, b = parse_address(tokens.token_a, "token_a"), parse_address(tokens.token_b, "token_b")
        return pair_of(self._mirror.chain, a, b)

    async def _hold(self, pair: Pair, answer: WatchPoolsResponse, read: ReadPair | None) -> _Loaded:
        """With no `read`, the pair is watched."""
        chain = self._mirror.chain
        if pair not in self.held and len(self.held) >= MAX_WATCHED_PAIRS:
            message = f"A stream may hold {MAX_WATCHED_PAIRS} pairs. Drop one first."
            raise SwapgateError(Code.INVALID_ARGUMENT, message)
        self.held.setdefault(pair, route_pairs(chain, pair))
        if read is None:
            self.watched.add(pair)
        self._mirror.watchers_changed()
        terms = read or ReadPair()
        try:
            await self._hold_middles(pair)
            middles = [*self._middles.get(pair, ())]
            work: list[Coroutine[Any, Any, Any]] = [
                self._mirror.load(pair, middles, terms.least_block, newest=terms.newest)
            ]
            work += [self._directory.token(address) for address in (NATIVE, *with_bases(chain, pair))]
            hooks, *tokens = await all_of(*work)
        except Exception:
            if pair not in self._shown:
                self._drop(pair)
            raise
        answer.skipped_hooks.extend(hooks)
        answer.middle_tokens.extend(middles)
        return pair, tokens

    async def _hold_middles(self, pair: Pair) -> bool:
        """Add the middle tokens that are new to a held pair, and say whether there were any."""
        found = [t for t in await self._mirror.middles_of(pair) if t not in self._middles.get(pair, ())]
        tokens = [*filter(None, await all_of(*map(self._token_if_any, found)))] if found else []
        tokens = tokens[: _MAX_HELD_MIDDLES - len(self._middles.get(pair, ()))]
        if not tokens or pair not in self.held:
            return False
        middles = self._middles.setdefault(pair, {})
        middles.update((token.address, token) for token in tokens)
        self.held[pair] = route_pairs(self._mirror.chain, (*pair, *middles))
        return True

    async def _token_if_any(self, address: Address) -> Token | None:
        try:
            return await self._directory.token(address)
        except SwapgateError as error:
            if error.code is not Code.TOKEN_NOT_FOUND:
                raise
            return None

    async def _search(self, pair: Pair, answer: WatchPoolsResponse, *, wait: bool) -> None:
        if pair not in self.held:
            raise SwapgateError(Code.INVALID_ARGUMENT, "Read or watch a pair before you search for it.")
        mirror = self._mirror
        answer.skipped_hooks.extend(await mirror.search(pair, wait=wait))
        for token in beside_bases(mirror.chain, pair):
            if not await mirror.is_searched(token):
                answer.partly_searched.append(token)
        if await self._hold_middles(pair):
            await mirror.load(pair, [*self._middles[pair]])
        answer.middle_tokens.extend(self._middles.get(pair, ()))

    def _drop(self, pair: Pair) -> None:
        self.held.pop(pair, None)
        self.watched.discard(pair)
        self._shown.pop(pair, None)
        self._middles.pop(pair, None)
        self._mirror.watchers_changed()

    async def _widen(self, widen: Widen) -> None:
        pool_id = widen.pool_id.lower()
        if not isinstance(self._sent.get(pool_id), Concentrated):
            raise SwapgateError(
                Code.INVALID_ARGUMENT, f"{quoted(pool_id)} is no V3 or V4 pool of this stream."
            )
        await self._mirror.widen(pool_id, widen.downwards)

    def _complete(self, reply: WatchPoolsResponse, loaded: _Loaded | None = None) -> WatchPoolsResponse:
        """Add the state. A reply with an error carries none, and one without says that it is fresh."""
        snapshot, stale = self._mirror.snapshot, self._mirror.stale
        if loaded and loaded[0] in self.held:
            self._shown[loaded[0]] = loaded[1]
        if stale and self.held and not reply.error_code:
            reply.error_code, reply.error_message = stale.code.name, stale.message
        if reply.error_code:
            return reply
        states: dict[str, PoolState] = {}
        if snapshot:
            head = snapshot.head
            reply.block_number, reply.block_timestamp = head.number, head.timestamp
            reply.block_hash = head.hash if isinstance(head, Header) else ""
            reply.refresh_seconds = self._mirror.refresh_seconds
            reply.checked_seconds_ago = time.monotonic() - self._mirror.checked_at
            reply.gas_price, reply.data_fee_per_byte = self._mirror.fees_at(head)
            pairs = {pair for shown in self._shown for pair in self.held[shown]}
            states = {i: state for i, state in snapshot.only(pairs).states.items() if has_price(state)}
            if loaded:
                own = self.held.get(loaded[0], ())
                reply.unread_pools.extend(sorted({i for pair in own for i in snapshot.unread.get(pair, ())}))
        sent, self._sent = self._sent, states
        reply.pools.extend(pool_update(s, sent.get(i)) for i, s in states.items() if s is not sent.get(i))
        reply.removed.extend(sent.keys() - states.keys())
        while self.flows:
            if (flow := self.flows.popleft()).pool_id in states:
                reply.flows.add(pool_id=flow.pool_id, bought=float(flow.bought), sold=float(flow.sold))
        new = [states[i].pool for i in states.keys() - sent.keys()]
        self._name_tokens(reply, new, loaded[1] if loaded else ())
        return reply

    def _name_tokens(self, reply: WatchPoolsResponse, pools: Sequence[Pool], also: Sequence[Token]) -> None:
        if addresses := {token.address for token in also}.union(*((p.token0, p.token1) for p in pools)):
            tokens = {token.address: token for some in (also, *self._shown.values()) for token in some}
            for middles in self._middles.values():
                tokens.update(middles)
            for address in sorted(addresses):
                reply.tokens.append(token_message(tokens[address]))
                reply.tokens[-1].address = address


def _named_pool(named: PoolUpdate) -> Pool:
    """For `verified`, which tells V2 from V3 by the id."""
    tokens = parse_address(named.token0, "token0"), parse_address(named.token1, "token1")
    hooks = parse_address(named.hooks, "hooks") if named.hooks else NO_HOOKS
    return Pool(
        named.id.lower(), 4 if named.version == 4 else 3, *tokens, named.fee, named.tick_spacing, hooks
    )
