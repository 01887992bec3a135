"""Decodes ABI data only where encoding the values again would give the same bytes.

Contracts read offsets and padding each in their own way, so any other encoding could mean one thing here and
another on the chain. Every offset must point at the next unread byte, which also means that no byte is read
twice: the work is linear in the data, whatever lengths and offsets it claims. It is also several times as
fast as eth-abi, so the answers that come by the thousand are read here too.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

from eth_abi.grammar import ABIType, BasicType, TupleType, parse

from swapgate.protocols.abi import Function, MalformedData

_Reader = Callable[[bytes, int], tuple[Any, int]]
"""Takes the data and where a value starts. Returns the value and where it ends."""


class _Type(NamedTuple):
    """An ABI type: how to read it, and the room that it takes."""

    read: _Reader
    dynamic: bool = False
    head_size: int = 32


def decode(types: tuple[str, ...], data: bytes, max_trailing: int = 0) -> tuple[Any, ...]:
    """The values, as `abi.decode` gives them. Up to `max_trailing` bytes may follow the last."""
    values, end = _reader(types)(data, 0)
    if len(data) - end > max_trailing:
        raise MalformedData(f"{len(data) - end} bytes follow the last value")
    return tuple(values)


def arguments(function: Function, calldata: bytes, max_trailing: int = 0) -> tuple[Any, ...]:
    if calldata[:4] != function.selector:
        raise MalformedData(f"the call is not {function.name}")
    return decode(function.inputs, calldata[4:], max_trailing)


@cache
def _reader(types: tuple[str, ...]) -> _Reader:
    return _tuple([_compile(parse(name)) for name in types]).read


def _compile(abi_type: ABIType) -> _Type:
    if abi_type.arrlist:
        if not abi_type.arrlist[-1]:
            return _array(_compile(abi_type.item_type))
        return _tuple([_compile(abi_type.item_type)] * abi_type.arrlist[-1][0])
    if isinstance(abi_type, TupleType):
        return _tuple([_compile(component) for component in abi_type.components])
    if isinstance(abi_type, BasicType):
        match abi_type.base, abi_type.sub:
            case "address", None:
                return _Type(_address)
            case "bool", None:
                return _Type(_bool)
            case "bytes", None:
                return _Type(_bytes, dynamic=True)
            case "bytes", 32:
                return _Type(lambda data, start: (data[start : start + 32], start + 32))
            case "uint", int(bits):
                return _integer(0, 2**bits)
            case "int", int(bits):
                return _integer(-(2 ** (bits - 1)), 2 ** (bits - 1))
    raise TypeError(f"no signed payload has a {abi_type}")


def _tuple(parts: Sequence[_Type]) -> _Type:
    size = sum(part.head_size for part in parts)
    dynamic = any(part.dynamic for part in parts)
    return _Type(lambda data, start: _sequence(parts, size, data, start), dynamic, 32 if dynamic else size)


def _array(item: _Type) -> _Type:
    def read(data: bytes, start: int) -> tuple[Any, int]:
        count = int.from_bytes(data[start : start + 32])
        if count * item.head_size > len(data):
            raise MalformedData("a list is longer than the data")
        return _sequence([item] * count, count * item.head_size, data, start + 32)

    return _Type(read, dynamic=True)


def _sequence(parts: Sequence[_Type], head_size: int, data: bytes, start: int) -> tuple[Any, int]:
    head, tail = start, start + head_size
    if tail > len(data):
        raise MalformedData("the data ends early")
    values = []
    for read, dynamic, _ in parts:
        if not dynamic:
            value, head = read(data, head)
        elif int.from_bytes(data[head : head + 32]) == tail - start:
            value, tail = read(data, tail)
            head += 32
        else:
            raise MalformedData("an offset is not where an encoder puts it")
        values.append(value)
    return tuple(values), tail


def _integer(least: int, beyond: int) -> _Type:
    signed = least < 0

    def read(data: bytes, start: int) -> tuple[int, int]:
        value = int.from_bytes(data[start : start + 32], signed=signed)
        if not least <= value < beyond:
            raise MalformedData("a number is too large for its type")
        return value, start + 32

    return _Type(read)


def _address(data: bytes, start: int) -> tuple[str, int]:
    if not data.startswith(b"\0" * 12, start):
        raise MalformedData("an address is longer than 20 bytes")
    return "0x" + data[start + 12 : start + 32].hex(), start + 32


def _bool(data: bytes, start: int) -> tuple[bool, int]:
    value = int.from_bytes(data[start : start + 32])
    if value > 1:
        raise MalformedData("a flag is neither 0 nor 1")
    return value == 1, start + 32


def _bytes(data: bytes, start: int) -> tuple[bytes, int]:
    length = int.from_bytes(data[start : start + 32])
    end = start + 32 + length
    padded = end + -length % 32
    if padded > len(data):
        raise MalformedData("the data ends early")
    if any(data[end:padded]):
        raise MalformedData("the padding is not zero")
    return data[start + 32 : end], padded
