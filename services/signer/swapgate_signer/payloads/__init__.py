"""The things that the signer signs, and the bytes that each signature covers."""
