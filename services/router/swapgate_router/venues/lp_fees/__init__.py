"""The fees of the wallet's liquidity positions."""
