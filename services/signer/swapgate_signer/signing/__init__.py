"""Takes a payload from its bytes to its signature, or to a refusal. Start at `signer`."""
