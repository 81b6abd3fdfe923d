"""Q-learning and value decomposition."""
