"""The unsigned transactions that the Trading API hands out."""

from typing import Any

from swapgate.core.addresses import NATIVE, Address, checksummed
from swapgate.protocols import erc20
from swapgate.protocols.abi import Call, to_hex
from swapgate_devnet.contracts import CONTRACTS
from swapgate_devnet.devnet import Devnet
from swapgate_devnet.errors import DevnetError
from swapgate_devnet.hosted import calldata
from swapgate_devnet.hosted.book import NextBlock
from swapgate_devnet.hosted.pricing import PoolPath
from swapgate_devnet.hosted.terms import StatedTerms

ROUTER = CONTRACTS.routers["2.1.2"]
DEADLINE_SECONDS = 1800
APPROVAL_GAS = 60_000
WRAP_GAS = 50_000

_TIP = 10**9


def swap_gas(path: PoolPath) -> int:
    """A guess, for a swap that cannot be simulated yet."""
    return 150_000 + 100_000 * len(path.pools)


def swap_call(
    terms: StatedTerms, path: PoolPath | None, permit: calldata.SignedPermit | None, deadline: int
) -> Call:
    """Without a path it wraps or unwraps."""
    value = terms.most_in if terms.token_in == NATIVE else 0
    if path is None:
        unwrap = erc20.WITHDRAW.call(terms.router, terms.amount_in)
        return erc20.DEPOSIT.call(terms.router, value=value) if value else unwrap
    return Call(terms.router, calldata.execute(terms, path, permit, deadline) + _tag(deadline), value)


def _tag(deadline: int) -> bytes:
    """22 bytes, shaped like those of recorded answers, which seem to hold a time in milliseconds."""
    return b"unix" + (deadline * 1000 % 2**64).to_bytes(8) + bytes.fromhex("8000a8e40000000c0100")


def estimate(devnet: Devnet, sender: Address, call: Call) -> int | None:
    """The gas with no margin, or None where the call reverts."""
    fields = {"from": sender, "to": call.to, "data": to_hex(call.data), "value": hex(call.value)}
    try:
        return int(devnet.rpc("eth_estimateGas", fields), 16)
    except DevnetError:
        return None


def fee(gas: int, block: NextBlock) -> int:
    return gas * (block.base_fee + _TIP)


def prices(block: NextBlock) -> dict[str, Any]:
    return {"maxFeePerGas": str(2 * block.base_fee + _TIP), "maxPriorityFeePerGas": str(_TIP)}


def as_json(call: Call, sender: Address, chain_id: int, gas: int, block: NextBlock) -> dict[str, Any]:
    """`value` is in hex, as whole bytes, and the gas fields are in decimal."""
    return prices(block) | {
        "to": checksummed(call.to),
        "from": checksummed(sender),
        "data": to_hex(call.data),
        "value": to_hex(call.value.to_bytes(32).lstrip(b"\0") or b"\0"),
        "chainId": chain_id,
        "gasLimit": str(gas),
    }
