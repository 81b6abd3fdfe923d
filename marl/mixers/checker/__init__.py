"""What `marl-run check-mixer` tries."""
