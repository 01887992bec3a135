"""The orders that the Trading API and the order service have taken. Their status is read from the chain.

An order is taken only with the right reactor, cosigner and signature, a deadline within 24 hours, and a
fill that passes in simulation. A swapper may have five live orders.
"""

import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from swapgate.core.addresses import NATIVE, Address, checksummed
from swapgate.protocols import erc20
from swapgate.protocols.abi import Event, Function, from_hex, to_hex
from swapgate_devnet.accounts import COSIGNER
from swapgate_devnet.contracts import CONTRACTS, ORDER_QUOTER, REACTORS
from swapgate_devnet.devnet import Devnet
from swapgate_devnet.errors import DevnetError
from swapgate_devnet.hosted.orders import SERVICE_NAMES, Order, legs, timing
from swapgate_devnet.hosted.permits import nonce_is_spent
from swapgate_devnet.hosted.schemas import OrdersQuery, Status
from swapgate_devnet.hosted.service import Refused
from swapgate_devnet.hosted.structs import digest, signer_of

MAX_OPEN_ORDERS = 5

_DAY_SECONDS = 86_400
_QUOTE = Function(
    "quote(bytes,bytes)",
    "((address,address,uint256,uint256,address,bytes),(address,uint256,uint256),"
    "(address,uint256,address)[],bytes,bytes32)",
)
_FILL = to_hex(Event("Fill(bytes32,address,address,uint256)").topic)
_NOT_YET = {Function(name).selector for name in ("OrderNotFillable()", "NoExclusiveOverride()")}


class NextBlock(NamedTuple):
    """The block in which an order would be filled now."""

    number: int
    time: int
    base_fee: int


def next_block(devnet: Devnet) -> NextBlock:
    """Its time is the chain's clock, which runs on between blocks and which a test may move."""
    block = devnet.rpc("eth_getBlockByNumber", "pending", False)
    return NextBlock(*(int(block[key], 16) for key in ("number", "timestamp", "baseFeePerGas")))


@dataclass(frozen=True, slots=True)
class BookedOrder:
    """A signed order that the book has accepted."""

    order: Order
    signature: bytes
    quote_id: str = ""
    created_at: int = 0

    @property
    def id(self) -> str:
        return to_hex(self.order.hash)


class OrderBook:
    """The UniswapX orders that the stand-ins have accepted.

    `orders` is by id, oldest first. Listings have at most `page_size` orders a page.
    """

    def __init__(self, devnet: Devnet) -> None:
        self.orders: dict[str, BookedOrder] = {}
        self.page_size = 50
        self._devnet = devnet
        self._lock = threading.Lock()

    def accept(self, order: Order, signature: bytes, quote_id: str = "") -> BookedOrder:
        """Raises Refused. An order that is posted again keeps its first cosignature."""
        block = next_block(self._devnet)
        posted = BookedOrder(order, signature, quote_id, block.time)
        if order.input["token"] == NATIVE:
            raise Refused(400, "The input must be an ERC-20 token", "INVALID_TOKEN_IN_ADDRESS")
        if problem := self._problem(posted, block):
            raise Refused(400, problem, "INVALID_ORDER")
        with self._lock:
            others = [each for each in self.live(order.swapper) if each.id != posted.id]
            if len(others) >= MAX_OPEN_ORDERS:
                raise Refused(403, "The swapper has too many open orders", "TOO_MANY_OPEN_ORDERS")
            return self.orders.setdefault(posted.id, posted)

    def live(self, swapper: Address | None = None) -> list[BookedOrder]:
        """Those that can still be filled, if need be once the swapper has the funds again."""
        own = [each for each in list(self.orders.values()) if swapper in (None, each.order.swapper)]
        now = next_block(self._devnet).time if own else 0
        return [each for each in own if each.order.deadline >= now and not self._spent(each.order)]

    def status(self, order_id: str) -> Status:
        return self.state(self.orders[order_id])[0]

    def resolve(self, posted: BookedOrder, gas_price: int, *at: Any) -> tuple[int, list[tuple[Address, int]]]:
        """What a fill in the next block would take and pay, by the real OrderQuoter. A revert raises."""
        data = _QUOTE.encode(posted.order.encoded, posted.signature)
        call = {"to": ORDER_QUOTER, "data": to_hex(data), "gasPrice": hex(gas_price), "gas": hex(2_000_000)}
        answer = self._devnet.rpc("eth_call", call | {"from": COSIGNER}, *at or ["pending"])
        _, (_, amount_in, _), outputs, *_ = _QUOTE.result(from_hex(answer))
        return amount_in, [(token, amount) for token, amount, _ in outputs]

    def page(self, query: OrdersQuery, ids: Sequence[str], id_field: str) -> dict[str, Any]:
        """Newest first. The cursor is the id of the last order shown."""
        newest = list(self.orders)[::-1]
        if query.cursor:
            if query.cursor not in newest:
                raise Refused(400, "Invalid cursor")
            newest = newest[newest.index(query.cursor) + 1 :]
        shown: list[dict[str, Any]] = []
        for posted in (self.orders[each] for each in newest if each in ids or not ids):
            status, fill = self.state(posted)
            filler = fill and "0x" + fill["topics"][2][-40:]
            facts = (status, posted.order.swapper, filler, SERVICE_NAMES[posted.order.type])
            wanted = (query.order_status, query.swapper, query.filler, query.order_type)
            if all(wish in (None, fact) for wish, fact in zip(wanted, facts, strict=True)):
                if len(shown) == min(query.limit, self.page_size):
                    return {"orders": shown, "cursor": shown[-1][id_field]}
                shown.append({id_field: posted.id, "orderStatus": status, **self._shown(posted, fill)})
        return {"orders": shown}

    def _problem(self, posted: BookedOrder, block: NextBlock) -> str:
        order = posted.order
        if order.reactor != REACTORS[order.type]:
            return "Invalid reactor address"
        if not block.time <= order.deadline <= block.time + _DAY_SECONDS:
            return "The deadline must be within the next 24 hours"
        if order.type in ("dutch_v2", "dutch_v3") and order.witness["cosigner"] != COSIGNER:
            return "Invalid cosigner"
        if not order.outputs or not order.most_in:
            return "The order needs an input and an output"
        if signer_of(digest(order.permit_data(self._devnet.chain_id)), posted.signature) != order.swapper:
            return "Onchain validation failed: InvalidSignature"
        try:
            self.resolve(posted, block.base_fee)
        except DevnetError as error:
            if error.data[:4] not in _NOT_YET:
                return f"Onchain validation failed: {error}"
        return ""

    def _spent(self, order: Order) -> bool:
        return nonce_is_spent(self._devnet, order.swapper, order.nonce)

    def state(self, posted: BookedOrder) -> tuple[Status, dict[str, Any] | None]:
        """The status, and any Fill log."""
        devnet, order, token = self._devnet, posted.order, posted.order.input["token"]
        expired = order.deadline < next_block(devnet).time  # read first, so that no late fill is missed
        if self._spent(posted.order):
            topics = [_FILL, posted.id]
            logs = devnet.rpc("eth_getLogs", {"fromBlock": "0x0", "address": order.reactor, "topics": topics})
            return ("filled", logs[0]) if logs else ("cancelled", None)
        if expired:
            return "expired", None
        allowed = devnet.read(erc20.ALLOWANCE.read(token, order.swapper, CONTRACTS.permit2))
        if min(allowed, devnet.balance(token, order.swapper)) >= order.start_in:
            return "open", None
        # A fill between the reads takes the funds too.
        return self.state(posted) if self._spent(posted.order) else ("insufficient-funds", None)

    def _shown(self, posted: BookedOrder, fill: dict[str, Any] | None) -> dict[str, Any]:
        order = posted.order
        shown = legs(order) | timing(order)
        shown |= {
            "type": SERVICE_NAMES[order.type],
            "chainId": self._devnet.chain_id,
            "encodedOrder": to_hex(order.encoded),
            "signature": to_hex(posted.signature),
            "nonce": str(order.nonce),
            "swapper": checksummed(order.swapper),
            "createdAt": posted.created_at,
        }
        if posted.quote_id:
            shown["quoteId"] = posted.quote_id
        if fill:
            shown["txHash"] = fill["transactionHash"]
            with suppress(DevnetError):  # anvil keeps the state of recent blocks only
                shown["settledAmounts"] = self._settled(posted, fill)
        return shown

    def _settled(self, posted: BookedOrder, fill: dict[str, Any]) -> list[dict[str, str]]:
        """Resolves the order again as in its fill's block, because no log shows a payment in ETH."""
        block = self._devnet.rpc("eth_getBlockByNumber", fill["blockNumber"], False)
        receipt = self._devnet.rpc("eth_getTransactionReceipt", fill["transactionHash"])
        then = {
            "number": block["number"],
            "time": block["timestamp"],
            "baseFeePerGas": block["baseFeePerGas"],
        }
        before = hex(int(block["number"], 16) - 1)
        amount_in, outputs = self.resolve(posted, int(receipt["effectiveGasPrice"], 16), before, {}, then)
        sold = {"tokenIn": checksummed(posted.order.input["token"]), "amountIn": str(amount_in)}
        return [sold | {"tokenOut": checksummed(token), "amountOut": str(units)} for token, units in outputs]
