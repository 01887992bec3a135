"""The mirror node's REST API. It answers from the newest block that it has, which may be an old one."""

import math
import re
import time
from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import Any, Literal
from urllib.parse import urlencode

from swapgate.protocols.abi import Function, to_hex
from swapgate_devnet.hedera import mirror_views as views
from swapgate_devnet.hedera.consensus import RATE_HBARS, ListedNode
from swapgate_devnet.hedera.entities import (
    QUOTER,
    ROUTER,
    V1_ROUTER,
    Account,
    SimulatedToken,
    long_zero,
    number,
    padded_id,
)
from swapgate_devnet.hedera.history import SECOND, Block, TransactionRecord, timestamp
from swapgate_devnet.hedera.ledger import RULES, SERVICE, HederaState
from swapgate_devnet.hedera.mirror_calls import CallFilter, MirrorError, contract_call
from swapgate_devnet.hedera.mirror_search import COMPARISONS, matching_logs, matching_slots
from swapgate_devnet.hedera.mirror_views import Json
from swapgate_devnet.web import Reply, WebRequest, WebService

MAX_PAGE = 100

_SUPPLY = Function("supply(address)", "uint256")
_HOUR = 3600
_LOG_PARAMETERS = "index timestamp topic0 topic1 topic2 topic3"
_CALL_PATH = "/api/v1/contracts/call"
_THROTTLES = {
    "requests": "Requests per second rate limit exceeded",
    "gas": "Gas per second rate limit exceeded.",
}

# Each path, the method that answers it, and its parameters beside `limit` and `order`.
_ROUTES = (
    ("GET /accounts/([^/]+)", "account", "transactions"),
    ("GET /accounts/([^/]+)/tokens", "holdings", "token.id"),
    ("GET /accounts/([^/]+)/allowances/tokens", "allowances", "spender.id token.id"),
    ("GET /tokens", "tokens", "token.id name"),
    ("GET /tokens/([^/]+)", "token", ""),
    ("POST /contracts/call", "call", ""),
    ("GET /contracts/results/logs", "logs", f"{_LOG_PARAMETERS} transaction.hash"),
    ("GET /contracts/([^/]+)/results/logs", "logs", _LOG_PARAMETERS),
    ("GET /contracts/([^/]+)/state", "state", "slot timestamp"),
    ("GET /contracts/results/([^/]+)", "result", ""),
    ("GET /contracts/results/([^/]+)/actions", "actions", "index"),
    ("GET /contracts/([^/]+)", "contract", ""),
    ("GET /transactions", "transactions", "account.id timestamp transactiontype result"),
    ("GET /transactions/([^/]+)", "transaction", "nonce scheduled"),
    ("GET /blocks", "blocks", "block.number timestamp"),
    ("GET /blocks/([0-9]+)", "block", ""),
    ("GET /network/exchangerate", "exchange_rate", ""),
    ("GET /network/fees", "fees", ""),
    ("GET /network/nodes", "nodes", "node.id"),
)


class MirrorNodeStandIn(WebService):
    """The simulator's mirror node. Lower `max_page` to make short lists come in pages.

    `filters` are its operator's rules, by which it rejects calls. As on mainnet, the quoter's are rejected.
    """

    def __init__(self, ledger: HederaState, nodes: dict[str, ListedNode]) -> None:
        super().__init__()
        self.max_page = MAX_PAGE
        self.filters: list[CallFilter] = []
        self._ledger = ledger
        self._nodes = nodes
        self.recover()

    def recover(self) -> None:
        super().recover()
        self.filters = []
        self.reject_quoter()

    def reject(self, *, to: str = "", sender: str = "", data: str = "") -> None:
        """Reject the calls that have all this hex in those fields. With none, reject every call."""
        self.filters.append(CallFilter(to, sender, data))

    def reject_quoter(self) -> None:
        self.reject(to=long_zero(QUOTER))

    def reject_routers(self) -> None:
        self.reject(to=long_zero(ROUTER))
        self.reject(to=long_zero(V1_ROUTER))

    def throttle(self, limit: Literal["requests", "gas"] = "requests", times: float = math.inf) -> None:
        """Answer the next calls as a mirror node that is over this limit."""
        message = {"message": "Too Many Requests", "detail": _THROTTLES[limit], "data": ""}
        self.reply_with(lambda: Reply(429, {"_status": {"messages": [message]}}), times, _CALL_PATH)

    def outage(self, seconds: float, path: str = _CALL_PATH) -> None:
        """A spell of 503 from now on, for the requests whose path holds `path`."""
        end, reply = time.monotonic() + seconds, self.error(503, "Service Unavailable")
        self.hooks.append(lambda request: reply if path in request.path and time.monotonic() < end else None)

    @property
    def lag(self) -> float:
        """Seconds behind consensus. With `math.inf` it stands still, and with 0 it catches up at once."""
        return self._ledger.history.lag

    @lag.setter
    def lag(self, seconds: float) -> None:
        self._ledger.history.lag = seconds

    def error(self, status: int, message: str) -> Reply:
        return Reply(status, {"_status": {"messages": [{"message": message}]}})

    def answer(self, request: WebRequest) -> Reply:
        for pattern, name, parameters in _ROUTES:
            if found := re.fullmatch(pattern.replace(" ", " /api/v1"), f"{request.method} {request.path}"):
                if unknown := set(request.query) - {"limit", "order", *parameters.split()}:
                    return self.error(400, f"Unknown query parameter: {min(unknown)}")
                query = _Query(self._ledger, self._nodes, request, self.max_page, tuple(self.filters))
                try:
                    return Reply(200, getattr(query, name)(*found.groups()))
                except MirrorError as rejected:
                    return Reply(rejected.status, {"_status": {"messages": rejected.messages}})
        return self.error(404, "Not found")


class _Query:
    """One request to the mirror node, with a method for each of its paths."""

    def __init__(
        self,
        ledger: HederaState,
        nodes: dict[str, ListedNode],
        request: WebRequest,
        max_page: int,
        filters: tuple[CallFilter, ...],
    ) -> None:
        self._ledger, self._nodes, self._request, self._max_page = ledger, nodes, request, max_page
        self._filters = filters
        self._head: Block = ledger.history.mirrored()
        self._at = self._head.evm_block

    def account(self, name: str) -> Json:
        owner = self._account(name)
        tinybars, holdings = (
            self._ledger.tinybars(owner.address, self._at),
            self._ledger.holdings(owner, self._at),
        )
        rows = [] if self._request.parameter("transactions") == "false" else self._transactions(owner.id)
        recent = self._page("transactions", rows, "timestamp", "consensus_timestamp", "desc")
        return views.account(owner, tinybars, holdings, self._head) | recent

    def holdings(self, name: str) -> Json:
        held = self._ledger.holdings(self._account(name), self._at)
        rows = [views.holding(each, self._token(each.token)) for each in held]
        return self._page("tokens", rows, "token.id", "token_id")

    def allowances(self, name: str) -> Json:
        owner = self._account(name)
        granted = sorted(self._ledger.allowances(owner, self._at))
        rows = [views.allowance(self._ledger, owner, row) for row in granted if row.amount]
        spenders = self._request.query.get("spender.id", [])
        if "token.id" in self._request.query and not spenders:
            raise MirrorError(400, "Invalid parameter: token.id. It needs spender.id")
        # A later page starts within one spender's tokens, and has all those of the spenders after it.
        bounds = [_ordinal(each.partition(":")[2]) for each in spenders if each[:4] in ("gte:", "lte:")]
        rows = [
            row
            for row in rows
            if self._passes("spender.id", row["spender"])
            and (
                self._passes("token.id", row["token_id"]) or (bounds and number(row["spender"]) not in bounds)
            )
        ]
        page, more = self._cut(rows, lambda row: (number(row["spender"]), number(row["token_id"])), "asc")
        link = more and self._link(
            {"spender.id": f"{more}e:{page[-1]['spender']}", "token.id": f"{more}:{page[-1]['token_id']}"}
        )
        return {"allowances": page, "links": {"next": link}}

    def tokens(self) -> Json:
        part = self._request.parameter("name").lower()
        found = [token for token in list(self._ledger.tokens.values()) if part in token.name.lower()]
        return self._page("tokens", map(views.token_summary, found), "token.id", "token_id")

    def token(self, name: str) -> Json:
        token = self._token(name)
        supply = self._ledger.read(_SUPPLY.read(SERVICE, token.address), self._at)
        return views.token_details(
            token, supply, self._ledger.read(RULES.read(SERVICE, token.address), self._at)[0]
        )

    def call(self) -> Json:
        return contract_call(self._ledger, self._request, self._head, self._filters)

    def contract(self, name: str) -> Json:
        if (found := self._account(name)).key_type:
            raise MirrorError(404, "Not found")
        return views.contract(found) | {
            "runtime_bytecode": self._ledger.rpc("eth_getCode", found.address, "latest")
        }

    def logs(self, name: str | None = None) -> Json:
        address = name and self._emitter(name)
        shown = (log for log in list(self._ledger.history.logs) if log.block <= self._head.number)
        found = matching_logs((log for log in shown if address in (None, log.address)), self._request.query)
        page, more = self._cut(found, lambda log: (log.at, log.index), "desc")
        link = None
        if more:
            cursor = {"timestamp": f"{more}e:{timestamp(page[-1].at)}", "index": f"{more}:{page[-1].index}"}
            if any(each[:2] not in ("gt", "lt") for each in self._request.query.get("timestamp", ())):
                del cursor["timestamp"]  # one moment was asked for
            link = self._link(cursor)
        return {"logs": [views.log(self._ledger, log) for log in page], "links": {"next": link}}

    def state(self, name: str) -> Json:
        contract = self._account(name)
        block, slots = matching_slots(self._ledger, contract.address, self._request.query, self._head)
        page, more = self._cut(slots, lambda row: row[0], "asc")
        link = more and self._link({"slot": f"{more}:0x{page[-1][0]:064x}"})
        return {"state": [views.slot(contract, block, *row) for row in page], "links": {"next": link}}

    def result(self, name: str) -> Json:
        return views.contract_result(self._ledger, self._record(name, "contractCall"))

    def actions(self, name: str) -> Json:
        record = self._record(name, "contractCall")
        frames = enumerate(record.call.walk() if record.call else ())
        rows = [views.action(self._ledger, record, index, *frame) for index, frame in frames]
        return self._page("actions", rows, "index", "index")

    def transactions(self) -> Json:
        owner, kind, result = (
            self._request.parameter(p) for p in ("account.id", "transactiontype", "result")
        )
        rows = [
            row
            for row in self._transactions(owner.removeprefix("eq:"))
            if kind.upper() in ("", row["name"])
            and result in ("", "success" if row["result"] == "SUCCESS" else "fail")
        ]
        return self._page("transactions", rows, "timestamp", "consensus_timestamp", "desc")

    def transaction(self, name: str) -> Json:
        rows = views.transactions(self._ledger, self._record(name))
        return {"transactions": [row for row in rows if self._passes("nonce", row["nonce"])]}

    def blocks(self) -> Json:
        known = [
            block
            for block in self._ledger.history.blocks[: self._head.number]
            if self._passes("block.number", block.number) and self._passes("timestamp", timestamp(block.at))
        ]
        page, more = self._cut(known, lambda block: block.number, "desc")
        link = more and self._link({"block.number": f"{more}:{page[-1].number}"})
        return {"blocks": [views.block(block, self._records()) for block in page], "links": {"next": link}}

    def block(self, name: str) -> Json:
        if not 1 <= int(name) <= self._head.number:
            raise MirrorError(404, "Not found")
        return views.block(self._ledger.history.blocks[int(name) - 1], self._records())

    def exchange_rate(self) -> Json:
        hour = self._head.at // SECOND // _HOUR * _HOUR
        rate = {
            "cent_equivalent": round(RATE_HBARS * self._ledger.cents_per_hbar),
            "hbar_equivalent": RATE_HBARS,
        }
        return {
            "current_rate": rate | {"expiration_time": hour + _HOUR},
            "next_rate": rate | {"expiration_time": hour + 2 * _HOUR},
            "timestamp": timestamp(hour * SECOND),
        }

    def fees(self) -> Json:
        kinds = ("ContractCall", "ContractCreate", "EthereumTransaction")
        fees = [{"gas": self._ledger.gas_price, "transaction_type": kind} for kind in kinds]
        return {"fees": fees, "timestamp": timestamp(self._head.at)}

    def nodes(self) -> Json:
        rows = [views.node(index, *node) for index, node in enumerate(self._nodes.items())]
        return self._page("nodes", rows, "node.id", "node_id")

    def _account(self, name: str) -> Account:
        found = self._ledger.find_account(_entity(name))
        if not found or found.created_in > self._at:
            raise MirrorError(404, "Not found")
        return found

    def _emitter(self, name: str) -> str:
        """An id that is no contract has no logs. Only an alias must be known."""
        name = _entity(name)
        if name.startswith("0x") and not padded_id(name):
            return self._account(name).address
        found = self._ledger.find_account(name)
        return found.address if found else name.lower() if name.startswith("0x") else long_zero(name)

    def _token(self, name: str) -> SimulatedToken:
        name = _entity(name)
        if found := self._ledger.token_with_id(padded_id(name) if name.startswith("0x") else name):
            return found
        raise MirrorError(404, "Not found")

    def _records(self) -> list[TransactionRecord]:
        return [record for record in self._ledger.history.records if record.block.number <= self._head.number]

    def _record(self, name: str, kind: str | None = None) -> TransactionRecord:
        if parts := re.fullmatch(r"(\d+\.\d+\.\d+)-(\d{1,19})-(\d{1,9})", name):
            name = f"{parts[1]}-{int(parts[2])}-{int(parts[3]):09d}"
        elif re.fullmatch("(0x)?[0-9a-fA-F]{64}([0-9a-fA-F]{32})?", name):
            name = "0x" + name.lower().removeprefix("0x")[:64]
        else:
            raise MirrorError(400, "Invalid Transaction id. Use shard.realm.num-seconds-nanoseconds")
        for record in self._records():
            if name in (views.url_id(record), to_hex(record.hash[:32])) and kind in (None, record.kind):
                return record
        raise MirrorError(404, "Not found")

    def _transactions(self, owner: str) -> list[Json]:
        rows = [row for record in self._records() for row in views.transactions(self._ledger, record)]
        return [
            row
            for row in rows
            if not owner or any(leg["account"] == owner for leg in row["transfers"] + row["token_transfers"])
        ]

    def _passes(self, parameter: str, value: object) -> bool:
        for condition in self._request.query.get(parameter, ()):
            name, _, bound = condition.rpartition(":")
            if (name or "eq") not in COMPARISONS or not re.fullmatch(r"(0\.0\.)?\d+|\d+\.\d+", bound):
                raise MirrorError(400, f"Invalid parameter: {parameter}")
            if not COMPARISONS[name or "eq"](_ordinal(value), _ordinal(bound)):
                return False
        return True

    def _page(self, name: str, rows: Iterable[Json], parameter: str, field: str, order: str = "asc") -> Json:
        chosen = [row for row in rows if self._passes(parameter, row[field])]
        page, more = self._cut(chosen, lambda row: _ordinal(row[field]), order)
        return {name: page, "links": {"next": more and self._link({parameter: f"{more}:{page[-1][field]}"})}}

    def _cut(self, rows: list[Any], key: Callable[[Any], Any], order: str) -> tuple[list[Any], str | None]:
        """One page, and if there may be more, the comparison that leads to it. A full page has a next."""
        limit, order = self._request.parameter("limit", "25"), self._request.parameter("order", order).lower()
        if not re.fullmatch("[1-9][0-9]*", limit) or order not in ("asc", "desc"):
            raise MirrorError(400, "Invalid parameter: limit or order")
        size = min(int(limit), self._max_page)
        page = sorted(rows, key=key, reverse=order == "desc")[:size]
        return page, None if len(page) < size else "lt" if order == "desc" else "gt"

    def _link(self, cursor: dict[str, str]) -> str:
        query = dict(self._request.query)
        for name, bound in cursor.items():
            query[name] = [*(old for old in query.get(name, ()) if old[:2] != bound[:2]), bound]
        return f"{self._request.path}?{urlencode(query, doseq=True, safe=':')}"


def _entity(name: str) -> str:
    if re.fullmatch("(0x)?[0-9a-fA-F]{40}", name):
        return "0x" + name.removeprefix("0x")
    if not re.fullmatch(r"(\d{1,10}\.\d{1,10}\.)?\d{1,10}", name):
        raise MirrorError(400, "Invalid parameter: id")
    return name if "." in name else f"0.0.{name}"


def _ordinal(value: object) -> Decimal:
    """An id, a number or a timestamp, as something to compare."""
    return Decimal(str(value).removeprefix("0.0."))
