"""Accounts, fees, sending and following on Hedera."""
