"""Stand-ins for the Open Intents order server, a solver and a keeper. They share no codec with the router."""
