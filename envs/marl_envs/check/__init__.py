"""What `marl-run check-env` tries."""
