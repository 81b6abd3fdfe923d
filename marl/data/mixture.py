"""Several sources as one, each with a fixed share of every batch."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from marl import batch as batches
from marl.data.base import Source
from marl.data.replay import Sampled
from marl_envs.spec import Arrays


class Mixture(Source):
    """Samples datasets by their weights, or replay beside datasets. New experience goes to the first part.

    Args:
        parts: Each source with its share.
        fields: The fields of a batch. Others, which only some of the parts hold, are left out.
    """

    def __init__(
        self, parts: Sequence[tuple[Sampled, float]], fields: Collection[str], rng: np.random.Generator
    ) -> None:
        self._parts = [part for part, _ in parts]
        self._shares = np.array([share for _, share in parts])
        self._fields = {*fields, "memory", "weight", "importance"}
        self._rng = rng
        self._owners = np.zeros(0, int)  # the part that gave each sequence of the last batch

    def add(self, experience: Arrays) -> None:
        self._parts[0].add(experience)

    def ready(self) -> bool:
        return all(part.ready() for part in self._parts)

    def sample(self, updates: int, progress: float) -> Iterator[tuple[int, Arrays]]:
        at_once = min(part.updates_at_once() for part in self._parts)
        for done in range(0, updates, at_once):
            count = min(at_once, updates - done)
            yield count, self._draw(count, progress)

    def initial_contents(self) -> Iterator[Arrays]:
        for part in self._parts:
            yield from part.initial_contents()

    def report(self, errors: np.ndarray) -> None:
        for i in np.unique(self._owners):
            self._parts[i].report(errors[self._owners == i])

    def save(self) -> dict[str, Any]:
        parts = {f"part{i}": part.save() for i, part in enumerate(self._parts)}
        return parts | {"rng": self._rng.bit_generator.state}

    def restore(self, state: dict[str, Any]) -> None:
        for i, part in enumerate(self._parts):
            part.restore(state[f"part{i}"])
        self._rng.bit_generator.state = state["rng"]

    def files(self) -> list[str]:
        return self._parts[0].files()

    def release(self, needed: Iterable[str]) -> None:
        self._parts[0].release(needed)

    def _draw(self, updates: int, progress: float) -> Arrays:
        """Give each update's batch every part's share to within one sequence, and exactly on average."""
        size = self._parts[0].batch_size
        places = (np.arange(size) + self._rng.random((updates, 1))) / size
        self._owners = np.searchsorted(np.cumsum(self._shares)[:-1], places.ravel(), side="right")
        drawn = [
            self._parts[i].draw((1, int(count)), progress)
            for i, count in zip(*np.unique(self._owners, return_counts=True), strict=True)
        ]
        joined = batches.join([{key: x for key, x in own.items() if key in self._fields} for own in drawn])
        order = np.argsort(np.argsort(self._owners, kind="stable"))
        return {key: array[order] for key, array in joined.items()}
