"""From the name that a user types to the factory that builds the env."""
