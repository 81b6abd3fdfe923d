"""An env whose arguments follow `env_schedule` from episode to episode."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, cast

import numpy as np

from marl.config.common import Config
from marl.config.schedule import ArgumentSchedule
from marl.errors import InputError
from marl_envs.config import EnvConfig
from marl_envs.fields import gathered
from marl_envs.spec import Arrays
from marl_envs.team import TeamEnv, TeamStep

_STAGES = 20  # in which a schedule goes from its start to its end; each one builds the env anew
_LATEST_END = 0.95  # of the run, so that the last value is trained on

Arguments = tuple[tuple[str, float], ...]


def scheduled_arguments(config: Config, step: int) -> Arguments:
    """Compute the scheduled arguments, as names and values, for an episode that starts at `step`."""
    found = []
    for name, schedule in config.env_schedule.items():
        stage = min(step * _STAGES // _end_step(schedule, config.steps), _STAGES)
        value = schedule.at(stage * _span(schedule, config.steps) / _STAGES, config.steps)
        found.append((name, round(value) if schedule.whole else value))
    return tuple(found)


def all_stages(config: Config) -> list[Arguments]:
    """List each set of arguments that the run will train with, in order."""
    ends = [_end_step(schedule, config.steps) for schedule in config.env_schedule.values()]
    starts = {math.ceil(stage * end / _STAGES) for end in ends for stage in range(_STAGES + 1)}
    stages = [scheduled_arguments(config, step) for step in sorted(starts) if step < config.steps]
    return list(dict.fromkeys(stages))


def pinned(schedule: ArgumentSchedule, total: int) -> ArgumentSchedule:
    """Fix a schedule's end where it falls in a run of `total` steps, so that a new total cannot move it."""
    return schedule if schedule.points else schedule.with_defaults(steps=_end_step(schedule, total))


def _span(schedule: ArgumentSchedule, total: int) -> int:
    if schedule.points:
        return schedule.points[-1][0]
    return total if schedule.steps is None else schedule.steps


def _end_step(schedule: ArgumentSchedule, total: int) -> int:
    """Find the step from which the last value holds."""
    span = _span(schedule, total)
    return max(min(span, int(_LATEST_END * total)) if span <= total else span, 1)


def with_arguments(env: EnvConfig, arguments: Arguments) -> EnvConfig:
    """Lay these arguments over the env's own. A dotted name reaches into an argument that is a mapping."""
    args = env.args
    for name, value in arguments:
        args = _with_value(args, name, value)
    return replace(env, args=args)


def _with_value(args: dict[Any, Any], name: str, value: float) -> dict[Any, Any]:
    keys = {str(key): key for key in args}  # some may be numbers
    outer, dot, inner = name.partition(".")
    if name in keys or not dot:
        return args | {keys.get(name, name): value}
    key = keys.get(outer, outer)
    if not isinstance(args.get(key) or {}, dict):
        raise InputError(f"The argument {outer} is no mapping, so it has no '{inner}' to schedule.")
    return args | {key: _with_value(args.get(key) or {}, inner, value)}


def open_scheduled(open_env: Callable[[EnvConfig], TeamEnv], env: EnvConfig, config: Config) -> TeamEnv:
    """Open the training env, wrapped in a `ScheduledEnv` if the config has an `env_schedule`."""
    return cast(TeamEnv, ScheduledEnv(open_env, env, config)) if config.env_schedule else open_env(env)


class ScheduledEnv:
    """A `TeamEnv` that holds a batch of envs for each stage in which an episode is still under way."""

    def __init__(self, open_env: Callable[[EnvConfig], TeamEnv], env: EnvConfig, config: Config) -> None:
        self._open = open_env
        self._env = env
        self._config = config
        first = scheduled_arguments(config, 0)
        self._batches = {first: open_env(with_arguments(env, first))}
        self.spec = self._batches[first].spec
        self.others = env.others
        self.num_envs = self._batches[first].num_envs
        self._stages = [first] * self.num_envs

    def plan(self, rows: np.ndarray, steps: np.ndarray) -> None:
        """Assign the next episodes of envs `rows [R]` the arguments for these `steps [R]` of the run."""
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
        names = ("reward", "terminated", "truncated")
        arrays: dict[str, Any] = _joined(
            [(at, {key: getattr(step, key) for key in names}) for at, step in parts]
        )
        return TeamStep(
            observation=_joined([(at, step.observation) for at, step in parts]),
            metrics={int(at[i]): found for at, step in parts for i, found in step.metrics.items()},
            fields=gathered([(at, step.fields) for at, step in parts], len(rows)),
            dropped=sorted(int(at[i]) for at, step in parts for i in step.dropped),
            **arrays,
        )

    def close(self) -> None:
        for batch in self._batches.values():
            batch.close()

    def _split(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, TeamEnv]]:
        """Group the envs `rows` by stage. Yield each group's positions in `rows`, and its batch of envs."""
        for stage, batch in self._batches.items():
            at = np.flatnonzero([self._stages[row] == stage for row in rows.tolist()])
            if len(at):
                yield at, batch


def _joined(parts: list[tuple[np.ndarray, Arrays]]) -> Arrays:
    """Concatenate the groups' arrays, and put each entry back at its position."""
    order = np.argsort(np.concatenate([at for at, _ in parts]))
    return {key: np.concatenate([arrays[key] for _, arrays in parts])[order] for key in parts[0][1]}
