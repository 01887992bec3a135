"""A filler that trades from its own stock on the real reactors."""

import threading
from contextlib import suppress

from swapgate.core.addresses import NATIVE
from swapgate.protocols import erc20
from swapgate.protocols.abi import MAX_UINT256, Function
from swapgate_devnet.accounts import FILLER
from swapgate_devnet.devnet import Devnet
from swapgate_devnet.errors import DevnetError
from swapgate_devnet.hosted.book import BookedOrder, OrderBook, next_block
from swapgate_devnet.node import Receipt

_POLL_SECONDS = 0.1
_EXECUTE = Function("execute((bytes,bytes))")


class Filler:
    """A stand-in for UniswapX's fillers.

    It fills each order as soon as the reactor allows, at any price, and mints what it lacks.

    `priority_fee` is its bid in wei, which improves a Priority order's amounts.
    """

    address = FILLER

    def __init__(self, devnet: Devnet, book: OrderBook) -> None:
        self.priority_fee = 0
        self._devnet, self._book = devnet, book
        self._filling = True
        self._lock = threading.Lock()

    def stop(self) -> None:
        """Waits for a fill or a block that is under way. Then nothing is filled until `start` or `fill`."""
        with self._lock:
            self._filling = False

    def start(self) -> None:
        self._filling = True

    def fill(self, order_id: str) -> Receipt:
        """Fill one order now, stopped or not. Raises DevnetError where the reactor refuses."""
        with self._lock:
            return self._fill(self._book.orders[order_id])

    def run(self, ended: threading.Event) -> None:
        over: dict[str, BookedOrder] = {}
        while not ended.wait(_POLL_SECONDS):
            for order_id, posted in list(self._book.orders.items()):
                with suppress(DevnetError):  # a test may stop or rewind the chain
                    if over.get(order_id) is not posted and not self._attend(posted):
                        over[order_id] = posted

    def _attend(self, posted: BookedOrder) -> bool:
        """Whether the order still needs attention.

        Orders start, decay and expire by blocks, so a chain that mines on demand gets one a second meanwhile.
        """
        devnet, (status, _) = self._devnet, self._book.state(posted)
        if status in ("filled", "cancelled"):
            return False
        with self._lock:
            if self._book.orders.get(posted.id) is not posted:
                return False  # a test has emptied the book meanwhile, and may have rewound the chain
            if self._filling and status == "open":
                with suppress(DevnetError):
                    self._fill(posted)
                    return False
            head_time = int(devnet.rpc("eth_getBlockByNumber", "latest", False)["timestamp"], 16)
            if head_time > posted.order.deadline:
                return False
            if head_time < next_block(devnet).time and devnet.rpc("anvil_getAutomine"):
                devnet.mine()
        return True

    def _fill(self, posted: BookedOrder) -> Receipt:
        devnet, reactor = self._devnet, posted.order.reactor
        _, outputs = self._book.resolve(posted, next_block(devnet).base_fee + self.priority_fee)
        owed = {token: sum(units for each, units in outputs if each == token) for token, _ in outputs}
        for token, units in owed.items():
            if devnet.balance(token, FILLER) < 2 * units:
                devnet.mint(token, FILLER, 10 * units)
            if token != NATIVE and not devnet.read(erc20.ALLOWANCE.read(token, FILLER, reactor)):
                devnet.send(FILLER, erc20.APPROVE.call(token, reactor, MAX_UINT256))
        call = _EXECUTE.call(reactor, (posted.order.encoded, posted.signature), value=owed.get(NATIVE, 0))
        return devnet.send(FILLER, call, priority_fee=self.priority_fee)
