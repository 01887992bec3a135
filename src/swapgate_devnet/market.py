"""The devnet's tokens, their prices and their pools."""

from dataclasses import dataclass, field, replace
from math import isqrt
from typing import Any

from swapgate.core.tokens import Token
from swapgate.protocols.pools import Pool, Version
from swapgate_devnet.accounts import WALLET
from swapgate_devnet.contracts import ETHEREUM, WETH
from swapgate_devnet.exchange import Exchange

MAIN_TOKENS = ("WETH", "USDC", "USDT", "DAI", "WBTC")

_PRICES = {"ETH": 3000, "WETH": 3000, "WBTC": 60_000, "wstETH": 3600}  # any other token is worth $1
_WALLET_USD = 1_000_000
_LIKE_TETHER: dict[str, Any] = {"no_return": True, "approve_through_zero": True}
_ODD_TOKENS: dict[str, dict[str, Any]] = {
    "NORET": {"symbol": "NORET", "name": "No Return Value", "no_return": True},
    "RESET": {"symbol": "RESET", "name": "Approve Through Zero", "approve_through_zero": True},
    "BYTES": {"symbol": "BYTES", "name": "Bytes32 Metadata", "bytes32_metadata": True},
    "TAX": {"symbol": "TAX", "name": "Transfer Tax", "tax_bps": 200},
    "TWIN": {"symbol": "TWIN", "name": "First Twin"},
    "TWIN2": {"symbol": "TWIN", "name": "Second Twin"},
}

# Version, tokens, fee, and the USD on each side of the full-range position.
_POOLS: tuple[tuple[Version, str, str, int, int], ...] = (
    (2, "WETH", "USDC", 3000, 30_000_000),
    (3, "WETH", "USDC", 500, 15_000_000),
    (3, "WETH", "USDC", 3000, 12_000_000),
    (4, "WETH", "USDC", 500, 9_000_000),
    (4, "ETH", "USDC", 500, 9_000_000),
    (3, "WBTC", "WETH", 3000, 6_000_000),
    (3, "WETH", "USDT", 3000, 3_000_000),
    (3, "USDT", "USDC", 100, 6_000_000),
    (4, "USDT", "USDC", 100, 3_000_000),
    (3, "DAI", "USDC", 100, 6_000_000),
    (2, "DAI", "USDC", 3000, 3_000_000),
    (3, "wstETH", "WETH", 100, 1_800_000),
    (3, "NORET", "USDC", 3000, 600_000),
    (3, "RESET", "USDC", 3000, 600_000),
    (2, "BYTES", "WETH", 3000, 1_200_000),
    (2, "TAX", "WETH", 3000, 1_200_000),
    (2, "TWIN", "USDC", 3000, 600_000),
    (2, "TWIN2", "DAI", 3000, 300_000),
)
# Ticks on each side of the price, and liquidity as a multiple of the full-range position's.
_RANGES = ((120, 8), (600, 6), (2400, 4), (9000, 1))


@dataclass
class DevnetMarket:
    """The tokens and pools with which a devnet starts."""

    tokens: dict[str, Token] = field(default_factory=lambda: {"ETH": ETHEREUM.native, "WETH": WETH})
    pools: list[Pool] = field(default_factory=list)


def open_market(chain: Exchange) -> DevnetMarket:
    market = DevnetMarket()
    tokens = market.tokens
    for base in ETHEREUM.base_tokens[1:]:
        quirks = _LIKE_TETHER if base.symbol == "USDT" else {}
        token = chain.deploy_token(base.symbol, base.decimals, name=base.name, at=base.address, **quirks)
        tokens[base.symbol] = replace(token, listed=base.symbol in MAIN_TOKENS)
    for key, options in _ODD_TOKENS.items():
        tokens[key] = replace(chain.deploy_token(**options), listed=True)
    chain.deploy_feed(_PRICES["ETH"] * 10**8, at=ETHEREUM.native_usd_feed)

    def worth(key: str, usd: int) -> int:
        units: int = usd * 10 ** tokens[key].decimals // _PRICES.get(key, 1)
        return units

    for version, a, b, fee, usd in _POOLS:
        pool = chain.create_pool(version, tokens[a], worth(a, usd), tokens[b], worth(b, usd), fee=fee)
        market.pools.append(pool)
        if version != 2:
            tick, liquidity = chain.slot0(pool)[1], isqrt(worth(a, usd) * worth(b, usd))
            for width, multiple in _RANGES:
                chain.add_liquidity(pool, liquidity * multiple, tick - width, tick + width)
    for key, token in tokens.items():
        if token.listed and not token.is_native:
            chain.mint(token, WALLET, worth(key, _WALLET_USD))
    return market
