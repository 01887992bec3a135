"""The signer: holds the keys, and signs only what it has decoded and its policy allows.

Start at `signing.signer`, which takes a request from its bytes to its signature. docs/security.md gives an
order in which to read the rest.
"""
