"""The requests of the Uniswap Trading API, and of a UniswapX order service."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import SecretStr

from swapgate.core.addresses import Address, checksummed
from swapgate.core.chains import Chain, OrderType, RouterVersion
from swapgate.core.errors import Code, SwapgateError
from swapgate.core.settings import RouterSettings
from swapgate.core.tokens import Token
from swapgate.protocols import permit2
from swapgate.protocols.abi import to_hex
from swapgate.protocols.uniswapx import SERVICE_NAMES, decode_order, encode_order, order_hash
from swapgate.protocols.uniswapx_json import read_bytes
from swapgate.protocols.uniswapx_orders import Order
from swapgate.protocols.universal_router import UsePermit
from swapgate_router.routing.route import Trade
from swapgate_router.venues.trading_api.http import JsonService, ServiceError, reading

API_ROUTER: RouterVersion = "2.1.2"

_VERSION_HEADER = {"x-universal-router-version": API_ROUTER}
_PROTOCOLS = {"dutch_v2": "UNISWAPX_V2", "dutch_v3": "UNISWAPX_V3", "priority": "UNISWAPX_V2"}
_ORDER_SERVICE_PER_SECOND = 4
_MAX_PAGES = 10
_TYPES = {name.lower(): order_type for order_type, name in SERVICE_NAMES.items()}


@dataclass(frozen=True, slots=True)
class ApiTrade:
    """A trade as it is put to the Trading API. The last two fields are the policy's."""

    trade: Trade
    wallet: Address
    recipient: Address
    pools: bool
    orders: bool
    hooks: frozenset[Address]
    fee_recipients: frozenset[Address]


@dataclass(frozen=True, slots=True)
class ListedOrder:
    """An order as a service lists it. `order` has the id that was asked for; the rest is hearsay."""

    order: Order
    status: str
    tx_hash: str


class OrderBook(ABC):
    """A service that takes signed orders and lists them, at `_orders_path`, by the field `_id_key`."""

    http: JsonService
    _orders_path: str
    _id_key: str

    @abstractmethod
    async def post(self, chain: Chain, order: Order, signature: bytes, quote: str) -> None: ...

    @abstractmethod
    def _url(self, chain: Chain) -> SecretStr: ...

    async def find(self, chain: Chain, order_id: str) -> ListedOrder | None:
        url, query = self._url(chain), {self._id_key: order_id}
        async with self.http.in_time():
            for _ in range(_MAX_PAGES):
                try:
                    page = await self.http.ask(url, self._orders_path, query=query)
                except ServiceError as error:
                    if error.status == 404 and error.is_final:
                        return None
                    raise
                if not isinstance(rows := page.get("orders"), list):
                    raise self.http.malformed("it has no list of orders")
                for row in rows:
                    if isinstance(row, dict) and str(row.get(self._id_key)).lower() == order_id:
                        return _listing(self.http, row, order_id)
                if not page.get("cursor"):
                    return None
                query["cursor"] = str(page["cursor"])
        raise self.http.malformed(f"it has more than {_MAX_PAGES} pages for one order")


class TradingApiClient(OrderBook):
    """The client of Uniswap's Trading API."""

    _orders_path, _id_key = "/orders", "orderId"

    def __init__(self, settings: RouterSettings) -> None:
        self.has_key = settings.trading_api_key is not None
        self.http = JsonService(
            "Trading API",
            settings.trading_api_requests_per_second,
            settings.hosted_timeout_seconds,
            settings.trading_api_key,
        )

    async def check_approval(self, trade: Trade, wallet: Address, amount: int) -> dict[str, Any]:
        body = {
            "walletAddress": checksummed(wallet),
            "token": checksummed(trade.token_in.address),
            "amount": str(amount),
            "chainId": trade.chain.chain_id,
        }
        return await self.http.ask(self._url(trade.chain), "/check_approval", body=body)

    async def quote(self, ask: ApiTrade, urgent: bool) -> dict[str, Any]:
        trade, chain = ask.trade, ask.trade.chain
        sides = (chain, trade.token_in), (chain, trade.token_out)
        body = quote_request(*sides, trade.amount, ask.wallet, ask.recipient, trade.slippage_bps)
        body["type"] = "EXACT_INPUT" if trade.exact_in else "EXACT_OUTPUT"
        if not trade.is_wrap:
            orders = [_PROTOCOLS[str(chain.trading_api_order_type)]] if ask.orders else []
            body["protocols"] = ["V2", "V3", "V4"] * ask.pools + orders
            if ask.pools:
                # The signer refuses a hook that the policy does not list, so ask for pools with hooks
                # only if it lists some.
                body["hooksOptions"] = "V4_HOOKS_INCLUSIVE" if ask.hooks else "V4_NO_HOOKS"
        url = self._url(chain)
        return await self.http.ask(url, "/quote", body=body, headers=_VERSION_HEADER, urgent=urgent)

    async def swap(self, chain: Chain, quote: str, deadline: int, use: UsePermit | None) -> dict[str, Any]:
        """A quote that came with `permitData` needs a signed permit, and any other takes none."""
        body = {"quote": json.loads(quote), "deadline": deadline, "simulateTransaction": False}
        if use:
            permit = permit2.typed_data(use.permit, chain.chain_id, chain.contracts.permit2)
            body["permitData"] = {key: permit[key] for key in ("domain", "types", "values")}
            body["signature"] = to_hex(use.signature)
        return await self.http.ask(self._url(chain), "/swap", body=body, headers=_VERSION_HEADER)

    async def post(self, chain: Chain, order: Order, signature: bytes, quote: str) -> None:
        body = {"signature": to_hex(signature), "quote": json.loads(quote), "routing": order.type.upper()}
        _require_id(self.http, await self.http.send(self._url(chain), "/order", body=body), "orderId", order)

    def _url(self, chain: Chain) -> SecretStr:
        if not self.has_key:
            raise SwapgateError(Code.UPSTREAM_UNAVAILABLE, "router.trading_api_key is no longer set.")
        return chain.trading_api_url


class OrderServiceClient(OrderBook):
    """The client of a UniswapX order service, for orders that were built here."""

    _orders_path, _id_key = "/dutch-auction/orders", "orderHash"

    def __init__(self, settings: RouterSettings) -> None:
        self.http = JsonService("order service", _ORDER_SERVICE_PER_SECOND, settings.hosted_timeout_seconds)

    async def post(self, chain: Chain, order: Order, signature: bytes, quote: str) -> None:
        body = {
            "encodedOrder": to_hex(encode_order(order)),
            "signature": to_hex(signature),
            "chainId": chain.chain_id,
            "orderType": SERVICE_NAMES[order.type],
        }
        reply = await self.http.send(self._url(chain), "/dutch-auction/order", body=body)
        _require_id(self.http, reply, "hash", order)

    def _url(self, chain: Chain) -> SecretStr:
        if chain.order_service_url is None:
            message = f"chains.{chain.name}.order_service_url is no longer set."
            raise SwapgateError(Code.UPSTREAM_UNAVAILABLE, message)
        return chain.order_service_url


def quote_request(
    sold: tuple[Chain, Token],
    bought: tuple[Chain, Token],
    amount: int,
    wallet: Address,
    recipient: Address,
    bps: int,
) -> dict[str, Any]:
    """The body for /quote of an exact input, with `bps` of slippage."""
    return {
        "type": "EXACT_INPUT",
        "amount": str(amount),
        "tokenIn": checksummed(sold[1].address),
        "tokenOut": checksummed(bought[1].address),
        "tokenInChainId": sold[0].chain_id,
        "tokenOutChainId": bought[0].chain_id,
        "swapper": checksummed(wallet),
        "slippageTolerance": bps / 100,
        "permitAmount": "EXACT",
    } | ({"recipient": checksummed(recipient)} if recipient != wallet else {})


def _require_id(http: JsonService, reply: Mapping[str, Any], key: str, order: Order) -> None:
    if str(reply.get(key)).lower() != to_hex(order_hash(order)):
        raise http.malformed("it names another order")


def _listing(http: JsonService, row: Mapping[str, Any], order_id: str) -> ListedOrder:
    order_type: OrderType | None = _TYPES.get(str(row.get("type")).lower())
    if order_type is None:
        raise http.malformed("the order's type is unknown")
    with reading(http.name):
        order = decode_order(order_type, read_bytes(row.get("encodedOrder"), "encodedOrder"))
        tx_hash = read_bytes(row.get("txHash") or "0x", "txHash")
    if to_hex(order_hash(order)) != order_id:
        raise http.malformed("it lists another order under this id")
    return ListedOrder(order, str(row.get("orderStatus")), to_hex(tx_hash) if len(tx_hash) == 32 else "")
