"""Uniswap's hosted services, and the checks on all that they return."""
