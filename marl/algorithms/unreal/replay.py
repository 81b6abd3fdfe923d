"""Fresh experience, handed over together with samples of the recent past."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from marl import batch as batches
from marl.algorithms.unreal.config import UnrealConfig
from marl.buffers.queue import Queue
from marl.buffers.shards import shard_bytes
from marl.buffers.store import Store, gather
from marl_envs import TeamSpec
from marl_envs.spec import Arrays


def half_and_half(rng: np.random.Generator, marked: np.ndarray, count: int) -> np.ndarray:
    """Indices into `marked`, half of true entries and half of false. With only one kind, all of that."""
    kinds = [np.flatnonzero(marked), np.flatnonzero(~marked)]
    if not all(map(len, kinds)):
        return rng.integers(len(marked), size=count)
    first = (count + rng.integers(2)) // 2  # a coin settles an odd one
    return np.concatenate([rng.choice(kinds[0], first), rng.choice(kinds[1], count - first)])


class RecentReplay(Queue):
    """A queue that also keeps its latest `buffer_steps` steps in `folder`. Each batch carries samples:

    uniform     whole rows, as they were collected
    rebalanced  whole rows, of which half hold a reward
    rewards     single steps, of which half are rewarded, each behind the steps of its row that led to it
    """

    def __init__(self, config: UnrealConfig, spec: TeamSpec, rng: np.random.Generator, folder: Path) -> None:
        super().__init__()
        assert config.buffer_steps
        self._config, self._rng, self._capacity = config, rng, config.buffer_steps
        size = min(config.buffer_steps, config.steps) * batches.step_bytes(spec)
        self._store = Store(folder, spec, config.team_reward, shard_bytes(size))
        self._lengths = np.zeros(0, np.int64)
        self._rewarded = np.zeros(0, bool)  # for each step, row after row

    def add(self, experience: Arrays) -> None:
        super().add(experience)
        self._store.append(experience)
        lengths = np.concatenate([self._lengths, batches.lengths(experience)])
        rewarded = np.concatenate([self._rewarded, experience["reward"][experience["mask"]] != 0])
        kept = max(1, int((np.cumsum(lengths[::-1]) <= self._capacity).sum()))
        self._lengths = lengths[-kept:]
        self._rewarded = rewarded[-self._lengths.sum() :]
        self._store.drop_before(self._store.first + len(lengths) - kept)

    def sample(self, updates: int, progress: float) -> Iterator[tuple[int, Arrays]]:
        for count, fresh in super().sample(updates, progress):
            yield count, batches.attach(fresh, {name: self._draw(name) for name in self._config.samples})

    def save(self) -> dict[str, Any]:
        return super().save() | {
            "rng": self._rng.bit_generator.state,
            "lengths": self._lengths,
            "rewarded": self._rewarded,
            "manifest": self._store.save(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self._store.restore(state["manifest"])
        super().restore(state)
        self._rng.bit_generator.state = state["rng"]
        self._lengths, self._rewarded = state["lengths"], state["rewarded"]

    def files(self) -> list[str]:
        return self._store.files()

    def release(self, needed: Iterable[str]) -> None:
        self._store.release(needed)

    def _draw(self, sample: str) -> Arrays:
        firsts = np.cumsum(self._lengths) - self._lengths
        if sample == "rewards":
            return self._draw_steps(firsts)
        count = self._config.batch_size or 1
        if sample == "rebalanced":
            rows = half_and_half(self._rng, np.logical_or.reduceat(self._rewarded, firsts), count)
        else:
            rows = self._rng.integers(len(firsts), size=count)
        batch = gather(self._store.chunks, self._store.first + rows, np.zeros_like(rows), self._lengths[rows])
        return batch | {"weight": batch["mask"].astype(np.float32)}

    def _draw_steps(self, firsts: np.ndarray) -> Arrays:
        settings = self._config.reward_prediction
        steps = half_and_half(self._rng, self._rewarded, settings.batch_size)
        rows = np.searchsorted(firsts, steps, side="right") - 1
        stops = steps - firsts[rows] + 1
        lengths = np.minimum(stops, settings.history)
        batch = gather(self._store.chunks, self._store.first + rows, stops - lengths, lengths)
        return batch | {"weight": (np.arange(lengths.max()) == lengths[:, None] - 1).astype(np.float32)}
