"""The base class of the built-in batched envs: selecting envs, counting steps and the time limit."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any, Literal

import numpy as np
from gymnasium import Space

from marl_envs.batched import BatchedEnv, Step
from marl_envs.codec.native import spec_from_spaces
from marl_envs.fast import checks
from marl_envs.spec import Arrays

World = dict[str, np.ndarray]


class ArrayEnv(BatchedEnv):
    """A task whose whole state is a `World`: named arrays `[..., R]`, with the envs on the last axis.

    With that axis last, NumPy's inner loops run over envs and not over two or three coordinates. A
    subclass writes its rules for a world of any width and never sees `rows`. Floats are summed over
    agents with Python's `sum`, since `np.sum` changes its order, and so its rounding, when R is 1.

    A task whose agents can leave keeps `alive [N, R]` in its world. All are alive at the start.
    """

    def __init__(self, num_envs: int, unsupported: dict[str, Any]) -> None:
        super().__init__(num_envs)
        self.world: World = {}
        checks.none_unsupported(type(self), unsupported)

    def _declare(
        self,
        observations: dict[str, Any],
        actions: dict[str, Any],
        state: Space[Any] | None,
        max_steps: int,
        form: Literal["dict", "tuple"] = "dict",
    ) -> None:
        """Set the spec from each agent's spaces. Without `state`, the state is the joined observations."""
        self.observation_spaces = observations
        self.action_spaces = actions
        self.state_space = state
        self.spec = spec_from_spaces(observations, actions, state, form=form, max_episode_steps=max_steps)
        self._max_steps = max_steps
        everyone = np.ones((self.num_envs, len(actions)), bool)
        self._masks = {"alive": everyone, "acting": everyone}
        if self.spec.action_sizes:
            choices = np.array([space.n for space in actions.values()])
            self._masks["legal"] = everyone[..., None] & (np.arange(choices.max()) < choices[:, None])

    @abstractmethod
    def _start(self, seeds: np.ndarray) -> World:
        """Create the initial world of the episodes with `seeds [R]`."""

    @abstractmethod
    def _advance(self, world: World, actions: Arrays) -> tuple[np.ndarray, np.ndarray]:
        """Update `world` by one step; return rewards `[N, R]` and `terminated [R]`."""

    @abstractmethod
    def _observe(self, world: World) -> Arrays:
        """Build new arrays `[R, ...]`: `obs` or `obs_image0`, any `state`, and `legal` if it can change."""

    def reset(self, rows: np.ndarray, seeds: np.ndarray) -> Arrays:
        """Reset the envs `rows [R]` with `seeds [R]`, and return their first observations `[R, ...]`."""
        world = self._start(np.asarray(seeds))
        world["clock"] = np.zeros(len(rows), np.int64)
        self._store(rows, world)
        return self._observation(world)

    def step(self, rows: np.ndarray, actions: Arrays) -> Step:
        """Step the envs `rows [R]` with `actions [R, ...]`, and truncate the episodes at the time limit."""
        world = self.world
        if len(rows) < self.num_envs:
            world = {key: array.take(rows, axis=-1) for key, array in world.items()}
        world["clock"] += 1
        paid = world["alive"].T.copy() if "alive" in world else None
        rewards, terminated = self._advance(world, actions)
        self._store(rows, world)
        truncated = (world["clock"] >= self._max_steps) & ~terminated
        observation = self._observation(world)
        if "alive" in world:
            _retire(observation, terminated[:, None] | ~world["alive"].T)
        elif np.count_nonzero(terminated):
            _retire(observation, terminated)
        return Step(observation, envs_first(rewards), terminated, truncated, paid)

    def _store(self, rows: np.ndarray, world: World) -> None:
        if len(rows) == self.num_envs:
            self.world = world
            return
        if not self.world:
            self.world = {k: np.zeros((*a.shape[:-1], self.num_envs), a.dtype) for k, a in world.items()}
        for key, array in world.items():
            self.world[key][..., rows] = array

    def _observation(self, world: World) -> Arrays:
        observation = self._observe(world)
        count = len(world["clock"])
        for key, mask in self._masks.items():
            if key not in observation:
                observation[key] = mask[:count].copy()
        return observation


def envs_first(array: np.ndarray) -> np.ndarray:
    """Copy `array [..., R]` to float32 `[R, ...]`."""
    return array.transpose(-1, *range(array.ndim - 1)).astype(np.float32, order="C")


def _retire(observation: Arrays, gone: np.ndarray) -> None:
    """Blank the agents that `gone [R, N]` marks, or the whole teams that `gone [R]` does."""
    for key in observation.keys() & {"obs", "obs_image0", "alive", "acting"}:
        observation[key][gone] = 0
    if "legal" in observation:
        observation["legal"][gone] = np.arange(observation["legal"].shape[-1]) == 0
