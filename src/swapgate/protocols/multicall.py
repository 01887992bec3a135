"""Multicall3: many calls in one request, all at one block."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any, TypeVar

from swapgate.core.addresses import NATIVE, Address
from swapgate.core.chains import Chain
from swapgate.protocols import canonical, erc20
from swapgate.protocols.abi import Function, MalformedData, Read

T = TypeVar("T")

Outcomes = Sequence[tuple[bool, bytes]]
"""Whether each call of a batch succeeded, and what it returned."""

AGGREGATE = Function("aggregate3((address,bool,bytes)[])", "(bool,bytes)[]")
AGGREGATE_WITH_VALUE = Function("aggregate3Value((address,bool,uint256,bytes)[])", "(bool,bytes)[]")
NATIVE_BALANCE = Function("getEthBalance(address)", "uint256")
BLOCK_TIME = Function("getCurrentBlockTimestamp()", "uint256")

_BLOCK_NUMBER = Function("getBlockNumber()", "uint256")
_ARB_SYS = Address("0x0000000000000000000000000000000000000064")
_ARB_BLOCK_NUMBER = Function("arbBlockNumber()", "uint256")


def block_reads(chain: Chain) -> list[Read[int]]:
    """Reads that tell the block of the call that they are in. On Arbitrum the EVM's number is Ethereum's."""
    reads = [read.read(chain.contracts.multicall3) for read in (BLOCK_TIME, _BLOCK_NUMBER)]
    return [*reads, _ARB_BLOCK_NUMBER.read(_ARB_SYS)] if chain.fee_model == "arbitrum" else reads


def block_of(answers: Sequence[int | None]) -> tuple[int, int]:
    """The number and the timestamp, from the answers to `block_reads`."""
    timestamp, number, *own = answers
    if timestamp is None or number is None:
        raise MalformedData("Multicall3 did not tell its block")
    return next(filter(None, own), number), timestamp


def balance(multicall: Address, token: Address, owner: Address) -> Read[int]:
    """The owner's balance of a token or of the native coin."""
    if token == NATIVE:
        return NATIVE_BALANCE.read(multicall, owner)
    return erc20.BALANCE_OF.read(token, owner)


def aggregate(multicall: Address, reads: Sequence[Read[Any]]) -> Read[list[Any]]:
    """One read that answers them all, with None for each that reverts or answers nonsense."""
    batch = outcomes(multicall, reads)

    def parse(data: bytes) -> list[Any]:
        return [answer(read, *outcome) for read, outcome in zip(reads, batch.parse(data), strict=True)]

    return Read(multicall, batch.data, parse)


def outcomes(multicall: Address, reads: Sequence[Read[Any]]) -> Read[Outcomes]:
    """The same, with the answers left unread."""

    def parse(data: bytes) -> Outcomes:
        found: Outcomes = canonical.decode(AGGREGATE.outputs, data)[0]
        if len(found) != len(reads):
            raise MalformedData("Multicall3 answered another number of calls")
        return found

    return Read(multicall, _calldata(reads), parse)


def _calldata(reads: Sequence[Read[Any]]) -> bytes:
    """Each read may fail. For the thousand of a quote, eth-abi would take longer than all else together."""
    calls = [
        _words(int(read.to, 16), True, 3 * 32, len(read.data)) + read.data + bytes(-len(read.data) % 32)
        for read in reads
    ]
    offsets = [*accumulate(map(len, calls), initial=32 * len(calls))][:-1]
    return b"".join([AGGREGATE.selector, _words(32, len(calls), *offsets), *calls])


def _words(*numbers: int) -> bytes:
    return b"".join([number.to_bytes(32) for number in numbers])


def answer(read: Read[T], succeeded: bool, data: bytes) -> T | None:
    try:
        return read.parse(data) if succeeded else None
    except MalformedData:
        return None
