"""The checks that `marl-run check-env` runs."""
