"""Pictures of envs, with no display and whatever `render_mode` they were built with."""

from __future__ import annotations

import contextlib
import inspect
from typing import Any

import numpy as np

from marl_envs.adapters.quirks import package_of

_CELL = 32


def render(env: Any, core: Any) -> np.ndarray | None:
    """A uint8 picture `[H, W, 3]`, or None if the env draws none."""
    if package_of(core) in _GRIDS:
        return _GRIDS[package_of(core)](core)
    if not hasattr(env, "render"):
        return None
    # Some envs draw on every step once they have a render mode, so they get one only for this call.
    holders = [h for h in (core, vars(core).get("env")) if h is not None and hasattr(h, "render_mode")]
    with contextlib.ExitStack() as stack:
        for holder in holders:
            with contextlib.suppress(AttributeError):
                before, holder.render_mode = holder.render_mode, "rgb_array"
                stack.callback(setattr, holder, "render_mode", before)
        try:
            old_style = "mode" in inspect.signature(core.render).parameters
            frame = core.render(mode="rgb_array") if old_style else env.render()
        except NotImplementedError:
            return None
    if not isinstance(frame, np.ndarray) or frame.ndim not in (2, 3):
        return None
    if frame.dtype.kind == "f" and frame.max() <= 1:
        frame = frame * 255
    frame = np.atleast_3d(frame).astype(np.uint8)
    return frame[:, :, :3] if frame.shape[2] >= 3 else frame[:, :, :1].repeat(3, axis=2)


class _Grid:
    """A board of square cells, for the grid worlds whose own renderers need a display."""

    def __init__(self, rows: int, columns: int) -> None:
        from PIL import Image, ImageDraw

        self.image = Image.new("RGB", (columns * _CELL, rows * _CELL), "white")
        self._pen = ImageDraw.Draw(self.image)
        for row, column in np.ndindex(rows, columns):
            self._pen.rectangle(self._box(row, column, 0), outline="gainsboro")

    def square(self, row: int, column: int, colour: str, margin: int) -> None:
        self._pen.rectangle(self._box(row, column, margin), colour)

    def disc(self, row: int, column: int, colour: str, label: object) -> None:
        self._pen.ellipse(self._box(row, column, 5), colour)
        self._pen.text((column * _CELL + 13, row * _CELL + 10), str(label), "white")

    @staticmethod
    def _box(row: int, column: int, margin: int) -> tuple[int, int, int, int]:
        x, y = int(column) * _CELL, int(row) * _CELL
        return x + margin, y + margin, x + _CELL - margin, y + _CELL - margin


def _foraging(core: Any) -> np.ndarray:
    grid = _Grid(*core.field.shape)
    for row, column in np.argwhere(core.field):
        grid.disc(row, column, "firebrick", core.field[row, column])
    for player in core.players:
        grid.disc(player.position[0], player.position[1], "royalblue", player.level)
    return np.array(grid.image)


def _warehouse(core: Any) -> np.ndarray:
    grid = _Grid(*core.grid_size)
    for x, y in core.goals:
        grid.square(y, x, "dimgrey", 0)
    for shelf in core.shelfs:
        grid.square(shelf.y, shelf.x, "teal" if shelf in core.request_queue else "lightsteelblue", 2)
    for agent in core.agents:
        colour = "firebrick" if agent.carrying_shelf else "darkorange"
        grid.disc(agent.y, agent.x, colour, "^v<>"[agent.dir.value])
    return np.array(grid.image)


_GRIDS = {"lbforaging": _foraging, "rware": _warehouse}
