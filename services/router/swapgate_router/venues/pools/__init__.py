"""Swaps by our own routes through Uniswap's V2, V3 and V4 pools."""
