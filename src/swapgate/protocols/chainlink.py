"""Chainlink's price feeds, and the feeds that tell whether a rollup's sequencer is up."""

from dataclasses import dataclass

from swapgate.core.addresses import Address
from swapgate.protocols.abi import Function, Read

DECIMALS = Function("decimals()", "uint8")
_LATEST = Function("latestRoundData()", "uint80,int256,uint256,uint256,uint80")


@dataclass(frozen=True, slots=True)
class Round:
    """A Chainlink feed's latest answer.

    Of a sequencer feed, `answer` is 0 for up and 1 for down, and has been so since `started_at`.
    """

    answer: int
    started_at: int
    updated_at: int


def latest_round(feed: Address) -> Read[Round]:
    return Read(feed, _LATEST.encode(), lambda data: Round(*_LATEST.result(data)[1:4]))
