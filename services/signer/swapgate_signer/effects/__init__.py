"""Decodes a payload and bounds its worst effect on the wallet. docs/effects.md lists what is accepted.

Start at `read` for EVM chains, and at `hedera_bodies` for Hedera. No reader knows a policy or a clock.
"""
