"""SaucerSwap's recorded mainnet pools, opened on the simulator in place of its own market.

with start_hedera_devnet(market=open_recorded_market) as hedera:
    ...

The recordings lie beside the checkout, and a test is skipped without them.
"""

from math import floor, log

from swapgate.protocols.saucerswap import TICK_SPACINGS
from swapgate.protocols.tick_math import MAX_TICK
from swapgate_devnet.hedera.entities import WHBAR
from tests.harness.shared_data import load_json

_SIDES = ("tokenA", "tokenB")
_LEAST_PAIR_USD = 1000


def recorded_pools():
    """V2's pools in May 2026."""
    return [row for row in load_json("hedera/saucerswap_v2_pools_mainnet_2026-05-08.json") if "fee" in row]


def recorded_pairs():
    """The V1 pairs of February 2026 that join two of those pools' tokens, without the dust."""
    tokens = {row[side]["id"] for row in recorded_pools() for side in _SIDES}
    return [
        row
        for row in load_json("hedera/saucerswap_v1_v2_pools_mainnet_2026-02-25.json")
        if "lpToken" in row
        and all(row[side]["id"] in tokens for side in _SIDES)
        and 2 * _usd(row["tokenA"], row["tokenReserveA"]) >= _LEAST_PAIR_USD
    ]


def open_recorded_market(hedera):
    """Ticks were not recorded, so each pool gets one position with its liquidity and about its amounts."""
    pools = recorded_pools()
    for token in {row[side]["id"]: row[side] for row in pools for side in _SIDES}.values():
        symbol, name = ("WHBAR", "Wrapped Hbar") if token["id"] == WHBAR else (token["symbol"], token["name"])
        terms = {"name": name, "price_usd": token["priceUsd"], "token_id": token["id"]}
        hedera.create_token(symbol, token["decimals"], **terms)
    hedera.cents_per_hbar = 100 * hedera.token("HBAR").price_usd
    for row in pools:
        terms = {"fee": row["fee"], "sqrt_price_x96": int(row["sqrtRatioX96"]), "pool_id": row["contractId"]}
        pool = hedera.create_pool(row["tokenA"]["id"], 1, row["tokenB"]["id"], 1, empty=True, **terms)
        if liquidity := int(row["liquidity"]):
            hedera.add_liquidity(pool, liquidity, *_range(row, liquidity))
    for row in recorded_pairs():
        a, b = ((row[f"token{side}"]["id"], int(row[f"tokenReserve{side}"])) for side in "AB")
        hedera.create_pool(*a, *b, version=1, pool_id=row["contractId"])


def _usd(token, units):
    return int(units) / 10 ** token["decimals"] * token["priceUsd"]


def _range(row, liquidity):
    def tick(root):
        return floor(2 * log(root, 1.0001)) if root > 0 else -MAX_TICK

    root, now, spacing = int(row["sqrtRatioX96"]) / 2**96, row["tickCurrent"], TICK_SPACINGS[row["fee"]]
    lower = tick(root - int(row["amountB"]) / liquidity)
    upper = -tick(1 / root - int(row["amountA"]) / liquidity)
    return min(lower, now - spacing), max(upper, now + spacing)
