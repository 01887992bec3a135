"""The fixed prices at which the stand-in solver deals."""

from swapgate.core.addresses import Address
from swapgate.core.tokens import Token
from swapgate_devnet.devnet import Devnet

USD = 10**18
"""A dollar, in the units of `unit_worth`."""

_PRICES = {"ETH": 3000, "WETH": 3000, "USDC": 1, "USDT": 1, "DAI": 1, "WBTC": 60_000}


def priced_tokens(chain: Devnet) -> dict[Address, Token]:
    return {token.address: token for symbol, token in chain.tokens.items() if symbol in _PRICES}


def unit_worth(token: Token) -> int:
    """What one base unit is worth."""
    return int(_PRICES[token.symbol] * USD // 10**token.decimals)
