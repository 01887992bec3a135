"""Funds, simulation, sending and following on an EVM chain."""
