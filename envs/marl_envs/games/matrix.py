"""One-step games: every agent picks an action, and each one's reward is the table's entry."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np
from gymnasium.spaces import Box, Discrete

from marl_envs.errors import InputError
from marl_envs.fast import checks
from marl_envs.fast.base import ArrayEnv, World
from marl_envs.games.view import Game
from marl_envs.spec import Arrays

_EXAMPLE = "It has one axis for each agent, such as [[8, -12], [-12, 0]] for two agents with two actions."


class _OneStep(ArrayEnv):
    """A one-step game with the table `payoffs [A_1, ..., A_N]`, which has an axis for each agent.

    Observations and the state are a constant 1.
    """

    def __init__(self, num_envs: int, payoffs: Any, unsupported: dict[str, Any]) -> None:
        super().__init__(num_envs, unsupported)
        self.payoffs = _table(payoffs)
        actions = {f"agent_{i}": Discrete(size) for i, size in enumerate(self.payoffs.shape)}
        constant = Box(0, 1, (1,))
        self._declare(dict.fromkeys(actions, constant), actions, constant, 1)

    def _start(self, seeds: np.ndarray) -> World:
        return {}

    def _advance(self, world: World, actions: Arrays) -> tuple[np.ndarray, np.ndarray]:
        reward = self.payoffs[tuple(actions["actions"][..., 0].T)]
        return reward[None].repeat(self.payoffs.ndim, axis=0), np.ones(len(reward), bool)

    def _observe(self, world: World) -> Arrays:
        state = np.ones((len(world["clock"]), 1), np.float32)
        return {"obs": state[:, None].repeat(self.payoffs.ndim, axis=1), "state": state}


class BatchedMatrix(_OneStep):
    """The rules of `Matrix`, for the table `payoffs [A_1, ..., A_N]`."""

    def __init__(self, num_envs: int, payoffs: Any = None, **unsupported: Any) -> None:
        super().__init__(num_envs, payoffs, unsupported)


class BatchedNonmonotonic(_OneStep):
    """The rules of `Nonmonotonic`."""

    def __init__(self, num_envs: int, **unsupported: Any) -> None:
        super().__init__(num_envs, [[8, -12, -12], [-12, 0, 0], [-12, 0, 0]], unsupported)


class BatchedClimbing(_OneStep):
    """The rules of `Climbing`."""

    def __init__(self, num_envs: int, **unsupported: Any) -> None:
        super().__init__(num_envs, [[11, -30, 0], [-30, 7, 0], [0, 6, 5]], unsupported)


class BatchedPenalty(_OneStep):
    """The rules of `Penalty`, where `k` is the reward for picking different optima."""

    def __init__(self, num_envs: int, k: float = -100, **unsupported: Any) -> None:
        k = checks.number("k", k)
        super().__init__(num_envs, [[k, 0, 10], [0, 2, 0], [10, 0, k]], unsupported)


class Matrix(Game):
    """A one-step game with your own table, env_args.payoffs, which has an axis for each agent."""

    batched: ClassVar[type[_OneStep]] = BatchedMatrix
    _batch: _OneStep

    @property
    def payoffs(self) -> np.ndarray:
        """The table `[A_1, ..., A_N]`, read-only."""
        return self._batch.payoffs


class Nonmonotonic(Matrix):
    """A 3 x 3 game whose optimum, 8, no monotonic mixer can represent."""

    batched = BatchedNonmonotonic


class Climbing(Matrix):
    """A 3 x 3 game whose optimum, 11, lies between two payoffs of -30."""

    batched = BatchedClimbing


class Penalty(Matrix):
    """A 3 x 3 game with two optima of 10, where picking different ones earns k (-100)."""

    batched = BatchedPenalty


def _table(payoffs: Any) -> np.ndarray:
    if payoffs is None:
        raise InputError(f"This game needs a table in env_args.payoffs. {_EXAMPLE}")
    try:
        table = np.array(payoffs)
    except ValueError:
        raise InputError(f"The rows of env_args.payoffs differ in length. {_EXAMPLE}") from None
    if table.dtype.kind not in "iuf" or table.ndim == 0 or table.size == 0:
        raise InputError(f"env_args.payoffs must be a table of numbers, not {payoffs!r}. {_EXAMPLE}")
    table = table.astype(np.float64)
    for index in np.argwhere(~(abs(table) <= np.finfo(np.float32).max)):
        raise InputError(
            f"env_args.payoffs has {table[tuple(index)]} at {index.tolist()}. "
            "Every payoff must be finite as a float32."
        )
    table.flags.writeable = False
    return table
