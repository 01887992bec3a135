"""Reads the signer's own prices from its node, and checks each source against the market."""
