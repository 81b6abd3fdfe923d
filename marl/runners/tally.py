"""Means of numbers that arrive between two rows of metrics, and where the time went."""

from __future__ import annotations

import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager

import numpy as np

from marl_envs import TeamSpec
from marl_envs.codec.native import stem
from marl_envs.metrics import SUMMED, is_flag, means_of

_MOST_NAMED = 16
_INFO = "info_"
_FLAG = "_flag_"  # marks a number of the env that has been 0 or 1
_NO_FLAG = "_no_flag_"  # marks one that has been something else
_MARKS = (_FLAG, _NO_FLAG)  # they last from one row to the next


class Tally:
    """Running means. `summed` names the env's numbers that are sums over an episode."""

    def __init__(self, summed: Collection[str] = SUMMED) -> None:
        self._summed = summed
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
        self.add({(_FLAG if is_flag(value) else _NO_FLAG) + name: 1 for name, value in metrics.items()})

    def merge(self, sums: Mapping[str, list[float]]) -> None:
        """Add another tally's `sums`."""
        for key, (total, count) in sums.items():
            self.add({key: total / count}, count)

    def take(self) -> dict[str, float]:
        """Give the means since the last call. The env's numbers are averaged as in `average_metrics`.

        A flag or a sum that was reported once is 0 in a later row whose episodes all leave it out.
        """
        sums = self.sums
        self.sums = {key: entry for key, entry in sums.items() if key.startswith(_MARKS)}
        means = {key: total / count for key, (total, count) in sums.items() if not key.startswith(_MARKS)}
        _, episodes = sums.get("return_mean", (0, 0))
        for name in {key.removeprefix(_FLAG).removeprefix(_NO_FLAG) for key in self.sums}:
            total, count = sums.get(_INFO + name, (0, 0))
            absent_is_0 = name in self._summed or _NO_FLAG + name not in sums
            if count < episodes and (count or absent_is_0):
                means |= means_of(_INFO + name, total, count, episodes, absent_is_0)
                means[f"{_INFO}{name}_episodes"] = count
        return dict(sorted(means.items()))


class AgentReturns:
    """The sums `returns [E, N]` of the agents' own rewards in the episodes that are under way."""

    def __init__(self, spec: TeamSpec, num_envs: int) -> None:
        self.returns = np.zeros((num_envs, spec.n_agents))
        is_large = spec.n_agents > _MOST_NAMED
        self._names = np.array([stem(agent) if is_large else agent for agent in spec.agents])

    def means(self, envs: np.ndarray) -> dict[str, float]:
        """Average each agent's return over these envs. In a large team, pool agents by their name's stem."""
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
