"""A picture of a SMAX battle, for videos."""

from __future__ import annotations

import numpy as np

from marl_envs.fast.pictures import BLUE, GREEN, GREY, RED
from marl_envs.fast.smax.units import MAP_SIZE, NOBODY

_SIDE = 640
_OVERSAMPLE = 2
_LETTERS = "mMsZzh"  # one for each kind, as in SMAX's own pictures


def draw_battle(units: np.ndarray, n_allies: int) -> np.ndarray:
    """Draw `units [N]` as `[H, W, 3]`: blue allies and red enemies, with their health and attacks."""
    from PIL import Image, ImageDraw

    side = _SIDE * _OVERSAMPLE
    scale = side / float(MAP_SIZE)
    image = Image.new("RGB", (side, side), "white")
    pen = ImageDraw.Draw(image)
    pen.rectangle((0, 0, side - 1, side - 1), outline=GREY, width=2 * _OVERSAMPLE)
    centres = [(float(unit.x) * scale, side - float(unit.y) * scale) for unit in units]
    colours = [BLUE if i < n_allies else RED for i in range(len(units))]
    living = np.flatnonzero(units["health"] > 0)
    for i in living:
        if units[i].target != NOBODY:
            pen.line([centres[i], centres[units[i].target]], colours[i], _OVERSAMPLE)
    for i in living:
        unit = units[i]
        x, y = centres[i]
        radius = float(unit.radius) * scale
        pen.ellipse((x - radius, y - radius, x + radius, y + radius), colours[i])
        pen.text((x, y), _LETTERS[unit.kind], "white", anchor="mm", font_size=1.4 * radius)
        left, top = x - radius, y - radius - 3 * _OVERSAMPLE
        for colour, share in (("gainsboro", 1), (GREEN, float(unit.health / unit.max_health))):
            pen.line([(left, top), (left + 2 * radius * share, top)], colour, 3 * _OVERSAMPLE)
    return np.array(image.reduce(_OVERSAMPLE))
