"""What a runner needs of any source of experience."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from marl_envs.spec import Arrays


class Source(ABC):
    """Where a learner's batches come from: fresh rollouts, replay or a dataset. All fields are alike."""

    @abstractmethod
    def add(self, experience: Arrays) -> None:
        """Add the sequences of a batch."""

    @abstractmethod
    def ready(self) -> bool:
        """Tell whether there is something to sample."""

    @abstractmethod
    def sample(self, updates: int, progress: float) -> Iterator[tuple[int, Arrays]]:
        """Yield the data for `updates` updates, as pairs: a number of updates, and their sequences.

        `progress` is the share of the run that is done.
        """

    def initial_contents(self) -> Iterator[Arrays]:
        """Yield the experience that was there before the run, for the running statistics."""
        return iter(())

    def report(self, errors: np.ndarray) -> None:  # noqa: B027 (only priorities need it)
        """Record the learner's error for each sequence of the batch sampled last."""

    @abstractmethod
    def save(self) -> dict[str, Any]:
        """Make the contents durable, and return the state that a checkpoint must hold."""

    @abstractmethod
    def restore(self, state: dict[str, Any]) -> None:
        """Go back to a saved state, or raise a RunError and change nothing."""

    def files(self) -> list[str]:
        """List the files that the last saved state refers to."""
        return []

    def release(self, needed: Iterable[str]) -> None:  # noqa: B027 (only replay has files)
        """Keep the `needed` files for checkpoints from now on, and delete those that nothing needs."""
