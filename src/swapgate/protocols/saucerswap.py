"""SaucerSwap V2: Uniswap V3's factory, pools and first SwapRouter, with HBAR in the place of ether."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Self

from swapgate.core.addresses import NATIVE, Address
from swapgate.core.hedera import Status, status_name
from swapgate.protocols import saucerswap_v1, v3_pool
from swapgate.protocols.abi import Call, Function, Log, MalformedData, Read, to_hex
from swapgate.protocols.reverts import Revert
from swapgate.protocols.universal_router import v3_path

GET_POOL = Function("getPool(address,address,uint24)", "address")
FACTORY = Function("factory()", "address")
WHBAR_CONTRACT = Function("WHBAR()", "address")
WHBAR_TOKEN = Function("whbar()", "address")

# Each takes (path, recipient, deadline, the exact amount, the limit on the other).
EXACT_INPUT = Function("exactInput((bytes,address,uint256,uint256,uint256))", "uint256")
EXACT_OUTPUT = Function("exactOutput((bytes,address,uint256,uint256,uint256))", "uint256")
MULTICALL = Function("multicall(bytes[])", "bytes[]")
REFUND = Function("refundETH()")
UNWRAP = Function("unwrapWHBAR(uint256,address)")

TICK_SPACINGS = {500: 10, 1500: 30, 3000: 60, 10000: 200}

_TEXT = Function("Error(string)")
_HTS_ERRORS = {error.selector: error for error in map(Function, ("RespCode(int32)", "TransferFail(int256)"))}
_REASONS = {
    _TEXT.encode(reason): Revert(f"{meaning} ({reason})", past_limit)
    for reason, meaning, past_limit in (
        ("Too little received", "the result was past the swap's limit", True),
        ("Too much requested", "the result was past the swap's limit", True),
        ("Transaction too old", "its deadline had passed", False),
        ("STF", "the router could not take the input from the wallet", False),
        ("TF", "the pool could not pay out the token", False),
        ("IIA", "the pool received less than it was owed, as with a token that charges a fee", False),
        ("SPL", "the pool has no liquidity left in this direction", False),
    )
}
_STATUSES: dict[int, str] = {
    Status.TOKEN_NOT_ASSOCIATED_TO_ACCOUNT: "an account on the way has not associated the token",
    Status.NO_REMAINING_AUTOMATIC_ASSOCIATIONS: "the recipient has no free slot to associate the token",
    Status.SPENDER_DOES_NOT_HAVE_ALLOWANCE: "the router has no allowance",
    Status.AMOUNT_EXCEEDS_ALLOWANCE: "the router's allowance is too small",
    Status.INSUFFICIENT_TOKEN_BALANCE: "the wallet holds too little of the token",
    Status.ACCOUNT_FROZEN_FOR_TOKEN: "the token's issuer has frozen the account",
    Status.ACCOUNT_KYC_NOT_GRANTED_FOR_TOKEN: "the token's issuer has not admitted the account",
    Status.TOKEN_IS_PAUSED: "the token's issuer has paused it",
    Status.INVALID_ALIAS_KEY: "an account that has an EVM alias was named by its number",
    Status.MAX_CHILD_RECORDS_EXCEEDED: "the swap makes more transfers than one transaction may",
}


@dataclass(frozen=True, slots=True)
class Path:
    """A SaucerSwap path, from the token sold to the token bought, with a fee between each two.

    HBAR is the WHBAR token.
    """

    tokens: tuple[Address, ...]
    fees: tuple[int, ...]

    def encode(self, exact_in: bool) -> bytes:
        """The contracts walk an exact output backwards."""
        step = 1 if exact_in else -1
        return v3_path(self.tokens[::step], self.fees[::step])

    @classmethod
    def decode(cls, data: bytes, exact_in: bool) -> Self:
        if len(data) % 23 != 20 or len(data) < 43:
            raise MalformedData("a path is not two or more tokens with a fee between each two")
        tokens = tuple(Address(to_hex(data[at : at + 20])) for at in range(0, len(data), 23))
        fees = tuple(int.from_bytes(data[at : at + 3]) for at in range(20, len(data), 23))
        step = 1 if exact_in else -1
        return cls(tokens[::step], fees[::step])


@dataclass(frozen=True, slots=True)
class Swap:
    """A swap through SaucerSwap's router.

    `limit` is the least output of an exact input, or the most input of an exact output.

    `recipient` is the account's alias where it has one.
    """

    path: Path
    exact_in: bool
    amount: int
    limit: int
    recipient: Address
    deadline: int
    hbar_in: bool = False
    hbar_out: bool = False

    @property
    def most_in(self) -> int:
        return self.amount if self.exact_in else self.limit

    @property
    def least_out(self) -> int:
        return self.limit if self.exact_in else self.amount

    def encode(self, paid: Address) -> bytes:
        """The router's call for this swap alone, with its output going to `paid`."""
        function = EXACT_INPUT if self.exact_in else EXACT_OUTPUT
        return function.encode(
            (self.path.encode(self.exact_in), paid, self.deadline, self.amount, self.limit)
        )


def find_pool(factory: Address, token_a: Address, token_b: Address, fee: int) -> Read[Address | None]:
    """The deployments differ in their pools' init code, so an address is asked for, never computed."""

    def parse(data: bytes) -> Address | None:
        pool: Address = GET_POOL.result(data)
        return None if pool == NATIVE else pool

    return Read(factory, GET_POOL.encode(token_a, token_b, fee), parse)


def swap_call(router: Address, *legs: Swap) -> Call:
    """One of three shapes, none of which leaves HBAR in the router, where anyone could take it.

    Tokens for tokens is the bare swap, or a multicall of the legs; HBAR in is multicall[legs, refundETH] with
    the most input attached; HBAR out is multicall[legs to the router, unwrapWHBAR(least output, recipient)].
    The legs are parts of one trade, so they differ only in their paths and amounts.
    """
    swap = legs[0]
    if swap.hbar_in and swap.hbar_out:
        raise ValueError("HBAR cannot be on both sides of a swap")
    if swap.recipient in (NATIVE, router):
        raise ValueError("the output would stay in the router")
    calls = [leg.encode(router if swap.hbar_out else swap.recipient) for leg in legs]
    if swap.hbar_in:
        return MULTICALL.call(router, [*calls, REFUND.encode()], value=sum(leg.most_in for leg in legs))
    if swap.hbar_out:
        unwrap = UNWRAP.encode(sum(leg.least_out for leg in legs), swap.recipient)
        return MULTICALL.call(router, [*calls, unwrap])
    return MULTICALL.call(router, calls) if len(calls) > 1 else Call(router, calls[0])


def returned_amount(call_result: bytes) -> int:
    """The side that was not exact, summed over the legs, from what any of the three shapes returned."""
    results = [call_result] if len(call_result) == 32 else MULTICALL.result(call_result)
    # A refund and an unwrap return nothing.
    return sum(EXACT_INPUT.result(result) for result in [*filter(None, results)] or [b""])


def swap_amounts(
    exact_in: bool, amount: int, call_result: bytes, logs: Sequence[Log] = (), hops: Sequence[int] = (1,)
) -> tuple[int, int]:
    """What went in and what came out. `hops` counts each leg's pools.

    Only the logs of each leg's first pool show an exact input that was not all used.
    """
    if not exact_in:
        return returned_amount(call_result), amount
    swapped, firsts = [*filter(v3_pool.SWAPPED.matches, logs)], [0, *accumulate(hops[:-1])]
    if len(swapped) > firsts[-1]:
        amount = min(amount, sum(max(v3_pool.SWAPPED.values(swapped[at])[2:4]) for at in firsts))
    return amount, returned_amount(call_result)


def token_status(revert_data: bytes) -> int | None:
    """The token service's response code, where that is why the router or a pool reverted."""
    error = _HTS_ERRORS.get(revert_data[:4])
    try:
        return error.arguments(revert_data)[0] if error else None
    except MalformedData:
        return None


def describe_failure(data: bytes) -> Revert:
    """Of either router. Multicall erases a reason under 68 bytes, which the mirror node's actions keep."""
    if (status := token_status(data)) is not None:
        return Revert(f"{_STATUSES.get(status, 'the token service refused')} ({status_name(status)})")
    return _REASONS.get(data) or saucerswap_v1.describe_failure(data)
