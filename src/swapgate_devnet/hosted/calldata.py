"""Calldata for Universal Router 2.1.2, with the commands that Uniswap's SDK emits for one path."""

from collections.abc import Sequence
from typing import Any

from swapgate.core.addresses import NATIVE, Address
from swapgate.protocols.abi import Function, encode, from_hex, split_types
from swapgate_devnet.hosted.permits import Permit
from swapgate_devnet.hosted.pricing import PoolPath
from swapgate_devnet.hosted.terms import StatedTerms

SignedPermit = tuple[Permit, bytes]
_Step = tuple[int, bytes]
"""A command or a V4 action: its code and its input."""

_EXECUTE = Function("execute(bytes,bytes[],uint256)")
_V3_SWAP, _SWEEP, _V2_SWAP, _PERMIT, _WRAP, _UNWRAP, _V4_SWAP = 0x00, 0x04, 0x08, 0x0A, 0x0B, 0x0C, 0x10
_V4_EXACT_IN, _V4_EXACT_OUT, _SETTLE, _TAKE = 0x07, 0x09, 0x0B, 0x0E
_V4_PATH = "(address,(address,uint24,int24,address,bytes)[],uint256[],uint128,uint128)"
_THE_ROUTER = Address(f"0x{2:040x}")
_OPEN = 0


def execute(terms: StatedTerms, path: PoolPath, permit: SignedPermit | None, deadline: int) -> bytes:
    steps = [(_PERMIT, permit[0].as_input(permit[1]))] if permit else []
    steps += _v4(terms, path) if path.pools[0].version == 4 else _v2_or_v3(terms, path)
    return _EXECUTE.encode(*_columns(steps), deadline)


def _v2_or_v3(terms: StatedTerms, path: PoolPath) -> list[_Step]:
    exact_out, v2 = not terms.exact_in, path.pools[0].version == 2
    wraps, unwraps = terms.token_in == NATIVE, terms.token_out == NATIVE
    sweeps = v2 and exact_out  # V2 does not check an exact output
    limit = 0 if unwraps and terms.exact_in else terms.limit  # the unwrap checks it
    head = (_THE_ROUTER if unwraps or sweeps else terms.recipient, terms.exact, limit)
    tail = (not wraps, terms.hop_prices)
    steps = [_step(_WRAP, "address,uint256", _THE_ROUTER, terms.most_in)] if wraps else []
    layout = "address,uint256,uint256,{},bool,uint256[]"
    if v2:
        steps.append(_step(_V2_SWAP + exact_out, layout.format("address[]"), *head, path.tokens, *tail))
    else:
        parts = [from_hex(path.start)]
        for pool, token in zip(path.pools, path.tokens[1:], strict=True):
            parts += [pool.fee.to_bytes(3), from_hex(token)]
        packed = b"".join(reversed(parts) if exact_out else parts)
        steps.append(_step(_V3_SWAP + exact_out, layout.format("bytes"), *head, packed, *tail))
    if unwraps:
        steps.append(_step(_UNWRAP, "address,uint256", terms.recipient, terms.least_out))
    elif sweeps:
        steps.append(_sweep(terms.token_out, terms.recipient, terms.least_out))
    if wraps and exact_out:
        steps.append(_step(_UNWRAP, "address,uint256", terms.recipient, 0))
    return steps


def _v4(terms: StatedTerms, path: PoolPath) -> list[_Step]:
    first, *between, last = path.tokens
    if terms.exact_in:
        action, known, others, taken = _V4_EXACT_IN, first, [*between, last], _OPEN
    else:
        action, known, others, taken = _V4_EXACT_OUT, last, [first, *between], terms.amount_out
    keys = [
        (token, pool.fee, pool.tick_spacing, pool.hooks, b"")
        for token, pool in zip(others, path.pools, strict=True)
    ]
    actions = [
        _step(action, _V4_PATH, (known, keys, terms.hop_prices, terms.exact, terms.limit)),
        _step(_SETTLE, "address,uint256,bool", first, _OPEN, True),
        _step(_TAKE, "address,address,uint256", last, terms.recipient, taken),
    ]
    refund = [_sweep(NATIVE, terms.recipient, 0)] if first == NATIVE and not terms.exact_in else []
    return [_step(_V4_SWAP, "bytes,bytes[]", *_columns(actions)), *refund]


def _sweep(token: Address, recipient: Address, least: int) -> _Step:
    return _step(_SWEEP, "address,address,uint256", token, recipient, least)


def _step(code: int, types: str, *values: Any) -> _Step:
    return code, encode(split_types(types), values)


def _columns(steps: Sequence[_Step]) -> tuple[bytes, list[bytes]]:
    return bytes(code for code, _ in steps), [data for _, data in steps]
