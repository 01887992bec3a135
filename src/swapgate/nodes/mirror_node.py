"""A Hedera mirror node, in the project's own types. It runs a few seconds behind consensus."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from copy import copy
from typing import Any, Self, TypeVar

from pydantic import SecretStr

from swapgate.core.addresses import Address
from swapgate.core.errors import Code, SwapgateError
from swapgate.core.hedera import EntityId, TransactionId
from swapgate.core.hedera_chains import HederaChain
from swapgate.nodes import mirror_records as records
from swapgate.nodes.activity import activity
from swapgate.nodes.concurrency import all_of
from swapgate.nodes.failover import Behind
from swapgate.nodes.mirror_http import MirrorEndpoint, MirrorHttp, MirrorRefusal
from swapgate.protocols.abi import Call, MalformedData, Read, from_hex, to_hex

T = TypeVar("T")

_DAY_NS = 86_400 * 10**9
_SLOTS_A_REQUEST = 50  # the URL stays under 4 KB
_HEAD = "/blocks?limit=1&order=desc"
_LAG_PAUSES_SECONDS = (0, 0, 0.1, 0.2, 0.4, 0.8, 1.5, 2)


class MirrorNode:
    """The client of a Hedera network's mirror nodes.

    Every method raises MirrorRefusal (a NodeError) or UPSTREAM_UNAVAILABLE.

    None means that the mirror node has no such thing, or not yet.
    """

    def __init__(self, chain: HederaChain, urls: Sequence[SecretStr] = ()) -> None:
        self.chain = chain
        self.http = MirrorHttp(chain.name, urls or chain.mirror_urls, chain.request_timeout_seconds)
        self._link: MirrorEndpoint | None = None

    async def close(self) -> None:
        await self.http.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def head(self) -> records.Head:
        return await self._look(self._get(_HEAD, records.head))

    async def block_at(self, timestamp: int) -> records.Head | None:
        """The last block that had ended by this Unix time."""
        path = f"{_HEAD}&timestamp=lte:{timestamp}.0"
        return await self._get(path, lambda reply: records.head(reply) if reply["blocks"] else None)

    async def _look(self, head: Awaitable[records.Head]) -> records.Head:
        return await activity(self.chain.name).look(head, self.chain.max_mirror_lag_seconds)

    async def from_head(
        self,
        fault: Callable[[records.Head], str],
        work: Callable[["MirrorNode", records.Head], Awaitable[T]],
    ) -> T:
        """Run `work` on the first link whose own head has no `fault`, with all its reads on that link.

        If one of them fails, all start again on the next. Raises STALE_MARKET_DATA once every link is tried.
        """
        faults: list[str] = []

        async def head_of(link: MirrorEndpoint) -> records.Head:
            return records.head(await link.get(_HEAD))

        async def on(link: MirrorEndpoint) -> T:
            head = await self._look(head_of(link))
            if problem := fault(head):
                faults.append(problem)
                raise Behind(f"it {problem}")
            faults.clear()
            alone = copy(self)
            # With no other link to stray to, a throttled request is better repeated by itself.
            alone._link = link if len(self.http.links) > 1 else None
            result = await work(alone, head)
            link.rest_until = 0
            return result

        try:
            return await self.http.ask(on)
        except SwapgateError as error:
            if not faults or error.code is not Code.UPSTREAM_UNAVAILABLE:
                raise
        message = f"The {self.chain.name} mirror node {faults[-1]}. Try again."
        raise SwapgateError(Code.STALE_MARKET_DATA, message)

    async def exchange_rate(self) -> records.ExchangeRate:
        return await self._get("/network/exchangerate", records.exchange_rate)

    async def gas_price(self) -> int:
        """Tinybars for one gas of a contract call."""

        def parse(reply: Any) -> int:
            return int({fee["transaction_type"]: fee["gas"] for fee in reply["fees"]}["ContractCall"])

        return await self._get("/network/fees", parse)

    async def nodes(self, parse: Callable[[list[records.Row]], T]) -> T:
        """What `parse` makes of the address book's rows."""

        async def work(link: MirrorEndpoint) -> T:
            return parse(await link.pages("/network/nodes?limit=25", "nodes"))

        return await self._ask(work)

    async def account(self, account: EntityId | Address) -> records.Account | None:
        return await self._entity(f"/accounts/{account}?transactions=false", records.account)

    async def holdings(self, account: EntityId | Address) -> list[records.Holding]:
        return await self._list(f"/accounts/{account}/tokens?limit=100", "tokens", records.holding)

    async def holding(self, account: EntityId, token: EntityId) -> records.Holding | None:
        """None where the account has not associated the token."""
        found = await self._list(f"/accounts/{account}/tokens?token.id={token}", "tokens", records.holding)
        return next((each for each in found if each.token_id == token), None)

    async def allowances(self, owner: EntityId | Address) -> list[records.HtsAllowance]:
        path = f"/accounts/{owner}/allowances/tokens?limit=100"
        return await self._list(path, "allowances", records.allowance)

    async def allowance(self, owner: EntityId, token: EntityId, spender: EntityId) -> int:
        """What is left of it."""
        path = f"/accounts/{owner}/allowances/tokens?spender.id={spender}&token.id={token}"
        found = await self._list(path, "allowances", records.allowance)
        return next((each.amount for each in found if (each.token_id, each.spender) == (token, spender)), 0)

    async def token(self, token: EntityId) -> records.TokenInfo | None:
        return await self._entity(f"/tokens/{token}", records.token_info)

    async def contract(self, contract: EntityId | Address) -> records.Contract | None:
        return await self._entity(f"/contracts/{contract}", records.contract)

    async def logs(self, contract: EntityId, from_ns: int = 0) -> list[records.TimedLog]:
        """All of one contract's logs from that time on, oldest first."""
        since = f"&timestamp=gte:{records.timestamp(from_ns)}" if from_ns else ""
        path = f"/contracts/{contract}/results/logs?order=asc&limit=100{since}"
        return await self._list(path, "logs", records.timed_log)

    async def events(self, topics: Sequence[bytes], from_ns: int) -> tuple[list[records.TimedLog], bool]:
        """The first page of all contracts' logs with these first topics, and whether more follow.

        A search by topic needs both bounds, at most a week apart. This one spans a day.
        """
        bounds = records.timestamp(from_ns), records.timestamp(from_ns + _DAY_NS)
        query = "order=asc&limit=100&timestamp=gte:{}&timestamp=lte:{}".format(*bounds)
        query += "".join(f"&topic0={to_hex(topic)}" for topic in topics)

        def parse(reply: Any) -> tuple[list[records.TimedLog], bool]:
            return [*map(records.timed_log, reply["logs"])], bool((reply.get("links") or {}).get("next"))

        return await self._get(f"/contracts/results/logs?{query}", parse)

    async def storage(self, contract: Address, slots: Sequence[int], at_ns: int | None) -> dict[int, int]:
        """These slots at that time, or the latest. A mirror node that has not got so far gives older ones."""
        path = f"/contracts/{contract}/state?limit=100"
        path += "" if at_ns is None else f"&timestamp={records.timestamp(at_ns)}"

        async def some(start: int) -> list[tuple[int, int]]:
            wanted = "".join(f"&slot=0x{slot:064x}" for slot in slots[start : start + _SLOTS_A_REQUEST])
            return await self._list(path + wanted, "state", records.storage_slot)

        pages = await all_of(*map(some, range(0, len(slots), _SLOTS_A_REQUEST)))
        return dict.fromkeys(slots, 0) | {slot: value for page in pages for slot, value in page}

    async def read(self, read: Read[T], block: int | str = "latest", gas: int | None = None) -> T:
        data = await self.call(Call(read.to, read.data), block=block, gas=gas)
        try:
            return read.parse(data)
        except MalformedData:
            message = f"The {self.chain.name} mirror node gave an empty or malformed answer to a call."
            raise SwapgateError(Code.UPSTREAM_UNAVAILABLE, message) from None

    async def read_many(
        self, reads: Sequence[Read[Any]], block: int | str = "latest", gas: int | None = None
    ) -> list[Any]:
        """One request each, with None for a read that ran and failed, or answers nonsense."""

        async def one(read: Read[Any]) -> Any:
            try:
                return read.parse(await self.call(Call(read.to, read.data), block=block, gas=gas))
            except MalformedData:
                return None
            except MirrorRefusal as refusal:
                if refusal.call_failed or "CONTRACT_EXECUTION_EXCEPTION" in refusal.statuses:
                    return None
                raise

        return await all_of(*map(one, reads))

    async def call(
        self, call: Call, sender: Address | None = None, block: int | str = "latest", gas: int | None = None
    ) -> bytes:
        """Simulate a call, whose value is in tinybars. This does not notice a missing allowance.

        Behind one URL some backends lack the newest blocks. STALE_MARKET_DATA means that all tries met one.
        """
        options = {"block": hex(block) if isinstance(block, int) else block} | ({"gas": gas} if gas else {})
        for pause in _LAG_PAUSES_SECONDS:
            await asyncio.sleep(pause)
            try:
                return await self._simulate(call, sender, options, from_hex)
            except MirrorRefusal as refusal:
                if isinstance(block, str) or "unknown block" not in refusal.reason.lower():
                    raise
        name = self.chain.name
        message = f"The {name} mirror node runs no call at its own block {block}. Try again shortly."
        raise SwapgateError(Code.STALE_MARKET_DATA, message)

    async def estimate_gas(self, sender: Address, call: Call) -> int:
        return await self._simulate(call, sender, {"estimate": True}, lambda result: int(result, 16))

    async def transaction(self, transaction_id: TransactionId) -> records.Transaction | None:
        return await self._ask(lambda link: _transaction(link, transaction_id))

    async def sighting(self, transaction_id: TransactionId) -> records.TransactionLookup:
        """One link, its head first. Even so, one URL can be several databases, of which one lags."""

        async def work(link: MirrorEndpoint) -> records.TransactionLookup:
            head = records.head(await link.get(_HEAD))
            return records.TransactionLookup(await _transaction(link, transaction_id), head)

        return await self._ask(work)

    async def contract_result(self, transaction_id: TransactionId) -> records.ContractResult | None:
        return await self._find(f"/contracts/results/{transaction_id.in_url}", records.contract_result)

    async def actions(self, transaction_id: TransactionId) -> list[records.ContractAction]:
        path = f"/contracts/results/{transaction_id.in_url}/actions?limit=100"
        return await self._list(path, "actions", records.action)

    async def erased_reason(self, transaction_id: TransactionId) -> bytes:
        """The revert data of the outermost failed call that has any, for a result that lacks it."""
        failures = [each for each in await self.actions(transaction_id) if each.failed and each.data]
        return min(failures, key=lambda each: each.depth).data if failures else b""

    async def _simulate(
        self, call: Call, sender: Address | None, options: Mapping[str, Any], parse: Callable[[str], T]
    ) -> T:
        given = {"to": call.to, "data": call.data and to_hex(call.data), "from": sender, "value": call.value}
        body = {key: value for key, value in given.items() if value} | dict(options)

        async def work(link: MirrorEndpoint) -> T:
            return parse((await link.post("/contracts/call", body))["result"])

        return await self._ask(work)

    async def _ask(self, work: Callable[[MirrorEndpoint], Awaitable[T]]) -> T:
        return await (work(self._link) if self._link else self.http.ask(work))

    async def _entity(self, path: str, parse: Callable[[Any], T]) -> T | None:
        """A mirror node turns down an id that is too large for anything to have."""
        try:
            return await self._find(path, parse)
        except MirrorRefusal as refusal:
            if refusal.reason.startswith("Invalid parameter"):
                return None
            raise

    async def _get(self, path: str, parse: Callable[[Any], T]) -> T:
        async def work(link: MirrorEndpoint) -> T:
            return parse(await link.get(path))

        return await self._ask(work)

    async def _find(self, path: str, parse: Callable[[Any], T]) -> T | None:
        return await self._get(path, lambda reply: None if reply is None else parse(reply))

    async def _list(self, path: str, key: str, parse: Callable[[Any], T]) -> list[T]:
        async def work(link: MirrorEndpoint) -> list[T]:
            return [parse(row) for row in await link.pages(path, key)]

        return await self._ask(work)


async def _transaction(link: MirrorEndpoint, transaction_id: TransactionId) -> records.Transaction | None:
    reply = await link.get(f"/transactions/{transaction_id.in_url}")
    return None if reply is None else records.transaction(reply["transactions"])
