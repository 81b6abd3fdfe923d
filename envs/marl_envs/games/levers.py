"""The lever game of Sukhbaatar et al. 2016, which needs communication to solve."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete

from marl_envs import draws
from marl_envs.fast import checks
from marl_envs.fast.base import ArrayEnv, World
from marl_envs.games.view import Game
from marl_envs.spec import Arrays


class BatchedLevers(ArrayEnv):
    """The rules of `Levers`, with as many levers as `agents`, whose numbers are below `pool`.

    The world holds `numbers [N, R]`. They come in a random order, so an agent's place in the team
    says nothing about its number.
    """

    def __init__(self, num_envs: int, agents: int = 5, pool: int = 20, **unsupported: Any) -> None:
        super().__init__(num_envs, unsupported)
        self._n = checks.whole("agents", agents, least=2)
        self._pool = checks.whole("pool", pool, least=agents)
        names = [f"agent_{i}" for i in range(agents)]
        numbers = Box(0, 1, (pool,))
        self._declare(dict.fromkeys(names, numbers), {name: Discrete(agents) for name in names}, numbers, 1)

    def _start(self, seeds: np.ndarray) -> World:
        return {"numbers": draws.distinct(draws.uniform(seeds, self._n), self._pool)}

    def _advance(self, world: World, actions: Arrays) -> tuple[np.ndarray, np.ndarray]:
        levers = actions["actions"][..., 0].T
        pullers = (levers == levers[:, None]).sum(axis=0)  # [N, R], at each agent's lever
        return 1 / (self._n * pullers), np.ones(levers.shape[1], bool)

    def _observe(self, world: World) -> Arrays:
        one_hot = (world["numbers"].T[..., None] == np.arange(self._pool)).astype(np.float32)
        return {"obs": one_hot, "state": one_hot.sum(axis=1)}


class Levers(Game):
    """Five agents drawn from a pool, each seeing only its own number, must pull five different levers."""

    batched = BatchedLevers
