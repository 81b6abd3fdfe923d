"""Translate between an env's own spaces and the team's arrays."""
