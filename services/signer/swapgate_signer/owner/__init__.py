"""What the owner may do to a running signer: decide, pause, reload, withdraw and revoke."""
