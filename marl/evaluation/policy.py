"""A trained team that takes and returns the env's native observations and actions."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np

from marl.errors import InputError, TiedToSize
from marl.evaluation.trained import Trained
from marl_envs.codec.native import stem
from marl_envs.codec.resize import counts_in, entity_counts, stand_in
from marl_envs.codec.translator import Codec
from marl_envs.codec.values import NOT_AGENTS, check_names, number
from marl_envs.spec import Arrays

log = logging.getLogger("marl")

_ENV = np.zeros(1, np.intp)


class Policy:
    """Plays one episode at a time, and carries its recurrent state from step to step. See `load_policy`."""

    def __init__(self, trained: Trained, sample: bool = False, seed: int | None = None) -> None:
        self._trained = trained
        self._sample = sample
        self._seed = seed
        self._agent = trained.agent(1, sample, seed)
        self._codec = Codec(trained.spec, trained.picked_a_side)
        self._steps = np.zeros(trained.spec.n_agents, int)  # how many each agent has been through
        self._rewards: dict[int, float] = {}  # by step, for agents that join late
        self._ignored: set[Any] = set(NOT_AGENTS)
        self._counts = entity_counts(trained.spec)

    @property
    def agents(self) -> tuple[str, ...]:
        """The names of the team's agents."""
        return self._agent.spec.agents

    def reset(self, agent: Any = None) -> None:
        """Start an episode or, given an agent's name, make that agent alone forget what it has seen."""
        if agent is None:
            self._agent.reset(_ENV)
            self._codec.reset()
            self._rewards.clear()
            self._steps[:] = 0
            return
        if str(agent) not in self.agents:
            raise InputError(f"The policy has no agent '{agent}'. Its agents are: {', '.join(self.agents)}.")
        index = self.agents.index(str(agent))
        for key, array in _of_agents(self._agent.carried).items():
            array[0, index] = -1 if key == "last_actions" else 0
        self._codec.reset(index)
        self._steps[index] = self._steps.max()  # so that it is not taken for a latecomer

    def act(self, observations: Any, infos: Any = None, *, reward: float = 0.0) -> Any:
        """Choose actions for the env's observations, both in the env's native format.

        Usually an agent's action depends on its own observations alone, so a dict may hold just one agent. A
        network that communicates, and `muzero`, need all live agents in one call. Where the weights fit, the
        agents may be others than in training, and see other numbers of entities.
        `infos` is needed where it holds the action masks, and the team's last `reward` by a policy that was
        trained with `last_reward`. A value that does not fit its space is refused, as is a missing mask.
        """
        reward = number(reward, "The reward")
        self._follow(observations)
        named, infos = self._codec.by_agent(observations, infos)
        if not self._agent.selector.acts_alone and len(self.agents) > 1:
            self._check_whole(named)
            named = {key: value for key, value in named.items() if value is not None}
        observation = {key: array[None] for key, array in self._codec.encode_named(named, infos).items()}
        if self._agent.selector.acts_alone:
            present = observation["alive"][0]
            self._catch_up(present)
        else:
            present = np.ones(len(self.agents), bool)
        if "last_reward" in self._agent.selector.model.layouts.get("step", ()):
            self._rewards[self._steps[present].max(initial=0)] = reward
        chosen = self._agent.actions_in(self._step(observation, present, reward))
        return self._codec.decode({key: array[0] for key, array in chosen.items()})

    def _follow(self, observations: Any) -> None:
        """Adapt the team to any new agents, and to the numbers of entities that they see."""
        spec = self._trained.spec
        keys = self._codec.keys
        if spec.native.get("form") == "single":
            observations = {keys[0]: observations}
        elif not isinstance(observations, Mapping):
            return
        new = [key for key in observations if key not in keys and key not in self._ignored]
        likes = {key: stand_in(spec, key) for key in (*keys, *filter(self._may_join, new))}
        team = {key: like for key, like in likes.items() if like is not None}
        if len(team) > len(keys) and not self._steps.any():  # a new team, and no latecomers to the old one
            team = {key: like for key, like in team.items() if key in observations}
        first = next((key for key in team if observations.get(key) is not None), None)
        counts = (
            self._counts if first is None else counts_in(spec, team[first], observations[first], self._counts)
        )
        why = ""
        if list(team) != keys or counts != self._counts:
            try:
                self._become(self._trained.for_team(team, counts))
            except TiedToSize as tied:
                if counts != self._counts:
                    raise InputError(
                        f"The observations hold {counts} entities, and the policy {self._counts}. {tied}"
                    ) from None
                why = f" {tied}"
        unknown = [key for key in new if key not in self._codec.keys]
        if unknown and any(key in observations for key in self._codec.keys):
            is_anyone_missing = any(key not in observations for key in self._codec.keys)
            if is_anyone_missing and not self._trained.picked_a_side:  # then it may be that one, misspelt
                check_names(unknown, self._codec.keys, "the observations")
            self._ignored.update(unknown)
            if strangers := list(filter(self._may_join, unknown)):
                names = ", ".join(map(str, strangers))
                log.warning(f"The policy gives no action for {names}, which it does not know.{why}")

    def _may_join(self, key: Any) -> bool:
        """Tell whether an agent may join the team. If the key `team` was set, other kinds are opponents."""
        return not self._trained.picked_a_side or stem(key) in map(stem, self._trained.spec.agents)

    def _become(self, trained: Trained) -> None:
        """Switch to another team. The agents that stay keep their state."""
        old = self._agent
        old_codec = self._codec
        old_steps = self._steps
        self._agent = trained.agent(1, self._sample, self._seed)
        self._codec = Codec(trained.spec, trained.picked_a_side)
        self._steps = np.zeros(trained.spec.n_agents, int)
        self._counts = entity_counts(trained.spec)
        if old.selector.explorer and self._agent.selector.explorer:
            self._agent.selector.explorer.rng = old.selector.explorer.rng
        self._codec.take_frames(old_codec)
        for new, key in enumerate(self._codec.keys):
            if key in old_codec.keys:
                before = old_codec.keys.index(key)
                self._steps[new] = old_steps[before]
                for name, array in _of_agents(old.carried).items():
                    self._agent.carried[name][0, new] = array[0, before]

    def _catch_up(self, present: np.ndarray) -> None:
        """Step late-joining agents through the steps that they missed, marked absent, as training does."""
        now = self._steps[present].max(initial=0)
        if not self._agent.selector.memory_size:  # only the last of those steps leaves a trace
            self._steps[present] = np.maximum(self._steps[present], now - 1)
        while (step := self._steps[present].min(initial=now)) < now:
            absent = self._codec.blank(1, state=False)
            absent["alive"][:] = absent["acting"][:] = False
            self._step(absent, present & (self._steps == step), self._rewards.get(step, 0.0))

    def _check_whole(self, observations: Mapping[Any, Any]) -> None:
        """Refuse observations that leave out an agent who cannot be dead. A missing agent counts as dead."""
        if self._agent.spec.turn_based:
            return
        keys = dict(zip(self.agents, self._codec.keys, strict=True))
        facts = self._agent.selector.model.facts()
        needed = facts.get("always_present", ())  # those that training never lost
        if not needed and sum(key in observations for key in keys.values()) == 1 and not self._steps.any():
            needed = self._trained.spec.agents
        if missing := [name for name in needed if keys.get(name, name) not in observations]:
            raise InputError(
                f"This policy chooses for the whole team, but the observations lack "
                f"{', '.join(missing)}. Give all of them in one call, with None for an agent that has left."
            )

    def _step(self, observation: Arrays, agents: np.ndarray, reward: float) -> Arrays:
        """Act, and advance only the state of `agents [N]`. The others may act in a separate call."""
        carried = _of_agents(self._agent.carried)
        before = {key: array[0, ~agents] for key, array in carried.items()}
        self._agent.rewarded(_ENV, np.array([reward]))
        chosen = self._agent.act(_ENV, observation)
        for key, array in carried.items():
            array[0, ~agents] = before[key]
        self._steps += agents
        return chosen


def _of_agents(carried: Arrays) -> Arrays:
    return {key: array for key, array in carried.items() if array.ndim > 1}
