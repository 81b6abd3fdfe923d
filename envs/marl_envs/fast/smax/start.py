"""SMAX's starting positions. Each battle has its own row of uniform draws."""

from __future__ import annotations

import numpy as np

from marl_envs.fast.compiled import compiled
from marl_envs.fast.smax.units import MAP_SIZE

_CENTRE = MAP_SIZE / 2
_SCATTER = 2.0  # how far from its point a unit can start, on each axis


def draws_needed(n_units: int) -> int:
    """Count the random numbers that the start of a battle takes.

    The battle takes two coins and four corners, and each unit two offsets, a corner and a kind.
    """
    return 6 + 4 * n_units


@compiled
def deploy(
    battles: np.ndarray,
    rows: np.ndarray,
    fresh_units: np.ndarray,
    kinds: np.ndarray,
    n_allies: int,
    drawn_kinds: bool,
    drawn_places: bool,
    draws: np.ndarray,
) -> None:
    """Fill `battles[rows]` with fresh units of `kinds [N]`, and place them by `draws [R, draws_needed(N)]`.

    Drawn kinds and places are for teams of one size.
    """
    for at in range(len(rows)):
        units = battles[rows[at]]
        coins = draws[at, :2]
        corners = draws[at, 2:6]
        own = draws[at, 6:].reshape(len(units), 4)
        for i in range(len(units)):
            kind = int(own[i % n_allies, 3] * len(fresh_units)) if drawn_kinds else kinds[i]
            units[i] = fresh_units[kind]
        allies = units[:n_allies]
        enemies = units[n_allies:]
        ally_draws = own[:n_allies]
        enemy_draws = own[n_allies:]
        if not drawn_places:
            _huddle(allies, MAP_SIZE / 4, _CENTRE, ally_draws)
            _huddle(enemies, MAP_SIZE * 3 / 4, _CENTRE, enemy_draws)
        elif coins[0] < 0.5:
            _reflect(allies, enemies, ally_draws)
        elif coins[1] < 0.5:
            _surround(allies, enemies, ally_draws, enemy_draws, corners)
        else:
            _surround(enemies, allies, enemy_draws, ally_draws, corners)


@compiled
def _huddle(team: np.ndarray, x: np.floating, y: np.floating, draws: np.ndarray) -> None:
    for i in range(len(team)):
        team[i].x = x + _SCATTER * (2 * draws[i, 0] - 1)
        team[i].y = y + _SCATTER * (2 * draws[i, 1] - 1)


@compiled
def _reflect(allies: np.ndarray, enemies: np.ndarray, draws: np.ndarray) -> None:
    """Place the allies anywhere in the left half, and each enemy as an ally's mirror image."""
    for i in range(len(allies)):
        allies[i].x = draws[i, 0] * _CENTRE
        allies[i].y = draws[i, 1] * MAP_SIZE
        enemies[i].x = MAP_SIZE - allies[i].x
        enemies[i].y = allies[i].y


@compiled
def _surround(
    inner: np.ndarray,
    outer: np.ndarray,
    inner_draws: np.ndarray,
    outer_draws: np.ndarray,
    corners: np.ndarray,
) -> None:
    """Place `inner` in the centre, and split `outer` among four points, one towards each corner."""
    _huddle(inner, _CENTRE, _CENTRE, inner_draws)
    for i in range(len(outer)):
        corner = int(4 * outer_draws[i, 2])
        reach = _CENTRE * corners[corner]
        x = _CENTRE + (reach if corner < 2 else -reach)
        y = _CENTRE + (reach if corner % 2 else -reach)
        _huddle(outer[i : i + 1], x, y, outer_draws[i : i + 1])
