"""A team that plays at random: the baseline for any task."""

from __future__ import annotations

import numpy as np

from marl.agents.agent import TeamAgent
from marl.agents.exploration import Explorer
from marl.config.sections import Epsilon, Exploration
from marl_envs import TeamSpec
from marl_envs.codec.actions import random_actions
from marl_envs.spec import Arrays, Layout


def uniform_agent(spec: TeamSpec, num_envs: int, seed: int | None) -> TeamAgent:
    explorer = _Uniform(spec, Epsilon(), Exploration(), num_envs, 1, np.random.default_rng(seed))
    return TeamAgent(_NoModel(), spec, num_envs, explorer)


class _NoModel:
    def __init__(self) -> None:
        self.input_layout: Layout = {"agent": ((), np.dtype(np.int32))}

    def __call__(self, rows: Arrays) -> Arrays:
        return {"scores": np.zeros(len(rows["agent"]))}


class _Uniform(Explorer):
    def choose(self, rows: np.ndarray, outputs: Arrays, observation: Arrays, step: int) -> Arrays:
        return random_actions(self._spec, observation, self._rng)
