"""Runners decide when and where to collect and learn. Nothing here names an algorithm."""
