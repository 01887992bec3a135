"""Checks, journals and drives every write, exactly once. It names no venue and no kind of chain."""
