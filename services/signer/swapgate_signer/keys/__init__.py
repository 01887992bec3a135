"""The keys, at rest and in use, and the passphrase that opens them."""
