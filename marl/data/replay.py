"""Replay: the latest episodes, sampled whole or as short windows."""

from __future__ import annotations

from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from marl import batch as batches
from marl.config.resolved import ReplayPlan
from marl.data.base import Source
from marl.data.priorities import PriorityTable
from marl.data.shards import shard_bytes
from marl.data.sliding import RunningTotals
from marl.data.store import Chunk, Store, gather
from marl_envs import TeamSpec
from marl_envs.spec import Arrays

_CALL_BYTES = 16_000_000  # the most to sample for one call of the learner


class Sampled(Source):
    """Draws items from numbered rows. An item is a whole row, or one position of a window over a row.

    Windows may hang over either end of a row and are cut to it, so every step is covered equally often.
    """

    def __init__(self, settings: ReplayPlan, rng: np.random.Generator) -> None:
        self._settings = settings
        self._rng = rng
        self._window = settings.window
        self._step_bytes = settings.step_bytes
        self._priorities = PriorityTable(settings.priorities) if settings.priorities.alpha else None
        self._forget_rows()
        self._drawn = np.zeros(0, np.int64)

    @abstractmethod
    def rows(self) -> tuple[list[Chunk], int]:
        """Return the chunks, and the number of the oldest row that has not been evicted."""

    def ready(self) -> bool:
        return len(self._lengths) > 0

    @property
    def batch_size(self) -> int:
        return self._settings.batch_size

    def updates_at_once(self) -> int:
        """Count the updates whose batches one call of the learner may hold."""
        settings = self._settings
        longest = max(self._length_counts)
        if self._window:
            longest = min(longest, settings.burn_in + self._window + settings.lookahead)
        return max(1, _CALL_BYTES // (settings.batch_size * (longest + 1) * self._step_bytes))

    def sample(self, updates: int, progress: float) -> Iterator[tuple[int, Arrays]]:
        at_once = self.updates_at_once()
        for done in range(0, updates, at_once):
            count = min(at_once, updates - done)
            yield count, self.draw((count, self.batch_size), progress)

    def report(self, errors: np.ndarray) -> None:
        if self._priorities:
            self._priorities.update(self._drawn, errors)

    def save(self) -> dict[str, Any]:
        return {
            "rng": self._rng.bit_generator.state,
            "priorities": self._priorities and self._priorities.state(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self._rng.bit_generator.state = state["rng"]
        if self._priorities:
            self._priorities.restore(state["priorities"])

    def _forget_rows(self) -> None:
        self._lengths = RunningTotals()
        self._items = RunningTotals()
        self._length_counts: Counter[int] = Counter()

    def _slide(self, added: np.ndarray, dropped: int = 0) -> None:
        """Append rows of the lengths `added`, and then drop the `dropped` oldest."""
        items = added + (self._window - 1) if self._window else np.ones_like(added)
        self._lengths.append(added)
        self._items.append(items)
        self._length_counts += Counter(added.tolist())
        self._length_counts -= Counter(self._lengths.values(np.arange(dropped)).tolist())
        if self._priorities:
            self._priorities.slide(int(items.sum()), int(self._items.before(dropped)))
        self._lengths.drop(dropped)
        self._items.drop(dropped)

    def draw(self, shape: tuple[int, int], progress: float) -> Arrays:
        """Sample `[updates, sequences]` items, as one batch."""
        if self._priorities:
            items, importance = self._priorities.draw(self._rng, shape, progress)
        else:
            items = self._rng.integers(self._items.total(), size=shape)
            importance = np.ones(shape)
        items = items.ravel()
        self._drawn = items
        rows = self._items.row_of(items)
        lengths = self._lengths.values(rows)
        learn_from = np.zeros_like(lengths)
        learn_to = lengths
        if self._window:
            position = lengths - (self._items.before(rows + 1) - items)
            learn_from = np.maximum(position, 0)
            learn_to = np.minimum(position + self._window, lengths)
        starts = np.maximum(learn_from - self._settings.burn_in, 0)
        stops = np.minimum(learn_to + self._settings.lookahead, lengths)
        chunks, first = self.rows()
        batch = gather(chunks, first + rows, starts, stops - starts)
        times = starts[:, None] + np.arange(batch["mask"].shape[1])
        batch["weight"] = ((learn_from[:, None] <= times) & (times < learn_to[:, None])).astype(np.float32)
        batch["importance"] = importance.ravel().astype(np.float32)
        return batch


class Replay(Sampled):
    """Keeps the latest `buffer_episodes` episodes, and no more than `buffer_gb` of steps, in `folder`."""

    def __init__(self, settings: ReplayPlan, spec: TeamSpec, rng: np.random.Generator, folder: Path) -> None:
        super().__init__(settings, rng)
        self._store = Store(folder, spec, settings.team_reward, shard_bytes(settings.expected_bytes))

    def rows(self) -> tuple[list[Chunk], int]:
        return self._store.chunks, self._store.first

    def add(self, experience: Arrays) -> None:
        self._store.append(experience)
        added = batches.lengths(experience)
        self._ends.append(np.any(experience["terminated"] | experience["truncated"], axis=1).astype(int))
        self._sizes.append(added + 1)
        too_many = self._ends.excess(self._settings.max_episodes)
        too_large = self._sizes.excess(self._settings.max_bytes / self._step_bytes)
        dropped = min(max(too_many, too_large), len(self._ends) - 1)
        self._slide(added, dropped)
        self._ends.drop(dropped)
        self._sizes.drop(dropped)
        self._store.drop_before(self._store.first + dropped)

    def save(self) -> dict[str, Any]:
        rows = {"lengths": self._lengths.values().astype(np.int32), "ends": self._ends.values().astype(bool)}
        return super().save() | rows | {"manifest": self._store.save()}

    def restore(self, state: dict[str, Any]) -> None:
        self._store.restore(state["manifest"])
        self._forget_rows()
        self._slide(state["lengths"].astype(np.int64))
        self._ends.append(state["ends"])
        self._sizes.append(state["lengths"] + 1)
        super().restore(state)

    def files(self) -> list[str]:
        return self._store.files()

    def release(self, needed: Iterable[str]) -> None:
        self._store.release(needed)

    def _forget_rows(self) -> None:
        super()._forget_rows()
        self._ends = RunningTotals()  # 1 for each row that ends an episode
        self._sizes = RunningTotals()  # the observations in each row
