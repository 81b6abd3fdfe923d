"""The batched twin of Level-Based Foraging."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete

from marl_envs import draws
from marl_envs.errors import InputError
from marl_envs.fast import checks, pictures
from marl_envs.fast.base import ArrayEnv, World
from marl_envs.spec import Arrays

_MOVES = np.array([[0, 0], [-1, 0], [1, 0], [0, -1], [0, 1], [0, 0]])  # stay, north, south, west, east, load
_LOAD = 5
_STRONGEST_FOOD = 3  # by default no food needs more players than this


class Foraging(ArrayEnv):
    """Players load food together, by the sum of their levels (twin of Level-Based Foraging).

    A place is a cell's number, row by row. The world holds `players` and `player_levels [N, R]`, and
    `foods` and `food_levels [F, R]`. A food that was loaded, or found no room, has level 0.
    """

    def __init__(
        self,
        num_envs: int,
        players: int = 2,
        min_player_level: int = 1,
        max_player_level: int = 2,
        min_food_level: int = 1,
        max_food_level: int | None = None,
        field_size: tuple[int, int] = (8, 8),
        max_num_food: int = 2,
        sight: int | None = None,
        max_episode_steps: int = 50,
        force_coop: bool = True,
        normalize_reward: bool = True,
        observe_agent_levels: bool = True,
        penalty: float = 0.0,
        **unsupported: Any,
    ) -> None:
        super().__init__(num_envs, unsupported)
        height, width = checks.grid("field_size", field_size, least=3)
        self._height, self._width = height, width
        self._n_players = checks.whole("players", players)
        self._n_foods = checks.whole("max_num_food", max_num_food)
        self._sight = max(height, width) if sight is None else checks.whole("sight", sight, least=0)
        self._force_coop = checks.flag("force_coop", force_coop)
        self._normalize = checks.flag("normalize_reward", normalize_reward)
        self._penalty = checks.number("penalty", penalty)
        self._min_player = checks.whole("min_player_level", min_player_level)
        self._max_player = checks.whole("max_player_level", max_player_level, least=min_player_level)
        self._min_food = checks.whole("min_food_level", min_food_level)
        self._max_food = max_food_level
        if players >= height * width:
            raise InputError(f"{players} players leave no room for food. Use a larger env_args.field_size.")
        carriers = min(players, _STRONGEST_FOOD)
        if max_food_level is not None:
            checks.whole("max_food_level", max_food_level, least=min_food_level)
        elif not force_coop and min_food_level > carriers * min_player_level:
            raise InputError(
                f"env_args.min_food_level is above {carriers * min_player_level}, the most that the "
                "weakest team gets. Lower it, or set env_args.max_food_level."
            )
        top_food = max_food_level or carriers * max_player_level
        self._build_tables(max(top_food, max_player_level))

        # An observation is (row, column, level) for each food and then each player.
        columns = np.ones((max_num_food + players, 3), bool)
        columns[max_num_food:, 2] = checks.flag("observe_agent_levels", observe_agent_levels)
        self._columns = None if observe_agent_levels else np.flatnonzero(columns)
        tops = [top_food] * max_num_food + [max_player_level] * players
        high = np.array([[height - 1, width - 1, top] for top in tops], np.float32)
        low = np.broadcast_to(self._triples[0], high.shape)
        agents = [f"agent_{i}" for i in range(players)]
        self._declare(
            {agent: Box(low[columns], high[columns]) for agent in agents},
            {agent: Discrete(len(_MOVES)) for agent in agents},
            None,
            checks.whole("max_episode_steps", max_episode_steps),
            form="tuple",
        )

    def _build_tables(self, top_level: int) -> None:
        """Precompute the lookup tables for moves, food placement and observations."""
        height, width = self._height, self._width
        n = self._n_players
        y, x = np.divmod(np.arange(height * width), width)
        self._y, self._x = y, x
        to_y, to_x = y[:, None] + _MOVES[:, 0], x[:, None] + _MOVES[:, 1]
        self._destination = to_y.clip(0, height - 1) * width + to_x.clip(0, width - 1)  # [cells, actions]
        self._inner = np.flatnonzero((y > 0) & (y < height - 1) & (x > 0) & (x < width - 1))
        self._inner_points = np.array([y, x], np.int16)[:, self._inner, None]
        # Something seen is coded as cell * levels + level, and something unseen as 0.
        self._levels = top_level + 1
        cells, levels = np.divmod(np.arange(height * width * self._levels), self._levels)
        self._triples = np.stack([y[cells], x[cells], levels], axis=1).astype(np.float32)
        self._triples[0] = -1, -1, 0
        # Among the foods followed by the players, the order in which each player lists them.
        lineups = [[i, *(j for j in range(n) if j != i)] for i in range(n)]
        foods = self._n_foods
        self._order = np.array([[*range(foods), *(foods + j for j in lineup)] for lineup in lineups])

    def _start(self, seeds: np.ndarray) -> World:
        n = self._n_players
        f = self._n_foods
        uniforms = draws.uniform(seeds, 2 * (n + f))
        players = draws.distinct(uniforms[:n], len(self._y))
        player_levels = draws.integers(uniforms[n : 2 * n], self._min_player, self._max_player)
        top = self._max_food or np.sort(player_levels, axis=0)[:_STRONGEST_FOOD].sum(axis=0)
        food_levels = draws.integers(uniforms[-f:], top if self._force_coop else self._min_food, top)
        foods = np.empty_like(food_levels)
        free = (self._inner[:, None] != players[:, None]).all(axis=0)  # [inner cells, R]
        for i in range(f):
            pick = draws.choose(uniforms[2 * n + i], free)
            food_levels[i] *= pick < len(free)
            foods[i] = self._inner.take(pick, mode="clip")
            placed = self._inner_points.take(pick, axis=1, mode="clip").swapaxes(1, 2)
            dy, dx = abs(self._inner_points - placed)
            free &= dy + dx > 2  # foods lie more than two moves apart
        return {
            "players": players,
            "player_levels": player_levels,
            "foods": foods,
            "food_levels": food_levels,
            "food_total": food_levels.sum(axis=0),
        }

    def _advance(self, world: World, actions: Arrays) -> tuple[np.ndarray, np.ndarray]:
        choices = np.ascontiguousarray(actions["actions"][..., 0].T)
        players = world["players"]
        food_levels = world["food_levels"]

        foods = np.where(food_levels, world["foods"], -len(self._y))[:, None]  # [F, 1, R]

        wanted = self._destination[players, choices]
        wanted = np.where((wanted == foods).any(axis=0), players, wanted)
        contested = (wanted == wanted[:, None]).sum(axis=0) > 1
        world["players"] = np.where(contested, players, wanted)

        # Food is never on the border, so these gaps cannot wrap, and no cell is next to two foods.
        gap = abs(players - foods)
        loading = ((gap == 1) | (gap == self._width)) & (choices == _LOAD)  # [F, N, R]
        rewards = np.zeros(players.shape)
        if np.count_nonzero(loading):
            effort = loading * world["player_levels"]
            strength = effort.sum(axis=1)
            loaded = food_levels * (strength >= food_levels)
            worth = loaded / np.maximum(strength * world["food_total"], 1) if self._normalize else loaded
            rewards += (effort * worth[:, None]).sum(axis=0)
            if self._penalty:
                rewards -= self._penalty * (loading & (loaded == 0)[:, None]).any(axis=0)
            food_levels -= loaded
        return rewards, food_levels.max(axis=0) == 0

    def _observe(self, world: World) -> Arrays:
        f = self._n_foods
        unseen = len(self._triples)
        cells = np.concatenate([world["foods"], world["players"]])
        levels = np.concatenate([world["food_levels"], world["player_levels"]])
        codes = np.where(levels, cells * self._levels + levels, unseen)
        codes[:f].sort(axis=0)  # foods are listed row by row, and the loaded ones last
        codes = codes.take(self._order, axis=0)  # [N, F + N, R]
        if self._sight < max(self._height, self._width) - 1:
            codes = self._within_sight(codes, world["players"])
        obs = self._triples.take(codes.transpose(2, 0, 1), axis=0, mode="wrap")
        obs = obs.reshape(*obs.shape[:2], 3 * len(cells))
        return {"obs": obs if self._columns is None else obs.take(self._columns, axis=2)}

    def _within_sight(self, codes: np.ndarray, players: np.ndarray) -> np.ndarray:
        """Make `codes [N, F + N, R]` relative to each player's window corner, and move unseen ones last.

        As in the original, a window that the top or left border cuts short keeps its full size for
        players, though not for food.
        """
        f = self._n_foods
        sight = self._sight
        unseen = len(self._triples)
        cells = codes // self._levels
        seen = codes < unseen
        for axis, stride in ((self._y, self._width), (self._x, 1)):
            own = axis.take(players)[:, None]
            theirs = axis.take(cells, mode="clip")
            corner = np.maximum(own - sight, 0)
            seen &= (theirs >= corner) & (theirs <= corner + 2 * sight)
            seen[:, :f] &= theirs[:, :f] <= own + sight
            codes = codes - corner * (stride * self._levels)
        slots = seen.cumsum(axis=1)
        slots[:, f:] += f - slots[:, f - 1 : f]
        packed = np.zeros((len(codes), 1 + codes.shape[1], codes.shape[2]), np.int64)
        np.put_along_axis(packed, slots * seen, codes, axis=1)  # slot 0 takes all that is unseen
        return packed[:, 1:]

    def render(self, row: int) -> np.ndarray:
        """Render env `row`, with red food and blue players, each labelled with its level."""
        pieces = [
            (self._y[cell], self._x[cell], colour, str(level))
            for kind, colour in (("food", pictures.RED), ("player", pictures.BLUE))
            for cell, level in zip(
                self.world[f"{kind}s"][:, row], self.world[f"{kind}_levels"][:, row], strict=True
            )
            if level
        ]
        return pictures.board(self._height, self._width, pieces)
