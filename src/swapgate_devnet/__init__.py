"""A local chain with the real Uniswap contracts. docs/devnet.md describes it."""

from swapgate_devnet.accounts import COSIGNER, FILLER, MAKER, TRADER, WALLET, WALLET_KEY
from swapgate_devnet.devnet import Devnet, start_devnet
from swapgate_devnet.errors import DevnetError
from swapgate_devnet.exchange import LiquidityPosition

__all__ = [
    "COSIGNER",
    "FILLER",
    "MAKER",
    "TRADER",
    "WALLET",
    "WALLET_KEY",
    "Devnet",
    "DevnetError",
    "LiquidityPosition",
    "start_devnet",
]
