"""The route that the Trading API reports. It is shown and recorded, and no bound rests on it."""

from collections.abc import Mapping
from typing import Any

from swapgate.core.text import printable
from swapgate.core.tokens import Token
from swapgate.protocols.abi import MalformedData, to_hex
from swapgate.protocols.pools import NO_HOOKS, V2_FEE, Pool, Version
from swapgate.protocols.uniswapx_json import read_address, read_bytes, read_number
from swapgate_router.routing.route import RouteHop, RouteLeg, Trade
from swapgate_router.venues.trading_api.faults import items, table

_VERSIONS: Mapping[str, Version] = {"v2-pool": 2, "v3-pool": 3, "v4-pool": 4}
_MAX_LEGS = 16
_MAX_HOPS = 8
_MAX_SYMBOL = 32
_MAX_DECIMALS = 77
_FEE_LIMIT = 2**24


def read_route(trade: Trade, route: object) -> tuple[RouteLeg, ...]:
    """Largest first. Raises MalformedData."""
    legs = [_leg(trade, path) for path in items(route, "route", _MAX_LEGS)]
    if not legs:
        raise MalformedData("route is empty")
    return tuple(sorted(legs, key=lambda leg: -leg.amount_in))


def _leg(trade: Trade, path: object) -> RouteLeg:
    pools = [table(pool, "route[][]") for pool in items(path, "route[]", _MAX_HOPS)]
    if not pools:
        raise MalformedData("route has an empty path")
    paid = read_number(pools[0].get("amountIn") or 0, "amountIn")
    received = read_number(pools[-1].get("amountOut") or 0, "amountOut")
    return RouteLeg(tuple(_hop(trade, pool) for pool in pools), max(paid, 1), max(received, 1))


def _hop(trade: Trade, pool: Mapping[str, Any]) -> RouteHop:
    version = _VERSIONS.get(str(pool.get("type")))
    fee = V2_FEE if version == 2 else read_number(pool.get("fee"), "fee")
    pool_id = read_bytes(pool.get("address"), "a pool's address")
    if version is None or fee >= _FEE_LIMIT or len(pool_id) != (32 if version == 4 else 20):
        raise MalformedData("route has an unknown kind of pool")
    sold, bought = (_token(trade, table(pool.get(key), key)) for key in ("tokenIn", "tokenOut"))
    token0, token1 = sorted((sold.address, bought.address))
    hooks = read_address(pool.get("hooks") or NO_HOOKS, "hooks")
    return RouteHop(Pool(to_hex(pool_id), version, token0, token1, fee, hooks=hooks), sold, bought)


def _token(trade: Trade, token: Mapping[str, Any]) -> Token:
    address, chain = read_address(token.get("address"), "a token's address"), trade.chain
    for known in (trade.token_in, trade.token_out, chain.native, *(base.token for base in chain.base_tokens)):
        if known.address == address:
            return known
    decimals = min(read_number(token.get("decimals") or 0, "decimals"), _MAX_DECIMALS)
    return Token(address, printable(str(token.get("symbol") or ""), _MAX_SYMBOL), decimals, listed=False)
