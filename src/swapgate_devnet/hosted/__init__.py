"""Stand-ins for the services and fillers of Uniswap, Across and Open Intents. See docs/devnet.md."""

from swapgate_devnet.hosted.book import BookedOrder
from swapgate_devnet.hosted.cross_chain import CrossChain, start_cross_chain
from swapgate_devnet.hosted.hosted import Hosted, start_hosted
from swapgate_devnet.hosted.open_intents.lies import QUOTE_LIES
from swapgate_devnet.hosted.terms import BRIDGE_LIES, FEE_LIES, LIES, STRANGER

__all__ = [
    "BRIDGE_LIES",
    "FEE_LIES",
    "LIES",
    "QUOTE_LIES",
    "STRANGER",
    "BookedOrder",
    "CrossChain",
    "Hosted",
    "start_cross_chain",
    "start_hosted",
]
