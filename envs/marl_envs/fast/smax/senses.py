"""SMAX's observations, action masks and global state."""

from __future__ import annotations

from typing import Any

import numpy as np

from marl_envs.fast.compiled import compiled
from marl_envs.fast.smax.units import FIRST_ATTACK, MAP_SIZE, OTHER_FEATURES, OWN_FEATURES

_ZERO = np.float32(0)
_ONE = np.float32(1)


@compiled
def observe(
    battles: np.ndarray,
    rows: np.ndarray,
    over: np.ndarray,
    see_enemy_actions: bool,
    obs: np.ndarray,
    legal: np.ndarray,
    alive: np.ndarray,
) -> None:
    """Fill the zeroed `obs [R, A, D]`, `legal [R, A, 5 + E]` and `alive [R, A]` from `battles[rows]`.

    Where a battle is `over [R]`, no ally is left in it. An ally that is gone has choice 0 alone, as
    in every batch.
    """
    n_allies = obs.shape[1]
    n_units = battles.shape[1]
    n_enemies = n_units - n_allies
    for at in range(len(rows)):
        units = battles[rows[at]]
        for i in range(n_allies):
            unit = units[i]
            if over[at] or unit.health <= 0:
                legal[at, i, 0] = True
                continue
            alive[at, i] = True
            legal[at, i, :FIRST_ATTACK] = True
            seen = obs[at, i]
            for j in range(n_units):
                other = units[j]
                dx, dy = other.x - unit.x, other.y - unit.y
                distance = np.sqrt(dx * dx + dy * dy)
                if j == i or other.health <= 0 or distance >= unit.sight:
                    continue
                is_enemy = j >= n_allies
                first = OTHER_FEATURES * (j if j < i else j - 1)
                seen[first] = other.health / other.max_health
                seen[first + 1] = dx / unit.sight
                seen[first + 2] = dy / unit.sight
                if see_enemy_actions or not is_enemy:
                    last_action = FIRST_ATTACK - 1 + (n_allies if is_enemy else n_enemies)
                    seen[first + 3] = other.move_x
                    seen[first + 4] = other.move_y
                    seen[first + 5] = np.float32(other.attack) / np.float32(last_action)
                seen[first + 6] = _cooldown_left(other)
                seen[first + 7 + other.kind] = 1
                if is_enemy:
                    legal[at, i, FIRST_ATTACK + j - n_allies] = distance < unit.attack_range
            first = OTHER_FEATURES * (n_units - 1)
            seen[first] = unit.health / unit.max_health
            seen[first + 1] = unit.x / MAP_SIZE
            seen[first + 2] = unit.y / MAP_SIZE
            seen[first + 3] = _cooldown_left(unit)
            seen[first + 4 + unit.kind] = 1


@compiled
def describe(battles: np.ndarray, rows: np.ndarray, n_allies: int, state: np.ndarray) -> None:
    """Fill the zeroed `state [R, 12 N]`: each living unit in raw units, then all teams, then all kinds."""
    n_units = battles.shape[1]
    for at in range(len(rows)):
        for i in range(n_units):
            unit = battles[rows[at], i]
            if unit.health > 0:
                first = OWN_FEATURES * i
                state[at, first] = unit.health / unit.max_health
                state[at, first + 1] = unit.x
                state[at, first + 2] = unit.y
                state[at, first + 3] = unit.cooldown
                state[at, first + 4 + unit.kind] = 1
            state[at, OWN_FEATURES * n_units + i] = i >= n_allies
            state[at, (OWN_FEATURES + 1) * n_units + i] = unit.kind


@compiled
def _cooldown_left(unit: Any) -> np.floating:
    return min(max(unit.cooldown / unit.reload_seconds, _ZERO), _ONE)
