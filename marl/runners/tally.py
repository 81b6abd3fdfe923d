"""Means of numbers that arrive between two rows of metrics, and where the time went."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np

from marl_envs import TeamSpec
from marl_envs.codec.native import stem
from marl_envs.metrics import warn_of_partial_metric

_MOST_NAMED = 16
_INFO = "info_"
_NO_FLAG = "_no_flag_"  # marks a number of the env that has been something other than 1


class Tally:
    def __init__(self) -> None:
        self.sums: dict[str, list[float]] = {}  # key -> [total, count]

    def add(self, values: Mapping[str, float], count: float = 1) -> None:
        """Add `count` items whose means are `values`."""
        for key, value in values.items():
            entry = self.sums.setdefault(key, [0.0, 0.0])
            entry[0] += float(value) * count
            entry[1] += count

    def add_info(self, metrics: Mapping[str, float]) -> None:
        """Add the numbers that the env reported at the end of one episode."""
        self.add({_INFO + name: value for name, value in metrics.items()})
        self.add({_NO_FLAG + name: 1 for name, value in metrics.items() if value != 1})

    def merge(self, sums: Mapping[str, list[float]]) -> None:
        """Add another tally's `sums`."""
        for key, (total, count) in sums.items():
            self.add({key: total / count}, count)

    def take(self) -> dict[str, float]:
        """The means since the last call. The env's numbers are averaged as `average_metrics` does it."""
        sums, self.sums = self.sums, {}
        means = {key: total / count for key, (total, count) in sums.items() if not key.startswith(_NO_FLAG)}
        _, episodes = sums.get("return_mean", (0, 0))
        for key, (total, count) in sums.items():
            if key.startswith(_INFO) and count < episodes:
                name = key.removeprefix(_INFO)
                warn_of_partial_metric(name)
                means[key] = total / (count if _NO_FLAG + name in sums else episodes)
                means[f"{key}_episodes"] = count
        return dict(sorted(means.items()))


class AgentReturns:
    """The sums `returns [E, N]` of the agents' own rewards in the episodes that are under way."""

    def __init__(self, spec: TeamSpec, num_envs: int) -> None:
        self.returns = np.zeros((num_envs, spec.n_agents))
        is_large = spec.n_agents > _MOST_NAMED
        self._names = np.array([stem(agent) if is_large else agent for agent in spec.agents])

    def means(self, envs: np.ndarray) -> dict[str, float]:
        """Each agent's mean return over these envs or, in a large team, that of the agents of each name."""
        returns = self.returns[envs]
        return {f"own_return_{name}": returns[:, self._names == name].mean() for name in set(self._names)}


class Stopwatch:
    """Seconds spent in each phase. Phases on different threads overlap."""

    def __init__(self) -> None:
        self.seconds = dict.fromkeys(("env", "acting", "sampling", "update"), 0.0)

    @contextmanager
    def __call__(self, phase: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[phase] += time.perf_counter() - start
