"""Step a batch of envs with actors, and keep enough of each episode in flight to rebuild it."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from marl.agents.agent import TeamAgent
from marl.agents.exploration import Explorer
from marl.agents.selector import ActionSelector, Model
from marl.batch import as_slice
from marl.config.common import Config
from marl.runners.curriculum import ScheduledEnv
from marl.runners.player import Player
from marl.runners.recorder import Recorder
from marl.runners.seats import AllSeats, Seating, SomeSeats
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
    """Build the agent that collects experience.

    `owner` picks the random stream. Where there are several actors, it begins with this one's number.
    """
    rng = stream(config.seed, "exploration", *owner)
    power = config.epsilon_power(owner[0]) if owner else 1.0
    explorer = Explorer(spec, config.epsilon, config.exploration, num_envs, config.steps, rng, power)
    return TeamAgent(selector(model, spec, config, explorer), num_envs)


def collection_metrics(config: Config, step: int, episodes: int) -> dict[str, float]:
    exploring = {"epsilon": config.epsilon.at(step, config.steps)} if config.epsilon.peak else {}
    return {"episodes": episodes, **exploring}


class Collector:
    """Steps a batch of envs with actors, and records the experience of each one that learns.

    Args:
        learners: The actors whose experience is recorded. They have the first numbers.
        step: The run's step at which collection starts.
        partners: More actors, which only act.
        seating: Draws who sits in which seat, for each new episode. Without it, the first actor has them all.
    """

    def __init__(
        self,
        config: Config,
        env: TeamEnv,
        learners: Sequence[TeamAgent],
        rng: np.random.Generator,
        tally: Tally,
        watch: Stopwatch,
        step: int = 0,
        partners: Sequence[TeamAgent] = (),
        seating: Seating | None = None,
    ) -> None:
        self._env = env
        self._rng = rng
        self._tally = tally
        self._watch = watch
        self._players = [Player(config, agent) for agent in learners]
        self._actors = [*learners, *partners]
        self._seating = seating
        self._own = AgentReturns(env.spec, env.num_envs) if config.own_reward else None
        self._all = np.arange(env.num_envs)
        self._now = step
        self._whole = True  # false during `collect`, and so also after an env has failed in it
        self.episodes = 0

        # Of each episode in flight
        self._seats = np.zeros((env.num_envs, env.spec.n_agents), np.int64)
        self._observation = allocate(env.spec.observation_layout(), env.num_envs)
        self._actions = allocate(env.spec.action_layout(), env.num_envs, 32)
        self._starts = np.zeros(env.num_envs, np.int64)  # the run's step at which it began
        self._seeds = np.zeros(env.num_envs, np.int64)
        self._lengths = np.zeros(env.num_envs, np.int64)
        self._returns = np.zeros(env.num_envs)
        self._reset(self._all)

    def collect(self, step: int, steps: int, cut: bool) -> list[Arrays | None]:
        """Take `steps` env steps from `step` on, and return each learner's finished sequences.

        With `cut`, all are closed.
        """
        self._whole = False
        for done in range(0, steps, len(self._all)):
            self._step(self._all[: steps - done], step + done)
        self._whole = True
        if cut:
            for player in self._players:
                player.cut()
        return [player.recorder.take() for player in self._players]

    def state(self) -> dict[str, Any]:
        return {
            **{name: part.state() for name, part in self._parts().items()},
            **({"seats": self._seats} if self._seating else {}),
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
        for name, part in self._parts().items():
            part.restore(state[name])
        if self._seating:
            self._seats = state["seats"]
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
        if not state["whole"]:  # new seeds, so that a fault which follows from them is left behind
            self._reset(self._all)
            return
        strayed = self._replay_episodes()
        if len(strayed):
            log.warning(
                f"The env did not repeat from its seed and actions, so {len(strayed)} of {len(self._all)} "
                "episodes in flight start afresh. The run goes on, but will differ from an unbroken one."
            )
            self._reset(strayed)

    def _parts(self) -> dict[str, TeamAgent | Recorder]:
        """Name the actors and the recorders, as a checkpoint does."""
        actors = {f"agent{i or ''}": actor for i, actor in enumerate(self._actors)}
        return actors | {f"recorder{i or ''}": player.recorder for i, player in enumerate(self._players)}

    def _shares(self, envs: np.ndarray) -> dict[int, AllSeats]:
        """Map the number of each actor that has a seat in `envs` to its seats."""
        if not self._seating:
            return {0: AllSeats(envs)}
        seats = self._seats[envs]
        return {i: SomeSeats(envs, seats == i, self._env.spec) for i in np.unique(seats).tolist()}

    def _step(self, envs: np.ndarray, step: int) -> None:
        self._now = step + len(envs)
        shares = self._shares(envs)
        with self._watch("acting"):
            chosen, actions = self._act(envs, shares, step)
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
                chosen = {i: _rows(chosen[i], np.isin(share.envs, envs)) for i, share in shares.items()}
                shares = self._shares(envs)
            self._record(shares, chosen, result)
            self._remember(envs, actions, result)
            ended = np.flatnonzero(result.terminated | result.truncated)
            if len(ended):
                self._finish(envs[ended], [result.metrics.get(int(i), {}) for i in ended])

    def _act(
        self, envs: np.ndarray, shares: dict[int, AllSeats], step: int
    ) -> tuple[dict[int, Arrays], Arrays]:
        """Call each actor once. Return each one's output, by its number, and the team's joint actions."""
        observation = self._observation if len(envs) == len(self._all) else _rows(self._observation, envs)
        chosen = {}
        actions: Arrays = {}
        for i, share in shares.items():
            actor = self._actors[i]
            chosen[i] = actor.act(share.envs, share.observation(observation), step)
            share.deliver(actor.actions_in(chosen[i]), actions)
        return chosen, actions

    def _record(self, shares: dict[int, AllSeats], chosen: dict[int, Arrays], result: TeamStep) -> None:
        for i, share in shares.items():
            own = share.result(result)
            if i < len(self._players):
                self._players[i].observe(share.envs, chosen[i], own)
            else:
                self._actors[i].rewarded(share.envs, own.reward)

    def _remember(self, envs: np.ndarray, actions: Arrays, result: TeamStep) -> None:
        lengths = self._lengths[envs]
        for key, array in self._actions.items():
            if lengths.max() >= array.shape[1]:
                array = self._actions[key] = np.concatenate([array, np.zeros_like(array)], axis=1)
            array[envs, lengths] = actions[key]
        rows = as_slice(envs, len(self._all))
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
        if self._seating:
            self._seats[envs] = self._seating(self._rng, len(envs))
            for player in self._players:  # it may have no seat in the new episodes
                player.begin(envs)
        for i, share in self._shares(envs).items():
            if i < len(self._players):
                self._players[i].begin(share.envs, share.observation(observation))
            else:
                self._actors[i].reset(share.envs)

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
