"""Step a batch of envs with an actor, and keep enough of each episode in flight to rebuild it."""

from __future__ import annotations

import logging
from contextlib import nullcontext
from typing import Any

import numpy as np

from marl.agents.actor import Actor, Model
from marl.agents.agent import TeamAgent
from marl.agents.building import build_actor
from marl.agents.exploration import Explorer
from marl.config.common import Config
from marl.runners.curriculum import ScheduledEnv
from marl.runners.player import Player
from marl.runners.seats import Pool
from marl.runners.tally import AgentReturns, Stopwatch, Tally
from marl.streams import stream
from marl_envs import TeamSpec
from marl_envs.spec import Arrays, allocate, as_slice
from marl_envs.team import TeamEnv, TeamStep

log = logging.getLogger("marl")

FIRST_TRAINING_SEED = 2**30  # evaluation takes its seeds from below


def exploring_agent(
    config: Config, spec: TeamSpec, model: Model, usual: type[Actor], num_envs: int, *owner: int
) -> TeamAgent:
    """Build the agent that collects experience, for an algorithm whose actor is `usual`.

    `owner` picks the random stream. Where there are several actors, it begins with this one's number.
    """
    rng = stream(config.seed, "exploration", *owner)
    power = config.epsilon_power(owner[0]) if owner else 1.0
    explorer = Explorer(spec, config.epsilon, config.exploration, num_envs, config.horizon, rng, power)
    return TeamAgent(build_actor(config, spec, usual, model, explorer), num_envs, rng.spawn(1)[0])


def collection_metrics(config: Config, step: int, episodes: int) -> dict[str, float]:
    exploring = {"epsilon": config.epsilon.at(step, config.horizon)} if config.epsilon.peak else {}
    return {"episodes": episodes, **exploring}


class Collector:
    """Steps a batch of envs with an actor, and records its experience.

    Any partners and opponents are played beneath it, by the env's `others`.

    Args:
        step: The run's step at which collection starts.
    """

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
        self._env = env
        self._pool: Pool | None = env.others
        self._rng = rng
        self._tally = tally
        self._watch = watch
        self._agent = agent
        self._player = Player(config, agent)
        self._own = AgentReturns(env.spec, env.num_envs) if config.own_reward else None
        self._all = np.arange(env.num_envs)
        self._first_lengths = config.stagger_steps * (self._all + 1) / env.num_envs
        self._now = step
        self._whole = True  # false during `collect`, and so also after an env has failed in it
        self.episodes = 0

        # Of each episode in flight
        self._observation = allocate(env.spec.observation_layout(), env.num_envs)
        self._actions = allocate(env.spec.action_layout(), env.num_envs, 32)
        self._starts = np.zeros(env.num_envs, np.int64)  # the run's step at which it began
        self._seeds = np.zeros(env.num_envs, np.int64)
        self._lengths = np.zeros(env.num_envs, np.int64)
        self._returns = np.zeros(env.num_envs)
        self._reset(self._all)

    def collect(self, step: int, steps: int, cut: bool) -> Arrays | None:
        """Take `steps` env steps from `step` on, and return the finished sequences. `cut` closes all."""
        self._whole = False
        for done in range(0, steps, len(self._all)):
            self._step(self._all[: steps - done], step + done)
        self._whole = True
        if cut:
            self._player.cut()
            self._stagger()
        return self._player.recorder.take()

    def state(self) -> dict[str, Any]:
        return {
            "agent": self._agent.state(),
            "recorder": self._player.recorder.state(),
            **({"pool": self._pool.state()} if self._pool else {}),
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
        self._player.recorder.restore(state["recorder"])
        self._rng.bit_generator.state = state["rng"]
        self._observation = dict(state["observation"])
        self._actions = dict(state["actions"])
        self._seeds = state["seeds"]
        self._lengths = state["lengths"]
        self._returns = state["returns"]
        self._starts = state["starts"]
        self._now = int(self._starts.max())
        self.episodes = state["episodes"]
        if self._own:
            self._own.returns = state["own_returns"]
        pool = self._pool
        has_other_pool = pool and not pool.can_restore(state.get("pool"))
        if (
            has_other_pool or not state["whole"]
        ):  # new seeds, so that a fault which follows from them is left behind
            self._reset(self._all)
            return
        with pool.restoring(state["pool"]) if pool else nullcontext():
            strayed = self._replay_episodes()
        if len(strayed):
            log.warning(
                f"The env did not repeat from its seed and actions, so {len(strayed)} of {len(self._all)} "
                "episodes in flight start afresh. The run goes on, but will differ from an unbroken one."
            )
            self._reset(strayed)

    def _stagger(self) -> None:
        """Start the envs' second episodes at different times. No sequence may be open."""
        is_due = (self._starts == 0) & (self._lengths >= self._first_lengths)
        if self._first_lengths.any() and is_due[:-1].any():  # the last env plays its episode out
            self._reset(np.flatnonzero(is_due[:-1]))

    def _step(self, envs: np.ndarray, step: int) -> None:
        self._now = step + len(envs)
        with self._watch("acting"):
            observation = self._observation if len(envs) == len(self._all) else _rows(self._observation, envs)
            chosen = self._agent.act(envs, observation, step)
            actions = self._agent.actions_in(chosen)
        with self._watch("env"):
            result = self._env.step(envs, actions)
            if result.dropped:
                self._reset(envs[result.dropped])
                kept = np.delete(np.arange(len(envs)), result.dropped)
                if not len(kept):
                    return
                envs = envs[kept]
                result = result.at(kept)
                actions = _rows(actions, kept)
                chosen = _rows(chosen, kept)
            self._player.observe(envs, chosen, result)
            self._remember(envs, actions, result)
            (ended,) = (result.terminated | result.truncated).nonzero()
            if len(ended):
                self._finish(envs[ended], [result.metrics.get(int(i), {}) for i in ended])

    def _remember(self, envs: np.ndarray, actions: Arrays, result: TeamStep) -> None:
        rows = as_slice(envs, len(self._all))
        lengths = self._lengths[rows]
        for key, array in self._actions.items():
            if lengths.max() >= array.shape[1]:
                array = self._actions[key] = np.concatenate([array, np.zeros_like(array)], axis=1)
            array[envs, lengths] = actions[key]
        self._lengths[rows] += 1
        self._returns[rows] += result.reward
        if self._own:
            self._own.returns[rows] += result.fields["own_reward"]
        _place(self._observation, rows, result.observation)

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
        self._player.begin(envs, observation)

    def _start_episodes(self, envs: np.ndarray) -> Arrays:
        if isinstance(self._env, ScheduledEnv):
            self._env.plan(envs, self._starts[envs])
        return self._env.reset(envs, self._seeds[envs])

    def _replay_episodes(self) -> np.ndarray:
        """Restore the envs by replaying seeds and actions. Return the indices of those that diverged."""
        seen = allocate(self._env.spec.observation_layout(), len(self._all))
        _place(seen, self._all, self._start_episodes(self._all))
        on_track = np.ones(len(self._all), bool)
        returns = np.zeros(len(self._all))
        for t in range(self._lengths.max()):
            envs = np.flatnonzero(on_track & (t < self._lengths))
            actions = {key: array[envs, t] for key, array in self._actions.items()}
            if "actions" in actions:  # an env that strayed may not allow what was done before
                offsets = np.cumsum([0, *self._env.spec.action_sizes[:-1]])
                choices = actions["actions"] + offsets
                allowed = np.take_along_axis(seen["legal"][envs], choices, -1).all(axis=(1, 2))
                on_track[envs[~allowed]] = False
                envs = envs[allowed]
                actions = {key: array[allowed] for key, array in actions.items()}
            if len(envs):
                result = self._env.step(envs, actions)
                _place(seen, envs, result.observation)
                returns[envs] += result.reward
                on_track[envs[result.terminated | result.truncated]] = False
        for key, array in seen.items():
            on_track &= (array == self._observation[key]).reshape(len(array), -1).all(axis=1)
        return np.flatnonzero(~on_track | (returns != self._returns))


def _rows(arrays: Arrays, rows: np.ndarray) -> Arrays:
    return {key: array[rows] for key, array in arrays.items()}


def _place(into: Arrays, envs: np.ndarray | slice, values: Arrays) -> None:
    for key, array in into.items():
        array[envs] = values[key]
