"""Envs that draw from NumPy's or Python's global generator."""

# ruff: noqa: NPY002

import random

import numpy as np
import pytest

from marl_envs.config import EnvConfig
from marl_envs.team import open_env
from tests.envs import stubs
from tests.envs.support import one, trace


class Seeds(stubs.Stub):
    """Seeds the global generator on reset, and draws from it only late in the episode."""

    def reset(self, seed=None, options=None):
        np.random.seed(seed)
        return super().reset(seed)

    def reward(self, agent, action):
        return np.random.normal() if self.t >= 3 else 0.0


class NeverSeeds(stubs.Stub):
    def reward(self, agent, action):
        return np.random.random() + random.random()


def returns(stub, seeds):
    env, rows = open_env(EnvConfig(stub), len(seeds)), np.arange(len(seeds))
    env.reset(rows, np.array(seeds))
    return sum(env.step(rows, {"actions": np.zeros((len(rows), 2, 1), np.int32)}).reward for _ in range(5))


@pytest.mark.parametrize("stub", [Seeds, NeverSeeds])
def test_an_episode_depends_on_its_seed_and_not_on_the_other_copies(stub):
    together = returns(stub, [4, 5, 4])
    assert together[0] == together[2] == returns(stub, [4])[0] != together[1]


@pytest.mark.parametrize("stub", [Seeds, NeverSeeds, stubs.Stub])
def test_the_scripts_own_streams_are_left_alone(stub):
    env = one(stub)

    def draws(between):
        np.random.seed(1)
        random.seed(1)
        between()
        return np.random.random(), random.random()

    assert draws(lambda: trace(env)) == draws(lambda: None)
