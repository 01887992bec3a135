"""Swaps on SaucerSwap V2, on Hedera."""
