"""A run from its checks to its end: the loop, and what watches it."""
