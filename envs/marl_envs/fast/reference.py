"""The batched twin of `mpe/simple_reference`."""

from __future__ import annotations

from typing import Any

import numpy as np

from marl_envs import draws
from marl_envs.fast import checks, particles, pictures
from marl_envs.fast.base import ArrayEnv, World, envs_first
from marl_envs.spec import Arrays

_AGENTS = ("agent_0", "agent_1")
_LANDMARKS = 3
_WORDS = np.eye(10, dtype=np.float32)
_COLOURS = 0.25 + 0.5 * np.eye(_LANDMARKS, dtype=np.float32)


class SimpleReference(ArrayEnv):
    """Two agents each know the other's goal, and both move and talk (twin of mpe/simple_reference).

    `goal[i]` is the landmark that agent i knows of. Its own reward is for the other agent getting there.
    """

    def __init__(
        self,
        num_envs: int,
        local_ratio: float = 0.5,
        max_cycles: int = 25,
        continuous_actions: bool = False,
        **unsupported: Any,
    ) -> None:
        super().__init__(num_envs, unsupported)
        self._local_ratio = checks.fraction("local_ratio", local_ratio)
        self._continuous = checks.flag("continuous_actions", continuous_actions)
        self._declare(
            {agent: particles.vector(21) for agent in _AGENTS},
            {a: particles.action_space(self._continuous, particles.MOVES, len(_WORDS)) for a in _AGENTS},
            None,
            checks.whole("max_cycles", max_cycles),
        )

    def _start(self, seeds: np.ndarray) -> World:
        world = particles.scatter(seeds, 2, _LANDMARKS, start=2)
        goal = draws.integers(draws.uniform(seeds, 2), 0, _LANDMARKS - 1)
        world["goal"] = goal
        world["target"] = np.take_along_axis(world["landmarks"], goal[:, None], axis=0)
        world["message"] = np.zeros((2, len(_WORDS), len(seeds)), np.float32)
        return world

    def _advance(self, world: World, actions: Arrays) -> tuple[np.ndarray, np.ndarray]:
        if self._continuous:
            strengths = particles.strengths(actions["controls"])
            world["message"] = strengths[:, particles.MOVES :]
            particles.move(world, particles.continuous_force(strengths[:, : particles.MOVES]))
        else:
            words, moves = np.divmod(actions["actions"][..., 0].T, particles.MOVES)
            world["message"] = _WORDS.take(words, axis=1).swapaxes(0, 1)
            particles.move(world, particles.discrete_force(moves))
        missed = particles.length(world["position"][::-1] - world["target"])
        rewards = (self._local_ratio - 1) / 2 * (missed[0] + missed[1]) - self._local_ratio * missed
        return rewards, np.zeros(rewards.shape[1], bool)

    def _observe(self, world: World) -> Arrays:
        count = len(world["clock"])
        offsets = (world["landmarks"] - world["position"][:, None]).reshape(2, 2 * _LANDMARKS, count)
        colour = _COLOURS.take(world["goal"], axis=1).swapaxes(0, 1)
        parts = [world["velocity"], offsets, colour, world["message"][::-1]]
        return {"obs": envs_first(np.concatenate(parts, axis=1, dtype=np.float32))}

    def render(self, row: int) -> np.ndarray:
        """Render env `row`. Each agent has the colour of its target, and shows the word that it hears."""
        world = {key: array[..., row] for key, array in self.world.items()}
        heard = zip(world["position"], world["goal"][::-1], world["message"][::-1], strict=True)
        agents = [
            pictures.Disc(x, y, 0.12, particles.PALETTE[goal], particles.word(message))
            for (x, y), goal, message in heard
        ]
        return pictures.plane(agents + particles.coloured_landmarks(world["landmarks"]))
