"""Swaps on SaucerSwap V1 and V2, on Hedera."""
