"""One object for each configured chain, so that the API need not ask what kind it is."""
