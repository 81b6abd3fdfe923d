"""One step of SMAX: eight ticks of shots, moves, walls and collisions, in float32 as in the original.

The ticks work on a `_Field`, whose innermost loops run over battles, so that they compile to vector code.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from marl_envs.fast.compiled import compiled
from marl_envs.fast.smax.units import (
    EAST,
    FIRST_ATTACK,
    MAP_SIZE,
    NOBODY,
    NORTH,
    SOUTH,
    TICK_SECONDS,
    TICKS,
    WEST,
)

_ZERO, _HALF, _ONE, _TINY = map(np.float32, (0, 0.5, 1, 1e-6))


class _Field(NamedTuple):
    """The working arrays of a tick, for N units in R battles. Each is `[N, R]`."""

    x: np.ndarray
    y: np.ndarray
    health: np.ndarray
    radius: np.ndarray
    stride_x: np.ndarray  # how far a unit's order takes it in one tick
    stride_y: np.ndarray
    wounds: np.ndarray  # these three are 0 between ticks
    push_x: np.ndarray
    push_y: np.ndarray


@compiled
def advance(
    battles: np.ndarray,
    rows: np.ndarray,
    n_allies: int,
    actions: np.ndarray,
    draws: np.ndarray,
    deadly_walls: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Play one step of `battles[rows]`, with `actions [R, N]` held for all of its ticks.

    Uniform `draws [R, N]` vary the cooldowns. One each is enough, as no weapon fires twice in a step.

    Returns:
        The enemies' mean loss of health, as a fraction; whether an ally lives; and whether an enemy
        does. Each is `[R]`.
    """
    damage = np.empty(len(rows))
    for at, row in enumerate(rows):
        _take_orders(battles[row], n_allies, actions[at])
        damage[at] = _mean_health(battles[row, n_allies:])

    field = _lay_out(battles, rows)
    for _ in range(TICKS):
        _shoot(field, battles, rows, draws)
        _move_and_suffer(field, deadly_walls)
        _push_apart(field)
    _write_back(field, battles, rows)

    allies_live = np.empty(len(rows), np.bool_)
    enemies_live = np.empty(len(rows), np.bool_)
    for at, row in enumerate(rows):
        health = _mean_health(battles[row, n_allies:])
        damage[at] -= health
        allies_live[at] = _mean_health(battles[row, :n_allies]) > 0
        enemies_live[at] = health > 0
    return damage, allies_live, enemies_live


@compiled
def separate(battles: np.ndarray, rows: np.ndarray) -> None:
    """Push overlapping units apart once in `battles[rows]`, as a reset does."""
    field = _lay_out(battles, rows)
    _push_apart(field)
    _write_back(field, battles, rows)


@compiled
def _lay_out(battles: np.ndarray, rows: np.ndarray) -> _Field:
    room = np.zeros((9, battles.shape[1], len(rows)), np.float32)
    field = _Field(room[0], room[1], room[2], room[3], room[4], room[5], room[6], room[7], room[8])
    for at, row in enumerate(rows):
        for i in range(battles.shape[1]):
            unit = battles[row, i]
            field.x[i, at], field.y[i, at] = unit.x, unit.y
            field.health[i, at] = unit.health
            field.radius[i, at] = unit.radius
            stride = unit.speed * TICK_SECONDS
            field.stride_x[i, at], field.stride_y[i, at] = unit.move_x * stride, unit.move_y * stride
    return field


@compiled
def _write_back(field: _Field, battles: np.ndarray, rows: np.ndarray) -> None:
    for at, row in enumerate(rows):
        for i in range(battles.shape[1]):
            unit = battles[row, i]
            unit.x, unit.y = field.x[i, at], field.y[i, at]
            unit.health = field.health[i, at]


@compiled
def _take_orders(units: np.ndarray, n_allies: int, actions: np.ndarray) -> None:
    for i in range(len(units)):
        unit = units[i]
        action = actions[i]
        unit.move_x = int(action == EAST) - int(action == WEST)
        unit.move_y = int(action == NORTH) - int(action == SOUTH)
        unit.attack = 0
        unit.target = NOBODY
        if action >= FIRST_ATTACK:
            opponent = action - FIRST_ATTACK
            unit.attack = action
            unit.target = n_allies + opponent if i < n_allies else n_allies - 1 - opponent
            if not NOBODY < unit.target < len(units):  # compiled code does not check its indices
                raise ValueError("An action attacks a unit that does not exist.")


@compiled
def _shoot(field: _Field, battles: np.ndarray, rows: np.ndarray, draws: np.ndarray) -> None:
    """Add this tick's shots to the wounds. They land later, so two units can kill each other."""
    x, y = field.x, field.y
    health = field.health
    for at, row in enumerate(rows):
        for i in range(len(x)):
            unit = battles[row, i]
            j = unit.target
            if (j != NOBODY) & (unit.cooldown <= 0) & (health[i, at] > 0):
                dx, dy = x[j, at] - x[i, at], y[j, at] - y[i, at]
                if health[j, at] > 0 and np.sqrt(dx * dx + dy * dy) < unit.attack_range:
                    field.wounds[j, at] += unit.damage
                    unit.cooldown = unit.reload_seconds + (3 * draws[at, i] - 1) * TICK_SECONDS
                    continue
            unit.cooldown -= TICK_SECONDS


@compiled
def _move_and_suffer(field: _Field, deadly_walls: bool) -> None:
    """Move the living, and take their wounds off their health."""
    for i in range(field.x.shape[0]):
        for at in range(field.x.shape[1]):
            lives = field.health[i, at] > 0
            x = field.x[i, at] + field.stride_x[i, at]
            y = field.y[i, at] + field.stride_y[i, at]
            at_wall = (x <= 0) | (x >= MAP_SIZE) | (y <= 0) | (y >= MAP_SIZE)
            health = max(field.health[i, at] - field.wounds[i, at], _ZERO)
            field.x[i, at] = min(max(x, _ZERO), MAP_SIZE) if lives else field.x[i, at]
            field.y[i, at] = min(max(y, _ZERO), MAP_SIZE) if lives else field.y[i, at]
            field.health[i, at] = _ZERO if deadly_walls & at_wall else health
            field.wounds[i, at] = 0


@compiled
def _push_apart(field: _Field) -> None:
    """Push overlapping living units apart, all at once. Each of a pair moves by half of the overlap."""
    x, y = field.x, field.y
    health = field.health
    push_x, push_y = field.push_x, field.push_y
    for i in range(x.shape[0]):
        for j in range(i):
            for at in range(x.shape[1]):
                dx, dy = x[i, at] - x[j, at], y[i, at] - y[j, at]
                touching = field.radius[i, at] + field.radius[j, at]
                overlap = max(touching / (np.sqrt(dx * dx + dy * dy) + _TINY) - _ONE, _ZERO)
                overlap *= np.float32((health[i, at] > 0) & (health[j, at] > 0))
                push_x[i, at] += dx * overlap
                push_y[i, at] += dy * overlap
                push_x[j, at] -= dx * overlap
                push_y[j, at] -= dy * overlap
    for i in range(x.shape[0]):
        for at in range(x.shape[1]):
            x[i, at] += _HALF * push_x[i, at]
            y[i, at] += _HALF * push_y[i, at]
            push_x[i, at] = push_y[i, at] = 0


@compiled
def _mean_health(team: np.ndarray) -> float:
    total = 0.0
    for i in range(len(team)):
        total += np.float64(team[i].health) / team[i].max_health
    return total / len(team)
