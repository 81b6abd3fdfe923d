"""Random play: the baseline for any task, and noise for a dataset."""

from __future__ import annotations

from typing import Any

import numpy as np

from marl.agents.actor import Actor, ActorSpec
from marl_envs import TeamSpec
from marl_envs.codec.actions import random_actions
from marl_envs.spec import Arrays


class Uniform(Actor):
    """Each agent takes a uniformly random legal action. It needs no model, and suits any action space."""

    def __init__(self, spec: TeamSpec, rng: np.random.Generator) -> None:
        super().__init__(ActorSpec(spec))
        self._rng = rng

    def select(self, envs: np.ndarray, inputs: Arrays, step: int) -> Arrays:
        return random_actions(self.spec.team, inputs, self._rng)

    def state(self) -> Any:
        return self._rng.bit_generator.state

    def restore(self, state: Any) -> None:
        self._rng.bit_generator.state = state


class PartlyUniform(Uniform):
    """Each agent acts at random with probability `epsilon`, and otherwise as `actor` has it."""

    def __init__(self, actor: Actor, epsilon: float, rng: np.random.Generator) -> None:
        super().__init__(actor.spec.team, rng)
        self._actor = actor
        self._epsilon = epsilon
        self.memory_size = actor.memory_size

    def begin(self, rng: np.random.Generator) -> Arrays:
        return self._actor.begin(rng)

    def advance(self, inputs: Arrays, rng: np.random.Generator) -> Arrays:
        return self._actor.advance(inputs, rng)

    def select(self, envs: np.ndarray, inputs: Arrays, step: int) -> Arrays:
        chosen = self._actor.select(envs, inputs, step)
        at_random = self._rng.random((len(envs), self.spec.n_agents, 1)) < self._epsilon
        random = super().select(envs, inputs, step)
        return chosen | {key: np.where(at_random, array, chosen[key]) for key, array in random.items()}
