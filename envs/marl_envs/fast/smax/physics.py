"""One step of SMAX: eight ticks of shots, moves, walls and collisions, in float32 as in the original."""

from __future__ import annotations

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
    allies_live, enemies_live = np.empty(len(rows), np.bool_), np.empty(len(rows), np.bool_)
    wounds = np.zeros(battles.shape[1], np.float32)
    pushes = np.zeros((battles.shape[1], 2), np.float32)
    for at in range(len(rows)):
        units = battles[rows[at]]
        allies, enemies = units[:n_allies], units[n_allies:]
        health_before = _mean_health(enemies)
        _take_orders(units, n_allies, actions[at])
        own_draws = draws[at]
        for _ in range(TICKS):
            _shoot(units, own_draws, wounds)
            _move_and_suffer(units, wounds, deadly_walls)
            _push_apart(units, pushes)
        health_after = _mean_health(enemies)
        damage[at] = health_before - health_after
        allies_live[at], enemies_live[at] = _mean_health(allies) > 0, health_after > 0
    return damage, allies_live, enemies_live


@compiled
def separate(battles: np.ndarray, rows: np.ndarray) -> None:
    """Push overlapping units apart once in `battles[rows]`, as a reset does."""
    pushes = np.zeros((battles.shape[1], 2), np.float32)
    for row in rows:
        _push_apart(battles[row], pushes)


@compiled
def _take_orders(units: np.ndarray, n_allies: int, actions: np.ndarray) -> None:
    for i in range(len(units)):
        unit, action = units[i], actions[i]
        unit.move_x = int(action == EAST) - int(action == WEST)
        unit.move_y = int(action == NORTH) - int(action == SOUTH)
        unit.attack, unit.target = 0, NOBODY
        if action >= FIRST_ATTACK:
            opponent = action - FIRST_ATTACK
            unit.attack = action
            unit.target = n_allies + opponent if i < n_allies else n_allies - 1 - opponent
            if not NOBODY < unit.target < len(units):  # compiled code does not check its indices
                raise ValueError("An action attacks a unit that does not exist.")


@compiled
def _shoot(units: np.ndarray, draws: np.ndarray, wounds: np.ndarray) -> None:
    """Add this tick's shots to `wounds [N]`. They land later, so two units can kill each other."""
    for i in range(len(units)):
        unit = units[i]
        if unit.target != NOBODY and unit.cooldown <= 0 and unit.health > 0:
            target = units[unit.target]
            dx, dy = target.x - unit.x, target.y - unit.y
            if target.health > 0 and np.sqrt(dx * dx + dy * dy) < unit.attack_range:
                wounds[unit.target] += unit.damage
                unit.cooldown = unit.reload_seconds + (3 * draws[i] - 1) * TICK_SECONDS
                continue
        unit.cooldown -= TICK_SECONDS


@compiled
def _move_and_suffer(units: np.ndarray, wounds: np.ndarray, deadly_walls: bool) -> None:
    """Move the living, and take `wounds [N]` off their health, which leaves it zeroed."""
    for i in range(len(units)):
        unit = units[i]
        if unit.health > 0:
            stride = unit.speed * TICK_SECONDS
            unit.x = min(max(unit.x + unit.move_x * stride, _ZERO), MAP_SIZE)
            unit.y = min(max(unit.y + unit.move_y * stride, _ZERO), MAP_SIZE)
            unit.health = max(unit.health - wounds[i], _ZERO)
            wounds[i] = 0
            if deadly_walls and not (0 < unit.x < MAP_SIZE and 0 < unit.y < MAP_SIZE):
                unit.health = 0


@compiled
def _push_apart(units: np.ndarray, pushes: np.ndarray) -> None:
    """Living units that overlap each give way by half, all at once. `pushes [N, 2]` is zeroed scratch."""
    for i in range(len(units)):
        unit = units[i]
        if unit.health <= 0:
            continue
        for j in range(i):
            other = units[j]
            dx, dy = unit.x - other.x, unit.y - other.y
            squared, touching = dx * dx + dy * dy, unit.radius + other.radius
            if squared < touching * touching and other.health > 0:
                overlap = max(touching / (np.sqrt(squared) + _TINY) - _ONE, _ZERO)
                pushes[i, 0] += dx * overlap
                pushes[i, 1] += dy * overlap
                pushes[j, 0] -= dx * overlap
                pushes[j, 1] -= dy * overlap
    for i in range(len(units)):
        units[i].x += _HALF * pushes[i, 0]
        units[i].y += _HALF * pushes[i, 1]
        pushes[i, 0] = pushes[i, 1] = 0


@compiled
def _mean_health(team: np.ndarray) -> float:
    total = 0.0
    for i in range(len(team)):
        total += np.float64(team[i].health) / team[i].max_health
    return total / len(team)
