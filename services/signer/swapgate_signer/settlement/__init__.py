"""What the signer reads from its own node about what it has signed."""
