"""Step a batch of envs with an agent, and keep enough of each episode in flight to rebuild it."""

from __future__ import annotations

import logging
from typing import Any

import numpy as np

from marl.agents.agent import Model, TeamAgent
from marl.agents.exploration import Explorer
from marl.config.common import Config
from marl.runners.recorder import Recorder
from marl.runners.system import stream
from marl.runners.tally import Stopwatch, Tally
from marl_envs import TeamSpec
from marl_envs.spec import Arrays, allocate
from marl_envs.team import TeamEnv, TeamStep

log = logging.getLogger("marl")

FIRST_TRAINING_SEED = 2**30  # evaluation takes its seeds from below


def exploring_agent(
    config: Config, spec: TeamSpec, model: Model, kind: type[Explorer], num_envs: int, *owner: int
) -> TeamAgent:
    """`owner` picks the random stream. Where there are several actors, it begins with this one's number."""
    rng = stream(config.seed, "exploration", *owner)
    explorer = kind(spec, config.epsilon, config.exploration, num_envs, config.steps, rng)
    if owner:
        explorer.epsilon_power = config.epsilon_power(owner[0])
    return TeamAgent(model, spec, num_envs, explorer)


def collection_metrics(config: Config, step: int, episodes: int) -> dict[str, float]:
    exploring = {"epsilon": config.epsilon.at(step, config.steps)} if config.epsilon.peak else {}
    return {"episodes": episodes, **exploring}


class Collector:
    def __init__(
        self,
        env: TeamEnv,
        agent: TeamAgent,
        row_steps: int,
        rng: np.random.Generator,
        tally: Tally,
        watch: Stopwatch,
    ) -> None:
        self._env, self._agent, self._rng, self._tally, self._watch = env, agent, rng, tally, watch
        self._recorder = Recorder(env.num_envs, row_steps)
        self._all = np.arange(env.num_envs)
        self._observation = allocate(env.spec.observation_layout(), env.num_envs)
        self._seeds, self._lengths = np.zeros((2, env.num_envs), np.int64)
        self._returns = np.zeros(env.num_envs)
        self._actions = allocate(env.spec.action_layout(), env.num_envs, 32)  # of each episode so far
        self.episodes = 0
        self._reset(self._all)

    def collect(self, step: int, steps: int, cut: bool) -> Arrays | None:
        """Take exactly `steps` env steps from `step` on, and give the rows that closed; with `cut`, all."""
        for done in range(0, steps, len(self._all)):
            self._step(self._all[: steps - done], step + done)
        if cut:
            self._recorder.cut(self._agent.carried)
        return self._recorder.take()

    def state(self) -> dict[str, Any]:
        return {
            "agent": self._agent.state(),
            "recorder": self._recorder.state(),
            "rng": self._rng.bit_generator.state,
            "observation": self._observation,
            "seeds": self._seeds,
            "lengths": self._lengths,
            "returns": self._returns,
            "actions": {key: array[:, : self._lengths.max() + 1] for key, array in self._actions.items()},
            "episodes": self.episodes,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self._agent.restore(state["agent"])
        self._recorder.restore(state["recorder"])
        self._rng.bit_generator.state = state["rng"]
        self._observation, self._actions = dict(state["observation"]), dict(state["actions"])
        self._seeds, self._lengths, self._returns = state["seeds"], state["lengths"], state["returns"]
        self.episodes = state["episodes"]
        strayed = self._replay_episodes()
        if len(strayed):
            log.warning(
                f"The env did not repeat from its seed and actions, so {len(strayed)} of {len(self._all)} "
                "episodes in flight start afresh. The run goes on, but will differ from an unbroken one."
            )
            self._reset(strayed)

    def _step(self, rows: np.ndarray, step: int) -> None:
        agent, whole = self._agent, len(rows) == len(self._all)
        with self._watch("acting"):
            seen = (
                self._observation if whole else {key: array[rows] for key, array in self._observation.items()}
            )
            chosen = agent.act(rows, seen, step)
        with self._watch("env"):
            actions = agent.actions_in(chosen)
            result = self._env.step(rows, actions)
            agent.rewarded(rows, result.reward)
            outcome = {
                "reward": result.reward.astype(np.float32),
                "terminated": result.terminated,
                "truncated": result.truncated,
            }
            self._recorder.add(rows, chosen | outcome, result.observation, agent.carried)
            self._remember(rows, actions, result)
            ended = np.flatnonzero(result.terminated | result.truncated)
            if len(ended):
                self._finish(rows[ended], [result.metrics.get(int(i), {}) for i in ended])

    def _remember(self, rows: np.ndarray, actions: Arrays, result: TeamStep) -> None:
        lengths = self._lengths[rows]
        for key, array in self._actions.items():
            if lengths.max() >= array.shape[1]:
                array = self._actions[key] = np.concatenate([array, np.zeros_like(array)], axis=1)
            array[rows, lengths] = actions[key]
        self._lengths[rows] = lengths + 1
        self._returns[rows] += result.reward
        _place(self._observation, rows, result.observation)

    def _finish(self, rows: np.ndarray, metrics: list[dict[str, float]]) -> None:
        self.episodes += len(rows)
        self._tally.add(
            {"return_mean": self._returns[rows].mean(), "length_mean": self._lengths[rows].mean()}, len(rows)
        )
        for values in filter(None, metrics):
            self._tally.add({f"info_{key}": value for key, value in values.items()})
        self._reset(rows)

    def _reset(self, rows: np.ndarray) -> None:
        self._seeds[rows] = self._rng.integers(FIRST_TRAINING_SEED, 2**31, len(rows))
        self._lengths[rows] = self._returns[rows] = 0
        observation = self._env.reset(rows, self._seeds[rows])
        _place(self._observation, rows, observation)
        self._agent.reset(rows)
        self._recorder.begin(rows, observation, self._agent.carried)

    def _replay_episodes(self) -> np.ndarray:
        """Bring the envs to where they were. Gives the rows that did not get there."""
        seen = allocate(self._env.spec.observation_layout(), len(self._all))
        _place(seen, self._all, self._env.reset(self._all, self._seeds))
        on_track, returns = np.ones(len(self._all), bool), np.zeros(len(self._all))
        for t in range(self._lengths.max()):
            rows = np.flatnonzero(on_track & (t < self._lengths))
            actions = {key: array[rows, t] for key, array in self._actions.items()}
            if "actions" in actions:  # an env that strayed may not allow what was done before
                offsets = np.cumsum([0, *self._env.spec.action_sizes[:-1]])
                allowed = np.take_along_axis(seen["legal"][rows], actions["actions"] + offsets, -1).all(
                    axis=(1, 2)
                )
                on_track[rows[~allowed]] = False
                rows, actions = rows[allowed], {key: array[allowed] for key, array in actions.items()}
            if len(rows):
                result = self._env.step(rows, actions)
                _place(seen, rows, result.observation)
                returns[rows] += result.reward
                on_track[rows[result.terminated | result.truncated]] = False
        for key, array in seen.items():
            on_track &= (array == self._observation[key]).reshape(len(array), -1).all(axis=1)
        return np.flatnonzero(~on_track | (returns != self._returns))


def _place(into: Arrays, rows: np.ndarray, values: Arrays) -> None:
    for key, array in into.items():
        array[rows] = values[key]
