"""A simulator of Hedera with SaucerSwap on it. docs/hedera-simulator.md describes it."""

from swapgate_devnet.hedera.consensus import BUSY, DOWN, DROPPED, REPLY_LOST, THROTTLED, Fault, NodeRequest
from swapgate_devnet.hedera.devnet import HederaDevnet, start_hedera_devnet
from swapgate_devnet.hedera.entities import Account, SimulatedPool, SimulatedToken
from swapgate_devnet.hedera.ledger import HBAR
from swapgate_devnet.web import Reply

__all__ = [
    "BUSY",
    "DOWN",
    "DROPPED",
    "HBAR",
    "REPLY_LOST",
    "THROTTLED",
    "Account",
    "Fault",
    "HederaDevnet",
    "NodeRequest",
    "Reply",
    "SimulatedPool",
    "SimulatedToken",
    "start_hedera_devnet",
]
