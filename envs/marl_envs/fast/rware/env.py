"""The twin of the multi-robot warehouse as a batched env."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium.spaces import Box, Discrete

from marl_envs import draws
from marl_envs.batched import BatchedEnv, Step, warm_up
from marl_envs.codec.native import spec_from_spaces
from marl_envs.errors import InputError
from marl_envs.fast import checks
from marl_envs.fast.pictures import draw_warehouse
from marl_envs.fast.rware.floor import (
    CELL_FEATURES,
    EMPTY,
    OWN_FEATURES,
    REQUESTED,
    REWARD_TYPES,
    ROBOT,
    SHELF,
    drawn_floor,
    regular_floor,
)
from marl_envs.spec import Arrays

_ACTIONS = 5
_DIRECTIONS = 4


class Warehouse(BatchedEnv):
    """Robots bring requested shelves to a goal, and put them back (twin of rware).

    The arguments are those of `rware`, and their defaults make its tiny-2ag. `request_queue_size` is
    by default the number of robots, and `reward_type` is global, individual or two_stage.

    Attributes:
        robots: `[num_envs, N]` records of `ROBOT`.
        shelves: `[num_envs, H, W]`, each cell `EMPTY`, `SHELF` or `REQUESTED`. A carried shelf is on
            its robot's cell.
        clock: `[num_envs]`, the steps that each episode has had.
    """

    def __init__(
        self,
        num_envs: int,
        shelf_rows: int = 1,
        shelf_columns: int = 3,
        column_height: int = 8,
        n_agents: int = 2,
        request_queue_size: int | None = None,
        sensor_range: int = 1,
        max_steps: int | None = 500,
        max_inactivity_steps: int | None = None,
        reward_type: Any = "individual",
        layout: str | None = None,
        normalised_coordinates: bool = False,
        msg_bits: int = 0,
        **unsupported: Any,
    ) -> None:
        super().__init__(num_envs)
        checks.none_unsupported(type(self), unsupported)
        if msg_bits != 0:
            raise InputError("The twin has no messages. For env_args.msg_bits, use rware:rware-tiny-2ag-v2.")
        self.floor = (
            drawn_floor(layout) if layout else regular_floor(shelf_rows, shelf_columns, column_height)
        )
        self._n_robots = checks.whole("n_agents", n_agents)
        requests = n_agents if request_queue_size is None else request_queue_size
        self._n_requests = checks.whole("request_queue_size", requests, least=0)
        self._reach = checks.whole("sensor_range", sensor_range, least=0)
        self._max_steps = max_steps and checks.whole("max_steps", max_steps)
        self._max_idle = max_inactivity_steps and checks.whole("max_inactivity_steps", max_inactivity_steps)
        reward_name = str(getattr(reward_type, "name", reward_type)).lower()  # rware's enum has a name
        self._reward_type = REWARD_TYPES.index(checks.one_of("reward_type", reward_name, REWARD_TYPES))
        self._normalised = checks.flag("normalised_coordinates", normalised_coordinates)
        self._homes = np.flatnonzero(~self.floor.aisles)  # the cells on which shelves start
        self._check_room()

        agents = [f"agent_{i}" for i in range(n_agents)]
        size = OWN_FEATURES + (2 * self._reach + 1) ** 2 * CELL_FEATURES
        self.spec = spec_from_spaces(
            dict.fromkeys(agents, Box(-np.inf, np.inf, (size,))),
            dict.fromkeys(agents, Discrete(_ACTIONS)),
            form="tuple",
            max_episode_steps=self._max_steps or None,
        )
        self.robots = np.zeros((num_envs, n_agents), ROBOT)
        self.shelves = np.zeros((num_envs, *self.floor.aisles.shape), np.int8)
        self.clock = np.zeros(num_envs, np.int64)
        self._last_delivery = np.zeros(num_envs, np.int64)
        self._seeds = np.zeros(num_envs, np.int64)
        warm_up(self)

    def _check_room(self) -> None:
        cells = self.floor.aisles.size
        shelves = len(self._homes)
        if self._n_robots > cells:
            raise InputError(f"env_args.n_agents is {self._n_robots}, but the floor has only {cells} cells.")
        if self._n_requests >= shelves:
            raise InputError(
                f"{self._n_requests} requests need more than the floor's {shelves} shelves. "
                "Lower env_args.request_queue_size, or make the warehouse larger."
            )

    def reset(self, rows: np.ndarray, seeds: np.ndarray) -> Arrays:
        """Reset the envs `rows [R]` with `seeds [R]`, and return their first observations `[R, ...]`."""
        self._seeds[rows] = seeds
        self.clock[rows] = 0
        self._last_delivery[rows] = 0
        n = self._n_robots
        aisles = self.floor.aisles
        # The start takes the draws below 0 of the seed's stream, and the steps take those from 0 up.
        count = 2 * n + self._n_requests
        uniforms = draws.uniform(self._seeds[rows], count, -count)
        robots = np.zeros((len(rows), n), ROBOT)
        cells = draws.distinct(uniforms[:n], aisles.size).T
        robots["y"], robots["x"] = np.divmod(cells, aisles.shape[1])
        robots["direction"] = draws.integers(uniforms[n : 2 * n], 0, _DIRECTIONS - 1).T
        self.robots[rows] = robots
        requested = self._homes[draws.distinct(uniforms[2 * n :], len(self._homes))]  # [requests, R]
        self.shelves[rows] = np.where(aisles, EMPTY, SHELF)
        self.shelves.reshape(self.num_envs, -1)[rows, requested] = REQUESTED
        return self.observe(rows)

    def step(self, rows: np.ndarray, actions: Arrays) -> Step:
        """Step the envs `rows [R]`. The task has no end, so both of its limits are truncations."""
        from marl_envs.fast.compiled import uniform  # Numba is loaded only once the env is built
        from marl_envs.fast.rware import rules

        aisles, goals = self.floor
        choices = np.ascontiguousarray(actions["actions"][:, :, 0], np.int32)
        uniforms = uniform(self._seeds[rows], len(goals), len(goals) * self.clock[rows])
        rewards, deliveries = rules.advance(
            self.robots, self.shelves, rows, choices, uniforms, aisles, goals, self._reward_type
        )
        clock = self.clock[rows] + 1
        self.clock[rows] = clock
        truncated = clock >= (self._max_steps or np.inf)
        if self._max_idle:
            self._last_delivery[rows] = np.where(deliveries, clock, self._last_delivery[rows])
            truncated |= clock - self._last_delivery[rows] >= self._max_idle
        return Step(self.observe(rows), rewards, np.zeros(len(rows), bool), truncated)

    def observe(self, rows: np.ndarray) -> Arrays:
        """Build the observation `[R, ...]` of the envs `rows [R]`."""
        from marl_envs.fast.rware import rules

        obs = rules.observe(self.robots, self.shelves, rows, self.floor.aisles, self._reach)
        if self._normalised:
            height, width = self.floor.aisles.shape
            obs[:, :, :2] /= max(width - 1, 1), max(height - 1, 1)
        everyone = np.ones(obs.shape[:2], bool)
        legal = np.ones((*everyone.shape, _ACTIONS), bool)
        return {"obs": obs, "legal": legal, "alive": everyone, "acting": everyone.copy()}

    def render(self, row: int) -> np.ndarray:
        """Render env `row` as `[H, W, 3]`, in the same style as the original env."""
        shelves = self.shelves[row]
        return draw_warehouse(
            shelves.shape,
            self.floor.goals,
            [(x, y, shelves[y, x] == REQUESTED) for y, x in np.argwhere(shelves)],
            [(robot.x, robot.y, robot.direction, robot.loaded) for robot in self.robots[row]],
        )
