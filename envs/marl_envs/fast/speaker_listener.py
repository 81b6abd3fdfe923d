"""The batched twin of `mpe/simple_speaker_listener`."""

from __future__ import annotations

from typing import Any

import numpy as np

from marl_envs import draws
from marl_envs.fast import checks, particles, pictures
from marl_envs.fast.base import ArrayEnv, World
from marl_envs.spec import Arrays

_LANDMARKS = 3
_WORDS = np.eye(3)
_COLOURS = 0.15 + 0.5 * np.eye(_LANDMARKS)


class SimpleSpeakerListener(ArrayEnv):
    """A speaker who knows the goal guides a listener to it (twin of mpe/simple_speaker_listener).

    Only the listener has a body: nothing depends on where the speaker stands.
    """

    def __init__(
        self, num_envs: int, max_cycles: int = 25, continuous_actions: bool = False, **unsupported: Any
    ) -> None:
        super().__init__(num_envs, unsupported)
        self._continuous = checks.flag("continuous_actions", continuous_actions)
        self._declare(
            {"speaker_0": particles.vector(3), "listener_0": particles.vector(11)},
            {
                "speaker_0": particles.action_space(self._continuous, len(_WORDS)),
                "listener_0": particles.action_space(self._continuous, particles.MOVES),
            },
            None,
            checks.whole("max_cycles", max_cycles),
        )

    def _start(self, seeds: np.ndarray) -> World:
        world = particles.scatter(seeds, 1, _LANDMARKS, start=1)
        goal = draws.integers(draws.uniform(seeds, 1)[0], 0, _LANDMARKS - 1)
        world["goal"] = goal
        world["target"] = np.take_along_axis(world["landmarks"], goal[None, None], axis=0)
        world["message"] = np.zeros((len(_WORDS), len(seeds)))
        return world

    def _advance(self, world: World, actions: Arrays) -> tuple[np.ndarray, np.ndarray]:
        if self._continuous:
            strengths = particles.strengths(actions["controls"])
            world["message"] = strengths[0, : len(_WORDS)]
            particles.move(world, particles.continuous_force(strengths[1:]))
        else:
            choices = actions["actions"][..., 0].T
            world["message"] = _WORDS.take(choices[0], axis=1)
            particles.move(world, particles.discrete_force(choices[1:]))
        reward = -(particles.length(world["position"] - world["target"]) ** 2)
        return reward.repeat(2, axis=0), np.zeros(reward.shape[1], bool)

    def _observe(self, world: World) -> Arrays:
        count = len(world["clock"])
        offsets = (world["landmarks"] - world["position"]).reshape(2 * _LANDMARKS, count)
        obs = np.zeros((count, 2, 11), np.float32)
        obs[:, 0, :3] = _COLOURS.take(world["goal"], axis=0)
        obs[:, 1] = np.concatenate([world["velocity"][0], offsets, world["message"]]).T
        return {"obs": obs}

    def render(self, row: int) -> np.ndarray:
        """Render env `row`. The listener has its goal's colour, and shows the word that it hears."""
        world = {key: array[..., row] for key, array in self.world.items()}
        x, y = world["position"][0]
        colour = particles.PALETTE[world["goal"]]
        heard = particles.word(world["message"])
        listener = pictures.Disc(x, y, 0.12, colour, heard)
        return pictures.plane([listener, *particles.coloured_landmarks(world["landmarks"])])
