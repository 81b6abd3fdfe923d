"""SMAX's heuristic enemy: it keeps to one target, chases what it sees, or else crosses the map."""

from __future__ import annotations

from typing import Any

import numpy as np

from marl_envs.fast.compiled import compiled
from marl_envs.fast.smax.units import EAST, FIRST_ATTACK, MAP_SIZE, NOBODY, NORTH, SOUTH, STOP, WEST


@compiled
def set_goals(battles: np.ndarray, rows: np.ndarray) -> None:
    """Give each unit of `battles[rows]` the point opposite its start, through the map's centre."""
    for row in rows:
        for i in range(battles.shape[1]):
            unit = battles[row, i]
            unit.goal_x, unit.goal_y = MAP_SIZE - unit.x, MAP_SIZE - unit.y


@compiled
def choose_actions(
    battles: np.ndarray, rows: np.ndarray, choices: np.ndarray, draws: np.ndarray
) -> np.ndarray:
    """Return every unit's action `[R, N]`: the allies' `choices [R, A]`, then the scripted enemies'.

    `draws [R, N]` are uniform, and an enemy's picks the ally that it chases.
    """
    n_allies = choices.shape[1]
    n_units = battles.shape[1]
    actions = np.full((len(rows), n_units), STOP, np.int32)
    for at in range(len(rows)):
        units = battles[rows[at]]
        allies = units[:n_allies]
        for i in range(n_units):
            if i < n_allies:
                actions[at, i] = choices[at, i]
            elif units[i].health > 0:
                actions[at, i] = _choose(units[i], allies, draws[at, i])
    return actions


@compiled
def _choose(enemy: Any, allies: np.ndarray, draw: float) -> int:
    target = _pick_target(enemy, allies)
    if target != NOBODY:
        return FIRST_ATTACK + len(allies) - 1 - target  # enemies number the allies backwards

    visible = 0
    for i in range(len(allies)):
        if _within(enemy, allies[i], enemy.sight):
            visible += 1
    to_skip = int(draw * visible)
    for i in range(len(allies)):
        if _within(enemy, allies[i], enemy.sight):
            if to_skip == 0:
                return _heading(allies[i].x - enemy.x, allies[i].y - enemy.y)
            to_skip -= 1
    return _heading(enemy.goal_x - enemy.x, enemy.goal_y - enemy.y)


@compiled
def _pick_target(enemy: Any, allies: np.ndarray) -> int:
    """Keep the last target if it is in range, or pick the nearest ally in range (the last on a tie)."""
    if enemy.target != NOBODY and _within(enemy, allies[enemy.target], enemy.attack_range):
        return enemy.target
    target = NOBODY
    nearest = enemy.attack_range
    for i in range(len(allies) - 1, -1, -1):
        if _within(enemy, allies[i], nearest):
            target = i
            nearest = _distance(enemy, allies[i])
    return target


@compiled
def _heading(dx: float, dy: float) -> int:
    """Pick the move that gains most along (dx, dy). Ties go to north, east, south, west in that order."""
    if dy >= abs(dx):
        return NORTH
    if dx >= abs(dy):
        return EAST
    return SOUTH if -dy >= abs(dx) else WEST


@compiled
def _within(enemy: Any, ally: Any, reach: float) -> bool:
    return ally.health > 0 and _distance(enemy, ally) < reach


@compiled
def _distance(one: Any, other: Any) -> float:
    dx, dy = one.x - other.x, one.y - other.y
    return np.sqrt(dx * dx + dy * dy)
