"""Random play: the baseline for any task, and noise for a dataset."""

from __future__ import annotations

from typing import Any

import numpy as np

from marl.agents.selector import ActionSelector
from marl_envs import TeamSpec
from marl_envs.codec.actions import random_actions
from marl_envs.spec import Arrays


class Uniform(ActionSelector):
    """Each agent takes a uniformly random legal action. It needs no model, and suits any action space."""

    def __init__(self, spec: TeamSpec, rng: np.random.Generator) -> None:
        self.spec = spec
        self.explorer = None
        self._rng = rng

    def select(self, envs: np.ndarray, inputs: Arrays, step: int) -> Arrays:
        return random_actions(self.spec, inputs, self._rng)

    def state(self) -> Any:
        return self._rng.bit_generator.state

    def restore(self, state: Any) -> None:
        self._rng.bit_generator.state = state


class PartlyUniform(Uniform):
    """Each agent acts at random with probability `epsilon`, and otherwise as `selector` has it."""

    def __init__(self, selector: ActionSelector, epsilon: float, rng: np.random.Generator) -> None:
        super().__init__(selector.spec, rng)
        self._selector = selector
        self._epsilon = epsilon
        self.memory_size = selector.memory_size

    def select(self, envs: np.ndarray, inputs: Arrays, step: int) -> Arrays:
        chosen = self._selector.select(envs, inputs, step)
        at_random = self._rng.random((len(envs), self.spec.n_agents, 1)) < self._epsilon
        random = super().select(envs, inputs, step)
        return chosen | {key: np.where(at_random, array, chosen[key]) for key, array in random.items()}
