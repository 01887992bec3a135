"""SaucerSwap V1: Uniswap V2's factory, pairs and Router02, with HBAR in the place of ether."""

from dataclasses import dataclass

from swapgate.core.addresses import NATIVE, Address
from swapgate.protocols import v2_pair
from swapgate.protocols.abi import Call, Function, MalformedData, Read
from swapgate.protocols.reverts import Revert, describe_revert

GET_PAIR = Function("getPair(address,address)", "address")
GET_RESERVES = v2_pair.RESERVES

# Each takes the exact amount and the limit on the other, then the path, the recipient and the deadline.
# With HBAR in, the input is the attached value and no argument. Each returns the amount at every token.
EXACT_TOKENS_FOR_TOKENS, TOKENS_FOR_EXACT_TOKENS, EXACT_TOKENS_FOR_HBAR, TOKENS_FOR_EXACT_HBAR = (
    Function(f"{name}(uint256,uint256,address[],address,uint256)", "uint256[]")
    for name in (
        "swapExactTokensForTokens",
        "swapTokensForExactTokens",
        "swapExactTokensForETH",
        "swapTokensForExactETH",
    )
)
EXACT_HBAR_FOR_TOKENS, HBAR_FOR_EXACT_TOKENS = (
    Function(f"{name}(uint256,address[],address,uint256)", "uint256[]")
    for name in ("swapExactETHForTokens", "swapETHForExactTokens")
)
SWAPS = {
    (True, False, False): EXACT_TOKENS_FOR_TOKENS,
    (False, False, False): TOKENS_FOR_EXACT_TOKENS,
    (True, True, False): EXACT_HBAR_FOR_TOKENS,
    (False, True, False): HBAR_FOR_EXACT_TOKENS,
    (True, False, True): EXACT_TOKENS_FOR_HBAR,
    (False, False, True): TOKENS_FOR_EXACT_HBAR,
}
"""By whether the input is exact, whether HBAR goes in, and whether HBAR comes out."""

TRANSFER_FAILED = "Safe token transfer failed!"
"""All that V1 says when the token service refuses a transfer."""

_TEXT = Function("Error(string)")
_REASONS = {
    _TEXT.encode(reason): Revert(f"{meaning} ({reason})", past_limit)
    for reason, meaning, past_limit in (
        ("UniswapV2Router: INSUFFICIENT_OUTPUT_AMOUNT", "the result was past the swap's limit", True),
        ("UniswapV2Router: EXCESSIVE_INPUT_AMOUNT", "the result was past the swap's limit", True),
        ("UniswapV2Router: EXPIRED", "its deadline had passed", False),
        (
            "UniswapV2: K",
            "the pair received less than it was owed, as with a token that charges a fee",
            False,
        ),
        (TRANSFER_FAILED, "the token service refused a transfer", False),
    )
}


@dataclass(frozen=True, slots=True)
class Swap:
    """A swap through SaucerSwap V1's router.

    `path` runs from the token sold to the token bought, and has the WHBAR token for HBAR.

    `limit` is the least output of an exact input, or the most input of an exact output.

    `recipient` is the account's alias where it has one.
    """

    path: tuple[Address, ...]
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


def find_pair(factory: Address, token_a: Address, token_b: Address) -> Read[Address | None]:
    def parse(data: bytes) -> Address | None:
        pair: Address = GET_PAIR.result(data)
        return None if pair == NATIVE else pair

    return Read(factory, GET_PAIR.encode(token_a, token_b), parse)


def swap_call(router: Address, swap: Swap) -> Call:
    """The router refunds and unwraps HBAR by itself."""
    if swap.hbar_in and swap.hbar_out:
        raise ValueError("HBAR cannot be on both sides of a swap")
    if swap.recipient in (NATIVE, router):
        raise ValueError("the output would be lost")
    function = SWAPS[swap.exact_in, swap.hbar_in, swap.hbar_out]
    rest = (list(swap.path), swap.recipient, swap.deadline)
    if swap.hbar_in:
        return function.call(router, swap.least_out, *rest, value=swap.most_in)
    return function.call(router, swap.amount, swap.limit, *rest)


def swap_amounts(call_result: bytes) -> tuple[int, int]:
    """What went in and what came out, from what any of the six calls returned."""
    amounts = EXACT_TOKENS_FOR_TOKENS.result(call_result)
    if len(amounts) < 2:
        raise MalformedData("the router returned fewer than two amounts")
    return amounts[0], amounts[-1]


def describe_failure(data: bytes) -> Revert:
    return _REASONS.get(data) or describe_revert(data)
