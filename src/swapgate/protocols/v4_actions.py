"""The actions inside a Universal Router V4_SWAP command, in the layouts of router 2.0 and 2.1.2."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from swapgate.core.addresses import Address
from swapgate.core.chains import RouterVersion
from swapgate.protocols import canonical
from swapgate.protocols.abi import MalformedData, encode

OPEN_DELTA = 0
"""As an amount: the whole debt or credit in that currency."""

POOL_KEY = "(address,address,uint24,int24,address)"
PLAN = ("bytes", "bytes[]")
"""A byte for each action, then each action's parameters."""
_PATH = "(address,uint24,int24,address,bytes)[]"


class PoolKey(NamedTuple):
    """The five values that identify a V4 pool."""

    currency0: Address
    currency1: Address
    fee: int
    tick_spacing: int
    hooks: Address


class PathKey(NamedTuple):
    """One pool of a path. `currency` is what it pays out (exact in) or what it is paid (exact out)."""

    currency: Address
    fee: int
    tick_spacing: int
    hooks: Address
    hook_data: bytes = b""


@dataclass(frozen=True, slots=True)
class SwapSingle:
    """The action that swaps in one V4 pool.

    `amount` is the exact side; `limit` is the least out or the most in.
    """

    exact_in: bool
    key: PoolKey
    zero_for_one: bool
    amount: int
    limit: int
    hook_data: bytes = b""
    hop_limit: int = 0

    @property
    def currencies(self) -> tuple[Address, ...]:
        """From input to output."""
        return self.key[:2] if self.zero_for_one else (self.key.currency1, self.key.currency0)

    @property
    def hooks(self) -> tuple[Address, ...]:
        return (self.key.hooks,)


@dataclass(frozen=True, slots=True)
class SwapPath:
    """The action that swaps along a path of V4 pools.

    `currency` is on the exact side. The path runs from input to output for both trade types.
    """

    exact_in: bool
    currency: Address
    path: tuple[PathKey, ...]
    amount: int
    limit: int
    hop_limits: tuple[int, ...] = ()

    @property
    def currencies(self) -> tuple[Address, ...]:
        """From input to output."""
        others = [step.currency for step in self.path]
        return (self.currency, *others) if self.exact_in else (*others, self.currency)

    @property
    def hooks(self) -> tuple[Address, ...]:
        return tuple(step.hooks for step in self.path)


@dataclass(frozen=True, slots=True)
class Settle:
    """The action that pays an amount into the PoolManager."""

    currency: Address
    amount: int
    payer_is_user: bool


@dataclass(frozen=True, slots=True)
class SettleAll:
    """The action that pays all that is owed in a currency, up to `maximum`."""

    currency: Address
    maximum: int


@dataclass(frozen=True, slots=True)
class Take:
    """The action that pays an amount out of the PoolManager."""

    currency: Address
    recipient: Address
    amount: int


@dataclass(frozen=True, slots=True)
class TakeAll:
    """The action that takes all that is due in a currency, which must reach `minimum`."""

    currency: Address
    minimum: int


Action = SwapSingle | SwapPath | Settle | SettleAll | Take | TakeAll

SWAP_EXACT_IN_SINGLE = 0x06
SWAP_EXACT_IN = 0x07
SWAP_EXACT_OUT_SINGLE = 0x08
SWAP_EXACT_OUT = 0x09
SETTLE = 0x0B
SETTLE_ALL = 0x0C
TAKE = 0x0E
TAKE_ALL = 0x0F


def _layout(single: str, path: str) -> dict[int, tuple[str, ...]]:
    return {
        SWAP_EXACT_IN_SINGLE: (single,),
        SWAP_EXACT_OUT_SINGLE: (single,),
        SWAP_EXACT_IN: (path,),
        SWAP_EXACT_OUT: (path,),
        SETTLE: ("address", "uint256", "bool"),
        SETTLE_ALL: ("address", "uint256"),
        TAKE: ("address", "address", "uint256"),
        TAKE_ALL: ("address", "uint256"),
    }


LAYOUTS: dict[RouterVersion, dict[int, tuple[str, ...]]] = {
    "2.0": _layout(f"({POOL_KEY},bool,uint128,uint128,bytes)", f"(address,{_PATH},uint128,uint128)"),
    "2.1.2": _layout(
        f"({POOL_KEY},bool,uint128,uint128,uint256,bytes)", f"(address,{_PATH},uint256[],uint128,uint128)"
    ),
}


def encode_actions(actions: tuple[Action, ...], version: RouterVersion) -> bytes:
    parts = [_values(action, version != "2.0") for action in actions]
    parameters = [encode(LAYOUTS[version][code], values) for code, values in parts]
    return encode(PLAN, (bytes(code for code, _ in parts), parameters))


def _values(action: Action, has_hop_limits: bool) -> tuple[int, tuple[Any, ...]]:
    match action:
        case SwapSingle(exact_in, key, zero_for_one, amount, limit, hook_data, hop_limit):
            hop = (hop_limit,) if has_hop_limits else ()
            code = SWAP_EXACT_IN_SINGLE if exact_in else SWAP_EXACT_OUT_SINGLE
            return code, ((key, zero_for_one, amount, limit, *hop, hook_data),)
        case SwapPath(exact_in, currency, path, amount, limit, hop_limits):
            hops = (hop_limits,) if has_hop_limits else ()
            return SWAP_EXACT_IN if exact_in else SWAP_EXACT_OUT, ((currency, path, *hops, amount, limit),)
        case Settle(currency, amount, payer_is_user):
            return SETTLE, (currency, amount, payer_is_user)
        case SettleAll(currency, maximum):
            return SETTLE_ALL, (currency, maximum)
        case Take(currency, recipient, amount):
            return TAKE, (currency, recipient, amount)
        case TakeAll(currency, minimum):
            return TAKE_ALL, (currency, minimum)


def decode_actions(data: bytes, version: RouterVersion) -> tuple[Action, ...]:
    """Raises MalformedData unless `encode_actions` would give these very bytes."""
    codes, parameters = canonical.decode(PLAN, data)
    if len(codes) != len(parameters):
        raise MalformedData(f"{len(codes)} V4 actions come with {len(parameters)} sets of parameters")
    return tuple(_decode_action(code, one, version) for code, one in zip(codes, parameters, strict=True))


_PAYMENTS: dict[int, Callable[..., Action]] = {
    SETTLE: Settle,
    SETTLE_ALL: SettleAll,
    TAKE: Take,
    TAKE_ALL: TakeAll,
}


def _decode_action(code: int, data: bytes, version: RouterVersion) -> Action:
    if code not in LAYOUTS[version]:
        raise MalformedData(f"V4 action 0x{code:02x} is not a swap, a settle or a take")
    values = canonical.decode(LAYOUTS[version][code], data)
    if code in _PAYMENTS:
        return _PAYMENTS[code](*values)
    if code in (SWAP_EXACT_IN_SINGLE, SWAP_EXACT_OUT_SINGLE):
        key, zero_for_one, amount, limit, *hop, hook_data = values[0]
        exact_in = code == SWAP_EXACT_IN_SINGLE
        return SwapSingle(exact_in, PoolKey(*key), zero_for_one, amount, limit, hook_data, *hop)
    currency, path, *hops, amount, limit = values[0]
    steps = tuple(PathKey(*step) for step in path)
    return SwapPath(code == SWAP_EXACT_IN, currency, steps, amount, limit, *hops)
