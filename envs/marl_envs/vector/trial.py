"""Short random episodes, for testing an env before a run."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np

from marl_envs.batched import BatchedEnv, Step
from marl_envs.codec.actions import random_actions
from marl_envs.errors import EnvError

_LONGEST_TRIED_LIMIT = 1000


def random_episode(
    env: BatchedEnv, row: int, seed: int, before_step: Callable[[], object] = lambda: None
) -> Iterator[Step]:
    """Yield the steps of a random episode in env `row`. `seed` seeds the env and the legal actions."""
    rows = np.array([row])
    rng = np.random.default_rng(seed)
    observation = env.reset(rows, np.array([seed]))
    while True:
        before_step()
        step = env.step(rows, random_actions(env.spec, observation, rng))
        yield step
        if step.terminated[0] or step.truncated[0]:
            return
        observation = step.observation


def runs_out_at(env: BatchedEnv, limit: int) -> bool:
    """Tell whether a random episode of `env` is truncated after exactly `limit` steps."""
    if limit > _LONGEST_TRIED_LIMIT:
        return False
    try:
        steps = zip(range(limit), random_episode(env, 0, 0), strict=False)
        return any(count + 1 == limit and step.truncated[0] for count, step in steps)
    except EnvError:
        return False  # the run itself reports the fault, if it meets it
