"""Pictures of the built-in envs, drawn without a display."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

Colour = tuple[int, int, int]
RED = (214, 72, 62)
GREEN = (58, 160, 92)
BLUE = (66, 110, 214)
GREY = (90, 90, 90)

_SIDE = 400
_OVERSAMPLE = 2
_CELL = 32


@dataclass(frozen=True)
class Disc:
    """A filled circle with an optional label, in the task's own units."""

    x: float
    y: float
    radius: float
    colour: Colour
    label: str = ""


def plane(discs: Sequence[Disc]) -> np.ndarray:
    """Draw `discs` around the origin as `[H, W, 3]`, y upwards, zoomed out to keep all in view."""
    reach = max(1.5, *(max(abs(disc.x), abs(disc.y)) + disc.radius for disc in discs))
    moved = [Disc(reach + d.x, reach - d.y, d.radius, d.colour, d.label) for d in discs]
    return _draw(moved, _SIDE, _SIDE, _SIDE / (2 * reach), ruled=False)


def board(height: int, width: int, pieces: Iterable[tuple[int, int, Colour, str]]) -> np.ndarray:
    """Draw a grid as `[H, W, 3]`, with pieces given as (row, column, colour, label)."""
    cell = max(8, _SIDE // max(height, width))
    discs = [Disc(column + 0.5, row + 0.5, 0.4, colour, label) for row, column, colour, label in pieces]
    return _draw(discs, height * cell, width * cell, cell, ruled=True)


def _draw(discs: Iterable[Disc], height: int, width: int, scale: float, ruled: bool) -> np.ndarray:
    from PIL import Image, ImageDraw  # most runs draw nothing, and env workers should start fast

    height, width = height * _OVERSAMPLE, width * _OVERSAMPLE
    scale = scale * _OVERSAMPLE
    pixels = np.full((height, width, 3), 255, np.uint8)
    if ruled:
        pixels[:: int(scale)] = pixels[:, :: int(scale)] = 170
    image = Image.fromarray(pixels)
    pen = ImageDraw.Draw(image)
    for disc in discs:
        centre = (disc.x * scale, disc.y * scale)
        radius = disc.radius * scale
        pen.ellipse([c + side * radius for side in (-1, 1) for c in centre], disc.colour, "white", 2)
        if disc.label:
            pen.text(centre, disc.label, "white", anchor="mm", font_size=max(1.0, 1.3 * radius))
    return np.array(image.reduce(_OVERSAMPLE))


class Grid:
    """A board of square cells, for the grid worlds whose own renderers need a display."""

    def __init__(self, rows: int, columns: int) -> None:
        from PIL import Image, ImageDraw

        self.image = Image.new("RGB", (columns * _CELL, rows * _CELL), "white")
        self._pen = ImageDraw.Draw(self.image)
        for row, column in np.ndindex(rows, columns):
            self._pen.rectangle(self._box(row, column, 0), outline="gainsboro")

    def square(self, row: int, column: int, colour: str, margin: int) -> None:
        """Fill a cell, less `margin` pixels on each side."""
        self._pen.rectangle(self._box(row, column, margin), colour)

    def disc(self, row: int, column: int, colour: str, label: object) -> None:
        """Draw a labelled disc in a cell."""
        self._pen.ellipse(self._box(row, column, 5), colour)
        self._pen.text((column * _CELL + 13, row * _CELL + 10), str(label), "white")

    @staticmethod
    def _box(row: int, column: int, margin: int) -> tuple[int, int, int, int]:
        x, y = int(column) * _CELL, int(row) * _CELL
        return x + margin, y + margin, x + _CELL - margin, y + _CELL - margin


def draw_warehouse(
    size: Sequence[int],
    goals: Iterable[Sequence[int]],
    shelves: Iterable[tuple[int, int, bool]],
    robots: Iterable[tuple[int, int, int, bool]],
) -> np.ndarray:
    """Draw goals (x, y), shelves (x, y, requested) and robots (x, y, direction, loaded)."""
    grid = Grid(*size)
    for x, y in goals:
        grid.square(y, x, "dimgrey", 0)
    for x, y, requested in shelves:
        grid.square(y, x, "teal" if requested else "lightsteelblue", 2)
    for x, y, direction, loaded in robots:
        grid.disc(y, x, "firebrick" if loaded else "darkorange", "^v<>"[direction])
    return np.array(grid.image)
