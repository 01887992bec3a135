"""The stand-ins, running together on one devnet."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

from swapgate.core.addresses import Address
from swapgate_devnet.devnet import Devnet
from swapgate_devnet.hosted.book import BookedOrder, OrderBook
from swapgate_devnet.hosted.filler import Filler
from swapgate_devnet.hosted.order_service import OrderServiceStandIn
from swapgate_devnet.hosted.quotes import Quotes
from swapgate_devnet.hosted.trading_api import TradingApiStandIn

ApiOrderType = Literal["dutch_v2", "dutch_v3", "priority"]


class Hosted:
    """The running stand-ins for Uniswap's hosted services on one devnet.

    The API and the order service share one book, as the real ones do.
    """

    def __init__(self, devnet: Devnet, order_type: ApiOrderType) -> None:
        self.book = OrderBook(devnet)
        self.quotes = Quotes(devnet, order_type)
        self.api = TradingApiStandIn(devnet, self.book, self.quotes)
        self.order_service = OrderServiceStandIn(devnet, self.book)
        self.filler = Filler(devnet, self.book)

    @property
    def api_key(self) -> str:
        return self.api.key

    @property
    def api_url(self) -> str:
        return self.api.url + self.api.prefix

    @property
    def order_service_url(self) -> str:
        return self.order_service.url

    def settings_table(self) -> dict[str, Any]:
        """The keys to lay over `devnet.settings_table()`."""
        table = {"trading_api_url": self.api_url, "order_service_url": self.order_service_url}
        return table | ({"trading_api_order_type": self.quotes.order_type} if self.quotes.order_type else {})

    def live_orders(self, swapper: Address | None = None) -> list[BookedOrder]:
        return self.book.live(swapper)

    def recover(self) -> None:
        """End every fault of both services."""
        self.api.recover()
        self.order_service.recover()


@contextmanager
def start_hosted(devnet: Devnet, order_type: ApiOrderType = "dutch_v2") -> Iterator[Hosted]:
    """Serve on free loopback ports, with the filler at work."""
    hosted, ended = Hosted(devnet, order_type), threading.Event()
    filling = threading.Thread(target=hosted.filler.run, args=(ended,), daemon=True)
    with hosted.api.serving(), hosted.order_service.serving():
        filling.start()
        try:
            yield hosted
        finally:
            ended.set()
            hosted.recover()
            filling.join()
