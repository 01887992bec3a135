"""Mirror node requests of a quote and of a swap on Hedera, with default settings and no SaucerSwap key."""

import re
import time
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from benchmarks.results import Row, Section, run, table
from benchmarks.tap import REST_PATH, Request, Tap, in_sequence, tapped
from swapgate.v1.swap_pb2 import ExecuteSwapRequest
from swapgate.v1.trade_pb2 import GetQuoteRequest
from swapgate_devnet.hedera import HBAR, start_hedera_devnet
from tests.harness.hedera import HederaStack

_DELAY_SECONDS = 0.15  # far above the time between requests that are sent together
_LAG_SECONDS = 4
_IDLE_SECONDS = 61
_WARM_QUOTES = 20
_MOST_IN_SEQUENCE, _MOST_REQUESTS = 2, 12
_USDC, _XSAUCE = "0.0.456858", "0.0.1460200"


class _Cost(NamedTuple):
    requests: list[Request]
    round_trips: int
    seconds: float

    def __str__(self) -> str:
        return f"{len(self.requests)} requests, {self.round_trips} in sequence"


def measure() -> Section:
    with start_hedera_devnet() as network, tapped(network.mirror.url, REST_PATH) as tap:
        network.mirror.reject_quoter()
        network.mirror.lag, tap.delay = _LAG_SECONDS, _DELAY_SECONDS
        defaults = {"mirror_urls": [tap.url], "saucerswap_api_key": None, "poll_seconds": None}
        with HederaStack(network, chain=defaults) as stack:

            def quote(sold: str, bought: str) -> object:
                request = GetQuoteRequest(chain=network.name, amount="100", token_in=sold, token_out=bought)
                return stack.router.GetQuote(request)

            def swap() -> object:
                request = ExecuteSwapRequest(
                    chain=network.name, amount="100", token_in="HBAR", token_out=_USDC
                )
                return stack.router.ExecuteSwap(request)

            def idle_minute() -> None:
                for _ in range(6):
                    network.swap(network.pool("HBAR", "USDC", 1500), "HBAR", 1000 * HBAR)
                    time.sleep(_IDLE_SECONDS / 6)

            costs = {"cold": _cost(tap, lambda: quote("HBAR", _USDC))}
            costs["further"] = _cost(tap, lambda: quote(_USDC, _XSAUCE))
            tap.wait_for_quiet(3)
            quote("HBAR", _USDC)
            costs["warm"] = _cost(tap, lambda: [quote("HBAR", _USDC) for _ in range(_WARM_QUOTES)], quiet=0)
            idle_minute()
            costs["idle"] = _cost(tap, lambda: quote("HBAR", _USDC))
            idle_minute()
            costs["idle, 3 hops"] = _cost(tap, lambda: quote(_USDC, _XSAUCE))
            swap()
            costs["swap"] = _cost(tap, swap)
    idle = costs["idle"], costs["idle, 3 hops"]
    rows = [
        Row(
            "Hedera: mirror requests per warm quote",
            f"{len(costs['warm'].requests)} in {_WARM_QUOTES} quotes",
            "0",
            not costs["warm"].requests,
        ),
        Row(
            "Hedera: a quote after an idle minute",
            f"{idle[0]}; over three pools {idle[1]}",
            f"At most {_MOST_IN_SEQUENCE} round trips and {_MOST_REQUESTS} requests",
            all(c.round_trips <= _MOST_IN_SEQUENCE and len(c.requests) <= _MOST_REQUESTS for c in idle),
        ),
        Row("Hedera: first quote after a start with no cache", str(costs["cold"])),
        Row("Hedera: first quote of a further token", str(costs["further"])),
        Row(
            "Hedera: a later swap, until its result shows", f"{costs['swap']}, {costs['swap'].seconds:.1f} s"
        ),
    ]
    return Section(rows, table([(name, str(cost), _kinds(cost)) for name, cost in costs.items()]))


def _cost(tap: Tap, action: Callable[[], object], quiet: float = 3) -> _Cost:
    """Requests that it leaves running count too, but not as round trips."""
    if quiet:
        tap.wait_for_quiet(quiet)
    started = time.monotonic()
    action()
    ended = time.monotonic()
    if quiet:
        tap.wait_for_quiet()
    sent = tap.since(started)
    return _Cost(sent, len(in_sequence(sent, ended)), ended - started)


def _kinds(cost: _Cost) -> str:
    paths = Counter(re.sub(r"/0[.x][^/]+", "/ID", r.method.removeprefix("/api/v1")) for r in cost.requests)
    return ", ".join(f"{count} {path}" for path, count in paths.most_common())


if __name__ == "__main__":
    run("hedera", measure)
