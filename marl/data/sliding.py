"""Arrays that grow at one end and shrink at the other, at a cost that does not depend on their length."""

from __future__ import annotations

import numpy as np


class RunningTotals:
    """An integer for each of a range of rows, oldest first, stored as cumulative sums."""

    def __init__(self) -> None:
        self._totals = np.zeros(1, np.int64)  # the total before each row, and after the last
        self._start = 0
        self._stop = 1

    def __len__(self) -> int:
        return self._stop - self._start - 1

    def append(self, values: np.ndarray) -> None:
        """Add rows with these `values [R]` after the newest."""
        if self._stop + len(values) > len(self._totals):
            kept = self._totals[self._start : self._stop]
            self._totals = np.concatenate([kept, np.zeros(len(kept) + len(values), np.int64)])
            self._start = 0
            self._stop = len(kept)
        self._totals[self._stop : self._stop + len(values)] = self._totals[self._stop - 1] + np.cumsum(values)
        self._stop += len(values)

    def drop(self, rows: int) -> None:
        """Drop this many of the oldest rows."""
        self._start += rows

    def before(self, rows: np.ndarray | int) -> np.ndarray:
        """Sum the values before each of `rows`, where 0 is the oldest."""
        return self._totals[self._start + rows] - self._totals[self._start]

    def total(self) -> int:
        """Sum all values."""
        return int(self.before(len(self)))

    def values(self, rows: np.ndarray | None = None) -> np.ndarray:
        """Return the value of each of `rows`, or of all rows."""
        rows = np.arange(len(self)) if rows is None else rows
        return self.before(rows + 1) - self.before(rows)

    def row_of(self, positions: np.ndarray) -> np.ndarray:
        """Find the row in which each of `positions` lies, with the values laid end to end as lengths."""
        totals = self._totals[self._start : self._stop]
        return np.searchsorted(totals, totals[0] + positions, side="right") - 1

    def excess(self, limit: float) -> int:
        """Count the oldest rows that must be dropped to leave a total of at most `limit`."""
        totals = self._totals[self._start : self._stop]
        return int(np.searchsorted(totals, totals[-1] - int(min(limit, self.total()))))


class SumTree:
    """A binary tree over `capacity` weights, a power of two, in which each node is the sum of its children.

    Node 1 is the root, and the children of node i are 2i and 2i + 1. Sums are always computed afresh from
    the children, so the tree depends on its weights alone, and not on the order in which they were set.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._depth = capacity.bit_length() - 1
        self._nodes = np.zeros(2 * capacity)

    @property
    def weights(self) -> np.ndarray:
        """The leaves `[capacity]`, to be read only."""
        return self._nodes[self.capacity :]

    def set(self, leaves: np.ndarray, weights: np.ndarray | float) -> None:
        """Set the `weights [K]` of these `leaves [K]`, and update the sums above them."""
        nodes = leaves + self.capacity
        self._nodes[nodes] = weights
        for _ in range(self._depth):
            nodes = nodes >> 1
            self._nodes[nodes] = self._nodes[2 * nodes] + self._nodes[2 * nodes + 1]

    def find(self, shares: np.ndarray) -> np.ndarray:
        """Find the leaves at which the cumulative weight passes these `shares` of the total."""
        nodes = np.ones(shares.shape, np.int64)
        rest = shares * self._nodes[1]
        for _ in range(self._depth):
            left = self._nodes[2 * nodes]
            rightward = rest >= left
            rest -= np.where(rightward, left, 0.0)
            nodes = 2 * nodes + rightward
        return nodes - self.capacity
