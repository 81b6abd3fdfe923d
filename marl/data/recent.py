"""A queue of fresh experience that attaches samples of recent experience to each batch."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from marl import batch as batches
from marl.config.common import Config
from marl.data.queue import Queue
from marl.data.shards import shard_bytes
from marl.data.store import Store, gather
from marl.streams import stream
from marl_envs import TeamSpec
from marl_envs.spec import Arrays


class Recent(NamedTuple):
    """The stored sequences, oldest first, as passed to a sampling function."""

    lengths: np.ndarray
    """The steps in each sequence."""
    rewards: np.ndarray
    """The team's reward in each step, sequence after sequence."""
    gather: Callable[[np.ndarray, np.ndarray, np.ndarray], Arrays]
    """Maps the sequences' indices, the steps to start at and the lengths to a batch."""
    rng: np.random.Generator


class RecentReplay(Queue):
    """A queue that also keeps its latest `capacity` steps in `folder`.

    Args:
        draws: Functions by name. Each gives a batch with its `weight`, which is attached to the fresh one.
    """

    def __init__(
        self,
        config: Config,
        team: TeamSpec,
        folder: Path,
        capacity: int,
        draws: Mapping[str, Callable[[Recent], Arrays]],
    ) -> None:
        super().__init__()
        self._capacity = capacity
        self._draws = draws
        self._rng = stream(config.seed, "sampling")
        size = min(capacity, config.steps) * config.step_bytes(team)
        self._store = Store(folder, team, config.team_reward, shard_bytes(size))
        self._lengths = np.zeros(0, np.int64)
        self._rewards = np.zeros(0, np.float32)

    def add(self, experience: Arrays) -> None:
        super().add(experience)
        self._store.append(experience)
        lengths = np.concatenate([self._lengths, batches.lengths(experience)])
        rewards = np.concatenate([self._rewards, experience["reward"][experience["mask"]]])
        kept = max(1, int((np.cumsum(lengths[::-1]) <= self._capacity).sum()))
        self._lengths = lengths[-kept:]
        self._rewards = rewards[-self._lengths.sum() :]
        self._store.drop_before(self._store.first + len(lengths) - kept)

    def sample(self, updates: int, progress: float) -> Iterator[tuple[int, Arrays]]:
        recent = Recent(self._lengths, self._rewards, self._gather, self._rng)
        for count, fresh in super().sample(updates, progress):
            yield count, batches.attach(fresh, {name: draw(recent) for name, draw in self._draws.items()})

    def save(self) -> dict[str, Any]:
        return super().save() | {
            "rng": self._rng.bit_generator.state,
            "lengths": self._lengths,
            "rewards": self._rewards,
            "manifest": self._store.save(),
        }

    def restore(self, state: dict[str, Any]) -> None:
        self._store.restore(state["manifest"])
        super().restore(state)
        self._rng.bit_generator.state = state["rng"]
        self._lengths = state["lengths"]
        self._rewards = state["rewards"]

    def files(self) -> list[str]:
        return self._store.files()

    def release(self, needed: Iterable[str]) -> None:
        self._store.release(needed)

    def _gather(self, indices: np.ndarray, starts: np.ndarray, lengths: np.ndarray) -> Arrays:
        return gather(self._store.chunks, self._store.first + indices, starts, lengths)
