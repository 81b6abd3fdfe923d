"""The warehouse's constants, and its floor plan."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from marl_envs.errors import InputError
from marl_envs.fast import checks

WAIT, FORWARD, TURN_LEFT, TURN_RIGHT, TOGGLE_LOAD = range(5)
UP, DOWN, LEFT, RIGHT = range(4)
EMPTY, SHELF, REQUESTED = range(3)  # what stands on a cell, or is carried over it
REWARD_TYPES = ("global", "individual", "two_stage")
GLOBAL, INDIVIDUAL, TWO_STAGE = range(3)

OWN_FEATURES = 8  # position (2), whether loaded, direction (4), whether in an aisle
CELL_FEATURES = 7  # whether a robot is there, its direction (4), whether a shelf is, whether requested

ROBOT = np.dtype(
    (
        np.record,
        [
            ("x", np.int32),
            ("y", np.int32),  # counted from the top
            ("direction", np.int32),
            ("loaded", np.bool_),
            ("delivered", np.bool_),  # it is owed the second half of a two-stage reward
        ],
    ),
    align=True,
)


class Floor(NamedTuple):
    """A floor plan."""

    aisles: np.ndarray  # [H, W], true where no shelf can be put down
    goals: np.ndarray  # [G, 2], the x and y of the cells to which shelves are delivered


def regular_floor(shelf_rows: Any, shelf_columns: Any, column_height: Any) -> Floor:
    """Build the standard floor: blocks of shelves two cells wide.

    The bottom middle block is left out, and the two goals lie below its place.
    """
    rows = checks.whole("shelf_rows", shelf_rows)
    columns = checks.whole("shelf_columns", shelf_columns)
    period = checks.whole("column_height", column_height) + 1
    if columns % 2 == 0:
        raise InputError(f"env_args.shelf_columns must be odd, not {columns}.")
    height, width = period * rows + 2, 3 * columns + 1
    aisles = np.zeros((height, width), bool)
    aisles[::period] = aisles[:, ::3] = aisles[-1] = True
    middle = width // 2
    aisles[-1 - period :, middle - 1 : middle + 1] = True
    return Floor(aisles, np.array([[middle - 1, height - 1], [middle, height - 1]]))


def drawn_floor(layout: Any) -> Floor:
    """Parse a floor from text with a line for each row: x is a shelf, . an aisle and g a goal."""
    lines = [line.replace(" ", "") for line in str(layout).lower().strip().splitlines()]
    marks = set("".join(lines))
    if len(set(map(len, lines))) != 1 or "g" not in marks or not marks <= set("x.g"):
        raise InputError(
            "env_args.layout must be lines of one length, made of x (a shelf), . (an aisle) and at least "
            "one g (a goal).\nIn YAML, start it with `layout: |` to keep the lines apart."
        )
    cells = np.array([list(line) for line in lines])
    return Floor(cells != "x", np.argwhere(cells == "g")[:, ::-1].copy())
