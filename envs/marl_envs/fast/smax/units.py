"""SMAX's constants: the kinds of unit, the actions, and the layout of what a unit sees."""

from __future__ import annotations

import numpy as np

MAP_SIZE = np.float32(32)
TICKS = 8  # in one step
TICK_SECONDS = np.float32(1 / 16)

NORTH, EAST, SOUTH, WEST, STOP, FIRST_ATTACK = range(6)
NOBODY = -1

OTHER_FEATURES = 13  # health, offset (2), last move (2), last attack, cooldown, kind (6)
OWN_FEATURES = 10  # health, position (2), cooldown, kind (6)

_TRAITS = ("max_health", "damage", "reload_seconds", "speed", "attack_range", "sight", "radius")
KINDS = {
    "marine": (45, 9, 0.61, 3.15, 5, 9, 0.375),
    "marauder": (125, 10, 1.07, 2.25, 6, 10, 0.5625),
    "stalker": (160, 13, 1.87, 4.13, 6, 10, 0.625),
    "zealot": (150, 8, 0.86, 3.15, 2, 9, 0.5),
    "zergling": (35, 5, 0.5, 4.13, 2, 8, 0.375),
    "hydralisk": (80, 12, 0.59, 3.15, 5, 9, 0.625),
}

# A battle is an array of these records: the allies, and then the enemies.
UNIT = np.dtype(
    (
        np.record,
        [
            ("kind", np.int32),
            *((trait, np.float32) for trait in _TRAITS),
            ("x", np.float32),
            ("y", np.float32),
            ("health", np.float32),  # a unit is alive while this is above 0
            ("cooldown", np.float32),  # seconds until it can fire; it goes on falling below 0
            ("move_x", np.float32),  # the direction of its latest action, if that was a move
            ("move_y", np.float32),
            ("attack", np.int32),  # the number of its latest action if that was an attack, or else 0
            ("target", np.int32),  # the index of the unit that it attacks, or NOBODY
            ("goal_x", np.float32),  # where an enemy heads while it sees no ally
            ("goal_y", np.float32),
        ],
    ),
    align=True,
)


def fresh_units() -> np.ndarray:
    """Create one unit of each kind, at full health and not yet placed."""
    units = np.zeros(len(KINDS), UNIT)
    units[list(_TRAITS)] = list(KINDS.values())
    units["kind"] = range(len(KINDS))
    units["health"] = units["max_health"]
    units["target"] = NOBODY
    return units
