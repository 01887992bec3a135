"""Classic swaps as the Trading API gives them: the route as JSON, permits, and the SDK's commands."""

from typing import Any

from swapgate.core.addresses import NATIVE, Address, checksummed
from swapgate.protocols import erc20, permit2, v2_pair, v3_pool, v4_pool
from swapgate.protocols.abi import MalformedData
from swapgate.protocols.permit2 import Permit, PermitDetails
from swapgate.protocols.pools import Pool
from swapgate.protocols.uniswapx_json import read_address, read_number
from swapgate.protocols.universal_router import ROUTER, Command, Sweep, Unwrap, V2Swap, V3Swap, V4Swap, Wrap
from swapgate.protocols.v4_actions import OPEN_DELTA, PathKey, Settle, SwapPath, Take
from swapgate_devnet.contracts import CONTRACTS
from swapgate_devnet.devnet import Devnet
from swapgate_devnet.hosted.pricing import PoolPath, PricedPath
from swapgate_devnet.hosted.terms import StatedTerms

_PERMIT_SECONDS = 30 * 86_400
_SIGNATURE_SECONDS = 1800


def commands(terms: StatedTerms, path: PoolPath) -> list[Command]:
    exact_in, recipient, tokens = terms.exact_in, terms.recipient, path.tokens
    amount, version = terms.amount_in if exact_in else terms.amount_out, path.pools[0].version
    wraps, unwraps = terms.token_in == NATIVE, terms.token_out == NATIVE
    if version == 4:
        hops = zip(tokens[1:] if exact_in else tokens[:-1], path.pools, strict=True)
        steps = tuple(PathKey(token, pool.fee, pool.tick_spacing, pool.hooks) for token, pool in hops)
        swap = SwapPath(
            exact_in, tokens[0 if exact_in else -1], steps, amount, terms.limit, hop_limits=terms.hop_prices
        )
        take = Take(tokens[-1], recipient, OPEN_DELTA if exact_in else amount)
        refund = [Sweep(NATIVE, recipient, 0)] if wraps and not exact_in else []
        return [V4Swap((swap, Settle(tokens[0], OPEN_DELTA, True), take)), *refund]
    sweeps = version == 2 and not exact_in  # V2 does not check an exact output
    paid = ROUTER if unwraps or sweeps else recipient
    plan: list[Command] = [Wrap(ROUTER, terms.most_in)] if wraps else []
    if version == 2:
        plan.append(
            V2Swap(exact_in, paid, amount, terms.limit, tokens, not wraps, hop_limits=terms.hop_prices)
        )
    else:
        fees = tuple(pool.fee for pool in path.pools)
        plan.append(
            V3Swap(exact_in, paid, amount, terms.limit, tokens, fees, not wraps, hop_limits=terms.hop_prices)
        )
    if unwraps:
        plan.append(Unwrap(recipient, terms.least_out))
    elif sweeps:
        plan.append(Sweep(terms.token_out, recipient, terms.least_out))
    if wraps and not exact_in:
        plan.append(Unwrap(recipient, 0))
    return plan


def needed_permit(devnet: Devnet, terms: StatedTerms, exact: bool, now: int) -> Permit | None:
    """For a month, and unless `exact` for any amount."""
    if terms.token_in == NATIVE:
        return None
    held = devnet.read(permit2.allowance(CONTRACTS.permit2, terms.swapper, terms.token_in, terms.spender))
    if held.amount >= terms.most_in and held.expiration > now:
        return None
    amount = terms.most_in if exact else 2**160 - 1
    details = PermitDetails(terms.token_in, amount, now + _PERMIT_SECONDS, held.nonce)
    return Permit((details,), terms.spender, now + _SIGNATURE_SECONDS)


def read_permit(permit_data: dict[str, Any]) -> Permit:
    try:
        values = permit_data["values"]
        details = values["details"]
        numbers = [read_number(details[name], name) for name in ("amount", "expiration", "nonce")]
        entry = PermitDetails(read_address(details["token"], "token"), *numbers)
        spender, deadline = values["spender"], values["sigDeadline"]
    except (KeyError, TypeError):
        raise MalformedData("permitData is not a PermitSingle") from None
    if entry.amount >= 2**160 or max(entry.expiration, entry.nonce) >= 2**48:
        raise MalformedData("permitData has a number too large for its type")
    return Permit((entry,), read_address(spender, "spender"), read_number(deadline, "sigDeadline"))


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
        sides = zip((pool.token0, pool.token1), devnet.read(v2_pair.reserves(pool)), strict=True)
        return fields | {
            f"reserve{side}": {"token": tokens[token], "quotient": str(units)}
            for side, (token, units) in enumerate(sides)
        }
    if pool.version == 4:
        fields |= {"tickSpacing": pool.tick_spacing, "hooks": checksummed(pool.hooks)}
    liquidity = (
        v3_pool.liquidity(pool) if pool.version == 3 else v4_pool.liquidity(CONTRACTS.v4_state_view, pool)
    )
    numbers = (pool.fee, devnet.read(liquidity), *devnet.slot0(pool))
    return fields | dict(
        zip(("fee", "liquidity", "sqrtRatioX96", "tickCurrent"), map(str, numbers), strict=True)
    )
