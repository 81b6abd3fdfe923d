"""Means of numbers that arrive between two rows of metrics, and where the time went."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager


class Tally:
    def __init__(self) -> None:
        self.sums: dict[str, list[float]] = {}  # key -> [total, count]

    def add(self, values: Mapping[str, float], count: float = 1) -> None:
        """Add `count` items whose means are `values`."""
        for key, value in values.items():
            entry = self.sums.setdefault(key, [0.0, 0.0])
            entry[0] += float(value) * count
            entry[1] += count

    def merge(self, sums: Mapping[str, list[float]]) -> None:
        """Add another tally's `sums`."""
        for key, (total, count) in sums.items():
            self.add({key: total / count}, count)

    def take(self) -> dict[str, float]:
        """The means since the last call."""
        sums, self.sums = self.sums, {}
        return {key: total / count for key, (total, count) in sorted(sums.items())}


class Stopwatch:
    """Seconds spent in each phase. Phases on different threads overlap."""

    def __init__(self) -> None:
        self.seconds = dict.fromkeys(("env", "acting", "sampling", "update"), 0.0)

    @contextmanager
    def __call__(self, phase: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[phase] += time.perf_counter() - start
