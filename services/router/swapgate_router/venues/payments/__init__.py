"""Payments: the coin or a token, sent to another account."""
