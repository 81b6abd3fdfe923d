"""Predator-prey with a punishment for hunting alone, after the task in the Weighted QMIX paper."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary

from marl_envs import draws
from marl_envs.errors import InputError
from marl_envs.fast import checks, pictures
from marl_envs.fast.base import ArrayEnv, World
from marl_envs.games.view import Game
from marl_envs.spec import Arrays

_STAY = 0
_MOVES = slice(1, 5)
_CATCH = 5
_ACTIONS = 6
_EMPTY, _PREDATOR, _PREY, _WALL = range(4)
_CHANNELS = np.array([[0, 0], [1, 0], [0, 1], [0, 0]], np.float32)  # how each of those four looks


class BatchedPredatorPrey(ArrayEnv):
    """The rules of `PredatorPrey`.

    A place is a cell's number, row by row, on a board with a wall all around that is as thick as the
    sight. The world holds `cells [N + P, R]`, predators first, `alive [N, R]` and `at_large [P, R]`.
    """

    def __init__(
        self,
        num_envs: int,
        predators: int = 8,
        prey: int = 8,
        field_size: tuple[int, int] = (10, 10),
        sight: int = 2,
        catch_reward: float = 10.0,
        punishment: float = -2.0,
        max_cycles: int = 200,
        **unsupported: Any,
    ) -> None:
        super().__init__(num_envs, unsupported)
        self._n = checks.whole("predators", predators, least=2)
        self._animals = predators + checks.whole("prey", prey)
        self._shape = checks.grid("field_size", field_size, least=1)
        height, width = self._shape
        self._sight = checks.whole("sight", sight)
        self._catch_reward = checks.number("catch_reward", catch_reward)
        self._punishment = checks.number("punishment", punishment)
        if punishment > 0:
            raise InputError(f"env_args.punishment is added to the reward, so give {-punishment} or 0.")
        if self._animals > height * width:
            raise InputError(
                f"{predators} predators and {prey} prey do not fit on {height} x {width} cells. "
                "Use a larger env_args.field_size."
            )
        stride = width + 2 * sight
        self._stride = stride
        self._walls = np.pad(np.full(self._shape, _EMPTY, np.int8), sight, constant_values=_WALL).ravel()
        self._inside = np.flatnonzero(self._walls == _EMPTY)
        self._kinds = np.array([_PREDATOR] * predators + [_PREY] * prey, np.int8)[:, None]
        self._steps = np.array([0, -stride, stride, -1, 1, 0])  # stay, up, down, left, right, catch
        reach = np.arange(-sight, sight + 1)
        self._window = (reach[:, None] * stride + reach).ravel()

        agents = [f"predator_{i}" for i in range(predators)]
        view = Box(0, 1, (2 * len(self._window),))
        self._declare(
            {agent: Dict(observation=view, action_mask=MultiBinary(_ACTIONS)) for agent in agents},
            {agent: Discrete(_ACTIONS) for agent in agents},
            Box(0, 1, (2 * height * width,)),
            checks.whole("max_cycles", max_cycles),
        )

    def _start(self, seeds: np.ndarray) -> World:
        places = draws.distinct(draws.uniform(seeds, self._animals), len(self._inside))
        present = np.ones(places.shape, bool)
        return {
            "seed": seeds.astype(np.int64),
            "cells": self._inside[places],
            "alive": present[: self._n],
            "at_large": present[self._n :],
        }

    def _advance(self, world: World, actions: Arrays) -> tuple[np.ndarray, np.ndarray]:
        choices = np.where(world["alive"], actions["actions"][..., 0].T, _STAY)
        rewarded = world["alive"].copy()
        reward = self._catch(world, choices == _CATCH)
        self._move(world, choices)
        terminated = (world["alive"].sum(axis=0) < 2) | ~world["at_large"].any(axis=0)
        return rewarded * reward, terminated

    def _catch(self, world: World, trying: np.ndarray) -> np.ndarray:
        """Settle the catches of the predators that are `trying [N, R]`; return the team's reward `[R]`."""
        gap = abs(world["cells"][self._n :, None] - world["cells"][: self._n])
        attempts = ((gap == 1) | (gap == self._stride)) & trying & world["at_large"][:, None]  # [P, N, R]
        catches = np.zeros(trying.shape[1])
        for prey in np.flatnonzero((attempts.sum(axis=1) >= 2).any(axis=1)):
            hunters = attempts[prey] & world["alive"]  # a predator takes part in one catch only
            caught = hunters.sum(axis=0) >= 2
            world["alive"] &= ~(hunters & caught)
            world["at_large"][prey] &= ~caught
            catches += caught
        failures = (attempts.any(axis=0) & world["alive"]).sum(axis=0)
        return self._catch_reward * catches + self._punishment * failures

    def _move(self, world: World, choices: np.ndarray) -> None:
        """Move all animals at once into cells that are empty now. A contested cell is given at random."""
        n = self._n
        count = 2 * self._animals
        board, places = self._board(world)
        uniforms = draws.uniform(world["seed"], count, start=count * world["clock"])
        open_ways = board.take(places[n:] + self._steps[_MOVES, None, None]) == _EMPTY  # [4, P, R]
        flight = 1 + draws.choose(uniforms[n : self._animals], open_ways)  # with no way open, a step of 0
        steps = self._steps.take(np.concatenate([choices, flight * world["at_large"]]))
        targets = places + steps
        moving = board.take(targets) == _EMPTY
        # The lots of one env all differ, since their remainders do.
        lots = (uniforms[self._animals :] * 2**16).astype(np.int64) * self._animals
        lots += np.arange(self._animals)[:, None]
        best = np.zeros(board.size, np.int64)
        np.maximum.at(best, targets.ravel(), (lots * (steps != 0)).ravel())
        world["cells"] += steps * (moving & (best.take(targets) == lots))

    def _board(self, world: World) -> tuple[np.ndarray, np.ndarray]:
        """Build the boards `[R, cells]`, and the animals' indices `[N + P, R]` into them when flattened."""
        count = world["cells"].shape[1]
        board = self._walls[None].repeat(count, axis=0)
        places = world["cells"] + len(self._walls) * np.arange(count)
        present = np.concatenate([world["alive"], world["at_large"]])
        board.put(places[present], (self._kinds * present)[present])
        return board, places

    def _observe(self, world: World) -> Arrays:
        board, places = self._board(world)
        own = places[: self._n].T[..., None]  # [R, N, 1]
        around = board.take(own + self._steps)
        legal = around == _EMPTY
        legal[..., _STAY] = True
        legal[..., _CATCH] = (around == _PREY).any(axis=2)
        obs = _CHANNELS.take(board.take(own + self._window), axis=0)
        state = _CHANNELS.take(board.take(self._inside, axis=1), axis=0)
        return {
            "obs": obs.reshape(len(board), self._n, self.spec.obs_size),
            "state": state.reshape(len(board), self.spec.state_size),
            "legal": legal,
        }

    def render(self, row: int) -> np.ndarray:
        """Render env `row`, with blue, numbered predators and red prey."""
        ys, xs = np.subtract(np.divmod(self.world["cells"][:, row], self._stride), self._sight)
        present = np.concatenate([self.world["alive"][:, row], self.world["at_large"][:, row]])
        pieces = [
            (ys[i], xs[i], pictures.BLUE, str(i)) if i < self._n else (ys[i], xs[i], pictures.RED, "")
            for i in np.flatnonzero(present)
        ]
        return pictures.board(*self._shape, pieces)


class PredatorPrey(Game):
    """Eight predators earn 10 for each prey that two catch together, and lose 2 for trying alone."""

    batched = BatchedPredatorPrey
