"""A batch of envs in which each episode plays one of several tasks."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from typing import Any

import numpy as np

from marl_envs.batched import BatchedEnv, Step
from marl_envs.config import EnvConfig
from marl_envs.draws import uniform
from marl_envs.errors import InputError
from marl_envs.fields import gathered
from marl_envs.padding import Padding, Unpaddable, padded_spec
from marl_envs.spec import Arrays

_TASK_DRAW = 2**50  # added to an episode's seed, for a stream apart from the env's and its wrappers'


def mixed(config: EnvConfig, build: Callable[[int], BatchedEnv]) -> BatchedEnv:
    """Build a batch for each of `config.each_task()`, by its index, and join them."""
    with ExitStack() as stack:
        batches = []
        for index, task in enumerate(config.each_task()):
            try:
                batches.append(stack.enter_context(build(index)))
            except InputError as error:
                raise InputError(f"tasks: with the arguments {task.args}: {error}") from None
        env = MixedEnvs(batches, config)
        stack.pop_all()
    return env


class MixedEnvs(BatchedEnv):
    """Holds a batch of envs for each task, and pads their arrays to one spec.

    An episode's task follows from its seed, so this keeps nothing that a resumed run would have to restore.
    """

    def __init__(self, batches: list[BatchedEnv], config: EnvConfig) -> None:
        super().__init__(batches[0].num_envs)
        self.spec = padded_spec([batch.spec for batch in batches])
        self._batches = batches
        self._paddings = []
        for batch, task in zip(batches, config.each_task(), strict=True):
            try:
                self._paddings.append(Padding(batch.spec, self.spec))
            except Unpaddable as error:
                raise InputError(
                    f"tasks: the env with {task.args} cannot share a policy with the others, since {error}.\n"
                    "Tasks may differ in their agents, in the lengths of vectors and lists of entities, and "
                    "in the number of choices. Give them the same spaces otherwise."
                ) from None
        self._entries = np.array([config.distinct_tasks.index(task) for task in config.tasks])
        self._playing = np.zeros(self.num_envs, np.intp)

    def reset(self, rows: np.ndarray, seeds: np.ndarray) -> Arrays:
        """Draw a task for each of `rows [R]`, and start its episode from `seeds [R]`."""
        draws = uniform(np.asarray(seeds, np.int64) + _TASK_DRAW, 1)[0]
        self._playing[rows] = self._entries[(draws * len(self._entries)).astype(np.intp)]
        parts = [
            (at, padding.observation(batch.reset(rows[at], seeds[at])))
            for at, batch, padding in self._by_task(rows)
        ]
        return gathered(parts, len(rows))

    def step(self, rows: np.ndarray, actions: Arrays) -> Step:
        """Step each task's share of `rows [R]` with the padded `actions [R, N, ...]`."""
        observations = []
        outcomes = []
        fields = []
        metrics: dict[int, dict[str, float]] = {}
        for at, batch, padding in self._by_task(rows):
            step = batch.step(rows[at], padding.actions({key: array[at] for key, array in actions.items()}))
            observations.append((at, padding.observation(step.observation)))
            outcomes.append((at, _outcome(step, padding)))
            fields.append((at, {name: _field(values, padding) for name, values in step.fields.items()}))
            metrics |= {int(at[position]): found for position, found in step.metrics.items()}
        outcome: Any = gathered(outcomes, len(rows))
        return Step(
            gathered(observations, len(rows)), **outcome, metrics=metrics, fields=gathered(fields, len(rows))
        )

    def render(self, row: int) -> np.ndarray | None:
        """Render env `row` as its task does."""
        return self._batches[self._playing[row]].render(row)

    def own_observations(self, row: int) -> Mapping[Any, Any] | None:
        """Return the raw observations in env `row`, for a rule, whose actions are then the task's own."""
        own = self._batches[self._playing[row]].own_observations(row)
        if own is not None and self._paddings[self._playing[row]].moves_actions:
            raise InputError(
                "A rule cannot play these tasks together, since padding renumbers their actions. Give it one "
                "task at a time, with --set tasks=[] and --set env_args.NAME=VALUE."
            )
        return own

    def own_infos(self, row: int) -> Mapping[Any, Any] | None:
        """Return the latest raw infos in env `row`."""
        return self._batches[self._playing[row]].own_infos(row)

    def close(self) -> None:
        """Close every task's envs, even if one of them raises."""
        with ExitStack() as stack:
            for batch in self._batches:
                stack.callback(batch.close)

    def _by_task(self, rows: np.ndarray) -> Iterator[tuple[np.ndarray, BatchedEnv, Padding]]:
        """Yield the positions in `rows` of each task that is played there, with its envs and its padding."""
        playing = self._playing[rows]
        for task in np.unique(playing).tolist() or [0]:
            yield np.flatnonzero(playing == task), self._batches[task], self._paddings[task]


def _outcome(step: Step, padding: Padding) -> Arrays:
    paid = np.ones(step.rewards.shape, bool) if step.paid is None else step.paid
    return {
        "rewards": padding.for_each_agent(np.asarray(step.rewards, np.float64)),
        "paid": padding.for_each_agent(paid),
        "terminated": np.asarray(step.terminated, bool),
        "truncated": np.asarray(step.truncated, bool),
    }


def _field(values: Any, padding: Padding) -> np.ndarray:
    """Pad a field `[R, n]`. One `[R]` that all agents share stays as it is."""
    array = np.asarray(values)
    return padding.for_each_agent(array) if array.ndim > 1 else array
