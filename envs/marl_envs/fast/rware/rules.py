"""The warehouse's rules. One env is `robots [N]`, records of `ROBOT`, and `shelves [H, W]`."""

from __future__ import annotations

import numpy as np

from marl_envs.fast.compiled import compiled
from marl_envs.fast.rware.floor import (
    CELL_FEATURES,
    DOWN,
    EMPTY,
    FORWARD,
    GLOBAL,
    LEFT,
    OWN_FEATURES,
    REQUESTED,
    RIGHT,
    SHELF,
    TOGGLE_LOAD,
    TURN_LEFT,
    TURN_RIGHT,
    TWO_STAGE,
    UP,
)

_NOBODY = -1
# Each is indexed by a direction: up, down, left, right.
_STEP_X = (0, 0, -1, 1)
_STEP_Y = (-1, 1, 0, 0)
_LEFT_OF = (LEFT, RIGHT, DOWN, UP)
_RIGHT_OF = (RIGHT, LEFT, UP, DOWN)

# What a robot means to do in this step.
_PLAN = np.dtype(
    (
        np.record,
        [
            ("x", np.int32),  # the cell that it wants, which may be its own
            ("y", np.int32),
            ("ahead", np.int32),  # the robot that stands there, or _NOBODY
            ("queue", np.int32),  # the length of the longest line of robots that follows it
            ("rank", np.int32),  # the lowest number among it and the robots straight behind it
            ("moves", np.bool_),
            ("load", np.int8),  # the shelf that it has lifted off the grid while it moves
        ],
    ),
    align=True,
)


@compiled
def advance(
    all_robots: np.ndarray,
    all_shelves: np.ndarray,
    rows: np.ndarray,
    actions: np.ndarray,
    draws: np.ndarray,
    aisles: np.ndarray,
    goals: np.ndarray,
    reward_type: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Play `actions [R, N]` in envs `rows`. Uniform `draws [R, G]` pick the shelves to request next.

    Returns:
        The rewards `[R, N]`, and the number of deliveries `[R]`.
    """
    rewards = np.zeros(actions.shape)
    deliveries = np.zeros(len(rows), np.int64)
    plans = np.empty(actions.shape[1], _PLAN)
    for at in range(len(rows)):
        robots = all_robots[rows[at]]
        shelves = all_shelves[rows[at]]
        _plan(robots, shelves, actions[at], plans)
        _give_way(robots, plans)
        _move(robots, shelves, plans)
        for i in range(len(robots)):
            robot = robots[i]
            action = actions[at, i]
            if action == TURN_LEFT:
                robot.direction = _LEFT_OF[robot.direction]
            elif action == TURN_RIGHT:
                robot.direction = _RIGHT_OF[robot.direction]
            elif action == TOGGLE_LOAD and not robot.loaded:
                robot.loaded = shelves[robot.y, robot.x] != EMPTY
            elif action == TOGGLE_LOAD and not aisles[robot.y, robot.x]:
                if robot.delivered:
                    rewards[at, i] += 0.5
                robot.loaded = robot.delivered = False
        for goal in range(len(goals)):
            x, y = goals[goal, 0], goals[goal, 1]
            if shelves[y, x] == REQUESTED:
                _request_another(shelves, draws[at, deliveries[at]])
                shelves[y, x] = SHELF
                deliveries[at] += 1
                carrier = _robot_at(robots, x, y)
                robots[carrier].delivered = reward_type == TWO_STAGE
                if reward_type == GLOBAL:
                    rewards[at] += 1
                else:
                    rewards[at, carrier] += 0.5 if reward_type == TWO_STAGE else 1
    return rewards, deliveries


@compiled
def _plan(robots: np.ndarray, shelves: np.ndarray, actions: np.ndarray, plans: np.ndarray) -> None:
    """Set each robot's wanted cell: the one ahead if it drives forward, or else its own.

    A wall blocks any robot, and a standing shelf blocks a loaded one.
    """
    height, width = shelves.shape
    for i in range(len(robots)):
        robot = robots[i]
        plan = plans[i]
        plan.x, plan.y = robot.x, robot.y
        plan.ahead = i
        plan.queue = 0
        plan.rank = i
        plan.moves = False
        x, y = robot.x + _STEP_X[robot.direction], robot.y + _STEP_Y[robot.direction]
        if actions[i] != FORWARD or not (0 <= x < width and 0 <= y < height):
            continue
        ahead = _robot_at(robots, x, y)
        standing_shelf = shelves[y, x] != EMPTY and (ahead == _NOBODY or not robots[ahead].loaded)
        if not (robot.loaded and standing_shelf):
            plan.x, plan.y = x, y
            plan.ahead = ahead


@compiled
def _give_way(robots: np.ndarray, plans: np.ndarray) -> None:
    """Decide who moves: every ring of robots, and of the lines that lead to a free cell, the longest."""
    for i in range(len(plans)):
        ahead = plans[i].ahead
        if ahead != _NOBODY:
            plans[ahead].rank = min(plans[ahead].rank, i)
        for distance in range(1, len(plans) + 1):
            if ahead == _NOBODY:
                break
            if ahead == i:
                plans[i].moves = distance > 2  # one that stays is a ring of 1, and two cannot swap
                break
            plans[ahead].queue = max(plans[ahead].queue, distance)
            ahead = plans[ahead].ahead
    for i in range(len(plans)):
        if plans[i].ahead == _NOBODY and _first_in_line(plans, plans[i].x, plans[i].y) == i:
            mover = i
            while mover != _NOBODY:
                plans[mover].moves = True
                mover = _first_in_line(plans, robots[mover].x, robots[mover].y)


@compiled
def _first_in_line(plans: np.ndarray, x: int, y: int) -> int:
    """Pick the robot that gets cell (x, y): the one with the longest queue, then the lowest rank."""
    first = _NOBODY
    for i in range(len(plans)):
        plan = plans[i]
        if plan.x != x or plan.y != y:
            continue
        if first == _NOBODY or (plan.queue, -plan.rank) > (plans[first].queue, -plans[first].rank):
            first = i
    return first


@compiled
def _move(robots: np.ndarray, shelves: np.ndarray, plans: np.ndarray) -> None:
    """Move the robots and their shelves.

    All loads are lifted before any is set down, since a robot can enter the cell that another leaves.
    """
    for i in range(len(robots)):
        robot = robots[i]
        plan = plans[i]
        if plan.moves and robot.loaded:
            plan.load = shelves[robot.y, robot.x]
            shelves[robot.y, robot.x] = EMPTY
    for i in range(len(robots)):
        robot = robots[i]
        plan = plans[i]
        if plan.moves:
            robot.x, robot.y = plan.x, plan.y
            if robot.loaded:
                shelves[robot.y, robot.x] = plan.load


@compiled
def _request_another(shelves: np.ndarray, draw: float) -> None:
    """Request one of the shelves that are not yet requested, each as likely as the others."""
    cells = shelves.reshape(-1)
    candidates = 0
    for cell in range(len(cells)):
        candidates += cells[cell] == SHELF
    to_skip = int(draw * candidates)
    for cell in range(len(cells)):
        if cells[cell] == SHELF:
            if to_skip == 0:
                cells[cell] = REQUESTED
                return
            to_skip -= 1


@compiled
def _robot_at(robots: np.ndarray, x: int, y: int) -> int:
    for i in range(len(robots)):
        if robots[i].x == x and robots[i].y == y:
            return i
    return _NOBODY


@compiled
def observe(
    all_robots: np.ndarray, all_shelves: np.ndarray, rows: np.ndarray, aisles: np.ndarray, reach: int
) -> np.ndarray:
    """Build observations `[R, N, D]`: a robot's own features, then the cells within `reach`, row by row."""
    height, width = aisles.shape
    side = 2 * reach + 1
    obs = np.zeros((len(rows), all_robots.shape[1], OWN_FEATURES + side * side * CELL_FEATURES), np.float32)
    for at in range(len(rows)):
        robots = all_robots[rows[at]]
        shelves = all_shelves[rows[at]]
        for i in range(len(robots)):
            robot = robots[i]
            seen = obs[at, i]
            seen[0] = robot.x
            seen[1] = robot.y
            seen[2] = robot.loaded
            seen[3 + robot.direction] = 1
            seen[7] = aisles[robot.y, robot.x]
            first = OWN_FEATURES
            for y in range(robot.y - reach, robot.y + reach + 1):
                for x in range(robot.x - reach, robot.x + reach + 1):
                    other = _robot_at(robots, x, y)
                    seen[first] = other != _NOBODY
                    seen[first + 1 + (UP if other == _NOBODY else robots[other].direction)] = 1
                    if 0 <= x < width and 0 <= y < height:
                        seen[first + 5] = shelves[y, x] != EMPTY
                        seen[first + 6] = shelves[y, x] == REQUESTED
                    first += CELL_FEATURES
    return obs
