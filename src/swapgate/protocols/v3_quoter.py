"""V3's QuoterV2, which prices a swap by running it."""

from swapgate.core.addresses import Address
from swapgate.protocols.abi import Function, Read
from swapgate.protocols.pools import Pool

_EXACT_IN = Function("quoteExactInputSingle((address,address,uint256,uint24,uint160))", "uint256,uint160")


def quote(
    quoter: Address, pool: Pool, zero_for_one: bool, amount: int, sqrt_price_limit: int
) -> Read[tuple[int, int]]:
    """The output for this input, and the price after. The swap stops short where it reaches the limit."""
    sold, bought = (pool.token0, pool.token1) if zero_for_one else (pool.token1, pool.token0)
    return _EXACT_IN.read(quoter, (sold, bought, amount, pool.fee, sqrt_price_limit))
