"""Cost basis and profit, worked out from the journal."""
