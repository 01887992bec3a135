"""The Open Intents path: an order in an escrow, which a solver fills on the destination."""
