"""Contract functions, events and calls, on top of eth-abi."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from eth_abi import abi as eth_abi
from eth_abi.exceptions import DecodingError
from eth_abi.grammar import TupleType, parse
from eth_hash.auto import keccak

from swapgate.core.addresses import Address

T = TypeVar("T")

MAX_UINT256 = 2**256 - 1


class MalformedData(ValueError):
    """The bytes are not what the ABI types describe."""


def encode(types: Sequence[str], values: Sequence[Any]) -> bytes:
    return eth_abi.encode(types, values)


def decode(types: Sequence[str], data: bytes) -> tuple[Any, ...]:
    """Addresses come back in lower case. Bytes after the last value are ignored."""
    try:
        return eth_abi.decode(types, data)
    except (DecodingError, OverflowError, UnicodeDecodeError) as error:
        raise MalformedData(f"the data is not ({','.join(types)})") from error


def to_hex(data: bytes) -> str:
    return "0x" + data.hex()


def from_hex(text: str) -> bytes:
    return bytes.fromhex(text.removeprefix("0x"))


def split_types(types: str) -> tuple[str, ...]:
    """`address,(uint256,bool)` as its two types."""
    if not types:
        return ()
    parsed = parse(f"({types})")
    assert isinstance(parsed, TupleType)
    return tuple(component.to_type_str() for component in parsed.components)


@dataclass(frozen=True, slots=True)
class Call:
    """What a transaction asks of a contract."""

    to: Address
    data: bytes = b""
    value: int = 0


@dataclass(frozen=True, slots=True)
class Read(Generic[T]):
    """A view call, with the way to read its answer. `parse` raises MalformedData."""

    to: Address
    data: bytes
    parse: Callable[[bytes], T]


@dataclass(frozen=True, slots=True)
class Log:
    """An event that a contract emitted, with its place in the chain."""

    address: Address
    topics: tuple[bytes, ...]
    data: bytes
    block_number: int = 0
    block_hash: str = ""
    index: int = 0
    tx_hash: str = ""


class Function:
    """A contract function, such as `Function("balanceOf(address)", "uint256")`."""

    def __init__(self, signature: str, returns: str = "") -> None:
        self.name, _, arguments = signature.partition("(")
        self.selector = keccak(signature.encode())[:4]
        self.inputs = split_types(arguments[:-1])
        self.outputs = split_types(returns)

    def encode(self, *arguments: Any) -> bytes:
        return self.selector + encode(self.inputs, arguments)

    def arguments(self, calldata: bytes) -> tuple[Any, ...]:
        if calldata[:4] != self.selector:
            raise MalformedData(f"the call is not {self.name}")
        return decode(self.inputs, calldata[4:])

    def result(self, data: bytes) -> Any:
        """The returned value, or a tuple of them where there are several."""
        values = decode(self.outputs, data)
        return values[0] if len(values) == 1 else values

    def read(self, to: Address, *arguments: Any) -> Read[Any]:
        return Read(to, self.encode(*arguments), self.result)

    def call(self, to: Address, *arguments: Any, value: int = 0) -> Call:
        return Call(to, self.encode(*arguments), value)


class Event:
    """A contract event, such as `Event("Transfer(address,address,uint256)", indexed=(0, 1))`.

    Indexed values must be static.
    """

    def __init__(self, signature: str, indexed: Sequence[int] = ()) -> None:
        self.topic = keccak(signature.encode())
        types = split_types(signature.partition("(")[2][:-1])
        self._order = [*indexed, *(i for i in range(len(types)) if i not in indexed)]
        self._types = [types[i] for i in self._order]
        self._topics = 1 + len(indexed)

    def matches(self, log: Log) -> bool:
        return len(log.topics) == self._topics and log.topics[0] == self.topic

    def values(self, log: Log) -> tuple[Any, ...]:
        """The values in the signature's order."""
        indexed = self._topics - 1
        decoded = decode(self._types[:indexed], b"".join(log.topics[1:])) + decode(
            self._types[indexed:], log.data
        )
        by_position = dict(zip(self._order, decoded, strict=True))
        return tuple(by_position[i] for i in range(len(decoded)))
