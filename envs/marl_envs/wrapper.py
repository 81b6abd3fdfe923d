"""The base class of wrappers, which change any env's observations, actions or rewards."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from marl_envs.batched import BatchedEnv, Step
from marl_envs.codec.resize import common_parts
from marl_envs.draws import uniform
from marl_envs.errors import EnvError, InputError, nearest
from marl_envs.spec import Arrays


class Wrapper(BatchedEnv):
    """Changes the batch of envs `env`. Further arguments of `__init__` come from `wrapper_args`.

    Override any of `begin`, `observation`, `action` and `reward`. Each is called for the R envs in `rows`,
    and is given copies, which it may change in place and must return. For anything else, override `step`.
    As in any `BatchedEnv`, an episode must depend on its seed and its actions alone.

    Attributes:
        env: The wrapped envs.
        spec: At first that of `env`. Replace it in `__init__` to change the size of an array.
        clock: `[num_envs]`, the steps that each episode has had.
    """

    def __init__(self, env: BatchedEnv) -> None:
        super().__init__(env.num_envs)
        self.env = env
        self.spec = env.spec
        self.clock = np.zeros(env.num_envs, np.int64)
        self._depth: int = env._depth + 1 if isinstance(env, Wrapper) else 1
        self._streams = np.zeros(env.num_envs, np.int64)
        self._drawn = np.zeros(env.num_envs, np.int64)

    def begin(self, rows: np.ndarray) -> None:
        """Set up what the wrapper keeps for the episodes that start in `rows [R]`."""

    def observation(self, rows: np.ndarray, observation: Arrays) -> Arrays:
        """Change the arrays `[R, ...]` that the team observes, after a reset or a step."""
        return observation

    def action(self, rows: np.ndarray, actions: Arrays) -> Arrays:
        """Change the arrays `[R, N, ...]` that the team chose, before the env gets them."""
        return actions

    def reward(self, rows: np.ndarray, rewards: np.ndarray, step: Step) -> np.ndarray:
        """Change the agents' `rewards [R, N]`. `step` is the result as the wrapped env gave it."""
        return rewards

    def reset(self, rows: np.ndarray, seeds: np.ndarray) -> Arrays:
        """Start an episode in each of `rows` from `seeds [R]`; return its first observation."""
        # Seeds lie below 2**32, so the env and each of its wrappers draw from streams of their own.
        self._streams[rows] = np.asarray(seeds, np.int64) + (self._depth << 32)
        self._drawn[rows] = 0
        self.clock[rows] = 0
        observation = self.env.reset(rows, seeds)
        self.begin(rows)
        return self.observation(rows, _copied(observation))

    def step(self, rows: np.ndarray, actions: Arrays) -> Step:
        """Step the envs `rows` with arrays `[R, ...]` as in `TeamSpec.action_layout`."""
        actions = self.action(rows, _copied(actions))
        if not isinstance(actions, dict):
            raise EnvError(f"action() gave {type(actions).__name__}. Return the dict of actions.")
        step = self.env.step(rows, actions)
        self.clock[rows] += 1
        rewards = self.reward(rows, np.array(step.rewards, np.float64), step)
        return replace(step, rewards=rewards, observation=self.observation(rows, _copied(step.observation)))

    def render(self, row: int) -> np.ndarray | None:
        """Render env `row` as the wrapped env does."""
        return self.env.render(row)

    def own_observations(self, row: int) -> Mapping[Any, Any] | None:
        """Return the raw observations in env `row`, as no wrapper has changed them."""
        return self.env.own_observations(row)

    def own_infos(self, row: int) -> Mapping[Any, Any] | None:
        """Return the latest raw infos in env `row`."""
        return self.env.own_infos(row)

    def close(self) -> None:
        """Close the wrapped envs."""
        self.env.close()

    @property
    def unwrapped(self) -> BatchedEnv:
        """The envs beneath all wrappers."""
        return self.env.unwrapped if isinstance(self.env, Wrapper) else self.env

    def uniform(self, rows: np.ndarray, *shape: int) -> np.ndarray:
        """Draw `[R, *shape]` in [0, 1). Each episode has its own stream, which follows from its seed."""
        count = math.prod(shape)
        draws = uniform(self._streams[rows], count, self._drawn[rows])
        self._drawn[rows] += count
        return draws.T.reshape(len(rows), *shape)

    def normal(self, rows: np.ndarray, *shape: int) -> np.ndarray:
        """Draw `[R, *shape]` from a standard normal distribution, by Box and Muller's method."""
        radius = np.sqrt(-2 * np.log1p(-self.uniform(rows, *shape)))
        return radius * np.cos(2 * np.pi * self.uniform(rows, *shape))

    def part(self, observation: Arrays, name: str) -> np.ndarray:
        """Return a view `[R, N, ...]` of the named observation, in its own shape. Writing to it counts."""
        images = {image.name: f"obs_image{i}" for i, image in enumerate(self.env.spec.obs_images)}
        if name in images:
            return observation[images[name]]
        parts = {part.name: part for part in common_parts(self.env.spec)}
        if name not in parts:
            names = [*parts, *images]
            raise InputError(
                f"The agents share no observation '{name}'.{nearest(name, names)} "
                f"Their names are: {', '.join(names) or 'none'}."
            )
        columns = observation["obs"][..., parts[name].start : parts[name].stop]
        return columns.reshape(*columns.shape[:2], *parts[name].shape) if parts[name].shape else columns


def _copied(arrays: Arrays) -> Arrays:
    """Copy each array, so that changing it in place harms no one who keeps the original."""
    return {key: array.copy() for key, array in arrays.items()}
