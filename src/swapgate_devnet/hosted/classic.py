"""The route of a classic quote, as the Trading API shows it."""

from typing import Any

from swapgate.core.addresses import Address, checksummed
from swapgate.protocols import erc20
from swapgate.protocols.abi import Function, from_hex
from swapgate.protocols.pools import Pool
from swapgate_devnet.contracts import CONTRACTS
from swapgate_devnet.devnet import Devnet
from swapgate_devnet.hosted.pricing import PricedPath, reserves

_V3_LIQUIDITY = Function("liquidity()", "uint128")
_V4_LIQUIDITY = Function("getLiquidity(bytes32)", "uint128")


def route_json(devnet: Devnet, route: PricedPath) -> list[dict[str, Any]]:
    """Only a route's first pool has `amountIn`, and only its last `amountOut`."""
    tokens = {token: _token_json(devnet, token) for token in route.path.tokens}
    hops = zip(route.path.pools, route.path.tokens, route.path.tokens[1:], strict=False)
    pools = [
        {"tokenIn": tokens[sold], "tokenOut": tokens[bought], **_pool_json(devnet, pool, tokens)}
        for pool, sold, bought in hops
    ]
    pools[0]["amountIn"], pools[-1]["amountOut"] = str(route.amounts[0]), str(route.amounts[-1])
    return pools


def _token_json(devnet: Devnet, address: Address) -> dict[str, Any]:
    known = next((token for token in devnet.tokens.values() if token.address == address), None)
    return {
        "address": checksummed(address),
        "chainId": devnet.chain_id,
        "symbol": known.symbol if known else "UNKNOWN",
        "decimals": str(known.decimals if known else devnet.read(erc20.DECIMALS.read(address))),
    }


def _pool_json(devnet: Devnet, pool: Pool, tokens: dict[Address, dict[str, Any]]) -> dict[str, Any]:
    address = pool.id if pool.version == 4 else checksummed(Address(pool.id))
    fields: dict[str, Any] = {"type": f"v{pool.version}-pool", "address": address}
    if pool.version == 2:
        sides = zip((pool.token0, pool.token1), reserves(devnet, pool), strict=True)
        return fields | {
            f"reserve{side}": {"token": tokens[token], "quotient": str(units)}
            for side, (token, units) in enumerate(sides)
        }
    if pool.version == 4:
        fields |= {"tickSpacing": pool.tick_spacing, "hooks": checksummed(pool.hooks)}
    liquidity = (
        _V3_LIQUIDITY.read(Address(pool.id))
        if pool.version == 3
        else _V4_LIQUIDITY.read(CONTRACTS.v4_state_view, from_hex(pool.id))
    )
    numbers = (pool.fee, devnet.read(liquidity), *devnet.slot0(pool))
    return fields | dict(
        zip(("fee", "liquidity", "sqrtRatioX96", "tickCurrent"), map(str, numbers), strict=True)
    )
