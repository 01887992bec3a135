"""A SaucerSwap V1 pair's average price, from its running sums in two blocks."""

from fractions import Fraction
from typing import TYPE_CHECKING

from swapgate.core.addresses import Address, checksummed
from swapgate.core.tokens import Token
from swapgate.nodes.concurrency import all_of
from swapgate.protocols.abi import Function
from swapgate.protocols.saucerswap_v1 import find_pair
from swapgate_signer.policy.file import Twap
from swapgate_signer.prices.hedera_pools import READ_GAS
from swapgate_signer.prices.sources import NoPrice

if TYPE_CHECKING:
    from swapgate.nodes.mirror_node import MirrorNode
    from swapgate.nodes.mirror_records import Head

_STATE = (
    Function("getReserves()", "uint112,uint112,uint32"),
    Function("price0CumulativeLast()", "uint256"),
    Function("price1CumulativeLast()", "uint256"),
)
_MOST_GAP = Fraction(101, 100)


async def v1_average(
    mirror: "MirrorNode", source: Twap, token: Token, quote: Token, head: "Head"
) -> Fraction:
    """Of a whole `token` in `quote`, where HBAR goes as WHBAR. Raises NoPrice or SwapgateError.

    The pair sums prices, not their logarithms, so one second at a wild price can carry a mean far up. That
    hardly moves the mean of the inverse price, and the other way round, so the two must agree.
    """
    factory, pair = mirror.chain.v1_factory, checksummed(source.pool)
    if not factory or source.pool != await mirror.read(
        find_pair(factory, token.address, quote.address), gas=READ_GAS
    ):
        raise NoPrice(f"{pair} is not the V1 pair of {token.symbol} and {quote.symbol}")
    start = await mirror.block_at(head.timestamp - source.seconds)
    ends = await all_of(*(_sums(mirror, source.pool, block) for block in (start, head))) if start else []
    if not (start and ends[0] and ends[1]):
        raise NoPrice(f"the pair {pair} has less than {source.seconds} s of prices")
    span = (head.timestamp - start.timestamp) << 112
    means = [Fraction((last - first) % 2**256, span) for first, last in zip(ends[0], ends[1], strict=True)]
    mean, inverse = means if token.address < quote.address else means[::-1]
    if not 1 / _MOST_GAP <= mean * inverse <= _MOST_GAP:
        raise NoPrice(f"the price in the pair {pair} has jumped within the last {source.seconds} s")
    return (mean + 1 / inverse) / 2 * Fraction(10) ** (token.decimals - quote.decimals)


async def _sums(mirror: "MirrorNode", pair: Address, block: "Head") -> tuple[int, int] | None:
    """The pair adds to its sums only when it is used, so they are carried forward to the block's time."""
    reserves, sum0, sum1 = await mirror.read_many([f.read(pair) for f in _STATE], block.number, READ_GAS)
    if None in (reserves, sum0, sum1) or not all(reserves):
        return None
    reserve0, reserve1, used_at = reserves
    idle = block.timestamp - used_at
    return sum0 + (reserve1 << 112) // reserve0 * idle, sum1 + (reserve0 << 112) // reserve1 * idle
