"""Checks across settings: sizes that cannot fit, keys that do nothing, and the keys of EPyMARL."""
