"""The env as the learners see it: one reward for the team, a time limit, and checked values."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NoReturn, Self

import numpy as np

from marl_envs.batched import BatchedEnv, Step, team_rewards
from marl_envs.codec.actions import branch_starts
from marl_envs.codec.graphs import without_absent_nodes
from marl_envs.config import EnvConfig
from marl_envs.errors import EnvError, InputError, failure
from marl_envs.feeds import feed_of
from marl_envs.fields import CHARGE, INFO, WRAPPED_REWARD
from marl_envs.parts import graphs_of
from marl_envs.spec import Arrays, TeamSpec, as_slice
from marl_envs.vector.placement import place
from marl_envs.vector.pool import WorkerPool
from marl_envs.vector.stack import Stack, seated

_COSTLY_EVALUATION_COPIES = 2
_ALLOW_ONE = "Its action_mask must allow at least one, such as an action that does nothing."
_OFFER_ONE = "Offer at least one candidate that is neither padding nor masked, or end the episode."


@dataclass
class TeamStep:
    """The result of one step of R envs, with one reward for the team.

    Attributes:
        observation: Arrays `[R, ...]`. Where an episode ended this is its final observation.
        reward: `[R]` float64, the team's.
        terminated: `[R]`, the task ended and nothing follows.
        truncated: `[R]`, the episode was cut short. Never set together with `terminated`.
        metrics: Numbers that describe an ended episode, by position in R: sums over its steps for the
            names in `TeamEnv.summed`, and otherwise its last step's.
        dropped: The positions of episodes that ended because their env failed, and that count for nothing.
        fields: Arrays `[R, N]` as in `marl_envs.fields`: `own_reward`, and those that the env has reported.
    """

    observation: Arrays
    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    metrics: dict[int, dict[str, float]]
    fields: Arrays
    dropped: list[int] = field(default_factory=list)

    @property
    def seen_reward(self) -> np.ndarray:
        """`[R]`, the reward as the policy saw it in training, where wrappers may have changed it."""
        return self.fields[WRAPPED_REWARD][:, 0] if WRAPPED_REWARD in self.fields else self.reward

    def at(self, positions: np.ndarray) -> TeamStep:
        """Copy the step for the envs at these positions in R. None of them may have been dropped."""
        return TeamStep(
            {key: array[positions] for key, array in self.observation.items()},
            self.reward[positions],
            self.terminated[positions],
            self.truncated[positions],
            {new: self.metrics[old] for new, old in enumerate(positions.tolist()) if old in self.metrics},
            {key: array[positions] for key, array in self.fields.items()},
        )


def open_env(config: EnvConfig, num_envs: int, workers: int | None = 0) -> TeamEnv:
    """Build a batch of envs, which the caller closes.

    Args:
        config: The env and its settings.
        num_envs: The number of copies.
        workers: The number of env worker processes. With 0 the copies step here, and None picks a count.
    """
    if num_envs < 1 or (workers or 0) < 0:
        raise InputError(f"num_envs must be at least 1 and workers at least 0, not {num_envs} and {workers}.")
    try:
        stack = Stack(config)
        batch, workers = place(stack, num_envs, workers)
    except SystemExit as error:
        raise failure(error, "while it was being loaded") from None
    return TeamEnv(batch, config, workers, stack.batched)


def open_evaluation_env(config: EnvConfig, most: int, workers: int | None = 0) -> TeamEnv:
    """Open up to `most` copies of an env for evaluation, or at most two if each copy runs a process.

    Its rewards are the env's own, whatever wrappers make of them.
    """
    config = replace(config, scored=True)
    env = open_env(config, min(most, _COSTLY_EVALUATION_COPIES) if config.isolate else most, workers)
    if env.num_envs > _COSTLY_EVALUATION_COPIES and launches_a_game(env.spec):
        env.close()  # nothing is launched before the first reset
        return open_env(config, _COSTLY_EVALUATION_COPIES, workers)
    return env


def launches_a_game(spec: TeamSpec) -> bool:
    """Tell whether each copy of the env with `spec` launches its own StarCraft process."""
    return bool(spec.native.get("starcraft"))


class TeamEnv:
    """A batch of envs with one reward for the team. Build it with `open_env`.

    As in `BatchedEnv`, `rows [R]` holds the increasing indices of the envs that a call is about, and
    nothing resets by itself.

    Attributes:
        spec: The batch's spec, with the shorter of the env's and the user's time limits.
        num_envs: The number of copies.
        workers: The number of env workers that they run in.
        team_reward: Whether the reward is the agents' sum or their mean.
        summed: The names of the metrics that are summed over an episode.
        record_info: The names in `info` that each step gives as fields.
        others: What plays the seats that are not the learner's, unless they act at random.
        limits: The limits on some of the summed metrics, by name.
        rule: Makes the rule whose actions are the array `advice`, if there is one.
    """

    def __init__(self, batch: BatchedEnv, config: EnvConfig, workers: int = 0, batched: bool = False) -> None:
        self._whole = batch
        self.others = config.others
        batch = seated(batch, config, batched)
        limits = (batch.spec.max_episode_steps, config.max_episode_steps)
        self.spec = replace(
            batch.spec, max_episode_steps=min(filter(None, limits), default=None), batched=batched
        )
        self.num_envs = batch.num_envs
        self.workers = workers
        self.team_reward = config.team_reward
        self._batch = batch
        self._config = config
        self._steps = np.zeros(batch.num_envs, np.int64)
        self.summed = config.summed
        self.record_info = config.record_info
        self.limits = config.limits
        self.rule = config.rule
        self._sums: list[dict[str, float]] = [{} for _ in range(batch.num_envs)]
        self._branches = branch_starts(self.spec.action_sizes)
        self._feed = feed_of(self.spec)
        self._graphs = list(graphs_of(self.spec).values())
        self._closed = False

    @property
    def batch(self) -> BatchedEnv:
        """The envs themselves, with a reward for each agent."""
        return self._batch

    def reset(self, rows: np.ndarray, seeds: np.ndarray) -> Arrays:
        """Start an episode in each of `rows` from `seeds [R]`; return its first observation `[R, ...]`."""
        rows = np.asarray(rows, np.intp)
        observation = self._call("on reset", self._batch.reset, rows, np.asarray(seeds, np.int64))
        self._steps[rows] = 0
        for row in rows.tolist():
            self._sums[row].clear()
        self._check_layout(observation, len(rows))
        return self._checked(observation, rows, np.zeros(len(rows), bool))

    def step(self, rows: np.ndarray, actions: Arrays) -> TeamStep:
        """Step the envs `rows` with arrays `[R, ...]` as in `TeamSpec.action_layout`."""
        rows = np.asarray(rows, np.intp)
        step = self._call("in a step", self._batch.step, rows, actions)
        self._steps[as_slice(rows, self.num_envs)] += 1
        terminated = np.asarray(step.terminated, bool)
        truncated = np.asarray(step.truncated, bool)
        if self._config.max_episode_steps is not None:
            truncated = truncated | (self._steps[rows] >= self._config.max_episode_steps)
        if not np.isfinite(step.rewards).all():
            self._refuse_value("reward", step.rewards, rows)
        reward = step.team_reward
        if reward is None:
            reward = team_rewards(step.rewards, step.paid, self._config.team_reward)
        elif not np.isfinite(reward).all():
            raise EnvError("The env returned NaN or an infinite value as the reward of a partner.")
        ended = terminated | truncated
        observation = self._checked(step.observation, rows, ended)
        metrics = self._episode_metrics(rows, step.metrics, ended)
        fields = self._fields(step, rows)
        for name in self.limits:
            fields[CHARGE + name] = self._charges(name, step, rows, ended)
        return TeamStep(observation, reward, terminated, truncated & ~terminated, metrics, fields)

    def sums(self, row: int) -> dict[str, float]:
        """Return the summed metrics of one env's episode so far."""
        return dict(self._sums[row])

    def own_observations(self, row: int) -> Mapping[Any, Any] | None:
        """Return the raw observations of one env's acting agents, or None if it is batched."""
        return self._batch.own_observations(row)

    def own_infos(self, row: int) -> Mapping[Any, Any] | None:
        """Return the latest raw infos of one env, or None if it is batched."""
        return self._batch.own_infos(row)

    def apply(self, function: Callable[[TeamEnv], Any]) -> Any:
        """Call an importable `function` with the envs, in the process that holds the first of them."""
        if isinstance(self._whole, WorkerPool):
            return self._whole.apply(partial(_apply_to_batch, function))
        return function(self)

    def render(self, row: int) -> np.ndarray | None:
        """Render env `row` as uint8 `[H, W, 3]`, or return None if it cannot render."""
        return self._call("in render()", self._batch.render, row)

    def close(self) -> None:
        """Release the envs and end their workers. A second call does nothing."""
        if not self._closed:
            self._closed = True
            self._batch.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _call(self, when: str, method: Callable[..., Any], *arguments: Any) -> Any:
        """Call the batch, and turn whatever it raises into an `EnvError`."""
        try:
            return method(*arguments)
        except EnvError:
            raise
        except (Exception, SystemExit) as error:
            raise failure(error, when) from None

    def _episode_metrics(
        self, rows: np.ndarray, reported: dict[int, dict[str, float]], ended: np.ndarray
    ) -> dict[int, dict[str, float]]:
        """Add what one step `reported` to the episodes' sums, and give the metrics of those that `ended`."""
        for at, found in reported.items():
            sums = self._sums[rows[at]]
            for name in filter(found.__contains__, self.summed):
                if not math.isfinite(found[name]):
                    when = self._when(rows[at])
                    raise EnvError(f"The env returned NaN or an infinite value as its '{name}' {when}.")
                sums[name] = sums.get(name, 0.0) + float(found[name])
        metrics = {}
        for at in ended.nonzero()[0].tolist():
            sums = self._sums[rows[at]]
            if at in reported or sums:
                metrics[at] = copy.copy(reported.get(at, {}))  # a `FailedEpisode` stays one
                metrics[at].update(sums)
        return metrics

    def _fields(self, step: Step, rows: np.ndarray) -> Arrays:
        """Collect a step's fields `[R, N]`. A number in its `metrics` counts as one that all agents share."""
        fields = {"own_reward": step.rewards}
        for key in ("own_truncated", WRAPPED_REWARD, *(INFO + name for name in self.record_info)):
            if key in step.fields:
                fields[key] = self._for_each_agent(key, step.fields[key], rows)
        for name in self.record_info:
            if INFO + name not in fields and any(name in found for found in step.metrics.values()):
                shared = [step.metrics.get(at, {}).get(name, 0.0) for at in range(len(rows))]
                fields[INFO + name] = self._for_each_agent(INFO + name, shared, rows)
        return fields

    def _charges(self, name: str, step: Step, rows: np.ndarray, ended: np.ndarray) -> np.ndarray:
        """Give what a step counts against the limit `name`, `[R, N]`. The sums include the step by now."""
        values = np.array([step.metrics.get(at, {}).get(name, 0.0) for at in range(len(rows))], float)
        own = self._for_each_agent(INFO + name, step.fields.get(INFO + name, values), rows)
        sums = np.array([self._sums[row].get(name, 0.0) for row in rows.tolist()])
        return self.limits[name].step_charges(values, own, sums, ended)

    def _for_each_agent(self, key: str, values: Any, rows: np.ndarray) -> np.ndarray:
        array = np.asarray(values)
        shape = (len(rows), self.spec.n_agents)
        if array.shape not in (shape, shape[:1]) or array.dtype.kind not in "biuf":
            raise EnvError(
                f"The env's field '{key}' is {array.dtype} {array.shape}. It needs numbers of shape {shape}, "
                f"or {shape[:1]} for a value that all agents share."
            )
        if not np.isfinite(array).all():
            when = self._when(rows[np.argwhere(~np.isfinite(array))[0, 0]])
            raise EnvError(f"The env returned NaN or an infinite value in its field '{key}' {when}.")
        return array if array.shape == shape else array[:, None].repeat(shape[1], axis=1)

    def _check_layout(self, observation: Arrays, count: int) -> None:
        """Refuse arrays that do not match the spec, which a user's batched env may return."""
        for key, (shape, dtype) in self.spec.observation_layout().items():
            array = observation.get(key)
            if array is None or array.shape != (count, *shape) or array.dtype != dtype:
                got = "missing" if array is None else f"{array.dtype} {array.shape}"
                raise EnvError(
                    f"The env's array '{key}' is {got}, but its spec says {dtype} {(count, *shape)}."
                )

    def _checked(self, observation: Arrays, rows: np.ndarray, ended: np.ndarray) -> Arrays:
        for key in ("obs", "state"):
            if key in observation and not np.isfinite(observation[key]).all():
                self._refuse_value(key, observation[key], rows)
        for graph in self._graphs:
            graph.check_links(observation["obs"])
            if graph.nodes.first_action is not None:
                legal = without_absent_nodes(observation["legal"], observation["obs"], [graph.nodes])
                observation = {**observation, "legal": legal}
        if self._feed:
            observation = self._feed.checked(observation)
        if not self._branches or observation["legal"].all():
            return observation
        stuck = ~np.logical_or.reduceat(observation["legal"], self._branches, axis=2)  # [R, N, K]
        if not stuck.any():
            return observation
        for at, agent in np.argwhere(stuck.any(axis=2) & observation["acting"] & ~ended[:, None]):
            raise EnvError(
                f"Agent '{self.spec.agents[agent]}' has no legal action {self._when(rows[at])}.\n"
                + (_OFFER_ONE if self._feed else _ALLOW_ONE)
            )
        legal = observation["legal"].copy()  # envs often give an empty mask once the episode is over
        legal[:, :, self._branches] |= stuck
        return {**observation, "legal": legal}

    def _refuse_value(self, key: str, array: np.ndarray, rows: np.ndarray) -> NoReturn:
        index = tuple(np.argwhere(~np.isfinite(array))[0])
        value = "NaN" if np.isnan(array[index]) else "an infinite value"
        if key == "state":
            where = f"its state (entry {index[1]})"
        elif key == "reward":
            where = f"the reward of agent '{self.spec.agents[index[1]]}'"
        else:
            own = (p for p in self.spec.parts if p.array == "obs" and p.agent == index[1])
            name, start = next(((p.name, p.start) for p in own if p.start <= index[2] < p.stop), ("obs", 0))
            agent = self.spec.agents[index[1]]
            where = f"the observation of agent '{agent}' (field '{name}', entry {index[2] - start})"
        raise EnvError(f"The env returned {value} in {where} {self._when(rows[index[0]])}.")

    def _when(self, row: int) -> str:
        return f"at step {self._steps[row]} of an episode" if self._steps[row] else "on reset (step 0)"


def _apply_to_batch(function: Callable[[TeamEnv], Any], batch: BatchedEnv, config: EnvConfig) -> Any:
    return function(TeamEnv(batch, config))
