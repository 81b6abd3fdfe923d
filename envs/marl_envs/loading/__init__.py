"""From the name that a user types to a batch of envs."""
