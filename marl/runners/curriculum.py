"""An env whose arguments follow `env_schedule` from episode to episode."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, cast

import numpy as np

from marl.config.common import Config
from marl_envs.config import EnvConfig
from marl_envs.spec import Arrays
from marl_envs.team import TeamEnv, TeamStep

_STAGES = 20  # in which a schedule goes from its start to its end; each one builds the env anew

Arguments = tuple[tuple[str, float], ...]


def scheduled_arguments(config: Config, step: int) -> Arguments:
    """The names and values of the scheduled arguments for an episode that starts at this step of the run."""
    found = []
    for name, schedule in config.env_schedule.items():
        span = schedule.points[-1][0] if schedule.points else schedule.steps or config.steps
        stage = step * _STAGES // max(span, 1)
        value = schedule.at(stage * max(span, 1) / _STAGES, config.steps)
        found.append((name, round(value) if schedule.whole else value))
    return tuple(found)


def with_arguments(env: EnvConfig, arguments: Arguments) -> EnvConfig:
    """The env, with these arguments laid over its own."""
    return replace(env, args=env.args | dict(arguments))


def open_scheduled(open_env: Callable[[EnvConfig], TeamEnv], env: EnvConfig, config: Config) -> TeamEnv:
    """The env that a run trains on."""
    return cast(TeamEnv, ScheduledEnv(open_env, env, config)) if config.env_schedule else open_env(env)


class ScheduledEnv:
    """A `TeamEnv` that holds a batch of envs for each stage in which an episode is still under way."""

    def __init__(self, open_env: Callable[[EnvConfig], TeamEnv], env: EnvConfig, config: Config) -> None:
        self._open, self._env, self._config = open_env, env, config
        first = scheduled_arguments(config, 0)
        self._batches = {first: open_env(with_arguments(env, first))}
        self.spec, self.num_envs = self._batches[first].spec, self._batches[first].num_envs
        self._stages = [first] * self.num_envs

    def plan(self, rows: np.ndarray, steps: np.ndarray) -> None:
        """Give the next episodes of `rows [R]` the arguments of these `steps [R]` of the run."""
        by_step = {step: scheduled_arguments(self._config, step) for step in set(steps.tolist())}
        for row, step in zip(rows.tolist(), steps.tolist(), strict=True):
            self._stages[row] = by_step[step]
        for stage in self._batches.keys() - set(self._stages):
            self._batches.pop(stage).close()
        for stage in set(self._stages) - self._batches.keys():
            self._batches[stage] = self._open(with_arguments(self._env, stage))

    def reset(self, rows: np.ndarray, seeds: np.ndarray) -> Arrays:
        parts = [(at, batch.reset(rows[at], seeds[at])) for at, batch in self._split(rows)]
        return _joined(parts)

    def step(self, rows: np.ndarray, actions: Arrays) -> TeamStep:
        parts = [
            (at, batch.step(rows[at], {key: array[at] for key, array in actions.items()}))
            for at, batch in self._split(rows)
        ]
        names = ("reward", "terminated", "truncated", "own_rewards")
        arrays: dict[str, Any] = _joined(
            [(at, {key: getattr(step, key) for key in names}) for at, step in parts]
        )
        return TeamStep(
            observation=_joined([(at, step.observation) for at, step in parts]),
            metrics={int(at[i]): found for at, step in parts for i, found in step.metrics.items()},
            dropped=sorted(int(at[i]) for at, step in parts for i in step.dropped),
            **arrays,
        )

    def close(self) -> None:
        for batch in self._batches.values():
            batch.close()

    def _split(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, TeamEnv]]:
        """For each stage that has some of `rows`: their positions in it, and its batch."""
        for stage, batch in self._batches.items():
            at = np.flatnonzero([self._stages[row] == stage for row in rows.tolist()])
            if len(at):
                yield at, batch


def _joined(parts: list[tuple[np.ndarray, Arrays]]) -> Arrays:
    """The parts' arrays, each row at its position."""
    order = np.argsort(np.concatenate([at for at, _ in parts]))
    return {key: np.concatenate([arrays[key] for _, arrays in parts])[order] for key in parts[0][1]}
