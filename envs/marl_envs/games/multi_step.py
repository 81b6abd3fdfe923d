"""The multi-step matrix game of Mahajan et al. 2019, whose optimum needs committed exploration."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete

from marl_envs.fast import checks
from marl_envs.fast.base import ArrayEnv, World
from marl_envs.games.view import Game
from marl_envs.spec import Arrays

_AGENTS = ("agent_0", "agent_1")
_JOINT_ACTIONS = 4  # numbered 2 × the first agent's action + the second's


class BatchedMultiStep(ArrayEnv):
    """The rules of `MultiStep`.

    The first joint action picks the `branch`. On the branches (0, 0) and (1, 1) a step pays 1 for repeating
    it, and anything else pays 0 and ends the episode. Branch (0, 0)'s last step pays `[[1, 1], [1, 4]]`.
    """

    def __init__(self, num_envs: int, steps: int = 10, **unsupported: Any) -> None:
        super().__init__(num_envs, unsupported)
        self._steps = checks.whole("steps", steps, least=2)
        seen = Box(0, 1, (steps + 1 + _JOINT_ACTIONS,))
        self._declare(dict.fromkeys(_AGENTS, seen), {agent: Discrete(2) for agent in _AGENTS}, seen, steps)

    def _start(self, seeds: np.ndarray) -> World:
        return {"branch": np.zeros(len(seeds), np.int64)}

    def _advance(self, world: World, actions: Arrays) -> tuple[np.ndarray, np.ndarray]:
        first, second = actions["actions"][..., 0].T
        joint = 2 * first + second
        branch = world["branch"] = np.where(world["clock"] == 1, joint, world["branch"])
        is_last = world["clock"] == self._steps
        stays = (joint == branch) & (first == second)
        reward = np.where(is_last & (branch == 0), 1 + 3 * first * second, stays)
        return reward[None].repeat(2, axis=0), is_last | ~stays

    def _observe(self, world: World) -> Arrays:
        step = world["clock"][:, None] == np.arange(self._steps + 1)
        branch = world["branch"][:, None] == np.arange(_JOINT_ACTIONS)
        state = np.concatenate([step, branch], axis=1, dtype=np.float32)
        return {"obs": state[:, None].repeat(2, axis=1), "state": state}


class MultiStep(Game):
    """Two ways to earn 1 a step for 10 steps, of which one ends with a joint move worth 4."""

    batched = BatchedMultiStep
