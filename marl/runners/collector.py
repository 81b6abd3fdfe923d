"""Step a batch of envs with an agent, and keep enough of each episode in flight to rebuild it."""

from __future__ import annotations

import logging
from typing import Any

import numpy as np

from marl.agents.agent import TeamAgent
from marl.agents.exploration import Explorer
from marl.agents.selector import ActionSelector, Model
from marl.config.common import Config
from marl.runners.curriculum import ScheduledEnv
from marl.runners.recorder import Recorder
from marl.runners.retries import survivors
from marl.runners.tally import AgentReturns, Stopwatch, Tally
from marl.streams import stream
from marl_envs import TeamSpec
from marl_envs.spec import Arrays, allocate
from marl_envs.team import TeamEnv, TeamStep

log = logging.getLogger("marl")

FIRST_TRAINING_SEED = 2**30  # evaluation takes its seeds from below


def exploring_agent(
    config: Config, spec: TeamSpec, model: Model, selector: type[ActionSelector], num_envs: int, *owner: int
) -> TeamAgent:
    """`owner` picks the random stream. Where there are several actors, it begins with this one's number."""
    rng, power = stream(config.seed, "exploration", *owner), config.epsilon_power(owner[0]) if owner else 1.0
    explorer = Explorer(spec, config.epsilon, config.exploration, num_envs, config.steps, rng, power)
    return TeamAgent(selector(model, spec, config, explorer), num_envs)


def collection_metrics(config: Config, step: int, episodes: int) -> dict[str, float]:
    exploring = {"epsilon": config.epsilon.at(step, config.steps)} if config.epsilon.peak else {}
    return {"episodes": episodes, **exploring}


class Collector:
    """Steps a batch of envs with an agent, and records what happens in sequences."""

    def __init__(
        self,
        config: Config,
        env: TeamEnv,
        agent: TeamAgent,
        rng: np.random.Generator,
        tally: Tally,
        watch: Stopwatch,
        step: int = 0,
    ) -> None:
        self._env, self._agent, self._rng, self._tally, self._watch = env, agent, rng, tally, watch
        self._recorder = Recorder(env.num_envs, config.schedule.sequence_steps)
        self._own = AgentReturns(env.spec, env.num_envs) if config.own_reward else None
        self._now, self._starts = (
            step,
            np.zeros(env.num_envs, np.int64),
        )  # the run's step, and each episode's first
        self._all = np.arange(env.num_envs)
        self._observation = allocate(env.spec.observation_layout(), env.num_envs)
        self._seeds, self._lengths = np.zeros((2, env.num_envs), np.int64)
        self._returns = np.zeros(env.num_envs)
        self._actions = allocate(env.spec.action_layout(), env.num_envs, 32)  # of each episode so far
        self.episodes = 0
        self._whole = True  # false during `collect`, and so also after an env has failed in it
        self._reset(self._all)

    def collect(self, step: int, steps: int, cut: bool) -> Arrays | None:
        """Take `steps` env steps from `step` on, and give the sequences that closed; with `cut`, all."""
        self._whole = False
        for done in range(0, steps, len(self._all)):
            self._step(self._all[: steps - done], step + done)
        self._whole = True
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
            "whole": self._whole,
            "starts": self._starts,
            "own_returns": self._own and self._own.returns,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self._agent.restore(state["agent"])
        self._recorder.restore(state["recorder"])
        self._rng.bit_generator.state = state["rng"]
        self._observation, self._actions = dict(state["observation"]), dict(state["actions"])
        self._seeds, self._lengths, self._returns = state["seeds"], state["lengths"], state["returns"]
        self.episodes, self._starts = state["episodes"], state.get("starts", self._starts)
        self._now = int(self._starts.max())
        if self._own:
            self._own.returns = state["own_returns"]
        if not state.get("whole", True):  # new seeds, so that a fault which follows from them is left behind
            self._reset(self._all)
            return
        strayed = self._replay_episodes()
        if len(strayed):
            log.warning(
                f"The env did not repeat from its seed and actions, so {len(strayed)} of {len(self._all)} "
                "episodes in flight start afresh. The run goes on, but will differ from an unbroken one."
            )
            self._reset(strayed)

    def _step(self, envs: np.ndarray, step: int) -> None:
        agent, whole, self._now = self._agent, len(envs) == len(self._all), step + len(envs)
        with self._watch("acting"):
            seen = (
                self._observation if whole else {key: array[envs] for key, array in self._observation.items()}
            )
            chosen = agent.act(envs, seen, step)
        with self._watch("env"):
            actions = agent.actions_in(chosen)
            result = self._env.step(envs, actions)
            if result.dropped:
                self._reset(envs[result.dropped])
                kept, result = survivors(result)
                if not len(kept):
                    return
                envs, chosen = envs[kept], {key: array[kept] for key, array in chosen.items()}
                actions = agent.actions_in(chosen)
            agent.rewarded(envs, result.reward)
            outcome = {
                "reward": result.reward.astype(np.float32),
                "terminated": result.terminated,
                "truncated": result.truncated,
            }
            if self._own:
                outcome["own_reward"] = result.own_rewards.astype(np.float32)
                self._own.returns[envs] += result.own_rewards
            self._recorder.add(envs, chosen | outcome, result.observation, agent.carried)
            self._remember(envs, actions, result)
            ended = np.flatnonzero(result.terminated | result.truncated)
            if len(ended):
                self._finish(envs[ended], [result.metrics.get(int(i), {}) for i in ended])

    def _remember(self, envs: np.ndarray, actions: Arrays, result: TeamStep) -> None:
        lengths = self._lengths[envs]
        for key, array in self._actions.items():
            if lengths.max() >= array.shape[1]:
                array = self._actions[key] = np.concatenate([array, np.zeros_like(array)], axis=1)
            array[envs, lengths] = actions[key]
        self._lengths[envs] = lengths + 1
        self._returns[envs] += result.reward
        _place(self._observation, envs, result.observation)

    def _finish(self, envs: np.ndarray, metrics: list[dict[str, float]]) -> None:
        self.episodes += len(envs)
        self._tally.add(
            {"return_mean": self._returns[envs].mean(), "length_mean": self._lengths[envs].mean()}, len(envs)
        )
        if self._own:
            self._tally.add(self._own.means(envs), len(envs))
        for values in filter(None, metrics):
            self._tally.add_info(values)
        self._reset(envs)

    def _reset(self, envs: np.ndarray) -> None:
        self._seeds[envs] = self._rng.integers(FIRST_TRAINING_SEED, 2**31, len(envs))
        self._lengths[envs] = self._returns[envs] = 0
        self._starts[envs] = self._now
        if self._own:
            self._own.returns[envs] = 0
        observation = self._start_episodes(envs)
        _place(self._observation, envs, observation)
        self._agent.reset(envs)
        self._recorder.begin(envs, observation, self._agent.carried)

    def _start_episodes(self, envs: np.ndarray) -> Arrays:
        if isinstance(self._env, ScheduledEnv):
            self._env.plan(envs, self._starts[envs])
        return self._env.reset(envs, self._seeds[envs])

    def _replay_episodes(self) -> np.ndarray:
        """Bring the envs to where they were. Gives those that did not get there."""
        seen = allocate(self._env.spec.observation_layout(), len(self._all))
        _place(seen, self._all, self._start_episodes(self._all))
        on_track, returns = np.ones(len(self._all), bool), np.zeros(len(self._all))
        for t in range(self._lengths.max()):
            envs = np.flatnonzero(on_track & (t < self._lengths))
            actions = {key: array[envs, t] for key, array in self._actions.items()}
            if "actions" in actions:  # an env that strayed may not allow what was done before
                offsets = np.cumsum([0, *self._env.spec.action_sizes[:-1]])
                allowed = np.take_along_axis(seen["legal"][envs], actions["actions"] + offsets, -1).all(
                    axis=(1, 2)
                )
                on_track[envs[~allowed]] = False
                envs, actions = envs[allowed], {key: array[allowed] for key, array in actions.items()}
            if len(envs):
                result = self._env.step(envs, actions)
                _place(seen, envs, result.observation)
                returns[envs] += result.reward
                on_track[envs[result.terminated | result.truncated]] = False
        for key, array in seen.items():
            on_track &= (array == self._observation[key]).reshape(len(array), -1).all(axis=1)
        return np.flatnonzero(~on_track | (returns != self._returns))


def _place(into: Arrays, envs: np.ndarray, values: Arrays) -> None:
    for key, array in into.items():
        array[envs] = values[key]
