"""A maze seen as pixels, with a reward only at its goal."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete

from marl_envs import draws
from marl_envs.fast import checks, pictures
from marl_envs.fast.base import ArrayEnv, World
from marl_envs.games.view import Game
from marl_envs.spec import Arrays

_AGENT = "agent_0"
_MOVES = np.array([[-1, 1, 0, 0], [0, 0, -1, 1]])  # up, down, left, right
_WHITE = 255


def carve(size: int, layout: int) -> np.ndarray:
    """Generate the walls `[2 size + 1, 2 size + 1]` of a maze with one path between any two cells.

    Cells lie at odd rows and columns. Walls fall in a random order, unless that would close a loop.
    """
    walls = np.ones((2 * size + 1, 2 * size + 1), bool)
    walls[1::2, 1::2] = False
    region = np.arange(size * size).reshape(size, size)
    between = [(y, x) for y in range(1, 2 * size) for x in range(1, 2 * size) if (y + x) % 2]
    for i in np.argsort(draws.uniform(np.array([layout]), len(between))[:, 0]):
        y, x = between[i]
        one = region[(y - 1) // 2, (x - 1) // 2]
        other = region[y // 2, x // 2]
        if one != other:
            walls[y, x] = False
            region[region == other] = one
    return walls


class BatchedMaze(ArrayEnv):
    """The rules of `Maze`. The world holds `place [2, R]`, the agent's row and column in the picture."""

    def __init__(
        self, num_envs: int, size: int = 7, layout: int = 0, max_cycles: int | None = None, **unsupported: Any
    ) -> None:
        super().__init__(num_envs, unsupported)
        size = checks.whole("size", size, least=2)
        self._size = size
        self._walls = carve(size, checks.whole("layout", layout, least=0))
        self._goal = 2 * size - 1
        self._empty = (self._walls[..., None] * pictures.GREY).astype(np.uint8)
        self._empty[self._goal, self._goal] = pictures.GREEN
        self._declare(
            {_AGENT: Box(0, 255, self._empty.shape, np.uint8)},
            {_AGENT: Discrete(_MOVES.shape[1])},
            Box(0, 1, (2,)),
            2 * size * size if max_cycles is None else checks.whole("max_cycles", max_cycles),
        )

    def _start(self, seeds: np.ndarray) -> World:
        cells = draws.integers(draws.uniform(seeds, 1)[0], 0, self._size**2 - 2)  # the last is the goal
        return {"place": 2 * np.stack(np.divmod(cells, self._size)) + 1}

    def _advance(self, world: World, actions: Arrays) -> tuple[np.ndarray, np.ndarray]:
        move = _MOVES[:, actions["actions"][:, 0, 0]]
        world["place"] += 2 * move * ~self._walls[tuple(world["place"] + move)]
        arrived = (world["place"] == self._goal).all(axis=0)
        return arrived[None], arrived

    def _observe(self, world: World) -> Arrays:
        place = world["place"]
        state = (place.T // 2 / (self._size - 1)).astype(np.float32)
        return {"obs_image0": self._pictures(place)[:, None], "state": state}

    def _pictures(self, place: np.ndarray) -> np.ndarray:
        """Draw the mazes `[R, H, W, 3]`, with each agent at its `place [2, R]`."""
        count = place.shape[1]
        seen = self._empty[None].repeat(count, axis=0)
        seen[np.arange(count), place[0], place[1]] = _WHITE
        return seen

    def render(self, row: int) -> np.ndarray:
        """Render the agent's observation enlarged, with cells six times as wide as walls."""
        widths = np.resize([1, 6], len(self._walls)) * max(1, 56 // self._size)
        picture = self._pictures(self.world["place"][:, [row]])[0]
        return picture.repeat(widths, axis=0).repeat(widths, axis=1)


class Maze(Game):
    """One agent starts anywhere in a 7 × 7 maze that it sees as pixels, and earns 1 at the goal."""

    batched = BatchedMaze
