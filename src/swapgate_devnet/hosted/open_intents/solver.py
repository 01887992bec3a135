"""Stands in for the solvers of Open Intents, and for the oracle's relay of their fills."""

import threading
from typing import Literal

from swapgate.core.addresses import NATIVE, Address
from swapgate.protocols import erc20
from swapgate.protocols.abi import MAX_UINT256, Call, Function
from swapgate_devnet.contracts import ESCROW, ORACLE, OUTPUT_SETTLER, WETH
from swapgate_devnet.devnet import Devnet
from swapgate_devnet.errors import DevnetError
from swapgate_devnet.hosted.open_intents import orders
from swapgate_devnet.hosted.open_intents.orders import WantedOutput, address_in, word
from swapgate_devnet.hosted.open_intents.prices import priced_tokens, unit_worth
from swapgate_devnet.hosted.open_intents.watch import OpenedOrder, OrderWatch, clock
from swapgate_devnet.node import Receipt

SOLVER = Address("0x14dc79964da2c08b23698b3d3cc7ca32193d9955")
"""anvil's account 7."""

Conduct = Literal["honest", "late", "unclaimed", "false-event"]

_NO_DEADLINE = 2**48 - 1
_MINT = Function("mint(address,uint256)")


class Solver:
    """A stand-in for the solvers. It takes each order that asks for no more than it gives.

    Its `conduct` is one of:

    honest       fills at once, and claims the input
    late         fills only after the fill deadline, and so cannot claim
    unclaimed    fills at once, and never claims
    false-event  pays one base unit under the order's id, and never fills
    """

    address = SOLVER

    def __init__(self, watch: OrderWatch) -> None:
        self.conduct: Conduct = "honest"
        self._watch = watch
        self._working = True
        self._lock = threading.RLock()

    def stop(self) -> None:
        """Once this returns, the solver does nothing by itself until `start`."""
        with self._lock:
            self._working = False

    def start(self) -> None:
        self._working = True

    def orders(self) -> list[OpenedOrder]:
        return self._watch.opened()

    def is_filled(self, opened: OpenedOrder) -> bool:
        record = orders.FILL_RECORD.read(OUTPUT_SETTLER, opened.id, opened.output)
        return any(self._watch.destination(opened).read(record))

    def fill(self, opened: OpenedOrder, *, late: bool = False) -> Receipt:
        """Fill it now, stopped or not. With `late` it states a false deadline, as any filler may."""
        return self._pay(opened, opened.output, _NO_DEADLINE if late else opened.order.fill_deadline)

    def emit_false_fill(self, opened: OpenedOrder) -> Receipt:
        """Have the real settler log `OutputFilled` with this order's id, for an output of one base unit."""
        return self._pay(opened, opened.output._replace(amount=1), _NO_DEADLINE)

    def finalise(self, opened: OpenedOrder) -> Receipt:
        """Attest the fill and claim the input."""
        origin, fill = self._watch.origin(opened), self._watch.fill(opened)
        if fill is None:
            raise DevnetError("The order is not filled.")
        claim = orders.FINALISE.call(ESCROW, opened.order, [(fill.time, fill.solver)], word(SOLVER), b"")
        with self._lock:
            origin.send(
                SOLVER, orders.ATTEST_FILL.call(ORACLE, opened.id, opened.output, fill.solver, fill.time)
            )
            return send_unless_refused(origin, SOLVER, claim)

    def attend(self, opened: OpenedOrder) -> None:
        with self._lock:
            if not self._working or not self._is_worthwhile(opened):
                return
            if self.conduct == "false-event":
                if not self._watch.fills(opened):
                    self.emit_false_fill(opened)
                return
            deadline, fill = opened.order.fill_deadline, self._watch.fill(opened)
            if fill is None:
                late = clock(self._watch.destination(opened)) > deadline
                if late == (self.conduct == "late"):
                    self.fill(opened, late=late)
                return
            earned = fill.time <= deadline and fill.solver == word(SOLVER)
            if self.conduct == "honest" and earned and self._watch.status(opened) == orders.DEPOSITED:
                self.finalise(opened)

    def _is_worthwhile(self, opened: OpenedOrder) -> bool:
        order, output = opened.order, opened.output
        parties = (word(order.input_oracle), output.oracle, output.settler)
        if parties != (word(ORACLE), word(ORACLE), word(OUTPUT_SETTLER)):
            return False
        if len(order.inputs) != 1 or len(order.outputs) != 1:
            return False
        given = priced_tokens(self._watch.origin(opened)).get(address_in(order.inputs[0][0]))
        wanted = priced_tokens(self._watch.destination(opened)).get(address_in(output.token))
        if given is None or wanted is None:
            return False
        return output.amount * unit_worth(wanted) <= order.inputs[0][1] * unit_worth(given)

    def _pay(self, opened: OpenedOrder, output: WantedOutput, deadline: int) -> Receipt:
        destination, token = self._watch.destination(opened), address_in(output.token)
        value = output.amount if token == NATIVE else 0
        call = orders.FILL.call(OUTPUT_SETTLER, opened.id, output, deadline, word(SOLVER), value=value)
        with self._lock:
            _stock_up(destination, token, output.amount)
            return send_unless_refused(destination, SOLVER, call)


def send_unless_refused(chain: Devnet, sender: Address, call: Call) -> Receipt:
    """Raises DevnetError for a call that would revert, without making a block."""
    fields = {"from": sender, "to": call.to, "data": "0x" + call.data.hex(), "value": hex(call.value)}
    chain.rpc("eth_call", fields, "pending")
    return chain.send(sender, call)


def _stock_up(chain: Devnet, token: Address, units: int) -> None:
    """From its own account, so that it never races a test for the maker's nonce."""
    if token in (NATIVE, WETH.address) and chain.balance(NATIVE, SOLVER) < 2 * units:
        chain.rpc("anvil_setBalance", SOLVER, hex(3 * units))
    if token == NATIVE:
        return
    if chain.balance(token, SOLVER) < units:
        wrap = erc20.DEPOSIT.call(token, value=units)
        chain.send(SOLVER, wrap if token == WETH.address else _MINT.call(token, SOLVER, 10 * units))
    if not chain.read(erc20.ALLOWANCE.read(token, SOLVER, OUTPUT_SETTLER)):
        chain.send(SOLVER, erc20.APPROVE.call(token, OUTPUT_SETTLER, MAX_UINT256))
