"""Blocks and transaction records, and how far the mirror node has got with them."""

import threading
import time
from dataclasses import dataclass, field, replace
from typing import Any

from swapgate.protocols.abi import to_hex
from swapgate_devnet.hedera.traces import Frame

SECOND = 10**9
_BLOCK_INTERVAL = 2 * SECOND


def timestamp(nanoseconds: int) -> str:
    return f"{nanoseconds // SECOND}.{nanoseconds % SECOND:09d}"


@dataclass(frozen=True)
class Block:
    """A block of the simulator.

    `at` is in nanoseconds. Empty blocks share one block of anvil's, which therefore idles.
    """

    number: int
    at: int
    evm_block: int


@dataclass(frozen=True)
class ContractLog:
    """An event that a contract emitted. `root` is the contract that its transaction called."""

    address: str
    topics: list[str]
    data: str
    root: str
    transaction_hash: str
    at: int = 0
    block: int = 1
    index: int = 0


@dataclass
class TransactionRecord:
    """A transaction that reached consensus. `body` is the protobuf, and `kind` names its payload."""

    transaction_id: str
    payer: str
    node: str
    kind: str
    body: Any
    hash: bytes
    status: str = "SUCCESS"
    fee: int = 0
    block: Block = Block(0, 0, 0)
    transfers: list[tuple[str, int]] = field(default_factory=list)
    token_transfers: list[tuple[str, str, int]] = field(default_factory=list)
    contract: str | None = None
    call: Frame | None = None
    gas_used: int = 0
    gas_price: int = 0
    logs: list[dict[str, Any]] = field(default_factory=list)


class BlockHistory:
    """The simulator's blocks and transaction records, and how far its mirror node lags."""

    def __init__(self, evm_block: int) -> None:
        self.blocks = [Block(1, time.time_ns(), evm_block)]
        self.records: list[TransactionRecord] = []
        self.logs: list[ContractLog] = []
        self._emitted: list[ContractLog] = []
        self._lag = 0.0
        self._mirrored = 0
        self._open = False
        self._lock = threading.RLock()

    @property
    def lag(self) -> float:
        return self._lag

    @lag.setter
    def lag(self, seconds: float) -> None:
        with self._lock:
            self.mirrored()  # a mirror never forgets what it has shown
            self._lag = seconds

    def open_block(self) -> None:
        """No empty block may pass a transaction in progress, or the mirror would vouch for its absence."""
        with self._lock:
            self._pass_time()
            self._open = True

    def note_logs(self, receipt: dict[str, Any]) -> None:
        """They belong to the open block, which counts as one transaction."""
        self._emitted += [
            ContractLog(log["address"], log["topics"], log["data"], receipt["to"], receipt["transactionHash"])
            for log in receipt["logs"]
        ]

    def close_block(self, evm_block: int, record: TransactionRecord | None = None) -> None:
        with self._lock:
            self._open, last = False, self.blocks[-1]
            # The gap leaves each child record a nanosecond of its own.
            block = Block(last.number + 1, max(time.time_ns(), last.at + 1000), evm_block)
            self.blocks.append(block)
            if record:
                record.block = block
                self.records.append(record)
            emitted, self._emitted = self._emitted, []
            for index, log in enumerate(emitted):
                name = to_hex(record.hash[:32]) if record else emitted[0].transaction_hash
                self.logs.append(
                    replace(log, at=block.at, block=block.number, index=index, transaction_hash=name)
                )

    def mirrored(self) -> Block:
        """The newest block that the mirror node has."""
        with self._lock:
            self._pass_time()
            horizon = time.time_ns() - self._lag * SECOND if self._lag else self.blocks[-1].at
            while self._mirrored + 1 < len(self.blocks) and self.blocks[self._mirrored + 1].at <= horizon:
                self._mirrored += 1
            return self.blocks[self._mirrored]

    def _pass_time(self) -> None:
        while not self._open and (last := self.blocks[-1]).at + _BLOCK_INTERVAL <= time.time_ns():
            self.blocks.append(Block(last.number + 1, last.at + _BLOCK_INTERVAL, last.evm_block))
