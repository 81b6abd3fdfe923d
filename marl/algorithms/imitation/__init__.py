"""Learning to act as a dataset does."""
