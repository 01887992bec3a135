"""The simulator's accounts, tokens and pools, and the fixed ids among them."""

from dataclasses import dataclass, field
from typing import Literal

from swapgate.core.addresses import Address

KeyType = Literal["ed25519", "ecdsa"]

FACTORY = "0.0.3946833"
ROUTER = "0.0.3949434"
QUOTER = "0.0.3949424"
TICK_LENS = "0.0.3948950"
V1_FACTORY = "0.0.1062784"
V1_ROUTER = "0.0.3045981"
WHBAR_CONTRACT = "0.0.1456985"
CONTRACTS = (FACTORY, ROUTER, QUOTER, TICK_LENS, V1_FACTORY, V1_ROUTER, WHBAR_CONTRACT)
WHBAR = "0.0.1456986"
TREASURY = "0.0.359"  # 0x167, where Hedera has its token service
FEE_COLLECTOR = "0.0.98"
WALLET_ID = "0.0.9000001"
NODE_IDS = ("0.0.3", "0.0.4", "0.0.5")


def number(entity_id: str) -> int:
    return int(entity_id.rpartition(".")[2])


def long_zero(entity_id: str) -> Address:
    return Address(f"0x{number(entity_id):040x}")


def padded_id(address: str) -> str | None:
    """The id that a long-zero address spells."""
    value = int(address, 16)
    return f"0.0.{value}" if value < 2**63 else None


@dataclass(frozen=True)
class Account:
    """An account or a contract on the simulator.

    `address` is how the EVM must name it: its alias, or else its long-zero form. A contract has no key.
    """

    id: str
    address: Address
    key_type: KeyType | None = None
    private_key: bytes = field(default=b"", repr=False)
    public_key: bytes = b""
    automatic_slots: int = 0
    receiver_sig_required: bool = False
    created_in: int = 0

    @property
    def alias(self) -> Address | None:
        return None if self.address == long_zero(self.id) else self.address


@dataclass(frozen=True)
class SimulatedToken:
    """A fungible HTS token on the simulator.

    `price_usd` is what the pools API says, and `fee_bps` a fractional custom fee.
    """

    id: str
    symbol: str
    name: str
    decimals: int
    price_usd: float = 0
    fee_bps: int = 0
    max_supply: int = 0

    @property
    def address(self) -> Address:
        return long_zero(self.id)


@dataclass(frozen=True)
class SimulatedPool:
    """A SaucerSwap pool on the simulator. `version` is SaucerSwap's, so a pair is 1."""

    id: str
    address: Address
    token0: SimulatedToken
    token1: SimulatedToken
    fee: int
    version: Literal[1, 2] = 2


class HederaRefusal(Exception):
    """A refusal by the simulated network. `status` names one of Hedera's response codes."""

    def __init__(self, status: str) -> None:
        super().__init__(status)
        self.status = status


def require(condition: object, status: str) -> None:
    if not condition:
        raise HederaRefusal(status)
