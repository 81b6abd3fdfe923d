"""Ways to drive a `TeamEnv` in tests."""

import numpy as np

from marl_envs.codec.actions import random_actions
from marl_envs.config import EnvConfig
from marl_envs.team import open_env

ROW = np.zeros(1, int)


def one(env, **settings):
    """A single copy of an env, in this process."""
    return open_env(EnvConfig(env, **settings), 1)


def choose(*choices):
    """`actions [1, N, 1]` for one env."""
    return {"actions": np.array(choices, np.int32).reshape(1, -1, 1)}


def play(env, seed=0, most=1000, actions=None):
    """The first observation and the steps of one episode in row 0, at random unless `actions` is given."""
    rng = np.random.default_rng(seed)
    first = observation = env.reset(ROW, np.array([seed]))
    steps = []
    while len(steps) < most:
        steps.append(env.step(ROW, actions or random_actions(env.spec, observation, rng)))
        observation = steps[-1].observation
        if steps[-1].terminated[0] or steps[-1].truncated[0]:
            break
    return first, steps


def trace(env, seed=0, most=1000):
    """One random episode as plain data, for comparing with another."""
    first, steps = play(env, seed, most)
    return [plain(first), *[(plain(s.observation), s.reward.tolist(), ending(s)) for s in steps]]


def plain(arrays):
    return {key: (array.dtype, array.shape, array.tobytes()) for key, array in arrays.items()}


def ending(step):
    return {(False, False): None, (True, False): "terminated", (False, True): "truncated"}[
        bool(step.terminated[0]), bool(step.truncated[0])
    ]


def total(steps):
    return sum(float(step.reward[0]) for step in steps)
