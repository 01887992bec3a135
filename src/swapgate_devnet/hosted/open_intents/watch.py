"""What the two chains' logs say of each order."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from eth_hash.auto import keccak

from swapgate.core.addresses import Address
from swapgate.protocols.abi import decode, from_hex, to_hex
from swapgate_devnet.contracts import ESCROW, OUTPUT_SETTLER
from swapgate_devnet.devnet import Devnet
from swapgate_devnet.errors import DevnetError
from swapgate_devnet.hosted.open_intents import orders
from swapgate_devnet.hosted.open_intents.orders import ORDER, OUTPUT, EscrowOrder, WantedOutput

_POLL_SECONDS = 0.2
_OPEN = f"Open(bytes32,{ORDER})"
_FILLED = f"OutputFilled(bytes32,bytes32,uint32,{OUTPUT},uint256)"
_ENDINGS = {orders.CLAIMED: "Finalised(bytes32,bytes32,bytes32)", orders.REFUNDED: "Refunded(bytes32)"}


@dataclass(frozen=True, slots=True)
class OpenedOrder:
    """An order that an escrow has taken. The stand-ins attend only to its first output."""

    id: bytes
    order: EscrowOrder
    tx_hash: str

    @property
    def output(self) -> WantedOutput:
        return self.order.outputs[0]


@dataclass(frozen=True, slots=True)
class SeenFill:
    """The payment of an order's own output."""

    solver: bytes
    time: int
    tx_hash: str


def clock(chain: Devnet, block: str = "pending") -> int:
    """The pending block's time runs on between blocks."""
    return int(chain.rpc("eth_getBlockByNumber", block, False)["timestamp"], 16)


class OrderWatch:
    """A reader of the escrows and output settlers. It keeps nothing, so it follows a reorg at once."""

    def __init__(self, chains: Sequence[Devnet]) -> None:
        self.chains = {chain.chain_id: chain for chain in chains}
        self._first_blocks = {chain.chain_id: chain.block_number() for chain in chains}

    def opened(self) -> list[OpenedOrder]:
        """All orders between these chains, chain by chain and oldest first."""
        return [each for origin in self.chains.values() for each in self._opened(origin)]

    def origin(self, opened: OpenedOrder) -> Devnet:
        return self.chains[opened.order.origin_chain_id]

    def destination(self, opened: OpenedOrder) -> Devnet:
        return self.chains[opened.output.chain_id]

    def status(self, opened: OpenedOrder) -> int:
        return int(self.origin(opened).read(orders.ORDER_STATUS.read(ESCROW, opened.id)))

    def fills(self, opened: OpenedOrder) -> list[tuple[WantedOutput, SeenFill]]:
        """Every fill that bears the order's id, whatever it paid."""
        found = []
        for log in self._logs(self.destination(opened), OUTPUT_SETTLER, _FILLED, opened.id):
            solver, time, output, _ = decode(["bytes32", "uint32", OUTPUT, "uint256"], from_hex(log["data"]))
            found.append((WantedOutput(*output), SeenFill(solver, time, log["transactionHash"])))
        return found

    def fill(self, opened: OpenedOrder) -> SeenFill | None:
        return next((fill for output, fill in self.fills(opened) if output == opened.output), None)

    def ending(self, opened: OpenedOrder, status: int) -> str | None:
        """The hash of the transaction that claimed it, or that refunded it."""
        logs = self._logs(self.origin(opened), ESCROW, _ENDINGS[status], opened.id)
        return str(logs[0]["transactionHash"]) if logs else None

    def run(self, ended: threading.Event, *attendants: Callable[[OpenedOrder], None]) -> None:
        """Show each order to the attendants again and again, for as long as the escrow holds its input."""
        heads: dict[int, str] = {}
        held: dict[int, list[OpenedOrder]] = {}
        while not ended.wait(_POLL_SECONDS):
            for chain_id, origin in self.chains.items():
                with suppress(DevnetError):  # a test may stop or rewind the chain
                    head = origin.rpc("eth_getBlockByNumber", "latest", False)["hash"]
                    if heads.get(chain_id) != head:
                        held[chain_id] = [
                            o for o in self._opened(origin) if self.status(o) == orders.DEPOSITED
                        ]
                        heads[chain_id] = head
                    for opened in held[chain_id]:
                        _show_passing(self.destination(opened), opened.order.fill_deadline)
                        _show_passing(origin, opened.order.expires)
                        for attend in attendants:
                            with suppress(DevnetError):
                                attend(opened)

    def _opened(self, origin: Devnet) -> list[OpenedOrder]:
        found = []
        for log in self._logs(origin, ESCROW, _OPEN):
            order = orders.decoded_order(decode([ORDER], from_hex(log["data"]))[0])
            if order.outputs and order.outputs[0].chain_id in self.chains:
                found.append(OpenedOrder(from_hex(log["topics"][1]), order, log["transactionHash"]))
        return found

    def _logs(self, chain: Devnet, address: Address, event: str, *ids: bytes) -> list[dict[str, Any]]:
        topics = [to_hex(topic) for topic in (keccak(event.encode()), *ids)]
        start = hex(self._first_blocks[chain.chain_id])
        return list(chain.rpc("eth_getLogs", {"address": address, "topics": topics, "fromBlock": start}))


def _show_passing(chain: Devnet, moment: int) -> None:
    """Only a later block shows that a time has passed, and an idle devnet makes none."""
    if clock(chain, "latest") <= moment < clock(chain) and chain.rpc("anvil_getAutomine"):
        chain.mine()
