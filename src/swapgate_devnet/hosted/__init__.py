"""Stand-ins for Uniswap's and Across's hosted services, and for their fillers. See docs/devnet.md."""

from swapgate_devnet.hosted.book import BookedOrder
from swapgate_devnet.hosted.cross_chain import CrossChain, start_cross_chain
from swapgate_devnet.hosted.hosted import Hosted, start_hosted
from swapgate_devnet.hosted.terms import BRIDGE_LIES, FEE_LIES, LIES, STRANGER

__all__ = [
    "BRIDGE_LIES",
    "FEE_LIES",
    "LIES",
    "STRANGER",
    "BookedOrder",
    "CrossChain",
    "Hosted",
    "start_cross_chain",
    "start_hosted",
]
