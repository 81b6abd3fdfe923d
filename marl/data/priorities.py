"""Proportional prioritised sampling (Schaul et al. 2016)."""

from __future__ import annotations

from typing import Any

import numpy as np

from marl.config.sections import Priorities
from marl.data.sliding import SumTree


class PriorityTable:
    """A priority for each item that can be sampled, oldest first. A new item gets the highest so far.

    Drawing, adding or updating an item takes time in the logarithm of their number. The items are a run of
    the leaves of a sum tree, which moves right, and goes back to the left when it reaches the end.
    """

    def __init__(self, settings: Priorities) -> None:
        self._settings = settings
        self._highest = 1.0
        self._tree = SumTree(1)
        self._start = 0
        self._stop = 0

    def slide(self, added: int, dropped: int) -> None:
        """Append `added` new items, and then drop the `dropped` oldest."""
        if self._stop + added > self._tree.capacity:
            self._lay_out(self._values, _capacity_for(len(self._values) + added))
        self._tree.set(np.arange(self._stop, self._stop + added), self._highest)
        self._tree.set(np.arange(self._start, self._start + dropped), 0.0)
        self._start += dropped
        self._stop += added

    def draw(
        self, rng: np.random.Generator, shape: tuple[int, int], progress: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Sample items `[updates, batch]` and their importance weights. Each update's largest is 1."""
        items = self._tree.find(rng.random(shape)).clip(self._start, self._stop - 1) - self._start
        beta = self._settings.beta + (1 - self._settings.beta) * progress
        drawn = self._values[items]
        return items, (drawn.min(axis=1, keepdims=True) / drawn) ** beta

    def update(self, items: np.ndarray, errors: np.ndarray) -> None:
        """Set the priorities of `items [K]` from their absolute TD `errors [K]`."""
        self._tree.set(self._start + items, (errors.astype(np.float64) + 1e-3) ** self._settings.alpha)
        self._highest = max(self._highest, float(self._values[items].max()))

    def state(self) -> dict[str, Any]:
        """Return the priorities, and their place in the tree, which affects how their sums round."""
        place = {"capacity": self._tree.capacity, "start": self._start}
        return {"values": self._values, "highest": self._highest, **place}

    def restore(self, state: dict[str, Any]) -> None:
        """Go back to a saved `state`."""
        self._highest = state["highest"]
        self._lay_out(state["values"], state["capacity"], state["start"])

    @property
    def _values(self) -> np.ndarray:
        return self._tree.weights[self._start : self._stop]

    def _lay_out(self, values: np.ndarray, capacity: int, start: int = 0) -> None:
        self._tree = SumTree(capacity)
        self._start = int(start)
        self._stop = int(start) + len(values)
        self._tree.set(np.arange(self._start, self._stop), values)


def _capacity_for(items: int) -> int:
    """Return a power of two above 1.5 times `items`."""
    return 1 << int(items * 3 // 2).bit_length()
