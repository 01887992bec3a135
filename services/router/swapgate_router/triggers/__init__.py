"""Swaps that the router makes later, at a price or on a schedule."""
