"""Stands in for LI.FI's keeper, which refunds unfilled orders and promises nothing."""

import threading

from swapgate.core.addresses import Address
from swapgate_devnet.contracts import ESCROW, ORACLE, OUTPUT_SETTLER
from swapgate_devnet.hosted.open_intents import orders
from swapgate_devnet.hosted.open_intents.solver import send_unless_refused
from swapgate_devnet.hosted.open_intents.watch import OpenedOrder, OrderWatch, clock
from swapgate_devnet.node import Receipt

KEEPER = Address("0x23618e81e3f5cdf7f54c3d65f7fbc0abf5b21e8f")
"""anvil's account 8."""


class Keeper:
    """A stand-in for a third party that sends refunds.

    It refunds an unfilled order `refund_seconds` after its fill deadline, and any unclaimed one at expiry.
    """

    address = KEEPER

    def __init__(self, watch: OrderWatch) -> None:
        self.refund_seconds = 180
        self._watch = watch
        self._working = True
        self._lock = threading.RLock()

    def stop(self) -> None:
        """Once this returns, nothing is refunded until `start` or `refund`."""
        with self._lock:
            self._working = False

    def start(self) -> None:
        self._working = True

    def refund(self, opened: OpenedOrder) -> Receipt:
        """Refund it now, stopped or not. Before expiry that takes a proof that it was not filled in time."""
        order, origin = opened.order, self._watch.origin(opened)
        with self._lock:
            if clock(origin) > order.expires:
                return send_unless_refused(origin, KEEPER, orders.REFUND.call(ESCROW, order))
            unfilled = (opened.id, opened.output, order.fill_deadline)
            notice = orders.EMIT_NOT_FILLED.call(OUTPUT_SETTLER, *unfilled)
            send_unless_refused(self._watch.destination(opened), KEEPER, notice)
            origin.send(KEEPER, orders.ATTEST_NON_FILL.call(ORACLE, *unfilled))
            return send_unless_refused(origin, KEEPER, orders.REFUND_ON_NON_FILL.call(ESCROW, order, 0))

    def attend(self, opened: OpenedOrder) -> None:
        order, watch = opened.order, self._watch
        with self._lock:
            if not self._working or watch.status(opened) != orders.DEPOSITED:
                return
            provable = orders.word(order.input_oracle) == opened.output.oracle == orders.word(ORACLE)
            overdue = clock(watch.destination(opened)) > order.fill_deadline + self.refund_seconds
            if (provable and overdue) or clock(watch.origin(opened)) > order.expires:
                self.refund(opened)
