"""The batched twin of `mpe/simple_spread`."""

from __future__ import annotations

from typing import Any

import numpy as np

from marl_envs.fast import checks, particles, pictures
from marl_envs.fast.base import ArrayEnv, World
from marl_envs.spec import Arrays

_RADIUS = 0.15
_STIFFNESS = 100.0
_SOFTNESS = 1e-3
_CONTACT_RANGE = 2 * _RADIUS + 40 * _SOFTNESS  # beyond this the contact force is below 1e-18


class SimpleSpread(ArrayEnv):
    """N agents cover N landmarks without bumping into each other (twin of mpe/simple_spread)."""

    def __init__(
        self,
        num_envs: int,
        N: int = 3,
        local_ratio: float = 0.5,
        max_cycles: int = 25,
        continuous_actions: bool = False,
        **unsupported: Any,
    ) -> None:
        super().__init__(num_envs, unsupported)
        n = checks.whole("N", N)
        self._n = n
        self._local_ratio = checks.fraction("local_ratio", local_ratio)
        self._continuous = checks.flag("continuous_actions", continuous_actions)
        # Among the landmarks followed by the agents, what each agent sees: all but itself.
        self._seen = np.array([np.delete(np.arange(2 * n), n + agent) for agent in range(n)])
        agents = [f"agent_{i}" for i in range(n)]
        self._declare(
            {agent: particles.vector(6 * n) for agent in agents},
            {agent: particles.action_space(self._continuous, particles.MOVES) for agent in agents},
            None,
            checks.whole("max_cycles", max_cycles),
        )

    def _start(self, seeds: np.ndarray) -> World:
        world = particles.scatter(seeds, self._n, self._n)
        self._measure(world)
        return world

    def _advance(self, world: World, actions: Arrays) -> tuple[np.ndarray, np.ndarray]:
        n = self._n
        if self._continuous:
            force = particles.continuous_force(particles.strengths(actions["controls"]))
        else:
            force = particles.discrete_force(actions["actions"][..., 0].T)
        self._add_contacts(world, force)
        particles.move(world, force)
        self._measure(world)
        uncovered = sum(world["distances"][:, :n].min(axis=0))
        bumps = (world["distances"][:, n:] < 2 * _RADIUS).sum(axis=1)
        rewards = (self._local_ratio - 1) * uncovered - self._local_ratio * bumps
        return rewards, np.zeros(rewards.shape[1], bool)

    def _measure(self, world: World) -> None:
        """Set `offsets [N, 2N - 1, 2, R]` and `distances [N, 2N - 1, R]` to all that each agent sees."""
        offsets = np.concatenate([world["landmarks"], world["position"]]).take(self._seen, axis=0)
        offsets -= world["position"][:, None]
        world["offsets"] = offsets
        world["distances"] = particles.length(offsets)

    def _add_contacts(self, world: World, force: np.ndarray) -> None:
        """Add to `force [N, 2, R]` the soft spring between agents that touch. Few pairs do."""
        distances = world["distances"][:, self._n :]
        touching = np.flatnonzero(distances < _CONTACT_RANGE)
        if len(touching):
            agent, other, row = np.unravel_index(touching, distances.shape)
            distance = distances[agent, other, row]
            overlap = _SOFTNESS * np.logaddexp(0, (2 * _RADIUS - distance) / _SOFTNESS)
            towards = world["offsets"][:, self._n :][agent, other, :, row]
            push = towards * (_STIFFNESS * overlap / distance)[:, None]
            np.subtract.at(force.swapaxes(1, 2), (agent, row), push)

    def _observe(self, world: World) -> Arrays:
        n = self._n
        count = len(world["clock"])
        parts = [world["velocity"], world["position"], world["offsets"].reshape(n, 4 * n - 2, count)]
        obs = np.zeros((count, n, 6 * n), np.float32)  # it ends in the others' messages, always silent
        obs[..., : 4 * n + 2] = np.concatenate(parts, axis=1, dtype=np.float32).transpose(2, 0, 1)
        return {"obs": obs}

    def render(self, row: int) -> np.ndarray:
        """Render env `row` as `[H, W, 3]`, with blue agents and grey landmarks."""
        agents = [pictures.Disc(x, y, _RADIUS, pictures.BLUE) for x, y in self.world["position"][..., row]]
        landmarks = [pictures.Disc(x, y, 0.05, pictures.GREY) for x, y in self.world["landmarks"][..., row]]
        return pictures.plane(agents + landmarks)
