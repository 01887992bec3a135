"""Stands in for UniswapX's order service, which needs no key.

It cosigns Priority orders. Dutch V2 and V3 orders must arrive cosigned.
"""

from swapgate.protocols.abi import MalformedData, from_hex
from swapgate_devnet.devnet import Devnet
from swapgate_devnet.hosted.book import OrderBook, next_block
from swapgate_devnet.hosted.orders import SERVICE_NAMES, cosigned, decode_order
from swapgate_devnet.hosted.schemas import PostedOrder, ServiceOrdersQuery
from swapgate_devnet.hosted.service import HostedService, Refused, body_of, query_of
from swapgate_devnet.hosted.terms import Lie
from swapgate_devnet.web import Reply, WebRequest

_TYPES = {name: order_type for order_type, name in SERVICE_NAMES.items()}


class OrderServiceStandIn(HostedService):
    """A stand-in for UniswapX's order service."""

    def __init__(self, devnet: Devnet, book: OrderBook) -> None:
        handlers = {
            ("POST", "/dutch-auction/order"): self._post,
            ("GET", "/dutch-auction/orders"): self._orders,
        }
        super().__init__(handlers, requests_per_second=4)
        self._devnet, self._book = devnet, book

    def admit(self, request: WebRequest) -> None:
        if request.method == "GET":  # only reading has a published limit
            super().admit(request)

    def _post(self, request: WebRequest, _: Lie | None) -> Reply:
        sent = body_of(request, PostedOrder)
        if sent.chain_id != self._devnet.chain_id:
            raise Refused(400, '"chainId" is not supported')
        try:
            order = decode_order(_TYPES[sent.order_type], from_hex(sent.encoded_order))
        except MalformedData as error:
            raise Refused(400, str(error), "ORDER_PARSE_FAIL") from None
        if order.type == "priority":
            block = next_block(self._devnet)
            order = cosigned(order, sent.chain_id, block.time, block.number)
        return Reply(201, {"hash": self._book.accept(order, from_hex(sent.signature), sent.quote_id).id})

    def _orders(self, request: WebRequest, _: Lie | None) -> Reply:
        query = query_of(request, ServiceOrdersQuery)
        ids = [query.order_hash] if query.order_hash else query.order_hashes
        if not (ids or query.chain_id or query.order_status or query.swapper or query.filler):
            raise Refused(400, "Give one of orderHash, orderHashes, chainId, orderStatus, swapper and filler")
        if query.swapper and query.chain_id:
            raise Refused(400, "Querying with both swapper and chainId is not supported")
        if query.chain_id not in (None, self._devnet.chain_id):
            return Reply(200, {"orders": []})
        return Reply(200, self._book.page(query, ids, "orderHash"))
