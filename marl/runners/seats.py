"""Who sits in which seat: the part of a batch of envs that each actor plays.

A seat is one agent's place in the team. To an actor, the agent in someone else's seat is absent, just as one
that has left the episode is. So every learner already knows how to leave it out.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from marl.batch import select
from marl_envs import TeamSpec
from marl_envs.codec.actions import branch_starts
from marl_envs.spec import Arrays
from marl_envs.team import TeamStep

# Gives `[R, N]`, the number of the actor in each seat, for so many new episodes.
Seating = Callable[[np.random.Generator, int], np.ndarray]


class AllSeats:
    """The share of an actor that has every seat of the envs `envs [R]`."""

    def __init__(self, envs: np.ndarray) -> None:
        self.envs = envs

    def observation(self, observation: Arrays) -> Arrays:
        """Return the part of `observation [R, ...]` that this actor sees."""
        return observation

    def result(self, result: TeamStep) -> TeamStep:
        """Return the part of a step's result that this actor sees."""
        return result

    def deliver(self, own: Arrays, actions: Arrays) -> None:
        """Put this actor's `own` actions into the team's `actions [R, N, ...]`."""
        actions.update(own)


class SomeSeats(AllSeats):
    """The share of an actor that has the seats `taken [R, N]`. Its `envs` are those in which it has any."""

    def __init__(self, envs: np.ndarray, taken: np.ndarray, spec: TeamSpec) -> None:
        self._count = len(envs)
        self._positions = np.flatnonzero(taken.any(axis=1))
        self._taken = taken[self._positions]
        self._first_choices = branch_starts(spec.action_sizes)
        super().__init__(envs[self._positions])

    def observation(self, observation: Arrays) -> Arrays:
        own = {key: array[self._positions] for key, array in observation.items()}
        for array in select(own, "obs", "legal", "alive", "acting").values():
            array[~self._taken] = 0
        if "legal" in own:
            own["legal"][..., self._first_choices] |= ~self._taken[..., None]
        return own

    def result(self, result: TeamStep) -> TeamStep:
        own = result.at(self._positions)
        for array in own.fields.values():
            array[~self._taken] = 0
        return replace(own, observation=self.observation(result.observation))

    def deliver(self, own: Arrays, actions: Arrays) -> None:
        rows, seats = np.nonzero(self._taken)
        for key, array in own.items():
            if key not in actions:
                actions[key] = np.zeros((self._count, *array.shape[1:]), array.dtype)
            actions[key][self._positions[rows], seats] = array[rows, seats]
