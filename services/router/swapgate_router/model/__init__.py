"""What the journal stores: plans, operations and their parts."""
