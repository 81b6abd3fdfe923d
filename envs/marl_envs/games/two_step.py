"""The two-step game of Rashid et al. 2018."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete

from marl_envs.fast.base import ArrayEnv, World
from marl_envs.games.view import Game
from marl_envs.spec import Arrays

_AGENTS = ("agent_0", "agent_1")
_PAYOFFS = np.array([[[0, 0], [0, 0]], [[7, 7], [7, 7]], [[0, 1], [1, 8]]])  # [stage, action, action]
_ONE_HOT = np.eye(len(_PAYOFFS), dtype=np.float32)


class BatchedTwoStep(ArrayEnv):
    """The rules of `TwoStep`.

    In stage 0 the first agent's action, 0 or 1, leads to stage 1 or 2. That stage pays the reward and is the
    last.
    """

    def __init__(self, num_envs: int, **unsupported: Any) -> None:
        super().__init__(num_envs, unsupported)
        stage = Box(0, 1, (len(_PAYOFFS),))
        self._declare(dict.fromkeys(_AGENTS, stage), {agent: Discrete(2) for agent in _AGENTS}, stage, 2)

    def _start(self, seeds: np.ndarray) -> World:
        return {"stage": np.zeros(len(seeds), np.int64)}

    def _advance(self, world: World, actions: Arrays) -> tuple[np.ndarray, np.ndarray]:
        first, second = actions["actions"][..., 0].T
        stage = world["stage"]
        world["stage"] = np.where(stage, stage, 1 + first)
        return _PAYOFFS[stage, first, second][None].repeat(2, axis=0), stage > 0

    def _observe(self, world: World) -> Arrays:
        state = _ONE_HOT[world["stage"]]
        return {"obs": state[:, None].repeat(2, axis=1), "state": state}


class TwoStep(Game):
    """The first move picks a state worth 7, or one where only a joint move earns 8."""

    batched = BatchedTwoStep
