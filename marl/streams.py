"""A run's random numbers."""

import numpy as np

_PURPOSES = (
    *("envs", "exploration", "sampling", "evaluation", "random play", "final policy", "reinitialise"),
    *("pool", "teams"),
)


def stream(seed: int, purpose: str, *owner: int) -> np.random.Generator:
    """Make the generator for one purpose and owner, such as an actor's number. No owner counts as 0."""
    return np.random.default_rng([seed, _PURPOSES.index(purpose), *owner])
