"""A run's folder: its config, checkpoints and metrics."""
