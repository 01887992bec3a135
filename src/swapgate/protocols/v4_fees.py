"""The fees that a V4 position has been paid, from the pool's record of it."""

from dataclasses import dataclass

from swapgate.core.addresses import Address
from swapgate.protocols.abi import Function, Read, from_hex
from swapgate.protocols.pool_ids import v4_pool
from swapgate.protocols.v4_actions import PoolKey

_PACKED_INFO = Function("positionInfo(uint256)", "uint256")
_RECORD = Function("getPositionInfo(bytes32,address,int24,int24,bytes32)", "uint128,uint256,uint256")


@dataclass(frozen=True, slots=True)
class FeeRecord:
    """A V4 position's liquidity, and its fees per unit of liquidity as of its last change."""

    liquidity: int
    growth0: int
    growth1: int

    def paid0_since(self, earlier: "FeeRecord") -> int:
        return (self.growth0 - earlier.growth0) % 2**256 * earlier.liquidity >> 128


def tick_range(manager: Address, token_id: int) -> Read[tuple[int, int]]:
    def parse(data: bytes) -> tuple[int, int]:
        packed = _PACKED_INFO.result(data).to_bytes(32)
        return int.from_bytes(packed[28:31], signed=True), int.from_bytes(packed[25:28], signed=True)

    return Read(manager, _PACKED_INFO.encode(token_id), parse)


def fee_record(
    state_view: Address, manager: Address, key: PoolKey, ticks: tuple[int, int], token_id: int
) -> Read[FeeRecord]:
    data = _RECORD.encode(from_hex(v4_pool(key)), manager, *ticks, token_id.to_bytes(32))
    return Read(state_view, data, lambda answer: FeeRecord(*_RECORD.result(answer)))
