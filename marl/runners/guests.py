"""Networks or a rule that play some of the seats that are not the learner's, in a batch of envs."""

from __future__ import annotations

import copy
from functools import partial
from typing import Any, Literal

import numpy as np

from marl.agents.actor import Model
from marl.agents.agent import TeamAgent
from marl.agents.controller import Controller
from marl.agents.switch import Switch
from marl_envs.adapters.sides import info_of
from marl_envs.codec.translator import Codec
from marl_envs.codec.view import View
from marl_envs.seating import Seating
from marl_envs.seats import SeatedEnvs, side_rewards
from marl_envs.spec import Arrays
from marl_envs.vector.advice import TeamRule
from marl_envs.vector.generators import GlobalGenerators

Role = Literal["partners", "opponents"]
_ONE_ENV = np.zeros(1, np.intp)
_RULES_STREAM = 0x2545F491  # turns an episode's seed into one apart from the env's own


class Guest:
    """Plays those agents of its `view` that have its `role` in an episode. The others are absent to it."""

    def __init__(self, seating: Seating, role: Role, view: View) -> None:
        self.role = role
        self.view = view
        self._seats = getattr(seating, role)[:, view.agents]  # [L, n]
        self._skips_waits = seating.whole.turn_based

    def begin(self, env: SeatedEnvs, rows: np.ndarray, policies: np.ndarray) -> None:
        """Start the episodes of the envs `rows [R]`, in which it plays its `policies [R]`, by index."""
        raise NotImplementedError

    def act(self, env: SeatedEnvs, rows: np.ndarray, actions: Arrays) -> None:
        """Write its actions in the envs `rows [R]` into the whole env's `actions [E, N, ...]`."""
        present = self._seats.take(env.lineups[rows], axis=0)
        if self._skips_waits:
            is_to_move = (present & env.observation["acting"][rows[:, None], self.view.agents]).any(axis=1)
            rows = rows[is_to_move]
            present = present[is_to_move]
        if len(rows):
            observation = self.view.observation(env.observation, rows, present)
            self.view.deliver(self._choose(env, rows, observation), actions, rows, present)

    def rewarded(self, rows: np.ndarray, rewards: np.ndarray, paid: np.ndarray) -> None:
        """Take note of a move's `rewards [R, N]` in the whole env."""

    def state(self) -> Any:
        """Return what a replay of its episodes does not bring back."""

    def restore(self, state: Any) -> None:
        """Take on a `state`, after a replay."""

    def _choose(self, env: SeatedEnvs, rows: np.ndarray, observation: Arrays) -> Arrays:
        raise NotImplementedError


class NetworkGuest(Guest):
    """Plays a trained `agent`, which keeps a hidden state for each env.

    Args:
        switch: The agent's model. Each episode is played by one of the networks in it.
        reward_rule: The `team_reward` that it was trained with, if it reads its side's last reward.
        own_frames: Whether it stacks or resizes frames in another way than the learner does.
        corrected: The rule that it corrects, if it does.
    """

    def __init__(
        self,
        seating: Seating,
        role: Role,
        view: View,
        agent: TeamAgent,
        switch: Switch,
        reward_rule: str | None,
        own_frames: bool,
        corrected: Controller | None,
    ) -> None:
        super().__init__(seating, role, view)
        self._agent = agent
        self._switch = switch
        self._policies = np.zeros(agent.num_envs, np.intp)
        self._skips_waits &= not seating.sees_every_move(agent.spec)
        self._codecs = [Codec(agent.spec) for _ in range(agent.num_envs if own_frames else 0)]
        self._reward_rule = reward_rule
        self._adviser = corrected and TeamRule(
            view.spec, [copy.copy(corrected) for _ in range(agent.num_envs)]
        )
        agents = np.arange(seating.whole.n_agents)
        self._side = seating.team if role == "partners" else seating.opponents & np.isin(agents, view.agents)
        self._rewards = np.zeros((agent.num_envs, len(agents)))  # since its last move
        self._paid = np.zeros(self._rewards.shape, bool)

    def add(self, model: Model) -> int:
        """Take on one more network that acts as its own do, and return the index of that policy."""
        self._switch.models.append(model)
        return len(self._switch.models) - 1

    def begin(self, env: SeatedEnvs, rows: np.ndarray, policies: np.ndarray) -> None:
        self._policies[rows] = policies
        self._agent.reset(rows, env.seeds[rows])
        self._rewards[rows] = self._paid[rows] = 0
        for row in rows if self._codecs else ():
            self._codecs[row].reset()
        if self._adviser:
            self._adviser.reset(rows)

    def rewarded(self, rows: np.ndarray, rewards: np.ndarray, paid: np.ndarray) -> None:
        if self._reward_rule:
            self._rewards[rows] += rewards
            self._paid[rows] |= paid

    def state(self) -> Any:
        return self._agent.state()

    def restore(self, state: Any) -> None:
        self._agent.restore(state)

    def _choose(self, env: SeatedEnvs, rows: np.ndarray, observation: Arrays) -> Arrays:
        if self._reward_rule:
            side = self._side[env.lineups[rows]]
            reward = side_rewards(self._rewards[rows], self._paid[rows], side, self._reward_rule)
            self._agent.rewarded(rows, reward)
            self._rewards[rows] = self._paid[rows] = 0
        if self._codecs:
            observation = self._with_own_frames(env, rows, observation)
        if self._adviser:
            views = [(env.own_observations(row), env.own_infos(row)) for row in rows.tolist()]
            observation["advice"] = self._adviser.advice(rows, observation, views)
        self._switch.chosen = self._policies[rows]
        return self._agent.act(rows, observation)

    def _with_own_frames(self, env: SeatedEnvs, rows: np.ndarray, observation: Arrays) -> Arrays:
        """Encode the env's own observations again, as this policy's training did."""
        own = self._codecs[0].blank(len(rows), state=False)
        keys = self._codecs[0].keys
        for at, row in enumerate(rows.tolist()):
            raw = env.own_observations(row)
            infos = env.own_infos(row) or {}
            assert raw is not None
            acting = {keys[i]: raw[keys[i]] for i in np.flatnonzero(observation["acting"][at])}
            alive = [keys[i] for i in np.flatnonzero(observation["alive"][at])]
            self._codecs[row].write(own, at, acting, {key: info_of(infos, key) for key in acting}, alive)
        return own


class RuleGuest(Guest):
    """Plays a rule, in one env after another. Its global random generators follow from the episode's seed."""

    def __init__(self, seating: Seating, role: Role, view: View, rule: Controller, num_envs: int) -> None:
        super().__init__(seating, role, view)
        self._rules = [TeamRule(view.spec, [copy.copy(rule)]) for _ in range(num_envs)]
        self._generators = [GlobalGenerators(always=True) for _ in range(num_envs)]

    def begin(self, env: SeatedEnvs, rows: np.ndarray, policies: np.ndarray) -> None:
        for row in rows.tolist():
            self._rules[row].reset(_ONE_ENV)
            self._rules[row].codec.reset()
            self._generators[row].reset(lambda seed: None, int(env.seeds[row]) ^ _RULES_STREAM)

    def clipped(self, row: int) -> float:
        """Give the share of its actions in this env's episode that lay outside their bounds."""
        return self._rules[row].clipped

    def _choose(self, env: SeatedEnvs, rows: np.ndarray, observation: Arrays) -> Arrays:
        chosen = []
        for at, row in enumerate(rows.tolist()):
            views = [(env.own_observations(row), env.own_infos(row))]
            seen = {key: array[at : at + 1] for key, array in observation.items()}
            chosen.append(
                self._generators[row].step(partial(self._rules[row].actions, _ONE_ENV, seen), views)
            )
        return {key: np.concatenate([actions[key] for actions in chosen]) for key in chosen[0]}
